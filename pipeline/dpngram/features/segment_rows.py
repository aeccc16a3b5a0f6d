"""Conversions between times and rows: the indices of the concatenated frames of segments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpngram.arrays.intervals import compute_positions
from dpngram.arrays.tables import Arrays, Id, Int32, Int64


@dataclass(frozen=True, eq=False)
class SegmentRows(Arrays):
    """Segment s has `length[s]` frames, and its frame f is at time `start[s] + f * step`.

    To convert times, the segments must be sorted by recording and start.
    """

    recording: Id
    start: Int32
    end: Int32
    length: Int32

    @cached_property
    def bounds(self) -> Int64:
        """Segment s is the rows `bounds[s]:bounds[s + 1]`."""
        return np.asarray(np.r_[0, np.cumsum(self.length, dtype=np.int64)])

    def convert_times_to_rows(self, recording: Id, start: Int32, end: Int32, step: int) -> Int64:
        """Return the rows `[n, 2]` that cover intervals that each lie in one segment."""
        segment = self._find_segments(np.searchsorted(self.recording, recording), start)
        offsets = np.column_stack([start, end + step - 1]) - self.start[segment, None]
        return np.asarray(self.bounds[segment, None] + offsets // step)

    def find_nearest_rows(self, recording: Id, start: Int32, end: Int32, step: int) -> Int64:
        """Return the rows `[n, 2]` of the speech in any intervals. They are empty where there is none."""
        times = np.column_stack([start, end]).astype(np.int64)
        if not len(self.length):
            return np.zeros_like(times)
        first = np.searchsorted(self.recording, recording)[:, None]
        last = np.searchsorted(self.recording, recording, "right")[:, None]
        segment = np.maximum(self._find_segments(first, times), first).clip(max=len(self.length) - 1)
        offsets = (times - self.start[segment] + step // 2) // step
        return np.asarray((self.bounds[segment] + offsets.clip(0, self.length[segment])) * (last > first))

    def convert_rows_to_times(
        self, intervals: Int64, step: int, segment: Int32 | Int64 | None = None
    ) -> tuple[Id, Int32, Int32]:
        """Return the recordings and times of `intervals` `[n, 2]`, which may span pauses if `segment` is None."""
        if segment is None:
            last_rows = np.maximum(intervals - (0, 1), intervals[:, :1])
            segments = np.searchsorted(self.bounds, last_rows, "right") - 1
        else:
            segments = segment[:, None]
        start, end = (self.start[segments] + (intervals - self.bounds[segments]) * step).T
        return self.recording[segments[:, 0]], start, np.minimum(end, self.end[segments[:, -1]])

    @cached_property
    def _positions(self) -> Int64:
        return compute_positions(np.searchsorted(self.recording, self.recording), self.start)

    def _find_segments(self, first_segments: Int64, times: Int32 | Int64) -> Int64:
        """Return the last segment that starts by each of `times`, in the recording that begins at `first_segments`."""
        return np.searchsorted(self._positions, compute_positions(first_segments, times), "right") - 1
