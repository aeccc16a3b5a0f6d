"""What the ASR stage adds to a run's output files: draft.wrd, and keys of run.json."""

from typing import Any

import numpy as np

from dpngram.arrays.tables import Text
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.asr.entries import has_model, load_draft, load_error_rate, load_misfit_sentences
from dpngram.asr.overlaps import TimedRows
from dpngram.formats.intervals import Intervals, write_interval_lines
from dpngram.recordings.entries import load_recordings
from dpngram.storage.context import RunContext
from dpngram.storage.output_directory import OutputDirectory, ProtectedFileError

DRAFT_FILE = "draft.wrd"


def write_draft(context: RunContext) -> str | None:
    """Write draft.wrd, or delete it if the run has no model. Return a warning if the user's own file is there."""
    if not has_model(context):
        OutputDirectory(context.path).prune_files(DRAFT_FILE, keep=())
        return None
    try:
        directory = OutputDirectory(context.path, [DRAFT_FILE], remedy="move it to get the new draft")
    except ProtectedFileError as error:
        return str(error)
    draft = load_draft(context)
    with directory.open_text(DRAFT_FILE) as stream:
        write_interval_lines(stream, _convert_to_intervals(context, draft, draft.word))
    return None


def summarize_model(context: RunContext) -> dict[str, Any]:
    """Return the keys of run.json that describe the model. There are none if the run has no model."""
    if not has_model(context):
        return {}
    misfits = load_misfit_sentences(context)
    texts, reasons = (
        _convert_to_intervals(context, misfits, column) for column in (misfits.text, misfits.reason)
    )
    return {
        "character_error_rate": load_error_rate(context),
        "misfit_sentences": [
            {"recording": recording, "start": start, "end": end, "text": text, "reason": reason}
            for (recording, start, end, text), reason in zip(texts.rows(), reasons.label, strict=True)
        ],
    }


def _convert_to_intervals(context: RunContext, rows: TimedRows, labels: Text) -> Intervals:
    """Return `rows`, which are in order of time, with names and seconds, sorted by name."""
    recordings = load_recordings(context)
    names = recordings.name[recordings.find_rows(rows.recording)]
    return Intervals(names, rows.start / FRAME_RATE, rows.end / FRAME_RATE, labels)[
        np.argsort(names, kind="stable")
    ]
