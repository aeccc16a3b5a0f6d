import json
import os
import time

import numpy as np
import pytest
import soundfile

import dpngram
from dpngram.asr.sentence_merging import SentenceEdits, resolve_edits
from dpngram.asr.transcript_validation import check_transcripts
from dpngram.asr.transcripts import (
    TranscriptOptions,
    load_sentences,
)
from dpngram.errors import DpngramError
from dpngram.labels.actions import correct_sentence
from dpngram.labels.edits import Span
from dpngram.run import Run
from support.copies import load_speech_interval
from support.elan_files import write_eaf
from support.transcripts import add_transcripts


def write_sentences(path, *rows, modified=1000):
    path.write_text("\n".join(["recording,start,end,text,translation", *rows]), "utf-8")
    os.utime(path, (modified, modified))
    return path


def run_job(run_path, path=None, **options):
    """Return the start frame, text and translation of each sentence that a job would use."""
    sentences = load_sentences(add_transcripts(Run.open(run_path), path, **options))
    return sorted(zip(sentences.start.tolist(), sentences.text, sentences.translation, strict=True))


def test_run_follows_edits_and_outlives_the_file(run_copy_path, tmp_path):
    path = write_sentences(tmp_path / "all.csv", "market,1,2,wa,he", "market,3,4,la,")
    assert run_job(run_copy_path, path) == [(100, "wa", "he"), (300, "la", "")]
    write_sentences(path, "market,1,2,wá,he")
    assert run_job(run_copy_path) == [(100, "wá", "he")]
    path.unlink()
    assert run_job(run_copy_path) == [(100, "wá", "he")]
    assert run_job(run_copy_path, reset=True) == run_job(run_copy_path) == []


def test_sources_add_up_and_the_later_edit_wins(run_copy_path, tmp_path):
    first = write_sentences(tmp_path / "first.csv", "market,1,2,wa,he", "market,3,4,la,")
    run_job(run_copy_path, first)
    second = write_sentences(tmp_path / "second.csv", "market,1.1,2,wá,", modified=2000)
    assert run_job(run_copy_path, second) == [(110, "wá", "he"), (300, "la", "")]
    write_sentences(first, "market,1,2,wa,he", "market,3,4,lá,", modified=3000)
    assert run_job(run_copy_path, first) == [(110, "wá", "he"), (300, "lá", "")]
    write_sentences(first, "market,1,2,wà,he", modified=4000)
    assert run_job(run_copy_path) == [(100, "wà", "he")]


def test_correction_in_the_log_wins_until_the_files_sentence_is_edited(run_copy_path, tmp_path):
    run_job(run_copy_path, path := write_sentences(tmp_path / "all.csv", "market,1,2,wa,he"))
    correct_sentence(Run.open(run_copy_path).open_labels(), Span("market", 1, 2), "wá")
    assert run_job(run_copy_path) == [(100, "wá", "he")]
    write_sentences(path, "market,1,2,wa,he", "market,3,4,la,", modified=time.time() + 10)
    assert run_job(run_copy_path) == [(100, "wá", "he"), (300, "la", "")]
    write_sentences(path, "market,1,2,wà,he", modified=time.time() + 10)
    assert run_job(run_copy_path) == [(100, "wà", "he")]


def test_tier_is_remembered_and_can_be_changed(run_copy_path, tmp_path):
    path = write_eaf(tmp_path / "market.eaf", {}, {"mdw": [(1, 2, "wa")], "ipa": [(1, 2, "ua")]})
    assert run_job(run_copy_path, path, tier="mdw") == run_job(run_copy_path, path) == [(100, "wa", "")]
    assert run_job(run_copy_path, tier="ipa") == run_job(run_copy_path) == [(100, "ua", "")]


