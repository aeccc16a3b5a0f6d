// Continuous playback of the timeline's recording, fetched a few seconds at a time.

import { getElement } from "../common/elements.js";
import { formatPosition } from "../common/formatting.js";
import { computePeak, player, sliceClip, waitSeconds } from "../common/player.js";
import { loadInterval } from "./api.js";
import { timeline } from "./timeline.js";

const CHUNK_SECONDS = 10;
const MIN_PEAK = 0.02; // limits the gain, so that a leading silence is not played as loud noise

let playback = null; // the current one: its `signal`, and `getTime` once it is audible

function followPlayback({ signal, getTime }, shouldScroll) {
  const playhead = getElement("timeline-playhead");
  const update = () => {
    playhead.hidden = signal.aborted;
    if (signal.aborted) return;
    if (shouldScroll && getTime() > timeline.view.end && timeline.view.end < timeline.recording.seconds - 0.01)
      timeline.showWindow(getTime());
    playhead.style.left = formatPosition(timeline.view, getTime());
    requestAnimationFrame(update);
  };
  update();
}

/** Play from `start` to `end`, or else to the end of the recording. */
export async function playRecording(start, end = null) {
  const [signal, { recording }] = [player.beginPlayback(), timeline];
  const [current, last] = [(playback = { signal, isOpenEnded: end === null }), end ?? recording.seconds];
  const caption = getElement("play-recording").firstChild;
  caption.textContent = "Stop";
  signal.addEventListener("abort", () => (caption.textContent = "Play"));
  let [peak, clockOffset] = [MIN_PEAK, null]; // the offset is the output's time at time 0 of the recording
  try {
    for (let first = start; first < last && !signal.aborted; first += CHUNK_SECONDS) {
      const chunk = { start: first, end: Math.min(first + CHUNK_SECONDS, last) };
      const samples = sliceClip(await loadInterval(recording, chunk), chunk);
      if (signal.aborted) return;
      peak = Math.max(peak, computePeak(samples));
      // A chunk that arrives late delays the rest.
      clockOffset = Math.max(clockOffset ?? -Infinity, player.output.currentTime + 0.02 - first);
      player.scheduleSamples(samples, peak, signal, clockOffset + first);
      if (!current.getTime) {
        current.getTime = () => Math.max(start, player.output.currentTime - clockOffset);
        followPlayback(current, current.isOpenEnded);
      }
      await waitSeconds(chunk.end - current.getTime() - (chunk.end < last ? CHUNK_SECONDS / 2 : -0.2), signal);
    }
  } finally {
    if (!signal.aborted) player.stop();
  }
}

/** Stop continuous playback and put the cursor where it stopped. Otherwise play the selection, or on from the cursor. */
export function togglePlayback(playsOn = false) {
  const { start, end } = timeline.selection;
  if (playback?.signal.aborted !== false) return playRecording(start, end > start && !playsOn ? end : null);
  const time = Number((playback.getTime?.() ?? start).toFixed(2));
  player.stop();
  if (playback.isOpenEnded) timeline.select({ start: time, end: time });
}
