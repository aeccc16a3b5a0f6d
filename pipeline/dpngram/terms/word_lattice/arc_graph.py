"""The steps that build the graph of arcs, one shard at a time. No setting affects them.

Arcs are numbered through all shards. An edge joins two arcs that a match maps onto each other.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from dpngram.arrays.indexing import find_run_bounds, sort_rows
from dpngram.arrays.tables import Arrays, Bool, Float32, Float64, Int8, Int32, Int64, Table
from dpngram.arrays.threads import concatenate_in_threads, map_items, map_slices
from dpngram.features.feature_block import WIDE_STEP, WideBlock
from dpngram.terms.agglomeration import unpack_pairs
from dpngram.terms.links import ShardLinks, collect_links
from dpngram.terms.occurrences import WordBoundaries
from dpngram.terms.partitioning import Edges, Partitioning, partition_graph
from dpngram.terms.shards import SHARD_STEP, ShardedSpeech
from dpngram.terms.word_lattice.boundaries import (
    MAX_TRAINING_ROWS,
    PAUSE_SCORE,
    BoundaryScores,
    ProbeStatistics,
    compute_boundary_scores,
    compute_probe_statistics,
)
from dpngram.terms.word_lattice.embeddings import compare_embeddings, embed_intervals
from dpngram.terms.word_lattice.lattice import Lattice, find_linked_arcs
from dpngram.terms.word_lattice.threshold import BASE_THRESHOLD, sample_tokens
from dpngram.terms.workspace import Step, Workspace

SIMILARITY_SHARPNESS = 20  # of the sigmoid that counts an arc's similar arcs
MIN_POSTERIOR = 0.03  # of a likely arc; no other is clustered
EDGE_BATCH_SIZE = 2**17
NO_EDGES = Edges(np.empty((0, 2), np.int32), np.empty(0, np.float32))


@dataclass(frozen=True, eq=False)
class ArcCounts(Table):
    arc_count: Int64  # of each shard


@dataclass(frozen=True, eq=False)
class ArcPosteriors(Table):
    posterior: Float32  # the probability that the arc is a word


@dataclass(frozen=True, eq=False)
class Arcs(ArcPosteriors):
    interval: Int32  # [n, 2]
    cut_score: Float32  # the mean boundary score of its start and end
    level: Float32  # in dB, relative to the mean of its shard


def _link_shard(workspace: Workspace, shard: int) -> list[Arrays]:
    speech = ShardedSpeech.open(workspace)
    links, max_row_count = collect_links(speech, shard), MAX_TRAINING_ROWS // workspace.shard_count
    intervals = links.source - speech.offsets[shard]
    return [links, compute_probe_statistics(speech.load_shard(shard), intervals, links.score, max_row_count)]


def _build_lattice(workspace: Workspace, shard: int) -> list[Arrays]:
    speech, statistics = ShardedSpeech.open(workspace), workspace.read_all(LINK_STEP, ProbeStatistics)
    scores = compute_boundary_scores(speech.load_shard(shard).frames, statistics)
    lattice = Lattice.from_scores(scores, speech.get_segment_bounds(shard))
    return [BoundaryScores(scores), lattice, ArcCounts(np.array([len(lattice.arcs)]))]  # type: ignore[arg-type]


def _score_arcs(workspace: Workspace, shard: int) -> list[Arrays]:
    """Return the shard's arcs, token sample and word boundaries, and the edges from its likely arcs to later ones."""
    speech, block = ShardedSpeech.open(workspace), workspace.read(SHARD_STEP, shard, WideBlock)
    lattice, arc_offsets = workspace.read(LATTICE_STEP, shard, Lattice), _compute_arc_offsets(workspace)
    start, end = (intervals := lattice.intervals - speech.offsets[shard]).T
    embeddings, links = embed_intervals(block.frames, intervals), workspace.read(LINK_STEP, shard, ShardLinks)
    similar_counts, batches = np.zeros(len(intervals)), []
    for other, rows in speech.group_by_shard(links.target[:, 0]):
        edges = _compare_with_shard(speech, shard, lattice, embeddings, other, links[rows])
        is_similar = expit(SIMILARITY_SHARPNESS * (edges.weight - BASE_THRESHOLD))
        for arcs in edges.nodes.T[: 1 + (other == shard)]:
            similar_counts += np.bincount(arcs, is_similar, len(intervals))
        if other >= shard:
            batches.append((other, edges))
    is_likely = (posteriors := lattice.compute_posteriors(similar_counts)) > MIN_POSTERIOR

    def select_edges(batch: tuple[int, Edges]) -> Edges:
        """Return the edges from likely arcs, sorted by those, with the arcs numbered through all shards."""
        other, edges = batch
        rows = np.flatnonzero(is_likely[edges.nodes[:, 0]])
        edges = edges[rows if other == shard else rows[sort_rows(edges.nodes[rows, 0])]]
        return Edges(edges.nodes + arc_offsets[[shard, other]].astype(np.int32), edges.weight)

    is_bound = np.isin(lattice.cuts, speech.get_segment_bounds(shard))
    cut_scores = np.where(is_bound, PAUSE_SCORE, lattice.cut_scores)[lattice.arcs].mean(axis=1)
    level_sums = np.r_[0, np.cumsum(block.level, dtype=np.int64)]
    levels = (level_sums[end] - level_sums[start]) / (end - start) - block.level.mean()
    recording, time, _ = speech.segments.convert_rows_to_times(
        lattice.cuts[~is_bound, None].repeat(2, 1), WIDE_STEP
    )
    probabilities: Float64 = np.bincount(lattice.arcs[:, 0], posteriors, len(lattice.cuts))[~is_bound]
    return [
        Arcs(posteriors, lattice.intervals, cut_scores, levels),  # type: ignore[arg-type]
        sample_tokens(embeddings, end - start, posteriors),
        WordBoundaries(recording, time, probabilities),  # type: ignore[arg-type]
        concatenate_in_threads(map_items(select_edges, batches) or [NO_EDGES]),
    ]


