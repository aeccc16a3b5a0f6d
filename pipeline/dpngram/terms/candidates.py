"""Candidate terms: the result of each partition, before the partitions are merged."""

from dataclasses import dataclass, replace

import numpy as np

from dpngram.arrays.intervals import compute_positions
from dpngram.arrays.tables import Float32, Float64, Int8, Int64, Table
from dpngram.arrays.time_units import convert_to_frames
from dpngram.terms.occurrences import Occurrences
from dpngram.terms.ranking import rank_occurrences
from dpngram.terms.shards import ShardedSpeech
from dpngram.terms.workspace import Step, Workspace


@dataclass(frozen=True, eq=False)
class Members(Table):
    """Occurrences as intervals of rows, sorted by term."""

    term: Int64
    interval: Int64  # [n, 2]
    similarity: Float32  # with the term's other members, up to 1

    @property
    def positions(self) -> Int64:
        """The starts and ends `[2, n]`, on an axis on which different terms never overlap."""
        return compute_positions(self.term, self.interval.T)


@dataclass(frozen=True, eq=False)
class CandidateTerms(Table):
    priority: Float64  # the expected number of its members that are words
    confidence: Float32


def read_candidates[Rows: Members](
    workspace: Workspace, step: Step, kind: type[Rows]
) -> tuple[Rows, CandidateTerms]:
    """Return the members and terms that `step` found, with the terms numbered through all partitions."""
    terms = workspace.read_each(step, CandidateTerms)
    members = (
        replace(table, term=table.term + sum(map(len, terms[:partition])))
        for partition, table in enumerate(workspace.read_each(step, kind))
    )
    return kind.concatenate(members), CandidateTerms.concatenate(terms)


def convert_to_occurrences(
    workspace: Workspace, members: Members, terms: CandidateTerms, shifts: Int8 | None = None
) -> Occurrences:
    """Return `members` as ranked occurrences. `shifts` `[n, 2]` are added to their times."""
    segments = ShardedSpeech.open(workspace).segments
    recording, start, end = segments.convert_rows_to_times(members.interval, workspace.frame_step)
    if shifts is not None:
        start, end = start + shifts[:, 0], end + shifts[:, 1]
    scores, confidences = members.similarity.clip(0, 1), terms.confidence[members.term]
    occurrences = Occurrences(members.term.astype(np.int32), recording, start, end, scores, confidences)
    return rank_occurrences(occurrences, convert_to_frames(workspace.settings.trim))
