"""One cluster and one finished run, shared by every test that needs no others."""

import gc
import os
import shutil
from pathlib import Path

import pytest

import dpngram
from support.runs import SMALL_BLOCKS

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["DPNGRAM_FEATURES"] = "mfcc"  # the default encoder needs a network

SAMPLE = Path(dpngram.__file__).with_name("sample")
# The cluster lasts for the whole session, and these periodic callbacks would run during every test.
WITHOUT_MONITORING = {
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "1s",
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.profile.enabled": False,
}


def pytest_collection_finish():
    gc.freeze()  # so that no garbage collection traverses the imported libraries again


@pytest.fixture(scope="session")
def cluster_options():
    """Keyword arguments for any function that runs on Dask. The workers are threads, which start quickly."""
    import dask
    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": 0,
        "scheduler_kwargs": {"dashboard": False},
    }
    with dask.config.set(WITHOUT_MONITORING):
        local = LocalCluster(processes=False, protocol="tcp", dashboard_address="127.0.0.1:0", **options)
    with local, Client(local, set_as_default=False) as client:
        yield {"client": client, "device": "cpu", "progress": False}


@pytest.fixture(scope="session")
def sample_directory():
    """The directory of the bundled recordings. Read-only."""
    return SAMPLE


@pytest.fixture(scope="session")
def finished_run(cluster_options, tmp_path_factory):
    """The `Run` of the sample, in several blocks. Read-only."""
    return dpngram.discover(
        SAMPLE, tmp_path_factory.mktemp("finished") / "run", settings=SMALL_BLOCKS, **cluster_options
    )


@pytest.fixture
def short_trials(monkeypatch):
    """Shortens those trials of `estimate` that only measure the CPU's speed."""
    from dpngram.planning import trials

    monkeypatch.setitem(trials.SEARCHED_CELLS, False, 1e6)
    monkeypatch.setattr(trials, "run_reference_load", lambda: sum(range(10_000)))


@pytest.fixture
def run_copy_path(finished_run, tmp_path):
    """The path of a modifiable copy of `finished_run`."""
    return Path(shutil.copytree(finished_run.path, tmp_path / "run"))
