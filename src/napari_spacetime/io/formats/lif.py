"""Leica's LIF files, through liffile."""

import threading
import weakref
from dataclasses import replace
from pathlib import Path
from typing import Any

import liffile
import numpy as np

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats.stack import Stack, calibration, choose_series, own_axes, picture_reader
from napari_spacetime.io.formats.tiff_metadata import clock_seconds

_DIMENSION_IDS = {"t": "4", "y": "2", "x": "1"}


def open_stack(path: Path, series: int) -> Stack:
    """Read the list of images. `series` counts every tile of every image."""
    file = liffile.LifFile(path)
    try:
        images = [image for image in file.images if not image.is_flim and _axes(image).rstrip("s").endswith("yx")]
        if not images:
            raise SpacetimeError(f"{path.name} holds no image with rows and columns.")
        listed = [(image.path, _axes(image), image.shape) for image in images]
        stack = choose_series(listed, series, lambda number: _image(images[number]))
    except BaseException:
        file.close()
        raise
    weakref.finalize(stack.read, file.close)
    return stack


def _axes(image: Any) -> str:
    return own_axes("".join(image.dims).replace("Q", "P"))  # to liffile, Q is not an unnamed axis but slices of time


def _image(image: Any) -> Stack:
    axes, shape, lock = _axes(image), image.shape, threading.Lock()
    leading, notes = axes.index("y"), []
    # A run that was stopped keeps its planned size, and only as many bytes as it wrote.
    if axes[0] == "t" and 0 < (taken := image.memory_block.size * shape[0] // image.nbytes) < shape[0]:
        notes.append(f"{image.name} was stopped after {taken} of {shape[0]} frames.")
        shape = (taken, *shape[1:])
    numbers = np.arange(np.prod(shape[:leading], dtype=int)).reshape(shape[:leading])

    def read_picture(number: int) -> np.ndarray:
        at = map(int, np.unravel_index(number, numbers.shape))
        with lock:
            return image.frame(**dict(zip(image.dims, at, strict=False)))

    geometry = calibration(*(_step(image, _DIMENSION_IDS[axis]) for axis in "tyx"))
    stamps = image.timestamps
    if "t" in axes and stamps is not None and len(stamps) >= numbers.size:
        firsts = np.moveaxis(numbers, axes.index("t"), 0).reshape(shape[axes.index("t")], -1)[:, 0]
        measured = replace(geometry, fps=None).with_times(clock_seconds(stamps[firsts]), resolution=1e-3)
        # Leica's interval is itself measured, as the whole run's length. Some files' stamps are those of an export,
        # which shows if they are less than half as long as the run.
        last = len(firsts) - 1
        if measured.fps and (not geometry.fps or measured.seconds(last) > geometry.seconds(last) / 2):
            geometry = measured
    channels = tuple(one.get("LUTName", "") for one in image.xml_element.findall("./Data/Image/*/Channels/*"))
    if "c" in axes and (spectrum := image.dims[axes.index("c")]) != "C":
        channels = tuple(f"{metres * 1e9:.4g} nm" for metres in image.coords.get(spectrum, ()))
    read = picture_reader(numbers, read_picture)
    return Stack(read, shape, image.dtype, axes, geometry, channels, notes=tuple(notes))


def _step(image: Any, dimension: str) -> tuple[float | None, str | None]:
    """A dimension's length runs from the centre of its first element to that of its last."""
    found = image.xml_element.find(f"./Data/Image/*/Dimensions/*[@DimID='{dimension}']")
    if found is None or int(found.get("NumberOfElements")) < 2:
        return None, None
    return abs(float(found.get("Length"))) / (int(found.get("NumberOfElements")) - 1), found.get("Unit")
