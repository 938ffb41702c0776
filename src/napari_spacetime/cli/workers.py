"""Where a command's blocks run: on local threads, or on a dask cluster."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask.config

from napari_spacetime.cli.terminal import complain
from napari_spacetime.core.scratch import SCRATCH_VARIABLE
from napari_spacetime.errors import SpacetimeError

_MAX_THREADS = 1024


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
