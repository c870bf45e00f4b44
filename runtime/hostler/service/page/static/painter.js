// The map's squares and headings, on a canvas of their own, so that moving the cursor costs one copy.

const FULL = 0.9;
const LEAST_PITCH_FOR = { corners: 10, share: 34, name: 56 };

function blend(from, to, share) {
  const channel = (hex, at) => parseInt(hex.slice(at, at + 2), 16);
  return `rgb(${[1, 3, 5].map((at) => Math.round(channel(from, at) * (1 - share) + channel(to, at) * share))})`;
}

class Painter {
  constructor(width, { height, pitch, size }) {
    const names = ["text", "dim", "line", "card", "empty", "low", "high", "full", "mark"];
    Object.assign(this, { pitch, size, family: getComputedStyle(document.body).fontFamily });
    this.colour = Object.fromEntries(names.map((name) => [name, cssColour(name)]));
    this.ramp = Array.from({ length: 32 }, (_, step) => blend(this.colour.low, this.colour.high, step / 31));
    this.picture = new OffscreenCanvas(width * devicePixelRatio, Math.max(1, height) * devicePixelRatio);
    this.pen = this.picture.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
  }

  heading({ title, rows, x, y, width }, use) {
    const { pen, colour } = this, plain = `12px ${this.family}`;
    const note = ` ${counted(rows.length, "node")}${Number.isNaN(use) ? "" : `, ${percent(use)}`}`;
    Object.assign(pen, { font: plain, textAlign: "left" });
    const room = width - pen.measureText(note).width - 3;
    Object.assign(pen, { font: `600 ${plain}`, fillStyle: colour.text });
    const shown = this.shortened(title, room);
    pen.fillText(shown, x, y + 14);
    const end = x + pen.measureText(shown).width + 3;
    Object.assign(pen, { font: plain, fillStyle: colour.dim });
    pen.fillText(note, end, y + 14);
  }

  /** `use` is NaN if the node does not offer the resource. */
  square({ name, use, x, y }, { isCordoned, isMarked }) {
    const { pen, colour, pitch, size } = this;
    pen.fillStyle = use >= FULL ? colour.full : use > 0 ? this.ramp[Math.floor((32 * use) / FULL)] : colour.empty;
    if (Number.isNaN(use)) this.frame(x, y, colour.line, 1);
    else if (pitch < LEAST_PITCH_FOR.corners) pen.fillRect(x, y, size, size);
    else {
      pen.beginPath();
      pen.roundRect(x, y, size, size, Math.floor(pitch / 10));
      pen.fill();
    }
    const hasCaption = pitch >= LEAST_PITCH_FOR.share;
    if (isCordoned) {
      pen.fillStyle = colour.text;
      const corner = hasCaption ? size / 3 : size;
      pen.fill(new Path2D(`M${x + size} ${y}h${-corner}l${corner} ${corner}z`));
    }
    if (hasCaption) this.caption(name, use, x + size / 2, y + size / 2);
    if (isMarked) this.frame(x, y, colour.mark, hasCaption ? 3 : 2);
  }

  frame(x, y, strokeStyle, lineWidth) {
    const { pen } = this, side = this.size - lineWidth;
    Object.assign(pen, { strokeStyle, lineWidth });
    if (this.pitch < LEAST_PITCH_FOR.corners) return pen.strokeRect(x + lineWidth / 2, y + lineWidth / 2, side, side);
    pen.beginPath();
    pen.roundRect(x + lineWidth / 2, y + lineWidth / 2, side, side, Math.max(0, Math.floor(this.pitch / 10) - lineWidth));
    pen.stroke();
  }

  caption(name, use, x, y) {
    const { pen, colour, pitch } = this, isNamed = pitch >= LEAST_PITCH_FOR.name;
    pen.fillStyle = use >= FULL ? "#111" : use >= 0.48 ? colour.card : colour.text;
    Object.assign(pen, { font: `600 ${Math.max(10, Math.min(15, Math.round(pitch / 4.5)))}px ${this.family}`, textAlign: "center" });
    if (!Number.isNaN(use)) pen.fillText(percent(use), x, isNamed ? y - 1 : y + 4);
    if (!isNamed) return;
    pen.font = `${pitch < 80 ? 9 : 11}px ${this.family}`;
    pen.fillText(this.shortened(name.split(".")[0], this.size - 6), x, y + 13);
  }

  /** Names mostly differ at their ends, so a long one loses its start. */
  shortened(text, room) {
    let shown = text.slice(-100);
    while (shown.length > 2 && this.pen.measureText(shown).width > room) shown = `…${shown.slice(2)}`;
    return shown;
  }
}
