"""A layer as the input of a tool."""

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeVar

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from napari_spacetime.actions.axes import Axes, choose_axes
from napari_spacetime.actions.placement import Placement
from napari_spacetime.core.clip import Clip, Geometry, as_clip
from napari_spacetime.errors import SpacetimeError

T = TypeVar("T")


def unwrap(thing: T) -> T:
    """A viewer or layer without the proxy that napari hands to plugins, which defeats `is` and weak references."""
    return getattr(thing, "__wrapped__", thing)


def _nothing() -> None:
    return None


@dataclass(frozen=True, eq=False)
class Source:
    """What a run read, fixed when it began, so that the layer may be changed or deleted meanwhile."""

    name: str
    placement: Placement
    clip: Clip | None = None
    """All the frames. None for a saved result, until `find_source` meets its clip in the viewer."""
    path: str | None = None
    layer: Callable[[], Layer | None] = _nothing

    @classmethod
    def of_geometry(cls, name: str, geometry: Geometry) -> "Source":
        """The source of a result of which only the calibration is known."""
        return cls(name, Placement.of_geometry(geometry))


def read_source(
    layer: Layer, *, time_axis: int | None = None, indices: dict[int, int] | None = None, fps: float | None = None
) -> Source:
    """Any Image or Labels layer as a lazy clip. `indices` picks a position on each further axis."""
    layer = unwrap(layer)
    if not isinstance(layer, Image | Labels):
        raise SpacetimeError("Choose an image layer that holds a video or a time-lapse.")
    axes = choose_axes(layer, time_axis, indices)
    data = axes.extract(layer.data[0] if layer.multiscale else layer.data)
    path = layer_path(layer)
    clip = as_clip(Clip(data, layer_geometry(layer, axes), layer.name, path), fps=fps)
    return Source(layer.name, Placement.of_layer(layer, axes), clip, path, weakref.ref(layer))


def layer_path(layer: Layer) -> str | None:
    """The file that a layer was read from."""
    path = layer.metadata.get("path") or layer.source.path
    return path if isinstance(path, str) else None


def layer_geometry(layer: Layer, axes: Axes) -> Geometry:
    """The calibration in a layer's scale and units. `metadata["fps"]` serves where time has no unit."""
    scale, units = [abs(float(step)) for step in layer.scale], layer.units
    fps: Any = layer.metadata.get("fps")
    if units[axes.time].is_compatible_with("s"):
        fps = 1 / (scale[axes.time] * units[axes.time]).m_as("s")
    fps = float(fps) if isinstance(fps, Real) and 0 < float(fps) < math.inf else None
    if not (units[axes.y].is_compatible_with("m") and units[axes.x].is_compatible_with("m")):
        return Geometry(fps)
    width = (scale[axes.x] * units[axes.x]).m_as(units[axes.y])
    return Geometry(fps, (scale[axes.y], width), str(units[axes.y]).replace("micron", "micrometer"))


def source_layer(viewer: ViewerModel, source: Source) -> Layer | None:
    """The layer that `source` was read from or, for a saved result, an open one from the same file."""
    layers = list(unwrap(viewer).layers)
    if source.layer is not _nothing:
        return next((layer for layer in layers if layer is source.layer()), None)
    same = [layer for layer in layers if source.path and isinstance(layer, Image) and layer_path(layer) == source.path]
    same = [layer for layer in same if layer.ndim == source.placement.axes.ndim]
    return next((layer for layer in same if layer.name == source.name), next(iter(same), None))


def find_source(viewer: ViewerModel, source: Source) -> Source:
    """`source` with its frames, if they are to be had."""
    layer = source_layer(viewer, source)
    if source.clip is not None or layer is None:
        return source
    axes = source.placement.axes
    return read_source(layer, time_axis=axes.time, indices=dict(axes.fixed))
