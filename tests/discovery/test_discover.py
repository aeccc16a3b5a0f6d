import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

import dpngram
from dpngram import DpngramError
from dpngram.formats.zerospeech import read_classes
from support.runs import SMALL_BLOCKS, get_modification_times, read_terms_csv


@pytest.fixture
def discover(cluster_options):
    def run(audio, out, settings=None, **options):
        return dpngram.discover(
            audio, out, settings=SMALL_BLOCKS | (settings or {}), **cluster_options | options
        )

    return run


@pytest.fixture
def audio(sample_directory, tmp_path):
    return Path(shutil.copytree(sample_directory, tmp_path / "audio"))


def test_the_output_files_exist_and_are_consistent(finished_run):
    directory, summary = Path(finished_run.path), finished_run.summary
    rows = list(csv.DictReader(read_terms_csv(finished_run).splitlines()))
    classes = read_classes(directory / "terms.class")
    assert list(rows[0]) == [
        "term",
        "recording",
        "start",
        "end",
        "score",
        "label",
        "status",
        "speaker",
        "gloss",
    ]
    members = [(row["recording"], float(row["start"]), float(row["end"]), row["term"]) for row in rows]
    assert members == list(classes.rows())
    assert len(set(classes.label)) == summary["terms"] >= 15
    assert 0.5 * summary["audio_seconds"] < summary["speech_seconds"] < summary["audio_seconds"]
    assert summary["cells"] == finished_run.layout.block_sizes.sum() ** 2 // 2
    assert [summary[key] for key in ("tiles_reused", "device", "workers", "skipped")] == [0, "cpu", 2, []]
    assert {"features", "match", "cluster", "total"} <= summary["seconds"].keys()
    for intervals in read_classes(directory / "transcription.class").group_by_recording().values():
        assert (intervals.start[1:] >= intervals.end[:-1]).all()


@pytest.mark.parametrize(
    "job",
    [
        {"job.block": 600},
        {
            "job.block": 40,
            "job.max_task_duration": 0.001,
            "job.merge_fan_in": 2,
            "job.max_unpruned_matches": 0,
        },
    ],
)
def test_results_depend_on_neither_blocks_tasks_merges_nor_file_order(
    discover, finished_run, audio, tmp_path, job
):
    for index, path in enumerate(sorted(audio.iterdir(), reverse=True)):
        (audio / str(index)).mkdir()
        path.rename(audio / str(index) / path.name)
    run = discover(audio, tmp_path / "run", job)
    assert read_terms_csv(run) == read_terms_csv(finished_run)
    assert list(run.transcription().rows()) == list(finished_run.transcription().rows())
    assert len(run.store.list_entries("checkpoints/")) <= 1 + 0.6 * run.summary["tiles"]


def test_an_identical_rerun_recomputes_nothing(discover, sample_directory, run_copy_path):
    before = get_modification_times(run_copy_path / "store.zarr")
    summary = discover(sample_directory, run_copy_path).summary
    assert (summary["tiles_reused"], summary["cells_computed"]) == (summary["tiles"], 0)
    assert get_modification_times(run_copy_path / "store.zarr") == before


def test_a_clustering_setting_recomputes_only_terms_and_is_logged(
    discover, sample_directory, run_copy_path, capsys
):
    run = discover(sample_directory, run_copy_path, {"terms.seed": 5}, progress=True)
    assert run.summary["cells_computed"] == 0
    assert "terms.seed from 0 to 5" in capsys.readouterr().err


def test_a_changed_match_setting_invalidates_all_tiles(
    discover, sample_directory, run_copy_path, finished_run
):
    run = discover(sample_directory, run_copy_path, {"matches.min_length": 0.6})
    assert run.summary["tiles_reused"] == 0
    after, before = (min(result.matches.a_end - result.matches.a_start) for result in (run, finished_run))
    assert after >= 59 > before
    assert len({name.split("-")[0] for name in run.store.list_entries("checkpoints/")}) == 1


