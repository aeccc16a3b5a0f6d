"""The CTC kernels and the beam search, against sums and maxima over every path."""

from collections import defaultdict
from itertools import groupby, product

import numpy as np
import pytest

from dpngram.arrays.network import apply_softmax
from dpngram.asr import ctc
from dpngram.asr.beam_search import Decoder
from dpngram.asr.language_model import compute_word_log_probability, fit_language_model
from dpngram.asr.symbols import BLANK, SEPARATOR, WILDCARD

SYMBOL_COUNT = 4


def create_posteriors(seed, frame_count=6):
    return apply_softmax(
        2 * np.random.default_rng(seed).standard_normal((frame_count, SYMBOL_COUNT), np.float32)
    )


def list_path_probabilities(posteriors):
    """Return the probabilities of the paths of each symbol sequence."""
    probabilities = defaultdict(list)
    for path in product(range(SYMBOL_COUNT), repeat=len(posteriors)):
        symbols = tuple(symbol for symbol, _ in groupby(path) if symbol != BLANK)
        probabilities[symbols].append(posteriors[range(len(path)), path].prod(dtype=float))
    return probabilities


def spell_posteriors(path, certainty=0.9):
    return np.where(np.eye(SYMBOL_COUNT)[path], certainty, (1 - certainty) / 3).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_likelihood_and_alignment_are_the_sum_and_the_maximum_over_paths(seed):
    posteriors = create_posteriors(seed)
    for symbols, probabilities in list_path_probabilities(posteriors).items():
        symbols = np.array(symbols, np.int64)
        assert np.exp(ctc.compute_log_likelihood(posteriors, symbols)) == pytest.approx(
            sum(probabilities), rel=1e-4
        )
        path = ctc.list_states(symbols)[ctc.align_symbols(posteriors, symbols)]
        assert posteriors[range(len(path)), path].prod(dtype=float) == pytest.approx(
            max(probabilities), rel=1e-4
        )


def test_too_many_symbols_have_no_alignment_and_no_gradient():
    posteriors, symbols = create_posteriors(0, 4), np.array([2, 2, 2])
    assert ctc.align_symbols(posteriors, symbols) is None
    assert ctc.compute_log_likelihood(posteriors, symbols) == -np.inf
    assert not ctc.compute_logit_gradient(posteriors, symbols).any()


def test_the_gradient_is_that_of_the_likelihood():
    posteriors, symbols = create_posteriors(1, 9), np.array([2, 2, 1, 3])
    direction = np.random.default_rng(0).standard_normal(posteriors.shape, np.float32)
    before, after = (
        ctc.compute_log_likelihood(apply_softmax(np.log(posteriors) + step * direction), symbols)
        for step in (-0.01, 0.01)
    )
    expected = (ctc.compute_logit_gradient(posteriors, symbols) * direction).sum()
    assert (before - after) / 0.02 == pytest.approx(expected, rel=0.01)


def test_a_wildcard_takes_the_frames_that_no_letter_explains_and_teaches_nothing():
    posteriors, symbols = spell_posteriors([2, 1, 3, 2, 3, 1, 3], 0.997), np.array([2, 1, WILDCARD, 1, 3])
    path = ctc.align_symbols(ctc.append_wildcard(posteriors), symbols)
    assert ctc.list_states(symbols)[path].tolist() == [2, 1, *[WILDCARD] * 3, 1, 3]
    assert abs(ctc.compute_logit_gradient(posteriors, symbols)).max() < 0.02


def test_a_band_around_the_diagonal_gives_the_same_alignment(monkeypatch):
    symbols = np.tile([2, 3, 1], 100)
    posteriors = spell_posteriors(symbols.repeat(np.random.default_rng(0).integers(1, 5, len(symbols))))
    expected = ctc.align_symbols(posteriors, symbols)
    monkeypatch.setattr(ctc, "MAX_ALIGNMENT_CELLS", 80 * len(posteriors))
    assert ctc.align_symbols(posteriors, symbols).tolist() == expected.tolist()


@pytest.mark.parametrize("max_transition_count", [2**22, 200])
def test_the_language_model_is_normalized_and_prefers_its_words(monkeypatch, max_transition_count):
    monkeypatch.setattr("dpngram.asr.language_model.MAX_TRANSITION_COUNT", max_transition_count)
    model = fit_language_model(
        [np.array([2, 3, 3, 1, WILDCARD, 1, 3, 2]), np.array([3, 2, 1, 2, 3, 3])], SYMBOL_COUNT
    )
    assert (
        model.probabilities.sum(axis=1) == pytest.approx(1)
        and model.probabilities.size <= max_transition_count
    )
    known, new = (compute_word_log_probability(model, word) for word in ([2, 3, 3], [2, 2, 2]))
    assert known > new > -np.inf


def test_the_decoder_resolves_doubt_by_known_words_and_spells_a_clear_new_one():
    decoder = Decoder(fit_language_model([np.array([2, 3, 2, SEPARATOR, 2, 3, 2])] * 2, SYMBOL_COUNT))
    doubtful = spell_posteriors([1, 2, 3, 0, 0, 1], 0.997)
    doubtful[4] = 0.001, 0.001, 0.45, 0.548
    assert decoder.decode_symbols(doubtful).tolist() == [2, 3, 2]
    assert decoder.decode_symbols(spell_posteriors([3, 0, 3, 3, 1, 0, 1, 2], 0.997)).tolist() == [3, 3, 1, 2]
    assert decoder.decode_symbols(spell_posteriors([0, 0], 0.997)).tolist() == []
