// Draws the flame graph, with callers above callees. The canvas covers only the visible part.
"use strict";

const ROW_HEIGHT = 21;
const FLAME_MARGIN = 6;
const THINNEST_BOX = 0.6;
const THINNEST_LABEL = 26;

/** @typedef {{node: CallNode, x: number, width: number}} Box */

/**
 * The longest start of a text that fits.
 * @param {CanvasRenderingContext2D} context @param {string} text @param {number} width
 */
function fitText(context, text, width) {
  let length = Math.min(text.length, Math.ceil(width / 3));
  let shown = length < text.length ? `${text.slice(0, length)}…` : text;
  for (let used; length > 0 && (used = context.measureText(shown).width) > width;) {
    length = Math.min(length - 1, Math.floor((length * width) / used));
    shown = `${text.slice(0, length)}…`;
  }
  return length > 1 || shown === text ? shown : "";
}

class FlameGraph {
  /** @param {CallTree} tree @param {Palette} palette @param {() => void} onZoom */
  constructor(tree, palette, onZoom) {
    this.tree = tree;
    this.palette = palette;
    this.onZoom = onZoom;
    /** @type {Search | null} */
    this.search = null;
    this.zoomed = tree.root;
    /** @type {CallNode | null} Under the pointer, or reached by the keys. */
    this.current = null;
    /** @type {Box[][]} By depth, from left to right. */
    this.rows = [];
    this.scroller = byId("graph");
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));

    this.scroller.addEventListener("scroll", () => this.draw());
    this.canvas.addEventListener("pointermove", (event) => this.hover(event));
    this.canvas.addEventListener("pointerleave", () => this.point(null));
    this.canvas.addEventListener("blur", () => this.point(null));
    this.canvas.addEventListener("click", (event) => {
      const node = this.nodeAt(event);
      if (node) this.zoom(node);
    });
  }

  /**
   * Keeps the zoom as far as the new tree allows.
   * @param {CallTree} tree
   */
  setTree(tree) {
    this.zoomed = tree.inverted === this.tree.inverted ? tree.counterpart(this.zoomed) : tree.root;
    this.tree = tree;
    this.point(null);
    this.layOut();
  }

  /** @param {CallNode} node */
  zoom(node) {
    this.zoomed = node;
    this.layOut();
    hideTooltip();
    this.onZoom();
  }

  layOut() {
    const width = this.scroller.clientWidth - 2 * FLAME_MARGIN;
    const scale = width / this.zoomed.width;
    /** @type {Box[][]} */
    const rows = [];
    for (let node = this.zoomed.parent; node; node = node.parent) {
      rows[node.depth] = [{ node, x: FLAME_MARGIN, width }];
    }
    let row = this.zoomed.width ? [{ node: this.zoomed, x: FLAME_MARGIN, width }] : [];
    while (row.length) {
      const next = [];
      for (const box of row) {
        let x = box.x;
        for (const node of this.tree.children(box.node)) {
          if (node.width * scale < THINNEST_BOX) break;
          next.push({ node, x, width: node.width * scale });
          x += node.width * scale;
        }
      }
      rows.push(row);
      row = next;
    }
    this.rows = rows;
    this.canvas.style.height = `${this.scroller.clientHeight}px`;
    byId("flame-space").style.height = `${rows.length * ROW_HEIGHT + 2 * FLAME_MARGIN}px`;
    this.draw();
  }

  /** @param {number} depth */
  rowTop(depth) {
    return FLAME_MARGIN + depth * ROW_HEIGHT - this.scroller.scrollTop;
  }

  /** @param {CallNode} node */
  color(node) {
    const { search, palette } = this;
    if (search && !search.names[node.name]) return palette.dimmed;
    if (this.tree.data.before) return palette.ofChange(node.before, node.after);
    return search ? palette.match : palette.ofFunction(node.name);
  }

  draw() {
    const context = freshContext(this.canvas);
    const [text, faint] = [themeValue("text"), themeValue("faint")];
    const height = this.canvas.clientHeight;
    const firstTop = this.rowTop(0);
    context.font = `12px ${themeValue("sans")}`;
    context.strokeStyle = text;
    context.lineWidth = 1.5;
    this.rows.forEach((row, depth) => {
      const top = firstTop + depth * ROW_HEIGHT;
      if (top < -ROW_HEIGHT || top > height) return;
      for (const { node, x, width } of row) {
        context.globalAlpha = depth < this.zoomed.depth ? 0.55 : 1;
        context.fillStyle = this.color(node);
        context.fillRect(x, top, width > 3 ? width - 1 : width * 0.8, ROW_HEIGHT - 1);
        context.globalAlpha = 1;
        if (node === this.current) context.strokeRect(x, top, width - 1, ROW_HEIGHT - 1);
        if (width < THINNEST_LABEL) continue;
        context.fillStyle = this.search && !this.search.names[node.name] ? faint : text;
        this.drawLabel(context, node, x + 5, top + ROW_HEIGHT / 2, width - 10);
      }
    });
  }

  /**
   * Draws the name, and the share or the growth where there is room.
   * @param {CanvasRenderingContext2D} context @param {CallNode} node
   * @param {number} x @param {number} y @param {number} width
   */
  drawLabel(context, node, x, y, width) {
    const name = fitText(context, this.tree.label(node), width);
    context.fillText(name, x, y);
    if (width < 100 || context.measureText(name).width > width - 64) return;
    const figure = this.tree.data.before ? formatGrowth(node.before, node.after) :
      formatShare(node.after, this.tree.root.after);
    context.globalAlpha = 0.7;
    context.fillText(figure, x + width - context.measureText(figure).width, y);
  }

  /** @param {MouseEvent} event */
  nodeAt(event) {
    const row = this.rows[Math.floor((event.offsetY - this.rowTop(0)) / ROW_HEIGHT)] || [];
    const box = row.find(({ x, width }) => event.offsetX >= x && event.offsetX < x + width);
    return box ? box.node : null;
  }

  /** @param {CallNode | null} node */
  point(node) {
    if (!node) hideTooltip();
    if (node === this.current) return;
    this.current = node;
    this.canvas.style.cursor = node ? "pointer" : "";
    byId("status").textContent = node ? describeNode(this.tree, node) : "";
    if (node) fillTooltip(this.tree, node);
    this.draw();
  }

  /** @param {PointerEvent} event */
  hover(event) {
    this.point(this.nodeAt(event));
    if (this.current) showTooltip(event.clientX, event.clientY);
  }

  /**
   * Moves to a node by key, and brings it into view.
   * @param {CallNode} node
   */
  reach(node) {
    const box = (this.rows[node.depth] || []).find((candidate) => candidate.node === node);
    if (!box) return;
    const top = this.rowTop(node.depth);
    const lowest = this.scroller.clientHeight - ROW_HEIGHT - FLAME_MARGIN;
    this.scroller.scrollTop += top - clamp(top, FLAME_MARGIN, lowest);
    this.point(node);
    const corner = this.canvas.getBoundingClientRect();
    showTooltip(corner.left + box.x, corner.top + this.rowTop(node.depth) + ROW_HEIGHT / 2);
  }

  /** @param {string} key @returns {boolean} Whether the graph handled the key. */
  press(key) {
    const node = this.current || this.zoomed;
    const row = this.rows[node.depth] || [];
    const place = row.findIndex((box) => box.node === node);
    const below = (this.rows[node.depth + 1] || []).find((box) => box.node.parent === node);
    const above = (this.rows[node.depth - 1] || []).find((box) => box.node === node.parent);
    const moves = new Map([["ArrowLeft", row[place - 1]], ["ArrowRight", row[place + 1]],
      ["ArrowUp", above], ["ArrowDown", below]]);
    if (key === "Enter") this.zoom(node);
    else if (key === "Backspace") this.zoom(this.zoomed.parent || this.zoomed);
    else if (!moves.has(key)) return false;
    const move = moves.get(key);
    this.reach(move ? move.node : node);
    return true;
  }
}
