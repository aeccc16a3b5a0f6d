"""Excerpts: the parts of the speech that one partition needs, gathered from all shards."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dpngram.arrays.indexing import expand_ranges
from dpngram.arrays.tables import Int8, Int32, Int64
from dpngram.arrays.threads import map_slices
from dpngram.terms.shards import ShardedSpeech

BATCH_SIZE = 2**15


@dataclass(frozen=True)
class Excerpts:
    """Excerpt e is `frames[bounds[e] : bounds[e + 1]]`, and starts at row `starts[e]` of the speech."""

    frames: Int8
    bounds: Int64
    starts: Int64

    @classmethod
    def gather(cls, speech: ShardedSpeech, intervals: Int32, padding: int, width: int) -> Self:
        """Return the union of `intervals` `[n, 2]`, each extended by `padding` rows within its segment.

        `width` is that of a frame.
        """
        segments, segment_bounds = speech.find_segments(intervals[:, 0]), speech.segments.bounds
        starts = np.sort(np.maximum(intervals[:, 0] - padding, segment_bounds[segments]))
        ends = np.sort(np.minimum(intervals[:, 1] + padding, segment_bounds[segments + 1]))
        is_gap = np.r_[True, starts[1:] >= ends[:-1], True][: len(starts) + 1]
        starts, ends = starts[is_gap[:-1]], ends[is_gap[1:]]
        bounds = np.r_[0, np.cumsum(ends - starts)]
        frames = np.empty((bounds[-1], width), np.int8)

        def copy_excerpts(shard: int, excerpts: Int64) -> None:
            _, rows = expand_ranges(
                starts[excerpts] - speech.offsets[shard], ends[excerpts] - speech.offsets[shard]
            )
            source, output = speech.load_shard(shard).frames, frames[bounds[excerpts[0]] :]
            # In the default mode, `take` buffers its output.
            map_slices(
                lambda batch: source.take(rows[batch], 0, output[batch], "clip"), len(rows), BATCH_SIZE
            )

        for group in speech.group_by_shard(starts):
            copy_excerpts(*group)
        return cls(frames, bounds, starts)

    def convert_from_speech(self, intervals: Int32 | Int64) -> Int64:
        """Return `intervals` `[n, 2]` of the speech as rows of `frames`."""
        excerpts = np.searchsorted(self.starts, intervals[:, :1], "right") - 1
        return np.asarray(intervals + (self.bounds[:-1] - self.starts)[excerpts])

    def convert_to_speech(self, intervals: Int64) -> Int64:
        """Return `intervals` `[n, 2]` of `frames` as rows of the speech."""
        excerpts = np.searchsorted(self.bounds, intervals[:, :1], "right") - 1
        return np.asarray(intervals + (self.starts - self.bounds[:-1])[excerpts])
