"""What the page shows of a run as a whole."""

from pathlib import Path
from typing import Any

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.asr.outputs import summarize_model
from dpngram.labels.state import LabelState
from dpngram.report.redaction import count_common_components, redact_text, shorten_path
from dpngram.run import Run


def build_overview(
    run: Run, labels: LabelState, summary: dict[str, Any], max_file_rows: int
) -> dict[str, Any]:
    """Return the identity and totals of `run`, whose run.json is `summary`."""
    misfits = summarize_model(run).get("misfit_sentences", [])
    return {
        "run": {
            "name": Path(run.path).name,
            "id": labels.run_id,
            "result": compute_digest(run.entries),  # term numbers are valid only for one result
            "pathKey": compute_digest(run.path),  # under which a report of version 0.1 stored its changes
        },
        "latestTime": labels.latest_time // 1000,  # milliseconds
        "frameRate": FRAME_RATE,
        "context": run.settings.report.context,
        "hasSpeakers": any(run.recordings.speaker) or any(run.allowed_spans.speaker),
        "unlistedTerms": 0,
        "summary": {
            **{key: summary[key] for key in ("version", "recordings", "audio_seconds", "speech_seconds")},
            "features": redact_text(run.settings.features.source),
            "terms": int(np.count_nonzero(np.bincount(run.occurrences.term))),
            "occurrences": len(run.occurrences),
            **_list_omitted_files(run, summary, max_file_rows),
            "misfits": {"count": len(misfits), "rows": misfits[:max_file_rows]},
        },
    }


def _list_omitted_files(run: Run, summary: dict[str, Any], max_rows: int) -> dict[str, Any]:
    """Return the tables of the audio that was not searched, without absolute paths."""
    tables = {key: summary.get(key, []) for key in ("no_speech", "skipped", "copies", "duplicates")}
    rows = {key: table[:max_rows] for key, table in tables.items()}
    if rows["skipped"] or rows["copies"]:
        common_count = count_common_components(
            [*run.manifest.path, *(row["path"] for row in rows["skipped"])]
        )
        rows["skipped"] = [
            {
                "path": shorten_path(row["path"], common_count),
                "reason": redact_text(row["reason"], row["path"]),
            }
            for row in rows["skipped"]
        ]
        rows["copies"] = [
            {key: shorten_path(row[key], common_count) for key in ("path", "of")} for row in rows["copies"]
        ]
    return {key: {"count": len(table), "rows": rows[key]} for key, table in tables.items()}
