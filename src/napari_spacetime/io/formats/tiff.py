"""TIFF and the microscope formats that are built on it, through tifffile."""

import json
import math
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.io.faults import cut_short
from napari_spacetime.io.formats import micromanager, ndtiff, scanimage, tiff_metadata, tiff_remains
from napari_spacetime.io.formats.grid import PictureSeries, Place
from napari_spacetime.io.formats.npy import mapped
from napari_spacetime.io.formats.stack import (
    FEW_CHANNELS,
    POSITION,
    Key,
    Stack,
    check_count,
    choose_series,
    converted,
    own_axes,
    picture_reader,
)

_PLAIN = {"uniform", "streamable", "bigtiff", "appendable", "virtual"}
"""tifffile's flags that say nothing about the order of pages."""
_MOST_OME_PICTURES = 10**7
"""In one image. tifffile lists all that were planned, whether they were taken or not."""
_Places = Iterator[Place | None]
"""Where each page in turn belongs, without end. None for one that is no picture of the sample."""


def open_stack(path: Path, series: int, guess_time: bool = True, allow_cut: bool = False) -> Stack:
    """Read the directory of pages.

    In a file without time, `guess_time` takes for frames what its writer calls slices or channels by default.
    `allow_cut` gives the whole frames of a file whose end is missing, with a note, where it would be refused.
    """
    if index := ndtiff.index_of(path):
        return ndtiff.open_set(index, series)
    file = tifffile.TiffFile(path, is_mmstack=False)
    try:
        if file.is_micromanager and file.filehandle.size > 40 and (parts := micromanager.parts_of(path)):
            file.close()
            return micromanager.open_files(parts, series)
        if tiff_remains.has_lost_description(file):  # channels would pass for frames
            raise cut_short(path, "its description is missing")
        if (xml := tiff_metadata.ome_text(file)) != file.ome_metadata:
            file.close()
            file = tifffile.TiffFile(path, is_mmstack=False, omexml=xml)
        for pixels in ElementTree.fromstring(xml).iterfind("{*}Image/{*}Pixels") if xml else ():
            check_count(math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "TCZ"), "pictures", _MOST_OME_PICTURES)
        pages = tiff_remains.remaining_pages(file, _stated_pictures(file))
        if pages is not None and not allow_cut:
            raise cut_short(path, "its last pages are missing")
        if pages and (size := tiff_remains.sound_size(pages)) < file.filehandle.size:
            file.close()
            file = tifffile.TiffFile(path, is_mmstack=False, omexml=xml, size=size)
            pages = tiff_remains.remaining_pages(file, _stated_pictures(file))
        stack = _describe(path, file, series) if pages is None else _remains(path, file, series, pages)
        stack = _with_values(stack, file)
        stack = _with_time(stack, file) if guess_time else stack
    except BaseException:
        file.close()
        raise
    weakref.finalize(stack.read, file.close)
    return stack


def _describe(path: Path, file: tifffile.TiffFile, series: int) -> Stack:
    if cycle := _cycle(file):
        stack = _repeating(path, file, series, *cycle)
        piece = _shaped_notes(file)
        if piece.get("axes", "").startswith("T") and piece["shape"][0] > 1:
            note = f"{path.name} holds several unnamed time-lapses, which are taken to follow one another."
            stack = replace(stack, notes=(*stack.notes, note))
        return stack
    largest = max(math.prod(one.keyframe.shape) for one in file.series)
    images = [one for one in file.series if file.is_ome or math.prod(one.keyframe.shape) == largest]  # no thumbnails
    listed = [(one.name or "", own_axes(one.axes), one.shape) for one in images]
    stack = choose_series(listed, series, lambda number: _image(path, file, images, number))
    if len(images) == len(stack.series_names) > 1 and file.is_ome:
        held = (n for n, one in enumerate(images) if any(page is not None and page.parent is file for page in one))
        stack = replace(stack, own_series=next(held, 0))
    return stack


def _image(path: Path, file: tifffile.TiffFile, images: Sequence[Any], number: int) -> Stack:
    image = images[number]
    shape, dtype, axes = image.shape, image.dtype, own_axes(image.axes)
    held = math.prod(shape) // math.prod(image.keyframe.shape)
    if not file.is_ome and held < (stated := (file.imagej_metadata or {}).get("images", 0)):
        raise cut_short(path, f"it holds {held} of {stated} pictures")
    if image.kind == "shaped" and 1 < len(file.pages) < held and not _shaped_notes(file).get("truncated"):
        raise cut_short(path, f"it holds {len(file.pages)} of {held} pictures")  # the rest would be its directory
    seconds: dict[int, float] = {}
    if image.kind == "ome":
        geometry, channels, seconds = tiff_metadata.of_ome(_ome_image(file, images, number))
    else:
        geometry, channels = tiff_metadata.of_writer(file)
    if "c" in axes and image.axes[axes.index("c")] == "E":  # named, so that they do not pass for frames
        channels = tuple(f"wavelength {c}" for c in range(shape[axes.index("c")]))
    pages = list(image) if image.kind == "ome" or image.dataoffset is None else []
    for last in reversed(range(len(pages))) if image.kind == "ome" else ():
        if pages[last] is not None and tiff_remains.is_whole(pages[last]):
            break
        pages[last] = None
    if any(page is None for page in pages):
        return _incomplete(path, image, pages, geometry, channels, seconds)
    if image.dataoffset is not None and image.keyframe.parent is file:
        read = mapped(path, image.dataoffset, shape, dtype.newbyteorder(file.byteorder))
    else:
        read = _page_reader(path, pages or list(image), shape)
    if seconds and "t" in axes:
        geometry = geometry.with_times([seconds.get(t, np.nan) for t in range(shape[axes.index("t")])])
    elif axes[0] in "tq" and held == shape[0] == len(image) and tiff_metadata.page_seconds(image.keyframe) is not None:
        geometry = geometry.with_times(np.array([tiff_metadata.page_seconds(page) for page in image], float))
    return Stack(read, shape, dtype, axes, geometry, channels)


