"""Forks the command line's local workers from one process, which imports the libraries for all of them.

A process has a single fork server, so `discover` in a user's program leaves it alone and spawns its workers.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Dask's defaults for a worker. They have no effect once the libraries are loaded.
WORKER_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
MAX_DIRECTORY_BYTES = 70  # so that the server's socket is within the limit on the path of a Unix socket

_is_allowed = False


@contextmanager
def allow_fork_server() -> Iterator[None]:
    """Let `start_fork_server` run on Linux. On exit, wait for the server, so that `time` counts the workers."""
    global _is_allowed
    _is_allowed = sys.platform == "linux"  # the system libraries of macOS do not survive a fork
    try:
        yield
    finally:
        _is_allowed = False
        if forkserver := sys.modules.get("multiprocessing.forkserver"):
            for process in sys.modules["multiprocessing"].active_children():  # the server would wait for it
                process.kill()
            with suppress(FileNotFoundError):  # the socket was deleted with other temporary files
                forkserver._forkserver._stop()


def start_fork_server(*module_names: str) -> bool:
    """Start the server if it is allowed and not running, and return whether workers may use it.

    It imports `module_names` and the modules of dpngram that this process has imported.
    """
    import tempfile
    from multiprocessing import forkserver, resource_tracker

    if not _is_allowed or len(os.fsencode(tempfile.gettempdir())) > MAX_DIRECTORY_BYTES:
        return False
    imported = [name for name in list(sys.modules) if name.startswith("dpngram.")]
    forkserver.set_forkserver_preload([f"{__package__}.fork_preload", *imported, *module_names])
    os.environ.update(WORKER_ENVIRONMENT | os.environ)
    os.environ["PYTHONSAFEPATH"] = "1"  # or the server would import modules from the working directory
    resource_tracker.ensure_running()  # first, since it may unblock signals
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # only the client acts on Ctrl-C
    try:
        forkserver.ensure_running()
    except OSError:  # the file system of the temporary directory may have no Unix sockets
        return False
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return True
