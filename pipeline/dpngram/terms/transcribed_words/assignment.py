"""Assigning each token to its own cluster, to a more similar one, or to none."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dpngram.arrays.intervals import compute_overlap
from dpngram.arrays.tables import Bool, Float32, Id, Int8, Int32, Int64, Table
from dpngram.arrays.threads import map_slices
from dpngram.terms.occurrences import Occurrences
from dpngram.terms.transcribed_words.merging import Clusters
from dpngram.terms.transcribed_words.tokens import ALIGNED, CLUSTERED, Tokens
from dpngram.terms.word_lattice.embeddings import EMBEDDING_NORM

MAX_SEARCHED_COUNT = 4000  # the largest clusters, transcribed ones first, are compared with every token
MIN_OWN_SIMILARITY = 0.38  # of a decoded word to its own cluster
MIN_OTHER_SIMILARITY = 0.7  # of any token to another cluster
AGREEMENT_BONUS = 0.3  # for an interval that two sources put in the same cluster
DURATION_WEIGHT = 0.2  # of the log duration, in the choice between overlapping tokens
MAX_OVERLAP_IOU = 0.7  # of occurrences of different terms; those of one term do not overlap at all
MIN_FRAGMENT_FRACTION = 0.8  # of an occurrence's length, and of a term's occurrences, inside those of a word
CONFIDENCE_SLOPE, CONFIDENCE_MIDPOINT = 6, 0.58  # of the logistic function of a term's mean similarity
CENTROID_SCALE = 2**15  # integer products are exact in float32, so BLAS gives the same in any batch
BATCH_SIZE = 2**10


@dataclass(frozen=True, eq=False)
class Assignments(Table):
    cluster: Int32
    recording: Id
    start: Int32
    end: Int32
    similarity: Float32
    is_aligned: Bool


@dataclass(frozen=True, eq=False)
class Nestings(Table):
    """A row for each assigned token of an untranscribed cluster that lies inside one of a transcribed cluster."""

    clusters: Int64  # `inner << 32 | outer`


def assign_tokens(tokens: Tokens, embeddings: Int8, clusters: Clusters) -> tuple[Assignments, Nestings]:
    """Return the tokens of whole recordings that are kept. A transcribed word always stays in its cluster.

    `clusters.token_cluster` must have only the rows of `tokens`.
    """
    own, (rows, others) = clusters.token_cluster, tokens.duplicates.pair.T
    copy_counts = 1 + np.bincount(rows[own[rows] == own[others]], minlength=len(tokens))
    is_aligned = tokens.source == ALIGNED
    similarity, nearest, nearest_similarity = _compare_tokens(clusters, copy_counts, embeddings)

    scores = similarity + AGREEMENT_BONUS * (copy_counts > 1)
    is_kept = (own >= 0) & ((scores > MIN_OWN_SIMILARITY) | np.isin(tokens.source, [CLUSTERED, ALIGNED]))
    is_moved = ~is_aligned & (nearest_similarity > np.maximum(scores * (own >= 0), MIN_OTHER_SIMILARITY))
    term = np.where(is_moved, nearest, np.where(is_kept, own, -1))
    similarity[is_moved] = scores[is_moved] = nearest_similarity[is_moved]

    priorities = scores + DURATION_WEIGHT * np.log(tokens.end - tokens.start)
    ranks = np.argsort(np.lexsort((priorities, is_aligned)))
    rows, others, ious = tokens.overlaps
    is_conflict = (term[others] >= 0) & ((term[rows] == term[others]) | (ious >= MAX_OVERLAP_IOU))
    term[rows[is_conflict & (ranks[others] > ranks[rows]) & ~is_aligned[rows]]] = -1
    assignments = Assignments(term, tokens.recording, tokens.start, tokens.end, similarity, is_aligned)
    return assignments[term >= 0], _find_nestings(tokens, term, clusters.is_transcribed)


def select_occurrences(assignments: Assignments, nestings: Nestings) -> Occurrences:
    """Return the `assignments` of all recordings as unranked occurrences.

    A cluster is left out if it nearly always lies inside one transcribed word, or has one untranscribed token.
    """
    sizes, (pairs, counts) = (
        np.bincount(assignments.cluster),
        np.unique(nestings.clusters, return_counts=True),
    )
    fragments = (pairs >> 32)[counts >= MIN_FRAGMENT_FRACTION * sizes[pairs >> 32]]
    sizes[fragments] = 0
    kept = assignments[assignments.is_aligned | (sizes[assignments.cluster] > 1)]
    kept = kept[np.lexsort((kept.end, kept.start, kept.recording))]  # so that the shards do not decide ties
    term, similarity = np.unique(kept.cluster, return_inverse=True)[1], kept.similarity.clip(0, 1)
    mean_similarities = np.bincount(term, similarity) / np.bincount(term)
    confidence = expit(CONFIDENCE_SLOPE * (mean_similarities - CONFIDENCE_MIDPOINT))[term]
    return Occurrences(term.astype(np.int32), kept.recording, kept.start, kept.end, similarity, confidence)


def _find_nestings(tokens: Tokens, term: Int64, is_cluster_transcribed: Bool) -> Nestings:
    rows, others, _ = tokens.overlaps
    is_transcribed = np.append(is_cluster_transcribed, False)[term]
    overlaps = compute_overlap(tokens.start[rows], tokens.end[rows], tokens.start[others], tokens.end[others])
    is_nested = (term[rows] >= 0) & ~is_transcribed[rows] & is_transcribed[others]
    is_nested &= overlaps >= MIN_FRAGMENT_FRACTION * (tokens.end - tokens.start)[rows]
    return Nestings(term[rows[is_nested]] << 32 | term[others[is_nested]])


def _compare_tokens(
    clusters: Clusters, copy_counts: Int64, embeddings: Int8
) -> tuple[Float32, Int64, Float32]:
    """Return each token's cosine with the rest of its cluster, and its most similar other cluster with that cosine.

    `copy_counts` is the number of tokens in its cluster that have its interval, which are all left out.
    """
    own, sums = clusters.token_cluster, clusters.sums
    sizes, is_transcribed = clusters.sizes[: len(sums)], clusters.is_transcribed[: len(sums)]
    searched = np.lexsort((-sizes, ~is_transcribed))
    searched = searched[((sizes > 1) | (is_transcribed & (sizes > 0)))[searched]][:MAX_SEARCHED_COUNT]
    centroids = sums[searched] / np.linalg.norm(sums[searched], axis=1, keepdims=True).clip(1e-6)
    centroids = np.rint(CENTROID_SCALE * centroids)
    similarity, nearest_similarity = np.zeros((2, len(own)), np.float32)
    similarity[own >= len(sums)], nearest = CONFIDENCE_MIDPOINT, np.full(len(own), -1)

    def compare_batch(rows: slice) -> None:
        vectors, batch_own, counts = embeddings[rows] / EMBEDDING_NORM, own[rows], copy_counts[rows]
        members = np.flatnonzero((batch_own >= 0) & (batch_own < len(sums)))
        members = members[sizes[batch_own[members]] > counts[members]]
        rest = sums[batch_own[members]] - counts[members, None].astype(np.float32) * vectors[members]
        products = np.einsum("nk,nk->n", rest, vectors[members])
        similarity[rows][members] = products / np.linalg.norm(rest, axis=1).clip(1e-6)
        if len(searched):
            products = embeddings[rows].astype(np.float32) @ centroids.T
            products[searched == batch_own[:, None]] = 0
            nearest[rows] = searched[products.argmax(axis=1)]
            nearest_similarity[rows] = products.max(axis=1) / (CENTROID_SCALE * EMBEDDING_NORM)

    map_slices(compare_batch, len(own), BATCH_SIZE)
    return similarity, nearest, nearest_similarity
