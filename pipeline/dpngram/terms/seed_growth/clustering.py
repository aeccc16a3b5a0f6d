"""Terms: clusters of occurrences that match one another (paper 2.5).

Matches become links, which vote on where words start and end. Terms grow from the intervals with the most votes,
those that are the same word are merged, and the result is ranked. A large corpus partitions its links, so that
those of one word are seldom separated, and grows terms in each partition.
"""

import numpy as np

from dpngram.arrays.tables import Arrays, Float32, Int32, Int64
from dpngram.terms.agglomeration import Similarities
from dpngram.terms.candidates import CandidateTerms, Members, convert_to_occurrences, read_candidates
from dpngram.terms.excerpts import Excerpts
from dpngram.terms.links import MATCH_STEP, ShardLinks, collect_links
from dpngram.terms.occurrences import Occurrences, WordBoundaries
from dpngram.terms.overlaps import find_distinct_members
from dpngram.terms.partitioning import Edges, Partitioning, partition_graph
from dpngram.terms.seed_growth.frame_buffer import FrameBuffer
from dpngram.terms.seed_growth.match_graph import BIN_FRAMES, build_links, count_votes
from dpngram.terms.seed_growth.merging import merge_terms
from dpngram.terms.seed_growth.seed_expansion import MIN_DUPLICATE_IOU, Thresholds, expand_seeds
from dpngram.terms.seed_growth.similarity import compute_mean_similarities
from dpngram.terms.shards import BLOCK_STEP, SHARD_STEP, ShardedSpeech
from dpngram.terms.workspace import Method, Step, Workspace
from dpngram_kernels import FRAME_WIDTH, MAX_SEGMENT_FRAMES

HALF_CONFIDENCE_SIMILARITY = 3.5  # the similarity that gives a confidence of 0.5
EXCERPT_PADDING = 10  # frames around a link of a partition, in which an occurrence may be located


def _link_shard(workspace: Workspace, shard: int) -> list[Arrays]:
    return [collect_links(ShardedSpeech.open(workspace), shard)]


def _find_bins(intervals: Int32) -> Int32:
    return np.asarray((intervals[:, 0] + (intervals[:, 1] - intervals[:, 0]) // 2) // BIN_FRAMES)


def _partition_bins(workspace: Workspace, _: int) -> list[Arrays]:
    """Assign each time bin to a partition. A link is in the partition of the bin at its source's centre."""
    link_counts = np.zeros(ShardedSpeech.open(workspace).offsets[-1] // BIN_FRAMES + 1, np.int32)
    if workspace.shard_count == 1:
        return [Partitioning(link_counts)]

    def load_edges(shard: int) -> Edges:
        links = workspace.read(LINK_STEP, shard, ShardLinks)
        np.add.at(link_counts, sources := _find_bins(links.source), 1)
        weights = _convert_to_confidence(links.score / workspace.score_unit)
        return Edges(np.column_stack([sources, _find_bins(links.target)]), weights)

    edges = map(load_edges, range(workspace.shard_count))
    return [Partitioning(partition_graph(link_counts, edges, workspace.shard_count))]


def _grow_partition(workspace: Workspace, partition: int) -> list[Arrays]:
    settings = workspace.settings
    is_selected = workspace.read(PARTITION_STEP, 0, Partitioning).partition == partition
    tables = (workspace.read(LINK_STEP, shard, ShardLinks) for shard in range(workspace.shard_count))
    selected = ShardLinks.concatenate(links[is_selected[_find_bins(links.source)]] for links in tables)
    padding = EXCERPT_PADDING if workspace.shard_count > 1 else MAX_SEGMENT_FRAMES
    sides = np.concatenate([selected.source, selected.target])
    excerpts = Excerpts.gather(ShardedSpeech.open(workspace), sides, padding, FRAME_WIDTH)
    buffer = FrameBuffer.from_frames(excerpts.frames, excerpts.bounds, workspace.score_unit, settings)
    source, target = map(excerpts.convert_from_speech, (selected.source, selected.target))
    links = build_links(source, target, selected.score, buffer)

    thresholds = Thresholds(
        settings.threshold, settings.threshold * settings.merge_threshold_ratio, settings.overlap
    )
    seeds = np.argsort(-count_votes(links, settings.threshold), kind="stable")
    seeds = seeds[links.score[seeds] >= settings.threshold]
    intervals, terms, similar_pairs = expand_seeds(buffer, links, seeds, thresholds)
    terms = merge_terms(buffer, intervals, terms, similar_pairs, thresholds.min_merge_similarity)
    intervals, terms = _remove_overlaps(intervals, terms)
    terms, sizes = np.unique(terms, return_inverse=True, return_counts=True)[1:]
    similarities = compute_mean_similarities(
        buffer, intervals, intervals, np.searchsorted(terms, terms), sizes[terms]
    )
    confidences = _convert_to_confidence(np.bincount(terms, similarities) / sizes)
    return [
        Members(terms, excerpts.convert_to_speech(intervals), _convert_to_confidence(similarities)),
        CandidateTerms(np.asarray(sizes * confidences), confidences),
    ]


def _merge_partitions(workspace: Workspace) -> tuple[Occurrences, WordBoundaries]:
    members, terms = read_candidates(workspace, GROW_STEP, Members)
    if workspace.shard_count > 1:
        members = members[find_distinct_members(members, terms.priority, MIN_DUPLICATE_IOU)]
    return convert_to_occurrences(workspace, members, terms), WordBoundaries.from_rows([])


def _remove_overlaps(intervals: Int64, terms: Int64) -> tuple[Int64, Int64]:
    """Sort by term and start, and drop overlaps within a merged term, and terms left with one occurrence."""
    order = np.lexsort((intervals[:, 0], terms))
    intervals, terms = intervals[order], terms[order]
    is_disjoint = np.ones(len(terms), bool)
    is_disjoint[1:] = (terms[1:] != terms[:-1]) | (intervals[1:, 0] >= intervals[:-1, 1])
    is_kept = is_disjoint & (np.bincount(terms, is_disjoint)[terms] > 1)
    return intervals[is_kept], terms[is_kept]


def _convert_to_confidence(similarities: Similarities) -> Float32:
    return np.asarray(similarities**2 / (similarities**2 + HALF_CONFIDENCE_SIMILARITY**2), np.float32)


LINK_STEP = Step("link", _link_shard)
PARTITION_STEP = Step("partition", _partition_bins, lambda _: 1)
GROW_STEP = Step("grow", _grow_partition, uses_settings=True)
SEED_GROWTH = Method(
    [BLOCK_STEP, SHARD_STEP, MATCH_STEP, LINK_STEP, PARTITION_STEP, GROW_STEP], _merge_partitions
)
