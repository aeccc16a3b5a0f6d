"""The Zarr store. It holds entries: groups of arrays, each written whole by one task and never changed.

An entry's metadata is written last and holds a checksum of each array. So an entry that is unfinished, truncated
or mixed from two writers is never read as data. Mutable state is kept in groups that have only attributes, which
are replaced in one write.
"""

import asyncio
import errno
import json
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from zarr.abc.store import Store as Backend
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import collect_aiterator, sync
from zarr.storage import FsspecStore, LocalStore

from dpngram.arrays.hashing import compute_digest
from dpngram.arrays.tables import Arrays, Table, get_column_dtypes
from dpngram.errors import DpngramError
from dpngram.storage.paths import get_filesystem, is_url
from dpngram.storage.zarr_arrays import decode_array, encode_array, map_array

MAX_CONCURRENT_REQUESTS = 64
# Anything else in a store, such as a file manager's "NAME - Copy", is the user's: never read, copied or deleted.
ENTRY_NAME = re.compile(r"([a-z0-9]+-)*[a-z]*[0-9a-f]{16}")
ENTRY_FILE = re.compile(r"([a-z][a-z0-9_]*/)?(zarr\.json|c(\.\d+)*|(zarr|c)[.\w]*\.partial)")


class CorruptEntryError(DpngramError):
    """An entry is missing, or fails its checksum."""


def get_replica_name(name: str) -> str:
    """Return the earlier of the two entries that `Store.write_version` wrote, given the later."""
    return re.sub(r"-(\d{6})-", lambda version: f"-{int(version[1]) - 1:06}-", name)


@cache
def _get_backend(path: str) -> Backend:
    if not is_url(path):
        return LocalStore(path)
    get_filesystem(path)  # raises a clear error if its package is missing
    return FsspecStore.from_url(path, storage_options={"use_listings_cache": False})


