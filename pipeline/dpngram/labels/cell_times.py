"""Which cells of a labels file count, and from when, so that an older file never undoes newer work."""

import time
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from dpngram.labels.edits import NO_SOURCE, Edit, Field
from dpngram.labels.label_files import FILE_ORIGIN, LabelFile
from dpngram.labels.matching import find_pairs
from dpngram.labels.relocation import Positions
from dpngram.labels.rows import Stamp
from dpngram.labels.state import LabelState

LABEL_FIELDS = (Field.WORD, Field.TERM)
FILE_FIELDS = (*LABEL_FIELDS, Field.STRIKE, Field.HIDDEN_TERM, Field.GLOSS, Field.NOTE)

Key = tuple[Hashable, int, str]  # the subject (a span or a word), the field, and the value


@dataclass
class Cell:
    """A label, a gloss or a note in the file."""

    edits: list[Edit]  # the first one identifies the cell
    key: Key
    stamp: Stamp | None
    is_intact: bool  # it has a stamp, and nobody changed it since
    row: int
    term: int = -1  # the discovered term that its span matches
    time: int = 0  # from which it counts; 0 if it does not


class CellTimer:
    """Compares the cells of `file`, whose rows lie at `positions`, with the log of `state`."""

    def __init__(self, state: LabelState, file: LabelFile, positions: Positions) -> None:
        self.state, self.file, self.edits = state, file, state.edits
        self.file_time = min(file.time, max(time.time_ns() // 1000, state.latest_time + 1))
        self.spellings: dict[str, str] = {}  # the current spelling of each logged word
        self.stale_rows: list[int] = []  # those that do not count although this file may have changed them
        self._logged: dict[Key, list[int]] = defaultdict(list)  # rows of the log
        self._last_imports: dict[Hashable, tuple[Key, int]] = {}  # what this path last said, and its log row
        self._term_labels: dict[tuple[int, str], bool] = {}  # whether each was since replaced
        self._log_times = set((self.edits.time // 1000).tolist())
        self._is_replaced = self._find_replaced()
        self._index_log()
        self._replaced_labels = self._index_replaced_labels(positions)

    def assign_times(self, cells: list[Cell]) -> None:
        """Set the time of each of `cells` that counts."""
        keys, subjects = {_merge_fields(cell.key) for cell in cells}, {cell.key[0] for cell in cells}
        missing_rows = [
            row
            for subject, (_, row) in self._last_imports.items()
            if subject not in subjects and self.edits.field[row] in (Field.WORD, Field.STRIKE)
        ]
        latest_missing_time = int(self.edits.time[missing_rows].max(initial=0))
        for cell in cells:
            last_key, last_row = self._last_imports.get(cell.key[0], (None, 0))
            if last_key and last_key not in keys and self._is_correction(cell, last_row):
                cell.time = self._get_correction_time(cell, last_row, latest_missing_time)
            else:
                cell.time = self._get_stamped_time(cell, cell.stamp) if cell.stamp else self._get_time(cell)

    def _is_correction(self, cell: Cell, last_row: int) -> bool:
        """Return whether a person changed `cell` after the edit `last_row` was read from the same path."""
        last_time = int(self.edits.time[last_row])
        if cell.stamp and cell.is_intact:
            # A word list's cell can be changed back to its exported value. A page appends a row instead.
            is_same_export = cell.stamp.time // 1000 < last_time // 1000
            is_listed = self.file.rows.is_word_list[cell.row] and self.edits.field[last_row] != Field.TERM
            return bool(is_listed and is_same_export and self.file.time > last_time)
        return self.file.time > last_time

    def _get_correction_time(self, cell: Cell, last_row: int, latest_missing_time: int) -> int:
        """Return the time of a corrected `cell`, or 0 if it is from an older copy of the file.

        That is assumed of an earlier value if other work has replaced the file's last one, or if the file lacks a
        row that it gained later.
        """
        logged = self._logged.get(cell.key)
        is_outdated = self._is_replaced[last_row] and (logged or cell.is_intact)
        is_plain = not cell.stamp and not self.file.rows.is_word_list[cell.row]
        if is_outdated or (logged and is_plain and latest_missing_time > self.edits.time[logged[-1]]):
            self.stale_rows.append(cell.row)
            return 0
        return max(self.file_time, int(self.edits.time[last_row]) + 1)

    def _get_stamped_time(self, cell: Cell, stamp: Stamp) -> int:
        edits, logged = self.edits, self._logged.get(cell.key, [])
        if not cell.is_intact:
            is_known = any(
                edits.origin[row].startswith(FILE_ORIGIN) and edits.time[row] > stamp.time for row in logged
            )
            return 0 if is_known else max(self.file_time, stamp.time + 1000)
        if self.file.rows.is_word_list[cell.row] and (not cell.key[2] or self._is_exported_from_log(stamp)):
            return 0
        return 0 if any(edits.time[row] // 1000 == stamp.time // 1000 for row in logged) else stamp.time

    def _is_exported_from_log(self, stamp: Stamp) -> bool:
        """Return whether the log has the latest edit that the word list with `stamp` was exported from."""
        return stamp.time // 1000 in self._log_times

    def _get_time(self, cell: Cell) -> int:
        """Return the time of a `cell` that has no stamp. Copying a file resets its modification time."""
        rows, (_, field, value) = self.file.rows, cell.key
        is_derived = rows.is_word_list[cell.row] or rows.is_inferred[cell.row]
        is_label = field in LABEL_FIELDS
        if cell.key in self._logged or (is_label and is_derived and (cell.term, value) in self._term_labels):
            return 0
        if is_label and value and (cell.row, value) in self._replaced_labels:
            self.stale_rows.append(cell.row)
            return 0
        if field == Field.WORD and value and self._term_labels.get((cell.term, value)):
            del cell.edits[1:]  # it confirms its span, but does not bring back the term's former label
        return self.file_time

    def _find_replaced(self) -> np.ndarray:
        """Return a mask of the edits that are undone, or superseded by another value."""
        effective, detail = self.state.effective, self.edits.detail
        winners = effective.superseded_by
        is_different = (effective.word != effective.word[winners]) | (detail != detail[winners])
        return np.asarray(effective.is_undone | ((winners >= 0) & is_different))

    def _index_log(self) -> None:
        edits, effective = self.edits, self.state.effective
        rows = np.flatnonzero(np.isin(edits.field, FILE_FIELDS))
        positions = self.state.positions[rows]
        terms = self.state.view.resolution.match_terms(positions).tolist()
        for row, (start, end), term in zip(rows.tolist(), positions.rows(), terms, strict=True):
            logged, word = edits.get_edit(row), effective.words[effective.word[row]]
            self.spellings[logged.text] = word
            for edit in {logged, logged._replace(text=word)}:
                self._logged[build_key(edit, start, end)].append(row)
                if edit.field == Field.TERM and term >= 0:
                    self._term_labels[term, edit.text] = bool(self._is_replaced[row]) or edit.text != word
            if edits.origin[row] == self.file.origin:
                key = _merge_fields(build_key(logged, start, end))
                # Of one row's edits, the first identifies it.
                _, last_row = self._last_imports.get(key[0], (None, -1))
                if logged.field != Field.TERM or last_row < 0 or edits.time[last_row] != edits.time[row]:
                    self._last_imports[key[0]] = key, row

    def _index_replaced_labels(self, positions: Positions) -> set[tuple[int, str]]:
        """Return each file row with the words that its speech had, until later work replaced or denied them."""
        edits, effective = self.edits, self.state.effective
        rows = np.flatnonzero(np.isin(edits.field, LABEL_FIELDS) & (self.state.positions.start >= 0))
        pairs = find_pairs(self.state.positions[rows], positions)
        logged, denied = rows[pairs.query], set()
        for field in (Field.STRIKE, Field.REJECTION):
            denials = effective.get_statements(field)
            matches = find_pairs(denials, positions)
            denied |= {*zip(matches.row.tolist(), denials.word[matches.query].tolist(), strict=True)}
        return {
            (file_row, edits.text[row])
            for file_row, row, code in zip(pairs.row.tolist(), logged, effective.word[logged], strict=True)
            if self._is_replaced[row]
            or edits.text[row] != effective.words[code]
            or (file_row, code) in denied
        }


def build_key(edit: Edit, start: int = -1, end: int = -1) -> Key:
    """Return the key of `edit`, whose span has the position `start` to `end` if it has any."""
    subject: Hashable = (start, end)
    if edit.source == NO_SOURCE:
        subject = edit.text, edit.field
    elif start < 0:
        subject = frozenset([edit.source._replace(name="")])
    return subject, edit.field, edit.text if edit.field in LABEL_FIELDS else edit.detail


def _merge_fields(key: Key) -> Key:
    """Return `key` without the difference between labelling a span and labelling its term."""
    return key[0], Field.WORD if key[1] == Field.TERM else key[1], key[2]
