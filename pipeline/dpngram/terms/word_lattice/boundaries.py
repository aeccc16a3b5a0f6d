"""Word boundary scores, from a linear probe that is trained on the corpus's own matches.

A match tends to start and end where a word does, but each one is noisy. An encoder's frames hold word boundaries
almost linearly, so regressing the density of match edges on them keeps the signal and averages out the noise.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from dpngram.arrays.tables import Arrays, Float16, Float32, Float64, Int8, Int64
from dpngram.arrays.threads import map_slices
from dpngram.features.feature_block import WIDE_STEP, SegmentFrames
from dpngram_kernels.wide_frames import WIDE_SCALE, WideFrames

CONTEXT_OFFSETS = np.arange(-3, 3)  # the frames that the probe sees, relative to the one after the boundary
PROBE_WIDTH = 48  # leading dimensions of each frame
EDGE_FRAMES = 4  # a frame this close to a segment's edge is not trained on
MAX_TRAINING_ROWS = 100_000  # in all shards
RIDGE = 0.01  # for each training row, with frames of unit norm
PRIOR_WEIGHT = 100  # added to the weight of the matches over a frame, so that a lone weak match counts little
WEIGHT_SCALE = 256  # weights are rounded to integers at this scale, so that their sums have no rounding error
BATCH_SIZE = 2**13

PAUSE_SCORE = 2.5  # the boundary score that a segment's bound is worth
SNAP_OFFSETS = np.arange(-2, 3)  # frames around an edge whose scores attract it
SNAP_SHARPNESS = 2
MIN_SNAP_LENGTH = 6  # frames; a shorter interval could lose a third of its length


@dataclass(frozen=True, eq=False)
class ProbeStatistics(Arrays):
    """The sufficient statistics of the regression."""

    gram: Float64  # [shards, n, n]: of training rows that have the inputs, the target, and a constant 1


@dataclass(frozen=True, eq=False)
class BoundaryScores(Arrays):
    boundary_score: Float16  # a z-score for a word boundary before each frame


def compute_probe_statistics(
    speech: SegmentFrames, intervals: Int64, scores: Float32, max_row_count: int
) -> ProbeStatistics:
    """Return the statistics of one shard. `intervals` `[n, 2]` are its sides of matches, which have `scores`."""
    frame_count = len(speech.frames)
    is_interior = np.ones(frame_count + 1, bool)
    is_interior[(speech.bounds[:, None] + np.arange(-EDGE_FRAMES, EDGE_FRAMES + 1)).clip(0, frame_count)] = (
        False
    )
    rows = np.flatnonzero(is_interior)
    rows = rows[:: -(-len(rows) // max_row_count) or 1]
    targets = _compute_edge_density(intervals, scores, frame_count)[rows]

    def compute_gram(batch: slice) -> Float32:
        context = speech.frames[rows[batch, None] + CONTEXT_OFFSETS, :PROBE_WIDTH]
        inputs = np.ones((len(context), len(CONTEXT_OFFSETS) * PROBE_WIDTH + 2), np.float32)
        np.divide(context.reshape(inputs[:, :-2].shape), np.float32(WIDE_SCALE), out=inputs[:, :-2])
        inputs[:, -2] = targets[batch]
        return inputs.T @ inputs

    return ProbeStatistics(np.sum(map_slices(compute_gram, len(rows), BATCH_SIZE), 0, np.float64)[None])


def compute_boundary_scores(frames: WideFrames, statistics: ProbeStatistics) -> Float32:
    """Return a z-score for a word boundary before each of `frames`, from the `statistics` of all shards."""
    gram = statistics.gram.sum(axis=0)
    moments = gram / max(gram[-1, -1], 1)
    covariance = moments - np.outer(means := moments[-1], means)
    inputs = covariance[:-2, :-2]
    weights = np.linalg.solve(inputs + RIDGE * np.eye(len(inputs)), covariance[:-2, -2])
    weights /= np.sqrt(max(weights @ inputs @ weights, 1e-24))
    filters = (weights / WIDE_SCALE).astype(np.float32).reshape(len(CONTEXT_OFFSETS), PROBE_WIDTH)

    def apply_filters(batch: slice) -> Float32:
        rows = np.arange(batch.start + CONTEXT_OFFSETS[0], batch.stop + CONTEXT_OFFSETS[-1])
        products = filters @ frames[rows.clip(0, len(frames) - 1), :PROBE_WIDTH].astype(np.float32).T
        length = batch.stop - batch.start
        return np.asarray(sum(row[index : index + length] for index, row in enumerate(products)))

    return np.concatenate(map_slices(apply_filters, len(frames), BATCH_SIZE)) - np.float32(
        weights @ means[:-2]
    )


def get_nearby_scores(boundary_scores: Float16, rows: Int64, offsets: Int64) -> Float32:
    """Return the scores at `offsets` from each of `rows`, along a new last axis."""
    return boundary_scores.take(rows[..., None] + offsets, mode="clip").astype(np.float32)


def score_edges(boundary_scores: Float16, bounds: Int64, intervals: Int64) -> Float32:
    """Return the score of the weaker edge of each of `intervals`, with a tolerance of one frame."""
    scores = get_nearby_scores(boundary_scores, intervals, np.arange(-1, 2)).max(axis=2)
    scores[bounds[np.searchsorted(bounds, intervals)] == intervals] = PAUSE_SCORE
    return np.asarray(scores.min(axis=1))


def compute_edge_shifts(boundary_scores: Float16, bounds: Int64, intervals: Int64) -> Int8:
    """Return the shifts `[n, 2]`, in frames of 10 ms, that move each edge half way to the nearby peak of the scores.

    The template and the probe err independently, so their mean is better than either. No edge leaves its segment.
    """
    weights = np.exp(SNAP_SHARPNESS * get_nearby_scores(boundary_scores, intervals, SNAP_OFFSETS))
    shifts = np.rint(weights @ SNAP_OFFSETS / weights.sum(axis=2) * WIDE_STEP / 2)
    nearest_bounds = bounds[np.searchsorted((bounds[1:] + bounds[:-1]) / 2, intervals)]
    is_movable = (np.abs(intervals - nearest_bounds) > SNAP_OFFSETS[-1]) & (
        np.diff(intervals) > MIN_SNAP_LENGTH
    )
    return np.where(is_movable, shifts, 0).astype(np.int8)


def _compute_edge_density(intervals: Int64, scores: Float32, frame_count: int) -> Float32:
    """Return the weighted fraction of the matches over each frame that start or end there."""
    weights = np.rint(WEIGHT_SCALE * np.square(scores, dtype=np.float64))
    starts, ends = (np.bincount(edges, weights, frame_count + 1) / WEIGHT_SCALE for edges in intervals.T)
    # The first frame of a word still resembles the word before it, so matches start one frame late.
    edges = gaussian_filter1d(np.roll(starts, -1) + ends, 1)
    return np.asarray(edges / (gaussian_filter1d(np.cumsum(starts - ends), 3) + PRIOR_WEIGHT), np.float32)
