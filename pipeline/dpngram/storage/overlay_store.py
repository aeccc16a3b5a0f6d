"""A store that reads another's entries in place, and never changes that one."""

from dataclasses import dataclass
from typing import Any

from dpngram.storage.store import ENTRY_NAME, CorruptEntryError, Store


@dataclass(frozen=True)
class OverlayStore(Store):
    """Writes to `path`. An entry that is not there is read from `source`, without being copied."""

    source: str = ""

    def read_attributes(self, name: str) -> dict[str, Any]:
        attributes, is_entry = super().read_attributes(name), ENTRY_NAME.fullmatch(name.rpartition("/")[2])
        return Store(self.source).read_attributes(name) if is_entry and not attributes else attributes

    def read_columns(self, name: str, keys: list[str] | None = None) -> dict[str, Any]:
        try:
            return Store(self.path).read_columns(name, keys)
        except CorruptEntryError:
            return Store(self.source).read_columns(name, keys)
