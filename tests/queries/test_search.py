import csv
import io
from itertools import combinations

import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner

from dpngram import DpngramError, discover
from dpngram.asr.words import Words
from dpngram.cli import main
from dpngram.queries import search
from dpngram.recordings.decoding.audio import read_spans


@pytest.fixture(scope="module")
def term(finished_run):
    """The occurrences of the most confident term that has at least four."""
    terms = finished_run.terms()
    terms = terms[np.bincount(terms.term)[terms.term] >= 4]
    return terms[terms.term == terms.term[terms.confidence.argmax()]]


def get_span(term, row=0):
    return term.recording[row], float(term.start[row]), float(term.end[row])


def is_in_term(hits, term):
    """Return a mask of the `hits` whose midpoint is in an occurrence of `term`."""
    midpoint = (hits.start + hits.end)[:, None] / 2
    is_inside = (hits.recording[:, None] == term.recording) & (term.start < midpoint) & (midpoint < term.end)
    return is_inside.any(axis=1)


def write_labels(path, term, labels):
    rows = "".join("{},{},{},{}\n".format(*get_span(term, row), label) for row, label in enumerate(labels))
    path.write_text(f"recording,start,end,label\n{rows}", "utf-8")
    return path


def test_a_span_finds_itself_and_then_its_term_with_no_overlaps(finished_run, term):
    name, start, end = get_span(term)
    hits = search(finished_run, (name, start, end), top=30)
    assert (hits.recording[0], hits.start[0], hits.end[0]) == pytest.approx((name, start, end), abs=0.03)
    assert len(hits) == 30 and is_in_term(hits, term)[:3].all() and (np.diff(hits.score) <= 0).all()
    for a, b in combinations(hits.rows(), 2):
        assert a[1] != b[1] or a[3] <= b[2] or b[3] <= a[2]


@pytest.mark.parametrize(("rate", "gain", "silence"), [(16000, 1, 0), (44100, 0.02, 1.5)])
def test_excerpt_file_finds_the_same_hits_as_its_span(
    finished_run, sample_directory, term, tmp_path, rate, gain, silence
):
    name, start, end = get_span(term)
    (samples,) = read_spans(str(sample_directory / f"{name}.opus"), [(start, end)])
    samples = np.pad(samples, int(silence * 16000))
    samples += np.random.default_rng(0).normal(0, 0.005, len(samples))
    soundfile.write(file := tmp_path / "word.wav", gain * soxr.resample(samples, 16000, rate), rate, "PCM_24")
    for query in (file, f"{file}@{silence}-{silence + end - start:.2f}"):
        hits = search(finished_run, query, top=3)
        assert (hits.recording[0], hits.start[0], hits.end[0]) == pytest.approx((name, start, end), abs=0.12)
        assert is_in_term(hits, term).all() and hits.score[0] > 0.6


def test_query_may_contain_a_pause(finished_run):
    name, id = finished_run.recordings.name[0], finished_run.recordings.id[0]
    (_, end), (start, _) = finished_run.load_segments(id)[:2] / 100
    (hit,) = search(finished_run, (name, end - 0.6, start + 0.6), top=1).rows()
    assert hit[1:4] == pytest.approx((name, end - 0.6, start + 0.6), abs=0.05)


def test_batched_queries_match_individual_queries(finished_run, term):
    queries = [get_span(term), int(term.term[0]), get_span(term, 1)]
    expected = [row for query in queries for row in search(finished_run, query, top=4).rows()]
    assert list(search(finished_run, queries, top=4).rows()) == expected


def test_label_query_excludes_struck_occurrences(finished_run, run_copy_path, term, tmp_path):
    assert is_in_term(search(finished_run, f"#{term.term[0]}", top=40), term[1:2]).any()
    labels = write_labels(tmp_path / "labels.csv", term, ["ngɔ\u0301ma\u0300", "[strike]"])
    for hits in [search(run_copy_path, "ngɔ́mà", top=40, labels=file) for file in (labels, None)]:
        assert is_in_term(hits, term)[:3].all() and not is_in_term(hits, term[1:2]).any()
    with pytest.raises(DpngramError, match="no term"):
        search(run_copy_path, int(term.term[0]), labels=write_labels(labels, term, ["[hide]"]))


