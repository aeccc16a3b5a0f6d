"""NVRTC compilation for real GPU architectures, and the messages for an unavailable GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from dpngram_kernels import cuda
from dpngram_kernels.cuda import device
from support import cuda_host
from support.kernel_cases import make_kernel_case

CUPY_ADDS = "-ftz=true --device-as-default-execution-space"


class CudaError(RuntimeError):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def make_failing_stub(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture
def cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cuda_host.create_fake_cupy(None, 75))
    device.load_kernel.cache_clear()
    yield device.import_cupy()
    device.load_kernel.cache_clear()


def read_nvrtc_output(nvrtc, program, kind):
    buffer = b" " * getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1]
    getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
    return buffer


@pytest.mark.parametrize("capability", [75, 90])
@pytest.mark.parametrize("file_names", device.MODULES, ids=lambda file_names: file_names[-1])
def test_source_compiles_into_registers_and_the_search_has_no_inexact_float32(capability, file_names):
    """A few words spill. An array in local memory would take more."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="NVRTC is not installed")
    _, program = nvrtc.nvrtcCreateProgram(
        device.read_kernel_source(file_names).encode(), b"dpngram.cu", 0, [], []
    )
    options = f"-arch=sm_{capability} --std=c++17 {CUPY_ADDS} --ptxas-options=-v".encode().split()
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = read_nvrtc_output(nvrtc, program, "ProgramLog").decode()
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log
    assert read_nvrtc_output(nvrtc, program, "CUBIN").startswith(b"\x7fELF")
    assert max(map(int, re.findall(r"(\d+) bytes stack", log))) <= 160
    if "transformer.cu" not in file_names:
        assert not re.findall(rb"\S*\.ftz\S*|fma\S*\.f32", read_nvrtc_output(nvrtc, program, "PTX"))


def test_a_missing_cupy_is_reported_with_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert re.match(r'CuPy is not installed.*pip install "\.\[cuda12]"', cuda.get_unavailable_reason())


def test_a_missing_driver_is_reported(cupy):
    cupy.cuda.runtime.deviceGetAttribute = make_failing_stub(CudaError(35, "cudaErrorInsufficientDriver"))
    assert cuda.get_unavailable_reason() == "CUDA finds no usable GPU: cudaErrorInsufficientDriver"


def test_the_probe_does_not_select_a_device(cupy):
    cupy.cuda.Device = make_failing_stub(AssertionError("selecting a device opens a CUDA context"))
    assert cuda.get_unavailable_reason() is None


CONTEXT_SCRIPT = """
import ctypes
from dpngram_kernels import cuda

def print_context_state():
    flags, active = ctypes.c_uint(), ctypes.c_int()
    status = ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(active))
    assert status == 0
    print(active.value)

assert cuda.get_unavailable_reason() is None
print_context_state()
cuda.device.import_cupy().zeros(1)
print_context_state()
"""


@pytest.mark.skipif(bool(cuda.get_unavailable_reason()), reason="needs a GPU")
def test_the_probe_opens_no_context_on_a_real_gpu():
    assert subprocess.check_output([sys.executable, "-c", CONTEXT_SCRIPT], text=True).split() == ["0", "1"]


@pytest.mark.parametrize("writable", [True, False])
def test_kernels_are_cached_in_memory_only_if_the_home_directory_is_not_writable(
    tmp_path, monkeypatch, writable
):
    home = tmp_path / "home"
    home.mkdir() if writable else home.touch()  # root could write to a read-only directory
    monkeypatch.setattr(os, "environ", {"HOME": str(home), "USERPROFILE": str(home)})
    device.configure_kernel_cache()
    assert ("CUPY_CACHE_IN_MEMORY" in os.environ) != writable
    assert Path(os.environ.get("CUPY_CACHE_DIR", home / ".cupy" / "kernel_cache")).is_dir()


def test_a_missing_compiler_is_reported_in_one_line(cupy):
    cupy.cuda.nvrtc.getVersion = make_failing_stub(OSError("libnvrtc.so.12:\nno such file"))
    assert (
        cuda.get_unavailable_reason()
        == "CUDA's compiler, NVRTC, cannot be loaded: libnvrtc.so.12: no such file"
    )


@pytest.mark.parametrize(("capability", "usable"), [("70", False), ("75", True), ("120", True)])
def test_only_a_gpu_older_than_a_t4_is_rejected(cupy, capability, usable):
    cupy.cuda.runtime.deviceGetAttribute = lambda key, _: divmod(int(capability), 10)[key - 75]
    assert (
        cuda.get_unavailable_reason() is None
        if usable
        else f"capability {'.'.join(capability)}," in cuda.get_unavailable_reason()
    )


@pytest.mark.parametrize(("status", "expected"), [(2, MemoryError), (700, CudaError)])
def test_a_launch_that_lacks_memory_raises_memory_error(cupy, status, expected):
    cupy.RawModule = lambda **_: SimpleNamespace(
        get_function=lambda _: make_failing_stub(CudaError(status, "failed"))
    )
    with pytest.raises(expected):
        cuda.find_paths(*make_kernel_case(0, "default", True)[0])


def test_an_allocation_failure_raises_the_built_in_memory_error(cupy):
    """A client without CuPy could not unpickle CuPy's subclass, and so would not split the task."""
    cupy.empty = make_failing_stub(type("OutOfMemoryError", (MemoryError,), {})("512 bytes"))
    with pytest.raises(MemoryError, match="512 bytes") as caught:
        cuda.find_paths(*make_kernel_case(0, "default", True)[0])
    assert caught.type is MemoryError
