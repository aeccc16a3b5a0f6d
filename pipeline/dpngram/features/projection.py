"""The projection of an encoder's vectors to wide frames, learnt from a sample of the corpus with no labels.

An encoder's largest variances are mostly not phonetic, so its principal components make poor features. But two
distant intervals that are similar in many dimensions and over several frames mostly hold the same phones. The
projection keeps the directions in which such neighbours agree: a linear discriminant analysis of their pairs.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from dpngram.arrays.indexing import expand_ranges
from dpngram.arrays.kmeans import normalize_rows
from dpngram.arrays.tables import Arrays, Float32
from dpngram.arrays.threads import map_slices
from dpngram.arrays.time_units import convert_to_frames
from dpngram.features.vectors import Vectors
from dpngram_kernels.wide_frames import WIDE_WIDTH

COMPONENT_COUNT, NEIGHBOUR_WIDTH = 256, 64  # principal components that are analysed, and that find neighbours
WHITENING_POWER = -0.4  # of each component's variance; -0.5 would whiten fully, noise included
SHRINKAGE = 0.3  # of the mean within-pair variance; more keeps more of the speaker
COVARIATE_RIDGE = 0.003  # for each row of the sample
CONTEXT_OFFSETS = (-12, -6, 0, 6, 12)  # frames of 10 ms, at which two intervals are compared
MIN_SEPARATION = convert_to_frames(60)  # nearer speech shares its speaker, noise and the encoder's attention
QUERY_COUNT, CANDIDATE_COUNT, QUERY_BATCH_SIZE = 7_500, 30_000, 250
ROWS_PER_THREAD = 2048


@dataclass(frozen=True, eq=False)
class Projection(Arrays):
    mean: Float32  # [source width]
    matrix: Float32  # [source width, at most WIDE_WIDTH], most discriminative column first


def fit_projection(vectors: Vectors, step: int, covariate_count: int = 0) -> Projection:
    """Fit a projection on consecutive `vectors` `[n, width]`, which it overwrites to save memory.

    Whatever the last `covariate_count` columns predict of the others is removed.
    """
    mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    vectors -= mean
    covariance, width = _compute_covariance(vectors), vectors.shape[1] - covariate_count
    ridge = COVARIATE_RIDGE * np.eye(covariate_count)
    matrix = np.vstack(
        [np.eye(width), -np.linalg.solve(covariance[width:, width:] + ridge, covariance[width:, :width])]
    )
    deviations = np.sqrt(covariance.diagonal()[:width])
    matrix *= np.divide(1, deviations, out=np.zeros(width), where=deviations > 1e-6 * deviations.max())
    variances, axes = np.linalg.eigh(matrix.T @ covariance @ matrix)
    variances, axes = variances[::-1][:COMPONENT_COUNT], axes[:, ::-1][:, :COMPONENT_COUNT]
    matrix = matrix @ axes * (variances.clip(0) + 0.05) ** WHITENING_POWER

    weights = matrix.astype(np.float32)
    components = np.concatenate(
        map_slices(lambda rows: vectors[rows] @ weights, len(vectors), ROWS_PER_THREAD)
    )
    rows, neighbours, _ = find_neighbours(components[:, :NEIGHBOUR_WIDTH], step, QUERY_COUNT)
    offsets = np.array([[-4], [0], [4]]) // step
    a, b = (
        components.take((indices + offsets).ravel(), axis=0, mode="wrap") for indices in (rows, neighbours)
    )
    within = _compute_covariance(a - b) / 2
    within += (SHRINKAGE * within.diagonal().mean() + 1e-6) * np.eye(len(within))
    directions = scipy.linalg.eigh(matrix.T @ covariance @ matrix, within)[1][:, ::-1][:, :WIDE_WIDTH]
    return Projection(mean, (matrix @ directions).astype(np.float32))


def estimate_recurrence_similarity(vectors: Vectors, step: int) -> float:
    """Return the typical cosine similarity of frames at which the same phones recur."""
    return float(np.median(find_neighbours(vectors, step, QUERY_COUNT // 4)[2]))


def find_neighbours(
    vectors: Vectors, step: int, query_count: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], Vectors]:
    """Return rows of `vectors`, the most similar distant row of each, and their mean cosine similarities.

    Of `query_count` evenly spaced rows, only the half with the highest similarities is returned.
    """
    normalized = normalize_rows(vectors)

    def stack_context(rows: NDArray[np.intp]) -> Vectors:
        return np.hstack(
            [normalized.take(rows + offset // step, axis=0, mode="wrap") for offset in CONTEXT_OFFSETS]
        )

    queries, candidates = (
        np.arange(0, len(vectors), -(-len(vectors) // n)) for n in (query_count, CANDIDATE_COUNT)
    )
    contexts, separation = stack_context(candidates).T, min(MIN_SEPARATION // step, len(vectors) // 4)

    def find_best(batch: slice) -> tuple[NDArray[np.intp], Vectors]:
        rows = queries[batch]
        similarities = stack_context(rows) @ contexts
        first, last = np.searchsorted(candidates, [rows - separation + 1, rows + separation])
        similarities[expand_ranges(first, last)] = -np.inf
        best = similarities.argmax(axis=1)
        return candidates[best], similarities[np.arange(len(rows)), best]

    results = map_slices(find_best, len(queries), QUERY_BATCH_SIZE)
    neighbours, similarities = map(np.concatenate, zip(*results, strict=True))
    is_kept = similarities >= np.median(similarities)
    return queries[is_kept], neighbours[is_kept], similarities[is_kept] / len(CONTEXT_OFFSETS)


def _compute_covariance(centred: Vectors) -> NDArray[np.float64]:
    products = map_slices(lambda rows: centred[rows].T @ centred[rows], len(centred), ROWS_PER_THREAD)
    return np.asarray(sum(products) / len(centred), np.float64)
