"""Dask's conventions: the active client, spans, and jobs that do not block."""

import threading
import time

import pytest

import dpngram
from dpngram.runtime.cluster import ClusterOptions, connect_pool, is_local_cluster
from support.runs import read_terms_csv


def test_the_active_client_is_used_unless_an_option_selects_a_cluster(cluster_options):
    assert is_local_cluster({})
    with cluster_options["client"].as_current():
        with connect_pool({"quiet": True}) as pool:
            assert pool.client is cluster_options["client"]
        assert is_local_cluster({"client": False})
        assert is_local_cluster({"workers": 1})


def test_none_stands_for_the_default_of_a_cluster_option(cluster_options):
    with (
        cluster_options["client"].as_current(),
        connect_pool(dict.fromkeys(ClusterOptions.__optional_keys__)) as pool,
    ):
        assert (pool.device, pool.priority, pool.progress.is_visible) == ("auto", 0, True)


def test_a_submitted_job_runs_in_a_named_span(
    finished_run, sample_directory, tmp_path, cluster_options, capsys
):
    client = cluster_options["client"]
    with client.as_current():
        future = dpngram.submit(sample_directory, tmp_path / "study", from_run=finished_run, priority=3)
    assert read_terms_csv(future.result(60)) == read_terms_csv(finished_run)
    (span,) = client.cluster.scheduler.extensions["spans"].spans_search_by_tag["dpngram study"]
    assert {"features", "transcribe"} <= {group.prefix.name for group in span.groups}
    assert not capsys.readouterr().err


def test_cancelling_interrupts_a_job(sample_directory, tmp_path, cluster_options):
    future = dpngram.submit(sample_directory, tmp_path, **cluster_options)
    assert future.cancel()
    next(thread for thread in threading.enumerate() if thread.name == f"dpngram {tmp_path}").join(60)
    assert dpngram.status(tmp_path).state == "interrupted"


def test_submit_validates_before_it_returns(sample_directory, tmp_path, cluster_options):
    with pytest.raises(dpngram.DpngramError, match="needs a cluster"):
        dpngram.submit(sample_directory, tmp_path)
    with pytest.raises(dpngram.DpngramError, match=r"no setting terms\.x"):
        dpngram.submit(sample_directory, tmp_path, settings={"terms.x": 1}, **cluster_options)


def test_a_higher_priority_takes_most_of_a_shared_cluster(cluster_options):
    def sleep_and_get_time():
        time.sleep(0.1)
        return time.monotonic()

    def run_tasks(priority, count):
        with connect_pool(cluster_options | {"priority": priority}) as pool:
            pool.wait_for_workers()
            times[priority] = pool.map("wait", sleep_and_get_time, [()] * count)

    times = {}
    (thread := threading.Thread(target=run_tasks, args=(0, 30))).start()
    run_tasks(1, 30)
    thread.join()
    assert sum(end < max(times[1]) for end in times[0]) < 22  # all 30 with equal priorities
