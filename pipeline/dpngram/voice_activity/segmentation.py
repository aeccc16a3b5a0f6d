"""Detection of segments: the intervals of speech between silences (paper 2.1).

All thresholds are relative to the surrounding seconds, since speakers and noise change within a recording.
The broadband level gives the boundaries in quiet. The noise floor of each band then adds the speech that noise
or a louder speaker hid, and removes the sounds that have no vowel.
"""

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.filters import (
    compute_moving_max,
    compute_moving_mean,
    compute_moving_min,
    compute_moving_opening,
)
from dpngram.arrays.time_units import convert_to_frames
from dpngram.filterbank.spectra import BAND_COUNT, POWER_BY_LEVEL, Spectra, convert_power_to_decibels
from dpngram.settings.discovery import SegmentSettings
from dpngram.voice_activity.band_snr import (
    FADE_FRAMES,
    MUTED_DB,
    Mask,
    VoiceActivity,
    detect_voice_activity,
    is_missed_phrase,
    is_single_word,
)
from dpngram.voice_activity.noise_detection import (
    FRAME_BATCH_SIZE,
    VOICE_BANDS,
    compute_sustained_level,
    detect_impulses,
    detect_tones,
    has_spectral_variation,
)

Spans = NDArray[np.int32]  # [n, 2]: a start and an end in frames, in order and not overlapping

SHORT_WINDOW_FRAMES, LONG_WINDOW_FRAMES = convert_to_frames(3), convert_to_frames(20)
SPEECH_RANGE_DB = 18  # the maximum by which speech peaks are under those of louder speech nearby
MIN_BREATH_FRAMES, BREATH_DEPTH_DB = convert_to_frames(0.12), 15  # a breath stays this far under speech
MIN_NOISE_MARGIN_DB = 4  # stationary noise fluctuates about this far above its minimum
CONSONANT_FRAMES = convert_to_frames(0.25)  # the longest that speech stays under the vowel bands' noise floor
SYLLABLE_GAP_FRAMES = convert_to_frames(0.2)  # shorter gaps between syllables are within a phrase
HANGOVER_FRAMES = convert_to_frames(0.06)  # added at each end of a phrase, for consonants masked by noise
MAX_WORD_FRAMES = convert_to_frames(1.5)  # a recording up to this length may be one word, with no silence


def compute_envelope(spectra: Spectra, bands: range = VOICE_BANDS) -> NDArray[np.float32]:
    """Return the smoothed total power of `bands` in each frame, in dB."""
    total = np.empty(len(spectra), np.float32)
    for start in range(0, len(spectra), FRAME_BATCH_SIZE):
        batch = slice(start, start + FRAME_BATCH_SIZE)
        total[batch] = POWER_BY_LEVEL.take(spectra[batch, bands.start : bands.stop].T).sum(axis=0)
    return compute_moving_mean(convert_power_to_decibels(total), 5)


def detect_segments(spectra: Spectra, settings: SegmentSettings) -> Spans:
    """Return the speech segments of one recording."""
    if not len(spectra):
        return np.empty((0, 2), np.int32)
    # The high bands are included, because a word may start or end with a fricative.
    envelope = compute_envelope(spectra, range(VOICE_BANDS.start, BAND_COUNT))
    tonal = detect_tones(spectra)
    is_noise = tonal | detect_impulses(envelope) if settings.reject_noises else np.zeros(len(spectra), bool)
    spans = _threshold_envelope(envelope, is_noise, settings)
    if settings.reject_noises and (stationary_spans := _find_stationary_spans(spectra, spans)):
        # A loud noise inflates the estimated speech level, so detection is repeated without it.
        for span in stationary_spans:
            is_noise[span] = True
        spans = _threshold_envelope(envelope, is_noise, settings)
    activity = detect_voice_activity(spectra, tonal, settings.min_snr)
    spans = _apply_voice_activity(spans, spectra, activity, settings)
    if len(spectra) <= MAX_WORD_FRAMES:
        spans = _extend_trimmed_word(spans, spectra, activity, settings)
    padding = convert_to_frames(settings.padding)
    return _split_long_spans((spans + np.array([-padding, padding])).clip(0, len(spectra)), spectra, settings)


def _apply_voice_activity(
    spans: Spans, spectra: Spectra, activity: VoiceActivity, settings: SegmentSettings
) -> Spans:
    """Return `spans` without the sounds that have no vowel, and with the phrases whose vowels they miss."""
    is_speech = np.zeros(len(spectra), bool)
    for start, end in spans.tolist():
        is_speech[start:end] = not settings.reject_noises or activity.snr[start:end].max() > settings.min_snr
    if settings.reject_noises:
        # A short excess is a long fricative or reverberation, and stays.
        is_excess = is_speech & ~compute_moving_max(activity.audible, 2 * CONSONANT_FRAMES + 1)
        is_speech &= ~compute_moving_opening(is_excess, CONSONANT_FRAMES)

    if (missed_vowels := activity.vowels & ~is_speech).any():
        for start, end in merge_close_spans(_find_runs(activity.syllables), SYLLABLE_GAP_FRAMES).tolist():
            if is_missed_phrase(spectra, activity, missed_vowels, start, end):
                is_speech[max(start - HANGOVER_FRAMES, 0) : end + HANGOVER_FRAMES] = True
    spans = _join_across_pauses(_find_runs(is_speech), settings)
    return spans[spans[:, 1] - spans[:, 0] >= convert_to_frames(settings.min_length)]


