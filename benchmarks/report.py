"""The time to write and to open report.html, and to open the workbench and store a label.

    python benchmarks/report.py RUN [--hours 10] [--browser firefox]

With --hours, a copy of the run repeats its recordings, speech and terms until it has that much speech. Each
repetition has its own term numbers, so the list is longer than that of a real corpus. The repetitions have no
spectra, so only the workbench is timed.
"""

import argparse
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from dpngram import Run
from dpngram.arrays.time_units import FRAME_RATE
from dpngram.storage.job_result import commit_result
from dpngram.terms.entries import load_boundaries

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.browsers import PROGRAMS, launch_browser
from support.pages import replace_tables, write_test_report
from support.processes import kill_process_group, spawn_module

LABEL_COUNT = 20
# Resolves to the milliseconds since navigation at which the first term's cards are in the page.
OPENING_SCRIPT = """const poll = () =>
  document.querySelector("#cards .card") ? arguments[0](performance.now()) : setTimeout(poll, 5);
poll();"""
# Records the milliseconds from each Enter in the label field until the page says that the label is saved.
SAVING_SCRIPT = """window.saveTimes = [];
const state = document.getElementById("save-state");
let startTime = null;
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.id === "label") startTime = performance.now();
}, true);
new MutationObserver(() => {
  if (startTime === null || state.className !== "saved") return;
  saveTimes.push(performance.now() - startTime);
  startTime = null;
}).observe(state, {childList: true});"""


def repeat_run(run, hours):
    """Return `run` with its tables repeated to `hours` of speech. The repetitions share its audio and features."""
    manifest, layout, occurrences = run.recordings, run.layout, run.occurrences
    copies = np.arange(math.ceil(hours * 3600 * FRAME_RATE / layout.speech.sum()), dtype=np.uint64)
    term_count = int(occurrences.term.max()) + 1
    occurrences = occurrences.concatenate(
        replace(
            occurrences,
            term=occurrences.term + int(copy) * term_count,
            recording=occurrences.recording + copy,
        )
        for copy in copies
    )
    terms_entry = run.store.write_version("models/occurrences", occurrences, load_boundaries(run))
    run = replace_tables(
        run.replace_entries(occurrences=terms_entry),
        catalogue=manifest.concatenate(
            replace(manifest, id=manifest.id + copy, name=manifest.name + f"-{copy}") for copy in copies
        ),
        layout=layout.concatenate(replace(layout, recording=layout.recording + copy) for copy in copies),
    )
    commit_result(run)
    return run


def read_browser_cpu_times(page):
    """Return the CPU seconds of each of the browser's processes, by process id."""
    processes = psutil.Process(page.driver.service.process.pid).children(recursive=True)
    times = {process.pid: process.as_dict(["cpu_times"])["cpu_times"] for process in processes}
    return {pid: value.user + value.system for pid, value in times.items() if value}


def time_opening(page, url):
    for _ in range(3):
        page.driver.get("about:blank")
        time.sleep(1)
        initial_times = read_browser_cpu_times(page)
        page.driver.get(url)
        seconds = page.driver.execute_async_script(OPENING_SCRIPT) / 1000
        cpu_seconds = sum(
            value - initial_times.get(pid, 0) for pid, value in read_browser_cpu_times(page).items()
        )
        print(f"  opened in {seconds:.2f} s, {cpu_seconds:.2f} CPU-s in the browser")


def time_static_page(page, run):
    for repetition in ("first", "again"):
        start_time = time.process_time()
        path = write_test_report(run, Path(run.path))
        seconds, megabytes = time.process_time() - start_time, path.stat().st_size / 1e6
        print(f"report.html written {repetition}: {seconds:.2f} CPU-s, {megabytes:.1f} MB")
    time_opening(page, path.as_uri())


def time_workbench(page, run):
    start_time = time.perf_counter()
    server = spawn_module("dpngram", "review", run.path, "--port", 0, "--no-browser", stdout=subprocess.PIPE)
    try:
        url = server.stdout.readline().strip()
        seconds, cpu_seconds = (
            time.perf_counter() - start_time,
            sum(psutil.Process(server.pid).cpu_times()[:2]),
        )
        print(f"workbench started in {seconds:.2f} s, {cpu_seconds:.2f} CPU-s")
        time_opening(page, url)
        page.evaluate(SAVING_SCRIPT)
        for index in range(LABEL_COUNT):
            page.press("j")
            time.sleep(1)  # a person listens and types
            page.enter_text("l", f"word{index}")
            page.wait_for_text("#headline", f" {index + 1} labelled")
            page.wait_for_text("#save-state", "Saved")
        times = page.evaluate("return saveTimes")
        print(f"  label stored in {statistics.median(times):.0f} ms (median), {max(times):.0f} ms (maximum)")
    finally:
        kill_process_group(server)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--hours", type=float)
    parser.add_argument("--browser", choices=PROGRAMS, default="chromium")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        ignore_clips = shutil.ignore_patterns("clips-*")
        run = Run.open(shutil.copytree(arguments.run, Path(directory, "run"), ignore=ignore_clips))
        if arguments.hours:
            run = repeat_run(run, arguments.hours)
        term_count = run.occurrences.term.max() + 1
        print(
            f"{len(run.recordings):,} recordings, {term_count:,} terms, {len(run.occurrences):,} occurrences"
        )
        page = launch_browser(arguments.browser, Path(directory))
        with page.driver:
            if not arguments.hours:
                time_static_page(page, run)
            time_workbench(page, run)


if __name__ == "__main__":
    main()
