// Keeps the page current, and says so when it cannot.

const POLL_MS = 1000, SLOW_MS = 3000, LONGEST_REST_MS = 5000;

let paused = false, updatedAt = null;

const age = () => (updatedAt ? ` This is the cluster as of ${clockTime(updatedAt)}.` : "");
const showTrouble = (error) => showStatus(`${sentence(error.message)}${age()} Trying again…`, true);

/** One request after another, so that an open page never has more than one waiting for the scheduler. */
async function refresh() {
  const now = await source.ask("statistics"), isShadow = now.role === "shadow";
  const isFirst = !map.nodes;
  source.role = now.role;
  main.hidden = false;
  await map.load();
  await (isFirst ? showDetails() : refreshDetails());
  const pending = await source.pending(PODS_PER_CAUSE);
  showPending(pending, now.foreign_pods);
  showQueues(await source.ask("queues"), now.role);
  showPluginTimes(now.plugins);
  byId("shadow-card").hidden = !isShadow;
  byId("charts").hidden = byId("recent-card").hidden = now.role !== "leader";
  if (isShadow) showAgreement(await source.ask("shadow"));
  const rate = now.role === "leader" && (await showActivity());
  showTiles({ Nodes: now.nodes, "Pods placed": now.placed_pods, Pending: pending.count, ...rate, ...useFigures(map.nodes) });
  if (now.problems.length) return showStatus(now.problems.map(sentence).join(" ") + age(), true);
  updatedAt = Date.now() / 1000;
  const role = capitalised(now.role) + (now.role === "standby" && now.leader ? ` for ${now.leader}` : "");
  showStatus([role, profileNames(now.profiles), `Kubernetes ${now.kubernetes_version}`, ...(now.editable ? ["embedded cluster"] : [])].join(" · "));
}

/** Returns the figure for its tile. */
async function showActivity() {
  const history = await source.ask("history");
  charts.show(history.charts);
  showDecisions(await source.ask("decisions?limit=30"));
  const rates = history.charts[0]?.series.bound.slice(-5) ?? [0];
  return { "Pods a second": sum(rates) / rates.length };
}

async function askForToken(refusal) {
  const form = byId("token"), input = form.elements.token;
  fill(byId("token-error"), sessionStorage.getItem("token") && sentence(refusal.message));
  byId("details").close();
  showStatus("");
  [form.hidden, main.hidden] = [false, true];
  input.focus();
  await new Promise((given) => (form.onsubmit = (event) => given(event.preventDefault())));
  sessionStorage.setItem("token", input.value.trim());
  form.reset();
  form.hidden = true;
}

/** Returns how long to wait before the next. A busy scheduler answers slowly, and is then asked less often. */
async function refreshOnce() {
  const started = performance.now(), isTroubled = document.body.classList.contains("is-stale");
  const slow = setTimeout(() => isTroubled || showStatus(`Waiting for the scheduler.${age()}`), SLOW_MS);
  try {
    await refresh().finally(() => clearTimeout(slow));
    return Math.min(Math.max(POLL_MS, performance.now() - started), LONGEST_REST_MS);
  } catch (error) {
    const needsToken = error.status === 401 || error.status === 403;
    await (needsToken ? askForToken : showTrouble)(error);
    return needsToken ? 0 : POLL_MS;
  }
}

async function startLive() {
  source = new LiveSource();
  document.body.classList.add("is-live");
  byId("pause").onclick = ({ target }) => fill(target, (paused = !paused) ? "Resume" : "Pause");
  watchDryRuns();
  for (;;) {
    if (paused) showStatus(`Paused.${age()}`);
    await sleep(paused || document.hidden ? POLL_MS / 4 : await refreshOnce());
  }
}
