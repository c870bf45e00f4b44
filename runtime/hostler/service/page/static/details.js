// What the panel says of one pod or one node.

const BEST_NODES = 5;
const ENDED = { Succeeded: "p.lead.good", Failed: "p.lead.bad" };

function podDetails(pod) {
  const owner = pod.workload && el("p.dim", "It belongs to ", panelLink("find", pod.workload), ".");
  if (ENDED[pod.phase]) {
    const where = pod.current_node && [" It ran on ", link("node", pod.current_node), "."];
    return [el(ENDED[pod.phase], `It has finished, in the phase ${pod.phase}.`, where), el("p", "It takes no room."), owner];
  }
  const others = pod.nodes.filter((node) => node.feasible && node.name !== pod.current_node);
  const scored = [...(pod.current ? [pod.current] : []), ...others].slice(0, BEST_NODES);
  return [
    pod.current_node && el("p.lead.good", pod.terminating ? "It is terminating on " : "It is on ", link("node", pod.current_node), "."),
    prospect(pod),
    pod.is_ours === false && !pod.current_node && el("p.warning", "It names another scheduler, so this service will not place it."),
    pod.notes.map((note) => el("p.warning", sentence(note))),
    owner,
    el("p.dim", `The filters of the profile ${pod.profile} leave ${number(pod.feasible_count)} of ${counted(pod.node_count, "node")}.`),
    pod.preemption && [
      el("h3", "Preemption"),
      el("div.box", el("p", "It fits on ", link("node", pod.preemption.node), " if these are evicted:"), names("pod", pod.preemption.victims, 20, "victims")),
    ],
    scored.some((node) => node.feasible) && [
      el("h3", pod.current ? "Scores on its own node and the best others" : "Scores on the best nodes"),
      scoreTable(scored, pod.current_node),
    ],
    pod.current?.feasible === false &&
      el("p", `Its own node gets no scores, since the filters would now rule it out: ${pod.current.reasons.map((each) => each.reason).join(", ")}.`),
    pod.remedies.length > 0 && [el("h3", "What would help"), pod.remedies.map(remedyBox)],
    pod.blockers.length > 0 && [el("h3", "What rules nodes out"), pod.blockers.map((each) => blockerBox(each, pod.node_count))],
    pod.message && [el("h3", "The scheduler's message"), el("p.dim", pod.message)],
  ];
}

function prospect({ node, current_node: current, error, gated, terminating }) {
  if (error) return el("p.lead.bad", "A plugin failed.");
  if (gated) return el("p.lead.bad", "It is held back.");
  if (current) return el("p", "If it were placed now, it would ", node === current ? "go there again" : node ? ["go to ", link("node", node)] : "fit nowhere", ".");
  if (terminating) return el("p.lead", "It is being deleted.");
  return node ? el("p.lead.good", "It would go to ", link("node", node), ".") : el("p.lead.bad", "It fits nowhere.");
}

const remedyBox = ({ changes, node }) =>
  el("div.box", el("b", capitalised(changes.join(", and "))), el("p.dim", "Tried: it then goes to ", link("node", node), "."));

const blockerBox = ({ plugin, reason, detail, nodes }, nodeCount) =>
  el(
    "div.box",
    el("p", el("b", counted(nodes.length, "node")), el("span.dim", ` · ${plugin}`)),
    bar(nodes.length / nodeCount),
    el("p", capitalised(detail)),
    names("node", nodes, 6, `${plugin} ${reason}`),
  );

/** The plugins that tell these nodes apart come first. */
function scoreTable(nodes, own) {
  const fitting = nodes.filter((node) => node.feasible);
  const scores = (plugin) => fitting.map((node) => node.scores[plugin] ?? 0);
  const spread = (plugin) => Math.max(...scores(plugin)) - Math.min(...scores(plugin));
  const plugins = Object.keys(fitting[0].scores).sort((a, b) => spread(b) - spread(a));
  const top = Math.max(1, ...plugins.flatMap(scores));
  const cell = (score) => [number(score), bar(score / top)];
  const rows = plugins.map((plugin) => [
    el(spread(plugin) ? "span" : "span.dim", plugin),
    ...nodes.map((node) => node.feasible && cell(node.scores[plugin] ?? 0)),
  ]);
  const totals = [el("b", "Total"), ...nodes.map((node) => (node.feasible ? el("b", number(node.total)) : el("span.bad", "ruled out")))];
  const headings = nodes.map((node) => [link("node", node.name), node.name === own && el("b.own", " its node")]);
  return el("div.scores", table(["Plugin, weighted", ...headings], [totals, ...rows]));
}

function nodeDetails(node) {
  const row = map.nodes?.names.indexOf(node.name); // only the map's columns count devices
  const withDevices = (field) => ({ ...node[field], devices: map.nodes?.[field].devices?.[row] });
  const uses = Object.entries(withDevices("allocatable")).filter(([name, whole]) => whole || node.requested[name]).map(([name, whole]) => {
    const used = withDevices("requested")[name] ?? 0;
    const free = el(used < whole ? "b" : "b.bad", used > whole ? `${amount(name, used - whole)} over` : amount(name, whole - used));
    const gibibytes = isInBytes(name) && (whole - used) / 2 ** 30;
    const roughly = gibibytes > 1 && !Number.isInteger(4 * gibibytes) && el("p.dim", `at least ${Math.floor(10 * gibibytes) / 10} GiB`);
    return [resourceName(name), [free, roughly], `${amount(name, used)} of ${amount(name, whole)}`, whole && [percent(used / whole), bar(used / whole)]];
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
    table(["Resource", "Free", "Requested", "Share"], uses),
    taints.length > 0 && [el("h3", "Taints"), chips(taints)],
    el("h3", "Labels"),
    chips(Object.entries(node.labels).map(([key, value]) => `${key}=${value}`)),
    el("h3", counted(pods.length, "pod")),
    pods.length > 0 && table(["Pod", ...asked.map(resourceName), "Priority"], pods),
  ];
}
