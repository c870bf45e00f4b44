// Starts the page: live, or over a report's data.

const POLL_MS = 1000;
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

const main = document.querySelector("main");
const map = new NodeMap(), charts = new Charts(byId("charts"));
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
let paused = false;

function watchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)"), { dataset } = document.documentElement;
  const apply = (dark) => {
    dataset.theme = dark ? "dark" : "light";
    fill(byId("theme"), dark ? "Light" : "Dark");
    map.arrange();
    charts.repaint();
  };
  system.onchange = () => apply(system.matches);
  byId("theme").onclick = () => apply(dataset.theme !== "dark");
  apply(system.matches);
}

function showStatus(text, isBad = false) {
  update(byId("status"), text);
  byId("status").classList.toggle("bad", isBad);
  main.classList.toggle("stale", isBad);
}

const profileNames = (profiles) => `${profiles.length > 1 ? "profiles" : "profile"} ${profiles.join(", ")}`;
const showTrouble = (error) => showStatus(`${capitalised(error.message)}. Trying again…`, true);

/** One request after another, so that an open page never has more than one waiting for the scheduler. */
async function refresh() {
  const now = await source.ask("statistics");
  main.hidden = false;
  const history = await source.ask("history");
  charts.show(history.charts);
  await map.load();
  const pending = await source.ask("pending?limit=4");
  showPending(pending);
  showDecisions(await source.ask("decisions?limit=30"));
  const rates = history.charts[0]?.series.bound.slice(-5) ?? [0];
  showTiles({
    Nodes: now.nodes,
    "Pods placed": now.placed_pods,
    Pending: pending.count,
    "Pods a second": sum(rates) / rates.length,
    ...useFigures(map.nodes),
  });
  const leader = now.role === "standby" && now.leader ? ` for ${now.leader}` : "";
  showStatus(`${capitalised(now.role)}${leader} · ${profileNames(now.profiles)}${now.editable ? " · embedded cluster" : ""}`);
}

async function askForToken(refusal) {
  const form = byId("token"), input = form.elements.token;
  fill(byId("token-error"), sessionStorage.getItem("token") && `${capitalised(refusal.message)}.`);
  byId("details").close();
  [form.hidden, main.hidden] = [false, true];
  input.focus();
  await new Promise((given) => (form.onsubmit = (event) => given(event.preventDefault())));
  sessionStorage.setItem("token", input.value.trim());
  form.reset();
  form.hidden = true;
}

/** A busy scheduler answers slowly, and is then asked less often. */
async function poll() {
  for (let first = true; ; ) {
    const started = performance.now();
    try {
      if (!paused && !document.hidden) {
        await refresh();
        if (first) showDetails();
        first = false;
      }
    } catch (error) {
      if (error.status === 401 || error.status === 403) {
        await askForToken(error);
        continue;
      }
      showTrouble(error);
    }
    await sleep(Math.max(POLL_MS, performance.now() - started));
  }
}

function watchDryRuns() {
  const form = byId("try"), { manifest } = form.elements;
  byId("example").onclick = () => (manifest.value = EXAMPLE);
  manifest.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit());
  let latest;
  form.onsubmit = async (event) => {
    event.preventDefault();
    fill(byId("outcome"), el("p.dim", "Trying…"));
    const asked = (latest = source.ask("dry-run", { method: "POST", body: manifest.value }));
    const { outcome, error } = await asked.then((outcome) => ({ outcome }), (error) => ({ error }));
    if (asked !== latest) return;
    fill(byId("outcome"), outcome ? dryRunOutcome(outcome) : el("p.bad", capitalised(error.message)));
    map.mark("would get a pod", outcome?.placed.map((each) => each.node) ?? []);
  };
}

function startLive() {
  source = new LiveSource();
  document.body.classList.add("is-live");
  byId("pause").onclick = ({ target }) => fill(target, (paused = !paused) ? "Resume" : "Pause");
  watchDryRuns();
  return poll();
}

watchTheme();
watchDetails();
if (byId("data").textContent) startReport(byId("data").textContent);
else startLive();
