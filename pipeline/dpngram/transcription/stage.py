"""The transcription stage: cuts each recording's segments into terms and the intervals between them."""

from functools import partial

import numpy as np

from dpngram.arrays.indexing import is_in_ids
from dpngram.arrays.tables import Id
from dpngram.recordings.entries import load_allowed_spans, load_spectra
from dpngram.recordings.packs import split_packs_into_batches
from dpngram.runtime.pool import Pool
from dpngram.segments.entries import load_segments
from dpngram.storage.context import RunContext, format_entry_name
from dpngram.terms.entries import load_boundaries, load_occurrences
from dpngram.terms.occurrences import Occurrences, WordBoundaries
from dpngram.transcription.entries import name_entries
from dpngram.transcription.word_segmentation import transcribe_recordings

MAX_PACKS_PER_TASK = 16


def run_stage(pool: Pool, context: RunContext) -> RunContext:
    context = name_entries(context)
    pool.map("transcribe", run_task, plan_tasks(pool, context))
    return context


def plan_tasks(pool: Pool, context: RunContext) -> list[tuple[RunContext, dict[str, Id]]]:
    return [(context, packs) for packs in split_packs_into_batches(pool, context, MAX_PACKS_PER_TASK)]


def run_task(context: RunContext, packs: dict[str, Id]) -> None:
    """Write the transcription of each of `packs`, which maps names to recording ids."""
    occurrences, boundaries = load_occurrences(context), load_boundaries(context)
    has_lattice = len(boundaries) > 0
    occurrences, boundaries = _select_recordings(occurrences, boundaries, np.concatenate([*packs.values()]))
    for pack, recordings in packs.items():
        compute = partial(_transcribe_pack, context, recordings, occurrences, boundaries, has_lattice)
        context.store.get_or_compute(
            format_entry_name(context.entries.transcriptions, pack), Occurrences, compute, compact=True
        )


def _select_recordings(
    occurrences: Occurrences, boundaries: WordBoundaries, recordings: Id
) -> tuple[Occurrences, WordBoundaries]:
    return occurrences[is_in_ids(occurrences.recording, recordings)], boundaries[
        is_in_ids(boundaries.boundary_recording, recordings)
    ]


def _transcribe_pack(
    context: RunContext,
    recordings: Id,
    occurrences: Occurrences,
    boundaries: WordBoundaries,
    has_lattice: bool,
) -> Occurrences:
    segments = {id: spans for id in recordings.tolist() if len(spans := load_segments(context, id))}
    recordings, end_limits = np.array([*segments], np.uint64), None
    if context.entries.spans:
        allowed_ends = (load_allowed_spans(context).get_recording(id).end for id in segments)
        end_limits = [
            ends[np.searchsorted(ends, spans[:, 1])]
            for ends, spans in zip(allowed_ends, segments.values(), strict=True)
        ]
    occurrences, boundaries = _select_recordings(occurrences, boundaries, recordings)
    return transcribe_recordings(
        recordings,
        [load_spectra(context, id) for id in segments],
        [*segments.values()],
        occurrences,
        boundaries if has_lattice else None,
        context.settings.transcription,
        end_limits,
    )
