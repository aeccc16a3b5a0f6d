// Sends the pending edits to the server in order, and follows the changes of other tabs and processes.

import { backend, pageData } from "../common/backend.js";
import { getElement } from "../common/elements.js";
import { publish, subscribe } from "../common/events.js";
import { formatCount } from "../common/formatting.js";
import { downloadRows } from "../common/labels_file.js";
import { renderPage, showSaveState } from "../common/page.js";
import { pendingEdits } from "../common/pending_edits.js";
import { termView } from "../common/term_view.js";
import { updateStoredTerms } from "../common/terms.js";
import { callServer } from "./api.js";
import { announceNewResult } from "./new_result.js";

const POLL_INTERVAL_MS = 1500;
const TRANSIENT_STATUSES = [undefined, 403, 503]; // no response, a new server, and a storage failure

const changeIds = new Map(); // in the label log, by edit id
let acknowledgedEdits = []; // on disk, but not yet in the stored terms
let [version, labelledFraction, serverProblem, saveProblem, hasSaved] = [null, null, "", "", false];

const listQueuedEdits = () => pendingEdits.list().filter(({ refusal }) => !refusal);

/** Return the rows of `edits`, without those of an edit that a later one undoes. */
function listEffectiveRows(edits) {
  const undoneIds = new Set(edits.map(({ request }) => request.edit));
  return edits.filter(({ id }) => !undoneIds.has(id)).flatMap(({ rows }) => rows);
}

function renderSaveState() {
  const edits = pendingEdits.list();
  const problem = edits.find(({ refusal }) => refusal)?.refusal ?? (edits.length ? saveProblem : "");
  const notice = problem ? `Not saved: ${formatCount(edits.length, "change")}. ${problem}` : serverProblem;
  if (problem) showSaveState("Not saved", "warning");
  else if (edits.length) showSaveState("Saving…", "");
  else showSaveState(hasSaved ? "✓ Saved" : "", "saved");
  getElement("problem").hidden = !notice;
  getElement("problem-text").textContent = notice;
  getElement("download-unsaved").hidden = !problem || !listEffectiveRows(edits).length;
  getElement("discard-refused").hidden = !edits.some(({ refusal }) => refusal);
}

function renderEdits() {
  renderPage(listEffectiveRows([...acknowledgedEdits, ...listQueuedEdits()]), labelledFraction);
  renderSaveState();
}

/** Return a function that runs `task` after any run in progress. Calls that wait for the same run share it. */
function serializeTask(task) {
  let [running, waiting] = [Promise.resolve(), null];
  return () =>
    (waiting ??= running.then(() => {
      waiting = null;
      const result = task();
      running = result.catch(() => {});
      return result;
    }));
}

/** Fetch the terms that have changed, and show them. */
export const refreshTerms = serializeTask(async () => {
  const includedEdits = new Set(acknowledgedEdits);
  const state = await callServer("terms", { since: version });
  if (state.result !== pageData.run.result) return announceNewResult();
  serverProblem = state.problem;
  if (state.version === version && !includedEdits.size) return renderSaveState();
  updateStoredTerms(state.terms);
  await termView.reloadOccurrences();
  ({ version, labelledFraction } = state);
  acknowledgedEdits = acknowledgedEdits.filter((edit) => !includedEdits.has(edit));
  renderEdits();
  publish("terms stored");
});

/** Send the queued edits. One that fails stays in the browser. */
export const sendEdits = serializeTask(async () => {
  for (let edit; ([edit] = listQueuedEdits()) && edit; renderSaveState()) {
    try {
      changeIds.set(edit.id, await callServer("edit", { id: edit.id, ...edit.request }));
      pendingEdits.remove(edit);
      acknowledgedEdits.push(edit);
      [saveProblem, hasSaved] = ["", true];
    } catch ({ message, status }) {
      if (TRANSIENT_STATUSES.includes(status)) {
        saveProblem = `${message} This page keeps trying.`;
        return renderSaveState();
      }
      pendingEdits.write({ ...edit, refusal: message });
      renderEdits();
    }
  }
});

export async function synchronize() {
  await sendEdits();
  await refreshTerms().catch(({ message }) => {
    serverProblem = message;
    renderSaveState();
  });
}

export async function pollServer() {
  if (!document.hidden || listQueuedEdits().length) await synchronize();
  setTimeout(pollServer, POLL_INTERVAL_MS);
}

backend.undoEdit = ({ id }) => {
  const edit = pendingEdits.editsById.get(id);
  if (!edit?.refusal) return pendingEdits.add([], { action: "undo", edit: id, change: changeIds.get(id) });
  pendingEdits.remove(edit);
  renderSaveState();
};
subscribe("edits", () => (synchronize(), renderEdits()));
getElement("download-unsaved").onclick = () => downloadRows(listEffectiveRows(pendingEdits.list()));
getElement("discard-refused").onclick = () => {
  for (const edit of pendingEdits.list()) if (edit.refusal) pendingEdits.remove(edit);
  renderSaveState();
};
document.addEventListener("visibilitychange", () => document.hidden || synchronize());
addEventListener("beforeunload", (event) => listQueuedEdits().length && event.preventDefault());
