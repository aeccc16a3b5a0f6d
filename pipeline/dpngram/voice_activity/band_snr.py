"""Voice activity from a noise floor for each frequency band.

Only the bands from 100 to 1,100 Hz are measured. They contain the pitch and the first formant of every vowel,
and exclude insects and most birds.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.filters import (
    compute_moving_max,
    compute_moving_mean,
    compute_moving_min,
    compute_moving_opening,
)
from dpngram.arrays.time_units import SAMPLE_RATE, convert_to_frames
from dpngram.filterbank.spectra import (
    POWER_BY_LEVEL,
    PRE_EMPHASIS,
    Spectra,
    convert_power_to_decibels,
    convert_to_decibels,
    get_band_upper_edges,
)
from dpngram.voice_activity.noise_detection import (
    compute_sustained_level,
    detect_impulses,
    has_spectral_variation,
)

Decibels = NDArray[np.float32]  # [frames]
Mask = NDArray[np.bool_]  # [frames]

VOWEL_BANDS = slice(2, 14)
LOW_BAND_COUNT = 20  # up to 1,850 Hz, which includes most second formants
BANDS_PER_GROUP = 3  # one mel band spans so few FFT bins that its level fluctuates by several dB
CHUNK_FRAMES = convert_to_frames(120)
CONTEXT_FRAMES = convert_to_frames(3)  # exceeds the combined radius of all filters

# Window sizes are odd, so that each window is centred on its frame.
FLOOR_FRAMES = convert_to_frames(1.51)  # a band of speech dips within this time; gusts and swells last longer
FLOOR_SMOOTHING_FRAMES = convert_to_frames(0.15)
IMPULSE_FRAMES = convert_to_frames(0.05)  # shorter peaks are raindrops or clicks
SYLLABLE_CONTEXT_FRAMES = convert_to_frames(0.61)
FADE_FRAMES = convert_to_frames(0.12)  # recorders and editors fade in and out, to under the room's noise
MUTED_DB = 70  # digital silence is at least this far under speech

FLOOR_MARGIN_DB = 3  # steady noise fluctuates this far above its floor
LEAKAGE_DB = 45  # the analysis window leaks a frame's loudest band into the others, this far down
AUDIBLE_SNR_DB = 0.75
SYLLABLE_DEPTH_DB = 25  # under the nearest vowel: the limit of consonants
VOWEL_DEPTH_DB = 18  # under the nearest peak: the limit of unstressed vowels
TONE_HIGH_BAND_DB = 12  # the most by which the overtones of a low tone exceed it, with pre-emphasis
VOWEL_HIGH_BAND_DB = 7  # the most by which a vowel's upper formants exceed its lower ones; white noise has 15

MIN_VOWEL_FRAMES = convert_to_frames(0.05)
MIN_WORD_FRAMES = convert_to_frames(0.03)  # with a vowel's spectrum, in a recording of one word
STEADY_DB, MAX_STEADY_FRACTION = 3, 0.6  # less than this fraction of a phrase is so close to its peak
# A phrase that is QUIET_DB under the loudest nearby needs more evidence, which breaths and handling noise lack.
SPEAKER_CONTEXT_FRAMES = convert_to_frames(20)
QUIET_DB, SPEAKER_RANGE_DB = 18, 36
MIN_QUIET_VOWEL_FRAMES = convert_to_frames(0.15)
MIN_EDGE_VOWEL_FRAMES = convert_to_frames(0.8)  # at either end of a recording, where the recorder is handled
MIN_QUIET_SNR_SUM = 280  # dB × frames


def _compute_deemphasis_gains() -> NDArray[np.float32]:
    """Return the power gain `[groups, 1]` that undoes pre-emphasis at the centre of each group of bands."""
    angles = 2 * np.pi * get_band_upper_edges()[VOWEL_BANDS][::BANDS_PER_GROUP, None] / SAMPLE_RATE
    return np.asarray(1 / (1 + PRE_EMPHASIS**2 - 2 * PRE_EMPHASIS * np.cos(angles)), np.float32)


DEEMPHASIS_GAINS = _compute_deemphasis_gains()


class VoiceActivity(NamedTuple):
    """Measurements of `VOWEL_BANDS` at each frame of a recording."""

    depth: Decibels  # under the loudest sustained level within `SPEAKER_CONTEXT_FRAMES`
    snr: Decibels  # the mean excess over the noise floors
    audible: Mask  # above the noise floor
    syllables: Mask  # audible, not a tone or impulse, and within `SYLLABLE_DEPTH_DB` of the nearest vowel
    peaks: Mask  # of `syllables`, sustained within `VOWEL_DEPTH_DB` of the nearest peak
    vowels: Mask  # the `peaks` whose `snr` is over `min_snr`


def detect_voice_activity(spectra: Spectra, tonal: Mask, min_snr: float) -> VoiceActivity:
    """Classify each frame of `spectra`. `tonal` marks the frames of tones, and `min_snr` is in dB."""
    snr, level = np.empty((2, len(spectra)), np.float32)
    for start in range(0, len(spectra), CHUNK_FRAMES):
        first, end = max(start - CONTEXT_FRAMES, 0), start + CHUNK_FRAMES
        measured = _measure_bands(spectra[first : end + CONTEXT_FRAMES])
        snr[start:end], level[start:end] = (values[start - first : end - first] for values in measured)

    # A high-frequency tone, such as a cricket's, does not mask the speech under it.
    rejected = detect_impulses(level)
    rejected[tonal] |= _measure_high_band_excess(spectra[tonal]) < TONE_HIGH_BAND_DB
    sustained = np.where(rejected, level.min(), compute_sustained_level(level))
    nearest_vowel = compute_moving_max(sustained, SYLLABLE_CONTEXT_FRAMES)
    audible = snr > min(AUDIBLE_SNR_DB, min_snr)
    syllables = audible & ~rejected & (level > nearest_vowel - SYLLABLE_DEPTH_DB)
    # The comparison includes rejected frames, so that the decay of a knock is not classified as a vowel.
    peaks = syllables & (sustained > compute_moving_max(level, SYLLABLE_CONTEXT_FRAMES) - VOWEL_DEPTH_DB)
    depth = compute_moving_max(sustained, SPEAKER_CONTEXT_FRAMES) - sustained
    return VoiceActivity(depth, snr, audible, syllables, peaks, peaks & (snr > min_snr))


def is_missed_phrase(
    spectra: Spectra, activity: VoiceActivity, missed_vowels: Mask, start: int, end: int
) -> bool:
    """Return whether the frames of `missed_vowels` from `start` to `end` are enough evidence of speech."""
    indices = start + np.flatnonzero(missed_vowels[start:end])
    if len(indices) < MIN_VOWEL_FRAMES:
        return False
    depths = activity.depth[indices]
    is_loud = np.count_nonzero(depths < QUIET_DB) >= MIN_VOWEL_FRAMES
    is_at_edge = start < FADE_FRAMES or end > len(spectra) - FADE_FRAMES
    is_quiet_speaker = (
        len(indices) >= (MIN_EDGE_VOWEL_FRAMES if is_at_edge else MIN_QUIET_VOWEL_FRAMES)
        and depths.min() < SPEAKER_RANGE_DB
        and activity.snr[indices].sum() > MIN_QUIET_SNR_SUM
    )
    if not (is_loud or is_quiet_speaker):
        return False
    # In noise, a tone is neither narrow nor steady enough for `detect_tones`, but its level is constant.
    phrase_depths = activity.depth[start:end]
    steady_count = np.count_nonzero(phrase_depths < phrase_depths.min() + STEADY_DB)
    return bool(steady_count < MAX_STEADY_FRACTION * (end - start)) and has_spectral_variation(
        spectra[start:end]
    )


def is_single_word(spectra: Spectra, activity: VoiceActivity) -> bool:
    """Return whether a short recording has a vowel's spectrum, and changes in level or in spectral shape."""
    high_band_excess = _measure_high_band_excess(spectra[activity.peaks])
    if activity.vowels.any():
        return bool(np.count_nonzero(high_band_excess < VOWEL_HIGH_BAND_DB) >= MIN_WORD_FRAMES)
    return bool(np.count_nonzero(high_band_excess <= 0) >= MIN_WORD_FRAMES) and has_spectral_variation(
        spectra
    )


