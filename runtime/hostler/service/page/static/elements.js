// Building blocks. Names, labels and messages come from the cluster, so they only ever become text nodes.

const byId = (id) => document.getElementById(id);
const cssColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `tag` may carry classes, as in "p.dim". Children may be nested in arrays; false and null are left out. */
function el(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

/** Replaces only what would look different, so that selections, focus and scrolling last. */
function update(element, ...children) {
  patch(element, fill(element.cloneNode(), children));
}

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE || !old.cloneNode().isEqualNode(fresh.cloneNode())) return old.replaceWith(fresh);
  const [had, has] = [[...old.childNodes], [...fresh.childNodes]];
  had.forEach((child, at) => (at < has.length ? patch(child, has[at]) : child.remove()));
  old.append(...has.slice(had.length));
}

const panelAddress = (kind, name) => `#${kind}=${encodeURIComponent(name)}`;
const panelLink = (kind, name, text = name) => Object.assign(el("a", text), { href: panelAddress(kind, name) });

/** A pod or a node: a link to its details, if the source has them. */
const link = (kind, name) => (source.has(kind, name) ? panelLink(kind, name) : el("span", name));

/** The keys of the lists that the reader has opened, so that they stay open when the page refreshes. */
const openLists = new Set();

/** The first few pods or nodes, and a button for the rest. */
function names(kind, list, shown, key = list[0]) {
  const links = (count) => list.slice(0, count).map((name) => link(kind, name));
  if (list.length <= shown || openLists.has(key)) return el("p.names", links(Infinity));
  const more = el("button.more", `and ${number(list.length - shown)} more`);
  more.onclick = () => {
    openLists.add(key);
    fill(more.parentElement, links(Infinity)).children[shown].focus();
  };
  return el("p.names", links(shown), more);
}

function table(headings, rows) {
  const align = (column) => (rows.some((row) => typeof row[column] === "number") ? ".number" : "");
  const kinds = headings.map((_, column) => align(column));
  const cell = (value, column) => el(`td${kinds[column]}`, typeof value === "number" ? EXACT.format(value) : value);
  return el(
    "table.table",
    el("thead", el("tr", headings.map((heading, column) => el(`th${kinds[column]}`, heading)))),
    el("tbody", rows.map((row) => el("tr", row.map(cell)))),
  );
}

function bar(share) {
  const filled = el("span");
  filled.style.width = `${100 * Math.min(1, share || 0)}%`;
  return el("span.bar", filled);
}

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SMALL = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const EXACT = new Intl.NumberFormat("en", { maximumSignificantDigits: 15 });
const number = (value) => (Math.abs(value) >= 100 ? WHOLE : SMALL).format(value);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** Rounding never turns some into 0%, or almost all into 100%. */
const percent = (share) => `${share > 0 && share < 1 ? Math.max(1, Math.min(99, Math.round(100 * share))) : Math.round(100 * share)}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const sentence = (text) => capitalised(text).replace(/(?<![.?])$/, ".");
const clockTime = (unixS) => new Date(1000 * unixS).toLocaleTimeString("en-GB");

const TIME_UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1], ["ms", 1e-3], ["µs", 1e-6]];

function duration(seconds) {
  const [unit, lengthS] = TIME_UNITS.find(([, each]) => seconds >= each) ?? ["s", 1];
  return `${number(seconds / lengthS)} ${unit}`;
}

const RESOURCE_NAMES = new Map([["cpu", "CPU"], ["memory", "Memory"], ["pods", "Pods"], ["nvidia.com/gpu", "GPUs"], ["devices", "Devices"]]);
const resourceName = (resource) => RESOURCE_NAMES.get(resource) ?? resource;

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const isInBytes = (resource) => /^(memory|ephemeral-storage|hugepages-.*)$/.test(resource);

/** The API gives milli-CPUs, bytes and counts. Nothing is rounded: bytes get the largest unit that is exact. */
function amount(resource, value) {
  if (!isInBytes(resource) || !value) return EXACT.format(resource === "cpu" ? value / 1000 : value);
  const power = BYTE_UNITS.findLastIndex((_, each) => Math.abs(value) >= 1024 ** each && Number.isInteger((4 * value) / 1024 ** each));
  return `${EXACT.format(value / 1024 ** power)} ${BYTE_UNITS[power]}`;
}
