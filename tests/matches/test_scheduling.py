"""Scheduling of tiles without a cluster: each task completes immediately."""

from types import SimpleNamespace

import numpy as np

from dpngram.matches.scheduler import GPU_SLOTS, MAX_FOLD_MATCHES, MatchCounters, MatchScheduler
from dpngram.matches.tasks import CheckpointInfo
from dpngram.matches.tiles import TilePlan
from dpngram.run import Run
from dpngram.runtime.progress import StageProgress
from dpngram.runtime.workers import Worker
from dpngram.settings import Settings

CPU, GPU = Worker("cpu", 1, "", "none", False, ""), Worker("gpu", 1, "host:0", "", True, "")
CELL_RATE, BLOCK_FRAMES = 5e12, 30_000


def create_scheduler(block_count):
    pool = SimpleNamespace(gpu_workers=[GPU], search_workers=[GPU], workers=[CPU, GPU], thread_count=2)
    plan = TilePlan(np.full(block_count, BLOCK_FRAMES), [])
    return MatchScheduler(
        pool, Run("", None, Settings()), plan, [], StageProgress("match", plan.cells_left), MatchCounters()
    )


def simulate_merges(scheduler):
    """Run all tasks. Return each merge's tile count, and the count of pending tiles when it started."""
    tile_counts, merges = {}, []
    while scheduler.has_pending_tasks():
        task, name = scheduler.take_task(CPU, 0) or scheduler.take_task(GPU, 0), str(len(tile_counts))
        if task.stage == "match":
            tile_counts[name], result = (
                task.tag.tile_count,
                (CheckpointInfo(name, 0, None), scheduler.plan.count_cells(task.tag) / CELL_RATE),
            )
        elif task.stage == "fold":
            tile_counts[name], result = (
                sum(map(tile_counts.get, task.arguments[1])),
                CheckpointInfo(name, task.arguments[2], None),
            )
            merges.append((tile_counts[name], scheduler.plan.tiles_left))
        scheduler.on_task_done(task, result, GPU)
    return merges


def test_a_gpu_takes_several_tasks_and_cpu_workers_do_not_search():
    scheduler = create_scheduler(300)
    assert [bool(scheduler.take_task(GPU, running_count)) for running_count in range(GPU_SLOTS + 1)] == [
        True
    ] * GPU_SLOTS + [False]
    assert scheduler.take_task(CPU, 0) is None


def test_a_long_search_merges_checkpoints_smaller_than_the_pending_work():
    merges = simulate_merges(create_scheduler(4000))
    assert len(merges) > 50
    assert all(merged_count < pending_count for merged_count, pending_count in merges)


def test_a_short_search_merges_no_checkpoints():
    assert simulate_merges(create_scheduler(300)) == []


def test_the_matches_in_a_merge_are_limited():
    scheduler = create_scheduler(4000)
    for name, divisor in zip("abcde", [1, 3, 3, 4, 3], strict=True):
        checkpoint = CheckpointInfo(name, 0, None, MAX_FOLD_MATCHES // divisor)
        scheduler.on_task_done(scheduler.take_task(GPU, 0), (checkpoint, 1.0), GPU)
    assert scheduler.take_task(CPU, 0).arguments[1] == ["b", "c", "d"]
    assert scheduler.list_checkpoints() == ["a", "e"]
