"""Shards: consecutive ranges of the speech, sorted by recording and start, of which a task holds one at a time.

A *row* is the index of a frame in all the speech, and an interval is a start and an end row.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np

from dpngram.arrays.indexing import find_run_bounds, sort_rows
from dpngram.arrays.tables import Arrays, Int32, Int64
from dpngram.arrays.threads import concatenate_in_threads, map_items, map_slices
from dpngram.arrays.time_units import convert_to_frames
from dpngram.errors import DpngramError
from dpngram.features.feature_block import SegmentFrames
from dpngram.features.segment_rows import SegmentRows
from dpngram.segments.blocks import Layout
from dpngram.terms.workspace import Step, Workspace

SHARD_HOURS = 8  # of speech in a shard, until there are `TYPICAL_MAX_SHARD_COUNT`
MAX_SHARD_HOURS = 16  # bounds the memory of a task
TYPICAL_MAX_SHARD_COUNT = 16  # some steps read every shard in each task, so larger shards cost less
MAX_ROW_COUNT = 2**31 - 2**16  # rows are stored in 32 bits, and may be padded
SEGMENT_BATCH_SIZE = 512


def count_shards(layout: Layout) -> int:
    """Return the number of shards, which depends only on the duration of the speech."""
    hours = int(layout.speech.sum(dtype=np.int64)) / convert_to_frames(3600)
    return ceil(max(min(hours / SHARD_HOURS, TYPICAL_MAX_SHARD_COUNT), hours / MAX_SHARD_HOURS))


def find_shard_starts(layout: Layout, shard_count: int) -> list[tuple[int, int]]:
    """Return the first recording and time of at most `shard_count` shards of about equal size.

    The blocks do not affect the result.
    """
    parts = layout[np.lexsort((layout.start, layout.recording))]
    ends = np.cumsum(parts.speech, dtype=np.int64)
    first = parts[find_run_bounds((ends - parts.speech) * shard_count // ends[-1:])[:-1]]
    return list(zip(first.recording.tolist(), first.start.tolist(), strict=True))


def _merge_segments[Speech: SegmentFrames](parts: Sequence[Speech]) -> Speech:
    """Return the segments of all `parts`, sorted by recording and start."""
    speech = concatenate_in_threads(parts)
    order = np.lexsort((speech.start, speech.recording))
    if (np.diff(order) == 1).all():
        return speech
    batches = map_slices(lambda batch: speech.select_segments(order[batch]), len(order), SEGMENT_BATCH_SIZE)
    return concatenate_in_threads(batches)


def _sort_blocks(workspace: Workspace, index: int) -> list[Arrays]:
    """Return the segments of some blocks in order. A block may have speech of every shard, and is read only here."""
    return [_merge_segments(workspace.speech_loaders[index]())]


def _collect_shard(workspace: Workspace, shard: int) -> list[Arrays]:
    def read_range(index: int) -> SegmentFrames:
        speech = workspace.read(BLOCK_STEP, index, workspace.speech_type)
        segments, starts = range(len(speech.start)), workspace.shard_starts[shard : shard + 2]
        bounds = [
            bisect_left(segments, start, key=lambda row: (int(speech.recording[row]), speech.start[row]))
            for start in starts
        ]
        return speech.select_segments(np.arange(*[*bounds, len(segments)][:2]))

    if workspace.shard_count == len(workspace.speech_loaders) == 1:
        return [workspace.read(BLOCK_STEP, 0, workspace.speech_type)]
    return [_merge_segments(map_items(read_range, range(len(workspace.speech_loaders))))]


BLOCK_STEP = Step("blocks", _sort_blocks, lambda workspace: len(workspace.speech_loaders))
SHARD_STEP = Step("shard", _collect_shard)


@dataclass(frozen=True)
class ShardedSpeech:
    """All segments, and access to their frames one shard at a time."""

    workspace: Workspace
    segments: SegmentRows
    segment_offsets: Int64  # shard s has the segments from `segment_offsets[s]` to `segment_offsets[s + 1]`
    offsets: Int64  # likewise for rows

    @classmethod
    def open(cls, workspace: Workspace) -> Self:
        segments = SegmentRows.concatenate(tables := workspace.read_each(SHARD_STEP, SegmentRows))
        if segments.bounds[-1] > MAX_ROW_COUNT:
            raise DpngramError(
                f"the speech has {segments.bounds[-1]} frames; at most {MAX_ROW_COUNT} can be clustered"
            )
        segment_offsets = np.cumsum([0, *(len(table.start) for table in tables)])
        return cls(workspace, segments, segment_offsets, segments.bounds[segment_offsets])

    def get_segment_bounds(self, shard: int) -> Int64:
        """Return the first row of each segment of `shard`, and the end of the last."""
        return self.segments.bounds[self.segment_offsets[shard] : self.segment_offsets[shard + 1] + 1]

    def find_segments(self, rows: Int32 | Int64) -> Int64:
        return np.searchsorted(self.segments.bounds, rows, "right") - 1

    def load_shard(self, shard: int) -> SegmentFrames:
        return self.workspace.read(SHARD_STEP, shard, SegmentFrames)

    def group_by_shard(self, rows: Int32 | Int64) -> Iterator[tuple[int, Int64]]:
        """Yield each shard that has some of `rows`, and their ascending indices in `rows`."""
        shards = np.searchsorted(self.offsets[1:-1], rows, "right")
        order = sort_rows(shards) if len(self.offsets) > 2 else np.arange(len(rows))
        for shard, indices in enumerate(np.split(order, np.cumsum(np.bincount(shards)))):
            if len(indices):
                yield shard, indices