def test_a_word_that_is_no_label_is_searched_for_by_spelling(finished_run, term, monkeypatch):
    recording = finished_run.recordings.id[finished_run.recordings.name == "market"][0]
    monkeypatch.setattr("dpngram.queries.parsing.has_model", lambda _: True)
    monkeypatch.setattr(
        "dpngram.asr.spotting.find_typed_word",
        lambda run, text, count: Words.from_rows([(recording, 100, 100 + 10 * len(text), text, 0.5)]),
    )
    hits = search(finished_run, ["mvua", int(term.term[0]), "text:7"], top=1)
    assert list(hits[::2].rows()) == [("mvua", "market", 1, 1.4, 0.5), ("text:7", "market", 1, 1.1, 0.5)]
    assert is_in_term(hits[1:2], term).all()
    for mistyped in ("missing.wav", "market@1", "label:mvua"):
        with pytest.raises(DpngramError, match="is not a file"):
            search(finished_run, mistyped)


def test_a_tier_without_labels_is_rejected(finished_run):
    with pytest.raises(DpngramError, match="--labels, which was not given"):
        search(finished_run, 0, tier="gloss")


def test_the_command_prints_csv_in_which_a_label_stays_text(run_copy_path, term, tmp_path):
    labels = str(write_labels(tmp_path / "labels.csv", term, ["=ka"]))
    arguments = ["search", str(run_copy_path), "=ka", "market@1-2", "--top", "2", "--labels", labels]
    result = CliRunner().invoke(main, arguments)
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert header == ["query", "recording", "start", "end", "score"]
    assert [row[0] for row in rows] == ["'=ka", "'=ka", "market@1-2", "market@1-2"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("markt@1-2", "is it 'market'"),
        ("market@2-1", "start=2, end=1"),
        ("market@1-40", r"end <= start \+ 10"),
        ("market@100-101", "past the end"),
        ("market@1-1.01", "too little speech"),
        ("potatoes", "spelling needs a run that was given --transcripts"),
        ("text:7", "spelling needs a run that was given --transcripts"),
        ("99999", "no term 99999"),
        ("missing.wav", "is not a file"),
        ("", "is not a file"),
        ("empty.wav", "empty file"),
        ("silent.wav", "too little speech"),
        ("click.wav", "too little speech"),
        ("long.wav", "longer than 10 s"),
    ],
)
def test_invalid_query_is_rejected_with_its_cause(finished_run, tmp_path, monkeypatch, query, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty.wav").touch()
    for name, samples in {
        "silent": np.zeros(8000),
        "click": np.ones(3),
        "long": np.sin(np.arange(99_000) ** 2 / 1e4),
    }.items():
        soundfile.write(f"{name}.wav", samples * np.linspace(0.2, 1, len(samples)), 8000)
    with pytest.raises(DpngramError, match=message):
        search(finished_run, query)


def test_encoder_run_accepts_span_and_file_queries(sample_directory, tmp_path, cluster_options):
    transformers = pytest.importorskip("transformers", reason="needs the extra 'encoder'")
    transformers.set_seed(0)
    sizes = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.Wav2Vec2Config(**sizes, conv_dim=[32] * 7, num_conv_pos_embeddings=4)
    transformers.Wav2Vec2Model(config).save_pretrained(tmp_path / "model")
    recording_samples, word = read_spans(str(sample_directory / "market.opus"), [(0, 12), (6, 7)])
    soundfile.write(tmp_path / "market.wav", recording_samples, 16000)
    soundfile.write(tmp_path / "word.wav", word, 16000)
    run = discover(tmp_path / "market.wav", tmp_path / "run", features=tmp_path / "model", **cluster_options)
    hits = search(run, ["market@6-7", tmp_path / "word.wav"], top=1)
    assert (hits.start + hits.end) / 2 == pytest.approx([6.5, 6.5], abs=0.15)
