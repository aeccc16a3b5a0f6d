"""The report stage. Workers compute the clips and thumbnails, whose total size is bounded by `report.size`."""

from typing import Any

import numpy as np

from dpngram.report import markup
from dpngram.report.clips import (
    ClipIntervals,
    estimate_clip_bytes,
    extract_clips,
    find_covered_occurrences,
    list_speech_clips,
    select_clips,
)
from dpngram.report.entries import list_required_entries, load_clips, update_clips
from dpngram.report.page_data import build_page_data, compute_priority_keys
from dpngram.report.spectrograms import BYTES_PER_FRAME, render_sprite_sheets
from dpngram.run import Run
from dpngram.runtime.pool import InlinePool, Pool, split_into_batches
from dpngram.storage.job_status import is_busy
from dpngram.storage.paths import get_filesystem, join_path, open_atomic
from dpngram.terms.occurrences import Occurrences

REPORT_FILE = "report.html"
BASE64_EXPANSION = 4 / 3
AUDIO_FRACTION = 0.8  # of the byte budget, if not all speech fits; thumbnails get the rest


def write_report(pool: Pool | InlinePool, run: Run, summary: dict[str, Any]) -> None:
    page_data = pool.call("report", build_page_data, run, summary)
    page_head, listed = markup.format_page_head(page_data.json), page_data.listed
    byte_budget = run.settings.report.size * 1e6 - len((page_head + markup.PAGE_END).encode())
    clips, clip_intervals = _build_clip_elements(pool, run, listed, byte_budget)
    sheets = _build_sheet_elements(pool, run, listed, clip_intervals, byte_budget - sum(map(len, clips)))
    with open_atomic(join_path(run.path, REPORT_FILE)) as stream:
        stream.writelines([page_head, *clips, *sheets, markup.PAGE_END])


def update_report(run: Run) -> None:
    """Write the existing report of the finished `run` again, with its current labels.

    Without cached clips the page is kept, since it may have sound whose files are gone. A running job writes its own.
    """
    has_report = get_filesystem(run.path).isfile(join_path(run.path, REPORT_FILE))
    if has_report and list_required_entries(run) and not is_busy(run.store):
        write_report(InlinePool(), run, run.summary)


def _build_clip_elements(
    pool: Pool | InlinePool, run: Run, listed: Occurrences, byte_budget: float
) -> tuple[list[str], ClipIntervals]:
    intervals = list_speech_clips(run)
    if not len(listed) or estimate_clip_bytes(run, intervals).sum() > byte_budget / BASE64_EXPANSION:
        intervals = select_clips(run, listed, byte_budget / BASE64_EXPANSION * AUDIO_FRACTION)
    intervals = intervals[np.sort(np.unique(intervals.keys, return_index=True)[1])]
    cached = load_clips(run)
    clips = {key: cached[key] for key in intervals.keys if key in cached}
    missing = intervals[[row for row, key in enumerate(intervals.keys) if key not in clips]]
    order = np.lexsort((missing.start, missing.recording))
    for new_clips in pool.map(
        "clips", extract_clips, ((run, missing[rows]) for rows in split_into_batches(order, pool))
    ):
        clips |= new_clips
    update_clips(run, clips, cached)
    intervals = intervals[[row for row, key in enumerate(intervals.keys) if key in clips]]
    elements = list(
        markup.take_within_budget(
            (markup.format_clip_element(key, clips[key]) for key in intervals.keys), byte_budget
        )
    )
    return elements, intervals[: len(elements)]


def _build_sheet_elements(
    pool: Pool | InlinePool, run: Run, listed: Occurrences, clip_intervals: ClipIntervals, byte_budget: float
) -> list[str]:
    rows = np.argsort(compute_priority_keys(listed), kind="stable")
    # A labelled span may lie outside the allowed spans.
    start, end = run.allowed_spans.widen(listed.recording, listed.start, listed.end, 0)
    is_allowed = (start == listed.start) & (end == listed.end)
    rows = rows[(is_allowed & ~find_covered_occurrences(run, listed, clip_intervals))[rows]]
    rows = rows[
        np.cumsum((listed.end - listed.start)[rows]) * BYTES_PER_FRAME * BASE64_EXPANSION <= byte_budget
    ]
    recording_rows = run.recordings.find_rows(listed.recording[rows])
    # Sort by pack, so that each pack is read once.
    rows = rows[np.lexsort((recording_rows, run.recordings.pack[recording_rows].astype(str)))]
    batches = pool.map(
        "pictures",
        render_sprite_sheets,
        ((run, listed[batch_rows], batch_rows) for batch_rows in split_into_batches(rows, pool, 5000)),
    )
    return list(
        markup.take_within_budget(
            (markup.format_sheet_element(sheet) for batch in batches for sheet in batch), byte_budget
        )
    )
