"""The CPU trace pass: computes the paths in the windows that the screen found.

Windows are sorted by size, so that a group of `LANE_COUNT` (see `score_matrix`) has little padding. Each is then
backtracked alone, from a list of its peaks: the few cells that reach the threshold. Masking does not write to the
matrix: it zeroes peaks in the list, and appends a rectangle to `masks`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.cpu.dot_products import (
    STRIP_WIDTH,
    WORDS_PER_FRAME,
    PackedFrames,
    pack_rows,
    view_as_words,
)
from dpngram_kernels.cpu.score_matrix import Coefficients, Matrices, fill_excess, fill_quality, pack_windows
from dpngram_kernels.cpu.simd import LANE_COUNT, Word
from dpngram_kernels.interface import MAX_SEGMENT_FRAMES, WINDOW_GRID, Batch, Paths, Scoring, Spans
from dpngram_kernels.jit import jit_compile, jit_inline, jit_inner

WINDOW_BATCH_SIZE = 2**14  # the output buffer holds `max_traces` paths for each window

convert_rows = jit_compile(pack_rows)


class TraceSettings(NamedTuple):
    coefficients: Coefficients
    threshold: np.float32
    cutoff: np.float32
    min_frames: int
    is_self_pair: bool


class TraceScratch(NamedTuple):
    matrices: Matrices
    starts: NDArray[np.int64]  # [2, LANE_COUNT]: the first row word and column word of each lane's window
    peak_columns: NDArray[np.int32]  # the columns that may have a peak
    peak_cells: NDArray[np.int32]  # as `row << 16 | column`, in row-major order
    peak_values: NDArray[np.int32]  # the bits of each quality, which sort as it does; 0 once masked
    masks: NDArray[np.int64]  # [max_traces, 4]: top, bottom, left and right, all included


def trace_windows(rows: Batch, columns: Batch | None, windows: Spans, scoring: Scoring) -> Paths:
    column_batch = rows if columns is None else columns
    is_swapped = rows.keys[windows[:, 0]] > column_batch.keys[windows[:, 3]]
    is_self_pair = (windows[:, 0] == windows[:, 3]) & (columns is None)
    swapped = trace_oriented_windows(column_batch, rows, np.roll(windows[is_swapped], 3, axis=1), scoring)
    return Paths.concatenate(
        [
            trace_oriented_windows(rows, column_batch, windows[~is_swapped & ~is_self_pair], scoring),
            trace_oriented_windows(rows, rows, windows[is_self_pair], scoring, is_self_pair=True),
            Paths(np.roll(swapped.spans, 3, axis=1), swapped.scores),
        ]
    )


def trace_oriented_windows(
    rows: Batch, columns: Batch, windows: Spans, scoring: Scoring, is_self_pair: bool = False
) -> Paths:
    """Return the paths in `windows`, with the segment from `rows` on the row axis of each matrix."""
    if not len(windows):
        return Paths.empty(0)
    threshold, cutoff = np.float32(scoring.threshold), np.float32(scoring.cutoff)
    settings = TraceSettings(scoring.get_coefficients(), threshold, cutoff, scoring.min_frames, is_self_pair)
    sizes = windows[:, 2::3] - windows[:, 1::3]
    order = np.argsort(
        (sizes[:, 0] - 1) // (2 * WINDOW_GRID) * MAX_SEGMENT_FRAMES + sizes[:, 1], kind="stable"
    )
    shapes = np.maximum.reduceat(sizes[order], np.arange(0, len(order), LANE_COUNT)).astype(np.int64)
    shapes[:, 1] += -shapes[:, 1] % STRIP_WIDTH
    cell_count = int((shapes + 1).prod(axis=1).max())
    max_height, max_width = shapes.max(axis=0).tolist()
    scratch = TraceScratch(
        Matrices.allocate(max_height, max_width, cell_count),
        np.zeros((2, LANE_COUNT), np.int64),
        np.empty(max_width, np.int32),
        np.empty(cell_count, np.int32),
        np.empty(cell_count, np.int32),
        np.empty((scoring.max_traces, 4), np.int64),
    )
    # Every lane reads as many frames as the group's largest window has. A column frame gets a word for its correction.
    row_words = np.zeros((len(rows.frames) + max_height + 1, WORDS_PER_FRAME), Word)
    column_words = np.zeros((len(columns.frames) + max_width + 1, WORDS_PER_FRAME + 1), Word)
    convert_rows(view_as_words(rows.frames), row_words)
    column_words[: len(columns.frames), :-1] = view_as_words(columns.frames)
    paths, parts = Paths.empty(min(len(order), WINDOW_BATCH_SIZE) * scoring.max_traces), []
    for start in range(0, len(order), WINDOW_BATCH_SIZE):
        batch = windows[order[start : start + WINDOW_BATCH_SIZE]], shapes[start // LANE_COUNT :]
        count = trace_groups(
            row_words, rows.bounds, column_words, columns.bounds, *batch, settings, scratch, paths
        )
        parts.append(Paths(paths.spans[:count].copy(), paths.scores[:count].copy()))
    return Paths.concatenate(parts)


@jit_compile
def trace_groups(
    rows: PackedFrames,
    row_bounds: NDArray[np.int64],
    columns: PackedFrames,
    column_bounds: NDArray[np.int64],
    windows: Spans,
    shapes: NDArray[np.int64],
    settings: TraceSettings,
    scratch: TraceScratch,
    paths: Paths,
) -> int:
    """Write the paths in `windows` to `paths` and return their count. `shapes` has each group's height and width."""
    path_count, matrices, starts = 0, scratch.matrices, scratch.starts
    for first in range(0, len(windows), LANE_COUNT):
        group = windows[first : first + LANE_COUNT]
        height, width = shapes[first // LANE_COUNT, 0], shapes[first // LANE_COUNT, 1]
        for lane in range(len(group)):
            starts[0, lane] = (row_bounds[group[lane, 0]] + group[lane, 1]) * rows.shape[1]
            starts[1, lane] = (column_bounds[group[lane, 3]] + group[lane, 4]) * columns.shape[1]
        pack_windows(rows, starts[0], height, matrices.rows)
        pack_windows(columns, starts[1], width, matrices.columns)
        fill_excess(matrices, height, width)
        min_lag = settings.min_frames if settings.is_self_pair else -height
        fill_quality(matrices, height, width, min_lag, settings.coefficients)
        for lane in range(len(group)):
            path_count = trace_window(group[lane], lane, width + 1, settings, scratch, paths, path_count)
    return path_count


@jit_inner
def trace_window(
    window: Spans,
    lane: int,
    stride: int,
    settings: TraceSettings,
    scratch: TraceScratch,
    paths: Paths,
    path_count: int,
) -> int:
    """Append the paths of the matrix in `lane` to the `path_count` in `paths`, and return the new count."""
    matrices, _, peak_columns, cells, values, masks = scratch
    quality, column_count, peak_count = matrices.quality, 0, 0
    for j in range(1, window[5] - window[4] + 1):
        peak_columns[column_count] = j
        column_count += matrices.column_peaks[j, lane] >= settings.threshold
    for i in range(1, window[2] - window[1] + 1):
        if matrices.row_peaks[i, lane] >= settings.threshold:
            for j in peak_columns[:column_count]:
                value = quality[np.uintp(i * stride + j), np.uintp(lane)]
                cells[np.uintp(peak_count)] = i << 16 | j
                values[np.uintp(peak_count)] = np.float32(value).view(np.int32)
                peak_count += value >= settings.threshold
    masks[-1, 1] = 0  # the first trace has no previous mask, and no peak is in row 0
    for trace in range(len(masks)):
        peak = mask_peaks(cells, values, peak_count, masks[trace - 1])
        if peak < 0:
            break
        bottom, right = cells[peak] >> 16, cells[peak] & 0xFFFF
        top, left, score = backtrace_path(matrices, lane, stride, bottom, right, masks[:trace], settings)
        masks[trace, 0], masks[trace, 1], masks[trace, 2], masks[trace, 3] = top, bottom, left, right
        is_long_enough = min(bottom - top, right - left) + 1 >= settings.min_frames
        if is_long_enough and score >= settings.threshold and not (settings.is_self_pair and left <= bottom):
            span, paths.scores[path_count] = paths.spans[path_count], score
            span[0], span[1], span[2] = window[0], window[1] + top - 1, window[1] + bottom
            span[3], span[4], span[5] = window[3], window[4] + left - 1, window[4] + right
            path_count += 1
    return path_count


@jit_inline
def mask_peaks(
    cells: NDArray[np.int32], values: NDArray[np.int32], count: int, mask: NDArray[np.int64]
) -> int:
    """Mask those of `count` peaks that are in a rectangle. Return the index of the first highest one left, or -1."""
    top, bottom, left, right = np.int32(mask[0]), np.int32(mask[1]), np.int32(mask[2]), np.int32(mask[3])
    highest = np.int32(0)
    for k in range(count):  # with no branch, and in 32 bits, so that it vectorizes
        i, j = np.int32(cells[k] >> 16), np.int32(cells[k] & 0xFFFF)
        is_masked = (top <= i) & (i <= bottom) & (left <= j) & (j <= right)
        values[k] = value = np.int32(0) if is_masked else values[k]
        highest = max(highest, value)
    for k in range(count if highest else 0):
        if values[k] == highest:
            return k
    return -1


@jit_inline
def is_inside(mask: NDArray[np.int64], i: int, j: int) -> bool:
    return bool((mask[0] <= i) & (i <= mask[1]) & (mask[2] <= j) & (j <= mask[3]))


@jit_inline
def backtrace_path(
    matrices: Matrices,
    lane: int,
    stride: int,
    i: int,
    j: int,
    masks: NDArray[np.int64],
    settings: TraceSettings,
) -> tuple[int, int, np.float32]:
    """Return the first row, first column and score of the path that ends at (`i`, `j`)."""
    q, excess, (gain, intercept, slope) = (
        matrices.quality[:, lane],
        matrices.excess[:, lane],
        settings.coefficients,
    )
    peak = q[i * stride + j]
    floor = settings.cutoff * peak
    while True:
        top, left, cell = i, j, i * stride + j
        if q[cell] == q[cell - stride - 1] + gain * np.float32(excess[cell]):
            i, j = i - 1, j - 1
        elif q[cell] == q[cell - stride] * min(
            intercept + slope * np.float32(excess[cell - stride]), np.float32(1)
        ):
            i -= 1
        else:
            j -= 1
        if q[i * stride + j] <= floor:
            return top, left, peak
        for mask in range(len(masks)):
            if is_inside(masks[mask], i, j):
                return top, left, peak - q[i * stride + j]