def test_tier_option_goes_to_the_files_that_have_tiers(tmp_path):
    eaf = str(write_eaf(tmp_path / "market.eaf", {}, {"mdw": [(1, 2, "wa" * 300)]}))
    csv = str(write_sentences(tmp_path / "all.csv", "market,1,2,,he"))
    cases = [
        (None, eaf, None, "mdw"),
        (csv, eaf, None, "mdw"),
        (eaf, csv, "mdw", None),
        (eaf, eaf, "mdw", None),
    ]
    for transcripts, labels, *expected in cases:
        options, label_tier = check_transcripts(TranscriptOptions(transcripts, "mdw"), labels, [])
        assert [options.tier, label_tier] == expected
    with pytest.raises(DpngramError, match="--translations 'ft' names a tier of --transcripts"):
        check_transcripts(TranscriptOptions(translations="ft"), None, [])


def test_correction_replaces_only_its_own_speakers_sentence():
    edits = SentenceEdits.from_rows(
        [
            (1, 0, 300, "wa", "", "A", "file", 1),
            (1, 100, 250, "ee", "", "B", "file", 1),
            (1, 295, 400, "la", "", "A", "file", 1),
            (1, 0, 300, "wá", "", "", "log", 2),
        ]
    )
    sentences = resolve_edits(edits)
    assert list(zip(sentences.text, sentences.speaker, sentences.is_overlapped, strict=True)) == [
        ("wá", "A", True),
        ("ee", "B", True),
        ("la", "A", False),
    ]


def test_discover_stores_sentences_and_rejects_a_late_one(
    run_copy_path, sample_directory, cluster_options, tmp_path
):
    path = write_sentences(tmp_path / "all.csv", "market,1,2,,he")
    dpngram.discover(sample_directory, run_copy_path, transcripts=path, **cluster_options)
    write_sentences(path, "market,1,9000,,she")
    with pytest.raises(DpngramError, match="past the end of market"):
        dpngram.discover(sample_directory, run_copy_path, **cluster_options)
    assert load_sentences(Run.open(run_copy_path)).translation.tolist() == ["he"]


@pytest.fixture
def discover_sentences(cluster_options, tmp_path):
    """A function that writes a recording, runs a job, and returns the recording and start of each translation."""
    (audio := tmp_path / "audio").mkdir()

    def discover(name, samples, **options):
        soundfile.write(audio / f"{name}.wav", samples, 16000)
        run = dpngram.discover(audio, tmp_path / "run", until="recordings", **options, **cluster_options)
        sentences = load_sentences(run)
        names, starts, _ = run.convert_to_seconds(sentences.recording, sentences.start, sentences.end)
        return dict(zip(sentences.translation, zip(names, starts.round(1), strict=True), strict=True))

    return discover


def test_sentences_follow_copies_and_duplicate_intervals(discover_sentences, tmp_path):
    path = write_sentences(tmp_path / "all.csv", "excerpt,2,4,,wa")
    assert discover_sentences("excerpt", load_speech_interval(10, 25), transcripts=path) == {
        "wa": ("excerpt", 2)
    }
    path.unlink()
    assert discover_sentences("whole", load_speech_interval(0, 45)) == {"wa": ("whole", 12)}
    mixed = np.concatenate([load_speech_interval(0, 10, "school"), load_speech_interval(25, 40)])
    write_sentences(path, "excerpt,2,4,,wa", "mixed,15,18,,la", "mixed,1,3,,bo")
    assert discover_sentences("mixed", mixed) == {
        "wa": ("whole", 12),
        "la": ("whole", 30),
        "bo": ("mixed", 1),
    }


