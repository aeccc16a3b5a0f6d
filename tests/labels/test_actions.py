"""What each action means, also after the terms are clustered differently."""

import math

import pytest

from dpngram.errors import DpngramError
from dpngram.labels import actions
from dpngram.labels.edits import Span
from dpngram.labels.history import list_history
from dpngram.labels.state import load_sentences
from dpngram.terms.occurrences import Occurrences
from support.labels import get_span, list_words, open_state

UNLABELLED = {0: [1, 3, 5], 1: [7, 9], 2: [11, 3.1]}


def test_only_the_span_that_was_heard_is_confirmed(state):
    actions.label_term(state, 0, " ngɔ\u0301ma\u0300 ", [get_span(3)])
    assert list_words(state) == {"ngɔ́mà": [1, "3", 5], 1: [7, 9], 2: [11, 3.1]}


def test_a_labelled_span_is_an_occurrence_although_discovery_missed_it(state):
    actions.label_term(state, 1, "dog")
    actions.label_span(state, get_span(20), "dog")
    actions.label_span(state, get_span(22), "cat")
    assert list_words(state) == {0: [1, 3, 5], "dog": [7, 9, "20"], 2: [11, 3.1], "cat": ["22"]}
    assert state.view.term_by_label["cat"] > 2


def test_a_labelled_span_leaves_its_term_and_does_not_name_it(state):
    actions.label_term(state, 1, "dog")
    actions.label_span(state, get_span(7), "cat")
    actions.label_span(state, get_span(5), "cat")
    assert list_words(state) == {0: [1, 3], "dog": [9], 2: [11, 3.1], "cat": ["5", "7"]}


def test_a_word_that_most_occurrences_are_confirmed_as_names_their_term(state):
    for start in (1, 5):
        actions.label_span(state, get_span(start), "cat")
    assert list_words(state)["cat"] == ["1", 3, "5"]
    actions.separate(state, 0)
    assert (list_words(state)["cat"], list_words(state)[0]) == (["1", "5"], [3])


def test_reclustering_keeps_facts_and_strikes(run, state):
    actions.label_term(state, 0, "dog")
    actions.label_span(state, get_span(7), "cat")
    actions.strike(state, get_span(9))
    actions.reject(state, get_span(11), "dog")
    reclustered = open_state(run, [[(1, 2.1), (7.1, 8), (9.1, 10), (11, 12), (30, 31)], [(9, 9.9), (14, 15)]])
    assert list_words(reclustered) == {"dog": [1, 30], 1: [14], "cat": ["7"]}


def test_a_struck_exemplar_does_not_name_the_term_that_it_joins_later(run, state):
    actions.label_term(state, 0, "dog")
    actions.strike(state, get_span(1))
    assert list_words(open_state(run, [[(3, 4), (5, 6)], [(1, 2), (7, 8)]])) == {"dog": [3, 5], 1: [7]}


def test_relabelling_and_clearing_are_not_outvoted(state):
    actions.label_term(state, 1, "dgo", [get_span(7)])
    actions.describe_word(state, "dgo", "chien")
    actions.label_term(state, 1, "dog")
    assert (list_words(state)["dog"], state.view.glosses["dog"]) == (["7", 9], "chien")
    actions.label_term(state, 1, "")
    assert list_words(state) == UNLABELLED


def test_overlapping_terms_keep_their_own_labels(run):
    state = open_state(run, [[(1, 2), (3, 4)], [(1, 2.5), (3, 4.5)], [(1, 2), (8, 9)]])
    for term, word in enumerate(["dog", "dog food", "cat"]):
        actions.label_term(state, term, word)
    assert state.view.label_by_term == {0: "dog", 1: "dog food", 2: "cat"}


@pytest.mark.parametrize("word", ["dog", 0])
def test_striking_an_occurrence_of_joined_terms_strikes_its_twin(state, word):
    if word:
        actions.label_term(state, 0, word)
    actions.join(state, [2, 0])
    assert list_words(state) == {word: [1, 3, 5, 11], 1: [7, 9]}
    actions.strike(state, get_span(3))
    assert list_words(state)[word] == [1, 5, 11]
    actions.strike(state, get_span(3), False)
    actions.separate(state, 2)
    assert list_words(state) == {word: [1, 3, 5], 1: [7, 9], 2: [11, 3.1]}


def test_a_strike_spares_the_overlapping_occurrence_of_another_term(state):
    actions.label_span(state, get_span(3), "dog")
    actions.strike(state, get_span(3.1, 4))
    assert list_words(state) == {0: [1, 5], 1: [7, 9], 2: [11], "dog": ["3"]}


def test_striking_and_hiding_erase_no_label(state):
    actions.label_term(state, 1, "dog", [get_span(7)])
    labelled = list_words(state)
    for start in (7, 9):
        actions.strike(state, get_span(start))
    assert "dog" not in list_words(state) and state.view.label_by_term == {1: "dog"}
    for start in (9, 7):
        actions.strike(state, get_span(start), False)
    assert list_words(state) == labelled
    for term in (0, 1):
        actions.hide(state, term)
    assert list_words(state) == {2: [11, 3.1]} and state.view.label_by_term == {1: "dog"}
    for term in (0, 1):
        actions.hide(state, term, False)
    assert list_words(state) == labelled


