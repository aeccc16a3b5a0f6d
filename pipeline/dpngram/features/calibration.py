"""Calibration: the corpus-level parameters of the search, estimated once on a sample."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.kmeans import normalize_rows
from dpngram.arrays.tables import Arrays, Float32
from dpngram.arrays.time_units import convert_to_frames
from dpngram.features.projection import estimate_recurrence_similarity
from dpngram.features.vectors import Vectors
from dpngram.settings import Settings
from dpngram.settings.discovery import FeatureSettings
from dpngram_kernels import FRAME_WIDTH, QUANTIZATION_SCALE, Scoring, quantize_frames
from dpngram_kernels.interface import COARSE_CAP, COARSE_SCALE

REFERENCE_FRAME_COUNT = 1024
MARGIN_RANGE = 0.05, 0.4
MAX_OFFSET = 0.9  # at 1 nothing could match
# A search that wide frames will verify has lower offsets, which admit other voices, and a higher threshold.
VERIFIED_MARGIN_FACTOR, VERIFIED_UNIT_FACTOR = 0.5, 1.6
NULL_PAIR_COUNT, NULL_PAIR_FRAMES, NULL_BATCH_SIZE = 12_000, 40, 500  # random pairs of intervals
TYPICAL_NULL_SCORE = 1.22  # with the MFCCs of clean wideband speech, in units of 1 - θ
SMALL_CORPUS_FRAMES, LARGE_CORPUS_FRAMES = convert_to_frames(150), convert_to_frames(10 * 3600)
# How far the coarse screen's threshold is below half of the search's, in units of 1 - θ. An encoder's features change
# more slowly than MFCCs, so pooling them loses less.
SCREEN_MARGIN, VERIFIED_SCREEN_MARGIN = 0.45, 0.25
MAX_SCREENED_STEP = 2


@dataclass(frozen=True, eq=False)
class Calibration(Arrays):
    mean: Float32  # [width]
    projection: Float32  # [width, at most 39]
    reference: Float32  # [n, at most 39]: unit vectors, whose similarities to a frame give its offset
    margin: Float32  # []: added to each frame's offset
    offset: Float32  # []: θ, the median offset
    unit: Float32  # []: the score in which thresholds are counted


def fit_calibration(
    sample: list[Vectors],
    corpus_frames: int,
    settings: FeatureSettings,
    is_cepstral: bool = True,
    is_verified: bool = False,
) -> Calibration:
    """Fit a calibration on `sample`, the vectors of each sampled segment, ordered by content hash.

    The search takes the leading columns. `is_verified` says that wide frames will verify its matches.
    """
    vectors = np.concatenate(sample, dtype=np.float32)
    mean, projection = (
        np.zeros_like(vectors[0]),
        np.eye(vectors.shape[1], dtype=np.float32)[:, : FRAME_WIDTH - 1],
    )
    features, rng = normalize_rows(vectors @ projection), np.random.default_rng(0)
    reference = features[rng.permutation(len(features))[:REFERENCE_FRAME_COUNT]]
    if not settings.offset_percentile:
        return Calibration(mean, projection, reference, *np.array([0, 0, 1]))
    margin = settings.offset_margin
    if not is_cepstral:  # recurrences may be much further from chance than with MFCCs
        null_similarity = np.median(_compute_offsets(reference, reference, 0, settings))
        gap = estimate_recurrence_similarity(features, settings.step) - null_similarity
        margin = float(np.clip(settings.offset_share * gap, *MARGIN_RANGE))
        margin *= VERIFIED_MARGIN_FACTOR if is_verified else 1
    offsets = _compute_offsets(features, reference, margin, settings)
    offset = np.median(offsets)
    unit = (1 - offset) * (VERIFIED_UNIT_FACTOR if is_verified else 1)
    if is_cepstral:
        # Where chance scores less, as in telephone speech, so do words. It scores more where words are few.
        null_score = _estimate_null_score(quantize_frames(features, offsets), rng)
        unit *= np.clip((null_score / (TYPICAL_NULL_SCORE * unit)) ** 2, 0.85, 1)
    unit *= _compute_corpus_size_factor(corpus_frames)
    return Calibration(mean, projection, reference, *np.array([margin, offset, unit]))


def compute_search_frames(
    vectors: Vectors, calibration: Calibration, settings: FeatureSettings
) -> NDArray[np.int8]:
    """Return the frames `[n, FRAME_WIDTH]` that the kernels take for `vectors`."""
    features = normalize_rows((vectors - calibration.mean) @ calibration.projection)
    reference, margin = calibration.reference, float(calibration.margin)
    offsets = _compute_offsets(features, reference, margin, settings) if settings.offset_percentile else 0
    return quantize_frames(features, offsets)


def build_scoring(calibration: Calibration, settings: Settings) -> Scoring:
    matches = settings.matches
    min_frames = -(-convert_to_frames(matches.min_length) // settings.features.step)
    offset, threshold = float(calibration.offset), matches.threshold * float(calibration.unit)
    return Scoring(
        matches.bonus, matches.penalty, offset, threshold, matches.cutoff, min_frames, matches.max_traces
    )


def build_search_scoring(calibration: Calibration, settings: Settings, is_verified: bool = False) -> Scoring:
    """Return the scoring of the match stage: `build_scoring` at the search's threshold, with the coarse screen."""
    matches, features = settings.matches, settings.features
    threshold = matches.get_search_threshold() * float(calibration.unit)
    scoring = replace(build_scoring(calibration, settings), threshold=threshold)
    # Without offsets quality never decays, and pooled frames of over 40 ms lose many matches.
    if matches.exhaustive or not features.offset_percentile or features.step > MAX_SCREENED_STEP:
        return scoring
    margin = VERIFIED_SCREEN_MARGIN if is_verified else SCREEN_MARGIN
    coarse_score = threshold / matches.bonus / 2 - margin * (1 - scoring.offset)
    return replace(scoring, screen_threshold=int(np.clip(coarse_score * COARSE_SCALE**2, 1, COARSE_CAP)))