def _ome_image(file: tifffile.TiffFile, images: Sequence[Any], number: int) -> ElementTree.Element:
    """tifffile skips the images whose files are missing, so those that are left go by name."""
    elements = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image")
    if len(elements) == len(images):
        return elements[number]
    return next((one for one in elements if (one.get("Name") or "") == images[number].name), elements[number])


def _incomplete(
    path: Path, image: Any, pages: list[Any], geometry: Geometry, channels: tuple[str, ...], seconds: dict[int, float]
) -> Stack:
    """An OME image that lists more pictures than were taken."""
    leading = len(image.shape) - len(image.keyframe.shape)
    axes = own_axes(image.axes)[:leading]
    if set(axes) - set("tcz"):
        raise cut_short(path, f"{sum(page is None for page in pages)} of its {len(pages)} pictures are missing")
    taken = [(np.unravel_index(n, image.shape[:leading]), page) for n, page in enumerate(pages) if page is not None]
    placed = ((Place("", **dict(zip(axes, map(int, at), strict=True))), page) for at, page in taken)
    pictures = {place: (page, place.t) for place, page in placed}
    grid, read_page = PictureSeries(pictures, 0, channels), _page_loader(path, [page for page, _ in pictures.values()])
    stack = grid.stack(
        lambda one: read_page(one[0]), geometry, lambda one: seconds.get(one[1]), own_axes(image.keyframe.axes)
    )
    note = f"{path.name} has {len(pictures)} of its {len(pages)} pictures, which make {len(grid.frames)} frames."
    return replace(stack, notes=(note,))


def _shaped_notes(file: tifffile.TiffFile) -> dict[str, Any]:
    """What tifffile itself noted about the first array that it wrote."""
    description = file.pages.first.description
    return json.loads(description) if description.startswith('{"shape"') else {}


def _stated_pictures(file: tifffile.TiffFile) -> int:
    """How many pictures ImageJ's or tifffile's description promises; 0 in other files."""
    if file.is_imagej and not file.is_ome:
        sizes = _imagej_sizes(file)
        stated = max(math.prod(sizes.values()), (file.imagej_metadata or {}).get("images", 1))
        return stated // sizes["c"] if file.pages.first.samplesperpixel == sizes["c"] else stated
    return math.prod(_shaped_notes(file).get("shape", [0])) // max(file.pages.first.size, 1)


def _imagej_sizes(file: tifffile.TiffFile) -> dict[str, int]:
    notes = file.imagej_metadata or {}
    return {letter: notes.get(name, 1) for letter, name in zip("tzc", ("frames", "slices", "channels"), strict=True)}


def _cycle(file: tifffile.TiffFile) -> tuple[list[Any], _Places] | None:
    """The pages, and their places, of a file that does not state its real length.

    Such a file was written a piece at a time, or stopped early. tifffile makes each piece a series of its own, in time
    that grows with the square of their number.
    """
    if file.is_ome:
        return None
    if scanimage.settings_of(file):
        needed = True
    elif file.is_imagej:
        needed = len(file.pages) not in (1, _stated_pictures(file))
    else:
        needed = "name" not in _shaped_notes(file) and 0 < _stated_pictures(file) < len(file.pages)
    if not needed or (places := _places(file)) is None:
        return None
    pages = list(file.pages)
    return (pages, places) if _are_alike(pages) else None


def _are_alike(pages: list[Any]) -> bool:
    return len({(page.shape, page.dtype) for page in pages}) == 1


