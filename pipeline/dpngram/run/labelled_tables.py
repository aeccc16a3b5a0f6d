"""The tables of a run's terms and of its transcription, with its labels applied."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dpngram.arrays.tables import Float32, Float64, Int32, Table, Text
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.terms.occurrences import Occurrences
from dpngram.transcription.entries import load_transcription

if TYPE_CHECKING:
    from dpngram.labels.view import LabelledOccurrences, LabelView
    from dpngram.run import Run


@dataclass(frozen=True, eq=False)
class Terms(Table):
    """Occurrences with recording names and times in seconds."""

    term: Int32
    recording: Text
    start: Float64
    end: Float64
    score: Float32
    confidence: Float32
    label: Text  # or ""
    status: Text  # "confirmed" if a person labelled this span, "inferred" if only its term has a label, or ""
    speaker: Text
    gloss: Text

    run = None  # the `Run` that the rows are from; not a column

    def __getitem__(self, rows: Any) -> Self:
        return super().__getitem__(rows).set_run(self.run)

    def set_run(self, run: "Run | None") -> Self:
        object.__setattr__(self, "run", run)
        return self


def convert_to_terms(run: "Run", occurrences: Occurrences) -> Terms:
    """Return `occurrences` as discovered, with no labels."""
    rows = occurrences[np.arange(len(occurrences))]  # `occurrences` may be a cached entry
    label, status, gloss = np.full((3, len(rows)), "", object)
    intervals = run.convert_to_seconds(rows.recording, rows.start, rows.end)
    speaker = run.get_speakers(rows.recording, (rows.start + rows.end) // 2)
    return Terms(rows.term, *intervals, rows.score, rows.confidence, label, status, speaker, gloss).set_run(
        run
    )


def list_terms(run: "Run", view: "LabelView") -> Terms:
    return _convert_labelled(run, view, view.active)


def list_transcription(run: "Run", view: "LabelView") -> Terms:
    terms = _convert_labelled(run, view, view.label_transcription(load_transcription(run), run.recordings))
    return terms[np.argsort(terms.recording, kind="stable")]


def _convert_labelled(run: "Run", view: "LabelView", rows: "LabelledOccurrences") -> Terms:
    recordings, labels = run.recordings, view.get_labels(rows.term)
    midpoints = ((rows.start + rows.end) / 2 * FRAME_RATE).astype(np.int32)
    return Terms(
        rows.term,
        recordings.name[rows.recording],
        *(rows.start, rows.end, rows.score, rows.confidence, labels),
        np.array(["", "inferred", "confirmed"], object)[rows.status],
        run.get_speakers(recordings.id[rows.recording], midpoints),
        np.array([view.glosses.get(label, "") for label in labels], object),
    ).set_run(run)
