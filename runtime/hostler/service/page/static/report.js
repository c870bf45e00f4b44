// A report, from the top: yes or no, what went wrong, what was asked, the answer's tables, and then the cluster.

const MAX_ROWS = 200, MAX_MESSAGES = 8;
const BAD_FIGURES = ["Failures", "Pending"];

/** `render` shows the first items, and a button shows five times as many. */
function growing(items, shown, render) {
  const holder = el("div.scroll", render(items.slice(0, shown)));
  if (items.length <= shown) return holder;
  const more = el("button", `Show more of ${number(items.length)}`);
  more.onclick = () => {
    const longer = growing(items, 5 * shown, render), { scrollTop } = holder;
    holder.replaceWith(longer);
    Object.assign(longer, { scrollTop, tabIndex: 0 }).focus();
  };
  holder.append(more);
  return holder;
}

/** A cell is never cut short. One that names a pod or a node is a link. */
function tableCard({ title, headings, rows, is_bad: isBad }) {
  const cell = (value) => {
    const kind = ["pod", "node"].find((each) => source.has(each, value));
    if (kind) return el("span.word", link(kind, value));
    return typeof value === "number" ? value : el(value.length > 40 && value.includes(" ") ? "span.prose" : "span.word", value);
  };
  const render = (shown) => {
    const made = table(headings.map(capitalised), shown.map((row) => row.map(cell)));
    for (const each of made.querySelectorAll("td")) each.dataset.heading = capitalised(headings[each.cellIndex]); // for a phone
    return made;
  };
  const count = rows.length > 1 && el("span.dim", ` · ${number(rows.length)} rows`);
  return el(isBad ? "section.card.failure" : "section.card", el("h2", title, count), growing(rows, MAX_ROWS, render));
}

function banner({ grade: { tone, word, caveat }, question, verdict, remarks }) {
  const outcome = el("p", el("b", word), caveat && ` ${caveat}`);
  return el(
    `section.card.banner.${tone}`,
    Object.assign(outcome, { id: "answer" }),
    el("div", el("p.dim", question), fill(byId("verdict"), verdict), remarks.length > 0 && growing(remarks, MAX_MESSAGES, (shown) => shown.map((each) => el("p", each)))),
  );
}

function messageCards(messages) {
  const render = (lines) => el("ul", lines.map((line) => el("li", line)));
  const card = ([kind, lines]) =>
    lines.length > 0 && el(`section.card.${kind}`, el("h2", counted(lines.length, kind)), growing(lines, MAX_MESSAGES, render));
  return Object.assign(el("div", Object.entries(messages).map(card)), { id: "messages" });
}

function askedCard({ asked, profiles }) {
  const facts = [
    ["Command", el("code", asked.command_line)],
    ["Inputs", asked.inputs.length ? el("ul", asked.inputs.map(([flag, name]) => el("li", el("span.dim", `${flag} `), name))) : "none; the stream is generated"],
    ["Decided as", `Kubernetes ${asked.kubernetes_version}, with the ${profileNames(profiles)}`],
    ["Written", `${asked.date.replace(/(?=[-+]\d\d:\d\d$)/, " UTC")}, by Hostler ${asked.hostler_version}`],
  ];
  const list = el("dl", facts.map(([name, value]) => [el("dt", name), el("dd", value)]));
  return Object.assign(el("section.card", el("h2", "What was asked"), list), { id: "asked" });
}

function figureTiles({ figures, figures_moment: moment }) {
  const tile = ([name, value]) => el(BAD_FIGURES.includes(name) && value ? "div.card.failure" : "div.card", el("dt", name), el("dd", number(value)));
  const tiles = Object.entries(figures).map(tile);
  return tiles.length > 0 && [el("h2.part", capitalised(moment)), Object.assign(el("dl", tiles), { id: "figures" })];
}

function showAnswer(report) {
  const tables = report.tables.toSorted((a, b) => b.is_bad - a.is_bad);
  const parts = [
    banner(report),
    messageCards(report.messages),
    askedCard(report),
    figureTiles(report),
    fill(byId("tables"), tables.map(tableCard)),
    byId("charts"),
    Object.assign(el("h2.part", `The cluster ${report.map.moment}`), { id: "moment" }),
  ];
  byId("tiles").before(el("div.answer", parts));
  charts.show(report.charts);
}

/** All of this is of one moment, which each part names. */
async function showCluster(report) {
  const { moment, resource, marked, meaning } = report.map, pending = byId("pending").closest("section");
  for (const title of [byId("nodes-title"), pending.querySelector("h2")]) title.append(el("span.dim", ` · ${moment}`));
  showTiles({ Nodes: report.nodes.count, ...useFigures(report.nodes) });
  showPending(report.pending);
  pending.hidden = report.knows_pending === false;
  if (report.messages.failure.length) pending.append(el("p.bad", "This list may be incomplete: see the failures at the top."));
  const placed = report.explain.filter((each) => each.current_node).map((each) => el("li", link("pod", each.pod)));
  fill(byId("explained"), placed.length ? el("ul", placed) : el("p.dim", "No pod is placed."));
  Object.assign(map, { resource, marks: { meaning, nodes: marked.filter((name) => source.has("node", name)) } });
  await map.load();
}

async function startReport(packed) {
  source = await ReportSource.unpack(packed);
  const { report } = source;
  main.hidden = false;
  showStatus(`Report of ${report.command} · ${report.asked.date.slice(0, 10)}`);
  showAnswer(report);
  document.title = `Hostler ${report.command}: ${byId("answer").textContent}`;
  await showCluster(report);
  await showDetails();
}
