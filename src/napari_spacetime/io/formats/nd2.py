"""Nikon's ND2 files, through the nd2 library."""

import threading
import weakref
from pathlib import Path

import nd2
import numpy as np

from napari_spacetime.io.formats.grid import PictureSeries, Place
from napari_spacetime.io.formats.stack import Stack, calibration


def open_stack(path: Path, series: int) -> Stack:
    """List the pictures of a stage position. A run that was stopped has fewer than its loops state."""
    file, lock = nd2.ND2File(path), threading.Lock()
    count, channels = file.sizes.get("C", 1), file.metadata.channels or []
    loops = {loop.type: loop.parameters for loop in file.experiment}
    labels = [point.name for point in getattr(loops.get("XYPosLoop"), "points", ())]
    named = all(labels) and len(set(labels)) == len(labels) == file.sizes.get("P")

    def position(at: dict[str, int]) -> str:
        others = {axis: i for axis, i in at.items() if axis not in "TZ"}
        return " ".join(labels[i] if axis == "P" and named else f"position {i}" for axis, i in others.items())

    def read(picture: tuple[int, int]) -> np.ndarray:
        with lock:
            frame = file.read_frame(picture[0])
            return np.array(frame[picture[1]] if count > 1 else frame)  # a copy, since the file is mapped

    def seconds_of(picture: tuple[int, int]) -> float | None:
        notes = getattr(file.frame_metadata(picture[0]), "channels", None)  # the oldest files have none
        return notes[0].time.relativeTimeMs / 1000 if notes else None

    weakref.finalize(read, file.close)
    taken = enumerate(file.loop_indices[: file.attributes.sequenceCount] or [{}])
    pictures = {Place(position(at), at.get("T", 0), c, at.get("Z", 0)): (n, c) for n, at in taken for c in range(count)}
    size, unit = file.voxel_size(), "µm" if channels and all(channels[0].volume.axesCalibrated[:2]) else None
    geometry = calibration((getattr(loops.get("TimeLoop"), "periodMs", None), "ms"), (size.y, unit), (size.x, unit))
    names = [channel.channel.name for channel in channels]
    return PictureSeries(pictures, series, names).stack(read, geometry, seconds_of)
