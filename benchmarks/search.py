"""The precision of `search`, with spans and with excerpt files as queries.

    python benchmarks/search.py RUN gold.wrd [--examples 5] [--hours 10]

Each of the 20 most frequent words of six letters or more is searched for with several of its tokens in turn. Of
the first five hits that do not overlap the query, one is correct if its midpoint is in a token of the same word.
A file's own source can serve as its context, so files are also searched for with all the sampled tokens held out.

With --hours, it times the command and spotting instead, on a copy of the run that is repeated to that much speech.
"""

import argparse
import math
import shutil
import tempfile
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from timeit import timeit
from unittest import mock

import numpy as np
import soundfile

from dpngram import Run
from dpngram.arrays.time_units import FRAME_RATE, SAMPLE_RATE
from dpngram.features.entries import load_wide_block
from dpngram.formats.annotations import read_intervals
from dpngram.queries import ranking, search
from dpngram.queries.spotting import Spotter
from dpngram.recordings.decoding.audio import read_spans
from dpngram.segments.blocks import Layout
from dpngram.storage.context import format_entry_name
from dpngram.storage.job_result import commit_result
from dpngram.terms.entries import load_boundaries
from dpngram.terms.occurrences import Occurrences, WordBoundaries
from measuring import measure_process


def sample_tokens(gold, tokens_per_word):
    words = Counter(word for word in gold.label if len(word) >= 6).most_common(20)
    rng = np.random.default_rng(0)
    rows = [rng.permutation(np.flatnonzero(gold.label == word))[:tokens_per_word] for word, _ in words]
    return gold[np.concatenate(rows)]


def write_query_files(run, tokens, directory):
    paths = dict(zip(run.recordings.name, run.recordings.path, strict=True))
    for index, (name, start, end, _) in enumerate(tokens.rows()):
        (samples,) = read_spans(paths[name], [(start, end)])
        soundfile.write(file := Path(directory, f"{index}.wav"), samples, SAMPLE_RATE)
        yield str(file)


def compute_precision(run, gold, tokens, queries):
    hits, correct_count = search(run, queries, top=8), 0
    for query, (name, start, end, word) in zip(queries, tokens.rows(), strict=True):
        query_hits, word_tokens = hits[hits.query == query], gold[gold.label == word]
        query_hits = query_hits[
            (query_hits.recording != name) | (query_hits.start >= end) | (query_hits.end <= start)
        ][:5]
        for recording, midpoint in zip(
            query_hits.recording, (query_hits.start + query_hits.end) / 2, strict=True
        ):
            correct_count += (
                (word_tokens.recording == recording)
                & (word_tokens.start < midpoint)
                & (midpoint < word_tokens.end)
            ).any()
    return 100 * correct_count / (5 * len(tokens))


def hold_out_tokens(run, tokens):
    """Return a context manager in which no hit overlaps `tokens`, at any stage of a search."""
    suppress_overlaps = ranking.suppress_overlaps

    def suppress_tokens(hits):
        names, starts, ends = (
            column[:, None] for column in run.convert_to_seconds(hits.recording, hits.start, hits.end)
        )
        is_token = ((names == tokens.recording) & (starts < tokens.end) & (ends > tokens.start)).any(axis=1)
        return suppress_overlaps(replace(hits, score=np.where(is_token, 0, hits.score)))

    return mock.patch.object(ranking, "suppress_overlaps", suppress_tokens)


def shift_times(table, offset):
    return replace(table, start=table.start + offset, end=table.end + offset)


def write_repeated_run(run, hours, directory):
    """Write a copy of `run` in which each recording's speech, terms and boundaries repeat at later times."""
    run, layouts, occurrences, boundaries = (
        Run.open(shutil.copytree(run.path, Path(directory, "run"))),
        [],
        [],
        [],
    )
    for copy in range(math.ceil(hours * 3600 * FRAME_RATE / run.layout.speech.sum())):
        offset, terms = copy * (run.layout.end.max() + FRAME_RATE), run.occurrences.term
        layouts.append(replace(shift_times(run.layout, offset), block=run.layout.block + np.uint64(copy)))
        occurrences.append(replace(shift_times(run.occurrences, offset), term=terms + copy * (terms[-1] + 1)))
        for block, copy_id in zip(run.layout.block_ids, layouts[-1].block_ids, strict=True):
            name = format_entry_name(run.entries.blocks, copy_id)
            run.store.write(name, shift_times(run.load_block(block), offset), compact=True)
            if prefix := run.entries.wide_blocks:
                run.store.write(
                    format_entry_name(prefix, copy_id), shift_times(load_wide_block(run, block), offset)
                )
        if run.entries.wide_blocks:
            boundaries.append(replace(cuts := load_boundaries(run), time=cuts.time + offset))
    layout = run.store.write_version("corpus/repeated", Layout.concatenate(layouts))
    run.store.write(
        name := "corpus/terms", Occurrences.concatenate(occurrences), WordBoundaries.concatenate(boundaries)
    )
    commit_result(run.replace_entries(layout=layout, occurrences=name))
    return run.path


def time_spotting(run):
    """Print the CPU time to load the spotting index, and that of a list for each of the first terms."""
    terms, start = run.convert_to_terms(run.occurrences[run.occurrences.term < 20]), time.process_time()
    spotter = Spotter(run)
    spotter.find_occurrences(terms[:1])
    print(f"index and first list: {time.process_time() - start:.1f} CPU-s")
    for find in (spotter.find_occurrences, spotter.find_similar_terms):
        seconds = [
            timeit(partial(find, terms[terms.term == term]), timer=time.process_time, number=1)
            for term in range(20)
        ]
        print(
            f"{find.__name__}: median {np.median(seconds):.2f}, maximum {max(seconds):.2f} CPU-s",
        )


def time_command(run_path, kind, query):
    cost = measure_process("-m", "dpngram", "search", run_path, query)
    print(f"{kind}: {cost.seconds:.2f} s, {cost.cpu_seconds:.2f} CPU-s, {cost.megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Run.open)
    parser.add_argument("words")
    parser.add_argument("--examples", type=int, default=5)
    parser.add_argument("--hours", type=float)
    parser.add_argument("--spotting", action="store_true", help="only time the spotting index on RUN")
    arguments = parser.parse_args()
    if arguments.spotting:
        return time_spotting(arguments.run)
    run, gold = arguments.run, read_intervals(arguments.words)
    gold = gold[np.isin(gold.recording, run.recordings.name)]
    tokens = sample_tokens(gold, arguments.examples)
    spans = [f"{name}@{start}-{end}" for name, start, end, _ in tokens.rows()]
    with tempfile.TemporaryDirectory() as directory:
        queries = {
            "span": spans,
            "file": list(write_query_files(run, tokens[: 1 if arguments.hours else None], directory)),
        }
        if arguments.hours:
            run_path = write_repeated_run(run, arguments.hours, directory)
            for kind, (query, *_) in [*queries.items(), ("term", ["0"])] * 2:
                time_command(run_path, kind, query)
            cost = measure_process(__file__, run_path, arguments.words, "--spotting")
            print(f"{cost.output}spotting: {cost.megabytes:.0f} MB")
        else:
            for kind, kind_queries in queries.items():
                print(f"{kind}: {compute_precision(run, gold, tokens, kind_queries):.1f}%")
            with hold_out_tokens(run, tokens):
                print(f"held-out file: {compute_precision(run, gold, tokens, queries['file']):.1f}%")


if __name__ == "__main__":
    main()
