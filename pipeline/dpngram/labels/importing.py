"""Adding a labels file to the log. Only its new and corrected rows count, from the time that they were written."""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable

import numpy as np

from dpngram.labels.cell_times import LABEL_FIELDS, Cell, CellTimer, build_key
from dpngram.labels.editing import build_edits, clear_statements, get_label, relabel_term, unhide_term
from dpngram.labels.edits import TRUE, Edit, Field
from dpngram.labels.label_files import LabelFile
from dpngram.labels.resolution import Status
from dpngram.labels.rows import (
    CLEAR_LABEL,
    HIDE_LABEL,
    SPAN_SCOPE,
    STRIKE_LABEL,
    TERM_SCOPE,
    UNHIDE_LABEL,
    UNSTRIKE_LABEL,
    compute_checksums,
    is_reserved,
    parse_stamp,
)
from dpngram.labels.state import LabelState

FLAG_EDITS = {
    STRIKE_LABEL: (Field.STRIKE, TRUE),
    UNSTRIKE_LABEL: (Field.STRIKE, ""),
    HIDE_LABEL: (Field.HIDDEN_TERM, TRUE),
    UNHIDE_LABEL: (Field.HIDDEN_TERM, ""),
}


def import_file(state: LabelState, file: LabelFile) -> int:
    """Add the rows of `file` that the log lacks, as one change. Return their number."""
    state.locate_replaced(file.sources, file.replacements)
    importer = Importer(state, file)
    cells = importer.build_label_cells()
    properties = importer.build_property_cells(cells)
    edits = importer.build_term_edits(cells)
    new_cells = [cell for cell in (*cells, *properties) if cell.time and cell.edits]
    edits += [edit._replace(time=cell.time) for cell in new_cells for edit in cell.edits]
    if edits:
        state.commit(edits, file.origin)
        state.relocate_orphans()
    rows = {cell.row for cell in new_cells}
    unlocated_rows = [
        cell.row for cell in cells if cell.row in rows and importer.positions.start[cell.row] < 0
    ]
    orphan_rows = [row for row in unlocated_rows if not state.is_located(file.sources[row])]
    _log_row_warning(
        file, orphan_rows, "are on audio that is not in the run", "they are kept until it returns"
    )
    _log_row_warning(
        file,
        importer.timer.stale_rows,
        "have a value that newer work has replaced",
        "they are ignored: see `dpngram labels RUN --list history` and `--restore`",
    )
    _log_row_warning(
        file,
        [row for row in file.outdated_rows if row in rows],
        "were saved before their audio was edited",
        "their times are taken to be those of the earlier audio; if not, `--undo` this change and save the file again",
    )
    return len(rows)


def _log_row_warning(file: LabelFile, rows: list[int], condition: str, consequence: str) -> None:
    for row in rows[:1]:
        logging.getLogger(__name__).warning(
            "%s: %d row(s) %s, such as %r at %g s of %s; %s",
            *(file.path, len(set(rows)), condition, file.rows.label[row], file.rows.start[row]),
            *(file.rows.recording[row], consequence),
        )


