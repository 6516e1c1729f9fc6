// The tooltip and status line for the frame under the pointer, or the one chosen by keyboard.
"use strict";

const TOOLTIP_LINES = 3;

/** @param {CallTree} tree @param {CallNode} node @returns {string[][]} Name, value and share. */
function nodeFigures(tree, node) {
  const { unit, total, size, sizeBefore } = tree.selected;
  /** @type {(name: string, value: number, whole: number) => string[]} */
  const row = (name, value, whole) => [name, formatValue(value, unit), formatShare(value, whole)];
  if (tree.data.before) {
    const change = formatChange(node.after - node.before, unit);
    return [row("Before", node.before, sizeBefore), row("After", node.after, size),
      ["Change", change, formatGrowth(node.before, node.after)]];
  }
  if (!node.parent) return [row("Total", node.after, total)];
  if (tree.inverted) return [row(node.depth === 1 ? "Self" : "Through here", node.after, total)];
  return [row("Total", node.after, total), row("Self", tree.ownWeight(node), total)];
}

/**
 * The node's name and figures on one line.
 * @param {CallTree} tree @param {CallNode} node
 */
function describeNode(tree, node) {
  const figures = nodeFigures(tree, node).map(([name, value, share]) =>
    `${name} ${value} (${share})`);
  return [tree.label(node), ...figures].join(" · ");
}

/** @param {CallTree} tree @param {CallNode} node */
function nodeSources(tree, node) {
  const lines = tree.lines(node);
  const placed = lines.filter(({ frame }) => frame.file);
  const texts = placed.slice(0, TOOLTIP_LINES).map(({ frame, weight }) =>
    tree.data.place(frame) + (lines.length > 1 ? ` (${formatShare(weight, node.width)})` : ""));
  if (placed.length > TOOLTIP_LINES) {
    texts.push(`and ${formatCount(placed.length - TOOLTIP_LINES, "more line")}`);
  }
  if (lines.length && lines[0].frame.module) {
    const { inlined, module } = lines[0].frame;
    texts.push(`${inlined ? "inlined, in" : "in"} ${tree.data.strings[module]}`);
  }
  return texts;
}

/** @param {CallTree} tree @param {CallNode} node */
function fillTooltip(tree, node) {
  const figures = nodeFigures(tree, node).flat().map((text) => element("span", "", text));
  byId("tooltip").replaceChildren(
    element("strong", "", tree.label(node)),
    element("div", "figures", ...figures),
    ...nodeSources(tree, node).map((text) => element("div", "faint", text)));
}

/**
 * Shows the tooltip next to a point, and keeps it inside the window.
 * @param {number} x @param {number} y
 */
function showTooltip(x, y) {
  const tooltip = byId("tooltip");
  tooltip.hidden = false;
  const { offsetWidth, offsetHeight } = tooltip;
  const fitsBelow = y + 18 + offsetHeight < innerHeight;
  tooltip.style.left = `${clamp(x + 12, 4, innerWidth - offsetWidth - 8)}px`;
  tooltip.style.top = `${fitsBelow ? y + 18 : Math.max(4, y - 14 - offsetHeight)}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}