def _measure_high_band_excess(spectra: Spectra) -> Decibels:
    """Return how far the loudest band of each frame above `LOW_BAND_COUNT` exceeds the loudest one below."""
    low_peaks, high_peaks = spectra[:, :LOW_BAND_COUNT].max(axis=1), spectra[:, LOW_BAND_COUNT:].max(axis=1)
    return convert_to_decibels(high_peaks) - convert_to_decibels(low_peaks)


def _measure_bands(spectra: Spectra) -> tuple[Decibels, Decibels]:
    """Return each frame's mean excess over the noise floors of the groups of bands, and its level."""
    band_powers = POWER_BY_LEVEL.take(spectra[:, VOWEL_BANDS].T).reshape(-1, BANDS_PER_GROUP, len(spectra))
    powers = band_powers.sum(axis=1)  # [groups, frames]
    powers[:, 1:-1] = (powers[:, :-2] + powers[:, 1:-1] + powers[:, 2:]) / 3
    # Without pre-emphasis, vowels are much louder than breaths.
    level = convert_power_to_decibels((powers * DEEMPHASIS_GAINS).sum(axis=0))
    group_levels = convert_power_to_decibels(powers.T)

    background = compute_moving_mean(group_levels, FLOOR_SMOOTHING_FRAMES)
    if len(spectra) > FLOOR_FRAMES:
        # Digital silence and fades are under the noise floor, so they are excluded from its minimum.
        muted = (
            compute_moving_min(level, FLOOR_SMOOTHING_FRAMES)
            < compute_moving_max(level, FLOOR_FRAMES) - MUTED_DB
        )
        muted[:FADE_FRAMES] = muted[-FADE_FRAMES:] = True
        background[muted] = np.inf
    leakage = convert_to_decibels(spectra.max(axis=1, keepdims=True)) - LEAKAGE_DB
    min_background = compute_moving_min(background, FLOOR_FRAMES)
    floor = np.maximum(
        compute_moving_max(np.where(min_background < np.inf, min_background, -np.inf), FLOOR_FRAMES), leakage
    )
    excess = compute_moving_opening(group_levels, IMPULSE_FRAMES) - floor - FLOOR_MARGIN_DB
    return np.maximum(excess, 0).mean(axis=1), level
