// The clips and thumbnails that report.html holds, and playback from a recording's file where it has no clip.

import { backend, getContextInterval, pageData } from "../common/backend.js";
import { SAMPLE_RATE, createPromiseCache, player, waitSeconds } from "../common/player.js";
import { listedOccurrences } from "./embedded_data.js";

const DECODE_CACHE_SIZE = 100; // clips
const COVERAGE_TOLERANCE = 0.02; // seconds

const clipsByRecording = Map.groupBy(
  [...document.querySelectorAll('script[type="audio/ogg"]')].map((source) => {
    const [id, start, end] = source.dataset.key.split(" ");
    return { source, id, start: start / pageData.frameRate, end: end / pageData.frameRate };
  }),
  ({ id }) => id,
);

const decodeBase64 = (source) => Uint8Array.from(atob(source.textContent), (character) => character.charCodeAt(0));
const decoder = new OfflineAudioContext(1, 1, SAMPLE_RATE);
const decodeClip = createPromiseCache(DECODE_CACHE_SIZE, async ({ source }) => {
  const buffer = await decoder.decodeAudioData(decodeBase64(source).buffer).catch(() => {
    throw new Error("This browser cannot decode the page's Opus clips. A recent Chrome, Edge or Firefox can.");
  });
  return { origin: Number(source.dataset.origin), samples: buffer.getChannelData(0) };
});

/** Return a clip of `recording` that contains `interval`, or undefined. */
export const findClip = (recording, { start, end }) =>
  clipsByRecording
    .get(recording.id)
    ?.find((clip) => clip.start - COVERAGE_TOLERANCE <= start && end <= clip.end + COVERAGE_TOLERANCE);

/** Return the clip that contains `occurrence` and the most of its context, or undefined. */
function findWidestClip(occurrence) {
  const { start, end } = getContextInterval(occurrence);
  const computeCoverage = (clip) => Math.min(clip.end, end) - Math.max(clip.start, start);
  return (clipsByRecording.get(occurrence.recording.id) ?? [])
    .filter(
      (clip) => clip.start - COVERAGE_TOLERANCE <= occurrence.start && occurrence.end <= clip.end + COVERAGE_TOLERANCE,
    )
    .sort((a, b) => computeCoverage(b) - computeCoverage(a))[0];
}

/** Resolve to an audio element for the file at `link`, which is relative to this page, or to null. */
const openFile = (link) =>
  new Promise((resolve) => {
    if (!link) return resolve(null);
    const audio = Object.assign(new Audio(), { preload: "metadata", src: link });
    audio.onloadedmetadata = () => resolve(audio);
    audio.onerror = () => resolve(null);
  });

function closeFile(audio) {
  audio?.removeAttribute("src"); // stops playback and releases the file
  audio?.load();
}

async function playFile(audio, interval, signal, onStart) {
  audio.currentTime = interval.start;
  if (!signal.aborted) await audio.play().then(() => onStart(interval));
  while (!signal.aborted && !audio.paused && interval.end - audio.currentTime > 0.005)
    await waitSeconds(0.8 * (interval.end - audio.currentTime), signal);
}

const describeMissingAudio = (subject) =>
  `This page has no ${subject}, and cannot play the recording's file. dpngram review plays it.`;

Object.assign(backend, {
  loadClip: async (occurrence) => (findWidestClip(occurrence) ? decodeClip(findWidestClip(occurrence)) : null),

  async checkAudio(occurrence) {
    const { recording } = occurrence;
    if (findClip(recording, getContextInterval(occurrence))) return { playback: "", context: "" };
    recording.hasFile ??= openFile(recording.link).then((audio) => (closeFile(audio), Boolean(audio)));
    const hasFile = await recording.hasFile;
    return {
      playback: hasFile || findClip(recording, occurrence) ? "" : describeMissingAudio("clip of this occurrence"),
      context: hasFile ? "" : describeMissingAudio("context of this occurrence"),
    };
  },

  async playInterval(occurrence, interval, signal, onStart) {
    const clip = findClip(occurrence.recording, interval);
    if (clip) return player.playClip(await decodeClip(clip), interval, signal, onStart);
    const audio = await openFile(occurrence.recording.link);
    if (!audio)
      throw new Error(describeMissingAudio(`${interval === occurrence ? "clip" : "context"} of this occurrence`));
    await playFile(audio, interval, signal, onStart).finally(() => closeFile(audio));
  },
});

for (const source of document.querySelectorAll('script[type="image/jpeg"]')) {
  const widths = source.dataset.widths.split(" ").map(Number);
  let nextLeft = 0;
  source.dataset.rows.split(" ").forEach((row, index) => {
    const [occurrence, left, width] = [listedOccurrences[row], nextLeft, widths[index]];
    nextLeft += width;
    occurrence.drawThumbnail = async (canvas, view) => {
      const sheet = await createImageBitmap(new Blob([decodeBase64(source)]));
      const scale = canvas.width / (view.end - view.start);
      const target = [
        scale * (occurrence.start - view.start),
        0,
        scale * (occurrence.end - occurrence.start),
        canvas.height,
      ];
      canvas.getContext("2d").drawImage(sheet, left, 0, width, sheet.height, ...target);
    };
  });
}
