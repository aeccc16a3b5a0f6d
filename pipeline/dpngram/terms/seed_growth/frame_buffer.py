"""The search frames of excerpts of the speech, concatenated. An interval is a start and an end row of them."""

from typing import NamedTuple, Self

import numpy as np

from dpngram.arrays.tables import Int8, Int32, Int64
from dpngram.settings.discovery import TermSettings
from dpngram_kernels import FRAME_WIDTH
from dpngram_kernels.alignment import allocate_path_rows
from dpngram_kernels.cpu.dot_products import PackedFrames, ProductBuffer, view_as_words
from dpngram_kernels.jit import jit_inner


class FrameBuffer(NamedTuple):
    frames: Int8
    packed_frames: PackedFrames  # a view of `frames` for the dot products
    bounds: Int64  # of the segments
    segment: Int32  # of each frame
    scale: float  # converts the kernel's scores to the unit of thresholds
    stationarity_penalty: float
    short_match_penalty: float
    # Scratch buffers for comparing two intervals.
    product: ProductBuffer
    path_rows: Int64
    frame_sums: Int32  # [2, FRAME_WIDTH]

    @classmethod
    def from_frames(cls, frames: Int8, bounds: Int64, unit: float, settings: TermSettings) -> Self:
        max_length = int(np.diff(bounds).max(initial=1))
        return cls(
            frames,
            view_as_words(frames),
            bounds,
            np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds)),
            1 / unit,
            settings.stationarity_penalty,
            settings.short_match_penalty,
            *_allocate_scratch(max_length),
        )

    def copy_for_thread(self) -> Self:
        """Return this buffer with scratch of its own."""
        product, path_rows, frame_sums = _allocate_scratch(len(self.product.rows))
        return self._replace(product=product, path_rows=path_rows, frame_sums=frame_sums)


def _allocate_scratch(max_length: int) -> tuple[ProductBuffer, Int64, Int32]:
    return (
        ProductBuffer.allocate(max_length, max_length),
        allocate_path_rows(max_length),
        np.empty((2, FRAME_WIDTH), np.int32),
    )


@jit_inner
def clip_to_segment(buffer: FrameBuffer, frame: int, start: int, end: int) -> tuple[int, int]:
    """Return the intersection of `start:end` with the segment that contains `frame`."""
    segment = buffer.segment[frame]
    return max(start, buffer.bounds[segment]), min(end, buffer.bounds[segment + 1])
