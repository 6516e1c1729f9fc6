// The bar chart of activity over time. Dragging on it chooses a time range.
"use strict";

const TIMELINE_MARGIN = 6;
const TIMELINE_TOP = 20;
const AXIS_HEIGHT = 18;
const MOST_BARS = 256;
const FEWEST_BARS = 24;
/** With fewer samples than this to a bar, the bars would alias with the sampling period. */
const BAR_PERIODS = 8;
const TICK_SECONDS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30,
  60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400];
const LONGEST_TICK_NS = 1e7;

/**
 * A sample stands for the time before it. So what a bar holds past `limit` was spent in the bars
 * before, and is moved there. What is left over at the start goes to the first bars with room.
 * @param {Float64Array} given @param {number} limit
 */
function level(given, limit) {
  const bars = given.slice();
  let [moving, mostMoved] = [0, 0];
  /** @param {number} bar */
  const fill = (bar) => {
    const weight = bars[bar] + moving;
    bars[bar] = Math.min(weight, limit);
    moving = weight - bars[bar];
    mostMoved = Math.max(mostMoved, moving);
  };
  for (let bar = bars.length - 1; bar >= 0; bar--) fill(bar);
  for (let bar = 0; moving && bar < bars.length; bar++) fill(bar);
  return { bars, mostMoved };
}

class Timeline {
  /** @param {WrittenSide} info @param {(range: BucketRange | null) => void} onRange */
  constructor(info, onRange) {
    this.info = info;
    this.onRange = onRange;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
    const smooth = Math.min((BAR_PERIODS * info.periodNs) / info.bucketNs,
      info.bucketCount / FEWEST_BARS);
    this.bucketsPerBar = Math.ceil(Math.max(1, smooth || 0, info.bucketCount / MOST_BARS));
    this.barCount = Math.ceil(info.bucketCount / this.bucketsPerBar);
    this.barNs = this.bucketsPerBar * info.bucketNs;
    this.bars = new Float64Array(this.barCount);
    this.matchedBars = new Float64Array(this.barCount);
    this.unit = "";
    this.busyNoun = "";
    this.untimed = 0;
    /** @type {{from: number, to: number} | null} The chosen bars, in either order. */
    this.chosen = null;
    this.pressedAtX = NaN;
    this.dragged = false;

    this.canvas.addEventListener("pointerdown", (event) => this.startDrag(event));
    this.canvas.addEventListener("pointermove", (event) => this.movePointer(event));
    this.canvas.addEventListener("lostpointercapture", () => this.endDrag());
    this.canvas.addEventListener("pointerleave", hideTooltip);
  }

  /** @param {Selected} selected @param {Search | null} search */
  show(selected, search) {
    this.unit = selected.unit;
    this.busyNoun = selected.data.types[selected.filter.type].of === "cpu" ? "cores" : "threads";
    const { byThread, untimed } = selected.weighBars(null, this.bucketsPerBar);
    this.untimed = untimed;
    this.bars = this.sumThreads(byThread);
    this.matchedBars = this.sumThreads(
      search ? selected.weighBars(search.stacks, this.bucketsPerBar).byThread : []);
    if (!selected.filter.range) this.chosen = null;
    this.draw();
  }

  /** @param {Float64Array[]} byThread */
  sumThreads(byThread) {
    const { cores, periodNs, sharedThreads } = this.info;
    const isTime = this.unit === "nanoseconds";
    const bars = new Float64Array(this.barCount);
    byThread.forEach((own, thread) => {
      const levelled = isTime && !sharedThreads.includes(thread) ?
        level(own, this.barNs).bars : own;
      levelled.forEach((weight, bar) => (bars[bar] += weight));
    });
    if (!isTime || this.busyNoun !== "cores" || !cores) return bars;
    // If more must move than the threads' samples can be late by, there were more cores than we
    // know of: the hosts ran on several machines, or widened their affinity.
    const { bars: levelled, mostMoved } = level(bars, cores * this.barNs);
    return mostMoved <= byThread.length * (2 * periodNs + LONGEST_TICK_NS) ? levelled : bars;
  }

  /** @returns {BucketRange | null} */
  range() {
    if (!this.chosen) return null;
    const { from, to } = this.chosen;
    return { first: Math.min(from, to) * this.bucketsPerBar + 1,
      last: (Math.max(from, to) + 1) * this.bucketsPerBar };
  }

  /** @param {BucketRange} range */
  describe({ first, last }) {
    const offsets = [first - 1, last].map((bucket) => bucket * this.info.bucketNs);
    return offsets.map((ns) => formatOffset(ns, this.barNs)).join(" – ");
  }

  /**
   * A bar's weight as a rate: busy cores or threads, or an amount a second.
   * @param {number} weight
   */
  rate(weight) {
    if (this.unit === "nanoseconds") return `${(weight / this.barNs).toFixed(1)} ${this.busyNoun}`;
    return `${formatValue((weight * 1e9) / this.barNs, this.unit)} a second`;
  }

