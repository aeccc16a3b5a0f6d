"""The tokens that a simulated person labels rightly for a budget of keypresses.

    python benchmarks/keypresses.py RUN gold.wrd [--baseline RUN_OF_FFA3B20] [--keys 1000]

The person answers from the gold words: a span is a word if its IoU with a token of that word is at least 0.5. They
go through the terms in order (J), listen to the first five occurrences (A), and type a word (Enter, letters,
Enter) if at least half of those are that word. That is all that the page of ffa3b20 offers; it gets the best of its
orders. In the workbench, they also answer offered terms (Y or N) after hearing one occurrence, and the candidates
of frequent words (F). RUN should have no labels; none are stored in it.
"""

import argparse
from collections import Counter
from functools import partial

import numpy as np

from dpngram import Run
from dpngram.arrays.indexing import factorize, group_rows
from dpngram.arrays.intervals import compute_iou, compute_positions, find_overlapping_pairs
from dpngram.formats.annotations import read_intervals
from dpngram.formats.intervals import Intervals
from dpngram.labels import MIN_IOU, actions, match_by_iou
from dpngram.labels.edits import Span
from dpngram.queries.spotting import Spotter
from dpngram.queries.spotting.words import find_word_occurrences, find_word_terms

HEARD_COUNT = 5
TERM_KEY_COUNT, LABEL_KEY_COUNT = 2, 2  # J and A; Enter before and after the letters
LIST_KEY_COUNT = 1  # F; the J that selects the next term also closes the list
CANDIDATE_COUNT = 20  # in one list of the workbench
MAX_REJECTION_EXCESS = 2
MIN_FREQUENT_COUNT = 15  # the occurrences of a word whose list is worth opening
CURVE_POINT_COUNT = 5


class Gold:
    def __init__(self, tokens):
        self.tokens = tokens[tokens.label != "SIL"]

    def find_words(self, spans):
        """Return the word of each of `spans`, or "" if it matches no token."""
        return np.append(self.tokens.label, "")[match_by_iou(spans, self.tokens)]

    def count_tokens(self, spans):
        """Return the number of gold tokens with the right label, and of distinct spans with a wrong one."""
        is_right = self.find_words(spans) == spans.label
        wrong = spans[~is_right]
        keys = factorize([*zip(wrong.recording, wrong.label, strict=True)])
        positions = compute_positions(keys, [wrong.start, wrong.end])
        rows, others = find_overlapping_pairs(*positions, *positions)
        is_twin = compute_iou(*positions.imag[:, rows], *positions.imag[:, others]) >= MIN_IOU
        twin_count = len(set(rows[is_twin & (others < rows)]))
        return len(set(match_by_iou(spans[is_right], self.tokens))), len(wrong) - twin_count


def select_word(words):
    """Return the word that at least half of the first occurrences of a term are, or ""."""
    heard = words[:HEARD_COUNT]
    return next(
        (word for word, count in Counter(heard).most_common(2) if word and 2 * count >= len(heard)), ""
    )


def simulate_released_page(terms, order, gold):
    """Yield the cost in keys of each step, and a function that returns the labelled spans before it."""
    words, labels = gold.find_words(terms), np.full(len(terms), "", object)
    for rows in sorted(group_rows(terms.term).values(), key=lambda rows: -order(terms[rows])):
        word = select_word(words[rows])
        yield (
            TERM_KEY_COUNT + bool(word) * (LABEL_KEY_COUNT + len(word)),
            lambda: Intervals(terms.recording, terms.start, terms.end, labels)[labels != ""],
        )
        labels[rows] = word


