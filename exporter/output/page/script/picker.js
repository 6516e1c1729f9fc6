// A menu of threads or tags to filter by, with a search of its own for long lists.
"use strict";

const PICKER_ROWS = 200;

class Picker {
  /**
   * @param {string} id
   * @param {Set<string>} picked Changed in place.
   * @param {() => {choices: Choice[], unit: string}} list
   * @param {() => void} onChange
   */
  constructor(id, picked, list, onChange) {
    this.details = /** @type {HTMLDetailsElement} */ (byId(id));
    this.picked = picked;
    this.onChange = onChange;
    /** @type {Map<string, string>} The label of each id that was picked. */
    this.labels = new Map();
    /** @type {ReturnType<list>} */
    this.listed = { choices: [], unit: "" };
    this.input = element("input", "");
    this.input.type = "search";
    this.input.placeholder = this.input.ariaLabel = `Find ${id}`;
    this.rows = element("div", "choices");
    this.details.append(element("div", "menu", this.input, this.rows));

    this.input.addEventListener("input", () => this.draw());
    this.details.addEventListener("toggle", () => {
      if (!this.details.open) return;
      this.listed = list();
      this.draw();
      this.input.focus();
    });
    this.details.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || !this.details.open) return;
      event.stopPropagation();
      this.details.open = false;
      /** @type {HTMLElement} */ (this.details.firstElementChild).focus();
    });
    document.addEventListener("pointerdown", ({ target }) => {
      if (target instanceof Node && !this.details.contains(target)) this.details.open = false;
    });
  }

  /** @param {Choice} choice */
  row({ id, label, weight }) {
    const box = element("input", "");
    box.type = "checkbox";
    box.checked = this.picked.has(id);
    box.addEventListener("change", () => {
      this.labels.set(id, label);
      if (box.checked) this.picked.add(id);
      else this.picked.delete(id);
      this.onChange();
    });
    const row = element("label", "", box, element("span", "name", label),
      element("span", "faint", formatValue(weight, this.listed.unit)));
    row.title = label;
    return row;
  }

  draw() {
    const wanted = this.input.value.trim().toLowerCase();
    const found = this.listed.choices.filter(({ label }) => label.toLowerCase().includes(wanted));
    const hidden = found.length - PICKER_ROWS;
    const note = hidden > 0 ? `Type to find ${formatCount(hidden, "other")}` : "";
    this.rows.replaceChildren(...found.slice(0, PICKER_ROWS).map((choice) => this.row(choice)),
      element("div", "faint", found.length ? note : "None"));
  }

  chips() {
    return Array.from(this.picked, (id) => chip(this.labels.get(id) || "", () => {
      this.picked.delete(id);
      this.onChange();
    }));
  }
}

/**
 * A button that shows an active filter, and removes it when clicked.
 * @param {string} label @param {() => void} remove
 */
function chip(label, remove) {
  const button = element("button", "", element("span", "name", label));
  button.title = "Remove this filter";
  button.addEventListener("click", remove);
  return button;
}
