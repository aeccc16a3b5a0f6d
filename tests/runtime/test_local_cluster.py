"""A default local cluster is usable only with its own credentials."""

import errno
import stat
from http.client import HTTPConnection
from multiprocessing.process import BaseProcess
from pathlib import Path
from urllib.parse import urlsplit

import dask
import psutil
import pytest
from distributed import Client, Security
from distributed.comm import connect as connect_comm

from dpngram.errors import JobError
from dpngram.runtime.cluster import connect_pool
from dpngram.runtime.dashboard import PAGES, PLOTS


@pytest.fixture(scope="module")
def client():
    with connect_pool({"workers": 1, "device": "cpu", "dashboard": "0", "progress": False}) as pool:
        yield pool.client


def get_http_status(client, path):
    connection = HTTPConnection(urlsplit(client.dashboard_link).netloc, timeout=60)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    finally:
        connection.close()


def get_listening_ports(process):
    return {item.laddr.port for item in process.net_connections() if item.status == psutil.CONN_LISTEN}


def get_worker_process(client):
    (process_id,) = client.run(lambda: __import__("os").getpid()).values()
    return psutil.Process(process_id)


def create_other_credentials(client):
    """Return credentials that trust the cluster's certificate, so that only the server can refuse them."""
    security = Security.temporary()
    security.tls_ca_file = client.security.tls_ca_file
    return security


def test_only_a_client_with_the_credentials_can_submit_a_task(client):
    address = client.scheduler.address
    for other_address, security in [
        (address.replace("tls://", "tcp://"), None),
        (address, create_other_credentials(client)),
    ]:
        with (
            pytest.raises(OSError),
            Client(other_address, security=security, timeout=0.5, set_as_default=False) as other_client,
        ):
            other_client.submit(sum, [1, 2]).result()
    assert client.submit(sum, [1, 2]).result() == 3


def test_workers_and_nannies_reject_other_credentials(client):
    (worker,) = client.cluster.scheduler.workers.values()
    arguments = create_other_credentials(client).get_connection_args("client")
    for address in (worker.address, worker.nanny):
        assert address.startswith("tls://127.0.0.1:")
        with pytest.raises(OSError):
            client.sync(connect_comm, address, 0.5, **arguments)


def test_a_worker_listens_only_on_its_tls_port(client):
    (address,) = client.cluster.scheduler.workers
    assert get_listening_ports(get_worker_process(client)) == {urlsplit(address).port}


def test_the_key_is_in_no_argument_or_environment_variable(client):
    key_line = client.security.tls_worker_key.splitlines()[2]
    for process in (psutil.Process(), get_worker_process(client)):
        assert key_line not in str([process.cmdline(), process.environ()])


def test_the_scratch_directory_is_private(client):
    (directory,) = client.run(lambda dask_worker: dask_worker.local_directory).values()
    assert stat.S_IMODE(Path(directory).parents[1].stat().st_mode) == 0o700


def test_nvml_diagnostics_are_off_in_a_cpu_cluster(client):
    assert list(client.run(dask.config.get, "distributed.diagnostics.nvml").values()) == [False]
    assert dask.config.get("distributed.diagnostics.nvml") is False


def test_the_dashboard_serves_only_the_allowlisted_pages(client):
    for path in (*PAGES, *PLOTS, "statics/css/base.css"):
        assert get_http_status(client, f"/{path}") == 200, path
    assert get_http_status(client, "/") == 301
    excluded = "api/v1 info/main/logs.html json/identity.json exceptions profile hardware events metrics"
    for path in excluded.split():
        assert get_http_status(client, f"/{path}") == 404, path


def test_a_cluster_without_a_dashboard_has_its_own_key_and_no_http_port(client):
    ports_before = get_listening_ports(psutil.Process())
    with connect_pool({"workers": 1, "device": "cpu", "dashboard": "", "progress": False}) as pool:
        scheduler = pool.client.cluster.scheduler
        (worker,) = scheduler.workers.values()
        expected = {urlsplit(address).port for address in (scheduler.address, worker.nanny)}
        assert get_listening_ports(psutil.Process()) - ports_before == expected
        assert pool.client.security.tls_client_key != client.security.tls_client_key


def test_a_worker_process_that_cannot_be_created_is_reported(monkeypatch):
    def raise_process_limit_error(process):
        raise OSError(errno.EAGAIN, "Resource temporarily unavailable")

    monkeypatch.setattr(BaseProcess, "start", raise_process_limit_error)
    with (
        pytest.raises(JobError, match=r"failed to start: .*Resource temporarily unavailable"),
        connect_pool({"workers": 2, "device": "cpu", "dashboard": "", "progress": False}),
    ):
        pass
