"""Exports for spreadsheets: the word list and the concordance."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dpngram.arrays.indexing import factorize
from dpngram.arrays.intervals import compute_positions
from dpngram.exports.clips import format_term_name, write_clips
from dpngram.exports.contents import Contents, get_display_labels
from dpngram.formats.csv_files import write_csv
from dpngram.labels.rows import format_audio_fields, format_stamp
from dpngram.run import Terms
from dpngram.run.audio_paths import resolve_audio_paths
from dpngram.run.labelled_tables import list_transcription
from dpngram.storage.output_directory import OutputDirectory
from dpngram.terms.spellings import load_spellings

CONTEXT_LENGTH = 4  # intervals of the transcription on each side
MAX_CONTEXT_GAP = 1.0  # seconds
NO_TERM = "…"


def write_columns(directory: OutputDirectory, name: str, columns: dict[str, Sequence[Any]]) -> None:
    is_ascii = all(cell.isascii() for column in columns.values() for cell in column if isinstance(cell, str))
    with directory.open_text(name) as stream:
        write_csv(stream, list(columns), zip(*columns.values(), strict=True), bom=not is_ascii)


def get_columns(terms: Terms, names: str) -> dict[str, Sequence[Any]]:
    """Return the columns of `terms` that `names` lists, with spaces between them."""
    return {name: terms.columns()[name].tolist() for name in names.split()}


def export_wordlist(contents: Contents, path: Path) -> list[Path]:
    """Write a row for each term, in order of rank, and a clip of its best occurrence."""
    from dpngram.asr.gloss_hints import find_gloss_hints  # SciPy takes long to import

    output_directory, run = OutputDirectory(path.parent, [path.name]), contents.run
    term_rows = list(contents.rows_by_term.values())
    exemplars, clip_directory = (
        contents.terms[[rows[0] for rows in term_rows]],
        path.with_name(f"{path.stem}-clips"),
    )
    numbers = exemplars.term.tolist()
    clip_names = [f"{name}.wav" for name in map(format_term_name, numbers, exemplars.label)]
    write_clips(clip_directory, clip_names, exemplars, resolve_audio_paths(run))
    spellings, hints = dict(enumerate(load_spellings(run).spelling)), find_gloss_hints(run, contents.terms)
    columns = {
        **get_columns(exemplars, "term label"),
        "count": [len(rows) for rows in term_rows],
        "confidence": [round(value, 3) for value in exemplars.confidence.tolist()],
        **get_columns(exemplars, "recording start end"),
        "clip": [f"{clip_directory.name}/{name}" for name in clip_names],
        **get_columns(exemplars, "gloss"),
        "note": [contents.view.notes.get(label, "") for label in exemplars.label],
        **get_columns(exemplars, "status"),
        "confirmed_count": [contents.count_confirmed(rows) for rows in term_rows],
        "speakers": [", ".join(contents.list_speakers(rows)) for rows in term_rows],
        "suggested_spelling": [spellings.get(term, "") for term in numbers],
        "gloss_hints": [", ".join(hints.get(term, ())) for term in numbers],
    }
    columns["stamp"] = list_stamps(contents, columns)
    write_columns(output_directory, path.name, columns)
    return [path, *(clip_directory / name for name in clip_names)]


def list_stamps(contents: Contents, columns: dict[str, Sequence[Any]]) -> list[str]:
    """Return each row's stamp, by which `--labels` tells the cells that a person changed after the export."""
    state, recordings = contents.state, contents.run.recordings
    audio = dict(zip(recordings.name, format_audio_fields(recordings), strict=True))
    rows = zip(
        *(columns[name] for name in ("recording", "start", "end", "label", "gloss", "note")), strict=True
    )
    return [format_stamp(state.run_id, audio[name], state.latest_time, *cells) for name, *cells in rows]


def export_concordance(contents: Contents, path: Path) -> list[Path]:
    """Write a row for each occurrence, with its neighbours in the transcription and its transcribed sentence."""
    output_directory, terms = OutputDirectory(path.parent, [path.name]), contents.terms
    left, right = find_contexts(terms, list_transcription(contents.run, contents.view))
    columns = {
        **get_columns(terms, "term"),
        "left": left,
        **get_columns(terms, "label"),
        "right": right,
        **get_columns(terms, "gloss status speaker recording start end"),
        "sentence": np.append(contents.sentences.text, "")[contents.sentence_rows].tolist(),
        "translation": np.append(contents.sentences.translation, "")[contents.sentence_rows].tolist(),
    }
    write_columns(output_directory, path.name, columns)
    return [path]


def find_contexts(terms: Terms, transcription: Terms) -> tuple[list[str], list[str]]:
    """Return the text before and after each row of `terms`, up to a pause. Unlabelled terms show as `#12`."""
    indices, own_indices = np.split(
        factorize([*transcription.recording, *terms.recording]), [len(transcription)]
    )
    midpoints = compute_positions(indices, (transcription.start + transcription.end) / 2)
    order = np.argsort(midpoints, kind="stable")
    transcription = transcription[order]
    texts = np.where(transcription.label == "", "#", "").astype(object) + get_display_labels(transcription)
    texts[transcription.term < 0] = NO_TERM
    neighbours = list(
        zip(
            indices[order].tolist(),
            transcription.start.tolist(),
            transcription.end.tolist(),
            texts,
            strict=True,
        )
    )
    firsts, lasts = np.searchsorted(
        midpoints[order], compute_positions(own_indices, [terms.start, terms.end])
    ).tolist()

    def collect_texts(recording: int, start: float, end: float, rows: range) -> list[str]:
        collected = []
        for row in rows[:CONTEXT_LENGTH]:
            other_recording, other_start, other_end, text = neighbours[row]
            if other_recording != recording or max(start - other_end, other_start - end) > MAX_CONTEXT_GAP:
                break
            collected.append(text)
            start, end = other_start, other_end
        return collected

    left, right = [], []
    for index, start, end, first, last in zip(
        own_indices.tolist(), terms.start.tolist(), terms.end.tolist(), firsts, lasts, strict=True
    ):
        left.append(" ".join(collect_texts(index, start, end, range(first - 1, -1, -1))[::-1]))
        right.append(" ".join(collect_texts(index, start, end, range(last, len(neighbours)))))
    return left, right
