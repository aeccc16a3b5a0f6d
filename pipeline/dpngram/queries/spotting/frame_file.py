"""Frames in a temporary file, so that memory does not grow with them. The operating system caches what fits."""

import tempfile
import weakref
from threading import Lock

import numpy as np

from dpngram.arrays.tables import Int8, Int64


class FrameFile:
    """A thread-safe array `[n, width]` of signed bytes. Its file is deleted with it, or when the process ends."""

    def __init__(self, width: int) -> None:
        self.width, self._lock = width, Lock()
        self._file = tempfile.TemporaryFile(prefix="dpngram-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write_rows(self, first_row: int, frames: Int8) -> None:
        with self._lock:
            self._file.seek(first_row * self.width)
            self._file.write(frames.tobytes())

    def read_intervals(self, intervals: Int64) -> tuple[Int8, Int64]:
        """Return the concatenated frames of `intervals` `[n, 2]` of rows, and the intervals within those."""
        bounds = np.r_[0, np.cumsum(intervals[:, 1] - intervals[:, 0])]
        frames, local_intervals = np.empty((bounds[-1], self.width), np.int8), np.c_[bounds[:-1], bounds[1:]]
        with self._lock:
            for first_row, (start, end) in zip(
                intervals[:, 0].tolist(), local_intervals.tolist(), strict=True
            ):
                self._file.seek(first_row * self.width)
                self._file.readinto(frames[start:end].data)
        return frames, local_intervals
