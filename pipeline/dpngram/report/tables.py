"""The tables of occurrences and recordings that the page reads, as JSON columns."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.time_units import FRAME_RATE, convert_to_frames
from dpngram.labels.view import LabelledOccurrences
from dpngram.report.term_table import list_speakers
from dpngram.run import Run
from dpngram.terms.occurrences import Occurrences

Columns = dict[str, Any]


def build_occurrence_table(
    run: Run, rows: LabelledOccurrences, recording_rows: NDArray[np.integer]
) -> Columns:
    """Return `rows` with times in milliseconds. Each refers to its recording by its index in `recording_rows`."""
    start, end = (np.rint(1000 * times).astype(np.int64) for times in (rows.start, rows.end))
    columns = {
        "term": rows.term,
        "source": rows.source_term,
        "recording": np.searchsorted(recording_rows, rows.recording),
        "start": start,
        "length": end - start,
        "score": np.rint(100 * rows.score).astype(np.int64),
        "status": rows.status,
    }
    if not run.entries.spans:
        return columns
    frames, margin = convert_to_occurrences(run, rows), convert_to_frames(run.settings.report.context)
    first, last = run.allowed_spans.widen(frames.recording, frames.start, frames.end, margin)
    before, after = np.maximum(0, [start - 1000 * first / FRAME_RATE, 1000 * last / FRAME_RATE - end])
    return columns | {
        "before": before.astype(int),
        "after": after.astype(int),
        "speaker": list_speakers(run, rows),
    }


def build_recording_table(run: Run, rows: NDArray[np.integer]) -> Columns:
    recordings = run.recordings[rows]
    return {
        "id": [f"{id:016x}" for id in recordings.id.tolist()],
        "digest": [f"{digest:016x}" for digest in recordings.digest.tolist()],
        "name": recordings.name,
        "speaker": recordings.speaker,
        "seconds": recordings.frames / FRAME_RATE,
    }


def build_recording_statistics(run: Run, rows: NDArray[np.integer]) -> Columns:
    """Return the seconds of speech and the count of discovered occurrences in each of the recordings `rows`."""
    recordings, layout = run.recordings, run.layout
    speech = np.bincount(recordings.find_rows(layout.recording), layout.speech, len(recordings))
    counts = np.bincount(recordings.find_rows(run.occurrences.recording), minlength=len(recordings))
    return {"speech": speech[rows] / FRAME_RATE, "occurrences": counts[rows]}


def convert_to_occurrences(run: Run, rows: LabelledOccurrences) -> Occurrences:
    """Return `rows` with recording ids and times in frames."""
    start, end = (np.rint(FRAME_RATE * times).astype(np.int32) for times in (rows.start, rows.end))
    recordings = run.recordings.id[rows.recording]
    return Occurrences(rows.term, recordings, start, np.maximum(end, start + 1), rows.score, rows.confidence)


def serialize_json(value: Any) -> str:
    """Return ASCII JSON with "<" escaped, so that no name or label can close a script element."""
    return json.dumps(value, separators=(",", ":"), default=np.ndarray.tolist).replace("<", "\\u003c")
