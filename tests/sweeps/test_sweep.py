import csv
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

import dpngram
from dpngram.cli import main
from dpngram.formats.zerospeech import read_classes
from dpngram.terms.word_lattice.lattice import Lattice
from support.runs import get_modification_times
from support.whisper_model import write_random_whisper

GOLD = Path(__file__).parents[1] / "quality" / "sample.wrd"


def reject_call(*_):
    raise dpngram.DpngramError("a stored result was computed again")


def test_each_point_equals_a_fresh_run_and_the_run_is_unchanged(
    finished_run, sample_directory, tmp_path, cluster_options
):
    times = get_modification_times(finished_run.path, skip=())
    grid = {
        "features.offset_margin": [0.14, 0.12],
        "matches.threshold": ["4", 3.1],
        "terms.threshold": [3.65, 5],
    }
    rows = dpngram.sweep(finished_run, grid, out := tmp_path / "sweep", gold=GOLD, **cluster_options)
    assert get_modification_times(finished_run.path, skip=()) == times
    files = {".dpngram-exports", "results.csv", "results.png", *(row["file"] for row in rows)}
    assert {path.name for path in out.iterdir()} == files
    assert len({(out / row["file"]).read_text() for row in rows}) == 8

    assert (out / rows[2]["file"]).read_text() == Path(finished_run.path, "terms.class").read_text()
    settings = {key: rows[5][key] for key in grid}
    assert list(settings.values()) == [0.12, 4, 5]
    fresh = dpngram.discover(sample_directory, tmp_path / "fresh", settings=settings, **cluster_options)
    assert (out / rows[5]["file"]).read_text() == Path(fresh.path, "terms.class").read_text()
    with (out / "results.csv").open() as stream:
        row = list(csv.DictReader(stream))[5]
    scores = dpngram.evaluate(fresh, GOLD.with_suffix(".phn"), GOLD)
    assert [float(row[name]) for name in ("ned", "coverage", "word_f")] == [
        scores[name] for name in ("ned", "coverage", "word_f")
    ]


def test_clustering_settings_share_the_features_and_matches(
    finished_run, tmp_path, cluster_options, monkeypatch
):
    for function in (
        "features.stage._build_block",
        "matches.tasks.run_task",
        "matches.merging._select_matches",
    ):
        monkeypatch.setattr(f"dpngram.{function}", reject_call)
    address = cluster_options["client"].scheduler.address
    arguments = ["--grid", "terms.threshold=3,900", "terms.trim=0", "--scheduler", address, "--quiet"]
    result = CliRunner().invoke(main, ["sweep", finished_run.path, *arguments, "--out", str(tmp_path)])
    header, first, second, _ = map(str.split, result.output.splitlines())
    assert header == ["point", "terms.threshold", "terms.trim", "terms", "occurrences", "speech_coverage"]
    assert int(first[3]) > 10
    assert 10 < float(first[5]) < 100
    assert second == ["1", "900.0", "0.0", "0", "0", "0.0"]


def test_an_encoder_with_vad_shares_its_frames_and_its_lattice(
    sample_directory, tmp_path, cluster_options, monkeypatch
):
    def discover(name, **options):
        return dpngram.discover(
            sample_directory / "market.opus", tmp_path / name, **options, **cluster_options
        )

    write_random_whisper(model := tmp_path / "model", width=192, layer_count=1, head_count=3)
    (vad := tmp_path / "speech.vad").write_text("market 0 12\nmarket 14 28\n")
    run, lattices = discover("run", features=model, vad=vad, until="matches"), []
    from_scores = Lattice.from_scores
    monkeypatch.setattr("dpngram.features.wide_stage._build_block", reject_call)
    monkeypatch.setattr(
        Lattice, "from_scores", lambda *arguments: lattices.append(1) or from_scores(*arguments)
    )
    rows = dpngram.sweep(run, {"features.step": [2, 3], "terms.trim": [0, 0.04]}, **cluster_options)
    assert len(lattices) == 2
    assert rows[3]["terms"]
    discover("other", from_run=run, settings={"features.step": 3, "terms.trim": 0.04})
    assert (tmp_path / "run-sweep/point-3.class").read_text() == (tmp_path / "other/terms.class").read_text()


