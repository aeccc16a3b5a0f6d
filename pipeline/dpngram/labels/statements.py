"""Which edits of the log are in force: those that are not undone, and that no later edit supersedes."""

from dataclasses import dataclass

import numpy as np

from dpngram.arrays.hashing import hash_rows
from dpngram.arrays.indexing import factorize
from dpngram.arrays.tables import Bool, Int64, Table, Text
from dpngram.labels.edits import PROPERTY_FIELDS, SPAN_FIELDS, WORD_FIELDS, Edits, Field
from dpngram.labels.matching import find_pairs, have_same_edges
from dpngram.labels.relocation import Positions

NO_WORD = 0  # the code of ""
# Overlapping occurrences of two terms must not supersede each other's edits, so other fields need the same edges.
FIELDS_MATCHED_BY_IOU = (Field.WORD, Field.SENTENCE)


@dataclass(frozen=True, eq=False)
class Statements(Table):
    """Edits of one field that are in force, sorted by position."""

    edit: Int64  # the row in the log; a later edit has a higher one
    rank: Int64  # higher for a later edit, and equal for simultaneous ones
    start: Int64  # position
    end: Int64
    word: Int64  # code
    is_set: Bool  # False if the edit clears its field


class EffectiveEdits:
    """The status of each of `edits`, which are sorted from earliest to latest and lie at `positions`."""

    def __init__(self, edits: Edits, positions: Positions) -> None:
        self.edits, self.positions = edits, positions
        self.is_undone = find_undone(edits)
        self.words, self.word = _respell_words(edits, self.is_undone)
        is_new = (edits.time[1:] != edits.time[:-1]) | (edits.change[1:] != edits.change[:-1])
        self.rank = np.r_[0, is_new.cumsum()][: len(edits)]
        self.superseded_by = np.full(len(edits), -1)
        self._statements = {field: self._select_statements(field) for field in SPAN_FIELDS}
        self.properties = {field: self._select_properties(field) for field in PROPERTY_FIELDS}

    def get_statements(self, field: Field, include_cleared: bool = False) -> Statements:
        statements = self._statements[field]
        return statements if include_cleared else statements[statements.is_set]

    def _select_statements(self, field: Field) -> Statements:
        rows = np.flatnonzero((self.edits.field == field) & ~self.is_undone & (self.positions.start >= 0))
        start, end = self.positions.start, self.positions.end
        word = self.word * (field == Field.REJECTION)  # a span can be rejected for several words
        # Identical spans go first, so that the number of pairs stays linear.
        rows = self._supersede_equal(rows, hash_rows(start[rows], end[rows], word[rows]))
        rows = rows[np.argsort(start[rows])]
        spans = Positions(start[rows], end[rows])
        pairs = find_pairs(spans, spans)
        pairs = pairs[rows[pairs.query] < rows[pairs.row]]
        earlier, later = rows[pairs.query], rows[pairs.row]
        is_superseded = (word[earlier] == word[later]) & (self.rank[earlier] < self.rank[later])
        if field not in FIELDS_MATCHED_BY_IOU:
            is_superseded &= have_same_edges(pairs, spans, spans)
        np.maximum.at(self.superseded_by, earlier[is_superseded], later[is_superseded])
        rows = rows[self.superseded_by[rows] < 0]
        if field in (Field.WORD, Field.TERM):
            is_set = self.word[rows] != NO_WORD
        elif field in (Field.EDGES, Field.TERM_EDGES):
            is_set = np.ones(len(rows), bool)
        elif field == Field.SENTENCE:  # it may have only a translation
            is_set = (self.edits.text[rows] != "") | (self.edits.detail[rows] != "")
        else:
            is_set = self.edits.detail[rows] != ""
        return Statements(rows, self.rank[rows], start[rows], end[rows], self.word[rows], is_set)

    def _select_properties(self, field: Field) -> dict[str, str]:
        rows = np.flatnonzero((self.edits.field == field) & ~self.is_undone)
        rows = self._supersede_equal(rows, self.word[rows])
        rows = rows[self.edits.detail[rows] != ""]
        return dict(zip(self.words[self.word[rows]], self.edits.detail[rows], strict=True))

    def _supersede_equal(self, rows: Int64, keys: np.ndarray) -> Int64:
        """Mark each of `rows` as superseded by the last that has the same key. Return those last rows."""
        distinct, groups = np.unique(keys, return_inverse=True)
        last_rows = np.full(len(distinct), -1)
        np.maximum.at(last_rows, groups, rows)
        self.superseded_by[rows] = np.where(last_rows[groups] == rows, -1, last_rows[groups])
        return last_rows


def find_undone(edits: Edits) -> Bool:
    """Return a mask of the edits whose change is undone. An undo is later than its target, and can be undone."""
    rows = np.flatnonzero(edits.field == Field.UNDO)[::-1]
    undone = set()
    for change, target in zip(edits.change[rows].tolist(), edits.target[rows].tolist(), strict=True):
        if change not in undone:
            undone.add(target)
    return np.isin(edits.change, np.array([*undone], np.uint64))


def _respell_words(edits: Edits, is_undone: Bool) -> tuple[Text, Int64]:
    """Return the words in order of first use, and the code of each edit's word after the later respellings."""
    texts = np.where(np.isin(edits.field, WORD_FIELDS), edits.text, "")
    spellings: dict[str, str] = {}
    rows = np.flatnonzero((edits.field == Field.SPELLING) & ~is_undone).tolist()[::-1]
    for row, previous_row in zip(rows, [*rows[1:], 0][: len(rows)], strict=True):
        spellings[edits.text[row]] = spellings.get(edits.detail[row], edits.detail[row])
        earlier = texts[previous_row:row].tolist()
        texts[previous_row:row] = [*map(spellings.get, earlier, earlier)]
    words = ["", *texts.tolist()]
    return np.array([*dict.fromkeys(words)], object), factorize(words)[1:]
