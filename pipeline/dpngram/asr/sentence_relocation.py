"""Keeps sentences on their sound when their recording is edited, becomes a copy, or repeats other audio."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from dpngram.arrays.tables import Bool, Id, Int32, Table
from dpngram.arrays.time_units import convert_to_frames
from dpngram.asr.sentence_merging import SentenceEdits
from dpngram.labels.anchor_search import search_anchors
from dpngram.labels.anchors import Anchor
from dpngram.labels.edits import MS_PER_FRAME, Source
from dpngram.labels.relocation import EnvelopeCache
from dpngram.recordings.entries import (
    MANIFEST_PREFIX,
    load_duplicate_intervals,
    load_manifest,
    load_recordings,
)
from dpngram.recordings.manifest import Recordings, diff_manifests
from dpngram.storage.context import Entries, RunContext
from dpngram.storage.store import CorruptEntryError

MAX_PADDING_FRAMES = 15  # by which a codec may change the length of a recording

Span = tuple[int, int, int]  # a recording id, and the start and end frames that a transcript file gives


@dataclass(frozen=True, eq=False)
class SentenceShifts(Table):
    """Spans whose times in the transcript files are those of an earlier version of their recording."""

    recording: Id
    start: Int32
    end: Int32
    shift: Int32  # the frames by which the sound is now later
    is_found: Bool  # whether the recording still has the sound


def list_spans(rows: SentenceEdits | SentenceShifts) -> list[Span]:
    return [*zip(rows.recording.tolist(), rows.start.tolist(), rows.end.tolist(), strict=True)]


def get_shifts(edits: SentenceEdits, shifts: SentenceShifts) -> tuple[Int32, Bool]:
    """Return the shift of each of `edits`, and whether its recording still has its sound."""
    row_by_span = {span: row for row, span in enumerate(list_spans(shifts))}
    rows = np.array([row_by_span.get(span, -1) for span in list_spans(edits)], np.intp)
    return np.append(shifts.shift, np.int32(0))[rows], np.append(shifts.is_found, True)[rows]


def apply_shifts(edits: SentenceEdits, shifts: SentenceShifts) -> SentenceEdits:
    """Return those of `edits` whose sound remains, at its current times."""
    shift, is_found = get_shifts(edits, shifts)
    return replace(edits, start=(edits.start + shift).clip(0), end=edits.end + shift)[is_found]


def follow_edited_recordings(
    context: RunContext, edits: SentenceEdits, shifts: SentenceShifts
) -> tuple[SentenceEdits, SentenceShifts]:
    """Return `edits` and `shifts` with rows for each recording that was edited since the stored manifest."""
    if not len(edits) or not (catalogue := context.store.find_latest_version(MANIFEST_PREFIX)):
        return edits, shifts
    previous = RunContext(context.path, context.store, context.settings, Entries(catalogue=catalogue))
    before = load_recordings(previous)
    changed = diff_manifests(before, load_manifest(context))["changed"]
    changed = changed[changed.pack != ""]  # an estimate decodes no audio
    if not len(changed):
        return edits, shifts
    row_by_name, known_spans = {name: row for row, name in enumerate(before.name)}, set(list_spans(edits))
    envelopes, new_edits, new_shifts = (EnvelopeCache(previous), EnvelopeCache(context)), [], []
    for row in np.argsort(changed.pack, kind="stable").tolist():
        old, new = before[[row_by_name[changed.name[row]]]], changed[[row]]
        rows = edits[edits.recording == old.id[0]]
        shift, is_found = _search_sentences(rows, shifts, old, new, *envelopes)
        rows = replace(rows, recording=np.full(len(rows), new.id[0]))
        # If an earlier version returns, the spans that it had then are already located in it.
        is_new = np.array([span not in known_spans for span in list_spans(rows)], bool)
        new_edits.append(rows[is_new])
        located = SentenceShifts(rows.recording, rows.start, rows.end, shift, is_found)
        new_shifts.append(located[is_new & ((shift != 0) | ~is_found)])
    return SentenceEdits.concatenate([edits, *new_edits]), SentenceShifts.concatenate([shifts, *new_shifts])


def _search_sentences(
    edits: SentenceEdits,
    shifts: SentenceShifts,
    old: Recordings,
    new: Recordings,
    old_envelopes: EnvelopeCache,
    new_envelopes: EnvelopeCache,
) -> tuple[Int32, Bool]:
    """Return the shift in the one recording `new` of each of `edits`, which are in `old`, and whether it has one."""
    (shift, is_found), old_id, name = get_shifts(edits, shifts), int(old.id[0]), old.name[0]
    spans = [*zip((edits.start + shift).clip(0).tolist(), (edits.end + shift).tolist(), strict=True)]
    sources = [Source(old_id, name, start * MS_PER_FRAME, end * MS_PER_FRAME) for start, end in spans]
    shift_by_source = {}
    with suppress(CorruptEntryError):  # the spectra of `old` are damaged
        anchors = {
            sources[row]: Anchor.from_envelope(old_envelopes.load(old_id), *spans[row])
            for row in np.flatnonzero(is_found).tolist()
        }
        for location in search_anchors(anchors, {int(new.id[0]): name}, new_envelopes.load):
            shift_by_source[location.source] = location.start_shift // MS_PER_FRAME
    # Noise reduction can make the sound unrecognizable, but it keeps the length of the recording.
    if abs(int(new.frames[0]) - int(old.frames[0])) > MAX_PADDING_FRAMES:
        is_found &= np.array([source in shift_by_source for source in sources], bool)
    return shift + np.array([shift_by_source.get(source, 0) for source in sources], np.int32), is_found


def log_shifts(edits: SentenceEdits, shifts: SentenceShifts, recordings: Recordings) -> None:
    """Warn of those of `edits` in `recordings` that are not used at the times that their files give."""
    edits = edits[np.isin(edits.recording, recordings.id)]
    shift, is_found = get_shifts(edits, shifts)
    for is_affected, outcome in (
        (is_found & (abs(shift) > MAX_PADDING_FRAMES), "are used where their sound is now"),
        (
            ~is_found,
            "are not used, since their sound is gone. Correct their times, or add --reset if they are right",
        ),
    ):
        if is_affected.any():
            logging.getLogger(__name__).warning(
                "%d sentence(s) have times from before an edit of their recording, such as %s. They %s",
                len(set(list_spans(edits[is_affected]))),
                recordings.name[recordings.find_rows(edits.recording[is_affected][0])],
                outcome,
            )


def move_copies[Rows: (SentenceEdits, SentenceShifts)](
    edits: Rows, manifest: Recordings, copy_offsets: dict[int, float]
) -> Rows:
    """Return `edits` with those of each recording that has become a copy moved to its original."""
    edits = edits[np.arange(len(edits))]
    original_ids = dict(zip(manifest.originals.path, manifest.originals.id.tolist(), strict=True))
    copies = manifest[np.isin(manifest.id, edits.recording) & ~np.isin(manifest.id, manifest.originals.id)]
    for copy_id, original_path in zip(copies.id.tolist(), copies.copy_of, strict=True):
        if copy_id in copy_offsets:
            rows, shift = edits.recording == np.uint64(copy_id), convert_to_frames(copy_offsets[copy_id])
            edits.recording[rows] = original_ids[original_path]
            edits.start[rows], edits.end[rows] = (edits.start[rows] + shift).clip(0), edits.end[rows] + shift
    return edits


def move_duplicates(context: RunContext, edits: SentenceEdits) -> SentenceEdits:
    """Return `edits` with each one that is in a duplicate interval moved to that interval's source."""
    if not len(edits) or not len(duplicates := load_duplicate_intervals(context)):
        return edits
    rows = []
    for recording, start, end, *others in edits.rows():
        # The edges are usually silence, which a duplicate interval need not include.
        probes = [start + (end - start) * fifth // 5 for fifth in (1, 4)]
        targets = {
            (source, frame - probe)
            for probe in probes
            for source, frame in [duplicates.find_searched_frame(recording, probe)]
        }
        source, shift = targets.pop() if len(targets) == 1 else (recording, 0)
        rows.append((source, max(start + shift, 0), end + shift, *others))
    return SentenceEdits.from_rows(rows)
