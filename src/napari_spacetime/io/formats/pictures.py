"""Folders of pictures, and the pictures that match a pattern."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import tifffile
from natsort import natsorted
from PIL import Image, ImageOps

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import name_some, reading
from napari_spacetime.io.formats import micromanager, ndtiff, tiff, tiff_metadata
from napari_spacetime.io.formats.grid import PictureSeries, Place
from napari_spacetime.io.formats.names import Arrangement, arrange
from napari_spacetime.io.formats.stack import Stack
from napari_spacetime.io.suffixes import CLIP_FORMATS, PICTURE_SUFFIXES, TIFF_SUFFIXES

_SAMPLES = 8
"""Thousands of frames are not opened one by one: about this many speak for the rest."""


def list_pictures(path: Path) -> list[Path]:
    """List the pictures of a folder or a pattern, without hidden files such as those that macOS adds.

    They are in the order of the frames if they are one plain sequence, and otherwise by name, with 2 before 10.
    """
    files = _pictures_in(path)
    with suppress(SpacetimeError):
        names = arrange([file.name for file in files], "").names
        if len({place.t for place in names}) == len(files):
            return [files[0].with_name(names[place]) for place in sorted(names)]
    return files


def _pictures_in(path: Path) -> list[Path]:
    folder, pattern = (path, "*") if path.is_dir() else (path.parent, path.name)
    files = [file for file in folder.iterdir() if is_picture(file) and fnmatchcase(file.name, pattern)]
    if not files:
        matching = "" if path.is_dir() else f" that match {pattern}"
        if inner := natsorted(one.name for one in folder.iterdir() if one.is_dir() and one.name[0] != "."):
            matching += f"; open one of its folders, such as {inner[0]}"
        raise SpacetimeError(f"The folder {folder.name} holds no pictures{matching}.")
    return natsorted(files, key=lambda file: file.stem.lower())


def is_picture(file: Path) -> bool:
    """Tell whether a file could be one of a folder's frames."""
    return file.suffix.lower() in PICTURE_SUFFIXES + TIFF_SUFFIXES and file.name[0] != "."


