from pathlib import Path

import numpy as np

from dpngram import Run
from dpngram.discovery.output_files import write_outputs
from dpngram.formats.annotations import CSV_COLUMNS
from dpngram.formats.csv_files import write_csv
from dpngram.formats.zerospeech import read_classes
from dpngram.labels import get_term_intervals, match_by_iou
from dpngram.labels.rows import HIDE_LABEL, STRIKE_LABEL


def read_transcription_classes(run, *labels):
    """Write the outputs, and return the class of each interval, by its recording and start."""
    with (path := Path(run.path, "labels.csv")).open("w") as stream:
        write_csv(stream, CSV_COLUMNS, labels)
    run.add_labels(path)
    write_outputs(run)
    classes = read_classes(f"{run.path}/transcription.class")
    return {(name, start): int(label) for name, start, _, label in classes.rows()}


def test_the_transcription_follows_the_labels_and_keeps_all_speech(run_copy_path):
    run = Run.open(run_copy_path)
    terms, transcription, before = run.terms(), run.transcription(), read_transcription_classes(run)

    first, second, hidden, struck_term = np.flatnonzero(np.bincount(transcription.term + 1)[1:] > 1)[
        :4
    ].tolist()
    struck, term_rows = transcription[transcription.term == struck_term][:1], terms[terms.term == struck_term]
    labelled = [
        (terms[terms.term == term], label)
        for term, label in [(first, "a"), (second, "a"), (hidden, HIDE_LABEL)]
    ]
    labelled.append(
        (term_rows[match_by_iou(get_term_intervals(struck), get_term_intervals(term_rows))], STRIKE_LABEL)
    )
    after = read_transcription_classes(
        run, *((rows.recording[0], rows.start[0], rows.end[0], label) for rows, label in labelled)
    )

    assert after.keys() == before.keys()
    is_confirmed = match_by_iou(get_term_intervals(transcription), run.open_labels().view.confirmed) >= 0
    confirmed_keys = {(name, start) for _, name, start, *_ in transcription[is_confirmed].rows()}
    for key, term in before.items():
        if key in confirmed_keys:
            assert after[key] == first
        elif term > terms.term.max() or term == hidden or key == (struck.recording[0], struck.start[0]):
            assert after[key] > terms.term.max()
            assert list(after.values()).count(after[key]) == 1
        else:
            assert after[key] == (first if term == second else term)
