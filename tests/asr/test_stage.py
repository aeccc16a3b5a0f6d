"""`discover` with transcribed sentences, on a synthetic language."""

import shutil
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import dpngram
from dpngram.asr import entries, head, training
from dpngram.asr.alignment import MISMATCH, NO_SPEECH, TOO_MANY_LETTERS
from dpngram.asr.spotting import find_typed_word
from dpngram.asr.stage import run_training_task
from dpngram.errors import DpngramError
from dpngram.formats.annotations import read_intervals
from dpngram.formats.csv_files import write_csv
from dpngram.formats.intervals import Intervals
from dpngram.runtime.pool import InlinePool
from dpngram.terms.spellings import load_spellings
from dpngram.terms.transcribed_words import stage as transcribed_words
from support.runs import get_modification_times
from support.spoken_sentences import NEW_WORD, WORDS, write_corpus

WRONG_ROW, WORDY_ROW, UNCLEAR_ROW = 3, 5, 7
TOLERANCE = 0.061  # seconds


def write_sentences(path, sentences):
    with path.open("w", encoding="utf-8", newline="") as stream:
        write_csv(stream, ["recording", "start", "end", "text"], sentences.rows())
    return path


def find_spoken_word(corpus, recording, start, end):
    """Return the word that was spoken from about `start` to about `end`, if any."""
    words = corpus.words
    is_near = (abs(words.start - start) < TOLERANCE) & (abs(words.end - end) < TOLERANCE)
    return next(iter(words.label[is_near & (words.recording == recording)]), None)


def list_spoken_words(corpus, table):
    times = corpus.run.convert_to_seconds(table.recording, table.start, table.end)
    return np.array([find_spoken_word(corpus, *interval) for interval in zip(*times, strict=True)], object)


