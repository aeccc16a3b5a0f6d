"""Matches: pairs of acoustically similar intervals (paper 2.3), and their pruning to the best per bin.

Matches grow with the square of the corpus. So speech is cut into fixed time bins, and each bin keeps its best few
with other voices, with its own recording, and with the remaining recordings. A match stays if the bin of either
side keeps it. The ranking is a total order that depends on the match alone, so pruning parts and then their union
equals pruning the whole.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.hashing import hash_rows
from dpngram.arrays.indexing import find_run_bounds
from dpngram.arrays.tables import Bool, Float32, Id, Int8, Int32, Int64, Table
from dpngram.arrays.time_units import convert_to_frames
from dpngram.arrays.top_keys import update_top_keys
from dpngram.features.feature_block import FeatureBlock
from dpngram.features.segment_rows import SegmentRows
from dpngram.settings.discovery import MatchSettings
from dpngram_kernels import Paths
from dpngram_kernels.jit import jit_compile

MIN_VOICE_DISTANCE = 6.0  # dB: the root mean square difference of the mean spectra of two distinct voices

Hashes = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Matches(Table):
    """Pairs of similar intervals, with times in frames. Side a precedes side b by recording and start."""

    a_recording: Id
    a_start: Int32
    a_end: Int32
    b_recording: Id
    b_start: Int32
    b_end: Int32
    score: Float32

    def locate_sides(self, speech: SegmentRows, step: int) -> tuple[Int64, Int64]:
        """Return the intervals `[n, 2]` of sides a and b, as rows of the frames of sorted `speech`."""
        return (
            speech.convert_times_to_rows(self.a_recording, self.a_start, self.a_end, step),
            speech.convert_times_to_rows(self.b_recording, self.b_start, self.b_end, step),
        )


@dataclass(frozen=True, eq=False)
class CandidateMatches(Matches):
    """Matches with the additional columns that pruning reads."""

    is_cross_voice: Bool


@dataclass(frozen=True, eq=False)
class PruningThresholds(Table):
    """The bins that have dropped matches. Each still has all its matches whose rank key exceeds its floor."""

    bin: Id
    floor: Id


def convert_paths_to_matches(
    paths: Paths,
    rows: FeatureBlock,
    columns: FeatureBlock,
    step: int,
    voices: tuple[Int8, Int8] | None = None,
) -> CandidateMatches:
    """Return `paths` as matches. `voices` has a row for each segment of `rows`, and of `columns`."""
    a, b = (
        speech.convert_rows_to_times(speech.bounds[spans[:, :1]] + spans[:, 1:], step, spans[:, 0])
        for speech, spans in ((rows, paths.spans[:, :3]), (columns, paths.spans[:, 3:]))
    )
    is_swapped = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] > b[1]))
    sides = [np.where(is_swapped, y, x) for x, y in zip([*a, *b], [*b, *a], strict=True)]  # type: ignore[call-overload]
    is_cross_voice = np.zeros(len(is_swapped), bool)
    if voices:
        _compare_voices(*voices, paths.spans, is_cross_voice)
    return CandidateMatches(*sides, paths.scores, is_cross_voice)  # type: ignore[call-arg]


@jit_compile
def _compare_voices(row_voices: Int8, column_voices: Int8, spans: Int32, is_cross_voice: Bool) -> None:
    for row in range(len(spans)):
        a, b, total = row_voices[spans[row, 0]], column_voices[spans[row, 3]], 0
        for band in range(len(a)):
            total += (a[band] - b[band]) * (a[band] - b[band])
        is_cross_voice[row] = total > len(a) * MIN_VOICE_DISTANCE * MIN_VOICE_DISTANCE


def compute_bin_ids(matches: CandidateMatches, settings: MatchSettings) -> Hashes:
    """Return the bin `[2, matches]` of each side, by its midpoint and by the kind of match."""
    width = 2 * convert_to_frames(settings.bin)
    kind = np.where(matches.is_cross_voice, np.uint8(2), matches.a_recording == matches.b_recording)
    a = hash_rows(matches.a_recording, (matches.a_start + matches.a_end) // width, kind)
    return np.stack([a, hash_rows(matches.b_recording, (matches.b_start + matches.b_end) // width, kind)])


def hash_matches(matches: Matches) -> Hashes:
    """Return a hash of the two intervals of each match."""
    return hash_rows(*list(matches.columns().values())[:6])


def compute_rank_keys(matches: Matches) -> Hashes:
    """Return each score's bits, which sort as the score does, followed by a hash that breaks ties."""
    shift = np.uint64(32)
    return matches.score.view(np.uint32).astype(np.uint64) << shift | hash_matches(matches) >> shift


def deduplicate_matches[Rows: Matches](matches: Rows) -> Rows:
    """Return each match once, in an order that depends only on the set of matches."""
    order = np.argsort(hashes := hash_matches(matches))
    return matches[order[find_run_bounds(hashes[order])[:-1]]]


def prune_matches(
    matches: CandidateMatches, best_count: int, settings: MatchSettings, recordings: Id | None = None
) -> tuple[CandidateMatches, PruningThresholds]:
    """Return the matches that are among the `best_count` of a bin, and the bins that dropped any.

    Given `recordings`, only their bins keep matches.
    """
    side_bins = compute_bin_ids(matches, settings)
    if recordings is not None:
        side_bins *= np.isin([matches.a_recording, matches.b_recording], recordings)
    bin_ids, bin_indices = factorize_hashes(side_bins.ravel())
    keys, bin_indices = compute_rank_keys(matches), bin_indices.reshape(2, -1)
    top_keys = np.zeros((len(bin_ids), best_count + 1), np.uint64)
    for side in bin_indices:
        update_top_keys(side, keys, top_keys)
    thresholds = PruningThresholds(bin_ids, top_keys[:, best_count])
    is_kept = (keys > thresholds.floor[bin_indices]) & (side_bins != 0)
    return deduplicate_matches(matches[is_kept[0] | is_kept[1]]), thresholds[thresholds.floor > 0]


def factorize_hashes(hashes: Hashes) -> tuple[Hashes, Int32]:
    """Return the distinct `hashes`, and the index of each among them. `np.unique` takes five times as long."""
    distinct, indices = np.empty_like(hashes), np.empty(len(hashes), np.int32)
    count = _fill_hash_table(hashes, np.zeros(2 << len(hashes).bit_length(), np.int32), distinct, indices)
    return distinct[:count], indices


@jit_compile
def _fill_hash_table(hashes: Hashes, table: Int32, distinct: Hashes, indices: Int32) -> int:
    """Insert each hash into `table` by open addressing. A slot holds the hash's index in `distinct` plus one."""
    count, mask = 0, len(table) - 1
    for row in range(len(hashes)):
        slot = np.int64(hashes[row]) & mask
        while table[slot] and distinct[table[slot] - 1] != hashes[row]:
            slot = (slot + 1) & mask
        if not table[slot]:
            distinct[count], count = hashes[row], count + 1
            table[slot] = count
        indices[row] = table[slot] - 1
    return count
