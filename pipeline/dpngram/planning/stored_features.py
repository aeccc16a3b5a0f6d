"""The layout that a job would have, and which of its blocks have stored features."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.indexing import expand_ranges, is_in_strings
from dpngram.arrays.tables import Arrays, Bool
from dpngram.arrays.time_units import convert_to_frames
from dpngram.features.calibration import Calibration
from dpngram.features.entries import compute_stage_key, compute_wide_key
from dpngram.features.projection import Projection
from dpngram.features.sample import CalibrationSample
from dpngram.features.sources import npy_files, select_source
from dpngram.features.sources.precomputed import PrecomputedSource
from dpngram.features.sources.protocol import FeatureSource
from dpngram.filterbank.bandwidth import NARROWBAND_BAND_COUNT
from dpngram.filterbank.spectra import BAND_COUNT
from dpngram.planning.corpus import Corpus
from dpngram.recordings.allowed_spans import AllowedSpans
from dpngram.recordings.entries import load_allowed_spans, load_recordings
from dpngram.runtime.pool import Pool
from dpngram.segments import stage as segments
from dpngram.segments.blocks import PART_FRAMES, Layout, Parts
from dpngram.segments.entries import format_layout_prefix, load_layout
from dpngram.storage.context import RunContext, format_entry_name

MISSING = "blocks/missing"  # the prefix of blocks whose projection or calibration is still to be fitted


class StoredFeatures(NamedTuple):
    context: RunContext  # with the names of the stage's entries
    source: type[FeatureSource]
    pending_fraction: float  # of the speech, which has no stored search frames
    unencoded_fraction: float  # likewise for wide frames
    needs_fit: bool  # of the projection


def plan_layout(corpus: Corpus, speech_fraction: float) -> tuple[RunContext, Layout, float]:
    """Return the context after the segments stage, its layout, and the fraction of the audio still to segment."""
    context, store, key = corpus.context, corpus.store, corpus.segments_key
    recordings, spans = load_recordings(context), load_allowed_spans(context)
    step = context.settings.features.step
    stored = store.read_latest_version(format_layout_prefix(key, step), Layout)
    if not len(stored) and corpus.result:  # another step changes only `searched`
        stored = store.read_latest_version(
            format_layout_prefix(key, corpus.result.settings.features.step), Layout
        )
        stored = replace(stored, searched=stored.speech // step)
    is_segmented = np.isin(recordings.id, stored.recording)
    is_segmented |= is_in_strings(recordings.pack, set(recordings.pack[is_segmented]))  # it has no speech
    is_segmented &= recordings.pack != ""
    stored = stored[np.isin(stored.recording, recordings.id[is_segmented])]
    kept = Parts(stored.recording, stored.start, stored.end, stored.speech, stored.segments, stored.searched)
    new = _estimate_parts(
        spans[np.isin(spans.recording, recordings.id[~is_segmented])], speech_fraction, step
    )
    context = segments.merge_results(
        context.replace_entries(segments=f"segments/{key}"), key, [(kept, 0), (new, 0)]
    )
    return context, load_layout(context), float(np.average(~is_segmented, weights=recordings.frames + 1))


def find_stored_features(pool: Pool, corpus: Corpus, context: RunContext, layout: Layout) -> StoredFeatures:
    settings = context.settings.features
    source = select_source(settings.source)
    if source is not PrecomputedSource:
        _, settings = source(context).identify_features(pool)
    else:
        npy_files.find_files(settings.source, load_recordings(context).name.tolist())
        if decoded := corpus.select_decoded(context):  # the others have no length to validate files with
            _, settings = source(decoded).identify_features(pool)
    if not source.is_cepstral:
        key = compute_wide_key(context, settings)
        projection = _read_current_fit(context, layout, f"corpus/projection{key}", Projection)
        context = context.replace_entries(
            wide_blocks=f"blocks/wide{compute_digest(key, projection)}" if projection else MISSING
        )
    context = context.replace_entries(blocks=MISSING)
    for band_count in (NARROWBAND_BAND_COUNT, BAND_COUNT):  # which one applies shows only in the stored keys
        key = compute_stage_key(replace(context, band_count=band_count), settings)
        if calibration := _read_current_fit(context, layout, f"corpus/calibration{key}", Calibration):
            context = context.replace_entries(blocks=f"blocks/{compute_digest(key, calibration)}")
    pending, unencoded = (
        int(layout.speech[~find_stored_parts(context, layout, prefix)].sum())
        / (int(layout.speech.sum()) or 1)
        for prefix in (context.entries.blocks, context.entries.wide_blocks or context.entries.blocks)
    )
    return StoredFeatures(context, source, pending, unencoded, context.entries.wide_blocks == MISSING)


def find_stored_parts(context: RunContext, layout: Layout, prefix: str) -> Bool:
    """Return a mask of the parts whose block has an entry under `prefix`."""
    names = set(context.store.list_entries(prefix))
    is_stored = [format_entry_name(prefix, id) in names for id in layout.block_ids]
    return np.repeat(np.array(is_stored, bool), np.diff(layout.bounds))


def _read_current_fit[Kind: Arrays](
    context: RunContext, layout: Layout, prefix: str, kind: type[Kind]
) -> Kind | None:
    """Return the latest version under `prefix`, unless there is none or it has expired for `layout`."""
    store, sample_frames = context.store, convert_to_frames(context.settings.features.sample)
    if (name := store.find_latest_version(prefix)) and not store.read(name, CalibrationSample).is_outdated(
        layout, sample_frames
    ):
        return store.read(name, kind)
    return None


def _estimate_parts(spans: AllowedSpans, speech_fraction: float, step: int) -> Parts:
    """Return `spans` in parts, as if each had `speech_fraction` of speech in one segment."""
    rows, indices = expand_ranges(0, -(-(spans.end - spans.start) // PART_FRAMES))
    start = spans.start[rows] + indices * PART_FRAMES
    end = np.minimum(start + PART_FRAMES, spans.end[rows])
    speech = np.rint((end - start) * speech_fraction).astype(np.int32)
    parts = Parts(spans.recording[rows], start, end, speech, np.ones_like(speech), -(-speech // step))
    return parts[speech > 0]