def sort_out(files: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Split a folder's pictures into the parts of one recording, and stacks that are clips of their own.

    Parts are single pictures, the files of a Micro-Manager or OME-TIFF set, or the channels and planes of a time point
    each.
    """
    if (
        not any(file.suffix.lower() in TIFF_SUFFIXES for file in files)
        or micromanager.is_set(files)
        or all(map(ndtiff.index_of, files))
        or _is_ome_set(files)
    ):
        return list(files), []
    found = Arrangement({})
    with suppress(SpacetimeError):
        found = arrange([file.name for file in files], "")
    strays = set(found.strays)
    sequence = [file for file in files if file.name not in strays]
    within = set("".join(map(_axes_within, sequence[:: len(sequence) // _SAMPLES + 1])))
    is_one = not within or (found.says_time and within <= set("cz"))
    stacks = {file for file in files if (file.name in strays or not is_one) and _axes_within(file)}
    return [file for file in files if file not in stacks], [file for file in files if file in stacks]


def _is_ome_set(files: Sequence[Path]) -> bool:
    return len(files) > 1 and {file.name for file in files} <= tiff_metadata.ome_file_names(files[0])


def _axes_within(file: Path) -> str:
    """A file's axes other than the picture's. One that cannot be read has none, and is reported with its frame."""
    if file.suffix.lower() not in TIFF_SUFFIXES:
        return ""
    try:
        with reading(file), tifffile.TiffFile(file, is_ome=False, is_mmstack=False) as opened:
            if not _is_stack(opened):
                return ""
            stack = tiff.open_stack(file, 0, guess_time=False)
    except SpacetimeError:
        return ""
    return "".join(axis for axis, size in zip(stack.axes, stack.shape, strict=True) if size > 1 and axis not in "yxs")


def _is_stack(file: tifffile.TiffFile) -> bool:
    """MetaMorph, and ImageJ past 4 GB, keep a whole stack under one page. A second, smaller page is a thumbnail."""
    first = file.pages.first
    if file.pages.is_multipage:
        return bool(file.pages[1].shape == first.shape)
    return bool(file.is_stk or file.is_imagej or file.is_shaped) and file.series[0].size > first.size


def open_stack(path: Path, series: int, in_order: bool = False) -> Stack:
    """Arrange the pictures of a folder or a pattern by their names, and read the first and the last.

    A single picture is a clip of one frame. `in_order` takes every picture for a frame, whatever its name says.
    """
    if index := ndtiff.index_of(path):
        return ndtiff.open_set(index, series)
    folder, files = path if path.is_dir() else path.parent, [path] if path.is_file() else _pictures_in(path)
    if micromanager.is_set(files):
        return micromanager.open_files(files, series)
    parts, stacks = sort_out(files)
    if len(files) == len(stacks) == 1 or _is_ome_set(files):
        return tiff.open_stack(files[0], series, allow_cut=True)
    if len(parts) <= len(stacks):
        raise SpacetimeError(
            f"{stacks[0].name} in {folder.name} holds several pictures, so the folder is not one clip; "
            "open its files one by one, or give the folder to the command line, which runs each."
        )
    names = [file.name for file in parts]
    found = Arrangement({Place(t=t): name for t, name in enumerate(names)}) if in_order else arrange(names, folder.name)
    stack = _assemble(folder, found, series)
    others = [file for file in folder.iterdir() if _is_other_clip(file)] if path.is_dir() else []
    if left_out := [*found.strays, *natsorted(file.name for file in stacks + others)]:
        note = f"Not in the sequence of {folder.name}, and left out: {name_some(left_out)}."
        stack = replace(stack, notes=(*stack.notes, note))
    return stack


def _is_other_clip(file: Path) -> bool:
    """A MATLAB file beside frames is nearly always their analysis."""
    return file.suffix.lower() in CLIP_FORMATS.keys() - {".mat"} and file.name[0] != "." and not is_picture(file)


def _assemble(folder: Path, found: Arrangement, series: int) -> Stack:
    """Channels and planes are in the names or, in a TIFF for each time point, within the files."""
    sample = folder / next(iter(found.names.values()))
    geometry, channels, sizes = Geometry(), found.channels, {}
    if sample.suffix.lower() in TIFF_SUFFIXES:
        with reading(sample):
            geometry, own_channels = tiff_metadata.of_picture(sample)
        if _axes_within(sample):
            inner = tiff.open_stack(sample, 0, guess_time=False)
            sizes, channels = dict(zip(inner.axes, inner.shape, strict=True)), channels or own_channels
    cs, zs = sizes.get("c", 1), sizes.get("z", 1)
    pictures = {
        place._replace(c=place.c * cs + c, z=place.z * zs + z): (name, {"c": c, "z": z} if sizes else None)
        for place, name in found.names.items()
        for c in range(cs)
        for z in range(zs)
    }
    grid = PictureSeries(pictures, series, channels if cs == 1 or not found.channels else ())
    first_name, first_within = grid.pictures.flat[0]
    first = _read_picture(folder / first_name, first_within)

    def read(picture: tuple[str, dict[str, int] | None]) -> np.ndarray:
        pixels = _read_picture(folder / picture[0], picture[1])
        if pixels.ndim < first.ndim:  # encoders write a colourless frame as grey
            pixels = np.repeat(pixels[..., None], 3, 2)
        if (pixels.shape, pixels.dtype) != (first.shape, first.dtype):
            raise SpacetimeError(
                f"{picture[0]} is {pixels.shape} {pixels.dtype}, unlike {first_name}, "
                f"which is {first.shape} {first.dtype}; the frames of a clip must be alike."
            )
        return pixels

    def seconds_of(picture: tuple[str, object]) -> float | None:
        stamp = None
        if Path(picture[0]).suffix.lower() in TIFF_SUFFIXES:
            with reading(folder / picture[0]), tifffile.TiffFile(folder / picture[0], is_ome=False) as opened:
                stamp = tiff_metadata.page_seconds(opened.pages.first)
        return found.seconds.get(picture[0]) if stamp is None else stamp

    read(grid.pictures.flat[-1])  # a half-written picture is the last
    stack = grid.stack(read, geometry, seconds_of)
    return replace(stack, notes=found.notes + stack.notes)


def _read_picture(file: Path, within: dict[str, int] | None) -> np.ndarray:
    """(y, x) or (y, x, samples), upright."""
    with reading(file):
        if within is not None:
            stack = tiff.open_stack(file, 0, guess_time=False)
            pixels = stack.read(tuple(slice(None) if axis in "yxs" else within.get(axis, 0) for axis in stack.axes))
            return np.moveaxis(pixels, 0, -1) if stack.axes.endswith("syx") else pixels
        if file.suffix.lower() in TIFF_SUFFIXES:
            with tifffile.TiffFile(file, is_ome=False, is_mmstack=False) as opened:
                if _is_stack(opened):
                    raise SpacetimeError(f"{file.name} holds several pictures; open such files one by one.")
                page, values = opened.pages.first, tiff_metadata.true_values(opened)
                values = tiff_metadata.palette(opened) if values is None else values
                pixels = page.asarray() if values is None else values[page.asarray()]
                return np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels
        with Image.open(file) as opened_image:
            image = ImageOps.exif_transpose(opened_image)
            grey = Image.getmodebase(image.mode) == "L" and image.mode != "P"
            pixels = np.asarray(image if grey else image.convert("RGB"))
        return pixels[..., 0] if grey and pixels.ndim == 3 else pixels
