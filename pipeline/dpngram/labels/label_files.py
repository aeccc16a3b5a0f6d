"""Reading a labels file for a run: validating its rows, and finding the sound that each refers to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.errors import DpngramError
from dpngram.formats.annotations import TIERED_SUFFIXES, list_annotation_files
from dpngram.formats.recording_index import MediaFile, RecordingIndex, check_offset
from dpngram.labels.edits import SPAN_FIELDS, Edits, Field, Source
from dpngram.labels.recording_names import format_suggestion, index_manifest
from dpngram.labels.replacements import Replacements, load_replacements
from dpngram.labels.rows import (
    HIDE_LABEL,
    STRIKE_LABEL,
    LabelRows,
    Stamp,
    compute_checksums,
    parse_stamp,
    read_rows,
)
from dpngram.labels.statements import find_undone
from dpngram.recordings.decoding.channels import parse_channels
from dpngram.recordings.duplicates.tables import get_copy_offsets
from dpngram.recordings.entries import load_manifest
from dpngram.recordings.manifest import Recordings, RetiredRecordings, add_former_names
from dpngram.storage.context import RunContext

FILE_ORIGIN = "file-"  # the prefix of an imported change's origin
SKIPPED_RECORDING_HINT = "; if it was skipped, remove its labels"
MAX_SECONDS = 10**6
COPY_INTERVAL = 2 * 10**6  # microseconds within which files that are copied together are modified


@dataclass(frozen=True)
class LabelFile:
    path: Path
    rows: LabelRows
    sources: list[Source]  # of each row
    origin: str  # a digest of the path, since runs are shared
    time: int  # when it was last modified, in microseconds since 1970
    replacements: Replacements
    outdated_rows: list[int]  # those with no stamp that were saved before their audio was replaced


def read_label_file(
    context: RunContext, path: Path, tier: str | None, edits: Edits, is_located: Callable[[Source], bool]
) -> LabelFile:
    """Read the labels at `path` for the run `context`, whose log has `edits`.

    Raise `DpngramError` if a row is outside every recording. `is_located` tells whether the sound of a logged span
    is in the run.
    """
    retired = context.read_entry(context.entries.retired, RetiredRecordings)
    copy_offsets = get_copy_offsets(context.store, context.entries.copies)
    resolver = SourceResolver(load_manifest(context), retired, copy_offsets, edits, is_located)
    files = list_annotation_files(path, TIERED_SUFFIXES)
    time = max(1, *(file.stat().st_mtime_ns // 1000 for file in files))
    replacements = load_replacements(context.store)
    later = replacements[replacements.time > time + COPY_INTERVAL]
    resolver.former_ids = dict(zip(later.name[::-1], later.audio[::-1].tolist(), strict=True))
    rows, sources = resolver.read_file(path, tier)
    outdated_rows = [row for row, source in enumerate(sources) if source in resolver.outdated_sources]
    origin = FILE_ORIGIN + compute_digest(str(path.resolve()))
    return LabelFile(path, rows, sources, origin, time, replacements, outdated_rows)


def _compute_libsndfile_id(recordings: Recordings, name: str) -> int | None:
    from dpngram.recordings.analysis import compute_libsndfile_id

    [(path, _, stamp, *_)] = recordings[recordings.name == name].rows()
    return compute_libsndfile_id(path, parse_channels(stamp))


class SourceResolver:
    """Maps a row's recording name and times to a recording id and times."""

    def __init__(
        self,
        manifest: Recordings,
        retired: RetiredRecordings,
        copy_offsets: Mapping[int, float],
        edits: Edits,
        is_located: Callable[[Source], bool],
    ) -> None:
        self.former_ids: dict[str, int] = {}  # of the recordings that were replaced after the file was saved
        self.outdated_sources: set[Source] = set()  # the spans that were read from those
        originals = manifest.originals
        self._ids: dict[str, int] = dict(zip(originals.name, originals.id.tolist(), strict=True))
        self._names = dict(zip(originals.id.tolist(), originals.name, strict=True))
        self._durations = dict(zip(originals.name, originals.seconds.tolist(), strict=True))
        self._known_ids = {*manifest.id.tolist(), *retired.id.tolist()}
        self._ids_by_digest: dict[int, int] = dict(
            zip(manifest.digest.tolist(), manifest.id.tolist(), strict=True)
        )
        self._compute_former_id = cache(partial(_compute_libsndfile_id, originals))
        index = index_manifest(add_former_names(manifest, retired), copy_offsets)
        # A recording that is now a copy has a retired name, but its labels still apply.
        self._retired_ids = {name: id for id, name, _ in retired.rows() if not index.find_copy(name)}
        self._index = RecordingIndex([*index.media_files, *map(MediaFile, self._retired_ids)])
        self._is_located = is_located
        self._former_sources, self._logged_labels = self._index_former_spans(edits)

    def read_file(self, path: Path, tier: str | None) -> tuple[LabelRows, list[Source]]:
        """Return the rows at `path`, and the span that each refers to."""
        rows = read_rows(path, tier, self._index)
        columns = rows.recording, rows.start.tolist(), rows.end.tolist(), rows.label, rows.stamp
        sources = [self._find_source(path, *row) for row in zip(*columns, strict=True)]
        return rows[np.array([source is not None for source in sources], bool)], [*filter(None, sources)]

    def _find_source(
        self, path: Path, name: str, start: float, end: float, label: str, stamp_text: str
    ) -> Source | None:
        """Return the span that a row refers to, or None if it lies in a part of a copy that the original lacks."""
        if end > MAX_SECONDS:
            raise DpngramError(f"{path}: {label!r} at {start:g} to {end:g} s is past the end of {name}")
        span = Source(0, name, round(start * 1000), max(round(end * 1000), round(start * 1000) + 1))
        if stamp := parse_stamp(stamp_text):
            stamp = stamp._replace(audio=self._identify_audio(stamp, name))
            stamped_name = self._names.get(stamp.audio)
            if not label or stamp.checksums[0] == compute_checksums(start, end, label, "", "")[0]:
                return span._replace(audio=stamp.audio)
            if stamped_name and name in self._ids and name != stamped_name:
                raise DpngramError(
                    f"{path}: {label!r} at {start:g} s of {name} has the stamp of a row of {stamped_name}: "
                    "empty its stamp cell, or correct its recording"
                )
            if name != stamped_name:
                return span._replace(audio=stamp.audio)
            return self._build_source(path, span, label)
        # A file from before the audio was edited still has the old times.
        former = self._former_sources.get(span[1:])
        if former and ((former, label) in self._logged_labels or self._is_located(former)):
            return former
        if name in self.former_ids:
            self.outdated_sources.add(former := span._replace(audio=self.former_ids[name]))
            return former
        if name not in self._ids and (copy := self._index.find_copy(name)):
            check_offset(path, copy)
            if end + copy.offset <= 0:
                return None
            return self._find_source(
                path, copy.recording, max(start + copy.offset, 0), end + copy.offset, label, ""
            )
        if name not in self._ids and name in self._retired_ids:
            return span._replace(audio=self._retired_ids[name])
        if name not in self._ids:
            hint = format_suggestion(name, self._ids) or SKIPPED_RECORDING_HINT
            raise DpngramError(f"{path}: the run has no recording named {name!r}{hint}")
        return self._build_source(path, span, label)

    def _identify_audio(self, stamp: Stamp, name: str) -> int:
        """Return the id that the file of `stamp`, which was the recording `name`, has in this run."""
        if stamp.audio in self._known_ids:
            return stamp.audio
        if stamp.digest is not None:
            return self._ids_by_digest.get(stamp.digest, stamp.audio)
        # Stamps with no digest were written when libsndfile decoded Opus, which rounds differently.
        return (
            self._ids[name]
            if name in self._ids and self._compute_former_id(name) == stamp.audio
            else stamp.audio
        )

    def _build_source(self, path: Path, span: Source, label: str) -> Source:
        """Return `span` in the current recording of its name. Raise `DpngramError` if it is past the end."""
        name, start, end = span.name, span.start / 1000, span.end / 1000
        if (start + end) / 2 > self._durations[name]:
            raise DpngramError(
                f"{path}: {label!r} at {start:g} to {end:g} s is past the end of {name}, "
                f"which lasts {self._durations[name]:.3f} s"
            )
        return span._replace(audio=self._ids[name])

    def _index_former_spans(
        self, edits: Edits
    ) -> tuple[dict[tuple[object, ...], Source], set[tuple[Source, str]]]:
        """Return the logged spans by the name and times that they once had, and the labels that they were given."""
        sources: dict[tuple[object, ...], Source] = {}
        labels = set()
        reserved = {Field.STRIKE: STRIKE_LABEL, Field.HIDDEN_TERM: HIDE_LABEL}
        current_ids = np.array([*self._ids.values()], np.uint64)
        edits = edits[edits.compute_order()]
        is_former = np.isin(edits.field, [*SPAN_FIELDS, Field.LOCATION]) & ~np.isin(edits.audio, current_ids)
        for row in np.flatnonzero(is_former & ~find_undone(edits)).tolist():
            edit = edits.get_edit(row)
            source, shift = edit.source, edit.start_shift
            if edit.field != Field.LOCATION:
                sources[source[1:]] = source
                labels.add((source, reserved.get(Field(edit.field), edit.text)))
            elif self._ids.get(edit.text) != edit.target:
                sources[edit.text, source.start + shift, source.end + shift] = source
            else:  # these times are current
                sources.pop((edit.text, source.start + shift, source.end + shift), None)
        return sources, labels
