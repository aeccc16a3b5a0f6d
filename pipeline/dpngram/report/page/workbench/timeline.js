// A window on one recording: its spectrogram and tiers, and the selected interval.

import { convertToRows } from "../common/backend.js";
import { createElement, getElement } from "../common/elements.js";
import { publish } from "../common/events.js";
import { formatPercent, formatPosition, formatTime } from "../common/formatting.js";
import { drawSpectrogram } from "../common/spectrogram.js";
import { callServer, loadInterval } from "./api.js";

const TIMELINE_COLUMN_COUNT = 1400;
const [MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS] = [1, 40];
const LANE_HEIGHT = 30; // pixels
const LANE_OVERLAP_SECONDS = 0.05; // blocks that overlap by less share a lane

export const clampNumber = (value, low, high) => Math.max(low, Math.min(value, high));

const describeBlock = {
  terms: ({ term, label, status }) => ({
    text: label || `#${term}`,
    className: status,
    title: `Term ${term}, ${status}`,
  }),
  words: ({ word, confidence, is_draft }) => ({
    text: word,
    className: is_draft ? "draft" : "transcribed",
    title: is_draft ? `${word}: draft, confidence ${confidence}%` : `${word}: transcribed, with automatic times`,
    confidence: is_draft && confidence,
  }),
  sentences: ({ text, translation, is_draft }) => ({
    text,
    className: is_draft ? "draft" : "transcribed",
    title: is_draft ? `Draft: ${text}` : `${text}\n${translation}`,
  }),
};

export const timeline = {
  recording: null,
  view: { start: 0, end: 0 },
  windowSeconds: 5,
  tiers: { terms: [], words: [], sentences: [] }, // the blocks in and around the view
  selection: { start: 0, end: 0 }, // a cursor if empty; `block` is the block that it began as

  async showWindow(start, recording = this.recording) {
    const duration = Math.min(this.windowSeconds, recording.seconds);
    const first = clampNumber(start, 0, recording.seconds - duration);
    const view = { start: first, end: first + duration };
    if (recording !== this.recording) this.tiers = { terms: [], words: [], sentences: [] };
    Object.assign(this, { recording, view });
    this.renderPositions();
    await Promise.all([this.loadTiers(), this.loadSpectrogram()]);
  },

  async loadTiers() {
    const { recording, view, windowSeconds } = this;
    const interval = { start: view.start - windowSeconds, end: view.end + windowSeconds };
    const tiers = await callServer("timeline", { recording: recording.name, ...interval });
    if (view !== this.view) return;
    for (const tier of Object.keys(this.tiers)) {
      this.tiers[tier] = convertToRows(tiers[tier]).map((block) => ({ ...block, tier }));
      this.renderTier(tier);
    }
    publish("tiers loaded");
  },

  async loadSpectrogram() {
    const { recording, view } = this;
    const clip = await loadInterval(recording, view).catch((error) => error);
    if (view !== this.view) return;
    const canvas = getElement("timeline-spectrogram");
    getElement("timeline-problem").textContent = clip.message ?? "";
    if (clip.samples) drawSpectrogram(canvas, TIMELINE_COLUMN_COUNT, clip, view);
    else canvas.width = TIMELINE_COLUMN_COUNT; // clears it
  },

  zoom(factor) {
    const { view, selection } = this;
    const isVisible = view.start <= selection.start && selection.end <= view.end;
    const { start, end } = isVisible ? selection : view;
    this.windowSeconds = clampNumber(this.windowSeconds * factor, MIN_WINDOW_SECONDS, MAX_WINDOW_SECONDS);
    this.showWindow((start + end - this.windowSeconds) / 2);
  },

  select(selection) {
    this.selection = selection;
    this.renderPositions();
    publish("interval selected", selection);
  },

  selectBlock(block) {
    this.select({ start: block.start, end: block.end, block });
    const isOutside = block.start < this.view.start || block.end > this.view.end;
    if (isOutside && block.tier !== "sentences") this.showWindow(block.start - this.windowSeconds / 4);
  },

  formatExtent({ start, end }, view = this.view) {
    return `left: ${formatPosition(view, start)}; width: ${formatPercent((end - start) / (view.end - view.start))}`;
  },

  renderPositions() {
    const { view, recording } = this;
    getElement("selection").style = this.formatExtent(this.selection);
    getElement("overview-window").style = this.formatExtent(view, { start: 0, end: recording.seconds });
    const step = [0.1, 0.5, 1, 2, 5].find((seconds) => (view.end - view.start) / seconds <= 12);
    const ticks = [];
    for (let tick = Math.ceil(view.start / step); tick * step < view.end; tick++) {
      const style = `left: ${formatPosition(view, tick * step)}`;
      ticks.push(createElement("span", { style }, formatTime(tick * step, step < 1 ? 1 : 0)));
    }
    getElement("ruler").replaceChildren(...ticks);
  },

  renderTier(tier) {
    const { view } = this;
    const laneEnds = [];
    const visibleBlocks = this.tiers[tier].filter(({ start, end }) => start < view.end && end > view.start);
    const elements = visibleBlocks.map((block) => {
      const freeLane = laneEnds.findIndex((end) => end <= block.start + LANE_OVERLAP_SECONDS);
      const lane = freeLane < 0 ? laneEnds.length : freeLane;
      laneEnds[lane] = block.end;
      const { text, className, title, confidence } = describeBlock[tier](block);
      const extent = this.formatExtent({
        start: Math.max(block.start, view.start),
        end: Math.min(block.end, view.end),
      });
      const style = `${extent}; top: ${lane * LANE_HEIGHT}px; --fraction: ${confidence || 0}%`;
      const onclick = ({ detail }) => detail < 2 && (this.selectBlock(block), publish("block clicked"));
      return createElement(
        "div",
        { className: `block ${className}`, style, title, onclick },
        createElement("bdi", {}, text),
      );
    });
    getElement(`tier-${tier}`).replaceChildren(...elements);
    getElement(`tier-${tier}`).style.height = `${Math.max(1, laneEnds.length) * LANE_HEIGHT}px`;
    if (tier === "words" && this.tiers.words.length) getElement("words-row").hidden = false;
  },
};

