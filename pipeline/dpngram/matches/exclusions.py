"""The duplicate intervals that were excluded from the speech when a checkpoint was written.

Adding or removing a file can cut or restore segments of other recordings. That changes the frames and the matches of
their parts, although the recordings keep their ids.
"""

from dataclasses import dataclass

import numpy as np

from dpngram.arrays.tables import Id, Int32, Table
from dpngram.arrays.time_units import convert_to_frames
from dpngram.recordings.entries import load_duplicate_intervals
from dpngram.segments.blocks import PART_FRAMES, Segments
from dpngram.storage.context import RunContext


@dataclass(frozen=True, eq=False)
class Exclusions(Table):
    """A checkpoint has these columns only if there are rows."""

    excluded_recording: Id
    excluded_start: Int32
    excluded_end: Int32


def load_exclusions(context: RunContext) -> Exclusions:
    if not context.entries.copies:
        return Exclusions.from_rows([])
    intervals = load_duplicate_intervals(context)
    return Exclusions(intervals.duplicate, intervals.start, intervals.end)


def find_changed_intervals(context: RunContext, checkpoint: str) -> Segments:
    """Return intervals that contain every part that exclusions have changed since the entry `checkpoint`."""
    rows = set(load_exclusions(context).rows())
    if "excluded_recording" in context.store.read_attributes(checkpoint)["checksums"]:
        rows ^= set(context.store.read(checkpoint, Exclusions).rows())
    changed = Segments.from_rows(rows)
    margin = PART_FRAMES + convert_to_frames(context.settings.segments.max_length)  # the longest part
    return Segments(changed.recording, np.maximum(changed.start - margin, 0), changed.end + margin)
