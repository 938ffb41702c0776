"""The manifest of a stored result, and the OME-Zarr metadata around its arrays."""

import json
import os
from colorsys import hsv_to_rgb
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import resolve
from napari_spacetime.io.faults import reading
from napari_spacetime.io.store.plain import from_plain

FORMAT_VERSION = 2
KEY = "napari_spacetime"
"""The manifest's key among the root group's attributes."""
OME_VERSION = "0.5"
OME_ORDER = "tcyx"


def find_manifest(folder: Path) -> dict[str, Any] | None:
    """The manifest, of any version, or None if this is not one of our folders."""
    try:
        manifest = json.loads((folder / "zarr.json").read_bytes())["attributes"][KEY]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    return manifest if isinstance(manifest, dict) else None


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of a folder that this release can read."""
    with reading(folder):
        folder.stat()
        manifest = find_manifest(folder)
        if manifest is None:
            raise SpacetimeError(f"{folder.name} is not a result saved by napari-spacetime.")
        if manifest["format_version"] > FORMAT_VERSION:
            raise SpacetimeError(f"{folder.name} was saved by a newer napari-spacetime; upgrade to open it.")
    return manifest


def is_result(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a folder that `save` wrote."""
    try:
        return find_manifest(resolve(path)) is not None
    except OSError:
        return False


def kinds_in(path: str | os.PathLike[str]) -> list[str]:
    """The kind of each result in a folder, without loading any."""
    return [entry["kind"] for entry in read_manifest(resolve(path))["results"]]


def read_notes(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The `notes` that were given to `save`."""
    return from_plain(read_manifest(resolve(path))["notes"])


def geometry_from_plain(plain: dict[str, Any]) -> Geometry:
    """The geometry whose fields a manifest lists."""
    return TypeAdapter(Geometry).validate_python(plain)


def label_metadata(labels: list[int]) -> dict[str, Any]:
    """What makes an image a label image. Hues a golden angle apart keep neighbouring numbers distinct."""

    def rgba(label: int) -> list[int]:
        return [round(255 * part) for part in (*hsv_to_rgb(label * 0.381966 % 1, 0.7, 1), 1)] if label else [0] * 4

    colours = [{"label-value": label, "rgba": rgba(label)} for label in labels]
    return {"image-label": {"colors": colours, "source": {"image": "../../"}}}


def image_metadata(name: str, axes: str, geometry: Geometry) -> dict[str, Any]:
    """OME metadata of an image with one level, "0", placed where it lies in the source."""
    steps = (1 / geometry.fps if geometry.fps else 1.0, *(geometry.pixel_size or (1.0, 1.0)))
    space = {"type": "space"} | ({"unit": geometry.unit} if geometry.pixel_size and geometry.unit else {})
    time = {"type": "time"} | ({"unit": "second"} if geometry.fps else {})
    about = {"t": time, "c": {"type": "channel"}, "y": space, "x": space}

    def calibrated(values: tuple[float, float, float], channel: float) -> list[float]:
        by_axis = {axis: value * step for axis, value, step in zip("tyx", values, steps, strict=True)}
        return [by_axis.get(axis, channel) for axis in axes]

    transforms = [
        {"type": "scale", "scale": calibrated(geometry.scale, 1.0)},
        {"type": "translation", "translation": calibrated(geometry.translate, 0.0)},
    ]
    pyramid = {
        "name": name,
        "axes": [{"name": axis} | about[axis] for axis in axes],
        "datasets": [{"path": "0", "coordinateTransformations": transforms}],
    }
    return {"version": OME_VERSION, "multiscales": [pyramid]}
