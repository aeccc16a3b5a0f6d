"""A Kneser-Ney n-gram over letters and the word separator, as a deterministic automaton.

Its contexts are longer than most words, so one model is the word list, predicts a word from the one before it, and
backs off to the language's letter sequences to spell a new word.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dpngram.arrays.tables import Arrays, Float32, Float64, Int32, Int64
from dpngram.asr.symbols import SEPARATOR, WILDCARD
from dpngram_kernels.jit import jit_compile

MAX_CONTEXT_LENGTH = 9
DISCOUNT = 0.85
MAX_TRANSITION_COUNT = 2**22  # states times symbols; beyond it, only the most frequent contexts are states
START_STATE = 1 + SEPARATOR  # state 0 is the empty context, and state 1 + s is the context of only symbol s


@dataclass(frozen=True, eq=False)
class LanguageModel(Arrays):
    probabilities: Float32  # [states, symbols]
    next_states: Int32  # [states, symbols]


def fit_language_model(sentences: Sequence[Int64], symbol_count: int) -> LanguageModel:
    """Return the model of `sentences`, whose words are joined by `SEPARATOR`."""
    text = np.concatenate([[SEPARATOR], *(np.r_[sentence, SEPARATOR] for sentence in sentences)])
    text = text[text != WILDCARD]
    text = text[np.r_[True, (text[1:] != SEPARATOR) | (text[:-1] != SEPARATOR)]]
    max_level_size = MAX_TRANSITION_COUNT // (symbol_count * MAX_CONTEXT_LENGTH)
    # A level holds the contexts of one length. `contexts[i]` is the one that precedes `text[positions[i]]`.
    positions, contexts = np.arange(1, len(text)), np.zeros(len(text) - 1, np.int64)
    probabilities = [np.full((1, symbol_count), 1 / symbol_count)]
    next_states = [1 + np.arange(symbol_count)[None]]
    suffixes, first_state = np.zeros(1, np.int64), 0
    for length in range(MAX_CONTEXT_LENGTH + 1):
        transitions, previous = (
            contexts * symbol_count + text[positions],
            text.take(positions - length - 1, mode="clip"),
        )
        counted = np.unique(transitions * symbol_count + previous) // symbol_count  # continuation counts
        counts = np.bincount(counted, minlength=len(suffixes) * symbol_count).reshape(-1, symbol_count)
        backoff_mass = DISCOUNT * np.count_nonzero(counts, axis=1, keepdims=True) + 1e-9
        masses = (counts - DISCOUNT).clip(0) + backoff_mass * probabilities[-1][suffixes]
        probabilities.append(masses / masses.sum(axis=1, keepdims=True))
        next_states.append(next_states[-1][suffixes])
        if length == MAX_CONTEXT_LENGTH:
            break
        keys, frequencies = np.unique(transitions, return_counts=True)
        if length == 0:
            keys = np.arange(symbol_count)
        else:
            # A context is a state only if its suffix is one.
            is_extensible = next_states[-1].flat[keys] >= first_state
            keys, frequencies = keys[is_extensible], frequencies[is_extensible]
            keys = np.sort(keys[np.argsort(-frequencies, kind="stable")[:max_level_size]])
        next_first_state = first_state + len(suffixes)
        suffixes = next_states[-1].flat[keys] - first_state if length else np.zeros_like(keys)
        next_states[-1].flat[keys] = next_first_state + np.arange(len(keys))
        is_kept = np.isin(transitions, keys) & (positions + 1 < len(text))
        positions, contexts = positions[is_kept] + 1, np.searchsorted(keys, transitions[is_kept])
        first_state = next_first_state
    return LanguageModel(np.concatenate(probabilities[1:]), np.concatenate(next_states[1:]))


def compute_word_log_probability(model: LanguageModel, symbols: Iterable[int]) -> float:
    """Return the log probability of `symbols` between two separators."""
    state, total = START_STATE, 0.0
    for symbol in (*symbols, SEPARATOR):
        total, state = total + math.log(model.probabilities[state, symbol]), model.next_states[state, symbol]
    return total


def sample_symbols(model: LanguageModel, quantiles: Float64) -> Int64:
    """Return random text from `model`, with a symbol for each of the uniform random numbers `quantiles`."""
    symbols = np.empty(len(quantiles), np.int64)
    _follow_quantiles(model.probabilities, model.next_states, quantiles, symbols)
    return symbols


@jit_compile
def _follow_quantiles(probabilities: Float32, next_states: Int32, quantiles: Float64, symbols: Int64) -> None:
    state = START_STATE
    for index, quantile in enumerate(quantiles):
        symbol, total = SEPARATOR, probabilities[state, SEPARATOR]
        while total < quantile and symbol + 1 < probabilities.shape[1]:
            symbol += 1
            total += probabilities[state, symbol]
        symbols[index], state = symbol, next_states[state, symbol]
