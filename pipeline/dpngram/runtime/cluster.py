"""Starts a local Dask cluster, or connects to the user's."""

import logging
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from dpngram.errors import DpngramError
from dpngram.runtime.workers import get_gpu_unavailable_reason
from dpngram.settings.job import JobSettings
from dpngram.storage.paths import AnyPath, resolve_path, wait_for_path

if TYPE_CHECKING:  # Dask is slow to import, and validating options does not need it
    from distributed import Client

    from dpngram.runtime.pool import Pool

# These log tracebacks of errors that the pool handles. Dask sets the level of each separately.
DASK_LOGGERS = ("distributed", "distributed.client")

CLUSTER_KEYS = ("client", "scheduler", "scheduler_file", "workers")  # each selects a cluster

Device = Literal["auto", "cpu", "gpu"]


class ClusterOptions(TypedDict, total=False):
    """Selects the cluster. The default is Dask's active client, or else a local cluster for the call."""

    client: (
        "Client | Literal[False] | None"  # owned by the caller, and left open; False ignores an active one
    )
    scheduler: str | None  # an address
    scheduler_file: AnyPath | None
    device: Device | None
    workers: int | None  # CPU workers in a local cluster; by default, one per core
    dashboard: str | None  # a local cluster's dashboard address, as HOST:PORT or PORT; "" disables it
    priority: int | None  # of the tasks, against others on the cluster; higher runs first
    quiet: bool  # writes only warnings to stderr
    progress: bool  # the opposite of `quiet`


@contextmanager
def connect_pool(
    options: ClusterOptions, settings: JobSettings | None = None, run_path: str = ""
) -> Iterator["Pool"]:
    """Yield a task pool on the cluster that `options` selects. A local cluster is closed on exit.

    The tasks belong to a span that is named after `run_path`.
    """
    from distributed import Client

    from dpngram.runtime.local_cluster import start_local_cluster
    from dpngram.runtime.pool import Pool
    from dpngram.runtime.progress import Progress

    settings = settings or JobSettings()
    check_cluster_options(options)
    with ExitStack() as stack:
        progress = stack.enter_context(Progress(is_verbose(options)))
        device = options.get("device") or "auto"
        if not (client := _find_client(options)):
            for logger in map(logging.getLogger, DASK_LOGGERS):
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
            if options.get("scheduler") or options.get("scheduler_file"):
                client = stack.enter_context(_connect_client(options, settings.wait))
            else:
                use_gpus = device != "cpu" and not get_gpu_unavailable_reason()
                manager = start_local_cluster(options.get("workers"), use_gpus, options.get("dashboard"))
                with ThreadPoolExecutor(1, initializer=_block_sigint) as executor:
                    cluster = executor.submit(stack.enter_context, manager).result()
                client = stack.enter_context(Client(cluster, set_as_default=False))
                client.wait_for_workers(len(cluster.worker_spec), max(settings.wait, 120))
        if options.get("dashboard") != "":
            progress.log_message(f"Dashboard: {client.dashboard_link}")
        span = f"dpngram {PurePath(run_path).name}".strip()
        yield stack.enter_context(
            Pool(client, device, settings, progress, span, options.get("priority") or 0)
        )


def is_verbose(options: ClusterOptions) -> bool:
    return options.get("progress") is not False and not options.get("quiet")


def is_local_cluster(options: ClusterOptions) -> bool:
    """Return whether `connect_pool` would start a local cluster for `options`."""
    return not (options.get("scheduler") or options.get("scheduler_file") or _find_client(options))


def _find_client(options: ClusterOptions) -> "Client | None":
    """Return the given client, or Dask's active one if no option selects a cluster."""
    if any(options.get(key) is not None for key in CLUSTER_KEYS):
        return options.get("client") or None
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # there is no active client
            client: Client = distributed.Client.current()
            return None if client.asynchronous else client
    return None


def check_cluster_options(options: ClusterOptions, declared_type: Any = ClusterOptions) -> None:
    """Raise an error if `options`, a `declared_type`, is invalid. Callers run this before they write anything."""
    if unknown_keys := options.keys() - declared_type.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown_keys)!r}")
    specified_keys = [
        key for key in CLUSTER_KEYS if options.get(key) is not None and options.get(key) is not False
    ]
    if not isinstance(priority := options.get("priority") or 0, int):
        raise DpngramError(f"priority must be a whole number, not {priority!r}")
    if len(specified_keys) > 1:
        raise DpngramError(f"specify either {specified_keys[0]} or {specified_keys[1]}, not both")
    if (workers := options.get("workers")) is not None and workers < 1:
        raise DpngramError(f"workers must be at least 1, not {workers}")
    if (device := options.get("device") or "auto") not in ("auto", "cpu", "gpu"):
        raise DpngramError(f"device must be auto, cpu or gpu, not {device!r}")
    if device == "gpu" and is_local_cluster(options) and (reason := get_gpu_unavailable_reason()):
        raise DpngramError(f"no usable GPU: {reason}")


def _block_sigint() -> None:
    """Block SIGINT in this thread, and so in the threads and worker processes that descend from it.

    A terminal sends Ctrl-C to the whole process group. Only the client may act on it: a worker would print a
    traceback, and its nanny would restart it.
    """
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _connect_client(options: ClusterOptions, timeout: float) -> "Client":
    from distributed import Client

    address, scheduler_file = options.get("scheduler"), options.get("scheduler_file")
    if scheduler_file and not wait_for_path(resolve_path(scheduler_file), timeout):  # Dask has no timeout
        raise DpngramError(f"the scheduler file {scheduler_file} did not appear within {timeout:g} s")
    try:
        return Client(
            address,
            scheduler_file=scheduler_file and str(scheduler_file),
            timeout=max(timeout, 1),
            set_as_default=False,
        )
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise DpngramError(f"cannot reach the scheduler {address or scheduler_file}: {error}") from error
