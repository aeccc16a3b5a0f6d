"""Spotting: further occurrences of a word, and terms to join with it, fast enough for interactive use.

`index` holds the run's frames. `word_model` averages a word's examples, `scan` finds a short list in the whole
corpus, and `scoring` aligns the word with each entry and estimates the probability that it is an occurrence.
"""

from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass
from threading import Thread
from typing import Protocol

import numpy as np

from dpngram.arrays.indexing import expand_ranges, map_distinct
from dpngram.arrays.intervals import compute_overlap, find_best_matches, find_overlapping_pairs
from dpngram.arrays.tables import Bool, Float32, Float64, Int32, Int64, Table, Text
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.errors import DpngramError
from dpngram.labels import MIN_IOU
from dpngram.queries.parsing import check_hit_count, resolve_span
from dpngram.queries.ranking import RankedHits, suppress_overlaps
from dpngram.queries.spotting.index import SpotIndex
from dpngram.queries.spotting.scan import find_peaks
from dpngram.queries.spotting.scoring import align_word, compute_probabilities, snap_edges
from dpngram.queries.spotting.word_model import MIN_EXAMPLE_ROWS, WordModel, compute_cosines
from dpngram.run import Run
from dpngram.run.recording_lookup import RecordingLookup

EXTRA_PEAK_COUNT = 300  # in the short list, in addition to twice the count that is asked for
MAX_EXTRA_CELLS = 2_000_000  # limits those peaks times the squared length of a long template
EXTRA_TERM_COUNT = 40
TERM_BATCH_SIZE = 2**13
MIN_TERM_PROBABILITY = 0.2
MIN_TERM_GAIN = 1  # expected new occurrences; one keypress on a single candidate adds at most as many


class Spans(Protocol):
    """A table with recording names, and times in seconds."""

    @property
    def recording(self) -> Text: ...
    @property
    def start(self) -> Float64: ...
    @property
    def end(self) -> Float64: ...


@dataclass(frozen=True, eq=False)
class Spots(Table):
    """Likely occurrences that do not overlap, by descending score, which estimates their probability."""

    recording: Text
    start: Float64
    end: Float64
    score: Float32
    term: Int32  # the term that has an occurrence there, or -1


@dataclass(frozen=True, eq=False)
class SimilarTerms(Table):
    """Terms by the expected number of occurrences that a join adds to the word, the most first."""

    term: Int32
    score: Float32  # estimates the probability that a typical occurrence is the word
    size: Int32


