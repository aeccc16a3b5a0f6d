import threading

import numpy as np

from dpngram.arrays.threads import concatenate_in_threads, map_items, map_slices
from dpngram.terms.partitioning import Edges


def test_slices_cover_the_range_in_order():
    assert map_slices(lambda rows: list(range(5)[rows]), 5, 2) == [[0, 1], [2, 3], [4]]
    assert map_slices(lambda rows: rows, 0, 2) == [slice(0, 0)]


def test_a_nested_loop_stays_on_its_thread():
    def list_threads(_):
        return {threading.get_ident(), *map_items(lambda _: threading.get_ident(), range(4))}

    assert [len(threads) for threads in map_items(list_threads, range(3))] == [1, 1, 1]


def test_concatenation_in_threads_equals_the_serial_one():
    edges = Edges(np.arange(14).reshape(7, 2), np.arange(7))
    actual = concatenate_in_threads([edges[:0], edges[:3], edges[3:3], edges[3:]])
    np.testing.assert_equal(actual.columns(), edges.columns())
