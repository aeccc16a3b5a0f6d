"""A simulation of a large match stage: the real scheduler, pool and plan, with workers that only sleep.

python benchmarks/simulation.py [--hours 1000] [--gpus 64] [--rate 3e12] [--density 1000]
python benchmarks/simulation.py --hours 10000 --plan-only

What a task costs on the host (reading blocks, pruning and writing matches) is measured first. The kernel's rate
and the density of matches are inputs.
"""

import argparse
import logging
import resource
import sys
import tempfile
import threading
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import dask
import numpy as np
from distributed import Client, LocalCluster, get_worker, secede

from dpngram.arrays.time_units import FRAME_RATE, convert_to_frames
from dpngram.features.feature_block import FeatureBlock
from dpngram.matches import scheduler
from dpngram.matches.checkpoints import RETENTION_FACTOR, Checkpoint
from dpngram.matches.pruning import PruningThresholds, convert_paths_to_matches
from dpngram.matches.tasks import CheckpointInfo, write_checkpoint
from dpngram.matches.tiles import Coverage, Rectangle, TilePlan
from dpngram.recordings.manifest import Recordings, RetiredRecordings, build_manifest
from dpngram.runtime import workers
from dpngram.runtime.pool import Pool
from dpngram.runtime.progress import Progress
from dpngram.segments.blocks import PART_FRAMES, Layout, Parts, build_layout
from dpngram.settings import Settings
from dpngram.storage.context import Entries, RunContext
from dpngram.storage.store import Store
from dpngram_kernels import Paths
from kernels import generate_speech_batch

SETTINGS = Settings()
FILES_PER_CHECKPOINT = 25
SEARCH_FRAMES_PER_HOUR = 3600 * FRAME_RATE / SETTINGS.features.step


@dataclass
class Simulation:
    """Measured costs, and the match count and blocks of each checkpoint in the simulated store."""

    plan: TilePlan
    rate: float
    density: float
    block_seconds: float = 0
    match_seconds: float = 0
    match_bytes: float = 0
    checkpoints: dict[str, tuple[float, set[int]]] = field(default_factory=dict)
    gpu_locks: dict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))
    peak_match_count: float = 0
    peak_checkpoint_count: int = 0
    search_end_time: float = 0  # when the last match task ended
    merge_end_time: float = 0  # when the last merge would end

    def measure_host(self, directory: str) -> None:
        rng, count, store = np.random.default_rng(0), 3_000_000, Store(directory)
        batch = generate_speech_batch(0, 360)
        block = FeatureBlock(batch.keys, batch.lengths, batch.lengths, batch.lengths, batch.frames)
        store.write("block", block, compact=True)
        start_time = time.process_time()
        for _ in range(20):
            store.read("block", FeatureBlock)
        self.block_seconds = (time.process_time() - start_time) / 20
        ids, starts = rng.integers(2**63, size=600, dtype=np.uint64).repeat(40), np.arange(24_000) % 40 * 150
        segment_block = FeatureBlock(ids, starts, starts + 150, np.full(len(ids), 75), batch.frames)
        segments, offsets = rng.integers(len(ids), size=(count, 2)), rng.integers(50, size=(count, 2))
        spans = np.dstack([segments, offsets, offsets + rng.integers(9, 25, (count, 2))]).astype(np.int32)
        paths = Paths(spans.reshape(count, 6), 3 + rng.standard_exponential(count, np.float32))
        start_time = time.process_time()
        matches = convert_paths_to_matches(paths, segment_block, segment_block, SETTINGS.features.step)
        checkpoint = Checkpoint(Coverage([], []), matches, PruningThresholds([], []))
        write_checkpoint(
            RunContext(directory, store, SETTINGS, Entries(checkpoints="c")),
            pruned := checkpoint.prune_bins(SETTINGS),
            0,
        )
        self.match_seconds = (time.process_time() - start_time) / count
        self.match_bytes = sum(p.stat().st_size for p in Path(directory).glob("c-*/*/*")) / len(
            pruned.matches
        )

    def add_checkpoint(self, matches: float, blocks: set[int], level: int) -> CheckpointInfo:
        capacity = (
            len(blocks) * SETTINGS.job.block / SETTINGS.matches.bin * RETENTION_FACTOR * SETTINGS.matches.best
        )
        self.checkpoints[name := uuid.uuid4().hex] = min(matches, capacity), blocks
        self.peak_match_count = max(
            self.peak_match_count, sum(count for count, _ in list(self.checkpoints.values()))
        )
        self.peak_checkpoint_count = max(self.peak_checkpoint_count, len(self.checkpoints))
        return CheckpointInfo(name, level, Coverage([], []), round(min(matches, capacity)))


