// The sortable table of functions.
"use strict";

const TABLE_STEP_ROWS = 100;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(name: number) => number} value
 * @property {(value: number) => HTMLElement} cell
 */

/** @param {Selected} selected @returns {{columns: Column[], names: number[]}} */
function tableContents(selected) {
  const { unit, total, data } = selected;
  const after = selected.weighFunctions(selected.after);
  const before = selected.weighFunctions(selected.before);
  const names = Array.from(data.functions.keys())
    .filter((name) => after.total[name] || before.total[name]);
  /** @type {Column["cell"]} */
  const plain = (value) => element("td", value ? "" : "faint", formatValue(value, unit));
  /** @type {Column["cell"]} */
  const share = (value) => {
    const cell = element("td", value ? "share" : "faint", formatShare(value, total));
    cell.style.setProperty("--part", `${(100 * value) / total}%`);
    return cell;
  };
  /** @type {Column["cell"]} */
  const change = (value) =>
    element("td", value > 0 ? "grew" : value < 0 ? "shrank" : "faint", formatChange(value, unit));

  /** @type {Column[]} */
  const columns = data.before ? [
    { title: "Δ self", value: (name) => after.self[name] - before.self[name], cell: change },
    { title: "Δ total", value: (name) => after.total[name] - before.total[name], cell: change },
    { title: "Before", value: (name) => before.total[name], cell: plain },
    { title: "After", value: (name) => after.total[name], cell: plain },
  ] : [
    { title: "Self", value: (name) => after.self[name], cell: plain },
    { title: "Self %", value: (name) => after.self[name], cell: share },
    { title: "Total", value: (name) => after.total[name], cell: plain },
    { title: "Total %", value: (name) => after.total[name], cell: share },
  ];
  return { columns, names };
}

class FunctionTable {
  /** @param {Selected} selected @param {Palette} palette @param {(name: string) => void} onPick */
  constructor(selected, palette, onPick) {
    this.data = selected.data;
    this.contents = tableContents(selected);
    this.palette = palette;
    this.onPick = onPick;
    /** @type {Search | null} */
    this.search = null;
    /** The column to sort by. One past the last column means the name. */
    this.sortColumn = 0;
    this.descending = true;
    this.rowLimit = TABLE_STEP_ROWS;

    const titles = [...this.contents.columns.map((column) => column.title), "Function"];
    this.headers = titles.map((title, column) => {
      const button = element("button", "", title);
      button.addEventListener("click", () => this.sortBy(column));
      return element("th", "", button);
    });
    byId("columns").append(...this.headers);
    byId("more").addEventListener("click", () => {
      this.rowLimit *= 4;
      this.draw();
    });
  }

  /** @param {Selected} selected */
  setSelected(selected) {
    this.contents = tableContents(selected);
  }

  /** @param {number} column */
  sortBy(column) {
    const isFigure = column < this.contents.columns.length;
    this.descending = column === this.sortColumn ? !this.descending : isFigure;
    this.sortColumn = column;
    this.draw();
  }

  /** Changes sort by magnitude, so that a large decrease does not end up at the bottom. */
  sortedNames() {
    const { search, data: { strings }, contents: { columns, names } } = this;
    const column = columns[this.sortColumn];
    const direction = this.descending ? -1 : 1;
    const sizes = new Float64Array(strings.length);
    for (const name of column ? names : []) sizes[name] = Math.abs(column.value(name));
    /** @type {(a: number, b: number) => number} */
    const byName = (a, b) => (strings[a] < strings[b] ? -1 : 1);
    return names.filter((name) => !search || search.names[name]).sort((a, b) =>
      (column ? direction * (sizes[a] - sizes[b]) || byName(a, b) : direction * byName(a, b)));
  }

  /** @param {number} name */
  row(name) {
    const text = this.data.strings[name];
    const [own, ending] = this.data.nameParts(name);
    const label = element("td", "name", ending ?
      element("span", "placed", element("span", "name", own), element("span", "faint", ending)) :
      text);
    const row = element("tr", "",
      ...this.contents.columns.map((column) => column.cell(column.value(name))), label);
    if (!this.data.before) label.prepend(swatch(this.palette.ofFunction(name)));
    label.title = text;
    row.tabIndex = 0;
    row.addEventListener("click", () => this.onPick(text));
    row.addEventListener("keydown", (event) => {
      if (event.key !== "Enter") return;
      this.onPick(text);
      const again = Array.from(byId("rows").children).find((other) =>
        other.lastChild && other.lastChild.textContent === text);
      if (again instanceof HTMLElement) again.focus();
    });
    return row;
  }

  draw() {
    const names = this.sortedNames();
    const rows = document.createDocumentFragment();
    for (const name of names.slice(0, this.rowLimit)) rows.append(this.row(name));
    byId("rows").replaceChildren(rows);
    byId("more").hidden = names.length <= this.rowLimit;
    byId("more").textContent = `Show more of ${formatCount(names.length, "function")}`;
    for (const header of this.headers) header.removeAttribute("aria-sort");
    this.headers[this.sortColumn]
      .setAttribute("aria-sort", this.descending ? "descending" : "ascending");
  }
}
