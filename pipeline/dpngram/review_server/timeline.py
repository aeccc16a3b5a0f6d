"""What lies around a time in a recording: the tiers of the timeline, and the neighbours in a concordance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpngram.labels.view import LabelledOccurrences, LabelView, Status
from dpngram.report.tables import Columns
from dpngram.review_server.session import Session

NEIGHBOUR_COUNT = 4  # on each side
NEIGHBOUR_TOLERANCE = 0.06  # seconds by which adjacent occurrences may overlap
MAX_NEIGHBOUR_GAP = 1.0  # seconds
MIN_MARKED_GAP = 0.25  # seconds


def list_tiers(session: Session, recording: str, start: float, end: float) -> dict[str, Columns]:
    """Return the terms, words and sentences of `recording` that overlap `start` to `end`, in order of time."""
    row, view = session.get_recording_row(recording), session.get_view()
    rows = _select_occurrences(view, row, start, end)
    terms = {
        "start": rows.start,
        "end": rows.end,
        "term": rows.term,
        "label": view.get_labels(rows.term),
        "status": [Status(status).name.lower() for status in rows.status.tolist()],
    }
    return {"terms": terms} | session.text_tiers.list_tiers(
        view, int(session.run.recordings.id[row]), start, end
    )


def list_neighbours(session: Session, spans: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the occurrences before and after each of `spans`. Term -1 marks a gap."""
    view, lines = session.get_view(), []
    for span in spans:
        start, end, reach = span["start"], span["end"], 2 * NEIGHBOUR_COUNT * MAX_NEIGHBOUR_GAP
        rows = _select_occurrences(
            view, session.get_recording_row(span["recording"]), start - reach, end + reach
        )
        left = _follow_occurrences(rows, -rows.end, -rows.start, -start)[::-1]
        right = _follow_occurrences(rows, rows.start, rows.end, end)
        sides = {"left": left, "right": right}
        lines.append(
            {
                side: [{"term": term, "label": view.label_by_term.get(term, "")} for term in terms]
                for side, terms in sides.items()
            }
        )
    return lines


def _select_occurrences(view: LabelView, recording_row: int, start: float, end: float) -> LabelledOccurrences:
    rows = view.active[np.flatnonzero(view.active.recording == recording_row)]
    rows = rows[(rows.start < end) & (rows.end > start)]
    return rows[np.lexsort((rows.end, rows.start))]


def _follow_occurrences(
    rows: LabelledOccurrences, starts: NDArray[Any], ends: NDArray[Any], time: float
) -> list[int]:
    """Return the terms of consecutive `rows` from `time` on. Of those that start together, a labelled one wins."""
    terms: list[int] = []
    while len(terms) < NEIGHBOUR_COUNT:
        gaps = np.where((starts > time - NEIGHBOUR_TOLERANCE) & (ends > time), starts - time, np.inf)
        if (gap := gaps.min(initial=np.inf)) > MAX_NEIGHBOUR_GAP:
            break
        row = np.where(gaps <= gap + NEIGHBOUR_TOLERANCE, rows.status + rows.score, -1).argmax()
        terms += [-1] * bool(gap > MIN_MARKED_GAP) + [int(rows.term[row])]
        time = ends[row]
    return terms
