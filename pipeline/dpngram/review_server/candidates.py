"""The candidates that the page offers to accept or reject."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dpngram.asr.spotting import find_typed_word
from dpngram.formats.intervals import Intervals
from dpngram.labels import match_by_iou
from dpngram.labels.view import LabelledOccurrences, LabelView, Status
from dpngram.queries.spotting import SimilarTerms, Spots
from dpngram.queries.spotting.words import find_word_occurrences, find_word_terms
from dpngram.report.tables import Columns
from dpngram.review_server.session import Session

CANDIDATE_COUNT = 20  # in one list; the next list uses the answers to this one
MAX_DECIDED_HITS = 2000


def list_candidates(
    session: Session,
    word: str,
    span: dict[str, Any] | None = None,
    terms_only: bool = False,
    skipped: Sequence[dict[str, Any]] = (),
) -> dict[str, Columns] | None:
    """Return candidates for the sound of `span`, or else for `word`, without those that match a `skipped` span.

    A `word` that is not yet a label is found by its spelling. Terms to join come first, each as its most typical
    occurrence with the term's `size`. The result is None while the search index loads.
    """
    if not session.spotter.is_ready:
        return None
    view, count = session.get_view(), CANDIDATE_COUNT + len(skipped)
    terms = spots = view.occurrences[:0]
    if span:
        spots = _convert_spots(session, session.spotter.search_span(**span, count=count))
    elif word in view.term_by_label:
        terms = _select_typical_occurrences(view, find_word_terms(session.spotter, view, word))
        if not terms_only:
            spots = _convert_spots(session, find_word_occurrences(session.spotter, view, word, count))
            spots = spots[~np.isin(spots.source_term, terms.source_term)]  # joining the term accepts them
    elif not terms_only:
        spots = _convert_spots(session, _find_spelled_word(session, view, word, count))
    rows = LabelledOccurrences.concatenate([terms, spots])
    sizes = np.r_[np.bincount(view.occurrences.term)[terms.term], np.zeros(len(spots), int)]
    intervals = Intervals(view.names[rows.recording], rows.start, rows.end, rows.term)
    skipped_intervals = Intervals.from_rows(
        (row["recording"], row["start"], row["end"], "") for row in skipped
    )
    is_listed = match_by_iou(intervals, skipped_intervals) < 0
    tables = session.describe_occurrences(rows[is_listed])
    tables["occurrences"]["size"] = sizes[is_listed]
    return tables


def _find_spelled_word(session: Session, view: LabelView, word: str, count: int) -> Spots:
    """Return where the recognizer detects `word`, without the spans that are confirmed or were rejected for it."""
    decided = Intervals.concatenate([view.confirmed, view.rejected[view.rejected.label == word]])
    hits = find_typed_word(session.run, word, count + min(len(decided), MAX_DECIDED_HITS))
    intervals = session.run.convert_to_seconds(hits.recording, hits.start, hits.end)
    is_open = match_by_iou(Intervals(*intervals, hits.word), decided) < 0
    return Spots(*intervals, hits.confidence, np.full(len(hits), -1))[is_open][:count]


def _select_typical_occurrences(view: LabelView, terms: SimilarTerms) -> LabelledOccurrences:
    """Return the most typical active occurrence of each of the discovered `terms`, with that term's score."""
    rows, scores = [], []
    for term, score in zip(terms.term.tolist(), terms.score.tolist(), strict=True):
        term_rows = view.get_rows(int(view.resolution.group_by_term[term]))
        is_usable = (view.occurrences.source_term[term_rows] == term) & view.is_active[term_rows]
        if is_usable.any():
            rows.append(term_rows.start + int(is_usable.argmax()))
            scores.append(score)
    return replace(view.occurrences[np.array(rows, np.intp)], score=np.array(scores, np.float32))


def _convert_spots(session: Session, spots: Spots) -> LabelledOccurrences:
    return LabelledOccurrences.from_rows(
        (-1, term, -1, session.get_recording_row(name), start, end, score, score, Status.UNLABELLED, False)
        for name, start, end, score, term in spots.rows()
    )
