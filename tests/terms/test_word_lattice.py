"""Clustering of synthetic wide frames: words are smooth random frames, spoken with no pauses by three speakers."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from dpngram.features.feature_block import FeatureBlock, WideBlock
from dpngram.matches.pruning import convert_paths_to_matches
from dpngram.matches.verification import MIN_SCORE, score_matches
from dpngram.settings.discovery import TermSettings
from dpngram.terms.candidates import Members
from dpngram.terms.word_lattice.lattice import Lattice
from dpngram.terms.word_lattice.selection import select_terms
from dpngram_kernels import Scoring, cpu, quantize_frames
from dpngram_kernels.wide_frames import WIDE_WIDTH, quantize_wide_frames
from support.clustering import cluster_speech

WORD_COUNT, SPEAKER_COUNT, OFFSET = 12, 3, 0.45


def verify_matches(matches, speech):
    scores = score_matches(matches, speech, speech)
    return replace(matches, score=scores)[scores >= MIN_SCORE]


def synthesize_frames(rng, length):
    frames = gaussian_filter1d(rng.normal(size=(length, WIDE_WIDTH)), 1.5, axis=0)
    return frames / frames.std()


def build_speech(segments):
    lengths, count = np.array([*map(len, segments)]), len(segments)
    frames = quantize_wide_frames(np.concatenate(segments))
    return WideBlock(
        np.arange(count),
        np.zeros(count),
        2 * lengths,
        lengths,
        frames,
        np.zeros((count, 40)),
        np.zeros(len(frames)),
    )


def search_speech(speech):
    narrow = FeatureBlock(
        speech.recording,
        speech.start,
        speech.end,
        speech.length,
        quantize_frames(speech.frames[:, :39].astype(float), OFFSET),
    )
    paths = cpu.find_paths(narrow.batch, None, Scoring(1, -0.5, OFFSET, 2, 0.05, 9, 12))
    return convert_paths_to_matches(paths, narrow, narrow, 2)


def synthesize_corpus(seed):
    """Return verified matches, the speech, and each token as (recording, start, end, word)."""
    rng, segments, tokens = np.random.default_rng(seed), [], []
    words = [synthesize_frames(rng, rng.integers(14, 28)) for _ in range(WORD_COUNT)]
    accents = [
        [word + 0.4 * synthesize_frames(rng, len(word)) for word in words] for _ in range(SPEAKER_COUNT)
    ]
    for recording in range(45):
        frames = []
        for word in rng.integers(WORD_COUNT, size=5).tolist():
            template = accents[recording % SPEAKER_COUNT][word]
            rows = (
                np.linspace(0, len(template) - 1, round(len(template) * rng.uniform(0.9, 1.1)))
                .round()
                .astype(int)
            )
            tokens.append((recording, 2 * len(frames), 2 * (len(frames) + len(rows)), word))
            frames += list(template[rows] + 0.4 * synthesize_frames(rng, len(rows)))
        segments.append(np.array(frames))
    speech = build_speech(segments)
    return verify_matches(search_speech(speech), speech), speech, tokens


def find_selected_terms(intervals_by_term, priorities):
    terms = np.repeat(range(len(intervals_by_term)), [*map(len, intervals_by_term)])
    members = Members(terms, np.concatenate(intervals_by_term), np.full(len(terms), 0.7))
    return set(terms[select_terms(members, np.array(priorities))])


@pytest.mark.parametrize(("seed", "shard_count"), [(0, 1), (1, 1), (2, 1), (0, 2), (1, 5), (2, 9)])
def test_each_word_is_one_of_the_top_terms_whole_and_across_speakers(seed, shard_count):
    matches, speech, tokens = synthesize_corpus(seed)
    occurrences, _ = cluster_speech(matches, speech, TermSettings(trim=0), shard_count=shard_count)
    hits = Counter(
        (term, word)
        for term, recording, start, end, *_ in occurrences[occurrences.term < 1.5 * WORD_COUNT].rows()
        for token_recording, token_start, token_end, word in tokens
        if recording == token_recording and max(abs(start - token_start), abs(end - token_end)) <= 6
    )
    assert len({term for term, _ in hits}) == len({word for _, word in hits}) == len(hits) == WORD_COUNT
    assert hits.total() >= 0.9 * len(tokens)


@pytest.mark.parametrize("shard_count", [1, 4])
def test_likely_boundaries_are_those_of_words(shard_count):
    matches, speech, tokens = synthesize_corpus(0)
    _, boundaries = cluster_speech(matches, speech, shard_count=shard_count)
    expected = {(recording, start + error) for recording, start, *_ in tokens for error in range(-4, 5)}
    likely = [row[:2] for row in boundaries[boundaries.probability > 0.5].rows()]
    assert len(likely) >= 0.85 * 4 * 45
    assert np.mean([row in expected for row in likely]) >= 0.9


def test_a_frequent_word_is_one_term_although_no_match_joins_its_speakers():
    matches, speech, _ = synthesize_corpus(0)
    within_speakers = matches[matches.a_recording % SPEAKER_COUNT == matches.b_recording % SPEAKER_COUNT]
    occurrences, _ = cluster_speech(within_speakers, speech)
    for term in range(WORD_COUNT // 2):
        assert len(set(occurrences.recording[occurrences.term == term] % SPEAKER_COUNT)) == SPEAKER_COUNT


def test_terms_are_independent_of_the_order_of_matches():
    matches, speech, _ = synthesize_corpus(0)
    shuffled = matches[np.random.default_rng(0).permutation(len(matches))]
    expected, actual = (
        list(cluster_speech(each, speech, TermSettings())[0].rows()) for each in (matches, shuffled)
    )
    assert actual == expected


def test_a_higher_threshold_keeps_fewer_occurrences():
    matches, speech, _ = synthesize_corpus(0)
    counts = [len(cluster_speech(matches, speech, TermSettings(threshold=value))[0]) for value in (3.65, 20)]
    assert counts[0] > counts[1]


@pytest.mark.parametrize("length", [2, 5, 12, 70])
def test_two_equal_segments_of_any_length_are_clustered_without_error(length):
    speech = build_speech([synthesize_frames(np.random.default_rng(0), length)] * 2)
    matches = search_speech(build_speech([synthesize_frames(np.random.default_rng(0), 20)] * 2))[:1]
    whole = {"a_start": [0], "b_start": [0], "a_end": [2 * length], "b_end": [2 * length]}
    occurrences, _ = cluster_speech(replace(matches, **whole), speech, TermSettings())
    assert (
        (occurrences.start >= 0)
        & (occurrences.end - occurrences.start >= 6)
        & (occurrences.end <= 2 * length)
    ).all()


@pytest.mark.parametrize("match_count", [0, 1])
@pytest.mark.parametrize("shard_count", [1, 4])
def test_shards_and_partitions_may_have_no_matches(shard_count, match_count):
    matches, speech, _ = synthesize_corpus(0)
    occurrences, _ = cluster_speech(matches[:match_count], speech, shard_count=shard_count)
    assert set(occurrences.recording) <= {
        *matches.a_recording[:match_count],
        *matches.b_recording[:match_count],
    }


def test_verification_drops_a_match_that_only_the_narrow_frames_support():
    rng = np.random.default_rng(0)
    word, impostor = synthesize_frames(rng, 25), synthesize_frames(rng, 25)
    impostor[:, :39] = word[:, :39]
    impostor[:, 39:] -= 0.2 * word[:, 39:]
    speech = build_speech([word, word + 0.3 * synthesize_frames(rng, 25), impostor])
    matches = search_speech(speech)
    assert len(matches) == 3
    assert [(row[0], row[3]) for row in verify_matches(matches, speech).rows()] == [(0, 1)]


def test_arcs_stay_in_their_segment_and_their_posteriors_sum_to_one_over_each_frame():
    rng, bounds = np.random.default_rng(0), np.array([0, 2, 90, 400, 410])
    lattice = Lattice.from_scores(rng.normal(size=410).astype(np.float32), bounds)
    start, end = lattice.intervals.T
    assert (np.searchsorted(bounds, start, "right") == np.searchsorted(bounds, end)).all()
    posteriors = lattice.compute_posteriors(rng.uniform(0, 5, len(start)))
    np.testing.assert_allclose(
        np.cumsum(np.bincount(start, posteriors, 411) - np.bincount(end, posteriors))[:-1], 1
    )


def test_a_fragment_of_one_longer_term_is_dropped_but_a_word_of_a_phrase_is_kept():
    phrase, fragment = [[0, 40], [100, 140]], [[0, 15], [100, 115]]
    word = [[20, 40], [120, 140], [200, 220]]
    assert find_selected_terms([phrase, fragment, word], [2, 0.1, 0.1]) == {0, 2}


def test_a_likely_word_that_occurs_only_in_one_repeated_phrase_is_kept():
    phrase, word = [[0, 40], [100, 140]], [[0, 15], [100, 115]]
    assert find_selected_terms([phrase, word], [1.0, 1.0]) == {0, 1}


def test_a_term_that_duplicates_one_of_higher_priority_is_dropped():
    word = [[0, 20], [100, 120], [200, 220]]
    variant = [[1, 20], [101, 120], [201, 220], [301, 320]]
    assert find_selected_terms([variant, word], [1.0, 3.0]) == {1}
