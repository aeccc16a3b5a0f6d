"""`discover`: recordings → segments → features → blocks → tiles → matches → terms → transcription."""

import contextvars
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Unpack

from dpngram.discovery.completion import hash_inputs, record_completion, reuse_result
from dpngram.discovery.request import Request, RunArguments, build_request
from dpngram.errors import DpngramError
from dpngram.run import Run
from dpngram.runtime.cluster import connect_pool, is_local_cluster, is_verbose
from dpngram.runtime.fork_server import start_fork_server
from dpngram.runtime.progress import Progress
from dpngram.storage.paths import AnyPath


def discover(audio: AnyPath | Sequence[AnyPath], out: AnyPath, **arguments: Unpack[RunArguments]) -> Run:
    """Find the terms in `audio` (files, directories or lists), and write them to the directory `out`.

    The same call resumes or extends the run. `arguments` are the command's options, with underscores; `--from` is
    `from_run`, and `--set` is `settings`, such as `{"terms.seed": 1}`. An active `Client` is used by default.
    """
    start_time = time.monotonic()
    request = build_request(audio, out, arguments)
    inputs_digest = hash_inputs(request)
    if inputs_digest and (result := reuse_result(request.path, inputs_digest, start_time)):
        run, warnings = result
        with Progress(is_verbose(request.cluster)) as progress:
            for warning in warnings:
                progress.log_warning(warning)
            progress.log_message("Nothing has changed since the last job")
        return run
    run, warnings = _execute_request(request, start_time)
    if inputs_digest:
        record_completion(request, run, inputs_digest, warnings)
    return run


def submit(
    audio: AnyPath | Sequence[AnyPath], out: AnyPath, **arguments: Unpack[RunArguments]
) -> "Future[Run]":
    """Validate the arguments, start `discover` in a thread, and return its future. Cancelling that stops the job."""
    start_time, future = time.monotonic(), Future[Run]()
    arguments.setdefault("quiet", not arguments.get("progress"))
    request = build_request(audio, out, arguments)
    if is_local_cluster(request.cluster):
        raise DpngramError("submit needs a cluster: create a Dask Client, or pass client or scheduler")

    def execute() -> None:
        try:
            run, _ = _execute_request(request, start_time, future.cancelled)
        except BaseException as error:
            if future.set_running_or_notify_cancel():
                future.set_exception(error)
        else:
            if future.set_running_or_notify_cancel():
                future.set_result(run)

    context = contextvars.copy_context()  # which has the current client and the enclosing span
    threading.Thread(target=context.run, args=[execute], name=f"dpngram {request.path}").start()
    return future


def _execute_request(
    request: Request, start_time: float, is_cancelled: Callable[[], bool] = bool
) -> tuple[Run, list[str]]:
    """Run the job, and return its result and the warnings that it logged."""
    if is_local_cluster(request.cluster):
        start_fork_server("dpngram.discovery.driver")  # now, so that it imports while this process does
    from dpngram.discovery.driver import Job
    from dpngram.discovery.precompilation import precompile_kernels

    settings = request.options.settings.job
    with precompile_kernels(request), connect_pool(request.cluster, settings, request.path) as pool:
        return Job(pool, request, start_time, is_cancelled).execute(), pool.progress.warnings
