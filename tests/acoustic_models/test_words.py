import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import dpngram
from dpngram.acoustic_models.words import words
from dpngram.cli import main
from dpngram.errors import DpngramError
from dpngram.formats.intervals import read_interval_lines
from dpngram.settings.acoustic_models import UnitSettings, WordSettings
from dpngram.settings.reference import format_table
from dpngram.storage.job_result import RESULT_GROUP
from support.learning import QUICK_SETTINGS, VOCABULARY_SIZE, write_labels_file
from support.runs import get_modification_times


@pytest.mark.parametrize(
    ("file", "max_label_count", "seconds"), [("units.phn", 20, 0.1), ("words.wrd", VOCABULARY_SIZE, 0.5)]
)
def test_all_speech_is_transcribed_although_initialization_uses_a_sample(
    trained_run_path, finished_run, file, max_label_count, seconds
):
    hypothesis = read_interval_lines(trained_run_path / file, disjoint=True)
    assert set(hypothesis.recording) == set(finished_run.recordings.name)
    assert max_label_count / 2 < len(set(hypothesis.label)) <= max_label_count
    assert (hypothesis.end - hypothesis.start).sum() == pytest.approx(
        finished_run.summary["speech_seconds"], rel=0.2
    )
    assert np.median(hypothesis.end - hypothesis.start) == pytest.approx(seconds, rel=0.5)


def test_labels_name_their_words_even_outside_the_sample(trained_run_path, cluster_options, tmp_path):
    run_path = Path(shutil.copytree(trained_run_path, tmp_path / "run"))
    examples = read_interval_lines(run_path / "words.wrd").group_by_recording()
    names = ["grand mère", "w1", "=3", "ɓa"]
    rows = [
        (*next(iter(intervals[np.argsort(intervals.start - intervals.end)].rows()))[:3], name)
        for intervals, name in zip(examples.values(), names, strict=True)
    ]
    labels = write_labels_file(tmp_path, *rows, ("market", 1, 2, "[strike]"))
    words(run_path, 6, labels=labels, start="random", settings=QUICK_SETTINGS, **cluster_options)
    hypothesis = read_interval_lines(run_path / "words.wrd", disjoint=True)
    assert set(hypothesis.label) == {*names, "w2", "w3"}
    for recording, start, end, name in rows:
        overlapping = (
            (hypothesis.recording == recording)
            & (hypothesis.end > start + 0.1)
            & (hypothesis.start < end - 0.1)
        )
        assert set(hypothesis.label[overlapping]) == {name}


@pytest.mark.parametrize(
    ("count", "rows", "options", "message"),
    [
        (0, [], {}, "at least 1, not 0"),
        (5000, [], {}, r"count must be at most \d+ for \d+ s of speech, not 5000"),
        (1, [("market", 1, 1.5, "a"), ("market", 2, 2.5, "b")], {}, "at least 2, the number of words"),
        (5, [("market", 900, 901, "a")], {}, "past the end of market"),
        (5, [("markets", 1, 2, "a")], {}, "no recording named 'markets'"),
        (5, [("market", 1, 1, "a")], {}, "no label of 'a' overlaps detected speech"),
        (5, [("market", 1, 2, "[hide]")], {}, "contains no word labels"),
        (5, [], {"start": "best"}, "terms or random"),
        (5, [], {"settings": {"words.tries": 0}}, "words.tries must be at least 1"),
    ],
)
def test_invalid_input_is_rejected_without_modifying_the_run(
    finished_run, cluster_options, tmp_path, count, rows, options, message
):
    modification_times = get_modification_times(finished_run.path, skip=())
    with pytest.raises(DpngramError, match=message):
        words(
            finished_run,
            count,
            labels=write_labels_file(tmp_path, *rows) if rows else None,
            **options,
            **cluster_options,
        )
    assert get_modification_times(finished_run.path, skip=()) == modification_times


@pytest.mark.parametrize("command", [["units"], ["words", "--count", "5"]])
def test_an_unfinished_run_is_rejected(run_copy_path, command):
    dpngram.Run.open(run_copy_path).store.delete(RESULT_GROUP)
    modification_times = get_modification_times(run_copy_path, skip=())
    result = CliRunner().invoke(main, [*command, str(run_copy_path)])
    assert (result.exit_code, "is not finished" in result.output) == (1, True)
    assert get_modification_times(run_copy_path, skip=()) == modification_times


@pytest.mark.parametrize("section", [UnitSettings, WordSettings])
def test_the_docs_list_every_setting_as_declared(section):
    page = (Path(__file__).parents[2] / "docs/units-and-words.md").read_text("utf-8")
    assert set(format_table(section).splitlines()) <= set(page.splitlines())


def test_the_most_frequent_of_the_runs_own_words_are_learnt(trained_run_path, cluster_options, tmp_path):
    run = dpngram.Run.open(shutil.copytree(trained_run_path, tmp_path / "run"))
    starts = run.load_segments(run.recordings.id[0])[:5, 0] / 100
    rows = zip(starts, ["a", "a", "b", "b", "c"], strict=True)
    run.add_labels(
        write_labels_file(tmp_path, *((run.recordings.name[0], t, t + 0.3, word) for t, word in rows))
    )
    path = words(run, 2, settings=QUICK_SETTINGS, **cluster_options)
    assert set(read_interval_lines(Path(path)).label) == {"a", "b"}


def test_every_label_is_in_the_file_or_is_named_in_a_warning(
    trained_run_path, cluster_options, tmp_path, caplog
):
    run_path = Path(shutil.copytree(trained_run_path, tmp_path / "run"))
    run = dpngram.Run.open(run_path)
    name, seconds = run.recordings.name[0], run.recordings.seconds[0]
    (first_start, _), (second_start, second_end), (third_start, _) = (
        run.load_segments(run.recordings.id[0])[:3] / 100
    )
    labels = {
        "inside another": (first_start + 0.2, first_start + 0.26, "inner"),
        "around another": (first_start, first_start + 0.6, "outer"),
        "30 ms": (second_start + 0.1, second_start + 0.13, "brief"),
        "in a pause": (second_end + 0.09, second_end + 0.12, "outer"),
        "no length": (second_start + 0.4, second_start + 0.4, "inner"),
        "over the end": (seconds - 0.1, seconds + 0.09, "brief"),
        "corrected": (third_start, third_start + 0.4, "wrong"),
        "first correction": (third_start, third_start + 0.2, "right"),
        "second correction": (third_start + 0.2, third_start + 0.4, "right"),
    }
    caplog.set_level("WARNING", "dpngram")
    file = write_labels_file(tmp_path, *((name, *row) for row in labels.values()))
    hypothesis = read_interval_lines(
        Path(words(run_path, VOCABULARY_SIZE, labels=file, settings=QUICK_SETTINGS, **cluster_options)),
        disjoint=True,
    )
    recording_words = hypothesis[hypothesis.recording == name]
    missing = [
        case
        for case, (start, end, word) in labels.items()
        if word
        not in recording_words.label[(recording_words.start < end + 0.001) & (recording_words.end > start)]
    ]
    assert missing == ["corrected"]
    assert recording_words.end.max() <= seconds + 0.01
    (warning,) = (record.getMessage() for record in caplog.records if record.name.startswith("dpngram"))
    assert f"'wrong' at {third_start:.2f} to {third_start + 0.4:.2f} s of {name}" in warning
