"""Labels files: the released format, stale and corrected rows, word lists, and the static page's file."""

import errno
import time

import pytest

from dpngram.errors import DpngramError
from dpngram.labels import actions
from dpngram.labels.history import list_conflicts
from dpngram.labels.rows import format_audio_fields, format_stamp
from dpngram.labels.saving import write_labels
from dpngram.labels.sources import add_labels
from dpngram.storage.store import Store
from support.labels import get_span, import_rows, list_words, open_state

PAGE_HEADER = "recording,start,end,label,scope,gloss,note,stamp"
LIST_HEADER = f"{PAGE_HEADER},term,count,status"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "labels.csv"


def build_rows(*labels):
    return [("market", start, start + 1, label) for start, label in labels]


def build_page_row(state, start, label, scope="", gloss="", age=0):
    [audio] = format_audio_fields(state.recordings[state.recordings.name == "market"])
    now = time.time_ns() // 1000 + 1000 - age * 10**6
    stamp = format_stamp(state.run_id, audio, now, start, start + 1, label, gloss)
    time.sleep(0.003)  # a stamp has milliseconds
    return ["market", start, start + 1, label, scope, gloss, "", stamp]


def build_list_row(state, start, label, gloss=""):
    [audio] = format_audio_fields(state.recordings[state.recordings.name == "market"])
    stamp = format_stamp(state.run_id, audio, state.latest_time, start, start + 1, label, gloss)
    return ["market", start, start + 1, label, "", gloss, "", stamp, 0, 2, "inferred" * bool(label)]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([(1, "dog"), (3, "dog"), (5, "cat")], {"dog": ["1", "3"], 1: [7, 9], 2: [11, 3.1], "cat": ["5"]}),
        ([(1, "dog"), (5, "cat")], {"cat": [3, "5"], 1: [7, 9], 2: [11, 3.1], "dog": ["1"]}),
        ([(11, "dog"), (5, "dog")], {"dog": [1, 3, "5", "11"], 1: [7, 9]}),
        ([(1, "dog"), (1, "[strike]")], {0: [3, 5], 1: [7, 9], 2: [11, 3.1]}),
        ([(7, "[Hide]"), (11, "[hide]")], {0: [1, 3, 5]}),
        ([(1, "dog"), (3, "dog"), (5, "[hide]")], {"dog": ["1", "3", 5], 1: [7, 9], 2: [11, 3.1]}),
    ],
)
def test_a_released_file_names_joins_strikes_and_hides(state, path, labels, expected):
    assert import_rows(state, path, build_rows(*labels)) == len(labels)
    assert list_words(state) == expected
    assert import_rows(state, path, build_rows(*labels)) == 0


def test_labels_apply_to_a_run_with_no_terms(run, path):
    import_rows(state := open_state(run, []), path, build_rows((1, "dog"), (3, "[hide]"), (5, "[strike]")))
    assert list_words(state) == {"dog": ["1"]}


def test_a_file_that_was_read_before_does_not_undo_newer_work(state, path, tmp_path):
    rows = build_rows((7, "dog"), (1, "[strike]"))
    import_rows(state, path, rows)
    actions.label_term(state, 1, "cat")
    actions.strike(state, get_span(1), False)
    expected = list_words(state)
    assert import_rows(state, path, rows) == import_rows(state, tmp_path / "copy.csv", rows) == 0
    assert list_words(state) == expected


def test_an_older_file_does_not_outvote_newer_work(state, path):
    actions.label_term(state, 0, "cat", [get_span(1)])
    import_rows(state, path, build_rows((1, "dog"), (3, "dog"), (7, "cow")), age=3600)
    assert list_words(state) == {"cat": ["1", 5], "cow": ["7", 9], 2: [11, 3.1], "dog": ["3"]}
    assert set(list_conflicts(state).text) == {"dog"}


def test_a_corrected_row_counts_also_when_it_is_changed_back(state, path):
    import_rows(state, path, build_rows((7, "dog"), (1, "cow")))
    actions.label_term(state, 0, "ox")
    for word in ("cat", "dog", "[hide]", "dog", "[strike]", "dog"):
        assert import_rows(state, path, build_rows((7, word), (1, "cow"))) == 1
        expected = {"[hide]": {}, "[strike]": {1: [9]}}.get(word, {word: ["7", 9]})
        assert list_words(state) == {"ox": ["1", 3, 5], 2: [11, 3.1]} | expected


@pytest.mark.parametrize("start", [1, 1.1])
@pytest.mark.parametrize(
    "replace_label",
    [
        lambda state: actions.label_term(state, 0, "cat"),
        lambda state: actions.label_term(state, 0, ""),
        lambda state: actions.respell(state, "dog", "hound"),
        lambda state: actions.strike(state, get_span(1)),
        lambda state: actions.reject(state, get_span(1), "dog"),
    ],
)
def test_a_fresh_copy_of_an_unread_file_does_not_undo_newer_work(state, path, caplog, replace_label, start):
    caplog.set_level("WARNING", "dpngram")
    actions.label_term(state, 0, "dog")
    replace_label(state)
    expected = list_words(state)
    assert import_rows(state, path, build_rows((start, "dog"))) == 0
    assert list_words(state) == expected and "a value that newer work has replaced" in caplog.text


