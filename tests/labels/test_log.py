"""The log: concurrent writers, merging, corruption, the index, and the run's identity."""

import os
import shutil
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from dpngram import Run
from dpngram.cli import main
from dpngram.labels import actions, log, relocation
from dpngram.labels.edits import Edit, Field
from dpngram.labels.history import list_conflicts
from dpngram.labels.log import LabelLog, get_run_id
from dpngram.recordings.duplicates.tables import DuplicateIntervals
from dpngram.storage.store import Store
from support.labels import get_span, list_words, open_state
from support.runs import read_terms_csv


def copy_run(run, path):
    return Run.open(shutil.copytree(run.path, path))


def get_change_path(run, change_id):
    return Path(run.store.path, log.CHANGES_DIRECTORY, f"{change_id}.json")


def test_a_change_supersedes_what_it_was_made_on_although_its_clock_is_behind(run, state, monkeypatch):
    other, now = open_state(run), time.time_ns()
    actions.label_span(state, get_span(20), "dog")
    monkeypatch.setattr(time, "time_ns", lambda: now - 3600 * 10**9)
    actions.label_span(other, get_span(20), "cat")
    assert state.refresh() and not state.refresh()
    assert list(state.view.confirmed.label) == list(open_state(run).view.confirmed.label) == ["cat"]


def test_two_copies_merge_to_the_same_labels_and_list_their_conflict(run, state, tmp_path):
    other = open_state(copy_run(run, tmp_path / "copy"))
    actions.label_term(state, 0, "dog")
    actions.label_span(other, get_span(20), "cow")
    actions.label_span(other, get_span(20), "ox")
    actions.label_term(other, 0, "cat")
    assert (state.merge(other.log), other.merge(state.log), other.merge(state.log)) == (3, 1, 0)
    assert list_words(state) == list_words(other) == {"cat": [1, 3, 5], 1: [7, 9], 2: [11, 3.1], "ox": ["20"]}
    conflicts = list_conflicts(state)
    assert set(conflicts.text) == {"dog"}
    actions.restore(state, conflicts.id[0])
    assert list_words(state)["dog"] == [1, 3, 5]


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data.replace(b"cat", b"cut")])
def test_a_corrupt_change_costs_only_itself_until_a_copy_repairs_it(run, state, tmp_path, caplog, damage):
    caplog.set_level("WARNING", "dpngram")
    changes = [actions.label_span(state, get_span(start), word) for start, word in [(20, "cat"), (22, "dog")]]
    backup, path = copy_run(run, tmp_path / "backup"), get_change_path(run, changes[0])
    path.write_bytes(damage(path.read_bytes()))
    path.with_name("notes.txt").write_text("not a change")
    state = open_state(run)
    assert (list(state.view.confirmed.label), state.corrupt) == (["dog"], [path.name])
    assert f"{path.name} in {run.store.path} is corrupt" in caplog.text
    assert state.merge(LabelLog(backup.store)) == 1
    assert (set(state.view.confirmed.label), open_state(run).corrupt) == ({"cat", "dog"}, [])


def test_the_index_is_only_a_cache(run, state, monkeypatch):
    monkeypatch.setattr(log, "MAX_UNINDEXED_EDITS", 2)
    changes = [actions.label_span(state, get_span(20 + index), f"w{index}") for index in range(4)]
    expected, index_path = list(open_state(run).edits.rows()), Path(run.store.path, log.INDEX_KEY)
    assert list(state.edits.rows()) == list(open_state(run).edits.rows()) == expected
    index_path.write_bytes(index_path.read_bytes().replace(b"w1", b"w7"))
    assert list(open_state(run).edits.rows()) == expected
    get_change_path(run, changes[0]).unlink()
    assert list(open_state(run).edits.rows()) == expected[1:]


def test_a_change_and_its_directory_are_synced_before_the_action_returns(run, state, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    path = get_change_path(run, actions.label_span(state, get_span(20), "dog"))
    assert synced[:3] == [entry.stat().st_ino for entry in (path, *path.parents[:2])]


def test_the_log_works_in_an_object_store(tmp_path):
    store = Store(f"memory://{tmp_path.name}/store.zarr")
    writer, reader = LabelLog(store), LabelLog(store)
    assert not len(reader.read_all())
    writer.append("a", "b", [Edit(Field.GLOSS, text="dog", detail="chien", time=1)], {})
    assert list(reader.read_new().detail) == list(LabelLog(store).read_all().detail) == ["chien"]
    assert LabelLog(Store(str(tmp_path))).merge(reader) == 1


def test_a_second_run_at_the_same_path_has_another_id(tmp_path):
    store = Store(str(tmp_path / "store.zarr"))
    first = get_run_id(store)
    assert get_run_id(store) == first
    shutil.rmtree(store.path)
    assert get_run_id(store) != first


def test_the_command_adds_lists_restores_and_saves(run, tmp_path):
    def invoke(*arguments):
        result = CliRunner().invoke(main, ["labels", run.path, *map(str, arguments)])
        assert result.exit_code == 0, result.output
        return result.stdout

    _, name, start, end, *_ = next(iter(run.terms().rows()))
    (tmp_path / "labels.csv").write_text(f"recording,start,end,label\n{name},{start},{end},dog\n")
    other = copy_run(run, tmp_path / "other")
    assert "Confirmed occurrences: 1\n" in invoke("--add", tmp_path / "labels.csv")
    assert ",dog,confirmed," in read_terms_csv(run) and ",dog,inferred," in read_terms_csv(run)
    actions.label_span(other.open_labels(), (name, start, end), "cat")
    _, conflict = invoke("--add", other.path, "--list", "conflicts").splitlines()
    assert ",cat,confirmed," in read_terms_csv(run) and conflict.endswith(",dog,,superseded")
    invoke("--restore", conflict.split(",")[0], "--save", tmp_path / "saved.csv")
    assert f"{name},{start},{end},dog," in (tmp_path / "saved.csv").read_text("utf-8-sig")


def test_a_label_is_stored_although_its_spectra_are_gone(run, state):
    for pack in set(run.recordings.pack):
        run.store.delete(pack)
    actions.label_span(state, get_span(20), "dog")
    assert list(open_state(run).view.confirmed.label) == ["dog"]


def test_a_label_in_a_duplicate_interval_moves_to_its_source(run, monkeypatch):
    ids = dict(zip(run.recordings.name, run.recordings.id.tolist(), strict=True))
    duplicates = DuplicateIntervals.from_rows([(ids["market"], 1000, 3000, ids["school"], 1400)])
    monkeypatch.setattr(relocation, "load_duplicate_intervals", lambda _: duplicates)
    state = open_state(run)
    for start, end, word in [(20, 20.5, "a"), (5, 6, "b"), (29.8, 31, "c")]:
        actions.label_span(state, get_span(start, end), word)
    expected = [("market", 5, 6, "b"), ("market", 29.8, 31, "c"), ("school", 24, 24.5, "a")]
    assert sorted(state.view.confirmed.rows()) == expected
