// The figures, lists and tables of the page.

const MAX_CAUSES = 50, PODS_PER_CAUSE = 4, HOLD_MS = 3000;

function showTiles(figures) {
  const shown = (value) => (typeof value === "number" ? number(value) : value);
  update(byId("tiles"), Object.entries(figures).map(([name, value]) => el("div", el("dt", name), el("dd", shown(value)))));
}

/** The share of each of the main resources that is requested in the whole cluster. */
function useFigures({ allocatable, requested }) {
  const main = Object.keys(allocatable).filter((name) => /^(cpu|memory|devices|.*\/gpu)$/.test(name) && sum(allocatable[name]));
  return Object.fromEntries(main.map((name) => [`${resourceName(name)} requested`, percent(sum(requested[name]) / sum(allocatable[name]))]));
}

/** By list, when the pointer or the keyboard was last used in it. */
const usedAt = new WeakMap();
for (const type of ["pointermove", "keyup"]) {
  addEventListener(type, ({ target }) => usedAt.set(target.closest?.(".scroll") ?? target, performance.now()));
}

/** A list that is in use holds still for a moment, or no link in it could be hit. */
function showList(id, ...children) {
  const list = byId(id), isInUse = list.matches(":hover, :focus-within") && performance.now() - usedAt.get(list) < HOLD_MS;
  if (!list.classList.toggle("is-held", isInUse && list.hasChildNodes())) update(list, children);
}

/** kube-scheduler's sentence without its opening, and without its account of preemption. */
const gist = (message) =>
  capitalised(message.replace(/^0\/\d+ nodes are available: /, "").replace(/(?<=\.) (?:[^.]*, )?preemption: .*?\.(?= |$)/, ""));

/** Of a message such as "3 Insufficient cpu, 1 node(s) were unschedulable.", a line a reason, the commonest first. */
function reasonList(message, podCount) {
  const [, listed, rest] = gist(message).match(/^(\d+ .*?)\.(?: (.*)|$)/) ?? [];
  if (!listed) return el("p", gist(message));
  const reasons = listed.split(/, (?=\d+ )/).map((text) => text.match(/^(\d+) (?:node\(s\) )?(.*)/).slice(1));
  const line = ([count, reason]) => [el("dt", counted(+count, "node")), el("dd", +count === 1 ? reason.replace(/^were /, "was ") : reason)];
  return [el("dl.reasons", reasons.sort((a, b) => b[0] - a[0]).map(line)), rest && el("p", podCount > 1 && el("span.dim", "Of one of them: "), rest)];
}

const causeReasons = ({ message, note, count }) => (note ? el("p", note) : reasonList(message, count));

/** `others` is the number of pending pods that are left to other schedulers. */
function showPending({ causes }, others = 0) {
  const boxes = causes.slice(0, MAX_CAUSES).map((cause) => {
    const shown = cause.pods.slice(0, PODS_PER_CAUSE), more = cause.count - shown.length;
    return el(
      "div.box",
      el(cause.note ? "b" : "b.bad", counted(cause.count, "pod")),
      causeReasons(cause),
      el("p.names", shown.map((pod) => link("pod", pod)), more > 0 && panelLink("cause", cause.cause, `and ${number(more)} more`)),
    );
  });
  showList(
    "pending",
    causes.length ? boxes : el("p.dim", others ? "No pod of these profiles is pending." : "No pod is pending."),
    causes.length > MAX_CAUSES && el("p.dim", `And ${number(causes.length - MAX_CAUSES)} rarer causes.`),
    others > 0 && el("p.dim", `Left to other schedulers: ${counted(others, "pending pod")}.`),
  );
}

function showDecisions({ decisions }) {
  const outcome = ({ node, nominated_node: nominated, error, message }) =>
    node ? link("node", node) : [el("span.bad", error ? "Error: " : "Pending: "), nominated ? `it preempts on ${nominated}` : gist(message ?? "")];
  const rows = decisions.map((each) => [el("span.dim", clockTime(each.time)), link("pod", each.pod), outcome(each)]);
  showList("recent", rows.length ? table(["Time", "Pod", "Outcome"], rows) : el("p.dim", "No pod has been tried yet."));
}

/** Since the service started, the slowest plugin first. */
function showPluginTimes(meters) {
  const plugins = [...Map.groupBy(meters.filter((each) => each.calls || each.error_count), (each) => each.plugin)].map(([name, points]) => {
    const [totalS, calls, errors] = ["total_s", "calls", "error_count"].map((field) => sum(points.map((each) => each[field])));
    return { name, totalS, calls, errors, slowest: points.reduce((a, b) => (b.total_s > a.total_s ? b : a)).point };
  });
  const wholeS = sum(plugins.map((each) => each.totalS));
  const rows = plugins.sort((a, b) => b.totalS - a.totalS).map(({ name, totalS, calls, errors, slowest }) => [
    [name, el("span.dim", ` mostly ${slowest}`), errors > 0 && el("b.bad", ` · ${counted(errors, "error")}`)],
    [duration(totalS), el("span.dim", ` · ${percent(totalS / wholeS || 0)}`), bar(totalS / wholeS)],
    calls,
  ]);
  showList("plugins", rows.length ? table(["Plugin", "Time", "Calls"], rows) : el("p.dim", "No plugin has run yet."));
}
