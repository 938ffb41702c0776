"""Folders of pictures, one per frame, in natural order."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import tifffile
from natsort import natsorted
from PIL import Image, ImageOps

from napari_spacetime.core.clip import Geometry
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import reading
from napari_spacetime.io.formats import tiff
from napari_spacetime.io.formats.stack import Key, Stack, check_series
from napari_spacetime.io.suffixes import PICTURE_SUFFIXES, TIFF_SUFFIXES

# How microscopes name channels and planes: t003_c2.tif, img_channel001_time000_z005.tif, a_t003z02ch1.tif.
_TAGS = {
    "c": re.compile(r"(?<![a-z])(?:channel|ch|c|w)[_-]?(\d+)", re.IGNORECASE),
    "z": re.compile(r"(?<![a-z])z[_-]?(\d+)", re.IGNORECASE),
}


def list_pictures(folder: Path) -> list[Path]:
    """The pictures of a folder, with 2 before 10. Hidden files, such as those that macOS adds, are not frames."""
    files = (file for file in folder.iterdir() if file.suffix.lower() in PICTURE_SUFFIXES and file.name[0] != ".")
    found = natsorted(files, key=lambda file: file.stem.lower())
    if not found:
        raise SpacetimeError(f"The folder {folder.name} holds no pictures.")
    stem, count = Counter(file.stem for file in found).most_common(1)[0]
    if count > 1:
        raise SpacetimeError(f"The folder {folder.name} has {stem} in {count} formats; keep one kind in a folder.")
    return found


def open_stack(path: Path, series: int) -> Stack:
    """Read the first picture, which decides size and type. A single picture is a clip of one frame."""
    check_series(series, 1)
    files = list_pictures(path) if path.is_dir() else [path]
    first = _read_picture(files[0])
    grid, axes, channels = _arrange(files)

    def read_one(file: Path) -> np.ndarray:
        picture = _read_picture(file)
        if picture.ndim < first.ndim:  # encoders write a colourless frame as grey
            picture = np.repeat(picture[..., None], 3, 2)
        if (picture.shape, picture.dtype) != (first.shape, first.dtype):
            raise SpacetimeError(
                f"{file.name} is {picture.shape} {picture.dtype}, unlike {files[0].name}, "
                f"which is {first.shape} {first.dtype}; the frames of a clip must be alike."
            )
        return picture

    def read(key: Key) -> np.ndarray:
        return np.stack([read_one(file)[key[grid.ndim :]] for file in grid[key[: grid.ndim]]])

    read_one(files[-1])  # a stray picture usually sorts first or last, and so does a half-written one
    geometry = tiff.open_stack(files[0], 0).geometry if files[0].suffix.lower() in TIFF_SUFFIXES else Geometry()
    return Stack(read, grid.shape + first.shape, first.dtype, axes + "yxs"[: first.ndim], geometry, channels)


def _arrange(files: list[Path]) -> tuple[np.ndarray, str, tuple[str, ...]]:
    """The files on axes of time, channel and plane. Interleaved as frames, channels would look like flicker."""
    names = [file.stem for file in files]
    places, axes = [], "t"
    channels: tuple[str, ...] = ()
    for letter, pattern in _TAGS.items():
        tags = [pattern.search(name) for name in names]
        values = [tag[0] for tag in tags if tag]
        # A tag that is different in every name is the frame's number.
        if len(values) == len(files) and 1 < len(set(values)) < len(files):
            kinds = natsorted(set(values))
            places.append([kinds.index(value) for value in values])
            axes += letter
            channels = tuple(kinds) if letter == "c" else channels
    runs: dict[tuple[int, ...], list[Path]] = {}
    for file, *place in zip(files, *places, strict=True):
        runs.setdefault(tuple(place), []).append(file)
    grid = np.empty((max(map(len, runs.values())), *(max(place) + 1 for place in places)), object)
    if grid.size != len(files):
        raise SpacetimeError(f"The channels or planes in {files[0].parent.name} have different numbers of pictures.")
    for at, run in runs.items():
        np.moveaxis(grid, 0, -1)[at] = run
    return grid, axes, channels


def _read_picture(file: Path) -> np.ndarray:
    """(y, x) or (y, x, 3), upright."""
    with reading(file):
        if file.suffix.lower() in TIFF_SUFFIXES:
            with tifffile.TiffFile(file, is_ome=False) as opened:
                page = opened.pages.first
                if len(opened.pages) > 1 and opened.pages[1].shape == page.shape:
                    raise SpacetimeError(f"{file.name} holds several pictures; open such files one by one.")
                pixels = page.asarray()
                pixels = np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels
        else:
            with Image.open(file) as opened_image:
                image = ImageOps.exif_transpose(opened_image)
                grey = Image.getmodebase(image.mode) == "L" and image.mode != "P"
                pixels = np.asarray(image if grey else image.convert("RGB"))
    if pixels.ndim == 3:
        return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    return pixels
