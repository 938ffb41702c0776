"""NumPy's .npy files, and any other array that lies uncompressed in a file."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import cut_short
from napari_spacetime.io.formats.axes import guess_axes
from napari_spacetime.io.formats.stack import Key, Stack, check_series


def open_stack(path: Path, series: int) -> Stack:
    """Read the header only."""
    check_series(series, 1)
    with path.open("rb") as file:
        short_header = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if short_header else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        offset = file.tell()
    if dtype.kind not in "buif":
        raise SpacetimeError(f"{path.name} holds {dtype} values, not real numbers.")
    read = mapped(path, offset, shape, dtype, "F" if fortran else "C")
    return Stack(read, shape, dtype, guess_axes(shape), is_bare=True)


def mapped(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype, order: Literal["C", "F"] = "C"
) -> Callable[[Key], np.ndarray]:
    """A `Stack.read` that maps the file anew each time: pages of a lasting map would pile up in memory."""
    size, needed = path.stat().st_size, offset + math.prod(shape) * dtype.itemsize
    if size < needed:
        raise cut_short(path, f"it has {size:,} of {needed:,} bytes")
    return lambda key: np.array(np.memmap(path, dtype, "r", offset, shape, order)[key], order="C")
