"""Runs a bounded number of concurrent tasks on a Dask cluster whose workers may join and leave.

Each task is created for, and pinned to, a worker with a free thread. So its size can suit that worker, the scheduler
holds only a few tasks per worker, and a lost worker loses only its own tasks, however often that happens.
"""

import itertools
import pickle
import queue
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from typing import Any, Self

from dask.typing import Key
from distributed import Client, Future, KilledWorker, span
from numpy.typing import NDArray

from dpngram.arrays.tables import Table
from dpngram.errors import DpngramError, JobError, format_error, log_traceback
from dpngram.runtime.progress import Progress, StageProgress
from dpngram.runtime.tasks import Task, TaskSource
from dpngram.runtime.worker_registry import WorkerRegistry
from dpngram.runtime.workers import Worker
from dpngram.settings.job import JobSettings

WORKER_POLL_INTERVAL = 0.5  # seconds between refreshes of the worker registry
MAX_ATTEMPTS = 4  # for tasks that raise an exception, which may be transient or specific to a worker
MAX_RETAINED_FUTURES = 2000  # the dashboard's progress bars count only tasks whose futures are retained
MAX_RETAINED_BYTES = 100_000  # a larger result is released, to free worker memory


class Pool:
    def __init__(
        self,
        client: Client,
        device: str,
        settings: JobSettings,
        progress: Progress,
        span_name: str = "dpngram",
        priority: int = 0,
    ) -> None:
        self.client, self.device, self.settings, self.progress = client, device, settings, progress
        self.registry, self.dashboard = WorkerRegistry(client, device), str(client.dashboard_link)
        self.span_name, self.priority = span_name, priority
        self.first_worker_index = 0  # breaks ties, so that concurrent pools start on different workers
        self._exit_stack, self._task_indices = ExitStack(), itertools.count()
        self.heartbeat: Callable[[], None] = lambda: None
        self._running: dict[Key, tuple[Future[Any], Task, Worker]] = {}
        self._finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._retained: deque[tuple[Future[Any], Worker]] = deque(maxlen=MAX_RETAINED_FUTURES)
        self._loss_count = self._failure_count = 0.0  # since the last successful task

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(span(self.span_name))
        return self

    def __exit__(self, *_: object) -> None:
        self._retained.clear()
        self._exit_stack.close()

    @property
    def workers(self) -> list[Worker]:
        return self.registry.workers

    @property
    def gpu_workers(self) -> list[Worker]:
        return self.registry.gpu_workers

    @property
    def search_workers(self) -> list[Worker]:
        """The workers for tasks that would use a GPU."""
        return self.gpu_workers if self.gpu_workers or self.device == "gpu" else self.workers

    @property
    def thread_count(self) -> int:
        return max(1, sum(worker.thread_count for worker in self.workers))

    def wait_for_workers(self, required_paths: Sequence[str] = ()) -> None:
        """Wait for a usable worker. Raise `JobError` if any is incompatible or cannot read `required_paths`."""
        self.registry.required_paths, self.registry.workers_by_address = list(required_paths), {}
        start_time = time.monotonic()
        while True:
            if errors := self.registry.refresh_workers():
                raise JobError(errors)
            if self.search_workers:
                return
            self._check_worker_timeout(start_time)
            time.sleep(0.1)

    def map[Result](
        self,
        stage: str,
        function: Callable[..., Result],
        argument_tuples: Iterable[tuple[Any, ...]],
        gpu: bool = False,
    ) -> list[Result]:
        """Return `function(*arguments)` for each of `argument_tuples`, in order. `gpu` prefers the GPU workers."""
        tasks = [Task(stage, function, arguments, index) for index, arguments in enumerate(argument_tuples)]
        with self.progress.track_stage(stage, len(tasks)) as stage_progress:
            self.run_tasks(source := TaskQueue(self, tasks, gpu, stage_progress))
        return source.results

    def call[Result](
        self, stage: str, function: Callable[..., Result], *arguments: Any, gpu: bool = False
    ) -> Result:
        """Run `function(*arguments)` as one task, and return its result."""
        return self.map(stage, function, [arguments], gpu)[0]

    def run_tasks(self, source: TaskSource) -> None:
        """Submit and retry the tasks of `source` until none is pending or running."""
        last_active_time = time.monotonic()
        try:
            while source.has_pending_tasks() or self._running:
                if time.monotonic() - self.registry.last_refresh_time > WORKER_POLL_INTERVAL:
                    self._refresh_workers()
                    for key in [
                        key for key, (*_, worker) in self._running.items() if worker not in self.workers
                    ]:
                        self._retry_task(source, key, CancelledError())
                self._submit_tasks(source)
                if self._running or any(map(self.registry.is_in_backoff, self.workers)):
                    last_active_time = time.monotonic()
                self._check_worker_timeout(last_active_time)
                self._collect_results(source)
                self.progress.refresh()
                self.heartbeat()
        finally:
            while self._running:
                self._running.popitem()[1][0].release()

    def _refresh_workers(self) -> None:
        if errors := self.registry.refresh_workers():
            self.progress.log_message(f"Excluded: {errors}")
        self._retained = deque(
            (item for item in self._retained if item[1].address in self.registry.workers_by_address),
            MAX_RETAINED_FUTURES,
        )

    def _submit_tasks(self, source: TaskSource) -> None:
        """Submit tasks round-robin, so that a few tasks spread over all workers."""
        running_counts = Counter(worker for *_, worker in self._running.values())
        ready = [worker for worker in self.workers if not self.registry.is_in_backoff(worker)]
        shared = self.registry.shared_addresses
        candidates = deque(ready)
        candidates.rotate(-self.first_worker_index)
        candidates = deque(
            sorted(
                candidates,
                key=lambda worker: (
                    running_counts[worker],
                    worker.address in shared,
                    worker.is_gpu_dedicated,
                ),
            )
        )
        while candidates and source.has_pending_tasks():
            worker = candidates.popleft()
            # Priorities order only the tasks that wait on a worker, so a shared worker also gets a queued task.
            queued_count = worker.thread_count * (worker.address in shared)
            if task := source.take_task(worker, max(running_counts[worker] - queued_count, 0)):
                key = f"{task.stage}-{self.registry.token}", next(self._task_indices)
                future = self.registry.call_scheduler(
                    self.client.submit,
                    task.execute,
                    key=key,
                    workers=[worker.address],
                    priority=self.priority,
                )
                self._running[key] = future, task, worker
                future.add_done_callback(self._finished.put)
                running_counts[worker] += 1
                candidates.append(worker)

    def _collect_results(self, source: TaskSource) -> None:
        try:
            finished = [self._finished.get(timeout=0.1)]
        except queue.Empty:
            return
        finished += [self._finished.get() for _ in range(self._finished.qsize())]
        for key in (future.key for future in finished if future.key in self._running):
            future, task, worker = self._running[key]
            try:
                result = self._get_result(future, worker)
            except DpngramError:
                raise
            except Exception as error:
                self._retry_task(source, key, error)
            else:
                del self._running[key]
                self._loss_count = self._failure_count = 0
                if len(pickle.dumps(result)) <= MAX_RETAINED_BYTES:
                    self._retained.append((future, worker))
                self.registry.record_outcome(worker, failed=False)
                source.on_task_done(task, result, worker)

    def _get_result(self, future: "Future[Any]", worker: Worker) -> Any:
        """Return the result of `future`. Raise `CancelledError` if `worker` is lost, since Dask would wait for it."""
        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError as error:
                if future.status == "error":
                    raise
                self._refresh_workers()
                if worker.address not in self.registry.workers_by_address:
                    raise CancelledError from error

    def _retry_task(self, source: TaskSource, key: Key, error: Exception) -> None:
        """Return a failed task to `source`, or raise `JobError` after too many consecutive failures."""
        weight = 1 / len(self._running)  # so that losing all workers at once counts as only a few failures
        future, task, worker = self._running.pop(key)
        future.release()
        self.registry.record_outcome(worker, failed=True)
        out_of_memory = isinstance(error, MemoryError)
        if out_of_memory or isinstance(error, KilledWorker | CancelledError):
            self._loss_count += weight
            if self._loss_count >= self.settings.max_consecutive_failures:
                reason = "it ran out of memory" if out_of_memory else "its worker was lost"
                raise JobError(
                    f"{task.stage} failed {self.settings.max_consecutive_failures} times in a row, because {reason}"
                )
        else:
            self._failure_count += weight
            if self._failure_count >= MAX_ATTEMPTS:
                cause = f"{format_error(error)}; {log_traceback(error)}"
                raise JobError(f"{task.stage} failed on {worker.address} with {cause}") from error
        source.on_task_lost(task, worker, out_of_memory)

    def _check_worker_timeout(self, start_time: float) -> None:
        if time.monotonic() - start_time > max(self.settings.wait, 2 * WORKER_POLL_INTERVAL):
            requirement = f"with a usable GPU ({self.workers[0].no_gpu_reason})" if self.workers else "ready"
            raise JobError(f"no worker {requirement} within {self.settings.wait:g} s (the setting job.wait)")


