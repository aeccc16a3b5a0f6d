"""Agglomerative clustering on a sparse graph, in rounds that merge every pair of mutual nearest neighbours."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.indexing import sort_distinct
from dpngram.arrays.tables import Bool, Int64
from dpngram_kernels.jit import jit_compile

DISCARD_RATIO = 0.7  # an edge under this fraction of the threshold is dropped: merges seldom lift it so far

Similarities = NDArray[np.floating]


def deduplicate_pairs(pairs: Int64) -> Int64:
    """Return the distinct unordered pairs of different indices in `pairs` `[n, 2]`, sorted."""
    low, high = np.minimum(*pairs.T), np.maximum(*pairs.T)
    return unpack_pairs(sort_distinct((low << 32 | high)[low < high]))


def unpack_pairs(keys: Int64) -> Int64:
    """Return the pair `[n, 2]` of each of `keys`, which are `first << 32 | second`."""
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def update_edges(
    edges: Int64,
    similarities: Similarities,
    clusters: Int64,
    is_merged: Bool,
    compare_clusters: Callable[[Int64], Similarities],
    threshold: float,
) -> tuple[Int64, Similarities]:
    """Update `edges` and `similarities` in place, after the nodes that `is_merged` marks have joined their `clusters`.

    Return their leading rows, which remain valid.
    """
    keys, min_similarity = np.empty(len(edges), np.int64), similarities.dtype.type(DISCARD_RATIO * threshold)
    kept_count, key_count = _remove_stale_edges(
        edges, similarities, clusters, is_merged, min_similarity, keys
    )
    updated = unpack_pairs(sort_distinct(keys[:key_count]))
    rows = slice(kept_count, kept_count + len(updated))
    edges[rows], similarities[rows] = updated, compare_clusters(updated)
    return edges[: rows.stop], similarities[: rows.stop]


@jit_compile
def _remove_stale_edges(
    edges: Int64,
    similarities: Similarities,
    clusters: Int64,
    is_merged: Bool,
    min_similarity: np.floating,
    keys: Int64,
) -> tuple[int, int]:
    """Move the unaffected edges to the front, and write the others' clusters to `keys`. Return both counts."""
    kept_count = key_count = 0
    for edge in range(len(edges)):
        a, b = edges[edge, 0], edges[edge, 1]
        if not similarities[edge] > min_similarity:
            continue
        if not (is_merged[a] | is_merged[b]):
            edges[kept_count, 0], edges[kept_count, 1], similarities[kept_count] = a, b, similarities[edge]
            kept_count += 1
        elif clusters[a] != clusters[b]:
            keys[key_count] = min(clusters[a], clusters[b]) << 32 | max(clusters[a], clusters[b])
            key_count += 1
    return kept_count, key_count


def agglomerate_graph(
    node_count: int,
    edges: Int64,
    threshold: float,
    compare_clusters: Callable[[Int64], Similarities],
    merge_clusters: Callable[[Int64, Int64], None],
) -> Int64:
    """Return each node's cluster, which has the index of its first node.

    Clusters merge while an edge joins two whose similarity exceeds `threshold`. `compare_clusters(pairs)` returns
    the similarities of pairs `[n, 2]` of clusters, and `merge_clusters(kept, absorbed)` updates what it reads.
    """
    parent, edges, similarities = np.arange(node_count), edges.copy(), compare_clusters(edges)
    while True:
        candidates = np.flatnonzero(similarities > threshold)
        if not len(candidates):
            break
        ranked = edges[candidates[np.argsort(-similarities[candidates], kind="stable")]]
        ranks, best_rank = np.arange(len(ranked)), np.full(node_count, len(ranked))
        np.minimum.at(best_rank, ranked.ravel(), np.repeat(ranks, 2))
        kept, absorbed = ranked[(best_rank[ranked] == ranks[:, None]).all(axis=1)].T
        merge_clusters(kept, absorbed)
        parent[absorbed], is_merged = kept, np.zeros(node_count, bool)
        is_merged[kept] = is_merged[absorbed] = True
        edges, similarities = update_edges(
            edges, similarities, parent, is_merged, compare_clusters, threshold
        )
    while (parent != parent[parent]).any():
        parent = parent[parent]
    return parent
