"""Labelled intervals of recordings, and the `recording start end label` lines of .phn and .wrd files."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TextIO
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.indexing import factorize, group_rows, map_distinct
from dpngram.arrays.tables import Float64, Table, Text
from dpngram.errors import DpngramError
from dpngram.formats.text import escape_name, normalize_text, read_text, unescape_name

ROUNDING_TOLERANCE = 0.0011  # seconds by which adjacent intervals may overlap after rounding to milliseconds

# An unparsed interval: its location in the file (such as "line 3"), recording, start, end and label.
IntervalFields = tuple[str, str, str, str, str]
Tier = list[tuple[float, float, str]]  # one recording's starts, ends and labels


@dataclass(frozen=True, eq=False)
class Intervals(Table):
    recording: Text  # the recording's name
    start: Float64  # seconds
    end: Float64
    label: Text

    def group_by_recording(self) -> dict[str, "Intervals"]:
        """Return each recording's intervals, sorted by start and end."""
        sorted_intervals = self[np.lexsort((self.end, self.start))]
        return {name: sorted_intervals[rows] for name, rows in group_rows(sorted_intervals.recording).items()}


def parse_intervals(path: Path, entries: Iterable[IntervalFields], disjoint: bool = False) -> Intervals:
    locations, *columns = list(zip(*entries, strict=True)) or [()] * 5
    return parse_columns(path, columns, locations.__getitem__, disjoint)


def parse_columns(
    path: Path, columns: Sequence[Sequence[str]], get_location: Callable[[int], str], disjoint: bool
) -> Intervals:
    """Parse and validate the recording, start, end and label columns of the file at `path`.

    `get_location` maps a row index to its location for error messages. With `disjoint`, an overlap is an
    error.
    """
    recordings, starts, ends, labels = columns
    start, end = np.split(parse_seconds([*starts, *ends]), 2)
    # Normalize Unicode composition and whitespace, so that equal text compares equal.
    intervals = Intervals(
        map_distinct(recordings, lambda name: normalize("NFC", name)),
        start,
        end,
        map_distinct(labels, normalize_text),
    )
    for row in np.flatnonzero(np.isnan(start + end)).tolist():
        raise DpngramError(
            f"{path}, {get_location(row)}: start {starts[row]!r} and end {ends[row]!r} should be seconds"
            + ", such as 1261.5"
            + " (with one decimal separator throughout, and no thousands separator)"
            * ("," in starts[row] + ends[row])
        )
    for row in np.flatnonzero((start < 0) | (end < start) | np.isinf(end)).tolist():
        raise DpngramError(
            f"{path}, {get_location(row)}: invalid interval from {starts[row]} to {ends[row]} s; "
            "expected finite times with 0 <= start <= end"
        )
    if "" in recordings:
        raise DpngramError(f"{path}, {get_location(recordings.index(''))}: the recording name is empty")
    for previous_row, row in find_overlapping_rows(intervals) if disjoint else ():
        raise DpngramError(
            f"{path}, {get_location(row)}: this interval overlaps {get_location(previous_row)}"
        )
    return intervals


def parse_seconds(times: Sequence[str]) -> NDArray[np.float64]:
    """Parse `times`, with NaN for invalid ones. A comma is a decimal separator only if none has a period."""
    if "." not in "".join(times):
        times = [time.replace(",", ".") for time in times]
    try:
        return np.fromiter(map(float, times), np.float64, len(times))
    except ValueError:
        return np.fromiter(map(parse_float_or_nan, times), np.float64, len(times))


def parse_float_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def find_overlapping_rows(intervals: Intervals) -> Iterator[tuple[int, int]]:
    """Return the index pairs of intervals that are consecutive in a recording and overlap."""
    recording_indices = factorize(intervals.recording.tolist())
    order = np.lexsort((intervals.end, intervals.start, recording_indices))
    previous_rows, rows = order[:-1], order[1:]
    is_overlapping = (recording_indices[previous_rows] == recording_indices[rows]) & (
        intervals.start[rows] < intervals.end[previous_rows] - ROUNDING_TOLERANCE
    )
    return zip(previous_rows[is_overlapping].tolist(), rows[is_overlapping].tolist(), strict=True)


def split_lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the location and the fields of each non-blank line."""
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if fields := line.split():
            yield f"line {line_number}", fields


def read_interval_lines(path: Path, disjoint: bool = False) -> Intervals:
    """Read a .phn or .wrd file. Parsing is by column, since a gold file can have a million lines."""
    text = read_text(path)
    field_counts = np.fromiter(map(len, map(str.split, text.split("\n"))), np.int64)
    line_indices = np.flatnonzero(field_counts)
    for line_index in line_indices[field_counts[line_indices] != 4].tolist():
        raise DpngramError(
            f"{path}, line {line_index + 1}: expected 'recording start end label' "
            f"but found {field_counts[line_index]} fields"
            + " (write a space in a name as %20)"
            * int(field_counts[line_index] > 4)
        )
    fields = list(map(unescape_name, text.split())) if "%" in text else text.split()
    columns = [fields[offset::4] for offset in range(4)]
    return parse_columns(path, columns, lambda row: f"line {line_indices[row] + 1}", disjoint)


def write_interval_lines(stream: TextIO, intervals: Intervals) -> None:
    """Write a .phn or .wrd file."""
    escape_field = cache(escape_name)
    for recording, start, end, label in intervals.rows():
        stream.write(f"{escape_field(recording)} {start:.3f} {end:.3f} {escape_field(str(label))}\n")
