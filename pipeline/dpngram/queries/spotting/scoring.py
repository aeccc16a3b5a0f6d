"""Aligning a word with the speech, and the probability that the aligned interval is an occurrence of it."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from dpngram.arrays.tables import Float32, Float64, Int64
from dpngram.queries.ranking import align_template
from dpngram.queries.spotting.index import SpotIndex
from dpngram.queries.spotting.word_model import WordModel, compute_cosines
from dpngram_kernels.interface import MAX_SEGMENT_FRAMES

WINDOW_RADIUS_FACTOR, WINDOW_MARGIN = 0.7, 6  # of the word's duration, plus that many frames of 10 ms
NEIGHBOUR_COUNT = 3
REJECTION_MARGIN = 0.1  # a rejected interval counts once it is nearly as similar as the nearest examples
BOUNDARY_WIDTH = 5  # frames of 10 ms: the standard deviation of an edge around its word boundary
MIN_BOUNDARY_WEIGHT = 0.05


class Weights(NamedTuple):
    """The coefficients of a logistic regression."""

    intercept: float
    alignment: float  # the similarity of the template's alignment
    neighbours: float  # the mean cosine with the nearest examples
    coherence: float  # of the examples; the two similarities above run higher where it is low
    edges: float  # the log weights of the word boundaries at both edges
    rejection: float  # the excess cosine with the nearest rejected interval


# Fitted on the gold words of Mboshi.
WIDE_WEIGHTS = Weights(-14.2, 5.5, 5.8, 7.4, 0.23, -10.5)
NARROW_WEIGHTS = Weights(-14.5, 7.5, 4.1, 6.1, 0.25, -6.7)


def align_word(index: SpotIndex, model: WordModel, midpoints: Int64) -> tuple[Float32, Int64]:
    """Return the similarity and the rows `[n, 2]` of the template's best alignment near each of `midpoints`."""
    midpoints = midpoints.clip(max=index.row_count - 1)  # an occurrence after the last speech has no rows
    recording, time, _ = index.convert_rows_to_times(np.c_[midpoints, midpoints + 1])
    radius = min(int(WINDOW_RADIUS_FACTOR * model.duration) + WINDOW_MARGIN, MAX_SEGMENT_FRAMES // 2 - 1)
    windows = index.convert_times_to_rows(recording, np.maximum(time - radius, 0), time + radius)
    frames, bounds = index.frames.read_intervals(windows)
    similarities, intervals = align_template(model.template, frames, bounds)
    return similarities, intervals + (windows - bounds)[:, :1]


def compute_probabilities(
    index: SpotIndex, model: WordModel, intervals: Int64, similarities: Float32
) -> Float32:
    """Return the probability that each of `intervals`, whose alignments have `similarities`, is the word."""
    embeddings = index.embed_rows(intervals)
    neighbours = np.sort(compute_cosines(embeddings, model.embeddings))[:, -NEIGHBOUR_COUNT:].mean(axis=1)
    rejected = compute_cosines(embeddings, model.rejected_embeddings).max(axis=1, initial=-1)
    _, boundary_weights = _find_nearby_boundaries(index, intervals)
    weights = WIDE_WEIGHTS if index.is_wide else NARROW_WEIGHTS
    return np.asarray(
        expit(
            weights.intercept
            + weights.alignment * similarities
            + weights.neighbours * neighbours
            + weights.coherence * model.coherence
            + weights.edges * np.log(boundary_weights.max(axis=2) + MIN_BOUNDARY_WEIGHT).sum(axis=1)
            + weights.rejection * np.maximum(rejected - neighbours + REJECTION_MARGIN, 0)
        ),
        np.float32,
    )


def snap_edges(index: SpotIndex, intervals: Int64) -> Int64:
    """Return `intervals` with each edge moved towards nearby word boundaries, by at most a quarter of the length."""
    offsets, weights = _find_nearby_boundaries(index, intervals)
    shifts = np.rint((weights * offsets).sum(axis=2) / (weights.sum(axis=2) + MIN_BOUNDARY_WEIGHT))
    max_shifts = np.diff(intervals) // 4
    # An edge at a segment's bound stays, or it could move into another recording.
    shifts[np.isin(intervals, index.bounds)] = 0
    return intervals + shifts.clip(-max_shifts, max_shifts).astype(np.int64)


def _find_nearby_boundaries(index: SpotIndex, intervals: Int64) -> tuple[Int64, Float64]:
    """Return the offsets in rows, and the weights, `[n, 2, 2]` of the boundaries on both sides of each edge."""
    following = np.searchsorted(index.boundary_rows, intervals).clip(1, len(index.boundary_rows) - 1)
    boundaries = following[..., None] + (-1, 0)
    offsets = index.boundary_rows[boundaries] - intervals[..., None]
    proximity = np.exp(-0.5 * (offsets * index.step / BOUNDARY_WIDTH) ** 2)
    return offsets, index.boundary_probabilities[boundaries] * proximity
