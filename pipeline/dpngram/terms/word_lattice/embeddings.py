"""Fixed-length embeddings of intervals: `SLOT_COUNT` normalized means of their frames, in order of time.

The dot product of two clusters' mean embeddings is the mean cosine of their members, which is average linkage.
"""

import numpy as np

from dpngram.arrays.indexing import find_run_bounds
from dpngram.arrays.tables import Float32, Int8, Int32, Int64
from dpngram.arrays.threads import map_slices
from dpngram.terms.shards import ShardedSpeech
from dpngram_kernels.jit import jit_compile
from dpngram_kernels.wide_frames import WIDE_SCALE, WIDE_WIDTH, WideFrames, compute_dot_product

SLOT_COUNT, END_SLOT_COUNT = 5, 2
EMBEDDING_NORM = np.float32(WIDE_SCALE * SLOT_COUNT**0.5)
SQUARED_NORM = SLOT_COUNT * WIDE_SCALE**2  # of an embedding
BATCH_SIZE, TERM_BATCH_SIZE = 2**13, 2**10


def embed_intervals(frames: WideFrames, intervals: Int64) -> Int8:
    """Return the embeddings `[n, SLOT_COUNT * WIDE_WIDTH]` of `intervals` `[n, 2]`."""
    embeddings = np.empty((len(intervals), SLOT_COUNT, WIDE_WIDTH), np.int8)
    map_slices(
        lambda rows: _fill_slots(frames, intervals[rows], embeddings[rows], np.empty(WIDE_WIDTH, np.int32)),
        len(intervals),
        BATCH_SIZE,
    )
    return embeddings.reshape(len(intervals), SLOT_COUNT * WIDE_WIDTH)


def compare_embeddings(embeddings: Int8, pairs: Int64, others: Int8 | None = None) -> Float32:
    """Return the cosine similarity of each of `pairs` `[n, 2]`: a row of `embeddings` and one of `others`.

    By default, both are rows of `embeddings`.
    """
    pairs, products = np.ascontiguousarray(pairs), np.empty(len(pairs), np.float32)
    columns = embeddings if others is None else others
    map_slices(
        lambda rows: _multiply_pairs(embeddings, columns, pairs[rows], products[rows]), len(pairs), BATCH_SIZE
    )
    return products / np.float32(SQUARED_NORM)


def embed_sharded_intervals(speech: ShardedSpeech, intervals: Int64) -> Int8:
    """Return the embeddings of `intervals` `[n, 2]` in any shards."""
    embeddings = np.empty((len(intervals), SLOT_COUNT * WIDE_WIDTH), np.int8)

    def embed_in_shard(shard: int, rows: Int64) -> None:
        frames, local = speech.load_shard(shard).frames, intervals[rows] - speech.offsets[shard]

        def embed_batch(batch: slice) -> None:
            embeddings[rows[batch]] = embed_intervals(frames, local[batch])

        map_slices(embed_batch, len(rows), BATCH_SIZE)

    for group in speech.group_by_shard(intervals[:, 0]):
        embed_in_shard(*group)
    return embeddings


def measure_end_disagreement(embeddings: Int8, terms: Int64) -> Float32:
    """Return how much less similar `[n, 2]` each embedding is to its term at its start and end than on average.

    `terms` must be sorted. An interval that shares only a word's start or end with the others has a high value.
    """
    cosines = np.empty((len(terms), SLOT_COUNT), np.float32)
    slots = embeddings.reshape(-1, SLOT_COUNT, WIDE_WIDTH)
    bounds = find_run_bounds(terms)

    def compare_batch(batch: slice) -> None:
        _compare_slots(slots, bounds[batch.start : batch.stop + 1], np.empty(WIDE_WIDTH, np.int64), cosines)

    map_slices(compare_batch, len(bounds) - 1, TERM_BATCH_SIZE)
    ends = cosines[:, :END_SLOT_COUNT].mean(axis=1), cosines[:, -END_SLOT_COUNT:].mean(axis=1)
    return np.asarray(cosines.mean(axis=1, keepdims=True) - np.column_stack(ends))


@jit_compile
def _compare_slots(slots: Int8, term_bounds: Int64, total: Int64, cosines: Float32) -> None:
    """Set `cosines` to the mean cosine of each slot with that slot of the other members of its term."""
    for term in range(len(term_bounds) - 1):
        first, last = term_bounds[term], term_bounds[term + 1]
        for slot in range(SLOT_COUNT):
            for k in range(WIDE_WIDTH):
                total[k] = 0
            for row in range(first, last):
                for k in range(WIDE_WIDTH):
                    total[k] += slots[row, slot, k]
            for row in range(first, last):
                product = 0
                for k in range(WIDE_WIDTH):
                    product += slots[row, slot, k] * (total[k] - slots[row, slot, k])
                cosines[row, slot] = product / (max(last - first - 1, 1) * WIDE_SCALE**2)


@jit_compile
def _fill_slots(frames: WideFrames, intervals: Int64, embeddings: Int8, total: Int32) -> None:
    for row in range(len(intervals)):
        start, length = intervals[row, 0], intervals[row, 1] - intervals[row, 0]
        radius = max(length / SLOT_COUNT, 1.0)  # of a triangular window, so that neighbouring slots overlap
        for slot in range(SLOT_COUNT):
            centre = (slot + 0.5) * length / SLOT_COUNT
            for k in range(WIDE_WIDTH):
                total[k] = 0
            for frame in range(max(0, int(centre - radius)), min(length, int(centre + radius) + 1)):
                weight = np.int16(max(0.0, 64 * (1 - abs(frame + 0.5 - centre) / radius)))
                for k in range(WIDE_WIDTH):
                    total[k] += np.int32(weight * frames[start + frame, k])
            energy = 1
            for k in range(WIDE_WIDTH):
                energy += np.int64(total[k]) * total[k]
            scale = np.float32(WIDE_SCALE / np.sqrt(energy))
            for k in range(WIDE_WIDTH):
                embeddings[row, slot, k] = np.int32(np.rint(np.float32(total[k]) * scale))


@jit_compile
def _multiply_pairs(embeddings: Int8, others: Int8, pairs: Int64, products: Float32) -> None:
    for row in range(len(pairs)):
        products[row] = compute_dot_product(embeddings[pairs[row, 0]], others[pairs[row, 1]])
