import http.client
import json
import queue
import re
import signal
import socket
import stat
import subprocess
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from urllib.parse import urlsplit

import psutil
import pytest

import dpngram
from dpngram.errors import DpngramError
from dpngram.labels.log import LabelLog
from dpngram.storage.job_result import commit_result
from support.pages import replace_tables
from support.processes import kill_process_group, spawn_module, wait_until


def send_request(url, method, path, body=None, **headers):
    """Return the status and the body of the response. A header whose value is None is not sent."""
    address = urlsplit(url)
    headers = {"Authorization": f"Bearer {address.query.removeprefix('token=')}"} | headers
    connection = http.client.HTTPConnection(address.netloc)
    try:
        connection.request(
            method, path, body, {name: value for name, value in headers.items() if value is not None}
        )
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def call_server(url, name, **parameters):
    status, body = send_request(url, "POST", f"/api/{name}", json.dumps(parameters))
    assert status == 200, body
    return json.loads(body)


def create_label_edit(run, word, row=0):
    term, recording, start, end, *_ = next(iter(run.terms()[[row]].rows()))
    reference = {"span": {"recording": recording, "start": start, "end": end}, "source": term}
    return {"id": word, "action": "label_term", "term": reference, "word": word}


@pytest.fixture
def run(run_copy_path):
    return dpngram.Run.open(run_copy_path)


@pytest.fixture
def url(run):
    with dpngram.review(run, port=0, browser=False, wait=False) as server:
        yield server.url


def test_request_without_the_token_or_from_another_origin_gets_nothing(url, run):
    address, edit = urlsplit(url), json.dumps(create_label_edit(run, "word"))
    page_path, no_header = f"/?{address.query}", {"Authorization": None}
    refused = [
        ("GET", path, {}) for path in ("/", "/?token=", "/?token=%C3%A9", page_path[:-1], "/api/terms")
    ]
    refused += [("POST", "/api/edit", {"Authorization": value}) for value in (None, "Bearer ", "Bearer é")]
    refused += [("POST", f"/api/edit?{address.query}", no_header), ("OPTIONS", "/", no_header)]
    hosts, origins = ("example.invalid", "localhost.example.invalid:1"), ("null", "http://127.0.0.1:1")
    for method, path in [("GET", page_path), ("POST", "/api/edit")]:
        refused += [(method, path, {"Host": host}) for host in hosts]
        refused += [(method, path, {"Origin": origin}) for origin in origins]
    for method, path, headers in refused:
        assert send_request(url, method, path, edit if method == "POST" else None, **headers) == (403, b"")
    assert not len(run.open_labels().edits)

    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert send_request(url, "POST", "/api/edit", edit, **tunnel)[0] == 200
    status, page = send_request(url, "GET", page_path, **no_header)
    assert status == 200 and b"default-src 'none'" in page and b"unsafe-" not in page
    connections = psutil.Process().net_connections()
    assert {item.laddr.ip for item in connections if item.laddr.port == address.port} == {"127.0.0.1"}


def test_repeated_edit_is_stored_once_and_only_a_storage_error_asks_for_a_retry(url, run, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    edit = create_label_edit(run, "word")
    assert call_server(url, "edit", **edit) == call_server(url, "edit", **edit)
    assert len(set(run.open_labels().edits.change)) == 1
    status, body = send_request(url, "POST", "/api/edit", json.dumps(create_label_edit(run, "[strike]")))
    assert status == 400 and b"reserved" in body
    assert send_request(url, "POST", "/api/edit", "{")[0] == 400
    monkeypatch.setattr(LabelLog, "append", raise_disk_full)
    assert send_request(url, "POST", "/api/edit", json.dumps(create_label_edit(run, "other")))[0] == 503


def test_only_changed_terms_are_sent_again(url, run):
    state = call_server(url, "terms", since=None)
    assert state["terms"]["size"] == [
        (run.occurrences.term == term).sum() for term in state["terms"]["number"]
    ]
    call_server(url, "edit", **create_label_edit(run, "word"))
    changed = call_server(url, "terms", since=state["version"])
    assert (changed["terms"]["number"], changed["terms"]["label"]) == ([0], ["word"])
    terms = run.terms()
    seconds = (terms.end - terms.start)[terms.term == 0].sum()
    assert changed["labelledFraction"] == pytest.approx(seconds / run.summary["speech_seconds"], 0.01)
    assert call_server(url, "terms", since=changed["version"])["terms"]["number"] == []


def test_edit_from_before_a_rerun_goes_to_the_same_sound(url, run):
    result, edit = call_server(url, "terms", since=None)["result"], create_label_edit(run, "word", -1)
    renumbered = replace(run.occurrences, term=run.occurrences.term.max() - run.occurrences.term)
    commit_result(replace_tables(run, occurrences=renumbered[renumbered.term.argsort(kind="stable")]))
    call_server(url, "edit", result=result, **edit)
    assert dpngram.Run.open(run).open_labels().view.label_by_term == {0: "word"}
    assert call_server(url, "terms", since=None)["result"] != result


def test_port_in_use_is_an_error(run):
    with (
        socket.create_server(("127.0.0.1", 0)) as occupant,
        pytest.raises(DpngramError, match="cannot listen"),
    ):
        dpngram.review(run, port=occupant.getsockname()[1], browser=False, wait=False)


def test_browser_gets_the_token_through_a_private_file(run, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(webbrowser, "open", (opened := queue.Queue()).put)
    with dpngram.review(run, port=0, wait=False) as server:
        (path,) = tmp_path.glob("*.html")
        assert opened.get(timeout=120) == path.as_uri()
        assert server.url in path.read_text() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not path.exists()


@contextmanager
def spawn_review(run):
    process = spawn_module("dpngram", "review", run.path, "--port", 0, "--no-browser", stdout=subprocess.PIPE)
    try:
        url = process.stdout.readline().strip()
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", url)
        yield process, url
    finally:
        kill_process_group(process)


def test_kill_during_edits_loses_no_acknowledged_one_and_the_next_review_updates_the_outputs(
    run, run_copy_path
):
    name, acknowledged = run.recordings.name[0], []

    def send_edits(url, tab):
        with suppress(OSError, http.client.HTTPException):
            for index in count(tab, 2):
                word, span = (
                    f"ŋgɔ́mà{index}",
                    {"recording": name, "start": index / 20, "end": (index + 1) / 20},
                )
                call_server(url, "edit", id=word, action="label_span", span=span, word=word)
                acknowledged.append(word)

    with ThreadPoolExecutor() as executor, spawn_review(run) as (_, url):
        tabs = [executor.submit(send_edits, url, tab) for tab in range(2)]
        wait_until(lambda: len(acknowledged) >= 10)
    assert not any(tab.exception() for tab in tabs)
    assert acknowledged[0] not in (run_copy_path / "terms.csv").read_text("utf-8")

    with spawn_review(run) as (process, url):
        state = call_server(url, "terms", since=None)
        assert set(acknowledged) <= set(state["terms"]["label"]) and not state["problem"]
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0
    assert all(word in (run_copy_path / "terms.csv").read_text("utf-8") for word in acknowledged)