def _compute_offsets(
    features: Vectors, reference: Vectors, margin: float, settings: FeatureSettings
) -> NDArray[np.float32]:
    rank, offsets = round(settings.offset_percentile / 100 * (len(reference) - 1)), []
    for batch in np.array_split(features, 1 + len(features) // REFERENCE_FRAME_COUNT):
        similarities = batch @ reference.T
        similarities.partition(rank)
        offsets.append(similarities[:, rank] + np.float32(margin))
    return np.concatenate(offsets).clip(0, MAX_OFFSET)


def _estimate_null_score(frames: NDArray[np.int8], rng: np.random.Generator) -> float:
    """Return the 90th percentile of the gapless scores of random pairs of intervals."""
    peaks = np.zeros((NULL_PAIR_COUNT // NULL_BATCH_SIZE, NULL_BATCH_SIZE), np.float32)
    for peak in peaks:
        rows = rng.integers(len(frames), size=(2, len(peak), 1)) + np.arange(NULL_PAIR_FRAMES)
        u, v = frames[rows % len(frames)].astype(np.float32) / QUANTIZATION_SCALE
        u[..., -1] *= -1
        quality = np.zeros((NULL_PAIR_FRAMES + 1, len(peak)), np.float32)
        for excess in (u @ v.mT).transpose(1, 2, 0):
            quality[1:] = np.maximum(quality[:-1] + excess, 0)
            np.maximum(peak, quality.max(axis=0), out=peak)
    return float(np.percentile(peaks, 90))


def _compute_corpus_size_factor(corpus_frames: int) -> float:
    """Return the factor that raises thresholds for a very small or very large corpus.

    A small one calibrates poorly. In a large one, weak matches would be found only to be pruned.
    """
    small_factor = max(SMALL_CORPUS_FRAMES / corpus_frames, 1) ** 0.3
    return float(small_factor * max(corpus_frames / LARGE_CORPUS_FRAMES, 1) ** 0.12)
