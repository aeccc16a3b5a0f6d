"""What labels mean: the occurrences that result from applying the log's statements to the discovered ones.

A statement on a span is a fact, and holds under any clustering. A statement on a term is stored on some of its
occurrences, and applies to the terms that those spans match. docs/labels.md has the rules.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from dpngram.arrays.indexing import factorize
from dpngram.arrays.tables import Bool, Float32, Int8, Int32, Int64, Table
from dpngram.labels.edits import MS_PER_FRAME, Field
from dpngram.labels.matching import Pairs, Spans, find_pairs, have_same_edges
from dpngram.labels.relocation import Positions, split_positions
from dpngram.labels.statements import NO_WORD, EffectiveEdits, Statements

MIN_MOVED_LENGTH = 2 * MS_PER_FRAME  # an occurrence that its term's shift would make shorter keeps its edges


class Status(IntEnum):
    UNLABELLED = 0
    INFERRED = 1  # its term has a label
    CONFIRMED = 2  # a person labelled this span
    STRUCK = 3
    REJECTED = 4


@dataclass(frozen=True, eq=False)
class Discovered(Table):
    """A run's occurrences, sorted by position."""

    term: Int32
    source_row: Int64  # in the stored table, where a term's most typical occurrence comes first
    start: Int64
    end: Int64
    score: Float32
    confidence: Float32


@dataclass(frozen=True, eq=False)
class Resolved(Table):
    """The labelled occurrences, by term and typicality."""

    term: Int32
    index: Int64  # the row in `Discovered`, or -1
    start: Int64
    end: Int64
    status: Int8
    is_hidden: Bool


