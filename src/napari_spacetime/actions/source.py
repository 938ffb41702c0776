"""A layer as the input of a tool."""

import math
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from napari_spacetime.actions.axes import Axes, choose_axes, layer_shape
from napari_spacetime.actions.placement import Placement
from napari_spacetime.core.clip import Clip, Geometry, as_clip
from napari_spacetime.errors import SpacetimeError

T = TypeVar("T")


def unwrap(thing: T) -> T:
    """A viewer or layer without the proxy that napari hands to plugins, which defeats `is` and weak references."""
    return getattr(thing, "__wrapped__", thing)


def _nothing() -> None:
    return None


@dataclass(eq=False)
class Source:
    """What a run read, fixed when it began, so that the layer may be changed or deleted meanwhile."""

    name: str
    placement: Placement
    clip: Clip | None = None
    """All the frames. None for a saved result, until `find_source` meets its clip in the viewer."""
    path: str | None = None
    layer: Callable[[], Layer | None] = _nothing
    channel: int | None = None
    """The channel of the file, if the plugin's own reader opened it."""
    shape: tuple[int, ...] | None = None
    """The layer's, without colour."""

    @classmethod
    def of_geometry(cls, name: str, geometry: Geometry) -> "Source":
        """The source of a result of which only the calibration is known."""
        return cls(name, Placement.of_geometry(geometry))


def read_source(
    layer: Layer,
    *,
    time_axis: int | None = None,
    indices: dict[int, int] | None = None,
    fps: float | None = None,
    pixel_size: float | None = None,
) -> Source:
    """Any Image or Labels layer as a lazy clip. `indices` picks a position on each further axis.

    `fps` and `pixel_size` (in micrometres) replace the layer's own in measurements; they do not move anything.
    """
    layer = unwrap(layer)
    if not isinstance(layer, Image | Labels):
        raise SpacetimeError("Choose an image layer that holds a video or a time-lapse.")
    axes = choose_axes(layer, time_axis, indices)
    data = axes.extract(layer.data[0] if layer.multiscale else layer.data)
    path = layer_path(layer)
    geometry = layer_geometry(layer, axes)
    if pixel_size is not None:
        geometry = replace(geometry, unit="micrometer")
    clip = as_clip(Clip(data, geometry, layer.name, path), fps=fps, pixel_size=pixel_size)
    placement = Placement.of_layer(layer, axes)
    return Source(layer.name, placement, clip, path, weakref.ref(layer), _channel(layer), layer_shape(layer))


def _channel(layer: Layer) -> int | None:
    channel = layer.metadata.get("channel")
    return channel if "path" in layer.metadata and isinstance(channel, int) else None


def layer_path(layer: Layer) -> str | None:
    """The file that a layer was read from."""
    path = layer.metadata.get("path", layer.source.path)
    return str(Path(path).absolute()) if isinstance(path, str) and "://" not in path else None


@lru_cache(maxsize=16)
def _file_geometry(path: str, size: tuple[int, int]) -> Geometry:
    """What napari's own reader drops."""
    from napari_spacetime.io import open_clip

    with suppress(SpacetimeError):
        if (clip := open_clip(path)).shape[1:] == size:
            return clip.geometry
    return Geometry()


def layer_geometry(layer: Layer, axes: Axes) -> Geometry:
    """The calibration in a layer's scale and units. Where those say nothing, its metadata or its file may."""
    shape, known = layer_shape(layer), Geometry()
    if layer.source.reader_plugin == "napari" and (path := layer_path(layer)):
        known = _file_geometry(path, (shape[axes.y], shape[axes.x]))
    scale, units = [abs(float(step)) for step in layer.scale], layer.units
    fps: Any = layer.metadata.get("fps", known.fps)
    if units[axes.time].is_compatible_with("s"):
        fps = 1 / (scale[axes.time] * units[axes.time]).m_as("s")
    fps = float(fps) if isinstance(fps, Real) and 0 < float(fps) < math.inf else None
    if not (units[axes.y].is_compatible_with("m") and units[axes.x].is_compatible_with("m")):
        return replace(known, fps=fps)
    width = (scale[axes.x] * units[axes.x]).m_as(units[axes.y])
    return Geometry(fps, (scale[axes.y], width), str(units[axes.y]).replace("micron", "micrometer"))


def value_range(picture: np.ndarray) -> tuple[float, float]:
    """Contrast limits as napari would choose them for a picture."""
    low, high = (0.0, 255.0) if picture.dtype == np.uint8 else (float(picture.min()), float(picture.max()))
    return low, high if high > low else low + max(1.0, abs(low))


def match_layer(layers: Iterable[Layer], source: Source) -> Layer | None:
    """The layer that `source` was read from; failing that, one of its size from its file.

    A saved result whose clip had no file, and was not saved with it, goes by the name.
    """
    layers = list(layers)
    if (own := source.layer()) is not None and any(layer is own for layer in layers):
        return own
    fitting = [layer for layer in layers if isinstance(layer, Image) and layer_shape(layer) == source.shape]
    if source.path:
        place = (source.path, source.channel or 0)
        fitting = [layer for layer in fitting if (layer_path(layer), _channel(layer) or 0) == place]
        return max(fitting, key=lambda layer: layer.name == source.name, default=None)
    return next((layer for layer in fitting if layer.name == source.name and source.layer is _nothing), None)


def source_layer(viewer: ViewerModel, source: Source) -> Layer | None:
    """The viewer's layer that holds the frames of `source`, if there is one."""
    layer = match_layer(unwrap(viewer).layers, source)
    if layer is not None and layer is not source.layer():
        source.layer = weakref.ref(layer)  # from now on it may be renamed
    return layer


def find_source(viewer: ViewerModel, source: Source) -> Source:
    """`source` with its frames, if they are to be had."""
    layer = source_layer(viewer, source)
    if source.clip is not None or layer is None:
        return source
    axes = source.placement.axes
    return read_source(layer, time_axis=axes.time, indices=dict(axes.fixed))
