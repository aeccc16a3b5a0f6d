"""The records of the label log. A change is one action of a person, and consists of edits."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dpngram.arrays.tables import Id, Int8, Int32, Int64, Table, Text
from dpngram.arrays.time_units import FRAME_RATE

MS_PER_FRAME = 1000 // FRAME_RATE
TRUE = "true"  # the `detail` of an edit that sets a flag; "" clears it


class Field(IntEnum):
    """What an edit sets. The values are storage format. An empty `text` or `detail` clears the field."""

    WORD = 0  # the span is an occurrence of the word `text`
    TERM = 1  # the term that the span matches is the word `text`
    STRIKE = 2  # flag: the span is no occurrence of its term, whose label was `text`
    REJECTION = 3  # flag: the span is not the word `text`
    HIDDEN_TERM = 4  # flag: the term that the span matches is hidden
    GROUP = 5  # the term that the span matches is joined with the others of group `detail`
    EDGES = 6  # the occurrence that the span matches lies at the span plus the shifts
    TERM_EDGES = 7  # the same, and the other occurrences of its term move by as much
    SENTENCE = 8  # the span is the sentence `text`, with the translation `detail`
    GLOSS = 9  # of the word `text`
    NOTE = 10
    HIDDEN_WORD = 11  # flag: the word `text` is hidden
    SPELLING = 12  # earlier edits of the word `text` apply to the word `detail`
    UNDO = 13  # the change `target` has no effect
    LOCATION = 14  # the span's sound is in recording `target`, named `text`, `start_shift` ms later


SPAN_FIELDS = [field for field in Field if field <= Field.SENTENCE]
PROPERTY_FIELDS = [Field.GLOSS, Field.NOTE, Field.HIDDEN_WORD]
# The fields whose `text` is a word.
WORD_FIELDS = [Field.WORD, Field.TERM, Field.STRIKE, Field.REJECTION, *PROPERTY_FIELDS]


class Span(NamedTuple):
    """An interval of the recording with this name, in seconds."""

    recording: str
    start: float
    end: float


class Source(NamedTuple):
    """An interval of the recording with the id `audio`, in milliseconds, and that recording's name at the time."""

    audio: int
    name: str
    start: int
    end: int


NO_SOURCE = Source(0, "", 0, 0)


class Edit(NamedTuple):
    field: int
    source: Source = NO_SOURCE
    text: str = ""
    detail: str = ""
    start_shift: int = 0  # milliseconds
    end_shift: int = 0
    target: int = 0
    time: int = 0  # microseconds since 1970; 0 stands for the time of its change


@dataclass(frozen=True, eq=False)
class Edits(Table):
    """A row for each `Edit`, with the id, author and origin of its change, and its index in that change."""

    change: Id
    index: Int32
    author: Text
    origin: Text  # identifies the file that the change was imported from, or else the copy of the run
    field: Int8
    audio: Id
    name: Text
    start: Int32
    end: Int32
    text: Text
    detail: Text
    start_shift: Int32
    end_shift: Int32
    target: Id
    time: Int64

    @classmethod
    def from_change(cls, change: int, author: str, origin: str, edits: list[Edit]) -> "Edits":
        return cls.from_rows(flatten_change(change, author, origin, edits))

    def get_source(self, row: int) -> Source:
        return Source(int(self.audio[row]), self.name[row], int(self.start[row]), int(self.end[row]))

    def get_edit(self, row: int) -> Edit:
        values = self.text[row], self.detail[row], int(self.start_shift[row]), int(self.end_shift[row])
        return Edit(int(self.field[row]), self.get_source(row), *values, int(self.target[row]))

    def compute_order(self) -> Int64:
        """Return the row indices from earliest to latest, which are the same in every copy of the log."""
        return np.lexsort((self.index, self.change, self.time))


def flatten_change(change: int, author: str, origin: str, edits: list[Edit]) -> list[tuple[object, ...]]:
    """Return the rows of `Edits` for one change."""
    return [
        (change, index, author, origin, field, *source, *values)
        for index, (field, source, *values) in enumerate(edits)
    ]
