"""Templates: each term's mean frames, which give its members common edges and find its missing occurrences.

The templates stay in memory while the shards pass by, so a term finds occurrences anywhere in the speech.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.indexing import sort_rows
from dpngram.arrays.intervals import find_overlap_ranges, index_intervals_by_frame
from dpngram.arrays.tables import Bool, Float16, Float32, Float64, Int8, Int32, Int64
from dpngram.arrays.threads import map_slices
from dpngram.terms.candidates import Members
from dpngram.terms.excerpts import Excerpts
from dpngram.terms.links import ShardLinks
from dpngram.terms.shards import ShardedSpeech
from dpngram.terms.word_lattice.arc_graph import LINK_STEP
from dpngram.terms.word_lattice.lattice import MIN_WORD_LENGTH
from dpngram.terms.word_lattice.seeds import REFERENCE_LENGTH, find_disjoint_members
from dpngram_kernels.jit import jit_compile, jit_inner
from dpngram_kernels.wide_frames import WIDE_WIDTH, AlignmentScratch, WideFrames, align_wide_frames

# In wide frames.
SEARCH_MARGIN = 4  # on each side of where an occurrence is expected
EDGE_SHIFTS = np.arange(-2, 3)

MAX_TEMPLATE_MEMBERS = 256  # so that their sum fits 16 bits
MAX_GROWTH_RATIO = 3  # of the members that a term gains to those of its seed
MIN_LINK_COVERAGE = 0.5  # of a member, by a link that is followed
THRESHOLD_MARGIN = 0.05  # over the clustering threshold, for a new member
LENGTH_SLOPE = 0.05  # of that threshold against log length: a short template matches more easily by chance
SEED_TOLERANCE = 0.1  # by which a seed's member may fall short of it
BATCH_SIZE, TYPICAL_LINKS_PER_MEMBER = 2**12, 64


class Templates(NamedTuple):
    """Term t has the rows `bounds[t]:bounds[t + 1]` of `totals`: the sum of the frames of `counts[t]` members."""

    totals: NDArray[np.int16]  # [n, WIDE_WIDTH]
    bounds: Int64
    counts: Int64


def realign_seeds(
    speech: ShardedSpeech, excerpts: Excerpts, seeds: Members, threshold: float
) -> tuple[Members, Templates]:
    """Return the members of `seeds` that align with the mean of the others, and their templates.

    `excerpts` must have `seeds` and a padding of `SEARCH_MARGIN`.
    """
    windows, templates = _find_windows(speech, seeds.interval), _build_templates(excerpts, seeds)
    local_windows, excluded = (
        excerpts.convert_from_speech(windows),
        excerpts.convert_from_speech(seeds.interval),
    )
    intervals, similarities = _align_templates(
        excerpts.frames, templates, seeds.term, local_windows, excluded
    )
    members = Members(seeds.term, excerpts.convert_to_speech(intervals), similarities)
    members = members[similarities > _compute_thresholds(templates, threshold)[seeds.term] - SEED_TOLERANCE]
    members = members[find_disjoint_members(members)]
    return members, _build_templates(excerpts, members)


def expand_terms(speech: ShardedSpeech, members: Members, templates: Templates, threshold: float) -> Members:
    """Return `members` and the further occurrences that their links lead to, in terms of at least two.

    The `members` of a term must be disjoint, and sorted by start.
    """
    starts, ends = members.positions
    centres = _follow_links(speech, members)
    added = _align_in_shards(speech, templates, centres[~_find_overlaps(starts, ends, centres, centres + 1)])
    added = added[added.similarity > _compute_thresholds(templates, threshold)[added.term]]
    added = added[~_find_overlaps(starts, ends, *added.positions)]
    added = added[find_disjoint_members(added)]
    added = added[np.lexsort((-added.similarity, added.term))]
    added = added[_rank_within_terms(added) < MAX_GROWTH_RATIO * np.bincount(members.term)[added.term]]
    members = Members.concatenate([members, added])
    members = members[sort_rows(members.term)]
    return members[np.bincount(members.term)[members.term] > 1]


def shift_edges(speech: ShardedSpeech, boundary_scores: Float16, members: Members) -> Members:
    """Move all starts of a term, and then all ends, by the offset at which their boundary scores sum highest."""
    segments, intervals = speech.find_segments(members.interval[:, 0]), members.interval.copy()
    first, last = speech.segments.bounds[segments], speech.segments.bounds[segments + 1]
    for side in range(2):
        start, end = intervals.T
        low, high = (start + MIN_WORD_LENGTH, last) if side else (first, end - MIN_WORD_LENGTH)
        edges = (intervals[:, side] + EDGE_SHIFTS[:, None]).clip(low, high)
        totals = [np.bincount(members.term, boundary_scores.take(rows, mode="clip")) for rows in edges]
        intervals[:, side] = edges[np.argmax(totals, axis=0)[members.term], np.arange(len(members))]
    return replace(members, interval=intervals)


def _find_overlaps(starts: Int64, ends: Int64, query_starts: Int64, query_ends: Int64) -> Bool:
    """Return whether each query overlaps one of the intervals, which must be sorted by start."""
    return np.less(*find_overlap_ranges(starts, ends, query_starts, query_ends))


def _rank_within_terms(members: Members) -> Int64:
    return np.arange(len(members)) - np.searchsorted(members.term, members.term)


def _compute_thresholds(templates: Templates, threshold: float) -> Float64:
    """Return the similarity that a new member of each term needs."""
    length_ratios = np.diff(templates.bounds).clip(1) / REFERENCE_LENGTH
    return np.asarray(threshold + THRESHOLD_MARGIN - LENGTH_SLOPE * np.log(length_ratios))


def _build_templates(excerpts: Excerpts, members: Members) -> Templates:
    """Return the sums of evenly spaced `members` of each term, each resampled to their mean length."""
    sizes = np.bincount(members.term)[members.term]
    members = members[_rank_within_terms(members) % -(-sizes // MAX_TEMPLATE_MEMBERS) == 0]
    counts, intervals = np.bincount(members.term), excerpts.convert_from_speech(members.interval)
    mean_lengths = np.bincount(members.term, np.diff(intervals)[:, 0]) / counts.clip(1)
    bounds = np.r_[0, np.cumsum(np.floor(mean_lengths + 0.5), dtype=np.int64)]
    templates = Templates(np.zeros((bounds[-1], WIDE_WIDTH), np.int16), bounds, counts)

    def add_batch(terms: slice) -> None:
        rows = slice(*np.searchsorted(members.term, (terms.start, terms.stop)))
        _add_members(excerpts.frames, members.term[rows], intervals[rows], templates)

    map_slices(add_batch, len(counts), BATCH_SIZE)
    return templates


def _find_windows(speech: ShardedSpeech, intervals: Int64) -> Int64:
    """Return `intervals` extended by `SEARCH_MARGIN`, within the segments of their centres."""
    segments, bounds = speech.find_segments((intervals[:, 0] + intervals[:, 1]) // 2), speech.segments.bounds
    starts = np.maximum(intervals[:, 0] - SEARCH_MARGIN, bounds[segments])
    return np.column_stack([starts, np.minimum(intervals[:, 1] + SEARCH_MARGIN, bounds[segments + 1])])


def _align_templates(
    frames: WideFrames, templates: Templates, terms: Int64, windows: Int64, excluded: Int64
) -> tuple[Int64, Float32]:
    """Return the part of each window that its term's template aligns with, and the similarity, or -1 if it is short.

    `excluded` is empty, or has for each window the member to leave out of the template.
    """
    intervals, similarities = windows.copy(), np.empty(len(terms), np.float32)
    max_length = int(max(np.diff(templates.bounds).max(initial=0), np.diff(windows).max(initial=0)))

    def align_batch(rows: slice) -> None:
        scratch = np.empty((max_length, WIDE_WIDTH), np.int8), AlignmentScratch.allocate(max_length)
        _align_windows(
            frames, templates, terms[rows], excluded[rows], *scratch, intervals[rows], similarities[rows]
        )

    map_slices(align_batch, len(terms), BATCH_SIZE)
    return intervals, similarities


def _align_in_shards(speech: ShardedSpeech, templates: Templates, centres: Int64) -> Members:
    """Align each term's template around the sorted positions `centres`, reading one shard at a time."""
    terms, rows, lengths = centres >> 32, centres & 0xFFFFFFFF, np.diff(templates.bounds)
    aligned = Members(terms, np.empty((len(terms), 2), np.int64), np.empty(len(terms), np.float32))

    def align_batch(frames: WideFrames, offset: int, shard_indices: Int64, batch: slice) -> None:
        indices = shard_indices[batch]
        extents = np.column_stack([-(lengths[terms[indices]] // 2), (lengths[terms[indices]] + 1) // 2])
        windows = _find_windows(speech, rows[indices, None] + extents) - offset
        intervals, similarities = _align_templates(frames, templates, terms[indices], windows, windows[:0])
        aligned.interval[indices], aligned.similarity[indices] = intervals + offset, similarities

    for shard, indices in speech.group_by_shard(rows):
        arguments = speech.load_shard(shard).frames, speech.offsets[shard], indices
        map_slices(partial(align_batch, *arguments), len(indices), 2 * BATCH_SIZE)
    return aligned


def _follow_links(speech: ShardedSpeech, members: Members) -> Int64:
    """Return the sorted positions to which links map the centres of `members`: the median of each close group."""

    def follow_in_shard(shard: int, indices: Int64) -> list[Int64]:
        links, (first, last) = (
            speech.workspace.read(LINK_STEP, shard, ShardLinks),
            speech.offsets[shard : shard + 2],
        )
        first_links = index_intervals_by_frame(links.source[:, 1] - first, last - first)

        def follow_batch(batch: slice) -> Int64:
            terms, intervals = members.term[indices[batch]], members.interval[indices[batch]]
            arguments = links.source, links.target, first_links[intervals[:, 0] - first], terms, intervals
            positions = np.empty(TYPICAL_LINKS_PER_MEMBER * len(terms), np.int64)
            while (count := _project_centres(*arguments, positions)) > len(positions):
                positions = np.empty(count, np.int64)
            return positions[:count].copy()

        return map_slices(follow_batch, len(indices), BATCH_SIZE)

    batches = (
        batch for group in speech.group_by_shard(members.interval[:, 0]) for batch in follow_in_shard(*group)
    )
    positions = np.concatenate([np.empty(0, np.int64), *batches])
    positions.sort()
    bounds = np.flatnonzero(np.r_[True, np.diff(positions) > SEARCH_MARGIN, True][: len(positions) + 1])
    return positions[(bounds[:-1] + bounds[1:]) // 2]


@jit_compile
def _project_centres(
    sources: Int32, targets: Int32, first_links: Int32, terms: Int64, intervals: Int64, positions: Int64
) -> int:
    """Write to `positions`, as far as they fit, the centres of `intervals` through their links. Return the count."""
    count = 0
    for row in range(len(terms)):
        start, end = intervals[row, 0], intervals[row, 1]
        for link in range(first_links[row], len(sources)):
            source, source_end, target, target_end = (
                sources[link, 0],
                sources[link, 1],
                targets[link, 0],
                targets[link, 1],
            )
            if source >= end:
                break
            if min(source_end, end) - max(source, start) >= MIN_LINK_COVERAGE * (end - start):
                offset = int(((start + end) / 2 - source) * (target_end - target) / (source_end - source))
                if count < len(positions):
                    positions[count] = terms[row] << 32 | min(target + offset, target_end - 1)
                count += 1
    return count


@jit_compile
def _add_members(frames: WideFrames, terms: Int64, intervals: Int64, templates: Templates) -> None:
    for row in range(len(terms)):
        total = templates.totals[templates.bounds[terms[row]] : templates.bounds[terms[row] + 1]]
        for i in range(len(total)):
            frame = _resample_frame(intervals[row], i, len(total))
            for k in range(WIDE_WIDTH):
                total[i, k] += frames[frame, k]


@jit_compile
def _align_windows(
    frames: WideFrames,
    templates: Templates,
    terms: Int64,
    excluded: Int64,
    template: Int8,
    scratch: AlignmentScratch,
    windows: Int64,
    similarities: Float32,
) -> None:
    """Replace `windows` and `similarities` with the result of `_align_templates`."""
    excluded_count = min(len(excluded), 1)
    for row in range(len(terms)):
        term, first, last = terms[row], windows[row, 0], windows[row, 1]
        total = templates.totals[templates.bounds[term] : templates.bounds[term + 1]]
        if excluded_count or row == 0 or term != terms[row - 1]:
            scale = np.float32(1 / (templates.counts[term] - excluded_count))
            for i in range(len(total)):
                frame = _resample_frame(excluded[row], i, len(total)) if excluded_count else 0
                for k in range(WIDE_WIDTH):
                    value = np.float32(total[i, k]) - np.float32(excluded_count) * np.float32(
                        frames[frame, k]
                    )
                    template[i, k] = np.int32(np.rint(value * scale))
        similarity, start, end = align_wide_frames(template[: len(total)], frames[first:last], scratch)
        similarities[row] = similarity if end - start >= MIN_WORD_LENGTH else -1
        windows[row, 0], windows[row, 1] = first + start, first + end


@jit_inner
def _resample_frame(interval: Int64, index: int, length: int) -> int:
    """Return the row of frame `index` of `interval`, when it is resampled to `length` frames."""
    return int(interval[0] + (2 * index + 1) * (interval[1] - interval[0]) // (2 * length))
