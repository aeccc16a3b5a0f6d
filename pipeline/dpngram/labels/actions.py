"""What a person can do to labels. Each action stores one change, and returns its id."""

import re
import secrets
from collections.abc import Iterable, Sequence

import numpy as np

from dpngram.arrays.tables import Int64
from dpngram.errors import DpngramError
from dpngram.formats.text import normalize_text
from dpngram.labels.editing import (
    build_edits,
    clear_denials,
    clear_statements,
    confirm_span,
    get_label,
    get_source_terms,
    get_term_rows,
    list_sources,
    relabel_term,
    replace_exemplar,
    select_addressable,
    select_exemplars,
    unhide_term,
)
from dpngram.labels.edits import SPAN_FIELDS, TRUE, Edit, Field, Span
from dpngram.labels.matching import find_pairs, have_same_edges
from dpngram.labels.relocation import Positions
from dpngram.labels.resolution import MIN_MOVED_LENGTH, Resolved, Status
from dpngram.labels.rows import is_reserved
from dpngram.labels.state import LabelState
from dpngram.labels.statements import Statements

MAX_TEXT_LENGTH = 10_000


def label_span(state: LabelState, span: Span, word: str) -> str:
    """Confirm that `span` is `word`, or with "" withdraw its label. The rest of its term is not affected."""
    state.refresh()
    word, position = _check_word(word, allow_empty=True), state.locate_span(span)
    edits = confirm_span(state, position, word)
    return state.commit(edits + (replace_exemplar(state, position, word) if word else []))


def label_term(state: LabelState, term: int, word: str, confirmed: Iterable[Span] = ()) -> str:
    """Label `term` as `word`, or with "" clear its label. The spans `confirmed` are those that the person heard."""
    state.refresh()
    edits = relabel_term(state, term, word := _check_word(word, allow_empty=True))
    for span in confirmed if word else ():
        edits += confirm_span(state, state.locate_span(span), word)
    return state.commit(edits)


def strike(state: LabelState, span: Span, is_struck: bool = True) -> str:
    """Remove the occurrence at `span` from its term, together with its duplicates in joined terms, or bring it back."""
    state.refresh()
    position = state.locate_span(span)
    if not is_struck:
        strikes = state.effective.get_statements(Field.STRIKE)
        pairs = _match_denials(state, strikes, position)
        return state.commit(
            clear_statements(state, Field.STRIKE, strikes[pairs])
            or build_edits(state, Field.STRIKE, position)
        )
    edits = build_edits(state, Field.STRIKE, position, get_label(state, position), TRUE)
    return state.commit(edits + replace_exemplar(state, position))


def reject(state: LabelState, span: Span, word: str, is_rejected: bool = True) -> str:
    """State that `span` is not `word`, or withdraw that statement."""
    state.refresh()
    word, position = _check_word(word), state.locate_span(span)
    if not is_rejected:
        return state.commit(
            clear_denials(state, Field.REJECTION, position, word)
            or build_edits(state, Field.REJECTION, position, word)
        )
    edits = build_edits(state, Field.REJECTION, position, word, TRUE)
    return state.commit(
        edits + (replace_exemplar(state, position) if get_label(state, position) == word else [])
    )


def hide(state: LabelState, term: int, is_hidden: bool = True) -> str:
    """Leave `term` out of outputs, or bring it back. It keeps its label."""
    state.refresh()
    rows, word = get_term_rows(state, term), state.view.label_by_term.get(term)
    edits = [Edit(Field.HIDDEN_WORD, text=word, detail=TRUE * is_hidden)] if word else []
    if not is_hidden:
        edits += unhide_term(state, term)
    elif not word:
        edits += build_edits(state, Field.HIDDEN_TERM, select_exemplars(state, rows), detail=TRUE)
    return state.commit(edits or build_edits(state, Field.HIDDEN_TERM, rows[:1]))


