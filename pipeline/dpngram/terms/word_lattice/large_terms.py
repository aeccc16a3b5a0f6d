"""Merging the largest terms, whether or not a match connects them.

A frequent word may be several terms: its tokens fill their bins with their nearest neighbours, so that no match
joins two of its variants, or it is too large for one partition.
"""

from dataclasses import dataclass, replace

import numpy as np

from dpngram.arrays.tables import Arrays, Bool, Int8, Int64
from dpngram.terms.candidates import CandidateTerms, Members
from dpngram.terms.partitioning import Edges
from dpngram.terms.word_lattice.embeddings import compare_embeddings
from dpngram.terms.word_lattice.linkage import cluster_embeddings
from dpngram.terms.word_lattice.seeds import find_disjoint_members

MAX_LARGE_TERMS = 64  # among more, short words that only sound alike are merged
MERGE_MARGIN = 0.025  # over the clustering threshold, since aligned members are more alike than arcs


@dataclass(frozen=True, eq=False)
class LargeTerms(Arrays):
    is_large: Bool  # of each term
    mean_embedding: Int8  # of each large term


def describe_large_terms(terms: Int64, embeddings: Int8, term_count: int) -> LargeTerms:
    """Return the large terms of a partition, given the sorted term and the embedding of each member."""
    bounds, is_large = np.searchsorted(terms, np.arange(term_count + 1)), np.zeros(term_count, bool)
    is_large[_find_largest(np.diff(bounds))] = True
    means = np.empty((is_large.sum(), embeddings.shape[1]), np.int8)
    for row, term in enumerate(np.flatnonzero(is_large)):
        means[row] = np.rint(embeddings[bounds[term] : bounds[term + 1]].mean(axis=0))
    return LargeTerms(is_large, means)


def merge_large_terms[Rows: Members](
    members: Rows, terms: CandidateTerms, large: LargeTerms, threshold: float
) -> tuple[Rows, CandidateTerms]:
    """Return `members` and `terms` with the similar `large` terms merged. `threshold` is that of the seeds."""
    indices, merged = np.flatnonzero(large.is_large), np.arange(len(terms))
    rows = _find_largest(np.bincount(members.term, minlength=len(terms))[indices])
    indices, embeddings = indices[rows], large.mean_embedding[rows]
    pairs = np.column_stack(np.triu_indices(len(rows), 1))
    graph = Edges(pairs.astype(np.int32), compare_embeddings(embeddings, pairs))
    merged[indices] = indices[cluster_embeddings(embeddings, graph, threshold + MERGE_MARGIN)[0]]
    priorities = np.bincount(merged, terms.priority)[merged]
    confidences = np.bincount(merged, terms.priority * terms.confidence)[merged] / priorities
    members = replace(members, term=merged[members.term])
    return members[find_disjoint_members(members)], CandidateTerms(priorities, confidences.astype(np.float32))


def _find_largest(sizes: Int64) -> Int64:
    indices = np.argsort(-sizes, kind="stable")[:MAX_LARGE_TERMS]
    return indices[sizes[indices] > 0]
