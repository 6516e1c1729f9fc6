// Applies the filters to the profile, and sums the result by stack, function, thread, tag and time.
"use strict";

/** @typedef {{first: number, last: number}} BucketRange Both included, from 1. */
/** @typedef {{id: string, label: string, weight: number}} Choice */

/**
 * @typedef {object} Filter
 * @property {number} type
 * @property {Set<string>} threads Their numbers. An empty set allows all.
 * @property {Set<string>} tags "key value", as indexes. One value of each key must match.
 * @property {BucketRange | null} range
 * @property {boolean} normalized
 */

/** @param {Float64Array} values */
function sum(values) {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i];
  return total;
}

/** @param {ProfileData} data @param {Set<string>} tags */
function allowedLabelSets(data, tags) {
  const keyCount = new Set(Array.from(tags, (tag) => tag.split(" ")[0])).size;
  return Uint8Array.from(data.labelSets, (labels) => {
    let matched = 0;
    for (let i = 0; keyCount && i < labels.length; i += 2) {
      if (tags.has(`${labels[i]} ${labels[i + 1]}`)) matched++;
    }
    return Number(matched === keyCount);
  });
}

class Selected {
  /** @param {ProfileData} data @param {Filter} filter */
  constructor(data, filter) {
    this.data = data;
    this.filter = filter;
    this.unit = data.types[filter.type].unit;
    this.labelSetAllowed = allowedLabelSets(data, filter.tags);
    this.threadAllowed = Uint8Array.from(data.after.info.threads, (_, thread) =>
      Number(!filter.threads.size || filter.threads.has(String(thread))));

    /** By stack. `before` is all zeros unless two profiles are compared. */
    this.after = this.weighStacks(data.after);
    this.before = this.weighStacks(data.before);
    this.total = sum(this.after);
    this.totalBefore = sum(this.before);
    /** The sums of magnitudes, which are the base for percentages. */
    this.size = sum(this.after.map(Math.abs));
    this.sizeBefore = sum(this.before.map(Math.abs));
    if (filter.normalized && this.size && this.sizeBefore) {
      const scale = this.size / this.sizeBefore;
      this.before = this.before.map((weight) => weight * scale);
      this.totalBefore *= scale;
      this.sizeBefore = this.size;
    }
  }

  /** @param {Side} side @param {number} part */
  allows(side, part) {
    return this.labelSetAllowed[side.labelSet[part]] &&
      (!this.filter.threads.size || this.threadAllowed[side.thread[part]]);
  }

  /** @param {Side | null} side */
  weighStacks(side) {
    const weights = new Float64Array(this.data.stackCount);
    const { first, last } = this.filter.range || { first: 0, last: Infinity };
    for (let part = 0; side && part < side.count; part++) {
      if (side.bucket[part] >= first && side.bucket[part] <= last && this.allows(side, part)) {
        weights[side.stack[part]] += side.values[this.filter.type][part];
      }
    }
    return weights;
  }

  /**
   * The weight of each bar of the timeline, by thread. It ignores the chosen time range.
   * @param {Uint8Array | null} onlyStacks @param {number} bucketsPerBar
   */
  weighBars(onlyStacks, bucketsPerBar) {
    const side = this.data.after;
    const barCount = Math.ceil(side.info.bucketCount / bucketsPerBar);
    const byThread = side.info.threads.map(() => new Float64Array(barCount));
    let untimed = 0;
    for (let part = 0; part < side.count; part++) {
      if (!this.allows(side, part) || (onlyStacks && !onlyStacks[side.stack[part]])) continue;
      const weight = side.values[this.filter.type][part];
      const bar = Math.floor((side.bucket[part] - 1) / bucketsPerBar);
      if (bar < 0) untimed += weight;
      else byThread[side.thread[part]][bar] += weight;
    }
    return { byThread, untimed };
  }

  /**
   * The self and total weights, by name. Recursion counts once.
   * @param {Float64Array} weights By stack.
   */
  weighFunctions(weights) {
    const { stackFrames, stackStarts, frameNames, strings } = this.data;
    const self = new Float64Array(strings.length);
    const total = new Float64Array(strings.length);
    const countedIn = new Int32Array(strings.length).fill(-1);
    for (let stack = 0; stack < weights.length; stack++) {
      const weight = weights[stack];
      const end = stackStarts[stack + 1];
      if (!weight) continue;
      self[frameNames[stackFrames[end - 1]]] += weight;
      for (let at = stackStarts[stack]; at < end; at++) {
        const name = frameNames[stackFrames[at]];
        if (countedIn[name] !== stack) total[name] += weight;
        countedIn[name] = stack;
      }
    }
    return { self, total };
  }
}

/** @param {ProfileData} data @param {number} type @returns {Choice[]} */
function threadChoices(data, type) {
  const side = data.after;
  const choices = side.info.threads.map((label, id) => ({ id: String(id), label, weight: 0 }));
  side.thread.forEach((thread, part) => (choices[thread].weight += side.values[type][part]));
  return choices.filter((choice) => choice.weight).sort((a, b) => b.weight - a.weight);
}

/**
 * Keys with few values come first, so that span ids don't bury the rest.
 * @param {ProfileData} data @param {number} type @returns {Choice[]}
 */
function tagChoices(data, type) {
  const weights = new Float64Array(data.labelSets.length);
  for (const side of data.before ? [data.before, data.after] : [data.after]) {
    side.labelSet.forEach((set, part) => (weights[set] += side.values[type][part]));
  }
  /** @type {Map<number, Map<number, number>>} */
  const keys = new Map();
  data.labelSets.forEach((labels, set) => {
    for (let i = 0; i < labels.length; i += 2) {
      const values = keys.get(labels[i]) || new Map();
      values.set(labels[i + 1], (values.get(labels[i + 1]) || 0) + weights[set]);
      keys.set(labels[i], values);
    }
  });
  return Array.from(keys).sort((a, b) => a[1].size - b[1].size).flatMap(([key, values]) =>
    Array.from(values).sort((a, b) => b[1] - a[1]).map(([value, weight]) =>
      ({ id: `${key} ${value}`, label: `${data.strings[key]} = ${data.strings[value]}`, weight })));
}
