"""Writing a run's current labels as a labels file, or its whole log as a backup."""

import logging
from collections.abc import Sized
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from dpngram.errors import DpngramError
from dpngram.formats.csv_files import write_csv
from dpngram.labels.archive import ARCHIVE_SUFFIX, write_archive
from dpngram.labels.edits import Field
from dpngram.labels.history import list_orphans
from dpngram.labels.relocation import split_positions
from dpngram.labels.rows import (
    HIDE_LABEL,
    SPAN_SCOPE,
    STRIKE_LABEL,
    TERM_SCOPE,
    format_audio_fields,
    format_stamp,
)
from dpngram.labels.state import LabelState
from dpngram.storage.output_directory import OutputDirectory
from dpngram.storage.paths import AnyPath, is_url, resolve_path

HEADER = ["recording", "start", "end", "label", "scope", "gloss", "note", "stamp"]


def check_save_path(path: AnyPath) -> Path:
    """Return `path` as an absolute one. Raise `DpngramError` if `save_labels` cannot write a file of its kind."""
    if is_url(str(path)) or Path(path).suffix.lower() not in (ARCHIVE_SUFFIX, ".csv"):
        raise DpngramError(
            f"--save must be a local .zip file (a backup) or .csv file (a labels file), not {path}"
        )
    return Path(resolve_path(path))


def save_labels(state: LabelState, path: AnyPath) -> int:
    """Write the whole log to a .zip file, or the current labels to a .csv file. Return the changes or rows written."""
    path = check_save_path(path)
    directory = OutputDirectory(path.parent, [path.name], remedy="choose another --save")
    if path.suffix.lower() == ARCHIVE_SUFFIX:
        if not state.is_persistent:
            raise DpngramError(f"{path} would lack the labels that {state.context.path} has not stored")
        with directory.write_atomically(path.name) as temporary_path:
            return write_archive(temporary_path, state.log)
    if omitted := _list_omitted(state):
        logging.getLogger(__name__).warning(
            "%s lacks the run's %s; for a backup, save a .zip file", path, ", ".join(omitted)
        )
    with directory.open_text(path.name) as stream:
        return write_labels(stream, state)


def _list_omitted(state: LabelState) -> list[str]:
    """Return the kinds of edits in force that a labels file cannot express."""
    statements = state.effective.get_statements
    tables: dict[str, Sized] = {
        "rejections": statements(Field.REJECTION),
        "moved edges": [*statements(Field.EDGES).edit, *statements(Field.TERM_EDGES).edit],
        "joins of unlabelled terms": statements(Field.GROUP),
        "corrected sentences": statements(Field.SENTENCE),
        "hidden words": state.effective.properties[Field.HIDDEN_WORD],
        "orphans": list_orphans(state),
    }
    return [name for name, table in tables.items() if len(table)]


def write_labels(stream: TextIO, state: LabelState) -> int:
    """Write the labels, strikes and hidden terms that are in force, by recording and time. Return the row count."""
    view, effective, resolution = state.view, state.effective, state.view.resolution
    votes, matches = resolution.match_statements(Field.TERM)
    votes = votes[votes.word == resolution.word_by_term[resolution.discovered.term[matches]]]
    facts = effective.get_statements(Field.WORD)
    entries: dict[tuple[int, int, str], tuple[str, int]] = {}  # the scope and the edit, by span and label
    for statements, scope, reserved in (
        (votes, TERM_SCOPE, ""),
        (facts, SPAN_SCOPE, ""),
        (effective.get_statements(Field.STRIKE), "", STRIKE_LABEL),
        (effective.get_statements(Field.HIDDEN_TERM), "", HIDE_LABEL),
    ):
        for edit, _, start, end, word, _ in statements.rows():
            key = start, end, reserved or effective.words[word]
            entries[key] = "" if key in entries else scope, edit
    rows: list[list[Any]] = []
    audio_fields = format_audio_fields(state.recordings)
    for (start, end, label), (scope, edit) in sorted(entries.items()):
        (row, _), (start, end) = (values.tolist() for values in split_positions(np.array([start, end])))
        cells = start / 1000, end / 1000, label
        properties = view.glosses.get(label, ""), view.notes.get(label, "")
        stamp = format_stamp(state.run_id, audio_fields[row], state.edits.time[edit], *cells, *properties)
        rows.append([state.recordings.name[row], *cells, scope, *properties, stamp])
    write_csv(stream, HEADER, rows, bom=True)
    return len(rows)
