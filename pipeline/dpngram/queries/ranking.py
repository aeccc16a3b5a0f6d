"""Ranking candidates by subsequence DTW, then rescoring them by pseudo-relevance feedback from the top hits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.tables import Float32, Id, Int8, Int32, Int64, Table
from dpngram.queries.candidates import Candidates, Template, find_candidates
from dpngram.queries.windows import Windows, load_windows
from dpngram.run import Run
from dpngram.run.search_frames import FrameReader
from dpngram_kernels import FRAME_WIDTH
from dpngram_kernels.alignment import align_subsequence, allocate_path_rows
from dpngram_kernels.jit import jit_compile, jit_inner
from dpngram_kernels.wide_frames import WIDE_WIDTH

# The weights of the query and of its top hits. The first hit is often the query itself.
FEEDBACK_WEIGHTS = (1, 0.15, 0.5, 0.35, 0.25, 0.15, 0.1)
MEAN_SUBTRACTION_FRACTION = 0.3  # of a template's mean feature vector
SIMILARITY_SCALE, MAX_SIMILARITY = 2**11, 2**15 - 1  # a similarity of 1 and the limit, as 16-bit integers
WARP_COST = round(0.05 * SIMILARITY_SCALE)  # for each frame that an alignment inserts or deletes


@dataclass(frozen=True, eq=False)
class RankedHits(Table):
    """Scored intervals, with `start` and `end` in frames."""

    recording: Id
    start: Int32
    end: Int32
    score: Float32


def find_hits(
    run: Run,
    templates_by_query: Sequence[Sequence[Template]],
    candidate_count: int,
    weights: Sequence[float] = FEEDBACK_WEIGHTS,
) -> list[RankedHits]:
    """Return each query's hits among the top `candidate_count` candidates of each of its templates."""
    candidates = iter(find_candidates(run, [*chain(*templates_by_query)], candidate_count))
    windows = load_windows(
        FrameReader.for_ranking(run),
        [Candidates.concatenate(islice(candidates, len(templates))) for templates in templates_by_query],
        [max(template.duration for template in templates) for templates in templates_by_query],
    )
    return [rank_candidates(*pair, weights) for pair in zip(templates_by_query, windows, strict=True)]


def rank_candidates(
    templates: Sequence[Template], windows: Windows, weights: Sequence[float] = FEEDBACK_WEIGHTS
) -> RankedHits:
    """Return non-overlapping hits in `windows`, by descending score."""
    speech = windows.speech
    scores, rows = align_template(templates[0].variants[0], speech.frames, windows.bounds)
    starts, ends = speech.time[rows[:, 0]], speech.time[rows[:, 1] - 1] + windows.step
    hits = RankedHits(speech.recording[rows[:, 0]], starts, ends, scores)
    selected = suppress_overlaps(hits)
    hits, rows, windows = hits[selected], rows[selected], windows._replace(bounds=windows.bounds[selected])

    scores = np.mean([_score_template(template, windows) for template in templates], axis=0)
    score_rows = [scores]
    for feedback_row in np.argsort(-scores, kind="stable")[: len(weights) - 1]:
        frames = speech.frames[slice(*rows[feedback_row])]
        feedback_scores = align_template(frames, speech.frames, windows.bounds)[0]
        feedback_scores[feedback_row] = scores[feedback_row]
        is_too_short = 2 * np.ptp(windows.bounds, axis=1) < len(frames)
        score_rows.append(np.where(is_too_short, scores, feedback_scores))
    scores = np.average(score_rows, axis=0, weights=weights[: len(score_rows)])
    return replace(hits, score=scores)[np.argsort(-scores, kind="stable")]


def _score_template(template: Template, windows: Windows) -> Float32:
    alignments = (
        align_template(frames, windows.speech.frames, windows.bounds) for frames in template.variants
    )
    return np.asarray(np.max([scores for scores, _ in alignments], axis=0))


def suppress_overlaps(hits: RankedHits) -> NDArray[np.intp]:
    """Return the rows of `hits` that have an alignment and survive non-maximum suppression, by descending score."""
    selected, is_available = [], hits.score > 0
    for row in np.argsort(-hits.score, kind="stable"):
        if is_available[row]:
            selected.append(row)
            is_disjoint = (hits.start >= hits.end[row]) | (hits.end <= hits.start[row])
            is_available &= is_disjoint | (hits.recording != hits.recording[row])
    return np.array(selected, np.intp)


def align_template(frames: Int8, speech: Int8, bounds: Int64) -> tuple[Float32, Int64]:
    """Return the mean similarity and the rows `[windows, 2]` of each window's best alignment with `frames`.

    The windows are the `bounds` of rows of `speech`. The similarity is 0 if no alignment has a positive one.
    """
    weights, max_width = _compute_frame_weights(frames), int(np.ptp(bounds, axis=1).max(initial=0))
    unit = max(float(abs(weights).max()), 1e-9) / 127
    alignments = np.empty((len(bounds), 3), np.int64)
    _align_windows(
        np.rint(weights / unit).astype(np.int8),
        unit * SIMILARITY_SCALE,
        speech,
        bounds,
        np.zeros((len(frames) + 1, max_width + 1), np.int16),
        allocate_path_rows(max_width),
        alignments,
    )
    scores = np.asarray(alignments[:, 0] / (len(frames) * SIMILARITY_SCALE), np.float32)
    return scores, alignments[:, 1:] + bounds[:, :1]


def _compute_frame_weights(frames: Int8) -> Float32:
    """Return the features of `frames`, weighted and scaled so that their mean dot product with `frames` is 1.

    Spectral change discriminates words and the mean discriminates speakers. So each frame is weighted by its
    delta norm, and part of the mean is subtracted.
    """
    features = frames.astype(np.float32)
    if frames.shape[1] == FRAME_WIDTH:
        features[:, -1] = 0  # the offset column
    delta_norm = np.linalg.norm(np.gradient(features, axis=0), axis=1, keepdims=True)
    weights = (features - MEAN_SUBTRACTION_FRACTION * features.mean(axis=0)) * (delta_norm + 1)
    return np.asarray(weights / max((weights * features).sum(axis=1).mean(), 1))


@jit_compile
def _align_windows(
    weights: Int8,
    scale: float,
    frames: Int8,
    bounds: Int64,
    similarity: NDArray[np.int16],
    path_rows: Int64,
    alignments: Int64,
) -> None:
    """Write the score, start and end of each window's best path to `alignments`. `scale` multiplies dot products."""
    for row in range(len(bounds)):
        start, width = bounds[row, 0], bounds[row, 1] - bounds[row, 0]
        if frames.shape[1] == FRAME_WIDTH:  # each call has a constant trip count, which unrolls
            _fill_similarity(weights, frames[start : start + width], FRAME_WIDTH, scale, similarity)
        else:
            _fill_similarity(weights, frames[start : start + width], WIDE_WIDTH, scale, similarity)
        score, first, last = align_subsequence(similarity, len(weights), width, WARP_COST, path_rows)
        alignments[row, 0], alignments[row, 1], alignments[row, 2] = score, first, last


@jit_inner
def _fill_similarity(
    weights: Int8, window: Int8, column_count: int, scale: float, similarity: NDArray[np.int16]
) -> None:
    for i in range(len(weights)):
        for j in range(len(window)):
            total = np.int32(0)
            for k in range(column_count):
                total = np.int32(total + np.int32(weights[i, k]) * np.int32(window[j, k]))
            similarity[i + 1, j + 1] = max(min(int(scale * total), MAX_SIMILARITY), -MAX_SIMILARITY)
