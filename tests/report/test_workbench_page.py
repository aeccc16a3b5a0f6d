"""The page of `dpngram review`, in Chromium."""

from dataclasses import replace
from urllib.parse import urlsplit

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

from dpngram.asr.words import Words
from dpngram.labels.log import LabelLog
from dpngram.report import overview, term_table
from dpngram.review_server import candidates, text_tiers
from dpngram.review_server.launching import RedirectFile
from dpngram.storage.job_result import commit_result
from dpngram.terms.spellings import Spellings
from support.browsers import wait_for_value
from support.pages import replace_tables
from support.transcripts import add_transcripts


@pytest.fixture
def browser_name():
    return "chromium"


def list_labels(page):
    return [label for _, label, _ in page.list_terms()[:3]]


def load_view(page, run):
    """Return the run's labels as they are on disk when the page says that they are saved."""
    page.wait_for_text("#save-state", "Saved")
    return run.open_labels().view


def test_failed_save_is_shown_and_loses_nothing(start_workbench, page, run, monkeypatch, tmp_path):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setenv("HOME", str(tmp_path))
    page.open((redirect := RedirectFile(start_workbench(run).url)).path.as_uri())
    redirect.delete()
    with monkeypatch.context() as patch:
        patch.setattr(LabelLog, "append", raise_disk_full)
        page.enter_text("l", "first")
        page.wait_for_text("#problem", "Not saved: 1 change. [Errno 28] No space left")
        assert (page.get_text("#save-state"), list_labels(page)) == ("Not saved", ["first", "", ""])
        path = page.capture_download(lambda: page.click("#download-unsaved"), tmp_path / "labels.csv")
        assert run.terms(path).label[0] == "first" and not run.open_labels().view.label_by_term
        page.reload()
        page.wait_for_text("#problem", "Not saved: 1 change.")
    page.press("j")
    page.enter_text("l", "second")
    assert load_view(page, run).label_by_term == {0: "first", 1: "second"}
    assert not page.get_text("#problem")


def test_tabs_share_changes_and_a_superseded_label_is_restored(start_workbench, page, run):
    server = start_workbench(run)
    page.open(server.url)
    page.enter_text("l", "mine")
    load_view(page, run)
    with page.open_second_tab():
        assert list_labels(page) == ["mine", "", ""]
        page.enter_text("l", "theirs")
        load_view(page, run)
    wait_for_value(lambda: list_labels(page), ["theirs", "", ""])
    page.press("3")
    page.click("#log .restore")
    wait_for_value(lambda: run.open_labels().view.label_by_term, {0: "mine"})
    page.press("u")
    wait_for_value(lambda: run.open_labels().view.label_by_term, {0: "theirs"})


def test_edits_and_an_undo_reach_a_restarted_server_and_a_rerun_takes_no_typed_text(
    start_workbench, page, run
):
    server = start_workbench(run)
    page.open(server.url)
    page.enter_text("l", "first")
    page.wait_for_element("#gloss:enabled")
    page.enter_text("g", "undone")
    page.wait_for_text("#list .gloss", "undone")
    load_view(page, run)
    server.stop()
    page.press("u", "l", "pending", Keys.ENTER, "j", "l", "kept", Keys.ENTER)
    page.wait_for_text("#problem", "Not saved: 2 changes. The review server does not respond.")
    assert page.get_text("#label.draft") == "kept"  # its term's occurrences could not be loaded
    page.press("l", Keys.ESCAPE)
    page.open(start_workbench(run, urlsplit(server.url).port).url)
    view = load_view(page, run)
    assert (view.label_by_term, view.glosses) == ({0: "pending"}, {})

    page.press("j", "j", "l", "ty")
    page.wait_for_element("#cards .card")
    last_term = int(run.occurrences.term.max())
    renumbered = replace(run.occurrences, term=last_term - run.occurrences.term)
    commit_result(run := replace_tables(run, occurrences=renumbered[renumbered.term.argsort(kind="stable")]))
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")  # polls the server at once
    page.press("ped", Keys.ENTER)
    page.wait_for_element("#new-result[open]")
    page.press(Keys.ENTER, "h x", Keys.ESCAPE)
    page.wait_for_text("#term-name", f"Term {last_term - 2}")
    view = run.open_labels().view
    assert view.label_by_term == {last_term: "pending", last_term - 2: "typed"} and view.is_active.all()


def test_candidates_are_accepted_rejected_and_undone_with_one_key_each(start_workbench, page, run):
    occurrences = run.occurrences[run.occurrences.term < 3]
    is_split = (occurrences.term == 0) & (np.arange(len(occurrences)) % 2 == 1)
    occurrences = replace(occurrences, term=np.where(is_split, 3, occurrences.term))
    commit_result(
        run := replace_tables(run, occurrences=occurrences[np.argsort(occurrences.term, kind="stable")])
    )
    page.open(start_workbench(run).url)
    page.enter_text("l", "word")
    page.wait_for_text("#candidates .current .badge", "Term 3")
    page.press("y")
    page.wait_for_text("#members", "Separate #3")
    assert set(load_view(page, run).active.term) == {0, 1, 2}

    page.press("f")
    page.wait_for_text("#candidate-status", "candidates")
    page.press("y", "y", Keys.LEFT, "x", "y", "u")  # the second answer is changed
    view = load_view(page, run)
    assert (view.confirmed.label.tolist(), view.rejected.label.tolist()) == (["word"] * 2, ["word"])
    assert not len(view.struck)

    page.press(Keys.ESCAPE, "o")
    page.wait_for_text(".concordance .keyword", "word")
    page.click("#members button", 1)
    wait_for_value(lambda: [number for number, _, _ in page.list_terms()], [0, 1, 2, 3])


