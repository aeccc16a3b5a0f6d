"""The fixture `gpu`, whose parameter is a compute capability to emulate on the host, "real" or None.

PYTEST_DONT_REWRITE, since tests import this before they list it as a plugin.
"""

import sys
from contextlib import nullcontext
from functools import cache, partial

import pytest

from dpngram_kernels import cuda
from dpngram_kernels.cuda import device
from support import cuda_host

UNAVAILABLE_REASON = cuda.get_unavailable_reason()
ON_CURRENT_GPUS = pytest.mark.parametrize("gpu", [90, "real"], indirect=True)
ON_ALL_GPUS = pytest.mark.parametrize("gpu", [75, 90, "real"], indirect=True)


@pytest.fixture(scope="session")
def build_library(tmp_path_factory):
    """Return a function that builds the host library for a compute capability."""
    if cuda_host.COMPILER is None:
        pytest.skip("running CUDA source on the host needs g++")
    return cache(partial(cuda_host.build_host_library, tmp_path_factory.mktemp("cuda")))


@pytest.fixture
def gpu(request, monkeypatch):
    if request.param is None:
        yield
        return
    if request.param != "real":
        library = request.getfixturevalue("build_library")(request.param)
        monkeypatch.setitem(sys.modules, "cupy", cuda_host.create_fake_cupy(library, request.param))
    elif UNAVAILABLE_REASON:
        pytest.skip(f"needs a GPU: {UNAVAILABLE_REASON}")
    device.load_kernel.cache_clear()
    # CuPy's memory pool would hide the ends of arrays from compute-sanitizer.
    with device.import_cupy().cuda.using_allocator(None) if request.param == "real" else nullcontext():
        yield
    device.load_kernel.cache_clear()
