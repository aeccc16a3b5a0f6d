"""Clustering of synthetic speech: words are smooth random frames, time-scaled and padded with other frames."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from dpngram.features.feature_block import FeatureBlock
from dpngram.matches.pruning import convert_paths_to_matches
from dpngram.terms.seed_growth.frame_buffer import FrameBuffer
from dpngram.terms.seed_growth.merging import merge_terms
from dpngram_kernels import Batch, Scoring, cpu, quantize_frames
from support.clustering import cluster_speech
from support.voices import DEFAULTS

OFFSET, UNIT_SCORE = 0.5, 0.5
SCORING = Scoring(1, -0.5, OFFSET, 1.5, 0.05, 9, 12)


def synthesize_word(rng, length):
    smooth = gaussian_filter1d(rng.normal(size=(length, 39)), 1, axis=0)
    return smooth / smooth.std()


def perturb_word(rng, word, noise_level):
    rescaled = word[
        np.linspace(0, len(word) - 1, round(len(word) * rng.uniform(0.9, 1.1))).round().astype(int)
    ]
    return rescaled + noise_level * synthesize_word(rng, len(rescaled))


def search_sentences(rng, sentences):
    """Return the matches and frames of one recording for each sentence, padded with 20 random frames at each end."""
    segments = [
        np.concatenate([synthesize_word(rng, 20), *words, synthesize_word(rng, 20)]) for words in sentences
    ]
    lengths = np.array([*map(len, segments)])
    frames = quantize_frames(np.concatenate(segments), OFFSET)
    speech = FeatureBlock(
        np.arange(len(segments)), np.full(len(segments), 100), 100 + 2 * lengths, lengths, frames
    )
    return convert_paths_to_matches(cpu.find_paths(speech.batch, None, SCORING), speech, speech, 2), speech


def cluster_matches(matches, speech, shard_count=1):
    return cluster_speech(matches, speech, score_unit=UNIT_SCORE, shard_count=shard_count)[0]


def list_term_recordings(occurrences):
    return [
        set(occurrences.recording[occurrences.term == term].tolist()) for term in np.unique(occurrences.term)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_each_word_is_one_term_with_its_own_extent_and_the_largest_comes_first(seed):
    rng = np.random.default_rng(seed)
    tokens = [
        perturb_word(rng, word, 0.4) for count in (12, 5, 2) for word in [synthesize_word(rng, 24)] * count
    ]
    occurrences = cluster_matches(*search_sentences(rng, [[token] for token in tokens]))
    assert list_term_recordings(occurrences) == [set(range(12)), set(range(12, 17)), {17, 18}]
    ends = 140 + 2 * np.array([*map(len, tokens)])[occurrences.recording]
    assert np.abs(np.r_[occurrences.start - 140, occurrences.end - ends]).max() <= 8


@pytest.mark.parametrize("shard_count", [2, 5])
def test_a_word_that_occurs_in_every_shard_is_one_term(shard_count):
    rng = np.random.default_rng(0)
    words = [synthesize_word(rng, 24) for _ in range(12)]
    matches, speech = search_sentences(rng, [[perturb_word(rng, word, 0.4)] for word in words * 5])
    clusters = list_term_recordings(cluster_matches(matches, speech, shard_count))
    assert sorted(clusters, key=min) == [set(range(word, 60, 12)) for word in range(12)]


def test_a_word_is_found_inside_a_phrase_that_repeats():
    rng = np.random.default_rng(0)
    word, suffix = synthesize_word(rng, 20), synthesize_word(rng, 30)
    sentences = [
        [perturb_word(rng, word, 0.3), *[perturb_word(rng, suffix, 0.3)] * (n < 2)] for n in range(10)
    ]
    assert list_term_recordings(cluster_matches(*search_sentences(rng, sentences))) == [
        set(range(10)),
        {0, 1},
    ]


def test_interpolated_words_are_not_chained_into_one_term():
    rng = np.random.default_rng(0)
    first_word, second_word = synthesize_word(rng, 24), synthesize_word(rng, 24)
    blends = [
        [np.cos(angle) * first_word + np.sin(angle) * second_word] for angle in np.linspace(0, np.pi, 16)
    ]
    clusters = list_term_recordings(cluster_matches(*search_sentences(rng, blends)))
    assert set.union(*clusters) == set(range(16))
    assert all(max(term) - min(term) < 10 for term in clusters)


def test_a_term_includes_occurrences_that_are_linked_only_transitively():
    rng = np.random.default_rng(0)
    word = synthesize_word(rng, 24)
    matches, speech = search_sentences(rng, [[perturb_word(rng, word, 0.3)] for _ in range(40)])
    assert list_term_recordings(
        cluster_matches(matches[matches.b_recording - matches.a_recording <= 2], speech)
    ) == [set(range(40))]


def test_occurrences_are_sorted_by_score_and_terms_by_size_times_confidence():
    rng = np.random.default_rng(0)
    clean_word, noisy_word = synthesize_word(rng, 24), synthesize_word(rng, 24)
    tokens = [perturb_word(rng, noisy_word, 0.6 * (n != 3)) for n in range(8)] + [
        perturb_word(rng, clean_word, 0.1) for _ in range(4)
    ]
    occurrences = cluster_matches(*search_sentences(rng, [[token] for token in tokens]))
    assert occurrences.recording[0] == 3
    assert 0.5 < occurrences.confidence[0] < occurrences.confidence[-1] < 1
    assert (np.diff(occurrences.score[occurrences.term == 0]) <= 0).all()


def test_terms_are_independent_of_the_order_of_matches():
    rng = np.random.default_rng(0)
    words = [synthesize_word(rng, 15) for _ in range(5)]
    matches, speech = search_sentences(
        rng, [[perturb_word(rng, words[n], 0.6) for n in rng.integers(5, size=3)] for _ in range(30)]
    )
    expected = list(cluster_matches(matches, speech).rows())
    assert len(expected) > 50
    assert list(cluster_matches(matches[rng.permutation(len(matches))], speech).rows()) == expected


@pytest.mark.parametrize("shard_count", [1, 3])
def test_unrelated_speech_has_no_terms(shard_count):
    matches, speech = search_sentences(np.random.default_rng(0), [[]] * 50)
    assert not len(cluster_matches(matches, speech, shard_count))
    assert not len(cluster_matches(matches[:0], speech, shard_count))


def test_terms_of_one_word_are_merged_transitively_and_other_terms_are_not():
    rng = np.random.default_rng(0)
    word, other_word = synthesize_word(rng, 24), synthesize_word(rng, 24)
    tokens = [word + 0.3 * synthesize_word(rng, 24) for _ in range(20)] + [other_word] * 2
    batch = Batch.from_segments([quantize_frames(token, OFFSET) for token in tokens])
    buffer = FrameBuffer.from_frames(batch.frames, batch.bounds, UNIT_SCORE, DEFAULTS.terms)
    intervals, terms = np.c_[batch.bounds[:-1], batch.bounds[1:]], np.repeat(range(5), [2, 9, 3, 6, 2])
    similar_pairs = np.array([[0, 2], [10, 11], [13, 14], [19, 20]])
    assert merge_terms(buffer, intervals, terms, similar_pairs, 3).tolist() == [0] * 20 + [4] * 2
    assert merge_terms(buffer, intervals, terms, similar_pairs[:0], 3).tolist() == terms.tolist()
