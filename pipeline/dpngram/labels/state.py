"""A run's labels in memory, kept in step with the log."""

import getpass
import logging
import math
import platform
import time
from collections import ChainMap
from contextlib import suppress
from functools import cached_property
from itertools import compress, islice
from typing import TYPE_CHECKING

import numpy as np

from dpngram.arrays.hashing import compute_digest, hash_rows
from dpngram.arrays.intervals import compute_positions
from dpngram.errors import DpngramError, get_storage_error_types
from dpngram.labels.anchor_search import search_anchors
from dpngram.labels.anchors import Anchor
from dpngram.labels.edits import MS_PER_FRAME, SPAN_FIELDS, Edit, Edits, Field, Source, Span
from dpngram.labels.log import LabelLog, get_run_id
from dpngram.labels.relocation import EnvelopeCache, Locator, Positions
from dpngram.labels.replacements import Replacements
from dpngram.labels.resolution import Discovered, Resolution
from dpngram.labels.statements import EffectiveEdits
from dpngram.labels.view import LabelView, Sentences, get_sentences
from dpngram.storage.context import RunContext
from dpngram.storage.job_result import read_result
from dpngram.storage.store import CorruptEntryError

if TYPE_CHECKING:
    from dpngram.terms.occurrences import Occurrences

SEARCH_GROUP = "job/label-search"  # the spans and the recordings that they are known not to be in


