import shutil
from pathlib import Path

import pytest
import soundfile

import dpngram
from dpngram.acoustic_models.units import units
from dpngram.acoustic_models.words import words
from dpngram.errors import DpngramError
from dpngram.exports.contents import Contents
from dpngram.exports.tiers import build_recording_tiers
from dpngram.formats.intervals import read_interval_lines
from dpngram.phones.building import read_training_sources
from support.learning import QUICK_SETTINGS, VOCABULARY_SIZE
from support.runs import get_modification_times


def test_units_and_words_are_tiers_of_the_exports(trained_run_path):
    run = dpngram.Run.open(trained_run_path)
    tiers = list(build_recording_tiers(Contents(run, run.open_labels())))
    for tier, file in ("units", "units.phn"), ("words", "words.wrd"):
        assert sum(len(recording_tiers[tier]) for recording_tiers in tiers) == len(
            read_interval_lines(trained_run_path / file)
        )


def test_an_edited_transcript_is_never_overwritten(trained_run_path, cluster_options, tmp_path):
    run_path = Path(shutil.copytree(trained_run_path, tmp_path / "run"))
    for file in "units.phn", "words.wrd":
        (run_path / file).write_text("market 1 1.5 mine\n")
    modification_times = get_modification_times(run_path, skip=())
    with pytest.raises(DpngramError, match=r"units\.phn has been changed since it was written"):
        units(run_path, settings=QUICK_SETTINGS, **cluster_options)
    with pytest.raises(DpngramError, match=r"words\.wrd has been changed since it was written"):
        words(
            run_path,
            VOCABULARY_SIZE,
            labels=run_path / "words.wrd",
            settings=QUICK_SETTINGS,
            **cluster_options,
        )
    assert get_modification_times(run_path, skip=()) == modification_times
    (run_path / "units.phn").rename(run_path / "mine.phn")
    assert (
        Path(units(run_path, settings=QUICK_SETTINGS, **cluster_options)).read_text()
        == (trained_run_path / "units.phn").read_text()
    )


def test_units_stay_valid_for_a_moved_project_but_not_an_edited_recording(
    sample_directory, cluster_options, tmp_path
):
    (audio := tmp_path / "old/audio").mkdir(parents=True)
    samples, rate = soundfile.read(sample_directory / "market.opus", frames=200_000)
    soundfile.write(audio / "story.wav", samples, rate)
    units(
        dpngram.discover(audio, tmp_path / "old/run", **cluster_options),
        settings=QUICK_SETTINGS,
        **cluster_options,
    )
    project = (tmp_path / "old").rename(tmp_path / "new")
    run, file = project / "run", project / "audio/story.wav"
    assert read_training_sources([str(run)], None, None)[0].files.path.tolist() == [str(file)]
    dpngram.discover(file, run, **cluster_options)
    soundfile.write(file, samples[rate:], rate)
    with pytest.raises(DpngramError, match=r"story\.wav has moved or changed"):
        read_training_sources([str(run)], None, None)
    dpngram.discover(file, run, **cluster_options)
    with pytest.raises(DpngramError, match="story has changed since"):
        read_training_sources([str(run)], None, None)
    units(run, settings=QUICK_SETTINGS, **cluster_options)
    assert read_training_sources([str(run)], None, None)[1] == ["story"]
