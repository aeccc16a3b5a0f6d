"""The time, memory and match throughput of a run on a corpus and on one ten times larger.

python benchmarks/scaling.py CORPUS WORK      # CORPUS contains audio/; WORK is a scratch directory
"""

import shutil
import sys
from pathlib import Path

import dpngram
from corpora import write_perturbed_corpus
from kernels import FLOPS_PER_CELL, measure_sgemm_flops
from measuring import measure_process

# Runs only the reduce, in a separate process.
REDUCE_SCRIPT = """
import sys, tracemalloc
from dpngram import Run
from dpngram.matches.merging import merge_results
from dpngram.terms.stage import run_task
run = Run.open(sys.argv[1])
for entry in (run.entries.matches, run.entries.occurrences):
    run.store.delete(entry)
tracemalloc.start()
merge_results(run, run.store.list_entries(run.entries.checkpoints))
run_task(run)
print(tracemalloc.get_traced_memory()[1])
"""


def measure_run(corpus: Path, output_directory: Path) -> dict[str, float]:
    shutil.rmtree(output_directory, ignore_errors=True)
    measure_process(
        "-m", "dpngram", "discover", corpus / "audio", "--out", output_directory, "--device", "cpu"
    )
    run = dpngram.Run.open(output_directory)
    summary, seconds = run.summary, run.summary["seconds"]
    files = [path for path in Path(run.store.path).rglob("*") if path.is_file()]
    rate = summary["cells"] / seconds["match"] / summary["workers"]
    return {
        "speech, min": summary["speech_seconds"] / 60,
        "front end, s": seconds["features"],
        "match stage, s": seconds["match"],
        "  billion cells a second a core": rate / 1e9,
        "  share of sgemm flops / 80": rate / (measure_sgemm_flops() / FLOPS_PER_CELL),
        "merged matches": len(run.matches),
        "reduce, s": seconds["cluster"],
        "reduce's arrays at their peak, MB": int(
            measure_process("-c", REDUCE_SCRIPT, output_directory).output.split()[-1]
        )
        / 1e6,
        "store, MB": sum(path.stat().st_size for path in files) / 1e6,
        "store, files": len(files),
    }


def main() -> None:
    corpus, work_directory = map(Path, sys.argv[1:])
    small, large = (
        measure_run(
            write_perturbed_corpus(corpus, work_directory / f"{corpus.name}{factor}", factor),
            work_directory / f"run{factor}",
        )
        for factor in (1, 10)
    )
    print("| | 1× | 10× | Growth |\n|---|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:,.2f} | {large[name]:,.2f} | {large[name] / small[name]:.1f} |")


if __name__ == "__main__":
    main()
