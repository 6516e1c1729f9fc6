// Holds the page's state, and handles the controls and keys that change it.
"use strict";

/** @param {string} id @param {boolean} pressed */
function setPressed(id, pressed) {
  byId(id).setAttribute("aria-pressed", String(pressed));
}

/** Keys that press a button. */
const SHORTCUTS = new Map([["i", "inverted"], ["t", "show-table"], ["d", "theme"], ["r", "reset"],
  ["n", "normalized"], ["?", "show-help"]]);

class App {
  /** @param {ProfileData} data */
  constructor(data) {
    this.data = data;
    /** @type {Filter} */
    this.filter = { type: data.opensWith, threads: new Set(), tags: new Set(), range: null,
      normalized: data.opensNormalized };
    this.inverted = false;
    /** @type {Search | null} */
    this.search = null;
    this.searchBox = /** @type {HTMLInputElement} */ (byId("search"));
    this.selected = new Selected(data, this.filter);

    const palette = new Palette(data, false);
    const tree = new CallTree(this.selected, false);
    this.flame = new FlameGraph(tree, palette, () => this.showState());
    this.table = new FunctionTable(this.selected, palette, (name) =>
      this.setQuery(this.searchBox.value === `"${name}"` ? "" : `"${name}"`));
    this.timeline = new Timeline(data.after.info, (range) => this.setRange(range));
    this.pickers = [
      this.picker("threads", this.filter.threads, threadChoices),
      this.picker("tags", this.filter.tags, tagChoices),
    ];
    this.setUpControls();

    const systemDark = matchMedia("(prefers-color-scheme: dark)");
    systemDark.addEventListener("change", () => this.setTheme(systemDark.matches));
    this.setTheme(systemDark.matches);
    this.flame.layOut();
    new ResizeObserver(() => this.flame.layOut()).observe(byId("graph"));
    new ResizeObserver(() => this.timeline.draw()).observe(byId("activity"));
  }

  /** @param {string} id @param {Set<string>} picked @param {typeof tagChoices} choices */
  picker(id, picked, choices) {
    const list = () =>
      ({ choices: choices(this.data, this.filter.type), unit: this.selected.unit });
    return new Picker(id, picked, list, () => this.applyFilter());
  }

  setUpControls() {
    const { before, after, types } = this.data;
    const title = before ? `${before.info.title} → ${after.info.title}` : after.info.title;
    byId("title").textContent = title;
    document.title = `${title} · ringprof`;
    byId("normalized").hidden = !before;
    this.showActivity();

    const select = /** @type {HTMLSelectElement} */ (byId("type"));
    types.forEach(({ name, unit }, type) => {
      const known = after.totals[type] && (!before || before.totals[type]);
      if (unit === "count" && !known && type !== this.filter.type) return;
      select.add(new Option(name, String(type), false, type === this.filter.type));
    });
    select.addEventListener("change", () => {
      this.filter.type = Number(select.value);
      this.showActivity();
      this.applyFilter();
    });
    this.searchBox.addEventListener("input", () => this.applySearch());
    document.addEventListener("keydown", (event) => {
      if (this.press(event)) event.preventDefault();
    });

    const help = /** @type {HTMLDialogElement} */ (byId("help"));
    /** @type {(id: string, action: () => void) => void} */
    const onClick = (id, action) => byId(id).addEventListener("click", action);
    onClick("show-help", () => help.showModal());
    onClick("close-help", () => help.close());
    onClick("theme", () => this.setTheme(!this.flame.palette.dark));
    onClick("reset", () => this.reset());
    onClick("inverted", () => {
      this.inverted = !this.inverted;
      this.flame.setTree(new CallTree(this.selected, this.inverted));
      this.showState();
    });
    onClick("normalized", () => {
      this.filter.normalized = Boolean(before) && !this.filter.normalized;
      this.applyFilter();
    });
    onClick("show-table", () => {
      byId("functions").hidden = !byId("functions").hidden;
      this.showState();
    });
  }

  showActivity() {
    const shown = this.data.hasActivity(this.filter.type);
    byId("activity").hidden = byId("threads").hidden = !shown;
    if (shown) return;
    this.filter.threads.clear();
    this.filter.range = null;
  }