class Importer:
    def __init__(self, state: LabelState, file: LabelFile) -> None:
        self.state, self.file, self.resolution = state, file, state.view.resolution
        self.positions = state.locator.locate_sources(file.sources)
        self.timer = CellTimer(state, file, self.positions)
        rows = self.resolution.rows
        confirmed_rows = rows.index[rows.status == Status.CONFIRMED]
        self.is_confirmed = np.isin(np.arange(len(self.resolution.discovered)), confirmed_rows)

    def build_label_cells(self) -> list[Cell]:
        rows, cells = self.file.rows, []
        terms = self.resolution.match_terms(self.positions).tolist()
        for row, (_, _, _, label, scope, _, _, text, is_inferred, *_) in enumerate(rows.rows()):
            source, stamp, term = self.file.sources[row], parse_stamp(text), terms[row]
            is_intact = not label or self._is_stamped_with(row, label)
            if label in FLAG_EDITS:
                edits = [Edit(FLAG_EDITS[label][0], source, detail=FLAG_EDITS[label][1])]
            else:
                # An inferred label that was not changed is no evidence that anybody heard its span.
                is_unlabelled = term < 0 or not self.resolution.word_by_term[term]
                is_corrected = stamp and not is_intact
                if not is_corrected and (
                    (is_inferred and is_unlabelled) or (stamp and rows.is_word_list[row])
                ):
                    scope = TERM_SCOPE
                fields = {SPAN_SCOPE: [Field.WORD], TERM_SCOPE: [Field.TERM]}.get(scope, [*LABEL_FIELDS])
                edits = [Edit(field, source, "" if label == CLEAR_LABEL else label) for field in fields]
            key = build_key(edits[0], int(self.positions.start[row]), int(self.positions.end[row]))
            cells.append(Cell(edits, key, stamp, is_intact, row, term))
        self.timer.assign_times(cells)
        for cell in cells:
            edit = cell.edits[0]
            if cell.time and edit.field == Field.STRIKE and self.positions.start[cell.row] >= 0:
                cell.edits = [edit._replace(text=get_label(self.state, self.positions[[cell.row]]))]
        return cells

    def build_property_cells(self, label_cells: list[Cell]) -> list[Cell]:
        """Return the latest new cell of each gloss and note, unless it has the current value."""
        rows, cells = self.file.rows, []
        for parent in label_cells:
            if not (word := rows.label[parent.row]) or is_reserved(word):
                continue
            if not parent.time:
                word = self.timer.spellings.get(word, word)
            values = rows.gloss[parent.row], rows.note[parent.row]
            checksums = compute_checksums(0, 0, "", *values) if parent.stamp else ()
            for index, field, value in zip((1, 2), (Field.GLOSS, Field.NOTE), values, strict=True):
                is_intact = bool(parent.stamp and parent.stamp.checksums[index] == checksums[index])
                has_column = (rows.has_gloss if field == Field.GLOSS else rows.has_note)[parent.row]
                is_erased = has_column and parent.stamp is not None and not is_intact
                if value or is_erased:
                    edit = Edit(field, text=word, detail=value)
                    # An unchanged gloss of a corrected word is new, but relabelling a word list's term moves it.
                    is_new = is_intact and not parent.is_intact and not rows.is_word_list[parent.row]
                    stamp = None if is_new else parent.stamp
                    cells.append(Cell([edit], build_key(edit), stamp, is_intact and not is_new, parent.row))
        self.timer.assign_times(cells)
        latest = {cell.key[0]: cell for cell in sorted(cells, key=lambda cell: cell.time) if cell.time}
        properties = self.state.effective.properties
        return [
            cell
            for cell in latest.values()
            if properties[Field((edit := cell.edits[0]).field)].get(edit.text, "") != edit.detail
        ]

    def build_term_edits(self, cells: list[Cell]) -> list[Edit]:
        """Return the edits that keep earlier votes on other occurrences from outvoting the file."""
        rows = self.resolution.rows
        missed = rows[(rows.index < 0) & (rows.status == Status.CONFIRMED)]
        missed_terms: dict[Hashable, int] = {(start, end): term for term, _, start, end, *_ in missed.rows()}
        cells_by_term, edits = defaultdict(list), []
        for cell in cells:
            edit, is_listed = cell.edits[-1], cell.stamp or self.file.rows.is_word_list[cell.row]
            if edit.field not in (Field.TERM, Field.HIDDEN_TERM):
                continue
            word_term = self._find_exported_word(cell)
            if word_term < 0 and is_listed:
                word_term = missed_terms.get(cell.key[0], -1)
            if word_term >= 0:
                # The row shows a word by one of its spans, and says nothing of the term under it.
                cell.edits = [Edit(Field.WORD, edit.source, edit.text)] if edit.field == Field.TERM else []
                new = self._update_word(word_term, edit) if cell.time else []
                edits += [other._replace(time=cell.time) for other in new]
            elif cell.term >= 0:
                cells_by_term[cell.term].append(cell)
        for term, members in cells_by_term.items():
            if any(cell.time for cell in members):
                edits += self._update_term(term, members)
        return edits

    def _is_stamped_with(self, row: int, label: str) -> bool:
        """Return whether `row` has a stamp that was written for its times and `label`."""
        rows = self.file.rows
        if not (stamp := parse_stamp(rows.stamp[row])):
            return False
        return stamp.checksums[0] == compute_checksums(rows.start[row], rows.end[row], label, "", "")[0]

    def _find_exported_word(self, cell: Cell) -> int:
        """Return the term of the word that a word list's corrected `cell` had, if its span is now in another, or -1."""
        if not (cell.time and cell.stamp and self.file.rows.is_word_list[cell.row]) or cell.is_intact:
            return -1
        code = self.resolution.word_by_term[cell.term] if cell.term >= 0 else 0
        if any(self._is_stamped_with(cell.row, word) for word in self.state.effective.words[[0, code]]):
            return -1
        terms = self.state.view.term_by_label
        return next((term for word, term in terms.items() if self._is_stamped_with(cell.row, word)), -1)

    def _update_word(self, term: int, edit: Edit) -> list[Edit]:
        if edit.field == Field.TERM:
            return relabel_term(self.state, term, edit.text)
        return [Edit(Field.HIDDEN_WORD, text=self.state.view.label_by_term[term], detail=edit.detail)]

    def _update_term(self, term: int, cells: list[Cell]) -> list[Edit]:
        state, resolution, labels = self.state, self.resolution, self.file.rows.label
        votes, matches = resolution.get_statements(Field.TERM, np.array([term]))
        hides, _ = resolution.get_statements(Field.HIDDEN_TERM, np.array([term]))
        latest_time = int(state.edits.time[np.r_[votes.edit, hides.edit]].max(initial=0))
        for cell in cells:  # an older row still confirms its span, but cannot outvote newer work
            if 0 < cell.time < latest_time:
                cell.edits = cell.edits[:-1]
        current = [cell for cell in cells if cell.time and cell.time >= latest_time]
        if not (actions := [c for c in current if c.stamp or self.file.rows.is_word_list[c.row]]):
            majority = Counter(labels[cell.row] for cell in cells[::-1]).most_common(1)[0][0]
            actions = [cell for cell in current if labels[cell.row] == majority][-1:]
        # Only the latest label and the latest flag matter.
        latest = {cell.edits[-1].field: cell for cell in sorted(actions, key=lambda cell: cell.time)}
        edits: list[Edit] = []
        for cell in sorted(latest.values(), key=lambda cell: cell.time):
            edit, group = cell.edits[-1], int(resolution.group_by_term[term])
            is_word_list = self.file.rows.is_word_list[cell.row]
            earlier = [e for other in current if other.time < cell.time for e in other.edits]
            if edit.field == Field.TERM and (cell.stamp or is_word_list):
                new = relabel_term(state, group, edit.text, None if is_word_list else term)
                new += [e._replace(text=edit.text) for e in earlier if e.field in LABEL_FIELDS]
            elif edit.field == Field.TERM:
                # The votes of confirmed spans stand, so one differing row does not relabel a checked term.
                is_confirmed = self.is_confirmed[matches]
                in_file = np.isin(votes.start, self.positions.start[[other.row for other in cells]])
                new = build_edits(state, Field.TERM, votes[~in_file & ~is_confirmed], edit.text)
                new += clear_statements(state, Field.HIDDEN_TERM, hides)
            elif edit.detail:
                new = build_edits(state, Field.HIDDEN_TERM, votes, detail=TRUE)
                new += [edit._replace(source=e.source) for e in edits + earlier if e.field == Field.TERM]
            else:
                new = unhide_term(state, group)
                new += [edit._replace(source=e.source) for e in earlier if e.field == Field.HIDDEN_TERM]
                if word := state.view.label_by_term.get(group):
                    new.append(Edit(Field.HIDDEN_WORD, text=word))
            edits += [e._replace(time=cell.time) for e in new]
        return edits
