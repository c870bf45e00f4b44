// The figures, lists and tables of the page.

const MAX_CAUSES = 50;

function showTiles(figures) {
  const shown = (value) => (typeof value === "number" ? number(value) : value);
  update(byId("tiles"), Object.entries(figures).map(([name, value]) => el("div", el("dt", name), el("dd", shown(value)))));
}

/** The share of each of the main resources that is requested in the whole cluster. */
function useFigures({ allocatable, requested }) {
  const main = Object.keys(allocatable).filter((name) => /^(cpu|memory|devices|.*\/gpu)$/.test(name) && sum(allocatable[name]));
  return Object.fromEntries(main.map((name) => [`${resourceName(name)} requested`, percent(sum(requested[name]) / sum(allocatable[name]))]));
}

/** A list holds still under the pointer or the keyboard, or no link in it could be hit. */
function showList(id, ...children) {
  const list = byId(id);
  if (!list.hasChildNodes() || !list.matches(":hover, :focus-visible, :has(:focus-visible)")) update(list, children);
}

/** kube-scheduler's sentence without its opening, and without its account of preemption. */
const gist = (message) =>
  capitalised(message.replace(/^0\/\d+ nodes are available: /, "").replace(/(?<=\.) (?:[^.]*, )?preemption: .*?\.(?= |$)/, ""));

/** Of a message such as "3 Insufficient cpu, 1 node(s) were unschedulable.", a line a reason, the commonest first. */
function reasonList(message) {
  const [, listed, rest] = gist(message).match(/^(\d+ .*?)\.(?: (.*)|$)/) ?? [];
  if (!listed) return el("p", gist(message));
  const reasons = listed.split(/, (?=\d+ )/).map((text) => text.match(/^(\d+) (?:node\(s\) )?(.*)/).slice(1));
  const line = ([count, reason]) => [el("dt", counted(+count, "node")), el("dd", +count === 1 ? reason.replace(/^were /, "was ") : reason)];
  return [el("dl.reasons", reasons.sort((a, b) => b[0] - a[0]).map(line)), rest && el("p", rest)];
}

function showPending({ count, causes }) {
  const boxes = causes.slice(0, MAX_CAUSES).map((cause) =>
    el(
      "div.box",
      el("b.bad", counted(cause.count, "pod")),
      reasonList(cause.message),
      names("pod", cause.pods, 4, cause.count),
    ),
  );
  const more = causes.length > MAX_CAUSES && el("p.dim", `And ${number(causes.length - MAX_CAUSES)} rarer causes.`);
  showList("pending", count ? [boxes, more] : el("p.dim", "No pod is pending."));
}

function showDecisions({ decisions }) {
  const outcome = ({ node, nominated_node: nominated, error, message }) =>
    node ? link("node", node) : [el("span.bad", error ? "Error: " : "Pending: "), nominated ? `it preempts on ${nominated}` : gist(message ?? "")];
  const rows = decisions.map((each) => [el("span.dim", clockTime(each.time)), link("pod", each.pod), outcome(each)]);
  showList("recent", rows.length ? table(["Time", "Pod", "Outcome"], rows) : el("p.dim", "No pod has been tried yet."));
}

/** The pods of a dry run do not exist, so they are no links. */
function dryRunOutcome({ placed, pending, preempted, warnings }) {
  const count = placed.length + pending.length;
  const verdict = count ? `${number(placed.length)} of ${counted(count, "pod")} would be placed.` : "There is no pod to place.";
  const refusals = [...Map.groupBy(pending, (each) => each.message)].map(([message, pods]) =>
    el("div.box", el("b.bad", pods[0].pod, pods.length > 1 && ` and ${number(pods.length - 1)} more`), reasonList(message)),
  );
  const list = (headings, rows) => rows.length > 0 && el("div.scroll", table(headings, rows));
  return [
    el(pending.length ? "p.lead.bad" : "p.lead.good", verdict),
    warnings.map((warning) => el("p.dim", capitalised(warning))),
    el("div", refusals),
    list(["Pod", "Would go to"], placed.map((each) => [each.pod, link("node", each.node)])),
    list(["Would be evicted", "From"], preempted.map((each) => [link("pod", each.pod), link("node", each.node)])),
  ];
}
