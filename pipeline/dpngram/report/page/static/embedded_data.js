// The recordings and occurrences that report.html holds.

import { backend, convertToRows, getOccurrenceKey, getSpanKey, pageData, parseOccurrences } from "../common/backend.js";
import { updateStoredTerms } from "../common/terms.js";

export const listedRecordings = convertToRows(pageData.recordings);
export const listedOccurrences = parseOccurrences(pageData, listedRecordings);
export const recordingsByName = new Map(listedRecordings.map((recording) => [recording.name, recording]));

const occurrencesByTerm = Map.groupBy(listedOccurrences, ({ term }) => term);
const occurrencesByKey = new Map();
for (const occurrence of listedOccurrences) {
  const key = getOccurrenceKey(occurrence);
  occurrence.isShared = occurrencesByKey.has(key); // a row would name the earlier term that has this interval
  if (!occurrence.isShared) occurrencesByKey.set(key, occurrence);
}
updateStoredTerms(pageData.terms);

Object.assign(backend, {
  loadOccurrences: async ({ number }) => occurrencesByTerm.get(number) ?? [],
  loadRecordings: async () => listedRecordings,
  findOccurrence: (row) => occurrencesByKey.get(getSpanKey(row)),
  async findTermNumbers(recordings) {
    const selected = new Set(recordings);
    return listedOccurrences.filter(({ recording }) => selected.has(recording)).map(({ term }) => term);
  },
});
