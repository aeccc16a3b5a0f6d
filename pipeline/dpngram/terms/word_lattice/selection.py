"""Selection among overlapping terms: each word once, and no fragment of a single longer term."""

import numpy as np

from dpngram.arrays.intervals import compute_overlap
from dpngram.arrays.tables import Bool, Float32, Float64, Int64
from dpngram.terms.candidates import Members
from dpngram.terms.overlaps import find_distinct_members, find_related_pairs
from dpngram.terms.word_lattice.seeds import REFERENCE_LENGTH
from dpngram.terms.word_lattice.templates import LENGTH_SLOPE

MIN_MEMBER_LENGTH = 5  # wide frames; after trimming, a shorter occurrence is too brief to recognize by ear
EDGE_WEIGHT, MAX_EDGE_SCORE = 0.1, 1.5
DISAGREEMENT_WEIGHT, TYPICAL_DISAGREEMENT = 0.5, 0.08
MEMBER_TOLERANCE = 0.13  # under the clustering threshold

MIN_DUPLICATE_IOU = 0.8  # two occurrences that overlap this much are the same
MIN_FRAGMENT_FRACTION = 0.9  # of a term's members, that are inside members of one longer term
MAX_FRAGMENT_PRIORITY_RATIO = 0.5  # of its priority to that of the longer term
MIN_NESTED_FRACTION = 0.8  # of an occurrence's length, inside a longer one that it is a fragment of


def drop_weak_members(
    members: Members, edge_scores: Float32, disagreements: Float32, threshold: float
) -> Members:
    """Return the members that are similar enough to their term, given the boundary scores of their edges.

    A short member with weak edges is more likely a syllable of another word, so it must be more similar. So
    must one that disagrees with its term at one end.
    """
    length_ratios = np.diff(members.interval)[:, 0] / REFERENCE_LENGTH
    edge_evidence = (edge_scores.clip(max=MAX_EDGE_SCORE) - 1) / length_ratios.clip(0.5)
    evidence = members.similarity + EDGE_WEIGHT * edge_evidence + LENGTH_SLOPE * np.log(length_ratios)
    evidence -= DISAGREEMENT_WEIGHT * (disagreements - TYPICAL_DISAGREEMENT).clip(0)
    is_long_enough = np.diff(members.interval)[:, 0] >= MIN_MEMBER_LENGTH
    return members[is_long_enough & (evidence > threshold - MEMBER_TOLERANCE)]


def select_terms(members: Members, priorities: Float64) -> Bool:
    """Return which `members` are not in duplicate terms or fragments, nor duplicates. `priorities` is by term."""
    is_kept = find_distinct_members(members, priorities, MIN_DUPLICATE_IOU)
    sizes = np.bincount(members.term, is_kept)

    def is_nested(inner: Int64, outer: Int64) -> Bool:
        length = inner[1] - inner[0]
        return np.asarray(
            (outer[1] - outer[0] > length) & (compute_overlap(*inner, *outer) >= MIN_NESTED_FRACTION * length)
        )

    terms, (rows, others) = members.term[is_kept], find_related_pairs(members.interval[is_kept], is_nested)
    pairs = terms[rows] << 32 | terms[others]
    pairs, counts = np.unique(pairs, return_counts=True)
    inner, outer = pairs >> 32, pairs & 0xFFFFFFFF
    # In a repeated sentence every word lies inside one phrase, but the lattice finds the word at least about as likely.
    is_fragment = (counts >= MIN_FRAGMENT_FRACTION * sizes[inner]) & (
        priorities[inner] <= MAX_FRAGMENT_PRIORITY_RATIO * priorities[outer]
    )
    return is_kept & ~np.isin(members.term, inner[is_fragment])
