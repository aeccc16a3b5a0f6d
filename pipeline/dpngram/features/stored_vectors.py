"""An encoder's vectors, stored until the job ends.

So the projection's sample is encoded only once, and several workers can share the encoding of one block.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.indexing import find_run_bounds, group_rows
from dpngram.arrays.tables import Arrays, Float32, Id, Int32
from dpngram.features.scheduling import map_source
from dpngram.features.sources import Segment, compute_part_vectors
from dpngram.features.sources.protocol import FeatureSource
from dpngram.features.vectors import Vectors
from dpngram.runtime.pool import Pool
from dpngram.segments.blocks import PART_FRAMES, Layout, Parts, Segments
from dpngram.storage.context import format_entry_name
from dpngram.storage.store import CorruptEntryError, Store

ENTRY_FRAMES = 2 * PART_FRAMES  # of speech, which is also a task's work


@dataclass(frozen=True, eq=False)
class StoredVectors(Arrays):
    """The segments of some whole parts of one block. Segment s has `length[s]` rows of `vectors`."""

    recording: Id
    start: Int32
    end: Int32
    length: Int32
    vectors: Float32


def store_vectors(pool: Pool, source: FeatureSource, prefix: str, parts: Layout, gpu: bool) -> None:
    """Encode `parts`, which are in manifest order, into entries under `prefix`."""
    items = []
    for block_id, rows in group_rows(parts.block).items():
        for indices in group_rows(np.cumsum(parts.speech[rows]) // ENTRY_FRAMES).values():
            batch = parts[rows][indices]
            items.append((f"{format_entry_name(prefix, block_id)}-{compute_digest(batch.keys)}", batch))
    map_source(pool, "encode", _write_entries, source, items, 4, gpu)


def list_stored_vectors(store: Store, prefix: str) -> dict[int, list[str]]:
    """Return the names of the entries under `prefix`, by block id."""
    names: dict[int, list[str]] = {}
    for name in Store(store.path).list_entries(f"{prefix}-"):
        names.setdefault(int(name.split("-")[-2], 16), []).append(name)
    return names


def load_or_compute_vectors(
    source: FeatureSource, parts: Parts, names: Iterable[str]
) -> Iterator[tuple[Segment, Vectors]]:
    """Yield what `compute_part_vectors` does, reading the parts that the entries `names` hold."""
    keys = list(zip(parts.recording.tolist(), (parts.start // PART_FRAMES).tolist(), strict=True))
    by_part: dict[tuple[int, int], dict[Segment, Vectors]] = {key: {} for key in keys}
    for name in names:
        with suppress(CorruptEntryError):
            stored = source.context.store.read(name, StoredVectors)
            segments = Segments(stored.recording, stored.start, stored.end).rows()
            for segment, vectors in zip(
                segments, np.split(stored.vectors, np.cumsum(stored.length)[:-1]), strict=True
            ):
                if (part := by_part.get((segment[0], segment[1] // PART_FRAMES))) is not None:
                    part[segment] = vectors.copy()  # a view would retain the entry's other parts
    for start, end in pairwise(find_run_bounds(np.array([bool(by_part[key]) for key in keys]))):
        if by_part[keys[start]]:
            yield from (item for key in keys[start:end] for item in by_part.pop(key).items())
        else:
            yield from compute_part_vectors(source, parts[start:end])


def _write_entries(source: FeatureSource, items: list[tuple[str, Parts]]) -> None:
    store = Store(source.context.store.path)
    for name, parts in items:
        if not store.is_intact(name):
            store.write(name, _encode_parts(source, parts), compact=True, compress=False)


def _encode_parts(source: FeatureSource, parts: Parts) -> StoredVectors:
    segments, vectors = zip(*compute_part_vectors(source, parts), strict=True)
    columns = Segments.from_rows(segments).columns()
    return StoredVectors(**columns, length=np.array([*map(len, vectors)]), vectors=np.concatenate(vectors))
