"""The table of a run's matches, with the speaker and the term of each side."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dpngram.arrays.intervals import compute_positions, find_best_matches
from dpngram.arrays.tables import Float32, Float64, Id, Int32, Table, Text

if TYPE_CHECKING:
    from dpngram.run import Run


@dataclass(frozen=True, eq=False)
class Pairs(Table):
    """Matches with recording names and times in seconds, by descending score."""

    a_recording: Text
    a_start: Float64
    a_end: Float64
    b_recording: Text
    b_start: Float64
    b_end: Float64
    score: Float32
    a_speaker: Text  # "" if unknown
    b_speaker: Text
    a_term: Int32  # the discovered term that has an occurrence at that side, or -1
    b_term: Int32
    search_score: Float32  # the score that the search compared with `matches.threshold`, in its unit


def list_pairs(run: "Run") -> Pairs:
    from dpngram.matches.entries import load_search_scores

    if not len(matches := run.matches):
        return Pairs.from_rows([])
    order = np.argsort(-matches.score, kind="stable")
    matches = matches[order]
    a = matches.a_recording, matches.a_start, matches.a_end
    b = matches.b_recording, matches.b_start, matches.b_end
    return Pairs(
        *run.convert_to_seconds(*a),
        *run.convert_to_seconds(*b),
        matches.score,
        run.get_speakers(matches.a_recording, (matches.a_start + matches.a_end) // 2),
        run.get_speakers(matches.b_recording, (matches.b_start + matches.b_end) // 2),
        _find_terms(run, *a),
        _find_terms(run, *b),
        load_search_scores(run)[order] / run.calibration.unit,
    )


def _find_terms(run: "Run", recording: Id, start: Int32, end: Int32) -> Int32:
    from dpngram.labels import MIN_IOU

    if not run.entries.occurrences:  # the job stopped after the matches stage
        return np.full(len(recording), -1, np.int32)
    occurrences, find_rows = run.occurrences, run.recordings.find_rows
    rows = find_best_matches(
        *compute_positions(find_rows(occurrences.recording), [occurrences.start, occurrences.end]),
        *compute_positions(find_rows(recording), [start, end]),
        min_iou=MIN_IOU,
    )
    return np.append(occurrences.term, np.int32(-1))[rows]
