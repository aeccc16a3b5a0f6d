"""The wide frames of intervals, such as sentences, which may span several segments and blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dpngram.arrays.indexing import expand_ranges, group_rows
from dpngram.arrays.tables import Int64
from dpngram.asr.overlaps import TimedRows, find_overlaps, list_midpoints
from dpngram.features.entries import load_wide_block
from dpngram.features.feature_block import WIDE_STEP, SegmentFrames, WideBlock
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext
from dpngram_kernels.wide_frames import WIDE_WIDTH


@dataclass(frozen=True, eq=False)
class Utterances(SegmentFrames):
    """The speech of intervals. Its segments are the run's, clipped to an interval, by interval and then time."""

    utterance: Int64  # of each segment: the index of its interval

    @classmethod
    def from_block(cls, block: WideBlock) -> Self:
        """Return each segment of `block` as an utterance."""
        columns = block.recording, block.start, block.end, block.length, block.frames
        return cls(*columns, np.arange(len(block.start)))

    @cached_property
    def segment_by_row(self) -> Int64:
        return np.repeat(np.arange(len(self.length)), self.length)

    def get_rows(self, utterance: int) -> slice:
        """Return the rows of `frames` of one utterance. There are none if its interval has no speech."""
        return slice(*self.bounds[np.searchsorted(self.utterance, [utterance, utterance + 1])])

    def select_segments(self, segments: Int64) -> Self:
        _, rows = expand_ranges(self.bounds[segments], self.bounds[segments + 1])
        return type(self)(
            *(array[rows if name == "frames" else segments] for name, array in self.columns().items())
        )


def clip_segments(segments: SegmentFrames, intervals: TimedRows) -> tuple[Int64, Int64, Int64]:
    """Return, for each overlap of an interval and a segment, both their indices and its rows `[n, 2]` of frames."""
    indices, segment = find_overlaps(segments, intervals)
    offsets = (
        np.column_stack([intervals.start[indices], intervals.end[indices]]) - segments.start[segment, None]
    )
    rows = segments.bounds[segment, None] + (-(-offsets // WIDE_STEP)).clip(0, segments.length[segment, None])
    has_frames = rows[:, 1] > rows[:, 0]
    return indices[has_frames], segment[has_frames], rows[has_frames]


def locate_intervals(segments: SegmentFrames, intervals: TimedRows) -> tuple[Int64, Int64]:
    """Return the indices of the `intervals` that have frames, and the rows `[n, 2]` of each one's longest overlap."""
    indices, _, rows = clip_segments(segments, intervals)
    order = np.lexsort((rows[:, 0] - rows[:, 1], indices))
    found, first = np.unique(indices[order], return_index=True)
    return found, rows[order[first]]


def iterate_block_rows(context: RunContext, intervals: TimedRows) -> Iterator[tuple[int, Int64]]:
    """Yield the id of each block that has the midpoint of one of `intervals`, and the indices of those."""
    layout = load_layout(context)
    rows, parts = find_overlaps(layout, list_midpoints(intervals))
    for block_id, indices in group_rows(layout.block[parts]).items():
        yield block_id, rows[indices]


def load_utterances(context: RunContext, intervals: TimedRows) -> Utterances:
    """Return the speech of `intervals`, reading only the blocks that have some."""
    layout = load_layout(context)
    parts = [Utterances(*np.empty((4, 0)), np.empty((0, WIDE_WIDTH)), np.empty(0))]  # type: ignore[call-arg]
    for block_id in np.unique(layout.block[find_overlaps(layout, intervals)[1]]):
        block = load_wide_block(context, block_id)
        indices, segment, ranges = clip_segments(block, intervals)
        _, rows = expand_ranges(*ranges.T)
        times = block.convert_rows_to_times(ranges, WIDE_STEP, segment)
        parts.append(Utterances(*times, np.diff(ranges)[:, 0], block.frames[rows], indices))
    speech = Utterances.concatenate(parts)
    return speech.select_segments(np.lexsort((speech.start, speech.utterance)))