class WorkbenchSession:
    """The workbench's keys, on the real label log and spotter. Each generator yields a cost before its action."""

    def __init__(self, spotter, gold, has_offers, has_candidates):
        self.spotter, self.gold = spotter, gold
        self.has_offers, self.has_candidates = has_offers, has_candidates
        self.state = spotter.run.preview_labels(None)
        self.terms = spotter.run.get_labelled_terms(None)
        self.words, self.rows_by_term = gold.find_words(self.terms), group_rows(self.terms.term)

    def simulate(self):
        return ((key_count, self.list_labelled_spans) for key_count in self.review_terms())

    def list_labelled_spans(self):
        view = self.state.view
        labels = view.get_labels(view.active.term)
        return Intervals(view.names[view.active.recording], view.active.start, view.active.end, labels)[
            labels != ""
        ]

    def review_terms(self):
        for term, rows in self.rows_by_term.items():
            if term not in self.state.view.occurrences.term or term in self.state.view.label_by_term:
                continue  # it was joined, so it is no longer in the list
            word = select_word(self.words[rows])
            yield TERM_KEY_COUNT + bool(word) * (LABEL_KEY_COUNT + len(word))
            if word:
                actions.label_term(self.state, term, word, [get_span(self.terms, rows[0])])
                yield from self.answer_offers(word) if self.has_offers else ()
                if self.has_candidates and self.count_occurrences(word) >= MIN_FREQUENT_COUNT:
                    yield from self.answer_candidates(word)

    def count_occurrences(self, word):
        return np.count_nonzero(self.state.view.active.term == self.state.view.term_by_label[word])

    def answer_offers(self, word):
        """Answer the offered terms. The page fetches another list when one is used up."""
        while len(offers := find_word_terms(self.spotter, self.state.view, word)):
            for term in offers.term.tolist():
                yield 1
                span = get_span(self.terms, row := self.rows_by_term[term][0])
                if self.words[row] == word:
                    actions.label_term(self.state, term, word, [span])
                else:
                    actions.reject(self.state, span, word)

    def answer_candidates(self, word):
        """Open the list, and answer until the rejections exceed the acceptances by `MAX_REJECTION_EXCESS`.

        Acceptances offset at most that many later rejections, so a list ends soon after its last occurrence.
        """
        yield LIST_KEY_COUNT
        excess = 0
        while len(spots := find_word_occurrences(self.spotter, self.state.view, word, CANDIDATE_COUNT)):
            for row, is_word in enumerate(self.gold.find_words(spots) == word):
                yield 1
                (actions.label_span if is_word else actions.reject)(self.state, get_span(spots, row), word)
                if (excess := max(excess + (-1 if is_word else 1), 0)) == MAX_REJECTION_EXCESS:
                    return


def get_span(table, row):
    return Span(table.recording[row], float(table.start[row]), float(table.end[row]))


def measure_curve(steps, gold, key_counts):
    """Return the right and wrong counts after each of `key_counts`. A step counts only once all its keys are paid."""
    curve, total = [], 0
    for key_count, list_spans in steps:
        total += key_count
        while total > key_counts[len(curve)]:
            curve.append(gold.count_tokens(list_spans()))
            if len(curve) == len(key_counts):
                return curve
    return curve + [gold.count_tokens(list_spans())] * (len(key_counts) - len(curve))


def print_curve(name, curve):
    print(f"| {name} |", *(f"{right:,} ({wrong:,}) |" for right, wrong in curve), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Run.open)
    parser.add_argument("words", type=read_intervals)
    parser.add_argument("--baseline", type=Run.open, help="a run that commit ffa3b20 made of the same audio")
    parser.add_argument("--keys", type=int, default=1000)
    arguments = parser.parse_args()
    gold = Gold(arguments.words)
    key_counts = [arguments.keys * (point + 1) // CURVE_POINT_COUNT for point in range(CURVE_POINT_COUNT)]
    print("| Right (wrong) tokens after keys |", *(f"{count:,} |" for count in key_counts))
    measure = partial(measure_curve, gold=gold, key_counts=key_counts)

    if arguments.baseline:
        terms = arguments.baseline.get_labelled_terms(None)
        orders = len, lambda term: term.confidence[0], lambda term: len(set(term.recording))
        curves = [measure(simulate_released_page(terms, order, gold)) for order in orders]
        print_curve("The page of ffa3b20", max(curves, key=lambda curve: curve[-1][0]))
    spotter = Spotter(arguments.run)
    for name, has_offers, has_candidates in [
        ("Typing alone", False, False),
        ("With offered terms", True, False),
        ("With offered terms and candidates", True, True),
    ]:
        print_curve(name, measure(WorkbenchSession(spotter, gold, has_offers, has_candidates).simulate()))


if __name__ == "__main__":
    main()
