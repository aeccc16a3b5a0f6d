"""Storing and loading search blocks (see `restriction`)."""

from typing import NamedTuple

import numpy as np

from dpngram.arrays.tables import Id, Int8
from dpngram.features.entries import has_wide_frames, load_block, load_voices
from dpngram.features.feature_block import FeatureBlock
from dpngram.matches.entries import get_groups_name
from dpngram.matches.restriction import (
    BlockSegments,
    SearchBlocks,
    SegmentGroups,
    assign_groups,
    split_blocks,
)
from dpngram.recordings.entries import load_recordings, load_speakers
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext, format_entry_name


class SearchSpeech(NamedTuple):
    """The segments of some search blocks."""

    features: FeatureBlock
    groups: Id
    voices: Int8 | None  # given wide frames


def write_groups(context: RunContext) -> None:
    """Write the groups and search blocks of a restricted search, unless the store has them."""
    if context.store.is_intact(get_groups_name(context)):
        return
    block_ids = load_layout(context).block_ids
    tables = [
        context.store.read(format_entry_name(context.entries.blocks, id), BlockSegments) for id in block_ids
    ]
    segments = BlockSegments.concatenate(tables)
    speakers = load_speakers(context, segments.recording, segments.start)
    groups = assign_groups(load_recordings(context), segments.recording, speakers, context.settings.matches)
    blocks = split_blocks(segments, np.repeat(block_ids, list(map(len, tables))), groups)
    context.store.write(get_groups_name(context), blocks, SegmentGroups(groups))


def load_search_blocks(context: RunContext) -> SearchBlocks:
    if context.settings.matches.is_restricted:
        return context.read_entry(get_groups_name(context), SearchBlocks)
    layout = load_layout(context)
    zeros = np.zeros_like(layout.block_ids)
    return SearchBlocks(layout.block_ids, layout.block_ids, zeros, layout.block_sizes, zeros.view(np.int64))


def load_search_speech(context: RunContext, blocks: SearchBlocks) -> SearchSpeech:
    parts, groups, voices = [], [], []
    for _, block_id, group, _, first_segment in blocks.rows():
        features = load_block(context, block_id)
        segments = np.arange(len(features.length))
        if context.settings.matches.is_restricted:
            segment_groups = context.read_entry(get_groups_name(context), SegmentGroups).segment_group
            segments = segments[segment_groups[first_segment + segments] == np.uint64(group)]
            features = features.select_segments(segments)
        parts.append(features)
        groups.append(np.full(len(segments), group, np.uint64))
        if has_wide_frames(context):
            voices.append(load_voices(context, block_id).voice[segments])
    return SearchSpeech(
        FeatureBlock.concatenate(parts), np.concatenate(groups), np.concatenate(voices) if voices else None
    )
