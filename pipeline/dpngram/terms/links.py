"""Links: each match in both directions, as intervals of rows, in the shard of its source."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpngram.arrays.indexing import sort_rows
from dpngram.arrays.tables import Arrays, Float32, Int32, Table
from dpngram.arrays.threads import concatenate_in_threads, map_items, map_slices
from dpngram.terms.shards import ShardedSpeech
from dpngram.terms.workspace import Step, Workspace

BATCH_SIZE = 2**15


@dataclass(frozen=True, eq=False)
class ShardLinks(Table):
    """Sorted by the start of `source`. Links with equal starts are in any order."""

    source: Int32  # [n, 2]
    target: Int32  # [n, 2]
    score: Float32


def _sort_links(parts: Sequence[ShardLinks]) -> ShardLinks:
    links = concatenate_in_threads(parts)
    order = sort_rows(links.source[:, 0])
    return concatenate_in_threads(map_slices(lambda batch: links[order[batch]], len(order), BATCH_SIZE))


def _convert_matches(workspace: Workspace, index: int) -> list[Arrays]:
    """Return the links of one table of matches, whose sources may be in any shard."""
    segments, matches = ShardedSpeech.open(workspace).segments, workspace.match_loaders[index]()

    def convert_batch(rows: slice) -> ShardLinks:
        a, b = matches[rows].locate_sides(segments, workspace.frame_step)
        return ShardLinks(np.concatenate([a, b]), np.concatenate([b, a]), np.tile(matches.score[rows], 2))

    return [_sort_links(map_slices(convert_batch, len(matches), BATCH_SIZE))]


def collect_links(speech: ShardedSpeech, shard: int) -> ShardLinks:
    """Return the links whose source is in `shard`, from the results of `MATCH_STEP`."""

    def read_range(index: int) -> ShardLinks:
        links = speech.workspace.read(MATCH_STEP, index, ShardLinks)
        # `np.searchsorted` would read the whole column, since it is not contiguous.
        bounds = (bisect_left(links.source[:, 0], row) for row in speech.offsets[shard : shard + 2])
        return links[np.arange(*bounds)]

    return _sort_links(map_items(read_range, range(len(speech.workspace.match_loaders))))


MATCH_STEP = Step("matches", _convert_matches, lambda workspace: len(workspace.match_loaders))
