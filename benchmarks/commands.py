"""The time and memory of every command and of its Python function, on an input and on one ten times larger.

python benchmarks/commands.py CORPUS WORK [--encoder MODEL] [--only WORD ...]

CORPUS contains audio/, gold.phn and gold.wrd. The inputs are perturbed versions of it, made in WORK.
"""

import argparse
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from corpora import write_perturbed_corpus, write_reshaped_corpus
from dpngram.formats.annotations import read_intervals
from dpngram.formats.csv_files import write_csv
from measuring import ProcessCost, measure_process

CORPUS_LAYOUTS = "tiny files", "one file", "no pauses", "repetitive"
SENTENCE_COUNT = 100


class CommandBenchmark(NamedTuple):
    name: str
    arguments: list[object]  # of the command
    call: str  # the equivalent Python call

    def measure_cost(self, use_python_api: bool) -> ProcessCost:
        if use_python_api:
            return measure_process("-c", f"import dpngram; dpngram.{self.call}")
        return measure_process("-m", "dpngram", *self.arguments)


def create_benchmark(
    name: str, function: str, *values: Path | str | int, **options: Path | str | int
) -> CommandBenchmark:
    """Return a benchmark whose Python call passes `values` and then `options` positionally."""
    flags = [token for option, value in options.items() for token in (f"--{option}", value)]
    literals = tuple(
        str(value) if isinstance(value, Path) else value for value in (*values, *options.values())
    )
    return CommandBenchmark(name, [*function.split("."), *values, *flags], f"{function}(*{literals})")


def write_file_list(path: Path, files: list[Path]) -> Path:
    path.write_text("".join(f"{file}\n" for file in files))
    return path


def write_sentences(path: Path, gold_words: Path, files: list[Path]) -> Path:
    """Write the gold words of the first `SENTENCE_COUNT` of `files` as one sentence each."""
    words = read_intervals(gold_words).group_by_recording()
    with path.open("w", encoding="utf-8") as stream:
        rows = ((file.stem, " ".join(words[file.stem].label)) for file in files[:SENTENCE_COUNT])
        write_csv(stream, ["recording", "text"], rows)
    return path


def generate_benchmarks(
    corpus: Path, scratch_directory: Path, encoder: str | None
) -> Iterator[CommandBenchmark]:
    shutil.rmtree(scratch_directory, ignore_errors=True)
    scratch_directory.mkdir()
    audio, run, phn, wrd = (
        corpus / "audio",
        scratch_directory / "run",
        corpus / "gold.phn",
        corpus / "gold.wrd",
    )
    files = sorted(audio.rglob("*.flac"))
    initial_list = write_file_list(
        scratch_directory / "initial.txt", [file for index, file in enumerate(files) if index % 10]
    )
    yield CommandBenchmark(
        "dry run", ["discover", audio, "--out", run, "--dry-run"], f"estimate({str(audio)!r}, {str(run)!r})"
    )
    yield create_benchmark("discover", "discover", initial_list, out=run)
    yield create_benchmark("resume", "discover", initial_list, out=run)
    yield create_benchmark("extend by a ninth", "discover", audio, out=run)
    yield create_benchmark("status", "status", run)
    yield create_benchmark("evaluate", "evaluate", run / "terms.class", phones=phn, words=wrd)
    for format in ("eaf", "concordance", "clips"):
        yield create_benchmark(
            f"export {format}", "export", run, format=format, out=scratch_directory / format
        )
    thresholds, sweep_directory = [3, 4, 5, 6], str(scratch_directory / "sweep")
    yield CommandBenchmark(
        "sweep of four points",
        [
            "sweep",
            run,
            "--grid",
            f"terms.threshold={','.join(map(str, thresholds))}",
            "--out",
            sweep_directory,
        ],
        f"sweep({str(run)!r}, {{'terms.threshold': {thresholds}}}, {sweep_directory!r})",
    )
    yield create_benchmark("search", "search", run, f"{files[0].stem}@0.6-1.2")
    yield create_benchmark("units", "units", run)
    yield create_benchmark("words", "words", run, count=10)
    yield create_benchmark("phones build", "phones.build", audio, labels=phn, out=scratch_directory / "base")
    yield create_benchmark(
        "phones recognize",
        "phones.recognize",
        scratch_directory / "base",
        audio,
        out=scratch_directory / "recognized.phn",
    )
    for shape in CORPUS_LAYOUTS:
        reshaped_corpus = write_reshaped_corpus(corpus, corpus.with_name(f"{corpus.name} {shape}"), shape)
        yield create_benchmark(
            f"discover, {shape}", "discover", reshaped_corpus / "audio", out=scratch_directory / shape
        )
    if encoder:
        encoder_list, output_directory = (
            write_file_list(scratch_directory / "encoder.txt", files),
            scratch_directory / "encoded",
        )
        call = f"discover({str(encoder_list)!r}, {str(output_directory)!r}, features={encoder!r})"
        yield CommandBenchmark(
            "discover, encoder",
            ["discover", encoder_list, "--out", output_directory, "--features", encoder],
            call,
        )
        sentences = write_sentences(scratch_directory / "sentences.csv", wrd, files)
        yield CommandBenchmark(
            "then with transcripts",
            ["discover", encoder_list, "--out", output_directory, "--transcripts", sentences],
            f"discover({str(encoder_list)!r}, {str(output_directory)!r}, transcripts={str(sentences)!r})",
        )


def print_first_use_times(work_directory: Path) -> None:
    """Print the times of the first commands of a new installation, whose kernel cache is empty."""
    for directory in ("compiled", "first", "second"):
        shutil.rmtree(work_directory / directory, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = str(work_directory / "compiled")
    commands = {
        "`--help`": ["--help"],
        "`demo`, the first time": ["demo", "--out", work_directory / "first"],
        "`demo`, into a new directory": ["demo", "--out", work_directory / "second"],
        "`demo`, into the same directory": ["demo", "--out", work_directory / "second"],
    }
    print("| Command | Seconds | CPU seconds |\n|---|--:|--:|")
    for name, arguments in commands.items():
        cost = measure_process("-m", "dpngram", *arguments)
        print(f"| {name} | {cost.seconds:.1f} | {cost.cpu_seconds:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--encoder", metavar="MODEL")
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="WORD", help="run only steps whose name contains a WORD"
    )
    arguments = parser.parse_args()
    work_directory = arguments.work.resolve()
    small, large = (
        write_perturbed_corpus(arguments.corpus, work_directory / f"{arguments.corpus.name}{factor}", factor)
        for factor in (1, 10)
    )
    print_first_use_times(work_directory)
    # The first column is not shown: it compiles what the demo did not.
    columns = [(small, False), (small, False), (small, True), (large, False), (large, True)]
    step_generators = [
        generate_benchmarks(corpus, work_directory / f"scratch{index}", arguments.encoder)
        for index, (corpus, _) in enumerate(columns)
    ]
    print("\n| | 1× | 1×, Python | 10× | 10×, Python |\n|---|--:|--:|--:|--:|")
    for row in zip(*step_generators, strict=True):
        if any(token in row[0].name for token in arguments.only):
            costs = [
                benchmark.measure_cost(use_python_api)
                for benchmark, (_, use_python_api) in zip(row, columns, strict=True)
            ]
            cells = " | ".join(f"{cost.seconds:.1f} s, {cost.megabytes:.0f}" for cost in costs[1:])
            print(f"| {row[0].name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
