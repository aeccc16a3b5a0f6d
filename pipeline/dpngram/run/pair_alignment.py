"""The frame alignment of pairs of intervals, by dynamic time warping (DTW) from end to end."""

from typing import Any, NamedTuple

import numpy as np

from dpngram.arrays.tables import Float32, Int8, Int32, Int64
from dpngram.errors import DpngramError
from dpngram.run import Run
from dpngram.run.array_loading import get_frame_norm, load_frames, split_features
from dpngram.run.interval_batch import IntervalBatch
from dpngram_kernels.jit import jit_compile
from dpngram_kernels.wide_frames import compute_dot_product

MAX_SECONDS = 60  # of each side, since time and memory are quadratic
SIDE_COLUMNS = ("a_recording", "a_start", "a_end"), ("b_recording", "b_start", "b_end")


class PairAlignment(NamedTuple):
    a: Float32  # [n, dimensions], as `load_features` returns it
    b: Float32  # [m, dimensions]
    path: Int32  # [steps, 2]: rows of `a` and `b`, from (0, 0) to (n - 1, m - 1)


def align_pairs(run: Run, pairs: Any) -> list[PairAlignment]:
    """Return the features of both sides of each of `pairs`, and the path with the least sum of cosine distances.

    `pairs` is rows of `run.pairs()`, or any table or data frame with its first six columns.
    """
    if missing := [name for names in SIDE_COLUMNS for name in names if not hasattr(pairs, name)]:
        raise DpngramError(
            f"pairs must be a table like `run.pairs()`, but {type(pairs).__name__} lacks {missing}"
        )
    batch = IntervalBatch.concatenate(
        IntervalBatch.from_arguments(run, *(getattr(pairs, name) for name in names)) for names in SIDE_COLUMNS
    )
    for recording, start, end in batch[batch.end - batch.start > MAX_SECONDS][:1].rows():
        raise DpngramError(
            f"cannot align {start:g}-{end:g} s of {run.recordings.name[recording]!r}: the limit is {MAX_SECONDS} s"
        )
    frames, bounds = load_frames(run, batch)
    a, b = np.split(np.c_[bounds[:-1], bounds[1:]], 2)
    path_bounds = np.r_[0, np.cumsum(np.diff(a) + np.diff(b))]
    steps, path_starts = np.empty((path_bounds[-1], 2), np.int32), np.empty(len(a), np.int64)
    costs = np.empty((np.diff(a).max(initial=0) + 1, np.diff(b).max(initial=0) + 1), np.int32)
    _trace_paths(frames, get_frame_norm(frames) ** 2, a, b, costs, path_bounds[1:], steps, path_starts)
    features = split_features(frames, bounds)
    paths = (
        steps[start:end] for start, end in zip(path_starts.tolist(), path_bounds[1:].tolist(), strict=True)
    )
    return [*map(PairAlignment, features[: len(a)], features[len(a) :], paths)]


@jit_compile
def _trace_paths(
    frames: Int8,
    max_product: int,
    a: Int64,
    b: Int64,
    costs: Int32,
    path_ends: Int64,
    steps: Int32,
    path_starts: Int64,
) -> None:
    """Write each pair's path to the rows of `steps` that end at its `path_ends`, and its first row to `path_starts`."""
    for pair in range(len(a)):
        height, width = a[pair, 1] - a[pair, 0], b[pair, 1] - b[pair, 0]
        costs[0, : width + 1] = costs[: height + 1, 0] = 2**30
        costs[0, 0] = 0
        for i in range(height):
            for j in range(width):
                distance = max_product - compute_dot_product(frames[a[pair, 0] + i], frames[b[pair, 0] + j])
                costs[i + 1, j + 1] = max(distance, 0) + min(costs[i, j], costs[i, j + 1], costs[i + 1, j])
        i, j, row = height, width, path_ends[pair]
        while i:
            row -= 1
            steps[row, 0], steps[row, 1] = i - 1, j - 1
            if costs[i - 1, j - 1] <= min(costs[i - 1, j], costs[i, j - 1]):
                i, j = i - 1, j - 1
            elif costs[i - 1, j] <= costs[i, j - 1]:
                i -= 1
            else:
                j -= 1
        path_starts[pair] = row
