"""The speed of the label log: opening it, storing a change, and recomputing the labelled terms.

It works on a temporary copy of RUN, with random terms and a log of random changes. Times are CPU time, except that
storing is also given in wall-clock time, which includes the disk.
"""

import argparse
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np

from dpngram import Run
from dpngram.labels import actions
from dpngram.labels.edits import TRUE, Edit, Field, Source, Span
from dpngram.labels.state import LabelState
from dpngram.terms.occurrences import Occurrences

OCCURRENCES_PER_TERM = 8
WORD_COUNT = 2000
REPEATS = 10

milliseconds: dict[str, list[float]] = defaultdict(list)


@contextmanager
def measure_time(name: str) -> Iterator[None]:
    start_time = time.process_time()
    yield
    milliseconds[name].append(1000 * (time.process_time() - start_time))


def build_occurrences(run: Run, count: int, rng: np.random.Generator) -> Occurrences:
    """Return random occurrences. Recordings are extended in time to 4 occurrences a second, as in real speech."""
    recordings = run.recordings
    rows = rng.choice(len(recordings), count, p=recordings.frames / recordings.frames.sum())
    scale = max(25 * count / recordings.frames.sum(), 1)
    start = (rng.random(count) * recordings.frames[rows] * scale).astype(np.int32)
    terms, scores = np.arange(count) // OCCURRENCES_PER_TERM, np.ones(count)
    return Occurrences(terms, recordings.id[rows], start, start + rng.integers(20, 60, count), scores, scores)


def fill_log(state: LabelState, occurrences: Occurrences, count: int, rng: np.random.Generator) -> None:
    """Append `count` changes: one in ten labels a term, and the others accept, reject or strike a span."""
    rows = state.recordings.find_rows(occurrences.recording)
    inside = np.flatnonzero(occurrences.end < state.recordings.frames[rows])
    sources = [
        Source(audio, state.recordings.name[row], 10 * start, 10 * end)
        for (_, audio, start, end, *_), row in zip(occurrences[inside].rows(), rows[inside], strict=True)
    ]
    [anchor] = state.envelopes.compute_anchors(sources[:1]).values()
    fields = rng.choice(
        [Field.TERM, Field.WORD, Field.REJECTION, Field.STRIKE], count, p=[0.1, 0.5, 0.3, 0.1]
    )
    with patch("os.fsync"):
        for index, field in enumerate(fields.tolist()):
            first, word = rng.integers(len(sources)), f"w{rng.integers(WORD_COUNT)}"
            spans = sources[first : first + (5 if field == Field.TERM else 1)]
            edits = [
                Edit(field, source, word, TRUE * (field > Field.TERM), time=index + 1) for source in spans
            ]
            state.log.append("", "", edits, dict.fromkeys(spans, anchor))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--occurrences", type=int, default=150_000)
    parser.add_argument("--changes", type=int, default=50_000)
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        run = Run.open(shutil.copytree(arguments.run, Path(directory, "run")))
        occurrences = build_occurrences(run, arguments.occurrences, rng)
        fill_log(LabelState(run), occurrences, arguments.changes, rng)
        for name in ("open, with no index", "open"):
            with measure_time(name):
                state = LabelState(run, occurrences)
                assert len(state.view.occurrences)
        state.preload()
        for index in range(REPEATS):
            span = Span(state.recordings.name[index % len(state.recordings)], 0.1, 0.5)
            term = int(state.view.active.term[100 * index])
            for action, values in (
                (actions.label_span, (span, "new")),
                (actions.label_term, (term, f"new{index}")),
                (actions.strike, (span,)),
            ):
                start_time = time.perf_counter()
                with measure_time(action.__name__):
                    action(state, *values)
                milliseconds["any action, wall clock"].append(1000 * (time.perf_counter() - start_time))
                with measure_time("recompute all terms"):
                    assert len(state.view.occurrences)
    for name, values in milliseconds.items():
        print(f"{name}: {np.median(values):.0f} ms")


if __name__ == "__main__":
    main()