def _extend_trimmed_word(
    spans: Spans, spectra: Spectra, activity: VoiceActivity, settings: SegmentSettings
) -> Spans:
    """Return the spans of a short recording, whose quietest frames may be speech and not noise."""
    if not len(spans):
        if not is_single_word(spectra, activity):
            return spans
        syllables = _find_runs(activity.syllables)
        spans = np.array([[syllables.min(), syllables.max()]], np.int32)
    if spans[0, 0] < convert_to_frames(settings.min_silence):
        spans[0, 0] = 0
    if spans[-1, 1] > len(spectra) - convert_to_frames(settings.min_silence):
        spans[-1, 1] = len(spectra)
    return spans[spans[:, 1] - spans[:, 0] >= convert_to_frames(settings.min_length)]


def _find_runs(mask: Mask) -> Spans:
    """Return the spans in which `mask` is true."""
    changes = np.flatnonzero(np.diff(np.concatenate([[False], mask, [False]])))
    return changes.astype(np.int32).reshape(-1, 2)


def _join_across_pauses(spans: Spans, settings: SegmentSettings) -> Spans:
    """Join the spans whose gap is under `min_silence`, or would be closed by `padding`."""
    return merge_close_spans(
        spans, max(convert_to_frames(settings.min_silence), 2 * convert_to_frames(settings.padding))
    )


def _find_stationary_spans(spectra: Spectra, spans: Spans) -> list[slice]:
    """Return the `spans` that have no spectral variation."""
    return [
        slice(start, end) for start, end in spans.tolist() if not has_spectral_variation(spectra[start:end])
    ]


def _threshold_envelope(
    envelope: NDArray[np.float32], is_noise: NDArray[np.bool_], settings: SegmentSettings
) -> Spans:
    """Return the spans in which `envelope` exceeds the silence threshold, excluding `is_noise` frames."""
    sustained = compute_sustained_level(envelope)
    speech_level, silence_threshold = _estimate_levels(
        envelope, np.where(is_noise, envelope.min(), sustained), settings
    )
    is_loud = (envelope > silence_threshold) & ~is_noise
    spans = _find_runs(is_loud)
    if settings.reject_noises:
        # Breaths are removed before spans are joined, because they can be adjacent to a word.
        peaks = np.maximum.reduceat(np.where(is_loud, envelope - speech_level, -np.inf), spans[:, 0])
        spans = spans[(spans[:, 1] - spans[:, 0] < MIN_BREATH_FRAMES) | (peaks > -BREATH_DEPTH_DB)]
    spans = _join_across_pauses(spans, settings)
    is_voiced, min_frames = (
        sustained - speech_level > -SPEECH_RANGE_DB,
        convert_to_frames(settings.min_length),
    )
    return spans[
        [end - start >= min_frames and bool(is_voiced[start:end].any()) for start, end in spans.tolist()]
    ]


def merge_close_spans(spans: Spans, min_gap: int) -> Spans:
    """Return `spans`, merging neighbours that are less than `min_gap` frames apart."""
    edges = np.ones(spans.shape, bool)
    edges[1:, 0] = edges[:-1, 1] = spans[1:, 0] - spans[:-1, 1] >= min_gap
    return spans[edges].reshape(-1, 2)


def _estimate_levels(
    envelope: NDArray[np.float32], vowels: NDArray[np.float32], settings: SegmentSettings
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the local speech level and the silence threshold at each frame, in dB."""
    speech_level = np.maximum(
        compute_moving_max(vowels, SHORT_WINDOW_FRAMES),
        compute_moving_max(vowels, LONG_WINDOW_FRAMES) - SPEECH_RANGE_DB,
    )
    # Digital silence and the frames that overlap its edges are excluded from the noise estimate.
    is_muted = compute_moving_min(envelope, convert_to_frames(0.11)) < speech_level - MUTED_DB
    is_muted[:FADE_FRAMES] = is_muted[-FADE_FRAMES:] = True
    noise_level = compute_moving_min(np.where(is_muted, speech_level, envelope), SHORT_WINDOW_FRAMES)
    margin = np.maximum(settings.silence_level * (speech_level - noise_level), MIN_NOISE_MARGIN_DB)
    return speech_level, np.maximum(speech_level - settings.silence_depth, noise_level + margin)


def fit_segments(spans: Spans, spectra: Spectra, settings: SegmentSettings) -> Spans:
    """Return the speech intervals `spans` as segments: clipped, and within the length limits of `settings`."""
    spans = np.minimum(spans, len(spectra)).astype(np.int32)
    return _split_long_spans(
        spans[spans[:, 1] - spans[:, 0] >= convert_to_frames(settings.min_length)], spectra, settings
    )


def _split_long_spans(spans: Spans, spectra: Spectra, settings: SegmentSettings) -> Spans:
    """Return `spans`, splitting those longer than `settings.max_length` at minima of the envelope."""
    max_frames, segments = convert_to_frames(settings.max_length), []
    for start, end in spans.tolist():
        while end - start > max_frames:
            first, last = start + max_frames // 3, min(start + max_frames, end - max_frames // 3)
            split_frame = first + int(compute_envelope(spectra[first:last]).argmin())
            segments.append((start, split_frame))
            start = split_frame
        segments.append((start, end))
    return np.array(segments, np.int32).reshape(-1, 2)
