from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

import dpngram
from dpngram import DpngramError
from dpngram.cli.discover import command
from dpngram.recordings.decoding.audio import get_duration, is_seekable
from support.recordings import encode_media, load_sample_speech
from support.runs import SMALL_BLOCKS, get_modification_times

pytestmark = pytest.mark.usefixtures("short_trials")


@pytest.fixture
def estimate(cluster_options, sample_directory):
    def estimate(out=None, audio=sample_directory, settings=None, **arguments):
        return dpngram.estimate(
            audio, out, settings=SMALL_BLOCKS | (settings or {}), **cluster_options, **arguments
        )

    return estimate


def get_stored_fractions(plan):
    return {name: stage.stored_fraction for name, stage in plan.stages.items() if name != "start"}


def list_pending_stages(plan):
    return [name for name, fraction in get_stored_fractions(plan).items() if fraction < 1]


def test_the_estimate_approximates_the_actual_run(estimate, finished_run, tmp_path):
    plan, summary = estimate(tmp_path / "run"), finished_run.summary
    files = [path for path in Path(finished_run.path).rglob("*") if path.is_file()]
    assert plan.audio_hours * 3600 == pytest.approx(summary["audio_seconds"], rel=0.01)
    assert plan.speech_hours * 3600 == pytest.approx(summary["speech_seconds"], rel=0.1)
    assert plan.tiles == pytest.approx(summary["tiles"], rel=0.3)
    assert 0.5 < plan.files / len(files) < 2
    assert 1 / 1.5 < plan.disk_bytes / sum(path.stat().st_size for path in files) < 1.5
    assert plan.process_memory_bytes < plan.host_memory_bytes
    assert not any(get_stored_fractions(plan).values())
    assert not (tmp_path / "run").exists()
    assert all(name in str(plan) for name in ["memory", "disk", *plan.stages])


def test_a_finished_run_has_nothing_pending_and_is_not_changed(estimate, run_copy_path, finished_run):
    times = get_modification_times(run_copy_path, skip=())
    plan = estimate(run_copy_path)
    assert not list_pending_stages(plan)
    assert plan.tiles == finished_run.summary["tiles"]
    assert get_modification_times(run_copy_path, skip=()) == times


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"terms.threshold": 4}, ["terms", "transcription"]),
        ({"matches.penalty": -0.4}, ["matches", "terms", "transcription"]),
        ({"features.step": 3}, ["features", "matches", "terms", "transcription"]),
    ],
)
def test_a_setting_makes_only_the_stages_after_it_pending(
    estimate, finished_run, tmp_path, settings, expected
):
    assert (
        list_pending_stages(estimate(tmp_path / "new", from_run=finished_run, settings=settings)) == expected
    )


def test_an_interrupted_search_counts_its_checkpoints(estimate, run_copy_path):
    store = dpngram.Run.open(run_copy_path).store
    store.delete("job/result")
    store.delete(store.list_entries("checkpoints/")[0])
    fractions = get_stored_fractions(estimate(run_copy_path))
    assert fractions["features"] == 1
    assert 0 < fractions["matches"] < 1


def test_a_grown_run_counts_its_earlier_files(estimate, cluster_options, sample_directory, tmp_path):
    files, settings = sorted(sample_directory.glob("*.opus")), SMALL_BLOCKS | {"features.sample": 30}
    dpngram.discover(files[1:], tmp_path / "run", settings=settings, until="matches", **cluster_options)
    fractions = get_stored_fractions(estimate(tmp_path / "run"))
    summary = dpngram.discover(files, tmp_path / "run", **cluster_options).summary
    assert 0.5 < fractions["recordings"] < 1
    assert 0.5 < fractions["features"] < 1
    assert fractions["matches"] == pytest.approx(1 - summary["cells_computed"] / summary["cells"], abs=0.1)


def test_until_and_pairs_leave_out_their_stages(estimate, finished_run):
    full, stopped = estimate(), estimate(until="segments")
    assert list(stopped.stages) == ["start", "recordings", "segments"]
    assert stopped.disk_bytes < full.disk_bytes / 2
    assert list_pending_stages(estimate(from_run=finished_run, pairs=finished_run.pairs()[:5])) == [
        "terms",
        "transcription",
    ]


def test_the_terms_of_stored_pairs_are_not_pending(
    estimate, cluster_options, run_copy_path, finished_run, sample_directory
):
    pairs = finished_run.pairs()[:5]
    dpngram.discover(sample_directory, run_copy_path, pairs=pairs, until="terms", **cluster_options)
    assert not list_pending_stages(estimate(run_copy_path, pairs=pairs, until="terms"))


