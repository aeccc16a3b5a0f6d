"""The data that report.html embeds, within a byte budget."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpngram.labels.relocation import split_positions
from dpngram.labels.state import LabelState
from dpngram.labels.view import LabelledOccurrences, Status
from dpngram.report.overview import build_overview
from dpngram.report.redaction import make_relative_link
from dpngram.report.tables import (
    build_occurrence_table,
    build_recording_statistics,
    build_recording_table,
    convert_to_occurrences,
    serialize_json,
)
from dpngram.report.term_table import TermTable, TermTableBuilder, compute_labelled_fraction
from dpngram.run import Run
from dpngram.terms.occurrences import Occurrences

PAGE_DATA_FRACTION = 0.2  # of `report.size`
BYTES_PER_OCCURRENCE = 40  # approximate, with its share of the terms
OCCURRENCES_PER_FILE_ROW = 20  # the row limit of each table of files is the occurrence limit divided by this


@dataclass(frozen=True)
class PageData:
    listed: Occurrences
    json: str


def compute_ranks(occurrences: Occurrences | LabelledOccurrences) -> NDArray[np.int64]:
    """Return each occurrence's index within its term, where 0 is the most typical."""
    return np.arange(len(occurrences)) - np.searchsorted(occurrences.term, occurrences.term)


def compute_priority_keys(occurrences: Occurrences | LabelledOccurrences) -> NDArray[np.int64]:
    """Return sort keys that are lowest for the most typical occurrences of the top-ranked terms."""
    return (compute_ranks(occurrences) + 1) * (occurrences.term.astype(np.int64) + 100)


def build_page_data(run: Run, summary: dict[str, Any]) -> PageData:
    """Return the occurrences that fit the page's data budget, and the JSON that describes them.

    Two of each labelled or hidden term have priority, then two of each other term, then the rest by
    `compute_priority_keys`.
    """
    labels, byte_budget = run.open_labels(), int(run.settings.report.size * 1e6 * PAGE_DATA_FRACTION)
    rows, terms = labels.view.occurrences, TermTableBuilder(run).build_table(labels.view)
    is_top_two, keys = compute_ranks(rows) < 2, compute_priority_keys(rows)
    is_labelled = is_top_two & ((rows.status != Status.UNLABELLED) | rows.is_hidden)
    max_occurrences = byte_budget // BYTES_PER_OCCURRENCE
    while True:
        is_reserved = is_top_two & (rows.term < max_occurrences // 4)
        listed = rows[np.sort(np.lexsort((keys, ~is_reserved, ~is_labelled))[:max_occurrences])]
        max_file_rows = max_occurrences // OCCURRENCES_PER_FILE_ROW
        text = serialize_json(
            build_overview(run, labels, summary, max_file_rows)
            | _build_tables(run, terms, listed, max_file_rows)
            | {
                "isStatic": True,
                "isCut": len(listed) < len(rows),
                "labelledFraction": compute_labelled_fraction(run, labels.view),
                "loggedSpans": _list_logged_spans(labels)[: max_occurrences // 4],
            }
        )
        if len(text) < byte_budget or not max_occurrences:
            return PageData(convert_to_occurrences(run, listed), text)
        max_occurrences = max_occurrences * 2 // 3


def _build_tables(
    run: Run, terms: TermTable, listed: LabelledOccurrences, max_file_rows: int
) -> dict[str, Any]:
    recording_rows = np.union1d(listed.recording, np.arange(min(max_file_rows, len(run.recordings))))
    links = [make_relative_link(path, run.path) for path in run.recordings.path[recording_rows]]
    is_listed = np.isin(terms.parent, listed.term)
    return {
        "unlistedTerms": int(((terms.parent == terms.number) & ~terms.hidden & ~is_listed).sum()),
        "terms": terms[is_listed].columns(),
        "occurrences": build_occurrence_table(run, listed, recording_rows),
        "recordings": build_recording_table(run, recording_rows)
        | build_recording_statistics(run, recording_rows)
        | {"link": links},
    }


def _list_logged_spans(labels: LabelState) -> list[tuple[str, float, float, int]]:
    """Return each span in the log with the time of its last edit in milliseconds, newest first.

    The page compares them with the rows in the browser's storage, to tell which of those the run already has.
    """
    rows = np.flatnonzero(labels.positions.start >= 0)[::-1]
    edits, (recordings, _) = labels.edits[rows], split_positions(labels.positions.start[rows])
    time_by_span: dict[tuple[str, float, float], int] = {}
    for recording, start, end, time in zip(recordings, edits.start, edits.end, edits.time, strict=True):
        time_by_span.setdefault(
            (labels.recordings.name[recording], start / 1000, end / 1000), int(time // 1000)
        )
    return [(*span, time) for span, time in time_by_span.items()]
