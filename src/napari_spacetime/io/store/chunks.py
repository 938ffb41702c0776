"""Writing a zarr version 3 array, chunk by chunk.

The zarr library reads these arrays. Writing through it gives the same files, but its copies and checks make labels take
two to four times as long, and importing it takes as long as saving a short clip.
"""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import Blosc

from napari_spacetime.io.store import layout

CHUNK_FRAMES = 32
"""The most frames in one chunk."""
MAX_COLOURS = 1024
"""The labels for which OME-Zarr's metadata lists a colour."""
_CHUNK_BYTES, _LABEL_CHUNK_BYTES = 2 * 2**20, 5 * 2**20
"""Each chunk costs a file and two folders, and is unpacked whole to show one frame. Labels unpack faster."""
_LABEL_BLOCK_BYTES = 2**19
"""Blosc compresses a chunk in blocks. On labels, its own small ones take twice the time and give larger files."""


def stored_order(axes: str, ndim: int) -> list[int]:
    """The numbers of an array's axes in the order that OME-Zarr asks for."""
    return [axes.index(axis) for axis in layout.OME_ORDER if axis in axes] or list(range(ndim))


@dataclass(eq=False)
class ChunkWriter:
    """An array in a folder, with its axes as they are stored. Threads may write different chunks at once."""

    folder: Path
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype
    labels: bool
    _last: tuple[np.ndarray, bytes, list[int]] | None = field(default=None, init=False, repr=False)
    """The last chunk in which no label moved, its file and its labels. Things at rest give it again and again."""

    @classmethod
    def create(cls, folder: Path, shape: tuple[int, ...], dtype: np.dtype, axes: str, labels: bool) -> "ChunkWriter":
        """Make an array of zeros for values with these `axes`, in chunks of whole frames."""
        along, order = max(axes.find("t"), 0), stored_order(axes, len(shape))
        chunks = [1 if "t" in axes and axes[axis] in "cz" else max(n, 1) for axis, n in enumerate(shape)]
        if shape:
            each = math.prod(chunks) // chunks[along] * dtype.itemsize
            limit = CHUNK_FRAMES if "t" in axes else shape[along]
            fitting = (_LABEL_CHUNK_BYTES if labels else _CHUNK_BYTES) // each
            chunks[along] = max(min(fitting, limit, shape[along]), 1)
        stored = np.dtype(np.uint8 if dtype.kind == "b" else dtype)  # OME-Zarr labels must be integers
        sizes = (tuple(int(lengths[axis]) for axis in order) for lengths in (shape, chunks))
        writer = cls(folder, next(sizes), next(sizes), stored.newbyteorder("<"), labels)
        names = {"dimension_names": [axes[axis] for axis in order]} if axes else {}
        folder.mkdir(parents=True)
        (folder / "zarr.json").write_text(json.dumps(writer._metadata() | names, indent=2), encoding="utf-8")
        return writer

    @property
    def nbytes(self) -> int:
        """The size of the whole array, uncompressed."""
        return math.prod(self.shape) * self.dtype.itemsize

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

    def write(self, part: np.ndarray, corner: list[int]) -> set[int]:
        """Store a `part` of the array that begins at the `corner` of a chunk, and return the labels that it holds."""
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
            held = _run_values(values)[:MAX_COLOURS].astype(int).tolist()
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
