"""The context of a task: the store, the settings and the names of each stage's entries."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self, cast

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.tables import Arrays
from dpngram.errors import DpngramError
from dpngram.settings import Settings
from dpngram.storage.store import Store

EntryReader = Callable[[Store, str, Any], Any]


def create_cached_reader(entry_count: int) -> EntryReader:
    """Return `Store.read` with a cache of `entry_count` entries. Entries are immutable, so it is never stale."""
    return lru_cache(entry_count)(Store.read)


_read_table = create_cached_reader(12)


def compute_key(revision: int, *inputs: Any) -> str:
    """Return the key of what revision `revision` of a stage computes from `inputs`.

    Revision 1 is not hashed, so that it matches the keys in stores that predate revisions.
    """
    return compute_digest(*inputs) if revision == 1 else compute_digest(f"revision {revision}", *inputs)


def format_entry_name(prefix: str, owner: str | int) -> str:
    """Return the name of the entry under `prefix` for `owner`, which is a pack's name or a block's id."""
    return f"{prefix}-{owner.partition('/')[2] if isinstance(owner, str) else format(int(owner), '016x')}"


@dataclass(frozen=True)
class Entries:
    """The entry name of each stage's result, or its prefix if there is an entry for each pack or block.

    The field names are part of the store's format.
    """

    catalogue: str = ""  # the manifest
    retired: str = ""
    copies: str = ""
    segments: str = ""
    layout: str = ""
    features: str = ""  # defined by the feature source, such as an encoder's digest
    calibration: str = ""
    blocks: str = ""
    checkpoints: str = ""
    matches: str = ""
    occurrences: str = ""
    transcriptions: str = ""
    spans: str = ""  # "" if neither a list nor a VAD file gave spans
    listed_spans: str = ""  # those of a list, before a VAD file restricted them
    feature_source: str = "mfcc"  # the `name` of the `FeatureSource` that made the blocks
    projection: str = ""  # "" for MFCCs, and in runs that kept no wide frames
    wide_blocks: str = ""
    sentences: str = ""  # "" if nothing is transcribed or translated
    asr_model: str = ""  # "" if the sentences gave none
    clustered_occurrences: str = ""  # with a model, the occurrences before its words were merged in


@dataclass(frozen=True)
class RunContext:
    """The first argument of tasks. It is small and picklable; each stage's `entries` module reads through it."""

    path: str
    store: Store = field(repr=False)
    settings: Settings = field(repr=False)
    entries: Entries = field(default=Entries(), repr=False)
    band_count: int = field(default=0, repr=False)  # the mel bands that cepstra are computed from

    def replace_entries(self, **names: str) -> Self:
        return replace(self, entries=replace(self.entries, **names))

    def read_entry[Kind: Arrays](
        self, name: str, kind: type[Kind], reader: EntryReader | None = None
    ) -> Kind:
        """Return entry `name` through `reader`, by default from a shared cache. Do not modify the result."""
        if not name or name.startswith("-"):  # or `format_entry_name` had an empty prefix
            self.check_finished()
            raise DpngramError(f"{self.path} has no {kind.__name__} entry, which a run without speech lacks")
        return cast(Kind, (reader or _read_table)(self.store, name, kind))

    def check_finished(self) -> None:
        """Raise `DpngramError`, naming the last stage, if the job stopped early."""
        entries = self.entries
        if not entries.transcriptions:
            names = {
                "terms": entries.occurrences,
                "matches": entries.matches,
                "features": entries.blocks,
                "segments": entries.layout,
            }
            stage = next((stage for stage, name in names.items() if name), "recordings")
            raise DpngramError(f"{self.path} stopped after its {stage} stage: run `discover` without --until")


def delete_entries(context: RunContext, names: Iterable[str]) -> None:
    for name in names:
        context.store.delete(name)