  barWidth() {
    return (this.canvas.clientWidth - 2 * TIMELINE_MARGIN) / this.barCount;
  }

  /** @param {number} x */
  barAt(x) {
    return clamp(Math.floor((x - TIMELINE_MARGIN) / this.barWidth()), 0, this.barCount - 1);
  }

  /** @param {PointerEvent} event */
  startDrag(event) {
    if (event.button !== 0) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.pressedAtX = event.offsetX;
    this.dragged = false;
  }

  /** @param {PointerEvent} event */
  movePointer(event) {
    const bar = this.barAt(event.offsetX);
    if (this.dragged || Math.abs(event.offsetX - this.pressedAtX) > 2) {
      this.dragged = true;
      this.chosen = { from: this.barAt(this.pressedAtX), to: bar };
      this.draw();
    }
    const clock = new Date((this.info.firstBucketNs + bar * this.barNs) / 1e6);
    const range = this.dragged && this.range();
    byId("tooltip").replaceChildren(range ? this.describe(range) :
      `${clock.toLocaleTimeString()} · ${this.rate(this.bars[bar])}`);
    showTooltip(event.clientX, event.clientY);
  }

  /** A click that drags nothing clears the range. */
  endDrag() {
    if (!this.dragged) this.chosen = null;
    this.pressedAtX = NaN;
    this.dragged = false;
    this.onRange(this.range());
  }

  /** @param {KeyboardEvent} event @returns {boolean} Whether the timeline handled the key. */
  press({ key, shiftKey }) {
    if (key !== "ArrowLeft" && key !== "ArrowRight") return false;
    const last = this.barCount - 1;
    const step = (key === "ArrowLeft" ? -1 : 1) * Math.ceil(this.barCount / 64);
    if (this.chosen) {
      const from = Math.min(this.chosen.from, this.chosen.to);
      const to = Math.max(this.chosen.from, this.chosen.to);
      const shift = clamp(step, -from, last - to);
      this.chosen = shiftKey ? { from, to: clamp(to + step, from, last) } :
        { from: from + shift, to: to + shift };
    } else {
      this.chosen = { from: 0, to: Math.floor(last / 8) };
    }
    this.onRange(this.range());
    return true;
  }

  /** @param {CanvasRenderingContext2D} context @param {number} y */
  drawAxis(context, y) {
    const pixelsPerNs = this.barWidth() / this.barNs;
    const fewestSeconds = 90 / pixelsPerNs / 1e9;
    const stepNs = 1e9 * (TICK_SECONDS.find((seconds) => seconds >= fewestSeconds) ||
      86400 * Math.ceil(fewestSeconds / 86400));
    for (let ns = 0; ns * pixelsPerNs < this.canvas.clientWidth - 60; ns += stepNs) {
      const x = Math.round(TIMELINE_MARGIN + ns * pixelsPerNs);
      context.fillRect(x, y, 1, 5);
      context.fillText(formatOffset(ns, stepNs), x + 4, y + AXIS_HEIGHT / 2 + 1);
    }
  }

  hint() {
    if (!this.chosen) return "Drag to choose a range";
    if (!this.untimed) return "Click to clear the range";
    return `${formatValue(this.untimed, this.unit)} has no known time, and is in no range`;
  }

  draw() {
    if (!this.canvas.clientWidth) return;
    const context = freshContext(this.canvas);
    const floor = this.canvas.clientHeight - AXIS_HEIGHT;
    const width = this.barWidth();
    const peak = Math.max(...this.bars);
    const { from, to } = this.chosen || { from: 0, to: this.barCount - 1 };
    const [first, last] = [Math.min(from, to), Math.max(from, to)];
    /** @type {(bars: Float64Array, color: string) => void} */
    const drawBars = (bars, color) => {
      context.fillStyle = color;
      bars.forEach((weight, bar) => {
        const height = weight && Math.max(1, (weight / peak) * (floor - TIMELINE_TOP));
        context.globalAlpha = bar >= first && bar <= last ? 1 : 0.3;
        context.fillRect(TIMELINE_MARGIN + bar * width, floor - height, width - 0.7, height);
      });
      context.globalAlpha = 1;
    };
    drawBars(this.bars, themeValue("activity"));
    drawBars(this.matchedBars, themeValue("match"));
    if (this.chosen) {
      context.strokeStyle = themeValue("accent");
      context.lineWidth = 1.5;
      context.strokeRect(TIMELINE_MARGIN + first * width, TIMELINE_TOP - 2,
        (last - first + 1) * width, floor - TIMELINE_TOP + 2);
    }
    context.font = `11px ${themeValue("sans")}`;
    context.fillStyle = themeValue("faint");
    this.drawAxis(context, floor);
    context.fillText(`Peak: ${this.rate(peak)}`, TIMELINE_MARGIN + 2, 10);
    context.textAlign = "right";
    context.fillText(this.hint(), this.canvas.clientWidth - TIMELINE_MARGIN - 2, 10);
  }
}
