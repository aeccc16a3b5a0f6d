// What both pages do at start-up: the header, and the keys of the Terms view.

import { pageData } from "./backend.js";
import "./corpus_view.js";
import { undoLastEdit, undoStack } from "./edit_actions.js";
import { createElement, getElement, showMessage } from "./elements.js";
import { subscribe } from "./events.js";
import { formatCount, formatNumber, formatPercent } from "./formatting.js";
import { bindKeys, focusList } from "./keyboard.js";
import { player } from "./player.js";
import { termEditor } from "./term_editor.js";
import { termList } from "./term_list.js";
import { termView } from "./term_view.js";
import { getTerm, listTerms, showPendingRows } from "./terms.js";
import { isViewShown, showView } from "./views.js";

const INTRODUCTION_KEY = "dpngram/introduction dismissed";
const PAGE_STEP = 20; // rows

export const createListKeys = (moveSelection) => ({
  arrowdown: () => moveSelection(1),
  arrowup: () => moveSelection(-1),
  j: () => moveSelection(1),
  k: () => moveSelection(-1),
  pagedown: () => moveSelection(PAGE_STEP),
  pageup: () => moveSelection(-PAGE_STEP),
  home: () => moveSelection(-Infinity),
  end: () => moveSelection(Infinity),
});

function renderHeadline(labelledFraction) {
  const terms = listTerms().filter(({ hidden }) => !hidden);
  const words = new Set(terms.map(({ label }) => label).filter(Boolean));
  const skippedCount = pageData.summary.skipped.count;
  getElement("headline").textContent = [
    `${formatCount(terms.length + pageData.unlistedTerms, "term")}, ${formatNumber(words.size)} labelled`,
    labelledFraction !== null && `${(100 * labelledFraction).toFixed(1)}% of the speech`,
    skippedCount && `${formatCount(skippedCount, "file")} skipped`,
  ]
    .filter(Boolean)
    .join(" · ");
  getElement("progress").style.setProperty("--fraction", formatPercent(labelledFraction ?? 0));
  getElement("progress").hidden = labelledFraction === null;
  getElement("label-options").replaceChildren(...[...words].map((value) => createElement("option", { value })));
}

/** Show the stored terms with `pendingRows` on top. `labelledFraction` is of the speech, or null if unknown. */
export function renderPage(pendingRows, labelledFraction) {
  showPendingRows(pendingRows);
  renderHeadline(labelledFraction);
  termList.refresh();
  termView.render();
}

export function showSaveState(text, className) {
  Object.assign(getElement("save-state"), { textContent: text, className });
}

export function startPage() {
  document.title = `${pageData.run.name} · dpngram`;
  getElement("run-name").textContent = pageData.run.name;
  getElement("empty-message").textContent = pageData.summary.terms
    ? "No term fits this search and filter."
    : "No repeated terms were found.";
  showView(listTerms().length ? "terms" : "corpus");
  document.body.classList.remove("loading");
}

function useLocalStorage(operation) {
  try {
    return operation();
  } catch {
    return null; // the introduction is then shown each time
  }
}

getElement("introduction").hidden = Boolean(useLocalStorage(() => localStorage.getItem(INTRODUCTION_KEY)));
getElement("dismiss-introduction").onclick = () => {
  getElement("introduction").hidden = true;
  useLocalStorage(() => localStorage.setItem(INTRODUCTION_KEY, "true"));
};
getElement("undo").onclick = undoLastEdit;
getElement("show-keys").onclick = () => getElement("keys").showModal();
getElement("close-keys").onclick = () => (getElement("keys").close(), focusList());
getElement("load").onclick = () => getElement("labels-file").click();
addEventListener("error", ({ message }) => showMessage(message));
addEventListener("unhandledrejection", ({ reason }) => showMessage(reason.message));

subscribe("term selected", ({ number, shouldPlay }) => termView.showTerm(number, shouldPlay));
subscribe("undo stack", () => (getElement("undo").disabled = !undoStack.length));
subscribe("undone", ({ termNumber: number }) => {
  const isElsewhere = getTerm(number) && getTerm(number).number !== termView.selection.term?.number;
  if (isElsewhere && isViewShown("terms")) termList.select(number, false);
});

bindKeys(() => true, {
  u: undoLastEdit,
  "ctrl+z": undoLastEdit,
  "?": getElement("show-keys").onclick,
  "/": () => (showView("terms"), getElement("search").select()),
  escape: () => player.stop(),
});
bindKeys(() => isViewShown("terms") && termView.selection.term, {
  ...createListKeys((step) => termList.moveSelection(step)),
  arrowright: () => termView.playAdjacent(1),
  arrowleft: () => termView.playAdjacent(-1),
  " ": () => termView.play(false),
  c: () => termView.play(true),
  a: () => termView.togglePlayAll(),
  enter: () => getElement("label").select(),
  l: () => getElement("label").select(),
  g: () => termEditor.focusGloss(),
  t: () => termEditor.acceptSuggestion(),
  v: () => termEditor.confirmOccurrence().then(() => termView.playAdjacent(1)),
  x: () => termEditor.toggleStrike(),
  h: () => termEditor.toggleHidden(),
});
