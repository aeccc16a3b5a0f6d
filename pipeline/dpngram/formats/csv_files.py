"""Reads and writes CSV files that are exchanged with spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from dpngram.errors import DpngramError
from dpngram.formats.text import read_text

CSV_SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t"
MAX_HEADER_ROW = 20  # the number of non-blank rows that are searched for the header
# Text that a spreadsheet evaluates. Leading apostrophes are skipped, so that escaping is reversible.
FORMULA = r"(?=['\s]*[=+\-@])"
CELL_START = r"(?:^|(?<=;))"  # in many locales, Excel splits every CSV file at semicolons
UNESCAPED_FORMULA, ESCAPED_FORMULA = re.compile(CELL_START + FORMULA), re.compile(f"{CELL_START}'{FORMULA}")


class MissingColumnsError(DpngramError):
    """No row of a file has the required column names."""


def escape_formula(cell: Any) -> Any:
    return UNESCAPED_FORMULA.sub("'", cell) if isinstance(cell, str) else cell


def unescape_formula(cell: str) -> str:
    return ESCAPED_FORMULA.sub("", cell)


def write_csv(
    stream: TextIO, header: Sequence[str], rows: Iterable[Iterable[Any]], bom: bool = False
) -> None:
    """Write `header` and `rows` to a UTF-8 stream. A string that resembles a formula gains an apostrophe.

    Pass numbers as numbers, or negative ones are escaped. Excel needs the byte-order mark to decode non-ASCII
    text, but `csv.DictReader` includes it in the first column's name. So set `bom` only for files that are
    opened in a spreadsheet.
    """
    stream.write("\ufeff" * bom)
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(escape_formula, row) for row in rows)


def read_csv(
    path: Path, required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> list[tuple[str, dict[str, str]]]:
    """Return each row's location (such as "line 3") and its cells by lower-case column name.

    The header is the first row that has the `required` columns, which also determines the delimiter.
    `aliases` maps alternative column names to canonical ones.
    """
    text = read_text(path)
    for delimiter in DELIMITERS:
        for row_number, (_, cells) in enumerate(
            islice(split_rows(path, text, delimiter, False), MAX_HEADER_ROW), 1
        ):
            header = [(aliases or {}).get(cell.lower(), cell.lower()) for cell in cells]
            if set(required) <= set(header):
                if duplicates := [name for name in required if header.count(name) > 1]:
                    raise DpngramError(f"{path} has two columns for {duplicates[0]!r}")
                rows = islice(split_rows(path, text, delimiter, True), row_number, None)
                return [
                    (location, map_cells_to_columns(f"{path}, {location}", header, row))
                    for location, row in rows
                    if row != cells
                ]
    raise MissingColumnsError(f"{path} needs a header row with the columns {','.join(required)}")


def split_rows(path: Path, text: str, delimiter: str, strict: bool) -> Iterator[tuple[str, list[str]]]:
    """Yield the location and the stripped cells of each non-blank row."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line_number = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield f"line {line_number}", cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise DpngramError(f"{path}, line {line_number}: check the quotation marks ({error})") from error


def map_cells_to_columns(location: str, header: list[str], cells: list[str]) -> dict[str, str]:
    """Return the unescaped `cells` by column name. A missing cell is an empty string."""
    if any(cells[len(header) :]):
        raise DpngramError(
            f"{location}: more cells ({len(cells)}) than the header has ({len(header)}); "
            "quote any cell that contains a comma"
        )
    return dict.fromkeys(header, "") | dict(zip(header, map(unescape_formula, cells), strict=False))
