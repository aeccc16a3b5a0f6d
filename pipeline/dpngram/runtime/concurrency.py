"""Runs several sequences of stages at once on one cluster."""

import contextvars
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

from dpngram.runtime.pool import Pool
from dpngram.runtime.progress import Progress

MAX_THREAD_COUNT = 32


def map_concurrently[Item, Result](
    pool: Pool, stage: str, function: Callable[[Pool, Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Return `function(child_pool, item)` for each of `items`. Each call runs in a thread, with a pool of its own."""
    is_aborted = threading.Event()

    def check_abort() -> None:
        if is_aborted.is_set():
            raise CancelledError

    def process_item(index: int) -> Result:
        child = Pool(pool.client, pool.device, pool.settings, Progress(False), priority=pool.priority)
        child.first_worker_index, child.heartbeat = index, check_abort
        child.wait_for_workers()
        return function(child, items[index])

    executor = ThreadPoolExecutor(min(pool.thread_count, MAX_THREAD_COUNT))
    try:
        # The context holds the Dask span.
        futures = [
            executor.submit(contextvars.copy_context().run, process_item, i) for i in range(len(items))
        ]
        with pool.progress.track_stage(stage, len(items)) as progress:
            while progress.done < len(items):
                done, _ = wait(futures, 0.1, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                progress.done = len(done)
                pool.progress.refresh()
        return [future.result() for future in futures]
    finally:
        is_aborted.set()
        executor.shutdown(cancel_futures=True)
