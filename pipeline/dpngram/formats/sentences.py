"""Transcribed sentences as files give them, and the readers of CSV and plain text transcripts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from dpngram.arrays.tables import Float64, Table, Text
from dpngram.errors import DpngramError
from dpngram.formats.csv_files import MissingColumnsError, read_csv
from dpngram.formats.intervals import parse_intervals
from dpngram.formats.text import normalize_text, read_text

COLUMN_ALIASES = {
    **dict.fromkeys(["file", "filename", "file name", "file_name", "path", "audio"], "recording"),
    **dict.fromkeys(["transcription", "transcript", "sentence"], "text"),
    **dict.fromkeys(["begin", "begin time", "start time", "start_time", "onset"], "start"),
    **dict.fromkeys(["end time", "end_time", "stop", "offset"], "end"),
    "free translation": "translation",
    "participant": "speaker",
}
CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):([0-5]\d)([.,]\d+)?")
TWO_DECIMALS = re.compile(r"\W*\d+[.,]\d+[\s,;\"]+\d+[.,]\d+")
TIMED_LINE = re.compile(r"\s*(\d[\d.,]*)\s+(\d[\d.,]*)(?:\s+(.*))?")

# An unparsed sentence: its location in the file, recording, start, end, text, translation and speaker.
SentenceFields = tuple[str, str, str, str, str, str, str]


@dataclass(frozen=True, eq=False)
class SentenceRows(Table):
    recording: Text  # as the file names it
    start: Float64  # seconds
    end: Float64  # infinite for the end of the recording
    text: Text
    translation: Text
    speaker: Text


def parse_sentences(path: Path, entries: Iterable[SentenceFields]) -> SentenceRows:
    """Validate the `entries` that have text or a translation. An empty start and end span the recording."""
    entries = [entry for entry in entries if entry[4].strip() or entry[5].strip()]
    is_untimed = np.array([not start and not end for _, _, start, end, *_ in entries], bool)
    intervals = parse_intervals(
        path,
        (
            (location, recording, convert_clock_time(start), convert_clock_time(end), text)
            if start or end
            else (location, recording, "0", "0", text)
            for location, recording, start, end, text, _, _ in entries
        ),
    )
    return SentenceRows(
        intervals.recording,
        intervals.start,
        np.where(is_untimed, np.inf, intervals.end),
        intervals.label,
        *(np.array([normalize_text(entry[column]) for entry in entries], object) for column in (5, 6)),
    )


def convert_clock_time(time: str) -> str:
    """Return a time such as 1:02:03.5 in seconds, and any other text unchanged."""
    if not (match := CLOCK_TIME.fullmatch(time)):
        return time
    hours, minutes, seconds, fraction = match.groups("")
    return f"{int(hours or 0) * 3600 + int(minutes) * 60 + int(seconds)}{fraction}"


def read_sentence_csv(path: Path, text_column: str | None, translation_column: str | None) -> SentenceRows:
    """Read a CSV file of sentences. The column names default to `text` and `translation`; "" omits one."""
    names = {"text": text_column, "translation": translation_column}
    aliases = {alias: column for alias, column in COLUMN_ALIASES.items() if names.get(column) is None}
    aliases |= {column: "" for column, name in names.items() if name is not None}
    aliases |= {name.lower(): column for column, name in names.items() if name}
    required = ["recording", *(column for column, name in names.items() if name)]
    try:
        rows = read_csv(path, required, aliases)
    except MissingColumnsError:
        raise MissingColumnsError(
            f"{path} needs a header row with the columns recording,start,end,{text_column or 'text'}"
            + f",{translation_column}" * bool(translation_column)
        ) from None
    columns = rows[0][1].keys() if rows else {"text"}
    if not columns & names.keys():
        raise MissingColumnsError(
            f"{path} has no column 'text' or 'translation': name one of {', '.join(columns)} with --tier"
        )
    if ("start" in columns) != ("end" in columns):
        raise DpngramError(f"{path} needs both the columns 'start' and 'end', in seconds")
    untimed_recordings = set()
    for location, row in rows:
        if not row.get("start") and (row.get("text") or row.get("translation")):
            if row["recording"] in untimed_recordings:
                raise DpngramError(
                    f"{path}, {location}: {row['recording']!r} has several sentences without times: "
                    "give each a 'start' and an 'end', in seconds"
                )
            untimed_recordings.add(row["recording"])
    fields = ("recording", "start", "end", "text", "translation", "speaker")
    entries = ((location, *(row.get(name, "") for name in fields)) for location, row in rows)
    return parse_sentences(path, cast(Iterable[SentenceFields], entries))


def read_plain_transcript(path: Path) -> SentenceRows:
    """Read the .txt or .lab file of one recording: its text, or Audacity's `start end text` lines in seconds."""
    lines = {number: line for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()}
    if not any(map(TWO_DECIMALS.match, lines.values())):
        matches = [*map(TIMED_LINE.fullmatch, lines.values())]  # TIMIT's samples, or HTK's units of 100 ns
        texts = [match[3] or "" for match in matches if match] if all(matches) else lines.values()
        return parse_sentences(path, [("line 1", path.stem, "", "", " ".join(texts), "", "")])
    entries = []
    for number, line in lines.items():
        if match := TIMED_LINE.fullmatch(line):
            entries.append((f"line {number}", path.stem, match[1], match[2], match[3] or "", "", ""))
        elif not line.startswith(("#", "\\")):  # a comment, or the frequency range of an Audacity label
            raise DpngramError(
                f"{path}, line {number}: the file has times, so each line must be 'start end text', with tabs "
                "or spaces between them"
            )
    return parse_sentences(path, entries)
