"""The model of a word that spotting compares speech with: the mean frames and the embeddings of its examples."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dpngram.arrays.tables import Float32, Int8, Int64
from dpngram.queries.spotting.index import SpotIndex
from dpngram.terms.word_lattice.embeddings import EMBEDDING_NORM, embed_intervals

MAX_EXAMPLE_COUNT = 64  # of each kind
MAX_TEMPLATE_ROWS = 500
MIN_EXAMPLE_ROWS = 3
INFERRED_WEIGHT = 0.5  # of an inferred occurrence, relative to an accepted one


@dataclass(frozen=True)
class WordModel:
    template: (
        Int8  # [length, WIDE_WIDTH]: the weighted mean of the examples, resampled to their median length
    )
    duration: int  # their median, in frames of 10 ms including pauses
    embeddings: Int8  # of the examples
    mean_embedding: Float32
    rejected_embeddings: Int8

    @classmethod
    def from_examples(
        cls, index: SpotIndex, accepted: Int64, inferred: Int64, rejected: Int64
    ) -> Self | None:
        """Build the model from intervals `[n, 2]` of rows. Return None if no example has enough speech."""
        accepted, inferred, rejected = map(_sample_examples, (accepted, inferred, rejected))
        if not len(examples := np.r_[accepted, inferred]):
            return None
        weights = np.r_[np.ones(len(accepted)), np.full(len(inferred), INFERRED_WEIGHT)]
        frames, intervals = index.frames.read_intervals(examples)
        length = min(int(np.median(np.diff(intervals))), MAX_TEMPLATE_ROWS)
        rows = intervals[:, :1] + (2 * np.arange(length) + 1) * np.diff(intervals) // (2 * length)
        template = np.rint(np.average(frames[rows], axis=0, weights=weights)).astype(np.int8)
        _, start, end = index.convert_rows_to_times(examples)
        embeddings = embed_intervals(frames, intervals)
        mean_embedding = np.average(embeddings, axis=0, weights=weights).astype(np.float32)
        return cls(
            template, int(np.median(end - start)), embeddings, mean_embedding, index.embed_rows(rejected)
        )

    @property
    def coherence(self) -> float:
        """The norm of the mean embedding: 1 for a single example, and less the more the examples differ."""
        return float(np.linalg.norm(self.mean_embedding) / EMBEDDING_NORM)


def compute_cosines(embeddings: Int8, others: Int8 | Float32) -> Float32:
    """Return the similarity `[n, m]` of each of `embeddings` to each of `others`."""
    return np.asarray(embeddings.astype(np.float32) @ others.T / np.float32(EMBEDDING_NORM**2))


def _sample_examples(intervals: Int64) -> Int64:
    """Return at most `MAX_EXAMPLE_COUNT` evenly spaced `intervals`, of those with enough speech."""
    intervals = intervals[np.diff(intervals)[:, 0] >= MIN_EXAMPLE_ROWS]
    count = min(len(intervals), MAX_EXAMPLE_COUNT)
    return intervals[np.arange(count) * len(intervals) // max(count, 1)]
