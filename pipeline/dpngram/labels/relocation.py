"""Finding where the spans of the log are in a run's current recordings."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpngram.arrays.indexing import group_rows
from dpngram.arrays.intervals import compute_positions
from dpngram.arrays.tables import Int64, Table, UInt8
from dpngram.labels.anchors import Anchor, compute_envelope
from dpngram.labels.edits import MS_PER_FRAME, SPAN_FIELDS, Edit, Edits, Field, Source
from dpngram.recordings.duplicates.tables import Copies, get_copy_offsets
from dpngram.recordings.entries import Pack, load_duplicate_intervals, load_recordings
from dpngram.storage.context import RunContext

MAX_CACHED_BYTES = 2**28  # the envelopes of 60 hours


@dataclass(frozen=True, eq=False)
class Positions(Table):
    """Intervals on one axis: a row of the run's recordings times 2**32, plus milliseconds. -1 is no position."""

    start: Int64
    end: Int64


def split_positions(positions: Int64) -> tuple[Int64, Int64]:
    """Return the recording's row and the milliseconds of each of `positions`."""
    return positions >> 32, positions & (2**32 - 1)


class EnvelopeCache:
    """The envelopes of a run's recordings, which are read one pack at a time. It is thread-safe."""

    def __init__(self, context: RunContext) -> None:
        self._store, self._lock = context.store, threading.Lock()
        recordings = load_recordings(context)
        self._pack_by_id: dict[int, str] = dict(zip(recordings.id.tolist(), recordings.pack, strict=True))
        self._packs: OrderedDict[str, dict[int, UInt8]] = OrderedDict()
        self._sizes: dict[str, int] = {}

    def __contains__(self, recording: int) -> bool:
        return recording in self._pack_by_id

    def add_recordings(self, context: RunContext) -> None:
        """Add the recordings of another result of the run, as far as their packs are intact."""
        recordings = load_recordings(context)
        recordings = recordings[np.array([id not in self for id in recordings.id.tolist()], bool)]
        for pack, rows in group_rows(recordings.pack).items():
            if self._store.is_intact(pack):
                self._pack_by_id |= dict.fromkeys(recordings.id[rows].tolist(), pack)

    def load(self, recording: int) -> UInt8:
        name = self._pack_by_id[recording]
        with self._lock:
            if name not in self._packs:
                pack = self._store.read(name, Pack)
                envelope = compute_envelope(pack.spectra)
                parts = np.split(envelope, pack.frames.cumsum()[:-1])
                self._packs[name] = dict(zip(pack.id.tolist(), parts, strict=True))
                self._sizes[name] = envelope.nbytes
                while len(self._packs) > 1 and sum(self._sizes.values()) > MAX_CACHED_BYTES:
                    del self._sizes[self._packs.popitem(last=False)[0]]
            self._packs.move_to_end(name)
            return self._packs[name][recording]

    def preload(self) -> None:
        """Read packs until the cache is nearly full."""
        for recording in {pack: recording for recording, pack in self._pack_by_id.items()}.values():
            self.load(recording)
            with self._lock:
                if sum(self._sizes.values()) > 0.9 * MAX_CACHED_BYTES:
                    return

    def compute_anchors(self, sources: Sequence[Source]) -> dict[Source, str]:
        """Return the formatted anchor of each of `sources` whose recording is known."""
        known = dict.fromkeys(source for source in sources if source.audio in self)
        return {
            source: Anchor.from_envelope(
                self.load(source.audio), source.start // MS_PER_FRAME, -(-source.end // MS_PER_FRAME)
            ).format()
            for source in sorted(known, key=lambda source: self._pack_by_id[source.audio])
        }


class Locator:
    """Maps the spans of edits to positions in the audio that the run searches."""

    def __init__(self, context: RunContext) -> None:
        self.recordings, self._duplicates = load_recordings(context), load_duplicate_intervals(context)
        self.lengths = np.ceil(self.recordings.seconds * 1000).astype(np.int64)
        self._row_by_id = {id: row for row, id in enumerate(self.recordings.id.tolist())}
        self._targets = {id: (row, 0) for id, row in self._row_by_id.items()}  # a row, and a shift in ms
        if get_copy_offsets(context.store, context.entries.copies):
            for copy, original, offset in context.store.read(context.entries.copies, Copies).rows():
                self._targets[copy] = self._row_by_id[original], round(offset * 1000)
        self._relocated: dict[tuple[int, int, int], tuple[int, int]] = {}

    def add_locations(self, edits: Edits) -> bool:
        """Use the location edits among `edits`. Return whether one refers to a recording of the run."""
        locations, is_used = edits[edits.field == Field.LOCATION], False
        for row in locations.compute_order().tolist():
            if target := self._targets.get(int(locations.target[row])):
                audio, _, start, end = locations.get_source(row)
                self._relocated[audio, start, end] = target[0], target[1] + int(locations.start_shift[row])
                is_used = True
        return is_used

    def locate(self, edits: Edits) -> Positions:
        """Return the position of the span of each of `edits`, or -1 if it has none or its sound has gone."""
        spans = zip(edits.audio.tolist(), edits.start.tolist(), edits.end.tolist(), strict=True)
        targets = [self._targets.get(span[0]) or self._relocated.get(span, (-1, 0)) for span in spans]
        rows, shifts = np.array(targets, np.int64).reshape(-1, 2).T.copy()
        rows[~np.isin(edits.field, SPAN_FIELDS)] = -1
        midpoints = (edits.start.astype(np.int64) + edits.end) // 2 + shifts
        # A copy may extend beyond its original, with silence.
        rows[(rows >= 0) & ((midpoints < 0) | (midpoints > np.append(self.lengths, 0)[rows]))] = -1
        duplicate_rows = [self._row_by_id[id] for id in np.unique(self._duplicates.duplicate).tolist()]
        for index in np.flatnonzero(np.isin(rows, duplicate_rows)).tolist():
            frame = int(midpoints[index]) // MS_PER_FRAME
            source, source_frame = self._duplicates.find_searched_frame(
                int(self.recordings.id[rows[index]]), frame
            )
            rows[index] = self._row_by_id[source]
            shifts[index] += (source_frame - frame) * MS_PER_FRAME
        times = np.maximum(np.array([edits.start, edits.end]) + shifts, 0)
        return Positions(*np.where(rows >= 0, compute_positions(rows, times), -1))

    def locate_sources(self, sources: Sequence[Source]) -> Positions:
        return self.locate(Edits.from_change(0, "", "", [Edit(Field.WORD, source) for source in sources]))

    def get_source(self, start: int, end: int) -> Source:
        """Return the span between two positions."""
        row, offset = int(start) >> 32, int(start) >> 32 << 32
        return Source(
            int(self.recordings.id[row]), self.recordings.name[row], int(start) - offset, int(end) - offset
        )
