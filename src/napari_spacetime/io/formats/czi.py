"""Zeiss's CZI files, through czifile.

Python 3.11 gets czifile's last release of 2019, and later Pythons its rewrite, so both are served here.
"""

import threading
import weakref
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import czifile
import imagecodecs
import numpy as np

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats.grid import PictureSeries, Place
from napari_spacetime.io.formats.stack import Stack, calibration

_REWRITTEN = hasattr(czifile, "CziImage")
_SERIES = {"S": "scene", "M": "tile", "B": "block", "V": "view", "I": "illumination", "R": "rotation", "H": "phase"}
_ZSTD, _ZSTD_WITH_HEADER = 5, 6


def open_stack(path: Path, series: int) -> Stack:
    """Read the directory of pictures. `series` counts every tile of every scene."""
    file, lock = czifile.CziFile(str(path)), threading.Lock()

    def read(picture: tuple[Any, int, tuple[int, ...]]) -> np.ndarray:
        entry, _, within = picture
        with lock:
            pixels = entry.read_segment_data(file).data() if _REWRITTEN else _decode(entry)
        pixels = pixels[within]
        return pixels[..., 0] if pixels.shape[-1] == 1 else pixels

    weakref.finalize(read, file.close)
    # The coarser levels of a pyramid are stored smaller than the area that they cover.
    entries = [one for one in file.subblock_directory if one.stored_shape[-2] >= one.shape[-2]]
    if not entries:
        raise SpacetimeError(f"{path.name} holds no pictures.")
    found = [(at, (entry, at.get("T", 0), within)) for entry in entries for at, within in _pictures(entry)]
    varying = [axis for axis in _SERIES if len({at.get(axis) for at, _ in found}) > 1]
    found.sort(key=lambda pair: [pair[0].get(axis, 0) for axis in varying])
    pictures = {
        Place(" ".join(f"{_SERIES[a]} {at.get(a, 0)}" for a in varying), *(at.get(a, 0) for a in "TCZ")): picture
        for at, picture in found
    }
    notes = ElementTree.fromstring(file.metadata() or "<none/>")
    dimensions = "Metadata/Information/Image/Dimensions"
    height, width = ((notes.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value"), "m") for axis in "YX")
    geometry = calibration((notes.findtext(f"{dimensions}/T/Positions/Interval/Increment"), "s"), height, width)
    stamps = _time_stamps(file)
    if not len(stamps):
        stamps = notes.findtext(f"{dimensions}/T/Positions/List/Offsets", "").split()
    channels = [channel.get("Name", "") for channel in notes.findall(f"{dimensions}/Channels/Channel")]
    grid = PictureSeries(pictures, series, channels)
    return grid.stack(read, geometry, lambda picture: float(stamps[picture[1]]) if picture[1] < len(stamps) else None)


def _pictures(entry: Any) -> list[tuple[dict[str, int], tuple[int, ...]]]:
    """The place in the file, and the index in the block, of each picture of a block."""
    axes = (entry.dims if _REWRITTEN else entry.axes)[:-3]
    outer = {"M": entry.mosaic_index or 0} | ({"S": entry.scene_index} if _REWRITTEN else {})
    return [
        (outer | {axis: start + i for axis, start, i in zip(axes, entry.start, within, strict=False)}, within)
        for within in np.ndindex(entry.shape[:-3])
    ]


def _time_stamps(file: Any) -> Any:
    if _REWRITTEN:
        return () if file.timestamps is None else file.timestamps
    attachments = file.attachments() if file.header.attachment_directory_position else ()
    return next((one.data() for one in attachments if one.attachment_entry.name == "TimeStamps"), ())


def _decode(entry: Any) -> np.ndarray:
    """The release of 2019 predates Zstandard, which ZEN now uses by default."""
    if entry.compression not in (_ZSTD, _ZSTD_WITH_HEADER):
        return entry.data_segment().data(resize=False)
    data = entry.data_segment().data(raw=True)
    # The header gives its own length, then perhaps a flag that all low bytes come before all high bytes.
    header = data[: data[0]] if entry.compression == _ZSTD_WITH_HEADER else b""
    values, dtype = np.frombuffer(imagecodecs.zstd_decode(data[len(header) :]), np.uint8), np.dtype(entry.dtype).base
    if len(header) == 3 and header[2] & 1 and dtype.itemsize == 2:
        values = values.reshape(2, -1).T.ravel()
    pixels = values.view(dtype).reshape(entry.stored_shape)
    return pixels[..., 2::-1] if pixels.shape[-1] > 1 else pixels  # stored as blue, green, red
