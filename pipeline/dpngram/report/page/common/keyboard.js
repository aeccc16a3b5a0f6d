// Routes each key to one action, and returns the focus to the list after the mouse has been used.

import { getElement } from "./elements.js";

const REPEATING_KEYS = /^(arrow.*|page.*|[jk,.<>])$/; // holding any other key acts once
const IME_KEY_CODE = 229; // Safari ends a composition before the keydown that commits it
const keyMaps = []; // newest first; the first that is enabled and has the key wins
const modalKeyMaps = [];
const fieldActions = new Map();
let isFocusFromMouse = false;

export function bindKeys(isEnabled, actions) {
  keyMaps.unshift({ isEnabled, actions });
}

/** Bind keys that take precedence over those of every view. */
export function bindModalKeys(isEnabled, actions) {
  modalKeyMaps.push({ isEnabled, actions });
}

/** Set the `enter` and `escape` actions of the input `id`. Either key also leaves the input. */
export function bindField(id, actions) {
  fieldActions.set(id, actions);
}

export function focusList() {
  document.activeElement.blur();
  document.querySelector('main:not([hidden]) [role="listbox"]')?.focus({ preventScroll: true });
}

/** Return the name of the key. On a non-Latin layout, that is the Latin letter of the same physical key. */
function getKeyName({ key = "", code }) {
  return (/^[^\0-\x7f]$/.test(key) && code.startsWith("Key") ? code.slice(3) : key).toLowerCase();
}

/** Return whether `target` is a control that the user reached with Tab, and that has its own use for `key`. */
function isControlKey(target, key) {
  if (isFocusFromMouse) return false;
  return target.matches("select") ? key !== "escape" : target.matches("button") && [" ", "enter"].includes(key);
}

addEventListener("keydown", (event) => {
  const [key, { target }] = [getKeyName(event), event];
  if (key === "tab") isFocusFromMouse = false;
  const isComposing = event.isComposing || event.keyCode === IME_KEY_CODE;
  if (isComposing || event.altKey || document.querySelector("dialog[open]")) return;
  const name = event.ctrlKey || event.metaKey ? `ctrl+${key}` : key;
  if (target.matches("input") && name !== "ctrl+s") {
    if (name !== "enter" && name !== "escape") return;
    event.preventDefault();
    if (event.repeat) return;
    fieldActions.get(target.id)?.[name]?.();
    return focusList();
  }
  const action = [...modalKeyMaps, ...keyMaps].find(
    ({ isEnabled, actions }) => Object.hasOwn(actions, name) && isEnabled(),
  )?.actions[name];
  if (!action || isControlKey(target, name)) return;
  event.preventDefault();
  if (target.matches("select, button")) focusList();
  if (!event.repeat || REPEATING_KEYS.test(name)) action(event);
});

addEventListener("pointerdown", () => (isFocusFromMouse = true));
addEventListener("change", ({ target }) => target.matches("select") && isFocusFromMouse && focusList());
addEventListener(
  "click",
  (event) => {
    const button = event.target.closest("button");
    if (button && event.detail) focusList();
    // The second click of a double click would undo the first, or act on the next term.
    if (button && event.detail > 1 && !button.classList.contains("repeatable")) event.stopPropagation();
  },
  { capture: true },
);
getElement("keys").onclose = focusList;
