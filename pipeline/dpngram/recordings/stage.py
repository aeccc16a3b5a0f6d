"""The recordings stage: decodes the files that the store lacks into packs, and builds the manifest."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dpngram.arrays.indexing import find_run_bounds
from dpngram.arrays.tables import Id
from dpngram.errors import DpngramError
from dpngram.formats.intervals import Intervals
from dpngram.recordings.allowed_spans import AllowedSpans
from dpngram.recordings.analysis import decode_file
from dpngram.recordings.decoding.channels import parse_channels
from dpngram.recordings.deduplication import find_copies
from dpngram.recordings.entries import MANIFEST_PREFIX, RETIRED_PREFIX
from dpngram.recordings.file_identity import hash_input
from dpngram.recordings.inputs.input_files import AudioFiles, ListedFiles
from dpngram.recordings.manifest import (
    DecodedFiles,
    PackedFiles,
    Recordings,
    RetiredRecordings,
    build_manifest,
    diff_manifests,
    select_preferred_files,
)
from dpngram.recordings.packs import PACK_FRAMES, list_packed_files, repack_files, write_pack
from dpngram.recordings.skipped_files import SkippedFiles, create_no_audio_error, skip_unreadable
from dpngram.recordings.span_selection import collect_listed_spans, resolve_vad_names, store_spans
from dpngram.runtime.pool import Pool, split_into_batches
from dpngram.storage.context import RunContext
from dpngram.storage.job_status import LEASE_GROUP
from dpngram.storage.store import Store

MAX_REMOVED_SECONDS = 3600  # removing more audio than this, and more than half of the run's, is rejected
MAX_TASK_BYTES = 2**30
FILE_OVERHEAD_BYTES = 20_000  # opening a file takes as long as decoding this many bytes


@dataclass(frozen=True)
class ManifestUpdate:
    """The manifest of a job's input, before it replaces the stored one."""

    recordings: Recordings
    retired: RetiredRecordings
    copies_entry: str
    skipped: SkippedFiles
    spans: AllowedSpans | None


def run_stage(pool: Pool, context: RunContext, files: ListedFiles, vad: Intervals | None) -> ManifestUpdate:
    """Decode and deduplicate `files`. Only content-addressed entries are written, until `commit_manifest`."""
    store, audio_files = context.store, files.without_spans()
    previous = store.read_latest_version(MANIFEST_PREFIX, Recordings)
    stored = list_packed_files(pool, store)
    digests = find_known_digests(pool, audio_files, stored, previous)
    new_files = audio_files[~np.isin(digests, stored.digest)]
    results = pool.map("decode", run_task, plan_tasks(pool, store, new_files))
    listed, skipped = merge_results(audio_files, digests, stored, results)
    listed = repack_files(pool, store, stored, listed)
    if not len(listed):
        raise create_no_audio_error(skipped)

    # A recording with spans of its own is never a copy: its original may lack them, or hold audio that it omits.
    retired, spans = (
        store.read_latest_version(RETIRED_PREFIX, RetiredRecordings),
        collect_listed_spans(files, listed),
    )
    restricted_ids = set() if spans is None else set(listed.id.tolist())
    if vad is not None:
        restricted_ids.update(
            resolve_vad_names(vad, build_manifest(listed, {}, previous, retired)[0]).values()
        )
    distinct = listed[select_preferred_files(listed, previous)]
    copies_entry, copies = find_copies(pool, context, distinct, restricted_ids)
    recordings, retired = build_manifest(listed, copies, previous, retired)
    if vad is not None:
        check_vad_names(pool, vad, recordings)
    # Until a job has leased the run, `previous` is the manifest of the run that it starts from.
    if len(previous) and (not store.source or store.read_attributes(LEASE_GROUP)):
        check_manifest_changes(pool, previous.originals, recordings)
    return ManifestUpdate(recordings, retired, copies_entry, skipped, spans)


