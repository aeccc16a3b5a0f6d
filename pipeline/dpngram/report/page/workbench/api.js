// Requests to the review server, and the backend that they implement.

import { backend, convertToRows, getContextInterval, pageData, parseOccurrences } from "../common/backend.js";
import { createPromiseCache, player } from "../common/player.js";

const AUDIO_CACHE_SIZE = 200; // intervals
const MAX_AUDIO_REQUESTS = 3; // of a browser's six connections, so that audio cannot delay a save
const TOKEN = new URLSearchParams(location.search).get("token");

/** Send `body`, and return the response. An error has the response's `status`, or none if there was no response. */
export async function sendRequest(name, body, signal) {
  const options = { method: "POST", headers: { Authorization: `Bearer ${TOKEN}` }, body, signal };
  const response = await fetch(`api/${name}`, options).catch(() => {
    throw new Error("The review server does not respond.");
  });
  if (response.ok) return response;
  const message =
    response.status === 403 ? "The review server was restarted: open its new address." : await response.text();
  throw Object.assign(new Error(message), { status: response.status });
}

export const callServer = async (name, parameters = {}, signal = undefined) =>
  (await sendRequest(name, JSON.stringify(parameters), signal)).json();

const waitingAudioRequests = []; // the newest is sent first
let audioRequestCount = 0;

const fetchAudio = createPromiseCache(AUDIO_CACHE_SIZE, async (body, origin, isUrgent) => {
  if (audioRequestCount >= MAX_AUDIO_REQUESTS && !isUrgent)
    await new Promise((resolve) => waitingAudioRequests.push(resolve));
  audioRequestCount++;
  try {
    const response = await sendRequest("audio", body);
    const scale = Number(response.headers.get("X-Sample-Scale"));
    return {
      origin,
      samples: Float32Array.from(new Int16Array(await response.arrayBuffer()), (sample) => sample * scale),
    };
  } finally {
    audioRequestCount--;
    waitingAudioRequests.pop()?.();
  }
});

/** Return a clip of `recording` that covers `interval`. */
export function loadInterval(recording, interval, isUrgent = true) {
  const [start, end] = [Math.floor(interval.start * pageData.frameRate), Math.ceil(interval.end * pageData.frameRate)];
  return fetchAudio(JSON.stringify({ recording: recording.name, start, end }), start / pageData.frameRate, isUrgent);
}

const fetchRecordings = createPromiseCache(1, async () => convertToRows(await callServer("recordings")));

Object.assign(backend, {
  loadOccurrences: async ({ number }) => parseOccurrences(await callServer("occurrences", { term: number })),
  loadRecordings: () => fetchRecordings(),
  findTermNumbers: (recordings) => callServer("term-numbers", { recordings: recordings.map(({ name }) => name) }),
  findOccurrence: ({ term }) => ({ term }),
  loadClip: (occurrence) => loadInterval(occurrence.recording, getContextInterval(occurrence), false),
  checkAudio: async () => ({ playback: "", context: "" }),
  async playInterval(occurrence, interval, signal, onStart) {
    await player.playClip(
      await loadInterval(occurrence.recording, getContextInterval(occurrence)),
      interval,
      signal,
      onStart,
    );
  },
});