def test_a_file_that_cannot_seek_is_sampled_beyond_its_first_excerpt(estimate, tmp_path):
    samples = np.r_[np.zeros(12 * 16_000, np.float32), load_sample_speech()[: 24 * 16_000]]
    encode_media(path := tmp_path / "late.mka", samples, "flac")
    assert not is_seekable(str(path))
    assert 12 < estimate(audio=path).speech_hours * 3600 < 25


def test_a_restriction_plans_the_tiles_that_it_searches(
    estimate, cluster_options, run_copy_path, sample_directory
):
    planned = estimate(run_copy_path, corpus_a="market")
    summary = dpngram.discover(sample_directory, run_copy_path, corpus_a="market", **cluster_options).summary
    assert planned.tiles == summary["tiles"]
    assert list_pending_stages(planned)[0] == "matches"
    assert not list_pending_stages(estimate(run_copy_path))


def test_named_hardware_divides_the_parallel_work(estimate):
    plan = estimate(cores=64, gpus="4xh100")
    assert plan.workers == "4 H100 GPU(s) and 64 CPU core(s)"
    assert "2.2 trillion cells" in str(plan)
    assert plan.host_memory_bytes > 64 * 100e6
    assert plan.stages["start"].seconds < plan.stages["start"].cpu_seconds / 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gpus": "4xZ80"}, "'4xZ80'. Known models: H100"),
        ({"gpus": "0xH100"}, "'0xH100'"),
        ({"cores": 0}, "at least 1, not 0"),
        ({"vad": "missing.vad"}, "missing.vad"),
        ({"features": "./missing"}, "missing"),
        ({"from_run": "missing"}, "missing is not a run"),
        ({"transcripts": "missing.csv"}, "missing.csv"),
    ],
)
def test_an_invalid_argument_is_an_error_that_names_it(estimate, arguments, message):
    with pytest.raises(DpngramError, match=message):
        estimate(**arguments)


def test_a_directory_that_lacks_features_is_an_error(estimate, tmp_path):
    with pytest.raises(DpngramError, match="lacks the features"):
        estimate(features=tmp_path)


def test_named_hardware_needs_a_dry_run(sample_directory, tmp_path):
    result = CliRunner().invoke(
        command, [str(sample_directory), "--out", str(tmp_path / "run"), "--cores", "8"]
    )
    assert result.exit_code and "need --dry-run" in result.output
    assert not (tmp_path / "run").exists()


def test_a_list_gives_the_spans_and_the_speakers(estimate, sample_directory, tmp_path):
    (path := tmp_path / "wav.scp").write_text(f"market {sample_directory}/market.opus\n")
    (tmp_path / "segments").write_text("first market 0 10\nsecond market 10 20\n")
    (tmp_path / "utt2spk").write_text("first Ann\nsecond Ben\n")
    plan = estimate(audio=path, speakers="different")
    assert 10 < plan.speech_hours * 3600 <= 20
    assert plan.tiles == 1


def test_audio_without_speech_has_no_tiles(estimate, tmp_path):
    soundfile.write(tmp_path / "silence.wav", np.zeros(80_000), 16_000)
    plan = estimate(audio=tmp_path / "silence.wav")
    assert (plan.recordings, plan.speech_hours, plan.tiles) == (1, 0, 0)


def test_stored_precomputed_features_are_counted(estimate, cluster_options, sample_directory, tmp_path):
    audio, rng = sample_directory / "market.opus", np.random.default_rng(0)
    (directory := tmp_path / "features").mkdir()
    np.save(directory / "market.npy", rng.normal(size=(round(get_duration(str(audio)) * 50), 16)))
    arguments = {"audio": audio, "out": tmp_path / "run", "features": directory, "until": "features"}
    assert list_pending_stages(estimate(**arguments)) == ["recordings", "segments", "features"]
    dpngram.discover(**arguments, settings=SMALL_BLOCKS, **cluster_options)
    assert not list_pending_stages(estimate(**arguments))


def test_transcripts_add_the_draft_stage(estimate, sample_directory, tmp_path):
    np.save(tmp_path / "market.npy", np.zeros((1, 16)))
    (path := tmp_path / "sentences.csv").write_text(f"recording,start,end,text\nmarket,0,50,{'one ' * 200}")
    plan = estimate(audio=sample_directory / "market.opus", features=tmp_path, transcripts=path)
    assert "draft" in list_pending_stages(plan)