def get_simulation() -> Simulation:
    """Tasks are pickled by value from a script, so they reach the shared `Simulation` through a module."""
    return scheduler.simulation  # type: ignore[attr-defined, no-any-return]


def simulate_search(context: RunContext, rectangle: Rectangle, gpu: bool) -> tuple[CheckpointInfo, float]:
    simulation, address = get_simulation(), get_worker().address
    secede()
    blocks = {*range(rectangle.top, rectangle.bottom), *range(rectangle.left, rectangle.right)}
    cells = simulation.plan.count_cells(rectangle)
    time.sleep(len(blocks) * simulation.block_seconds)
    with simulation.gpu_locks[address]:
        time.sleep(cells / simulation.rate)
    matches = simulation.density * cells / SEARCH_FRAMES_PER_HOUR**2
    time.sleep(matches * simulation.match_seconds)
    simulation.search_end_time = time.monotonic()
    return simulation.add_checkpoint(matches, blocks, 0), cells / simulation.rate


def simulate_merge(context: RunContext, names: list[str], level: int) -> CheckpointInfo:
    simulation = get_simulation()
    counts, blocks = zip(*(simulation.checkpoints[name] for name in names), strict=True)
    end_time = time.monotonic() + 2 * sum(counts) * simulation.match_seconds
    simulation.merge_end_time = max(simulation.merge_end_time, end_time)
    while (
        time.monotonic() < end_time and simulation.plan.stack
    ):  # after the search, only the end time matters
        time.sleep(0.1)
    return simulation.add_checkpoint(sum(counts), set().union(*blocks), level)


def simulate_deletion(context: RunContext, names: list[str]) -> None:
    for name in names:
        del get_simulation().checkpoints[name]


def build_corpus_layout(hours: float) -> Layout:
    """Build the manifest and the block layout of one-minute recordings, as the client does."""
    ids = np.random.default_rng(0).integers(2**63, size=round(hours * 60), dtype=np.uint64)
    paths = (f"/data/corpus/speaker{n // 100}/recording{n}.flac" for n in range(len(ids)))
    recordings = Recordings.from_rows(
        (path, 10**6, f"{id:038}", id, id, 60, 6000, f"packs/{id % 10_000:016}", "", "", "")
        for path, id in zip(paths, ids.tolist(), strict=True)
    )
    with tempfile.TemporaryDirectory() as directory:
        Store(directory).write(
            "catalogue", build_manifest(recordings, {}, recordings[:0], RetiredRecordings.from_rows([]))[0]
        )
        ids = Store(directory).read("catalogue", Recordings).originals.id
    start, size = np.tile(np.arange(3) * PART_FRAMES, len(ids)), np.full(3 * len(ids), PART_FRAMES)
    parts = Parts(
        np.repeat(ids, 3), start, start + PART_FRAMES, size, size // 150, size // SETTINGS.features.step
    )
    return build_layout(parts, Layout.from_rows([]), convert_to_frames(SETTINGS.job.block))


