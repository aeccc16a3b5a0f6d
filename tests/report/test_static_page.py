"""report.html, opened from disk in Firefox."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import Keys

from dpngram.arrays.hashing import compute_digest
from dpngram.labels.log import IDENTITY_GROUP
from support.browsers import wait_for_value
from support.pages import add_random_terms, replace_tables, write_test_report


@pytest.fixture
def browser_name():
    return "firefox"


def open_report(page, run, **options):
    page.open(write_test_report(run, Path(run.path), **options).as_uri())


def list_labels(page):
    return [label for _, label, _ in page.list_terms()[:3]]


def download_labels(page, path):
    return page.capture_download(lambda: page.press("s"), path)


def test_changes_survive_a_reload_and_a_corrected_file_overrides_them(page, run, tmp_path):
    open_report(page, run)
    page.enter_text("l", "old")
    page.press("j", "h", "u")
    page.enter_text("l", "=1+1")
    page.reload()
    assert list_labels(page) == ["old", "=1+1", ""]
    assert page.get_text("#save-state") == "2 changes only in this browser"

    path = download_labels(page, tmp_path / "labels.csv")
    assert "saved" not in page.get_text("header").lower() + page.get_text("#message").lower()
    assert '"\'=1+1"' in path.read_text("utf-8")
    page.press("j", "j")
    page.enter_text("l", "later")
    path.write_text(path.read_text("utf-8").replace('"old"', "new"), "utf-8")
    run.add_labels(path)
    open_report(page, run)
    assert list_labels(page) == ["new", "=1+1", "later"]
    assert page.get_text("#save-state") == "1 change only in this browser"

    run.add_labels(download_labels(page, tmp_path / "again.csv"))
    assert run.open_labels().view.label_by_term == {0: "new", 1: "=1+1", 2: "later"}


def test_labels_file_loads_into_its_own_run_and_into_no_other(page, run, tmp_path):
    open_report(page, run)
    page.enter_text("l", 'a,"b"')
    page.wait_for_element("#gloss:enabled")
    path = download_labels(page, tmp_path / "labels.csv")
    original_id = run.open_labels().run_id

    run.store.write_attributes(IDENTITY_GROUP, {"run": "0" * 16})  # a second run at the same path
    open_report(page, run)
    page.load_labels(path)
    page.wait_for_text("#message", "from another run")
    assert list_labels(page) == ["", "", ""]

    page.evaluate("localStorage.clear()")
    run.store.write_attributes(IDENTITY_GROUP, {"run": original_id})
    open_report(page, run)
    page.load_labels(path)
    wait_for_value(lambda: list_labels(page), ['a,"b"', "", ""])
    page.load_labels(path)
    page.wait_for_text("#message", "0 new rows")
    assert download_labels(page, tmp_path / "again.csv").read_bytes() == path.read_bytes()


def test_changes_that_a_released_page_stored_are_adopted_by_one_run(page, run, tmp_path):
    open_report(page, run)
    _, name, start, end, *_ = next(iter(run.terms().rows()))
    added = [[name, start, end, "stored"], [name, 1.001, 1.002, "unmatched"]]
    changes = {"added": [*map(json.dumps, added)], "removed": [], "saved": False, "base": 0}
    page.evaluate(
        "localStorage.setItem(...arguments)", f"dpngram {compute_digest(run.path)}", json.dumps(changes)
    )
    page.reload()
    assert list_labels(page) == ["stored", "", ""]
    assert set(run.terms(download_labels(page, tmp_path / "labels.csv")).label) == {"", "stored", "unmatched"}
    run.store.write_attributes(IDENTITY_GROUP, {"run": "0" * 16})
    open_report(page, run)
    assert list_labels(page) == ["", "", ""]


def test_two_tabs_keep_each_others_changes_and_terms_with_one_label_are_marked(page, run):
    open_report(page, run)
    with page.open_second_tab():
        page.enter_text("l", "one")
        page.wait_for_element("#gloss:enabled")
    page.press("j")
    page.enter_text("l", "two")
    wait_for_value(lambda: list_labels(page), ["one", "two", ""])

    page.press("j")
    page.enter_text("l", "one")
    wait_for_value(lambda: page.list_texts("#list .join"), ["= #0"])
    count = np.isin(run.occurrences.term, [0, 2]).sum()
    assert f"one word of about {count} occurrences, with Term 0" in page.get_text("#members")


def test_cut_page_has_the_counts_of_the_run_and_marks_what_cannot_play(page, run, sample_directory, tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    paths = [
        shutil.copy(sample_directory / f"{name}.opus", project / f"{name} #1 ?.opus")
        for name in run.manifest.name
    ]
    run = replace_tables(
        add_random_terms(run, 3000),
        catalogue=replace(run.manifest, path=np.array([*map(str, paths)], object)),
    )
    write_test_report(run, project / "run", size=0.2)
    moved = project.rename(tmp_path / "moved")
    terms = run.terms()

    page.open((moved / "run/report.html").as_uri())
    assert page.get_text("#headline").startswith("3,000 terms") and "in this page" in page.get_text(
        "#term-count"
    )
    page.press(Keys.END)
    _, name, start, *_ = next(iter(terms[terms.term == page.list_terms()[-1][0]].rows()))
    assert page.get_text("#term-statistics").startswith("3 occurrences")
    played = page.capture_playback(lambda: page.press("c"))  # the page has no clip with this context
    assert played == {
        "file": (moved / f"{name} #1 ?.opus").as_uri(),
        "start": pytest.approx(max(0, start - 0.75), abs=0.01),
    }

    for path in moved.glob("*.opus"):
        path.unlink()
    page.reload()
    page.press(Keys.END)
    page.wait_for_text(".unplayable .problem", "no clip of this occurrence")
    page.wait_for_element(".unplayable .play:disabled + .context:disabled")
    page.press("c")
    page.wait_for_text("#message", "no context of this occurrence")
    page.press("3")
    page.wait_for_text("#corpus", "9,000occurrences")
    assert f"{(terms.recording == name).sum():,}" in page.list_texts("#corpus td")
