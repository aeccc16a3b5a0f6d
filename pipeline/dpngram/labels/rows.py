"""The rows of a labels file: a CSV file, interval lines, or tiers of ELAN files or TextGrids."""

import logging
import re
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from dpngram.arrays.indexing import map_distinct
from dpngram.arrays.tables import Bool, Text
from dpngram.errors import DpngramError
from dpngram.formats.annotations import CSV_COLUMNS, read_intervals
from dpngram.formats.csv_files import CSV_SUFFIXES, read_csv
from dpngram.formats.intervals import Intervals, parse_intervals
from dpngram.formats.recording_index import RecordingIndex
from dpngram.formats.text import normalize_text
from dpngram.recordings.manifest import DecodedFiles

STRIKE_LABEL, UNSTRIKE_LABEL, HIDE_LABEL, UNHIDE_LABEL, CLEAR_LABEL = RESERVED_LABELS = (
    "[strike]",
    "[unstrike]",
    "[hide]",
    "[unhide]",
    "[clear]",
)
SPAN_SCOPE, TERM_SCOPE = "span", "term"  # "" is both
STAMP = re.compile(
    r"([0-9a-f]{16})/([0-9a-f]{16})(?:-([0-9a-f]{16}))?/(\d{1,13})/(\d{1,7})/(\d{1,7})/(\d{1,7})"
)
WORD_LIST_COLUMNS = {"term", "count", "clip", "status"}
CHECKSUM_MODULUS = 1_000_003


@dataclass(frozen=True, eq=False)
class LabelRows(Intervals):
    scope: Text
    gloss: Text
    note: Text
    stamp: Text
    is_inferred: Bool  # its `status` says that no person gave the label
    is_word_list: Bool  # the row stands for its whole term
    has_gloss: Bool  # the file has that column, so an empty cell may erase the value
    has_note: Bool

    @classmethod
    def from_intervals(cls, intervals: Intervals) -> Self:
        blank, false = np.full(len(intervals), "", object), np.zeros(len(intervals), bool)
        labels = map_distinct(
            intervals.label.tolist(), lambda text: text.lower() if is_reserved(text) else text
        )
        return cls(intervals.recording, intervals.start, intervals.end, labels, *[blank] * 4, *[false] * 4)


class Stamp(NamedTuple):
    """When and for which run a program wrote a row. The checksums tell whether a person has since changed it."""

    run_id: str
    audio: int  # the id of the recording that the row's times refer to
    digest: int | None  # of that recording's file, which may decode to another id on another machine
    time: int  # microseconds since 1970
    checksums: tuple[int, ...]  # of the times with the label, of the gloss, and of the note


def is_reserved(label: str) -> bool:
    return label.lower() in RESERVED_LABELS


def check_tier(labels: object, tier: str | None) -> None:
    """Raise `DpngramError` if `tier` is given without `labels`."""
    if tier is not None and labels is None:
        raise DpngramError(f"--tier {tier!r} names a tier of --labels, which was not given")


def read_rows(path: Path, tier: str | None = None, index: RecordingIndex | None = None) -> LabelRows:
    """Return the rows at `path` that have a label, or that are stamped rows of a word list.

    `index` assigns ELAN files and TextGrids to recordings.
    """
    if path.suffix.lower() not in CSV_SUFFIXES or path.is_dir() or tier is not None:
        intervals = read_intervals(path, tier, likely="label", recordings=index or (), combine_copies=True)
        return LabelRows.from_intervals(intervals)
    lines = read_csv(path, CSV_COLUMNS)
    fields = ((line, row["recording"], row["start"], row["end"], row["label"]) for line, row in lines)
    rows = LabelRows.from_intervals(parse_intervals(path, fields))
    scope, gloss, note, stamp, status = (
        np.array([normalize_text(row.get(column, "")) for _, row in lines], object)
        for column in ("scope", "gloss", "note", "stamp", "status")
    )
    scope, status = (np.array([*map(str.lower, column)], object) for column in (scope, status))
    columns = set(lines[0][1]) if lines else set()
    # A person may delete columns of a word list. No other file with stamps has any of these.
    is_word_list = {"term", "count"} <= columns or ("stamp" in columns and bool(columns & WORD_LIST_COLUMNS))
    flags = {"is_word_list": is_word_list, "has_gloss": "gloss" in columns, "has_note": "note" in columns}
    rows = replace(rows, scope=scope, gloss=gloss, note=note, stamp=stamp)
    rows = replace(
        rows,
        is_inferred=status == "inferred",
        **{name: np.full(len(rows), value) for name, value in flags.items()},
    )
    # A word list's row has a status only if it was exported with a label.
    rows = replace(
        rows, label=np.where(is_word_list & (status != "") & (rows.label == ""), CLEAR_LABEL, rows.label)
    )
    unattached = np.flatnonzero((rows.label == "") & ((gloss != "") | (note != "")))
    if len(unattached) and index:  # without an index, the file is only being checked
        logging.getLogger(__name__).warning(
            "%s, %s: a gloss or a note needs a label; %d such row(s) are ignored",
            *(path, lines[unattached[0]][0], len(unattached)),
        )
    is_stamped = np.array([parse_stamp(text) is not None for text in stamp], bool)
    return rows[(rows.label != "") | (is_word_list & is_stamped)]


def parse_stamp(text: str) -> Stamp | None:
    match = STAMP.fullmatch(text)
    if not match:
        return None
    run_id, audio, digest, time, *checksums = match.groups()
    return Stamp(
        run_id, int(audio, 16), int(digest, 16) if digest else None, int(time) * 1000, (*map(int, checksums),)
    )


def format_stamp(
    run_id: str, audio: str, time: int, start: float, end: float, label: str, gloss: str = "", note: str = ""
) -> str:
    """Return the `stamp` cell of a row. `time` is in microseconds, and `start` and `end` are in seconds."""
    return "/".join(
        map(str, (run_id, audio, time // 1000, *compute_checksums(start, end, label, gloss, note)))
    )


def format_audio_fields(files: DecodedFiles) -> list[str]:
    """Return the `audio` argument of `format_stamp` for each of `files`."""
    return [
        f"{id:016x}-{digest:016x}"
        for id, digest in zip(files.id.tolist(), files.digest.tolist(), strict=True)
    ]


def compute_checksums(start: float, end: float, label: str, gloss: str, note: str) -> tuple[int, ...]:
    """Return the checksums of a stamp. The page of report.html computes them too."""
    return tuple(
        reduce(
            lambda total, character: (total * 31 + ord(character)) % CHECKSUM_MODULUS, normalize_text(text), 0
        )
        for text in (f"{round(start * 1000)} {round(end * 1000)} {label}", gloss, note)
    )
