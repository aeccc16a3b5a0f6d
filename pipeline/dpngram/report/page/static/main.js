// report.html. Edits stay in the browser, and reach the run through a downloaded labels file.

import { backend, getSpanKey, pageData } from "../common/backend.js";
import { corpusNotes } from "../common/corpus_view.js";
import { undoStack } from "../common/edit_actions.js";
import {
  createButton,
  createElement,
  createTableSection,
  getElement,
  showMessage,
  updateChildren,
} from "../common/elements.js";
import { publish, subscribe } from "../common/events.js";
import { formatCount, formatInterval, formatNumber } from "../common/formatting.js";
import { bindKeys, focusList } from "../common/keyboard.js";
import { downloadRows } from "../common/labels_file.js";
import { renderPage, showSaveState, startPage } from "../common/page.js";
import { pendingEdits } from "../common/pending_edits.js";
import { termList } from "../common/term_list.js";
import { findTermsByLabel } from "../common/terms.js";
import { isViewShown } from "../common/views.js";
import { findClip } from "./embedded_audio.js";
import { listedOccurrences } from "./embedded_data.js";
import { importLabelsFile, importLegacyChanges } from "./labels_import.js";

const MAX_CHANGE_ROWS = 2000;
const loggedTimes = new Map(
  pageData.loggedSpans.map(([recording, start, end, time]) => [getSpanKey({ recording, start, end }), time]),
);

/** Return whether the run had `row`, or a later change of its span, when this page was written. */
const isLogged = (row) => loggedTimes.get(getSpanKey(row)) >= row.time;
const listRows = (edits) => edits.flatMap(({ rows }) => rows).sort((a, b) => a.time - b.time);
const listUnloggedEdits = () => pendingEdits.list().filter(({ rows }) => !rows.every(isLogged));

function renderEdits() {
  const edits = listUnloggedEdits();
  const rows = listRows(edits).filter((row) => !isLogged(row));
  renderPage(rows, rows.length ? null : pageData.labelledFraction);
  const newCount = edits.filter(({ isDownloaded }) => !isDownloaded).length;
  const location = pendingEdits.isPersisted ? "in this browser" : "in this tab";
  if (newCount) showSaveState(`${formatCount(newCount, "change")} only ${location}`, "warning");
  else showSaveState(edits.length ? "Download started; not yet in the run" : "", "");
  getElement("save").classList.toggle("primary", newCount > 0);
  if (isViewShown("changes")) drawPendingRows(rows.toReversed());
}

function drawPendingRows(rows) {
  const formatRow = (row) => [
    row.recording,
    formatInterval(row),
    row.label,
    [row.gloss, row.note].filter(Boolean).join(" · "),
    backend.findOccurrence(row) ? "" : "Shown after dpngram has read it",
  ];
  const header = ["Recording", "Interval", "Label", "Gloss and note", ""];
  getElement("changes").replaceChildren(
    createElement("p", {}, "Download these rows, then give the file to any dpngram command with --labels."),
    createTableSection(
      "Rows that are not yet in the run",
      rows.length,
      header,
      rows.slice(0, MAX_CHANGE_ROWS).map(formatRow),
    ),
  );
}

/** Link to the other terms with this term's label, which dpngram will join with it. */
function renderTermsWithSameLabel({ term }) {
  const terms = findTermsByLabel(term.label);
  const occurrences = formatCount(
    terms.reduce((total, { size }) => total + size, 0),
    "occurrence",
  );
  const buttons = terms
    .filter(({ number }) => number !== term.number)
    .map(({ number }) => createButton("small", `Term ${number}`, () => termList.select(number)));
  const caption = `When dpngram reads your labels, this becomes one word of about ${occurrences}, with `;
  updateChildren("members", JSON.stringify([term.number, terms]), buttons.length ? [caption, ...buttons] : []);
}

function downloadLabels() {
  downloadRows(listRows(pendingEdits.list()));
  for (const edit of pendingEdits.list()) if (!edit.isDownloaded) pendingEdits.write({ ...edit, isDownloaded: true });
  undoStack.length = 0; // undo removes rows, which cannot take them out of a file
  publish("undo stack");
  renderEdits();
  showMessage("The browser was asked to download labels.csv. Give that file to dpngram with --labels.");
}

function describePageLimits() {
  const { occurrences } = pageData.summary;
  if (listedOccurrences.length < occurrences && pageData.isCut)
    corpusNotes.push(
      `This page lists ${formatCount(listedOccurrences.length, "occurrence")}; dpngram review shows all.`,
    );
  const clipCount = listedOccurrences.filter((occurrence) => findClip(occurrence.recording, occurrence)).length;
  if (clipCount < listedOccurrences.length)
    corpusNotes.push(`It has clips of ${formatNumber(clipCount)}, and plays the others from the recordings' files.`);
}

backend.undoEdit = (edit) => (pendingEdits.remove(edit), publish("edits"));
getElement("save").onclick = downloadLabels;
getElement("labels-file").onchange = async ({ target }) => {
  const [file] = target.files;
  await importLabelsFile(file).then(
    (count) => showMessage(`Loaded ${formatCount(count, "new row")}. The Changes tab lists them.`),
    ({ message }) => showMessage(`${file.name} was not loaded. ${message}`),
  );
  target.value = "";
};
bindKeys(() => true, { s: downloadLabels, "ctrl+s": () => (focusList(), setTimeout(downloadLabels)) });
addEventListener("beforeunload", (event) => {
  if (!pendingEdits.isPersisted && pendingEdits.list().some(({ isDownloaded }) => !isDownloaded))
    event.preventDefault();
});
subscribe("term rendered", renderTermsWithSameLabel);

if (pendingEdits.isPersisted) importLegacyChanges();
subscribe("edits", renderEdits);
subscribe("view shown", (name) => name === "changes" && renderEdits());
renderEdits();
describePageLimits();
startPage();
