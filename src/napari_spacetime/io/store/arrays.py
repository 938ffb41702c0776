"""Streaming the arrays of a result into its folder, block by block."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_spacetime.core.blocks import active_client, frame_ranges, map_blocks
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.core.result import Array
from napari_spacetime.core.scratch import TemporaryFolder
from napari_spacetime.io.store.chunks import CHUNK_FRAMES, MAX_COLOURS, ChunkWriter, stored_order

_STAGE = "Saving"
_BLOCK_BYTES = 64 * 2**20
_TASK_BYTES = 256 * 2**20
"""What computing a block may take besides the block and its encoded copy. It limits threads on many cores."""
_LEAST_FRAMES = 4
"""A filter reads frames on either side of its block, so shorter blocks would mostly repeat each other's work."""


@dataclass(frozen=True, eq=False)
class Copy:
    """An array of a record on its way into the folder."""

    data: Volume
    out: ChunkWriter
    order: list[int]
    """The axes of `data` as they are stored."""
    along: int
    """The axis of `data` that is cut into blocks."""

    @classmethod
    def create(cls, place: Path, array: Array) -> "Copy":
        """Make an empty zarr array at `place` for `array`."""
        shape, dtype = tuple(array.data.shape), np.dtype(array.data.dtype).newbyteorder("=")
        out = ChunkWriter.create(place, shape, dtype, array.axes, array.labels)
        return cls(array.data, out, stored_order(array.axes, len(shape)), max(array.axes.find("t"), 0))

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
        frames = min(max(fitting, min(_LEAST_FRAMES, 8 * fitting)), CHUNK_FRAMES)
        return max(int(frames) // chunk, 1) * chunk

    def write(self, staging: Path, start: int, stop: int) -> set[int]:
        """Compute and store one block, and return the labels that it holds."""
        key = [slice(start, stop) if axis == self.along else slice(None) for axis in range(len(self.order))]
        part = fetch(self.data, tuple(key)).transpose(self.order)
        try:
            return self.out.write(part, [start if axis == self.along else 0 for axis in self.order])
        finally:
            if not (self.out.folder / "zarr.json").exists():  # the save was given up, and its folder was made anew
                shutil.rmtree(staging, ignore_errors=True)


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
    return {copy: sorted(labels)[:MAX_COLOURS] for copy, labels in found.items()}


def _is_recipe(data: Volume) -> bool:
    """Whether a lazy array is something that a cluster's workers can follow, not pixels held by this process."""
    import cloudpickle

    try:
        return len(cloudpickle.dumps(data)) < _BLOCK_BYTES
    except TypeError:
        return False
