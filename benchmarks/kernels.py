"""Check and time the search on one CPU core, on synthetic speech. gpu.py does so on a GPU.

python benchmarks/kernels.py [--segments N]
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from dpngram_kernels import Batch, Kernel, Scoring, cpu, quantize_frames, reference
from dpngram_kernels.instruction_sets import INSTRUCTION_SET

SCORING = Scoring(bonus=1, penalty=-0.4, offset=0.4, threshold=2.75, cutoff=0.1, min_frames=15, max_traces=12)
COARSE_SCORING = replace(SCORING, screen_threshold=870)
PHONE_COUNT, WORD_COUNT, WORD_LENGTH = 30, 4000, 5
FLOPS_PER_CELL = 80


def generate_speech_batch(seed: int, segments: int) -> Batch:
    """Return `segments` segments of 15 to 400 frames: noisy, time-warped words of a synthetic language."""
    language_rng, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    phones = language_rng.standard_normal((PHONE_COUNT, 39), np.float32)
    words = language_rng.integers(PHONE_COUNT, size=(WORD_COUNT, WORD_LENGTH))
    bounds = np.append(0, np.cumsum(rng.lognormal(np.log(70), 0.6, segments).clip(15, 400).astype(np.int64)))
    frequency = 1 / (np.arange(WORD_COUNT) + 30)
    phone_sequence = words[
        rng.choice(WORD_COUNT, bounds[-1] // WORD_LENGTH, p=frequency / frequency.sum())
    ].ravel()
    frames = phones[np.repeat(phone_sequence, rng.integers(2, 7, len(phone_sequence)))[: bounds[-1] + 1]]
    frames += rng.standard_normal(frames.shape, np.float32)
    smoothed = frames[1:] + frames[:-1]
    offsets = SCORING.offset * rng.uniform(0.8, 1.2, len(smoothed))
    return Batch(
        quantize_frames(smoothed, offsets), bounds, rng.integers(2**64, size=segments, dtype=np.uint64)
    )


def check_kernel(name: str, kernel: Kernel, reference_kernel: Kernel, segments: int) -> None:
    rows, columns = generate_speech_batch(0, segments), generate_speech_batch(1, segments)
    for column_batch, scoring in product((columns, None), (SCORING, COARSE_SCORING)):
        if not kernel.find_paths(rows, column_batch, scoring).equals(
            reference_kernel.find_paths(rows, column_batch, scoring)
        ):
            sys.exit(f"{name}: paths differ from the reference kernel's on {segments} segments")


def measure_min_time[Result](
    function: Callable[[], Result], clock: Callable[[], float]
) -> tuple[float, Result]:
    seconds = []
    for _ in range(3):
        start_time = clock()
        result = function()
        seconds.append(clock() - start_time)
    return min(seconds), result


def measure_sgemm_flops() -> float:
    square = np.random.default_rng(0).standard_normal((1536, 1536), np.float32)
    with threadpool_limits(1):
        return 2 * len(square) ** 3 / measure_min_time(lambda: square @ square, time.process_time)[0]


def print_rates(name: str, rows: Batch, columns: Batch, scoring: Scoring, limit: float) -> None:
    screen_seconds, windows = measure_min_time(
        lambda: cpu.find_windows(rows, columns, scoring), time.process_time
    )
    trace_seconds, paths = measure_min_time(
        lambda: cpu.trace_windows(rows, columns, windows, scoring), time.process_time
    )
    cells = len(rows.frames) * len(columns.frames)
    traced_cells = int((windows[:, 2::3] - windows[:, 1::3]).prod(axis=1).sum())
    print(
        f"{name}: {cells:.3g} cells, of which {traced_cells / cells:.1%} are traced, give {len(paths.scores):,} paths"
    )
    rates = {
        "screen": cells / screen_seconds,
        "trace": traced_cells / trace_seconds,
        "both": cells / (screen_seconds + trace_seconds),
    }
    for stage, rate in rates.items():
        print(f"  {stage:<7}{rate / 1e9:6.2f} billion cells a second, {rate / limit:.2f} of the limit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--segments", type=int, default=500, help="on each side of the search")
    segments = parser.parse_args().segments
    check_kernel("CPU", cpu, reference, 8)
    flops = measure_sgemm_flops()
    rows, columns = generate_speech_batch(2, segments), generate_speech_batch(3, segments)
    limit = flops / FLOPS_PER_CELL
    print(f"The kernel's instruction set is {INSTRUCTION_SET.name}")
    print(
        f"One-core sgemm does {flops / 1e9:.0f} GFLOP/s, so the limit is {limit / 1e9:.2f} billion cells a second"
    )
    for name, scoring in (("Coarse", COARSE_SCORING), ("Exhaustive", SCORING)):
        print_rates(name, rows, columns, scoring, limit)


if __name__ == "__main__":
    main()