def test_a_label_outlasts_strikes_on_all_of_its_exemplars(run):
    state = open_state(run, [[(start, start + 1) for start in range(1, 9)]])
    actions.label_term(state, 0, "dog")
    for start in range(1, 8):
        actions.strike(state, get_span(start))
    assert list_words(state) == {"dog": [8]}


def test_a_rejection_holds_for_one_word_until_it_is_accepted(state):
    actions.label_term(state, 1, "dog")
    for word in ("dog", "cat"):
        actions.reject(state, get_span(7), word)
    assert list_words(state)["dog"] == [9] and sorted(state.view.rejected.label) == ["cat", "dog"]
    actions.label_span(state, get_span(7), "dog")
    assert list_words(state)["dog"] == ["7", 9] and list(state.view.rejected.label) == ["cat"]


def test_edges_move_for_one_occurrence_or_for_its_term(run, state):
    actions.label_term(state, 0, "dog", [get_span(1), get_span(3)])
    actions.move_edges(state, get_span(1), 1.7, 2)
    assert list_words(state)["dog"] == ["1.7", "3", 5]
    change = actions.move_edges(state, get_span(5), 4.9, 6.2, whole_term=True)
    assert list_words(state)["dog"] == ["1.7", "2.9", 4.9]
    assert state.view.active.end[:3].tolist() == [2, 4.2, 6.2]
    # The edges that the person chose hold, and are not shifted again.
    assert list_words(open_state(run, [[(2.9, 4.2), (4.9, 6.2), (20, 21)]]))["dog"] == ["2.9", 4.9, 20, "1.7"]
    actions.undo(state, change)
    assert list_words(state)["dog"] == ["1.7", "3", 5]


def test_respelling_takes_spans_and_properties_along(state):
    actions.label_term(state, 1, "dgo", [get_span(7)])
    actions.describe_word(state, "dgo", "chien", "a note")
    actions.respell(state, "dgo", "dog")
    actions.label_span(state, get_span(20), "dgo")
    change = actions.respell(state, "dog", "hound")
    assert (list_words(state)["hound"], list_words(state)["dgo"]) == (["7", 9], ["20"])
    assert (state.view.glosses, state.view.notes) == ({"hound": "chien"}, {"hound": "a note"})
    actions.undo(state, change)
    assert state.view.glosses == {"dog": "chien"}


def test_undo_and_redo_are_new_changes(state):
    first = actions.label_term(state, 1, "dog")
    undone = actions.undo(state, actions.label_term(state, 1, "cat"))
    assert state.view.label_by_term == {1: "dog"}
    actions.undo(state, undone)
    actions.undo(state, first)
    assert state.view.label_by_term == {1: "cat"} and len(state.log.list_changes()) == 5


def test_a_superseded_label_is_listed_and_restored(state):
    for word in ("dog", "cat"):
        actions.label_span(state, get_span(20), word)
    history = list_history(state, get_span(20.1))
    assert [*zip(history.text, history.state, strict=True)] == [("cat", "current"), ("dog", "superseded")]
    actions.restore(state, history.id[1])
    assert list(state.view.confirmed.label) == ["dog"]


def test_the_latest_correction_of_a_sentence_counts(run, state):
    actions.correct_sentence(state, get_span(1, 4), "first")
    actions.correct_sentence(state, get_span(1, 4.2), "second", "deuxième")
    actions.correct_sentence(state, get_span(6, 9), "withdrawn")
    actions.correct_sentence(state, get_span(6, 9), "")
    assert [row[:5] for row in load_sentences(run).rows()] == [("market", 1, 4.2, "second", "deuxième")]


@pytest.mark.parametrize(
    ("action", "arguments", "message"),
    [
        (actions.label_span, (Span("markets", 1, 2), "a"), "no recording named 'markets'"),
        (actions.label_span, (get_span(2, 1), "a"), "invalid span"),
        (actions.label_span, (get_span(900), "a"), "invalid span"),
        (actions.label_span, (get_span(math.nan), "a"), "invalid span"),
        (actions.label_span, (get_span(1), "[Strike]"), "reserved"),
        (actions.label_span, (get_span(1), "\ud800"), "not valid Unicode"),
        (actions.label_span, (get_span(1), "a" * 10_001), "the limit is 10,000"),
        (actions.label_term, (99, "a"), "no term 99"),
        (actions.join, ([1, 1],), "at least two terms"),
        (actions.move_edges, (get_span(20), 20, 22), "no occurrence"),
        (actions.respell, ("a", " "), "empty"),
        (actions.undo, ("0" * 16,), "no change"),
    ],
)
def test_invalid_input_stores_nothing(state, action, arguments, message):
    with pytest.raises(DpngramError, match=message):
        action(state, *arguments)
    assert not state.log.list_changes()


def test_a_transcription_follows_moved_struck_and_confirmed_occurrences(run, state):
    actions.label_term(state, 0, "dog")
    actions.move_edges(state, get_span(1), 1.8, 2)
    actions.strike(state, get_span(5))
    actions.label_span(state, get_span(20), "dog")
    [audio] = run.recordings.id[run.recordings.name == "market"]
    rows = [(0, 100), (0, 500), (1, 700), (-1, 2000), (-1, 2200)]
    intervals = Occurrences.from_rows((term, audio, start, start + 100, 1, 1) for term, start in rows)
    assert state.view.label_transcription(intervals, run.recordings).term.tolist() == [0, -1, 1, 0, -1]
