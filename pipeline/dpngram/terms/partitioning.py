"""Balanced partitioning of a graph that is too large to hold, such that few strong edges are cut.

Only each node's strongest edges are kept. They are joined by single linkage, strongest first, with a limit on the
size of a component, and whole components are packed into partitions.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dpngram.arrays.tables import Float32, Id, Int8, Int32, Int64, Table
from dpngram.arrays.threads import THREAD_COUNT, map_slices
from dpngram.arrays.top_keys import update_top_keys
from dpngram_kernels.jit import jit_compile, jit_inner

EDGES_PER_NODE = 4
LEVEL_COUNT = 64  # to which weights are rounded, so that edges need no sort


@dataclass(frozen=True, eq=False)
class Edges(Table):
    nodes: Int32  # [n, 2]
    weight: Float32  # from 0 to 1; an edge of weight 0 or less is ignored


@dataclass(frozen=True, eq=False)
class Partitioning(Table):
    partition: Int32  # of each node, or -1 for a node that is in none


def partition_graph(node_sizes: Int32, batches: Iterable[Edges], partition_count: int) -> Int32:
    """Return the partition of each node. The `node_sizes` of a partition total at most twice the mean.

    `node_sizes` is read only after `batches` is exhausted, so one pass may compute both.
    """
    top_keys = np.zeros((len(node_sizes), EDGES_PER_NODE), np.uint64)
    for edges in batches:
        update_nodes = partial(
            _update_strongest_edges, np.ascontiguousarray(edges.nodes.T), edges.weight, top_keys
        )
        map_slices(update_nodes, len(top_keys), len(top_keys) // THREAD_COUNT + 1)
    roots, total_size = np.arange(len(node_sizes)), max(int(node_sizes.sum()), 1)
    levels = np.full(len(roots), LEVEL_COUNT, np.int8)
    _join_components(top_keys, total_size // partition_count, roots, node_sizes.astype(np.int64), levels)
    sizes = np.bincount(roots, node_sizes).astype(np.int64)
    centres = (np.cumsum(sizes) - (sizes + 1) // 2).clip(max=total_size - 1)
    return np.asarray(centres[roots] * partition_count // total_size, np.int32)


def _update_strongest_edges(nodes: Int32, weights: Float32, top_keys: Id, selected: slice) -> None:
    """Add the edges between `nodes` `[2, n]` to the `selected` rows of `top_keys`, as a level and the other node."""
    for side, other_side in (nodes, nodes[::-1]):
        rows = np.flatnonzero((side >= selected.start) & (side < selected.stop))
        levels = np.ceil(weights[rows].clip(0, 1) * LEVEL_COUNT).astype(np.uint64) << np.uint64(32)
        update_top_keys(side[rows], levels | other_side[rows].astype(np.uint64), top_keys)


@jit_compile
def _join_components(top_keys: Id, max_size: int, parents: Int64, sizes: Int64, next_levels: Int8) -> None:
    """Set `parents`, initially the identity, to the root of each node's component.

    `next_levels`, initially `LEVEL_COUNT`, lets each pass skip the nodes that have no edge of its level.
    """
    for level in range(LEVEL_COUNT, 0, -1):
        for node in range(len(top_keys)):
            if next_levels[node] != level:
                continue
            for rank in range(EDGES_PER_NODE):
                key = np.int64(top_keys[node, rank])
                if key >> 32 < level:
                    next_levels[node] = key >> 32
                    break
                if key >> 32 == level:
                    a, b = find_root(parents, node), find_root(parents, int(key & 0xFFFFFFFF))
                    if a != b and sizes[a] + sizes[b] <= max_size:
                        parents[max(a, b)], sizes[min(a, b)] = min(a, b), sizes[a] + sizes[b]
    for node in range(len(parents)):
        parents[node] = find_root(parents, node)


@jit_inner
def find_root(parents: Int64, node: int) -> int:
    """Return the root of `node` in the union-find forest `parents`, and halve the path to it."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node
