"""Signals, broken streams and unexpected exceptions in the command-line process."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile
from click.testing import CliRunner

from dpngram.cli import main
from support.processes import kill_process_group, spawn_module, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs process groups and /dev/full")

INTERRUPTED_SCRIPT = """
import signal, time
from dpngram.runtime import interrupts

def interrupt():
    signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
interrupts.CLEANUP_TIMEOUT = {timeout}
with interrupts.exit_on_interrupt():
    try:
        {body}
    except KeyboardInterrupt:
        {handler}
interrupt()
"""


@pytest.mark.parametrize(
    ("body", "handler", "timeout"),
    [
        pytest.param("interrupt()", "raise ImportError", 600, id="converted"),
        pytest.param("interrupt()", "time.sleep(600)", 0.05, id="cleanup-hangs"),
        pytest.param("interrupt()", "interrupt(); time.sleep(600)", 600, id="twice"),
        pytest.param("pass", "pass", 600, id="during-shutdown"),
    ],
)
def test_an_interrupt_always_exits_with_130(body, handler, timeout):
    script = INTERRUPTED_SCRIPT.format(body=body, handler=handler, timeout=timeout)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")


@pytest.mark.parametrize("depth", [1, 2], ids=["the fork server", "a worker"])
def test_ctrl_c_during_cluster_start_leaves_no_traceback_process_or_scratch_directory(tmp_path, depth):
    def has_started():
        processes = [psutil.Process(job.pid)]
        for _ in range(depth):
            processes = [child for process in processes for child in process.children()]
        return any("forkserver" in " ".join(process.cmdline()) for process in processes)

    arguments = "demo", "--out", tmp_path / "run", "--workers=1", "--dashboard=", "--quiet"
    with tempfile.TemporaryDirectory() as scratch:  # `tmp_path` may be too long for a socket
        job = spawn_module(
            "dpngram", *arguments, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": scratch}
        )
        try:
            wait_until(has_started)
            os.killpg(job.pid, signal.SIGINT)
            stderr = job.communicate(timeout=60)[1]  # returns only when every descendant has closed the pipe
        finally:
            kill_process_group(job)
        assert (job.returncode, stderr, [*Path(scratch).iterdir()]) == (130, "Interrupted.\n", [])


@pytest.mark.parametrize(
    "name_length", [1, 100], ids=["forked", "spawned, as a socket's path would be too long"]
)
def test_workers_have_one_blas_thread_and_their_cpu_time_is_the_commands(name_length):
    script = """
import os, time, threadpoolctl
from dpngram.runtime.cluster import connect_pool
from dpngram.runtime.fork_server import allow_fork_server

def describe_worker():
    return os.getppid(), time.process_time(), threadpoolctl.threadpool_info()[0]["num_threads"]

with allow_fork_server(), connect_pool({"workers": 1, "dashboard": "", "device": "cpu"}) as pool:
    pool.wait_for_workers()
    parent, seconds, thread_count = pool.call("describe", describe_worker)
print(parent != os.getpid(), os.times().children_user + os.times().children_system >= seconds, thread_count)
"""
    with tempfile.TemporaryDirectory("x" * name_length) as scratch:
        environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name} | {
            "TMPDIR": scratch
        }
        output = subprocess.check_output(
            [sys.executable, "-c", script], env=environment, text=True, timeout=120
        )
    assert output.split() == [str(name_length == 1), "True", "1"]


@pytest.mark.parametrize(
    ("setup", "teardown", "is_started"),
    [
        pytest.param("pass", "pass", True, id="modules in the working directory"),
        pytest.param(
            "pass", "os.unlink(forkserver._forkserver._forkserver_address)", True, id="no socket file"
        ),
        pytest.param("socket.socket.bind = lambda *_: os.mkdir('.')", "pass", False, id="no Unix sockets"),
    ],
)
def test_the_fork_server_starts_and_stops_without_errors(tmp_path, setup, teardown, is_started):
    script = f"""
import os, socket
from multiprocessing import forkserver
from dpngram.runtime import fork_server

forkserver.set_forkserver_preload = lambda names: None  # they are slow to import
{setup}
with fork_server.allow_fork_server():
    print(fork_server.start_fork_server())
    {teardown}
"""
    (tmp_path / "selectors.py").write_text("raise SystemExit('imported from the working directory')")
    command = [sys.executable, script_path := tmp_path / "bin/script.py"]
    script_path.parent.mkdir()
    script_path.write_text(script)
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"TMPDIR": scratch}
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60
        )
    assert (result.returncode, result.stdout, result.stderr) == (0, f"{is_started}\n", "")


def test_a_job_finishes_with_stdout_closed_and_stderr_broken(tmp_path):
    soundfile.write(tmp_path / "silence.wav", np.zeros(16_000), 16_000)
    reader, writer = os.pipe()
    os.close(reader)
    arguments = "discover", tmp_path / "silence.wav", "--out", tmp_path / "run", "--workers=1", "--dashboard="
    job = spawn_module("dpngram", *arguments, stderr=writer, preexec_fn=lambda: os.close(1))
    os.close(writer)
    try:
        assert job.wait(timeout=300) == 0
    finally:
        kill_process_group(job)
    assert (tmp_path / "run/run.json").exists()


def test_a_full_disk_under_stdout_is_an_error(tmp_path):
    (tmp_path / "gold.phn").write_text("story 0 1 a\n")
    with Path("/dev/full").open("w") as full:
        arguments = "evaluate", tmp_path / "gold.phn", "--phones", tmp_path / "gold.phn"
        job = spawn_module("dpngram", *arguments, stdout=full, stderr=subprocess.PIPE)
    assert job.communicate(timeout=60)[1] == "Error: [Errno 28] No space left on device\n"
    assert job.returncode == 1


@pytest.mark.parametrize(
    ("error_type", "cause"),
    [(KeyError, "KeyError"), (EOFError, "EOFError"), (OSError, "OSError"), (MemoryError, "out of memory")],
)
def test_an_unexpected_exception_is_one_line_that_names_a_private_log(
    error_type, cause, tmp_path, monkeypatch
):
    def raise_error(_):
        raise error_type

    monkeypatch.setattr("dpngram.storage.job_status.status", raise_error)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    result = CliRunner().invoke(main, ["status", "run"], catch_exceptions=False)
    (log_file,) = tmp_path.iterdir()
    assert result.exit_code == 1 and result.stderr.endswith(f"{cause}; the traceback is in {log_file}\n")
    assert "raise_error" in log_file.read_text() and log_file.stat().st_mode & 0o077 == 0
