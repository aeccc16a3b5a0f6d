"""The sentences that a run remembers. See docs/transcripts.md.

The store keeps the sources and what their files said as versioned data, since it cannot be recomputed once the
files are gone. The sentences that a job uses are derived from it and from the label log.
"""

import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.indexing import factorize
from dpngram.arrays.intervals import Indices, compute_positions, find_overlapping_pairs
from dpngram.arrays.tables import Arrays, Text
from dpngram.arrays.time_units import FRAME_RATE, convert_to_frames
from dpngram.asr.sentence_merging import SentenceEdits, SupersededEdits, resolve_edits, update_edits
from dpngram.asr.sentence_merging import Sentences as Sentences
from dpngram.asr.sentence_relocation import (
    SentenceShifts,
    apply_shifts,
    follow_edited_recordings,
    log_shifts,
    move_copies,
    move_duplicates,
)
from dpngram.asr.transcript_files import (
    MissingTranscriptsError,
    TranscriptSource,
    assign_recordings,
    read_transcripts,
)
from dpngram.errors import DpngramError
from dpngram.formats.annotations import TIERED_SUFFIXES
from dpngram.formats.recording_index import RecordingIndex
from dpngram.formats.sentences import SentenceRows
from dpngram.formats.text import normalize_text
from dpngram.formats.tier_selection import MissingTierError
from dpngram.labels import index_manifest
from dpngram.labels import state as label_state
from dpngram.recordings.duplicates.tables import get_copy_offsets
from dpngram.recordings.entries import MANIFEST_PREFIX, load_manifest, load_recordings
from dpngram.recordings.manifest import Recordings, RetiredRecordings, add_former_names, diff_manifests
from dpngram.storage.context import RunContext
from dpngram.storage.store import Store, get_replica_name

if TYPE_CHECKING:
    from dpngram.run import Terms

TRANSCRIPTS_PREFIX, HISTORY_PREFIX = "job/transcripts", "job/sentence-history"
SENTENCES_PREFIX = "corpus/sentences"
LOG_SOURCE = "label log"
MAX_WARNINGS = 5  # for each source


@dataclass(frozen=True, eq=False)
class StoredSources(Arrays):
    sources: Text  # each a `TranscriptSource` as JSON


class TranscriptOptions(NamedTuple):
    """What a job was told about transcripts. With no `path`, the names apply to the latest stored source."""

    path: str | None = None
    tier: str | None = None
    translations: str | None = None
    reset: bool = False


class Transcripts(NamedTuple):
    sources: list[TranscriptSource]
    file_edits: SentenceEdits  # with the times that the files give
    shifts: SentenceShifts
    superseded: SupersededEdits
    requested: SentenceEdits | None = None  # those of the last source, if the job named it; not stored

    @property
    def edits(self) -> SentenceEdits:
        """The sentences at the current times of their sound."""
        return apply_shifts(self.file_edits, self.shifts)

    @classmethod
    def create_empty(cls) -> "Transcripts":
        return cls(
            [], SentenceEdits.from_rows([]), SentenceShifts.from_rows([]), SupersededEdits.from_rows([])
        )


def update_transcripts(context: RunContext, options: TranscriptOptions) -> Transcripts:
    """Return the stored transcripts, updated from `options` and from the files that still exist. Write nothing."""
    stored = Transcripts.create_empty() if options.reset else read_stored(context.store)
    sources, edits, shifts, superseded, _ = stored
    if requested := select_requested_source(sources, options):
        sources = [*(source for source in sources if source.path != requested.path), requested]
    if not sources:
        return stored
    manifest = add_former_names(
        load_manifest(context), context.read_entry(context.entries.retired, RetiredRecordings)
    )
    copy_offsets, recordings = get_copy_offsets(context.store, context.entries.copies), manifest.originals
    edits, shifts = follow_edited_recordings(
        context, move_copies(edits, manifest, copy_offsets), move_copies(shifts, manifest, copy_offsets)
    )
    index, by_file = index_manifest(manifest, copy_offsets), {}
    for source in sources:
        try:
            by_file = read_edits(source, index, recordings, shifts)
        except (MissingTranscriptsError, MissingTierError) as error:
            if source is requested:
                raise
            logging.getLogger(__name__).warning("%s. The run keeps the sentences that it read there", error)
        else:
            edits, superseded = update_edits(edits, superseded, by_file, recordings.id)
    log_shifts(edits, shifts, recordings)
    log_removed_recordings(context, edits)
    requested_edits = SentenceEdits.concatenate(by_file.values()) if requested else None
    return Transcripts(sources, edits, shifts, superseded, requested_edits)


