// Finds the functions and stacks that match a search.
"use strict";

/**
 * A query is case-insensitive text, "a whole name", or a /regular expression/.
 * @param {string} query @returns {(name: string) => boolean}
 */
function nameTest(query) {
  const inner = query.slice(1, -1);
  if (inner && query.startsWith('"') && query.endsWith('"')) return (name) => name === inner;
  if (inner && query.startsWith("/") && query.endsWith("/")) {
    const expression = new RegExp(inner);
    return (name) => expression.test(name);
  }
  const lowered = query.toLowerCase();
  return (name) => name.toLowerCase().includes(lowered);
}

class Search {
  /**
   * Throws SyntaxError for a wrong expression.
   * @param {ProfileData} data @param {string} query
   */
  constructor(data, query) {
    const { stackFrames, stackStarts, frameNames } = data;
    const test = nameTest(query);
    this.names = new Uint8Array(data.strings.length);
    for (const name of data.functions.keys()) {
      this.names[name] = Number(test(data.strings[name]) || test(data.nameParts(name)[0]));
    }
    this.stacks = new Uint8Array(data.stackCount);
    for (let stack = 0; stack < data.stackCount; stack++) {
      for (let at = stackStarts[stack]; at < stackStarts[stack + 1] && !this.stacks[stack]; at++) {
        this.stacks[stack] = this.names[frameNames[stackFrames[at]]];
      }
    }
  }

  /**
   * A stack counts once, however many of its frames match.
   * @param {Float64Array} weights
   */
  weigh(weights) {
    return sum(weights.map((weight, stack) => weight * this.stacks[stack]));
  }
}
