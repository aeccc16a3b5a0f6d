"""Check and time the GPU code, and print each figure beside its target for an H100 with 16 cores.

python benchmarks/gpu.py CORPUS WORK [--steps STEP ...] [--hours 12 100]

CORPUS contains audio/. The inputs are perturbed versions of its first half hour, written to WORK.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import numpy as np
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from corpora import iterate_source_audio, write_perturbed_corpus
from dpngram.arrays.time_units import SAMPLE_RATE
from dpngram.features.calibration import build_search_scoring
from dpngram.features.entries import has_wide_frames, load_projection
from dpngram.features.sources.whisper import WhisperEncoder
from dpngram.features.sources.whisper_network import compute_log_mel
from dpngram.matches.gpu_quota import create_quota
from dpngram.matches.search_blocks import load_search_blocks, load_search_speech
from dpngram.run import Run
from dpngram_kernels import cpu, cuda
from dpngram_kernels.cuda import device, device_batch, prefilter
from kernels import measure_min_time
from measuring import measure_process

PYTEST = sys.executable, "-m", "pytest", "--quiet"
KERNEL_TESTS = (
    *PYTEST,
    *(f"tests/kernels/test_{name}.py" for name in ("cuda", "cuda_quota", "transformer")),
    *("tests/matches/test_gpu_quota.py", "-k", "real"),
)
SYSTEM_TESTS = (
    "tests/kernels/test_cuda_device.py",
    "tests/runtime/test_cluster.py",
    "tests/features/sources/test_huggingface.py",
    "tests/features/sources/test_whisper.py",
)
# Python is slow to make its first CUDA call, and CuPy finds what a GPU has by calls that may fail.
SANITIZER = "compute-sanitizer", "--launch-timeout=0", "--report-api-errors=no", "--error-exitcode=1"
CHECKS = {
    "kernel-tests": KERNEL_TESTS,
    "system-tests": (*PYTEST, *SYSTEM_TESTS, "-k", "real_gpu or run_on_the_gpu or (a_gpu_is_close and real)"),
    "memcheck": (*SANITIZER, "--tool=memcheck", *KERNEL_TESTS),
    "racecheck": (*SANITIZER, "--tool=racecheck", *KERNEL_TESTS),
}
STEPS = *CHECKS, "corpus", "runs", "kernels", "encoder"

RUN_TARGETS = {12: 20, 100: 150}  # seconds, by hours of audio
SCREEN_TARGET, SEARCH_TARGET = 6, 11.4  # trillion cells a second
CHECKED_BLOCK_COUNT = 3  # of a run, which the CPU searches too


def run_check(name: str) -> None:
    """Run `CHECKS[name]`, and exit if it fails."""
    command = CHECKS[name]
    if not shutil.which(command[0]):
        print(f"{name}: not run, since {command[0]} is not on the PATH")
    elif subprocess.run(command, cwd=Path(__file__).parents[1], stdout=sys.stderr).returncode:
        sys.exit(f"Failed: {' '.join(command)}")
    else:
        print(f"{name}: pass")


def write_corpus(corpus: Path, work_directory: Path, hours: list[float]) -> tuple[Path, list[int]]:
    """Return a perturbed corpus, written unless it exists, and the version count nearest to each of `hours`."""
    seconds = sum(len(samples) for _, samples in iterate_source_audio(corpus)) / SAMPLE_RATE
    counts = [max(1, round(size * 3600 / seconds)) for size in hours]
    return write_perturbed_corpus(corpus, work_directory / f"{corpus.name}{max(counts)}", max(counts)), counts


def print_run_time(
    corpus: Path, version_count: int, output_directory: Path, *options: str, target: int | None = None
) -> None:
    """Print the seconds by stage of a new run on the first `version_count` versions."""
    shutil.rmtree(output_directory, ignore_errors=True)
    directories = (corpus / "audio" / f"v{version}" for version in range(version_count))
    cost = measure_process(
        "-m", "dpngram", "discover", *directories, "--out", output_directory, "--device=gpu", *options
    )
    summary = json.loads((output_directory / "run.json").read_text("utf-8"))
    stages = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in summary["seconds"].items())
    print(
        f"discover, {summary['settings']['features']['source']}, {summary['audio_seconds'] / 60:,.0f} minutes, "
        f"{summary['cells']:.3g} cells, {CPU_COUNT} cores: {cost.seconds:.1f} s (target {target or 'none'}); {stages}"
    )


def print_run_times(
    corpus: Path, version_counts: list[int], hours: list[float], work_directory: Path
) -> None:
    """Time a run of each size, and one on MFCCs. The first two, on one version, compile what the others need."""
    print_run_time(corpus, 1, work_directory / "gpu-first")
    print_run_time(corpus, 1, work_directory / "gpu-first", "--features=mfcc")
    print_run_time(corpus, version_counts[0], work_directory / "gpu-mfcc", "--features=mfcc")
    for index, (count, size) in enumerate(zip(version_counts, hours, strict=True)):
        print_run_time(corpus, count, work_directory / f"gpu-run{index}", target=RUN_TARGETS.get(size))


def print_kernel_rates(run: Run, screen_target: float | None, search_target: float | None) -> None:
    """Check and time the search of all of `run` against itself. Uploads count, and padding does not."""
    blocks = load_search_blocks(run)
    scoring = build_search_scoring(run.calibration, run.settings, has_wide_frames(run))
    sample = load_search_speech(run, blocks[:CHECKED_BLOCK_COUNT]).features.batch
    if not cuda.find_paths(sample, None, scoring).equals(cpu.find_paths(sample, None, scoring)):
        sys.exit(f"The GPU's paths differ from the CPU's in {run.path}")
    speech = load_search_speech(run, blocks)
    batch, quota = speech.features.batch, create_quota(speech, speech, run.settings)

    def print_rate(name: str, function: Callable[[], object], frame_count: int, target: float | None) -> None:
        rate = frame_count**2 / 2 / measure_min_time(function, time.perf_counter)[0] / 1e12
        print(
            f"{run.settings.features.source}, {name}: {rate:.2f} trillion cells a second (target {target or 'none'})"
        )

    def run_screen(threshold: int = scoring.screen_threshold) -> None:
        batches = device_batch.upload_batches(batch, None)
        deque(prefilter.generate_windows(*batches, replace(scoring, screen_threshold=threshold)), maxlen=0)

    print_rate("coarse screen, at 40 ms", run_screen, len(batch.coarse.frames), screen_target)
    print_rate("exhaustive screen", lambda: run_screen(0), len(batch.frames), None)
    print_rate(
        "screen and trace",
        lambda: cuda.find_paths(batch, None, scoring, quota),
        len(batch.frames),
        search_target,
    )
    device.import_cupy().get_default_memory_pool().free_all_blocks()


def print_encoder_times(run: Run, corpus: Path) -> None:
    """Time an hour of spectrograms through the encoder and the projection of `run`, and compare with a CPU."""
    samples = np.concatenate([samples for _, samples in islice(iterate_source_audio(corpus), 20)])
    on_gpu, on_cpu = (WhisperEncoder(run.settings.features.source, 0, use_gpu) for use_gpu in (True, False))
    projection = load_projection(run)
    for seconds in (2, 10):
        log_mel = compute_log_mel(samples[: seconds * SAMPLE_RATE], on_gpu.network.mel_count)
        lengths = np.full(3600 // seconds, len(log_mel) // 2)
        arguments = np.tile(log_mel, (len(lengths), 1)), lengths, projection.mean, projection.matrix
        gpu_seconds, actual = measure_min_time(partial(on_gpu.project_windows, *arguments), time.perf_counter)
        cpu_seconds, expected = measure_min_time(
            partial(on_cpu.project_windows, log_mel, lengths[:1], *arguments[2:]), time.thread_time
        )
        windows = actual.reshape(len(lengths), *expected.shape)
        if (windows != windows[0]).any():
            sys.exit("A window's vectors depend on its position in the GPU's batch")
        print(
            f"encoder, an hour in {seconds} s windows: {gpu_seconds:.3f} s on the GPU, "
            f"{cpu_seconds * len(lengths):.0f} s on a core (target 35); "
            f"they differ by {np.linalg.norm(windows[0] - expected) / np.linalg.norm(expected):.2%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS, help="in order; by default, all")
    parser.add_argument("--hours", nargs="+", type=float, default=[12, 100], help="of audio in each run")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ["CUDA_VISIBLE_DEVICES"] = first_gpu  # the figures are for one, and `discover` would take all
    if reason := cuda.get_unavailable_reason():
        sys.exit(f"No usable GPU: {reason}")
    if missing := [name for name in ("pytest", "dask_cuda") if not find_spec(name)]:
        sys.exit(f"{missing[0]} is not installed: run make setup EXTRAS=cuda13")
    if not any((arguments.corpus / "audio").rglob("*.*")):
        sys.exit(f"{arguments.corpus} has no files in audio/")

    work_directory = arguments.work.resolve()
    print(device.import_cupy().cuda.runtime.getDeviceProperties(0)["name"].decode())
    for step in arguments.steps:
        if step in CHECKS:
            run_check(step)
        elif step in ("kernels", "encoder") and not (work_directory / "gpu-run0" / "run.json").exists():
            sys.exit(f"The step {step} needs the results of the step runs in {work_directory}")
        elif step == "kernels":
            print_kernel_rates(Run.open(work_directory / "gpu-mfcc"), SCREEN_TARGET, None)
            print_kernel_rates(Run.open(work_directory / "gpu-run0"), None, SEARCH_TARGET)
        elif step == "encoder":
            with threadpool_limits(1):
                print_encoder_times(Run.open(work_directory / "gpu-run0"), arguments.corpus)
        else:
            corpus, version_counts = write_corpus(arguments.corpus.resolve(), work_directory, arguments.hours)
            if step == "runs":
                print_run_times(corpus, version_counts, arguments.hours, work_directory)


if __name__ == "__main__":
    main()
