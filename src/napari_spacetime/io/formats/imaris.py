"""Imaris's files since version 5.5: HDF5, with a z-stack for each level, time point and channel."""

from contextlib import suppress
from typing import Any

import numpy as np

from napari_spacetime.io.formats.grid import PictureSeries, Place
from napari_spacetime.io.formats.hdf5_dataset import text
from napari_spacetime.io.formats.stack import Stack, calibration

_FINEST = "DataSet/ResolutionLevel 0"


def is_imaris(file: Any) -> bool:
    """Tell whether an open HDF5 file is one."""
    return _FINEST in file and "DataSetInfo/Image" in file


def open_file(file: Any, series: int) -> Stack:
    """Describe the full resolution. The datasets are larger than the image, to a whole number of chunks."""

    def stated(group: str, name: str, default: str = "") -> str:
        return text(file[f"DataSetInfo/{group}"].attrs.get(name, default)) if group in file["DataSetInfo"] else default

    def step(number: int, pixels: int) -> tuple[float, str]:
        low, high = (float(stated("Image", f"Ext{end}{number}", "0")) for end in ("Min", "Max"))
        return (high - low) / pixels, stated("Image", "Unit", "um")

    def seconds_of(picture: tuple[Any, int, int]) -> float | None:
        with suppress(ValueError):
            moment = np.datetime64(stated("TimeInfo", f"TimePoint{picture[1] + 1}"), "ms")
            return float((moment - np.datetime64(0, "ms")) / np.timedelta64(1, "s"))
        return None

    width, height, planes = (int(stated("Image", axis)) for axis in "XYZ")
    volumes = {
        (int(time_name.split()[-1]), int(channel_name.split()[-1])): channel["Data"]
        for time_name, time_point in file[_FINEST].items()
        for channel_name, channel in time_point.items()
        if "Data" in channel
    }
    pictures = {Place("", t, c, z): (data, t, z) for (t, c), data in volumes.items() for z in range(planes)}
    channels = [stated(f"Channel {c}", "Name") for c in range(max(c for _, c in volumes) + 1)]
    geometry = calibration((None, None), step(1, height), step(0, width))
    grid = PictureSeries(pictures, series, channels)
    return grid.stack(lambda picture: picture[0][picture[2], :height, :width], geometry, seconds_of)
