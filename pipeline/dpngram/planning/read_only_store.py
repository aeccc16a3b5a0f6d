"""A store on which the stages' own functions can run without changing a run."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from dpngram.arrays.tables import Arrays
from dpngram.storage.overlay_store import OverlayStore
from dpngram.storage.run_directory import open_store


@dataclass(frozen=True)
class ReadOnlyStore(OverlayStore):
    """Reads the stores at `path` and `source`. The entries that are written to it stay in memory."""

    written: dict[str, dict[str, Any]] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def open(cls, run_paths: Sequence[str]) -> Self:
        """Return the store of up to two runs, of which the first takes precedence. With none, it is empty."""
        paths = [open_store(path).path for path in run_paths] or [str(Path(uuid.uuid4().hex).absolute())]
        return cls(paths[0], paths[-1])

    def has_entry(self, name: str) -> bool:
        """Return whether a run has entry `name`. Unlike `is_intact`, this reads none of its arrays."""
        return name in self.list_entries(name)

    def write_attributes(self, name: str, attributes: Mapping[str, Any]) -> None:
        """Discard `attributes`."""

    def write_files(self, directory: str, contents: Mapping[str, bytes]) -> None:
        """Discard `contents`, such as an index of the label log."""

    def write(self, name: str, *contents: Arrays, compact: bool = False, compress: bool = True) -> None:
        self.written[name] = {key: array for arrays in contents for key, array in arrays.columns().items()}

    def delete(self, name: str) -> None:
        self.written.pop(name, None)

    def read_columns(self, name: str, keys: list[str] | None = None) -> dict[str, Any]:
        if (columns := self.written.get(name)) is None:
            return super().read_columns(name, keys)
        return {key: columns[key] for key in keys or columns}
