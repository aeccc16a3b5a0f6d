"""One result of a run, with its labels and the caches that the page's queries use."""

import threading
from collections import deque
from typing import Any

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.errors import DpngramError
from dpngram.labels.view import LabelledOccurrences, LabelView
from dpngram.queries.spotting import Spotter
from dpngram.report.tables import Columns, build_occurrence_table, build_recording_table
from dpngram.report.term_table import TermTable, TermTableBuilder, compute_labelled_fraction
from dpngram.review_server.audio import AudioReader
from dpngram.review_server.text_tiers import TextTiers
from dpngram.run import Run

CACHED_TERM_TABLES = 4  # a tab that is further behind receives the whole table


class Session:
    """`labels` may be used only with `lock` held. Its views are immutable, and need no lock."""

    def __init__(self, run: Run) -> None:
        self.run, self.result = run, compute_digest(run.entries)
        self.labels, self.lock, self.audio = run.open_labels(), threading.Lock(), AudioReader(run)
        self._row_by_name = {name: row for row, name in enumerate(run.recordings.name)}
        self._table_builder, self._table_lock = TermTableBuilder(run), threading.Lock()
        self._tables: deque[tuple[int, TermTable, float]] = deque(maxlen=CACHED_TERM_TABLES)
        self.list_changed_terms(None)
        threading.Thread(target=self.labels.preload, daemon=True).start()
        self.spotter, self.text_tiers = Spotter(run), TextTiers(run)

    def get_view(self) -> LabelView:
        with self.lock:
            return self.labels.view

    def get_recording_row(self, name: str) -> int:
        if name not in self._row_by_name:
            raise DpngramError(f"the run has no recording named {name!r}")
        return self._row_by_name[name]

    def list_changed_terms(self, since: int | None) -> dict[str, Any]:
        """Return the rows of the `TermTable` that have changed since version `since` of the labels."""
        with self._table_lock:
            with self.lock:
                self.labels.refresh()
                version, view, corrupt = self.labels.version, self.labels.view, self.labels.corrupt
            if not self._tables or self._tables[-1][0] != version:
                # A table never shrinks, so that a term that is gone is sent as a changed row.
                table = self._table_builder.build_table(view, len(self._tables[-1][1]) if self._tables else 0)
                self._tables.append((version, table, compute_labelled_fraction(self.run, view)))
            _, table, labelled_fraction = self._tables[-1]
            previous = next((old for old_version, old, _ in self._tables if old_version == since), table[:0])
        return {
            "result": self.result,
            "version": version,
            "terms": (table[:0] if previous is table else table[table.find_changed_rows(previous)]).columns(),
            "labelledFraction": labelled_fraction,
            "problem": f"These files of the label log are corrupt: {', '.join(corrupt)}" if corrupt else "",
        }

    def describe_occurrences(self, rows: LabelledOccurrences) -> dict[str, Columns]:
        """Return `rows` and their recordings as the page reads them."""
        recording_rows = np.unique(rows.recording)
        return {
            "occurrences": build_occurrence_table(self.run, rows, recording_rows),
            "recordings": build_recording_table(self.run, recording_rows),
        }
