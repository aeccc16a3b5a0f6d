"""From verified matches to a word list.

Matches train a boundary probe, whose peaks span a lattice of candidate words. Matches also say which candidates
to compare. Likely ones are partitioned and clustered into seeds, each seed is refined against its template, and
the terms that look like whole words are kept.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dpngram.arrays.tables import Arrays, Int8
from dpngram.terms.candidates import CandidateTerms, Members, convert_to_occurrences, read_candidates
from dpngram.terms.excerpts import Excerpts
from dpngram.terms.links import MATCH_STEP
from dpngram.terms.occurrences import Occurrences, WordBoundaries
from dpngram.terms.partitioning import Edges, Partitioning
from dpngram.terms.shards import BLOCK_STEP, SHARD_STEP, ShardedSpeech
from dpngram.terms.word_lattice.arc_graph import (
    ARC_STEP,
    LATTICE_STEP,
    LINK_STEP,
    PARTITION_STEP,
    iterate_edges,
    load_arcs,
)
from dpngram.terms.word_lattice.boundaries import BoundaryScores, compute_edge_shifts, score_edges
from dpngram.terms.word_lattice.embeddings import (
    embed_intervals,
    embed_sharded_intervals,
    measure_end_disagreement,
)
from dpngram.terms.word_lattice.large_terms import LargeTerms, describe_large_terms, merge_large_terms
from dpngram.terms.word_lattice.seeds import SeedScores, cluster_arcs
from dpngram.terms.word_lattice.selection import drop_weak_members, select_terms
from dpngram.terms.word_lattice.templates import (
    SEARCH_MARGIN,
    Templates,
    expand_terms,
    realign_seeds,
    shift_edges,
)
from dpngram.terms.word_lattice.threshold import TokenSample, compute_threshold
from dpngram.terms.workspace import Method, Step, Workspace
from dpngram_kernels.wide_frames import WIDE_WIDTH

MIN_WORD_SCORE = -0.2
SIZE_WEIGHT, TYPICAL_SIZE = 0.08, 8  # a frequent term is more often an affix or a syllable than a rare one is
WORD_SCORE_SLOPE, DISAGREEMENT_SLOPE = 2, 8  # of the log odds that an occurrence is its term's word
DISAGREEMENT_PRIOR_COUNT = 4  # shrinks the mean disagreement of a small term, which is mostly noise


@dataclass(frozen=True, eq=False)
class ShiftedMembers(Members):
    shift: Int8  # [n, 2]: of the start and end, in frames of 10 ms


def _compute_threshold(workspace: Workspace) -> float:
    return compute_threshold(workspace.read_all(ARC_STEP, TokenSample), workspace.settings)


def _find_seeds(
    speech: ShardedSpeech, partition: int, threshold: float
) -> tuple[Members, Templates, SeedScores]:
    workspace = speech.workspace
    is_selected = workspace.read(PARTITION_STEP, 0, Partitioning).partition == partition
    arcs, edges = load_arcs(workspace, is_selected), Edges.concatenate(iterate_edges(workspace, is_selected))
    excerpts = Excerpts.gather(speech, arcs.interval, SEARCH_MARGIN, WIDE_WIDTH)
    intervals = excerpts.convert_from_speech(arcs.interval)
    seeds, scores = cluster_arcs(arcs, embed_intervals(excerpts.frames, intervals), edges, threshold)
    seeds = seeds[scores.word_score[seeds.term] > MIN_WORD_SCORE + SIZE_WEIGHT * np.log(2 / TYPICAL_SIZE)]
    return *realign_seeds(speech, excerpts, seeds, threshold), scores


def _cluster_partition(workspace: Workspace, partition: int) -> list[Arrays]:
    """Return the terms that grow from the arcs of `partition`. Their members may overlap any other term's."""
    speech = ShardedSpeech.open(workspace)
    threshold = _compute_threshold(workspace)
    members, templates, scores = _find_seeds(speech, partition, threshold)
    members = expand_terms(speech, members, templates, threshold)
    boundary_scores = workspace.read_all(LATTICE_STEP, BoundaryScores).boundary_score
    members = shift_edges(speech, boundary_scores, members)

    embeddings = embed_sharded_intervals(speech, members.interval)
    large_terms = describe_large_terms(members.term, embeddings, len(scores))
    disagreements = measure_end_disagreement(embeddings, members.term)
    sizes = np.bincount(members.term, minlength=len(scores))
    term_disagreements = np.maximum(*(np.bincount(members.term, end, len(scores)) for end in disagreements.T))
    term_disagreements = term_disagreements / (sizes + DISAGREEMENT_PRIOR_COUNT)
    edge_scores = score_edges(boundary_scores, speech.segments.bounds, members.interval)
    members = drop_weak_members(members, edge_scores, disagreements.max(axis=1), threshold)

    sizes = np.bincount(members.term, minlength=len(scores)).clip(2)
    word_scores = scores.word_score - SIZE_WEIGHT * np.log(sizes / TYPICAL_SIZE)
    members = members[word_scores[members.term] > MIN_WORD_SCORE]
    log_odds = WORD_SCORE_SLOPE * word_scores - DISAGREEMENT_SLOPE * term_disagreements
    shifts = compute_edge_shifts(boundary_scores, speech.segments.bounds, members.interval)
    return [
        ShiftedMembers(**members.columns(), shift=shifts),
        CandidateTerms(scores.expected_count, expit(log_odds)),
        large_terms,
    ]


def _merge_partitions(workspace: Workspace) -> tuple[Occurrences, WordBoundaries]:
    members, terms = read_candidates(workspace, REFINE_STEP, ShiftedMembers)
    large_terms = workspace.read_all(REFINE_STEP, LargeTerms)
    members, terms = merge_large_terms(members, terms, large_terms, _compute_threshold(workspace))
    members = members[select_terms(members, terms.priority)]
    boundaries = workspace.read_all(ARC_STEP, WordBoundaries)
    return convert_to_occurrences(workspace, members, terms, members.shift), boundaries


REFINE_STEP = Step("refine", _cluster_partition, uses_settings=True)
WORD_LATTICE = Method(
    [BLOCK_STEP, SHARD_STEP, MATCH_STEP, LINK_STEP, LATTICE_STEP, ARC_STEP, PARTITION_STEP, REFINE_STEP],
    _merge_partitions,
)
