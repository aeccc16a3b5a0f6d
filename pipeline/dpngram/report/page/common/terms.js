// The terms as Python resolved them, with this browser's pending rows shown on top. A row changes only the
// occurrence and the term that it was written for: matching, voting and joining are left to `dpngram.labels`.

import { backend, convertToRows, getOccurrenceKey, getSpanKey } from "./backend.js";
import { CLEAR, HIDE, STRIKE, UNHIDE, UNSTRIKE } from "./labels_file.js";

const [CONFIRMED, STRUCK, REJECTED] = [2, 3, 4]; // of `dpngram.labels.view.Status`

const storedTerms = new Map(); // by number
const pendingTermFields = new Map(); // by number
const pendingOccurrenceFields = new Map(); // by span key

export function updateStoredTerms(table) {
  for (const term of convertToRows(table)) storedTerms.set(term.number, term);
}

/** Return the term with `number`, or the one that it is joined to. */
export function getTerm(number) {
  const term = storedTerms.get(storedTerms.get(number)?.parent);
  return pendingTermFields.has(term?.number) ? { ...term, ...pendingTermFields.get(term.number) } : term;
}

export function listTerms() {
  const terms = [];
  for (const { number, parent } of storedTerms.values()) if (parent === number) terms.push(getTerm(number));
  return terms;
}

/** Return the listed terms whose label is `word`. There are several only until dpngram has joined them. */
export const findTermsByLabel = (word) => (word ? listTerms().filter(({ label }) => label === word) : []);

export const getOccurrenceState = (occurrence) => ({
  isConfirmed: occurrence.status === CONFIRMED,
  isStruck: occurrence.status === STRUCK,
  isRejected: occurrence.status === REJECTED,
  ...pendingOccurrenceFields.get(getOccurrenceKey(occurrence)),
});

export function isActive(occurrence) {
  const { isStruck, isRejected } = getOccurrenceState(occurrence);
  return !isStruck && !isRejected;
}

export function showPendingRows(rows) {
  const assignFields = (map, key, fields) => map.set(key, { ...map.get(key), ...fields });
  pendingTermFields.clear();
  pendingOccurrenceFields.clear();
  for (const row of rows) {
    const { label, scope, gloss, note } = row;
    const occurrence = backend.findOccurrence(row);
    const [term, key] = [getTerm(occurrence?.term), getSpanKey(row)];
    if (label === STRIKE || label === UNSTRIKE) {
      const wasStruck = pendingOccurrenceFields.get(key)?.isStruck ?? occurrence?.status === STRUCK;
      const size = term?.size + wasStruck - (label === STRIKE);
      if (term && "status" in occurrence) assignFields(pendingTermFields, term.number, { size });
      assignFields(pendingOccurrenceFields, key, { isStruck: label === STRIKE });
    } else if (label === HIDE || label === UNHIDE) {
      if (term) assignFields(pendingTermFields, term.number, { hidden: label === HIDE });
    } else {
      const fields = { label: label === CLEAR ? "" : label, ...(gloss && { gloss }), ...(note && { note }) };
      if (term && scope !== "span") assignFields(pendingTermFields, term.number, fields);
      if (scope !== "term")
        assignFields(pendingOccurrenceFields, key, { isConfirmed: label !== CLEAR, isRejected: false });
    }
  }
}
