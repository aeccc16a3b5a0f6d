"""A fake CuPy that runs the real CUDA source on the host through cuda_host.h.

It implements only what the host code uses. Its arrays are not NumPy arrays, so a missing transfer fails here too.
"""

import ctypes
import os
import shlex
import shutil
import subprocess
from importlib.resources import files
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from dpngram_kernels.cuda import device

COMPILER = shutil.which("g++")
FLAGS = "-std=c++17 -O2 -shared -fPIC -ffp-contract=off -fno-strict-aliasing -fopenmp-simd -U_FORTIFY_SOURCE"
MAX_SHARED_BYTES = {75: 64 * 1024, 90: 227 * 1024}  # bytes for a block, on a T4 and an H100


def build_host_library(output_directory, capability):
    """Compile the kernels into a shared library and load it. `CXXFLAGS` can add a sanitizer."""
    instructions = (files("dpngram_kernels.cuda") / "instructions.cuh").read_text()
    source = device.read_kernel_source(dict.fromkeys(chain(*device.MODULES))).replace(
        instructions, f'#include "{Path(__file__).with_suffix(".h")}"\n'
    )
    exports = "".join(f"EXPORT({name})\n" for name in chain(*device.MODULES.values()))
    library = output_directory / f"sm_{capability}.so"
    flags = [*FLAGS.split(), *shlex.split(os.environ.get("CXXFLAGS", "")), f"-D__CUDA_ARCH__={capability}0"]
    subprocess.run(
        [COMPILER, *flags, "-o", library, "-xc++", "-"], input=source + exports, text=True, check=True
    )
    return ctypes.CDLL(str(library))


class DeviceArray:
    def __init__(self, array):
        assert array.flags.c_contiguous
        self.array, self.shape = array, array.shape
        self.data = SimpleNamespace(ptr=array.ctypes.data)

    def __len__(self):
        return len(self.array)

    def __getitem__(self, rows: slice):
        return DeviceArray(self.array[rows.start : rows.stop])

    def get(self):
        return self.array.copy()


def pack_argument(argument):
    if isinstance(argument, DeviceArray):
        return np.uintp(argument.data.ptr).tobytes()
    assert isinstance(argument, np.generic)
    return argument.tobytes()


def allocate_uninitialized(shape, dtype):
    """Return an array filled with a non-zero pattern, to emulate uninitialised GPU memory."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[: 2**22] = 0x5A
    return DeviceArray(array)


class FakeKernel:
    __slots__ = "library", "max_dynamic_shared_size_bytes", "max_shared_bytes", "name"

    def __init__(self, library, name, max_shared_bytes):
        self.library, self.name, self.max_shared_bytes = library, name, max_shared_bytes
        self.max_dynamic_shared_size_bytes = 48 * 1024

    def __call__(self, grid, block, arguments, *, shared_mem):
        assert min(*grid, *block) > 0
        assert shared_mem <= self.max_dynamic_shared_size_bytes < self.max_shared_bytes
        values, shared = (
            [pack_argument(argument) for argument in arguments],
            allocate_uninitialized(shared_mem, np.uint8),
        )
        self.library.set_shared_memory(ctypes.c_void_p(shared.array.ctypes.data))
        assert self.library[f"launch_{self.name}"](*grid, *block, b"".join(values), bytes(map(len, values)))


def create_fake_cupy(library, capability):
    max_shared_bytes = MAX_SHARED_BYTES[capability]
    attributes = {
        "MultiProcessorCount": 2,
        "MaxSharedMemoryPerBlockOptin": max_shared_bytes,
        "KernelExecTimeout": 0,
    }
    fake_device = SimpleNamespace(attributes=attributes, mem_info=(0, 2**25))
    runtime = SimpleNamespace(deviceGetAttribute=lambda key, _: divmod(capability, 10)[key - 75])
    nvrtc = SimpleNamespace(getVersion=lambda: (12, 9))
    module = SimpleNamespace(get_function=lambda name: FakeKernel(library, name, max_shared_bytes))
    return SimpleNamespace(
        RawModule=lambda code, options: module,
        asarray=lambda array: DeviceArray(array.copy()),
        cuda=SimpleNamespace(Device=lambda: fake_device, nvrtc=nvrtc, runtime=runtime),
        empty=allocate_uninitialized,
        zeros=lambda shape, dtype: DeviceArray(np.zeros(shape, dtype)),
    )
