"""A layer as the input of a tool."""

import math
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from napari_spacetime.actions.axes import Axes, choose_axes, layer_shape
from napari_spacetime.actions.placement import Placement
from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Clip, Geometry, as_clip
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.provenance import Provenance
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.quantities import length_unit

if TYPE_CHECKING:
    from napari_spacetime import io

T = TypeVar("T")
OPENED = "spacetime_file"
"""The key of an `Opened` in a layer's metadata."""


def unwrap(thing: T) -> T:
    """A viewer or layer without the proxy that napari hands to plugins, which defeats `is` and weak references."""
    return getattr(thing, "__wrapped__", thing)


def _nothing() -> None:
    return None


@dataclass(frozen=True, eq=False)
class Opened:
    """The open file behind a layer from the plugin's reader. It knows the time stamps and the other channels."""

    file: "io.Source"
    channel: int
    data: Volume

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def opened_file(layer: Layer) -> Opened | None:
    """Find the file whose frames a layer still shows."""
    opened = layer.metadata.get(OPENED)
    return opened if isinstance(opened, Opened) and opened.data is unwrap(layer).data else None


@dataclass(eq=False)
class LayerSource:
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
    provenance: Provenance | None = None
    """Which footage it is, if that is known."""

    @classmethod
    def of_geometry(cls, name: str, geometry: Geometry) -> "LayerSource":
        """The source of a result of which only the calibration is known."""
        return cls(name, Placement.of_geometry(geometry))


@public
def read_source(
    layer: Layer,
    *,
    time_axis: int | None = None,
    indices: Mapping[int, int | str] | None = None,
    fps: float | str | None = None,
    pixel_size: Any = None,
) -> LayerSource:
    """Take any Image or Labels layer as a lazy clip.

    Parameters
    ----------
    layer : Layer
    time_axis : int, optional
        By default it is guessed from the axes' names, units and lengths.
    indices : mapping, optional
        The index on each further axis, or for one of them "max" or "mean". By default the middle of an axis that is
        named z, as in `open_clip`, and the start of any other.
    fps, pixel_size
        As for `as_clip`. They replace the layer's own in measurements, and move nothing.

    Returns
    -------
    LayerSource

    Examples
    --------
    >>> from napari.layers import Image
    >>> read_source(Image(np.zeros((20, 3, 48, 64))), indices={1: "max"}, fps=10).clip.shape
    (20, 48, 64)
    """
    layer = unwrap(layer)
    if not isinstance(layer, Image | Labels):
        raise SpacetimeError("Choose an image layer that holds a video or a time-lapse.")
    axes = choose_axes(layer, time_axis, indices)
    clip = _clip_of(layer, axes)
    geometry = replace(layer_geometry(layer, axes), source=clip.geometry.source)
    clip = as_clip(replace(clip, geometry=geometry, name=layer.name), fps=fps, pixel_size=pixel_size)
    place = (Placement.of_layer(layer, axes), clip, layer_path(layer), weakref.ref(layer))
    return LayerSource(layer.name, *place, _noted(layer, "channel"), layer_shape(layer), clip.geometry.source)


def _clip_of(layer: Layer, axes: Axes) -> Clip:
    """The frames and where they come from. For a layer of our reader, that is what `open_clip` gives."""
    opened, plane = opened_file(layer), next(iter(axes.indices.values()), None)
    if opened and axes.ends_in_picture:
        if axes.time == 0:
            return opened.file.clip(opened.channel, plane)
        if layer_shape(layer)[0] == 1:  # the user says that a z-stack's planes are frames
            return _planes_as_frames(opened)
    data, (path, series, own_channel) = layer.data[0] if layer.multiscale else layer.data, _file_place(layer)
    clip = Clip(axes.extract(data), path=path, series=series, channel=own_channel, plane=plane)
    named = [axis for axis, _ in axes.fixed if str(layer.axis_labels[axis]).lower() in ("c", "channel")]
    if named and not isinstance(channel := axes.indices[named[0]], str):
        others = (choose_axes(layer, axes.time, axes.indices | {named[0]: c}) for c in range(data.shape[named[0]]))
        plane = next((index for axis, index in axes.indices.items() if axis != named[0]), None)
        channels = {f"channel {c}": other.extract(data) for c, other in enumerate(others)}
        clip = replace(clip, channel=channel, plane=plane, channel_data=channels)
    return replace(clip, file_notes=known.notes) if (known := _read_by_napari(layer, axes)) else clip


@lru_cache(maxsize=1)
def _planes_as_frames(opened: Opened) -> Clip:
    from napari_spacetime.io import open_source

    return open_source(opened.file.path, opened.file.series, "z").clip(opened.channel)


