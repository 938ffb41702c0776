"""TIFF, ImageJ hyperstacks and OME-TIFF, through tifffile."""

import json
import math
import struct
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_spacetime.core.clip import Geometry
from napari_spacetime.io.faults import cut_short
from napari_spacetime.io.formats.npy import mapped
from napari_spacetime.io.formats.stack import Key, Stack, calibration, check_series

_DESCRIPTION = 270


def open_stack(path: Path, series: int) -> Stack:
    """Read the directory of pages, and no pixels."""
    file = tifffile.TiffFile(path)
    try:
        stack = _describe(path, file, series)
    except BaseException:
        file.close()
        raise
    weakref.finalize(stack.read, file.close)
    return stack


def _describe(path: Path, file: tifffile.TiffFile, series: int) -> Stack:
    _check_chain(path, file)
    shape: tuple[int, ...]
    if pages := _appended_pages(file):
        check_series(series, 1)
        shape, axes = (len(pages), *pages[0].shape), "t" + pages[0].axes.lower()
        return Stack(_page_reader(path, pages, shape), shape, pages[0].dtype, axes, _imagej_geometry(file))
    largest = max(math.prod(one.keyframe.shape) for one in file.series)
    images = [one for one in file.series if file.is_ome or math.prod(one.keyframe.shape) == largest]  # no thumbnails
    check_series(series, len(images))
    chosen = images[series]
    shape, dtype = chosen.shape, chosen.dtype
    if chosen.dataoffset is not None and chosen.keyframe.parent is file:
        read = mapped(path, chosen.dataoffset, shape, dtype.newbyteorder(file.byteorder))
    else:
        read = _page_reader(path, list(chosen), shape)
    held = math.prod(shape) // math.prod(chosen.keyframe.shape)
    if not file.is_ome and held < (stated := (file.imagej_metadata or {}).get("images", 0)):
        raise cut_short(path, f"it holds {held} of {stated} pictures")
    axes = "".join(letter.lower() if letter in "TCZYXS" else "q" for letter in chosen.axes)
    geometry, channels = _ome_metadata(file, series) if chosen.kind == "ome" else (_imagej_geometry(file), ())
    return Stack(read, shape, dtype, axes, geometry, channels, len(images))


def _appended_pages(file: tifffile.TiffFile) -> list[Any]:
    """The pages of a file that was written a frame or a batch at a time, and so describes only its first ones.

    tifffile makes each write a series of its own, in time that grows with the square of their number.
    """
    first = file.pages.first
    if file.is_ome or not (file.is_imagej or first.description.startswith('{"shape"')):
        return []
    if file.is_imagej:
        sizes = [(file.imagej_metadata or {}).get(name, 1) for name in ("frames", "slices", "channels")]
        stated = [size for size in sizes if size > 1] or [(file.imagej_metadata or {}).get("images", 1)]
    else:
        sizes = [size for size in json.loads(first.description)["shape"] if size > 1]
        stated = sizes[: len(sizes) - sum(size > 1 for size in first.shape)]
    if len(stated) > 1 or math.prod(stated) >= len(file.pages):
        return []
    pages = list(file.pages)
    return pages if all((page.shape, page.dtype) == (first.shape, first.dtype) for page in pages) else []


def _check_chain(path: Path, file: tifffile.TiffFile) -> None:
    """Each page points to the next and the last to none. tifffile only logs a pointer past the end of the file."""
    handle, layout = file.filehandle, file.tiff
    handle.seek(file.pages.next_page_offset or 0)
    pointer = handle.read(layout.offsetsize)
    if len(pointer) < layout.offsetsize or struct.unpack(layout.offsetformat, pointer)[0] >= handle.size:
        raise cut_short(path, "its last pages are missing")
    # OME puts its description last. tifffile drops one that is cut, and channels would then pass for frames.
    handle.seek(file.pages.first.offset)
    (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    codes = [struct.unpack_from(f"{file.byteorder}H", handle.read(layout.tagsize))[0] for _ in range(count)]
    if _DESCRIPTION in codes and _DESCRIPTION not in file.pages.first.tags:
        raise cut_short(path, "its description is missing")


def _page_reader(path: Path, pages: Sequence[Any], shape: tuple[int, ...]) -> Callable[[Key], np.ndarray]:
    """Pages fill the leading axes of `shape` in order."""
    if missing := sum(page is None for page in pages):
        raise cut_short(path, f"{missing} of its {len(pages)} pictures are missing")
    last = pages[-1]
    if max(np.add(last.dataoffsets, last.databytecounts)) > last.parent.filehandle.size:
        raise cut_short(path, "it ends in the middle of a picture")
    leading = next(n for n in range(len(shape)) if math.prod(shape[:n]) == len(pages))
    numbers, lock = np.arange(len(pages)).reshape(shape[:leading]), threading.RLock()

    def read_page(number: int, key: Key) -> np.ndarray:
        page = pages[number]
        if page.parent is pages[0].parent and not page.parent.filehandle.closed:
            return page.asarray(lock=lock, maxworkers=1).reshape(shape[leading:])[key]
        with lock:  # another file of an OME set, which are too many to keep open
            page.parent.filehandle.open()
            try:
                return page.asarray(maxworkers=1).reshape(shape[leading:])[key]
            finally:
                page.parent.filehandle.close()

    def read(key: Key) -> np.ndarray:
        wanted = np.asarray(numbers[key[:leading]])
        parts = np.stack([read_page(int(number), key[leading:]) for number in wanted.flat])
        return parts.reshape(wanted.shape + parts.shape[1:])

    return read


def _imagej_geometry(file: tifffile.TiffFile) -> Geometry:
    """ImageJ's `fps` is only how fast it animates, and a plain TIFF's resolution is for printing: neither counts."""
    notes = file.imagej_metadata or {}
    x, y = (1 / resolution if resolution else None for resolution in file.pages.first.resolution)
    return calibration(notes.get("finterval"), notes.get("tunit", "s"), (y, x), notes.get("unit"))


def _ome_metadata(file: tifffile.TiffFile, series: int) -> tuple[Geometry, tuple[str, ...]]:
    pixels = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image/{*}Pixels")[series]
    interval, time_unit = pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")
    stamped = [plane for plane in pixels.findall("{*}Plane") if plane.get("DeltaT")]
    times = {
        int(plane.attrib["TheT"]): float(plane.attrib["DeltaT"])
        for plane in stamped
        if plane.get("TheC", "0") == plane.get("TheZ", "0") == "0"
    }
    if not float(interval or 0) and len(times) > 1:
        interval = str((times[max(times)] - times[min(times)]) / (max(times) - min(times)))
        time_unit = stamped[0].get("DeltaTUnit", "s")
    size = (pixels.get("PhysicalSizeY"), pixels.get("PhysicalSizeX"))
    geometry = calibration(interval, time_unit, size, pixels.get("PhysicalSizeXUnit", "µm"))
    return geometry, tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
