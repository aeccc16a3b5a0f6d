"""Numba compilation decorators. By default they use no fast-math, so results are bit-identical on every CPU."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from dpngram_kernels.jit_cache import FunctionCache, create_cache

OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _Dispatcher(CPUDispatcher):  # type: ignore[misc]
    def compile(self, signature: Any) -> Any:
        if not isinstance(self._cache, FunctionCache):
            return super().compile(signature)
        with (
            global_compiler_lock,
            self._cache.lock_missing_file(signature),
        ):  # in this order, as in nested calls
            return super().compile(signature)


def jit_compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile `function` for calls from Python, with a disk cache and without the GIL. `options` are Numba's."""
    dispatcher = _Dispatcher(function, targetoptions={"nopython": True, "nogil": True, **OPTIONS, **options})
    dispatcher._cache = create_cache(function) or dispatcher._cache  # what `cache=True` sets
    return cast(Function, dispatcher)


def jit_inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for calls from compiled code.

    Reference counting is disabled, so `function` must not allocate or return an array.
    """
    return cast(Function, register_jitable(_nrt=False, **OPTIONS)(function))


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_inner`, and always inlined, so that vectors stay in registers and constant loops unroll."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **OPTIONS)(function))


@jit_inner
def select_max(a: np.float32, b: np.float32) -> np.float32:
    """Return the larger of `a` and `b` in one instruction; the built-in `max` also checks for NaN."""
    return a if a > b else b
