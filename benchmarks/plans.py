"""Compares `dpngram.estimate` with the run that it plans, on a tenth of a corpus and on all of it.

    python benchmarks/plans.py CORPUS WORK      # CORPUS holds audio/, and WORK is a scratch directory

It prints the planned and the measured value of each figure, and fails if a total is off by more than a factor of 1.5.
On a busy machine, `--cpu-time` compares CPU seconds instead of wall time. It needs Linux.
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

import dpngram
from measuring import measure_process

MAX_RATIO = 1.5


def measure_tree() -> tuple[float, float]:
    """Return the wall time, and the CPU seconds of this process and its descendants."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return time.perf_counter(), sum(sum(process.cpu_times()[:4]) for process in processes)


def measure_directory(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def run_discover(audio: str, run: str, features: str) -> None:
    """Run `discover` in this process, and print the run's peak bytes, and each stage's seconds and CPU seconds."""
    from dpngram.discovery import driver
    from dpngram.discovery.stages import Stages

    stages: dict[str, list[float]] = {}

    def time_stage(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def run_stage(*arguments: Any) -> Any:
            before, result = measure_tree(), method(*arguments)
            stages[name] = [end - start for start, end in zip(before, measure_tree(), strict=True)]
            return result

        return run_stage

    def collect_garbage(*arguments: Any, collect: Callable[..., None] = driver.collect_garbage) -> None:
        print(measure_directory(Path(run)))
        collect(*arguments)

    driver.collect_garbage = collect_garbage
    methods = [(driver.Job, "ingest_input", "recordings"), (driver.Job, "finalize_run", "report")]
    methods += [(Stages, name, name.removeprefix("run_")) for name in vars(Stages) if name.startswith("run_")]
    for owner, method, name in methods:
        setattr(owner, method, time_stage(name, getattr(owner, method)))
    dpngram.discover(audio, run, features=features, quiet=True, dashboard="")
    print(json.dumps(stages))


def write_subset(audio: Path, path: Path) -> Path:
    """Write a list of every tenth file in `audio`."""
    files = sorted(file.resolve() for file in audio.rglob("*.*"))
    path.write_text("".join(f"{file}\n" for file in files[len(files) // 2 % 10 :: 10]))
    return path


def compare_plan(audio: Path, run: Path, features: str, use_cpu_time: bool) -> list[float]:
    """Print the plan of a new run beside its measurements, and return the ratios of the totals."""
    shutil.rmtree(run, ignore_errors=True)
    start_time = time.perf_counter()
    plan = dpngram.estimate(audio, run, features=features, quiet=True, dashboard="")
    print(
        f"\n{features}, {60 * plan.audio_hours:.0f} min of audio, planned in {time.perf_counter() - start_time:.0f} s"
    )
    cost = measure_process(__file__, "--run", audio, run, features)
    seconds = cost.cpu_seconds if use_cpu_time else cost.seconds
    stages = {name: times[use_cpu_time] for name, times in json.loads(cost.output.splitlines()[-1]).items()}
    stages["start"] = seconds - sum(stages.values())
    totals = [
        ("CPU time, s", plan.cpu_seconds, seconds) if use_cpu_time else ("time, s", plan.seconds, seconds),
        ("largest process, MB", plan.process_memory_bytes / 1e6, cost.megabytes),
        ("all processes, MB", plan.host_memory_bytes / 1e6, cost.total_megabytes),
        ("disk, MB", plan.disk_bytes / 1e6, measure_directory(run) / 1e6),
        ("peak disk, MB", plan.peak_disk_bytes / 1e6, int(cost.output.splitlines()[-2]) / 1e6),
    ]
    details = [(f"  {name}", stage[use_cpu_time], stages[name]) for name, stage in plan.stages.items()]
    print(f"{'':<20}{'planned':>10}{'measured':>10}{'ratio':>7}")
    for name, planned, measured in [totals[0], *details, *totals[1:]]:
        print(f"{name:<20}{planned:>10.1f}{measured:>10.1f}{planned / measured:>7.2f}", flush=True)
    return [planned / measured for _, planned, measured in totals]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--features", nargs="+", default=["mfcc", "openai/whisper-tiny"])
    parser.add_argument("--cpu-time", action="store_true")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    audio, ratios = arguments.corpus / "audio", []
    for features in arguments.features:
        shutil.rmtree(run := arguments.work / "run", ignore_errors=True)
        measure_process(
            __file__, "--run", Path(dpngram.__file__).with_name("sample"), run, features
        )  # compiles
        for inputs in (write_subset(audio, arguments.work / "tenth.txt"), audio):
            ratios += compare_plan(inputs, run, features, arguments.cpu_time)
    print(f"\nThe totals' ratios are from {min(ratios):.2f} to {max(ratios):.2f}")
    sys.exit(not 1 / MAX_RATIO <= min(ratios) <= max(ratios) <= MAX_RATIO)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        run_discover(*sys.argv[2:])
    else:
        main()
