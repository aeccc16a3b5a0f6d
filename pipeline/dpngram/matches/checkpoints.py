"""Checkpoints: the matches of a set of tiles. They can be merged, and stay usable when speech is removed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.intervals import compute_positions, find_overlapping_pairs
from dpngram.arrays.tables import Id, Int32
from dpngram.matches.pruning import (
    CandidateMatches,
    Matches,
    PruningThresholds,
    compute_bin_ids,
    compute_rank_keys,
    deduplicate_matches,
    prune_matches,
)
from dpngram.matches.tiles import Coverage
from dpngram.segments.blocks import Layout, Segments
from dpngram.settings import Settings
from dpngram.settings.discovery import MatchSettings

# A bin keeps this multiple of `matches.best`, so that removing a recording seldom leaves it with too few.
RETENTION_FACTOR = 2


@dataclass(frozen=True)
class Checkpoint:
    coverage: Coverage
    matches: CandidateMatches
    thresholds: PruningThresholds

    def prune_bins(self, settings: Settings, is_partial: bool = False) -> Self:
        """Return a checkpoint with each bin's best matches, or all if within `job.max_unpruned_matches`.

        If `is_partial`, a GPU has dropped matches already, so the bins' floors are always recorded.
        """
        if not is_partial and len(self.matches) <= settings.job.max_unpruned_matches:
            return self
        best_count = RETENTION_FACTOR * settings.matches.best
        matches, thresholds = prune_matches(self.matches, best_count, settings.matches)
        return type(self)(self.coverage, matches, _merge_thresholds(self.thresholds, thresholds))

    def merge_with(self, other: Self, block_ids: NDArray[np.uint64]) -> Self:
        rectangles = [*self.coverage.map_to_blocks(block_ids), *other.coverage.map_to_blocks(block_ids)]
        return type(self)(
            Coverage.from_rectangles(rectangles, block_ids),
            CandidateMatches.concatenate([self.matches, other.matches]),
            _merge_thresholds(self.thresholds, other.thresholds),
        )

    def remove_stale_matches(self, layout: Layout, settings: MatchSettings, changed: Segments) -> Self:
        """Return a checkpoint without the matches that `find_current_matches` rejects, or their invalidated tiles.

        Those are the tiles of removed blocks, of blocks with speech in the `changed` intervals, and of any block with
        a bin that now needs matches that it pruned.
        """
        matches, thresholds = deduplicate_matches(self.matches), self.thresholds
        recordings = np.stack([matches.a_recording, matches.b_recording])
        is_current = find_current_matches(matches, layout, changed)
        underfilled_recordings = np.empty(0, np.uint64)
        if len(thresholds):
            bin_ids = compute_bin_ids(matches, settings)
            rows = np.searchsorted(thresholds.bin, bin_ids) % len(thresholds)
            has_floor = thresholds.bin[rows] == bin_ids
            is_above_floor = has_floor & (compute_rank_keys(matches) > thresholds.floor[rows])
            counts = np.bincount(rows[is_above_floor & is_current], minlength=len(thresholds))
            # A bin that was searched again keeps its old floor, and then depends on matches below it too.
            underfilled_recordings = recordings[has_floor & ~is_current & (counts[rows] < settings.best)]
        is_changed = _is_overlapping(changed, layout.recording, layout.start, layout.end)
        is_invalid = is_changed | np.isin(layout.recording, underfilled_recordings)
        valid_ids = np.setdiff1d(layout.block, layout.block[is_invalid])
        block_ids = np.where(np.isin(self.coverage.blocks, valid_ids), self.coverage.blocks, np.uint64(0))
        return type(self)(Coverage(block_ids, self.coverage.rectangles), matches[is_current], thresholds)


def find_current_matches(matches: Matches, layout: Layout, changed: Segments) -> NDArray[np.bool_]:
    """Return a mask of the matches whose sides are both in recordings of `layout`, and in no `changed` interval."""
    return np.asarray(
        np.isin(matches.a_recording, layout.recording)
        & np.isin(matches.b_recording, layout.recording)
        & ~_is_overlapping(changed, matches.a_recording, matches.a_start, matches.a_end)
        & ~_is_overlapping(changed, matches.b_recording, matches.b_start, matches.b_end)
    )


def _is_overlapping(intervals: Segments, recordings: Id, starts: Int32, ends: Int32) -> NDArray[np.bool_]:
    """Return whether each query overlaps any of `intervals`."""
    ids, is_overlapping = np.unique(intervals.recording), np.isin(recordings, intervals.recording)
    rows = np.flatnonzero(is_overlapping)
    queries, _ = find_overlapping_pairs(
        *compute_positions(np.searchsorted(ids, intervals.recording), [intervals.start, intervals.end]),
        *compute_positions(np.searchsorted(ids, recordings[rows]), [starts[rows], ends[rows]]),
    )
    is_overlapping[rows] = np.bincount(queries, minlength=len(rows)) > 0
    return is_overlapping


def reduce_checkpoints(
    checkpoints: Iterable[Checkpoint], block_ids: NDArray[np.uint64], settings: Settings
) -> Checkpoint:
    """Merge `checkpoints`. Pruning whenever the result has doubled keeps time and memory linear in the matches."""
    coverage, pruned_count = Coverage.from_rectangles([], block_ids), 0
    merged = Checkpoint(coverage, CandidateMatches.from_rows([]), PruningThresholds.from_rows([]))
    for checkpoint in checkpoints:
        if len(merged.matches) > 2 * pruned_count:
            merged = merged.prune_bins(settings)
            pruned_count = len(merged.matches)
        merged = merged.merge_with(checkpoint, block_ids)
    return merged.prune_bins(settings)


def _merge_thresholds(*tables: PruningThresholds) -> PruningThresholds:
    """Return each bin's highest floor in `tables`, sorted by bin."""
    thresholds = PruningThresholds.concatenate(tables)
    descending = thresholds[np.argsort(thresholds.floor)[::-1]]
    return descending[np.unique(descending.bin, return_index=True)[1]]
