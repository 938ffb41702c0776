"""How kernels are compiled."""

import atexit
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar, cast

import numba
from numba import extending
from numba.core import cgutils, event

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fastmath but the assumptions that no value is NaN or infinite.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp", "afn"}


class _Rehearsal(event.Listener):
    """Starts a module in a second process when a kernel has to be compiled, once in the life of this one."""

    started = "NAPARI_SPACETIME_REHEARSING" in os.environ

    def __init__(self, module: str) -> None:
        self.module = module

    def on_start(self, happening: Any) -> None:
        if not _Rehearsal.started and happening.data["dispatcher"].stats.cache_path and (os.cpu_count() or 1) > 1:
            _Rehearsal.started = True
            command, quiet = [sys.executable, "-P", "-m", self.module], subprocess.DEVNULL
            environment = os.environ | {"NAPARI_SPACETIME_REHEARSING": "1"}
            with suppress(OSError):  # it only saves time
                child = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, env=environment)
                atexit.register(child.wait)
                atexit.register(child.kill)  # which runs first

    def on_end(self, happening: Any) -> None:
        """It goes on alone."""


@contextmanager
def rehearsed_by(module: str) -> Iterator[None]:
    """If this work meets a kernel that is not cached, have `module` compile later ones on another core.

    Numba compiles one kernel at a time in a process, but two processes share its cache on disk.
    """
    with event.install_listener("numba:compile", _Rehearsal(module)):
        yield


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
