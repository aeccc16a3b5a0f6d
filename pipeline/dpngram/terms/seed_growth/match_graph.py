"""The match graph: two directed links per match, and the overlap-weighted support of each link's source."""

from typing import NamedTuple

import numpy as np

from dpngram.arrays.intervals import index_intervals_by_frame
from dpngram.arrays.tables import Float32, Float64, Int32, Int64
from dpngram.arrays.threads import map_slices
from dpngram.terms.seed_growth.frame_buffer import FrameBuffer
from dpngram.terms.seed_growth.similarity import compute_score_weight
from dpngram_kernels import MAX_SEGMENT_FRAMES
from dpngram_kernels.jit import jit_compile, jit_inner

MAX_LINKS_PER_BIN, BIN_FRAMES = 32, 8  # a limit on the links that start in one bin keeps the work linear
MAX_LINKS_PER_SEGMENT = MAX_LINKS_PER_BIN * (MAX_SEGMENT_FRAMES // BIN_FRAMES + 1)
VOTE_POWER = 1.5  # at 1 a common syllable outvotes its words, and at 2 a rare phrase does
MIN_VOTE_RATIO = 0.8  # the fraction of the threshold under which a link has no vote
BATCH_SIZE = 2**16


class Links(NamedTuple):
    """The directed edges of the match graph, sorted by the start of `source`."""

    source: Int64  # [n, 2]
    target: Int64  # [n, 2]
    score: Float64
    first_link: Int32  # of each frame: the first link whose source ends after it


def build_links(source: Int64, target: Int64, match_scores: Float32, buffer: FrameBuffer) -> Links:
    """Return the best links of each bin, with their scores weighted."""
    weights = np.empty(len(source))
    map_slices(
        lambda rows: _fill_weights(buffer.copy_for_thread(), source[rows], target[rows], weights[rows]),
        len(source),
        BATCH_SIZE,
    )
    score = match_scores * buffer.scale * weights
    bins = source[:, 0] // BIN_FRAMES
    order = np.lexsort((*(side[:, 1] << 32 | side[:, 0] for side in (target, source)), -score, bins))
    order = order[np.arange(len(order)) - np.searchsorted(bins[order], bins[order]) < MAX_LINKS_PER_BIN]
    order = order[np.argsort(source[order, 0], kind="stable")]
    first_link = index_intervals_by_frame(source[order, 1], len(buffer.frames))
    return Links(source[order], target[order], score[order], first_link)


@jit_compile
def _fill_weights(buffer: FrameBuffer, a: Int64, b: Int64, weights: Float64) -> None:
    for row in range(len(a)):
        first, second = (
            (a[row], b[row]) if a[row, 0] < b[row, 0] else (b[row], a[row])
        )  # alike in both directions
        weights[row] = compute_score_weight(buffer, first[0], first[1], second[0], second[1])


@jit_inner
def compute_iou(a_start: int, a_end: int, b_start: int, b_end: int) -> float:
    """Return the intersection over union of two intervals, which is negative if there is a gap between them."""
    return (min(a_end, b_end) - max(a_start, b_start)) / (max(a_end, b_end) - min(a_start, b_start))


@jit_inner
def find_link_range(links: Links, start: int, end: int) -> tuple[int, int]:
    """Return a range of links that includes all those whose source overlaps `start:end`."""
    first = last = int(links.first_link[start])
    while last < len(links.source) and links.source[last, 0] < end:
        last += 1
    return first, last


def count_votes(links: Links, threshold: float) -> Float64:
    """Return the support for each link's source from strong links of the same extent (after Park and Glass)."""
    votes, min_score = np.zeros(len(links.source)), MIN_VOTE_RATIO * threshold
    map_slices(
        lambda rows: _accumulate_votes(links, links.source[rows], min_score, votes[rows]),
        len(votes),
        BATCH_SIZE,
    )
    return votes


@jit_compile
def _accumulate_votes(links: Links, candidates: Int64, min_score: float, votes: Float64) -> None:
    for candidate in range(len(votes)):
        start, end = candidates[candidate, 0], candidates[candidate, 1]
        for voter in range(*find_link_range(links, start, end)):
            iou = compute_iou(start, end, links.source[voter, 0], links.source[voter, 1])
            vote = links.score[voter] * iou - min_score
            if vote > 0:
                votes[candidate] += vote**VOTE_POWER
