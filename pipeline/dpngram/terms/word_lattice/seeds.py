"""Seed terms: average-linkage clusters of likely arcs, each with a score for being a whole word."""

from dataclasses import dataclass, replace

import numpy as np

from dpngram.arrays.indexing import find_run_bounds
from dpngram.arrays.tables import Float32, Float64, Int8, Int64, Table
from dpngram.terms.candidates import Members
from dpngram.terms.partitioning import Edges
from dpngram.terms.word_lattice.arc_graph import Arcs
from dpngram.terms.word_lattice.linkage import cluster_embeddings

REFERENCE_LENGTH = 20  # wide frames

# A word score is a weighted sum of a seed's mean properties, each relative to its value for a typical word.
POSTERIOR_WEIGHT, TYPICAL_POSTERIOR = 0.5, 0.4
BOUNDARY_WEIGHT, TYPICAL_BOUNDARY_SCORE = 0.5, 1.5
COHESION_WEIGHT, TYPICAL_COHESION_MARGIN = 1.5, 0.07  # over the clustering threshold
LENGTH_WEIGHT, MAX_LOG_LENGTH_RATIO = 0.3, 0.3  # a single syllable is part of many words
LEVEL_WEIGHT = 0.04  # for each dB under the mean level: breaths, echoes and lone fricatives


@dataclass(frozen=True, eq=False)
class SeedScores(Table):
    """A row for each term."""

    word_score: Float64
    expected_count: Float64  # of its members that are words: the sum of their posteriors


def cluster_arcs(arcs: Arcs, embeddings: Int8, edges: Edges, threshold: float) -> tuple[Members, SeedScores]:
    """Cluster `arcs` along `edges`, while their mean cosine similarity exceeds `threshold`."""
    clusters, similarities = cluster_embeddings(embeddings, edges, threshold)
    members = Members(clusters, arcs.interval, similarities)  # type: ignore[arg-type]
    rows = find_disjoint_members(members)
    rows = rows[np.bincount(clusters[rows])[clusters[rows]] > 1]
    arcs, terms = arcs[rows], np.unique(clusters[rows], return_inverse=True)[1]
    members, sizes = replace(members[rows], term=terms), np.bincount(terms)

    def average_by_term(values: Float32 | Float64) -> Float64:
        return np.asarray(np.bincount(terms, values) / sizes)

    length_ratios = np.diff(arcs.interval)[:, 0] / REFERENCE_LENGTH
    word_scores = (
        POSTERIOR_WEIGHT * (average_by_term(arcs.posterior) - TYPICAL_POSTERIOR)
        + BOUNDARY_WEIGHT * (average_by_term(arcs.cut_score) - TYPICAL_BOUNDARY_SCORE)
        + COHESION_WEIGHT * (average_by_term(members.similarity) - threshold - TYPICAL_COHESION_MARGIN)
        + LENGTH_WEIGHT * average_by_term(np.log(length_ratios)).clip(max=MAX_LOG_LENGTH_RATIO)
        + LEVEL_WEIGHT * average_by_term(arcs.level).clip(max=0)
    )
    return members, SeedScores(word_scores, np.bincount(terms, arcs.posterior))


def find_disjoint_members(members: Members) -> Int64:
    """Return the row of the most typical of each chain of overlapping `members` of a term, by term and start."""
    start, end = members.positions
    order = np.argsort(start, kind="stable")
    chains = np.cumsum(start[order] >= np.r_[0, np.maximum.accumulate(end[order])][:-1])
    similarities, bounds = members.similarity[order], find_run_bounds(chains)[:-1]
    best = np.flatnonzero(similarities == np.maximum.reduceat(similarities, bounds)[chains - 1])
    return order[best[find_run_bounds(chains[best])[:-1]]]
