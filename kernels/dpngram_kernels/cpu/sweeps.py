"""The two recurrences of the CPU screen, each on one row segment against one strip (see `prefilter`).

`sweep_coarse` is exactly the coarse screen's. `sweep_bound` serves the exhaustive search, and bounds the quality from
above in 16-bit integers: its unit is the excess, shifted right until the threshold fits, all rounding is upward, and
sums saturate.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from dpngram_kernels.cpu import simd
from dpngram_kernels.cpu.dot_products import (
    STRIP_WIDTH,
    WORDS_PER_CHUNK,
    WORDS_PER_FRAME,
    PackedFrames,
    multiply_strip,
)
from dpngram_kernels.cpu.simd import (
    LANE_COUNT,
    WORD_BYTES,
    Vector,
    Word,
    add,
    bitwise_and,
    broadcast,
    load,
    maximum,
    minimum,
    store,
)
from dpngram_kernels.interface import COARSE_CAP, COARSE_WIDTH, QUANTIZATION_SCALE, WINDOW_GRID, Scoring
from dpngram_kernels.jit import jit_inline

WORDS_PER_COARSE_FRAME = COARSE_WIDTH // WORD_BYTES
LOSS_BITS = 12
FLOAT_TOLERANCE = 1e-3  # relative; exceeds the float32 rounding error of a peak on the longest path

# The shifted threshold, the shift, the excess at which a gap loses nothing, and the loss rate below it.
BoundConstants = tuple[int, int, int, int]


class Strips(NamedTuple):
    columns: PackedFrames  # `STRIP_WIDTH` chunks for each strip; the others are [strip_count, LANE_COUNT]
    segment_ranks: NDArray[np.int32]  # the index in the length order, or -1
    lefts: NDArray[np.int32]  # the strip's first frame in its segment
    continuation_mask: PackedFrames  # 0 where a segment starts, to clear the previous segment's edge


def compute_bound_constants(scoring: Scoring) -> BoundConstants:
    threshold = scoring.threshold / scoring.bonus * QUANTIZATION_SCALE**2 * (1 - FLOAT_TOLERANCE)
    shift = min(13, max(0, int(threshold).bit_length() - 15))
    zero_loss_excess = math.floor(QUANTIZATION_SCALE**2 * (1 - scoring.offset))
    loss_rate = math.floor(-scoring.penalty / QUANTIZATION_SCALE**2 * 2 ** (16 + LOSS_BITS))
    return min(int(threshold) >> shift, 2**15 - 1), shift, zero_loss_excess, loss_rate


@jit_inline
def record_hits(lanes: int, top: int, strips: Strips, strip: int, boxes: NDArray[np.int16]) -> None:
    """Extend the box (top, bottom, left, right) of each pair in the bit mask `lanes` by a square of the grid."""
    while lanes:
        lane, lanes = trailing_zeros(lanes), lanes & (lanes - 1)
        rank, left = strips.segment_ranks[strip, lane], strips.lefts[strip, lane]
        if rank >= 0:
            box = boxes[rank]
            if box[1] == 0:
                box[0], box[2] = top, left
            box[0], box[1], box[3] = min(box[0], top), max(box[1], top + WINDOW_GRID), left + STRIP_WIDTH


@jit_inline
def sweep_coarse(
    rows: NDArray[np.int32],
    strips: Strips,
    strip: int,
    edges: PackedFrames,
    threshold: int,
    boxes: NDArray[np.int16],
) -> None:
    """Record the hits in `boxes`, and overwrite `edges` with Q of the strip's last column."""
    offset = strip * STRIP_WIDTH * (WORDS_PER_COARSE_FRAME + 1) * LANE_COUNT
    corner = q0 = q1 = q2 = zero = broadcast(Word(0))
    for top in range(0, len(rows), WINDOW_GRID):
        peak = zero
        for i in range(top, min(top + WINDOW_GRID, len(rows))):
            e0, e1, e2, e3 = multiply_strip(rows, i, strips.columns, offset, WORDS_PER_COARSE_FRAME)
            q0, q1, q2, q3 = clip_sum(corner, e0), clip_sum(q0, e1), clip_sum(q1, e2), clip_sum(q2, e3)
            corner = bitwise_and(
                load(edges, i * LANE_COUNT), load(strips.continuation_mask, strip * LANE_COUNT)
            )
            store(edges, i * LANE_COUNT, q3)
            peak = maximum(peak, maximum(maximum(q0, q1), maximum(q2, q3)))
        record_hits(simd.compare_lanes(peak, threshold), top, strips, strip, boxes)


@jit_inline
def clip_sum(diagonal: Vector, excess: Vector) -> Vector:
    return minimum(maximum(add(diagonal, excess), 0), COARSE_CAP)


@jit_inline
def sweep_bound(
    rows: NDArray[np.int32],
    strips: Strips,
    strip: int,
    edges: PackedFrames,
    constants: BoundConstants,
    boxes: NDArray[np.int16],
) -> None:
    """Record the hits in `boxes`, and overwrite `edges` with Q and G of the strip's last column."""
    offset, mask = strip * STRIP_WIDTH * WORDS_PER_CHUNK, load(strips.continuation_mask, strip * LANE_COUNT)
    corner = q0 = q1 = q2 = g0 = g1 = g2 = g3 = zero = broadcast(np.int16(0))
    for top in range(0, len(rows), WINDOW_GRID):
        peak = zero
        for i in range(top, min(top + WINDOW_GRID, len(rows))):
            e0, e1, e2, e3 = multiply_strip(rows, i, strips.columns, offset, WORDS_PER_FRAME)
            k = i * 2 * LANE_COUNT
            n0, g0 = bound_cell(e0, corner, g0, bitwise_and(load(edges, k + LANE_COUNT), mask), constants)
            n1, g1 = bound_cell(e1, q0, g1, g0, constants)
            n2, g2 = bound_cell(e2, q1, g2, g1, constants)
            n3, g3 = bound_cell(e3, q2, g3, g2, constants)
            corner, q0, q1, q2 = bitwise_and(load(edges, k), mask), n0, n1, n2
            store(edges, k, n3)
            store(edges, k + LANE_COUNT, g3)
            peak = maximum(peak, maximum(maximum(n0, n1), maximum(n2, n3)))
        record_hits(simd.compare_lanes(peak, constants[0]), top, strips, strip, boxes)


@jit_inline
def bound_cell(
    words: Vector, diagonal: Vector, up: Vector, left: Vector, constants: BoundConstants
) -> tuple[Vector, Vector]:
    """Return Q and G of a cell with the excess `words`. G is never negative, so Q needs no clamp at zero."""
    (_, shift, zero_loss_excess, loss_rate), excess = constants, simd.convert(words, np.int16)
    q = maximum(maximum(simd.add_saturating(diagonal, simd.shift_right(excess, shift)), up), left)
    distance = maximum(simd.subtract(broadcast(np.int16(zero_loss_excess)), excess), 0)
    loss = minimum(simd.multiply_high(distance, loss_rate), 2**LOSS_BITS - 1)
    return q, simd.subtract(q, simd.multiply_high(q, simd.shift_left(loss, 16 - LOSS_BITS)))
