// One pod or one node, in a panel. The address names it, as in #pod=default%2Fweb, so that it can be shared.

const BEST_NODES = 5;

function podDetails(pod) {
  const fitting = pod.nodes.filter((node) => node.feasible);
  return [
    pod.current_node && el("p.lead.good", "It is on ", link("node", pod.current_node), "."),
    prospect(pod),
    el("p.dim", `The filters of the profile ${pod.profile} leave ${number(pod.feasible_count)} of ${counted(pod.node_count, "node")}.`),
    pod.preemption && [
      el("h3", "Preemption"),
      el("div.box", el("p", "It fits on ", link("node", pod.preemption.node), " if these are evicted:"), names("pod", pod.preemption.victims, 20)),
    ],
    fitting.length > 0 && [el("h3", "Scores on the best nodes"), scoreTable(fitting.slice(0, BEST_NODES))],
    pod.remedies.length > 0 && [el("h3", "What would help"), pod.remedies.map(remedyBox)],
    pod.blockers.length > 0 && [el("h3", "What rules nodes out"), pod.blockers.map((each) => blockerBox(each, pod.node_count))],
    pod.message && [el("h3", "The scheduler's message"), el("p.dim", pod.message)],
  ];
}

function prospect({ node, current_node: current, error, gated }) {
  if (error) return el("p.lead.bad", "A plugin failed.");
  if (gated) return el("p.lead.bad", "It is held back.");
  if (!current) return node ? el("p.lead.good", "It would go to ", link("node", node), ".") : el("p.lead.bad", "It fits nowhere.");
  return el("p", "Placed afresh, it would ", node === current ? "go there again" : node ? ["go to ", link("node", node)] : "fit nowhere", ".");
}

const remedyBox = ({ changes, node }) =>
  el("div.box", el("b", capitalised(changes.join(", and "))), el("p.dim", "Tried: it then goes to ", link("node", node), "."));

const blockerBox = ({ plugin, detail, nodes }, nodeCount) =>
  el(
    "div.box",
    el("p", el("b", counted(nodes.length, "node")), el("span.dim", ` · ${plugin}`)),
    bar(nodes.length / nodeCount),
    el("p", capitalised(detail)),
    names("node", nodes, 6),
  );

/** The plugins that tell these nodes apart come first. */
function scoreTable(nodes) {
  const scores = (plugin) => nodes.map((node) => node.scores[plugin] ?? 0);
  const spread = (plugin) => Math.max(...scores(plugin)) - Math.min(...scores(plugin));
  const plugins = Object.keys(nodes[0].scores).sort((a, b) => spread(b) - spread(a));
  const top = Math.max(1, ...plugins.flatMap(scores));
  const rows = plugins.map((plugin) => [
    el(spread(plugin) ? "span" : "span.dim", plugin),
    ...scores(plugin).map((score) => [number(score), bar(score / top)]),
  ]);
  const totals = [el("b", "Total"), ...nodes.map((node) => el("b", number(node.total)))];
  return el("div", table(["Plugin, weighted", ...nodes.map((node) => link("node", node.name))], [totals, ...rows]));
}

function nodeDetails(node) {
  const row = map.nodes?.names.indexOf(node.name); // only the map's columns count devices
  const withDevices = (field) => ({ ...node[field], devices: map.nodes?.[field].devices?.[row] });
  const uses = Object.entries(withDevices("allocatable")).filter(([, whole]) => whole).map(([name, whole]) => {
    const used = withDevices("requested")[name] ?? 0;
    return [resourceName(name), `${amount(name, used)} of ${amount(name, whole)}`, [percent(used / whole), bar(used / whole)]];
  });
  const chips = (texts) => el("ul.chips", texts.map((text) => el("li.chip", text)));
  const taints = node.taints.map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`);
  const asked = [...new Set(["cpu", "memory", ...node.pods.flatMap((each) => Object.keys(each.requests))])];
  const pods = node.pods.map(({ pod, priority, requests }) => [
    link("pod", pod),
    ...asked.map((name) => amount(name, requests[name] ?? 0)),
    priority,
  ]);
  return [
    node.unschedulable && el("p.lead.bad", "It is cordoned."),
    table(["Resource", "Requested", "Share"], uses),
    taints.length > 0 && [el("h3", "Taints"), chips(taints)],
    el("h3", "Labels"),
    chips(Object.entries(node.labels).map(([key, value]) => `${key}=${value}`)),
    el("h3", counted(pods.length, "pod")),
    pods.length > 0 && table(["Pod", ...asked.map(resourceName), "Priority"], pods),
  ];
}

async function showDetails() {
  const dialog = byId("details"), body = byId("details-body"), asked = location.hash;
  const [kind, name] = [...new URLSearchParams(asked.slice(1))][0] ?? [];
  if (kind !== "pod" && kind !== "node") return dialog.close();
  fill(byId("details-title"), el("span.dim", `${capitalised(kind)} `), name);
  fill(body, el("p.dim", "Asking…"));
  if (!dialog.open) dialog.showModal();
  const view = kind === "pod" ? podDetails : nodeDetails;
  const content = await source[kind](name).then(view, (error) => el("p.bad", `${capitalised(error.message)}.`));
  if (location.hash !== asked) return;
  fill(body, content);
  if (!dialog.contains(document.activeElement)) dialog.querySelector("button").focus();
}

function watchDetails() {
  const dialog = byId("details");
  addEventListener("hashchange", showDetails);
  dialog.onclose = () => dialog.open || history.replaceState(null, "", location.pathname + location.search);
  dialog.addEventListener("click", (event) => event.target === dialog && event.offsetX < 0 && dialog.close());
  byId("find").onsubmit = (event) => {
    event.preventDefault();
    const name = event.target.elements.name.value.trim();
    location.hash = `${name.includes("/") ? "pod" : "node"}=${encodeURIComponent(name)}`;
  };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    byId("find").elements.name.select();
  });
}
