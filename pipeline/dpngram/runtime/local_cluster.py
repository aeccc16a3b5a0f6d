"""Starts a local cluster that only the calling process can use."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster, Nanny, Security, Status

from dpngram.errors import DpngramError, JobError, format_error
from dpngram.runtime import preload
from dpngram.runtime.dashboard import HTTP_ROUTES_CONFIG, serve_dashboard, stop_http_server
from dpngram.runtime.fork_server import start_fork_server
from dpngram.runtime.tls_errors import clear_tls_errors_on_close

LOOPBACK = "127.0.0.1"
# With Dask's default for this key, glibc maps and faults in every large NumPy temporary again.
MALLOC_TRIM_KEY = "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_"
# The sampling profiler wakes every 10 ms in each process, for pages that the dashboard does not serve.
PROFILER_KEY = "distributed.worker.profile.enabled"
# Where nvidia-ml-py is installed, these diagnostics raise on a host with a broken NVIDIA driver.
NVML_KEY = "distributed.diagnostics.nvml"
START_METHOD_KEY = "distributed.worker.multiprocessing-method"
# At Dask's 20 ms and 500 ms, each nanny and each worker takes over 1% of a core, even when it is idle.
MONITORING_CONFIG = {
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "1s",
}


class _Nanny(Nanny):
    """Raises `JobError` if its process cannot be created, for example at a limit on processes. Dask's deadlocks."""

    async def instantiate(self) -> Status:
        try:
            return await super().instantiate()
        except Exception as error:  # Dask's handler of an `OSError` raises another exception
            raise JobError(format_error(error.__context__ or error)) from error

    async def kill(self, timeout: float = 5, reason: str = "nanny-kill") -> None:
        if not (self.process and self.process.status == Status.starting and self.process.running.is_set()):
            await super().kill(timeout, reason)


@contextmanager
def start_local_cluster(cpu_worker_count: int | None, use_gpus: bool, dashboard: str | None) -> Iterator[Any]:
    """Yield a cluster with `cpu_worker_count` processes (default: one per core) and a dask-cuda worker per GPU.

    Every connection needs the cluster's own TLS key, which reaches the workers through a pipe.
    `dashboard` is HOST:PORT, PORT, None for the default port, or "" for no HTTP server.
    """
    host, _, port = ("8787" if dashboard is None else dashboard).rpartition(":")
    if dashboard and not port.isdigit():
        raise DpngramError(f"the dashboard's address must be HOST:PORT or PORT, not {dashboard!r}")
    clear_tls_errors_on_close()
    use_dask_cuda = use_gpus and find_spec("dask_cuda") is not None
    with ExitStack() as stack:
        # Dask puts its scratch directory on sys.path, and any user can create the default one first.
        parent = dask.config.get("temporary-directory")
        if parent:
            Path(parent).mkdir(parents=True, exist_ok=True)
        scratch = stack.enter_context(TemporaryDirectory("", "dpngram-", parent, ignore_cleanup_errors=True))
        config = {
            MALLOC_TRIM_KEY: None,
            PROFILER_KEY: False,
            "temporary-directory": scratch,
            **MONITORING_CONFIG,
            **HTTP_ROUTES_CONFIG,
        }
        if start_fork_server():
            config[START_METHOD_KEY] = "forkserver"
        stack.enter_context(dask.config.set(config | ({} if use_dask_cuda else {NVML_KEY: False})))
        stack.enter_context(_skip_main_module_in_workers())
        address = f"{host or LOOPBACK}:{port or 0}"  # Dask's default is every interface
        try:
            cluster = stack.enter_context(
                _create_cluster(cpu_worker_count or CPU_COUNT, use_dask_cuda, address)
            )
        except RuntimeError as error:  # which wraps the error of a nanny or of the scheduler
            raise JobError(f"the local cluster failed to start: {error.__cause__ or error}") from error
        cluster.sync(serve_dashboard if port else stop_http_server, cluster.scheduler)
        yield cluster


@contextmanager
def _skip_main_module_in_workers() -> Iterator[None]:
    """Stop spawned processes from importing the parent's script, by making it look like a package's `__main__`.

    Workers need nothing from the script, and one with no `if __name__ == "__main__"` would hang them.
    """
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


def _create_cluster(cpu_worker_count: int, use_dask_cuda: bool, dashboard_address: str) -> Any:
    worker_options = {
        "host": LOOPBACK,
        "protocol": "tls",
        "security": Security.temporary(),
        "memory_limit": 0,  # Dask divides memory evenly, and the reduce briefly needs more than its share
        "silence_logs": logging.CRITICAL,
        "preload": [preload.__name__],
    }
    options = worker_options | {
        "dashboard_address": dashboard_address,
        "scheduler_kwargs": {"dashboard": False},
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Port .* is already in use")  # the link shows the port that it took
        if not use_dask_cuda:
            return LocalCluster(
                n_workers=cpu_worker_count, threads_per_worker=1, worker_class=_Nanny, **options
            )
        from dask_cuda import LocalCUDACluster

        cluster = LocalCUDACluster(**options)
    cpu_options = {"nthreads": 1, "env": {"CUDA_VISIBLE_DEVICES": ""}, "config": {NVML_KEY: False}}
    cpu_worker = {"cls": _Nanny, "options": worker_options | cpu_options}
    cluster.worker_spec |= {f"cpu-{index}": cpu_worker for index in range(cpu_worker_count)}
    cluster.scale(len(cluster.worker_spec))
    return cluster
