"""What the exports say about a run's occurrences and terms."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dpngram.arrays.indexing import group_rows
from dpngram.asr.transcripts import Sentences, find_enclosing_sentences, load_sentences
from dpngram.labels.state import LabelState
from dpngram.run import Run, Terms
from dpngram.run.labelled_tables import list_terms

CONFIRMED = "confirmed"


class Contents:
    """The results of `run` with the labels of `state` applied."""

    def __init__(self, run: Run, state: LabelState) -> None:
        self.run, self.state, self.view = run, state, state.view

    @cached_property
    def sentences(self) -> Sentences:
        return load_sentences(self.run)

    @cached_property
    def sentence_rows(self) -> NDArray[np.intp]:
        """The row of each occurrence's sentence, or -1 if it is in none or, in overlapping speech, in several."""
        rows, sentence_rows = find_enclosing_sentences(self.run, self._labelled_terms, self.sentences)
        result = np.full(len(self._labelled_terms), -1)
        is_single = np.bincount(rows, minlength=len(result))[rows] == 1
        result[rows[is_single]] = sentence_rows[is_single]
        return result

    @cached_property
    def terms(self) -> Terms:
        """The occurrences by term. One whose recording names no speaker has that of its sentence."""
        terms, speakers = self._labelled_terms, np.append(self.sentences.speaker, "")[self.sentence_rows]
        return replace(terms, speaker=np.where(terms.speaker == "", speakers, terms.speaker))

    @cached_property
    def rows_by_term(self) -> dict[int, list[int]]:
        """The rows of each term: the confirmed ones first, and then by typicality."""
        is_inferred = (self.terms.status != CONFIRMED).tolist()
        return {
            term: sorted(rows, key=is_inferred.__getitem__)
            for term, rows in group_rows(self.terms.term).items()
        }

    def count_confirmed(self, rows: list[int]) -> int:
        return int((self.terms.status[rows] == CONFIRMED).sum())

    def list_speakers(self, rows: list[int]) -> list[str]:
        return sorted(set(self.terms.speaker[rows]) - {""})

    @cached_property
    def _labelled_terms(self) -> Terms:
        return list_terms(self.run, self.view)


def get_display_labels(terms: Terms) -> NDArray[np.object_]:
    """Return each row's label, or else its term number."""
    pairs = zip(terms.term.tolist(), terms.label, strict=True)
    return np.array([label or str(term) for term, label in pairs], object)
