"""Measure the match stage on one core, with and without the coarse screen, and the screen's recall.

python benchmarks/screen.py RUN      # a finished local run, which is copied and not changed
"""

import shutil
import sys
import tempfile
import time
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from dpngram.matches import tasks
from dpngram.matches.entries import load_matches, name_entries
from dpngram.matches.merging import merge_results
from dpngram.matches.pruning import Matches, hash_matches
from dpngram.matches.scheduler import INITIAL_CELL_RATE
from dpngram.matches.tiles import Rectangle, TilePlan
from dpngram.run import Run
from dpngram.settings import override_settings
from kernels import FLOPS_PER_CELL, measure_sgemm_flops


def run_stage(run: Run, exhaustive: bool, limit: float) -> Matches:
    """Search and merge in this process, in tasks of a long job's size. Print the rates and return the matches."""
    settings = override_settings(run.settings, {"matches.exhaustive": exhaustive})
    context = name_entries(replace(run, settings=settings), run.layout)
    context.store.delete(context.entries.matches)
    plan, names = TilePlan(run.layout.block_sizes, []), []
    with patch.object(tasks, "_record_metrics"):  # which needs a Dask worker
        tasks.run_task(context, Rectangle(0, 1, 0, 1), False)  # compiles the kernel
        start_time = time.process_time()
        while plan.stack:
            rectangle = plan.take_rectangle(INITIAL_CELL_RATE[False] * settings.job.max_task_duration)
            names.append(tasks.run_task(context, rectangle, False)[0].name)
    search_seconds = time.process_time() - start_time
    merge_results(context, names)
    merge_seconds, rate = time.process_time() - start_time - search_seconds, plan.cell_count / search_seconds
    print(
        f"{'Exhaustive' if exhaustive else 'Coarse screen'}: {rate / 1e9:.2f} billion cells a second, "
        f"{rate / limit:.1f} of the limit; {search_seconds:.1f} CPU-s, and {merge_seconds:.1f} to merge and verify"
    )
    return load_matches(context)


def main() -> None:
    limit = measure_sgemm_flops() / FLOPS_PER_CELL
    print(f"The limit is {limit / 1e9:.2f} billion cells a second")
    with tempfile.TemporaryDirectory() as directory:
        run = Run.open(shutil.copytree(sys.argv[1], f"{directory}/run"))
        screened, expected = run_stage(run, False, limit), run_stage(run, True, limit)
    is_found = np.isin(hash_matches(expected), hash_matches(screened))
    is_strong = expected.score > np.median(expected.score)
    print(
        f"Found with the same intervals: {is_found.mean():.1%}, and {is_found[is_strong].mean():.1%} of the better half"
    )


if __name__ == "__main__":
    main()
