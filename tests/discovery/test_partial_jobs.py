"""Stopping after a stage, and clustering a user's table of pairs."""

from typing import get_args

import numpy as np
import pytest
import soundfile

import dpngram
from dpngram import DpngramError, Run
from dpngram.discovery.output_files import update_outputs
from dpngram.discovery.request import Stage
from dpngram.discovery.user_pairs import COLUMNS
from support.runs import SMALL_BLOCKS, get_modification_times, read_terms_csv


def test_a_run_that_stops_after_each_stage_equals_an_uninterrupted_one(
    finished_run, sample_directory, tmp_path, cluster_options
):
    def discover(**options):
        return dpngram.discover(
            sample_directory, tmp_path, settings=SMALL_BLOCKS, **options, **cluster_options
        )

    discover(until="recordings")
    assert list(Run.open(tmp_path).recordings.name) == list(finished_run.recordings.name)
    assert discover(until="features").entries.blocks == finished_run.entries.blocks
    assert (dpngram.status(tmp_path).state, dpngram.status(tmp_path).stage) == ("stopped", "features")
    discover(until="matches")
    assert len(Run.open(tmp_path).pairs()) == len(finished_run.pairs())
    assert not (tmp_path / "terms.csv").exists()
    assert discover().summary["cells_computed"] == 0
    assert read_terms_csv(tmp_path) == read_terms_csv(finished_run)


def test_a_stopped_run_is_read_as_far_as_it_goes(finished_run, sample_directory, tmp_path, cluster_options):
    (labels := tmp_path / "labels.csv").write_text("recording,start,end,label\nmarket,1,1.5,word\n")
    readers = [  # each with the first stage that it needs
        ("recordings", dpngram.status),
        ("features", lambda run: run.load_features("market", 1, 2)),
        ("matches", lambda run: dpngram.export(run, "pairs", tmp_path / "pairs.class")),
        ("terms", lambda run: run.terms()),
        ("terms", lambda run: update_outputs(run.add_labels(labels) and run)),
        ("all", lambda run: run.transcription()),
        ("all", lambda run: run.summary),
    ]
    stages = [*get_args(Stage), "all"]
    for index, stage in enumerate(stages[:-1]):
        run = dpngram.discover(
            sample_directory, tmp_path / "run", from_run=finished_run, until=stage, **cluster_options
        )
        for required_stage, read in readers:
            if required_stage in stages[: index + 1]:
                read(run)
            else:
                with pytest.raises(DpngramError, match=f"stopped after its {stage} stage"):
                    read(run)


def test_stopping_early_keeps_a_finished_result(
    run_copy_path, finished_run, sample_directory, cluster_options
):
    run = dpngram.discover(sample_directory, run_copy_path, until="segments", **cluster_options)
    with pytest.raises(DpngramError, match="stopped after its segments"):  # not the terms of the finished job
        dpngram.export(run, "eaf", run_copy_path.parent / "elan")
    assert Run.open(run_copy_path).entries == finished_run.entries


@pytest.mark.parametrize("form", ["table", "data frame", "file"])
def test_clustering_all_pairs_gives_the_same_terms(
    form, finished_run, sample_directory, tmp_path, cluster_options
):
    pairs = finished_run.pairs()
    if form != "table":
        pairs = pairs.to_pandas()
    if form == "file":
        pairs.to_csv(path := tmp_path / "pairs.csv", sep=";", decimal=",", encoding="utf-8-sig")
        pairs = path
    run = dpngram.discover(
        sample_directory,
        tmp_path / "run",
        from_run=finished_run,
        pairs=pairs,
        until="terms",
        **cluster_options,
    )
    assert list(run.occurrences.rows()) == list(finished_run.occurrences.rows())


def test_filtered_pairs_replace_the_matches_for_one_job(
    run_copy_path, finished_run, sample_directory, cluster_options
):
    pairs = finished_run.pairs()
    pairs = pairs[(pairs.a_recording == "market") & (pairs.b_recording == "market")].to_pandas()
    sides = pairs[["b_recording", "b_start", "b_end", "a_recording", "a_start", "a_end"]]
    sides.columns = [*sides.columns[3:], *sides.columns[:3]]  # swapped, and with no scores
    run = dpngram.discover(sample_directory, run_copy_path, pairs=sides, **cluster_options)
    assert set(run.terms().recording) == {"market"}
    assert run.summary["provenance"]["pairs"]["count"] == len(run.pairs()) == len(pairs)
    run = dpngram.discover(sample_directory, run_copy_path, **cluster_options)
    assert run.summary["cells_computed"] == 0
    assert read_terms_csv(run) == read_terms_csv(finished_run)


def test_unusable_pairs_are_left_out_with_a_warning(
    finished_run, sample_directory, tmp_path, cluster_options, capsys
):
    best = next(iter(finished_run.pairs().rows()))
    a, b = best[:3], best[3:6]
    rows = [
        (*a, *b, 1),
        (*b, *a, 2),
        (*a, *a, 3),
        (*a, a[0], a[1] + 0.1, a[2], 3),
        (*a, "school", 0, 0.01, 3),
    ]
    pairs = dict(zip([*COLUMNS, "score"], zip(*rows, strict=True), strict=True))
    run = dpngram.discover(
        sample_directory, tmp_path, from_run=finished_run, pairs=pairs, until="terms", **cluster_options
    )
    assert [row[:7] for row in run.pairs().rows()] == [(*a, *b, 2)]
    assert capsys.readouterr().err.splitlines() == [
        "Left out 1 pair(s) with a side outside the run's speech",
        "Left out 2 pair(s) whose sides overlap",
        "Left out 1 pair(s) that repeat another",
    ]


def test_pairs_in_a_run_without_speech_give_no_terms(tmp_path, cluster_options):
    soundfile.write(path := tmp_path / "silence.wav", np.zeros(48_000), 16_000)
    pairs = dict(zip(COLUMNS, zip(["silence", 0, 1, "silence", 2, 3]), strict=True))
    run = dpngram.discover(path, tmp_path / "run", pairs=pairs, **cluster_options)
    assert len(run.terms()) == len(run.pairs()) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a_recording": ["markt"]}, "no recording named 'markt'; is it 'market'"),
        ({"b_end": [999.0]}, "3 to 999 s is past the end of school"),
        ({"a_start": [-1]}, "row 0: invalid interval from -1 to 2"),
        ({"b_end": [4, 5]}, "1 values of a_start, but 2 of b_end"),
        ({"score": [float("nan")]}, "score must be positive and at most 1,000,000, not 'nan'"),
    ],
)
def test_bad_pairs_are_refused_before_any_work(change, message, run_copy_path, sample_directory):
    pairs = {"a_recording": ["market"], "a_start": [1], "a_end": [2]}
    pairs |= {"b_recording": ["school"], "b_start": [3], "b_end": [4]}
    times = get_modification_times(run_copy_path, skip=())
    with pytest.raises(DpngramError, match=message):
        dpngram.discover(sample_directory, run_copy_path, pairs=pairs | change, scheduler_file="unused")
    assert get_modification_times(run_copy_path, skip=()) == times


def test_an_unknown_stage_is_refused(sample_directory, tmp_path):
    with pytest.raises(DpngramError, match="not 'match'"):
        dpngram.discover(sample_directory, tmp_path, until="match")