def log_removed_recordings(context: RunContext, edits: SentenceEdits) -> None:
    """Warn of the `edits` of the recordings that the stored manifest has and `context` lacks."""
    before = context.store.read_latest_version(MANIFEST_PREFIX, Recordings).originals
    removed = diff_manifests(before, load_manifest(context))["removed"]
    if len(ids := edits.recording[np.isin(edits.recording, removed.id)]):
        logging.getLogger(__name__).warning(
            "%d sentence(s) of removed recordings, such as %s, are no longer used",
            len(ids),
            removed.name[removed.find_rows(ids[0])],
        )


def select_requested_source(
    sources: list[TranscriptSource], options: TranscriptOptions
) -> TranscriptSource | None:
    """Return the source that `options` name, if any. A name that they omit is the stored one."""
    names = {key: name for key in ("tier", "translations") if (name := getattr(options, key)) is not None}
    if options.path:
        stored = next((source for source in sources if source.path == options.path), None)
        return (stored or TranscriptSource(options.path))._replace(**names)
    for key, name in names.items():
        if not sources:
            owners = "--labels or --transcripts" if key == "tier" else "--transcripts"
            raise DpngramError(f"--{key} {name!r} names a tier of {owners}, which was not given")
    return sources[-1]._replace(**names) if names else None


def read_edits(
    source: TranscriptSource, index: RecordingIndex, recordings: Recordings, shifts: SentenceShifts
) -> dict[str, SentenceEdits]:
    """Return the sentences of each file of `source`, by the digest of its path."""
    durations = dict(zip(recordings.name, recordings.seconds.tolist(), strict=True))
    ids = dict(zip(recordings.name, recordings.id.tolist(), strict=True))
    names = {id: name for name, id in ids.items()}
    for id, _, end, *_ in shifts[np.isin(shifts.recording, recordings.id)].rows():
        durations[names[id]] = max(durations[names[id]], end / FRAME_RATE)  # an earlier version was longer
    warnings: list[str] = []
    transcripts = read_transcripts(source, index, warnings)
    by_file = assign_recordings(source.path, transcripts, index, durations, warnings)
    if not any(map(len, by_file.values())):
        if warnings or not any(file.suffix.lower() in TIERED_SUFFIXES for file in by_file):
            cause = (
                warnings[0]
                if warnings
                else "it has no text, or no .txt or .lab file is named after a recording"
            )
            raise MissingTranscriptsError(f"--transcripts {source.path} has no sentences: {cause}")
        warnings.append(f"{source.path} has no transcribed sentence, and no corrected one on a draft tier")
    for warning in warnings[:MAX_WARNINGS]:
        logging.getLogger(__name__).warning("%s", warning)
    edits = {}
    for file, rows in by_file.items():
        digest = compute_digest(str(file))
        edits[digest] = convert_to_edits(rows, ids, digest, file.stat().st_mtime)
    return edits


def convert_to_edits(rows: SentenceRows, ids: dict[str, int], source: str, edit_time: float) -> SentenceEdits:
    edits = SentenceEdits.from_rows(
        (ids[name], convert_to_frames(start), convert_to_frames(end), *texts, source, edit_time)
        for name, start, end, *texts in rows.rows()
    )
    return edits[edits.start < edits.end]


