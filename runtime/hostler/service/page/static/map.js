// The nodes as squares on one canvas, in a block for each value of a label.

const MAP_HEIGHT = 330;
const MAX_PITCH = 64, MIN_PITCH = 4;
const MAX_GROUPS = 36;
const HEADING_HEIGHT = 22, BLOCK_GAP = 16, MIN_BLOCK_WIDTH = 130;
const FULL = 0.9;
const ZONE_LABEL = "topology.kubernetes.io/zone";
const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/** Each value of the label with its nodes' rows. Past `MAX_GROUPS`, the smallest share a block. */
function groupsOf(rows, values) {
  if (!values) return [["All nodes", rows]];
  const groups = [...Map.groupBy(rows, (row) => values[row] ?? "(no label)")];
  const rest = groups.length > MAX_GROUPS ? groups.sort((a, b) => b[1].length - a[1].length).splice(MAX_GROUPS - 1) : [];
  groups.sort((a, b) => inNaturalOrder(a[0], b[0]));
  return rest.length ? [...groups, [`${number(rest.length)} other values`, rest.flatMap(([, its]) => its)]] : groups;
}

/** Blocks side by side in bands, each as wide as its share of the band's nodes. */
function layOut(groups, width, pitch) {
  const most = Math.max(1, Math.floor((width + BLOCK_GAP) / (MIN_BLOCK_WIDTH + BLOCK_GAP)));
  const perBand = Math.ceil(groups.length / Math.ceil(groups.length / most));
  const blocks = [];
  let y = 0;
  for (let first = 0; first < groups.length; first += perBand) {
    const band = groups.slice(first, first + perBand);
    const spare = Math.max(0, width + BLOCK_GAP - perBand * (MIN_BLOCK_WIDTH + BLOCK_GAP));
    const count = sum(band.map(([, rows]) => rows.length));
    let x = 0, bottom = y;
    for (const [title, rows] of band) {
      const share = groups.length > perBand ? 1 / perBand : rows.length / count;
      const blockWidth = MIN_BLOCK_WIDTH + Math.floor(spare * share);
      const columns = Math.floor(blockWidth / pitch);
      blocks.push({ title, rows, x, y, width: blockWidth, columns });
      bottom = Math.max(bottom, y + HEADING_HEIGHT + Math.ceil(rows.length / columns) * pitch);
      x += blockWidth + BLOCK_GAP;
    }
    y = bottom + BLOCK_GAP / 2;
  }
  return { blocks, pitch, height: Math.max(0, y - BLOCK_GAP / 2) };
}

function blend(from, to, share) {
  const channel = (hex, at) => parseInt(hex.slice(at, at + 2), 16);
  return `rgb(${[1, 3, 5].map((at) => Math.round(channel(from, at) * (1 - share) + channel(to, at) * share))})`;
}

class NodeMap {
  canvas = byId("map");
  resource = "cpu";
  label = ZONE_LABEL;
  marks = { meaning: "", nodes: [] };
  cells = [];
  /** The name of the node under the pointer or the keyboard's cursor. */
  current = null;

  constructor() {
    const { canvas } = this;
    byId("colour").onchange = ({ target }) => ((this.resource = target.value), this.arrange());
    byId("group").onchange = ({ target }) => ((this.label = target.value), this.load().catch(showTrouble));
    byId("fullest").onchange = () => this.arrange();
    canvas.onpointermove = (event) => this.point(this.cellAt(event));
    canvas.onpointerleave = canvas.onblur = () => this.point(null);
    canvas.onfocus = () => this.point(this.currentCell() ?? (canvas.matches(":focus-visible") ? this.cells[0] : null));
    canvas.onclick = (event) => this.open(this.cellAt(event));
    canvas.onkeydown = (event) => this.press(event);
    new ResizeObserver(() => canvas.clientWidth !== this.width && this.arrange()).observe(canvas);
  }

  async load() {
    const label = this.label;
    const nodes = await source.nodes(label);
    if (label !== this.label) return;
    this.nodes = nodes;
    const offered = Object.keys(nodes.allocatable).filter((name) => nodes.allocatable[name].some(Boolean));
    if (offered.length && !offered.includes(this.resource)) this.resource = offered[0];
    this.offer(byId("colour"), offered.map((name) => new Option(resourceName(name), name)), this.resource);
    const keys = nodes.label_keys.map((key) => new Option(key, key));
    this.offer(byId("group"), [new Option("nothing", ""), ...keys], nodes.label_keys.includes(label) ? label : "");
    this.arrange();
  }

