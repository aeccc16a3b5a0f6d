"""The tasks of the match stage: searching a rectangle of tiles, and validating and merging checkpoints."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import cache
from typing import NamedTuple

import numpy as np
from distributed import get_worker, secede
from distributed.metrics import context_meter

from dpngram.arrays.hashing import compute_digest
from dpngram.errors import DpngramError
from dpngram.features.calibration import build_search_scoring
from dpngram.features.entries import has_wide_frames, load_calibration
from dpngram.matches.checkpoints import Checkpoint, find_current_matches, reduce_checkpoints
from dpngram.matches.exclusions import find_changed_intervals, load_exclusions
from dpngram.matches.gpu_quota import create_quota
from dpngram.matches.pruning import CandidateMatches, PruningThresholds, convert_paths_to_matches
from dpngram.matches.restriction import compare_groups
from dpngram.matches.search_blocks import load_search_blocks, load_search_speech
from dpngram.matches.tiles import Coverage, Rectangle
from dpngram.segments.entries import load_layout
from dpngram.storage.context import RunContext
from dpngram.storage.store import CorruptEntryError
from dpngram_kernels import FRAME_WIDTH, Batch, Kernel, Paths, Scoring, cuda, quantize_frames, reference

_gpu_lock = threading.Lock()
_totals: Counter[str] = Counter()


class CheckpointInfo(NamedTuple):
    name: str
    level: int  # how many merges produced it
    coverage: Coverage
    match_count: int = 0


def get_kernel(gpu: bool) -> Kernel:
    if gpu:
        return cuda
    from dpngram_kernels import cpu

    return cpu


@cache
def verify_kernel(search: Callable[[Batch, None, Scoring], Paths], scoring: Scoring) -> None:
    """Compare a kernel with the reference, once per process, since its hardware or compiler may be untested."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, FRAME_WIDTH - 1))
    segments = [features[start:end] for start, end in [(0, 80), (9, 70), (30, 63), (0, 45), (50, 51)]]
    batch = Batch.from_segments(
        [quantize_frames(segment + rng.normal(0, 0.3, segment.shape), scoring.offset) for segment in segments]
    )
    if not search(batch, None, scoring).equals(reference.find_paths(batch, None, scoring)):
        raise DpngramError(
            f"{search.__module__} returned wrong matches in its self-test: please report it. "
            "To avoid a GPU, use --device cpu; to avoid the CPU's SIMD extensions, set NUMBA_CPU_NAME=generic"
        )


def run_task(context: RunContext, rectangle: Rectangle, gpu: bool) -> tuple[CheckpointInfo, float]:
    """Write the checkpoint of `rectangle`. Also return the seconds that the kernel took."""
    if gpu:
        secede()  # frees the worker's one thread, so that its other tasks read and write during the kernel
    blocks, (top, bottom, left, right) = load_search_blocks(context), rectangle
    settings, rows = context.settings, load_search_speech(context, blocks[top:bottom])
    columns = rows if rectangle.is_triangle else load_search_speech(context, blocks[left:right])
    batches = rows.features.batch, None if rectangle.is_triangle else columns.features.batch
    search = get_kernel(gpu)
    scoring = build_search_scoring(load_calibration(context), settings, has_wide_frames(context))
    if gpu and scoring.screen_threshold:
        _ = [batch.coarse for batch in batches if batch]  # cached, so that the GPU does not wait for pooling
    quota = create_quota(rows, columns, settings) if gpu else None
    with _gpu_lock if gpu else nullcontext():
        verify_kernel(search.find_paths, scoring)
        start_time = time.perf_counter()
        paths = cuda.find_paths(*batches, scoring, quota) if quota else search.find_paths(*batches, scoring)
        seconds = time.perf_counter() - start_time
    if settings.matches.is_restricted:
        groups = rows.groups[paths.spans[:, 0]], columns.groups[paths.spans[:, 3]]
        is_allowed = compare_groups(*groups, settings.matches)
        paths = Paths(paths.spans[is_allowed], paths.scores[is_allowed])
    voices = None if rows.voices is None or columns.voices is None else (rows.voices, columns.voices)
    matches = convert_paths_to_matches(paths, rows.features, columns.features, settings.features.step, voices)
    cells = len(rows.features.frames) * len(columns.features.frames) // (1 + rectangle.is_triangle)
    _record_metrics(cells, len(matches), seconds)
    checkpoint = Checkpoint(
        Coverage.from_rectangles([rectangle], blocks.id), matches, PruningThresholds.from_rows([])
    )
    return write_checkpoint(context, checkpoint.prune_bins(settings, is_partial=bool(quota)), 0), seconds


def _record_metrics(cells: int, matches: int, seconds: float) -> None:
    """Update the metrics of the dashboard's Workers page and Fine Performance Metrics."""
    context_meter.digest_metric("search", cells, "cells")
    context_meter.digest_metric("search", matches, "matches")
    _totals.update(cells=cells, matches=matches, microseconds=max(1, round(seconds * 1e6)))
    metrics = get_worker().metrics
    get_worker().metrics = metrics | {
        "cells a second": lambda _: _totals["cells"] * 10**6 // _totals["microseconds"],
        "matches found": lambda _: _totals["matches"],
    }


def merge_checkpoints(context: RunContext, names: list[str], level: int) -> CheckpointInfo:
    """Merge checkpoints into one entry. The job deletes the inputs when it receives this task's result."""
    return write_checkpoint(
        context,
        reduce_checkpoints(
            (read_checkpoint(context, name) for name in names),
            load_search_blocks(context).id,
            context.settings,
        ),
        level,
    )


def validate_checkpoints(context: RunContext, names: Iterable[str]) -> list[CheckpointInfo]:
    """Return the intact checkpoints among `names`, without the matches of speech that is no longer searched."""
    valid = []
    for name in names:
        try:
            checkpoint, level = read_checkpoint(context, name, adopt=True), int(name.split("-")[-2])
            changed = find_changed_intervals(context, name)
        except CorruptEntryError:
            context.store.delete(name)
            continue
        if (
            context.settings.matches.is_restricted
            and not np.isin(checkpoint.coverage.blocks, load_search_blocks(context).id).all()
        ):
            context.store.delete(name)  # a segment may have changed its group, which its matches do not show
        elif find_current_matches(checkpoint.matches, load_layout(context), changed).all():
            valid.append(CheckpointInfo(name, level, checkpoint.coverage, len(checkpoint.matches)))
        else:
            valid.append(
                write_checkpoint(
                    context,
                    checkpoint.remove_stale_matches(load_layout(context), context.settings.matches, changed),
                    level,
                )
            )
            context.store.delete(name)
    return valid


def read_checkpoint(context: RunContext, name: str, adopt: bool = False) -> Checkpoint:
    store = context.store
    if adopt and store.source:
        store.is_intact(name)
    return Checkpoint(
        store.read(name, Coverage), store.read(name, CandidateMatches), store.read(name, PruningThresholds)
    )


def write_checkpoint(context: RunContext, checkpoint: Checkpoint, level: int) -> CheckpointInfo:
    exclusions = [table for table in [load_exclusions(context)] if len(table)]
    name = f"{context.entries.checkpoints}-{level}-{compute_digest(checkpoint, *exclusions)}"
    context.store.write(name, checkpoint.coverage, checkpoint.matches, checkpoint.thresholds, *exclusions)
    return CheckpointInfo(name, level, checkpoint.coverage, len(checkpoint.matches))
