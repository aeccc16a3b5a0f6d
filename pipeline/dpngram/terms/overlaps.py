"""Overlaps among the occurrences of all terms, with memory for only the pairs that matter."""

from collections.abc import Callable

import numpy as np

from dpngram.arrays.indexing import expand_ranges, find_run_bounds, sort_rows
from dpngram.arrays.intervals import compute_iou, find_overlap_ranges
from dpngram.arrays.tables import Bool, Float64, Int64
from dpngram.arrays.threads import map_slices
from dpngram.terms.candidates import Members
from dpngram_kernels.jit import jit_compile

MAX_DUPLICATE_FRACTION = 0.6  # of a term's members, that are also members of better terms
PRIORITY_WEIGHT = 0.04  # of a term's log priority, against the similarity of a duplicate occurrence
BATCH_SIZE = 2**15


def find_related_pairs(intervals: Int64, is_related: Callable[[Int64, Int64], Bool]) -> tuple[Int64, Int64]:
    """Return the rows `a` and `b` of different `intervals` `[n, 2]` that overlap and are related, sorted by `a`.

    `is_related` takes the starts and ends `[2, pairs]` of both sides.
    """
    order = sort_rows(intervals[:, 0])
    edges = np.ascontiguousarray(intervals[order].T)
    first, last = find_overlap_ranges(*edges, *edges)

    def find_keys(batch: slice) -> Int64:
        a, b = expand_ranges(first[batch], last[batch])
        a += batch.start
        is_kept = (a != b) & (edges[1, b] > edges[0, a]) & is_related(edges[:, a], edges[:, b])
        return np.asarray(order[a[is_kept]] << 32 | order[b[is_kept]])

    keys = np.concatenate(map_slices(find_keys, len(order), BATCH_SIZE))
    keys.sort()
    return keys >> 32, keys & 0xFFFFFFFF


def find_distinct_members(members: Members, priorities: Float64, min_iou: float) -> Bool:
    """Return which `members` remain without duplicate terms, duplicate occurrences and terms left with one member.

    Two occurrences are duplicates if their IoU is at least `min_iou`. `priorities` is by term.
    """
    rows, others = find_related_pairs(members.interval, lambda a, b: compute_iou(*a, *b) >= min_iou)
    term_bounds, is_kept = find_run_bounds(members.term), np.zeros(len(members), bool)
    order = np.argsort(-priorities[members.term[term_bounds[:-1]]], kind="stable")
    _keep_distinct_terms(
        order, term_bounds, np.searchsorted(rows, np.arange(len(members) + 1)), others, is_kept
    )
    # Of two terms that both have an occurrence, the one that explains it better keeps it.
    merits = members.similarity + PRIORITY_WEIGHT * np.log(priorities[members.term])
    is_worse = np.where(merits[rows] == merits[others], rows < others, merits[rows] < merits[others])
    is_kept[rows[is_worse & is_kept[others]]] = False
    return is_kept & (np.bincount(members.term, is_kept)[members.term] > 1)


@jit_compile
def _keep_distinct_terms(
    order: Int64, term_bounds: Int64, bounds: Int64, duplicates: Int64, is_kept: Bool
) -> None:
    """Mark the members of each term in `order`, unless too many have a marked one among their `duplicates`."""
    for term in order:
        first, last, duplicate_count = term_bounds[term], term_bounds[term + 1], 0
        for row in range(first, last):
            for index in range(bounds[row], bounds[row + 1]):
                if is_kept[duplicates[index]]:
                    duplicate_count += 1
                    break
        for row in range(first, last):
            is_kept[row] = duplicate_count <= MAX_DUPLICATE_FRACTION * (last - first)
