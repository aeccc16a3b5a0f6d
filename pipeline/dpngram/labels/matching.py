"""Deciding which intervals denote the same speech."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.indexing import factorize
from dpngram.arrays.intervals import compute_iou, compute_positions, find_best_matches, find_overlapping_pairs
from dpngram.arrays.tables import Float64, Int64, Table
from dpngram.formats.intervals import Intervals

MIN_IOU = 0.5  # the intersection over union at which two intervals denote the same speech
EDGE_TOLERANCE = 15  # milliseconds; relocation can move an edge by a frame


class Spans(Protocol):
    """Intervals whose edges are `Positions`."""

    @property
    def start(self) -> Int64: ...

    @property
    def end(self) -> Int64: ...


@dataclass(frozen=True, eq=False)
class Pairs(Table):
    """The pairs of a query and a span that denote the same speech, sorted by query."""

    query: Int64
    row: Int64
    iou: Float64

    @cached_property
    def best(self) -> "Pairs":
        """The pair with the highest IoU of each query. A tie goes to the first."""
        first = np.flatnonzero(np.diff(self.query, prepend=-1))
        if not len(first):
            return self
        highest = np.repeat(np.maximum.reduceat(self.iou, first), np.diff(first, append=len(self)))
        pairs = self[self.iou == highest]
        return pairs[np.diff(pairs.query, prepend=-1) > 0]

    def get_best_rows(self, query_count: int) -> Int64:
        """Return the best row of each query, or -1."""
        rows = np.full(query_count, -1)
        rows[self.best.query] = self.best.row
        return rows


def find_pairs(queries: Spans, spans: Spans) -> Pairs:
    if not len(queries.start) or not len(spans.start):
        return Pairs.from_rows([])
    query, row = find_overlapping_pairs(spans.start, spans.end, queries.start, queries.end)
    iou = compute_iou(queries.start[query], queries.end[query], spans.start[row], spans.end[row])
    return Pairs(query, row, iou)[iou >= MIN_IOU]


def have_same_edges(pairs: Pairs, queries: Spans, spans: Spans) -> NDArray[np.bool_]:
    return np.asarray(
        (np.abs(queries.start[pairs.query] - spans.start[pairs.row]) <= EDGE_TOLERANCE)
        & (np.abs(queries.end[pairs.query] - spans.end[pairs.row]) <= EDGE_TOLERANCE)
    )


def match_by_iou(labels: Intervals, spans: Intervals) -> NDArray[np.int64]:
    """Return for each label the index of the span with the highest IoU, or -1 if none reaches `MIN_IOU`."""
    label_recordings, span_recordings = np.split(
        factorize([*labels.recording, *spans.recording]), [len(labels)]
    )
    return find_best_matches(
        *compute_positions(span_recordings, [spans.start, spans.end]),
        *compute_positions(label_recordings, [labels.start, labels.end]),
        min_iou=MIN_IOU,
    )


def get_term_intervals(occurrences: Table) -> Intervals:
    """Return an interval for each of `occurrences`, with its term number as the label."""
    return Intervals(*map(occurrences.columns().__getitem__, ("recording", "start", "end", "term")))
