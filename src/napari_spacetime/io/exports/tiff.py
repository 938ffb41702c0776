"""Volumes as calibrated ImageJ hyperstacks."""

import json
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_spacetime.core.arguments import public, wrong_type
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import replacing_file
from napari_spacetime.io.exports.earlier import INFO_PREFIX, spare_source
from napari_spacetime.io.exports.frames import each_frame, place_note

_UNITS = {"micrometer": "micron", "nanometer": "nm", "millimeter": "mm", "centimeter": "cm", "meter": "m"}


class _TooWide(Exception):
    """A value does not fit the type that is being tried."""


@public
def export_tiff(
    volume: Volume,
    path: str | os.PathLike[str],
    geometry: Geometry | None = None,
    *,
    channels: Sequence[str] | None = None,
    names: Mapping[int, str] | None = None,
    checked: Sequence[int] | None = None,
    progress: Progress = silent,
) -> Path:
    """Write frames as a TIFF that Fiji opens calibrated.

    Fiji has no 32-bit integers, so they become 16-bit where they fit, and otherwise float, which is exact up to 2^24.

    Parameters
    ----------
    volume : array
        (t, y, x), (t, y, x, 3) or, with `channels`, (c, t, y, x).
    path : path
    geometry : Geometry, optional
        The calibration and the place in the source, from a clip or a result.
    channels : sequence of str, optional
        The name of each channel.
    names : mapping of int to str, optional
        The names of labels.
    checked : sequence of int, optional
        The frames of an annotation that count as truth.
    progress : callable, optional

    Returns
    -------
    Path

    Examples
    --------
    >>> clip = scenes.make("cilia", size=0.1, frames=5).clip
    >>> st.open_clip(export_tiff(clip.data, "cilia.tif", clip.geometry)).fps
    100.0
    """
    if not hasattr(volume, "shape"):
        raise SpacetimeError(wrong_type("volume", "an array", volume))
    spare_source(path, geometry)
    shape, dtype = tuple(volume.shape), np.dtype(volume.dtype)
    axes = "TCYX" if channels else "TYXS"[: len(shape)]
    if len(axes) != len(shape) or len(shape) < 3 or (axes == "TYXS" and (shape[3], dtype) != (3, np.uint8)):
        raise SpacetimeError(f"Fiji cannot open {shape} {dtype} as frames of grey or of 8-bit colour.")
    place = geometry or Geometry()
    metadata, resolution = _calibration(place)
    if channels:
        shape = (shape[1], shape[0], *shape[2:])
        metadata |= {"mode": "composite", "Labels": list(channels) * shape[0]}
    about = {"checked": list(checked or ())} | place_note(geometry)
    if names is not None:  # by which `export` tells a result that it may replace from footage
        about["names"] = dict(names)
    metadata |= {"axes": axes, "Info": INFO_PREFIX + json.dumps(about)}
    wide = ["float32"] if dtype.kind == "f" else ["uint16", "float32"]
    with replacing_file(path) as draft, warnings.catch_warnings():
        # Past 4 GB, ImageJ's own format lists only the first page, and tifffile remarks on following it.
        warnings.filterwarnings("ignore", ".*truncating ImageJ file")
        for stored in ["uint8"] if dtype in (bool, np.uint8) else wide:
            try:
                pages = _pages(volume, np.dtype(stored), bool(channels), progress)
                options = {"resolution": resolution, "metadata": metadata}
                tifffile.imwrite(draft, pages, shape=shape, dtype=stored, imagej=True, **options)  # type: ignore[arg-type]
                return Path(path)
            except _TooWide:
                continue
        raise SpacetimeError("Fiji cannot hold whole numbers over 16,777,216 exactly; renumber the labels first.")


def _pages(volume: Volume, dtype: np.dtype, channels: bool, progress: Progress) -> Iterator[np.ndarray]:
    for _, frame in each_frame(volume, None, progress, time_axis=int(channels)):
        converted = frame.astype(dtype, copy=False)
        if frame.dtype.kind in "ui" and frame.dtype != dtype and not np.array_equal(converted, frame):
            raise _TooWide
        yield from converted if channels else [converted]


def _calibration(geometry: Geometry) -> tuple[dict[str, Any], tuple[float, float]]:
    """ImageJ's origin is the position of the source's corner, in this image's pixels."""
    factor, (_, top, left) = geometry.downscale, geometry.origin
    height, width = geometry.pixel_size or (1.0, 1.0)
    metadata: dict[str, Any] = {"unit": _UNITS.get(geometry.unit or "", geometry.unit or "pixel")}
    if geometry.fps:
        metadata["finterval"] = 1 / geometry.fps
    if top or left:
        metadata |= {"yorigin": -top / factor, "xorigin": -left / factor}
    return metadata, (1 / (width * factor), 1 / (height * factor))