@pytest.fixture(scope="module", autouse=True)
def small_head():
    """The workers are threads, so they see these values."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(head, "HIDDEN_WIDTH", 64)
        patch.setattr(head, "BATCH_SIZE", 128)
        patch.setattr(training, "MAX_STEP_COUNT", 250)
        yield


@pytest.fixture(scope="module")
def corpus(sample_directory, cluster_options, tmp_path_factory):
    directory, paths = tmp_path_factory.mktemp("asr"), sorted(sample_directory.glob("*.opus"))
    sentences, words = write_corpus(directory, paths)
    transcribed = sentences[sentences.recording != paths[-1].stem]
    texts = transcribed.label
    texts[WRONG_ROW], texts[WORDY_ROW] = "dzuge lomba tasi puya", " ".join(WORDS * 3)
    first, _, *others = texts[UNCLEAR_ROW].split()
    texts[UNCLEAR_ROW] = f"«{first}, [laughs] {' '.join(others)}!»"
    transcribed = Intervals.concatenate([transcribed, Intervals.from_rows([(paths[0].stem, 0, 0.8, "kaa")])])
    options = {
        "features": directory / "features",
        "vad": directory / "speech.vad",
        "settings": {"job.block": 60},
    }
    path = write_sentences(directory / "sentences.csv", transcribed)
    run = dpngram.discover(paths, directory / "run", transcripts=path, **options, **cluster_options)
    return SimpleNamespace(run=run, directory=directory, paths=paths, words=words, transcribed=transcribed)


def test_transcribed_words_get_their_times_and_keep_their_spelling(corpus):
    aligned = entries.load_aligned_words(corpus.run)
    assert len(aligned) == 4 * (len(corpus.transcribed) - 3)
    assert {*aligned.word} > {*WORDS, "[laughs]"}
    assert (list_spoken_words(corpus, aligned) == aligned.word).mean() > 0.9


def test_sentences_that_do_not_fit_are_listed_with_the_reason(corpus):
    misfits = {row["text"]: row["reason"] for row in corpus.run.summary["misfit_sentences"]}
    texts = corpus.transcribed.label
    assert misfits == {texts[WRONG_ROW]: MISMATCH, texts[WORDY_ROW]: TOO_MANY_LETTERS, "kaa": NO_SPEECH}


def test_the_draft_has_the_other_speech_with_known_and_new_words(corpus):
    draft, lines = entries.load_draft(corpus.run), read_intervals(corpus.directory / "run" / "draft.wrd")
    assert Counter(lines.label) == Counter(draft.word) and NEW_WORD in draft.word
    assert (list_spoken_words(corpus, draft) == draft.word).mean() > 0.8
    assert (lines.recording != corpus.paths[-1].stem).sum() == 2 * 4  # in the two misfits that have speech
    assert ((draft.confidence >= 0) & (draft.confidence <= 1)).all()
    assert corpus.run.summary["character_error_rate"] < 10


def test_each_word_is_one_term_with_its_spelling(corpus):
    occurrences, spellings = corpus.run.occurrences, load_spellings(corpus.run)
    spoken, counts = list_spoken_words(corpus, occurrences), Counter(corpus.words.label)
    for word in WORDS:
        term = spellings.spelling.tolist().index(word)
        assert (spoken[occurrences.term == term] == word).sum() >= 0.6 * counts[word]
        assert spellings.transcribed_count[term] > 0
    term = Counter(occurrences.term[spoken == NEW_WORD]).most_common(1)[0][0]
    assert (spellings.spelling[term], spellings.transcribed_count[term]) == (NEW_WORD, 0)
    assert set(corpus.run.terms().label) == {""}  # a suggestion is not a label


def test_the_merged_terms_do_not_depend_on_the_shards(corpus, tmp_path, monkeypatch):
    run = dpngram.Run.open(shutil.copytree(corpus.run.path, tmp_path / "run"))
    expected = run.store.read_attributes(run.entries.occurrences)["checksums"]
    assert not run.store.list_entries("corpus/words")
    run.store.delete(run.entries.occurrences)
    shards = [*np.unique(run.layout.recording)[::-1, None], np.empty(0, np.uint64)]
    monkeypatch.setattr(transcribed_words, "plan_shards", lambda _: shards)
    monkeypatch.setattr(transcribed_words, "MAX_TERMS_PER_TASK", 7)
    transcribed_words.run_stage(
        InlinePool(), run.replace_entries(occurrences=run.entries.clustered_occurrences)
    )
    assert run.store.read_attributes(run.entries.occurrences)["checksums"] == expected


@pytest.mark.parametrize("text", ["MWANA", "mwa\u0301na", NEW_WORD])
def test_a_typed_word_is_found(corpus, text):
    hits = find_typed_word(corpus.run, text, 2)
    assert list_spoken_words(corpus, hits).tolist() == [NEW_WORD if text == NEW_WORD else "mwána"] * 2
    assert (np.diff(hits.confidence) <= 0).all() and hits.confidence[0] > 0.5


def test_a_typed_word_is_found_however_low_its_score(corpus):
    hits = find_typed_word(corpus.run, NEW_WORD[:2] + NEW_WORD[-1:] * 2 + NEW_WORD[2:], 300)
    assert list_spoken_words(corpus, hits[:1]).tolist() == [NEW_WORD]
    assert hits.confidence[-1] < 1e-4


def test_a_typed_word_needs_a_model_and_a_known_letter(corpus, finished_run):
    with pytest.raises(DpngramError, match="no letter of 'щи'"):
        find_typed_word(corpus.run, "щи")
    with pytest.raises(DpngramError, match="--transcripts"):
        find_typed_word(finished_run, "wa")


def test_interrupted_training_resumes_to_the_same_model(corpus, tmp_path, monkeypatch):
    run = dpngram.Run.open(shutil.copytree(corpus.run.path, tmp_path / "run"))
    name, train_network, calls = run.entries.asr_model, training.train_network, []
    run.store.delete(name)

    def count_calls(*arguments):
        calls.append(arguments)
        return train_network(*arguments)

    monkeypatch.setattr(training, "train_network", count_calls)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(training, "count_errors", Mock(side_effect=MemoryError))
        run_training_task(run)
    assert len(calls) == 4
    assert run_training_task(run) is None and len(calls) == 6
    assert run.store.read_attributes(name) == corpus.run.store.read_attributes(name)


def test_a_translation_changes_nothing_and_a_correction_is_learnt(corpus, cluster_options, tmp_path):
    path = shutil.copytree(corpus.run.path, tmp_path / "run")
    times, row = get_modification_times(path), corpus.transcribed[[WRONG_ROW]]
    (tmp_path / "fr.csv").write_text(
        f"recording,start,end,text,translation\n{corpus.paths[-1].stem},1,2,,enfant"
    )
    run = dpngram.discover(corpus.paths, path, transcripts=tmp_path / "fr.csv", **cluster_options)
    assert run.entries.asr_model == corpus.run.entries.asr_model
    assert all(file.stat().st_mtime_ns == time for file, time in times.items() if "draft" in file.parent.name)

    correction = replace(row, label=[" ".join(corpus.words.label[4 * WRONG_ROW :][:4])])
    run = dpngram.discover(
        corpus.paths, path, transcripts=write_sentences(tmp_path / "fix.csv", correction), **cluster_options
    )
    assert run.entries.asr_model != corpus.run.entries.asr_model and len(run.summary["misfit_sentences"]) == 2


def test_unusable_sentences_give_a_warning_and_no_draft(corpus, cluster_options, tmp_path, capsys):
    path = shutil.copytree(corpus.run.path, tmp_path / "run")
    shuffled = replace(corpus.transcribed, label=np.roll(corpus.transcribed.label, 9))
    options = {
        "features": corpus.directory / "features",
        "vad": corpus.directory / "speech.vad",
        "reset": True,
    }
    run = dpngram.discover(
        corpus.paths,
        path,
        transcripts=write_sentences(tmp_path / "all.csv", shuffled),
        **options,
        **cluster_options,
    )
    assert "do not fit their sound" in capsys.readouterr().err and len(run.occurrences)
    assert not (path / "draft.wrd").exists() and "character_error_rate" not in run.summary
    assert len(entries.load_draft(run)) == len(load_spellings(run)) == 0


def test_too_little_text_is_refused_and_not_remembered(corpus, cluster_options, tmp_path):
    path = shutil.copytree(corpus.run.path, tmp_path / "run")
    arguments = {"transcripts": write_sentences(tmp_path / "all.csv", corpus.transcribed[:3])}
    arguments |= {"features": corpus.directory / "features", "reset": True, **cluster_options}
    for out in (path, tmp_path / "new"):
        with pytest.raises(DpngramError, match=r"too little text: \d+ letters, and at least 600"):
            dpngram.discover(corpus.paths, out, **arguments)
    assert not (tmp_path / "new").exists()
    assert dpngram.discover(corpus.paths, path, **cluster_options).entries == corpus.run.entries


def test_a_removed_recording_leaves_the_draft(corpus, cluster_options, tmp_path):
    path = shutil.copytree(corpus.run.path, tmp_path / "run")
    assert corpus.paths[-1].stem in read_intervals(path / "draft.wrd").recording
    run = dpngram.discover(corpus.paths[:-1], path, **cluster_options)
    assert entries.has_model(run) and corpus.paths[-1].stem not in (path / "draft.wrd").read_text("utf-8")


def test_remembered_sentences_give_a_warning_on_mfccs(corpus, cluster_options, tmp_path, capsys):
    options = {"from_run": corpus.run, "features": "mfcc", "until": "features"}
    run = dpngram.discover(corpus.paths, tmp_path / "run", **options, **cluster_options)
    assert "Add --features openai/whisper-tiny" in capsys.readouterr().err and not entries.has_model(run)
