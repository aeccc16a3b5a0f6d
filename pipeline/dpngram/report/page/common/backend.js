// What differs between report.html and the workbench. Each entry module fills in `backend`. Times are in seconds.

export const pageData = JSON.parse(document.getElementById("page-data").textContent);

export const backend = {
  /** (term) => a promise of its occurrences, most typical first */
  loadOccurrences: null,
  /** () => a promise of the recordings, each with its `speech` seconds and `occurrences` count */
  loadRecordings: null,
  /** (recordings) => a promise of the numbers of the terms that occur in them */
  findTermNumbers: null,
  /** (row of a labels file) => the `term` number and stored `status` of the occurrence that it was written for */
  findOccurrence: null,
  /** (occurrence) => a promise of a clip `{origin, samples}`, or of null if the page has none */
  loadClip: null,
  /** (occurrence) => a promise of `{playback, context}`: why each is unavailable, or "" */
  checkAudio: null,
  /** (occurrence, interval, signal, onStart) => a promise that resolves when playback ends */
  playInterval: null,
  /** (edit) => removes the effect of an edit of this tab */
  undoEdit: null,
  /** (misfit sentence) => shows it on the timeline; null in report.html */
  showSentence: null,
};

/** Convert a table of columns to an array of row objects. */
export function convertToRows(table) {
  const columns = Object.entries(table);
  return columns[0][1].map((_, index) => {
    const row = {};
    for (const [name, column] of columns) row[name] = column[index];
    return row;
  });
}

/** Convert the result of `report.tables.build_occurrence_table` to objects. */
export function parseOccurrences(table, recordings = convertToRows(table.recordings)) {
  return convertToRows(table.occurrences).map(({ recording, start, length, before, after, ...rest }) => ({
    ...rest,
    recording: recordings[recording],
    start: start / 1000,
    end: (start + length) / 1000,
    // Seconds of context, fewer where a list or a VAD file restricts the audio.
    before: before === undefined ? pageData.context : before / 1000,
    after: after === undefined ? pageData.context : after / 1000,
  }));
}

/** Return the interval of an occurrence with its context. */
export const getContextInterval = ({ recording, start, end, before, after }) => ({
  start: Math.max(0, start - before),
  end: Math.max(end, Math.min(recording.seconds, end + after)),
});

/** Return the span of an occurrence as labels address it: by its recording's name. */
export const getSpan = ({ recording, start, end }) => ({ recording: recording.name, start, end });
export const getSpanKey = ({ recording, start, end }) => `${start.toFixed(3)} ${end.toFixed(3)} ${recording}`;
export const getOccurrenceKey = (occurrence) => getSpanKey(getSpan(occurrence));
