// DOM helpers. Text is only inserted as text nodes, so no name or label is parsed as HTML.

import { formatNumber, normalizeText } from "./formatting.js";

const MESSAGE_TIMEOUT_MS = 7000;

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const createButton = (className, text, onclick) => createElement("button", { className, onclick }, text);
export const createNameElement = (name) => createElement("bdi", { className: "name" }, name);
export const createWordElement = (word) => createElement("bdi", { className: "label-text" }, word);
export const createSuggestionElement = (spelling) =>
  createElement("bdi", { className: "suggestion", title: "A suggestion" }, spelling && `${spelling}?`);

/** Return a heading and a table of `rows`, which are the first of `count` in total. */
export function createTableSection(title, count, header, rows) {
  const createRow = (tag, cells) =>
    createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, createElement("bdi", {}, cell))));
  return createElement(
    "section",
    {},
    createElement("h3", {}, `${title} (${formatNumber(count)})`),
    count ? createElement("table", {}, createRow("th", header), ...rows.map((row) => createRow("td", row))) : "None.",
    rows.length < count ? createElement("p", {}, `These are the first ${formatNumber(rows.length)}.`) : "",
  );
}

/** Replace the children of `id`, unless `key` is unchanged. A button that is replaced while pressed gets no click. */
export function updateChildren(id, key, children) {
  const container = getElement(id);
  if (container.childrenKey !== key) Object.assign(container, { childrenKey: key }).replaceChildren(...children);
}

export const readField = (id) => normalizeText(getElement(id).value);
/** Assigning an input's value moves its cursor, so equal text is not assigned. */
export const setField = (id, text) => getElement(id).value !== text && (getElement(id).value = text);

let messageTimer;

export function showMessage(...content) {
  getElement("message").replaceChildren(...content);
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => getElement("message").replaceChildren(), MESSAGE_TIMEOUT_MS);
}
