"""Scores an output against a gold transcription."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dpngram.arrays.indexing import is_in_strings
from dpngram.arrays.tables import Table, Text
from dpngram.errors import DpngramError
from dpngram.evaluation.measures import Scores
from dpngram.evaluation.speakers import get_run_speakers, read_speakers
from dpngram.evaluation.terms import score_terms
from dpngram.evaluation.transcriptions import score_phones, score_words
from dpngram.formats.annotations import has_tiers, read_intervals
from dpngram.formats.intervals import Intervals
from dpngram.formats.phone_labels import SILENCE_LABEL, read_phone_labels
from dpngram.formats.recording_index import MediaFile, RecordingIndex
from dpngram.formats.zerospeech import read_classes

if TYPE_CHECKING:
    from dpngram.run import Run, Terms
    from dpngram.storage.paths import AnyPath

__all__ = ["Scores", "evaluate", "score_phones", "score_terms", "score_words"]


def evaluate(
    file: "AnyPath | Run | Terms",
    phones: Path | str | None = None,
    words: Path | str | None = None,
    *,
    phone_tier: str | None = None,
    word_tier: str | None = None,
    speakers: "AnyPath | Run | Mapping[str, str] | None" = None,
    fold: bool = False,
) -> Scores:
    """Score the terms of a run, a table like `Run.terms`, or a .class, .phn or .wrd file, in percent.

    A run, its tables and the files in its directory are scored against the gold of its own recordings.
    The gold `phones` and `words` may be .phn and .wrd files, CSV, TextGrids, ELAN files, or directories of
    those. `speakers` is a CSV file with columns `recording,speaker`, a mapping, or a run; the default is the
    run that is scored. `fold` maps TIMIT's 61 phones to 39.
    """
    if isinstance(file, Table):
        run = getattr(file, "run", None)
        source, hypothesis = run or Path(), select_repeated(file)
    else:
        source = open_source(file)
        run, hypothesis = find_run(source), read_hypothesis(source)
    suffix = source.suffix.lower() if isinstance(source, Path) else ".class"
    needs_index = any(gold is not None and has_tiers(Path(gold)) for gold in (phones, words))
    index = index_recordings(run, hypothesis) if needs_index else RecordingIndex()
    names = None if run is None else {*run.recordings.name, *hypothesis.recording}
    if suffix == ".phn":
        return score_phones(
            hypothesis, read_gold_phones(require_gold(phones, "phones"), phone_tier, index, names), fold
        )
    if suffix == ".wrd":
        return score_words(hypothesis, read_gold_words(require_gold(words, "words"), word_tier, index, names))
    is_same_source = phones is not None and words is not None and Path(phones) == Path(words)
    gold_phones = None if phones is None else read_gold_phones(phones, phone_tier, index, names)
    gold_words = None if words is None else read_gold_words(words, word_tier, index, names)
    if is_same_source and gold_phones and gold_words and np.array_equal(gold_phones.start, gold_words.start):
        raise DpngramError(f"{phones} has one tier for both phones and words: pass --phones or --words alone")
    return score_terms(hypothesis, gold_phones, gold_words, resolve_speakers(speakers, source, hypothesis))


def open_source(source: "AnyPath | Run") -> "Path | Run":
    """Return the run if `source` is a run, a directory or a URL, and otherwise the path of the file."""
    if isinstance(source, str | os.PathLike) and "://" not in str(source) and not Path(source).is_dir():
        return Path(source)
    from dpngram.run import Run  # slow to import, and a file does not need it

    if not isinstance(source, str | os.PathLike | Run):
        raise DpngramError(f"expected a path, a run or rows of `run.terms()`, not a {type(source).__name__}")
    return source if isinstance(source, Run) else Run.open(source)


def find_run(source: "Path | Run") -> "Run | None":
    """Return `source` if it is a run, or else the finished run whose directory contains it, if any."""
    if not isinstance(source, Path):
        return source
    if (source.parent / "store.zarr").is_dir():
        from dpngram.run import Run

        with suppress(DpngramError):  # the run is unfinished
            return Run.open(source.parent)
    return None


def select_repeated(terms: "Terms") -> Intervals:
    """Return the occurrences of the terms that have two or more. Term -1, in a transcription, is no term."""
    terms = terms[terms.term >= 0]
    return Intervals(terms.recording, terms.start, terms.end, terms.term)[
        np.bincount(terms.term)[terms.term] > 1
    ]


def read_hypothesis(source: "Path | Run") -> Intervals:
    """Return the intervals of a file, or the occurrences of a run's terms that have two or more."""
    if not isinstance(source, Path):
        return select_repeated(source.terms())
    suffix = source.suffix.lower()
    if suffix in (".csv", ".textgrid", ".eaf"):
        raise DpngramError(f"{source} is not a run, or a .class, .phn or .wrd file")
    if suffix in (".phn", ".wrd"):
        return read_intervals(source, disjoint=suffix == ".phn")
    return read_classes(source)


def resolve_speakers(
    speakers: "AnyPath | Run | Mapping[str, str] | None", source: "Path | Run", hypothesis: Intervals
) -> Mapping[str, str] | Text | None:
    """Return `speakers` as `score_terms` takes them. By default use the run's, if each occurrence has one."""
    if isinstance(speakers, Mapping):
        return speakers
    if speakers is not None:
        speaker_source = open_source(speakers)
        if isinstance(speaker_source, Path):
            return read_speakers(speaker_source)
        return get_run_speakers(speaker_source, hypothesis)
    if isinstance(source, Path):
        return None
    run_speakers = get_run_speakers(source, hypothesis)
    return None if (run_speakers == "").any() else run_speakers


def require_gold(gold: Path | str | None, name: str) -> Path | str:
    """Return `gold`, or raise `DpngramError` if the option `--name` was not given."""
    if gold is None:
        raise DpngramError(f"scoring this file type requires gold {name}: pass --{name}")
    return gold


def index_recordings(run: "Run | None", hypothesis: Intervals) -> RecordingIndex:
    """Index the recordings of `hypothesis` by name and, if there is a `run`, by its file paths."""
    from dpngram.labels import index_run

    media_files = [] if run is None else index_run(run).media_files
    other_names = set(hypothesis.recording).difference(media.recording for media in media_files)
    return RecordingIndex([*media_files, *map(MediaFile, sorted(other_names))])


def read_gold_phones(
    path: Path | str, tier: str | None, index: RecordingIndex, names: Collection[str] | None = None
) -> Intervals:
    return validate_gold(path, read_phone_labels(path, tier, index), names)


def read_gold_words(
    path: Path | str, tier: str | None, index: RecordingIndex, names: Collection[str] | None = None
) -> Intervals:
    return validate_gold(path, read_intervals(path, tier, likely="word", recordings=index), names)


def validate_gold(path: Path | str, gold: Intervals, names: Collection[str] | None) -> Intervals:
    """Return the non-empty intervals of `gold` in the recordings `names`. Raise `DpngramError` if all are silence."""
    gold = gold[gold.start < gold.end]
    if not (gold.label != SILENCE_LABEL).any():
        raise DpngramError(f"{path} has no non-empty interval with a label other than {SILENCE_LABEL}")
    # If the gold has none of `names`, scoring reports that with an example of its own names.
    return gold if names is None else gold[is_in_strings(gold.recording, names)] or gold
