"""Where a command's blocks run: on local threads, or on a dask cluster."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dask.config

from napari_spacetime.cli.terminal import complain
from napari_spacetime.core.blocks import active_client, thread_count
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lazy import fetch
from napari_spacetime.core.scratch import SCRATCH_VARIABLE
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.suffixes import format_of

_MAX_THREADS = 1024
_AHEAD_PIXELS = 2**28
"""A video of up to this many pixels stays in its decoder's cache, at the usual 1.5 bytes each."""
_AHEAD_STEP = 16
"""Asking for one frame in so many decodes those between, and leaves them unconverted."""


@contextmanager
def workers(threads: int | None, scheduler: str | None, output: Path) -> Iterator[None]:
    """Use `threads`, or the cluster at `scheduler`, inside the block."""
    if threads is not None and not 1 <= threads <= _MAX_THREADS:
        raise SpacetimeError(f"--threads takes a number from 1 to {_MAX_THREADS}, not {threads}.")
    if scheduler is None:
        with dask.config.set({"num_workers": threads} if threads else {}):
            yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise SpacetimeError("--scheduler needs dask's cluster support: pip install distributed.") from None
    try:
        client = Client(scheduler)
    except (OSError, ValueError) as error:
        raise SpacetimeError(f"No dask scheduler answers at {scheduler}.") from error
    borrowed = not os.environ.get(SCRATCH_VARIABLE)
    with client:
        try:
            if borrowed:  # the workers share the output folder, and hardly ever this machine's temporary one
                os.environ[SCRATCH_VARIABLE] = str(output)
            if not client.nthreads():
                complain("The cluster has no workers yet; waiting for one.")
                client.wait_for_workers(1)
            yield
        finally:
            if borrowed:
                del os.environ[SCRATCH_VARIABLE]


@contextmanager
def decoding_ahead(clip: Clip, source_pixels: int) -> Iterator[None]:
    """Decode a short video on a spare core, while the block still imports its tool and loads its kernels."""
    stop = threading.Event()

    def decode() -> None:
        with suppress(SpacetimeError):  # the tool will meet the damaged frame too
            for t in range(0, clip.shape[0], _AHEAD_STEP):
                if not stop.is_set():
                    fetch(clip.data, t)

    short_video = source_pixels <= _AHEAD_PIXELS and format_of(Path(clip.path or "")) == "video"
    if not short_video or thread_count() < 2 or active_client() is not None:
        yield
        return
    thread = threading.Thread(target=decode, name="spacetime decoding")
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
