"""The output files beside a run's store."""

import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TextIO

import numpy as np
import xxhash

from dpngram.errors import DpngramError
from dpngram.formats.csv_files import write_csv
from dpngram.formats.zerospeech import write_classes
from dpngram.labels import get_term_intervals
from dpngram.run import Run, Terms
from dpngram.run.labelled_tables import list_terms, list_transcription
from dpngram.storage.output_directory import OutputDirectory, ProtectedFileError, compute_file_digest
from dpngram.storage.paths import AnyPath, get_filesystem, join_path

TERMS_FILE, TERM_CLASSES_FILE, TRANSCRIPTION_FILE = OUTPUT_FILES = (
    "terms.csv",
    "terms.class",
    "transcription.class",
)
RELEASED_COLUMNS = ["term", "recording", "start", "end", "score"]
TERMS_COLUMNS = [*RELEASED_COLUMNS, "label", "status", "speaker", "gloss"]

KnownOutputs = Sequence[tuple[str, str]]  # the digest and name of each output that the ledger lacks


def check_outputs(path: str, labels: AnyPath | None, tier: str | None) -> KnownOutputs:
    """Raise `ProtectedFileError` if the user modified an output file of the run at `path`.

    Return the replaceable files that predate the run's ledger: the class files, and a terms.csv that equals the
    stored terms, with or without `labels`.
    """
    directory, known_outputs = OutputDirectory(path), []
    for name in OUTPUT_FILES:
        if directory.is_recorded(name) or not get_filesystem(path).isfile(join_path(path, name)):
            continue
        if name != TERMS_FILE:
            known_outputs.append((compute_file_digest(join_path(path, name)), name))
            continue
        with suppress(DpngramError):  # there is no readable result, or `labels` do not fit it
            for terms, names in _list_former_contents(Run.open(path), labels, tier):
                _write_terms(stream := io.StringIO(), terms, names)
                known_outputs.append(
                    (xxhash.xxh3_64_hexdigest(stream.getvalue().encode(errors="surrogateescape")), name)
                )
    _open_directory(path, known_outputs)
    return known_outputs


def write_outputs(run: Run, known_outputs: KnownOutputs = ()) -> tuple[int, int]:
    """Write terms.csv and the class files, with the run's labels. Return the term count and the occurrence count."""
    view, directory = run.open_labels().view, _open_directory(run.path, known_outputs)
    terms = list_terms(run, view)
    with directory.open_text(TERMS_FILE) as stream:
        _write_terms(stream, terms, TERMS_COLUMNS)
    repeated = terms[np.bincount(terms.term)[terms.term] > 1]
    with directory.open_text(TERM_CLASSES_FILE) as stream:
        write_classes(stream, get_term_intervals(repeated))
    transcription = list_transcription(run, view)
    is_unassigned, last_term = transcription.term < 0, np.r_[run.occurrences.term, terms.term].max(initial=-1)
    transcription.term[is_unassigned] = last_term + 1 + np.arange(is_unassigned.sum())
    with directory.open_text(TRANSCRIPTION_FILE) as stream:
        write_classes(
            stream, get_term_intervals(transcription[np.argsort(transcription.term, kind="stable")])
        )
    return len(np.unique(terms.term)), len(terms)


def update_outputs(run: Run) -> None:
    """Write the output files of the finished `run` and its report again, after its labels have changed."""
    from dpngram.report.stage import update_report  # imports Dask

    if not run.entries.transcriptions:  # the job stopped early, and wrote none
        return
    update_report(run)
    try:
        write_outputs(run, check_outputs(run.path, None, None))
    except ProtectedFileError as error:
        logging.getLogger(__name__).warning("The labels are stored, but the outputs lack them: %s", error)


def _list_former_contents(
    run: Run, labels: AnyPath | None, tier: str | None
) -> Iterator[tuple[Terms, Sequence[str]]]:
    """Yield the rows and the columns that dpngram may have written to the terms.csv of `run`."""
    yield run.get_labelled_terms(None), RELEASED_COLUMNS
    yield run.terms(), TERMS_COLUMNS
    yield run.terms(labels, tier), RELEASED_COLUMNS


def _open_directory(path: str, known_outputs: KnownOutputs) -> OutputDirectory:
    remedy = "move or delete it, and run the command again"
    return OutputDirectory(path, OUTPUT_FILES, remedy=remedy, known_outputs=known_outputs)


def _write_terms(stream: TextIO, terms: Terms, names: Sequence[str]) -> None:
    columns = {name: getattr(terms, name).tolist() for name in names}
    columns["score"] = [round(score, 4) for score in columns["score"]]
    write_csv(stream, names, zip(*columns.values(), strict=True))
