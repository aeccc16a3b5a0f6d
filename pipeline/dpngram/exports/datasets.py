"""Exports a clip of each occurrence with its metadata: as directories of clips, for Hugging Face and for Lhotse."""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np

from dpngram.arrays.time_units import SAMPLE_RATE
from dpngram.exports.clips import build_clip_names, write_clips
from dpngram.exports.contents import Contents
from dpngram.exports.spreadsheets import get_columns, write_columns
from dpngram.run import Terms
from dpngram.run.audio_paths import resolve_audio_paths
from dpngram.storage.output_directory import OutputDirectory

CLIP_INDEX, METADATA_FILE = "clips.csv", "metadata.csv"
METADATA_COLUMNS = "term label gloss status speaker recording start end"


def export_clips(contents: Contents, directory: Path) -> list[Path]:
    """Write a directory of clips for each term, and an index. Return the paths of the clips."""
    output_directory, terms = OutputDirectory(directory, [CLIP_INDEX]), contents.terms
    write_clips(directory, names := build_clip_names(terms), terms, resolve_audio_paths(contents.run))
    write_columns(output_directory, CLIP_INDEX, {"clip": names, **get_columns(terms, METADATA_COLUMNS)})
    return [directory / name for name in names]


def build_clip_ids(terms: Terms) -> list[str]:
    """Return `TERM-RANK` for each row. Hugging Face would take a label such as "test" in a path for a split."""
    ranks = np.arange(len(terms)) - np.searchsorted(terms.term, terms.term) + 1
    return [f"{term:04d}-{rank:04d}" for term, rank in zip(terms.term.tolist(), ranks.tolist(), strict=True)]


def format_clip_path(clip_id: str) -> str:
    return f"{clip_id.partition('-')[0]}/{clip_id}.wav"


def export_audio_folder(contents: Contents, directory: Path) -> list[Path]:
    output_directory, terms = OutputDirectory(directory, [METADATA_FILE]), contents.terms
    names = np.array([*map(format_clip_path, build_clip_ids(terms))], object)
    write_clips(directory, names.tolist(), terms, resolve_audio_paths(contents.run))
    # `datasets` infers each column's type from the first rows, and fails on later text if those are empty.
    first_rows = [
        (column != "").argmax() for column in (terms.label, terms.gloss, terms.speaker) if len(terms)
    ]
    order = np.argsort(~np.isin(np.arange(len(terms)), first_rows), kind="stable")
    columns = {"file_name": names[order].tolist(), **get_columns(terms[order], METADATA_COLUMNS)}
    write_columns(output_directory, METADATA_FILE, columns)
    return [directory / name for name in (METADATA_FILE, *names)]


def export_cut_set(contents: Contents, path: Path) -> list[Path]:
    output_directory, terms = OutputDirectory(path.parent, [path.name]), contents.terms
    clip_directory, clip_ids = path.with_name(f"{path.name.partition('.')[0]}-clips"), build_clip_ids(terms)
    names = [*map(format_clip_path, clip_ids)]
    sample_counts = write_clips(clip_directory, names, terms, resolve_audio_paths(contents.run))
    columns = get_columns(terms, METADATA_COLUMNS)
    lines = (
        json.dumps(
            build_cut(clip_id, clip_directory / name, sample_count, dict(zip(columns, row, strict=True)))
        )
        + "\n"
        for clip_id, name, sample_count, *row in zip(
            clip_ids, names, sample_counts, *columns.values(), strict=True
        )
    )
    content = "".join(lines).encode()
    with output_directory.write_atomically(path.name) as temporary_path:
        temporary_path.write_bytes(gzip.compress(content, 1, mtime=0) if path.suffix == ".gz" else content)
    return [path, *(clip_directory / name for name in names)]


def build_cut(cut_id: str, clip: Path, sample_count: int, metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON of a `MonoCut` that spans `clip`, with one supervision."""
    common = {"id": cut_id, "duration": sample_count / SAMPLE_RATE}
    # Lhotse exposes custom fields as attributes, so they must not shadow a supervision's own.
    custom = {name: metadata[name] for name in ("term", "label", "gloss", "status")}
    custom |= {f"source_{name}": metadata[name] for name in ("recording", "start", "end")}
    supervision = common | {"recording_id": cut_id, "start": 0, "channel": 0, "custom": custom}
    supervision |= {"text": metadata["label"] or None, "speaker": metadata["speaker"] or None}
    recording = common | {
        "sources": [{"type": "file", "channels": [0], "source": str(clip)}],
        "sampling_rate": SAMPLE_RATE,
        "num_samples": sample_count,
        "channel_ids": [0],
    }
    return common | {
        "start": 0,
        "channel": 0,
        "supervisions": [supervision],
        "recording": recording,
        "type": "MonoCut",
    }
