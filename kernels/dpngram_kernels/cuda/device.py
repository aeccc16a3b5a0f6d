"""Availability checks, memory transfers and kernel launches for the current GPU."""

import importlib
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from dpngram_kernels.interface import (
    COARSE_WIDTH,
    FRAME_WIDTH,
    MAX_SEGMENT_FRAMES,
    WINDOW_GRID,
    WINDOW_LEAD,
    Paths,
)
from dpngram_kernels.transformer import GELU_CUBIC, GELU_LINEAR, NORMALIZATION_EPSILON, PADDING_STRIDE

type DeviceArray = Any  # a cupy.ndarray

# The row frames that a warp of a screen holds in registers
COARSE_STRIP_ROWS, TALL_STRIP_ROWS, SHORT_STRIP_ROWS = 8, 16, 12
COARSE_WARPS, EXHAUSTIVE_WARPS, TRACE_WARPS = 16, 8, 16  # per multiprocessor
MAX_CHUNK_SIZE = 256  # the windows that a warp of the trace sorts, indexed by a byte
ELEMENTWISE_BLOCK_SIZE = 128
MIN_CAPABILITY = 75  # compute capability
CAPABILITY_ATTRIBUTES = 75, 76  # cudaDevAttrComputeCapabilityMajor and Minor
OUT_OF_MEMORY = 2  # the same status code in the CUDA runtime and driver
# The files of each module, after those of `COMMON_FILES`, and its kernels. Only those in use are compiled.
COMMON_FILES = "instructions.cuh", "common.cuh"
MODULES = {
    ("interleave.cu", "screen.cuh", "coarse_screen.cu"): ("interleave", "coarse_screen"),
    ("screen.cuh", "exhaustive_screen.cu"): ("exhaustive_screen",),
    ("matrix.cuh", "trace.cu", "quota.cu"): (
        "transpose", "trace8", "trace32", "set_window_floors", "raise_floors", "select_paths",
    ),
    ("transformer.cu",): ("apply_linear", "stack_rows", "normalize_rows", "compute_attention"),
}  # fmt: skip


def import_cupy() -> Any:
    if "cupy" not in sys.modules and find_spec("cupy"):
        configure_kernel_cache()
    return importlib.import_module("cupy")


def configure_kernel_cache() -> None:
    """Keep compiled kernels in memory if CuPy's cache directory is not writable, where CuPy would raise."""
    try:
        directory = Path(os.environ.get("CUPY_CACHE_DIR") or Path.home() / ".cupy" / "kernel_cache")
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except (OSError, RuntimeError):  # Path.home raises the latter for a user with no home directory
        # Importing CuPy needs the directory to exist, though nothing is then read from it or written to it.
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=tempfile.gettempdir())


def get_unavailable_reason() -> str | None:
    """Return a one-line reason why the first visible GPU is unusable, or None. No CUDA context is created."""
    try:
        # Device.compute_capability would call cudaSetDevice, which opens a context.
        major, minor = (
            import_cupy().cuda.runtime.deviceGetAttribute(key, 0) for key in CAPABILITY_ATTRIBUTES
        )
        capability = major * 10 + minor
    except ModuleNotFoundError:
        return 'CuPy is not installed: in the clone of dpngram, run pip install ".[cuda12]" or ".[cuda13]"'
    except (ImportError, RuntimeError) as error:
        return f"CUDA finds no usable GPU: {format_single_line(error)}"
    if capability < MIN_CAPABILITY:
        return f"the GPU has compute capability {capability / 10}, but the minimum is {MIN_CAPABILITY / 10}"
    try:
        import_cupy().cuda.nvrtc.getVersion()
    except (ImportError, OSError, RuntimeError) as error:
        return f"CUDA's compiler, NVRTC, cannot be loaded: {format_single_line(error)}"
    return None


def format_single_line(error: Exception) -> str:
    return " ".join(str(error).replace("==", "").split())


def read_kernel_source(file_names: Iterable[str]) -> str:
    constants = (
        f"constexpr int {FRAME_WIDTH = }, {COARSE_WIDTH = }, {MAX_SEGMENT_FRAMES = }, {WINDOW_GRID = }, "
        f"{WINDOW_LEAD = }, {COARSE_STRIP_ROWS = }, {TALL_STRIP_ROWS = }, {SHORT_STRIP_ROWS = }, {COARSE_WARPS = }, "
        f"{EXHAUSTIVE_WARPS = }, {TRACE_WARPS = }, {MAX_CHUNK_SIZE = }, {PADDING_STRIDE = };\n"
        f"constexpr float {GELU_LINEAR = }, {GELU_CUBIC = }, {NORMALIZATION_EPSILON = };"
    )
    texts = ((files(__package__) / name).read_text("ascii") for name in (*COMMON_FILES, *file_names))
    return "\n".join([constants, *texts])


@cache
def load_kernel(name: str) -> Any:
    """Return the CUDA kernel `name`. CuPy compiles once per GPU architecture and caches the result on disk."""
    source = read_kernel_source(
        next(file_names for file_names, kernels in MODULES.items() if name in kernels)
    )
    return import_cupy().RawModule(code=source, options=("--std=c++17",)).get_function(name)


def launch_kernel(
    name: str, block_count: int, thread_count: int, *arguments: object, shared_bytes: int = 0
) -> None:
    """Launch the kernel `name`. Python int and bool `arguments` are passed as int32; CuPy would pass 8 and 1 bytes."""
    function, values = (
        load_kernel(name),
        tuple(np.int32(argument) if isinstance(argument, int) else argument for argument in arguments),
    )
    if shared_bytes:
        function.max_dynamic_shared_size_bytes = shared_bytes  # the default limit per block is 48 kB
    function((block_count,), (thread_count,), values, shared_mem=shared_bytes)


def launch_elementwise(name: str, thread_count: int, *arguments: object) -> None:
    """Launch the kernel `name` on at least `thread_count` threads, unless that is 0."""
    if thread_count:
        launch_kernel(name, -(-thread_count // ELEMENTWISE_BLOCK_SIZE), ELEMENTWISE_BLOCK_SIZE, *arguments)


def upload_struct(*fields: DeviceArray | int) -> DeviceArray:
    """Return a C struct of 8-byte `fields`. An array becomes a pointer, so the caller must keep it alive."""
    values = [field if isinstance(field, int | np.integer) else field.data.ptr for field in fields]
    return upload_array(np.array(values, np.int64), np.int64)


def allocate_spans(count: int) -> DeviceArray:
    """Return room for `count` windows or paths, as `Span` of common.cuh."""
    return import_cupy().empty((count, 7), np.int32)


def download_spans(spans: DeviceArray) -> Paths:
    words = spans.get()
    return Paths(np.ascontiguousarray(words[:, :6]), words[:, 6].copy().view(np.float32))


def upload_array(array: np.ndarray, dtype: type) -> DeviceArray:
    return import_cupy().asarray(np.ascontiguousarray(array, dtype))


def get_attribute(name: str) -> int:
    return int(import_cupy().cuda.Device().attributes[name])


def get_total_memory() -> int:
    """Return the total memory of the GPU in bytes."""
    return int(import_cupy().cuda.Device().mem_info[1])


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Convert CuPy's out-of-memory errors to the built-in `MemoryError`, which unpickles without CuPy."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError) or getattr(error, "status", None) == OUT_OF_MEMORY:
            raise MemoryError(str(error)) from error
        raise