def _places(file: tifffile.TiffFile) -> _Places | None:
    if settings := scanimage.settings_of(file):
        return scanimage.places(settings, file.pages.first)
    if (sizes := _time_point(file)) is None:
        return None
    total = math.prod(sizes.values())
    within = ((page // total, np.unravel_index(page % total, (1, *sizes.values()))[1:]) for page in count())
    return (Place("", t, **dict(zip(sizes, map(int, at), strict=True))) for t, at in within)


def _time_point(file: tifffile.TiffFile) -> dict[str, int] | None:
    """The sizes that the pages of one time point go through, the last one fastest. None if that is not clear."""
    first = file.pages.first
    if file.is_imagej:
        notes, sizes = file.imagej_metadata or {}, _imagej_sizes(file)
        if notes.get("order", "czt") != "czt" or first.samplesperpixel == sizes["c"] > 1:
            return None
        if sizes["t"] == 1 and "spacing" not in notes:  # ImageJ calls any pictures slices
            del sizes["z"]
    elif notes := _shaped_notes(file):
        axes = own_axes(notes.get("axes", "Q" * len(notes["shape"])))
        named = [(axis, size) for axis, size in zip(axes, notes["shape"], strict=True) if size > 1]
        outer = named[: len(named) - sum(size > 1 for size in first.shape)]
        if any(axis not in "cz" for axis, _ in outer[1:]) or (outer and outer[0][0] == POSITION):
            return None
        sizes = dict(outer)
    else:  # plain pages are frames, but a vendor's own tags may say otherwise
        return None if file.flags - _PLAIN else {}
    return {axis: size for axis, size in sizes.items() if axis in "cz"}


def _remains(path: Path, file: tifffile.TiffFile, series: int, pages: list[Any]) -> Stack:
    """The time points that a file which is cut short still holds whole."""
    if not pages:
        raise cut_short(path, "it ends in the middle of its first picture")
    if file.is_ome:
        stack = _describe(path, file, series)
    elif (places := _places(file)) is None or not _are_alike(pages):
        raise cut_short(path, "it does not say which channel, plane and frame each remaining picture is")
    else:
        held = list(islice(places, len(pages) + 1))
        if all(place and not (place.t or place.series) for place in held):
            raise cut_short(path, "it ends within its first time point")
        stack = _repeating(path, file, series, pages, iter(held))
    return replace(stack, notes=(tiff_remains.note(path), *stack.notes))


def _repeating(path: Path, file: tifffile.TiffFile, series: int, pages: list[Any], places: _Places) -> Stack:
    """Pages whose `places` go round at each time point."""
    pictures = {place: page for page, place in zip(pages, places, strict=False) if place is not None}
    geometry, channels = tiff_metadata.of_writer(file)
    read_page, axes = _page_loader(path, pages), own_axes(file.pages.first.axes)
    return PictureSeries(pictures, series, channels).stack(read_page, geometry, tiff_metadata.page_seconds, axes)


def _with_values(stack: Stack, file: tifffile.TiffFile) -> Stack:
    if (values := tiff_metadata.true_values(file)) is not None:
        return converted(stack, values.take)
    if (file.imagej_metadata or {}).get("cf", 0) not in tiff_metadata.POLYNOMIALS:
        note = f"ImageJ's calibration of the grey values of {file.filename} is no polynomial, and is not applied."
        stack = replace(stack, notes=(*stack.notes, note))
    return replace(stack, palette=tiff_metadata.palette(file))


def _with_time(stack: Stack, file: tifffile.TiffFile) -> Stack:
    """ImageJ calls the pictures of any stack slices, and some writers call them channels, unless told otherwise."""
    sizes = {axis: size for axis, size in zip(stack.axes, stack.shape, strict=True) if size > 1}
    if "t" in sizes or "q" in sizes:
        return stack
    imagej = None if file.is_ome else file.imagej_metadata
    if "z" in sizes and imagej is not None and (stack.geometry.fps or "spacing" not in imagej):
        axis, called = "z", "slices"
    elif sizes.get("c", 1) > FEW_CHANNELS and "z" not in sizes and not any(stack.channels):
        axis, called = "c", "channels"
    else:
        return stack
    note = f"{file.filename} has no time axis, so its {sizes[axis]} {called} are taken for frames; check that they are."
    axes = stack.axes.replace("t", "q").replace(axis, "t")
    return replace(stack, axes=axes, notes=stack.notes + (note,) * (not stack.geometry.fps))


def _page_loader(path: Path, pages: Sequence[Any]) -> Callable[[Any], np.ndarray]:
    last, lock = pages[-1], threading.RLock()
    if not tiff_remains.is_whole(last):
        raise cut_short(path, "it ends in the middle of a picture")

    def read_page(page: Any) -> np.ndarray:
        if page.parent is pages[0].parent and stays_open:
            return page.asarray(lock=lock, maxworkers=1)
        with lock:  # another file of an OME set, which are too many to keep open
            page.parent.filehandle.open()
            try:
                return page.asarray(maxworkers=1)
            finally:
                page.parent.filehandle.close()

    stays_open = not pages[0].parent.filehandle.closed
    return read_page


def _page_reader(path: Path, pages: Sequence[Any], shape: tuple[int, ...]) -> Callable[[Key], np.ndarray]:
    """Pages fill the leading axes of `shape` in order."""
    leading = next(n for n in range(len(shape)) if math.prod(shape[:n]) == len(pages))
    numbers, read_page = np.arange(len(pages)).reshape(shape[:leading]), _page_loader(path, pages)
    return picture_reader(numbers, lambda number: read_page(pages[int(number)]).reshape(shape[leading:]))
