"""Making the command's own process start and run quickly. None of this happens inside napari or a script."""

import atexit
import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_PER_COLLECTION = 100_000
_REUSED_BYTES = 31 * 2**20
"""Just under the largest block by which glibc's allocator adapts."""
_M_ARENA_MAX = -8
"""The option of glibc's `mallopt` that limits its heaps."""


@contextmanager
def starting_up() -> Iterator[None]:
    """Around the imports. The collector would search the modules for a fifth of that time, and again on exit."""
    # With a heap for each thread, none reuses what another has freed, which costs 300 MB on 1080p video.
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_M_ARENA_MAX, 1)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        gc.enable()
        atexit.register(gc.freeze)
    # Once it has freed a block, glibc reuses smaller ones instead of asking the system for new memory for every frame.
    bytes(_REUSED_BYTES)
