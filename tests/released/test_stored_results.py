"""A run, a word model and a knowledge base that commit ffa3b20 stored must be read without loss.

The run is of the first 14 s of the sample's market.opus and lighthouse.opus. It also had 4 s of journey.opus, which
was then removed. `units` (12 units) and `words` (4 words) were trained on it, and the knowledge base on those units.
The report and the training checkpoints (`models/{start,units,words}-*`) are omitted, for size.
`expected/` in each archive holds what that commit read from the store or computed with it.
Never regenerate the archives with later code.
"""

import json
import shutil
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import dpngram
from dpngram.phones import KnowledgeBase, recognize

# None is a default. After a setting is renamed, its stored value must be read under the new name.
EXPECTED_SETTINGS = {
    "features.floor_db": 32,
    "features.cmvn_window": 10,
    "features.cepstral_decay": 0.15,
    "job.merge_fan_in": 8,
    "job.max_unpruned_matches": 900_000,
    "job.max_consecutive_failures": 20,
    "job.max_task_duration": 15,
    "terms.short_match_penalty": 0.45,
    "terms.merge_threshold_ratio": 0.75,
    "terms.stationarity_penalty": 1.4,
    "transcription.split_penalty": 1.1,
    "transcription.duration_weight": 0.5,
    "transcription.term_bonus": 2.5,
    "transcription.word_duration": 0.3,
}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """The contents of both archives. Read-only."""
    output_directory = tmp_path_factory.mktemp("released")
    for name in ("format-1-run.tar.xz", "format-1-knowledge-base.tar.xz"):
        shutil.unpack_archive(Path(__file__).with_name(name), output_directory, filter="data")
    return output_directory


@pytest.fixture
def run(directory):
    return dpngram.Run.open(directory / "run")


def assert_rows_equal(table, directory, key):
    expected = json.loads((directory / "expected/run.json").read_text())[key]
    assert len(table) == len(expected) > 0
    for row, expected_row in zip(table.rows(), expected, strict=True):
        assert list(row[: len(expected_row)]) == pytest.approx(expected_row, abs=1e-6)


def compute_frame_agreement(path, expected_path):
    """Return the fraction of 10 ms frames with equal labels, among those that either file labels."""
    labels = np.full((2, 6000), "", object)
    for frame_labels, file in zip(labels, (path, expected_path), strict=True):
        for _, start, end, label in map(str.split, file.read_text().splitlines()):
            frame_labels[round(100 * float(start)) : round(100 * float(end))] = label
    return (labels[0] == labels[1])[(labels != "").any(axis=0)].mean()


@pytest.mark.parametrize("table_name", ["terms", "pairs", "transcription"])
def test_every_row_and_column_is_read(run, directory, table_name):
    assert_rows_equal(getattr(run, table_name)(), directory, table_name)


def test_settings_keep_their_stored_values(run):
    assert {name: attrgetter(name)(run.settings) for name in EXPECTED_SETTINGS} == EXPECTED_SETTINGS


def test_labels_apply_although_one_names_a_retired_recording(run, directory):
    assert sorted(run.recordings.name) == ["lighthouse", "market"]
    terms = run.terms(labels=directory / "labels.csv")
    assert {"first", "second"} <= set(terms.label)
    assert_rows_equal(terms, directory, "labelled_terms")


def test_word_model_transcribes_new_audio_like_the_release(
    run, directory, sample_directory, cluster_options, tmp_path
):
    assert not dpngram.transcribe(
        run, sample_directory / "school.opus", tmp_path / "school.wrd", **cluster_options
    )
    # Voice activity detection runs on the new audio, so segment boundaries may differ from the release's.
    assert compute_frame_agreement(tmp_path / "school.wrd", directory / "expected/school.wrd") > 0.85


def test_knowledge_base_keeps_its_stored_settings(directory):
    assert KnowledgeBase.open(directory / "kb").front.mean_prior_duration == 4


def test_knowledge_base_recognizes_like_the_release(directory, sample_directory, cluster_options, tmp_path):
    recognize(directory / "kb", sample_directory / "school.opus", tmp_path / "school.phn", **cluster_options)
    assert compute_frame_agreement(tmp_path / "school.phn", directory / "expected/school.phn") > 0.995
