"""The restricted search: which pairs of segments the settings allow, and the tiles that therefore need no search.

Each segment has a *group*: its speaker, or its side of a search of corpus A against the rest. A *search block* is the
segments of one group in one block, and tiles are pairs of search blocks. So a restriction does not change the layout
or the features. Without one there is a single group, and the search blocks are the blocks.
"""

import posixpath
from dataclasses import dataclass
from itertools import pairwise
from unicodedata import normalize

import numpy as np

from dpngram.arrays.hashing import compute_digest, hash_rows
from dpngram.arrays.indexing import find_run_bounds, is_in_strings, map_distinct
from dpngram.arrays.tables import Arrays, Bool, Id, Int32, Int64, Table, Text
from dpngram.errors import DpngramError
from dpngram.matches.tiles import Rectangle
from dpngram.recordings.allowed_spans import AllowedSpans
from dpngram.recordings.manifest import Recordings
from dpngram.settings.discovery import MatchSettings

# Of a corpus with many speakers, those with less speech are searched in buckets of about this many frames, and their
# disallowed pairs are discarded. That takes less time than a task for each.
MAX_BUCKET_FRAMES, MIN_BUCKET_COUNT = 10_000, 64


@dataclass(frozen=True, eq=False)
class BlockSegments(Table):
    """The columns of a feature block that describe its segments."""

    recording: Id
    start: Int32
    length: Int32


@dataclass(frozen=True, eq=False)
class SearchBlocks(Table):
    """The search blocks, sorted by group."""

    id: Id  # a hash of the segments and their group
    block: Id
    group: Id
    size: Int64  # search frames
    first_segment: Int64  # of the block, in `SegmentGroups`


@dataclass(frozen=True, eq=False)
class SegmentGroups(Arrays):
    segment_group: Id  # of each segment, in layout order


def validate_restriction(recordings: Recordings, spans: AllowedSpans | None, settings: MatchSettings) -> None:
    """Raise `DpngramError` if the restriction in `settings` does not fit `recordings` and their `spans`."""
    if not settings.is_restricted:
        return
    ids, speakers = recordings.id, recordings.speaker
    if spans is not None:
        ids = spans.recording
        speakers = np.where(spans.speaker == "", speakers[recordings.find_rows(ids)], spans.speaker)
    assign_groups(recordings, ids, speakers, settings)


def assign_groups(recordings: Recordings, ids: Id, speakers: Text, settings: MatchSettings) -> Id:
    """Return the group of each interval of all the speech, given its recording's id and its speaker."""
    if settings.corpus_a:
        is_in_a = select_corpus_a(recordings, ids, speakers, settings.corpus_a)
        if is_in_a.all():
            raise DpngramError(
                f"matches.corpus_a={settings.corpus_a} is all of the speech: corpus B is empty"
            )
        return np.where(is_in_a, 1, 2).astype(np.uint64)
    if len(unknown := recordings.name[recordings.find_rows(ids[speakers == ""][:1])]):
        raise DpngramError(
            f"matches.speakers={settings.speakers} needs speakers, and {unknown[0]!r} has none: "
            "list the files in a CSV file with the columns path,speaker"
        )
    if settings.speakers == "different" and len(set(speakers)) == 1:
        raise DpngramError(
            f"matches.speakers=different needs two speakers, but the only one is {speakers[0]!r}"
        )
    groups = map_distinct(speakers.tolist(), lambda speaker: int(compute_digest(speaker), 16))
    return groups.astype(np.uint64)


def select_corpus_a(recordings: Recordings, ids: Id, speakers: Text, names: str) -> Bool:
    """Return a mask of the intervals that `names` selects: one name, or several separated by commas.

    A name is a speaker, a recording or a directory of recording names. Failing those, it is part of a file's path.
    """
    known_speakers = set(speakers) - {""}
    paths = [f"/{normalize('NFC', path)}/".replace("\\", "/") for path in recordings.path]

    def find_recordings(name: str) -> Id:
        prefix = posixpath.normpath(name.replace("\\", "/")).strip("/") + "/"
        is_named = [f"{recording}/".startswith(prefix) for recording in recordings.name]
        if not any(is_named) and name not in known_speakers:
            is_named = [f"/{prefix}" in path for path in paths]
        return recordings.id[np.flatnonzero(is_named)]

    names = normalize("NFC", names).strip()
    is_single_name = names in known_speakers or len(find_recordings(names))
    selection = {
        name: find_recordings(name)
        for name in ([names] if is_single_name else filter(None, map(str.strip, names.split(","))))
    }
    for name, selected_ids in selection.items() or [(names, ids[:0])]:
        if not len(selected_ids) and name not in known_speakers:
            raise DpngramError(f"matches.corpus_a: no speaker, recording or directory is called {name!r}")
    return np.isin(ids, np.concatenate(list(selection.values()))) | is_in_strings(speakers, selection)


def split_blocks(segments: BlockSegments, block_ids: Id, groups: Id) -> SearchBlocks:
    """Return the search blocks of all `segments`, in layout order, given the block and group of each."""
    block_bounds = find_run_bounds(block_ids)
    first_segments = np.repeat(block_bounds[:-1], np.diff(block_bounds))
    order = np.argsort(groups, kind="stable")
    starts = find_run_bounds(hash_rows(block_ids, groups)[order])[:-1]
    keys = hash_rows(segments.recording, segments.start, segments.length, groups)
    ids, sizes = (np.add.reduceat(column[order], starts) for column in (keys, segments.length))
    return SearchBlocks(
        ids, block_ids[order[starts]], groups[order[starts]], sizes, first_segments[order[starts]]
    )


def compare_groups(a: Id, b: Id, settings: MatchSettings) -> Bool:
    """Return a mask of the pairs of groups that a restricted search allows."""
    return np.asarray(a == b if settings.speakers == "same" else a != b)


def list_excluded_tiles(blocks: SearchBlocks, settings: MatchSettings) -> list[Rectangle]:
    """Return the tiles that have no allowed pair, except those inside a bucket of small groups."""
    if not settings.is_restricted:
        return []
    bounds = find_run_bounds(blocks.group)
    offsets = np.append(0, np.cumsum(blocks.size))[bounds]
    bucket_frames = min(MAX_BUCKET_FRAMES, offsets[-1] // MIN_BUCKET_COUNT) + 1
    # A bucket ends with the group that crosses a multiple of `bucket_frames`. A larger group is a bucket of its own.
    is_bucket_start = np.diff(offsets // bucket_frames, prepend=-1) > 0
    is_bucket_start |= np.append(np.diff(offsets) >= bucket_frames, True)
    buckets = pairwise(bounds[is_bucket_start].tolist())
    if settings.speakers == "same":
        return [Rectangle(start, end, end, len(blocks)) for start, end in buckets if end < len(blocks)]
    return [
        Rectangle(start, end, start, end)
        for start, end in buckets
        if blocks.group[start] == blocks.group[end - 1]
    ]