def join(state: LabelState, terms: Sequence[int]) -> str:
    """Make `terms` one term. If any has a label, all get the first one's."""
    state.refresh()
    if len(terms := list(dict.fromkeys(terms))) < 2:
        raise DpngramError(f"joining needs at least two terms, not {terms}")
    labels = [state.view.label_by_term.get(term, "") for term in terms]
    edits, group = [], secrets.token_hex(8)
    if word := next(filter(None, labels), ""):
        for term, label in zip(terms, labels, strict=True):
            edits += relabel_term(state, term, word) if label != word else []
    else:
        for term in terms:
            for spans in (
                select_exemplars(state, get_term_rows(state, term)),
                state.view.resolution.get_statements(Field.GROUP, get_source_terms(state, term))[0],
            ):
                edits += build_edits(state, Field.GROUP, spans, detail=group)
    return state.commit(edits)


def separate(state: LabelState, source_term: int) -> str:
    """Take the discovered term `source_term` out of its word or group. Its confirmed spans keep their word."""
    state.refresh()
    discovered = state.view.resolution.discovered
    if not len(rows := np.flatnonzero(discovered.term == source_term)):
        raise DpngramError(f"the run has no discovered term {source_term}")
    edits = build_edits(state, Field.TERM, discovered[select_addressable(state, rows)[:1]])
    for field in (Field.TERM, Field.GROUP):
        edits += clear_statements(
            state, field, state.view.resolution.get_statements(field, np.array([source_term]))[0]
        )
    return state.commit(edits)


def move_edges(state: LabelState, span: Span, start: float, end: float, whole_term: bool = False) -> str:
    """Move the occurrence at `span` to `start` and `end`. With `whole_term`, move the others by as much."""
    state.refresh()
    position, target = state.locate_span(span), state.locate_span(span._replace(start=start, end=end))
    resolution = state.view.resolution
    if target.start[0] >> 32 != position.start[0] >> 32 or not len(
        best := find_pairs(position, resolution.rows).best
    ):
        raise DpngramError(
            f"there is no occurrence from {span.start:g} to {span.end:g} s of {span.recording}"
        )
    if target.end[0] - target.start[0] < MIN_MOVED_LENGTH:
        raise DpngramError(
            f"an occurrence must last at least {MIN_MOVED_LENGTH} ms, not {start:g} to {end:g} s"
        )
    row = resolution.rows[best.row]
    shifts = np.array([target.start - row.start, target.end - row.end])
    edits, moved = [], row
    if whole_term:
        members = get_term_rows(state, int(row.term[0]))
        for term in get_source_terms(state, int(row.term[0])).tolist():
            exemplars = select_addressable(state, np.flatnonzero(resolution.discovered.term == term))
            total = resolution.term_shifts[:, term] + shifts[:, 0]
            edits += [
                edit._replace(start_shift=int(total[0]), end_shift=int(total[1]))
                for edit in build_edits(state, Field.TERM_EDGES, resolution.discovered[exemplars])
            ]
        # Occurrences that were moved one by one already have the edges that the person chose.
        is_fixed = np.isin(members.index, resolution.match_statements(Field.EDGES)[1])
        is_other = (members.start != row.start[0]) | (members.end != row.end[0])
        is_found = members.index >= 0
        moved = Resolved.concatenate([row, members[is_other & is_found & ~is_fixed]])
    if row.index[0] >= 0:
        origin = resolution.discovered[row.index]
        start_shift, end_shift = int(target.start[0] - origin.start[0]), int(target.end[0] - origin.end[0])
        edits.append(
            build_edits(state, Field.EDGES, origin)[0]._replace(start_shift=start_shift, end_shift=end_shift)
        )
    return state.commit(edits + _move_facts(state, moved[moved.status == Status.CONFIRMED], shifts))


def describe_word(state: LabelState, word: str, gloss: str | None = None, note: str | None = None) -> str:
    """Set the gloss or the note of `word`. None keeps the current value."""
    state.refresh()
    word, values = _check_word(word), {Field.GLOSS: gloss, Field.NOTE: note}
    if gloss is None and note is None:
        raise DpngramError("describing a word needs a gloss or a note")
    return state.commit(
        [
            Edit(field, text=word, detail=_check_text(text))
            for field, text in values.items()
            if text is not None
        ]
    )


def respell(state: LabelState, word: str, spelling: str) -> str:
    """Rename `word`, with its spans, gloss and note. If `spelling` is another word, the two become one."""
    state.refresh()
    return state.commit([Edit(Field.SPELLING, text=_check_word(word), detail=_check_word(spelling))])


