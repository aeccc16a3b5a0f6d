"""The segments stage: splits each recording into speech segments, and lays them out in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.tables import Id, Int32
from dpngram.arrays.time_units import convert_to_frames
from dpngram.filterbank.bandwidth import count_usable_bands, select_band_count
from dpngram.filterbank.spectra import BAND_COUNT
from dpngram.formats.intervals import Intervals
from dpngram.recordings.entries import (
    load_allowed_spans,
    load_duplicate_intervals,
    load_pack,
    load_recordings,
)
from dpngram.recordings.packs import split_packs_into_batches
from dpngram.recordings.span_selection import apply_vad
from dpngram.runtime.pool import Pool
from dpngram.segments.blocks import Layout, Parts, Segments, build_layout, group_into_parts
from dpngram.segments.entries import compute_stage_key, format_layout_prefix, load_segments, sort_parts
from dpngram.storage.context import RunContext, format_entry_name
from dpngram.voice_activity.segmentation import detect_segments, fit_segments

MAX_PACKS_PER_TASK = 4


@dataclass(frozen=True, eq=False)
class PackSegments(Segments):
    """The segments of a pack's recordings."""

    bands: Int32  # the usable band count of the segment's recording


def run_stage(pool: Pool, context: RunContext, vad: Intervals | None) -> RunContext:
    recordings, spans = load_recordings(context), load_allowed_spans(context)
    is_partial = spans.end - spans.start < recordings.frames[recordings.find_rows(spans.recording)]
    key = compute_stage_key(context, vad, spans[is_partial])
    if vad is not None:
        context = apply_vad(context, vad)
        if len(missing := recordings.name[~np.isin(recordings.id, load_allowed_spans(context).recording)]):
            pool.progress.log_message(
                f"The VAD file gives no speech for {len(missing)} recording(s), such as {missing[0]}"
            )
    # Later stages use only `key`, so that they outlast a change of the recordings that `vad` covers.
    context = context.replace_entries(segments=f"segments/{key}-{compute_digest(context.entries.spans)}")
    return merge_results(
        context, key, pool.map("segments", run_task, plan_tasks(pool, context, vad is not None))
    )


def plan_tasks(
    pool: Pool, context: RunContext, has_vad: bool
) -> Iterator[tuple[RunContext, dict[str, Id], bool]]:
    for packs in split_packs_into_batches(pool, context, MAX_PACKS_PER_TASK):
        yield context, packs, has_vad


def run_task(context: RunContext, packs: dict[str, Id], has_vad: bool) -> tuple[Parts, int]:
    """Segment `packs`, which maps names to recording ids. Return their parts and their narrowband frames."""
    tables = []
    for pack, ids in packs.items():
        name, compute = (
            format_entry_name(context.entries.segments, pack),
            partial(_segment_pack, context, pack, has_vad),
        )
        table = context.store.get_or_compute(name, PackSegments, compute, compact=True)
        tables.append(table[np.isin(table.recording, ids)])
    segments = PackSegments.concatenate(tables)
    parts = group_into_parts(_exclude_duplicates(context, segments), context.settings.features.step)
    is_narrowband = np.isin(parts.recording, segments.recording[segments.bands < BAND_COUNT])
    return parts, int(parts.speech[is_narrowband].sum())


def merge_results(context: RunContext, key: str, results: list[tuple[Parts, int]]) -> RunContext:
    """Extend the stored layout with the new parts in `results`."""
    parts = sort_parts(context, Parts.concatenate(parts for parts, _ in results))
    store, prefix = context.store, format_layout_prefix(key, context.settings.features.step)
    layout = build_layout(
        parts, store.read_latest_version(prefix, Layout), convert_to_frames(context.settings.job.block)
    )
    band_count = select_band_count(sum(frames for _, frames in results), int(parts.speech.sum()))
    return replace(context, band_count=band_count).replace_entries(layout=store.write_version(prefix, layout))


def _segment_pack(context: RunContext, name: str, has_vad: bool) -> PackSegments:
    pack, settings = load_pack(context, name), context.settings.segments
    rows: list[tuple[int, int, int, int]] = []
    for recording in dict.fromkeys(pack.id.tolist()):
        spectra = pack[recording]
        if has_vad:
            allowed = load_allowed_spans(context).get_recording(recording)
            spans = fit_segments(np.column_stack([allowed.start, allowed.end]), spectra, settings)
        else:
            spans = detect_segments(spectra, settings)
        if context.entries.spans:
            spans = load_allowed_spans(context).restrict_segments(
                recording, spans, convert_to_frames(settings.min_length)
            )
        band_count = count_usable_bands(spectra) if len(spans) else BAND_COUNT
        rows += [(recording, start, end, band_count) for start, end in spans.tolist()]
    return PackSegments.from_rows(rows)


def _exclude_duplicates(context: RunContext, segments: Segments) -> Segments:
    """Return the stored `segments` as `load_segments` returns them, grouped by recording."""
    is_affected = np.isin(segments.recording, load_duplicate_intervals(context).duplicate)
    unaffected = Segments(segments.recording, segments.start, segments.end)[~is_affected]
    ids = dict.fromkeys(segments.recording[is_affected].tolist())
    reduced = Segments.from_rows((id, *span) for id in ids for span in load_segments(context, id).tolist())
    return Segments.concatenate([unaffected, reduced])
