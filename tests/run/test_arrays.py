"""The features, audio and alignments of a run's intervals, and the table of its pairs."""

from dataclasses import replace

import numpy as np
import pytest

from dpngram.errors import DpngramError
from dpngram.formats.intervals import Intervals
from dpngram.labels import match_by_iou
from dpngram.recordings.decoding.audio import read_spans
from dpngram.run import audio_paths
from dpngram.run.search_frames import FrameReader, RecordingSpan


@pytest.fixture(scope="module")
def pairs(finished_run):
    return finished_run.pairs()


def test_the_features_of_a_recording_are_its_stored_frames_and_zero_in_pauses(finished_run):
    recordings = finished_run.recordings
    frames, times = FrameReader.for_ranking(finished_run).load_span(RecordingSpan(recordings.id[0], 0, 10**6))
    features = finished_run.load_features(recordings.name[0])
    assert len(features) == pytest.approx(recordings.seconds[0] / finished_run.frame_shift, abs=1)
    is_speech = features.any(axis=1)
    assert 0 < is_speech.mean() < 1 and np.allclose(np.linalg.norm(features[is_speech], axis=1), 1, atol=0.03)
    is_on_grid = times % 2 == 0
    assert np.allclose(features[times[is_on_grid] // 2], frames[is_on_grid, :-1] / 90)


def test_a_batch_equals_its_intervals_one_by_one(finished_run, pairs):
    columns = [column[:8] for column in (pairs.b_recording, pairs.b_start, pairs.b_end)]
    for load in (finished_run.load_features, finished_run.load_audio):
        for array, interval in zip(load(*columns), zip(*columns, strict=True), strict=True):
            assert np.allclose(array, load(*interval), atol=0.01)
        assert load([], [], []) == []


def test_audio_is_the_samples_of_the_interval(finished_run, sample_directory):
    (expected,) = read_spans(str(sample_directory / "market.opus"), [(1.5, 2)])
    assert len(expected) == 8000 and np.array_equal(finished_run.load_audio("market", 1.5, 2), expected)


def test_audio_that_has_changed_is_refused(finished_run, monkeypatch):
    monkeypatch.setattr(audio_paths, "find_missing_audio", lambda _, mask: mask)
    with pytest.raises(DpngramError, match=r"market\.opus has moved or changed"):
        finished_run.load_audio("market", 1, 2)


def test_a_path_joins_both_ends_at_the_least_cost(finished_run, pairs):
    for a, b, path in finished_run.align_pairs(pairs[:: len(pairs) // 10]):
        assert path[0].tolist() == [0, 0] and path[-1].tolist() == [len(a) - 1, len(b) - 1]
        assert {*map(tuple, np.diff(path, axis=0))} <= {(0, 1), (1, 0), (1, 1)}
        distances, costs = 1 - a @ b.T, np.full((len(a) + 1, len(b) + 1), np.inf)
        costs[0, 0] = 0
        for i, j in np.ndindex(distances.shape):
            costs[i + 1, j + 1] = distances[i, j] + min(costs[i, j], costs[i, j + 1], costs[i + 1, j])
        assert distances[*path.T].sum() == pytest.approx(costs[-1, -1], abs=0.01)


def test_a_data_frame_of_pairs_is_aligned(finished_run, pairs):
    (alignment,) = finished_run.align_pairs(pairs.to_pandas().iloc[[3]])
    expected = finished_run.load_features(pairs.b_recording[3], pairs.b_start[3], pairs.b_end[3])
    assert np.array_equal(alignment.b, expected) and finished_run.align_pairs(pairs[:0]) == []


def test_pairs_have_the_speaker_and_term_of_each_side(finished_run, pairs):
    speakers, terms = finished_run.recordings.speaker, finished_run.terms()
    speaker_by_name = dict(zip(finished_run.recordings.name, speakers, strict=True))
    assert pairs.a_speaker.tolist() == [speaker_by_name[name] for name in pairs.a_recording]
    rows = match_by_iou(Intervals(pairs.b_recording, pairs.b_start, pairs.b_end, pairs.b_term), terms)
    assert (
        np.mean(pairs.b_term == np.where(rows < 0, -1, terms.term[rows])) > 0.98
    )  # seconds round differently
    assert ((pairs.a_term == pairs.b_term) & (pairs.a_term >= 0)).any()


def test_the_lowest_search_score_is_the_threshold(finished_run, pairs):
    assert pairs.search_score.min() == pytest.approx(finished_run.settings.matches.threshold, abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("markt", 0, 1), "no recording named 'markt'; is it 'market'"),
        (("market", 2, 1), "'market': start=2, end=1"),
        (("market", -1, 1), "start=-1"),
        (("market", [0, 1], [1, 9999]), "end=9999"),
        (("market", float("nan"), 1), "start=nan"),
        (("market", "one", 2), "'one'"),
        ((["market"] * 3, [0, 1], 2), r"shape \(3,\).*shape \(2,\)"),
    ],
)
def test_a_bad_interval_is_named(finished_run, arguments, message):
    for load in (finished_run.load_features, finished_run.load_audio):
        with pytest.raises(DpngramError, match=message):
            load(*arguments)


def test_bad_pairs_are_named(finished_run, pairs):
    with pytest.raises(DpngramError, match=r"Terms lacks \['a_recording'"):
        finished_run.align_pairs(finished_run.terms())
    with pytest.raises(DpngramError, match="no recording named 'other'"):
        finished_run.align_pairs(replace(pairs[:1], b_recording=["other"]))
