import importlib
import os
import stat
import sys
import tempfile
from contextlib import contextmanager

import filelock
import numba
import pytest
from numba.core import caching

from dpngram_kernels import jit_cache

CALLER_SOURCE = """
from dpngram_kernels.jit import jit_compile
from jit_package.callee import get_value

@jit_compile
def call():
    return get_value()
"""
CALLEE_SOURCE = """
from dpngram_kernels.jit import jit_inner
from jit_package import (
    constants,
)

@jit_inner
def get_value():
    return constants.VALUE + {}
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    directory = tmp_path / "jit_package"
    directory.mkdir()
    (directory / "__init__.py").touch()
    (directory / "caller.py").write_text(CALLER_SOURCE)
    (directory / "callee.py").write_text(CALLEE_SOURCE.format(1))
    (directory / "constants.py").write_text("VALUE = 10")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return directory


@pytest.fixture
def fallback_directory(package, tmp_path, monkeypatch):
    """Regular files block the usual cache directories, which also works for root."""
    (package / "__pycache__").touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(package / "__pycache__"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"dpngram-numba-{os.getuid()}"


def import_and_call():
    """Return the result and the cache hit count, as a new process would get them."""
    for name in [name for name in sys.modules if name.startswith("jit_package")]:
        del sys.modules[name]
    jit_cache.hash_sources.cache_clear()
    function = importlib.import_module("jit_package.caller").call
    return function(), sum(function.stats.cache_hits.values())


def test_editing_an_inlined_function_or_constant_recompiles_its_callers(package):
    assert import_and_call() == (11, 0)
    (package / "unrelated.py").write_text("VALUE = 0")
    assert import_and_call() == (11, 1)
    (package / "callee.py").write_text(CALLEE_SOURCE.format(2))
    assert import_and_call() == (12, 0)
    (package / "constants.py").write_text("VALUE = 20")
    assert import_and_call() == (22, 0)


def test_a_read_only_install_caches_in_a_private_directory(fallback_directory):
    assert [import_and_call(), import_and_call()] == [(11, 0), (11, 1)]
    assert stat.S_IMODE(fallback_directory.stat().st_mode) == 0o700


def test_a_fallback_directory_that_others_can_write_is_not_used(fallback_directory):
    fallback_directory.mkdir()
    fallback_directory.chmod(0o777)
    assert import_and_call() == (11, 0)
    assert not list(fallback_directory.iterdir())


def test_a_failed_cache_write_is_not_an_error(package, monkeypatch):
    def raise_disk_full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", raise_disk_full)
    assert import_and_call() == (11, 0)


def test_a_truncated_cache_file_is_replaced(package):
    import_and_call()
    [path] = package.glob("__pycache__/*.nbc")
    path.write_bytes(path.read_bytes()[:100])
    assert [import_and_call(), import_and_call()] == [(11, 0), (11, 1)]


def test_each_signature_and_cpu_target_has_a_file_of_its_own(monkeypatch):
    cache, codegen = jit_cache.create_cache(import_and_call), jit_cache.cpu_target.target_context.codegen()
    signatures = [(numba.int32[::1],), (numba.int64[::1],), (numba.int64[::1].copy(readonly=True),)]
    paths = set(map(cache.get_path, signatures))
    monkeypatch.setattr(codegen, "magic_tuple", lambda: ("x86_64", "another-cpu", ""))
    assert len(paths | set(map(cache.get_path, signatures))) == 6


def test_a_process_that_waits_for_the_lock_loads_the_result_of_its_holder(package, monkeypatch):
    import_and_call()
    [path] = package.glob("__pycache__/*.nbc")
    compiled_path = path.rename(package / "compiled")

    @contextmanager
    def wait_for_holder(*_):
        yield compiled_path.rename(path)

    monkeypatch.setattr(filelock, "FileLock", wait_for_holder)
    assert import_and_call() == (11, 1)


def test_a_lock_that_is_never_released_only_delays_compilation(package, monkeypatch):
    import_and_call()
    [path] = package.glob("__pycache__/*.nbc")
    path.unlink()
    monkeypatch.setattr(jit_cache, "LOCK_TIMEOUT", 0.01)
    with filelock.FileLock(path.with_suffix(".lock")):
        assert import_and_call() == (11, 0)
