// The rows of a labels file, which `dpngram.labels` interprets. See docs/labels.md.

import { getSpan, pageData } from "./backend.js";
import { createElement } from "./elements.js";
import { pendingEdits } from "./pending_edits.js";

const CHECKSUM_MODULUS = 1_000_003;
export const COLUMNS = ["recording", "start", "end", "label", "scope", "gloss", "note", "stamp"];
export const [CLEAR, STRIKE, UNSTRIKE, HIDE, UNHIDE] = ["[clear]", "[strike]", "[unstrike]", "[hide]", "[unhide]"];
export const isReservedLabel = (label) => [CLEAR, STRIKE, UNSTRIKE, HIDE, UNHIDE].includes(label.toLowerCase());

/** Return the checksums by which a row that was later corrected in a spreadsheet is recognised. */
export function formatChecksums({ start, end, label, gloss, note }) {
  const computeChecksum = (text) =>
    [...text].reduce((total, character) => (total * 31 + character.codePointAt(0)) % CHECKSUM_MODULUS, 0);
  return [`${Math.round(1000 * start)} ${Math.round(1000 * end)} ${label}`, gloss, note].map(computeChecksum).join("/");
}

/** Return a row for `occurrence`. `scope` is "term", "span", or "" for both. */
export function createRow(occurrence, label, scope, { gloss = "", note = "", time = pendingEdits.createTime() } = {}) {
  const cells = { ...getSpan(occurrence), label, scope, gloss, note };
  const { id, digest } = occurrence.recording;
  const stamp = [pageData.run.id, `${id}-${digest}`, time, formatChecksums(cells)].join("/");
  return { ...cells, stamp, time, term: occurrence.term };
}

/** Quote `text`, with an apostrophe before anything that a spreadsheet would evaluate. */
const quoteCell = (text) => `"${text.replace(/(^|;)(?=['\s]*[=+\-@])/g, "$1'").replaceAll('"', '""')}"`;

export function downloadRows(rows) {
  const formatCell = (value) => (typeof value === "number" ? value.toFixed(3) : quoteCell(value));
  const lines = [COLUMNS, ...rows.map((row) => COLUMNS.map((name) => formatCell(row[name])))];
  const file = new Blob(["\ufeff", ...lines.map((cells) => `${cells.join(",")}\n`)], { type: "text/csv" });
  createElement("a", { href: URL.createObjectURL(file), download: "labels.csv" }).click();
}