def test_from_reuses_another_run_and_leaves_it_untouched(
    discover, sample_directory, run_copy_path, finished_run, tmp_path
):
    before = get_modification_times(run_copy_path, skip=())
    run = discover(sample_directory, tmp_path / "sweep", from_run=run_copy_path)
    assert get_modification_times(run_copy_path, skip=()) == before
    shutil.rmtree(run_copy_path)
    assert (run.summary["cells_computed"], read_terms_csv(run)) == (0, read_terms_csv(finished_run))
    assert discover(sample_directory, tmp_path / "sweep").summary["cells_computed"] == 0


def test_growth_computes_only_new_tiles_and_removal_only_its_blocks(
    discover, sample_directory, audio, tmp_path
):
    def recompute(run, name):
        """Return a recomputed run with the same calibration."""
        source = Path(shutil.copytree(run.path, tmp_path / name))
        for entry in [*source.glob("*/checkpoints/*/"), *source.glob("*/corpus/[lmo]*")]:
            shutil.rmtree(entry)
        return discover(audio, source)

    (audio / "market.opus").unlink()
    small = discover(audio, tmp_path / "run", {"features.sample": 60}).summary
    shutil.copy(sample_directory / "market.opus", audio)
    grown = discover(audio, tmp_path / "run")
    assert grown.summary["tiles_reused"] == small["tiles"] < grown.summary["tiles"]
    assert read_terms_csv(grown) == read_terms_csv(recompute(grown, "a"))

    school = grown.recordings.id[grown.recordings.name == "school"]
    kept_block_count = len(
        set(grown.layout.block_ids) - set(grown.layout.block[grown.layout.recording == school])
    )
    (audio / "school.opus").unlink()
    shrunk = discover(audio, tmp_path / "run")
    assert shrunk.summary["tiles_reused"] == kept_block_count * (kept_block_count + 1) // 2 > 0
    assert "school" not in read_terms_csv(shrunk)
    assert read_terms_csv(shrunk) == read_terms_csv(recompute(shrunk, "b"))


def test_corpus_growth_expires_the_calibration(discover, sample_directory, tmp_path):
    samples, rate = soundfile.read(sample_directory / "market.opus")
    soundfile.write(tmp_path / "short.wav", samples[: 10 * rate][::-1], rate)
    discover(tmp_path / "short.wav", tmp_path / "run")
    grown = discover([sample_directory, tmp_path / "short.wav"], tmp_path / "run")
    assert read_terms_csv(grown) == read_terms_csv(
        discover([sample_directory, tmp_path / "short.wav"], tmp_path / "fresh")
    )


def test_giving_only_new_audio_to_a_run_is_rejected_and_loses_nothing(
    discover, sample_directory, run_copy_path, tmp_path
):
    soundfile.write(tmp_path / "new.wav", np.random.default_rng(0).normal(size=16_000) / 9, 16_000)
    with pytest.raises(DpngramError, match="4 of this run's 4 recordings"):
        discover(tmp_path / "new.wav", run_copy_path)
    assert discover(sample_directory, run_copy_path).summary["cells_computed"] == 0


def test_mutating_a_returned_table_does_not_affect_later_calls(finished_run):
    finished_run.terms().term[:] = 0
    assert finished_run.terms().term.any()


def test_moved_and_renamed_audio_is_recognised_and_keeps_its_name(
    discover, audio, run_copy_path, finished_run
):
    (audio / "market.opus").rename(audio / "bazaar.opus")
    run = discover(audio, run_copy_path)
    assert (run.summary["cells_computed"], read_terms_csv(run)) == (0, read_terms_csv(finished_run))
    assert run.recordings.path[run.recordings.name == "market"] == str(audio / "bazaar.opus")
    assert run.store.list_entries("packs/") == finished_run.store.list_entries("packs/")


def test_changed_audio_is_searched_again_under_its_old_name(discover, audio, run_copy_path):
    samples, rate = soundfile.read(audio / "market.opus")
    soundfile.write(audio / "market.opus", samples[: 10 * rate], rate, "PCM_16", format="WAV")
    terms = discover(audio, run_copy_path).terms()
    assert 0 < terms.end[terms.recording == "market"].max() <= 10


