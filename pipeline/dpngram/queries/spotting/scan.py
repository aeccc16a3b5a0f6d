"""The short list: a scan of all coarse frames with a template that is pooled into slots and stretched linearly."""

import numpy as np

from dpngram.arrays.filters import compute_moving_max
from dpngram.arrays.intervals import is_contained
from dpngram.arrays.tables import Int8, Int64
from dpngram.queries.spotting.index import CHUNK_ROWS, COARSE_STEP, COARSE_WIDTH, SpotIndex

MAX_SLOT_COUNT = 10
STRETCH_FACTORS = (0.75, 1, 1.3)


def find_peaks(index: SpotIndex, template: Int8, excluded: Int64, count: int) -> Int64:
    """Return the midpoint rows of the `count` best matches of `template`, outside the `excluded` intervals."""
    length, coarse_count = len(template) / COARSE_STEP, index.row_count // COARSE_STEP
    slot_count = int(np.clip(length, 2, MAX_SLOT_COUNT))
    slots = np.array(
        [part.mean(axis=0) for part in np.array_split(template[:, :COARSE_WIDTH], slot_count)], np.float32
    )
    slot_centres = ((np.arange(slot_count) + 0.5) / slot_count - 0.5) * length
    offsets = np.floor(np.outer(STRETCH_FACTORS, slot_centres)).astype(int)
    margin = int(np.abs(offsets).max())

    peaks, peak_scores = np.empty(0, np.int64), np.empty(0, np.float32)
    for start in range(0, coarse_count, CHUNK_ROWS):
        end = min(start + CHUNK_ROWS, coarse_count)
        first, last = max(start - margin, 0), min(end + margin, coarse_count)
        frames, _ = index.coarse_frames.read_intervals(np.array([[first, last]]))
        padding = first - start + margin, end + margin - last
        products = np.pad(slots @ frames.T.astype(np.float32), ((0, 0), padding))
        scores = np.max(
            [
                sum(row[offset : offset + end - start] for row, offset in zip(products, shifts, strict=True))
                for shifts in offsets + margin
            ],
            axis=0,
        )
        is_peak = scores == compute_moving_max(scores, int(length) | 1)
        indices = np.flatnonzero(is_peak & (scores > (peak_scores[-1] if len(peaks) == count else 0)))
        rows = (indices + start) * COARSE_STEP
        is_new = ~is_contained(excluded[:, 0], excluded[:, 1], rows, rows + 1)
        peaks, peak_scores = np.r_[peaks, rows[is_new]], np.r_[peak_scores, scores[indices[is_new]]]
        best = np.argsort(-peak_scores, kind="stable")[:count]
        peaks, peak_scores = peaks[best], peak_scores[best]
    return peaks
