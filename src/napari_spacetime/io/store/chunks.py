"""Streaming the arrays of a result into its folder as zarr version 3, block by block.

The zarr library reads these arrays. Writing through it gives the same files, but its copies and checks make labels take
two to four times as long, and importing it takes as long as saving a short clip.
"""

import json
import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import Blosc

from napari_spacetime.core.blocks import active_client, frame_ranges, map_blocks
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.core.result import Array
from napari_spacetime.core.scratch import TemporaryFolder
from napari_spacetime.io.store import layout

_STAGE = "Saving"
_BLOCK_BYTES = 64 * 2**20
_TASK_BYTES = 256 * 2**20
"""What computing a block may take besides the block and its encoded copy. It limits threads on many cores."""
_LEAST_FRAMES = 4
"""A filter reads frames on either side of its block, so shorter blocks would mostly repeat each other's work."""
_CHUNK_FRAMES = 32
"""The most frames in one chunk."""
_MAX_COLOURS = 1024
"""The labels for which OME-Zarr's metadata lists a colour."""
_CHUNK_BYTES, _LABEL_CHUNK_BYTES = 2 * 2**20, 5 * 2**20
"""Each chunk costs a file and two folders, and is unpacked whole to show one frame. Labels unpack faster."""
_LABEL_BLOCK_BYTES = 2**19
"""Blosc compresses a chunk in blocks. On labels, its own small ones take twice the time and give larger files."""


