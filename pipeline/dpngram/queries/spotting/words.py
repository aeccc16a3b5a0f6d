"""Spotting a labelled word: its examples and its decided spans are taken from the run's labels."""

import numpy as np

from dpngram.errors import DpngramError
from dpngram.labels import format_suggestion
from dpngram.labels.view import LabelView, Status
from dpngram.queries.labelled_spans import list_denied_spans, list_spans
from dpngram.queries.spotting import SimilarTerms, Spots, Spotter


def find_word_occurrences(spotter: Spotter, view: LabelView, word: str, count: int = 30) -> Spots:
    """Return further likely occurrences of `word`. None is confirmed as any word, or was denied for this one."""
    term = _get_term(view, word)
    return spotter.find_occurrences(
        list_spans(view, term, Status.CONFIRMED),
        list_spans(view, term, Status.INFERRED),
        list_denied_spans(view, term),
        view.confirmed,
        count,
    )


def find_word_terms(spotter: Spotter, view: LabelView, word: str, count: int = 10) -> SimilarTerms:
    """Return the discovered terms that are probably `word`, of those that are neither labelled nor hidden."""
    term, occurrences = _get_term(view, word), view.occurrences
    decided_terms = [*view.label_by_term, *np.unique(occurrences.term[occurrences.is_hidden])]
    return spotter.find_similar_terms(
        list_spans(view, term, Status.CONFIRMED, Status.INFERRED),
        list_denied_spans(view, term),
        np.flatnonzero(np.isin(view.resolution.group_by_term, decided_terms)).tolist(),
        count,
    )


def _get_term(view: LabelView, word: str) -> int:
    if word not in view.term_by_label:
        raise DpngramError(f"no occurrence is labelled {word!r}{format_suggestion(word, view.term_by_label)}")
    return view.term_by_label[word]
