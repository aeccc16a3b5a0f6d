"""The CPU time and peak memory of each step of clustering, on copies of a finished run's frames and matches.

    python benchmarks/clustering.py RUN WORK --hours 32      # WORK is a scratch directory

Each copy has new recording ids, so shards mix them. Of n copies, about √n share a vocabulary (Heaps' law): a match
joins random copies of one such group. `--density` repeats each match, since the bins of a large run are fuller.
It needs Linux.
"""

import argparse
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import dpngram
from dpngram.arrays.hashing import hash_rows
from dpngram.arrays.tables import Id
from dpngram.features.feature_block import SegmentFrames
from dpngram.matches.pruning import Matches
from dpngram.segments.blocks import Layout
from dpngram.storage.store import Store
from dpngram.terms.shards import count_shards
from dpngram.terms.stage import get_method, open_workspace
from dpngram.terms.workspace import MemoryStore, Workspace


def rename_recordings(recordings: Id, copies: np.ndarray | int) -> Id:
    return hash_rows(recordings, np.broadcast_to(copies, recordings.shape))


def load_copied_matches(matches: Matches, copies: np.ndarray, copy_count: int, density: int) -> Matches:
    repeated, group_size, tables = Matches.concatenate([matches] * density), round(copy_count**0.5), []
    for copy in copies:
        first = copy - copy % group_size
        others = np.random.default_rng(copy).integers(
            first, min(first + group_size, copy_count), len(repeated)
        )
        a, b = rename_recordings(repeated.a_recording, copy), rename_recordings(repeated.b_recording, others)
        tables.append(replace(repeated, a_recording=a, b_recording=b))
    return Matches.concatenate(tables)


def load_copied_blocks(speech: SegmentFrames, copies: np.ndarray) -> list[SegmentFrames]:
    return [replace(speech, recording=rename_recordings(speech.recording, copy)) for copy in copies]


def copy_workspace(
    run: dpngram.Run, hours: float, density: int, shard_count: int | None, store: Store
) -> Workspace:
    """Return a workspace with about `hours` of copies of `run`."""
    original, copy_count = open_workspace(run), round(hours * 3600 / run.summary["speech_seconds"])
    speech = original.speech_type.concatenate(original.speech_loaders[0]())
    shard_count = shard_count or count_shards(Layout.concatenate([run.layout] * copy_count))
    groups = np.array_split(np.arange(copy_count), min(shard_count, copy_count))
    return replace(
        original,
        speech_loaders=[partial(load_copied_blocks, speech, copies) for copies in groups],
        match_loaders=[
            partial(load_copied_matches, run.matches, copies, copy_count, density) for copies in groups
        ],
        shard_starts=[(2**64 * shard // shard_count, 0) for shard in range(shard_count)],
        store=store if shard_count > 1 else MemoryStore(),
    )


def measure_task(task: Callable[[], object]) -> tuple[float, float, float]:
    """Return the CPU seconds of `task`, those of its main thread, and the peak MB of the process meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    process_start, thread_start = time.process_time(), time.thread_time()
    task()
    peak_kilobytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return time.process_time() - process_start, time.thread_time() - thread_start, int(peak_kilobytes) / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=dpngram.Run.open)
    parser.add_argument("work", type=Path)
    parser.add_argument("--hours", type=float, required=True, help="of speech")
    parser.add_argument("--density", type=int, default=2)
    parser.add_argument("--shards", type=int, help="instead of the number that `discover` would use")
    arguments = parser.parse_args()
    run, store_path = arguments.run, arguments.work / "clustering.zarr"
    method, original = get_method(run), open_workspace(run)
    original.run_steps(method.steps)  # loads the compiled functions
    workspace = copy_workspace(
        run, arguments.hours, arguments.density, arguments.shards, Store(str(store_path))
    )
    tasks = {
        step.name: [partial(workspace.run_task, step, index) for index in range(step.count_tasks(workspace))]
        for step in method.steps
    } | {"merge": [partial(method.merge_partitions, workspace)]}
    print(
        "| Step | Tasks | CPU s | Longest task, CPU s | Its main thread | Peak MB |\n|---|--:|--:|--:|--:|--:|"
    )
    try:
        for name, step_tasks in tasks.items():
            seconds, thread_seconds, megabytes = np.array([*map(measure_task, step_tasks)]).T
            times = f"{seconds.sum():.1f} | {seconds.max():.1f} | {thread_seconds[seconds.argmax()]:.1f}"
            print(f"| {name} | {len(step_tasks)} | {times} | {megabytes.max():,.0f} |", flush=True)
        print(
            f"\nTemporary entries: {sum(path.stat().st_size for path in store_path.rglob('*')) / 1e6:,.0f} MB"
        )
    finally:
        shutil.rmtree(store_path, ignore_errors=True)


if __name__ == "__main__":
    main()
