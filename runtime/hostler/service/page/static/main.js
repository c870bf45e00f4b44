// Starts the page: live, or over a report's data.

const main = document.querySelector("main");
const map = new NodeMap(), charts = new Charts(byId("charts"));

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

/** Trouble dims all that may be out of date. The panel covers the header, so it repeats the trouble. */
function showStatus(text, isBad = false) {
  update(byId("status"), text);
  update(byId("details-trouble"), isBad && text);
  document.body.classList.toggle("is-stale", isBad);
}

const profileNames = (profiles) => `${profiles.length > 1 ? "profiles" : "profile"} ${profiles.join(", ")}`;

watchTheme();
watchDetails();
if (byId("data").textContent) startReport(byId("data").textContent);
else startLive();
