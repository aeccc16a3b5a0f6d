"""Average-linkage clustering of embeddings along the edges of a sparse graph.

The similarity that a merge needs falls to the threshold in a fixed number of rounds, and the edges are updated once
in each. So the time is about linear in the edges, however large the clusters become.
"""

import numpy as np

from dpngram.arrays.indexing import sort_rows
from dpngram.arrays.tables import Float32, Int8, Int64
from dpngram.arrays.threads import map_slices
from dpngram.terms.agglomeration import update_edges
from dpngram.terms.partitioning import Edges, find_root
from dpngram.terms.word_lattice.embeddings import BATCH_SIZE, SQUARED_NORM, compare_embeddings
from dpngram_kernels.jit import jit_compile
from dpngram_kernels.wide_frames import compute_dot_product

# Of each round: how far its minimum similarity is from the threshold towards 1.
ROUND_MARGINS = 0.6 * np.linspace(1, -0.2, 24).clip(0) ** 2


def cluster_embeddings(embeddings: Int8, graph: Edges, threshold: float) -> tuple[Int64, Float32]:
    """Return each embedding's cluster, and its mean cosine similarity with the cluster's other members.

    The weights of `graph` are cosine similarities. A cluster has the index of its first member.
    """
    count, edges, similarities = len(embeddings), graph.nodes.astype(np.int64), graph.weight.copy()
    means, sizes, clusters = np.empty_like(embeddings), np.ones(count, np.float32), np.arange(count)
    map_slices(lambda rows: np.copyto(means[rows], embeddings[rows]), count, BATCH_SIZE)
    for margin in ROUND_MARGINS:
        min_similarity, previous_sizes = threshold + margin * (1 - threshold), sizes.copy()
        candidates = np.flatnonzero(similarities > min_similarity)
        ranked = edges.take(candidates[sort_rows((1 - similarities[candidates]).clip(0) * 2**20)], axis=0)
        _merge_clusters(ranked, min_similarity, means, sizes, clusters)
        edges, similarities = update_edges(
            edges,
            similarities,
            clusters,
            sizes[clusters] != previous_sizes,
            lambda pairs: compare_embeddings(means, pairs),
            threshold,
        )
    with_mean = compare_embeddings(embeddings, np.column_stack([np.arange(count), clusters]), means)
    sizes = sizes[clusters]
    return clusters, np.asarray((with_mean * sizes - 1) / np.maximum(sizes - 1, 1))


@jit_compile
def _merge_clusters(edges: Int64, min_similarity: float, means: Int8, sizes: Float32, parents: Int64) -> None:
    """Merge the clusters of each of `edges` if they are still similar. Set `parents` to each node's cluster."""
    for edge in range(len(edges)):
        a, b = find_root(parents, edges[edge, 0]), find_root(parents, edges[edge, 1])
        if a != b and compute_dot_product(means[a], means[b]) > min_similarity * SQUARED_NORM:
            a, b, size = min(a, b), max(a, b), sizes[a] + sizes[b]
            a_weight, b_weight = sizes[a] / size, sizes[b] / size
            for k in range(means.shape[1]):
                mean = a_weight * np.float32(means[a, k]) + b_weight * np.float32(means[b, k])
                means[a, k] = np.int32(np.rint(mean))
            parents[b], sizes[a] = a, size
    for node in range(len(parents)):
        parents[node] = find_root(parents, node)
