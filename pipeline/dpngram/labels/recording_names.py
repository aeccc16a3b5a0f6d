"""Resolving the recording names and media files that annotation files refer to."""

import math
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from dpngram.formats.recording_index import OFFSET_TOLERANCE, MediaFile, RecordingIndex
from dpngram.recordings.duplicates.tables import get_copy_offsets
from dpngram.recordings.entries import load_manifest
from dpngram.recordings.manifest import Recordings
from dpngram.storage.context import RunContext


def index_manifest(manifest: Recordings, copy_offsets: Mapping[int, float]) -> RecordingIndex:
    """Index a run's files. `copy_offsets` maps a copy's id to its start time in its original, in seconds."""
    originals, copies = manifest.originals, manifest[manifest.copy_of != ""]
    names = dict(zip(originals.path, originals.name, strict=True))
    durations = dict(zip(originals.path, originals.seconds.tolist(), strict=True))
    offsets = {**copy_offsets, **dict.fromkeys(originals.id.tolist(), 0.0)}  # identical samples share an id
    media_files = [*map(MediaFile, originals.name, originals.path)]  # channels of one file share a path
    for path, original_path, copy_id, duration in zip(
        copies.path, copies.copy_of, copies.id.tolist(), copies.seconds.tolist(), strict=True
    ):
        # A run may store no offsets. A copy that is as long as its original can only start at 0.
        is_full_length = not copy_offsets and abs(duration - durations[original_path]) <= OFFSET_TOLERANCE
        offset = offsets.get(copy_id, 0.0 if is_full_length else math.nan)
        media_files.append(MediaFile(names[original_path], path, True, offset, duration))
    return RecordingIndex(media_files)


def index_run(run: RunContext) -> RecordingIndex:
    """Index the files of `run`, copies included."""
    return index_manifest(load_manifest(run), get_copy_offsets(run.store, run.entries.copies))


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return an error message suffix with the closest of `known_names` to `name`, or "" if none is close."""
    return "".join(f"; is it {suggestion!r}?" for suggestion in get_close_matches(name, known_names, 1))
