"""Duplicate intervals in whole runs."""

import numpy as np
import pytest

import dpngram
from support.recordings import SAMPLE_RATE, load_sample_speech, write_audio

SETTINGS = {"job.block": 10, "features.sample": 20}


def load_speech_interval(start, end, name="market"):
    return load_sample_speech(name)[start * SAMPLE_RATE : end * SAMPLE_RATE]


def count_matches(run, name, start, end):
    """Return the number of match ends that overlap `start` to `end` seconds of the recording `name`."""
    pairs = run.pairs()
    sides = (pairs.a_recording, pairs.a_start, pairs.a_end), (pairs.b_recording, pairs.b_start, pairs.b_end)
    return sum(
        int(((names == name) & (starts < end) & (ends > start)).sum()) for names, starts, ends in sides
    )


def test_exclusions_follow_the_files_that_are_added_and_removed(cluster_options, tmp_path, capsys):
    audio_directory = tmp_path / "audio"
    write_audio(
        audio_directory / "edit.wav",
        np.concatenate([load_speech_interval(0, 10), load_speech_interval(0, 12, "school")]),
    )
    write_audio(audio_directory / "journey.wav", load_speech_interval(0, 20, "journey"))

    def discover():
        options = cluster_options | {"progress": True}
        return dpngram.discover(audio_directory, tmp_path / "run", settings=SETTINGS, **options)

    before = discover()
    assert before.summary["duplicates"] == [] and count_matches(before, "edit", 0, 9.5) > 0
    speech_seconds = before.summary["speech_seconds"]

    source = write_audio(audio_directory / "talk.wav", load_speech_interval(0, 25))
    grown = discover()
    start, end = pytest.approx(0, abs=0.3), pytest.approx(10, abs=0.5)
    assert grown.summary["duplicates"] == [
        {"recording": "edit", "start": start, "end": end, "of": "talk", "of_start": start}
    ]
    assert grown.summary["copies"] == [] and grown.summary["tiles_reused"] > 0
    assert "of duplicated audio in 1 recording(s), such as edit" in capsys.readouterr().err
    assert count_matches(grown, "edit", 0, 9.5) == 0 < count_matches(grown, "edit", 11, 22)
    transcription = grown.transcription()
    assert transcription.start[transcription.recording == "edit"].min() > 9.5

    source.unlink()
    after = discover()
    assert after.summary["duplicates"] == [] and count_matches(after, "edit", 0, 9.5) > 0
    assert after.summary["speech_seconds"] == speech_seconds


def test_labels_on_a_file_that_an_edited_version_contains_still_apply(cluster_options, tmp_path):
    broadcast = np.concatenate(
        [load_speech_interval(0, 5), load_speech_interval(0, 4, "journey"), load_speech_interval(5, 40)]
    )
    write_audio(tmp_path / "audio" / "broadcast.wav", broadcast)
    write_audio(tmp_path / "audio" / "talk.wav", load_speech_interval(0, 40))
    run = dpngram.discover(tmp_path / "audio", tmp_path / "run", **cluster_options)
    assert run.summary["copies"] == run.summary["no_speech"] == []
    terms = run.terms()
    _, _, start, end, *_ = next(terms[terms.start > 10].rows())
    labels_path = tmp_path / "labels.csv"
    labels_path.write_text(f"recording,start,end,label\ntalk,{start - 4},{end - 4},[strike]\n")
    assert start not in run.terms(labels_path).start
    dpngram.discover(tmp_path / "audio", tmp_path / "run", labels=labels_path, **cluster_options)
    assert len((tmp_path / "run" / "terms.csv").read_text().splitlines()[1:]) == len(terms) - 1


def test_an_excerpt_that_the_vad_file_names_is_searched(cluster_options, tmp_path):
    write_audio(tmp_path / "audio" / "full.wav", load_speech_interval(0, 20))
    write_audio(tmp_path / "audio" / "part.wav", load_speech_interval(5, 15))
    (tmp_path / "speech.vad").write_text("part 1 9\n")
    run = dpngram.discover(
        tmp_path / "audio", tmp_path / "run", vad=tmp_path / "speech.vad", **cluster_options
    )
    assert run.summary["speech_seconds"] == 8 and set(run.transcription().recording) == {"part"}


def test_labels_follow_a_listed_recording_that_becomes_a_copy(cluster_options, tmp_path):
    write_audio(tmp_path / "full.wav", load_speech_interval(0, 20))
    write_audio(tmp_path / "part.wav", load_speech_interval(5, 15))
    for lines in ("u1 part.wav\n", "u1 part.wav\nu2 full.wav\n"):
        (tmp_path / "wav.scp").write_text(lines)
        run = dpngram.discover(tmp_path / "wav.scp", tmp_path / "run", **cluster_options)
    (tmp_path / "labels.csv").write_text("recording,start,end,label\nu1,1,2,word\n")
    assert list(run.add_labels(tmp_path / "labels.csv").view.confirmed.rows()) == [("u2", 6, 7, "word")]
