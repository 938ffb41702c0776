"""Micro-Manager's and Pycro-Manager's NDTiff: a folder of TIFFs, with an index of every picture's axes and bytes."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import tifffile

from napari_spacetime.io.faults import cut_short
from napari_spacetime.io.formats.grid import PictureSeries, Place
from napari_spacetime.io.formats.npy import mapped
from napari_spacetime.io.formats.stack import Stack, calibration

_INDEX = "NDTiff.index"
_GREY_8, _RGB = 0, 2
_DTYPES = {_GREY_8: "u1", _RGB: "u1"} | dict.fromkeys((1, 3, 4, 5, 6), "<u2")
"""By the index's pixel type. Those from 3 on have 10 to 14 bits."""


class _Picture(NamedTuple):
    """A row of the index."""

    axes: dict[str, Any]
    file: str
    offset: int
    width: int
    height: int
    pixel_type: int
    compression: int
    notes_offset: int
    notes_size: int
    notes_compression: int


def index_of(path: Path) -> Path | None:
    """Find the index of the set that a folder holds, or that a file is part of."""
    folders = [path, path / "Full resolution"] if path.is_dir() else [path.parent] * ("NDTiffStack" in path.name)
    return next((folder / _INDEX for folder in folders if (folder / _INDEX).is_file()), None)


def open_set(index: Path, series: int) -> Stack:
    """Open one position. tifffile's own series drops time stamps and names, and fills what was not taken with black."""
    listed = [_Picture(*row) for row in tifffile.read_ndtiff_index(index)]
    files = {name: index.with_name(PureWindowsPath(name).name) for name in {one.file for one in listed}}
    sizes = {name: file.stat().st_size if file.is_file() else 0 for name, file in files.items()}
    held = [one for one in listed if one.notes_offset + one.notes_size <= sizes[one.file]]  # notes follow the pixels
    if not held:
        raise cut_short(index.parent, "it holds none of the pictures that its index lists")

    def read(picture: _Picture) -> np.ndarray:
        shape = (picture.height, picture.width, *[3] * (picture.pixel_type == _RGB))
        return mapped(files[picture.file], picture.offset, shape, np.dtype(_DTYPES[picture.pixel_type]))(())

    def notes_of(picture: _Picture) -> dict[str, Any]:
        with suppress(ValueError, TypeError), files[picture.file].open("rb") as file:
            file.seek(picture.notes_offset)
            return dict(json.loads(file.read(picture.notes_size).rstrip(b"\0")))
        return {}

    def seconds_of(picture: _Picture) -> float | None:
        stamp = notes_of(picture).get("ElapsedTime-ms")
        return None if stamp is None else float(stamp) / 1000

    pictures, channels = _arrange(held)
    grid = PictureSeries(pictures, series, channels)
    with files[held[0].file].open("rb") as first:
        summary = tifffile.read_micromanager_metadata(first, {"Summary"}).get("Summary", {})
    size = (notes_of(grid.pictures.flat[0]).get("PixelSizeUm") or summary.get("PixelSize_um"), "µm")
    stack = grid.stack(read, calibration((summary.get("Interval_ms"), "ms"), size, size), seconds_of)
    lost = f"{index.parent.name} lacks {len(listed) - len(held)} of its pictures; if it is a copy, copy it again."
    return replace(stack, notes=(lost, *stack.notes)) if len(held) < len(listed) else stack


def _arrange(pictures: list[_Picture]) -> tuple[dict[Place, _Picture], list[str]]:
    """The places, and the channels' names. Where an axis counts by names, they go in the order of taking."""
    names: dict[str, dict[str, int]] = {"time": {}, "channel": {}, "z": {}}

    def number(axis: str, value: int | str) -> int:
        return names[axis].setdefault(value, len(names[axis])) if isinstance(value, str) else value

    def place(axes: dict[str, Any]) -> Place:
        position = " ".join(f"{axis} {axes[axis]}" for axis in sorted(axes) if axis not in names)
        return Place(position, *(number(axis, axes.get(axis, 0)) for axis in names))

    return {place(picture.axes): picture for picture in pictures}, list(names["channel"])
