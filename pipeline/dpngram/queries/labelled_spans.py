"""The spans that a run's labels give a term, and those that they deny it."""

import numpy as np

from dpngram.formats.intervals import Intervals
from dpngram.labels.view import LabelView, Status


def list_spans(view: LabelView, term: int, *statuses: Status) -> Intervals:
    """Return the occurrences of `term` that have any of `statuses`, the most typical first."""
    rows = view.occurrences[view.get_rows(term)]
    rows = rows[np.isin(rows.status, statuses)]
    return Intervals(view.names[rows.recording], rows.start, rows.end, view.get_labels(rows.term))


def list_denied_spans(view: LabelView, term: int) -> Intervals:
    """Return the spans that were struck out of `term`, or rejected for its word."""
    word = view.label_by_term.get(term)
    for_word = (spans[spans.label == word] for spans in (view.rejected, view.struck))
    return Intervals.concatenate([list_spans(view, term, Status.STRUCK), *for_word])
