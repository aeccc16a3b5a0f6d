"""The quality matrices of `LANE_COUNT` windows at once, by the exact float32 recurrence.

Layout. Each lane is one window. A matrix is `[height + 1, width + 1, LANE_COUNT]` for the group's largest window,
with a border of zeros. The cells past a smaller window hold arbitrary values, on which its own cells do not depend.

Why it is fast. The recurrence is sequential within a window, but lanes are independent. G is stored for only one row:
backtracking recomputes it bit for bit.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.cpu.dot_products import (
    STRIP_WIDTH,
    WORDS_PER_CHUNK,
    WORDS_PER_FRAME,
    PackedFrames,
    allocate_vectors,
    multiply_strip,
    store_correction,
)
from dpngram_kernels.cpu.simd import (
    LANE_COUNT,
    TRANSPOSED_WORDS,
    Word,
    add,
    broadcast,
    convert,
    load,
    maximum,
    minimum,
    multiply,
    store,
    transpose,
)
from dpngram_kernels.jit import jit_inner

Coefficients = tuple[np.float32, np.float32, np.float32]


class Matrices(NamedTuple):
    rows: PackedFrames  # [height + 1, WORDS_PER_FRAME, LANE_COUNT]; packing may run into the spare frame
    columns: PackedFrames  # a chunk for each column, and a spare one
    excess: NDArray[np.int16]  # [cell_count, LANE_COUNT]: cell (i, j) is at `i · (width + 1) + j`
    quality: NDArray[np.float32]  # likewise
    gap_quality: NDArray[np.float32]  # [width + 1, LANE_COUNT]: G of the previous row
    row_peaks: NDArray[np.float32]  # [height + 1, LANE_COUNT]: at least the maximum of each row
    column_peaks: NDArray[np.float32]  # [width + 1, LANE_COUNT]: likewise

    @classmethod
    def allocate(cls, height: int, width: int, cell_count: int) -> Self:
        return cls(
            allocate_vectors(Word, height + 1, WORDS_PER_FRAME),
            allocate_vectors(Word, width + 1, WORDS_PER_FRAME + 1),
            allocate_vectors(np.int16, cell_count),
            allocate_vectors(np.float32, cell_count),
            allocate_vectors(np.float32, width + 1),
            allocate_vectors(np.float32, height + 1),
            allocate_vectors(np.float32, width + 1),
        )


@jit_inner
def pack_windows(frames: PackedFrames, starts: NDArray[np.int64], length: int, packed: PackedFrames) -> None:
    """Write `length` of `frames`, from the flat index `starts[lane]`, to each lane of `packed`."""
    for offset in range(0, length * frames.shape[1], TRANSPOSED_WORDS):
        transpose(frames, starts, offset, packed)


@jit_inner
def fill_excess(matrices: Matrices, height: int, width: int) -> None:
    """Multiply the packed windows. `width` is a multiple of `STRIP_WIDTH`."""
    rows, columns, excess = matrices.rows, matrices.columns, matrices.excess
    for j in range(width):
        store_correction(columns, j * WORDS_PER_CHUNK, WORDS_PER_FRAME, broadcast(Word(0)))
    for j in range(0, width, STRIP_WIDTH):
        for i in range(height):
            e0, e1, e2, e3 = multiply_strip(rows, i, columns, j * WORDS_PER_CHUNK, WORDS_PER_FRAME)
            k = ((i + 1) * (width + 1) + j + 1) * LANE_COUNT
            store(excess, k, convert(e0, np.int16))
            store(excess, k + LANE_COUNT, convert(e1, np.int16))
            store(excess, k + 2 * LANE_COUNT, convert(e2, np.int16))
            store(excess, k + 3 * LANE_COUNT, convert(e3, np.int16))


@jit_inner
def fill_quality(
    matrices: Matrices, height: int, width: int, min_lag: int, coefficients: Coefficients
) -> None:
    """Fill Q and its row and column peaks, with 0 where `j - i < min_lag`."""
    excess, quality, gap_quality = matrices.excess, matrices.quality, matrices.gap_quality
    (gain, intercept, slope), zero, stride = coefficients, broadcast(np.float32(0)), (width + 1) * LANE_COUNT
    for j in range(0, stride, LANE_COUNT):
        store(matrices.column_peaks, j, zero)
    for i in range(height + 1):
        first = min(max(i + min_lag, 1), width + 1) * LANE_COUNT if i else stride
        for j in range(0, first, LANE_COUNT):
            store(quality, i * stride + j, zero)
            store(gap_quality, j, zero)
        g = peak = zero
        for j in range(first, stride, LANE_COUNT):
            k = i * stride + j
            e = convert(load(excess, k), np.float32)
            diagonal = add(load(quality, k - stride - LANE_COUNT), multiply(e, gain))
            q = maximum(maximum(diagonal, load(gap_quality, j)), g)  # G is never negative
            g = multiply(q, minimum(maximum(add(multiply(e, slope), intercept), 0), 1))
            peak = maximum(peak, q)
            store(matrices.column_peaks, j, maximum(load(matrices.column_peaks, j), q))
            store(quality, k, q)
            store(gap_quality, j, g)
        store(matrices.row_peaks, i * LANE_COUNT, peak)
