"""SIGINT and SIGTERM in the command-line process.

The first signal raises `KeyboardInterrupt`, so that temporary files are removed and the job's status is written.
A library may swallow that exception, convert it or hang in its cleanup. So from then on stderr is discarded, and
the process exits with 128 + the signal number when the stack has unwound, on a second signal or after a timeout.
"""

import gc
import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

CLEANUP_TIMEOUT = 3  # seconds
RESET_TERMINAL_LINE = b"\r\x1b[2K\x1b[?25h"  # erases a progress bar, and shows the cursor that it hid


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """Handle SIGINT and SIGTERM until the process exits, unless its parent set them to be ignored."""
    exit_status, can_unwind = 0, True

    def handle_signal(signal_number: int, _: object) -> None:
        nonlocal exit_status
        if exit_status:
            _exit_immediately(exit_status)
        exit_status = 128 + signal_number
        with suppress(OSError):
            os.write(2, RESET_TERMINAL_LINE * os.isatty(2) + b"Interrupted.\n")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        if not can_unwind:
            _exit_immediately(exit_status)
        threading.Timer(CLEANUP_TIMEOUT, _exit_immediately, [exit_status]).start()
        raise KeyboardInterrupt

    # The resource tracker inherits this. It frees the semaphores that an immediate exit leaves, and would warn.
    sys.warnoptions.append("ignore:resource_tracker")
    try:
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(signal_number) != signal.SIG_IGN:
                signal.signal(signal_number, handle_signal)
        yield
    finally:
        can_unwind = False
        if exit_status:
            _exit_immediately(exit_status)


def _exit_immediately(exit_status: int) -> NoReturn:
    """Kill the local workers, remove temporary directories and exit. Store writes are atomic or checksummed."""
    try:
        if multiprocessing := sys.modules.get("multiprocessing"):
            for process in multiprocessing.active_children():
                with suppress(OSError, ValueError, AttributeError):  # Dask's threads close them concurrently
                    process.kill()
        if util := sys.modules.get("multiprocessing.util"):  # its directory has the fork server's socket
            shutil.rmtree(util.get_temp_dir(), ignore_errors=True)
        if tempfile := sys.modules.get("tempfile"):
            for instance in gc.get_referrers(tempfile.TemporaryDirectory):
                if type(instance) is tempfile.TemporaryDirectory:
                    instance.cleanup()
    finally:
        os._exit(exit_status)
