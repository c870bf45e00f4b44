// Where each node's square goes: in a block for each value of a label, and as large as the room allows.

const MAP_HEIGHT = 330;
const MAX_PITCH = 96, MIN_PITCH = 5;
const MAX_GROUPS = 100;
const HEADING_HEIGHT = 22, BLOCK_GAP = 20;
const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/** Each value of the label with its nodes' rows. Past `MAX_GROUPS`, the smallest and the lone share a block. */
function groupsOf(rows, values) {
  if (!values) return [["All nodes", rows]];
  const groups = [...Map.groupBy(rows, (row) => values[row] ?? "(no label)")];
  const bySize = (a, b) => b[1].length - a[1].length;
  const kept = Math.min(MAX_GROUPS - 1, groups.filter(([, its]) => its.length > 1).length);
  const rest = groups.length > MAX_GROUPS ? groups.sort(bySize).splice(kept) : [];
  groups.sort((a, b) => inNaturalOrder(a[0], b[0]));
  const title = `${number(rest.length)} ${groups.length ? "other " : ""}values`;
  return rest.length ? [...groups, [title, rest.flatMap(([, its]) => its)]] : groups;
}

/** The largest squares that fit the map's height, which grows with the number of groups. */
function layOut(groups, width) {
  const room = MAP_HEIGHT + HEADING_HEIGHT * Math.floor(groups.length / 3);
  for (let pitch = MAX_PITCH; ; pitch -= 1) {
    const tries = Array.from({ length: Math.floor(MAP_HEIGHT / pitch) }, (_, n) => flow(groups, width, pitch, n + 1));
    const lowest = tries.reduce((best, each) => (each.height < best.height ? each : best));
    if (lowest.height <= room || pitch === MIN_PITCH) return lowest;
  }
}

/** Blocks that are `lines` squares high where they can be, set like words in a paragraph. */
function flow(groups, width, pitch, lines) {
  let x = 0, y = 0, height = 0;
  const blocks = groups.map(([title, rows]) => {
    const headingWidth = 110 + 7 * Math.min(title.length, 30);
    const blockWidth = Math.min(width, Math.max(headingWidth, Math.ceil(rows.length / lines) * pitch));
    if (x + blockWidth > width) [x, y] = [0, height + BLOCK_GAP / 2];
    const block = { title, rows, x, y, width: blockWidth, columns: Math.max(1, Math.floor(blockWidth / pitch)) };
    height = Math.max(height, y + HEADING_HEIGHT + Math.ceil(rows.length / block.columns) * pitch);
    x += blockWidth + BLOCK_GAP;
    return block;
  });
  return { blocks, pitch, size: pitch - Math.ceil(pitch / 16), height };
}
