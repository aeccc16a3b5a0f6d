"""The recordings that a job would have. Decoded files are known exactly, and the others by extrapolation."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.tables import Float64, Int64
from dpngram.arrays.time_units import convert_to_frames
from dpngram.discovery.request import Request
from dpngram.errors import DpngramError
from dpngram.matches.restriction import validate_restriction
from dpngram.planning.read_only_store import ReadOnlyStore
from dpngram.recordings import stage
from dpngram.recordings.decoding.audio import UnreadableAudioError, get_duration
from dpngram.recordings.decoding.channels import parse_channels
from dpngram.recordings.entries import (
    MANIFEST_PREFIX,
    PACK_PREFIX,
    RETIRED_PREFIX,
    load_allowed_spans,
    load_manifest,
)
from dpngram.recordings.inputs.input_files import ListedFiles
from dpngram.recordings.limits import MAX_RECORDING_HOURS
from dpngram.recordings.manifest import (
    DecodedFiles,
    PackedFiles,
    Recordings,
    RetiredRecordings,
    build_manifest,
)
from dpngram.recordings.span_selection import apply_vad, collect_listed_spans
from dpngram.runtime.pool import Pool, split_into_batches
from dpngram.segments.entries import compute_stage_key
from dpngram.storage.context import RunContext
from dpngram.storage.job_result import read_result
from dpngram.storage.run_directory import is_run
from dpngram.storage.store import CorruptEntryError, Store

MAX_OPENED_FILE_COUNT = 256
UNKNOWN_SECONDS = 3600 * MAX_RECORDING_HOURS  # so that no span or sentence is rejected as past the end
NO_COPIES = "none"  # as `Entries.copies`, it stands for empty tables


@dataclass(frozen=True)
class Corpus:
    """In the manifest of `context`, a file that is not decoded has no `pack`, and only `frames` is its length."""

    context: RunContext
    store: ReadOnlyStore
    segments_key: str
    result: RunContext | None  # of the last job on the run, or else on `from_run`
    has_vad: bool

    def select_decoded(self, context: RunContext) -> RunContext | None:
        """Return `context` with only the decoded files in its manifest, or None if there are none."""
        manifest = load_manifest(context)
        decoded = manifest[manifest.pack != ""]
        self.store.write(name := f"corpus/decoded{compute_digest(decoded)}", decoded)
        return context.replace_entries(catalogue=name) if len(decoded) else None


def open_corpus(pool: Pool, request: Request) -> Corpus:
    """Return the corpus of `request`, after the checks that a job makes of its manifest."""
    run_paths = [path for path in (request.path, request.source) if path and is_run(path)]
    store, result = ReadOnlyStore.open(run_paths), None
    files, vad = request.listing.files, request.options.vad
    for path in reversed(run_paths):
        with suppress(DpngramError):  # it has no result
            result = read_result(path)
    previous = store.read_latest_version(MANIFEST_PREFIX, Recordings)
    listed = _list_recordings(pool, store, files, previous)
    retired = store.read_latest_version(RETIRED_PREFIX, RetiredRecordings)
    manifest, retired = build_manifest(listed, _find_copies(listed, previous), previous, retired)
    spans = collect_listed_spans(files, listed)
    validate_restriction(manifest.originals, spans, request.options.settings.matches)
    if vad is not None:
        stage.check_vad_names(pool, vad, manifest)
    if len(previous) and request.path in run_paths:
        stage.check_manifest_changes(pool, previous.originals, manifest)
    copies_entry = result.entries.copies if result else NO_COPIES
    update = stage.ManifestUpdate(manifest, retired, copies_entry, [], spans)
    context = stage.commit_manifest(RunContext(request.path, store, request.options.settings), update)

    spans = load_allowed_spans(context)
    recordings = manifest[manifest.find_rows(spans.recording)]
    is_partial = spans.end - spans.start < recordings.frames
    # An extrapolated length cannot show whether a span is partial, so the decoded files stand for the others.
    key = compute_stage_key(context, vad, spans[is_partial & is_partial[recordings.pack != ""].any()])
    return Corpus(context if vad is None else apply_vad(context, vad), store, key, result, vad is not None)


def count_allowed_frames(context: RunContext) -> int:
    spans = load_allowed_spans(context)
    return int((spans.end - spans.start).sum(dtype=np.int64))


def sample_rows(sizes: Int64, count: int) -> tuple[Int64, Int64]:
    """Return the row and the offset of `count` evenly spaced points in consecutive ranges with `sizes`."""
    ends = np.cumsum(sizes, dtype=np.int64)
    points = ((np.arange(count) + 0.5) / count * ends[-1]).astype(np.int64)
    rows = np.searchsorted(ends, points, "right")
    return rows, points - ends[rows] + sizes[rows]


def measure_durations(files: ListedFiles) -> list[float]:
    """Return the seconds of each of `files`, or 0 if it is unreadable."""
    durations = [0.0] * len(files)
    for row, (path, _, stamp, *_) in enumerate(files.rows()):
        with suppress(UnreadableAudioError):
            durations[row] = get_duration(path, channels=parse_channels(stamp))
    return durations


def _list_recordings(pool: Pool, store: Store, files: ListedFiles, previous: Recordings) -> Recordings:
    """Return a row for each of `files`, except those that are known to be unreadable."""
    stored, audio_files = PackedFiles.concatenate(_read_packed_files(store)), files.without_spans()
    digests = stage.find_known_digests(pool, audio_files, stored, previous)
    is_new = ~np.isin(digests, stored.digest)
    # A file that an earlier version decoded is decoded again, and keeps its id.
    ids, rows, new = dict(zip(previous.digest.tolist(), previous.id.tolist(), strict=True)), [], files[is_new]
    for (path, size, stamp, *_), digest, seconds in zip(
        new.rows(), digests[is_new].tolist(), _estimate_durations(pool, new), strict=True
    ):
        if frames := convert_to_frames(seconds):
            id = ids.get(digest) or int(compute_digest(path, stamp), 16)
            rows.append((path, size, stamp, digest, id, UNKNOWN_SECONDS, frames, ""))
    listed, _ = stage.merge_results(audio_files, digests, stored, [(PackedFiles.from_rows(rows), [])])
    if not len(listed):
        raise DpngramError("cannot estimate the cost: all sampled audio files are unreadable")
    return listed


def _read_packed_files(store: Store) -> list[PackedFiles]:
    """Return the files of each pack, without reading its spectra."""
    tables = []
    for name in store.list_entries(PACK_PREFIX):
        with suppress(CorruptEntryError):
            files = store.read(name, DecodedFiles)
            tables.append(PackedFiles(**files.columns(), pack=np.full(len(files), name, object)))
    return tables


def _estimate_durations(pool: Pool, files: ListedFiles) -> Float64:
    """Return the seconds of each of `files`. Of many files, a sample in proportion to size gives the byte rate."""
    rows, counts = np.arange(len(files)), np.ones(len(files), int)
    if len(files) > MAX_OPENED_FILE_COUNT:
        rows, counts = np.unique(sample_rows(files.size + 1, MAX_OPENED_FILE_COUNT)[0], return_counts=True)
    batches = pool.map(
        "trial", measure_durations, ((files[batch],) for batch in split_into_batches(rows, pool))
    )
    measured = np.array([seconds for batch in batches for seconds in batch])
    durations = files.size * (counts @ (measured / (files.size[rows] + 1)) / max(counts.sum(), 1))
    last_ends = [
        max((span.end for span in spans or () if span.end < math.inf), default=0) for spans in files.spans
    ]
    durations = np.maximum(durations, last_ends)
    durations[rows] = measured
    return np.asarray(durations)


def _find_copies(listed: Recordings, previous: Recordings) -> dict[int, int]:
    """Return by id the original of each recording that the last job found to be a copy, if both are listed."""
    ids = dict(zip(previous.originals.path, previous.originals.id.tolist(), strict=True))
    listed_ids = set(listed.id.tolist())
    pairs = zip(previous.id.tolist(), map(ids.get, previous.copy_of), strict=True)
    return {copy: original for copy, original in pairs if original and original in listed_ids}
