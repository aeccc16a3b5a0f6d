// A list of any length, of which only the rows in the viewport are in the DOM.

import { createElement } from "./elements.js";

const OVERSCAN_ROWS = 10;

export class VirtualList {
  items = [];
  index = 0;

  /** `createCells(item)` returns a row's content, and `onPick(item)` is called when a row is clicked. */
  constructor(container, rowHeight, createCells, onPick) {
    Object.assign(this, { container, rowHeight, createCells, body: container.firstElementChild });
    container.onscroll = () => this.renderRows();
    addEventListener("resize", () => this.renderRows());
    this.body.onmousedown = (event) => {
      const row = event.target.closest(".row");
      event.preventDefault();
      container.focus();
      if (row && event.detail < 2) onPick(row.item);
    };
  }

  get current() {
    return this.items[this.index];
  }

  /** Return the item `step` rows from the current one, or else the first or last. */
  getNeighbour(step) {
    return this.items[Math.max(0, Math.min(this.index + step, this.items.length - 1))];
  }

  showItems(items, index, scrollToCurrent) {
    const { container, rowHeight } = this;
    Object.assign(this, { items, index: Math.max(0, index) });
    this.body.style.height = `${rowHeight * items.length}px`;
    const top = rowHeight * this.index;
    const lowestScrollTop = top + 3 * rowHeight - container.clientHeight;
    if (scrollToCurrent) container.scrollTop = Math.min(top, Math.max(container.scrollTop, lowestScrollTop));
    container.setAttribute("aria-activedescendant", `${container.id}-${this.index}`);
    this.renderRows();
  }

  renderRows() {
    const { container, rowHeight } = this;
    const first = Math.max(0, Math.floor(container.scrollTop / rowHeight) - OVERSCAN_ROWS);
    const count = Math.ceil(innerHeight / rowHeight) + 2 * OVERSCAN_ROWS;
    const rows = this.items.slice(first, first + count).map((item, offset) => {
      const index = first + offset;
      const style = `top: ${rowHeight * index}px; height: ${rowHeight}px`;
      const state = { id: `${container.id}-${index}`, role: "option", ariaSelected: index === this.index };
      return createElement("div", { className: "row", item, style, ...state }, ...this.createCells(item));
    });
    this.body.replaceChildren(...rows);
  }
}