def plan_tasks(pool: Pool, store: Store, files: AudioFiles) -> Iterator[tuple[Store, AudioFiles]]:
    """Yield batches of consecutive `files` with about equal cost, the most expensive first."""
    costs = files.size + FILE_OVERHEAD_BYTES
    task_bytes = min(MAX_TASK_BYTES, int(costs.sum()) // (6 * pool.thread_count) + 1)
    bounds = find_run_bounds((np.cumsum(costs) - costs // 2) // task_bytes)
    for index in np.argsort(-np.add.reduceat(costs, bounds[:-1]), kind="stable"):
        yield store, files[bounds[index] : bounds[index + 1]]


def run_task(store: Store, files: AudioFiles) -> tuple[PackedFiles, SkippedFiles]:
    """Decode `files` into packs. Return the packed files, and the path and reason of each skipped one."""
    packs: list[PackedFiles] = []
    skipped: SkippedFiles = []
    rows, pack_spectra, frame_count = [], [], 0
    for file_number, (path, size, stamp, *_) in enumerate(files.rows(), 1):
        with skip_unreadable(path, skipped, skip_missing=False):
            # Before decoding, so that a growing file is decoded again.
            digest = hash_input(path, parse_channels(stamp))
            recording, seconds, spectra = decode_file(path, parse_channels(stamp))
            rows.append((path, size, stamp, digest, recording, seconds, len(spectra)))
            pack_spectra.append(spectra)
            frame_count += len(spectra)
        if rows and (file_number == len(files) or frame_count >= PACK_FRAMES):
            packs.append(write_pack(store, DecodedFiles.from_rows(rows), pack_spectra))
            rows, pack_spectra, frame_count = [], [], 0
    return PackedFiles.concatenate(packs), skipped


def merge_results(
    files: AudioFiles, digests: Id, stored: PackedFiles, results: list[tuple[PackedFiles, SkippedFiles]]
) -> tuple[Recordings, SkippedFiles]:
    """Return a row for each of `files` that is in `results` or, by its digest, in `stored`; and the skipped."""
    decoded = PackedFiles.concatenate(packed for packed, _ in results)
    by_digest = {digest: row for row, digest in enumerate(stored.digest.tolist())}
    by_path = {key: row for row, key in enumerate(zip(decoded.path, decoded.stamp, strict=True), len(stored))}
    keys = zip(files.path, files.stamp, digests.tolist(), strict=True)
    rows = np.array([by_path.get((path, stamp), by_digest.get(digest, -1)) for path, stamp, digest in keys])
    readable, packed = files[rows >= 0], PackedFiles.concatenate([stored, decoded])[rows[rows >= 0]]
    listed = Recordings(**packed.columns() | readable.columns(), copy_of=np.full(len(readable), "", object))
    return listed, [file for _, skipped in results for file in skipped]


def commit_manifest(context: RunContext, update: ManifestUpdate) -> RunContext:
    """Store `update` as the current manifest, and return `context` with its entries."""
    context = context.replace_entries(
        retired=context.store.write_version(RETIRED_PREFIX, update.retired),
        catalogue=context.store.write_version(MANIFEST_PREFIX, update.recordings),
        copies=update.copies_entry,
    )
    return store_spans(context, update.spans)


def check_vad_names(pool: Pool, vad: Intervals, manifest: Recordings) -> None:
    """Warn of the names in `vad` that `manifest` lacks. Raise `DpngramError` if it lacks them all."""
    if not (ids := resolve_vad_names(vad, manifest)):
        raise DpngramError(
            f"the VAD file names none of the recordings, such as {min(manifest.originals.name)}"
        )
    if unknown := set(vad.recording) - ids.keys():
        pool.progress.log_warning(
            f"The VAD file names {len(unknown)} recording(s) that the run does not have, such as {min(unknown)}"
        )


def check_manifest_changes(pool: Pool, before: Recordings, after: Recordings) -> None:
    """Log the changes. Raise `DpngramError` if the input omits so much audio that it is probably a mistake."""
    changes = diff_manifests(before, after)
    removed, max_seconds = changes["removed"], max(before.seconds.sum() / 2, MAX_REMOVED_SECONDS)
    if len(removed) == len(before) or removed.seconds.sum() > max_seconds:
        raise DpngramError(
            f"{len(removed)} of this run's {len(before)} recordings, such as {removed.path[0]}, are not in the"
            " audio given: to extend the run, give all its audio; to drop them, use a new --out and --from this"
        )
    # An unchanged file gets another id if a newer decoder rounds its samples differently.
    changes["changed"] = changes["changed"][~np.isin(changes["changed"].digest, before.digest)]
    for change, recordings in changes.items():
        if count := len(recordings):
            names = ", ".join(recordings.name[:3]) + ", ..." * (count > 3)
            pool.progress.log_message(
                f"{change.capitalize()} {count} recording(s) since the last job: {names}"
            )


def find_known_digests(pool: Pool, files: AudioFiles, stored: PackedFiles, previous: PackedFiles) -> Id:
    """Return each file's digest, or 0 for a new file. An unknown file is hashed if its size is in `stored`."""
    known = {
        row[:3]: row[3] for table in (stored, previous) for row in table.rows()
    }  # by path, size and stamp
    digests = np.array([known.get(row[:3], 0) for row in files.rows()], np.uint64)
    candidates = np.flatnonzero((digests == 0) & np.isin(files.size, stored.size))
    calls = ((files[rows],) for rows in split_into_batches(candidates, pool))
    digests[candidates] = [digest for batch in pool.map("identify", _hash_inputs, calls) for digest in batch]
    return digests


def _hash_inputs(files: AudioFiles) -> list[int]:
    """Return each file's digest, or 0 if it is unreadable. Decoding then reports the cause."""
    digests = []
    for path, stamp in zip(files.path, files.stamp, strict=True):
        try:
            digests.append(hash_input(path, parse_channels(stamp)))
        except (PermissionError, FileNotFoundError):
            digests.append(0)
    return digests
