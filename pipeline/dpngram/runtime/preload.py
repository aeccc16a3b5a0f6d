"""The preload module of local workers. dpngram owns those processes, so it may change their global state."""

from typing import Any

from dpngram.runtime.garbage_collector import defer_garbage_collection
from dpngram.runtime.streams import guard_standard_streams
from dpngram.runtime.tls_errors import clear_tls_errors_on_close


def dask_setup(worker: Any) -> None:
    guard_standard_streams()
    clear_tls_errors_on_close()
    worker.http_server.stop()  # Dask opens this unauthenticated port on every worker, with no option not to
    defer_garbage_collection()
