"""The word lattice: candidate boundaries (cuts), and the intervals between them (arcs) that may be words."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dpngram.arrays.filters import compute_moving_max
from dpngram.arrays.indexing import expand_ranges, find_local_maxima, sort_distinct
from dpngram.arrays.tables import Arrays, Float32, Float64, Int32, Int64
from dpngram.arrays.threads import map_slices
from dpngram.terms.links import ShardLinks
from dpngram_kernels.jit import jit_compile, jit_inner

# In wide frames.
MIN_WORD_LENGTH, TYPICAL_WORD_LENGTH, MAX_WORD_LENGTH = 3, 15, 60
LINK_MARGIN = 10  # by which an arc may start before a link that covers it

MIN_CUT_SCORE = 0.0
MAX_CUT_SPAN = 8  # an arc ends at most this many cuts after its start
MIN_LINK_COVERAGE = 0.6  # of an arc by a link, and the IoU of the link's projection with the other arc
LINK_BATCH_SIZE, ARC_BATCH_SIZE, TYPICAL_PAIRS_PER_LINK = 2**16, 2**14, 8

# An arc's log weight is its end's boundary score plus these terms, times SHARPNESS.
COUNT_WEIGHT = 0.5  # of the log count of similar arcs
LENGTH_WEIGHT = 0.3  # of the squared log ratio to TYPICAL_WORD_LENGTH
WORD_PENALTY = 2.6
SHARPNESS = 1.5


@dataclass(frozen=True, eq=False)
class Lattice(Arrays):
    """The lattice of one shard."""

    cuts: Int64  # sorted rows, which include the bounds of all segments
    cut_scores: Float32  # 0 at a segment's bound, which every path passes
    arcs: Int64  # [n, 2]: indices into `cuts`, sorted

    @classmethod
    def from_scores(cls, boundary_scores: Float32, bounds: Int64) -> Self:
        """Build the lattice whose cuts are the segment `bounds`, and the peaks of their frames' `boundary_scores`."""
        peaks, heights = find_local_maxima(boundary_scores), np.full_like(boundary_scores, MIN_CUT_SCORE)
        heights[peaks] = boundary_scores[peaks].clip(MIN_CUT_SCORE)
        peaks = (
            bounds[0]
            + peaks[boundary_scores[peaks] == compute_moving_max(heights, 2 * MIN_WORD_LENGTH - 1)[peaks]]
        )
        segment = np.searchsorted(bounds, peaks, "right")
        peaks = peaks[np.minimum(peaks - bounds[segment - 1], bounds[segment] - peaks) > MIN_WORD_LENGTH]
        cuts = sort_distinct(np.r_[peaks, bounds])
        segment_ends = bounds[np.searchsorted(bounds, cuts[:-1], "right")]
        last = np.searchsorted(cuts, np.minimum(cuts[:-1] + MAX_WORD_LENGTH, segment_ends), "right")
        first = np.arange(1, len(cuts))
        arcs = np.column_stack(expand_ranges(first, last.clip(first + 1, first + MAX_CUT_SPAN)))
        scores = boundary_scores.take(cuts - bounds[0], mode="clip")
        return cls(cuts, np.where(np.isin(cuts, bounds), 0, scores), arcs)

    @cached_property
    def intervals(self) -> Int64:
        """The start and end row `[n, 2]` of each arc."""
        return self.cuts[self.arcs]

    @cached_property
    def first_arcs(self) -> Int64:
        """Arc `first_arcs[c] + i` is from cut c to cut `c + i + 1`, if it precedes `first_arcs[c + 1]`."""
        return np.searchsorted(self.arcs[:, 0], np.arange(len(self.cuts) + 1))

    def compute_posteriors(self, similar_counts: Float64) -> Float64:
        """Return the probability that each arc is a word, given how many arcs are similar to it."""
        length_ratios = np.diff(self.intervals)[:, 0] / TYPICAL_WORD_LENGTH
        log_weights = self.cut_scores[self.arcs[:, 1]] + COUNT_WEIGHT * np.log(similar_counts + 0.1)
        log_weights = SHARPNESS * (log_weights - LENGTH_WEIGHT * np.log(length_ratios) ** 2 - WORD_PENALTY)
        forward, backward = np.full((2, len(self.cuts)), -np.inf)
        _run_forward_backward(self.arcs, log_weights, forward, backward)
        return np.asarray(
            np.exp(forward[self.arcs[:, 0]] + log_weights + backward[self.arcs[:, 1]] - backward[0])
        )


