"""The label log in a run's store: one immutable JSON file for each change, named by the hash of its content.

No two writers share a file, so there is no lock, and two logs merge by union. An index of the parsed changes makes a
long log quick to open. It is only a cache.
"""

import json
import logging
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash

from dpngram.arrays.hashing import compute_digest
from dpngram.errors import get_storage_error_types
from dpngram.labels.edits import Edit, Edits, Source, flatten_change
from dpngram.storage.store import Store

if TYPE_CHECKING:
    from dpngram.labels.archive import LogArchive

CHANGES_DIRECTORY, INDEX_KEY = "labels/changes", "labels/index"
IDENTITY_GROUP = "job/identity"
CHANGE_FILE = re.compile(r"[0-9a-f]{16}\.json")
MAX_UNINDEXED_EDITS = 500
DIGEST_LENGTH = 16


class LabelLog:
    """A reader and writer of the log in `store`. It remembers which changes it has returned."""

    def __init__(self, store: "Store | LogArchive") -> None:
        self.store = store
        self.corrupt: set[str] = set()  # file names
        self._seen: set[str] = set()

    def read_all(self) -> Edits:
        """Return the edits of every intact change, in no particular order."""
        names, indexed = self.store.list_files(CHANGES_DIRECTORY), self._read_index()
        indexed_names = set(map(format_file_name, np.unique(indexed.change).tolist()))
        if missing := indexed_names.difference(names):
            indexed = indexed[~np.isin(indexed.change, np.array([*map(parse_file_name, missing)], np.uint64))]
        self._seen = indexed_names - missing
        unindexed = self._read_unseen(names)
        edits = Edits.concatenate([indexed, unindexed])
        if missing or len(unindexed) > MAX_UNINDEXED_EDITS:
            self._write_index(edits)
        return edits

    def read_new(self) -> Edits:
        """Return the edits of the changes that were written by others since the last read."""
        return self._read_unseen(self.store.list_files(CHANGES_DIRECTORY))

    def append(self, author: str, origin: str, edits: list[Edit], anchors: Mapping[Source, str]) -> int:
        """Write a change durably, and return its id."""
        change = {"nonce": secrets.token_hex(8), "author": author, "origin": origin, "edits": edits}
        content = json.dumps(change | {"anchors": list(anchors.items())}, separators=(",", ":")).encode()
        change_id = xxhash.xxh3_64_intdigest(content)
        self.store.write_files(CHANGES_DIRECTORY, {format_file_name(change_id): content})
        self._seen.add(format_file_name(change_id))
        return change_id

    def read_anchors(self, change_ids: Iterable[int]) -> dict[Source, str]:
        """Return the anchor of each span in those of the changes that this log has, and that are intact."""
        changes = self._read_changes(self._seen.intersection(map(format_file_name, change_ids)))
        return {Source(*source): anchor for _, change in changes for source, anchor in change["anchors"]}

    def merge(self, other: "LabelLog") -> int:
        """Copy the changes of `other` that are missing or corrupt here. Return their count."""
        names = other.list_changes() - (self.list_changes() - self.corrupt)
        contents = dict(other.read_intact(names))
        self.store.write_files(CHANGES_DIRECTORY, contents)
        self.corrupt -= contents.keys()
        self._seen -= contents.keys()
        return len(contents)

    def verify(self) -> None:
        """Check every change's file, including those that the index summarizes."""
        for _ in self.read_intact(self.list_changes()):
            pass

    def list_changes(self) -> set[str]:
        return set(filter(CHANGE_FILE.fullmatch, self.store.list_files(CHANGES_DIRECTORY)))

    def _read_unseen(self, names: list[str]) -> Edits:
        unseen = [name for name in names if name not in self._seen]
        edits = Edits.from_rows(
            row
            for name, change in self._read_changes(filter(CHANGE_FILE.fullmatch, unseen))
            for row in flatten_change(
                parse_file_name(name), change["author"], change["origin"], change["edits"]
            )
        )
        self._seen.update(unseen)
        return edits

    def _read_changes(self, names: Iterable[str]) -> Iterator[tuple[str, Any]]:
        return ((name, json.loads(content)) for name, content in self.read_intact(names))

    def read_intact(self, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the name and the content of each of the changes `names` that is not corrupt."""
        for name, content in self.store.read_files(CHANGES_DIRECTORY, list(names)):
            if format_file_name(xxhash.xxh3_64_intdigest(content)) == name:
                yield name, content
            elif name not in self.corrupt:
                self.corrupt.add(name)
                logging.getLogger(__name__).warning(
                    "The label change %s/%s in %s is corrupt. If a copy of the run has it, "
                    "`dpngram labels RUN --add COPY` repairs it",
                    *(CHANGES_DIRECTORY, name, self.store.path),
                )

    def _read_index(self) -> Edits:
        directory, _, name = INDEX_KEY.rpartition("/")
        [(_, content)] = self.store.read_files(directory, [name])
        digest, columns = content[:DIGEST_LENGTH], content[DIGEST_LENGTH:]
        is_intact = xxhash.xxh3_64_hexdigest(columns).encode() == digest
        return Edits(**json.loads(columns)) if is_intact else Edits.from_rows([])

    def _write_index(self, edits: Edits) -> None:
        directory, _, name = INDEX_KEY.rpartition("/")
        columns = json.dumps(edits.columns(), default=np.ndarray.tolist, separators=(",", ":")).encode()
        with suppress(*get_storage_error_types()):  # the run is read-only
            self.store.write_files(directory, {name: xxhash.xxh3_64_hexdigest(columns).encode() + columns})


def format_file_name(change_id: int) -> str:
    return f"{change_id:016x}.json"


def parse_file_name(name: str) -> int:
    return int(name.removesuffix(".json"), 16)


def get_run_id(store: Store) -> str:
    """Return the run's random identifier, creating it if necessary. A copy of the run's directory shares it."""
    if "run" not in store.read_attributes(IDENTITY_GROUP):
        with suppress(*get_storage_error_types()):  # the run is read-only
            store.write_attributes(IDENTITY_GROUP, {"run": secrets.token_hex(8)})
    return str(store.read_attributes(IDENTITY_GROUP).get("run") or compute_digest(store.path))


def summarize_log(store: Store) -> tuple[int, str]:
    """Return the number of changes in the log, and a digest of them all."""
    names = sorted(LabelLog(store).list_changes())
    return len(names), compute_digest(names)
