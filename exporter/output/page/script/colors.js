// Picks the frames' colors: warm for the program, a cool hue for each library, grey for markers.
// A comparison uses red and blue for change.
"use strict";

const PROGRAM_HUE = 28;
const LIBRARY_HUES = [205, 168, 228, 140, 188, 100];
const MARKER = /^\[[a-z ]+\]$/;

/**
 * Hashes a text to a number from 0 to 1, so that a name has the same color on every page.
 * @param {string} text
 */
function scatter(text) {
  let hash = 2166136261;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
  return (Math.imul(hash ^ (hash >>> 15), 2246822507) >>> 0) / 2 ** 32;
}

class Palette {
  /** @param {ProfileData} data @param {boolean} dark */
  constructor(data, dark) {
    this.data = data;
    this.dark = dark;
    this.neutral = dark ? "#3d434e" : "#dcd9d3";
    this.dimmed = dark ? "#2f343e" : "#efede9";
    this.match = dark ? "#7d49c4" : "#d2adfa";
    /** @type {Map<number, string>} */
    this.byName = new Map();
  }

  /** @param {number} hue @param {number} shade From 0 to 1. */
  warm(hue, shade) {
    return this.dark ? `hsl(${hue}, 62%, ${32 + 7 * shade}%)` :
      `hsl(${hue}, 92%, ${69 + 8 * shade}%)`;
  }

  /** @param {number} hue @param {number} shade From 0 to 1. */
  cool(hue, shade) {
    return this.dark ? `hsl(${hue}, 36%, ${29 + 9 * shade}%)` :
      `hsl(${hue}, 52%, ${72 + 10 * shade}%)`;
  }

  /** @param {number} name */
  ofFunction(name) {
    const known = this.byName.get(name);
    const frame = this.data.functions.get(name);
    if (known || !frame) return known || this.neutral;
    const text = this.data.strings[name];
    const library = this.data.strings[frame.module].replace(/^.*\//, "");
    const shade = scatter(text);
    let color = this.warm(PROGRAM_HUE - 15 + 30 * shade, scatter(`${text} `));
    if (MARKER.test(text)) {
      color = this.neutral;
    } else if (library && !frame.inProgram) {
      color = this.cool(LIBRARY_HUES[Math.floor(scatter(library) * LIBRARY_HUES.length)], shade);
    }
    this.byName.set(name, color);
    return color;
  }

  /**
   * The color of a change. It is strongest for what is new or gone.
   * @param {number} before @param {number} after
   */
  ofChange(before, after) {
    const change = (after - before) / (Math.max(Math.abs(after), Math.abs(before)) || 1);
    if (Math.abs(change) < 0.02) return this.neutral;
    const strength = Math.min(Math.abs(change), 1) ** 0.7;
    const hue = change > 0 ? 4 : 212;
    return this.dark ? `hsl(${hue}, ${14 + 54 * strength}%, ${28 + 15 * strength}%)` :
      `hsl(${hue}, ${45 + 45 * strength}%, ${88 - 20 * strength}%)`;
  }

  /** @returns {[string, string][]} Colors and their meanings. */
  legend() {
    if (this.data.before) {
      return [[this.ofChange(0, 1), "grew"], [this.ofChange(1, 0), "shrank"],
        [this.neutral, "the same"]];
    }
    return [[this.warm(PROGRAM_HUE, 0.5), "program"],
      [this.cool(LIBRARY_HUES[0], 0.5), "libraries"], [this.neutral, "markers"]];
  }
}