class Resolution:
    """The result of `effective` on `discovered`. `lengths` has the milliseconds of each recording."""

    def __init__(self, effective: EffectiveEdits, discovered: Discovered, lengths: Int64) -> None:
        self.effective, self.discovered = effective, discovered
        self._matches: dict[Field, tuple[Statements, Int64]] = {}
        self.term_count = int(discovered.term.max(initial=-1)) + 1
        self.term_shifts = np.zeros((2, self.term_count), np.int64)
        self.moved = self._move_edges(lengths)
        self._moved_rows = np.flatnonzero(
            (self.moved.start != discovered.start) | (self.moved.end != discovered.end)
        )
        self._facts, self._strikes, self._rejections = map(
            effective.get_statements, (Field.WORD, Field.STRIKE, Field.REJECTION)
        )
        self._fact_pairs = find_pairs(self._facts, self.moved)
        self._strike_pairs, self._rejection_pairs = self.match(self._strikes), self.match(self._rejections)
        self._fact_status = self._compute_fact_status()
        self.word_by_term, self.is_term_hidden = self._label_terms()
        self.term_by_word, self.group_by_term = self._group_terms()
        self.rows = self._build_rows()

    def match(self, spans: Spans) -> Pairs:
        """Return the occurrences that each of `spans` matches, at their discovered or their moved edges."""
        pairs = find_pairs(spans, self.discovered)
        if not len(self._moved_rows):
            return pairs
        moved = find_pairs(spans, self.moved[self._moved_rows])
        pairs = Pairs.concatenate([pairs, Pairs(moved.query, self._moved_rows[moved.row], moved.iou)])
        return pairs[np.argsort(pairs.query, kind="stable")]

    def match_terms(self, spans: Spans) -> Int32:
        """Return the discovered term of the occurrence that each of `spans` matches best, or -1."""
        return np.append(self.discovered.term, -1)[self.match(spans).get_best_rows(len(spans.start))]

    def match_statements(self, field: Field, include_cleared: bool = False) -> tuple[Statements, Int64]:
        """Return the statements of `field` that match an occurrence, and the row of each one's best match."""
        if field not in self._matches:
            statements = self.effective.get_statements(field, include_cleared=True)
            best = self.match(statements).best
            self._matches[field] = statements[best.query], best.row
        statements, rows = self._matches[field]
        return (
            (statements, rows)
            if include_cleared
            else (statements[statements.is_set], rows[statements.is_set])
        )

    def get_statements(self, field: Field, source_terms: Int64) -> tuple[Statements, Int64]:
        """Return the result of `match_statements` for the discovered terms `source_terms`."""
        statements, rows = self.match_statements(field, include_cleared=True)
        indices = np.flatnonzero(np.isin(self.discovered.term[rows], source_terms) & statements.is_set)
        return statements[indices], rows[indices]

    def _move_edges(self, lengths: Int64) -> Positions:
        edits, discovered = self.effective.edits, self.discovered
        edges = np.array([discovered.start, discovered.end])

        def find_targets(field: Field) -> tuple[Int64, Int64]:
            """Return the matched rows and their new edges `[2, rows]`, from earliest to latest."""
            statements = self.effective.get_statements(field)
            best = find_pairs(statements, discovered).best
            best = best[np.argsort(statements.edit[best.query])]
            matched = statements[best.query]
            shifts = np.array([edits.start_shift[matched.edit], edits.end_shift[matched.edit]])
            return best.row, np.array([matched.start, matched.end]) + shifts

        (term_rows, term_targets), (rows, targets) = find_targets(Field.TERM_EDGES), find_targets(Field.EDGES)
        if not len(term_rows) and not len(rows):
            return Positions(*edges)
        self.term_shifts[:, discovered.term[term_rows]] = term_targets - edges[:, term_rows]
        moved = edges + self.term_shifts[:, discovered.term]
        moved[:, rows] = targets
        changed = np.flatnonzero((moved != edges).any(axis=0))
        recordings = split_positions(discovered.start[changed])[0]
        clipped = moved[:, changed].clip(recordings << 32, (recordings << 32) + lengths[recordings])
        is_valid = clipped[1] - clipped[0] >= MIN_MOVED_LENGTH
        edges[:, changed[is_valid]] = clipped[:, is_valid]
        return Positions(*edges)

    def _compute_fact_status(self) -> Int8:
        facts, status = self._facts, np.full(len(self._facts), Status.CONFIRMED, np.int8)
        for denials, denied in ((self._rejections, Status.REJECTED), (self._strikes, Status.STRUCK)):
            pairs = find_pairs(denials, facts)
            applies = denials.word[pairs.query] == facts.word[pairs.row]
            if denied == Status.STRUCK:
                applies |= have_same_edges(pairs, denials, facts)
            status[pairs.row[applies & (denials.rank[pairs.query] >= facts.rank[pairs.row])]] = denied
        return status

    def _label_terms(self) -> tuple[Int64, Bool]:
        """Return the word code of each discovered term, and whether it is hidden."""
        terms, count = self.discovered.term, self.term_count
        votes, rows = self.match_statements(Field.TERM, include_cleared=True)
        has_statement = np.bincount(terms[rows], minlength=count) > 0
        is_kept = _find_latest(votes, rows, len(terms)) & votes.is_set
        votes, rows = votes[is_kept], rows[is_kept]

        is_valid = ~self._find_denied_votes(votes, rows)
        # Striking all of a term's occurrences must not erase its label.
        is_struck = np.bincount(self._strike_pairs.best.row, minlength=len(terms)) > 0
        is_valid |= np.bincount(terms[~is_struck], minlength=count)[terms[rows]] == 0
        votes, rows = votes[is_valid], rows[is_valid]
        words, vote_counts, latest_votes = _find_majorities(terms[rows], votes, count)

        # With no statement on the term, a word that most of its occurrences are confirmed as is its label.
        best = self._fact_pairs.best
        best = best[(self._fact_status[best.query] == Status.CONFIRMED) & ~has_statement[terms[best.row]]]
        fact_words, fact_counts, _ = _find_majorities(terms[best.row], self._facts[best.query], count)
        words = np.where(2 * fact_counts > np.bincount(terms, minlength=count), fact_words, words)

        hides, rows = self.match_statements(Field.HIDDEN_TERM, include_cleared=True)
        is_kept = _find_latest(hides, rows, len(terms)) & hides.is_set
        is_kept &= ~self._find_struck_since(hides, rows) | (vote_counts[terms[rows]] == 0)
        _, hide_counts, latest_hides = _find_majorities(terms[rows[is_kept]], hides[is_kept], count)
        return words, (hide_counts > vote_counts) | (
            (hide_counts == vote_counts) & (latest_hides > latest_votes)
        )

    def _find_struck_since(self, statements: Statements, rows: Int64) -> Bool:
        ranks, best = np.full(len(self.discovered), -1), self._strike_pairs.best
        np.maximum.at(ranks, best.row, self._strikes.rank[best.query])
        return np.asarray(ranks[rows] >= statements.rank)

    def _find_denied_votes(self, votes: Statements, rows: Int64) -> Bool:
        """Return a mask of the `votes` whose occurrence was since struck, rejected or confirmed as another word."""
        is_denied = self._find_struck_since(votes, rows)
        vote_by_row = np.full(len(self.discovered), -1)
        vote_by_row[rows] = np.arange(len(rows))
        for statements, pairs, is_rejection in (
            (self._rejections, self._rejection_pairs, True),
            (self._facts, self._fact_pairs.best, False),
        ):
            pairs = pairs[vote_by_row[pairs.row] >= 0]
            indices = vote_by_row[pairs.row]
            disagrees = (statements.word[pairs.query] == votes.word[indices]) == is_rejection
            is_denied[indices[disagrees & (statements.rank[pairs.query] > votes.rank[indices])]] = True
        return is_denied

    def _group_terms(self) -> tuple[Int64, Int64]:
        """Return the term number of each word code (or -1), and of each discovered term after joining."""
        terms, words = np.arange(self.term_count), self.word_by_term
        joins, rows = self.match_statements(Field.GROUP)
        order = np.argsort(joins.edit)
        keys = -1 - terms  # of a term on its own
        group_codes = factorize(self.effective.edits.detail[joins.edit[order]].tolist())
        keys[self.discovered.term[rows[order]]] = len(self.effective.words) + group_codes
        _, first_terms, groups = np.unique(
            np.where(words != NO_WORD, words, keys), return_index=True, return_inverse=True
        )
        term_by_word = np.full(len(self.effective.words), -1)
        # Codes follow the order of first use, so the number of a word that has no discovered term is stable.
        term_by_word[self._facts.word] = self.term_count + self._facts.word - 1
        term_by_word[words] = first_terms[groups]
        term_by_word[NO_WORD] = -1
        return term_by_word, first_terms[groups]

    def _compute_status(self, words: Int64, groups: Int64) -> Int8:
        """Return the status of each discovered occurrence, given its word code and its term after joining."""
        status = np.where(words == NO_WORD, Status.UNLABELLED, Status.INFERRED).astype(np.int8)
        pairs = self._rejection_pairs
        status[pairs.row[self._rejections.word[pairs.query] == words[pairs.row]]] = Status.REJECTED
        pairs, strikes, best = self._strike_pairs, self._strikes, self._strike_pairs.best
        is_exact = np.zeros(len(strikes), bool)
        is_exact[best.query] = have_same_edges(best, strikes, self.discovered)
        is_exact[best.query] |= have_same_edges(best, strikes, self.moved)
        # A strike with no exact match was made on another clustering, so it applies to all that it matches.
        applies = ~is_exact[pairs.query]
        applies |= groups[pairs.row] == groups[pairs.get_best_rows(len(strikes))[pairs.query]]
        applies |= (strikes.word[pairs.query] == words[pairs.row]) & (words[pairs.row] != NO_WORD)
        status[pairs.row[applies]] = Status.STRUCK
        return status

    def _find_duplicates(self, groups: Int64, is_hidden: Bool) -> Bool:
        """Return a mask of the occurrences that a joined term with a lower number has too."""
        terms = self.discovered.term
        rows = np.flatnonzero((np.bincount(self.group_by_term)[groups] > 1) & ~is_hidden)
        pairs = find_pairs(self.moved[rows], self.moved[rows])
        first, second = rows[pairs.query], rows[pairs.row]
        is_duplicate = np.zeros(len(terms), bool)
        is_duplicate[second[(groups[first] == groups[second]) & (terms[first] < terms[second])]] = True
        return is_duplicate

    def _build_rows(self) -> Resolved:
        discovered, facts, pairs = self.discovered, self._facts, self._fact_pairs
        words, groups = self.word_by_term[discovered.term], self.group_by_term[discovered.term]
        status, is_hidden = self._compute_status(words, groups), self.is_term_hidden[discovered.term]
        is_dropped = self._find_duplicates(groups, is_hidden)

        # A fact takes the row of its word's occurrence, or else removes the one that it matches best. No other
        # word is inferred for its span.
        is_same_word = words[pairs.row] == facts.word[pairs.query]
        fact_rows = pairs[is_same_word & ~is_dropped[pairs.row]].get_best_rows(len(facts))
        is_confirmed = self._fact_status == Status.CONFIRMED
        is_dropped[pairs.row[is_same_word | (is_confirmed[pairs.query] & (words[pairs.row] != NO_WORD))]] = (
            True
        )
        is_dropped[pairs.best.row[(is_confirmed & (fact_rows < 0))[pairs.best.query]]] = True

        hides = self.effective.get_statements(Field.HIDDEN_TERM)
        hide_pairs, is_fact_hidden = find_pairs(hides, facts), np.zeros(len(facts), bool)
        is_later = hides.edit[hide_pairs.query] > facts.edit[hide_pairs.row]
        is_fact_hidden[hide_pairs.row[is_later & have_same_edges(hide_pairs, hides, facts)]] = True
        hidden_words = self.effective.properties[Field.HIDDEN_WORD]
        is_word_hidden = np.fromiter(map(hidden_words.__contains__, self.effective.words), bool)

        kept = np.flatnonzero(~is_dropped)
        term, index = np.r_[groups[kept], self.term_by_word[facts.word]], np.r_[kept, fact_rows]
        # Facts that discovery missed follow the others, in order of position.
        ranks = np.append(discovered.source_row, 0)[index]
        ranks[index < 0] = len(discovered) + np.arange(np.count_nonzero(index < 0))
        return Resolved(
            term,
            index,
            np.r_[self.moved.start[kept], facts.start],
            np.r_[self.moved.end[kept], facts.end],
            np.r_[status[kept], self._fact_status],
            np.r_[is_hidden[kept], is_fact_hidden] | is_word_hidden[np.r_[words[kept], facts.word]],
        )[np.argsort((term << 32) + ranks)]


def _find_latest(statements: Statements, rows: Int64, row_count: int) -> Bool:
    """Return a mask of the `statements` that are the latest on their occurrence."""
    latest = np.full(row_count, -1)
    np.maximum.at(latest, rows, statements.edit)
    return np.asarray(latest[rows] == statements.edit)


def _find_majorities(terms: Int32, votes: Statements, term_count: int) -> tuple[Int64, Int64, Int64]:
    """Return each term's most frequent word, its count and its latest edit. A tie goes to the later one."""
    keys, indices, counts = np.unique(
        (terms.astype(np.int64) << 32) + votes.word, return_inverse=True, return_counts=True
    )
    latest = np.full(len(keys), -1)
    np.maximum.at(latest, indices, votes.edit)
    order = np.lexsort((latest, counts))
    winners = np.full(term_count, -1)
    np.maximum.at(winners, keys[order] >> 32, np.arange(len(order)))
    words = keys & (2**32 - 1)
    return (
        np.append(words[order], NO_WORD)[winners],
        np.append(counts[order], 0)[winners],
        np.append(latest[order], -1)[winners],
    )
