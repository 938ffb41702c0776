"""OME-Zarr images (0.4 and 0.5) at full resolution, and bare zarr arrays."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import name_some
from napari_spacetime.io.formats.axes import array_stack
from napari_spacetime.io.formats.stack import POSITION, Stack, calibration, choose_series


def open_stack(path: Path, series: int) -> Stack:
    """Read the metadata. `series` counts the images of a plate, a well or a converted file."""
    node = zarr.open(zarr.storage.LocalStore(path, read_only=True), mode="r")
    if isinstance(node, zarr.Array):
        names: Any = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS", ())
        array = array_stack(node, names)  # the attribute is xarray's, in zarr 2
        return choose_series([("", array.axes, array.shape)], series, lambda _: array)
    if "napari_spacetime" in node.attrs:
        raise SpacetimeError(f"{path.name} is a saved result, not a clip; `load` and `view` open it.")
    absent: list[str] = []
    images = _images(node, absent)
    if not images:
        raise SpacetimeError(f"{path.name} holds no OME-Zarr image; give the folder of one of its arrays.")
    listed: list[tuple[str, str, tuple[int, ...]]] = [(image.path, "", ()) for image in images]
    # The images of a plate are alike, and too many to open; only one that stands alone may have positions of its own.
    if len(images) == 1:
        alone = _image(images[0])
        listed = [(images[0].path, alone.axes, alone.shape)]
    stack = choose_series(listed, series, lambda number: _image(images[number]))
    return replace(stack, notes=(f"Listed in {path.name}, but missing: {name_some(absent)}.",)) if absent else stack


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
    return Stack(lambda key: np.asarray(data[key]), data.shape, data.dtype, letters, geometry, channels)


def _metadata(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


def _images(group: Any, absent: list[str]) -> list[Any]:
    """The images below a group. Wells and fields that are listed but were not written are added to `absent`."""
    metadata = _metadata(group)
    if "multiscales" in metadata:
        return [group]
    listed = metadata.get("plate", {}).get("wells") or metadata.get("well", {}).get("images") or []
    names = [entry["path"] for entry in listed] or sorted(filter(str.isdigit, group.group_keys()), key=int)
    images = []
    for name in names:
        member = group.get(name)
        found = _images(member, absent) if isinstance(member, zarr.Group) else []
        absent += [f"{group.path}/{name}".lstrip("/")] * bool(listed and not found)
        images += found
    return images


def _letters(axes: list[dict[str, str]]) -> str:
    """The specification fixes the order and the types, not the names: the last two axes are the picture's."""
    types = {"time": "t", "channel": "c", "space": "z"}
    named = {"t": "t", "c": "c", "z": "z"}
    others = (types.get(axis.get("type", "")) or named.get(axis["name"].lower(), POSITION) for axis in axes[:-2])
    return "".join(others) + "yx"
