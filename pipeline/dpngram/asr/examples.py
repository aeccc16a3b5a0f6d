"""Training examples: utterances with their symbols. A long one is cut into clauses at aligned word boundaries."""

from typing import NamedTuple

import numpy as np

from dpngram.arrays.tables import Int64
from dpngram.asr.speech import Utterances
from dpngram.asr.symbols import SEPARATOR

MAX_EXAMPLE_LENGTH, CLAUSE_LENGTH = 1000, 250  # wide frames


class Example(NamedTuple):
    speech: Utterances
    rows: slice
    symbols: Int64

    @property
    def frame_count(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @property
    def is_long(self) -> bool:
        return self.frame_count > MAX_EXAMPLE_LENGTH


def split_example(example: Example, path: Int64) -> list[Example]:
    """Return `example` in clauses of about `CLAUSE_LENGTH`, given the CTC state of each of its frames."""
    separators = np.flatnonzero(example.symbols == SEPARATOR)
    frames = np.searchsorted(path, 2 * separators + 1)
    clause_count = -(-example.frame_count // CLAUSE_LENGTH)
    is_cut = np.diff(frames * clause_count // example.frame_count, prepend=0) > 0
    rows = example.rows.start + np.r_[0, frames[is_cut], example.frame_count]
    indices = np.r_[-1, separators[is_cut], len(example.symbols)]
    return [
        Example(example.speech, slice(*rows[i : i + 2]), example.symbols[indices[i] + 1 : indices[i + 1]])
        for i in range(len(rows) - 1)
    ]
