"""The CPU kernel. It is single-threaded, and both passes release the GIL."""

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.cpu.backtrace import trace_windows
from dpngram_kernels.cpu.prefilter import find_windows
from dpngram_kernels.interface import Batch, Paths, Scoring, convert_pairs_to_windows

__all__ = ["find_paths", "find_windows", "trace_windows"]


def trace_paths(rows: Batch, columns: Batch | None, pairs: NDArray[np.int32], scoring: Scoring) -> Paths:
    return trace_windows(rows, columns, convert_pairs_to_windows(rows, columns, pairs), scoring)


def find_paths(rows: Batch, columns: Batch | None, scoring: Scoring) -> Paths:
    return trace_windows(rows, columns, find_windows(rows, columns, scoring), scoring)
