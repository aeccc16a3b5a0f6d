"""Word segmentation: all speech as intervals that do not overlap (section 2.5 of the paper).

The candidate cuts are the nodes of a graph, and the intervals between them are its arcs. The best
path prefers likely cuts, intervals of a typical word's duration, and intervals that are occurrences of terms.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpngram.arrays.indexing import expand_ranges
from dpngram.arrays.intervals import compute_iou
from dpngram.arrays.tables import Float64, Id, Int32, Int64
from dpngram.arrays.time_units import convert_to_frames
from dpngram.filterbank.spectra import Spectra
from dpngram.settings.transcription import TranscriptionSettings
from dpngram.terms.occurrences import Occurrences, WordBoundaries
from dpngram.transcription.cuts import MIN_INTERVAL_LENGTH, Cuts, find_cuts
from dpngram.transcription.loudness import Loudness, adjust_segments
from dpngram.voice_activity.segmentation import Spans
from dpngram_kernels.jit import jit_compile

MAX_CUT_SPAN = 8  # an interval of no term ends at most this many cuts after its start
MIN_OCCURRENCE_IOU = 0.6  # of an interval with the occurrence whose term it takes
SCORE_SCALE = (
    2**16
)  # scores are rounded to integers, so that earlier recordings cause no rounding error in a sum
SHORT_INTERVAL_PENALTY = 1e6  # finite, because a whole segment may be under `MIN_INTERVAL_LENGTH`


def transcribe_recordings(
    recordings: Id,
    spectra: Sequence[Spectra],
    segments: Sequence[Spans],
    occurrences: Occurrences,
    boundaries: WordBoundaries | None,
    settings: TranscriptionSettings,
    end_limits: Sequence[Int32] | None = None,
) -> Occurrences:
    """Return the transcription of each of `recordings` in turn, in order of time. An interval of no term has term -1.

    Each must have segments, and `occurrences` and `boundaries` may be of no others. `boundaries` is None if the run
    has no word lattice. `end_limits` gives, for each of `segments`, the frame past which it may not be extended.
    """
    if not len(recordings):
        return Occurrences.from_rows([])
    loudness, order = Loudness.from_spectra(spectra), np.argsort(recordings)
    offsets, segment_counts = loudness.spans[:, 0], [len(spans) for spans in segments]

    def get_offsets(ids: Id) -> Int64:
        return offsets[order[np.searchsorted(recordings, ids, sorter=order)]]

    shifts, segment_shifts = get_offsets(occurrences.recording), offsets.repeat(segment_counts)
    occurrences = replace(occurrences, start=occurrences.start + shifts, end=occurrences.end + shifts)
    if boundaries is not None:
        boundaries = replace(boundaries, time=boundaries.time + get_offsets(boundaries.boundary_recording))
    limits = None if end_limits is None else np.concatenate(end_limits) + segment_shifts
    spans = adjust_segments(np.concatenate(segments) + segment_shifts[:, None], loudness, limits)
    intervals = _select_intervals(
        find_cuts(loudness, spans, occurrences, boundaries, settings), occurrences, settings
    )
    shifts = offsets[indices := loudness.find_recordings(intervals.start)]
    return replace(
        intervals, recording=recordings[indices], start=intervals.start - shifts, end=intervals.end - shifts
    )


def _select_intervals(cuts: Cuts, occurrences: Occurrences, settings: TranscriptionSettings) -> Occurrences:
    """Return the intervals of the best path through `cuts`."""
    first, last, rows, weights = _list_arcs(cuts, occurrences)
    scores = cuts.score[last] + settings.term_bonus * weights
    scores -= _compute_duration_penalties(cuts.start[last] - cuts.end[first], settings)
    scores = np.rint(SCORE_SCALE * scores)

    best_arcs = np.zeros(len(cuts), np.int64)
    path_length = _find_best_path(first, last, scores, np.full(len(cuts), -np.inf), best_arcs)
    path = best_arcs[-path_length:]
    # Row -1 is the interval of no term.
    intervals = Occurrences.concatenate([occurrences, Occurrences.from_rows([(-1, 0, 0, 0, 0, 0)])])[
        rows[path]
    ]
    return replace(intervals, start=cuts.end[first[path]], end=cuts.start[last[path]])


def _list_arcs(cuts: Cuts, occurrences: Occurrences) -> tuple[Int64, Int64, Int64, Float64]:
    """Return each arc's first cut, last cut, row of `occurrences` (or -1) and weight, sorted by first cut.

    An occurrence's arc joins the cuts nearest to its edges. Its weight is their IoU times the term's confidence.
    """
    first, last = _find_nearest(cuts.end, occurrences.start), _find_nearest(cuts.start, occurrences.end)
    ious = compute_iou(cuts.end[first], cuts.start[last], occurrences.start, occurrences.end)
    rows = np.flatnonzero(ious >= MIN_OCCURRENCE_IOU)
    next_cuts = np.arange(1, len(cuts))
    plain_first, plain_last = expand_ranges(next_cuts, np.minimum(next_cuts + MAX_CUT_SPAN, len(cuts)))

    # The occurrences come first, so that they win ties.
    first, last = np.r_[first[rows], plain_first], np.r_[last[rows], plain_last]
    weights = np.r_[(ious * occurrences.confidence)[rows], np.zeros(len(plain_first))]
    rows = np.r_[rows, np.full(len(plain_first), -1)]
    arcs = np.flatnonzero(cuts.segment[first] == cuts.segment[last - 1])  # no arc crosses a gap
    arcs = arcs[np.argsort(first[arcs], kind="stable")]
    return first[arcs], last[arcs], rows[arcs], weights[arcs]


def _find_nearest(sorted_times: Int32, times: Int32) -> Int64:
    """Return the index of the element of `sorted_times` that is nearest to each of `times`."""
    return np.searchsorted((sorted_times[:-1] + sorted_times[1:]) / 2, times)


def _compute_duration_penalties(lengths: Int32, settings: TranscriptionSettings) -> Float64:
    log_ratios = np.log(np.maximum(lengths, 1) / convert_to_frames(settings.word_duration))
    penalties = settings.duration_weight * log_ratios**2
    return np.where(lengths < MIN_INTERVAL_LENGTH, SHORT_INTERVAL_PENALTY, penalties)


@jit_compile
def _find_best_path(first: Int64, last: Int64, scores: Float64, totals: Float64, best_arcs: Int64) -> int:
    """Write the arcs of the best path through all cuts to the end of `best_arcs`, and return their count.

    `totals`, initially -inf, and `best_arcs` have an element for each cut. The backtrace overwrites only elements
    that it has passed.
    """
    totals[0] = 0
    for arc in range(len(scores)):
        if totals[first[arc]] + scores[arc] > totals[last[arc]]:
            totals[last[arc]], best_arcs[last[arc]] = totals[first[arc]] + scores[arc], arc
    cut, arc_count = len(totals) - 1, 0
    while cut:
        arc_count += 1
        best_arcs[-arc_count] = best_arcs[cut]
        cut = first[best_arcs[cut]]
    return arc_count