class ArrayWriter:
    """Makes `folder` an array of zeros, in chunks of whole frames. Threads may `write` different blocks at once."""

    def __init__(self, folder: Path, array: Array) -> None:
        self.folder, self.data, self.labels = folder, array.data, array.labels
        axes, shape, dtype = array.axes, tuple(map(int, array.data.shape)), np.dtype(array.data.dtype)
        self.dtype = np.dtype(np.uint8 if dtype.kind == "b" else dtype).newbyteorder("<")  # OME's labels are integers
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        self.order = [axes.index(axis) for axis in layout.OME_ORDER if axis in axes] or list(range(len(shape)))
        """The axes of `data` as they are stored, which is also the order of `shape` and `chunks`."""
        self.along = max(axes.find("t"), 0)
        """The axis of `data` that is cut into blocks. Its size is `length`."""
        self.length = shape[self.along] if shape else 1
        chunks = [1 if "t" in axes and axes[axis] in "cz" else max(n, 1) for axis, n in enumerate(shape)]
        if shape:
            each = math.prod(chunks) // chunks[self.along] * dtype.itemsize
            fitting = (_LABEL_CHUNK_BYTES if self.labels else _CHUNK_BYTES) // each
            chunks[self.along] = max(min(fitting, _CHUNK_FRAMES if "t" in axes else fitting, self.length), 1)
        self.shape, self.chunks = (tuple(sizes[axis] for axis in self.order) for sizes in (shape, chunks))
        self._last: tuple[np.ndarray, bytes, list[int]] | None = None
        """The last chunk in which no label moved, its file and its labels. Things at rest give it again and again."""
        names = {"dimension_names": [axes[axis] for axis in self.order]} if axes else {}
        folder.mkdir(parents=True)
        (folder / "zarr.json").write_text(json.dumps(self._metadata() | names, indent=2), encoding="utf-8")

    def blocks(self) -> list[tuple[int, int]]:
        """The ranges to write: whole chunks, so that no two tasks write one file. None if all is one zero repeated."""
        repeated = isinstance(self.data, np.ndarray) and self.data.ndim > 0 and not any(self.data.strides)
        if not self.nbytes or (repeated and not self.data.flat[0]):
            return []
        chunk = self.chunks[self.order.index(self.along)] if self.order else 1
        fitting = _BLOCK_BYTES * self.length / self.nbytes
        frames = min(max(fitting, min(_LEAST_FRAMES, 8 * fitting)), _CHUNK_FRAMES)
        return frame_ranges(self.length, max(int(frames) // chunk, 1) * chunk)

    def _compression(self) -> dict[str, Any]:
        """Fractions hardly compress, so they get the quickest codec. Labels shrink a hundredfold."""
        if self.dtype.kind == "f":
            return {"cname": "lz4", "clevel": 5, "blocksize": 0}
        return {"cname": "zstd", "clevel": 1, "blocksize": _LABEL_BLOCK_BYTES if self.labels else 0}

    def _metadata(self) -> dict[str, Any]:
        blosc = {"typesize": self.dtype.itemsize, "shuffle": "noshuffle" if self.labels else "shuffle"}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": [0, 0] if self.dtype.kind == "c" else 0,
            "codecs": [
                {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "blosc", "configuration": blosc | self._compression()},
            ],
            "attributes": {},
        }

    def write(self, start: int, stop: int) -> set[int]:
        """Compute and store one of the `blocks`, and return the labels that it holds."""
        block = tuple(slice(start, stop) if axis == self.along else slice(None) for axis in range(len(self.order)))
        part = fetch(self.data, block).transpose(self.order)
        corner = [start if axis == self.along else 0 for axis in self.order]
        sizes, labels = self.chunks, set[int]()
        for index in np.ndindex(*(-(-length // size) for length, size in zip(part.shape, sizes, strict=True))):
            chunk = part[tuple(slice(i * size, (i + 1) * size) for i, size in zip(index, sizes, strict=True))]
            encoded, held = self._encode(chunk.view(np.uint8) if chunk.dtype == bool else chunk)
            labels.update(held)
            if encoded:  # a chunk that is missing reads as zeros
                key = (str(at // size + i) for at, size, i in zip(corner, sizes, index, strict=True))
                file = self.folder.joinpath("c", *key)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(encoded)
        return labels

    def _encode(self, chunk: np.ndarray) -> tuple[bytes, list[int]]:
        """A chunk's file, which is empty if it holds no label but 0, and its first labels."""
        flat, held = np.ascontiguousarray(chunk, self.dtype).ravel(), []
        still = self.labels and chunk.shape == self.chunks and chunk.ndim > 0 and np.array_equal(chunk[0], chunk[-1])
        if self.labels:
            words = flat.view(np.uint64) if flat.nbytes % 8 == 0 else flat  # eight bytes are compared as fast as one
            if still and (last := self._last) and np.array_equal(last[0], words):
                return last[1:]
            values = np.sort(_run_values(_run_values(words).view(self.dtype)), kind="stable")
            held = _run_values(values)[:_MAX_COLOURS].astype(int).tolist()
            if not any(held):
                return b"", held
        if chunk.shape != self.chunks:
            room = [(0, size - length) for length, size in zip(chunk.shape, self.chunks, strict=True)]
            flat = np.pad(flat.reshape(chunk.shape), room)
        encoded = Blosc(**self._compression(), shuffle=Blosc.NOSHUFFLE if self.labels else Blosc.SHUFFLE).encode(flat)
        if still:
            self._last = (words.copy(), encoded, held)
        return encoded, held


def _run_values(values: np.ndarray) -> np.ndarray:
    """One of each run of equal values."""
    return np.concatenate([values[:1], values[1:].take(np.flatnonzero(values[1:] != values[:-1]))])


def write_all(writers: list[ArrayWriter], staging: TemporaryFolder, progress: Progress) -> dict[ArrayWriter, list[int]]:
    """Write what is in memory from this thread, then what is lazy on the threads or the cluster.

    Returns the first labels of each array of labels, for which OME-Zarr lists colours.
    """
    held: list[tuple[ArrayWriter, Path, int, int]] = []
    lazy: list[tuple[ArrayWriter, Path, int, int]] = []
    for writer in writers:
        travels = not isinstance(writer.data, np.ndarray) and (active_client() is None or _is_recipe(writer.data))
        (lazy if travels else held).extend((writer, staging.path.parent, *block) for block in writer.blocks())
    found: dict[ArrayWriter, set[int]] = {writer: set() for writer in writers}
    share = 0.05 if lazy else 1.0
    for done, block in enumerate(held):
        progress(_STAGE, share * done / len(held))
        found[block[0]] |= _write_block(*block)
    if lazy:
        staging.require_shared()
        # Side by side through the clip, so that progress is even and volumes find the frames that they share at hand.
        lazy.sort(key=lambda block: block[2] / block[0].length)
        largest = max(writer.nbytes * (stop - start) // writer.length for writer, _, start, stop in lazy)
        written = map_blocks(_write_block, lazy, span(progress, share, 1.0), _STAGE, 2 * largest + _TASK_BYTES)
        for block, labels in zip(lazy, written, strict=True):
            found[block[0]] |= labels
    progress(_STAGE, 1.0)
    return {writer: sorted(labels)[:_MAX_COLOURS] for writer, labels in found.items()}


def _write_block(writer: ArrayWriter, staging: Path, start: int, stop: int) -> set[int]:
    try:
        return writer.write(start, stop)
    finally:
        if not (writer.folder / "zarr.json").exists():  # the save was given up, and its folder was made anew
            shutil.rmtree(staging, ignore_errors=True)


def _is_recipe(data: Volume) -> bool:
    """Whether a lazy array is something that a cluster's workers can follow, not pixels held by this process."""
    import cloudpickle

    try:
        return len(cloudpickle.dumps(data)) < _BLOCK_BYTES
    except TypeError:
        return False