class Spotter:
    """Answers queries about one run, from any thread. The index loads in the background; a query waits for it."""

    def __init__(self, run: Run) -> None:
        self.run, self._recordings = run, RecordingLookup(run)
        self._index: Future[SpotIndex] = Future()
        Thread(target=self._load_index, daemon=True).start()  # an executor's thread would delay the exit

    @property
    def is_ready(self) -> bool:
        return self._index.done()

    def find_occurrences(
        self,
        accepted: Spans | None,
        inferred: Spans | None = None,
        rejected: Spans | None = None,
        excluded: Spans | None = None,
        count: int = 30,
    ) -> Spots:
        """Return the `count` likeliest occurrences of a word, other than the spans that are passed.

        `accepted` and `inferred` are its examples, of which the inferred ones weigh less. Speech that resembles
        `rejected` ranks lower. `excluded` has no effect on the ranking.
        """
        check_hit_count("count", count)
        *examples, excluded_rows = map(self._convert_to_rows, (accepted, inferred, rejected, excluded))
        model = WordModel.from_examples(self._index.result(), *examples)
        if model is None:
            return Spots.from_rows([])
        return self._find_spots(model, np.concatenate([*examples, excluded_rows]), count)

    def search_span(self, recording: str, start: float, end: float, count: int = 30) -> Spots:
        """Return the `count` likeliest other occurrences of `start` to `end` seconds of `recording`."""
        check_hit_count("count", count)
        span, index = resolve_span(self.run, self._recordings, recording, start, end), self._index.result()
        rows = index.convert_times_to_rows(
            np.array([span.recording], np.uint64), np.array([span.start]), np.array([span.end])
        )
        if (model := WordModel.from_examples(index, rows, rows[:0], rows[:0])) is None:
            raise DpngramError(
                f"span {start:g}-{end:g} s of {recording!r} has too little speech:"
                f" {np.ptp(rows)} frames, expected at least {MIN_EXAMPLE_ROWS}"
            )
        return self._find_spots(model, rows, count)

    def find_similar_terms(
        self,
        examples: Spans,
        rejected: Spans | None = None,
        excluded_terms: Collection[int] = (),
        count: int = 10,
    ) -> SimilarTerms:
        """Return at most `count` terms that are likely to add occurrences to the word of `examples`.

        A term is omitted if it is in `excluded_terms`, or if its most typical occurrence is in `rejected`.
        """
        check_hit_count("count", count)
        index, (example_rows, rejected_rows) = (
            self._index.result(),
            map(self._convert_to_rows, (examples, rejected)),
        )
        model = WordModel.from_examples(index, example_rows, example_rows[:0], rejected_rows)
        if model is None or not len(embeddings := index.term_embeddings):
            return SimilarTerms.from_rows([])
        batches = np.split(embeddings, range(TERM_BATCH_SIZE, len(embeddings), TERM_BATCH_SIZE))
        cosines = np.concatenate([compute_cosines(batch, model.mean_embedding) for batch in batches])
        first_rows = index.occurrence_rows[index.term_bounds[:-1]]
        is_allowed = find_best_matches(*rejected_rows.T, *first_rows.T, min_iou=MIN_IOU) < 0
        terms = np.flatnonzero(is_allowed & ~np.isin(np.arange(len(embeddings)), list(excluded_terms)))
        terms = terms[np.argsort(-cosines[terms], kind="stable")[: count + EXTRA_TERM_COUNT]]

        indices, intervals = index.list_typical_occurrences(terms)
        similarities, _ = align_word(index, model, intervals.sum(axis=1) // 2)
        probabilities = compute_probabilities(index, model, intervals, similarities)
        scores = np.bincount(indices, probabilities) / np.bincount(indices)
        similar = SimilarTerms(terms, scores, np.diff(index.term_bounds)[terms])  # type: ignore[arg-type]
        indices, occurrences = expand_ranges(index.term_bounds[terms], index.term_bounds[terms + 1])
        gains = scores * np.bincount(indices, ~_is_decided(index.occurrence_rows[occurrences], example_rows))
        rows = np.flatnonzero((scores >= MIN_TERM_PROBABILITY) & (gains >= MIN_TERM_GAIN))
        return similar[rows[np.argsort(-gains[rows], kind="stable")[:count]]]

    def _load_index(self) -> None:
        try:
            self._index.set_result(SpotIndex(self.run))
        except Exception as error:
            self._index.set_exception(error)

    def _convert_to_rows(self, spans: Spans | None) -> Int64:
        """Return the rows `[n, 2]` of those `spans` that have speech."""
        if spans is None:
            return np.empty((0, 2), np.int64)
        recordings = map_distinct(spans.recording.tolist(), self._recordings.get_row).astype(np.int64)
        start, end = np.rint(np.array([spans.start, spans.end]) * FRAME_RATE).astype(np.int32)
        rows = self._index.result().convert_times_to_rows(self.run.recordings.id[recordings], start, end)
        return np.asarray(rows[rows[:, 1] > rows[:, 0]])

    def _find_spots(self, model: WordModel, decided: Int64, count: int) -> Spots:
        index = self._index.result()
        peak_count = 2 * count + min(EXTRA_PEAK_COUNT, MAX_EXTRA_CELLS // len(model.template) ** 2)
        similarities, intervals = align_word(
            index, model, find_peaks(index, model.template, decided, peak_count)
        )
        similarities, intervals = similarities[similarities > 0], intervals[similarities > 0]
        scores = compute_probabilities(index, model, intervals, similarities)
        if index.is_wide:  # the boundaries of other runs are less accurate than the alignment
            intervals = snap_edges(index, intervals)
        hits = RankedHits(*index.convert_rows_to_times(intervals), scores * ~_is_decided(intervals, decided))
        rows = suppress_overlaps(hits)[:count]
        occurrences = find_best_matches(*index.occurrence_rows.T, *intervals[rows].T, min_iou=MIN_IOU)
        return Spots(
            *self.run.convert_to_seconds(hits.recording[rows], hits.start[rows], hits.end[rows]),
            hits.score[rows],
            np.append(index.occurrences.term, np.int32(-1))[occurrences],
        )


def _is_decided(intervals: Int64, decided: Int64) -> Bool:
    """Return whether each of `intervals` overlaps one of `decided` by at least half of the shorter."""
    rows, others = find_overlapping_pairs(*decided.T, *intervals.T)
    min_lengths = np.minimum(np.diff(intervals[rows]), np.diff(decided[others]))[:, 0]
    is_covered = 2 * compute_overlap(*intervals[rows].T, *decided[others].T) >= min_lengths
    return np.isin(np.arange(len(intervals)), rows[is_covered])
