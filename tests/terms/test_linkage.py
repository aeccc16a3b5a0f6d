from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from dpngram.terms.partitioning import Edges
from dpngram.terms.word_lattice.embeddings import SQUARED_NORM, compare_embeddings
from dpngram.terms.word_lattice.linkage import cluster_embeddings


def cluster_vectors(vectors, pairs, threshold):
    embeddings = np.rint(vectors * SQUARED_NORM**0.5 / np.linalg.norm(vectors, axis=1, keepdims=True))
    embeddings = embeddings.astype(np.int8)
    return cluster_embeddings(embeddings, Edges(pairs, compare_embeddings(embeddings, pairs)), threshold)


@pytest.mark.parametrize("seed", range(3))
def test_a_complete_graph_gives_average_linkage_and_each_members_mean_cosine(seed):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(8, 640))[rng.integers(8, size=60)]
    vectors += rng.choice([0.3, 0.6, 2.5], (60, 1)) * rng.normal(size=vectors.shape)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    clusters, similarities = cluster_vectors(vectors, np.array([*combinations(range(60), 2)]), 0.55)
    expected = fcluster(linkage(vectors, "average", "cosine"), 0.45, "distance")
    np.testing.assert_array_equal(clusters[:, None] == clusters, expected[:, None] == expected)
    is_peer = (clusters[:, None] == clusters) & ~np.eye(60, dtype=bool)
    mean_cosines = (vectors @ vectors.T * is_peer).sum(axis=1) / is_peer.sum(axis=1).clip(1)
    np.testing.assert_allclose(similarities, mean_cosines, atol=0.02)


def test_a_cluster_may_grow_by_more_members_than_there_are_rounds():
    star = np.column_stack([np.zeros(499, int), np.arange(1, 500)])
    assert not cluster_vectors(np.ones((500, 640)), star, 0.5)[0].any()
