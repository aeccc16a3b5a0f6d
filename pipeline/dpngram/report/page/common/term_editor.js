// The fields and buttons that correct the current term.

import { getOccurrenceKey, pageData } from "./backend.js";
import { checkLabel, describeWord, hideTerm, labelSpan, labelTerm, strikeOccurrence } from "./edit_actions.js";
import {
  createButton,
  createElement,
  createWordElement,
  getElement,
  readField,
  setField,
  showMessage,
  updateChildren,
} from "./elements.js";
import { publish, subscribe } from "./events.js";
import { formatCount, formatNumber } from "./formatting.js";
import { bindField } from "./keyboard.js";
import { termList } from "./term_list.js";
import { termView } from "./term_view.js";
import { findTermsByLabel, getOccurrenceState, isActive } from "./terms.js";

const draftLabels = new Map(); // by term number: text that was typed, but not entered
const editedFields = new Set(); // the ids of the gloss and note fields, while they hold text that is not recorded

/** Return a snapshot of the selection when its occurrences have loaded, or null if there is none. */
export async function getLoadedSelection() {
  const { term, current, occurrences, heardKeys } = await termView.selection.ready;
  return current ? { term, current, occurrences, heardKeys } : null;
}

export const termEditor = {
  async applyLabel(word) {
    if (!checkLabel(word)) return;
    const { number } = termView.selection;
    const selection = await getLoadedSelection(); // if this fails, the typed text stays in the field
    draftLabels.delete(number);
    if (!selection || word === selection.term.label) return termView.render();
    const { occurrences, current, heardKeys } = selection;
    const [joinedTerm] = findTermsByLabel(word);
    labelTerm(occurrences, word, heardKeys.has(getOccurrenceKey(current)) && isActive(current) ? [current] : []);
    publish("term labelled", { number, word, joinedTerm });
  },

  acceptSuggestion() {
    const { label, suggestion } = termView.selection.term ?? {};
    if (suggestion && !label) this.applyLabel(suggestion);
  },

  async applyDescription(name, text = readField(name)) {
    editedFields.delete(name);
    const { term, occurrences } = (await getLoadedSelection()) ?? {};
    if (term?.label && text !== term[name]) describeWord(occurrences, term.label, { [name]: text });
  },

  focusGloss() {
    if (termView.selection.term?.label) getElement("gloss").select();
    else showMessage("Label the term first: a gloss belongs to a word.");
  },

  async toggleHidden() {
    const [loading, { term }] = [getLoadedSelection(), termView.selection];
    if (!term) return;
    if (!term.hidden && termList.rows.getNeighbour(1) !== termList.rows.current) termList.moveSelection(1);
    hideTerm((await loading).occurrences, !term.hidden);
    if (!term.hidden) showMessage(`Term ${term.number} is now under Hidden. U undoes that.`);
  },

  async toggleStrike() {
    const { term, current, occurrences } = (await getLoadedSelection()) ?? {};
    if (current) strikeOccurrence(current, !getOccurrenceState(current).isStruck, occurrences, term.label);
  },

  async confirmOccurrence() {
    const { term, current } = (await getLoadedSelection()) ?? {};
    if (!term?.label) return showMessage("Label the term first.");
    const { isConfirmed, isStruck } = getOccurrenceState(current);
    if (!isConfirmed && !isStruck) labelSpan(current, term.label, term.number);
  },
};

function renderLabelHint() {
  const { term, number } = termView.selection;
  const word = readField("label");
  const isDraft = getElement("label").classList.toggle("draft", draftLabels.has(number) && word !== term.label);
  const [joinedTerm] = isDraft ? findTermsByLabel(word) : [];
  const effect = joinedTerm ? `Enter joins this term with term ${joinedTerm.number}.` : "Enter applies this label.";
  getElement("label-hint").textContent = isDraft ? `${effect} Esc cancels.` : "";
}

function renderStatistics({ term, occurrences }) {
  const unlistedCount = occurrences.length && term.size - occurrences.filter(isActive).length;
  getElement("term-statistics").textContent = [
    `${formatCount(term.size, "occurrence")} in ${formatCount(term.recordings, "recording")}`,
    pageData.hasSpeakers && formatCount(term.speakers, "speaker"),
    `about ${(term.length / 100).toFixed(2)} s long`,
    `confidence ${term.confidence}%`,
    pageData.isStatic && unlistedCount > 0 && `${formatNumber(unlistedCount)} of them are not in this page`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function renderHints({ label, gloss, suggestion, hints }) {
  getElement("suggestion").hidden = Boolean(label) || !suggestion;
  getElement("suggestion-text").textContent = suggestion;
  const createHint = (word) =>
    Object.assign(
      createButton("hint", createWordElement(word), () => termEditor.applyDescription("gloss", word)),
      {
        disabled: !label,
      },
    );
  const buttons = hints && !gloss ? hints.split("\t").map(createHint) : [];
  const caption = createElement("span", {}, "Often in the translations:");
  updateChildren("gloss-hints", JSON.stringify([label, gloss, hints]), buttons.length ? [caption, ...buttons] : []);
}

subscribe("term rendered", (selection) => {
  const { term, number } = selection;
  getElement("term-name").textContent = `Term ${term.number}`;
  setField("label", draftLabels.get(number) ?? term.label);
  for (const name of ["gloss", "note"]) {
    if (!editedFields.has(name)) setField(name, term.label && term[name]);
    getElement(name).disabled = !term.label;
  }
  getElement("hide").firstChild.textContent = term.hidden ? "Bring back" : "Hide";
  renderLabelHint();
  renderStatistics(selection);
  renderHints(term);
});

getElement("label").oninput = ({ target }) => {
  draftLabels.set(termView.selection.number, target.value);
  renderLabelHint();
};
bindField("label", {
  enter: () => termEditor.applyLabel(readField("label")),
  escape: () => (draftLabels.delete(termView.selection.number), termView.render()),
});
for (const name of ["gloss", "note"]) {
  getElement(name).oninput = () => editedFields.add(name);
  getElement(name).onblur = () => editedFields.has(name) && termEditor.applyDescription(name);
  bindField(name, { escape: () => (editedFields.delete(name), termView.render()) });
}
addEventListener("beforeunload", (event) => {
  if (editedFields.size || getElement("label").classList.contains("draft")) event.preventDefault();
});
getElement("hide").onclick = () => termEditor.toggleHidden();
getElement("suggestion").onclick = () => termEditor.acceptSuggestion();
subscribe("strike clicked", () => termEditor.toggleStrike());
subscribe("confirm clicked", () => termEditor.confirmOccurrence());
