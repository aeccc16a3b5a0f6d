"""What the static page and the workbench have in common.

To save time, Chromium has the static page here, and Firefox the workbench. Their own tests use the other browser.
"""

import json
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from selenium.webdriver import Keys

from dpngram import Run
from dpngram.labels import actions
from dpngram.recordings.decoding.audio import read_spans
from dpngram.storage.job_result import commit_result
from support.browsers import wait_for_value, wait_until
from support.pages import MARKUP_INJECTION, replace_tables, write_test_report

HAS_PIXELS_SCRIPT = """const canvas = document.querySelector('#cards canvas');
return canvas?.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean)"""


class PageSession:
    """Opens a run as one `kind` of page, and brings the page's changes into the run."""

    def __init__(self, kind, page, start_workbench, directory):
        self.kind, self.page, self.start_workbench, self.directory = kind, page, start_workbench, directory

    def open(self, run):
        self.run = run
        commit_result(run)
        if self.kind == "static":
            self.page.open(write_test_report(run, self.directory / "run").as_uri())
        else:
            self.page.open(self.start_workbench(run).url)
        return self.page

    def store_changes(self):
        """Return the run's terms once it has the page's changes."""
        if self.kind == "static":
            self.run.add_labels(
                self.page.capture_download(lambda: self.page.press("s"), self.directory / "a.csv")
            )
        else:
            self.page.wait_for_text("#save-state", "Saved")
        return Run.open(self.run).terms()


@pytest.fixture
def session(start_workbench, page, tmp_path):
    kind = "workbench" if page.driver.name == "firefox" else "static"
    return PageSession(kind, page, start_workbench, tmp_path)


def list_numbers(page):
    return [number for number, _, _ in page.list_terms()]


def test_playback_is_exact_and_play_all_stops(session, run):
    page = session.open(run)
    assert "Each term is probably one word" in page.get_text("#introduction")
    wait_until(lambda: page.evaluate(HAS_PIXELS_SCRIPT))
    _, name, start, end, *_ = next(iter(run.terms().rows()))
    path = run.recordings.path[run.recordings.name == name][0]
    spans = [(start, end), (max(0, start - 0.75), end + 0.75)]
    for key, expected in zip([" ", "c"], read_spans(path, spans), strict=True):
        played = page.capture_playback(lambda key=key: page.press(key))
        assert abs(len(played) - len(expected)) < 200
        assert np.corrcoef(played[: len(expected)], expected[: len(played)])[0, 1] > 0.85
    page.press("a")
    assert page.get_text("#play-all span") == "Stop"
    page.press("a")
    assert page.get_text("#play-all span") == "Play all"


def test_each_key_and_click_acts_once_on_the_current_term(session, run):
    page, before = session.open(run), run.terms()
    page.select_option("#filter", "unlabelled")
    page.enter_text("l", "ŋgɔ́mà")
    page.press("x")  # under Unlabelled, the labelled term stays current
    page.wait_for_text("#cards .struck .badge", "Struck out")
    assert page.list_terms()[0][:2] == (0, "ŋgɔ́mà")

    page.press("j", "l", "ŋgɔ́mà")  # not entered, so it joins nothing
    assert "joins this term with term 0" in page.get_text("#label-hint")
    page.click("#term-name")
    page.press("j")
    assert list_numbers(page)[:2] == [1, 2]

    page.enter_text("l", "hidden")
    page.double_click("#hide")
    page.wait_for_text("#term-name", "Term 3")
    page.wait_for_element("#cards .strike")
    page.double_click("#cards .strike")
    page.wait_for_element("#cards .struck")
    page.select_option("#filter", "hidden")
    wait_for_value(lambda: [row[:2] for row in page.list_terms()], [(2, "hidden")])
    page.press("h")

    after = session.store_changes()
    assert dict(zip(after.term[after.label != ""], after.label[after.label != ""], strict=True)) == {
        0: "ŋgɔ́mà",
        2: "hidden",
    }
    assert (np.bincount(before.term) - np.bincount(after.term))[:5].tolist() == [1, 0, 0, 1, 0]


