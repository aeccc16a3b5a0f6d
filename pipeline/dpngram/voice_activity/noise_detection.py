"""Detection of non-speech sounds, which often repeat more exactly than words and would dominate the matches."""

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.filters import compute_moving_max, compute_moving_mean, compute_moving_min
from dpngram.arrays.time_units import convert_to_frames
from dpngram.filterbank.spectra import (
    AMPLITUDE_BY_LEVEL,
    POWER_BY_LEVEL,
    STEPS_PER_DB,
    Spectra,
    compute_cepstra,
    convert_power_to_decibels,
)

FRAME_BATCH_SIZE = 1024
VOICE_BANDS = range(2, 30)  # about 100 to 4,000 Hz, the range that telephone speech also covers

# Each threshold misclassifies about 0.1% of the frames or segments of real speech.
MAX_TONE_BANDS = 4  # within 20 dB of the loudest band
MIN_TONE_SIMILARITY = 0.998  # the cosine similarity of two spectra 20 ms apart
MIN_SPECTRAL_STD_DB = 1.8
MIN_IMPULSE_DB = 10


def detect_tones(spectra: Spectra) -> NDArray[np.bool_]:
    """Return a mask of the frames of beeps, sirens and hum, which are more narrowband or stationary than speech."""
    tonal = np.zeros(len(spectra), np.float32)
    for start in range(0, len(spectra) - 2, FRAME_BATCH_SIZE):
        bands = spectra[start : start + FRAME_BATCH_SIZE + 2].T.copy()  # NumPy reduces short rows slowly
        amplitudes = AMPLITUDE_BY_LEVEL.take(bands)
        norms = np.sqrt(np.einsum("bf,bf->f", amplitudes, amplitudes))
        products = np.einsum("bf,bf->f", amplitudes[:, :-2], amplitudes[:, 2:])
        is_stationary = products > MIN_TONE_SIMILARITY * norms[:-2] * norms[2:]
        loud_band_counts = (bands.max(axis=0) - bands < 20 * STEPS_PER_DB).sum(axis=0, dtype=np.uint8)
        tonal[start + 1 : start + 1 + len(products)] = is_stationary | (
            loud_band_counts[1:-1] <= MAX_TONE_BANDS
        )
    return compute_moving_max(
        compute_moving_mean(tonal, convert_to_frames(0.15)) > 0.5, convert_to_frames(0.07)
    )


def has_spectral_variation(spectra: Spectra) -> bool:
    """Return whether the spectral shape of `spectra` varies. Breaths, knocks and hiss vary only in level."""
    power = compute_moving_mean(
        POWER_BY_LEVEL.take(spectra[:, VOICE_BANDS.start : VOICE_BANDS.stop]), convert_to_frames(0.07)
    )
    peaks = power.max(axis=1, keepdims=True)
    is_loud = peaks[:, 0] >= peaks.max() / 100
    levels = convert_power_to_decibels(np.maximum(power, peaks / 3000)[is_loud])
    cepstra = compute_cepstra(levels, 7)[:, 1:]
    return bool(cepstra.var(axis=0).sum() / len(VOICE_BANDS) > MIN_SPECTRAL_STD_DB**2)


def compute_sustained_level(envelope: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the moving minimum of `envelope` over the duration of a short vowel."""
    return compute_moving_min(envelope, convert_to_frames(0.07))


def detect_impulses(envelope: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Return a mask of the frames around clicks and knocks, whose peaks far exceed the nearby sustained level."""
    is_impulse = (
        envelope
        > compute_moving_max(compute_sustained_level(envelope), convert_to_frames(0.8)) + MIN_IMPULSE_DB
    )
    return compute_moving_max(is_impulse, convert_to_frames(0.17))
