"""Parallel loops within one task, for compiled functions that release the GIL."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from dpngram.arrays.tables import Arrays

MAX_THREAD_COUNT = 16
THREAD_COUNT = min(os.cpu_count() or 1, MAX_THREAD_COUNT)


def map_items[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Return `function(item)` for each of `items`, on threads. A call from one of those threads starts no more."""
    if len(items) == 1 or threading.current_thread().name.startswith(__name__):
        return list(map(function, items))
    with ThreadPoolExecutor(THREAD_COUNT, __name__) as executor:
        return list(executor.map(function, items))


def map_slices[Result](function: Callable[[slice], Result], count: int, slice_length: int) -> list[Result]:
    """Return `function(rows)` for consecutive slices `rows` of `range(count)`. There is at least one slice."""
    starts = range(0, count or 1, slice_length)
    return map_items(function, [slice(start, min(start + slice_length, count)) for start in starts])


def concatenate_in_threads[Kind: Arrays](parts: Sequence[Kind]) -> Kind:
    """Return the concatenation of one or more `parts`, or the only one. Page faults make one thread slow."""
    if len(parts) == 1:
        return parts[0]
    outputs, views = {}, {}
    for name, first in parts[0].columns().items():
        ends = np.cumsum([len(getattr(part, name)) for part in parts])
        outputs[name] = np.empty((ends[-1], *first.shape[1:]), first.dtype)
        views[name] = np.split(outputs[name], ends[:-1])

    def copy_part(index: int) -> None:
        for name, array in parts[index].columns().items():
            views[name][index][:] = array

    map_items(copy_part, range(len(parts)))
    return type(parts[0])(**outputs)