def test_striking_an_occurrence_of_a_joined_term_leaves_no_twin(session, run):
    occurrences = run.occurrences[run.occurrences.term < 2]
    twin = replace(occurrences[:1], term=[1], start=occurrences.start[:1] + 2)
    run = replace_tables(run, occurrences=occurrences.concatenate([occurrences, twin]))
    for term in (0, 1):
        actions.label_term(run.open_labels(), term, "same")
    page, before = session.open(run), run.terms()
    page.press("x")
    after = session.store_changes()
    is_near = (after.recording == before.recording[0]) & (abs(after.start - before.start[0]) < 0.05)
    assert (len(after), is_near.sum(), set(after.label)) == (len(before) - 1, 0, {"same"})


def test_input_method_keeps_its_keys_and_controls_do_not_keep_the_keyboard(session, run):
    page = session.open(run)
    page.press("l", "ka")
    page.evaluate(
        "for (const key of arguments[0]) label.dispatchEvent(new KeyboardEvent('keydown', {...key, bubbles: true}))",
        [
            {"key": "Dead"},
            {"key": "Enter", "isComposing": True},
            {"key": "Escape", "isComposing": True},
            {"key": "Enter", "keyCode": 229},
        ],
    )
    assert (page.list_terms()[0][1], page.evaluate("return document.activeElement.id")) == ("", "label")
    page.press("\u0301")
    assert page.get_text("#label") == "ka\u0301"
    page.press(Keys.ESCAPE)

    page.click("#sort")
    page.click("#sort [value=size]")
    sizes = [size for _, _, size in page.list_terms()]
    assert sizes == sorted(sizes, reverse=True) != sizes[::-1]
    page.press(Keys.DOWN)
    assert page.get_text("#term-name") == f"Term {list_numbers(page)[1]}"
    assert page.evaluate("return document.querySelector('#sort').value") == "size"
    page.click("#show-keys")
    page.press(Keys.ESCAPE)
    assert len(page.capture_playback(lambda: page.press(" "))) and not page.get_text("dialog")


def test_names_and_labels_are_whole_text_and_one_recording_can_be_singled_out(session, run):
    prefix = MARKUP_INJECTION + "_long" * 20
    names = np.array([f"{prefix}{10**row}" for row in range(len(run.manifest))], object)
    run = replace_tables(run, catalogue=replace(run.manifest, name=names))
    page, terms, word = session.open(run), run.terms(), f"שָׁלוֹם{MARKUP_INJECTION}"
    page.wait_for_text(".caption .name", terms.recording[0])
    is_cut_off = (
        "return [...document.querySelectorAll('#term .name')].some((n) => n.scrollWidth > n.clientWidth + 1)"
    )
    assert not page.evaluate(is_cut_off)
    page.enter_text("l", word)
    page.wait_for_element("#gloss:enabled")
    page.press("g", "=Gloss", Keys.TAB, "<b>note", Keys.ENTER)
    labelled = session.store_changes()[:1]
    assert (labelled.label[0], labelled.gloss[0]) == (unicodedata.normalize("NFC", word), "=Gloss")
    assert [*run.open_labels().view.notes.values()] == ["<b>note"]

    for search, count in [
        (names[0], len(set(terms.term[terms.recording == names[0]]))),
        ("gloss", 1),
        ("#3", 1),
    ]:
        page.evaluate("search.value = arguments[0]; search.oninput()", search)
        page.wait_for_text("#term-count", f"{count} term")
    assert not page.evaluate("return document.querySelector('img, #term b')")


def test_run_without_terms_lists_its_recordings_without_speech(session, run):
    summary_path = session.directory / "run/run.json"
    summary_path.write_text(json.dumps(run.summary | {"no_speech": [MARKUP_INJECTION]}))
    page = session.open(replace_tables(run, occurrences=run.occurrences[:0]))
    page.wait_for_text("#corpus", "No repeated terms")
    assert f"Recordings with no speech (1)Name{MARKUP_INJECTION}" in page.get_text("#corpus")
    page.press("1", "j", " ", "x", "h")
    assert "No repeated terms" in page.get_text("#empty-message")
