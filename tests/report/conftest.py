"""One browser of each kind for all tests of the page, and the two forms of the page."""

import shutil
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

import dpngram
from support.browsers import PROGRAMS, find_programs, launch_browser


@pytest.fixture(scope="session")
def get_browser(tmp_path_factory):
    """Return a function that returns the browser with a name, which it launches on the first call."""
    with ExitStack() as stack:

        @cache
        def launch(name):
            if not find_programs(name):
                pytest.skip(f"{name} or its WebDriver program is not on PATH")
            page = launch_browser(name, tmp_path_factory.mktemp("downloads"))
            stack.callback(page.driver.quit)
            return page

        yield launch


@pytest.fixture(params=PROGRAMS)
def browser_name(request):
    return request.param


@pytest.fixture
def page(get_browser, browser_name):
    """Yield the browser, and fail on script errors and violations of the content security policy."""
    yield (browser := get_browser(browser_name))
    errors = browser.evaluate("localStorage.clear(); return window.errors")
    browser.driver.get("about:blank")
    assert not errors


@pytest.fixture
def run(finished_run, tmp_path):
    """A modifiable copy of `finished_run`, without its output files."""
    shutil.copytree(Path(finished_run.path, "store.zarr"), tmp_path / "run/store.zarr")
    shutil.copy(Path(finished_run.path, "run.json"), tmp_path / "run")
    return dpngram.Run.open(tmp_path / "run")


@pytest.fixture
def start_workbench():
    """Return a function that serves a run, and returns the `ReviewServer`."""
    from dpngram.review_server.http_server import ReviewServer
    from dpngram.review_server.workbench import Workbench

    servers = []
    yield lambda run, port=0: servers.append(ReviewServer(Workbench(run), port)) or servers[-1]
    for server in servers:
        server.stop()