class LabelState:
    """The log of the run `context`, applied to its `occurrences`. It is not thread-safe.

    Once `is_persistent` is cleared, changes are made only in memory.
    """

    def __init__(self, context: RunContext, occurrences: "Occurrences | None" = None) -> None:
        self.context, self.is_persistent = context, True
        self.log, self.locator = LabelLog(context.store), Locator(context)
        self.envelopes, self.recordings = EnvelopeCache(context), self.locator.recordings
        self.author, self.version = get_user_name(), 0
        self.edits, self.positions = Edits.from_rows([]), Positions.from_rows([])
        self._occurrences, self._anchor_logs = occurrences, [self.log]
        self._row_by_name = {name: row for row, name in enumerate(self.recordings.name)}
        self._receive(self.log.read_all())

    @cached_property
    def run_id(self) -> str:
        return get_run_id(self.context.store)

    @property
    def corrupt(self) -> list[str]:
        return sorted(self.log.corrupt)

    @property
    def latest_time(self) -> int:
        """The time of the latest edit, in microseconds since 1970."""
        return int(self.edits.time[-1]) if len(self.edits) else 0

    @cached_property
    def effective(self) -> EffectiveEdits:
        return EffectiveEdits(self.edits, self.positions)

    @cached_property
    def view(self) -> LabelView:
        return LabelView(
            Resolution(self.effective, self._discovered, self.locator.lengths), self.recordings.name
        )

    def refresh(self) -> bool:
        """Read the changes of other processes. Return whether there were any."""
        return self._receive(self.log.read_new())

    def preload(self) -> None:
        """Read the spectra that anchors are computed from. Another thread may call this."""
        self.envelopes.preload()

    def commit(self, edits: list[Edit], origin: str = "") -> str:
        """Store `edits` as one change, and return its id.

        An edit with no time is later than all that this state has read, whatever the clocks of their writers.
        """
        now = max(time.time_ns() // 1000, self.latest_time + 1)
        if not edits:
            raise DpngramError("the term has no occurrence of its own that could carry the change")
        # Of equal edits only the last is kept, since it decides.
        edits = [*dict.fromkeys(edit._replace(time=edit.time or now) for edit in edits[::-1])][::-1]
        origin = origin or compute_digest(platform.node(), self.context.store.path)
        if self.is_persistent:
            anchors = self._compute_anchors([edit.source for edit in edits if edit.field in SPAN_FIELDS])
            change_id = self.log.append(self.author, origin, edits, anchors)
        else:
            change_id = self.version
        self._add_edits(Edits.from_change(change_id, self.author, origin, edits))
        return f"{change_id:016x}"

    def merge(self, other: LabelLog) -> int:
        """Add the changes of another run's log. Return the number of new ones."""
        known = self.edits.change
        if self.is_persistent:
            self.log.merge(other)
            edits = self.log.read_new()
        else:
            edits = other.read_all()
            self._anchor_logs.append(other)
        self._receive(edits := edits[~np.isin(edits.change, known)])
        return len(np.unique(edits.change))

    def is_located(self, source: Source) -> bool:
        """Return whether the sound of `source` is in the run."""
        return bool(self.locator.locate_sources([source]).start[0] >= 0)

    def locate_span(self, span: Span) -> Positions:
        """Return the position of `span` as one row. Raise `DpngramError` if it is outside the run's recordings."""
        name, start, end = span
        if name not in self._row_by_name:
            raise DpngramError(f"the run has no recording named {name!r}")
        row = self._row_by_name[name]
        length = int(self.locator.lengths[row])
        first, last = (round(value * 1000) if math.isfinite(value) else -1 for value in (start, end))
        if not 0 <= first < min(last, length):
            raise DpngramError(
                f"invalid span from {start:g} to {end:g} s of {name}: expected 0 <= start < end <= {length / 1000:g}"
            )
        source = Source(int(self.recordings.id[row]), name, first, min(last, length))
        return self.locator.locate_sources([source])

    def locate_replaced(self, sources: list[Source], replacements: Replacements) -> None:
        """Log the location of each of `sources` that has none, if its sound is in one of `replacements`."""
        is_missing, locations = self.locator.locate_sources(sources).start < 0, []
        for source in compress(sources, is_missing):
            for span in islice(filter(self.is_located, replacements.follow(source)), 1):
                [(start, end)] = self.locator.locate_sources([span]).rows()
                target = self.locator.get_source(start, end)
                shift = target.end - source.end
                locations.append(Edit(Field.LOCATION, source, target.name, "", shift, target=target.audio))
        if locations:
            self.commit(locations)

    def relocate_orphans(self) -> None:
        """Search the recordings for the spans that have no position, and log where they are found."""
        rows = np.flatnonzero((self.positions.start < 0) & np.isin(self.edits.field, SPAN_FIELDS))
        if not len(rows):
            return
        orphans, store = self.edits[rows], self.context.store
        # A span is searched for again when another change brings an anchor for it.
        keys = hash_rows(orphans.change, orphans.index).tolist()
        searched = store.read_attributes(SEARCH_GROUP)
        known_keys, known_ids = set(searched.get("edits", [])), set(searched.get("recordings", []))
        is_new = np.array([key not in known_keys for key in keys])
        order = np.argsort(self.recordings.pack, kind="stable")
        names = dict(zip(self.recordings.id[order].tolist(), self.recordings.name[order], strict=True))
        new_names = {id: name for id, name in names.items() if id not in known_ids}
        if not is_new.any() and not new_names:
            return
        locations = self._search(orphans[is_new], names) + self._search(orphans[~is_new], new_names)
        try:
            if locations:
                self.commit(locations)
            if self.is_persistent:
                is_missing = self.locator.locate(orphans).start < 0
                missing_keys = [key for key, missing in zip(keys, is_missing, strict=True) if missing]
                store.write_attributes(SEARCH_GROUP, {"edits": missing_keys, "recordings": list(names)})
        except get_storage_error_types() as error:
            logging.getLogger(__name__).debug("The locations of labels are not stored: %s", error)
            self._add_edits(Edits.from_change(self.version, "", "", locations))

    def _compute_anchors(self, sources: list[Source]) -> dict[Source, str]:
        """Return the anchors of `sources`. Unreadable spectra must not keep a change from being stored."""
        spans = dict(zip(sources, sources, strict=True))
        if replaced := [source for source in sources if source.audio not in self.envelopes]:
            positions = zip(replaced, self.locator.locate_sources(replaced).rows(), strict=True)
            spans |= {source: self.locator.get_source(*edges) for source, edges in positions if edges[0] >= 0}
        anchors: dict[Source, str] = {}
        try:
            anchors = self.envelopes.compute_anchors([*spans.values()])
        except CorruptEntryError:
            with suppress(DpngramError):  # a later job may have moved the spectra to other packs
                anchors = EnvelopeCache(read_result(self.context.path)).compute_anchors([*spans.values()])
        return {source: anchors[span] for source, span in spans.items() if span in anchors}

    def _search(self, orphans: Edits, names: dict[int, str]) -> list[Edit]:
        if not names:
            return []
        anchors = ChainMap(*(log.read_anchors(set(orphans.change.tolist())) for log in self._anchor_logs))
        sources = dict.fromkeys(map(orphans.get_source, range(len(orphans))))
        parsed = {source: Anchor.parse(anchors[source]) for source in sources if source in anchors}
        return search_anchors(parsed, names, self.envelopes.load)

    def _receive(self, edits: Edits) -> bool:
        if len(edits):
            self._add_edits(edits)
            with suppress(CorruptEntryError):  # a later job has deleted the spectra, or the next repairs them
                self.relocate_orphans()
        return len(edits) > 0

    def _add_edits(self, edits: Edits) -> None:
        edits = edits[edits.compute_order()]
        if self.locator.add_locations(edits):
            self.positions = self.locator.locate(self.edits)
        is_sorted = not len(edits) or edits.time[0] > self.latest_time
        self.positions = Positions.concatenate([self.positions, self.locator.locate(edits)])
        self.edits = Edits.concatenate([self.edits, edits])
        if not is_sorted:
            order = self.edits.compute_order()
            self.edits, self.positions = self.edits[order], self.positions[order]
        self.version += 1
        for name in ("effective", "view"):
            vars(self).pop(name, None)

    @cached_property
    def _discovered(self) -> Discovered:
        if (occurrences := self._occurrences) is None:
            return Discovered.from_rows([])
        rows = np.flatnonzero(
            np.isin(occurrences.recording, self.recordings.id)
        )  # they may be an earlier job's
        occurrences = occurrences[rows]
        times = np.array([occurrences.start, occurrences.end], np.int64) * MS_PER_FRAME
        start, end = compute_positions(self.recordings.find_rows(occurrences.recording), times)
        discovered = Discovered(occurrences.term, rows, start, end, occurrences.score, occurrences.confidence)
        return discovered[np.argsort(start, kind="stable")]


def get_user_name() -> str:
    with suppress(OSError, KeyError):  # a container's user may have no name
        return getpass.getuser()
    return ""


def load_sentences(context: RunContext) -> Sentences:
    """Return the corrected sentences in the log. `context` needs only the entries of the recordings stage."""
    state = LabelState(context)
    return get_sentences(state.effective, state.recordings.name)
