import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from threading import Event
from types import SimpleNamespace

import psutil
import pytest
from distributed import Client, LocalCluster

import dpngram
from dpngram.discovery import driver
from dpngram.runtime import cluster
from dpngram.runtime.local_cluster import start_local_cluster
from dpngram.runtime.workers import Worker, get_gpu_unavailable_reason, is_started_for_gpu, select_gpu_workers
from support.browsers import find_programs, launch_browser
from support.processes import wait_until
from support.runs import SMALL_BLOCKS, read_terms_csv

READ_COLUMN_SCRIPT = """return (window.Bokeh?.documents ?? []).flatMap(page => [...page.all_models])
    .flatMap(model => model.type == "ColumnDataSource" ? [...model.get_column(arguments[0]) ?? []] : [])"""


def make_worker(address, gpu, is_gpu_dedicated=False):
    return Worker(address, 1, gpu, "", is_gpu_dedicated, "")


def test_dedicated_gpu_workers_take_precedence_over_cpu_workers():
    workers = [
        make_worker("a", "host:0"),
        make_worker("b", "host:0", True),
        make_worker("c", "host:1", True),
        make_worker("d", ""),
    ]
    assert [worker.address for worker in select_gpu_workers(workers)] == ["b", "c"]


def test_without_dask_cuda_one_worker_takes_each_gpu():
    workers = [
        make_worker("a", "one:0"),
        make_worker("b", "one:0"),
        make_worker("c", "two:0"),
        make_worker("d", ""),
    ]
    assert {worker.address for worker in select_gpu_workers(workers)} == {"a", "c"}


@pytest.mark.parametrize(
    ("preload_name", "resources", "expected"),
    [("other", {}, False), ("dask_cuda.initialize", {}, True), ("other", {"GPU": 1}, True)],
)
def test_importing_dask_cuda_does_not_make_a_gpu_worker(monkeypatch, preload_name, resources, expected):
    monkeypatch.setitem(sys.modules, "dask_cuda.initialize", SimpleNamespace())
    preloads, state = [SimpleNamespace(name=preload_name)], SimpleNamespace(total_resources=resources)
    assert is_started_for_gpu(SimpleNamespace(preloads=preloads, state=state)) is expected


def test_a_local_gpu_cluster_has_cpu_workers_that_see_no_gpu(monkeypatch):
    def create_cuda_cluster(**options):
        return LocalCluster(n_workers=1, threads_per_worker=1, env={"CUDA_VISIBLE_DEVICES": "0"}, **options)

    fake_dask_cuda = SimpleNamespace(
        LocalCUDACluster=create_cuda_cluster, __spec__=ModuleSpec("dask_cuda", None)
    )
    monkeypatch.setitem(sys.modules, "dask_cuda", fake_dask_cuda)
    monkeypatch.setattr(cluster, "get_gpu_unavailable_reason", lambda: "")
    with cluster.connect_pool({"workers": 1, "dashboard": "", "progress": False}) as pool:
        visible_devices = pool.client.run(lambda: __import__("os").environ["CUDA_VISIBLE_DEVICES"])
    assert sorted(visible_devices.values()) == ["", "0"]
    assert all(address.startswith("tls://127.0.0.1:") for address in visible_devices)


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "from dpngram.runtime.cluster import connect_pool\n"
        "with connect_pool({'workers': 1, 'dashboard': '', 'device': 'cpu'}) as pool:\n"
        "    print(pool.call('add', sum, [1, 2]))\n"
    )
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], timeout=120, text=True) == "3\n"


@pytest.mark.skipif(
    bool(get_gpu_unavailable_reason()) or not find_spec("dask_cuda"), reason="needs a GPU and dask-cuda"
)
def test_a_real_gpu_cluster_uses_tls_and_only_its_dask_cuda_workers_search():
    with cluster.connect_pool({"workers": 1, "device": "gpu", "dashboard": "", "progress": False}) as pool:
        pool.registry.refresh_workers()
        ports = pool.client.run(
            lambda: {
                item.laddr.port for item in psutil.Process().net_connections() if item.status == "LISTEN"
            }
        )
        assert {worker.is_gpu_dedicated for worker in pool.gpu_workers} == {True}
        assert len(pool.workers) == len(pool.gpu_workers) + 1
    assert all(address == f"tls://127.0.0.1:{port}" for address in ports for port in ports[address])


@pytest.mark.skipif(bool(get_gpu_unavailable_reason()), reason=f"needs a GPU: {get_gpu_unavailable_reason()}")
def test_a_run_on_the_gpu_has_the_terms_of_a_run_on_cpus(sample_directory, finished_run, tmp_path):
    run = dpngram.discover(sample_directory, tmp_path / "run", settings=SMALL_BLOCKS, device="gpu", workers=2)
    assert (run.summary["device"], read_terms_csv(run)) == ("gpu", read_terms_csv(finished_run))


@pytest.mark.skipif(not find_programs("chromium"), reason="Chromium or its WebDriver program is not on PATH")
def test_the_dashboard_shows_stages_and_metrics_during_a_run(sample_directory, tmp_path, monkeypatch):
    search_finished, dashboard_checked, finalize_run = Event(), Event(), driver.Job.finalize_run
    monkeypatch.setattr(
        driver.Job,
        "finalize_run",
        lambda *job: (search_finished.set(), dashboard_checked.wait(120), finalize_run(*job)),
    )
    page = launch_browser("chromium", tmp_path)
    with (
        page.driver,
        ThreadPoolExecutor() as executor,
        start_local_cluster(1, False, "0") as local,
        Client(local, set_as_default=False) as client,
    ):
        job = executor.submit(
            dpngram.discover,
            sample_directory / "market.opus",
            tmp_path / "run",
            client=client,
            device="cpu",
        )
        try:
            assert search_finished.wait(120)
            page.driver.get(client.dashboard_link)
            wait_until(
                lambda: (
                    {"decode", "features", "match", "cluster"}
                    <= set(page.evaluate(READ_COLUMN_SCRIPT, "name"))
                )
            )
            page.driver.save_screenshot(tmp_path / "dashboard.png")
            page.driver.get(client.dashboard_link.replace("status", "workers"))
            for metric in ("cells a second", "matches found"):
                assert wait_until(lambda metric=metric: page.evaluate(READ_COLUMN_SCRIPT, metric))[-1] > 0
        finally:
            dashboard_checked.set()
        assert job.result().summary["terms"]
