"""OME-Zarr images (0.4 and 0.5) at full resolution, and bare zarr arrays."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats.stack import POSITION, Stack, calibration, check_series, choose_series, guess_axes


def open_stack(path: Path, series: int) -> Stack:
    """Read the metadata.

    Parameters
    ----------
    path : Path
    series : int
        In a plate, a well or a converted file of several images, it counts the images in order.

    Returns
    -------
    Stack
    """
    node = zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")
    if isinstance(node, zarr.Array):
        check_series(series, 1)
        return Stack(_reader(node), node.shape, node.dtype, guess_axes(node.shape))
    if "napari_spacetime" in node.attrs:
        raise SpacetimeError(f"{path.name} is a saved result, not a clip; `load` and `view` open it.")
    images = _images(node)
    if not images:
        raise SpacetimeError(f"{path.name} holds no OME-Zarr image; give the folder of one of its arrays.")
    first = _image(images[0])
    # The images of a plate are alike, and too many to open; only one that stands alone may have positions of its own.
    listed = [(image.path, first.axes, first.shape) if len(images) == 1 else (image.path, "", ()) for image in images]
    return choose_series(listed, series, lambda number: _image(images[number]))


def _image(group: Any) -> Stack:
    metadata = _metadata(group)
    pyramid = metadata["multiscales"][0]
    level = pyramid["datasets"][0]
    data = group[level["path"]]
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")]
    letters = _letters(axes)
    scale = np.ones(data.ndim)
    for step in level.get("coordinateTransformations", []) + pyramid.get("coordinateTransformations", []):
        scale *= step.get("scale", 1)
    steps = dict(zip(letters, scale, strict=True))
    units = {letter: axis.get("unit") for letter, axis in zip(letters, axes, strict=True)}
    geometry = calibration(*((steps.get(letter), units.get(letter)) for letter in "tyx"))
    channels = tuple(channel.get("label", "") for channel in metadata.get("omero", {}).get("channels", []))
    return Stack(_reader(data), data.shape, data.dtype, letters, geometry, channels)


def _reader(data: Any) -> Any:
    return lambda key: np.asarray(data[key])


def _metadata(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


def _images(group: Any) -> list[Any]:
    metadata = _metadata(group)
    if "multiscales" in metadata:
        return [group]
    listed = metadata.get("plate", {}).get("wells") or metadata.get("well", {}).get("images") or []
    names = [entry["path"] for entry in listed] or sorted(filter(str.isdigit, group.group_keys()), key=int)
    return [image for name in names for image in _images(group[name])]


def _letters(axes: list[dict[str, str]]) -> str:
    """The specification fixes the order and the types, not the names: the last two axes are the picture's."""
    types = {"time": "t", "channel": "c", "space": "z"}
    named = {"t": "t", "c": "c", "z": "z"}
    others = (types.get(axis.get("type", "")) or named.get(axis["name"].lower(), POSITION) for axis in axes[:-2])
    return "".join(others) + "yx"
