"""The first half of the features stage, for every source but MFCCs: vectors become stored wide frames.

The search frames are derived from those, so no setting of the search or of a later stage runs an encoder again.
"""

from functools import partial

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.features.batched_encoding import encode_blocks
from dpngram.features.entries import compute_wide_frames, compute_wide_key
from dpngram.features.feature_block import WIDE_STEP, WideBlock
from dpngram.features.projection import Projection, fit_projection
from dpngram.features.sample import get_or_fit_entry
from dpngram.features.scheduling import map_source
from dpngram.features.sources import get_source
from dpngram.features.sources.encoder import EncoderSource
from dpngram.features.sources.protocol import FeatureSource
from dpngram.features.sources.whisper import WhisperSource
from dpngram.features.stored_vectors import list_stored_vectors, load_or_compute_vectors, store_vectors
from dpngram.features.voices import build_wide_block
from dpngram.runtime.pool import Pool
from dpngram.segments.blocks import Layout, Parts
from dpngram.segments.entries import load_layout, sort_parts
from dpngram.settings.discovery import FeatureSettings
from dpngram.storage.context import RunContext, format_entry_name

MAX_BALANCED_ROUNDS = 8  # of one block for each worker; with more, the last takes little of the time


def run_wide_stage(pool: Pool, context: RunContext, settings: FeatureSettings) -> RunContext:
    """Fit the projection and write the wide blocks. `settings` are from `FeatureSource.identify_features`."""
    key, layout, source = compute_wide_key(context, settings), load_layout(context), get_source(context)
    prefix = f"blocks/encoded{key}"
    is_batched = isinstance(source, WhisperSource) and bool(pool.gpu_workers)
    gpu, encoded_parts = source.supports_gpu and not is_batched, layout[:0]

    def fit_sample(sample: Layout) -> Projection:
        nonlocal encoded_parts
        if isinstance(source, EncoderSource):
            store_vectors(pool, source, prefix, encoded_parts := sample, gpu)
        names = [name for names in list_stored_vectors(context.store, prefix).values() for name in names]
        return pool.call("project", _fit_sample, source, sample, names)

    name = get_or_fit_entry(pool, context, f"corpus/projection{key}", fit_sample)
    wide_blocks = f"blocks/wide{compute_digest(key, context.store.read(name, Projection))}"
    context = context.replace_entries(projection=name, wide_blocks=wide_blocks)
    if is_batched:
        encode_blocks(pool, WhisperSource(context))
    else:
        if isinstance(source, EncoderSource):
            parts = _select_last_round(context, len(pool.gpu_workers) or pool.thread_count)
            store_vectors(pool, source, prefix, parts[~np.isin(parts.keys, encoded_parts.keys)], gpu)
        stored = list_stored_vectors(context.store, prefix)
        blocks = [(index, stored.get(id, [])) for index, id in enumerate(layout.block_ids.tolist())]
        map_source(pool, "encode", run_task, get_source(context), blocks, 1, gpu)
    return context


def run_task(source: FeatureSource, blocks: list[tuple[int, list[str]]]) -> None:
    """Write those of `blocks` that the store lacks. Each is an index and the names of its stored vectors."""
    context, layout = source.context, load_layout(source.context)
    for index, stored_names in blocks:
        name = format_entry_name(context.entries.wide_blocks, layout.block_ids[index])
        parts = layout.get_block_parts(index)
        context.store.get_or_compute(name, WideBlock, partial(_build_block, source, parts, stored_names))


def count_last_round(block_count: int, worker_count: int) -> int:
    """Return how many of `block_count` blocks are encoded in smaller tasks, since they would leave workers idle."""
    return block_count % worker_count if block_count < MAX_BALANCED_ROUNDS * worker_count else 0


def _select_last_round(context: RunContext, worker_count: int) -> Layout:
    """Return the parts of the last `count_last_round` blocks that the store lacks."""
    layout, prefix = load_layout(context), context.entries.wide_blocks
    stored = set(context.store.list_entries(prefix))
    missing = [id for id in layout.block_ids.tolist() if format_entry_name(prefix, id) not in stored]
    ids = np.array(missing[len(missing) - count_last_round(len(missing), worker_count) :], np.uint64)
    return sort_parts(context, layout[np.isin(layout.block, ids)])


def _fit_sample(source: FeatureSource, parts: Parts, stored_names: list[str]) -> Projection:
    by_segment = dict(load_or_compute_vectors(source, parts, stored_names))
    vectors = np.concatenate([by_segment.pop(segment) for segment in sorted(by_segment)])
    return fit_projection(vectors, WIDE_STEP, source.count_covariates())


def _build_block(source: FeatureSource, parts: Parts, stored_names: list[str]) -> WideBlock:
    by_segment = {
        segment: compute_wide_frames(source.context, vectors)
        for segment, vectors in load_or_compute_vectors(source, parts, stored_names)
    }
    return build_wide_block(source.context, by_segment, np.concatenate([*by_segment.values()]))
