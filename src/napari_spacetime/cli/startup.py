"""Making the command's own process start and run quickly. None of this happens inside napari or a script."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_PER_COLLECTION = 100_000
_REUSED_BYTES = 31 * 2**20
"""Just under the largest block by which glibc's allocator adapts."""


@contextmanager
def starting_up() -> Iterator[None]:
    """Around the imports. The collector would search the modules for a fifth of that time, and again on exit."""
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
