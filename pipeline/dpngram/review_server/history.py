"""The label log as the page lists it."""

from typing import Any

import numpy as np

from dpngram.formats.text import normalize_text
from dpngram.labels.edits import TRUE
from dpngram.labels.history import History, list_conflicts, list_history, list_orphans
from dpngram.review_server.session import Session

MAX_SECTION_ROWS = 300
# What an edit of each field does when it has a value, and when it has none.
DESCRIPTIONS = {
    "word": ("Confirmed", "Withdrew a confirmation"),
    "term": ("Labelled a term", "Cleared a term's label"),
    "strike": ("Struck out", "Brought back"),
    "rejection": ("Rejected", "Withdrew a rejection"),
    "hidden_term": ("Hid a term", "Brought back a term"),
    "hidden_word": ("Hid a word", "Brought back a word"),
    "group": ("Joined", "Separated"),
    "sentence": ("Entered a sentence", "Withdrew a sentence"),
    "gloss": ("Glossed", "Cleared a gloss"),
    "note": ("Wrote a note", "Cleared a note"),
    "edges": ("Moved edges",) * 2,
    "term_edges": ("Moved a term's edges",) * 2,
    "spelling": ("Respelled",) * 2,
    "undo": ("Undid a change",) * 2,
}


def list_history_sections(session: Session, search: str) -> dict[str, Any]:
    """Return the newest edits whose text or recording contains `search`, in three tables."""
    with session.lock:
        labels = session.labels
        sections = {
            "orphans": list_orphans(labels),
            "conflicts": list_conflicts(labels),
            "log": list_history(labels),
        }
    return {
        name: _describe_edits(edits, normalize_text(search).casefold()) for name, edits in sections.items()
    }


def _describe_edits(edits: History, search: str) -> dict[str, Any]:
    # A statement on a term is stored on several of its occurrences, and is listed once.
    rows: dict[tuple[object, ...], int] = {}
    for row, (_, change, _, _, field, recording, _, _, text, detail, state) in enumerate(edits.rows()):
        if search in f"{text}\n{detail}\n{recording}".casefold():
            is_per_term = field in ("term", "hidden_term", "group", "term_edges") and state != "orphaned"
            rows.setdefault((change, field, text, state) if is_per_term else (row,), row)
    listed = edits[np.array([*rows.values()][:MAX_SECTION_ROWS], np.intp)]
    values = np.where(np.isin(listed.field, ["word", "term", "sentence"]), listed.text, "") + listed.detail
    columns = listed.columns() | {
        "field": [
            DESCRIPTIONS.get(field, (field,) * 2)[not value]
            for field, value in zip(listed.field, values, strict=True)
        ],
        "detail": np.where((listed.detail == TRUE) | (listed.field == "group"), "", listed.detail),
    }
    return {"count": len(rows), "rows": columns}
