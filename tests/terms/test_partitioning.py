from itertools import combinations

import numpy as np
import pytest

from dpngram.terms.partitioning import Edges, partition_graph


@pytest.mark.parametrize("seed", range(3))
def test_cliques_stay_whole_although_weak_edges_connect_them(seed):
    rng = np.random.default_rng(seed)
    cliques = rng.permutation(200).reshape(40, 5)
    strong = np.array([pair for clique in cliques for pair in combinations(clique, 2)])
    batches = [
        Edges(rng.integers(200, size=(2000, 2)), rng.uniform(0, 0.5, 2000)),
        Edges(strong, rng.uniform(0.6, 1, len(strong))),
    ]
    partitions = partition_graph(np.ones(200, np.int32), batches, 4)
    assert (partitions[cliques] == partitions[cliques[:, :1]]).all()
    assert np.bincount(partitions).tolist() == [50] * 4


@pytest.mark.parametrize("seed", range(5))
def test_no_partition_of_a_connected_graph_has_over_twice_its_share(seed):
    rng = np.random.default_rng(seed)
    sizes, edges = rng.integers(4, size=1000), Edges(rng.integers(1000, size=(9000, 2)), rng.random(9000))
    partitions = partition_graph(sizes, [edges], 7)
    assert set(partitions) <= set(range(7))
    assert np.bincount(partitions, sizes).max() <= 2 * sizes.sum() / 7


def test_nodes_of_size_zero_are_in_a_valid_partition():
    edges = Edges(np.empty((0, 2)), [])
    assert partition_graph(np.array([0, 1, 1, 0]), [edges], 2).tolist() == [0, 0, 1, 1]