def test_a_row_with_a_former_label_of_its_term_only_confirms_its_span(run, path):
    state = open_state(run, [[(start, start + 1) for start in range(1, 15, 2)]])
    actions.label_term(state, 0, "dog")
    actions.label_term(state, 0, "cat")
    import_rows(state, path, build_rows((13, "dog")))
    assert list_words(state) == {"cat": [1, 3, 5, 7, 9, 11], "dog": ["13"]}


def test_a_row_confirms_a_span_that_was_only_inferred(state, path):
    actions.label_term(state, 0, "dog")
    import_rows(state, path, build_rows((1, "dog")))
    assert list_words(state)["dog"] == ["1", 3, 5]


@pytest.mark.parametrize("is_relabelled", [False, True])
def test_an_older_copy_at_the_same_path_does_not_undo_newer_work(state, path, is_relabelled):
    import_rows(state, path, build_rows((7, "dog")))
    import_rows(state, path, build_rows((7, "cat"), *[(1, "cow")] * (not is_relabelled)))
    if is_relabelled:
        actions.label_term(state, 1, "ox")
    expected = list_words(state)
    assert import_rows(state, path, build_rows((7, "dog"))) == 0
    assert list_words(state) == expected


@pytest.mark.parametrize("exported", ["dog", ""])
def test_a_cell_of_a_word_list_can_be_changed_emptied_and_changed_back(state, path, exported):
    actions.label_term(state, 1, exported)
    row = build_list_row(state, 7, exported)
    for word in ("cat", exported, "", "cow", exported, exported):
        row[3] = word
        import_rows(state, path, [row], LIST_HEADER)
        assert state.view.label_by_term == ({1: word} if word else {})


def test_a_word_list_of_another_copy_of_the_run_brings_its_labels(state, run, path):
    state.is_persistent = False
    actions.label_term(state, 1, "dog")
    rows = [build_list_row(state, 7, "dog", "chien"), build_list_row(state, 1, "")]
    import_rows(other := open_state(run), path, rows, LIST_HEADER)
    assert (list_words(other)["dog"], other.view.glosses) == ([7, 9], {"dog": "chien"})


def test_an_unchanged_gloss_of_a_corrected_word_does_not_undo_a_newer_one(state, path):
    actions.label_term(state, 1, "dgo")
    actions.describe_word(state, "dgo", "chat")
    row = build_list_row(state, 7, "dgo", "chat")
    actions.describe_word(state, "dgo", "chien")
    row[3] = "dog"
    import_rows(state, path, [row], LIST_HEADER)
    assert state.view.glosses["dog"] == "chien"


@pytest.mark.parametrize("column", ["gloss", "term", "count", "status"])
def test_deleting_a_column_of_a_word_list_changes_nothing(state, path, column):
    actions.label_term(state, 1, "dog")
    actions.describe_word(state, "dog", "chien")
    cells = dict(zip(LIST_HEADER.split(","), build_list_row(state, 7, "dog", "chien"), strict=True))
    del cells[column]
    assert import_rows(state, path, [cells.values()], ",".join(cells)) == 0
    assert (list_words(state)["dog"], state.view.glosses) == ([7, 9], {"dog": "chien"})


def test_a_word_list_relabels_its_word_after_reclustering(state, run, path):
    actions.label_term(state, 0, "dgo")
    actions.label_term(state, 1, "cat")
    row = build_list_row(state, 1, "dgo")
    row[3] = "dog"
    state = open_state(run, [[(3, 4), (5, 6)], [(7, 8), (9, 10), (1, 2)]])
    import_rows(state, path, [row], LIST_HEADER)
    assert list_words(state) == {"dog": [3, 5, "1"], "cat": [7, 9]}


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["school", 2, 3], "the stamp of a row of market"), (["market", 900, 901], "past the end")],
)
def test_a_stamp_does_not_hide_a_changed_recording_or_time(state, path, cells, message):
    with pytest.raises(DpngramError, match=message):
        import_rows(state, path, [cells + build_page_row(state, 1, "dog")[3:]], PAGE_HEADER)


def test_one_row_of_a_word_list_relabels_its_term_and_gives_its_gloss(state, path, caplog):
    caplog.set_level("WARNING", "dpngram")
    header = "term,label,count,recording,start,end,gloss,note"
    actions.label_term(state, 0, "dgo", [get_span(5)])
    rows = [(0, "dog", 3, "market", 1, 2, "=chien", "n."), (1, "", 2, "market", 7, 8, "chat", "")]
    import_rows(state, path, rows, header)
    assert list_words(state)["dog"] == ["1", 3, "5"]
    assert (state.view.glosses, state.view.notes) == ({"dog": "=chien"}, {"dog": "n."})
    assert "line 3: a gloss or a note needs a label" in caplog.text

    actions.respell(state, "dog", "hound")
    import_rows(state, path, [(0, "dog", 3, "market", 1, 2, "cabot", "n.")], header)
    assert (state.view.label_by_term, state.view.glosses) == ({0: "hound"}, {"hound": "cabot"})


