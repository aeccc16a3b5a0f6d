// Each correction as a pending edit: its rows for a labels file, and its request for the workbench's server.

import { backend, getSpan, pageData } from "./backend.js";
import { showMessage } from "./elements.js";
import { publish } from "./events.js";
import { CLEAR, HIDE, STRIKE, UNHIDE, UNSTRIKE, createRow, isReservedLabel } from "./labels_file.js";
import { pendingEdits } from "./pending_edits.js";
import { isActive } from "./terms.js";

export const undoStack = []; // this tab's edits, each with the number of its term

export function recordEdit(action, parameters, rows = [], termNumber = undefined) {
  const edit = pendingEdits.add(rows, { action, result: pageData.run.result, ...parameters });
  undoStack.push({ edit, termNumber });
  publish("undo stack");
}

export function undoLastEdit() {
  if (!undoStack.length) return;
  const step = undoStack.pop();
  backend.undoEdit(step.edit);
  publish("undo stack");
  publish("undone", step);
}

/** Return whether `word` may be a label, and otherwise say why not. */
export function checkLabel(word) {
  if (isReservedLabel(word)) showMessage(`${word} is reserved in a labels file. Choose another label.`);
  return !isReservedLabel(word);
}

/** Return how a request addresses the term of `occurrence`. The span still finds it after a rerun. */
export const getTermReference = (occurrence) => ({ span: getSpan(occurrence), source: occurrence.source });

/** Return rows that give `label` to each discovered term among `occurrences`. */
function createTermRows(occurrences, label, description) {
  const groups = Map.groupBy(occurrences, ({ source }) => source);
  if (groups.size > 1) groups.delete(-1);
  return [...groups.values()].map((group) => {
    const typical = group.find((occurrence) => isActive(occurrence) && !occurrence.isShared) ?? group[0];
    return createRow(typical, label, "term", description);
  });
}

function recordTermEdit(action, occurrences, parameters, rows) {
  const reference = getTermReference(occurrences.find(({ source }) => source >= 0) ?? occurrences[0]);
  recordEdit(action, { term: reference, ...parameters }, rows, occurrences[0].term);
}

/** Label the term of `occurrences`. `heard` are those that the user confirms. */
export function labelTerm(occurrences, word, heard) {
  const confirmed = word ? heard : [];
  const rows = [
    ...createTermRows(occurrences, word || CLEAR),
    ...confirmed.map((occurrence) => createRow(occurrence, word, "")),
  ];
  recordTermEdit("label_term", occurrences, { word, confirmed: confirmed.map(getSpan) }, rows);
}

export function describeWord(occurrences, word, description) {
  const rows = createTermRows(occurrences, word, description);
  recordEdit("describe_word", { word, ...description }, rows, occurrences[0].term);
}

export function hideTerm(occurrences, isHidden) {
  recordTermEdit("hide", occurrences, { is_hidden: isHidden }, createTermRows(occurrences, isHidden ? HIDE : UNHIDE));
}

/** Strike or restore `occurrence`. The term's `word` is written again on the others, so that no strike erases it. */
export function strikeOccurrence(occurrence, isStruck, occurrences, word) {
  const rows = [createRow(occurrence, isStruck ? STRIKE : UNSTRIKE, "")];
  const others = occurrences.filter((other) => other !== occurrence && other.source === occurrence.source);
  if (word && isStruck) rows.push(...createTermRows(others, word));
  recordEdit("strike", { span: getSpan(occurrence), is_struck: isStruck }, rows, occurrence.term);
}

export function labelSpan(occurrence, word, termNumber) {
  const rows = [createRow(occurrence, word || CLEAR, "span")];
  recordEdit("label_span", { span: getSpan(occurrence), word }, rows, termNumber);
}
