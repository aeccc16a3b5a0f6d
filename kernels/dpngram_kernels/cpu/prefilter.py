"""The CPU screen pass: finds the window of each pair, from the bounding box of its hits.

Layout. Column segments are distributed over `LANE_COUNT` lanes and concatenated within each lane, each padded to a
multiple of `STRIP_WIDTH` frames. A strip stays in the L1 cache while the row frames are streamed. One row frame
against one column of a strip gives one cell of `LANE_COUNT` different pairs.

Why it is fast. The recurrence (see `sweeps`) runs in the same registers as the products, and no lane idles during a
longer segment. Only a strip's last column is stored, as the next strip's boundary (`edges`).
"""

import heapq
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.cpu.dot_products import (
    STRIP_WIDTH,
    PackedFrames,
    allocate_vectors,
    pack_rows,
    store_correction,
    view_as_words,
)
from dpngram_kernels.cpu.simd import LANE_COUNT, WORD_BYTES, Word, load
from dpngram_kernels.cpu.sweeps import (
    BoundConstants,
    Strips,
    compute_bound_constants,
    sweep_bound,
    sweep_coarse,
)
from dpngram_kernels.interface import COARSE_CAP, WINDOW_LEAD, Batch, Scoring, Spans, convert_pairs_to_windows
from dpngram_kernels.jit import jit_compile

ROW_BATCH_FRAMES = 1024  # the operands and edges of about this many frames fit in the L2 cache


def find_windows(rows: Batch, columns: Batch | None, scoring: Scoring) -> Spans:
    """Return the windows of the coarse screen or, in an exhaustive search, windows that contain every path."""
    if scoring.screen_threshold:
        windows = find_hit_boxes(rows.coarse, columns and columns.coarse, scoring.screen_threshold, None)
        windows[:, 1::3] = 2 * np.maximum(windows[:, 1::3] - WINDOW_LEAD, 0)
        windows[:, 2::3] *= 2
    else:
        windows = find_hit_boxes(rows, columns, None, compute_bound_constants(scoring))
        windows[:, 1::3] = 0
    whole_pairs = convert_pairs_to_windows(rows, columns, windows[:, ::3])
    windows[:, 2::3] = np.minimum(windows[:, 2::3], whole_pairs[:, 2::3])
    if columns is not None:
        return windows
    self_pairs = np.arange(len(rows), dtype=np.int32).repeat(2).reshape(-1, 2)
    return np.concatenate([windows, convert_pairs_to_windows(rows, None, self_pairs)])


