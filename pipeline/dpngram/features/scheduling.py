"""Running a feature source's tasks on GPU or CPU workers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from distributed import secede

from dpngram.features.sources.protocol import FeatureSource
from dpngram.runtime.pool import Pool, TaskQueue, split_into_batches
from dpngram.runtime.tasks import Task
from dpngram.runtime.workers import Worker

GPU_SLOTS = 6  # concurrent tasks on a GPU worker, most of whose time is spent on the host


class SourceTaskQueue(TaskQueue):
    """A task queue that sets `use_gpu` in each task's source if the assigned worker has a GPU."""

    def take_task(self, worker: Worker, running_count: int) -> Task | None:
        use_gpu = self.gpu and worker in self.pool.gpu_workers
        if task := super().take_task(worker, running_count // GPU_SLOTS if use_gpu else running_count):
            function, source, batch = task.arguments
            task.arguments = function, replace(source, use_gpu=use_gpu), batch
        return task


def create_source_task(
    stage: str, function: Callable[[Any, Any], None], source: FeatureSource, batch: Any, tag: int
) -> Task:
    """Return a task of a `SourceTaskQueue`, which calls `function(source, batch)`."""
    return Task(stage, _call_source, (function, source, batch), tag)


def _call_source(function: Callable[[Any, Any], None], source: FeatureSource, batch: Any) -> None:
    if source.use_gpu:
        secede()  # frees the worker's one thread for its other slots
    function(source, batch)


def map_source(
    pool: Pool,
    stage: str,
    function: Callable[[Any, Any], None],
    source: FeatureSource,
    items: Any,
    max_batch_size: int,
    gpu: bool,
) -> None:
    """Call `function(source, batch)` for batches of `items`, on the GPU workers if `gpu` and there are any."""
    batches = split_into_batches(items, pool, max_batch_size)
    tasks = [create_source_task(stage, function, source, batch, index) for index, batch in enumerate(batches)]
    with pool.progress.track_stage(stage, len(tasks)) as progress:
        pool.run_tasks(SourceTaskQueue(pool, tasks, gpu, progress))
