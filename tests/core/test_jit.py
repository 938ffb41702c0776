"""Compiling a kernel leaves the process as it found it."""

import gc

import numba
import pytest
from numba import extending


@pytest.mark.parametrize(("module", "collecting"), [("napari_spacetime.example", False), ("elsewhere", True)])
@pytest.mark.parametrize("fails", [False, True])
def test_the_garbage_collector_pauses_only_while_our_own_kernels_compile(module, collecting, fails):
    import napari_spacetime.core.jit  # noqa: F401

    seen = []

    @extending.intrinsic
    def look(typing):
        seen.append(gc.isenabled())
        return None if fails else (numba.void(), lambda *arguments: None)

    def function():
        look()

    function.__module__ = module
    if fails:
        with pytest.raises(numba.TypingError):
            numba.njit(function)()
    else:
        numba.njit(function)()
    assert set(seen) == {collecting}
    assert gc.isenabled()
