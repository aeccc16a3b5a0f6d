"""Reads the sentences of Kaldi data directories and Lhotse manifests."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dpngram.errors import DpngramError
from dpngram.formats.sentences import SentenceRows
from dpngram.formats.text import normalize_text
from dpngram.recordings.inputs.kaldi import read_mapping, read_segment_lines
from dpngram.recordings.inputs.lhotse import (
    Item,
    convert_parse_errors,
    find_sibling,
    parse_channel_ids,
    parse_span,
    read_items,
)
from dpngram.recordings.inputs.list_entries import read_lines

MediaPaths = dict[str, str]  # the audio file of each recording id, where it is known
CHANNEL_SEPARATOR = "\0"  # between a recording id and a channel suffix that the run's name may lack


def read_kaldi_text(path: Path) -> tuple[SentenceRows, MediaPaths]:
    """Read a Kaldi `text` file. Without `segments` beside it, each utterance is a whole recording."""
    speakers = read_mapping(path.with_name("utt2spk"), "utterance-id speaker-id")
    segments_path, scp_path = path.with_name("segments"), path.with_name("wav.scp")
    segments = None
    if segments_path.is_file():
        segments = {fields[0]: fields[1:] for fields in read_segment_lines(segments_path)}
    rows = []
    for location, line in read_lines(path):
        utterance_id, *words = line.split()
        if segments is not None and utterance_id not in segments:
            raise DpngramError(f"{location}: {segments_path} has no utterance {utterance_id!r}")
        recording, start, end, channels = (
            segments[utterance_id] if segments else (utterance_id, 0, math.inf, ())
        )
        name = f"{recording}{CHANNEL_SEPARATOR}-ch{channels[0]}" if channels else recording
        rows.append((name, start, end, normalize_text(" ".join(words)), "", speakers.get(utterance_id, "")))
    media_paths = read_mapping(scp_path, "recording-id path")
    return SentenceRows.from_rows(rows), {
        name: audio for name, audio in media_paths.items() if audio[-1] != "|"
    }


def read_lhotse_text(path: Path, translation_key: str | None) -> tuple[SentenceRows, MediaPaths]:
    """Read a manifest of supervisions or cuts. A translation is the custom field `translation_key`."""
    rows: list[tuple[Any, ...]] = []
    media_paths: MediaPaths = {}
    recordings_path = find_sibling(path, "supervisions", "recordings")
    for location, recording in read_items(recordings_path) if recordings_path else ():
        with convert_parse_errors(location):
            media_paths |= get_media_paths(recording)
    for location, item in read_items(path):
        with convert_parse_errors(location):
            for cut in iterate_cuts(item):
                media_paths |= get_media_paths(cut.get("recording") or {})
                for supervision in cut.get("supervisions") or ():
                    rows.append(convert_supervision(supervision, float(cut["start"]), translation_key))
    return SentenceRows.from_rows(rows), media_paths


def iterate_cuts(item: Item) -> Iterator[Item]:
    """Yield the plain cuts of `item`. A lone supervision is in a cut that starts with its recording."""
    if "recording_id" in item:
        yield {"start": 0, "supervisions": [item]}
    elif "tracks" in item:
        for track in item["tracks"]:
            yield from iterate_cuts(track["cut"])
    elif not (item.get("recording") or {}).get("transforms"):  # an augmented cut has other times
        yield item


def get_media_paths(recording: Item) -> MediaPaths:
    sources = recording.get("sources", ())
    return {str(recording["id"]): str(sources[0]["source"])} if len(sources) == 1 else {}


def convert_supervision(supervision: Item, offset: float, translation_key: str | None) -> tuple[Any, ...]:
    start, end, speaker = parse_span(supervision, offset)
    custom = supervision.get("custom") or {}
    translation = custom.get(translation_key or "translation") or custom.get("translated_text") or ""
    if isinstance(translation, dict):  # by language
        translation = translation.get(translation_key) or next(iter(translation.values()), "")
    channels = "+".join(map(str, sorted(parse_channel_ids(supervision))))
    name = f"{supervision['recording_id']}{CHANNEL_SEPARATOR}-ch{channels}"
    text = supervision.get("text") or ""
    return name, max(start, 0), end, normalize_text(str(text)), normalize_text(str(translation)), speaker