def find_linked_arcs(lattice: Lattice, other: Lattice, links: ShardLinks) -> list[Int64]:
    """Return the distinct pairs of an arc of `other` and one of `lattice` that `links` map onto each other.

    Each link has its source in `lattice` and its target in `other`. The pairs are sorted, in batches of keys
    `other_arc << 32 | arc`. If `other` is `lattice`, the lower arc is first.
    """

    def project_batch(rows: slice) -> Int64:
        sources, targets = links.source[rows], links.target[rows]
        keys = _project_links(lattice, other, sources, targets)
        swapped = keys << 32 | keys >> 32
        if other is lattice:  # `links` then has both directions of each match
            return sort_distinct(np.minimum(keys, swapped))
        return sort_distinct(np.r_[swapped, _project_links(other, lattice, targets, sources)])

    batches = map_slices(project_batch, len(links), LINK_BATCH_SIZE)

    def merge_range(arcs: slice) -> Int64:
        bounds = arcs.start << 32, arcs.stop << 32
        return sort_distinct(np.concatenate([keys[slice(*keys.searchsorted(bounds))] for keys in batches]))

    return map_slices(merge_range, len(other.arcs), ARC_BATCH_SIZE)


def _project_links(lattice: Lattice, other: Lattice, sources: Int32, targets: Int32) -> Int64:
    """Return the keys that `_project_arcs` writes."""
    arguments = lattice.cuts, lattice.first_arcs, other.cuts, other.first_arcs, sources, targets
    keys = np.empty(TYPICAL_PAIRS_PER_LINK * len(sources), np.int64)
    while (count := _project_arcs(*arguments, keys)) > len(keys):
        keys = np.empty(count, np.int64)
    return keys[:count]


@jit_compile
def _project_arcs(
    cuts: Int64,
    first_arcs: Int64,
    other_cuts: Int64,
    other_first_arcs: Int64,
    sources: Int32,
    targets: Int32,
    keys: Int64,
) -> int:
    """Write `arc << 32 | other_arc` to `keys` for each pair that fits, and return the number of pairs.

    Link i maps the interval `sources[i]` linearly onto `targets[i]`, which is among `other_cuts`.
    """
    count = 0
    for link in range(len(sources)):
        source, source_end, target = sources[link, 0], sources[link, 1], targets[link, 0]
        slope = (targets[link, 1] - target) / (source_end - source)
        cut, first = _find_next_cut(cuts, source - LINK_MARGIN), _find_next_cut(other_cuts, target)
        while cuts[cut] < source_end:
            start = cuts[cut]
            projected_start = target + (start - source) * slope
            last = first = _find_nearest_cut(other_cuts, first, projected_start)
            for arc in range(first_arcs[cut], first_arcs[cut + 1]):
                end = cuts[cut + 1 + arc - first_arcs[cut]]
                if min(end, source_end) - max(start, source) < MIN_LINK_COVERAGE * (end - start):
                    continue
                projected_end = target + (end - source) * slope
                last = _find_nearest_cut(other_cuts, last, projected_end)
                a, b, other_arc = (
                    other_cuts[first],
                    other_cuts[last],
                    other_first_arcs[first] + last - first - 1,
                )
                overlap = min(b, projected_end) - max(a, projected_start)
                if (
                    overlap > MIN_LINK_COVERAGE * (max(b, projected_end) - min(a, projected_start))
                    and other_arc < other_first_arcs[first + 1]
                    and (b <= start or a >= end)
                ):
                    if count < len(keys):
                        keys[count] = arc << 32 | other_arc
                    count += 1
            cut += 1
    return count


@jit_inner
def _find_next_cut(cuts: Int64, row: int) -> int:
    """Return the first of `cuts` that is at or after `row`, or else the last."""
    low, high = 0, len(cuts) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cuts[middle] < row else (low, middle)
    return low


@jit_inner
def _find_nearest_cut(cuts: Int64, cut: int, row: float) -> int:
    """Return the nearest of `cuts` to `row`, by a linear search from `cut`."""
    while cut > 0 and cuts[cut - 1] + cuts[cut] >= 2 * row:
        cut -= 1
    while cut + 1 < len(cuts) and cuts[cut] + cuts[cut + 1] < 2 * row:
        cut += 1
    return cut


@jit_compile
def _run_forward_backward(arcs: Int64, log_weights: Float64, forward: Float64, backward: Float64) -> None:
    forward[0] = backward[-1] = 0
    for arc in range(len(arcs)):
        start, end = arcs[arc, 0], arcs[arc, 1]
        forward[end] = np.logaddexp(forward[end], forward[start] + log_weights[arc])
    for arc in range(len(arcs) - 1, -1, -1):
        start, end = arcs[arc, 0], arcs[arc, 1]
        backward[start] = np.logaddexp(backward[start], backward[end] + log_weights[arc])
