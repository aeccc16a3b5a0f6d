"""Reads Kaldi data directories: `wav.scp`, with optional `segments`, `utt2spk` and `reco2file_and_channel`."""

import math
from collections.abc import Iterator
from pathlib import Path

from dpngram.errors import DpngramError
from dpngram.recordings.decoding.audio import read_spans
from dpngram.recordings.inputs.list_entries import (
    ListedSpan,
    ListEntry,
    merge_entries,
    read_lines,
    resolve_path,
)
from dpngram.recordings.skipped_files import skip_unreadable

SIDE_CHANNELS = {"A": 0, "B": 1, "1": 0, "2": 1}


def read_kaldi(path: Path) -> Iterator[ListEntry]:
    """Yield an entry for each recording and channel. A recording that `segments` omits has no spans."""
    speakers = read_mapping(path.with_name("utt2spk"), "utterance-id speaker-id")
    sides = read_mapping(path.with_name("reco2file_and_channel"), "recording-id filename side")
    recordings = [_apply_side(entry, sides.get(entry.name, ""), path.parent) for entry in _read_scp(path)]
    if not (segments_path := path.with_name("segments")).is_file():
        return (entry._replace(speaker=speakers.get(entry.name, "")) for entry in recordings)
    entries_by_id: dict[str, ListEntry] = {}
    for entry in recordings:
        if entries_by_id.setdefault(entry.name, entry).path != entry.path:
            raise DpngramError(f"{entry.location}: duplicate recording id {entry.name} with a different path")
    entries = list(_read_segments(segments_path, entries_by_id, speakers))
    segmented_ids = {entry.name for entry in entries}
    unsegmented = (entry._replace(spans=()) for entry in recordings if entry.name not in segmented_ids)
    return merge_entries([*entries, *unsegmented])


def _read_scp(path: Path) -> Iterator[ListEntry]:
    for location, line in read_lines(path):
        if line.endswith("|"):
            raise DpngramError(f"{location}: this is a command, which is never run; expected a file path")
        recording_id, *path_fields = line.split(maxsplit=1)
        yield ListEntry(location, "".join(path_fields).strip('"'), recording_id)


def read_mapping(path: Path, columns: str) -> dict[str, str]:
    """Map the first of `columns` to the last. The file is optional."""
    mapping = {}
    for location, line in read_lines(path) if path.is_file() else ():
        fields = line.split(maxsplit=columns.count(" "))
        if len(fields) <= columns.count(" "):
            raise DpngramError(f"{location}: expected '{columns}'")
        mapping[fields[0]] = fields[-1]
    return mapping


def _apply_side(entry: ListEntry, side: str, list_directory: Path) -> ListEntry:
    """Select the channel of a telephone `side`, unless the file is mono and so holds that side alone."""
    channel = SIDE_CHANNELS.get(side.upper())
    if channel is None:
        return entry
    if channel and not _has_channel(resolve_path(entry.path, list_directory, entry.location), channel):
        return entry
    return entry._replace(channels=(channel,), channel_ids=(channel,))


def _has_channel(path: str, channel: int) -> bool:
    with skip_unreadable(path, []):
        list(read_spans(path, [], channels=[channel]))  # reads only the header
        return True
    return False


def _read_segments(
    path: Path, recordings: dict[str, ListEntry], speakers: dict[str, str]
) -> Iterator[ListEntry]:
    """Yield an entry for each segment of `recordings`. Like Kaldi, ignore the segments of other recordings."""
    for utterance_id, recording_id, start, end, channels in read_segment_lines(path):
        if entry := recordings.get(recording_id):
            entry = entry._replace(spans=(ListedSpan(start, end, speakers.get(utterance_id, "")),))
            yield entry._replace(channels=channels, channel_ids=channels) if channels else entry


def read_segment_lines(path: Path) -> Iterator[tuple[str, str, float, float, tuple[int, ...]]]:
    """Yield the utterance id, recording id, start, end and channels of each line of a `segments` file."""
    for location, line in read_lines(path):
        try:
            utterance_id, recording_id, start_text, end_text, *channel_fields = line.split()
            start, end, channels = float(start_text), float(end_text), tuple(map(int, channel_fields))
        except ValueError:
            raise DpngramError(
                f"{location}: expected 'utterance-id recording-id start end [channel]'"
            ) from None
        end = math.inf if end == -1 else end
        if not 0 <= start <= end or start == math.inf:
            raise DpngramError(
                f"{location}: start={start:g}, end={end:g}; expected 0 <= start <= end, or end=-1"
            )
        if len(channels) > 1 or min(channels, default=0) < 0:
            raise DpngramError(f"{location}: expected one 0-based channel, not {' '.join(channel_fields)}")
        yield utterance_id, recording_id, start, end, channels
