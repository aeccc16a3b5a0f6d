"""The reference kernel: a direct, slow implementation of DP-Ngram that defines the other kernels' results."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.interface import (
    COARSE_CAP,
    COARSE_SCALE,
    COARSE_WIDTH,
    QUANTIZATION_SCALE,
    WINDOW_GRID,
    WINDOW_LEAD,
    Batch,
    Paths,
    Scoring,
    Spans,
    convert_pairs_to_windows,
)

Frames = NDArray[np.int8]
Matrix = NDArray[np.float32]


def compute_distance_minus_threshold(u: Frames, v: Frames) -> NDArray[np.int32]:
    """Return (d - θ) · `QUANTIZATION_SCALE`² for every frame of `u` against every frame of `v`."""
    a, b = u.astype(np.int32), v.astype(np.int32)
    return a[:, :-1] @ b[:, :-1].T - np.outer(a[:, -1], b[:, -1])


def compute_quality(
    u: Frames, v: Frames, scoring: Scoring, is_self_pair: bool = False
) -> tuple[Matrix, Matrix]:
    """Return the quality Q, and G, the quality after a gap step from each cell. Row and column 0 are zero."""
    gain, intercept, slope = scoring.get_coefficients()
    excess = np.pad(compute_distance_minus_threshold(u, v), ((1, 0), (1, 0))).astype(np.float32)
    step, gap_factor = gain * excess, np.clip(intercept + slope * excess, 0, 1)
    q, g = np.zeros_like(excess), np.zeros_like(excess)
    for i in range(1, len(u) + 1):
        for j in range(i + scoring.min_frames if is_self_pair else 1, len(v) + 1):
            q[i, j] = max(0, q[i - 1, j - 1] + step[i, j], g[i - 1, j], g[i, j - 1])
            g[i, j] = q[i, j] * gap_factor[i, j]
    return q, g


def trace_pair(
    u: Frames, v: Frames, scoring: Scoring, is_self_pair: bool = False
) -> Iterator[tuple[list[tuple[int, int]], np.float32]]:
    """Yield each accepted path as its ordered cells (frame of `u`, frame of `v`) and its score."""
    q, g = compute_quality(u, v, scoring, is_self_pair)
    step = scoring.get_coefficients()[0] * compute_distance_minus_threshold(u, v).astype(np.float32)
    is_masked = np.zeros(q.shape, bool)
    threshold = np.float32(scoring.threshold)

    def get_predecessor(i: int, j: int) -> tuple[int, int]:
        if q[i, j] == q[i - 1, j - 1] + step[i - 1, j - 1]:
            return i - 1, j - 1
        return (i - 1, j) if q[i, j] == g[i - 1, j] else (i, j - 1)

    for _ in range(scoring.max_traces):
        end = divmod(int(np.where(is_masked, 0, q).argmax()), q.shape[1])
        if is_masked[end] or q[end] < threshold:
            return
        floor = np.float32(scoring.cutoff) * q[end]
        path = [end]
        while q[predecessor := get_predecessor(*path[-1])] > floor and not is_masked[predecessor]:
            path.append(predecessor)
        score = q[end] - q[predecessor] if q[predecessor] > floor else q[end]
        (top, left), (bottom, right) = path[-1], end
        is_masked[top : bottom + 1, left : right + 1] = True
        is_long_enough = min(bottom - top, right - left) + 1 >= scoring.min_frames
        if is_long_enough and score >= threshold and not (is_self_pair and left <= bottom):
            yield [(i - 1, j - 1) for i, j in reversed(path)], score


def screen_pairs(rows: Batch, columns: Batch | None, scoring: Scoring) -> NDArray[np.int32]:
    """Return the pairs `[n, 2]` that the exhaustive search traces. Other kernels may add false positives."""
    column_batch = rows if columns is None else columns

    def is_candidate(i: int, j: int) -> bool:
        if columns is None and i >= j:
            return i == j
        return bool(
            compute_quality(rows[i], column_batch[j], scoring)[0].max() >= np.float32(scoring.threshold)
        )

    pairs = [(i, j) for i in range(len(rows)) for j in range(len(column_batch)) if is_candidate(i, j)]
    return np.array(pairs, np.int32).reshape(-1, 2)


def pool_frames(frames: Frames) -> Frames:
    """Return a coarse frame for every two of a segment's `frames`. An unpaired last frame counts twice."""
    coarse = np.empty(((len(frames) + 1) // 2, COARSE_WIDTH), np.int8)
    for i in range(len(coarse)):
        total = frames[2 * i].astype(np.int64) + frames[min(2 * i + 1, len(frames) - 1)]
        features = total[: COARSE_WIDTH - 1]
        norm = math.isqrt(features @ features) + 1
        coarse[i, :-1] = (2 * COARSE_SCALE * features + norm) // (2 * norm)
        coarse[i, -1] = (COARSE_SCALE * total[-1] + QUANTIZATION_SCALE) // (2 * QUANTIZATION_SCALE)
    return coarse


def compute_coarse_quality(u: Frames, v: Frames) -> NDArray[np.int32]:
    """Return the quality of the coarse frames `u` against `v`. Its recurrence has no gap steps."""
    q = np.pad(compute_distance_minus_threshold(u, v), ((1, 0), (1, 0)))
    for i in range(1, len(q)):
        q[i, 1:] = np.clip(q[i - 1, :-1] + q[i, 1:], 0, COARSE_CAP)
    return q[1:, 1:]


def find_windows(rows: Batch, columns: Batch | None, scoring: Scoring) -> Spans:
    """Return the window of each pair with a hit. A segment's window with itself is all of it."""
    column_batch, windows = rows if columns is None else columns, []

    def get_range(hits: NDArray[np.intp], length: int) -> tuple[int, int]:
        first, last = (int(hit - hit % WINDOW_GRID) for hit in (hits.min(), hits.max()))
        return 2 * max(first - WINDOW_LEAD, 0), min(2 * (last + WINDOW_GRID), length)

    for i, j in np.ndindex(len(rows), len(column_batch)):
        u, v = rows[i], column_batch[j]
        if columns is None and i == j:
            windows.append((i, 0, len(u), j, 0, len(v)))
        elif columns is not None or i < j:
            quality = compute_coarse_quality(pool_frames(u), pool_frames(v))
            row_hits, column_hits = np.nonzero(quality >= scoring.screen_threshold)
            if len(row_hits):
                windows.append((i, *get_range(row_hits, len(u)), j, *get_range(column_hits, len(v))))
    return np.array(windows, np.int32).reshape(-1, 6)


def trace_windows(rows: Batch, columns: Batch | None, windows: Spans, scoring: Scoring) -> Paths:
    """Return the paths in `windows`, whose sides are aligned as if they were whole segments."""
    column_batch = rows if columns is None else columns
    spans, scores = [], []
    for i, top, bottom, j, left, right in windows:
        order = -1 if rows.keys[i] > column_batch.keys[j] else 1
        u, v = (rows[i][top:bottom], column_batch[j][left:right])[::order]
        for path, score in trace_pair(u, v, scoring, is_self_pair=columns is None and i == j):
            first, last = path[0][::order], path[-1][::order]
            spans.append((i, top + first[0], top + last[0] + 1, j, left + first[1], left + last[1] + 1))
            scores.append(score)
    return Paths(np.array(spans, np.int32).reshape(-1, 6), np.array(scores, np.float32))


def trace_paths(rows: Batch, columns: Batch | None, pairs: NDArray[np.int32], scoring: Scoring) -> Paths:
    return trace_windows(rows, columns, convert_pairs_to_windows(rows, columns, pairs), scoring)


def find_paths(rows: Batch, columns: Batch | None, scoring: Scoring) -> Paths:
    if scoring.screen_threshold:
        return trace_windows(rows, columns, find_windows(rows, columns, scoring), scoring)
    return trace_paths(rows, columns, screen_pairs(rows, columns, scoring), scoring)
