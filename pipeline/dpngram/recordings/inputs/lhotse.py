"""Reads Lhotse manifests of recordings, supervisions and cuts."""

import gzip
import math
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from dpngram.errors import DpngramError
from dpngram.recordings.inputs.json_stream import read_json_items
from dpngram.recordings.inputs.list_entries import ListedSpan, ListEntry, merge_entries

MANIFEST_SUFFIXES = (".jsonl.gz", ".jsonl", ".json.gz", ".json")
TIME_SCALING_TRANSFORMS = ("Speed", "Tempo")

Item = dict[str, Any]
Supervision = tuple[set[int], ListedSpan]  # its channel ids, and its interval in the recording


def read_lhotse(path: Path) -> Iterator[ListEntry]:
    """Yield an entry for each source file and channel selection. An unsupervised recording has no spans."""
    items = read_items(path)
    if not (first := next(items, None)):
        return iter(())
    items, supervisions_path = chain([first], items), None
    if "recording_id" in first[1]:
        if not (recordings_path := find_sibling(path, "supervisions", "recordings")):
            raise DpngramError(
                f"{path} contains only supervisions; expected a manifest in the same directory"
                " whose name has 'recordings' in place of 'supervisions'"
            )
        items, supervisions_path = read_items(recordings_path), path
    elif "sources" in first[1]:
        supervisions_path = find_sibling(path, "recordings", "supervisions")
    supervisions = _read_supervisions(supervisions_path) if supervisions_path else None
    entries: list[ListEntry] = []
    for location, item in items:
        with convert_parse_errors(location):
            is_recording = "sources" in item
            entries += (
                _convert_recording(location, item, supervisions)
                if is_recording
                else _convert_cut(location, item)
            )
    return merge_entries(entries)


def read_items(path: Path) -> Iterator[tuple[str, Item]]:
    try:
        for number, item in enumerate(read_json_items(path), 1):
            if not isinstance(item, dict):
                raise ValueError(f"entry {number} is not an object")
            yield f"{path}, entry {number}", item
    except (ValueError, EOFError, RecursionError, gzip.BadGzipFile, zlib.error) as error:
        raise DpngramError(f"{path} is not a Lhotse manifest: {error}") from error


@contextmanager
def convert_parse_errors(location: str) -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError) as error:
        cause = f"missing key {error}" if isinstance(error, KeyError) else error
        raise DpngramError(f"{location}: not a Lhotse recording, supervision or cut: {cause}") from None


def find_sibling(path: Path, kind: str, sibling_kind: str) -> Path | None:
    """Return the manifest that Lhotse's recipes would write beside `path`, such as `ami_supervisions_dev.jsonl`."""
    stem = path.name[: path.name.lower().rindex(".json")]
    if kind not in stem:
        return None
    sibling_stem = sibling_kind.join(stem.rsplit(kind, 1))
    suffixes = (path.name.removeprefix(stem), *MANIFEST_SUFFIXES)
    return next(filter(Path.is_file, (path.with_name(sibling_stem + suffix) for suffix in suffixes)), None)


def _read_supervisions(path: Path) -> dict[str, list[Supervision]]:
    by_recording = defaultdict(list)
    for location, item in read_items(path):
        with convert_parse_errors(location):
            by_recording[str(item["recording_id"])].append((parse_channel_ids(item), parse_span(item)))
    return by_recording


def parse_channel_ids(item: Item) -> set[int]:
    channel = item.get("channel", 0)
    return set(map(int, channel if isinstance(channel, list) else [channel]))


def parse_span(item: Item, offset: float = 0) -> ListedSpan:
    start, duration, speaker = offset + float(item["start"]), float(item["duration"]), item.get("speaker")
    if not math.isfinite(start) or not duration >= 0:
        raise ValueError(f"start={start:g}, duration={duration:g}")
    return ListedSpan(start, start + duration, "" if speaker is None else str(speaker))


def _convert_recording(
    location: str, recording: Item, supervisions: dict[str, list[Supervision]] | None
) -> Iterator[ListEntry]:
    if supervisions is None:
        yield from _select_sources(location, recording, None, None)
    elif recording_supervisions := supervisions.get(str(recording["id"])):
        for channel_ids, span in recording_supervisions:
            yield from _select_sources(location, recording, channel_ids, [span])
    else:
        yield from _select_sources(location, recording, None, [])


def _convert_cut(location: str, cut: Item) -> Iterator[ListEntry]:
    """Yield the cut's interval, and its supervisions, whose times are relative to it and may exceed it."""
    if "tracks" in cut:
        for track in cut["tracks"]:
            yield from _convert_cut(location, {"type": track.get("type")} | track["cut"])
    elif cut.get("type") != "PaddingCut" and "feat_value" not in cut:
        recording, interval, channel_ids = cut["recording"], parse_span(cut), parse_channel_ids(cut)
        spans = [interval]
        for supervision in cut.get("supervisions") or ():
            start, end, speaker = parse_span(supervision, interval.start)
            start, end = max(start, interval.start), min(end, interval.end)
            if start < end and ("channel" not in supervision or channel_ids & parse_channel_ids(supervision)):
                spans.append(ListedSpan(start, end, speaker))
        yield from _select_sources(location, recording, channel_ids, spans)


def _select_sources(
    location: str, recording: Item, channel_ids: set[int] | None, spans: list[ListedSpan] | None
) -> Iterator[ListEntry]:
    """Yield an entry for each source with any of `channel_ids`. Its `channels` list the ids in file order."""
    name, sources = str(recording["id"]), recording["sources"]
    source_ids = [list(map(int, source.get("channels", [0]))) for source in sources]
    if missing_ids := (channel_ids or set()).difference(*source_ids):
        raise DpngramError(f"{location}: the recording {name} has no channel {min(missing_ids)}")
    # Times refer to the recording after its transforms, which are not applied here.
    transforms = (
        transform
        for transform in recording.get("transforms") or ()
        if transform["name"] in TIME_SCALING_TRANSFORMS
    )
    scale = math.prod(float(transform["kwargs"]["factor"]) for transform in transforms)
    if not 0 < scale < math.inf:
        raise ValueError(f"factor={scale:g}")
    scaled = (
        None
        if spans is None
        else tuple(ListedSpan(start * scale, end * scale, speaker) for start, end, speaker in spans)
    )
    for source, ids in zip(sources, source_ids, strict=True):
        indices = tuple(index for index, id in enumerate(ids) if channel_ids is None or id in channel_ids)
        if not indices:
            continue
        if source["type"] not in ("file", "url"):
            raise DpngramError(
                f"{location}: the source type is {source['type']!r}; expected 'file' or 'url'"
                " (commands are never run)"
            )
        channels, selected_ids = indices if len(indices) < len(ids) else None, tuple(ids[i] for i in indices)
        yield ListEntry(location, str(source["source"]), name, "", scaled, channels, selected_ids)
