"""The cosine similarity at which clusters merge.

It falls as the prior probability that two tokens are the same word rises. That is about 0.002 in ordinary speech,
and ten times as much with a vocabulary of ten words.
"""

from dataclasses import dataclass

import numpy as np

from dpngram.arrays.tables import Float64, Int8, Int64, Table
from dpngram.settings.discovery import TermSettings
from dpngram.terms.word_lattice.embeddings import compare_embeddings

BASE_THRESHOLD = 0.535  # at the default `terms.threshold`
MAX_TYPICAL_PRIOR, PRIOR_SLOPE, MAX_PRIOR_SHIFT = 0.005, 0.12, 0.2
PRIOR_PAIR_COUNT, PRIOR_MIN_SIMILARITY = 300_000, 0.5
MIN_TOKEN_POSTERIOR, MIN_TOKEN_LENGTH = (
    0.3,
    12,
)  # of an arc that counts as a token; the length is in wide frames
MAX_TOKENS_PER_SHARD = 4096


@dataclass(frozen=True, eq=False)
class TokenSample(Table):
    embedding: Int8


def sample_tokens(embeddings: Int8, lengths: Int64, posteriors: Float64) -> TokenSample:
    """Return evenly spaced tokens among the arcs of one shard."""
    tokens = np.flatnonzero((posteriors > MIN_TOKEN_POSTERIOR) & (lengths >= MIN_TOKEN_LENGTH))
    return TokenSample(embeddings[tokens[:: -(-len(tokens) // MAX_TOKENS_PER_SHARD) or 1]])


def compute_threshold(tokens: TokenSample, settings: TermSettings) -> float:
    shift = PRIOR_SLOPE * np.log(max(_estimate_prior(tokens, settings.seed) / MAX_TYPICAL_PRIOR, 1))
    distance = 1 - BASE_THRESHOLD + min(float(shift), MAX_PRIOR_SHIFT)
    return float(1 - distance * (TermSettings.threshold / settings.threshold) ** 0.5)


def _estimate_prior(tokens: TokenSample, seed: int) -> float:
    """Return the fraction of random pairs of different `tokens` that are similar enough to be one word."""
    pairs = np.random.default_rng(seed).choice(len(tokens), (PRIOR_PAIR_COUNT * bool(len(tokens)), 2))
    similarities = compare_embeddings(tokens.embedding, pairs[pairs[:, 0] != pairs[:, 1]])
    return float((similarities > PRIOR_MIN_SIMILARITY).sum() / PRIOR_PAIR_COUNT)
