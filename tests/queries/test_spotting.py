"""Spotting on the sample's run."""

from dataclasses import replace

import numpy as np
import pytest

from dpngram.errors import DpngramError
from dpngram.labels import actions, match_by_iou
from dpngram.labels.edits import Span
from dpngram.queries.spotting import Spotter, scan
from dpngram.queries.spotting.index import SpotIndex
from dpngram.queries.spotting.scoring import align_word
from dpngram.queries.spotting.word_model import WordModel
from dpngram.queries.spotting.words import find_word_occurrences, find_word_terms
from dpngram.run.search_frames import FrameReader, RecordingSpan


@pytest.fixture(scope="module")
def spotter(finished_run):
    return Spotter(finished_run)


@pytest.fixture(scope="module")
def term(finished_run):
    terms = finished_run.terms()
    return terms[terms.term == 0]


def count_overlaps(spans, others):
    return sum(
        name == other_name and min(end, other_end) - max(start, other_start) > 0.5 * (end - start)
        for name, start, end in zip(spans.recording, spans.start, spans.end, strict=True)
        for other_name, other_start, other_end in zip(others.recording, others.start, others.end, strict=True)
    )


def test_the_index_has_the_frames_of_each_occurrence(finished_run):
    index, reader = SpotIndex(finished_run), FrameReader.for_ranking(finished_run)
    occurrences = finished_run.occurrences[::7]
    rows = index.convert_times_to_rows(occurrences.recording, occurrences.start, occurrences.end)
    recording, start, end = index.convert_rows_to_times(rows)
    assert (recording == occurrences.recording).all()
    assert abs(start - occurrences.start).max() <= 1 and abs(end - occurrences.end).max() <= 1
    frames, _ = index.frames.read_intervals(rows)
    spans = map(RecordingSpan, recording.tolist(), start.tolist(), end.tolist())
    expected = np.concatenate([reader.load_span(span)[0] for span in spans])[:, :-1].astype(float)
    assert np.allclose(
        frames[:, :39], 127 * expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=0.51
    )


def test_a_few_examples_find_the_rest_of_their_term(spotter, term):
    spots = spotter.find_occurrences(term[:2], count=len(term))
    assert (match_by_iou(term[2:], spots) >= 0).mean() > 0.6
    assert spots.term[0] == 0 and (np.diff(spots.score) <= 0).all()
    assert count_overlaps(spots, spots) == len(spots)


@pytest.mark.parametrize("kind", ["accepted", "inferred", "rejected", "excluded"])
def test_a_decided_span_is_never_listed(spotter, term, kind):
    decided = spotter.find_occurrences(term[:1], count=10)
    arguments = {"accepted": term[:1], kind: decided}
    spots = spotter.find_occurrences(**arguments, count=50)
    assert len(spots) == 50 and count_overlaps(spots, decided) == 0


def test_a_rejected_span_lowers_similar_ones_and_an_excluded_one_does_not(spotter, term):
    spots = spotter.find_occurrences(term[:1])
    assert spotter.find_occurrences(term[:1], excluded=spots[1:4]).score[0] == pytest.approx(spots.score[0])
    assert spotter.find_occurrences(term[:1], rejected=spots[1:4]).score[0] < spots.score[0]


def test_the_result_does_not_depend_on_the_chunks_of_the_scan(spotter, term, monkeypatch):
    expected = spotter.find_occurrences(term[:3], count=5)
    monkeypatch.setattr(scan, "CHUNK_ROWS", 101)
    assert list(spotter.find_occurrences(term[:3], count=5).rows()) == list(expected.rows())


def test_a_term_is_offered_for_its_own_sound_until_rejected_or_excluded(spotter, term):
    similar = spotter.find_similar_terms(term[1::2])
    assert (similar.term[0], similar.size[0]) == (0, len(term))
    assert 0 not in spotter.find_similar_terms(term[1::2], rejected=term[:1]).term
    assert 0 not in spotter.find_similar_terms(term[1::2], excluded_terms={0}).term


def test_a_term_that_adds_no_occurrence_is_not_offered(spotter, term):
    assert 0 not in spotter.find_similar_terms(term).term


def test_the_labels_give_a_word_its_examples_and_its_decided_spans(spotter, finished_run, term):
    state = finished_run.preview_labels(None)
    spans = [*map(Span, term.recording, term.start, term.end)]
    actions.label_span(state, spans[1], "mvua")
    assert find_word_terms(spotter, state.view, "mvua").term[0] == 0
    assert count_overlaps(find_word_occurrences(spotter, state.view, "mvua"), term[:4]) == 3
    actions.reject(state, spans[0], "mvua")
    actions.label_span(state, spans[2], "other")
    assert 0 not in find_word_terms(spotter, state.view, "mvua").term
    assert count_overlaps(find_word_occurrences(spotter, state.view, "mvua"), term[:4]) == 1
    actions.label_term(state, 0, "third")
    assert 0 not in find_word_terms(spotter, state.view, "other").term
    assert count_overlaps(find_word_occurrences(spotter, state.view, "third"), term) == 0
    with pytest.raises(DpngramError, match="labelled 'mvu'; is it 'mvua'"):
        find_word_occurrences(spotter, state.view, "mvu")


def test_a_selected_span_finds_its_term(spotter, term):
    spots = spotter.search_span(term.recording[0], term.start[0], term.end[0], count=3)
    assert count_overlaps(spots, term[:1]) == 0 and count_overlaps(spots[:1], term) == 1


def test_an_occurrence_after_the_last_speech_is_aligned_with_the_last_frames(finished_run):
    index = SpotIndex(finished_run)
    model = WordModel.from_examples(index, index.occurrence_rows[:1], *np.empty((2, 0, 2), int))
    _, ((start, end),) = align_word(index, model, np.array([index.row_count]))
    assert index.bounds[-3] <= start < end <= index.row_count


def test_a_span_of_several_segments_is_searched_for(spotter):
    assert len(spotter.search_span("market", 2, 12, count=3)) == 3


def test_a_word_without_speech_has_no_candidates(spotter, term):
    silence = replace(term[:1], start=[0], end=[0.01])
    assert len(spotter.find_occurrences(silence)) == len(spotter.find_similar_terms(silence)) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("markt", 1, 2), "no recording named 'markt'"),
        (("market", 2, 1), "start=2, end=1"),
        (("market", 0, 0.01), "too little speech"),
        (("market", 1, 2, 0), "count must be from 1 to 10000, not 0"),
    ],
)
def test_a_bad_argument_is_named(spotter, arguments, message):
    with pytest.raises(DpngramError, match=message):
        spotter.search_span(*arguments)


def test_a_query_raises_the_error_of_loading(finished_run):
    with pytest.raises(DpngramError, match="open the run again"):
        Spotter(finished_run.replace_entries(blocks="blocks/missing")).search_span("market", 1, 2)
