"""The CUDA kernel, run on the current GPU through CuPy. Exhausted GPU memory raises `MemoryError`."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from dpngram_kernels.cuda.backtrace import generate_paths
from dpngram_kernels.cuda.device import (
    download_spans,
    get_unavailable_reason,
    translate_memory_errors,
    upload_array,
)
from dpngram_kernels.cuda.device_batch import upload_batches
from dpngram_kernels.cuda.prefilter import generate_windows
from dpngram_kernels.cuda.quota import PathSelector, Quota, SegmentTable
from dpngram_kernels.interface import Batch, Paths, Scoring, Spans, convert_pairs_to_windows, quantize_frames

__all__ = [
    "Quota",
    "SegmentTable",
    "find_paths",
    "find_windows",
    "get_unavailable_reason",
    "screen_pairs",
    "trace_paths",
]


@translate_memory_errors()
def find_windows(rows: Batch, columns: Batch | None, scoring: Scoring) -> Spans:
    """Return the windows that `find_paths` traces."""
    batches = upload_batches(rows, columns)
    windows = Paths.concatenate(map(download_spans, generate_windows(*batches, scoring))).spans
    return np.minimum(
        windows, convert_pairs_to_windows(rows, columns, windows[:, ::3])[:, [0, 2, 2, 3, 5, 5]]
    )


def screen_pairs(rows: Batch, columns: Batch | None, scoring: Scoring) -> NDArray[np.int32]:
    return find_windows(rows, columns, scoring)[:, ::3]


@translate_memory_errors()
def trace_paths(rows: Batch, columns: Batch | None, pairs: NDArray[np.int32], scoring: Scoring) -> Paths:
    windows = upload_array(np.pad(convert_pairs_to_windows(rows, columns, pairs), ((0, 0), (0, 1))), np.int32)
    return Paths.concatenate(
        map(download_spans, generate_paths(*upload_batches(rows, columns), windows, scoring))
    )


@translate_memory_errors()
def find_paths(rows: Batch, columns: Batch | None, scoring: Scoring, quota: Quota | None = None) -> Paths:
    """Screen and trace, with the windows in GPU memory. With a `quota`, return only the paths within it."""
    if quota is not None:
        _verify_quota()
        return _find_paths_within_quota(rows, columns, scoring, quota)
    batches = upload_batches(rows, columns)
    return Paths.concatenate(
        download_spans(paths)
        for windows in generate_windows(*batches, scoring)
        for paths in generate_paths(*batches, windows, scoring)
    )


def _find_paths_within_quota(rows: Batch, columns: Batch | None, scoring: Scoring, quota: Quota) -> Paths:
    batches, selector = upload_batches(rows, columns), PathSelector(quota)
    for windows in generate_windows(*batches, scoring):
        selector.set_window_floors(windows, scoring.min_frames)
        for paths in generate_paths(*batches, windows, scoring):
            selector.add_paths(paths)
    return download_spans(selector.select_paths())


@cache
def _verify_quota() -> None:
    """Check once per process that a quota of one path for each segment returns each segment's best path."""
    rng, segment_count, length = np.random.default_rng(0), 8, 20
    word = rng.normal(size=(length, 39))
    batch = Batch.from_segments([quantize_frames(rng.normal(word, 0.4), 0.4) for _ in range(segment_count)])
    scoring = Scoring(1, -0.5, 0.4, 2, 0.05, 9, 1, screen_threshold=500)
    spans, scores = find_paths(batch, None, scoring)
    best_scores = np.zeros(segment_count, np.float32)
    np.maximum.at(best_scores, spans[:, ::3], scores[:, None])
    is_best = scores == best_scores[spans[:, ::3]].T
    start = np.zeros(segment_count, np.int32)
    table = SegmentTable(
        start.astype(np.uint64), start, start + length, np.zeros((segment_count, 1), np.int8)
    )
    actual = _find_paths_within_quota(batch, None, scoring, Quota(table, None, 1, 2 * length, 1, 0))
    if not actual.equals(Paths(spans[is_best.any(axis=0)], scores[is_best.any(axis=0)])):
        raise RuntimeError("the GPU's quota failed its self-test: use --device cpu, and please report it")
