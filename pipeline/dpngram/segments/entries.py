"""The entries of the segments stage: each pack's segments, and their layout in blocks."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.time_units import convert_to_frames
from dpngram.formats.intervals import Intervals
from dpngram.recordings.allowed_spans import AllowedSpans
from dpngram.recordings.entries import get_pack_name, load_duplicate_intervals, load_manifest, load_recordings
from dpngram.segments.blocks import Layout, Parts, Segments
from dpngram.storage.context import RunContext, compute_key, format_entry_name

REVISION = 1  # of voice activity detection and of the grouping into parts


def compute_stage_key(context: RunContext, vad: Intervals | None, partial_spans: AllowedSpans) -> str:
    """Return the key of the segments. `partial_spans` are the allowed spans that are not whole recordings."""
    columns = [partial_spans.recording, partial_spans.start, partial_spans.end] if len(partial_spans) else []
    return compute_key(REVISION, context.settings.segments, vad, *columns)


def format_layout_prefix(key: str, step: int) -> str:
    return f"corpus/layout{compute_digest(key, step)}"


def list_required_entries(context: RunContext) -> Iterator[str]:
    yield context.entries.layout
    yield from (
        format_entry_name(context.entries.segments, pack) for pack in set(load_manifest(context).pack)
    )


def load_layout(context: RunContext) -> Layout:
    return context.read_entry(context.entries.layout, Layout)


def load_segments(context: RunContext, recording: int) -> NDArray[np.int32]:
    """Return the segments `[n, 2]` of `recording`, without its duplicate intervals."""
    name = format_entry_name(context.entries.segments, get_pack_name(context, recording))
    segments, min_frames = (
        context.read_entry(name, Segments),
        convert_to_frames(context.settings.segments.min_length),
    )
    spans = segments[segments.recording == np.uint64(recording)].spans
    return load_duplicate_intervals(context).subtract_from(recording, spans, min_frames)


def sort_parts[Rows: Parts](context: RunContext, parts: Rows) -> Rows:
    """Return `parts` in manifest order, which reads each pack about once, and then by start time."""
    return parts[np.lexsort((parts.start, load_recordings(context).find_rows(parts.recording)))]
