"""A user's table of pairs, which is clustered in place of the search's matches."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.indexing import map_distinct
from dpngram.arrays.intervals import compute_overlap, compute_positions, find_overlapping_pairs
from dpngram.arrays.tables import Float32, Int64
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.errors import DpngramError
from dpngram.formats.csv_files import read_csv
from dpngram.formats.intervals import Intervals, parse_intervals, parse_seconds
from dpngram.labels import format_suggestion
from dpngram.recordings.entries import load_recordings
from dpngram.recordings.manifest import Recordings
from dpngram.segments.blocks import Segments
from dpngram.segments.entries import load_layout, load_segments
from dpngram.storage.context import RunContext

if TYPE_CHECKING:
    from dpngram.runtime.pool import Pool

PAIRS_PREFIX = "corpus/matches-pairs"
COLUMNS = ("a_recording", "a_start", "a_end", "b_recording", "b_start", "b_end")
MIN_FRAMES = 4  # of a side, within one segment
END_TOLERANCE = 0.02  # seconds by which a side may pass the end of its recording
MAX_SCORE = 1_000_000  # clustering sums the squares of scores
DEFAULT_SCORE = 2  # of a pair without one, in multiples of the minimum score of a match
DEFAULT_WIDE_SCORE = 5  # likewise with wide frames: about the median verified score


@dataclass(frozen=True)
class UserPairs:
    sides: Intervals  # all sides a, then all sides b
    scores: Float32 | None

    @property
    def digest(self) -> str:
        return compute_digest(self.sides, self.scores)


def read_pairs(source: Any) -> UserPairs:
    """Return the pairs in a CSV file, a table like `Run.pairs`, a DataFrame or a dict of columns."""
    if isinstance(source, str | os.PathLike):
        name, rows = Path(source), read_csv(Path(source), COLUMNS)
        locations = [location for location, _ in rows]
        columns = {key: [row[key] for _, row in rows] for key in (rows[0][1] if rows else COLUMNS)}
    else:
        name, table = (
            Path("pairs"),
            source.columns() if callable(getattr(source, "columns", None)) else source,
        )
        for key in (key for key in COLUMNS if key not in table):
            raise DpngramError(f"pairs has no column {key!r}")
        columns = {key: list(map(str, table[key])) for key in (*COLUMNS, "score") if key in table}
        locations = [f"row {row}" for row in range(len(columns["a_start"]))]
        for key in (key for key, column in columns.items() if len(column) != len(locations)):
            raise DpngramError(
                f"pairs has {len(locations)} values of a_start, but {len(columns[key])} of {key}"
            )
    if not locations:
        raise DpngramError(f"{name} has no rows")
    fields = (
        zip(locations, *(columns[key] for key in keys), locations, strict=True)
        for keys in (COLUMNS[:3], COLUMNS[3:])
    )
    sides = parse_intervals(name, (row for side in fields for row in side))
    scores = parse_seconds(columns["score"]).astype(np.float32) if any(columns.get("score", ())) else None
    for row in () if scores is None else np.flatnonzero(~((scores > 0) & (scores <= MAX_SCORE))).tolist():
        raise DpngramError(
            f"{name}, {locations[row]}: score must be positive and at most {MAX_SCORE:,}, not {columns['score'][row]!r}"
        )
    return UserPairs(sides, scores)


def locate_recordings(pairs: UserPairs, recordings: Recordings) -> Int64:
    """Return the row of `recordings` for each side, or raise `DpngramError` if a side is outside them."""
    sides, row_by_name = pairs.sides, {name: row for row, name in enumerate(recordings.name)}
    rows = map_distinct(sides.recording.tolist(), lambda name: row_by_name.get(name, -1)).astype(np.int64)
    for name, _, _, location in sides[rows < 0].rows():
        suggestion = format_suggestion(name, row_by_name)
        raise DpngramError(f"pairs, {location}: the run has no recording named {name!r}{suggestion}")
    for name, start, end, location in sides[sides.end > recordings.seconds[rows] + END_TOLERANCE].rows():
        duration = recordings.seconds[row_by_name[name]]
        raise DpngramError(
            f"pairs, {location}: {start:g} to {end:g} s is past the end of {name}, which lasts {duration:.3f} s"
        )
    return rows


def name_pairs_entry(context: RunContext, pairs: UserPairs) -> RunContext:
    """Return `context`, which names the search's matches, with the name of `pairs` instead."""
    return context.replace_entries(
        matches=PAIRS_PREFIX + compute_digest(context.entries.matches, pairs.digest)
    )


