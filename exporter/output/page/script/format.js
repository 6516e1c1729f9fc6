// Formats values, shares and times for display.
"use strict";

/** @type {Map<string, [number, string][]>} Each unit's steps, the largest first. */
const UNIT_STEPS = new Map([
  ["nanoseconds", [[3600e9, "h"], [60e9, "min"], [1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]]],
  ["bytes", [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]]],
]);

/** @param {number} value @param {string} unit @returns {string} */
function formatValue(value, unit) {
  if (value < 0) return formatChange(value, unit);
  const steps = UNIT_STEPS.get(unit);
  const whole = Math.round(value).toLocaleString("en-US");
  if (value < 1 || unit === "count") return whole;
  if (!steps) return `${whole} ${unit}`;
  const [size, suffix] = steps.find(([least]) => value >= least) || steps[0];
  const amount = value / size;
  if (suffix === "B") return `${Math.round(amount)} B`;
  return `${amount.toFixed(amount < 10 ? 2 : amount < 100 ? 1 : 0)} ${suffix}`;
}

/** @param {number} change @param {string} unit @returns {string} */
function formatChange(change, unit) {
  const size = formatValue(Math.abs(change), unit);
  return size === "0" ? size : `${change > 0 ? "+" : "−"}${size}`;
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`.replace("-", "−");
}

/** @param {number} before @param {number} after */
function formatGrowth(before, after) {
  if (!before) return after ? "new" : "";
  if (!after) return "gone";
  if (Math.abs(after - before) < Math.abs(before) / 2000) return "±0%";
  const share = formatShare(Math.abs(after - before), Math.abs(before));
  return `${after < before ? "−" : "+"}${share}`;
}

/** @param {number} count @param {string} noun */
function formatCount(count, noun) {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * A time since the start, with enough digits to distinguish times that are one step apart.
 * @param {number} ns @param {number} stepNs
 */
function formatOffset(ns, stepNs) {
  const digits = clamp(Math.ceil(Math.log10(1e9 / stepNs)), 0, 3);
  const seconds = Number((ns / 1e9).toFixed(digits));
  if (seconds < 60) return `${seconds.toFixed(digits)} s`;
  const rest = (seconds % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}
