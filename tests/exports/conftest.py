from typing import NamedTuple

import pytest

from dpngram.labels import actions
from dpngram.labels.edits import Span
from dpngram.run import Run
from dpngram.storage.job_result import commit_result
from support.transcripts import add_transcripts


class LabelledRun(NamedTuple):
    run: Run
    confirmed: Span  # the second occurrence of term 1
    word: str = '=ŋa "猫" <test>'
    gloss: str = "-dog & <b>cat</b>"
    note: str = "rare; @home"


@pytest.fixture
def labelled_run(run_copy_path, tmp_path):
    """A run in which term 1 is labelled, and each recording is one translated sentence of its own speaker."""
    run = Run.open(run_copy_path)
    rows = [f"{name},text of {name},about {name},{name.title()}" for name in run.recordings.name]
    (path := tmp_path / "sentences.csv").write_text("\n".join(["recording,text,translation,speaker", *rows]))
    commit_result(add_transcripts(run, path))
    terms = run.terms()
    _, *span = next(iter(terms[terms.term == 1][1:].rows()))[:4]
    result, state = LabelledRun(Run.open(run), Span(*span)), run.open_labels()
    actions.label_term(state, 1, result.word, confirmed=[result.confirmed])
    actions.describe_word(state, result.word, result.gloss, result.note)
    return result
