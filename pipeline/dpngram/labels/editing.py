"""Building the edits of a change from the current labels. Actions and imported files share these functions."""

import numpy as np

from dpngram.arrays.indexing import group_rows
from dpngram.arrays.tables import Int64
from dpngram.errors import DpngramError
from dpngram.labels.edits import Edit, Field, Source
from dpngram.labels.matching import Spans, find_pairs
from dpngram.labels.relocation import Positions
from dpngram.labels.resolution import Resolved, Status
from dpngram.labels.state import LabelState
from dpngram.labels.statements import Statements

EXEMPLAR_COUNT = 5  # the occurrences that carry a statement on their term, so that it survives reclustering


def relabel_term(state: LabelState, term: int, word: str, source_term: int | None = None) -> list[Edit]:
    """Return the edits that label `term` as `word`, or only the part of it that is `source_term`."""
    resolution, previous = state.view.resolution, state.view.label_by_term.get(term, "")
    rows, source_terms = get_term_rows(state, term), get_source_terms(state, term)
    is_whole = source_term is None or len(source_terms) == 1
    if not is_whole:
        rows = rows[(rows.index >= 0) & (resolution.discovered.term[rows.index] == source_term)]
        source_terms = np.array([source_term])
    votes, matches = resolution.get_statements(Field.TERM, source_terms)
    # A vote on an occurrence that has since left the term is withdrawn, not renewed.
    is_active = np.isin(matches, rows.index[rows.status <= Status.CONFIRMED])
    edits = clear_statements(state, Field.TERM, votes[~is_active]) + build_edits(
        state, Field.TERM, votes[is_active], word
    )
    edits += build_edits(state, Field.TERM, select_exemplars(state, rows), word)
    if word != previous:
        edits += build_edits(state, Field.WORD, rows[rows.status == Status.CONFIRMED], word)
    if word and is_whole:  # the properties follow, unless `word` has its own
        for field, values in state.effective.properties.items():
            is_kept = field != Field.HIDDEN_WORD or word not in state.view.term_by_label
            if is_kept and previous in values and word not in values:
                edits.append(Edit(field, text=word, detail=values[previous]))
    if word:
        edits += clear_statements(
            state, Field.HIDDEN_TERM, resolution.get_statements(Field.HIDDEN_TERM, source_terms)[0]
        )
    return edits


def get_label(state: LabelState, position: Positions) -> str:
    """Return the label of the occurrence that best matches the one row of `position`, or ""."""
    rows = state.view.resolution.rows
    nearby = rows[(rows.start < position.end[0]) & (rows.end > position.start[0])]
    return "".join(state.view.get_labels(nearby.term[find_pairs(position, nearby).best.row]))


def confirm_span(state: LabelState, position: Positions, word: str) -> list[Edit]:
    edits = build_edits(state, Field.WORD, position, word)
    for field in (Field.STRIKE, Field.REJECTION) if word else ():
        edits += clear_denials(state, field, position, word)
    return edits


def clear_denials(state: LabelState, field: Field, position: Positions, word: str) -> list[Edit]:
    denials = state.effective.get_statements(field)
    denials = denials[find_pairs(position, denials).row]
    return clear_statements(state, field, denials[state.effective.words[denials.word] == word])


def unhide_term(state: LabelState, term: int) -> list[Edit]:
    hides, rows = state.effective.get_statements(Field.HIDDEN_TERM), get_term_rows(state, term)
    on_facts = hides[find_pairs(rows[rows.is_hidden & (rows.index < 0)], hides).row]
    on_terms = state.view.resolution.get_statements(Field.HIDDEN_TERM, get_source_terms(state, term))[0]
    return clear_statements(state, Field.HIDDEN_TERM, Statements.concatenate([on_terms, on_facts]))


def replace_exemplar(state: LabelState, position: Positions, new_word: str = "") -> list[Edit]:
    """Return the edits that keep a term's label when the occurrence at `position` leaves the term."""
    resolution = state.view.resolution
    if not len(rows := resolution.match(position).best.row):
        return []
    source_term = resolution.discovered.term[rows[0]]
    word = state.effective.words[resolution.word_by_term[source_term]]
    if word in ("", new_word):
        return []
    members = get_term_rows(state, int(resolution.group_by_term[source_term]))
    members = members[
        (members.index >= 0) & (members.index != rows[0]) & (members.status <= Status.CONFIRMED)
    ]
    members = members[resolution.discovered.term[members.index] == source_term]
    return build_edits(state, Field.TERM, select_exemplars(state, members), word)


def get_term_rows(state: LabelState, term: int) -> Resolved:
    rows = state.view.resolution.rows[state.view.get_rows(term)]
    if not len(rows) and not len(get_source_terms(state, term)):
        raise DpngramError(f"the run has no term {term}")
    return rows


def get_source_terms(state: LabelState, term: int) -> Int64:
    return np.flatnonzero(state.view.resolution.group_by_term == term)


def select_exemplars(state: LabelState, rows: Resolved) -> Spans:
    """Return the most typical occurrences of each discovered term among `rows`, preferring those not struck."""
    discovered, rows = state.view.resolution.discovered, rows[rows.index >= 0]
    selected = [np.empty(0, np.int64)]
    for indices in group_rows(discovered.term[rows.index]).values():
        members = rows[indices]
        active = members.index[members.status <= Status.CONFIRMED]
        selected.append(select_addressable(state, active if len(active) else members.index))
    return discovered[np.concatenate(selected)]


def select_addressable(state: LabelState, rows: Int64) -> Int64:
    """Return the most typical of the discovered `rows`, without those whose interval an earlier term has too."""
    discovered = state.view.resolution.discovered
    rows = rows[np.argsort(discovered.source_row[rows])]
    first = np.searchsorted(discovered.start, discovered.start[rows])
    is_shadowed = [
        (discovered.end[start:row] == discovered.end[row]).any()
        for start, row in zip(first, rows, strict=True)
    ]
    return np.asarray(rows[~np.array(is_shadowed, bool)][:EXEMPLAR_COUNT])


def build_edits(
    state: LabelState, field: Field, spans: Spans, text: str = "", detail: str = ""
) -> list[Edit]:
    return [Edit(field, source, text, detail) for source in list_sources(state, spans)]


def clear_statements(state: LabelState, field: Field, statements: Statements) -> list[Edit]:
    words = state.effective.words[statements.word * (field == Field.REJECTION)]
    return [Edit(field, *values) for values in zip(list_sources(state, statements), words, strict=True)]


def list_sources(state: LabelState, spans: Spans) -> list[Source]:
    return list(map(state.locator.get_source, spans.start.tolist(), spans.end.tolist()))