def _compare_with_shard(
    speech: ShardedSpeech, shard: int, lattice: Lattice, embeddings: Int8, other_shard: int, links: ShardLinks
) -> Edges:
    """Return the edges that `links` give from the arcs of `shard`, which have `embeddings`, to those of another."""
    if other_shard == shard:

        def compare_batch(keys: Int64) -> Edges:
            pairs = unpack_pairs(keys)
            return Edges(pairs.astype(np.int32), compare_embeddings(embeddings, pairs))

        return concatenate_in_threads(map_items(compare_batch, find_linked_arcs(lattice, lattice, links)))
    other = speech.workspace.read(LATTICE_STEP, other_shard, Lattice)
    frames = speech.load_shard(other_shard).frames

    def embed_and_compare(keys: Int64) -> Edges:
        """Embed only the arcs of `other` that one batch of pairs has, and so hold few embeddings at a time."""
        pairs = unpack_pairs(keys)[:, ::-1]
        bounds = find_run_bounds(pairs[:, 1])
        intervals = other.cuts[other.arcs[pairs[bounds[:-1], 1]]] - speech.offsets[other_shard]
        rows = np.column_stack([pairs[:, 0], np.repeat(np.arange(len(intervals)), np.diff(bounds))])
        return Edges(
            pairs.astype(np.int32), compare_embeddings(embeddings, rows, embed_intervals(frames, intervals))
        )

    return concatenate_in_threads(map_items(embed_and_compare, find_linked_arcs(lattice, other, links)))


def _partition_arcs(workspace: Workspace, _: int) -> list[Arrays]:
    """Assign each likely arc to a partition, so that the arcs of one word are seldom separated."""
    is_likely = workspace.read_all(ARC_STEP, ArcPosteriors).posterior > MIN_POSTERIOR
    partitions = is_likely.astype(np.int32) - 1
    if workspace.shard_count > 1:
        node_sizes = np.ones(is_likely.sum(), np.int32)
        partitions[is_likely] = partition_graph(
            node_sizes, iterate_edges(workspace, is_likely), workspace.shard_count
        )
    return [Partitioning(partitions)]


def iterate_edges(workspace: Workspace, is_selected: Bool) -> Iterator[Edges]:
    """Yield, for each shard, the edges between likely arcs that are both selected. Nodes count only those arcs."""
    nodes = np.cumsum(is_selected, dtype=np.int32) - 1

    def select_edges(edges: Edges, rows: slice) -> Edges:
        edges = edges[rows][np.flatnonzero(is_selected[edges.nodes[rows, 0]])]
        edges = edges[np.flatnonzero(is_selected[edges.nodes[:, 1]])]
        return Edges(nodes[edges.nodes], edges.weight)

    for shard in range(workspace.shard_count):
        edges = workspace.read(ARC_STEP, shard, Edges)
        yield concatenate_in_threads(map_slices(partial(select_edges, edges), len(edges), EDGE_BATCH_SIZE))


def load_arcs(workspace: Workspace, is_selected: Bool) -> Arcs:
    masks = np.split(is_selected, _compute_arc_offsets(workspace)[1:-1])
    return Arcs.concatenate(workspace.read(ARC_STEP, shard, Arcs)[mask] for shard, mask in enumerate(masks))


def _compute_arc_offsets(workspace: Workspace) -> Int64:
    return np.asarray(np.r_[0, np.cumsum(workspace.read_all(LATTICE_STEP, ArcCounts).arc_count)])


LINK_STEP = Step("link", _link_shard)
LATTICE_STEP = Step("lattice", _build_lattice)
ARC_STEP = Step("arcs", _score_arcs)
PARTITION_STEP = Step("partition", _partition_arcs, lambda _: 1)
