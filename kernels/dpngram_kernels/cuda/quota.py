"""Host code that launches quota.cu.

A GPU finds paths far faster than a host can prune them, so it drops those that pruning is certain to drop.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.cuda.device import (
    DeviceArray,
    allocate_spans,
    import_cupy,
    launch_elementwise,
    upload_array,
    upload_struct,
)

KIND_COUNT = 3


class SegmentTable(NamedTuple):
    """The origin of each segment of a batch."""

    recording: NDArray[np.uint64]
    start: NDArray[np.int32]  # the time of its first frame
    end: NDArray[np.int32]
    voice: NDArray[np.int8]  # [segments, any width]


class Quota(NamedTuple):
    """A path is within the quota unless, on each of its sides, `slot_count` paths in its bin have higher scores.

    A bin is one segment's share of an interval of `bin_duration`, for one kind of pair, and holds the sides whose
    midpoints are in it. The kinds are distinct voices, and otherwise the same recording or different ones.
    """

    rows: SegmentTable
    columns: SegmentTable | None  # None in a self-search
    step: int  # the duration of a frame
    bin_duration: int
    slot_count: int
    max_voice_distance: int  # the squared Euclidean distance above which two voices are distinct


class PathSelector:
    """Collects on the GPU those of the added paths that are within `quota`."""

    def __init__(self, quota: Quota) -> None:
        tables, bin_count = [], 0
        for table in (quota.rows,) if quota.columns is None else (quota.rows, quota.columns):
            first_bins = table.start // quota.bin_duration
            bounds = bin_count + np.append(0, np.cumsum(table.end // quota.bin_duration - first_bins + 1))
            bin_offsets, bin_count = bounds[:-1] - first_bins, int(bounds[-1])
            fields = [upload_array(field, np.int32) for field in (table.start, table.end, bin_offsets)]
            tables.append(
                [*fields, upload_array(table.recording, np.uint64), upload_array(table.voice, np.int8)]
            )
        scores = import_cupy().zeros((bin_count, KIND_COUNT, quota.slot_count), np.int32)
        self.arrays = *tables[0], *tables[-1], scores  # which the struct does not keep alive
        self.struct = upload_struct(
            *self.arrays, quota.step, quota.bin_duration, quota.slot_count, quota.rows.voice.shape[1],
            quota.max_voice_distance,
        )  # fmt: skip
        self.buffer, self.count = allocate_spans(0), import_cupy().zeros(1, np.int32)

    def set_window_floors(self, windows: DeviceArray, min_frames: int) -> None:
        launch_elementwise("set_window_floors", len(windows), self.struct, windows, len(windows), min_frames)

    def add_paths(self, paths: DeviceArray) -> None:
        launch_elementwise("raise_floors", len(paths), self.struct, paths, len(paths))
        if len(self.buffer) < (required := int(self.count.get()[0]) + len(paths)):
            self.select_paths(capacity=2 * required)
        self._append_paths(paths)

    def select_paths(self, capacity: int = 0) -> DeviceArray:
        """Move the paths that are still within the quota to a new buffer of at least `capacity`, and return them."""
        paths = self.buffer[: int(self.count.get()[0])]
        self.buffer, self.count = allocate_spans(max(capacity, len(paths))), import_cupy().zeros(1, np.int32)
        self._append_paths(paths)
        return self.buffer[: int(self.count.get()[0])]

    def _append_paths(self, paths: DeviceArray) -> None:
        launch_elementwise(
            "select_paths", len(paths), self.struct, paths, len(paths), self.buffer, self.count
        )
