"""Splits the pending tiles into tasks sized by each worker's throughput, and merges checkpoints as they arrive."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

from dpngram.matches.tasks import CheckpointInfo, merge_checkpoints, run_task
from dpngram.matches.tiles import TilePlan
from dpngram.runtime.pool import Pool
from dpngram.runtime.progress import StageProgress
from dpngram.runtime.tasks import Task
from dpngram.runtime.workers import Worker
from dpngram.storage.context import RunContext, delete_entries

GPU_SLOTS = 8  # tasks: one searches while the others read and prune, which can take several times as long
MIN_GPU_TASK_INTERVAL = (
    0.1  # seconds between tasks over all GPUs; smaller tasks would only load the scheduler
)
# These are indexed by whether the worker has a GPU.
INITIAL_CELL_RATE = {False: 3e9, True: 2e11}  # cells a second, until the worker's own rate is measured
MAX_TASK_CELLS = {False: 2e11, True: 8e12}
MAX_FOLD_MATCHES = 2**25  # in the checkpoints of one merge, which bounds its memory


@dataclass
class MatchCounters:
    """The progress counters of the match stage, for `status` and run.json."""

    tiles: int = 0
    tiles_done: int = 0
    tiles_reused: int = 0
    cells: int = 0
    cells_computed: int = 0
    device: str = "cpu"


class MatchScheduler:
    """The task source of the match stage. Task size falls with the pending work, so workers finish together."""

    def __init__(
        self,
        pool: Pool,
        context: RunContext,
        plan: TilePlan,
        stored: list[CheckpointInfo],
        progress: StageProgress,
        counters: MatchCounters,
    ) -> None:
        self.pool, self.context, self.plan, self.progress, self.counters = (
            pool,
            context,
            plan,
            progress,
            counters,
        )
        self.rates: dict[str, float] = {}
        self.max_cells: dict[str, float] = defaultdict(lambda: float("inf"))  # by worker's memory
        self.levels: dict[int, list[str]] = defaultdict(list)
        self.tiles: Counter[str] = Counter()  # in each checkpoint that this job wrote
        self.obsolete_names: list[str] = []  # merged into others, and not yet deleted
        self.match_counts: dict[str, int] = {}
        self.full_names: list[str] = []  # too large to merge further
        for checkpoint in {checkpoint.name: checkpoint for checkpoint in stored}.values():
            self._add_checkpoint(checkpoint)

    def list_checkpoints(self) -> list[str]:
        return sorted(chain(self.full_names, *self.levels.values()))

    def has_pending_tasks(self) -> bool:
        return bool(self.plan.stack or self.obsolete_names)

    def take_task(self, worker: Worker, running_count: int) -> Task | None:
        pool = self.pool
        is_gpu = worker in pool.gpu_workers
        if running_count >= (GPU_SLOTS if is_gpu else worker.thread_count):
            return None
        if (not is_gpu or len(pool.gpu_workers) == len(pool.workers)) and (
            task := self._take_maintenance_task()
        ):
            return task
        if not self.plan.stack or not (is_gpu or worker in pool.search_workers):
            return None
        rate = self.rates.get(worker.address, INITIAL_CELL_RATE[is_gpu])
        cells_left, gpu_count = self.plan.cells_left, len(pool.gpu_workers)
        balanced_cells = (
            max(cells_left / gpu_count / GPU_SLOTS, rate * gpu_count * MIN_GPU_TASK_INTERVAL)
            if is_gpu
            else cells_left / pool.thread_count / 3
        )
        max_cells = min(
            rate * self.context.settings.job.max_task_duration,
            self.max_cells[worker.address],
            MAX_TASK_CELLS[is_gpu],
        )
        rectangle = self.plan.take_rectangle(min(balanced_cells, max_cells))
        return Task("match", run_task, (self.context, rectangle, is_gpu), rectangle)

    def on_task_done(self, task: Task, result: Any, worker: Worker) -> None:
        if task.stage == "match":
            (checkpoint, seconds), cells = result, self.plan.count_cells(task.tag)
            self._add_checkpoint(checkpoint)
            self.tiles[checkpoint.name] = task.tag.tile_count
            self.rates[worker.address] = cells / max(seconds, 1e-3)
            self.max_cells[worker.address] *= 1.02  # a memory shortage may be temporary
            self.progress.done += cells
            self.counters.cells_computed += cells
            self.counters.tiles_done += task.tag.tile_count
            self.counters.device = "gpu" if task.arguments[2] else self.counters.device
        elif task.stage == "fold":
            self._add_checkpoint(result)
            self.tiles[result.name] = sum(self.tiles.pop(name, 0) for name in task.arguments[1])
            self.obsolete_names += task.arguments[1]

    def on_task_lost(self, task: Task, worker: Worker, out_of_memory: bool) -> None:
        if task.stage == "match":
            self.plan.push_rectangles([task.tag])
            if out_of_memory:
                self.max_cells[worker.address] = self.plan.count_cells(task.tag) / 2
        else:
            (self.levels[task.tag] if task.stage == "fold" else self.obsolete_names).extend(task.arguments[1])

    def _add_checkpoint(self, checkpoint: CheckpointInfo) -> None:
        self.match_counts[checkpoint.name] = checkpoint.match_count
        is_full = checkpoint.match_count > MAX_FOLD_MATCHES // 2
        (self.full_names if is_full else self.levels[checkpoint.level]).append(checkpoint.name)

    def _take_maintenance_task(self) -> Task | None:
        if self.obsolete_names:
            names, self.obsolete_names = self.obsolete_names, []
            return Task("discard", delete_entries, (self.context, names), None)
        fan_in = self.context.settings.job.merge_fan_in
        for level, names in self.levels.items():
            totals = accumulate(self.match_counts[name] for name in names[:fan_in])
            count = sum(total <= MAX_FOLD_MATCHES for total in totals)
            is_complete = count == fan_in or count < len(names)
            # Merging more tiles than remain to be searched would only delay the final merge.
            if is_complete and sum(self.tiles[name] for name in names[:count]) < self.plan.tiles_left:
                self.levels[level] = names[count:]
                return Task("fold", merge_checkpoints, (self.context, names[:count], level + 1), level)
        return None