def test_the_stamp_of_a_word_list_tells_stale_cells_from_corrected_ones(state, path):
    actions.label_term(state, 1, "cat")
    actions.label_term(state, 1, "dog")
    row = build_list_row(state, 7, "dog")
    assert import_rows(state, path, [row], LIST_HEADER) == 0
    row[3] = "cat"
    import_rows(state, path, [row], LIST_HEADER)
    assert state.view.label_by_term == {1: "cat"}


def test_a_word_that_discovery_missed_is_relabelled_without_the_term_under_it(state, path):
    actions.label_term(state, 0, "dog")
    for start in (1, 20):
        actions.label_span(state, get_span(start), "cat")
    import_rows(state, path, [("market", 1, 2, "cow", 3, 2)], "recording,start,end,label,term,count")
    assert list_words(state) == {"dog": [3, 5], 1: [7, 9], 2: [11, 3.1], "cow": ["1", "20"]}


@pytest.mark.parametrize(("confirmed", "expected"), [([], "cat"), ([1, 3], "dog")])
def test_a_new_row_outvotes_an_earlier_label_but_not_its_confirmed_spans(state, path, confirmed, expected):
    actions.label_term(state, 0, "dog", map(get_span, confirmed))
    import_rows(state, path, build_rows((5, "cat")))
    assert state.view.label_by_term[0] == expected and "5" in list_words(state)["cat"]


def test_unchanged_inferred_rows_do_not_become_confirmed(state, path):
    actions.label_term(state, 0, "dog")
    rows = [(*row, "inferred") for row in build_rows((1, "dog"), (3, "dog"), (5, "cat"))]
    assert import_rows(state, path, rows, "recording,start,end,label,status") == 1
    assert (list_words(state)["dog"], list_words(state)["cat"]) == ([1, 3], ["5"])


def test_the_rows_of_a_page_count_from_their_own_times(state, path):
    rows = [
        build_page_row(state, 7, "stale", age=60),
        build_page_row(state, 1, "dgo", age=50),
        build_page_row(state, 3, "dog", "term", "chien", age=40),
        build_page_row(state, 3, "[strike]", age=30),
        build_page_row(state, 11, "[hide]", age=20),
    ]
    actions.label_term(state, 1, "cat", [get_span(7)])
    import_rows(state, path, rows, PAGE_HEADER)
    assert (list_words(state), state.view.glosses) == ({"dog": ["1", 5], "cat": ["7", 9]}, {"dog": "chien"})
    assert import_rows(state, path, rows, PAGE_HEADER) == 0

    rows[0][3] = "corrected"
    rows += [build_page_row(state, 11, "[unhide]"), build_page_row(state, 5, "[clear]")]
    import_rows(state, path, rows, PAGE_HEADER)
    assert list_words(state) == {0: [1, 5], "corrected": ["7", 9], 2: [11, 3.1]}


def test_a_saved_file_gives_another_run_the_same_labels(state, finished_run, path):
    actions.label_term(state, 0, "=dog", [get_span(1)])
    actions.describe_word(state, "=dog", "chien")
    actions.label_span(state, get_span(11), "cat")
    actions.strike(state, get_span(5))
    actions.hide(state, 1)
    with path.open("w", encoding="utf-8") as stream:
        write_labels(stream, state)
    assert add_labels(state, path) == 0
    other = open_state(finished_run)
    other.is_persistent = False
    add_labels(other, path)
    assert (list_words(other), other.view.glosses) == (list_words(state), state.view.glosses)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("Market", 0, 1, "x"), "named 'Market'; is it 'market'"),
        (("excerpt", 1, 2, "x"), "if it was skipped, remove its labels"),
        (("market", 1500, 1900, "x"), "past the end"),
        (("market", 0, 1e30, "x"), "past the end"),
    ],
)
def test_a_file_with_a_row_outside_every_recording_adds_nothing(state, path, row, message):
    with pytest.raises(DpngramError, match=message):
        import_rows(state, path, [("market", 1, 2, "dog"), row])
    assert not state.log.list_changes()


def test_a_file_applies_to_a_read_only_run(state, path, monkeypatch, caplog):
    caplog.set_level("WARNING", "dpngram")

    def reject_write(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Store, "write_files", reject_write)
    import_rows(state, path, build_rows((7, "dog")))
    assert list_words(state)["dog"] == ["7", 9] and "apply only to this command" in caplog.text


def test_terms_applies_a_file_without_storing_it(run, path):
    path.write_text("recording,start,end,label,gloss\nmarket,0.01,0.05,dog,chien\n")
    terms = run.terms(path)
    assert [row[6:] for row in terms[terms.label != ""].rows()] == [("dog", "confirmed", "", "chien")]
    assert set(run.terms().label) == {""}
    run.add_labels(path)
    assert list(run.terms().rows()) == list(terms.rows())
