// The map of the nodes: its data, its controls, and the pointer and the keyboard on it.

const ZONE_LABEL = "topology.kubernetes.io/zone";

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
    this.layout = layOut(groups, this.width);
    const { pitch } = this.layout;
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

  paint() {
    const painter = new Painter(this.width, this.layout), marked = new Set(this.marks.nodes);
    for (const block of this.layout.blocks) painter.heading(block, this.use(block.rows));
    for (const cell of this.cells) {
      painter.square(cell, { isCordoned: this.nodes.unschedulable[cell.row], isMarked: marked.has(cell.name) });
    }
    this.picture = painter.picture;
    this.draw();
  }

  draw() {
    const { canvas, picture } = this, { size } = this.layout, cell = this.currentCell();
    Object.assign(canvas, { width: picture.width, height: picture.height });
    const pen = canvas.getContext("2d");
    pen.drawImage(picture, 0, 0);
    canvas.style.cursor = cell ? "pointer" : "";
    if (!cell) return update(byId("readout"), el("span.dim", this.cells.length ? "Point at a node, or use the arrow keys." : "There are no nodes."));
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { strokeStyle: cssColour("text"), lineWidth: 2 });
    pen.strokeRect(cell.x, cell.y, size, size);
    const resources = [...new Set([this.resource, "cpu", "memory"])].filter((name) => this.use([cell.row], name) >= 0);
    const uses = resources.map((name) => ` · ${resourceName(name)} ${percent(this.use([cell.row], name))}`);
    update(byId("readout"), el("b", cell.name), uses.join(""), this.nodes.unschedulable[cell.row] && " · cordoned");
    // A long name takes more lines. They stay, or the page would move from under a click when the map loses the focus.
    byId("readout").style.minHeight = `${byId("readout").offsetHeight}px`;
  }

  showLegend() {
    const key = (kind, text) => el("span", el(`span.key.${kind}`), text);
    update(
      byId("legend"),
      el("span", "Requested:"),
      key("empty", "0%"),
      key("ramp", `under ${percent(FULL)}`),
      key("full", "more"),
      this.cells.some((cell) => Number.isNaN(cell.use)) && key("none", "not offered"),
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
