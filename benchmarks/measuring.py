"""The time and memory of a command and of all the processes that it starts."""

import os
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class ProcessCost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak of the largest process
    output: str
    total_megabytes: float  # the peak of all processes together


def measure_process(*arguments: object) -> ProcessCost:
    """Run Python with `arguments`, and return the cost of its process tree. Exit if it fails."""
    start_time, times_before, peak_bytes, total_bytes = time.perf_counter(), os.times(), 0, 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=output)
        while True:
            with suppress(psutil.TimeoutExpired):
                exit_code = process.wait(0.1)
                break
            with suppress(psutil.Error):
                process_tree = [process, *process.children(recursive=True)]
                sizes = [member.memory_info().rss for member in process_tree]
                peak_bytes, total_bytes = max(peak_bytes, *sizes), max(total_bytes, sum(sizes))
        seconds, times_after = time.perf_counter() - start_time, os.times()
        output.seek(0)
        output_text = output.read()
    if exit_code:
        sys.exit(f"{arguments} failed:\n{output_text}")
    cpu_seconds = (
        times_after.children_user
        + times_after.children_system
        - times_before.children_user
        - times_before.children_system
    )
    return ProcessCost(seconds, cpu_seconds, peak_bytes / 1e6, output_text, total_bytes / 1e6)
