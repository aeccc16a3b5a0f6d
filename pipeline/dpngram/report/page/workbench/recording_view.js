// The Recordings view: the list of recordings, and the keys of the timeline.

import { backend } from "../common/backend.js";
import { showTermsOfRecording } from "../common/corpus_view.js";
import { createElement, getElement } from "../common/elements.js";
import { subscribe } from "../common/events.js";
import { formatCount, formatTime, searchRecordings } from "../common/formatting.js";
import { bindKeys } from "../common/keyboard.js";
import { createListKeys } from "../common/page.js";
import { player } from "../common/player.js";
import { getOccurrenceState } from "../common/terms.js";
import { isViewShown, showView } from "../common/views.js";
import { VirtualList } from "../common/virtual_list.js";
import { intervalEditor } from "./interval_editor.js";
import { playRecording, togglePlayback } from "./recording_playback.js";
import { timeline } from "./timeline.js";

const RECORDING_ROW_HEIGHT = 44; // pixels: two lines
const MAX_LISTED_NAME_LENGTH = 64; // a longer name loses its middle, since names tend to differ at their end
const NUDGE_SECONDS = 0.02;

function createRecordingCells({ name, seconds, speech }) {
  const characters = Array.from(new Intl.Segmenter().segment(name), ({ segment }) => segment);
  const excess = characters.length - MAX_LISTED_NAME_LENGTH;
  if (excess > 0) characters.splice(MAX_LISTED_NAME_LENGTH / 4, excess + 1, "…");
  return [
    createElement("bdi", { className: "name", title: name }, characters.join("")),
    createElement("span", { className: "size" }, speech ? formatTime(seconds) : "no speech"),
  ];
}

const recordingList = new VirtualList(
  getElement("recording-list"),
  RECORDING_ROW_HEIGHT,
  createRecordingCells,
  openRecording,
);

/** Show `recording`, centred on the interval `focus`. */
function openRecording(recording, focus = { start: 0, end: 0 }) {
  const { name, speaker, seconds, speech } = recording;
  player.stop();
  recordingList.showItems(recordingList.items, recordingList.items.indexOf(recording), true);
  getElement("recording-name").textContent = name;
  const details = [speaker, formatTime(seconds), speech ? `${formatTime(speech)} of speech` : "no speech was found"];
  getElement("recording-details").textContent = details.filter(Boolean).join(" · ");
  timeline.showWindow((focus.start + focus.end - timeline.windowSeconds) / 2, recording);
  timeline.select(focus);
}

async function listRecordings() {
  const recordings = searchRecordings(await backend.loadRecordings(), getElement("recording-search").value.trim());
  getElement("recording-count").textContent = formatCount(recordings.length, "recording");
  recordingList.showItems(recordings, recordings.indexOf(timeline.recording), true);
  return recordings;
}

/** Show the timeline with `block` selected. It is selected before the tiers load, so that the next key acts on it. */
async function showBlock(recordingName, block) {
  getElement("recording-search").value = "";
  const recording = (await listRecordings()).find(({ name }) => name === recordingName);
  showView("recordings");
  openRecording(recording, { start: block.start, end: block.end, block });
}

export function showOccurrenceInRecording(occurrence, { number, label }) {
  const { recording, start, end } = occurrence;
  const status = getOccurrenceState(occurrence).isConfirmed ? "confirmed" : "";
  return showBlock(recording.name, { tier: "terms", start, end, term: number, label, status });
}

async function drawRecordingView() {
  const recordings = await listRecordings();
  return timeline.recording ? timeline.loadTiers() : openRecording(recordings[0]);
}

/** Select and play the next (`step` 1) or previous (-1) occurrence, or scroll if there is none nearby. */
function selectAdjacentOccurrence(step) {
  const { start, end } = timeline.selection.block?.tier === "terms" ? timeline.selection.block : timeline.selection;
  const compareWithSelection = (block) => Math.sign(block.start - start || block.end - end);
  const blocks = step > 0 ? timeline.tiers.terms : timeline.tiers.terms.toReversed();
  const block = blocks.find((other) => compareWithSelection(other) === step);
  if (!block) return scrollTimeline(step);
  timeline.selectBlock(block);
  playRecording(block.start, block.end);
}

function scrollTimeline(step) {
  player.stop();
  timeline.showWindow(timeline.view.start + 0.9 * step * timeline.windowSeconds);
  timeline.select({ start: timeline.view.start, end: timeline.view.start });
}

bindKeys(() => isViewShown("recordings") && timeline.recording, {
  ...createListKeys((step) => recordingList.items.length && openRecording(recordingList.getNeighbour(step))),
  pagedown: () => scrollTimeline(1),
  pageup: () => scrollTimeline(-1),
  arrowright: () => selectAdjacentOccurrence(1),
  arrowleft: () => selectAdjacentOccurrence(-1),
  " ": () => togglePlayback(),
  a: () => togglePlayback(true),
  "+": () => timeline.zoom(0.5),
  "=": () => timeline.zoom(0.5),
  "-": () => timeline.zoom(2),
  ",": () => intervalEditor.nudgeEdge("start", -NUDGE_SECONDS),
  ".": () => intervalEditor.nudgeEdge("start", NUDGE_SECONDS),
  "<": () => intervalEditor.nudgeEdge("end", -NUDGE_SECONDS),
  ">": () => intervalEditor.nudgeEdge("end", NUDGE_SECONDS),
  e: ({ shiftKey }) => intervalEditor.moveEdges(shiftKey),
  enter: intervalEditor.focusLabel,
  l: intervalEditor.focusLabel,
  f: intervalEditor.searchSelection,
  x: () => intervalEditor.strikeOccurrence(),
  r: () => intervalEditor.showTerm(),
  d: () => intervalEditor.editSentence(),
  "/": () => getElement("recording-search").select(),
});
backend.showSentence = ({ recording, start, end, text }) =>
  showBlock(recording, { tier: "sentences", start, end, text });
getElement("recording-search").oninput = async () => {
  const [first] = await listRecordings();
  if (first) openRecording(first);
};
getElement("play-recording").onclick = () => togglePlayback();
getElement("recording-terms").onclick = () => showTermsOfRecording(timeline.recording);
getElement("scroll-back").onclick = () => scrollTimeline(-1);
getElement("scroll-forward").onclick = () => scrollTimeline(1);
getElement("zoom-in").onclick = () => timeline.zoom(0.5);
getElement("zoom-out").onclick = () => timeline.zoom(2);

subscribe("view shown", (name) => name === "recordings" && drawRecordingView());
subscribe("terms stored", () => isViewShown("recordings") && timeline.recording && timeline.loadTiers());
subscribe("block clicked", () => playRecording(timeline.selection.start, timeline.selection.end));
