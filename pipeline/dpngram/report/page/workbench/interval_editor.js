// What can be done with the timeline's selection: label it, search for it, move edges to it, or transcribe it.

import { getSpan } from "../common/backend.js";
import { checkLabel, labelSpan, recordEdit } from "../common/edit_actions.js";
import { getElement, readField, setField, showMessage } from "../common/elements.js";
import { subscribe } from "../common/events.js";
import { formatInterval } from "../common/formatting.js";
import { bindField, focusList } from "../common/keyboard.js";
import { termList } from "../common/term_list.js";
import { getTerm } from "../common/terms.js";
import { showView } from "../common/views.js";
import { candidateDrawer } from "./candidates.js";
import { clampNumber, timeline } from "./timeline.js";

const MIN_SELECTION_SECONDS = 0.02;

const hasSelection = () => timeline.selection.end > timeline.selection.start;
const getSelectedInterval = () => ({ ...timeline.selection, recording: timeline.recording });
const getSelectedOccurrence = () => (timeline.selection.block?.tier === "terms" ? timeline.selection.block : null);

function hasMovedEdges() {
  const [{ start, end }, occurrence] = [timeline.selection, getSelectedOccurrence()];
  return Boolean(occurrence) && hasSelection() && (start !== occurrence.start || end !== occurrence.end);
}

const containsMidpoint = (outer, { start, end }) => outer.start <= (start + end) / 2 && (start + end) / 2 < outer.end;

/** Return the sentence that the sentence fields edit, or undefined if a dragged interval becomes a new one. */
function findEditedSentence() {
  const { block } = timeline.selection;
  if (block?.tier === "sentences") {
    const isSameInterval = ({ start, end }) => start === block.start && end === block.end;
    return timeline.tiers.sentences.find(isSameInterval) ?? block; // the tier may have been loaded since
  }
  const sentence = timeline.tiers.sentences.find((other) => containsMidpoint(other, timeline.selection));
  // A new sentence inside a transcribed one would replace all of it.
  return sentence && (block || !hasSelection() || !sentence.is_draft) ? sentence : undefined;
}

function selectEnclosingSentence() {
  const sentence = findEditedSentence();
  if (sentence && timeline.selection.block?.tier !== "sentences") timeline.selectBlock(sentence);
}

/** Return `action`, restricted to when an interval is selected. */
const requireSelection = (action) => () =>
  hasSelection() ? action() : showMessage("Select an interval first: drag on the spectrogram, or click a block.");

export const intervalEditor = {
  focusLabel: requireSelection(() => getElement("interval-label").select()),

  applyLabel() {
    const word = readField("interval-label");
    if (checkLabel(word) && (word || getSelectedOccurrence()?.status === "confirmed"))
      labelSpan(getSelectedInterval(), word);
  },

  searchSelection: requireSelection(() =>
    candidateDrawer.search({ span: getSpan(getSelectedInterval()), word: readField("interval-label") }),
  ),

  nudgeEdge(edge, seconds) {
    const { start, end } = timeline.selection;
    const limits =
      edge === "start" ? [0, end - MIN_SELECTION_SECONDS] : [start + MIN_SELECTION_SECONDS, timeline.recording.seconds];
    const time = Number(clampNumber(timeline.selection[edge] + seconds, ...limits).toFixed(3));
    timeline.select({ ...timeline.selection, [edge]: time });
  },

  moveEdges(wholeTerm) {
    if (!hasMovedEdges()) return showMessage("Select an occurrence, and drag or nudge its edges first.");
    const { start, end, block } = timeline.selection;
    recordEdit("move_edges", {
      span: getSpan({ ...block, recording: timeline.recording }),
      start,
      end,
      whole_term: wholeTerm,
    });
    timeline.select({ start, end, block: { ...block, start, end } });
  },

  strikeOccurrence() {
    const block = getSelectedOccurrence();
    if (!block) return;
    recordEdit("strike", { span: getSpan({ ...block, recording: timeline.recording }), is_struck: true });
    timeline.select({ start: block.start, end: block.end });
  },

  showTerm() {
    const term = getTerm(getSelectedOccurrence()?.term);
    if (!term) return;
    showView("terms");
    termList.select(term.number, false);
  },

  editSentence() {
    selectEnclosingSentence();
    requireSelection(() => getElement("sentence").focus())();
  },

  /** Store the sentence fields. Unchanged draft text is accepted only by Enter in its own field. */
  applySentence(fieldId) {
    const isDraft = fieldId === "translation" && readField("sentence") === shownDraft;
    const [text, translation] = [isDraft ? "" : readField("sentence"), readField("translation")];
    if (text) shownDraft = null;
    recordEdit("correct_sentence", { span: getSpan(getSelectedInterval()), text, translation });
  },
};

let editedBlock = null; // the fields keep their text while the edges of one block are adjusted
let shownDraft = null; // the text of the sentence field, if a model wrote it
let isSentenceEdited = false;

function renderSentenceFields() {
  const sentence = hasSelection() ? findEditedSentence() : undefined;
  const words = timeline.tiers.words.filter((word) => containsMidpoint(timeline.selection, word));
  const texts = {
    sentence: sentence?.text ?? words.map(({ word }) => word).join(" "),
    translation: sentence?.translation ?? "",
  };
  for (const [id, text] of Object.entries(texts)) setField(id, text);
  shownDraft = !sentence || sentence.is_draft ? readField("sentence") : null;
  isSentenceEdited = false;
}

subscribe("interval selected", ({ start, end, block }) => {
  getElement("interval-times").textContent = hasSelection() ? formatInterval({ start, end }) : "Drag to select";
  for (const id of ["interval-label", "search-interval", "sentence", "translation"])
    getElement(id).disabled = !hasSelection();
  getElement("show-term").hidden = !getSelectedOccurrence();
  getElement("move-edges").hidden = getElement("move-term-edges").hidden = !hasMovedEdges();
  if (block && block === editedBlock) return;
  editedBlock = block;
  getElement("interval-label").value = block?.label ?? "";
  renderSentenceFields();
});
subscribe("tiers loaded", () => isSentenceEdited || renderSentenceFields());

bindField("interval-label", { enter: () => intervalEditor.applyLabel() });
for (const id of ["sentence", "translation"]) {
  getElement(id).onfocus = selectEnclosingSentence;
  getElement(id).oninput = () => (isSentenceEdited = true);
  bindField(id, { enter: () => intervalEditor.applySentence(id) });
}
getElement("sound").addEventListener("pointerdown", focusList);
getElement("search-interval").onclick = intervalEditor.searchSelection;
getElement("move-edges").onclick = () => intervalEditor.moveEdges(false);
getElement("move-term-edges").onclick = () => intervalEditor.moveEdges(true);
getElement("show-term").onclick = () => intervalEditor.showTerm();