def find_hit_boxes(
    rows: Batch, columns: Batch | None, coarse_threshold: int | None, bound: BoundConstants | None
) -> Spans:
    """Return the bounding box of the hits of each pair of distinct segments, on the grid of windows.

    One of `coarse_threshold` and `bound` is None, and the other selects the recurrence.
    """
    column_batch, parts = rows if columns is None else columns, [np.empty((0, 6), np.int32)]
    if not len(rows) or not len(column_batch):
        return parts[0]
    # Sorting by descending length balances the lanes. In a self-search the rows have the same order, so each strip can
    # stop at the row of its last segment.
    order = np.argsort(-column_batch.lengths, kind="stable")
    row_order = order if columns is None else np.arange(len(rows))
    edge_dtype = np.int16 if bound else Word
    strips = pack_lanes(column_batch, order, (1 << bound[1]) - 1 if bound else 0, edge_dtype)
    row_limits = strips.segment_ranks.max(axis=1, initial=0 if columns is None else len(rows))
    starts, lengths = rows.bounds[row_order], rows.lengths[row_order]
    height, words = ROW_BATCH_FRAMES + int(lengths.max()), view_as_words(rows.frames)
    scratch = (
        np.empty((height, words.shape[1]), np.int32),
        allocate_vectors(edge_dtype, 2 * height),
    )
    batch_starts = np.flatnonzero(np.diff(np.cumsum(lengths) // ROW_BATCH_FRAMES, prepend=-1))
    for first, end in pairwise([*batch_starts.tolist(), len(rows)]):
        boxes = np.zeros((end - first, len(order), 4), np.int16)
        screen_rows(
            words,
            starts[first:end],
            lengths[first:end],
            strips,
            row_limits - first,
            coarse_threshold,
            bound,
            scratch,
            boxes,
        )
        has_hit = boxes[..., 1] > 0
        i, j = np.nonzero(np.triu(has_hit, first + 1) if columns is None else has_hit)
        box = boxes[i, j]
        parts.append(
            np.column_stack([row_order[first + i], box[:, :2], order[j], box[:, 2:]]).astype(np.int32)
        )
    windows = np.concatenate(parts)
    if columns is None:
        is_swapped = windows[:, 0] > windows[:, 3]
        windows[is_swapped] = np.roll(windows[is_swapped], 3, axis=1)
    return windows


def pack_lanes(batch: Batch, order: NDArray[np.intp], bias: int, edge_dtype: type) -> Strips:
    """Return the segments of `batch` in strips, each in `order` appended to the shortest lane.

    `bias` is added to each excess.
    """
    lane_heap, positions = [(0, lane) for lane in range(LANE_COUNT)], []
    for strip_count in (-(-batch.lengths[order] // STRIP_WIDTH)).tolist():
        first_strip, lane = lane_heap[0]
        positions.append(heapq.heapreplace(lane_heap, (first_strip + strip_count, lane)))
    strip_count = max(lane_heap)[0]
    strips = Strips(
        allocate_vectors(Word, strip_count * STRIP_WIDTH, batch.frames.shape[1] // WORD_BYTES + 1),
        np.full((strip_count, LANE_COUNT), -1, np.int32),
        np.zeros((strip_count, LANE_COUNT), np.int32),
        allocate_vectors(edge_dtype, strip_count),
    )
    strips.columns[:, -1] = -COARSE_CAP  # the excess of padding, which clears a coarse quality
    words = view_as_words(batch.frames)
    fill_strips(words, batch.bounds[order], batch.lengths[order], np.array(positions), bias, strips)
    strips.continuation_mask[strips.lefts > 0] = -1
    return strips


@jit_compile
def fill_strips(
    words: PackedFrames,
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    positions: NDArray[np.int64],
    bias: int,
    strips: Strips,
) -> None:
    """Copy each segment's `words` to its (first strip, lane) in `positions`, and store the corrections."""
    columns, word_count = strips.columns, words.shape[1]
    for rank in range(len(starts)):
        first_strip, lane = positions[rank, 0], positions[rank, 1]
        for j in range(lengths[rank]):
            column = first_strip * STRIP_WIDTH + j
            for word in range(word_count):
                columns[column, word, lane] = words[starts[rank] + j, word]
            columns[column, word_count, lane] = bias
            if j % STRIP_WIDTH == 0:
                strips.segment_ranks[column // STRIP_WIDTH, lane] = rank
                strips.lefts[column // STRIP_WIDTH, lane] = j
    for offset in range(0, columns.size, (word_count + 1) * LANE_COUNT):
        store_correction(columns, offset, word_count, load(columns, offset + word_count * LANE_COUNT))


@jit_compile
def screen_rows(
    words: PackedFrames,
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    strips: Strips,
    row_limits: NDArray[np.int32],
    coarse_threshold: int | None,
    bound: BoundConstants | None,
    scratch: tuple[NDArray[np.int32], NDArray[np.signedinteger]],
    boxes: NDArray[np.int16],
) -> None:
    """Fill `boxes[row, rank]` for the row segments at `starts`. A strip skips rows from `row_limits[strip]`."""
    (rows, edges), end = scratch, 0
    for row in range(len(starts)):
        pack_rows(words[starts[row] : starts[row] + lengths[row]], rows[end:])
        end += lengths[row]
    for strip in range(len(row_limits)):
        end = 0
        for row in range(min(len(starts), row_limits[strip])):
            start, end = end, end + lengths[row]
            if coarse_threshold is not None:  # Numba does not compile the branch of an argument that is None
                sweep_coarse(rows[start:end], strips, strip, edges[start:], coarse_threshold, boxes[row])
            if bound is not None:
                sweep_bound(rows[start:end], strips, strip, edges[2 * start :], bound, boxes[row])
