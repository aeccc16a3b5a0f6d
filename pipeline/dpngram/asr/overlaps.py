"""Overlaps between the rows of any two tables of intervals."""

from typing import Protocol

import numpy as np

from dpngram.arrays.intervals import compute_positions, find_overlapping_pairs
from dpngram.arrays.tables import Id, Int32, Int64
from dpngram.segments.blocks import Segments


class TimedRows(Protocol):
    """A table of intervals, with times in frames."""

    @property
    def recording(self) -> Id: ...
    @property
    def start(self) -> Int32: ...
    @property
    def end(self) -> Int32: ...


def list_midpoints(intervals: TimedRows) -> Segments:
    """Return the frame in the middle of each of `intervals`."""
    middles = (intervals.start + intervals.end) // 2
    return Segments(intervals.recording, middles, middles + 1)


def find_overlaps(intervals: TimedRows, queries: TimedRows) -> tuple[Int64, Int64]:
    """Return the row of `queries` and the row of `intervals` of each pair that overlaps, by query and time."""
    ids = np.unique(np.r_[intervals.recording, queries.recording])
    return find_overlapping_pairs(
        *(
            compute_positions(np.searchsorted(ids, table.recording), times)
            for table in (intervals, queries)
            for times in (table.start, table.end)
        )
    )
