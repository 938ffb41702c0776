"""Room for volumes: memory while they are small, a temporary zarr array beyond that."""

import math
import os
import shutil
import tempfile
import weakref

import numpy as np
from numpy.typing import DTypeLike

from napari_spacetime.core.blocks import active_client
from napari_spacetime.core.lazy import Volume

MEMORY_LIMIT = 256 * 2**20
"""Bytes above which one volume leaves memory."""


def scratch_folder() -> str:
    """Where temporary volumes go. On a cluster, every worker must see it under the same path."""
    return os.environ.get("NAPARI_SPACETIME_SCRATCH") or tempfile.gettempdir()


def fits_in_memory(shape: tuple[int, ...], dtype: DTypeLike) -> bool:
    """Whether such a volume is kept as a NumPy array."""
    return math.prod(shape) * np.dtype(dtype).itemsize <= MEMORY_LIMIT


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Volume:
    """A writable volume of zeros, time first, to which tasks may write different frames at once.

    It is on disk when it is large, or when a cluster's workers have to reach it. The files go with the array.
    """
    if fits_in_memory(shape, dtype) and active_client() is None:
        return np.zeros(shape, dtype)
    import zarr

    folder = tempfile.mkdtemp(prefix="napari-spacetime-", dir=scratch_folder())
    codec = zarr.codecs.BloscCodec(cname="lz4")
    chunks = (1, *shape[1:])
    array = zarr.create_array(folder, shape=shape, dtype=np.dtype(dtype), chunks=chunks, compressors=codec, fill_value=0)
    weakref.finalize(array, shutil.rmtree, folder, ignore_errors=True)
    return array
