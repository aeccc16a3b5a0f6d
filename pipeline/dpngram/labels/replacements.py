"""Where the sound of a replaced recording now lies, for labels that reach the log after its spectra are deleted.

A job compares the recordings that it removes with those that it adds, and stores the intervals that they share.
No spectra of a removed recording are kept.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dpngram.arrays.tables import Id, Int64, Table, Text, UInt8
from dpngram.errors import DpngramError
from dpngram.labels.anchor_search import search_anchors
from dpngram.labels.anchors import BLOCK_FRAMES, MIN_SIMILARITY, Anchor, correlate_blocks
from dpngram.labels.edits import MS_PER_FRAME, Source
from dpngram.labels.relocation import EnvelopeCache
from dpngram.recordings.entries import load_recordings
from dpngram.recordings.manifest import Recordings
from dpngram.storage.context import RunContext
from dpngram.storage.job_result import read_result
from dpngram.storage.store import Store

REPLACEMENTS_GROUP = "job/replacements"
MIN_BLOCK_SIMILARITY = 0.7  # at a shift that a probe has established
PROBE_INTERVAL, PROBE_LENGTH = 150, 60  # frames
MAX_PROBES_PER_RECORDING = 16
MAX_SEARCH_COST = 3 * 10**7  # probes times the seconds that they are sought in
MAX_SEARCHED_RECORDINGS = 200


@dataclass(frozen=True, eq=False)
class Replacements(Table):
    """`start` to `end` ms of the removed recording `audio` lies `shift` ms later in the recording `target`."""

    audio: Id
    name: Text
    start: Int64
    end: Int64
    target: Id
    shift: Int64
    time: Int64  # when the file of `target` was last modified, in microseconds since 1970, or 0

    def follow(self, source: Source) -> Iterator[Source]:
        """Yield the span of `source` in each recording that replaced the one before."""
        visited = set()
        while source.audio not in visited:
            visited.add(source.audio)
            margin = (source.end - source.start) // 4
            is_inside = (self.start <= source.start + margin) & (source.end - margin <= self.end)
            if not len(rows := np.flatnonzero(is_inside & (self.audio == np.uint64(source.audio)))):
                return
            target, shift = int(self.target[rows[-1]]), int(self.shift[rows[-1]])
            yield (source := Source(target, source.name, source.start + shift, source.end + shift))


def load_replacements(store: Store) -> Replacements:
    return Replacements.from_rows(map(tuple, store.read_attributes(REPLACEMENTS_GROUP).get("rows", [])))


def record_replacements(context: RunContext) -> None:
    """Store what the new recordings of the job `context` share with those that only the last result has."""
    source = context.store.source
    stored = [*load_replacements(context.store).rows()]
    rows = [*load_replacements(Store(source)).rows(), *stored] if source else [*stored]
    with suppress(DpngramError):  # there is no earlier result, or it is corrupt
        previous = _read_previous_result(context)
        if previous.entries.catalogue != context.entries.catalogue:
            rows += _compare_results(previous, context)
    if (rows := [*dict.fromkeys(rows)]) != stored:
        context.store.write_attributes(REPLACEMENTS_GROUP, {"rows": rows})


def _read_previous_result(context: RunContext) -> RunContext:
    with suppress(DpngramError):
        return read_result(context.path)
    return read_result(context.store.source.rpartition("/")[0] if context.store.source else context.path)


def _compare_results(previous: RunContext, context: RunContext) -> list[tuple[object, ...]]:
    old, new = load_recordings(previous), load_recordings(context)
    removed, added = old[~np.isin(old.id, new.id)], new[~np.isin(new.id, old.id)]
    if not len(removed) or not len(added):
        return []
    removed, added = (table[np.argsort(table.pack, kind="stable")] for table in (removed, added))
    load_old, load_new = EnvelopeCache(previous).load, EnvelopeCache(context).load
    shifts = _find_shifts(removed, added, load_old, load_new)
    times = dict(zip(added.id.tolist(), map(_get_modification_time, added.path), strict=True))
    rows: list[tuple[object, ...]] = []
    for audio, name in zip(removed.id.tolist(), removed.name, strict=True):
        for target, shift in shifts[audio]:
            is_shared = correlate_blocks(load_old(audio), load_new(target), shift) >= MIN_BLOCK_SIMILARITY
            edges = np.flatnonzero(np.diff(is_shared, prepend=False, append=False))
            for start, end in (edges.reshape(-1, 2) * BLOCK_FRAMES * MS_PER_FRAME).tolist():
                rows.append((audio, name, start, end, target, shift * MS_PER_FRAME, times[target]))
    return rows


def _find_shifts(
    removed: Recordings, added: Recordings, load_old: Callable[[int], UInt8], load_new: Callable[[int], UInt8]
) -> dict[int, set[tuple[int, int]]]:
    """Return the ids of the `added` recordings that have sound of each `removed` one, with the shifts in frames."""
    names = dict(zip(added.id.tolist(), added.name, strict=True))
    id_by_name, shifts = {name: id for id, name in names.items()}, defaultdict(set)
    pending: list[tuple[int | None, dict[Source, Anchor]]] = []
    for audio, name in zip(removed.id.tolist(), removed.name, strict=True):
        target = id_by_name.get(name)
        # A recording that was only re-encoded needs no search.
        if (
            target
            and np.quantile(correlate_blocks(load_old(audio), load_new(target), 0), 0.1) > MIN_SIMILARITY
        ):
            shifts[audio].add((target, 0))
        elif len(pending) < MAX_SEARCHED_RECORDINGS:
            pending.append((target, dict(_list_probes(audio, name, load_old(audio)))))
    searches: Iterable[tuple[dict[Source, Anchor], dict[int, str]]]
    probes = {source: anchor for _, anchors in pending for source, anchor in anchors.items()}
    if len(probes) * added.seconds.sum() <= MAX_SEARCH_COST:
        searches = [(probes, names)]
    else:
        searches = ((anchors, {target: names[target]}) for target, anchors in pending if target)
    for anchors, searched_names in searches:
        for edit in search_anchors(anchors, searched_names, load_new):
            shifts[edit.source.audio].add((edit.target, edit.start_shift // MS_PER_FRAME))
    return shifts


def _list_probes(audio: int, name: str, envelope: UInt8) -> Iterator[tuple[Source, Anchor]]:
    count = min(len(envelope) // PROBE_INTERVAL + 1, MAX_PROBES_PER_RECORDING)
    for index in range(count):
        start = max((2 * index + 1) * len(envelope) // (2 * count) - PROBE_LENGTH // 2, 0)
        end = min(start + PROBE_LENGTH, len(envelope))
        source = Source(audio, name, start * MS_PER_FRAME, end * MS_PER_FRAME)
        yield source, Anchor.from_envelope(envelope, start, end)


def _get_modification_time(path: str) -> int:
    with suppress(OSError):  # the path is a URL
        return Path(path).stat().st_mtime_ns // 1000
    return 0
