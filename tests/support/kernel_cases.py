"""Seeded inputs on which every kernel must equal the reference."""

from dataclasses import replace
from functools import cache

import numpy as np

from dpngram_kernels import Batch, Scoring, quantize_frames, reference
from dpngram_kernels.interface import COARSE_CAP

DEFAULT = Scoring(bonus=1, penalty=-0.4, offset=0.4, threshold=2.5, cutoff=0.1, min_frames=6, max_traces=12)
PAPER = Scoring(bonus=1, penalty=-0.1, offset=0, threshold=19, cutoff=0.05, min_frames=10, max_traces=12)
SCORINGS = {
    "default": DEFAULT,
    "paper": PAPER,
    "free gaps": replace(DEFAULT, penalty=0, cutoff=0, max_traces=3),
    "expensive gaps": replace(DEFAULT, bonus=2.5, penalty=-1, threshold=4, min_frames=1),
}
CASES = [
    (seed, scoring_name, is_self_search)
    for seed in range(3)
    for scoring_name in SCORINGS
    for is_self_search in (False, True)
]
COARSE_SCORINGS = {
    "default": replace(DEFAULT, screen_threshold=700),
    "low": replace(SCORINGS["expensive gaps"], screen_threshold=150),
    "cap": replace(SCORINGS["free gaps"], screen_threshold=COARSE_CAP),
}
COARSE_CASES = [
    (seed, scoring_name, is_self_search)
    for seed in range(2)
    for scoring_name in COARSE_SCORINGS
    for is_self_search in (False, True)
]


def make_random_segments(rng, words, count, offset, ties):
    """Return variable-length segments of time-warped `words`. With `ties`, frames repeat exactly."""
    segments = []
    for _ in range(count):
        sequence = [words[word] for word in rng.integers(len(words), size=rng.integers(1, 4))]
        features = np.concatenate(
            [np.repeat(word, rng.choice([0, 1, 1, 1, 1, 2], len(word)), axis=0) for word in sequence]
        )
        features = features[: rng.choice([1, 3, 100, 100, 100, 100])]
        if ties:
            features[rng.random(len(features)) < 0.05] = 0
            segments.append(quantize_frames(features, offset))
        else:
            noisy = features + rng.normal(size=features.shape) * rng.uniform(0.2, 1.2)
            segments.append(quantize_frames(noisy, offset * rng.uniform(0.6, 1.4, len(features))))
    return Batch.from_segments(segments, rng.integers(0, 2**64, count, np.uint64))


def make_inputs(seed, scoring, is_self_search):
    rng = np.random.default_rng(seed)
    words = [rng.normal(size=(n, 39)) + rng.normal(size=39) * 0.5 for n in rng.integers(8, 34, 5)]
    rows = make_random_segments(rng, words, 9 if is_self_search else 3, scoring.offset, ties=seed % 3 == 0)
    columns = (
        None if is_self_search else make_random_segments(rng, words, 37, scoring.offset, ties=seed % 3 == 0)
    )
    return rows, columns, scoring


@cache
def make_kernel_case(seed, scoring_name, is_self_search):
    """Return `(rows, columns, scoring)` of an exhaustive search, and the reference kernel's pairs and paths."""
    rows, columns, scoring = inputs = make_inputs(seed, SCORINGS[scoring_name], is_self_search)
    pairs = reference.screen_pairs(*inputs)
    return inputs, pairs, reference.trace_paths(rows, columns, pairs, scoring)


@cache
def make_coarse_case(seed, scoring_name, is_self_search):
    """Return `(rows, columns, scoring)` with a coarse screen, and the reference kernel's windows and paths."""
    rows, columns, scoring = inputs = make_inputs(seed, COARSE_SCORINGS[scoring_name], is_self_search)
    windows = reference.find_windows(*inputs)
    return inputs, windows, reference.trace_windows(rows, columns, windows, scoring)


def list_paths(paths):
    return sorted(zip(map(tuple, paths.spans.tolist()), paths.scores.tolist(), strict=True))


def convert_to_set(pairs):
    return set(map(tuple, pairs.tolist()))
