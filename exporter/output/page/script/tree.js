// The call tree. Children are computed lazily, so frames that are too thin to draw cost nothing.
"use strict";

const ROOT_NAME = -1;

class CallNode {
  /** @param {CallNode | null} parent @param {number} name */
  constructor(parent, name) {
    this.parent = parent;
    this.name = name;
    /** @type {number} The root's is 0. */
    this.depth = parent ? parent.depth + 1 : 0;
    /** @type {number[]} */
    this.stacks = [];
    this.after = 0;
    this.before = 0;
    /**
     * In a comparison both sides add to it, so that what vanished shows as well as what is new.
     * Negative values add their magnitude.
     */
    this.width = 0;
    /** @type {CallNode[] | null} */
    this.children = null;
  }
}

class CallTree {
  /** @param {Selected} selected @param {boolean} inverted */
  constructor(selected, inverted) {
    this.data = selected.data;
    this.selected = selected;
    this.inverted = inverted;
    this.root = new CallNode(null, ROOT_NAME);
    /** @type {(CallNode | null)[]} By name, while one node's children are found. */
    this.found = new Array(this.data.strings.length).fill(null);
    for (let stack = 0; stack < this.data.stackCount; stack++) {
      if (selected.after[stack] || selected.before[stack]) this.addStack(this.root, stack);
    }
  }

  /** @param {number} stack */
  stackWidth(stack) {
    return Math.abs(this.selected.after[stack]) + Math.abs(this.selected.before[stack]);
  }

  /** @param {CallNode} node @param {number} stack */
  addStack(node, stack) {
    node.stacks.push(stack);
    node.after += this.selected.after[stack];
    node.before += this.selected.before[stack];
    node.width += this.stackWidth(stack);
  }

  /**
   * The stack's frame at this depth of the tree, or -1.
   * @param {number} stack @param {number} depth
   */
  frameAt(stack, depth) {
    const start = this.data.stackStarts[stack];
    const end = this.data.stackStarts[stack + 1];
    if (depth > end - start) return -1;
    return this.data.stackFrames[this.inverted ? end - depth : start + depth - 1];
  }

  /**
   * The widest first.
   * @param {CallNode} node
   */
  children(node) {
    if (node.children) return node.children;
    const { found, data } = this;
    /** @type {CallNode[]} */
    const children = [];
    for (let i = 0; i < node.stacks.length; i++) {
      const frame = this.frameAt(node.stacks[i], node.depth + 1);
      if (frame < 0) continue;
      const name = data.frameNames[frame];
      let child = found[name];
      if (!child) children.push((child = found[name] = new CallNode(node, name)));
      this.addStack(child, node.stacks[i]);
    }
    for (const child of children) found[child.name] = null;
    return (node.children = children.sort((a, b) => b.width - a.width || a.name - b.name));
  }

  /**
   * The weight of the stacks that end at the node.
   * @param {CallNode} node
   */
  ownWeight(node) {
    return this.children(node).reduce((rest, child) => rest - child.after, node.after);
  }

  /**
   * The node's frames, one for each line, the heaviest first.
   * @param {CallNode} node
   */
  lines(node) {
    /** @type {Map<number, number>} */
    const weights = new Map();
    for (const stack of node.parent ? node.stacks : []) {
      const frame = this.frameAt(stack, node.depth);
      weights.set(frame, (weights.get(frame) || 0) + this.stackWidth(stack));
    }
    return Array.from(weights, ([frame, weight]) => ({ frame: this.data.frames[frame], weight }))
      .sort((a, b) => b.weight - a.weight);
  }

  /** @param {CallNode} node */
  label(node) {
    return node.parent ? this.data.strings[node.name] : "all";
  }

  /**
   * Follows the names on the path to a node of another tree, as far as this tree has them.
   * @param {CallNode} other
   */
  counterpart(other) {
    const names = [];
    for (let at = other; at.parent; at = at.parent) names.push(at.name);
    let node = this.root;
    for (const name of names.reverse()) {
      const child = this.children(node).find((candidate) => candidate.name === name);
      if (!child) break;
      node = child;
    }
    return node;
  }
}
