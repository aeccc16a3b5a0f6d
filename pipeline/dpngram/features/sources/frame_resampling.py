"""Windows of audio for an encoder, and resampling of a model's states to wide frames."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.indexing import find_run_bounds
from dpngram.arrays.time_units import FRAME_RATE, convert_to_frames
from dpngram.features.feature_block import WIDE_STEP
from dpngram.features.vectors import Vectors
from dpngram.segments.blocks import PART_FRAMES
from dpngram.voice_activity.segmentation import Spans

CONTEXT_FRAMES = convert_to_frames(0.2)  # of audio on each side of a window's segments
MAX_PAUSE_FRAMES = convert_to_frames(1)  # a longer pause ends a window, and is not encoded


def split_into_windows(spans: Spans, max_frames: int) -> Iterator[tuple[Spans, float, float]]:
    """Yield the groups of `spans` that are encoded together, with the start and end of their audio in seconds."""
    first = 0
    for last in range(1, len(spans) + 1):
        if (
            last == len(spans)
            or spans[last, 0] - spans[last - 1, 1] > MAX_PAUSE_FRAMES
            or spans[last, 1] - spans[first, 0] > max_frames
        ):
            start, end = (
                max(int(spans[first, 0]) - CONTEXT_FRAMES, 0),
                int(spans[last - 1, 1]) + CONTEXT_FRAMES,
            )
            yield spans[first:last], start / FRAME_RATE, end / FRAME_RATE
            first = last


def compute_taps(
    state_count: int, rate: float, start_time: float, spans: Spans, smoothing: float
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Return the rows and weights `[n, taps]` that average states over `smoothing` seconds around each wide frame.

    The states begin at `start_time` seconds, and there are `rate` a second. The wide frames are those of `spans`.
    """
    centres = np.concatenate([np.arange(start, end, WIDE_STEP) for start, end in spans.tolist()])
    centres = ((centres[:, None] + WIDE_STEP / 2) / FRAME_RATE - start_time) * rate
    radius = max(smoothing * rate, 1) / 2
    rows = np.floor(centres - radius) + np.arange(int(2 * radius) + 2)
    overlaps = np.maximum(np.minimum(rows + 1, centres + radius) - np.maximum(rows, centres - radius), 0)
    return np.clip(rows.astype(np.intp), 0, state_count - 1), (overlaps / (2 * radius)).astype(np.float32)


def apply_taps(
    states: NDArray[np.floating], rows: NDArray[np.integer], weights: NDArray[np.float32]
) -> Vectors:
    """Return the sum of each row of `rows` of `states`, with `weights`. A weight under 1e-6 is rounding error."""
    total = np.zeros((len(rows), states.shape[1]), np.float32)
    for tap_rows, tap_weights in zip(rows.T, (weights * (weights > 1e-6)).T, strict=True):
        if tap_weights.any():
            total += tap_weights[:, None] * states[tap_rows]
    return total


def resample_states(
    states: NDArray[np.floating], rate: float, start_time: float, spans: Spans, smoothing: float
) -> Vectors:
    """Return the vector of each wide frame of `spans`, as `compute_taps` defines it."""
    return apply_taps(states, *compute_taps(len(states), rate, start_time, spans, smoothing))


def split_into_parts(spans: Spans) -> list[Spans]:
    return np.split(spans, find_run_bounds(spans[:, 0] // PART_FRAMES)[1:-1]) if len(spans) else []


def split_by_segment(parts: list[Vectors], spans: Spans) -> list[Vectors]:
    """Return the vectors of each of `spans`, given those of each of their parts."""
    ends = np.cumsum(-((spans[:, 0] - spans[:, 1]) // WIDE_STEP))
    return np.split(np.concatenate(parts), ends[:-1]) if parts else []
