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

/** Leaves an element alone if it would look the same, so that selections last and nothing is announced. */
function update(element, ...children) {
  const fresh = fill(element.cloneNode(), children);
  if (!fresh.isEqualNode(element)) element.replaceChildren(...fresh.childNodes);
}

/** A pod or a node: a link to its details, if the source has them. */
function link(kind, name) {
  if (!source.has(kind, name)) return el("span", name);
  return Object.assign(el("a", name), { href: `#${kind}=${encodeURIComponent(name)}` });
}

/** The first few of `count` pods or nodes. */
function names(kind, list, shown, count = list.length) {
  const more = count - Math.min(shown, list.length);
  const links = list.slice(0, shown).map((name) => link(kind, name));
  return el("p.names", links, more > 0 && el("span.dim", `and ${number(more)} more`));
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
const EXACT = new Intl.NumberFormat("en", { maximumSignificantDigits: 10 });
const number = (value) => (Math.abs(value) >= 100 ? WHOLE : SMALL).format(value);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => `${Math.round(100 * share)}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

const RESOURCE_NAMES = new Map([["cpu", "CPU"], ["memory", "Memory"], ["pods", "Pods"], ["nvidia.com/gpu", "GPUs"], ["devices", "Devices"]]);
const resourceName = (resource) => RESOURCE_NAMES.get(resource) ?? resource;

/** The API gives milli-CPUs, bytes and counts. */
function amount(resource, value) {
  if (resource === "cpu") return number(value / 1000);
  if (!/^(memory|ephemeral-storage|hugepages-.*)$/.test(resource) || !value) return number(value);
  const power = Math.min(5, Math.floor(Math.log2(value) / 10));
  return `${number(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}
