"""The stored frames of a run: search frames for the kernels, and the widest frames for ranking."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dpngram.features.entries import load_wide_block
from dpngram.features.feature_block import WIDE_STEP, SegmentFrames
from dpngram.run import Run
from dpngram.storage.context import format_entry_name
from dpngram.storage.store import Store
from dpngram_kernels import FRAME_WIDTH
from dpngram_kernels.wide_frames import WIDE_WIDTH


class RecordingSpan(NamedTuple):
    """An interval, in frames, of a recording in the run."""

    recording: int
    start: int
    end: int


class FrameReader(NamedTuple):
    """Reads one kind of a run's blocks. Both kinds of a block have the same segments, in the same order."""

    run: Run
    load_block: Callable[[int], SegmentFrames]  # through a cache
    prefix: str  # of the blocks' entry names
    step: int
    width: int

    @classmethod
    def for_search(cls, run: Run) -> Self:
        return cls(run, run.load_block, run.entries.blocks, run.settings.features.step, FRAME_WIDTH)

    @classmethod
    def for_ranking(cls, run: Run) -> Self:
        """Return a reader of the wide frames if `run` stores them, and else of the search frames."""
        if run.entries.wide_blocks:
            return cls(run, partial(load_wide_block, run), run.entries.wide_blocks, WIDE_STEP, WIDE_WIDTH)
        return cls.for_search(run)

    def read_block(self, block_id: int) -> SegmentFrames:
        """Return a block without caching it."""
        return self.run.read_entry(format_entry_name(self.prefix, block_id), SegmentFrames, Store.read)

    def load_span(self, span: RecordingSpan) -> tuple[NDArray[np.int8], NDArray[np.int64]]:
        """Return the frames of the speech in `span`, and their times in frames."""
        parts = self.run.layout[self.run.layout.recording == np.uint64(span.recording)]
        block_ids = dict.fromkeys(parts.block[(parts.start < span.end) & (parts.end > span.start)].tolist())
        selected = [(np.empty((0, self.width), np.int8), np.empty(0, np.int64))]
        for block in map(self.load_block, block_ids):
            times = block.get_frame_times(self.step)
            is_in_recording = np.repeat(block.recording == np.uint64(span.recording), block.length)
            rows = np.flatnonzero(is_in_recording & (times >= span.start) & (times < span.end))
            selected.append((block.frames[rows], times[rows]))
        frames, times = map(np.concatenate, zip(*selected, strict=True))
        return frames[np.argsort(times)], np.sort(times)