@dataclass(frozen=True)
class Store:
    """The store at `path`. Entries that it lacks may be copied from the store at `source`."""

    path: str
    source: str | None = None

    def write(self, name: str, *contents: Arrays, compact: bool = False, compress: bool = True) -> None:
        """Write an entry. Text goes into its attributes, and with `compact` every 1-D array, to save files.

        Without `compress`, each array is one chunk of raw bytes, which `read_mapped` need not copy.
        """
        columns = {key: array for arrays in contents for key, array in arrays.columns().items()}
        inline = {k: a.tolist() for k, a in columns.items() if a.dtype == object or (compact and a.ndim == 1)}
        self._write_keys(
            {
                f"{name}/{key}/{file}": content
                for key in columns.keys() - inline.keys()
                for file, content in encode_array(columns[key], compress).items()
            }
        )
        checksums = {key: compute_digest(inline.get(key, array)) for key, array in columns.items()}
        self.write_attributes(name, {"columns": inline, "checksums": checksums})

    def read[Kind: Arrays](self, name: str, kind: type[Kind]) -> Kind:
        """Return the columns of entry `name` that `kind` declares."""
        return kind(**self.read_columns(name, list(get_column_dtypes(kind))))

    def read_mapped[Kind: Arrays](self, name: str, kind: type[Kind]) -> Kind:
        """Like `read`, but memory-map an uncompressed local entry, so that only the rows in use are read.

        It skips the checksums, so the job must have written the entry, or have called `is_intact` on it.
        """
        if not is_url(self.path):
            with suppress(OSError, ValueError):  # an array is empty, or the file system has no mapping
                return kind(*(map_array(Path(self.path, name, key)) for key in get_column_dtypes(kind)))
        return self.read(name, kind)

    def read_columns(self, name: str, keys: list[str] | None = None) -> dict[str, Any]:
        """Return the columns `keys` of entry `name`, by default all. Every read of an entry goes through this."""
        attributes, columns = self.read_attributes(name), {}

        def read_array(key: str) -> NDArray[Any]:
            return decode_array(lambda file: self._read_key(f"{name}/{key}/{file}") or b"")

        with self._convert_decoding_errors(name):
            for key in keys or attributes["checksums"]:
                if (column := attributes["columns"].get(key)) is None:
                    column = read_array(key)
                if compute_digest(column) != attributes["checksums"][key]:
                    raise ValueError(f"wrong checksum of {key}")
                columns[key] = column
        return columns

    def is_intact(self, name: str) -> bool:
        """Return whether entry `name` is complete and valid, after copying it from `source` if necessary."""
        try:
            self.read_columns(name)
        except CorruptEntryError:
            if not self.source or not (source := Store(self.source)).is_intact(name):
                return False
            for key in sorted(source._list_keys(name), key=lambda key: key == f"{name}/zarr.json"):
                self._write_keys({key: source._read_key(key) or b""})
        return True

    def get_or_compute[Kind: Arrays](
        self, name: str, kind: type[Kind], compute: Callable[[], Kind], compact: bool = False
    ) -> Kind:
        """Return entry `name`, computing and writing it if it is missing or corrupt. This is how jobs resume."""
        try:
            return self.read(name, kind)
        except CorruptEntryError:
            if self.source and self.is_intact(name):
                return self.read(name, kind)
        self.write(name, result := compute(), compact=compact)
        return result

    def list_entries(self, prefix: str) -> list[str]:
        """Return the names of the entries, intact or not, that start with `prefix`, such as "blocks/3f"."""
        group, _, name_prefix = prefix.rpartition("/")
        children = set()
        for path in filter(None, (self.path, self.source)):
            children |= set(collect_aiterator(_get_backend(path).list_dir(group)))
        entries = (
            child for child in children if child.startswith(name_prefix) and ENTRY_NAME.fullmatch(child)
        )
        return sorted(f"{group}/{entry}".lstrip("/") for entry in entries)

    def find_latest_version(self, prefix: str) -> str | None:
        """Return the name of the last intact entry that `write_version` wrote under `prefix`, if any."""
        versions = (
            (store, name) for store in (Store(self.path), self) for name in store.list_entries(prefix)[::-1]
        )
        return next((name for store, name in versions if store.is_intact(name)), None)

    def read_latest_version[Rows: Table](self, prefix: str, kind: type[Rows]) -> Rows:
        """Return the table in the latest version under `prefix`, or an empty table."""
        return self.read(name, kind) if (name := self.find_latest_version(prefix)) else kind.from_rows([])

    def write_version(self, prefix: str, *contents: Arrays) -> str:
        """Write `contents` as the next version under `prefix`, unless they are unchanged. Return its name.

        Versioned data depends on a run's history and cannot be recomputed, so each version is written twice.
        """
        names, digest = Store(self.path).list_entries(prefix), compute_digest(contents)
        if len(names) < 2 or not all(name.endswith(digest) and self.is_intact(name) for name in names[-2:]):
            next_version = int(names[-1].split("-")[-2]) + 1 if names else 0
            names = [f"{prefix}-{version:06}-{digest}" for version in (next_version, next_version + 1)]
            for name in names:
                self.write(name, *contents)
        return names[-1]

    def delete(self, name: str) -> None:
        """Delete a group, metadata first. Foreign files in it stay, and so do their directories."""
        self._delete_keys([f"{name}/zarr.json".lstrip("/")])
        self._delete_keys(self._list_keys(name) if ENTRY_NAME.fullmatch(name.rpartition("/")[2]) else [])
        if not is_url(self.path):
            directory = Path(self.path, name)
            for path in (*directory.glob("*/"), directory):
                with suppress(OSError):  # it is not empty
                    path.rmdir()

    def read_attributes(self, name: str) -> dict[str, Any]:
        """Return the attributes of group `name`, or {} if it is missing or corrupt. The root's name is ""."""
        try:
            return dict(json.loads(self._read_key(f"{name}/zarr.json".lstrip("/")) or b"")["attributes"])
        except (ValueError, KeyError, TypeError):
            return {}

    def write_attributes(self, name: str, attributes: Mapping[str, Any]) -> None:
        group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        self._write_keys({f"{name}/zarr.json".lstrip("/"): json.dumps(group).encode()})

    def list_files(self, directory: str) -> list[str]:
        """Return the names in `directory`, which holds plain files instead of entries."""
        if is_url(self.path):
            return list(collect_aiterator(_get_backend(self.path).list_dir(directory)))
        try:
            return os.listdir(Path(self.path, directory))  # noqa: PTH208 (a `Path` for each name is slow)
        except FileNotFoundError:
            return []

    def read_files(self, directory: str, names: list[str]) -> Iterator[tuple[str, bytes]]:
        """Yield each of `names` with the content of that file in `directory`, which is empty if it is missing."""

        async def get_all(batch: Iterable[str]) -> list[Any]:
            backend, prototype = _get_backend(self.path), default_buffer_prototype()
            return await asyncio.gather(*(backend.get(f"{directory}/{name}", prototype) for name in batch))

        if is_url(self.path):
            for batch in batched(names, MAX_CONCURRENT_REQUESTS):
                for name, value in zip(batch, sync(get_all(batch)), strict=True):
                    yield name, b"" if value is None else value.to_bytes()
            return
        for name in names:
            try:
                yield name, Path(self.path, directory, name).read_bytes()
            except FileNotFoundError:
                yield name, b""

    def write_files(self, directory: str, contents: Mapping[str, bytes]) -> None:
        """Write plain files, each atomically. On return they survive a power failure, unlike Zarr's local writes."""
        if is_url(self.path):
            for batch in batched(contents, MAX_CONCURRENT_REQUESTS):
                self._write_keys({f"{directory}/{name}": contents[name] for name in batch})
        elif contents:
            (path := Path(self.path, directory)).mkdir(parents=True, exist_ok=True)
            for name, content in contents.items():
                _write_synced(path / name, content)
            for parent in (path, *path.parents[: len(Path(directory).parts)]):
                _sync_directory(parent)

    @contextmanager
    def _convert_decoding_errors(self, name: str) -> Iterator[None]:
        """Raise `CorruptEntryError` for any codec's error. Storage errors pass through."""
        try:
            yield
        except (ValueError, LookupError, TypeError, RuntimeError, FileNotFoundError) as error:
            raise CorruptEntryError(
                f"{name} in {self.path} is damaged: run the command that made it again"
            ) from error

    def _list_keys(self, name: str) -> list[str]:
        """Return the keys of the files that writing entry `name` creates."""
        keys = collect_aiterator(_get_backend(self.path).list_prefix(f"{name}/"))
        return [key for key in keys if ENTRY_FILE.fullmatch(key.removeprefix(f"{name}/"))]

    def _delete_keys(self, keys: list[str]) -> None:
        """Delete `keys` one by one. Zarr uses fsspec's `rm`, which expands globs and ignores S3 failures."""

        async def delete_key(key: str) -> None:
            with suppress(FileNotFoundError, NotADirectoryError):
                if isinstance(backend, FsspecStore):
                    await backend.fs._rm_file(f"{backend.path}/{key}")
                else:
                    Path(self.path, key).unlink()

        async def delete_all() -> None:
            await asyncio.gather(*map(delete_key, keys))

        backend = _get_backend(self.path)
        sync(delete_all())

    def _read_key(self, key: str) -> bytes | None:
        backend, prototype = _get_backend(self.path), default_buffer_prototype()
        value = (
            backend.get_sync(key) if isinstance(backend, LocalStore) else sync(backend.get(key, prototype))
        )
        return None if value is None else value.to_bytes()

    def _write_keys(self, values: Mapping[str, bytes]) -> None:
        async def put_all() -> None:
            buffer = default_buffer_prototype().buffer
            await asyncio.gather(*(backend.set(key, buffer.from_bytes(v)) for key, v in values.items()))

        backend = _get_backend(self.path)
        sync(put_all())


def _write_synced(path: Path, content: bytes) -> None:
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _sync_directory(path: Path) -> None:
    if os.name == "nt":  # Windows cannot open a directory
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems do not sync directories
            raise
    finally:
        os.close(descriptor)
