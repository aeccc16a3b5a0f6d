"""The disk cache of compiled functions.

Numba's own cache checks only the file that defines a function, although the machine code also contains the
functions and constants that the file imports. It raises `RuntimeError` if no directory is writable. It numbers a
function's files in an index, so processes that save different signatures or CPU targets at once can swap their code.
"""

import hashlib
import os
import pickle
import re
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

IMPORT_STATEMENT = re.compile(r"^(?:import ([\w.]+)|from ([\w.]+) import (\([^)]*\)|.*))", re.MULTILINE)
LOCK_TIMEOUT = 15  # seconds, after which a process compiles a function although another has its lock


def create_cache(function: Callable[..., Any]) -> "FunctionCache | None":
    """Return the cache for `function`, or None if no directory is both writable and private."""
    try:
        return FunctionCache(function)
    except RuntimeError:
        return None


def get_private_directory(name: str) -> Path:
    """Create or reuse `name`-UID in the temporary directory. Raise `OSError` if another user has access to it."""
    if not hasattr(os, "getuid"):  # on Windows, the temporary directory is per user
        return Path(tempfile.gettempdir(), name)
    directory = Path(tempfile.gettempdir(), f"{name}-{os.getuid()}")
    with suppress(FileExistsError):
        directory.mkdir(mode=0o700)
    status = directory.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{directory} is not a directory of user {os.getuid()} with mode 0700")
    return directory


@cache
def hash_sources(source_file: Path, module_name: str) -> str:
    """Hash `source_file` and its transitive module-level imports from its own package and from this one."""
    depth = module_name.count(".") + (source_file.stem == "__init__")
    import_roots = {
        module_name.partition(".")[0]: source_file.parents[depth],
        __name__.partition(".")[0]: Path(__file__).parents[1],
    }
    sources: dict[Path, str] = {}
    pending = [source_file]
    while pending:
        if (path := pending.pop()) not in sources:
            sources[path] = path.read_text(encoding="utf-8")
            pending += _find_imported_files(sources[path], import_roots)
    return hashlib.sha256("\0".join(sources.values()).encode()).hexdigest()[:16]


def _find_imported_files(source: str, import_roots: dict[str, Path]) -> Iterator[Path]:
    for plain_module, from_module, names in IMPORT_STATEMENT.findall(source):
        parts = (plain_module or from_module).split(".")
        if root := import_roots.get(parts[0]):
            module = root.joinpath(*parts)
            submodules = [module / name for name in re.findall(r"\w+", names)] if module.is_dir() else []
            for stem in (module, *submodules):
                yield from filter(Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py"))


class _TemporaryLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    """The fallback cache location. It must be private, since loading a pickled cache file can run code."""

    def get_cache_path(self) -> str:
        return str(get_private_directory("dpngram-numba") / self.get_suitable_cache_subpath(self._py_file))


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (
        caching.UserProvidedCacheLocator,
        caching.InTreeCacheLocator,
        caching.UserWideCacheLocator,
        _TemporaryLocator,
    )


class FunctionCache(caching.FunctionCache):  # type: ignore[misc]
    """The compiled code of one function, in a file for each signature and CPU target."""

    _impl_class = _CacheImpl

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.source_digest = hash_sources(Path(function.__code__.co_filename).absolute(), function.__module__)

    def get_path(self, signature: object) -> Path:
        key = (
            signature,
            self.source_digest,
            numba.__version__,
            cpu_target.target_context.codegen().magic_tuple(),
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._impl.filename_base}-{digest}.nbc")

    @contextmanager
    def lock_missing_file(self, signature: object) -> Iterator[None]:
        """Hold a lock if `signature` is not cached, so that one process compiles it and the others load it."""
        with ExitStack() as stack:
            if not (path := self.get_path(signature)).exists():
                from filelock import FileLock  # deferred: it imports asyncio

                with suppress(OSError, NotImplementedError):  # a timeout, or a file system without locks
                    stack.enter_context(FileLock(path.with_suffix(".lock"), LOCK_TIMEOUT))
            yield

    def load_overload(self, signature: object, target_context: Any) -> Any:
        """Unlike Numba's method, this does not import all of the compiler, which takes 0.2 s in each process."""
        try:
            payload = pickle.loads(self.get_path(signature).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):  # missing, or truncated by a power failure
            return None
        rtsys.initialize(target_context)
        return self._impl.rebuild(target_context, payload)

    def save_overload(self, signature: object, result: Any) -> None:
        if self._impl.check_cachable(result):
            path = str(self.get_path(signature))
            with suppress(OSError), self._cache_file._open_for_write(path) as stream:  # the disk may be full
                stream.write(serialize.dumps(self._impl.reduce(result)))