  /** @param {KeyboardEvent} event @returns {boolean} Whether the page took the key. */
  press(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || byId("help").hasAttribute("open")) {
      return false;
    }
    if (target === this.searchBox && (key === "Escape" || key === "Enter")) {
      if (key === "Escape") this.setQuery("");
      this.flame.canvas.focus();
      return true;
    }
    if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) return false;
    if (target === this.timeline.canvas && this.timeline.press(event)) return true;
    if ((target === this.flame.canvas || target === document.body) && this.flame.press(key)) {
      return true;
    }
    const button = SHORTCUTS.get(key.toLowerCase());
    if (button) byId(button).click();
    else if (key === "/") this.focusSearch();
    else if (key === "Escape") this.stepBack();
    else return false;
    return true;
  }

  focusSearch() {
    this.searchBox.focus();
    this.searchBox.select();
  }

  stepBack() {
    if (this.flame.zoomed.parent) this.flame.zoom(this.flame.tree.root);
    else if (this.searchBox.value) this.setQuery("");
    else if (this.filter.range) this.setRange(null);
  }

  reset() {
    this.filter.threads.clear();
    this.filter.tags.clear();
    this.flame.zoomed = this.flame.tree.root;
    this.setRange(null);
    this.setQuery("");
  }

  /** @param {boolean} dark */
  setTheme(dark) {
    const palette = new Palette(this.data, dark);
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light" : "Dark";
    byId("legend").replaceChildren(
      ...palette.legend().flatMap(([color, meaning]) => [swatch(color), meaning]));
    this.flame.palette = this.table.palette = palette;
    this.redraw();
  }

  /** @param {BucketRange | null} range */
  setRange(range) {
    this.filter.range = range;
    this.applyFilter();
  }

  /** @param {string} query */
  setQuery(query) {
    this.searchBox.value = query;
    this.applySearch();
  }

  applySearch() {
    const query = this.searchBox.value.trim();
    try {
      this.search = query ? new Search(this.data, query) : null;
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      this.search = null;
    }
    this.flame.search = this.table.search = this.search;
    this.redraw();
  }

  applyFilter() {
    this.selected = new Selected(this.data, this.filter);
    this.flame.setTree(new CallTree(this.selected, this.inverted));
    this.table.setSelected(this.selected);
    this.redraw();
  }

  redraw() {
    this.showState();
    this.flame.draw();
    this.table.draw();
    if (!byId("activity").hidden) this.timeline.show(this.selected, this.search);
  }

  summary() {
    const { total, totalBefore, size, unit } = this.selected;
    const { before, after: { info, totals }, types } = this.data;
    const { type, normalized } = this.filter;
    const name = types[type].name;
    if (before && normalized) return `${name}: both scaled to ${formatValue(size, unit)}`;
    if (before) {
      return `${name}: ${formatValue(totalBefore, unit)} → ${formatValue(total, unit)} ` +
        `(${formatGrowth(totalBefore, total)})`;
    }
    const ofWhole = total < totals[type] ? ` of ${formatValue(totals[type], unit)}` : "";
    return [`${name}: ${formatValue(total, unit)}${ofWhole}`,
      info.durationNs && `recorded for ${formatValue(info.durationNs, "nanoseconds")}`,
      info.threads.length > 2 && formatCount(info.threads.length - 1, "thread"),
      info.startNs && new Date(info.startNs / 1e6).toLocaleString(),
    ].filter(Boolean).join(" · ");
  }

  matchedShare() {
    const { search, selected } = this;
    if (!search) return this.searchBox.value.trim() ? "wrong expression" : "";
    const matched = search.weigh(selected.after);
    const share = formatShare(matched, selected.size);
    if (!this.data.before) return `${share} · ${formatValue(matched, selected.unit)}`;
    return `${formatShare(search.weigh(selected.before), selected.sizeBefore)} → ${share}`;
  }

  showState() {
    const { range, normalized } = this.filter;
    const chips = this.pickers.flatMap((picker) => picker.chips());
    if (range) chips.push(chip(this.timeline.describe(range), () => this.setRange(null)));
    byId("chips").replaceChildren(...chips);
    byId("summary").textContent = this.summary();
    byId("matched").textContent = this.matchedShare();
    byId("empty").hidden = this.flame.tree.root.width > 0;
    byId("empty").textContent = chips.length ? "No samples pass these filters." : "No samples.";
    byId("reset").toggleAttribute("disabled",
      !chips.length && !this.searchBox.value && !this.flame.zoomed.parent);
    setPressed("inverted", this.inverted);
    setPressed("normalized", normalized);
    setPressed("show-table", !byId("functions").hidden);
  }
}

/** @param {string} id */
const readJson = (id) => JSON.parse(byId(id).textContent || "");
const app = new App(new ProfileData(readJson("data"), readJson("gauges")));
performance.mark("drawn");
