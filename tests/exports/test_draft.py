import numpy as np
import pytest

from dpngram.asr.transcripts import TranscriptOptions, select_sentences, update_transcripts
from dpngram.asr.words import Words
from dpngram.exports import draft, export
from dpngram.formats.annotations import read_tiers_and_links
from dpngram.formats.intervals import Intervals
from support.elan_files import write_eaf


@pytest.fixture(autouse=True)
def install_draft(finished_run, monkeypatch):
    """Give the first recording a draft of two sentences."""
    spans = [(100, 130, "wa"), (130, 180, "lá"), (400, 450, "bo"), (460, 500, "di")]
    words = Words.from_rows((finished_run.recordings.id[0], *span, 0.5) for span in spans)
    monkeypatch.setattr(draft, "has_model", lambda run: True)
    monkeypatch.setattr(draft, "load_draft", lambda run: words)
    monkeypatch.setattr(draft, "load_aligned_words", lambda run: words[:0])


def read_sentences(run, path):
    return select_sentences(run, update_transcripts(run, TranscriptOptions(str(path), reset=True)).edits)


def read_tiers(path):
    return {tier.name: tier.spans for tier in read_tiers_and_links(path)[0]}


def correct_text(path, old, new):
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


@pytest.mark.parametrize("format", ["eaf", "textgrid"])
def test_only_corrected_draft_sentences_are_read_back(labelled_run, tmp_path, format):
    run = labelled_run.run
    path = export(run, format, tmp_path / "out")[0]
    tiers = read_tiers(path)
    assert tiers["draft"] == [(0.85, 1.95, "wa lá"), (3.85, 5.15, "bo di")]
    assert (tiers["draft confidence"][0], tiers["labels"]) == ((1, 1.3, "0.50"), [])
    assert len(read_sentences(run, path.parent)) == 0
    correct_text(path, "bo di", "bó adí")
    assert list(read_sentences(run, path.parent).rows()) == [
        (run.recordings.id[0], 385, 515, "bó adí", "", "")
    ]


def test_merged_file_gives_the_users_sentences_and_the_corrections(finished_run, tmp_path):
    name = finished_run.recordings.name[0]
    original = write_eaf(tmp_path / "a.eaf", {f"{name}.opus": 0.5}, {"Ana": [(7, 8, "nga")]})
    first = export(finished_run, "eaf", tmp_path / "first", merge=original)[0]
    correct_text(first, "bo di", "bó adí")
    second = export(finished_run, "eaf", tmp_path / "second", merge=first)[0]
    correct_text(second, "wa lá<", "wa la<")  # on both draft tiers
    sentences = read_sentences(finished_run, second)
    assert list(zip(sentences.start, sentences.text, strict=True)) == [
        (85, "wa la"),
        (385, "bó adí"),
        (750, "nga"),
    ]


@pytest.mark.parametrize("format", ["eaf", "textgrid"])
def test_tiers_tell_confirmed_from_inferred(labelled_run, tmp_path, format):
    run, confirmed, word, gloss, _ = labelled_run
    files = {path.stem: read_tiers(path) for path in export(run, format, tmp_path / "out")}
    assert [(name, *span) for name, tiers in files.items() for span in tiers["confirmed"]] == [
        (*confirmed, word)
    ]
    assert (*confirmed[1:], gloss) in files[confirmed.recording]["glosses"]
    assert [speaker for _, _, speaker in files["market"]["speakers"]] == ["Market"]


def test_continuous_speech_is_split_into_short_disjoint_sentences():
    words = Intervals.from_rows(("a", index / 2, index / 2 + 0.5, f"w{index}") for index in range(200))
    sentences = draft.build_draft_tiers(words, [1.0] * 200)["draft"].group_by_recording()["a"]
    assert " ".join(sentences.label) == " ".join(words.label)
    assert np.all(sentences.end - sentences.start <= 10) and np.all(sentences.start[1:] >= sentences.end[:-1])
    assert len(draft.build_draft_tiers(words[:0], [])["draft"]) == 0