def correct_sentence(state: LabelState, span: Span, text: str, translation: str = "") -> str:
    """Set the transcription and the translation of `span`. Either may be "", which withdraws it."""
    state.refresh()
    values = _check_text(text), _check_text(translation)
    return state.commit(build_edits(state, Field.SENTENCE, state.locate_span(span), *values))


def undo(state: LabelState, change_id: str) -> str:
    """Cancel a change. Undoing an undo redoes the change."""
    state.refresh()
    return state.commit([Edit(Field.UNDO, target=int(state.edits.change[_find_edits(state, change_id)[0]]))])


def restore(state: LabelState, edit_id: str) -> str:
    """Make the value that an edit set current again. `edit_id` is `CHANGE-INDEX`, as in the history."""
    state.refresh()
    change_id, _, index = edit_id.partition("-")
    rows = _find_edits(state, change_id)
    if not len(rows := rows[state.edits.index[rows].astype(str) == index]):
        raise DpngramError(f"the log has no edit {edit_id!r}")
    edit, position = state.edits.get_edit(rows[0]), state.positions[rows]
    word = state.effective.words[state.effective.word[rows[0]]]
    edit = edit._replace(text=word or edit.text)
    if edit.field not in SPAN_FIELDS:
        return state.commit([edit])
    if position.start[0] < 0:
        raise DpngramError(f"the sound of edit {edit_id}, in {edit.source.name}, is no longer in the run")
    resolution = state.view.resolution
    if edit.field == Field.TERM and len(best := resolution.match(position).best):
        term = int(resolution.group_by_term[resolution.discovered.term[best.row[0]]])
        return state.commit(relabel_term(state, term, word))
    if edit.field == Field.WORD:
        return state.commit(confirm_span(state, position, word))
    return state.commit([edit._replace(source=list_sources(state, position)[0])])


def _match_denials(state: LabelState, strikes: Statements, position: Positions) -> Int64:
    """Return the rows of the `strikes` that apply to the occurrence at `position`."""
    resolution = state.view.resolution
    origin = resolution.discovered[resolution.match(position).best.row]
    spans = Positions(np.r_[position.start, origin.start], np.r_[position.end, origin.end])
    pairs = find_pairs(spans, strikes)
    is_exact = have_same_edges(pairs, spans, strikes)
    is_same_word = state.effective.words[strikes.word[pairs.row]] == (get_label(state, position) or None)
    return np.unique(pairs.row[is_exact | is_same_word] if is_exact.any() else pairs.row)


def _move_facts(state: LabelState, rows: Resolved, shifts: Int64) -> list[Edit]:
    recordings = rows.start >> 32
    limits = recordings << 32, (recordings << 32) + state.locator.lengths[recordings]
    start, end = (np.array([rows.start, rows.end]) + shifts).clip(*limits)
    is_valid = end - start >= MIN_MOVED_LENGTH
    word = "".join(state.view.get_labels(rows.term[:1]))
    targets = Positions(start, end)[is_valid]
    return build_edits(state, Field.WORD, rows[is_valid]) + build_edits(state, Field.WORD, targets, word)


def _find_edits(state: LabelState, change_id: str) -> Int64:
    if re.fullmatch("[0-9a-f]{16}", change_id):
        rows = np.flatnonzero(state.edits.change == np.uint64(int(change_id, 16)))
        if len(rows) and state.edits.field[rows[0]] != Field.LOCATION:
            return rows
    raise DpngramError(f"the log has no change {change_id!r}")


def _check_text(text: str) -> str:
    if len(text) > MAX_TEXT_LENGTH:
        raise DpngramError(f"the text has {len(text):,} characters; the limit is {MAX_TEXT_LENGTH:,}")
    if re.search("[\ud800-\udfff]", text):
        raise DpngramError(f"the text {text!a} is not valid Unicode")
    return normalize_text(text)


def _check_word(word: str, allow_empty: bool = False) -> str:
    word = _check_text(word)
    if is_reserved(word):
        raise DpngramError(f"{word!r} is reserved for labels files, and cannot be a word")
    if not word and not allow_empty:
        raise DpngramError("the word is empty")
    return word
