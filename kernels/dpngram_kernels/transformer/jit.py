"""The Numba decorator of the transformer's loops."""

from collections.abc import Callable
from typing import Any

from dpngram_kernels.jit import jit_compile


def jit_float[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as `jit_compile` does, but with vectorized float sums, whose rounding depends on the CPU."""
    return jit_compile(function, fastmath={"reassoc", "contract", "nnan", "nsz"})
