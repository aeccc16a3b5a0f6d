"""A label state on the sample's recordings, with terms that a test chooses."""

import os
import time

from dpngram.formats.csv_files import write_csv
from dpngram.labels.edits import Span
from dpngram.labels.sources import add_labels
from dpngram.labels.state import LabelState
from dpngram.labels.view import Status
from dpngram.terms.occurrences import Occurrences

# The starts and ends, in seconds of "market", of each term's occurrences. Term 2 has a twin in term 0.
TERMS = [[(1, 2), (3, 4), (5, 6)], [(7, 8), (9, 10)], [(11, 12), (3.1, 4)]]


def open_state(run, terms=TERMS):
    [recording] = run.recordings.id[run.recordings.name == "market"]
    rows = [
        (term, recording, round(start * 100), round(end * 100), 0.9, 0.8)
        for term, spans in enumerate(terms)
        for start, end in spans
    ]
    return LabelState(run, Occurrences.from_rows(rows))


def get_span(start, end=None):
    return Span("market", start, start + 1 if end is None else end)


def list_words(state):
    """Return each word's active starts. That of a confirmed occurrence is a string."""
    view, words = state.view, {}
    for term, start, status in zip(
        view.active.term, view.active.start.tolist(), view.active.status, strict=True
    ):
        words.setdefault(view.label_by_term.get(term, int(term)), []).append(
            f"{start:g}" if status == Status.CONFIRMED else start
        )
    return words


def import_rows(state, path, rows, header="recording,start,end,label", age=0):
    """Write `rows` to `path`, as if `age` seconds ago, and import the file. Return the number of new rows."""
    with path.open("w", encoding="utf-8") as stream:
        write_csv(stream, header.split(","), rows)
    os.utime(path, ns=(time.time_ns() - age * 10**9,) * 2)
    return add_labels(state, path)
