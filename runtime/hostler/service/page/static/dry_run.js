// "Where would it go?": pasted manifests, tried as kubectl apply would take them.

const EXAMPLE = `apiVersion: apps/v1
kind: Deployment
metadata: {name: example}
spec:
  replicas: 3
  selector: {matchLabels: {app: example}}
  template:
    metadata: {labels: {app: example}}
    spec:
      containers:
        - name: main
          image: example:1
          resources:
            requests: {cpu: 500m, memory: 1Gi}
`;

function watchDryRuns() {
  const form = byId("try"), { manifest } = form.elements, outcome = byId("outcome");
  let request, tried;
  const noteEdit = () => {
    byId("example").disabled = Boolean(manifest.value.trim()); // or it would replace what was pasted
    outcome.classList.toggle("is-outdated", manifest.value !== tried);
  };
  byId("example").onclick = () => {
    Object.assign(manifest, { value: EXAMPLE }).focus();
    noteEdit();
  };
  manifest.oninput = onpageshow = noteEdit;
  manifest.onkeydown = (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit());
  form.onsubmit = async (event) => {
    event.preventDefault();
    tried = manifest.value;
    noteEdit();
    request?.abort();
    const own = (request = new AbortController());
    fill(outcome, el("p.dim", "Trying it on a copy of the cluster…"));
    const asked = source.ask("dry-run?apply=true", { method: "POST", body: tried }, own);
    const { answer, error } = await asked.then((answer) => ({ answer }), (error) => ({ error }));
    if (own !== request) return;
    fill(outcome, answer ? dryRunOutcome(answer) : el("p.bad", sentence(error.message), error.status === 504 && " hostler rollout has no time limit."));
    map.mark("would get a pod", answer?.placed.map((each) => each.node) ?? []);
    outcome.scrollIntoView({ block: "nearest" });
  };
}

/** The new pods do not exist, so they are no links. */
function dryRunOutcome(answer) {
  const { workloads, placed, preempted, failures, unchecked, warnings } = answer;
  const address = ({ kind, name }) => `${kind} ${name}`;
  const remarks = workloads.filter((each) => each.reason && !failures.some((failure) => failure.startsWith(`${address(each)}: `)));
  const list = (headings, rows) => rows.length > 0 && el("div.scroll", table(headings, rows));
  return [
    dryRunVerdict(answer),
    unchecked.length > 0 && el("p.bad", `Not checked: ${unchecked.join(", ")}.`),
    el("div", failures.map(failureBox)),
    [...remarks.map((each) => `${address(each)}: ${each.reason}`), ...warnings].map((text) => el("p.warning", sentence(text))),
    list(["In the end", "Ready", "Updated"], workloads.map((each) => [address(each), `${each.ready} of ${each.wanted}`, each.updated])),
    list(["Would be preempted", "On"], preempted.map((each) => [link("pod", each.pod), link("node", each.node)])),
    list(["New pod", "Would go to"], placed.map((each) => [each.pod, link("node", each.node)])),
    el("p.dim", `Tried at ${clockTime(Date.now() / 1000)}. Only what bears on scheduling is checked.`),
  ];
}

/** Green only if there is nothing else to read. */
function dryRunVerdict({ workloads, preempted, failures, unchecked, warnings, depends_on_tie: byChance }) {
  if (failures.length) return el("p.lead.bad", byChance ? "It may not roll out." : "It would not roll out.");
  if (unchecked.length) return el("p.lead.bad", "It was not checked in full.");
  if (!workloads.length) return el("p.lead", "There is no workload or pod to place.");
  if (!workloads.some((each) => each.wanted)) return el("p.lead", "It would run no pod.");
  if (!workloads.every((each) => each.complete)) return el("p.lead", "It would cause no failure, but not all of it would complete.");
  const caveats = [preempted.length > 0 && `by preempting ${counted(preempted.length, "pod")}`, warnings.length > 0 && `with ${counted(warnings.length, "warning")}`].filter(Boolean);
  return el(caveats.length ? "p.lead" : "p.lead.good", `${["It would roll out", ...caveats].join(", ")}.`);
}

function failureBox(failure) {
  const [, what, message] = failure.match(/^(.*?): (0\/\d+ nodes are available: .*)$/s) ?? [];
  return el("div.box", el("p.bad", sentence(what ?? failure)), message && reasonList(message));
}