  offer(select, options, chosen) {
    update(select, options);
    if (select.value !== chosen) select.value = chosen;
  }

  mark(meaning, nodes) {
    this.marks = { meaning, nodes };
    this.arrange();
  }

  /** The share of the resource that is requested on these nodes together, or NaN if they have none. */
  use(rows, resource = this.resource) {
    const total = (columns) => sum(rows.map((row) => columns[resource]?.[row] ?? 0));
    return total(this.nodes.requested) / (total(this.nodes.allocatable) || NaN);
  }

  arrange() {
    const { nodes } = this;
    this.width = this.canvas.clientWidth;
    if (!nodes || !this.width) return;
    const rows = [...nodes.names.keys()].sort((a, b) => inNaturalOrder(nodes.names[a], nodes.names[b]));
    const uses = nodes.names.map((_, row) => this.use([row]));
    const fullness = (row) => (Number.isNaN(uses[row]) ? -1 : uses[row]);
    if (byId("fullest").checked) rows.sort((a, b) => fullness(b) - fullness(a));
    const groups = groupsOf(rows, Object.hasOwn(nodes.labels, this.label) && nodes.labels[this.label]);
    const room = MAP_HEIGHT + HEADING_HEIGHT * Math.floor(groups.length / 3);
    let pitch = MAX_PITCH;
    while ((this.layout = layOut(groups, this.width, pitch)).height > room && pitch > MIN_PITCH) pitch -= 1;
    this.cells = this.layout.blocks.flatMap(({ rows, x, y, columns }) =>
      rows.map((row, at) => ({
        row,
        name: nodes.names[row],
        use: uses[row],
        x: x + (at % columns) * pitch,
        y: y + HEADING_HEIGHT + Math.floor(at / columns) * pitch,
      })),
    );
    this.paint();
    this.showLegend();
  }

  /** Paints the squares once, on a canvas of their own, so that moving the cursor costs one copy. */
  paint() {
    const { pitch, blocks, height } = this.layout;
    this.picture = new OffscreenCanvas(this.width * devicePixelRatio, Math.max(1, height) * devicePixelRatio);
    const pen = this.picture.getContext("2d");
    const colours = ["text", "dim", "line", "card", "empty", "low", "high", "full", "mark"];
    const colour = Object.fromEntries(colours.map((name) => [name, cssColour(name)]));
    const ramp = Array.from({ length: 32 }, (_, step) => blend(colour.low, colour.high, step / 31));
    const family = getComputedStyle(document.body).fontFamily;
    pen.scale(devicePixelRatio, devicePixelRatio);
    for (const block of blocks) this.paintHeading(pen, block, colour, family);

    const size = pitch - Math.ceil(pitch / 16), marked = new Set(this.marks.nodes);
    Object.assign(pen, { font: `500 ${pitch < 44 ? 10 : 12}px ${family}`, textAlign: "center", textBaseline: "middle" });
    const outline = (x, y, style, width) => {
      Object.assign(pen, { strokeStyle: style, lineWidth: width });
      pen.strokeRect(x + width / 2, y + width / 2, size - width, size - width);
    };
    for (const { row, name, use, x, y } of this.cells) {
      if (Number.isNaN(use)) outline(x, y, colour.line, 1);
      else {
        pen.fillStyle = use >= FULL ? colour.full : use > 0 ? ramp[Math.floor((32 * use) / FULL)] : colour.empty;
        pen.beginPath();
        pen.roundRect(x, y, size, size, Math.floor(pitch / 10));
        pen.fill();
      }
      const ink = use >= FULL ? "#111" : use > 0.5 ? colour.card : colour.text;
      if (this.nodes.unschedulable[row]) {
        Object.assign(pen, { strokeStyle: ink, lineWidth: 1.5 });
        pen.stroke(new Path2D(`M${x + 1} ${y + size - 1}l${size - 2} ${2 - size}`));
      } else if (pitch >= 34 && !Number.isNaN(use)) {
        pen.fillStyle = ink;
        pen.fillText(percent(use), x + size / 2, y + size / 2);
      }
      if (marked.has(name)) outline(x, y, colour.mark, pitch < 20 ? 2 : 4);
    }
    this.draw();
  }

