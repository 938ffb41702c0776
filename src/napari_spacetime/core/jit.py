"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fastmath but the assumptions that no value is NaN or infinite.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp", "afn"}


def kernel(function: Function) -> Function:
    """Compile `function` as a serial kernel that releases the GIL.

    Kernels are never `parallel=True`: napari runs one of its own, and under numba's workqueue layer a second one in
    another thread aborts the process. `map_blocks` supplies the threads.
    """
    options: dict[str, Any] = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no cache folder is writable
        return cast(Function, numba.njit(**options)(function))


def inlined(function: Function) -> Function:
    """Compile `function` as a part of the kernels that call it, so that their loops still vectorise."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(fastmath=_FAST_MATH, error_model="numpy", **options)(function))
