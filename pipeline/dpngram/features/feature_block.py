"""Feature blocks: segments with narrow frames for the search, or wide frames for verification and clustering."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.hashing import hash_rows
from dpngram.arrays.indexing import expand_ranges
from dpngram.arrays.tables import Arrays, Int8, Int64
from dpngram.features.segment_rows import SegmentRows
from dpngram_kernels import FRAME_WIDTH, Batch

WIDE_STEP = 2  # frames of 10 ms in a wide frame, whatever `features.step` is
FRAME_COLUMNS = "frames", "level"  # which have a row for each frame; the others have one for each segment


@dataclass(frozen=True, eq=False)
class SegmentFrames(SegmentRows):
    """Segments and their frames."""

    frames: Int8  # [sum of lengths, width]

    def get_frame_times(self, step: int) -> Int64:
        """Return the start time of each row of `frames`."""
        return np.repeat(self.start - step * self.bounds[:-1], self.length) + step * np.arange(
            len(self.frames)
        )

    def sort_segments(self) -> Self:
        """Return the segments by recording and start, an order that does not depend on the layout of blocks."""
        return self.select_segments(np.lexsort((self.start, self.recording)))

    def select_segments(self, indices: Int64) -> Self:
        _, rows = expand_ranges(self.bounds[indices], self.bounds[indices + 1])
        return type(self)(
            *(
                array.take(rows if name in FRAME_COLUMNS else indices, axis=0)
                for name, array in self.columns().items()
            )
        )


@dataclass(frozen=True, eq=False)
class FeatureBlock(SegmentFrames):
    """Frames of `FRAME_WIDTH` bytes, as the search kernels take them."""

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        empty = cls(*np.empty((4, 0)), np.empty((0, FRAME_WIDTH)))  # type: ignore[call-arg]
        return super().concatenate([empty, *parts])

    @property
    def batch(self) -> Batch:
        return Batch(self.frames, self.bounds, hash_rows(self.recording, self.start))


@dataclass(frozen=True, eq=False)
class Voices(Arrays):
    voice: (
        Int8  # [segments, bands]: the mean spectrum around each segment in dB, less its mean over the bands
    )


@dataclass(frozen=True, eq=False)
class WideBlock(Voices, SegmentFrames):
    """Frames of `WIDE_WIDTH` bytes at `WIDE_STEP`: the stored projection of an encoder's output."""

    level: Int8  # of each frame, in dB relative to the loudest within a second


def resample_wide_frames(frames: NDArray[Any], duration: int, step: int) -> NDArray[Any]:
    """Return the nearest of a segment's wide `frames` for every `step` of its `duration`, in frames of 10 ms."""
    times = np.minimum(np.arange(0, duration, step) + (step - 1) // 2, duration - 1)
    return frames.take(times // WIDE_STEP, axis=0)
