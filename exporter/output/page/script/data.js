// Reads what page.c wrote. Names, files and tags are indexes into `strings`, never object keys.
"use strict";

/**
 * @typedef {object} WrittenSide
 * @property {string} title
 * @property {number} startNs
 * @property {number} durationNs
 * @property {number} periodNs
 * @property {number} bucketCount
 * @property {number} bucketNs
 * @property {number} firstBucketNs
 * @property {number} cores The most that one process could use, or 0.
 * @property {number[]} sharedThreads The numbers of those that stand for several threads.
 * @property {string[]} threads
 * @property {string} parts
 */

/**
 * @typedef {object} SampleType
 * @property {string} name
 * @property {string} unit
 * @property {string} of The name of its profile type's weight, such as cpu or inuse_space.
 *   A comparison leaves it empty.
 */

/**
 * @typedef {object} WrittenPage
 * @property {SampleType[]} types
 * @property {number} opensWith
 * @property {boolean} normalized
 * @property {string[]} strings
 * @property {string} frames
 * @property {string} labelSets
 * @property {string} stacks
 * @property {WrittenSide[]} sides One, or before and after.
 */

/**
 * @typedef {object} Frame
 * @property {number} name
 * @property {number} file
 * @property {number} line
 * @property {number} module
 * @property {number} place The file or module appended to an ambiguous name, or 0.
 * @property {boolean} inlined
 * @property {boolean} inProgram
 */

class PackedReader {
  /** @param {string} text */
  constructor(text) {
    this.bytes = new TextEncoder().encode(text);
    this.at = 0;
  }

  next() {
    let value = 0;
    for (let scale = 1; this.at < this.bytes.length; scale *= 32) {
      const code = this.bytes[this.at++];
      if (code >= 93) return value + (code - 93) * scale;
      value += (code < 65 ? code - 48 : code - 55) * scale;
    }
    throw new Error("the profile's data is cut short");
  }

  /** Lists of numbers, each after its length. */
  lists() {
    return Array.from({ length: this.next() }, () => {
      const run = [];
      for (let left = this.next(); left > 0; left--) run.push(this.next());
      return run;
    });
  }
}

/** One profile, in parts that each have one stack, label set, thread and time bucket. */
class Side {
  /** @param {WrittenSide} written @param {number} typeCount @param {boolean} signed */
  constructor(written, typeCount, signed) {
    const reader = new PackedReader(written.parts);
    this.info = written;
    this.count = reader.next();
    this.stack = new Int32Array(this.count);
    this.labelSet = new Int32Array(this.count);
    /** Threads and buckets count from 1; 0 is unknown. */
    this.thread = new Int32Array(this.count);
    this.bucket = new Int32Array(this.count);
    this.values = Array.from({ length: typeCount }, () => new Float64Array(this.count));
    /** Sums of the values' magnitudes. */
    this.totals = new Float64Array(typeCount);
    for (let part = 0; part < this.count; part++) {
      this.stack[part] = reader.next();
      this.labelSet[part] = reader.next();
      this.thread[part] = reader.next();
      this.bucket[part] = reader.next();
      for (let type = 0; type < typeCount; type++) {
        const size = reader.next();
        this.totals[type] += size;
        this.values[type][part] = signed && reader.next() ? -size : size;
      }
    }
  }
}

class ProfileData {
  /** @param {WrittenPage} written @param {string[]} gauges The `of` of each gauge type. */
  constructor(written, gauges) {
    this.gauges = gauges;
    this.types = written.types;
    this.opensWith = written.opensWith;
    this.opensNormalized = written.normalized;
    this.strings = written.strings;
    /** Keys and values in turn. */
    this.labelSets = new PackedReader(written.labelSets).lists();
    /** @type {Frame[]} */
    this.frames = new PackedReader(written.frames).lists()
      .map(([name, file, line, module, bits, place]) => (
        { name, file, line, module, place, inlined: (bits & 1) !== 0, inProgram: (bits & 2) !== 0 }
      ));
    this.frameNames = Int32Array.from(this.frames, (frame) => frame.name);
    /** One frame for each function's name. */
    this.functions = new Map(this.frames.map((frame) => [frame.name, frame]));

    const reader = new PackedReader(written.stacks);
    this.stackCount = reader.next();
    /** Every stack's frames, root first, from its start to the next one's. */
    this.stackFrames = new Int32Array(reader.next());
    this.stackStarts = new Int32Array(this.stackCount + 1);
    this.readStacks(reader);

    const sides = written.sides.map((side) =>
      new Side(side, written.types.length, written.sides.length > 1));
    this.after = sides[sides.length - 1];
    this.before = sides.length > 1 ? sides[0] : null;
  }

  /** @param {PackedReader} reader */
  readStacks(reader) {
    const { stackFrames, stackStarts } = this;
    for (let stack = 0, at = 0; stack < this.stackCount; stack++) {
      let from = stack ? stackStarts[stack - 1] : 0;
      for (let shared = reader.next(); shared > 0; shared--) {
        stackFrames[at++] = stackFrames[from++];
      }
      for (let own = reader.next(); own > 0; own--) stackFrames[at++] = reader.next();
      stackStarts[stack + 1] = at;
    }
  }

  /**
   * Whether its samples have threads and times. A gauge, such as the live heap, has neither.
   * @param {number} type
   */
  hasActivity(type) {
    return !this.before && this.after.info.bucketCount > 0 &&
      !this.gauges.includes(this.types[type].of);
  }

  /**
   * Splits a name into the function's own name and its " (place)" suffix, which may be "".
   * @param {number} name @returns {[string, string]}
   */
  nameParts(name) {
    const frame = this.functions.get(name);
    const ending = frame && frame.place ? ` (${this.strings[frame.place]})` : "";
    return [this.strings[name].slice(0, this.strings[name].length - ending.length), ending];
  }

  /**
   * "file:line", or as much of it as is known.
   * @param {Frame} frame
   */
  place(frame) {
    return this.strings[frame.file] + (frame.file && frame.line ? `:${frame.line}` : "");
  }
}
