"""Merging groups of tokens: each group joins the best larger one that shares its spelling or its intervals."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from dpngram.arrays.indexing import sort_rows
from dpngram.arrays.tables import Arrays, Bool, Float32, Int8, Int32, Int64
from dpngram.terms.transcribed_words.tokens import ALIGNED, DECODED, Duplicates, Tokens
from dpngram.terms.word_lattice.embeddings import BATCH_SIZE, EMBEDDING_NORM, SLOT_COUNT
from dpngram_kernels.wide_frames import WIDE_WIDTH

MAX_GROUP_COUNT = 200_000  # of the largest, which get an embedding of 2.5 kB. The others stay as they are
TOKEN_NOISE = 0.5  # the fraction of a token's squared norm that other tokens of its word do not share
# The score of a merge is the cosine of the two groups, plus these weights times its other evidence.
SPELLING_WEIGHT, OVERLAP_WEIGHT, DURATION_WEIGHT, SIZE_WEIGHT = 0.2, 0.45, -0.3, -0.05
MIN_MERGE_SCORE = 0.88


@dataclass(frozen=True, eq=False)
class Clusters(Arrays):
    token_cluster: Int32  # -1 for a token of no group
    sums: Float32  # of the unit embeddings of the first clusters; the others have none
    sizes: Int64
    is_transcribed: Bool  # whether it has an `ALIGNED` token


def group_tokens(tokens: Tokens, embeddings: Iterable[Int8]) -> Clusters:
    """Return a group for each clustered term and for each key of a word, numbered by descending size.

    `embeddings` are those of consecutive ranges of `tokens`.
    """
    groups, is_word = tokens.term.copy(), np.isin(tokens.source, [ALIGNED, DECODED])
    groups[is_word] = groups.max(initial=-1) + 1 + np.unique(tokens.key[is_word], return_inverse=True)[1]
    sizes = np.bincount(groups[groups >= 0])
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    ranks = np.full(len(sizes) + 1, -1, np.int32)
    ranks[order] = np.arange(len(order))
    groups, offset = ranks[groups], 0
    sums = np.zeros((min(len(order), MAX_GROUP_COUNT), SLOT_COUNT * WIDE_WIDTH), np.float32)
    is_summed = (groups >= 0) & (groups < len(sums))
    for vectors in embeddings:
        members = np.flatnonzero(is_summed[offset : offset + len(vectors)])
        for rows in np.array_split(members, len(members) // BATCH_SIZE + 1):
            present, indices = np.unique(groups[offset + rows], return_inverse=True)
            membership = np.ones(len(rows), np.float32), (indices, np.arange(len(rows)))
            # The sums are integers, so the order of the tokens causes no rounding error.
            sums[present] += scipy.sparse.csr_array(membership, (len(present), len(rows))) @ vectors[rows]
        offset += len(vectors)
    sums /= EMBEDDING_NORM
    return Clusters(
        groups, sums, sizes[order], np.isin(np.arange(len(order)), groups[tokens.source == ALIGNED])
    )


def merge_groups(tokens: Tokens, duplicates: Duplicates, groups: Clusters) -> Clusters:
    """Return the merged `groups`, whose arrays are overwritten. A cluster has the number of its largest group.

    Two words that the sentences spell differently are never merged.
    """
    token_group, sums, sizes, is_transcribed = groups.columns().values()
    is_member, keys = token_group >= 0, np.zeros(len(sizes), np.uint64)
    keys[token_group[is_member]] = tokens.key[is_member]
    log_durations = np.bincount(token_group[is_member], np.log(tokens.end - tokens.start)[is_member]) / sizes
    # For each group, the larger group of each duplicate of its tokens.
    smaller, larger = token_group[duplicates.pair].T
    rows = np.flatnonzero((larger >= 0) & (larger < smaller) & (smaller < len(sums)))
    counts = np.bincount(smaller[rows], minlength=len(sums))
    duplicate_groups = np.split(larger[rows[sort_rows(smaller[rows])]], np.cumsum(counts))

    clusters, clusters_by_key = np.r_[np.arange(len(sizes)), -1], defaultdict[int, set[int]](set)
    for group, key in enumerate(keys[: len(sums)].tolist()):
        shared_counts = Counter(clusters[duplicate_groups[group]].tolist())
        candidates = np.array(sorted(clusters_by_key[key] | shared_counts.keys()), np.int64)
        candidates = candidates[~(is_transcribed[group] & is_transcribed[candidates])]
        if not len(candidates):
            clusters_by_key[key].add(group)
            continue
        rows = np.append(group, candidates)
        norms = np.sqrt(
            np.maximum(np.square(sums[rows]).sum(axis=1) - TOKEN_NOISE * sizes[rows], TOKEN_NOISE / 2)
        )
        scores = (
            sums[candidates] @ sums[group] / (norms[0] * norms[1:])
            + SPELLING_WEIGHT * np.array([cluster in clusters_by_key[key] for cluster in candidates])
            + OVERLAP_WEIGHT
            * np.minimum(np.array([shared_counts[cluster] for cluster in candidates]) / (sizes[group] + 1), 1)
            + DURATION_WEIGHT * abs(log_durations[candidates] - log_durations[group])
            + SIZE_WEIGHT * np.log(sizes[group])
        )
        if scores.max() > MIN_MERGE_SCORE:
            clusters[group] = cluster = candidates[scores.argmax()]
            sums[cluster] += sums[group]
            sizes[cluster], sizes[group] = sizes[cluster] + sizes[group], 0
            is_transcribed[cluster] |= is_transcribed[group]
        clusters_by_key[key].add(int(clusters[group]))
    return Clusters(clusters[token_group], sums, sizes, is_transcribed)
