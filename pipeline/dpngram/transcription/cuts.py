"""Candidate word boundaries (cuts): those of the word lattice if the run has one, or else loudness troughs."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from dpngram.arrays.indexing import find_run_bounds
from dpngram.arrays.tables import Float32, Float64, Int32, Int64, Table
from dpngram.arrays.time_units import convert_to_frames
from dpngram.settings.transcription import TranscriptionSettings
from dpngram.terms.occurrences import Occurrences, WordBoundaries
from dpngram.transcription.loudness import Loudness, expand_to_pauses, find_troughs
from dpngram.voice_activity.segmentation import Spans

MIN_INTERVAL_LENGTH = convert_to_frames(0.04)
EDGE_TOLERANCE = convert_to_frames(0.06)  # a cut this close to an occurrence's edge does not split it

# A word before a pause is lengthened, so a cut near the end of a segment is more likely inside that word.
FINAL_WORD_LENGTH = convert_to_frames(0.3)
FINAL_CUT_PENALTY = 6  # for each factor of e by which the final interval is shorter

MIN_PROBABILITY = 0.02  # bounds the log odds of a lattice cut, so that the settings can override them
LATTICE_BIAS = 1.25  # added to those log odds, because the lattice has fewer words than the speech

SLOPE_RADIUS = convert_to_frames(0.04)  # within which the asymmetry of a trough is measured
MIN_CONSONANT_DEPTH_DB = 2  # of the troughs from which reverberation is estimated
MIN_DYNAMIC_RANGE_DB = 30  # of a recording whose troughs are not limited by noise
SPEECH_MARGIN = convert_to_frames(0.06)  # at each end of the speech, left out of that range
# The delay of the troughs in frames, against their median attenuation in dB. Fitted to simulated reverberation.
DELAY_CURVE = (14, 23), (5, 0)


@dataclass(frozen=True, eq=False)
class Cuts(Table):
    """Sorted by time. An interval ends at `start` and the next begins at `end`, which is later only at a pause."""

    start: Int32
    end: Int32
    score: Float32  # added to a segmentation that uses the cut
    segment: Int32  # the index of the segment that continues or begins at `end`


def find_cuts(
    loudness: Loudness,
    segments: Spans,
    occurrences: Occurrences,
    boundaries: WordBoundaries | None,
    settings: TranscriptionSettings,
) -> Cuts:
    """Return the candidate cuts inside `segments`, and one before, between and after them.

    The candidates are `boundaries`, or the troughs of `loudness` if that is None.
    """
    if boundaries is None:
        times, depths = find_troughs(loudness.level)
        scores, offsets = np.log(depths), estimate_boundary_offsets(times, depths, loudness, segments)
    else:
        times, offsets = boundaries.time.astype(np.int64), np.zeros(len(boundaries), np.int64)
        scores = logit(boundaries.probability.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)) + LATTICE_BIAS
    scores -= np.log(settings.depth) + settings.split_penalty * np.log1p(count_splits(times, occurrences))

    start, end = expand_to_pauses(np.maximum(times + offsets, 0), loudness.attenuation)
    order = np.lexsort((-scores, start))
    best_rows = order[np.diff(start[order], prepend=-1) > 0]  # one cut for each pause
    segment = np.searchsorted(segments[1:, 0], start, "right")
    return _restrict_to_segments(Cuts(start, end, scores, segment)[best_rows], segments)  # type: ignore[arg-type]


def estimate_boundary_offsets(times: Int64, depths: Float32, loudness: Loudness, segments: Spans) -> Int64:
    """Return the offset in frames from each trough, at `times` and of `depths`, to its likely word boundary.

    A consonant that is nearly silent, or that is released sharply into the next vowel, tends to start a word. One
    that stays loud, or that closes the previous vowel sharply, more often ends one.
    """
    recordings, attenuation = loudness.find_recordings(times), loudness.attenuation[times]
    first, last = loudness.spans[recordings].T
    rise = loudness.level[np.minimum(times + SLOPE_RADIUS, last - 1)]
    rise -= loudness.level[np.maximum(times - SLOPE_RADIUS, first)]
    offsets: Float64 = np.interp(attenuation, (0, 35), (2.75, -0.5))
    offsets += np.interp(rise, (-10, 10), (1.25, -1.25))
    return np.rint(offsets - estimate_trough_delays(times, depths, loudness, segments)[recordings]).astype(
        np.int64
    )


def estimate_trough_delays(times: Int64, depths: Float32, loudness: Loudness, segments: Spans) -> Float64:
    """Return the number of frames by which reverberation delays the troughs of each recording.

    A vowel's reverberation decays during the next consonant, which makes the trough both later and less
    attenuated. Noise also reduces attenuation but causes no delay, so a noisy recording gives 0.
    """
    is_in_segment = np.searchsorted(segments.ravel(), times, "right") % 2 == 1
    times = times[is_in_segment & (depths > MIN_CONSONANT_DEPTH_DB)]
    recordings, attenuations = loudness.find_recordings(times), loudness.attenuation[times]
    attenuations, bounds = attenuations[np.lexsort((attenuations, recordings))], find_run_bounds(recordings)
    medians = (
        attenuations[(bounds[:-1] + bounds[1:] - 1) // 2] + attenuations[(bounds[:-1] + bounds[1:]) // 2]
    ) / 2
    delays = np.zeros(len(loudness.spans))
    delays[recordings[bounds[:-1]]] = np.interp(medians, *DELAY_CURVE)

    # Silence before and after the speech may be padding, so it does not indicate the noise level.
    first, last = np.searchsorted(segments[:, 0], loudness.spans).T
    for recording in np.flatnonzero(delays).tolist():
        start, end = segments[first[recording], 0], segments[last[recording] - 1, 1]
        interior = loudness.attenuation[start + SPEECH_MARGIN : max(end - SPEECH_MARGIN, 0)]
        delays[recording] *= interior.max(initial=0) >= MIN_DYNAMIC_RANGE_DB
    return delays


def count_splits(times: Int64, occurrences: Occurrences) -> Int64:
    """Return the number of `occurrences` that a cut at each of `times` would split."""
    splittable = occurrences[occurrences.end - occurrences.start > 2 * EDGE_TOLERANCE]
    starts, ends = np.sort(splittable.start + EDGE_TOLERANCE), np.sort(splittable.end - EDGE_TOLERANCE)
    return np.searchsorted(starts, times, "right") - np.searchsorted(ends, times)


def _restrict_to_segments(cuts: Cuts, segments: Spans) -> Cuts:
    """Return the `cuts` that are inside `segments`, and a cut for each gap around the segments."""
    starts, ends = segments.T
    cuts = cuts[
        (cuts.start >= starts[cuts.segment] + MIN_INTERVAL_LENGTH)
        & (cuts.end < ends[cuts.segment] - MIN_INTERVAL_LENGTH)
    ]
    cuts.score[:] += FINAL_CUT_PENALTY * np.log((ends[cuts.segment] - cuts.end) / FINAL_WORD_LENGTH).clip(
        max=0
    )
    indices = np.arange(len(segments) + 1, dtype=np.int32)
    gaps = Cuts(np.r_[starts[0], ends], np.r_[starts, ends[-1]], np.zeros(len(indices), np.float32), indices)
    cuts = Cuts.concatenate([gaps, cuts])
    return cuts[np.argsort(cuts.start, kind="stable")]