/** Return the time in `interval` under the pointer of `event`, on `element`. */
function getPointerTime({ clientX }, element, { start, end }) {
  const { left, width } = element.getBoundingClientRect();
  return Number((start + clampNumber((clientX - left) / width, 0, 1) * (end - start)).toFixed(2));
}

// Dragging selects an interval. Dragging one of the selection's handles moves that edge.
getElement("sound").onpointerdown = (event) => {
  const { currentTarget: element, target, pointerId } = event;
  const { start, end, block } = timeline.selection;
  const fixedEdge = { "start-handle": end, "end-handle": start }[target.id];
  const anchor = fixedEdge ?? getPointerTime(event, element, timeline.view);
  const selectTo = (time) =>
    timeline.select({
      start: Math.min(anchor, time),
      end: Math.max(anchor, time),
      block: fixedEdge === undefined ? undefined : block,
    });
  if (fixedEdge === undefined) selectTo(anchor);
  element.setPointerCapture(pointerId);
  element.onpointermove = (move) => selectTo(getPointerTime(move, element, timeline.view));
  element.onpointerup = element.onpointercancel = () => {
    element.onpointermove = null;
    if (timeline.selection.end > timeline.selection.start) publish("block clicked");
  };
};
getElement("overview").onclick = (event) => {
  const time = getPointerTime(event, event.currentTarget, { start: 0, end: timeline.recording.seconds });
  timeline.showWindow(time - timeline.windowSeconds / 2);
  timeline.select({ start: timeline.view.start, end: timeline.view.start });
};
