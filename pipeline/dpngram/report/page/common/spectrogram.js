// Wide-band spectrograms.

import { SAMPLE_RATE, sliceClip } from "./player.js";

const FFT_SIZE = 256;
const WINDOW_LENGTH = 112; // samples: 7 ms shows formants and not harmonics
const MAX_FREQUENCY = 6000; // Hz
const BIN_COUNT = (MAX_FREQUENCY / SAMPLE_RATE) * FFT_SIZE;
const DYNAMIC_RANGE_DB = 55; // from white to black

const COSINES = Float32Array.from({ length: FFT_SIZE / 2 }, (_, k) => Math.cos((2 * Math.PI * k) / FFT_SIZE));
const SINES = Float32Array.from({ length: FFT_SIZE / 2 }, (_, k) => -Math.sin((2 * Math.PI * k) / FFT_SIZE));
const HANN_WINDOW = Float32Array.from(
  { length: WINDOW_LENGTH },
  (_, n) => Math.sin((Math.PI * (n + 0.5)) / WINDOW_LENGTH) ** 2,
);
const BIT_REVERSED_INDICES = Uint8Array.from({ length: FFT_SIZE }, (_, n) =>
  parseInt([...n.toString(2).padStart(Math.log2(FFT_SIZE), "0")].reverse().join(""), 2),
);

/** Compute the FFT in place. The input must be in bit-reversed order. */
function computeFft(real, imaginary) {
  for (let half = 1; half < FFT_SIZE; half *= 2) {
    for (let a = 0; a < FFT_SIZE; a++) {
      if (a & half) continue;
      const b = a + half;
      const k = ((a & (half - 1)) * FFT_SIZE) / (2 * half);
      const x = real[b] * COSINES[k] - imaginary[b] * SINES[k];
      const y = real[b] * SINES[k] + imaginary[b] * COSINES[k];
      real[b] = real[a] - x;
      imaginary[b] = imaginary[a] - y;
      real[a] += x;
      imaginary[a] += y;
    }
  }
}

/** Return levels in dB, `[BIN_COUNT, columnCount]`, with the highest frequency in row 0. */
function computeSpectrogram(samples, columnCount) {
  const levels = new Float32Array(BIN_COUNT * columnCount);
  const [real, imaginary] = [new Float32Array(FFT_SIZE), new Float32Array(FFT_SIZE)];
  for (let column = 0; column < columnCount; column++) {
    const first = Math.round(((column + 0.5) / columnCount) * samples.length - WINDOW_LENGTH / 2);
    real.fill(0);
    imaginary.fill(0);
    for (let n = Math.max(0, 1 - first); n < Math.min(WINDOW_LENGTH, samples.length - first); n++) {
      real[BIT_REVERSED_INDICES[n]] = (samples[first + n] - 0.97 * samples[first + n - 1]) * HANN_WINDOW[n];
    }
    computeFft(real, imaginary);
    for (let bin = 0; bin < BIN_COUNT; bin++) {
      levels[(BIN_COUNT - 1 - bin) * columnCount + column] =
        10 * Math.log10(real[bin] ** 2 + imaginary[bin] ** 2 + 1e-20);
    }
  }
  return levels;
}

/** Draw the interval `view` of `clip` on `canvas`. The highest level in the interval `focus` is black. */
export function drawSpectrogram(canvas, columnCount, clip, view, focus = view) {
  const canvasContext = Object.assign(canvas, { width: columnCount, height: BIN_COUNT }).getContext("2d");
  const convertToColumn = (time) => ((time - view.start) / (view.end - view.start)) * columnCount;
  const [left, right] = [convertToColumn(focus.start), convertToColumn(focus.end)];
  const levels = computeSpectrogram(sliceClip(clip, view), columnCount);
  const isInFocus = (offset) => left <= offset % columnCount && offset % columnCount <= right;
  const peak = levels.reduce(
    (maximum, level, offset) => (level > maximum && isInFocus(offset) ? level : maximum),
    -100,
  );
  const image = canvasContext.createImageData(columnCount, BIN_COUNT);
  levels.forEach((level, offset) => (image.data[4 * offset + 3] = 255 * (1 - (peak - level) / DYNAMIC_RANGE_DB)));
  canvasContext.putImageData(image, 0, 0);
}
