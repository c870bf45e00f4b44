// The panel over the page. The address names what it shows, as in #pod=default%2Fweb, so that it can be shared.

const MAX_FOUND = 200, MAX_PODS_OF_CAUSE = 2000;
/** kubectl's words for a kind, and the word of Find that stands for each. Some kinds need none. */
const KINDS = [
  [/^(po|pods?|no|nodes?|rs|replicasets?)$/, ""],
  [/^(deploy|deployments?)$/, "deployment/"],
  [/^(sts|statefulsets?)$/, "statefulset/"],
  [/^(ds|daemonsets?)$/, "daemonset/"],
  [/^(rc|replicationcontrollers?)$/, "replicationcontroller/"],
  [/^(cj|cronjobs?|jobs?)$/, "job/"],
];

const PANELS = {
  pod: { title: "Pod", load: (key) => source.pod(key), view: podDetails },
  node: { title: "Node", load: (name) => source.node(name), view: nodeDetails },
  find: { title: "Find", load: (query) => source.find(query, MAX_FOUND), view: findings },
  cause: { title: "Pending:", load: () => source.pending(MAX_PODS_OF_CAUSE), view: podsOfCause },
};

function findings({ nodes, node_count: nodeCount, pods, pod_count: podCount }) {
  if (!nodeCount && !podCount) return el("p", "No pod, workload or node matches.");
  const where = ({ node, phase, terminating }) =>
    ENDED[phase] ? el("span.dim", phase) : node ? [link("node", node), terminating && el("span.dim", " terminating")] : el("span.bad", "Pending");
  const workloads = [...Map.groupBy(pods, (each) => each.workload)].map(([workload, own]) => [
    el("h3", workload ? panelLink("find", workload) : "Pods"),
    table(["Pod", "Node"], own.map((each) => [link("pod", each.pod), where(each)])),
  ]);
  const isCut = nodeCount > nodes.length || podCount > pods.length;
  return [
    el("p.dim", `Found ${counted(podCount, "pod")} and ${counted(nodeCount, "node")}.`, isCut && ` These are the first ${MAX_FOUND}; add a word to narrow them.`),
    nodeCount > 0 && [el("h3", "Nodes"), names("node", nodes, Infinity)],
    el("div.found", workloads),
  ];
}

function podsOfCause({ causes }, name) {
  const cause = causes.find((each) => each.cause === name);
  if (!cause) return el("p", "No pod is pending for this cause now.");
  const isCut = cause.count > cause.pods.length;
  return [
    el("p.lead", counted(cause.count, "pod"), isCut && el("span.dim", ` · these are the first ${number(cause.pods.length)}`)),
    causeReasons(cause),
    el("ul", cause.pods.map((pod) => el("li", link("pod", pod)))),
  ];
}

/** The address of the pod or node that a search names in full, or finds alone. */
function soleFinding(query, { nodes, pods }) {
  const found = [...pods.map(({ pod }) => ["pod", pod]), ...nodes.map((name) => ["node", name])];
  const sole = found.find(([, name]) => name === query) ?? (found.length === 1 && found[0]);
  return sole && source.has(...sole) && panelAddress(...sole);
}

function askedPanel() {
  const [kind, name] = [...new URLSearchParams(location.hash.slice(1))][0] ?? [];
  return Object.hasOwn(PANELS, kind) && name ? { ...PANELS[kind], kind, name } : null;
}

async function showDetails() {
  const dialog = byId("details"), panel = askedPanel();
  if (!panel) return dialog.close();
  openLists.clear();
  fill(byId("details-title"), el("span.dim", `${panel.title} `), panel.name);
  fill(byId("details-body"), el("p.dim", "Asking…"));
  if (!dialog.open) dialog.showModal();
  if (!dialog.contains(document.activeElement)) dialog.querySelector("button").focus();
  await refreshDetails({ isOpening: true }).catch(showTrouble);
}

/** An error that is not about the pod or node is thrown, and leaves the panel as it was. */
async function refreshDetails({ isOpening = false } = {}) {
  const panel = askedPanel(), asked = location.hash;
  if (!panel) return;
  let content;
  try {
    const answer = await panel.load(panel.name), sole = isOpening && panel.kind === "find" && soleFinding(panel.name, answer);
    if (sole && location.hash === asked) return location.replace(sole);
    content = panel.view(answer, panel.name);
  } catch (error) {
    if (error.status !== 400 && error.status !== 404) throw error;
    content = el("p.bad", sentence(error.message));
  }
  if (location.hash === asked) update(byId("details-body"), content);
}

function watchDetails() {
  const dialog = byId("details");
  addEventListener("hashchange", showDetails);
  dialog.onclose = () => dialog.open || history.replaceState(null, "", location.pathname + location.search);
  dialog.addEventListener("click", (event) => event.target === dialog && event.offsetX < 0 && dialog.close());
  byId("find").onsubmit = (event) => {
    event.preventDefault();
    const query = event.target.elements.name.value.trim();
    const [, word = "", name] = query.match(/^(\w+)(?:\.apps|\.batch)?\/(.+)/) ?? [];
    const [, kind] = KINDS.find(([words]) => words.test(word.toLowerCase())) ?? [];
    location.hash = panelAddress("find", kind === undefined ? query : kind + name);
  };
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    dialog.close();
    byId("find").elements.name.select();
  });
}
