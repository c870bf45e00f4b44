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
  let latest, tried;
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
    fill(outcome, el("p.dim", "Trying…"));
    const asked = (latest = source.ask("dry-run?apply=true", { method: "POST", body: tried }));
    const { answer, error } = await asked.then((answer) => ({ answer }), (error) => ({ error }));
    if (asked !== latest) return;
    fill(outcome, answer ? dryRunOutcome(answer) : error.message.split("\n").map((line) => el("p.bad", sentence(line))));
    map.mark("would get a pod", answer?.placed.map((each) => each.node) ?? []);
    outcome.scrollIntoView({ block: "nearest" });
  };
}

/** The new pods do not exist, so they are no links. Only the answer for a rollout has `workloads`. */
function dryRunOutcome(answer) {
  const { placed, pending = [], preempted, failures, unchecked, warnings, workloads } = answer;
  const isYes = !pending.length && !failures.length && !unchecked.length;
  const refusals = [...Map.groupBy(pending, (each) => each.message)].map(([message, pods]) =>
    el("div.box", el("b.bad", pods.length > 1 ? `${counted(pods.length, "pod")}, such as ${pods[0].pod}` : pods[0].pod), reasonList(message, pods.length)),
  );
  const remarks = workloads?.filter((each) => each.reason && !failures.some((failure) => failure.startsWith(`${each.kind} ${each.name}: `))) ?? [];
  const list = (headings, rows) => rows.length > 0 && el("div.scroll", table(headings, rows));
  return [
    el(isYes ? (placed.length || workloads ? "p.lead.good" : "p.lead") : "p.lead.bad", workloads ? rolloutVerdict(answer) : placementVerdict(answer)),
    unchecked.length > 0 && el("p.bad", `Not checked: ${unchecked.join(", ")}.`),
    el("div", refusals, failures.map((failure) => el("div.box.bad", sentence(failure)))),
    remarks.map(({ kind, name, reason }) => el("p.warning", sentence(`${kind} ${name}: ${reason}`))),
    warnings.filter((warning) => !failures.includes(warning)).map((warning) => el("p.warning", sentence(warning))),
    workloads && list(["In the end", "Ready", "Updated"], workloads.map((each) => [`${each.kind} ${each.name}`, `${each.ready} of ${each.wanted}`, each.updated])),
    list([workloads ? "New pod" : "Pod", "Would go to"], placed.map((each) => [each.pod, link("node", each.node)])),
    list(["Would be preempted", "On"], preempted.map((each) => [link("pod", each.pod), link("node", each.node)])),
    el("p.dim", `Tried at ${clockTime(Date.now() / 1000)}, ${workloads ? "as a rollout on a copy of the cluster" : "on top of all that runs"}.`),
  ];
}

function placementVerdict({ placed, pending, failures, unchecked }) {
  const count = placed.length + pending.length;
  const tally = count ? `${number(placed.length)} of ${counted(count, "pod")} would be placed.` : "There is no pod to place.";
  return failures.length ? `Some pods would not be created. ${count ? `Of the rest, ${tally}` : ""}` : unchecked.length ? `Not checked in full. ${tally}` : tally;
}

function rolloutVerdict({ workloads, failures, unchecked, depends_on_tie: byChance }) {
  if (failures.length) return byChance ? "The change may not roll out." : "The change would not roll out.";
  if (unchecked.length) return "Not checked in full. The rest causes no failure.";
  return workloads.every((each) => each.complete) ? "The change would roll out." : "The change would cause no failure.";
}
