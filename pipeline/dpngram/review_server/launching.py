"""Opens the workbench in the user's browser without putting the token on a command line, which any user can read."""

import html
import os
import sys
import tempfile
import threading
import webbrowser
from pathlib import Path

REDIRECT_LIFETIME = 120  # seconds for the browser to start and read the file


def has_display() -> bool:
    """Return False where `webbrowser` would start a text browser, which cannot run the page."""
    return sys.platform in ("darwin", "win32") or any(
        map(os.environ.get, ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER"])
    )


class RedirectFile:
    """An HTML file that redirects to `url`. Only its owner can read it, and it is deleted after `REDIRECT_LIFETIME`."""

    def __init__(self, url: str) -> None:
        # A browser in a Snap package can read neither /tmp nor hidden files.
        directory = home if os.access(home := Path.home(), os.W_OK) else None
        descriptor, path = tempfile.mkstemp(".html", "dpngram-review-", directory)
        with os.fdopen(descriptor, "w", encoding="utf-8") as stream:
            stream.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(url)}">\n')
        self.path, self._timer = Path(path), threading.Timer(REDIRECT_LIFETIME, self.delete)
        self._timer.daemon = True
        self._timer.start()

    def delete(self) -> None:
        self._timer.cancel()
        self.path.unlink(missing_ok=True)


def open_browser(url: str) -> RedirectFile:
    redirect = RedirectFile(url)
    # `webbrowser.open` waits for some browsers to exit.
    threading.Thread(target=webbrowser.open, args=[redirect.path.as_uri()], daemon=True).start()
    return redirect
