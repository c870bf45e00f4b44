// A report: a command's answer, above the views of its cluster.

const MAX_ROWS = 200;

/** A list of records that have the same fields, with links wherever a field names a pod or a node. */
function recordTable(records, shown = MAX_ROWS) {
  const fields = Object.keys(records[0]);
  const cell = (field, value) => {
    if (Array.isArray(value)) return value.length > 4 ? `${value.slice(0, 3).join(", ")}, … (${value.length})` : value.join(", ");
    if (field === "message") return gist(value);
    const kind = ["pod", "node"].find((each) => source.has(each, value));
    return kind ? link(kind, value) : value;
  };
  const rows = records.slice(0, shown).map((record) => fields.map((field) => cell(field, record[field])));
  const holder = el("div.scroll", table(fields.map((field) => capitalised(field.replaceAll("_", " "))), rows));
  if (records.length > shown) {
    const more = el("button", `Show more of ${number(records.length)}`);
    more.onclick = () => {
      const longer = recordTable(records, 5 * shown), { scrollTop } = holder;
      holder.replaceWith(longer);
      Object.assign(longer, { scrollTop, tabIndex: 0 }).focus();
    };
    holder.append(more);
  }
  return holder;
}

function showTables(tables) {
  const filled = Object.entries(tables).filter(([, records]) => records.length);
  const card = ([title, records]) =>
    el("section.card", el("h2", title, el("span.dim", ` · ${number(records.length)}`)), recordTable(records));
  fill(byId("tables"), filled.map(card));
}

async function startReport(packed) {
  source = await ReportSource.unpack(packed);
  const { report } = source;
  document.title = `Hostler ${report.command}`;
  main.hidden = false;
  showStatus(`Report of ${report.command} · ${profileNames(report.profiles)}`);
  fill(byId("verdict"), report.verdict);
  byId("nodes-title").append(el("span.dim", ` · ${report.moment}`));
  showTiles({ Nodes: report.nodes.count, ...report.figures, ...useFigures(report.nodes) });
  showPending(report.pending);
  const placed = report.explain.filter((each) => each.current_node).map((each) => el("li", link("pod", each.pod)));
  fill(byId("explained"), placed.length ? el("ul", placed) : el("p.dim", "No pod is placed."));
  showTables(report.tables);
  charts.show(report.charts);
  Object.assign(map, { resource: report.resource, marks: { meaning: report.mark_meaning, nodes: report.marked } });
  await map.load();
  await showDetails();
}
