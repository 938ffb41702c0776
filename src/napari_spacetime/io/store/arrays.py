"""Making the zarr arrays of a stored result, and streaming their values in."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc
from zarr.codecs import BloscCodec

from napari_spacetime.core.blocks import active_client, frame_ranges, map_blocks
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
    labels: bool

    @classmethod
    def create(cls, place: Path, array: Array) -> "Copy":
        """Make an empty zarr array at `place` for `array`."""
        shape, dtype = tuple(array.data.shape), np.dtype(array.data.dtype).newbyteorder("=")
        out = create_array(place, shape, dtype, array.axes)
        return cls(array.data, out, stored_order(array.axes, len(shape)), max(array.axes.find("t"), 0), array.labels)

    @property
    def is_blank(self) -> bool:
        """Whether it is empty or one zero repeated, so that there is nothing to write."""
        repeated = isinstance(self.data, np.ndarray) and self.data.ndim > 0 and not any(self.data.strides)
        return not self.out.nbytes or (repeated and not self.data.flat[0])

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
            return self._store(part, start)
        finally:
            if not (self.out.store.root / "zarr.json").exists():  # the save was given up, and its folder was made anew
                shutil.rmtree(staging, ignore_errors=True)

    def _store(self, part: np.ndarray, start: int) -> set[int]:
        """Write the chunks of a block that begins at `start`.

        Assigning to the zarr array gives the same files, but its copies and checks take thrice the time of compressing.
        """
        out, labels = self.out, set[int]()
        dtype, sizes = out.dtype.newbyteorder("<"), out.chunks
        codec = Blosc(**_compression(dtype), shuffle=Blosc.SHUFFLE)
        first = [start // size if axis == self.along else 0 for axis, size in zip(self.order, sizes, strict=True)]
        for index in np.ndindex(*(-(-length // size) for length, size in zip(part.shape, sizes, strict=True))):
            chunk = part[tuple(slice(i * size, (i + 1) * size) for i, size in zip(index, sizes, strict=True))]
            flat = np.ascontiguousarray(chunk.view(np.uint8) if chunk.dtype == bool else chunk, dtype).ravel()
            if self.labels:
                held = np.union1d(flat[:1], flat[1:][flat[1:] != flat[:-1]])
                labels.update(held[:_MAX_COLOURS].astype(int).tolist())
                if not held.any():  # a chunk that is missing reads as zeros
                    continue
            if chunk.shape != sizes:
                room = [(0, size - length) for length, size in zip(chunk.shape, sizes, strict=True)]
                flat = np.pad(flat.reshape(chunk.shape), room)
            file = out.store.root / out.metadata.encode_chunk_key(tuple(np.add(first, index).tolist()))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(codec.encode(flat))
        return labels


def _compression(dtype: np.dtype) -> dict[str, Any]:
    """Fractions hardly compress, so they get the quickest codec. Labels shrink a hundredfold."""
    return {"cname": "lz4", "clevel": 5} if dtype.kind == "f" else {"cname": "zstd", "clevel": 1}


def copy_all(copies: list[Copy], staging: TemporaryFolder, progress: Progress) -> dict[Copy, list[int]]:
    """Write what is in memory from this thread, then what is lazy on the threads or the cluster.

    Returns the first labels of each array of labels, for which OME-Zarr lists colours.
    """
    held: list[tuple[Copy, Path, int, int]] = []
    lazy: list[tuple[Copy, Path, int, int]] = []
    for copy in (copy for copy in copies if not copy.is_blank):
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
    progress(_STAGE, 1.0)
    return {copy: sorted(labels)[:_MAX_COLOURS] for copy, labels in found.items()}


def _is_recipe(data: Volume) -> bool:
    """Whether a lazy array is something that a cluster's workers can follow, not pixels held by this process."""
    import cloudpickle

    try:
        return len(cloudpickle.dumps(data)) < _BLOCK_BYTES
    except TypeError:
        return False


def stored_order(axes: str, ndim: int) -> list[int]:
    """The numbers of an array's axes in the order that OME-Zarr asks for."""
    return [axes.index(axis) for axis in layout.OME_ORDER if axis in axes] or list(range(ndim))


def create_array(place: Path, shape: tuple[int, ...], dtype: np.dtype, axes: str) -> Any:
    """An empty zarr array at `place` for values with these `axes`, in chunks of whole frames."""
    along, order = max(axes.find("t"), 0), stored_order(axes, len(shape))
    chunks = [1 if "t" in axes and axes[axis] in "cz" else max(n, 1) for axis, n in enumerate(shape)]
    if shape:
        each = math.prod(chunks) // chunks[along] * dtype.itemsize
        limit = _BLOCK_FRAMES if "t" in axes else max(shape[along], 1)
        chunks[along] = int(np.clip(_CHUNK_BYTES // each, 1, min(limit, max(shape[along], 1))))
    return zarr.create_array(
        place,
        shape=[shape[axis] for axis in order],
        chunks=tuple(chunks[axis] for axis in order),
        dtype=np.uint8 if dtype.kind == "b" else dtype,  # OME-Zarr labels must be integers
        compressors=BloscCodec(**_compression(dtype), shuffle="shuffle"),
        fill_value=0,
        dimension_names=[axes[axis] for axis in order] if axes else None,
    )
