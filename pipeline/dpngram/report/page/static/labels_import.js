// Adds rows to the pending edits: from a labels file, or from what a report of version 0.1 left in the browser.

import { pageData } from "../common/backend.js";
import { normalizeText } from "../common/formatting.js";
import { CLEAR, COLUMNS, HIDE, STRIKE, UNHIDE, UNSTRIKE, createRow, formatChecksums } from "../common/labels_file.js";
import { pendingEdits } from "../common/pending_edits.js";
import { listedRecordings, recordingsByName } from "./embedded_data.js";

const OTHER_FORMS_HINT = "Give it to dpngram with --labels, which reads more forms.";
const getRowKey = (row) => JSON.stringify(COLUMNS.map((name) => row[name]));

/** Return the rows of cells of CSV `text`, without the apostrophes that protect them in a spreadsheet. */
function parseCsv(text) {
  const delimiter = /[,;\t]/.exec(text)?.[0] ?? ",";
  const cellPattern = new RegExp(`(?:"((?:[^"]|"")*)"|([^${delimiter}\\r\\n]*))(${delimiter}|\\r\\n?|\\n|$)`, "gy");
  const rows = [[]];
  for (const [, quoted, bare, separator] of text.matchAll(cellPattern)) {
    rows.at(-1).push((quoted?.replaceAll('""', '"') ?? bare).replace(/(^|;)'(?=['\s]*[=+\-@])/g, "$1"));
    if (separator !== delimiter) rows.push([]);
  }
  return rows.filter((cells) => cells.some(Boolean));
}

function parseFileRow(header, cells, fileTime) {
  const readCell = (name) => (name === "recording" ? String : normalizeText)(cells[header.indexOf(name)] ?? "");
  const row = Object.fromEntries(COLUMNS.map((name) => [name, readCell(name)]));
  const [start, end] = [row.start, row.end].map((text) => Number(text.replace(",", ".") || NaN));
  if (!(0 <= start && start < end)) throw new Error(`“${row.start}” to “${row.end}” is not an interval in seconds.`);
  const [runId, , time, ...checksums] = row.stamp.split("/");
  if (runId && runId !== pageData.run.id) throw new Error(`It is from another run. ${OTHER_FORMS_HINT}`);
  if (listedRecordings.length === pageData.summary.recordings && !runId && !recordingsByName.has(row.recording))
    throw new Error(`This run has no recording named “${row.recording}”.`);
  if (runId && checksums.join("/") === formatChecksums({ ...row, start, end }))
    return { ...row, start, end, time: Number(time) };
  // The row is stamped with the file's time now, or each later download would make it newer.
  const recording = recordingsByName.get(row.recording);
  const stamped = recording && createRow({ recording, start, end }, row.label, row.scope, { ...row, time: fileTime });
  return stamped ?? { ...row, start, end, time: fileTime };
}

/** Add the rows of the labels file `file`, and return how many were new. An invalid file adds none. */
export async function importLabelsFile(file) {
  let text;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error(`It is not UTF-8 text. ${OTHER_FORMS_HINT}`);
  }
  const [names = [], ...lines] = parseCsv(text);
  const header = names.map((name) => name.trim().toLowerCase());
  const missingColumn = COLUMNS.slice(0, 4).find((name) => !header.includes(name));
  if (missingColumn) throw new Error(`It has no column named ${missingColumn}. ${OTHER_FORMS_HINT}`);
  const knownKeys = new Set(pendingEdits.list().flatMap(({ rows }) => rows.map(getRowKey)));
  const rows = lines
    .map((cells) => parseFileRow(header, cells, file.lastModified))
    .filter((row) => row.label && !knownKeys.has(getRowKey(row)));
  if (rows.length) pendingEdits.add(rows);
  return rows.length;
}

/** Adopt the changes that a version 0.1 report at this path stored. Only the first run that they fit gets them. */
export function importLegacyChanges() {
  const [legacyKey, ownerKey] = [`dpngram ${pageData.run.pathKey}`, `dpngram/adopted/${pageData.run.pathKey}`];
  const item = localStorage.getItem(legacyKey);
  if (!item || localStorage.getItem(ownerKey) === item) return;
  const { added, removed, saved } = JSON.parse(item);
  const invertLabel = (label) => ({ [STRIKE]: UNSTRIKE, [HIDE]: UNHIDE })[label] ?? CLEAR;
  const changes = [
    ...removed.map((row) => JSON.parse(row)).map((cells) => cells.with(3, invertLabel(cells[3]))),
    ...added.map((row) => JSON.parse(row)),
  ];
  if (!changes.some(([name]) => recordingsByName.has(name))) return;
  const rows = changes.map(([name, start, end, label], index) => {
    const time = saved ? index + 1 : pendingEdits.createTime(); // a saved file may have been corrected since
    const row = createRow({ recording: recordingsByName.get(name) ?? { name }, start, end }, normalizeText(label), "", {
      time,
    });
    return recordingsByName.has(name) ? row : { ...row, stamp: "" };
  });
  pendingEdits.add(rows);
  if (pendingEdits.isPersisted) localStorage.setItem(ownerKey, item);
}
