"""Intervals of many recordings on one time axis, and overlap queries on it.

A position on the axis sorts like the pair (recording index, time), so one sort or binary search serves a whole
corpus, and intervals of different recordings never overlap. All intervals are half-open.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dpngram.arrays.indexing import expand_ranges

Positions = NDArray[Any]  # from `compute_positions`, or the plain times of one recording
Indices = NDArray[np.intp]


def compute_positions(recording_indices: ArrayLike, times: ArrayLike) -> Positions:
    """Return the axis position of each time. The arguments broadcast, so `times` may be `[start, end]`.

    Integer times (frames, below 2**31) give int64 positions. Float times (seconds) give complex positions,
    whose real part is the recording index and whose imaginary part is the time, so no precision is lost.
    """
    indices, times = np.asarray(recording_indices, np.int64), np.asarray(times)
    return np.asarray(
        (indices << 32) + times if times.dtype.kind == "i" else indices + 1j * times.astype(float)
    )


def find_overlap_ranges(
    starts: Positions, ends: Positions, query_starts: Positions, query_ends: Positions
) -> tuple[Indices, Indices]:
    """Return, for each query, the smallest index range `first:last` that has every interval that it overlaps.

    The intervals must be sorted by start. If none is nested in another, the query overlaps all of the range.
    """
    first = np.searchsorted(np.maximum.accumulate(ends), query_starts, "right")
    return first, np.maximum(first, np.searchsorted(starts, query_ends))


def find_overlapping_pairs(
    starts: Positions, ends: Positions, query_starts: Positions, query_ends: Positions
) -> tuple[Indices, Indices]:
    """Return the query index and interval index of each overlapping pair, by query and then by interval start.

    The intervals may be in any order.
    """
    order = np.argsort(starts, kind="stable")
    queries, ranks = expand_ranges(*find_overlap_ranges(starts[order], ends[order], query_starts, query_ends))
    indices = order[ranks]
    is_overlapping = ends[indices] > query_starts[queries]
    return queries[is_overlapping], indices[is_overlapping]


def is_contained(
    starts: Positions, ends: Positions, query_starts: Positions, query_ends: Positions
) -> NDArray[np.bool_]:
    """Return whether each query lies wholly inside one of the intervals, which may be in any order."""
    order = np.argsort(starts)
    max_ends = np.maximum.accumulate(np.append(-1, ends[order]))
    return np.asarray(max_ends[np.searchsorted(starts[order], query_starts, "right")] >= query_ends)


def compute_overlap(
    start: ArrayLike, end: ArrayLike, other_start: ArrayLike, other_end: ArrayLike
) -> NDArray[Any]:
    """Return the elementwise length of the intersection of two intervals, or minus the gap between them.

    The arguments are times in one recording, or integer positions.
    """
    return np.asarray(np.minimum(end, other_end) - np.maximum(start, other_start))


def compute_iou(
    start: ArrayLike, end: ArrayLike, other_start: ArrayLike, other_end: ArrayLike
) -> NDArray[np.float64]:
    """Return the elementwise intersection over union of two intervals, of which one must be non-empty."""
    intersection = np.maximum(compute_overlap(start, end, other_start, other_end), 0)
    return np.asarray(intersection / (np.maximum(end, other_end) - np.minimum(start, other_start)))


def compute_union_length(starts: NDArray[Any], ends: NDArray[Any]) -> Any:
    """Return the length of the union of intervals in any order: times in one recording, or integer positions."""
    order = np.lexsort((ends, starts))
    starts, ends = starts[order], ends[order]
    previous_ends = np.maximum.accumulate(np.append(starts[:1], ends))[:-1]
    return (ends - np.maximum(starts, previous_ends)).clip(0).sum()


def index_intervals_by_frame(ends: NDArray[np.int64], frame_count: int) -> NDArray[np.int32]:
    """Return, for each frame, the index of the first interval that ends after it. `ends` are in order of start."""
    return np.bincount(np.maximum.accumulate(ends), minlength=frame_count).cumsum(dtype=np.int32)


def find_best_matches(
    starts: Positions, ends: Positions, query_starts: Positions, query_ends: Positions, *, min_iou: float
) -> Indices:
    """Return for each query the index of the interval with the highest IoU, or -1 if none reaches `min_iou`.

    A tie goes to the interval that starts first.
    """
    queries, indices = find_overlapping_pairs(starts, ends, query_starts, query_ends)
    bounds = starts[indices], ends[indices], query_starts[queries], query_ends[queries]
    ious = compute_iou(*(bound.imag if np.iscomplexobj(bound) else bound for bound in bounds))
    order = np.lexsort((-ious, queries))
    order = order[ious[order] >= min_iou]
    matched_queries, best_pairs = np.unique(queries[order], return_index=True)
    best_indices = np.full(len(query_starts), -1)
    best_indices[matched_queries] = indices[order[best_pairs]]
    return best_indices
