"""The page's list of terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.indexing import factorize
from dpngram.arrays.intervals import compute_positions
from dpngram.arrays.tables import Bool, Int32, Table, Text
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.labels.view import LabelledOccurrences, LabelView, Status
from dpngram.run import Run
from dpngram.terms.spellings import load_spellings


@dataclass(frozen=True, eq=False)
class TermTable(Table):
    """A row for each term number. Only a row whose `parent` is its own number is listed."""

    number: Int32
    parent: Int32  # the term that it is joined to, or -1 if there is no such term
    size: Int32  # occurrences that are neither struck nor rejected
    speakers: Int32
    recordings: Int32
    confidence: Int32  # percent
    length: Int32  # the mean, in frames
    hidden: Bool
    label: Text
    gloss: Text
    note: Text
    suggestion: Text  # a model's spelling
    hints: Text  # gloss hints, separated by tabs

    def find_changed_rows(self, previous: "TermTable") -> NDArray[np.intp]:
        """Return the rows that differ from those of `previous`, which must not be longer."""
        is_changed = np.arange(len(self)) >= len(previous)
        for new, old in zip(self.columns().values(), previous.columns().values(), strict=True):
            is_changed[: len(old)] |= new[: len(old)] != old
        return np.flatnonzero(is_changed)


class TermTableBuilder:
    """Builds the `TermTable` of any view of one run's labels."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def build_table(self, view: LabelView, min_length: int = 0) -> TermTable:
        rows, joined_terms = view.occurrences, view.resolution.group_by_term
        count = max(min_length, len(joined_terms), int(rows.term.max(initial=-1)) + 1)
        kept, row_counts = rows[rows.status <= Status.CONFIRMED], np.bincount(rows.term, minlength=count)
        numbers = np.arange(count, dtype=np.int32)
        parents = np.where(row_counts > 0, numbers, -1)
        parents[: len(joined_terms)] = np.where(row_counts[joined_terms] > 0, joined_terms, -1)

        def compute_means(values: NDArray[Any]) -> Int32:
            return np.asarray(np.rint(np.bincount(rows.term, values, count) / row_counts.clip(1)), np.int32)

        def expand_texts(text_by_term: dict[int, str]) -> Text:
            texts = np.full(count, "", object)
            texts[list(text_by_term)] = list(text_by_term.values())
            return texts

        speakers, labels = self._find_speaker_codes(kept), view.label_by_term
        return TermTable(
            numbers,
            parents,
            np.bincount(kept.term, minlength=count).astype(np.int32),
            _count_distinct(kept.term[speakers > 0], speakers[speakers > 0], count),
            _count_distinct(kept.term, kept.recording, count),
            compute_means(100 * rows.confidence),
            compute_means(FRAME_RATE * (rows.end - rows.start)),
            (np.bincount(rows.term, rows.is_hidden, count) == row_counts) & (row_counts > 0),
            expand_texts(labels),
            expand_texts({term: view.glosses.get(word, "") for term, word in labels.items()}),
            expand_texts({term: view.notes.get(word, "") for term, word in labels.items()}),
            expand_texts(self._suggestions),
            expand_texts(self._gloss_hints),
        )

    def _find_speaker_codes(self, rows: LabelledOccurrences) -> NDArray[np.int64]:
        """Return an integer for the speaker of each of `rows`, which is 0 if the speaker is unknown."""
        if self._run.entries.spans:
            return factorize(["", *list_speakers(self._run, rows)])[1:]
        return self._recording_speaker_codes[rows.recording]

    @cached_property
    def _recording_speaker_codes(self) -> NDArray[np.int64]:
        return factorize(["", *self._run.recordings.speaker])[1:]

    @cached_property
    def _suggestions(self) -> dict[int, str]:
        return dict(enumerate(load_spellings(self._run).spelling))

    @cached_property
    def _gloss_hints(self) -> dict[int, str]:
        if not self._run.entries.sentences:
            return {}
        from dpngram.asr.gloss_hints import find_gloss_hints  # imports SciPy

        hints = find_gloss_hints(self._run, self._run.get_labelled_terms(None))
        return {term: "\t".join(words) for term, words in hints.items()}


def list_speakers(run: Run, rows: LabelledOccurrences) -> Text:
    midpoints = ((rows.start + rows.end) / 2 * FRAME_RATE).astype(np.int32)
    return run.get_speakers(run.recordings.id[rows.recording], midpoints)


def compute_labelled_fraction(run: Run, view: LabelView) -> float:
    """Return the duration of the labelled occurrences, with overlaps counted once, over that of the speech."""
    rows = view.occurrences[view.is_active & (view.occurrences.status != Status.UNLABELLED)]
    frames = np.rint(FRAME_RATE * np.array([rows.start, rows.end])).astype(np.int64)
    positions = compute_positions(rows.recording, frames)
    start, end = positions[:, np.argsort(positions[0])]
    covered_end = np.maximum.accumulate(end)
    labelled_frames = (covered_end - np.maximum(start, np.r_[0, covered_end][:-1])).sum()
    return min(1.0, float(labelled_frames / max(1, run.layout.speech.sum())))


def _count_distinct(terms: Int32, values: NDArray[np.integer], term_count: int) -> Int32:
    pairs = np.sort(terms.astype(np.int64) << 32 | values)
    return np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] >> 32, minlength=term_count).astype(np.int32)