def adopt_pairs(pool: "Pool", pairs: UserPairs, context: RunContext) -> RunContext:
    """Return `context` with `pairs` as its matches. The search's checkpoints stay in the store."""
    from dpngram.matches.entries import name_entries

    context = name_pairs_entry(name_entries(context, load_layout(context)), pairs)
    for reason, count in pool.call("pairs", store_pairs, context, pairs).items():
        if count:
            pool.progress.log_warning(f"Left out {count} pair(s) {reason}")
    return context


def has_user_pairs(context: RunContext) -> bool:
    return context.entries.matches.startswith(PAIRS_PREFIX)


def store_pairs(context: RunContext, pairs: UserPairs) -> dict[str, int]:
    """Write `pairs` as the matches of `context`. Return the count of those that are left out, by reason."""
    from dpngram.matches.pruning import Matches, hash_matches

    sides = _clip_to_segments(context, pairs)
    a, b = np.arange(len(sides)).reshape(2, -1)
    rank = np.argsort(np.lexsort((sides.start, sides.recording)))
    a, b = np.where(rank[a] < rank[b], [a, b], [b, a])
    is_speech = (sides.end - sides.start >= MIN_FRAMES).reshape(2, -1).all(axis=0)
    is_overlapping = is_speech & (sides.recording[a] == sides.recording[b]) & (sides.start[b] < sides.end[a])
    scores = np.full(len(a), _get_default_score(context)) if pairs.scores is None else pairs.scores
    columns: list[Any] = [*sides[a].columns().values(), *sides[b].columns().values(), scores]
    matches = Matches(*columns)
    matches = matches[is_speech & ~is_overlapping]
    matches = matches[np.argsort(-matches.score)]  # a repeated pair keeps its best score
    distinct = matches[np.unique(hash_matches(matches), return_index=True)[1]]
    context.store.write(context.entries.matches, distinct)
    return {
        "with a side outside the run's speech": int((~is_speech).sum()),
        "whose sides overlap": int(is_overlapping.sum()),
        "that repeat another": len(matches) - len(distinct),
    }


def _get_default_score(context: RunContext) -> float:
    from dpngram.features.entries import has_wide_frames, load_calibration

    if has_wide_frames(context):
        return DEFAULT_WIDE_SCORE
    unit = float(load_calibration(context).unit) if len(load_layout(context)) else 1
    return DEFAULT_SCORE * context.settings.matches.threshold * unit


def _clip_to_segments(context: RunContext, pairs: UserPairs) -> Segments:
    """Return each side's part in the segment that it overlaps most, which is empty if it overlaps none."""
    recordings = load_recordings(context)
    rows = locate_recordings(pairs, recordings)
    times = np.rint(np.array([pairs.sides.start, pairs.sides.end]) * FRAME_RATE).astype(np.int64)
    bounds = compute_positions(rows, times)
    segments = np.hstack(
        [compute_positions(row, load_segments(context, recordings.id[row]).T) for row in np.unique(rows)]
    )
    sides, indices = find_overlapping_pairs(*segments, *bounds)
    order = np.argsort(compute_overlap(*bounds[:, sides], *segments[:, indices]), kind="stable")
    clipped = np.array([bounds[0], bounds[0]])
    sides, indices = sides[order], indices[order]
    clipped[:, sides] = bounds[:, sides].clip(*segments[:, indices])  # a side's last assignment takes effect
    return Segments(recordings.id[rows], *(clipped - compute_positions(rows, 0)))
