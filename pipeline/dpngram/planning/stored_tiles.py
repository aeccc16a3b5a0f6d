"""The tiles that a job would search, without those that a restriction excludes or a checkpoint covers."""

from contextlib import suppress

import numpy as np

from dpngram.matches.restriction import (
    BlockSegments,
    SearchBlocks,
    assign_groups,
    list_excluded_tiles,
    split_blocks,
)
from dpngram.matches.search_blocks import load_search_blocks
from dpngram.matches.tiles import Coverage, Rectangle, TilePlan
from dpngram.planning.stored_features import find_stored_parts
from dpngram.recordings.entries import load_allowed_spans, load_recordings, load_speakers
from dpngram.segments.blocks import Layout
from dpngram.storage.context import RunContext, format_entry_name
from dpngram.storage.store import CorruptEntryError


def plan_tiles(context: RunContext, layout: Layout) -> TilePlan:
    settings = context.settings.matches
    if not len(layout):
        return TilePlan(layout.block_sizes, [])
    blocks = _plan_search_blocks(context, layout) if settings.is_restricted else load_search_blocks(context)
    covered: list[Rectangle] = []
    for name in context.store.list_entries(context.entries.checkpoints):
        with suppress(CorruptEntryError):
            coverage = context.store.read(name, Coverage)
            if not settings.is_restricted or np.isin(coverage.blocks, blocks.id).all():
                covered += coverage.map_to_blocks(blocks.id)
    return TilePlan(blocks.size, covered, list_excluded_tiles(blocks, settings))


def _plan_search_blocks(context: RunContext, layout: Layout) -> SearchBlocks:
    """Return the search blocks of a restricted search. In a block that is not stored, parts stand for segments."""
    is_stored, tables = find_stored_parts(context, layout, context.entries.blocks), []
    for index, block_id in enumerate(layout.block_ids):
        parts = layout.get_block_parts(index)
        tables.append(BlockSegments(parts.recording, parts.start, parts.searched))
        if is_stored[layout.bounds[index]]:
            with suppress(CorruptEntryError):
                tables[-1] = context.store.read(
                    format_entry_name(context.entries.blocks, block_id), BlockSegments
                )
    segments, spans = BlockSegments.concatenate(tables), load_allowed_spans(context)
    # With the spans, every speaker is present, even one at whose speech no part starts.
    ids, starts = np.append(segments.recording, spans.recording), np.append(segments.start, spans.start)
    groups = assign_groups(
        load_recordings(context), ids, load_speakers(context, ids, starts), context.settings.matches
    )
    return split_blocks(
        segments, np.repeat(layout.block_ids, list(map(len, tables))), groups[: len(segments)]
    )
