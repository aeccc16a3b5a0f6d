"""Vectorised operations on row indices, ranges and groups."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def expand_ranges(
    first: NDArray[np.integer] | int, last: NDArray[np.integer]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the index `i` and the value of each element of the concatenated ranges `first[i]:last[i]`."""
    lengths = np.maximum(last - first, 0)
    range_indices = np.repeat(np.arange(len(lengths)), lengths)
    return range_indices, np.arange(len(range_indices)) + (first - np.cumsum(lengths) + lengths)[
        range_indices
    ]


def find_run_bounds(values: NDArray[np.generic]) -> NDArray[np.intp]:
    """Return the start index of each run of equal `values`, followed by `len(values)`."""
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1], True][: len(values) + 1])


def is_in_strings(texts: NDArray[np.object_], others: Iterable[str]) -> NDArray[np.bool_]:
    """Return `np.isin(texts, others)` in linear time. NumPy takes quadratic time for object arrays."""
    return np.fromiter(map(set(others).__contains__, texts), bool, len(texts))


def is_in_ids(ids: NDArray[np.uint64], others: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return `np.isin(ids, others)` without sorting `ids`, which may be far longer."""
    others = np.sort(others)
    return np.asarray(
        others.take(np.searchsorted(others, ids), mode="clip") == ids
        if len(others)
        else np.zeros(len(ids), bool)
    )


def group_rows(column: NDArray[Any]) -> dict[Any, list[int]]:
    """Return the row indices of each distinct value of `column`, in order of first appearance."""
    groups: dict[Any, list[int]] = {}
    for row, value in enumerate(column.tolist()):
        groups.setdefault(value, []).append(row)
    return groups


def factorize(values: Sequence[Hashable]) -> NDArray[np.int64]:
    """Return an integer code for each of `values`. Distinct values are numbered from 0 by first appearance."""
    codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(codes.__getitem__, values), np.int64, len(values))


def map_distinct(values: Sequence[Any], convert: Callable[[Any], Any]) -> NDArray[Any]:
    """Return `convert(value)` for each of `values`, with one call per distinct value."""
    results = {value: convert(value) for value in set(values)}
    return np.fromiter(map(results.__getitem__, values), object, len(values))


def sort_rows(values: NDArray[np.number]) -> NDArray[np.int64]:
    """Return the stable argsort of the integer parts of `values`, from 0 to 2**31. `np.argsort` is much slower."""
    return np.sort(values.astype(np.int64) << 32 | np.arange(len(values))) & 0xFFFFFFFF


def sort_distinct(values: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return `np.unique(values)` by sorting, which is faster than its hash table when most values differ."""
    values = np.sort(values)
    return values[find_run_bounds(values)[:-1]]


def find_local_maxima(values: NDArray[np.floating]) -> NDArray[np.intp]:
    """Return the index of each peak of `values`, or of a flat peak's centre. The first and last are never peaks."""
    bounds = find_run_bounds(values)
    heights = values[bounds[:-1]]
    runs = 1 + np.flatnonzero((heights[:-2] < heights[1:-1]) & (heights[1:-1] > heights[2:]))
    return np.asarray((bounds[runs] + bounds[runs + 1] - 1) // 2)
