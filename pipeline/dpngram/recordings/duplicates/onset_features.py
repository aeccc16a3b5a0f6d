"""The onsets and the harmonic ripple of spectra, and their products for two recordings.

They are compiled, since speech that nearly repeats has thousands of short chunks to compare for each hour.
"""

import math

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.tables import Float32
from dpngram.filterbank.spectra import Spectra
from dpngram.recordings.duplicates.copy_verification import HARMONIC_BANDS
from dpngram.recordings.duplicates.fingerprints import compute_loudness
from dpngram_kernels.jit import jit_compile, jit_inner

# In frames.
CONTEXT_FRAMES = 32  # on each side of a chunk, for the filters
ONSET_LAG, ONSET_MEAN_FRAMES = 3, 20
RIPPLE_SMOOTHING_FRAMES, RIPPLE_MEAN_FRAMES = 4, 40

Features = tuple[Float32, Float32]  # onsets and ripple, each [frames, bands]
Moments = NDArray[np.float32]  # [frames, 3, 2]: a times b, a squared and b squared; of onsets and of ripple


def extract_features(spectra: Spectra, start: int, end: int) -> Features:
    """Return the features of frames `start:end`, without their local means."""
    rows = np.arange(start - CONTEXT_FRAMES, end + CONTEXT_FRAMES)
    levels = compute_loudness(spectra.take(rows, 0, mode="clip"))
    band_sums = np.ones(len(levels), np.float32) @ levels
    levels *= band_sums.sum() / len(band_sums) / band_sums  # undoes any fixed filter
    onsets, ripple = (
        np.zeros((2, *levels.shape), np.float32),
        np.zeros((2, len(levels), HARMONIC_BANDS.stop), np.float32),
    )
    _filter_levels(levels, onsets, ripple)
    return onsets[0, CONTEXT_FRAMES:-CONTEXT_FRAMES], ripple[0, CONTEXT_FRAMES:-CONTEXT_FRAMES]


def compute_moments(a: Features, b: Features, b_start: int) -> Moments:
    """Return the moments of `a` and of as many frames of `b` from `b_start`."""
    moments = np.empty((len(a[0]), 3, 2), np.float32)
    for stream in range(2):
        _sum_products(a[stream], b[stream][b_start:], moments, stream)
    return moments


@jit_compile
def compute_correlation(moments: Moments, stream: int) -> float:
    """Return the correlation of onsets if `stream` is 0, and that of ripple if it is 1."""
    product = a_energy = b_energy = 0.0
    for i in range(len(moments)):
        product += moments[i, 0, stream]
        a_energy += moments[i, 1, stream]
        b_energy += moments[i, 2, stream]
    return product / math.sqrt(a_energy * b_energy + 1e-30)


@jit_compile
def _filter_levels(levels: Float32, onsets: Float32, ripple: Float32) -> None:
    """Write the features to `onsets[0]` and `ripple[0]`, which are zero. Index 1 of each is scratch."""
    for i in range(ONSET_LAG + 1, len(levels)):
        for k in range(onsets.shape[2]):
            rise = levels[i, k] + levels[i - 1, k] - levels[i - ONSET_LAG, k] - levels[i - ONSET_LAG - 1, k]
            onsets[1, i, k] = max(rise * np.float32(0.5), np.float32(0))
        for k in range(ripple.shape[2]):
            ripple[0, i, k] = levels[i, k] + levels[i, k + 2] - levels[i, k + 1] - levels[i, k + 1]
    _average_rows(ripple[0], RIPPLE_SMOOTHING_FRAMES, ripple[1])
    for values, size in (onsets, ONSET_MEAN_FRAMES), (ripple, RIPPLE_MEAN_FRAMES):
        _average_rows(values[1], size, values[0])
        for i in range(len(levels)):
            for k in range(values.shape[2]):
                values[0, i, k] = values[1, i, k] - values[0, i, k]


@jit_inner
def _average_rows(values: Float32, size: int, means: Float32) -> None:
    """Write the moving mean over `size` rows, from `size // 2` before each, for the rows that have so many."""
    for k in range(values.shape[1]):
        total = 0.0  # in float64, so that silence after a loud sound stays silent
        for i in range(len(values)):
            total += values[i, k]
            if i >= size - 1:
                means[i - (size - 1) // 2, k] = total * (1 / size)
                total -= values[i - size + 1, k]


@jit_compile
def _sum_products(a: Float32, b: Float32, moments: Moments, stream: int) -> None:
    for i in range(len(a)):
        product = a_energy = b_energy = np.float32(0)
        for k in range(a.shape[1]):
            product += a[i, k] * b[i, k]
            a_energy += a[i, k] * a[i, k]
            b_energy += b[i, k] * b[i, k]
        moments[i, 0, stream], moments[i, 1, stream], moments[i, 2, stream] = product, a_energy, b_energy