def benchmark_planning(layout: Layout) -> None:
    start_time, plan, completed = time.process_time(), TilePlan(layout.block_sizes, []), []
    while plan.tiles_left > plan.full_rectangle.tile_count // 2:
        completed.append(plan.take_rectangle(scheduler.MAX_TASK_CELLS[True]))
    resumed = TilePlan(
        layout.block_sizes,
        Coverage.from_rectangles(completed, layout.block_ids).map_to_blocks(layout.block_ids),
    )
    seconds = time.process_time() - start_time
    print(
        f"Scheduling {len(completed):,} tasks, and resuming with {resumed.tiles_left:,} tiles: {seconds:.1f} s"
    )


def run_simulation(layout: Layout, gpu_count: int, rate: float, density: float) -> None:
    simulation = Simulation(TilePlan(layout.block_sizes, []), rate, density)
    with tempfile.TemporaryDirectory() as directory:
        simulation.measure_host(directory)
    print(f"Host: {simulation.block_seconds * 1e3:.1f} ms to read a block")
    print(f"Host: {simulation.match_seconds * 1e9:.0f} ns and {simulation.match_bytes:.0f} bytes for a match")
    vars(scheduler).update(
        simulation=simulation,
        run_task=simulate_search,
        merge_checkpoints=simulate_merge,
        delete_entries=simulate_deletion,
    )
    workers.get_gpu_unavailable_reason = lambda: ""
    # All workers share this process, which their self-monitoring would otherwise saturate.
    monitoring_config = {
        "admin.tick.interval": "10s",
        "admin.system-monitor.interval": "1h",
        "worker.profile.enabled": False,
    }
    dask.config.set({f"distributed.{key}": value for key, value in monitoring_config.items()})
    options = {
        "threads_per_worker": 1,
        "memory_limit": 0,
        "silence_logs": logging.ERROR,
        "resources": {"GPU": 1},
    }
    with (
        LocalCluster(
            n_workers=gpu_count + 8,
            processes=False,
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
            **options,
        ) as cluster,
        Client(cluster) as client,
    ):
        for worker in list(cluster.workers.values())[gpu_count:]:
            worker.state.total_resources.clear()
        pool = Pool(client, "gpu", SETTINGS.job, Progress(False))
        pool.wait_for_workers()
        cells, start_time = simulation.plan.cells_left, time.monotonic()
        with pool.progress.track_stage("match", cells) as stage:
            context = RunContext("", Store(""), SETTINGS)
            pool.run_tasks(
                scheduler.MatchScheduler(pool, context, simulation.plan, [], stage, scheduler.MatchCounters())
            )
        ideal_seconds = cells / rate / gpu_count
    seconds = simulation.search_end_time - start_time
    print(
        f"{gpu_count} GPUs: {seconds:.0f} s for {ideal_seconds:.0f} s of kernel, {ideal_seconds / seconds:.1%}"
    )
    print(f"The last merges end {max(0, simulation.merge_end_time - simulation.search_end_time):.0f} s later")
    gigabytes, files = (
        simulation.peak_match_count * simulation.match_bytes / 1e9,
        simulation.peak_checkpoint_count * FILES_PER_CHECKPOINT,
    )
    print(f"Peak size of checkpoints: {gigabytes:.1f} GB in {files:,} files")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hours", type=float, default=1000, help="of speech")
    parser.add_argument("--gpus", type=int, default=64, help="in addition to 8 CPU workers")
    parser.add_argument("--rate", type=float, default=3e12, help="cells a second on one GPU")
    parser.add_argument("--density", type=float, default=1000, help="matches between one hour and another")
    parser.add_argument("--plan-only", action="store_true")
    arguments = parser.parse_args()
    layout = build_corpus_layout(arguments.hours)
    print(f"{arguments.hours:,.0f} hours: {len(layout.block_ids):,} blocks")
    if arguments.plan_only:
        benchmark_planning(layout)
    else:
        run_simulation(layout, arguments.gpus, arguments.rate, arguments.density)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"Peak memory of this process: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
