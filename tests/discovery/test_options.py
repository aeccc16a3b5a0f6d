"""A run keeps its settings, features and VAD intervals until an option changes or resets them."""

import shutil
from dataclasses import replace

import pytest

import dpngram
from dpngram import DpngramError
from dpngram.discovery.options import OPTIONS_PREFIX
from dpngram.settings import build_settings, get_default_settings


@pytest.fixture
def discover(cluster_options, sample_directory, tmp_path):
    def run_job(name="run", **options):
        return dpngram.discover(
            sample_directory / "market.opus", tmp_path / name, **cluster_options | options
        )

    return run_job


@pytest.fixture
def options(tmp_path):
    (tmp_path / "settings.toml").write_text("[matches]\nbest = 5\n")
    (tmp_path / "speech.vad").write_text("market 1 9\nmarket 12.5 15\n")
    paths = {"config": tmp_path / "settings.toml", "vad": tmp_path / "speech.vad"}
    return paths | {"preset": "paper", "settings": {"terms.seed": 3}}


def test_options_are_kept_changed_inherited_and_reset(discover, options, monkeypatch):
    first = discover(**options)
    options["vad"].unlink()
    options["config"].unlink()
    with monkeypatch.context() as patch:
        patch.delenv("DPNGRAM_FEATURES")
        for run in (discover(), discover("sweep", from_run=first.path)):
            assert (run.settings, run.entries.occurrences) == (first.settings, first.entries.occurrences)
            assert (run.summary["cells_computed"], run.summary["speech_seconds"]) == (0, 10.5)

    changed = discover(settings={"terms.seed": 4})
    assert changed.settings == replace(first.settings, terms=replace(first.settings.terms, seed=4))
    assert discover("sweep", from_run=first.path).settings == first.settings
    assert len(changed.store.list_entries(OPTIONS_PREFIX)) == 2

    for run in (discover(reset=True), discover()):
        assert run.settings == get_default_settings() and run.summary["speech_seconds"] > 20


@pytest.mark.parametrize("stage", ["recordings", "matches"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_options_persist_after_an_unfinished_job(discover, options, monkeypatch, stage, error):
    def raise_error(*arguments):
        raise error

    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(f"dpngram.{stage}.stage.run_stage", raise_error)
        discover(**options)
    run = discover()
    assert (run.settings.terms.seed, run.settings.matches.best, run.summary["speech_seconds"]) == (3, 5, 10.5)


def test_options_persist_after_rejected_input_and_a_corrupt_entry(discover, options, tmp_path):
    first = discover(**options)
    (tmp_path / "other.vad").write_text("unknown 0 1\n")
    with pytest.raises(DpngramError, match="names none"):
        discover(vad=tmp_path / "other.vad", reset=True)
    shutil.rmtree(tmp_path / "run/store.zarr" / first.store.list_entries(OPTIONS_PREFIX)[-1])
    assert discover().entries == first.entries


@pytest.mark.usefixtures("short_trials")
def test_an_estimate_uses_the_stored_options(discover, options, cluster_options, sample_directory):
    path = discover(**options).path
    kept, reset = (
        dpngram.estimate(sample_directory / "market.opus", path, reset=reset, **cluster_options).speech_hours
        * 3600
        for reset in (False, True)
    )
    assert kept == pytest.approx(10.5) and reset > 20


def test_the_default_features_are_whisper_unless_the_environment_or_the_preset_replaces_them(monkeypatch):
    monkeypatch.delenv("DPNGRAM_FEATURES")
    assert build_settings(None, None, {}).features.source == "openai/whisper-tiny"
    monkeypatch.setenv("DPNGRAM_FEATURES", "/models/shared")
    assert build_settings(None, None, {}).features.source == "/models/shared"
    assert build_settings("paper", None, {}).features.source == "mfcc"
