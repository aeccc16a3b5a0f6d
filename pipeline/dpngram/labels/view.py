"""The labels of a run at one moment, as tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from dpngram.arrays.intervals import compute_positions
from dpngram.arrays.tables import Bool, Float32, Float64, Int8, Int32, Int64, Table, Text
from dpngram.formats.intervals import Intervals
from dpngram.labels.edits import MS_PER_FRAME, Field
from dpngram.labels.matching import Spans, find_pairs
from dpngram.labels.relocation import Positions, split_positions
from dpngram.labels.resolution import Resolution, Status
from dpngram.labels.statements import EffectiveEdits
from dpngram.recordings.manifest import Recordings

if TYPE_CHECKING:
    from dpngram.terms.occurrences import Occurrences

__all__ = ["LabelView", "LabelledOccurrences", "Sentences", "Status"]


@dataclass(frozen=True, eq=False)
class LabelledOccurrences(Table):
    """Sorted by term, and then by typicality. Spans that discovery missed come last, with score 1."""

    term: Int32
    source_term: Int32  # the discovered term, or -1
    source_row: Int64  # the row of the discovered occurrence, or -1
    recording: Int32  # a row of the run's recordings
    start: Float64  # seconds
    end: Float64
    score: Float32
    confidence: Float32
    status: Int8
    is_hidden: Bool


@dataclass(frozen=True, eq=False)
class Sentences(Table):
    recording: Text  # the recording's name
    start: Float64  # seconds
    end: Float64
    text: Text
    translation: Text
    time: Int64  # of the correction, in microseconds since 1970


class LabelView:
    """The result of `resolution`, for a run whose recordings have `names`."""

    def __init__(self, resolution: Resolution, names: Text) -> None:
        self.resolution, self.names = resolution, names
        self.glosses = resolution.effective.properties[Field.GLOSS]
        self.notes = resolution.effective.properties[Field.NOTE]
        codes = np.flatnonzero(resolution.term_by_word >= 0)
        words, terms = resolution.effective.words[codes].tolist(), resolution.term_by_word[codes].tolist()
        self.term_by_label: dict[str, int] = dict(zip(words, terms, strict=True))
        self.label_by_term: dict[int, str] = dict(zip(terms, words, strict=True))

    @cached_property
    def occurrences(self) -> LabelledOccurrences:
        """All occurrences, including those that are struck, rejected or hidden."""
        rows, discovered = self.resolution.rows, self.resolution.discovered
        recording, start = split_positions(rows.start)
        return LabelledOccurrences(
            rows.term,
            np.append(discovered.term, np.int32(-1))[rows.index],
            np.append(discovered.source_row, -1)[rows.index],
            recording.astype(np.int32),
            start / 1000,
            split_positions(rows.end)[1] / 1000,
            np.append(discovered.score, np.float32(1))[rows.index],
            np.append(discovered.confidence, np.float32(1))[rows.index],
            rows.status,
            rows.is_hidden,
        )

    @cached_property
    def is_active(self) -> Bool:
        return (self.resolution.rows.status <= Status.CONFIRMED) & ~self.resolution.rows.is_hidden

    @cached_property
    def active(self) -> LabelledOccurrences:
        """The occurrences that outputs contain."""
        return self.occurrences[self.is_active]

    def get_rows(self, term: int) -> slice:
        """Return the rows of `occurrences` that belong to `term`."""
        terms = self.resolution.rows.term
        return slice(*(int(np.searchsorted(terms, term, side)) for side in ("left", "right")))

    def get_labels(self, terms: Int32) -> Text:
        """Return the label of each of `terms`, or ""."""
        return np.array([self.label_by_term.get(term, "") for term in terms.tolist()], object)

    def label_transcription(self, intervals: "Occurrences", recordings: Recordings) -> LabelledOccurrences:
        """Return the `intervals` of a transcription with their labelled terms. A removed one gets term -1."""
        recording = recordings.find_rows(intervals.recording)
        times = np.array([intervals.start, intervals.end], np.int64) * MS_PER_FRAME
        terms, status = intervals.term.copy(), np.zeros(len(intervals), np.int8)
        if len(self.resolution.effective.edits):
            terms, status = self._match_intervals(Positions(*compute_positions(recording, times)), terms)
        return LabelledOccurrences(
            term=terms,
            source_term=intervals.term,
            source_row=np.full(len(terms), -1),
            recording=recording.astype(np.int32),
            start=times[0] / 1000,
            end=times[1] / 1000,
            score=intervals.score,
            confidence=intervals.confidence,
            status=status,
            is_hidden=np.zeros(len(terms), bool),
        )

    def _match_intervals(self, positions: Positions, source_terms: Int32) -> tuple[Int32, Int8]:
        """Return the term and the status of the active occurrence that stands for each interval, if any."""
        resolution, count = self.resolution, len(source_terms)
        active, groups = (
            resolution.rows[self.is_active],
            np.append(resolution.group_by_term, -1)[source_terms],
        )
        # Match within each term, since an occurrence of another term may have a higher IoU. An occurrence whose
        # edges were moved still stands for the interval where it was discovered.
        pairs = find_pairs(positions, resolution.discovered)
        own_rows = pairs[resolution.discovered.term[pairs.row] == source_terms[pairs.query]].get_best_rows(
            count
        )
        active_by_row = np.full(len(resolution.discovered) + 1, -1)
        active_by_row[active.index] = np.arange(len(active))
        matches = np.where(own_rows >= 0, active_by_row[own_rows], -1)
        # Otherwise a duplicate in the same joined term does, or a confirmed span.
        pairs = find_pairs(positions, active)
        is_valid = (active.term[pairs.row] == groups[pairs.query]) | (
            active.status[pairs.row] == Status.CONFIRMED
        )
        matches = np.where(matches >= 0, matches, pairs[is_valid].get_best_rows(count))
        return np.append(active.term, np.int32(-1))[matches], np.append(active.status, np.int8(0))[matches]

    @cached_property
    def confirmed(self) -> Intervals:
        """The spans that a person labelled, except those that are struck, rejected or hidden."""
        rows = self.resolution.rows
        rows = rows[self.is_active & (rows.status == Status.CONFIRMED)]
        return Intervals(*convert_to_seconds(rows, self.names), self.get_labels(rows.term))

    @cached_property
    def rejected(self) -> Intervals:
        """The spans that are not the word in their label."""
        return self._get_intervals(Field.REJECTION)

    @cached_property
    def struck(self) -> Intervals:
        """The struck spans, with the label that their term had."""
        return self._get_intervals(Field.STRIKE)

    @cached_property
    def sentences(self) -> Sentences:
        return get_sentences(self.resolution.effective, self.names)

    def _get_intervals(self, field: Field) -> Intervals:
        statements = self.resolution.effective.get_statements(field)
        words = self.resolution.effective.words[statements.word]
        return Intervals(*convert_to_seconds(statements, self.names), words)


def get_sentences(effective: EffectiveEdits, names: Text) -> Sentences:
    statements = effective.get_statements(Field.SENTENCE)
    texts = effective.edits.text[statements.edit], effective.edits.detail[statements.edit]
    return Sentences(*convert_to_seconds(statements, names), *texts, effective.edits.time[statements.edit])


def convert_to_seconds(spans: Spans, names: Text) -> tuple[Text, Float64, Float64]:
    """Return the recording name, the start and the end of each of `spans`."""
    recording, start = split_positions(spans.start)
    return names[recording], start / 1000, split_positions(spans.end)[1] / 1000