def test_an_unreadable_file_is_listed_and_included_once_repaired(discover, sample_directory, audio, tmp_path):
    (audio / "market.opus").write_bytes(b"")
    skipped = discover(audio, tmp_path / "run").summary["skipped"]
    assert skipped == [{"path": str(audio / "market.opus"), "reason": "empty file"}]
    shutil.copy(sample_directory / "market.opus", audio)
    run = discover(audio, tmp_path / "run")
    assert run.summary["skipped"] == [] and "market" in run.terms().recording


@pytest.mark.parametrize("amplitude", [0, 0.1])
def test_a_corpus_with_no_repeats_gives_empty_results(discover, tmp_path, amplitude):
    bursts = np.random.default_rng(0).normal(size=160_000) * (np.arange(160_000) // 8000 % 2)
    soundfile.write(tmp_path / "noise.wav", bursts * amplitude, 16_000)
    run = discover(tmp_path / "noise.wav", tmp_path / "run")
    assert read_terms_csv(run) == "term,recording,start,end,score,label,status,speaker,gloss\n"
    assert (tmp_path / "run/terms.class").read_text() == ""
    assert run.summary["no_speech"] == ["noise"]


def test_the_paper_preset_runs(discover, sample_directory, tmp_path):
    run = discover([sample_directory / "market.opus"], tmp_path / "run", preset="paper")
    assert run.summary["settings"]["matches"]["penalty"] == -0.1
    assert run.matches.score.min() >= 19


def test_a_vad_file_replaces_the_detected_segments(discover, sample_directory, tmp_path):
    (tmp_path / "speech.vad").write_text("market 1.0 4.0\nmarket 3.0 5.0\nschool 2.0 3.5\nmarket 49 900\n")
    run = discover(sample_directory, tmp_path / "run", vad=tmp_path / "speech.vad")
    market = run.recordings[run.recordings.name == "market"]
    assert run.load_segments(market.id[0]).tolist() == [[100, 500], [4900, market.frames[0]]]
    assert run.summary["segments"] == 3


def test_a_run_with_a_vad_file_can_be_extended(discover, sample_directory, tmp_path):
    (tmp_path / "speech.vad").write_text("market 0 40\nschool 0 30\n")
    options = {"vad": tmp_path / "speech.vad", "settings": {"features.sample": 30}}
    small = discover(sample_directory / "market.opus", tmp_path / "run", **options).summary
    grown = discover(sample_directory, tmp_path / "run").summary
    assert (grown["tiles_reused"], grown["speech_seconds"]) == (small["tiles"], 70)


def test_labels_are_applied(discover, sample_directory, run_copy_path, finished_run, tmp_path):
    _, name, start, end, *_ = next(iter(finished_run.terms().rows()))
    (tmp_path / "labels.csv").write_text(f"recording,start,end,label\n{name},{start},{end},[hide]\n")
    run = discover(sample_directory, run_copy_path, labels=tmp_path / "labels.csv")
    assert run.summary["terms"] == finished_run.summary["terms"] - 1
    assert "\n0," not in read_terms_csv(run)


def test_labels_of_a_removed_recording_are_accepted(discover, audio, run_copy_path, tmp_path):
    (tmp_path / "labels.csv").write_text("recording,start,end,label\nmarket,1,2,word\n")
    (audio / "market.opus").unlink()
    assert discover(audio, run_copy_path, labels=tmp_path / "labels.csv").summary["recordings"] == 3


def test_a_store_of_a_later_format_is_rejected(discover, sample_directory, run_copy_path, finished_run):
    replace(finished_run.store, path=str(run_copy_path / "store.zarr")).write_attributes(
        "", {"dpngram": {"format": 99}}
    )
    with pytest.raises(DpngramError, match="format 99; upgrade"):
        discover(sample_directory, run_copy_path)