def test_sentences_stay_on_their_sound_when_the_recording_is_edited(discover_sentences, tmp_path, caplog):
    caplog.set_level("WARNING")
    original = load_speech_interval(0, 30)
    discover_sentences("other", load_speech_interval(0, 10, "school"))
    path = write_sentences(tmp_path / "all.csv", "talk,1,3,,wa", "talk,12,15,,la", "talk,26,29,,bo")
    expected = {"wa": ("talk", 1), "la": ("talk", 12), "bo": ("talk", 26)}
    assert discover_sentences("talk", original, transcripts=path) == expected
    assert discover_sentences("talk", load_speech_interval(5, 30)) == {"la": ("talk", 7), "bo": ("talk", 21)}
    assert "2 sentence(s) have times from before" in caplog.text and "their sound is gone" in caplog.text

    # The text of one is corrected, and the times of another.
    write_sentences(path, "talk,1,3,,wa", "talk,12,15,,lá", "talk,21,24,,bo")
    assert discover_sentences("talk", load_speech_interval(5, 30)) == {"lá": ("talk", 7), "bo": ("talk", 21)}
    path.unlink()
    assert discover_sentences("talk", load_speech_interval(8, 30)) == {"lá": ("talk", 4), "bo": ("talk", 18)}
    assert "does not exist. The run keeps the sentences" in caplog.text

    (tmp_path / "audio" / "talk.wav").unlink()
    assert discover_sentences("other", load_speech_interval(0, 10, "school")) == {}
    assert "of removed recordings, such as talk, are no longer used" in caplog.text


def test_a_copy_of_a_file_does_not_undo_a_later_correction(run_copy_path, tmp_path):
    run_job(run_copy_path, original := write_sentences(tmp_path / "all.csv", "market,1,2,wa,"))
    write_sentences(original, "market,1,2,wá,", modified=2000)
    copy = write_sentences(tmp_path / "copy.csv", "market,1,2,wa,", "market,3,4,la,", modified=3000)
    assert run_job(run_copy_path, copy) == run_job(run_copy_path) == [(100, "wá", ""), (300, "la", "")]
    write_sentences(copy, "market,1,2,wà,", modified=4000)
    assert run_job(run_copy_path) == [(100, "wà", "")]
    write_sentences(original, "market,1,2,wa,", modified=5000)
    assert run_job(run_copy_path) == [(100, "wa", "")]


def test_a_new_path_inherits_the_tier_names_that_it_has(run_copy_path, tmp_path):
    tiers = {"mdw": [(1, 2, "wa")], "fr": [(1, 2, "il")]}
    run_job(run_copy_path, write_eaf(tmp_path / "market.eaf", {}, tiers), tier="mdw", translations="fr")
    for file_tiers, expected in [(tiers, ("mdw", "fr")), ({"tx": [(1, 2, "wa")]}, (None, None))]:
        path = write_eaf(tmp_path / f"{len(file_tiers)}.eaf", {}, file_tiers)
        options, _ = check_transcripts(TranscriptOptions(str(path)), None, [str(run_copy_path)])
        assert (options.tier, options.translations) == expected


@pytest.mark.parametrize("name", ["all.csv", "market.txt"])
def test_text_is_refused_on_mfccs_and_not_remembered(
    run_copy_path, sample_directory, cluster_options, tmp_path, name
):
    path = write_sentences(tmp_path / name, "market,1,2,wa,he")
    with pytest.raises(DpngramError, match="Add --features openai/whisper-tiny"):
        dpngram.discover(sample_directory, run_copy_path, transcripts=path, **cluster_options)
    assert run_job(run_copy_path) == []


def test_translations_alone_need_no_encoder(run_copy_path, sample_directory, cluster_options, tmp_path):
    supervision = {"id": "1", "recording_id": "market", "start": 1, "duration": 1, "channel": 0, "text": "wa"}
    path = tmp_path / "supervisions.jsonl"
    path.write_text(json.dumps(supervision | {"custom": {"translation": "he"}}))
    arguments = {"transcripts": path, "until": "recordings", **cluster_options}
    with pytest.raises(DpngramError, match="only the translations, add --tier ''"):
        dpngram.discover(sample_directory, run_copy_path, **arguments)
    dpngram.discover(sample_directory, run_copy_path, tier="", **arguments)
    assert run_job(run_copy_path) == [(100, "", "he")]


def test_notes_in_a_directory_do_not_hide_its_table(run_copy_path, tmp_path):
    (directory := tmp_path / "transcripts").mkdir()
    write_sentences(directory / "all.csv", "market,1,2,wa,")
    (directory / "README.txt").write_text("notes")
    assert run_job(run_copy_path, directory) == [(100, "wa", "")]
