"""`review`: serves a run's workbench, and afterwards brings the run's output files up to date with its labels."""

import sys
import time
from contextlib import suppress
from typing import Self

from dpngram.discovery.output_files import TERMS_FILE, update_outputs
from dpngram.review_server.http_server import ReviewServer
from dpngram.review_server.launching import has_display, open_browser
from dpngram.review_server.workbench import Workbench
from dpngram.run import Run
from dpngram.storage.paths import AnyPath, get_filesystem, join_path


class Review:
    """A running workbench. `url` is its address, with its token. As a context manager, it stops on exit."""

    def __init__(self, run: Run, port: int | None, browser: bool) -> None:
        self._run, workbench = run, Workbench(run)
        self._initial_edit_count = len(workbench.session.labels.edits)
        self._server = ReviewServer(workbench, port)
        self.url = self._server.url
        print(self.url, flush=True)
        self._redirect = open_browser(self.url) if browser and has_display() else None

    def stop(self) -> None:
        """Stop the server. If the output files lack any labels, write them again."""
        if self._redirect:
            self._redirect.delete()
        self._server.stop()
        labels = (run := Run.open(self._run)).open_labels()
        # The second condition holds after a server was killed.
        if len(labels.edits) != self._initial_edit_count or labels.latest_time > _get_output_time(run):
            update_outputs(run)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def review(run: AnyPath | Run, *, port: int | None = None, browser: bool = True, wait: bool = True) -> Review:
    """Serve the workbench of `run` on 127.0.0.1, print its address and, with `browser`, open it.

    `port` defaults to 8765, or to any free port if that is in use. With `wait`, serve until Ctrl-C. Otherwise return
    at once, and serve until `stop()` is called on the result.
    """
    server = Review(Run.open(run), port, browser)
    if wait:
        print("Each change is saved in the run as you make it. Press Ctrl-C to stop.", file=sys.stderr)
        with server, suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)
    return server


def _get_output_time(run: Run) -> float:
    """Return when terms.csv was written, in microseconds since 1970, or 0 if it is missing."""
    filesystem, path = get_filesystem(run.path), join_path(run.path, TERMS_FILE)
    return 1e6 * filesystem.modified(path).timestamp() if filesystem.isfile(path) else 0
