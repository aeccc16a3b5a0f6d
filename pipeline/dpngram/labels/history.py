"""Listing the edits of the log: what a span or a word has been, conflicts, and labels whose sound has gone."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from dpngram.arrays.tables import Bool, Float64, Table, Text
from dpngram.labels.edits import PROPERTY_FIELDS, SPAN_FIELDS, Field, Span
from dpngram.labels.matching import find_pairs
from dpngram.labels.relocation import split_positions
from dpngram.labels.state import LabelState


@dataclass(frozen=True, eq=False)
class History(Table):
    """Edits, newest first."""

    id: Text  # for `actions.restore`
    change: Text  # for `actions.undo`
    time: Text  # ISO 8601
    author: Text
    field: Text  # a lower-case name of `Field`
    recording: Text  # where the sound is now, or else where it was; "" for a word's property
    start: Float64  # seconds
    end: Float64
    text: Text
    detail: Text
    state: Text  # "current", "superseded", "undone" or "orphaned"


def list_history(state: LabelState, span: Span | None = None, word: str | None = None) -> History:
    """Return the edits of `span` and those of `word`, or all if neither is given."""
    is_listed = np.full(len(state.edits), span is None and word is None)
    if span is not None:
        is_listed[find_pairs(state.positions, state.locate_span(span)).query] = True
    if word:
        is_listed |= state.effective.words[state.effective.word] == word
    return _build_history(state, is_listed & (state.edits.field != Field.LOCATION))


def list_orphans(state: LabelState) -> History:
    """Return the latest value of each field of the spans whose sound is not in the run."""
    edits, is_listed = state.edits, np.zeros(len(state.edits), bool)
    rows = np.flatnonzero(_find_orphans(state) & ~state.effective.is_undone).tolist()
    latest = {(edits.field[row], edits.get_source(row)._replace(name="")): row for row in rows}
    is_listed[list(latest.values())] = True
    has_text = np.isin(edits.field, [Field.WORD, Field.TERM, Field.SENTENCE])
    return _build_history(state, is_listed & ((has_text & (edits.text != "")) | (edits.detail != "")))


def list_conflicts(state: LabelState) -> History:
    """Return the values that lost to a different one from another author, file or copy of the run."""
    edits, effective = state.edits, state.effective
    winners, fields = effective.superseded_by, [Field.WORD, Field.TERM, Field.SENTENCE, *PROPERTY_FIELDS]
    texts = np.where(edits.field == Field.SENTENCE, edits.text, effective.words[effective.word])
    is_different = (texts != texts[winners]) | (edits.detail != edits.detail[winners])
    is_foreign = (edits.author != edits.author[winners]) | (edits.origin != edits.origin[winners])
    has_value = np.where(np.isin(edits.field, PROPERTY_FIELDS), edits.detail, texts) != ""
    is_conflict = (winners >= 0) & np.isin(edits.field, fields) & has_value & is_different & is_foreign
    # A value that its own author had already replaced is no conflict.
    latest: dict[tuple[object, ...], int] = {}
    for row in np.flatnonzero(winners >= 0).tolist():
        latest[winners[row], edits.author[row], edits.origin[row]] = row
    return _build_history(state, is_conflict & np.isin(np.arange(len(edits)), list(latest.values())))


def _find_orphans(state: LabelState) -> Bool:
    return np.asarray((state.positions.start < 0) & np.isin(state.edits.field, SPAN_FIELDS))


def _build_history(state: LabelState, is_listed: Bool) -> History:
    rows, effective = np.flatnonzero(is_listed)[::-1], state.effective
    edits, positions, words = state.edits[rows], state.positions[rows], effective.words[effective.word[rows]]
    is_located, (recordings, starts) = positions.start >= 0, split_positions(positions.start)
    changes = [f"{change:016x}" for change in edits.change.tolist()]
    conditions = [effective.is_undone[rows], _find_orphans(state)[rows], effective.superseded_by[rows] >= 0]
    columns = (
        [f"{change}-{index}" for change, index in zip(changes, edits.index.tolist(), strict=True)],
        changes,
        [datetime.fromtimestamp(time // 10**6, UTC).isoformat() for time in edits.time.tolist()],
        edits.author,
        [Field(field).name.lower() for field in edits.field.tolist()],
        np.where(is_located, state.recordings.name[recordings], edits.name),
        np.where(is_located, starts, edits.start) / 1000,
        np.where(is_located, split_positions(positions.end)[1], edits.end) / 1000,
        np.where(words != "", words, edits.text),
        edits.detail,
        np.select(conditions, ["undone", "orphaned", "superseded"], "current").tolist(),
    )
    return History(*columns)  # type: ignore[arg-type]