def test_timeline_labels_an_interval_and_moves_the_edges_of_a_term(start_workbench, page, run):
    page.open(start_workbench(run).url)
    before = run.terms()
    page.press("r")
    page.wait_for_text("#show-term", "Its term")
    page.press(",", ">", ">")
    ActionChains(page.driver).key_down(Keys.SHIFT).send_keys("e").key_up(Keys.SHIFT).perform()
    moved = load_view(page, run).active
    shifts = np.array([moved.start - before.start, moved.end - before.end]).round(3)
    assert {*map(tuple, shifts.T[before.term == 0])} == {(-0.02, 0.04)} and not shifts[
        :, before.term > 0
    ].any()

    played = page.capture_playback(lambda: page.drag("#sound", -60, 40))
    page.enter_text("l", "selected")
    ((name, start, end, _),) = load_view(page, run).confirmed.rows()
    assert name == before.recording[0] and len(played) == pytest.approx(16000 * (end - start), abs=1)
    page.wait_for_text("#tier-terms .confirmed", "selected")
    page.press("f")
    page.wait_for_element("#candidates .card")


def test_missing_audio_and_labels_whose_sound_has_gone_are_listed(start_workbench, page, run, tmp_path):
    path = tmp_path / "labels.csv"
    stamp = f"{run.open_labels().run_id}/{'1' * 16}/1/0/0/0"
    path.write_text(f"recording,start,end,label,stamp\nerased,1,2,orphan,{stamp}\n")
    commit_result(
        run := replace_tables(run, catalogue=replace(run.manifest, path=run.manifest.path + ".gone"))
    )
    page.open(start_workbench(run).url)
    page.wait_for_text(".unplayable .problem", "has moved or changed")
    page.load_labels(path)
    page.press("3")
    page.wait_for_text("#orphans", "orphanerased0:01.00")


def test_suggestion_hint_draft_and_typed_search_become_labels_only_when_accepted(
    start_workbench, page, run, monkeypatch, tmp_path
):
    rows, spellings = run.occurrences[run.occurrences.term == 0], np.array(["guess"], object)
    first, terms = rows[:1], run.terms()
    draft = Words(first.recording, first.start, first.end, spellings, [0.25])
    monkeypatch.setattr(term_table, "load_spellings", lambda _: Spellings(spellings, [0]))
    monkeypatch.setattr(text_tiers, "load_draft", lambda _: draft)
    monkeypatch.setattr(candidates, "find_typed_word", lambda *_: replace(draft, start=[4000], end=[4033]))
    misfit = {
        "recording": terms.recording[0],
        "start": terms.start[0],
        "end": terms.end[0],
        "text": "",
        "reason": "",
    }
    monkeypatch.setattr(overview, "summarize_model", lambda _: {"misfit_sentences": [misfit]})
    lines = (
        f"{name},{start},{end},,{'fish' if term == 0 else 'other'} w{chr(97 + index % 26)}{chr(97 + index // 26)}\n"
        for index, (term, name, start, end, *_) in enumerate(terms.rows())
    )
    (path := tmp_path / "sentences.csv").write_text(f"recording,start,end,text,translation\n{''.join(lines)}")
    commit_result(run := add_transcripts(run, path))

    page.open(start_workbench(run).url)
    assert (page.get_text("#list .suggestion"), page.get_text("#label"), list_labels(page)[0]) == (
        "guess?",
        "",
        "",
    )
    page.press("t")
    page.wait_for_text("#gloss-hints .hint:enabled", "fish")
    page.click("#gloss-hints .hint")
    view = load_view(page, run)
    assert (view.label_by_term, view.glosses) == ({0: "guess"}, {"guess": "fish"})

    page.press("4")
    page.wait_for_text("#corpus", "Sentences that do not fit their sound (1)")
    page.click("#corpus .show-sentence")
    page.wait_for_text("#interval-times", f"{terms.start[0] % 60:05.2f}–")
    page.press("1", "r")
    page.wait_for_text("#show-term", "Its term")
    page.wait_for_element("#tier-words .draft[title='guess: draft, confidence 25%']")
    page.press("d")
    assert page.get_text("#sentence") == "guess"
    page.enter_text(Keys.TAB, "trout")
    sentences = load_view(page, run).sentences
    assert (sentences.text.tolist(), sentences.translation.tolist()) == ([""], ["trout"])
    page.press("d", Keys.END, "ed", Keys.ENTER)
    assert load_view(page, run).sentences.text.tolist() == ["guessed"]
    page.wait_for_text("#tier-sentences .transcribed", "guessed")
    assert not page.list_texts("#tier-words .draft")

    page.enter_text("w", "typed")
    page.wait_for_element("#candidates .current")
    page.press("y")
    assert (terms.recording[0], 40, 40.33, "typed") in load_view(page, run).confirmed.rows()
