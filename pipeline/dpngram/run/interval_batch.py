"""Validation of the intervals that a caller passes to the array loaders: one, or a column of each argument."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from dpngram.arrays.indexing import map_distinct
from dpngram.arrays.tables import Float64, Int64, Table
from dpngram.errors import DpngramError
from dpngram.run.recording_lookup import RecordingLookup

if TYPE_CHECKING:
    from dpngram.run import Run

END_TOLERANCE = 0.05  # seconds past a recording's end, since times are rounded to frames


@dataclass(frozen=True, eq=False)
class IntervalBatch(Table):
    """Intervals in seconds that lie within their recordings."""

    recording: Int64  # the row of `run.recordings`
    start: Float64
    end: Float64

    @classmethod
    def from_arguments(
        cls, run: "Run", recording: ArrayLike, start: ArrayLike, end: ArrayLike | None
    ) -> Self:
        """Broadcast and validate the arguments. An `end` of None is the end of the recording."""
        names, lookup = np.array(recording, object, ndmin=1), RecordingLookup(run)
        rows = map_distinct(names.ravel().tolist(), lambda name: lookup.get_row(str(name))).astype(np.int64)
        try:
            times = (
                np.asarray(start, float),
                np.asarray(run.recordings.seconds[rows] if end is None else end, float),
            )
            batch = cls(*map(np.ravel, np.broadcast_arrays(rows, *times)))
        except (TypeError, ValueError) as error:
            raise DpngramError(
                f"start and end must be seconds, either one value or one for each recording: {error}"
            ) from error
        durations = run.recordings.seconds[batch.recording]
        is_valid = (batch.start >= 0) & (batch.start < batch.end) & (batch.end <= durations + END_TOLERANCE)
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise DpngramError(
                f"invalid interval of {run.recordings.name[batch.recording[row]]!r}: start={batch.start[row]:g},"
                f" end={batch.end[row]:g}; expected 0 <= start < end <= {durations[row]:.3f}"
            )
        return batch


def is_scalar(*arguments: ArrayLike | None) -> bool:
    return not any(map(np.ndim, arguments))  # type: ignore[arg-type]
