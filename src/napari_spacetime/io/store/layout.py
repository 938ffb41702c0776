"""The manifest of a stored result, and the OME-Zarr metadata around its arrays."""

import hashlib
import json
import os
from colorsys import hsv_to_rgb
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from napari_spacetime.core.arguments import public
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.provenance import Provenance
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import resolve
from napari_spacetime.io.faults import reading
from napari_spacetime.io.store.plain import from_plain
from napari_spacetime.registry import KINDS, TOOLS

FORMAT_VERSION = 2
KEY = "napari_spacetime"
"""The manifest's key among the root group's attributes."""
METADATA = "zarr.json"
OME_VERSION = "0.5"
OME_ORDER = "tczyx"


def write_group(folder: Path, attributes: dict[str, Any]) -> None:
    """Make `folder` a zarr group with these attributes."""
    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes})
    (folder / METADATA).write_text(text, encoding="utf-8")


def read_group(folder: Path) -> dict[str, Any]:
    """The attributes of a zarr group. Empty if `folder` is none."""
    try:
        return dict(json.loads((folder / METADATA).read_bytes())["attributes"])
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, KeyError, TypeError):
        return {}


def find_manifest(folder: Path) -> dict[str, Any] | None:
    """The manifest, of any version, or None if this is not one of our folders."""
    manifest = read_group(folder).get(KEY)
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
        return _from_version_1(manifest, folder) if manifest["format_version"] == 1 else manifest


def _from_version_1(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Version 1 noted sources and layers for the whole folder, and had no revisions."""
    notes = manifest["notes"]
    viewer, origin = notes.pop("viewer", None), notes.get("source")
    origin = origin if isinstance(origin, dict) else {}
    saved = (folder / METADATA).stat().st_mtime_ns
    for number, entry in enumerate(manifest["results"]):
        entry["revision"] = hashlib.sha256(repr((saved, number, entry)).encode()).hexdigest()[:32]
        entry["view"], entry["edited"], entry["shape"] = None, is_handmade(entry["kind"]), None
        if entry["kind"] == "layer":  # these follow the results that `viewer` lists
            continue
        series = (array for array in entry["arrays"].values() if "t" in array["axes"])
        entry["shape"] = next(([a["shape"][a["axes"].index(axis)] for axis in "tyx"] for a in series), None)
        if viewer:
            shown = viewer["results"][number]
            origin = viewer["sources"][shown["source"]]
            entry["view"] = {"source": origin, "layers": shown["layers"]}
            entry["edited"] |= any("(corrected)" in layer["name"] for layer in shown["layers"].values())
        source = {key: origin[key] for key in ("path", "series", "channel", "plane") if origin.get(key) is not None}
        with suppress(ValidationError):  # a script may have put anything in its notes
            if TypeAdapter(Provenance).validate_python(source).path:
                entry["geometry"]["source"] = source
    return manifest


def is_handmade(kind: str) -> bool:
    """Whether no tool makes this kind of result, so that no rerun could bring one back."""
    return kind in KINDS and kind not in TOOLS


@public
def is_result(path: str | os.PathLike[str]) -> bool:
    """Tell whether a path is a folder that `save` wrote.

    Parameters
    ----------
    path : path

    Returns
    -------
    bool

    Examples
    --------
    >>> folder = st.save(st.Annotation.empty(np.zeros((2, 8, 8))), "truth.ome.zarr")
    >>> is_result(folder), is_result("elsewhere")
    (True, False)
    """
    try:
        return find_manifest(resolve(path)) is not None
    except OSError:
        return False


@public
def kinds_in(path: str | os.PathLike[str]) -> list[str]:
    """List the kind of each result in a saved folder, without loading any.

    Parameters
    ----------
    path : path

    Returns
    -------
    list of str

    Examples
    --------
    >>> folder = st.save(st.Annotation.empty(np.zeros((2, 8, 8))), "truth.ome.zarr")
    >>> kinds_in(folder)
    ['annotation']
    """
    return [entry["kind"] for entry in read_manifest(resolve(path))["results"]]


@public
def read_notes(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read the `notes` that were given to `save`.

    Parameters
    ----------
    path : path

    Returns
    -------
    dict

    Examples
    --------
    >>> folder = st.save(st.Annotation.empty(np.zeros((2, 8, 8))), "truth.ome.zarr", notes={"dish": 3})
    >>> read_notes(folder)
    {'dish': 3}
    """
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


def image_metadata(name: str, array: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any]:
    """OME metadata of an array of a manifest's `entry` as an image of one level, placed where it lies in the source."""
    geometry, axes = geometry_from_plain(entry["geometry"]), [array["axes"][axis] for axis in array["order"]]
    steps = (1 / geometry.fps if geometry.fps else 1.0, *(geometry.pixel_size or (1.0, 1.0)))
    depth = entry["values"].get("plane_spacing")
    space = {"type": "space"} | ({"unit": geometry.unit} if geometry.pixel_size and geometry.unit else {})
    time = {"type": "time"} | ({"unit": "second"} if geometry.fps else {})
    about = {"t": time, "c": {"type": "channel"}, "z": space if depth else {"type": "space"}, "y": space, "x": space}

    def calibrated(values: tuple[float, float, float], plane: float, channel: float) -> list[float]:
        by_axis = {axis: value * step for axis, value, step in zip("tyx", values, steps, strict=True)}
        return [by_axis.get(axis, plane if axis == "z" else channel) for axis in axes]

    transforms = [
        {"type": "scale", "scale": calibrated(geometry.scale, depth or 1.0, 1.0)},
        {"type": "translation", "translation": calibrated(geometry.translate, 0.0, 0.0)},
    ]
    pyramid = {
        "name": name,
        "axes": [{"name": axis} | about[axis] for axis in axes],
        "datasets": [{"path": "0", "coordinateTransformations": transforms}],
    }
    return {"version": OME_VERSION, "multiscales": [pyramid]}
