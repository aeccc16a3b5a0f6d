"""The operations that the page can request, on the latest result of a run."""

import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dpngram.errors import DpngramError
from dpngram.labels.sources import add_labels
from dpngram.recordings.decoding.decoder_protocol import Samples
from dpngram.report.markup import PAGE_END, format_page_head
from dpngram.report.overview import build_overview
from dpngram.report.tables import Columns, build_recording_statistics, build_recording_table, serialize_json
from dpngram.review_server import candidates, history, timeline
from dpngram.review_server.edit_requests import apply_edit
from dpngram.review_server.session import Session
from dpngram.run import Run

MAX_FILE_ROWS = 2000  # of each table of files


class Workbench:
    """Its methods may be called from several threads."""

    def __init__(self, run: Run) -> None:
        self.session, self._session_lock = Session(run), threading.Lock()
        self._change_by_edit: dict[str, str] = {}  # the log's id for each id that the page gave an edit
        self.queries: dict[str, Callable[..., Any]] = {
            "terms": lambda since: self._open_latest_session().list_changed_terms(since),
            "occurrences": self.list_occurrences,
            "recordings": self.list_recordings,
            "term-numbers": self.find_term_numbers,
            "neighbours": lambda spans: timeline.list_neighbours(self.session, spans),
            "timeline": lambda **interval: timeline.list_tiers(self.session, **interval),
            "candidates": lambda **query: candidates.list_candidates(self.session, **query),
            "history": lambda search: history.list_history_sections(self.session, search),
            "edit": self.store_edit,
        }

    def format_page(self) -> str:
        session = self._open_latest_session()
        with session.lock:
            overview = build_overview(session.run, session.labels, session.run.summary, MAX_FILE_ROWS)
        return format_page_head(serialize_json(overview), "workbench") + PAGE_END

    def list_occurrences(self, term: int) -> dict[str, Columns]:
        session = self.session
        view = session.get_view()
        joined_terms = view.resolution.group_by_term  # the page may not yet know of a join
        rows = view.get_rows(int(joined_terms[term]) if 0 <= term < len(joined_terms) else term)
        return session.describe_occurrences(view.occurrences[rows])

    def list_recordings(self) -> Columns:
        run = self.session.run
        rows = np.argsort(run.recordings.name, kind="stable")
        return build_recording_table(run, rows) | build_recording_statistics(run, rows)

    def find_term_numbers(self, recordings: list[str]) -> list[int]:
        session = self.session
        rows = session.get_view().occurrences
        is_selected = np.isin(rows.recording, [*map(session.get_recording_row, recordings)])
        return list(np.unique(rows.term[is_selected]).tolist())

    def read_audio(self, recording: str, start: int, end: int) -> Samples:
        session = self.session
        return session.audio.read_interval(session.get_recording_row(recording), start, end)

    def store_edit(self, id: str, action: str, **parameters: Any) -> str:
        """Apply an edit unless it is a repeated request, and return its change's id once that is on disk."""
        session = self._open_latest_session()
        with session.lock:
            if id not in self._change_by_edit:
                self._change_by_edit[id] = apply_edit(session, self._change_by_edit, action, parameters)
        return self._change_by_edit[id]

    def add_labels_file(self, name: str, content: bytes, modified_time: float) -> None:
        """Add an uploaded file to the log. `modified_time`, in seconds since 1970, orders it among other edits."""
        session = self.session
        with tempfile.TemporaryDirectory() as directory, session.lock:
            path = Path(directory, Path(name).name)
            path.write_bytes(content)
            os.utime(path, (modified_time, modified_time))
            try:
                add_labels(session.labels, path)
            except DpngramError as error:
                raise DpngramError(str(error).replace(str(path), path.name)) from error
            if not session.labels.is_persistent:  # the run is read-only, and the file was applied in memory
                self.session = Session(session.run)
                raise DpngramError(f"{session.run.path} is read-only")

    def _open_latest_session(self) -> Session:
        """Return the session, which is replaced when another job has finished."""
        with self._session_lock:
            if (run := Run.open(self.session.run)).entries != self.session.run.entries:
                self.session = Session(run)
            return self.session
