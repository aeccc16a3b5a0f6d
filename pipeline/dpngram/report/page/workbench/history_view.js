// The Changes view: the label log, with the labels that were superseded or whose sound has gone.

import { convertToRows } from "../common/backend.js";
import { recordEdit } from "../common/edit_actions.js";
import { createButton, createElement, createTableSection, getElement } from "../common/elements.js";
import { subscribe } from "../common/events.js";
import { formatInterval } from "../common/formatting.js";
import { isViewShown } from "../common/views.js";
import { callServer } from "./api.js";

const HISTORY_HEADER = ["When", "Who", "What", "Text", "Recording", "Interval", "State"];

function formatHistoryRow({ id, time, author, field, recording, start, end, text, detail, state }) {
  const restoreButton = createButton("small restore", "Restore", () => recordEdit("restore", { edit_id: id }));
  return [
    new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    author,
    field,
    [text, detail].filter(Boolean).join(": "),
    recording,
    recording && formatInterval({ start, end }),
    createElement("span", {}, `${state} `, state === "superseded" || state === "undone" ? restoreButton : ""),
  ];
}

async function drawHistory() {
  const search = getElement("history-search").value.trim();
  const history = await callServer("history", { search });
  if (search !== getElement("history-search").value.trim()) return;
  const createSection = (id, title) => {
    const rows = convertToRows(history[id].rows).map(formatHistoryRow);
    return Object.assign(createTableSection(title, history[id].count, HISTORY_HEADER, rows), { id });
  };
  getElement("history").replaceChildren(
    createSection("orphans", "Labels whose sound has gone"),
    createSection("conflicts", "Superseded by another person, file or copy of the run"),
    createSection("log", "All changes, newest first"),
  );
}

getElement("history-search").oninput = drawHistory;
subscribe("view shown", (name) => name === "changes" && drawHistory());
subscribe("terms stored", () => isViewShown("changes") && drawHistory());
