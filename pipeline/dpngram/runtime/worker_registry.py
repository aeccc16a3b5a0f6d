"""Tracks which workers of a cluster can currently accept tasks."""

import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client

from dpngram.errors import JobError
from dpngram.runtime.workers import Worker, probe_workers, select_gpu_workers

INITIAL_BACKOFF, MAX_BACKOFF = 0.25, 8  # seconds
MAX_SCHEDULER_TIMEOUT = 256  # seconds


class WorkerRegistry:
    def __init__(self, client: Client, device: str) -> None:
        self.client, self.device = client, device
        self.required_paths: list[str] = []  # that every worker must be able to read
        self.workers_by_address: dict[str, Worker] = {}
        self.workers: list[Worker] = []
        self.gpu_workers: list[Worker] = []
        self.token = uuid.uuid4().hex  # in the key of each of this job's tasks
        self.shared_addresses: set[str] = set()  # of the workers that have tasks of other jobs
        self.last_refresh_time = 0.0
        self._failure_counts: Counter[Worker] = Counter()
        self._backoff_deadlines: dict[Worker, float] = {}

    def refresh_workers(self) -> str:
        """Update the worker lists from the scheduler. Return the errors of unusable new workers, or ""."""
        states = self.call_scheduler(self._query_scheduler, "identity", n_workers=-1)["workers"]
        self.shared_addresses = {
            address
            for address, keys in self.call_scheduler(self._query_scheduler, "processing").items()
            if any(self.token not in str(key) for key in keys)
        }
        new_addresses = [address for address in states if address not in self.workers_by_address]
        new_workers = (
            self.call_scheduler(
                probe_workers, self.client.run, new_addresses, self.required_paths, self.device
            )
            if new_addresses
            else []
        )
        self.workers_by_address = {
            worker.address: worker
            for worker in (*self.workers_by_address.values(), *new_workers)
            if worker.address in states
        }
        self.workers = [
            worker
            for worker in self.workers_by_address.values()
            if not worker.error and not _is_stalled(states[worker.address])
        ]
        self.gpu_workers, self.last_refresh_time = select_gpu_workers(self.workers), time.monotonic()
        return "; ".join(f"worker {worker.address} {worker.error}" for worker in new_workers if worker.error)

    def _query_scheduler(self, handler: str, **arguments: Any) -> dict[str, Any]:
        """Return the response of the scheduler's `handler`.

        The timeout starts at 1 s and doubles, since Dask would retry a dead scheduler for its own full timeout.
        """
        request, timeout = getattr(self.client.scheduler, handler), 1
        while self.client.status == "running" and timeout < MAX_SCHEDULER_TIMEOUT:
            with suppress(TimeoutError):
                return dict(self.client.sync(request, callback_timeout=timeout, **arguments))
            timeout *= 2
        raise ConnectionError("no response")

    def record_outcome(self, worker: Worker, failed: bool) -> None:
        """Record a task's outcome. Failures back `worker` off exponentially, so that others get the retry."""
        self._failure_counts[worker] = self._failure_counts[worker] + 1 if failed else 0
        if failed:
            backoff = INITIAL_BACKOFF * 2 ** min(self._failure_counts[worker] - 1, 16)
            self._backoff_deadlines[worker] = time.monotonic() + min(backoff, MAX_BACKOFF)

    def is_in_backoff(self, worker: Worker) -> bool:
        return self._backoff_deadlines.get(worker, 0) > time.monotonic()

    def call_scheduler[Result](
        self, request: Callable[..., Result], *arguments: Any, **keywords: Any
    ) -> Result:
        """Return `request(*arguments, **keywords)`. Raise `JobError` if the scheduler connection is lost."""
        if self.client.status != "running" or not self.client.scheduler:
            raise JobError("lost the scheduler; run the same command to resume")
        try:
            return request(*arguments, **keywords)
        except (OSError, CancelledError) as error:
            raise JobError(f"lost the scheduler ({error}); run the same command to resume") from error


def _is_stalled(state: dict[str, Any]) -> bool:
    """Return whether a worker is idle and paused. Dask pauses one that is low on memory; it starts no new task."""
    tasks = state["metrics"].get("task_counts", {})
    return bool(state["status"] != "running" and not (tasks.get("executing") or tasks.get("long-running")))
