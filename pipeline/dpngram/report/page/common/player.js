// Sample-accurate playback through Web Audio. One playback runs at a time.

export const SAMPLE_RATE = 16000;
const FADE_SAMPLES = 80; // prevents clicks at the boundaries
const PEAK_LEVEL = 0.7;

export const computePeak = (samples) => samples.reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 0);

/** Return the samples of `clip` from `start` to `end`, zero-padded outside it. */
export function sliceClip({ origin, samples }, { start, end }) {
  const first = Math.round((start - origin) * SAMPLE_RATE);
  const slice = new Float32Array(Math.max(1, Math.round((end - start) * SAMPLE_RATE)));
  const covered = samples.subarray(Math.max(0, first), Math.max(0, first + slice.length));
  slice.set(covered, Math.min(slice.length, Math.max(0, -first)));
  return slice;
}

/** Resolve after `seconds`, or when `signal` aborts. */
export const waitSeconds = (seconds, signal) =>
  new Promise((resolve) => {
    setTimeout(resolve, 1000 * seconds);
    signal.addEventListener("abort", resolve);
  });

/** Return a function that caches the promises of `load` for the last `size` keys. Rejections are not cached. */
export function createPromiseCache(size, load) {
  const cache = new Map();
  return (key, ...rest) => {
    const promise = cache.get(key) ?? load(key, ...rest);
    promise.catch(() => cache.delete(key));
    cache.delete(key);
    cache.set(key, promise);
    if (cache.size > size) cache.delete(cache.keys().next().value);
    return promise;
  };
}

export const player = {
  output: null,
  abortController: new AbortController(),

  stop() {
    this.abortController.abort();
  },

  /** Stop the current playback, and return the AbortSignal of a new one. */
  beginPlayback() {
    this.stop();
    this.output ??= new AudioContext();
    this.abortController = new AbortController();
    return this.abortController.signal;
  },

  /** Start `samples`, scaled from `peak` to a fixed level, at the time `when` of the output's clock. */
  scheduleSamples(samples, peak, signal, when = 0) {
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: SAMPLE_RATE });
    buffer.getChannelData(0).set(samples.map((sample) => (sample * PEAK_LEVEL) / (peak || 1)));
    const node = new AudioBufferSourceNode(this.output, { buffer });
    node.connect(this.output.destination);
    node.start(when);
    signal.addEventListener("abort", () => node.stop());
  },

  async playClip(clip, interval, signal, onStart) {
    if (signal.aborted) return;
    const samples = sliceClip(clip, interval).map(
      (sample, offset, { length }) => sample * Math.min(1, Math.min(offset, length - 1 - offset) / FADE_SAMPLES),
    );
    this.scheduleSamples(samples, computePeak(samples), signal);
    onStart(interval);
    await waitSeconds(interval.end - interval.start, signal);
  },
};