class TaskQueue:
    """A `TaskSource` with a fixed list of tasks, whose tags are their indices."""

    def __init__(self, pool: Pool, tasks: list[Task], gpu: bool, stage: StageProgress) -> None:
        self.pool, self.waiting, self.gpu, self.stage = pool, deque(tasks), gpu, stage
        self.results: list[Any] = [None] * len(tasks)

    def has_pending_tasks(self) -> bool:
        return bool(self.waiting)

    def take_task(self, worker: Worker, running_count: int) -> Task | None:
        is_eligible = not self.gpu or worker in self.pool.search_workers
        return self.waiting.popleft() if is_eligible and running_count < worker.thread_count else None

    def on_task_done(self, task: Task, result: Any, worker: Worker) -> None:
        self.results[task.tag] = result
        self.stage.done += 1

    def on_task_lost(self, task: Task, worker: Worker, out_of_memory: bool) -> None:
        self.waiting.append(task)


class InlinePool:
    """Runs tasks in the calling thread, for a command that has no cluster."""

    thread_count = 1

    def map[Result](
        self, stage: str, function: Callable[..., Result], argument_tuples: Iterable[tuple[Any, ...]]
    ) -> list[Result]:
        return list(itertools.starmap(function, argument_tuples))

    def call[Result](self, stage: str, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(*arguments)


def split_into_batches(
    items: Sequence[Any] | NDArray[Any] | Table, pool: Pool | InlinePool, max_batch_size: int = 1000
) -> list[Any]:
    """Split `items` into about `2 * pool.thread_count` batches, or more if one would exceed `max_batch_size`."""
    size = min(max_batch_size, -(-len(items) // (2 * pool.thread_count)) or 1)
    return [items[start : start + size] for start in range(0, len(items), size)]
