"""The loudness contours of recordings, and the troughs, pauses and speech intervals that they show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dpngram.arrays.filters import compute_moving_max
from dpngram.arrays.indexing import find_local_maxima
from dpngram.arrays.tables import Arrays, Float32, Int32, Int64
from dpngram.arrays.time_units import convert_to_frames
from dpngram.filterbank.spectra import STEPS_PER_DB, Spectra
from dpngram.voice_activity.segmentation import Spans, compute_envelope

LEVEL_BANDS = slice(2, 34)
RECORDING_GAP = 16  # frames; more than a cut moves from its trough
SMOOTHING_SIGMA = 1.8  # frames
PEAK_RADIUS = convert_to_frames(1.5)  # within which the maximum of the envelope is the reference level

MIN_TROUGH_DEPTH_DB = 0.5
TROUGH_RADIUS = convert_to_frames(0.15)  # within which a trough's depth is measured

MIN_PAUSE_ATTENUATION_DB = 30
MIN_PAUSE_LENGTH = convert_to_frames(0.06)
PAUSE_MARGIN = convert_to_frames(0.02)  # at each end of a pause, which stays with the adjacent word

SEGMENT_PADDING = convert_to_frames(0.02)
MAX_DECAY_LENGTH = convert_to_frames(0.4)
DECAY_THRESHOLD_DB = 12  # above the minimum level that follows a segment


@dataclass(frozen=True, eq=False)
class Loudness(Arrays):
    """The loudness contours of recordings in dB per frame, on one time axis.

    Calls would cost more than the work itself if short recordings were transcribed one by one. A gap of
    `RECORDING_GAP` frames follows each recording, so that none affects another.
    """

    level: Float32  # the smoothed mean of the log-mel bands; -inf in a gap
    attenuation: Float32  # of the envelope, below its maximum within `PEAK_RADIUS`; 0 in a gap
    spans: Int64  # [recordings, 2]

    @classmethod
    def from_spectra(cls, recordings: Sequence[Spectra]) -> Self:
        lengths = np.array([len(spectra) for spectra in recordings])
        ends = np.cumsum(lengths + RECORDING_GAP) - RECORDING_GAP
        level = np.full(ends[-1] + RECORDING_GAP, -np.inf, np.float32)
        loudness = cls(level, np.zeros_like(level), np.column_stack([ends - lengths, ends]))
        for spectra, (start, end) in zip(recordings, loudness.spans.tolist(), strict=True):
            means = spectra[:, LEVEL_BANDS].mean(axis=1, dtype=np.float32) / STEPS_PER_DB
            gaussian_filter1d(means, SMOOTHING_SIGMA, output=level[start:end])
            envelope = compute_envelope(spectra)
            loudness.attenuation[start:end] = compute_moving_max(envelope, PEAK_RADIUS) - envelope
        return loudness

    def find_recordings(self, times: Int32 | Int64) -> Int64:
        """Return the index of the recording that has each of `times`."""
        return np.searchsorted(self.spans[:, 0], times, "right") - 1


def find_troughs(level: Float32) -> tuple[Int64, Float32]:
    """Return the frame index of each local minimum of `level`, and its depth (topographic prominence) in dB."""
    times = find_local_maxima(-level)
    times = times[np.isfinite(level[times])]
    # On each side, the height is the highest level before one that is under the trough.
    offsets = np.arange(TROUGH_RADIUS + 1)[:, None, None] * np.array([[-1], [1]])
    heights = level.take(times + offsets, mode="clip") - level[times]
    depths = (heights.clip(0) * np.logical_and.accumulate(heights >= 0)).max(axis=0).min(axis=0)
    return times[depths >= MIN_TROUGH_DEPTH_DB], depths[depths >= MIN_TROUGH_DEPTH_DB]


def expand_to_pauses(times: Int64, attenuation: Float32) -> tuple[Int64, Int64]:
    """Return the start and end of the pause around each of `times`. Outside a pause, both equal the time."""
    is_silent = attenuation > MIN_PAUSE_ATTENUATION_DB
    pauses = np.flatnonzero(np.diff(is_silent, prepend=False, append=False)).reshape(-1, 2)
    pauses = np.vstack([(0, 0), pauses[pauses[:, 1] - pauses[:, 0] >= MIN_PAUSE_LENGTH]])
    preceding = pauses[np.searchsorted(pauses[:, 0], times, "right") - 1]
    start, end = preceding[:, 0] + PAUSE_MARGIN, preceding[:, 1] - PAUSE_MARGIN
    is_in_pause = (start <= times) & (times <= end)
    return np.where(is_in_pause, start, times), np.where(is_in_pause, end, times)


def adjust_segments(segments: Spans, loudness: Loudness, end_limits: Int32 | None) -> Spans:
    """Return `segments` without the padding that borders silence, and extended until the level has decayed.

    Reverberation can mask a weak final syllable. No segment is extended past its frame in `end_limits`.
    """
    starts, ends = segments.T
    first, last = loudness.spans[loudness.find_recordings(starts)].T
    previous_ends, next_starts = (
        np.maximum(np.append(0, ends[:-1]), first),
        np.minimum(np.append(starts[1:], last[-1]), last),
    )
    trims = np.minimum(SEGMENT_PADDING, (ends - starts) // 4)
    starts, ends = starts + trims * (starts > previous_ends), ends - trims * (ends < next_starts)
    rows = np.flatnonzero(ends < next_starts)
    decays = loudness.level[
        np.minimum(ends[rows, None] + np.arange(MAX_DECAY_LENGTH), next_starts[rows, None] - 1)
    ]
    ends[rows] += (decays <= decays.min(axis=1, keepdims=True) + DECAY_THRESHOLD_DB).argmax(axis=1)
    return np.column_stack([starts, ends if end_limits is None else np.minimum(ends, end_limits)])