  paintHeading(pen, { title, rows, x, y, width }, colour, family) {
    const use = this.use(rows);
    const note = ` ${counted(rows.length, "node")}${Number.isNaN(use) ? "" : `, ${percent(use)}`}`;
    pen.font = `12px ${family}`;
    const room = width - pen.measureText(note).width;
    const noteFont = pen.font;
    pen.font = `600 ${noteFont}`;
    let shown = title.slice(0, 100);
    while (shown.length > 1 && pen.measureText(shown).width > room - 3) shown = `${shown.slice(0, -2)}…`;
    pen.fillStyle = colour.text;
    pen.fillText(shown, x, y + 14);
    const end = x + pen.measureText(shown).width + 3;
    Object.assign(pen, { font: noteFont, fillStyle: colour.dim });
    pen.fillText(note, end, y + 14);
  }

  draw() {
    const { canvas, picture } = this, { pitch } = this.layout, cell = this.currentCell();
    Object.assign(canvas, { width: picture.width, height: picture.height });
    const pen = canvas.getContext("2d");
    pen.drawImage(picture, 0, 0);
    canvas.style.cursor = cell ? "pointer" : "";
    if (!cell) return update(byId("readout"), el("span.dim", this.cells.length ? "Point at a node, or use the arrow keys." : "There are no nodes."));
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { strokeStyle: cssColour("text"), lineWidth: 2 });
    pen.strokeRect(cell.x, cell.y, pitch - Math.ceil(pitch / 16), pitch - Math.ceil(pitch / 16));
    const resources = [...new Set([this.resource, "cpu", "memory"])].filter((name) => this.use([cell.row], name) >= 0);
    const uses = resources.map((name) => ` · ${resourceName(name)} ${percent(this.use([cell.row], name))}`);
    update(byId("readout"), el("b", cell.name), uses.join(""), this.nodes.unschedulable[cell.row] && " · cordoned");
  }

  showLegend() {
    const key = (kind, text) => [el(`span.key.${kind}`), text];
    update(
      byId("legend"),
      "Requested:",
      key("empty", "none"),
      key("ramp", `up to ${percent(FULL)}`),
      key("full", "more"),
      this.cells.some((cell) => Number.isNaN(cell.use)) && key("none", "has none"),
      this.nodes.unschedulable.includes(true) && key("cordoned", "cordoned"),
      this.marks.nodes.length > 0 && key("marked", this.marks.meaning),
    );
  }

  currentCell = () => this.cells.find((cell) => cell.name === this.current);

  cellAt({ offsetX, offsetY }) {
    const within = (at, start) => at >= start && at < start + this.layout.pitch;
    return this.cells.find((cell) => within(offsetX, cell.x) && within(offsetY, cell.y));
  }

  point(cell) {
    if ((cell?.name ?? null) === this.current) return;
    this.current = cell?.name ?? null;
    this.draw();
  }

  open(cell) {
    if (cell) location.hash = link("node", cell.name).hash;
  }

  press(event) {
    const { cells } = this, from = this.currentCell() ?? cells[0];
    const nearest = (sign) => {
      const distance = (cell) => Math.abs(cell.y - from.y) + 4 * Math.abs(cell.x - from.x);
      const beyond = cells.filter((cell) => sign * (cell.y - from.y) > 0);
      return beyond.reduce((best, cell) => (distance(cell) < distance(best) ? cell : best), beyond[0]);
    };
    const moves = {
      ArrowLeft: () => cells[cells.indexOf(from) - 1],
      ArrowRight: () => cells[cells.indexOf(from) + 1],
      ArrowUp: () => nearest(-1),
      ArrowDown: () => nearest(1),
      Home: () => cells[0],
      End: () => cells.at(-1),
      Enter: () => this.open(from),
    };
    if (!from || !Object.hasOwn(moves, event.key) || event.altKey) return;
    event.preventDefault();
    this.point(moves[event.key]() ?? from);
  }
}
