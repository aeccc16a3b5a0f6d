"""Compiles the kernels of the later stages in background processes, while a first job starts, decodes and encodes.

Numba learns a kernel's signature from a call, so each step runs the product's code on a few seconds of synthetic
features. The workers then find the kernels in the disk cache, or wait for the one that is being compiled.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from dask.system import CPU_COUNT

from dpngram.discovery.request import Request
from dpngram.features.feature_block import WIDE_STEP, FeatureBlock, SegmentFrames, WideBlock
from dpngram.features.sources import select_source
from dpngram.matches.pruning import Matches, convert_paths_to_matches, prune_matches
from dpngram.matches.tasks import get_kernel
from dpngram.matches.verification import score_matches
from dpngram.runtime.cluster import is_local_cluster
from dpngram.runtime.garbage_collector import defer_garbage_collection
from dpngram.settings.discovery import MatchSettings, TermSettings
from dpngram.terms.occurrences import Occurrences
from dpngram.terms.seed_growth.clustering import SEED_GROWTH
from dpngram.terms.word_lattice.clustering import WORD_LATTICE
from dpngram.terms.workspace import Method, Workspace
from dpngram_kernels import FRAME_WIDTH, Paths, Scoring, quantize_frames
from dpngram_kernels.jit_cache import create_cache
from dpngram_kernels.wide_frames import WIDE_WIDTH, quantize_wide_frames

SEGMENT_COUNT, WORD_COUNT, WORD_FRAMES = 12, 3, 20  # each synthetic segment has all words, in its own order


@contextmanager
def precompile_kernels(request: Request) -> Iterator[None]:
    """Run the steps that have no marker in the cache, until they finish or the context exits.

    Remote workers may have another cache or CPU, and a job with one worker has no idle core.
    """
    is_cepstral = select_source(request.options.settings.features.source).is_cepstral
    # In reverse order of use, so that a worker that reaches the search compiles beside a single process.
    steps = compile_seed_growth if is_cepstral else compile_word_lattice, compile_search
    worker_count = (request.cluster.get("workers") or CPU_COUNT) if is_local_cluster(request.cluster) else 1
    names = [step.__name__ for step in steps if worker_count > 1 and _is_pending(step)]
    count, null = min(len(names), worker_count // 2), subprocess.DEVNULL
    with ExitStack() as stack:
        for index in range(count):
            command = [sys.executable, "-P", "-m", __name__, *names[index::count]]
            process = stack.enter_context(subprocess.Popen(command, stdin=null, stdout=null, stderr=null))
            stack.callback(process.kill)
        yield


def compile_search() -> Paths:
    scoring = Scoring(1, -0.5, 0.3, 3, 0.05, 5, 4, screen_threshold=500)
    return get_kernel(gpu=False).find_paths(_create_speech()[0].batch, None, scoring)


def compile_word_lattice() -> Occurrences:
    speech, wide_speech, paths = _create_speech()
    matches = convert_paths_to_matches(paths, speech, speech, WIDE_STEP, (wide_speech.voice,) * 2)
    score_matches(prune_matches(matches, 1, MatchSettings())[0], wide_speech, wide_speech)
    return _cluster_matches(matches, wide_speech, WORD_LATTICE)


def compile_seed_growth() -> Occurrences:
    speech, _, paths = _create_speech()
    matches = convert_paths_to_matches(paths, speech, speech, WIDE_STEP)
    prune_matches(matches, 1, MatchSettings())
    return _cluster_matches(matches, speech, SEED_GROWTH)


def _cluster_matches(matches: Matches, speech: SegmentFrames, method: Method) -> Occurrences:
    workspace = Workspace(
        type(speech), [lambda: [speech]], [lambda: matches], [(0, 0)], TermSettings(), WIDE_STEP, 1
    )
    workspace.run_steps(method.steps)
    return method.merge_partitions(workspace)[0]


def _create_speech() -> tuple[FeatureBlock, WideBlock, Paths]:
    """Return the narrow and wide frames of synthetic segments, and a path for each pair of equal words."""
    rng, length = np.random.default_rng(0), WORD_COUNT * WORD_FRAMES
    words = np.concatenate([rng.permutation(WORD_COUNT) for _ in range(SEGMENT_COUNT)])
    vectors = np.concatenate(rng.normal(size=(WORD_COUNT, WORD_FRAMES, WIDE_WIDTH))[words])
    vectors += rng.normal(0, 0.1, vectors.shape)
    ids, lengths = np.arange(SEGMENT_COUNT), np.full(SEGMENT_COUNT, length)
    segments: dict[str, Any] = {
        "recording": ids,
        "start": 0 * ids,
        "end": WIDE_STEP * lengths,
        "length": lengths,
    }
    speech = FeatureBlock(**segments, frames=quantize_frames(vectors[:, : FRAME_WIDTH - 1], 0.3))
    voices, levels = np.zeros((SEGMENT_COUNT, 1), np.int8), np.zeros(len(vectors), np.int8)
    wide_speech = WideBlock(**segments, frames=quantize_wide_frames(vectors), voice=voices, level=levels)
    segment, position = np.divmod(np.argwhere(np.triu(words[:, None] == words, 1)), WORD_COUNT)
    spans = np.stack([segment, position * WORD_FRAMES, (position + 1) * WORD_FRAMES], axis=2).reshape(-1, 6)
    return speech, wide_speech, Paths(spans.astype(np.int32), np.full(len(spans), 10, np.float32))


def _get_marker_path(step: Callable[[], object]) -> Path | None:
    """Return the file that records that `step` has run with these sources on this CPU, or None with no cache."""
    return (cache := create_cache(step)) and cache.get_path(()).with_suffix(".done")


def _is_pending(step: Callable[[], object]) -> bool:
    return (marker := _get_marker_path(step)) is not None and not marker.exists()


def run_step(name: str) -> None:
    (step := globals()[name])()
    if marker := _get_marker_path(step):
        marker.touch()


if __name__ == "__main__":
    from dpngram.discovery import precompilation  # the markers depend on the module's name

    defer_garbage_collection()
    for step_name in sys.argv[1:]:
        precompilation.run_step(step_name)
