"""The measures of a sweep's points."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dpngram.arrays.intervals import compute_positions, compute_union_length
from dpngram.errors import DpngramError
from dpngram.evaluation import index_recordings, read_gold_phones, read_gold_words
from dpngram.evaluation.measures import Scores, compute_percentage
from dpngram.evaluation.speakers import get_run_speakers
from dpngram.evaluation.terms import score_terms
from dpngram.evaluation.timeline import assign_recording_indices
from dpngram.formats.intervals import Intervals
from dpngram.labels import get_term_intervals
from dpngram.run import Run
from dpngram.storage.paths import AnyPath


@dataclass(frozen=True)
class Gold:
    phones: Intervals | None = None
    words: Intervals | None = None


def read_gold(run: Run, gold: AnyPath | None, phones: AnyPath | None, words: AnyPath | None) -> Gold:
    """Return the gold of the run's recordings. `gold` stands for whichever of `phones` and `words` it holds."""
    if gold is not None:
        found_phones, found_words = _locate_gold(Path(gold))
        phones, words = phones or found_phones, words or found_words
    names = run.recordings.name[np.isin(run.recordings.id, run.layout.recording)]
    with_speech = Intervals.from_rows((name, 0, 0, "") for name in names)
    index, tables = index_recordings(run, with_speech), []
    for path, read in ((phones, read_gold_phones), (words, read_gold_words)):
        tables.append(read(Path(path), None, index, set(run.recordings.name)) if path else None)
    if first := tables[0] or tables[1]:
        assign_recording_indices(with_speech, first)  # raises if it lacks a recording
    return Gold(*tables)


def _locate_gold(path: Path) -> tuple[Path | None, Path | None]:
    """Return the paths of the phones and the words at `path`. A .phn or .wrd file brings its namesake."""
    if not path.exists():
        raise DpngramError(f"the gold {path} does not exist")
    if path.is_dir():
        candidates = [sorted(path.glob(f"*{suffix}")) for suffix in (".phn", ".wrd")]
        if max(map(len, candidates)) > 1:
            raise DpngramError(f"{path} has several .phn or .wrd files: pass --phones and --words instead")
    elif path.suffix.lower() == ".csv":
        raise DpngramError(f"{path} may hold phones or words: pass it as --phones or --words")
    else:
        namesakes = (path.with_suffix(".phn"), path.with_suffix(".wrd"))
        candidates = [[namesake] * (path in namesakes and namesake.is_file()) for namesake in namesakes]
    phones, words = (next(iter(paths), None) for paths in candidates)
    return (phones, words) if phones or words else (path, path)  # tiers of ELAN files or TextGrids


def score_point(run: Run, gold: Gold) -> tuple[Intervals, Scores]:
    """Return the discovered terms of `run`, without labels, and their measures."""
    classes = get_term_intervals(run.convert_to_terms(run.occurrences))
    classes = classes[np.bincount(run.occurrences.term)[run.occurrences.term] > 1]
    scores: Scores = {
        "terms": len(np.unique(classes.label)),
        "occurrences": len(classes),
        "speech_coverage": compute_percentage(_count_covered_frames(run), run.layout.speech.sum()),
    }
    if not (len(classes) and (gold.phones or gold.words)):
        return classes, scores
    speakers = get_run_speakers(run, classes)
    gold_scores = score_terms(classes, gold.phones, gold.words, None if "" in speakers else speakers)
    return classes, scores | {name: score for name, score in gold_scores.items() if name not in scores}


def _count_covered_frames(run: Run) -> int:
    occurrences = run.occurrences
    rows = run.recordings.find_rows(occurrences.recording)
    starts, ends = compute_positions(rows, [occurrences.start, occurrences.end])
    return int(compute_union_length(starts, ends))
