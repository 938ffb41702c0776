"""Making the zarr arrays of a stored result, and streaming their values in."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from zarr.codecs import BloscCodec

from napari_spacetime.core.blocks import active_client, frame_ranges, map_blocks
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.core.result import Array
from napari_spacetime.core.scratch import TemporaryFolder
from napari_spacetime.io.store import layout

_STAGE = "Saving"
_CHUNK_BYTES = 2 * 2**20
_BLOCK_BYTES = 64 * 2**20
_BLOCK_FRAMES = 32
_TASK_BYTES = 256 * 2**20
"""What computing a block may take besides the block and its encoded copy. It limits threads on many cores."""
_MAX_COLOURS = 1024
_LEAST_FRAMES = 4
"""A filter reads frames on either side of its block, so shorter blocks would mostly repeat each other's work."""


@dataclass(frozen=True, eq=False)
class Copy:
    """An array of a record on its way into the folder."""

    data: Volume
    out: Any
    order: list[int]
    """The axes of `data` as they are stored."""
    along: int
    """The axis of `data` that is cut into blocks."""
    label_group: Any
    """The group whose metadata lists the labels' colours, or None."""

    @property
    def length(self) -> int:
        """The size of that axis."""
        return self.data.shape[self.along] if self.order else 1

    @property
    def block_length(self) -> int:
        """Whole chunks, so that no two tasks write one file."""
        chunk = self.out.chunks[self.order.index(self.along)] if self.order else 1
        fitting = _BLOCK_BYTES * self.length / self.out.nbytes
        frames = min(max(fitting, min(_LEAST_FRAMES, 8 * fitting)), _BLOCK_FRAMES)
        return max(int(frames) // chunk, 1) * chunk

    def write(self, staging: Path, start: int, stop: int) -> set[int]:
        """Compute and store one block, and return the labels that it holds."""
        key = [slice(start, stop) if axis == self.along else slice(None) for axis in range(len(self.order))]
        part = fetch(self.data, tuple(key)).transpose(self.order)
        try:
            self.out[tuple(key[axis] for axis in self.order)] = part
        finally:
            if not (self.out.store.root / "zarr.json").exists():  # the save was given up, and zarr made its folder anew
                shutil.rmtree(staging, ignore_errors=True)
        if self.label_group is None:
            return set()
        flat = part.ravel()
        return set(np.union1d(flat[:1], flat[1:][flat[1:] != flat[:-1]])[:_MAX_COLOURS].astype(int).tolist())


def copy_all(copies: list[Copy], staging: TemporaryFolder, progress: Progress) -> None:
    """Write what is in memory from this thread, then what is lazy on the threads or the cluster."""
    held: list[tuple[Copy, Path, int, int]] = []
    lazy: list[tuple[Copy, Path, int, int]] = []
    for copy in (copy for copy in copies if copy.out.nbytes):
        travels = not isinstance(copy.data, np.ndarray) and (active_client() is None or _is_recipe(copy.data))
        ranges = frame_ranges(copy.length, copy.block_length)
        (lazy if travels else held).extend((copy, staging.path.parent, *block) for block in ranges)
    found: dict[Copy, set[int]] = {copy: set() for copy in copies}
    share = 0.05 if lazy else 1.0
    for done, block in enumerate(held):
        progress(_STAGE, share * done / len(held))
        found[block[0]] |= Copy.write(*block)
    if lazy:
        staging.require_shared()
        # Side by side through the clip, so that progress is even and volumes find the frames that they share at hand.
        lazy.sort(key=lambda block: block[2] / block[0].length)
        largest = max(copy.out.nbytes * (stop - start) // copy.length for copy, _, start, stop in lazy)
        written = map_blocks(Copy.write, lazy, span(progress, share, 1.0), _STAGE, 2 * largest + _TASK_BYTES)
        for block, labels in zip(lazy, written, strict=True):
            found[block[0]] |= labels
    for copy, labels in found.items():
        if (group := copy.label_group) is not None:
            group.attrs["ome"] = group.attrs["ome"] | layout.label_metadata(sorted(labels)[:_MAX_COLOURS])
    progress(_STAGE, 1.0)


def _is_recipe(data: Volume) -> bool:
    """Whether a lazy array is something that a cluster's workers can follow, not pixels held by this process."""
    import cloudpickle

    try:
        return len(cloudpickle.dumps(data)) < _BLOCK_BYTES
    except TypeError:
        return False


def is_picture(array: Array) -> bool:
    """Whether it is stored as an OME-Zarr image or labels."""
    return bool(array.axes) and 0 not in array.data.shape


def create(root: Any, place: str, title: str, array: Array, geometry: Geometry) -> Copy:
    """An empty zarr array for `array` at `place` below `root`, with OME metadata if it is a picture."""
    shape, dtype = tuple(array.data.shape), np.dtype(array.data.dtype).newbyteorder("=")
    along = max(array.axes.find("t"), 0)
    axes = "".join(axis for axis in layout.OME_ORDER if axis in array.axes)
    order = [array.axes.index(axis) for axis in axes] or list(range(len(shape)))
    chunks = [1 if array.axes[axis : axis + 1] == "c" and "t" in axes else max(n, 1) for axis, n in enumerate(shape)]
    if shape:
        each = math.prod(chunks) // chunks[along] * dtype.itemsize
        limit = _BLOCK_FRAMES if "t" in axes else max(shape[along], 1)
        chunks[along] = int(np.clip(_CHUNK_BYTES // each, 1, min(limit, max(shape[along], 1))))
    # Fractions hardly compress, so they get the quickest codec. Labels shrink a hundredfold.
    dense = dtype.kind == "f"
    codec = BloscCodec(cname="lz4" if dense else "zstd", clevel=5 if dense else 1, shuffle="shuffle")
    out = root.create_array(
        place,
        shape=[shape[axis] for axis in order],
        chunks=[chunks[axis] for axis in order],
        dtype=np.uint8 if dtype.kind == "b" else dtype,  # OME-Zarr labels must be integers
        compressors=codec,
        fill_value=0,
        config={"write_empty_chunks": dense},  # looking for empty ones costs more than it saves there
        dimension_names=list(axes) or None,
    )
    if not is_picture(array):
        return Copy(array.data, out, order, along, None)
    group = root if place == "0" else root[place.removesuffix("/0")]
    group.attrs["ome"] = layout.image_metadata(title, axes, geometry)
    return Copy(array.data, out, order, along, group if array.labels else None)
