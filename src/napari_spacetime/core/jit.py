"""How kernels are compiled."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import extending
from numba.core import cgutils, event

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fastmath but the assumptions that no value is NaN or infinite.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp", "afn"}


class _CollectorPause(event.Listener):
    """Pauses the garbage collector while one of this package's kernels compiles, which saves a sixth of the time."""

    def __init__(self) -> None:
        self.paused_for: Any = None

    def on_start(self, happening: Any) -> None:
        compiled = happening.data["dispatcher"]
        if gc.isenabled() and str(compiled.__module__).startswith("napari_spacetime."):
            self.paused_for = compiled
            gc.disable()

    def on_end(self, happening: Any) -> None:
        if happening.data["dispatcher"] is self.paused_for:
            self.paused_for = None
            gc.enable()


event.register("numba:compile", _CollectorPause())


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


def _part(function: Function, inline: bool) -> Function:
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(fastmath=_FAST_MATH, error_model="numpy", forceinline=inline, **options)(function))


def inlined(function: Function) -> Function:
    """Compile `function` into the kernels that call it, so that their loops still vectorise. It cannot allocate."""
    return _part(function, inline=True)


def subroutine(function: Function) -> Function:
    """Compile `function` for kernels alone to call, which is quicker to compile than a kernel. It cannot allocate."""
    return _part(function, inline=False)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation of kernels in LLVM's terms. Kernels call it without its first argument."""
    return cast(Callable[..., Any], extending.intrinsic(function))


@intrinsic
def copy_run(context: Any, target: Any, to: Any, source: Any, at: Any, count: Any) -> tuple[Any, Any]:
    """In a kernel, copy `count` items between flat positions of two C-ordered arrays of one dtype.

    It is `memcpy`: on short rows, numba's slice assignment and plain loops take several times as long.
    """

    def generate(target_context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = (target_context.make_array(signature.args[i])(target_context, builder, values[i]) for i in (0, 2))
        into, out_of = (builder.gep(array.data, [first]) for array, first in zip(arrays, values[1::2], strict=True))
        cgutils.raw_memcpy(builder, into, out_of, values[4], target.dtype.bitwidth // 8)

    return numba.void(target, numba.intp, source, numba.intp, numba.intp), generate