def _noted(layer: Layer, name: str) -> int | None:
    """The "series" or the "channel" of its file that the plugin's reader put in a layer."""
    number = layer.metadata.get(name)
    return number if "path" in layer.metadata and isinstance(number, int) else None


def _file_place(layer: Layer) -> tuple[str | None, int, int]:
    return layer_path(layer), _noted(layer, "series") or 0, _noted(layer, "channel") or 0


def layer_path(layer: Layer) -> str | None:
    """The file that a layer was read from."""
    path = layer.metadata.get("path", layer.source.path)
    return str(Path(path).absolute()) if isinstance(path, str) and "://" not in path else None


class _Known(NamedTuple):
    geometry: Geometry
    notes: tuple[str, ...]
    shape: tuple[int, int, int]


def _read_by_napari(layer: Layer, axes: Axes) -> _Known | None:
    """What napari's own reader drops, if the layer is the file as it was then."""
    if layer.source.reader_plugin != "napari" or not (path := layer_path(layer)):
        return None
    if layer not in _KNOWN:
        from napari_spacetime.io import open_source

        _KNOWN[layer] = None
        with suppress(SpacetimeError):
            file = open_source(path)
            _KNOWN[layer] = _Known(file.geometry, file.notes, file.clip().shape)
    known, shape = _KNOWN[layer], layer_shape(layer)
    return known if known and known.shape[1:] == (shape[axes.y], shape[axes.x]) else None


_KNOWN: weakref.WeakKeyDictionary[Layer, _Known | None] = weakref.WeakKeyDictionary()


def layer_geometry(layer: Layer, axes: Axes) -> Geometry:
    """Read the calibration in a layer's scale and units. Where those say nothing, its metadata or its file may."""
    layer, known = unwrap(layer), Geometry()
    if isinstance(opened := layer.metadata.get(OPENED), Opened):
        known = replace(opened.file.geometry, pixel_size=None, unit=None)  # the reader put those in the layer
    elif found := _read_by_napari(layer, axes):
        known = found.geometry
    if len(known.times or ()) != layer_shape(layer)[axes.time]:
        known = replace(known, times=None)
    scale, units = [abs(float(step)) for step in layer.scale], layer.units
    fps: Any = layer.metadata.get("fps", known.fps)
    if units[axes.time].is_compatible_with("s"):
        fps = 1 / (scale[axes.time] * units[axes.time]).m_as("s")
    if isinstance(fps, Real) and 0 < float(fps) < math.inf:
        known = known.with_rate(float(fps))
    elif known.fps:
        known = replace(known.with_rate(1), fps=None)
    if not (units[axes.y].is_compatible_with("m") and units[axes.x].is_compatible_with("m")):
        return known
    unit = length_unit(units[axes.y]) or "micrometer"
    height, width = ((scale[axis] * units[axis]).m_as(unit) for axis in (axes.y, axes.x))
    return replace(known, pixel_size=(height, width), unit=unit)


def match_layer(layers: Iterable[Layer], source: LayerSource) -> Layer | None:
    """The layer that `source` was read from; failing that, one of its size from its file.

    A saved result whose clip had no file, and was not saved with it, goes by the name.
    """
    layers = list(layers)
    if (own := source.layer()) is not None and any(layer is own for layer in layers):
        return own
    fitting = [layer for layer in layers if isinstance(layer, Image) and layer_shape(layer) == source.shape]
    if source.path:
        place = (source.path, source.provenance.series if source.provenance else 0, source.channel or 0)
        fitting = [layer for layer in fitting if _file_place(layer) == place and _may_be(layer, source)]
        return max(fitting, key=lambda layer: layer.name == source.name, default=None)
    named = (layer for layer in fitting if layer.name == source.name and source.layer is _nothing)
    return next((layer for layer in named if _may_be(layer, source)), None)


def _may_be(layer: Layer, source: LayerSource) -> bool:
    """Whether a layer is not known to show other footage, such as what was at the same path before."""
    if source.provenance is None:
        return True
    try:
        found = _read_again(layer, source).provenance
    except SpacetimeError:
        return False
    return source.provenance.same_footage(found) is not False


def source_layer(viewer: ViewerModel, source: LayerSource) -> Layer | None:
    """The viewer's layer that holds the frames of `source`, if there is one."""
    layer = match_layer(unwrap(viewer).layers, source)
    if layer is not None and layer is not source.layer():
        source.layer = weakref.ref(layer)  # from now on it may be renamed
    return layer


def find_source(viewer: ViewerModel, source: LayerSource) -> LayerSource:
    """`source` with its frames, if they are to be had."""
    layer = source_layer(viewer, source)
    return source if source.clip is not None or layer is None else _read_again(layer, source)


def _read_again(layer: Layer, source: LayerSource) -> LayerSource:
    axes = source.placement.axes
    return read_source(layer, time_axis=axes.time, indices=axes.indices)