def read_sources(store: Store) -> list[TranscriptSource]:
    name = store.find_latest_version(TRANSCRIPTS_PREFIX)
    sources = store.read(name, StoredSources).sources if name else ()
    return [TranscriptSource(*json.loads(source)) for source in sources]


def read_stored(store: Store) -> Transcripts:
    if not (sources := read_sources(store)):
        return Transcripts.create_empty()
    return Transcripts(
        sources,
        store.read_latest_version(TRANSCRIPTS_PREFIX, SentenceEdits),
        store.read_latest_version(HISTORY_PREFIX, SentenceShifts),
        store.read_latest_version(HISTORY_PREFIX, SupersededEdits),
    )


def write_transcripts(store: Store, transcripts: Transcripts) -> None:
    """Make `transcripts` the only stored version."""
    sources = StoredSources(np.array([*map(json.dumps, transcripts.sources)], object))
    for prefix, tables in (
        (HISTORY_PREFIX, (transcripts.shifts, transcripts.superseded)),
        (TRANSCRIPTS_PREFIX, (sources, transcripts.file_edits)),
    ):
        if (previous_names := store.list_entries(prefix)) or transcripts.sources:
            name = store.write_version(prefix, *tables)
            for previous_name in set(previous_names) - {name, get_replica_name(name)}:
                store.delete(previous_name)


def store_sentences(context: RunContext, transcripts: Transcripts) -> RunContext:
    """Return `context` with the entry of the sentences that its job uses."""
    edits = [transcripts.edits, read_corrections(context)]
    if not len(sentences := select_sentences(context, SentenceEdits.concatenate(edits))):
        return context.replace_entries(sentences="")
    name = f"{SENTENCES_PREFIX}-{compute_digest(sentences)}"
    context.store.get_or_compute(name, Sentences, lambda: sentences, compact=True)
    return context.replace_entries(sentences=name)


def read_corrections(context: RunContext) -> SentenceEdits:
    """Return the sentences that were corrected in the label log."""
    recordings = load_recordings(context)
    ids = dict(zip(recordings.name, recordings.id.tolist(), strict=True))
    return SentenceEdits.from_rows(
        (
            ids[name],
            convert_to_frames(start),
            convert_to_frames(end),
            normalize_text(text),
            normalize_text(translation),
            "",
            LOG_SOURCE,
            microseconds / 1e6,
        )
        for name, start, end, text, translation, microseconds in label_state.load_sentences(context).rows()
    )


def select_sentences(context: RunContext, edits: SentenceEdits) -> Sentences:
    """Return the current sentences of the run's recordings, each on the audio that is searched."""
    recordings = load_recordings(context)
    edits = move_duplicates(context, edits[np.isin(edits.recording, recordings.id)])
    edits = replace(
        edits, end=np.minimum(edits.end, recordings.frames[recordings.find_rows(edits.recording)])
    )
    return resolve_edits(edits[edits.start < edits.end])


def load_sentences(context: RunContext) -> Sentences:
    """Return the sentences that the job of `context` uses, by recording id and start."""
    name = context.entries.sentences
    return context.read_entry(name, Sentences) if name else Sentences.from_rows([])


def find_enclosing_sentences(
    context: RunContext, terms: "Terms", sentences: Sentences
) -> tuple[Indices, Indices]:
    """Return the row pairs of each occurrence in `terms` and each of `sentences` that contains its midpoint."""
    recordings = load_recordings(context)
    names = recordings.name[recordings.find_rows(sentences.recording)]
    indices, sentence_indices = np.split(factorize([*terms.recording, *names]), [len(terms)])
    midpoints = compute_positions(indices, ((terms.start + terms.end) / 2 * FRAME_RATE).astype(np.int64))
    starts, ends = compute_positions(sentence_indices, [sentences.start, sentences.end])
    return find_overlapping_pairs(starts, ends, midpoints, midpoints + 1)


def list_required_entries(context: RunContext) -> Iterator[str]:
    yield context.entries.sentences
