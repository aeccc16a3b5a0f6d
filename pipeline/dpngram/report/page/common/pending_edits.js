// The edits that the run's label log is not known to hold. Each is its own localStorage item, so tabs cannot
// overwrite each other's. An edit has the `rows` of a labels file, and the `request` that the workbench sends.

import { pageData } from "./backend.js";
import { publish } from "./events.js";

const STORAGE_PREFIX = `dpngram/${pageData.run.id}/edit/`;

export const pendingEdits = {
  editsById: new Map(),
  isPersisted: true, // in localStorage
  latestTime: pageData.latestTime,

  /** Return the edits, oldest first. */
  list() {
    return [...this.editsById.values()].sort((a, b) => a.time - b.time);
  },

  /** Return a time in milliseconds that is later than every known edit, even if the clock is behind. */
  createTime() {
    return (this.latestTime = Math.max(Date.now(), this.latestTime + 1));
  },

  add(rows, request = null) {
    const id = crypto.getRandomValues(new Uint32Array(3)).join("-");
    const edit = { id, time: this.createTime(), rows, request };
    this.write(edit);
    publish("edits");
    return edit;
  },

  write(edit) {
    this.editsById.set(edit.id, edit);
    try {
      localStorage.setItem(STORAGE_PREFIX + edit.id, JSON.stringify(edit));
    } catch {
      this.isPersisted = false;
    }
  },

  remove({ id }) {
    this.editsById.delete(id);
    try {
      localStorage.removeItem(STORAGE_PREFIX + id);
    } catch {
      this.isPersisted = false;
    }
  },

  readItem(key) {
    if (!key?.startsWith(STORAGE_PREFIX)) return false;
    const edit = JSON.parse(localStorage.getItem(key));
    if (edit) this.editsById.set(edit.id, edit);
    else this.editsById.delete(key.slice(STORAGE_PREFIX.length));
    this.latestTime = Math.max(this.latestTime, edit?.time ?? 0);
    return true;
  },
};

try {
  for (const key of Object.keys(localStorage)) pendingEdits.readItem(key);
} catch {
  pendingEdits.isPersisted = false;
}
addEventListener("storage", ({ key }) => pendingEdits.readItem(key) && publish("edits"));
