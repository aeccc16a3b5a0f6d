"""The tables of timed words, and of sentences after alignment. Times are in frames."""

from dataclasses import dataclass

from dpngram.arrays.tables import Float32, Id, Int32, Table, Text


@dataclass(frozen=True, eq=False)
class Words(Table):
    recording: Id
    start: Int32
    end: Int32
    word: Text
    confidence: Float32  # from 0 to 1


@dataclass(frozen=True, eq=False)
class CheckedSentences(Table):
    recording: Id
    start: Int32
    end: Int32
    text: Text
    reason: Text  # why it does not fit its sound, or ""
