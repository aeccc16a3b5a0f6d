"""The similarity of two intervals over their whole length.

A match is a local alignment, so its score applies to no other extent. Similarity is instead the score of the best
alignment of all of one interval, the template, with part of another, the window.
"""

import math

import numpy as np

from dpngram.arrays.tables import Float64, Int8, Int32, Int64
from dpngram.arrays.threads import map_slices
from dpngram.terms.seed_growth.frame_buffer import FrameBuffer, clip_to_segment
from dpngram_kernels import FRAME_WIDTH, QUANTIZATION_SCALE
from dpngram_kernels.alignment import align_subsequence
from dpngram_kernels.cpu.dot_products import multiply_frames, pack_columns, pack_rows
from dpngram_kernels.jit import jit_compile, jit_inner

WARP_COST = 0.33  # for each frame that an alignment inserts or deletes
TYPICAL_MEAN_PRODUCT = 0.15  # the dot product of the mean frames of two occurrences of a word
TYPICAL_WORD_FRAMES, MAX_REWARDED_FRAMES = 15, 30
MAX_TEMPLATES = 6  # the members of a term that an interval is compared with
BATCH_SIZE = 2**12


@jit_inner
def compute_score_weight(buffer: FrameBuffer, a_start: int, a_end: int, b_start: int, b_end: int) -> float:
    """Return the weight of the score of intervals a and b as evidence of a word.

    It is lower for stationary sounds, whose frames are redundant, and for syllables, which many words share.
    """
    a_sum, b_sum, product = buffer.frame_sums[0], buffer.frame_sums[1], 0
    _sum_frames(buffer.frames[a_start:a_end], a_sum)
    _sum_frames(buffer.frames[b_start:b_end], b_sum)
    for k in range(FRAME_WIDTH - 1):
        product += a_sum[k] * b_sum[k]
    mean_product = product / (QUANTIZATION_SCALE**2 * (a_end - a_start) * (b_end - b_start))
    length_ratio = min(a_end - a_start, MAX_REWARDED_FRAMES) / TYPICAL_WORD_FRAMES
    return math.exp(
        buffer.short_match_penalty * math.log(length_ratio)
        - buffer.stationarity_penalty * max(mean_product - TYPICAL_MEAN_PRODUCT, 0)
    )


@jit_inner
def _sum_frames(frames: Int8, total: Int32) -> None:
    for k in range(len(total)):
        total[k] = 0
    for i in range(len(frames)):
        for k in range(len(total)):
            total[k] += frames[i, k]


@jit_inner
def locate_template(
    buffer: FrameBuffer, start: int, end: int, window_start: int, window_end: int
) -> tuple[float, int, int]:
    """Return the similarity of the template `start:end` to the best part of the window, and that part."""
    pack_columns(buffer.packed_frames[window_start:window_end], buffer.product.columns)
    return _align_template(buffer, start, end, window_start, window_end)


@jit_inner
def _align_template(
    buffer: FrameBuffer, start: int, end: int, window_start: int, window_end: int
) -> tuple[float, int, int]:
    """Return the result of `locate_template` for a window that is already packed in `buffer.product`."""
    height, width = end - start, window_end - window_start
    warp_cost = int(WARP_COST * QUANTIZATION_SCALE**2 / buffer.scale)
    pack_rows(buffer.packed_frames[start:end], buffer.product.rows)
    multiply_frames(buffer.product, height, width)
    score, first, last = align_subsequence(buffer.product.excess, height, width, warp_cost, buffer.path_rows)
    first, last = window_start + first, window_start + last
    weight = compute_score_weight(buffer, start, end, first, last) if score else 0.0
    return score * buffer.scale / QUANTIZATION_SCALE**2 * weight, first, last


@jit_inner
def compute_mean_similarity(buffer: FrameBuffer, members: Int64, start: int, end: int) -> float:
    """Return the mean similarity of evenly spaced `members` `[n, 2]` to the interval `start:end`, excluding itself."""
    window_start, window_end = clip_to_segment(buffer, start, start - 1, end + 1)
    pack_columns(buffer.packed_frames[window_start:window_end], buffer.product.columns)
    template_count, total, count = min(len(members), MAX_TEMPLATES), 0.0, 0
    for index in range(template_count):
        template = members[index * len(members) // template_count]
        if template[0] != start:
            total += _align_template(buffer, template[0], template[1], window_start, window_end)[0]
            count += 1
    return total / max(count, 1)


def compute_mean_similarities(
    buffer: FrameBuffer, queries: Int64, members: Int64, offsets: Int64, counts: Int64
) -> Float64:
    """Return the mean similarity of each interval `queries[i]` to `counts[i]` `members` from row `offsets[i]`."""
    similarities = np.empty(len(queries))

    def fill_batch(rows: slice) -> None:
        _fill_similarities(
            buffer.copy_for_thread(), queries[rows], members, offsets[rows], counts[rows], similarities[rows]
        )

    map_slices(fill_batch, len(queries), BATCH_SIZE)
    return similarities


@jit_compile
def _fill_similarities(
    buffer: FrameBuffer, queries: Int64, members: Int64, offsets: Int64, counts: Int64, similarities: Float64
) -> None:
    for row in range(len(queries)):
        templates = members[offsets[row] : offsets[row] + counts[row]]
        similarities[row] = compute_mean_similarity(buffer, templates, queries[row, 0], queries[row, 1])
