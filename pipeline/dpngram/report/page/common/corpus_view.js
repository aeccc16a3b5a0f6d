// The Corpus view: the recordings, and the audio that the run excluded.

import { backend, pageData } from "./backend.js";
import { createButton, createElement, createTableSection, getElement } from "./elements.js";
import { subscribe } from "./events.js";
import { formatInterval, formatNumber, formatTime } from "./formatting.js";
import { termList } from "./term_list.js";
import { showView } from "./views.js";

const MAX_RECORDING_ROWS = 2000;
const MISFIT_HEADER = ["Recording", "Interval", "Text", "Why it was not learnt from", ""];

export const corpusNotes = [
  `Found by dpngram ${pageData.summary.version} with the features ${pageData.summary.features}.`,
];

export function showTermsOfRecording({ name }) {
  getElement("search").value = name;
  showView("terms");
  termList.applyControls();
}

const formatRecordingRow = (recording) => [
  recording.name,
  recording.speaker,
  formatTime(recording.seconds),
  recording.speech ? formatTime(recording.speech) : "No speech",
  formatNumber(recording.occurrences),
  recording.occurrences ? createButton("small", "Its terms", () => showTermsOfRecording(recording)) : "",
];

const formatMisfitRow = (row) => [
  row.recording,
  formatInterval(row),
  row.text,
  row.reason,
  backend.showSentence ? createButton("small show-sentence", "Show", () => backend.showSentence(row)) : "",
];

async function drawCorpusView() {
  const { summary } = pageData;
  const recordings = (await backend.loadRecordings()).slice(0, MAX_RECORDING_ROWS);
  const statistics = [
    [formatNumber(summary.recordings), "recordings"],
    [formatTime(summary.audio_seconds), "of audio"],
    [formatTime(summary.speech_seconds), "of speech"],
    [formatNumber(summary.terms), "terms found"],
    [formatNumber(summary.occurrences), "occurrences"],
  ];
  const createSection = (title, { count, rows }, header, formatRow) =>
    createTableSection(title, count, header, rows.map(formatRow));
  getElement("corpus").replaceChildren(
    createElement(
      "div",
      { className: "statistics" },
      ...statistics.map(([value, caption]) => createElement("p", {}, createElement("b", {}, value), caption)),
    ),
    createElement("p", {}, [...(summary.terms ? [] : ["No repeated terms were found."]), ...corpusNotes].join(" ")),
    summary.misfits.count
      ? createSection("Sentences that do not fit their sound", summary.misfits, MISFIT_HEADER, formatMisfitRow)
      : "",
    createSection("Recordings with no speech", summary.no_speech, ["Name"], (name) => [name]),
    createSection("Skipped files", summary.skipped, ["File", "Reason"], ({ path, reason }) => [path, reason]),
    createSection("Copies, counted once", summary.copies, ["File", "Copy of"], ({ path, of }) => [path, of]),
    createSection(
      "Duplicate intervals, counted once",
      summary.duplicates,
      ["Recording", "Interval", "Duplicate of", "Starting at"],
      (row) => [row.recording, formatInterval(row), row.of, formatTime(row.of_start, 2)],
    ),
    createSection(
      "Recordings",
      { count: summary.recordings, rows: recordings },
      ["Name", "Speaker", "Length", "Speech", "Occurrences", ""],
      formatRecordingRow,
    ),
  );
}

subscribe("view shown", (name) => name === "corpus" && drawCorpusView());