@pytest.mark.parametrize("is_recorded", [True, False])
def test_the_spans_of_a_list_and_a_vad_file_both_restrict_each_point(
    sample_directory, tmp_path, cluster_options, is_recorded
):
    (listing := tmp_path / "wav.scp").write_text(f"market {sample_directory}/market.opus\n")
    (tmp_path / "segments").write_text("first market 0 22\n")
    (vad := tmp_path / "speech.vad").write_text("market 4 12\nmarket 14 28\n")
    run = dpngram.discover(listing, tmp_path / "run", vad=vad, until="terms", **cluster_options)
    if not is_recorded:  # as in an older store
        result = run.store.read_attributes("job/result")
        del result["entries"]["listed_spans"]
        run.store.write_attributes("job/result", result)
    dpngram.sweep(run.path, {"segments.max_length": [6, 3]}, **cluster_options)
    points = [read_classes(tmp_path / f"run-sweep/point-{index}.class") for index in range(2)]
    assert len(points[0]) == len(run.occurrences)
    assert all(point.start.min() >= 4 and point.end.max() <= 22 for point in points)


def test_the_pairs_of_a_stopped_job_are_swept(
    run_copy_path, finished_run, sample_directory, tmp_path, cluster_options
):
    pairs = finished_run.pairs()
    pairs = pairs[(pairs.a_recording == "market") & (pairs.b_recording == "market")]
    run = dpngram.discover(sample_directory, run_copy_path, pairs=pairs, until="matches", **cluster_options)
    dpngram.sweep(run, {"terms.threshold": [3]}, tmp_path / "sweep", **cluster_options)
    assert set(read_classes(tmp_path / "sweep/point-0.class").recording) == {"market"}
    with pytest.raises(dpngram.DpngramError, match=r"matches\.best cannot be swept"):
        dpngram.sweep(run, {"matches.best": [3]}, tmp_path / "sweep", **cluster_options)


def test_an_interrupted_sweep_resumes_only_for_its_run(
    finished_run, run_copy_path, tmp_path, cluster_options, monkeypatch, capsys
):
    def count_cells(run):
        with monkeypatch.context() as patch, pytest.raises(TypeError):
            patch.setattr("dpngram.sweeps.write_results", None)
            dpngram.sweep(run, {"features.offset_margin": [0.2]}, out, **cluster_options | {"progress": True})
        return re.search(r"computed (\S+) new cells", capsys.readouterr().err)[1]

    out = tmp_path / "sweep"
    assert (count := count_cells(finished_run)) != "0"
    assert [count_cells(finished_run), count_cells(run_copy_path)] == ["0", count]


def test_a_sweep_deletes_the_points_of_an_earlier_one(finished_run, tmp_path, cluster_options):
    for values in ([800, 900], [900]):
        dpngram.sweep(finished_run, {"terms.threshold": values}, tmp_path, **cluster_options)
    assert [path.name for path in tmp_path.glob("*.class")] == ["point-0.class"]


@pytest.mark.parametrize("entry", ["segments", "matches"])
def test_the_entries_of_an_older_version_are_not_reused(entry, finished_run, tmp_path, cluster_options):
    outdated = finished_run.replace_entries(**{entry: f"{entry}/{0:016}"})
    dpngram.sweep(outdated, {"terms.seed": [0]}, tmp_path, **cluster_options)
    assert (tmp_path / "point-0.class").read_text() == Path(finished_run.path, "terms.class").read_text()


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({}, {}, "the grid is empty"),
        ({"terms.treshold": [1]}, {}, "no setting terms.treshold; did you mean terms.threshold"),
        ({"terms.threshold": [3, "high"]}, {}, "must be a number, not 'high'"),
        ({"terms.threshold": [3, "3.0"]}, {}, "terms.threshold=3.0 twice"),
        ({"terms.threshold": "34"}, {}, "list of values for terms.threshold, not '34'"),
        ({"terms.threshold": []}, {}, "no value for terms.threshold"),
        ({"report.size": [1]}, {}, "report.size does not affect the terms"),
        ({"terms.seed": range(101), "matches.best": range(1, 101)}, {}, "10,100 points"),
        ({"matches.corpus_a": ["market", "nobody"]}, {}, "'nobody'"),
        ({"matches.speakers": ["any", "same"]}, {}, "speakers=same needs speakers"),
        ({"terms.seed": [1]}, {"gold": "missing.phn"}, "missing.phn does not exist"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(grid, options, message, finished_run, tmp_path):
    with pytest.raises(dpngram.DpngramError, match=message):
        dpngram.sweep(finished_run, grid, tmp_path / "sweep", scheduler_file="unused", **options)
    assert not (tmp_path / "sweep").exists()
