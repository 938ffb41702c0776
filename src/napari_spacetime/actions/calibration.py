"""Giving a clip in the viewer another frame rate or pixel size, and taking along what lies on it."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from napari_spacetime.actions.appearance import describe
from napari_spacetime.actions.axes import choose_axes, layer_shape
from napari_spacetime.actions.layers import Tag, is_edited, layers_of, put_layer, spec_tag, tag_of, tags_on
from napari_spacetime.actions.placement import Placement
from napari_spacetime.actions.results import results_changed
from napari_spacetime.actions.source import layer_geometry, layer_path, read_source, unwrap
from napari_spacetime.core.arguments import public
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.settings import quantities


@public
def calibrate(
    viewer: ViewerModel,
    layer: Layer,
    *,
    fps: float | str | None = None,
    pixel_size: Any = None,
    time_axis: int | None = None,
) -> None:
    """Set the calibration of an image layer and of its file's layers that shared it. Results follow, with no new run.

    Parameters
    ----------
    viewer : ViewerModel
    layer : Layer
    fps : float or str, optional
        Frames a second, or text such as "10 min".
    pixel_size : float, str or (y, x) pair, optional
        Micrometres, or text such as "650 nm". It becomes the layer's scale, which the scale bar shows.
    time_axis : int, optional
        The layer's axis of time, if the guess is wrong.

    Examples
    --------
    >>> viewer = ViewerModel()
    >>> calibrate(viewer, layer := viewer.add_image(np.zeros((6, 8, 8))), fps="2 s", pixel_size="500 nm")
    >>> layer.scale.tolist(), layer.metadata["fps"]
    ([1.0, 0.5, 0.5], 0.5)
    """
    viewer, layer = unwrap(viewer), unwrap(layer)
    axes = choose_axes(layer, time_axis)
    before = layer_geometry(layer, axes)
    rate = None if fps is None else quantities.frame_rate(fps)
    size = None if pixel_size is None else quantities.pixel_size(pixel_size)
    wanted: dict[int, tuple[float, str]] = {}
    if size and size != before.micrometers:
        wanted = {axes.y: (size[0], "micrometer"), axes.x: (size[1], "micrometer")}
    if rate in (None, before.fps) and not wanted:
        return
    if rate and layer.units[axes.time].is_compatible_with("s"):
        wanted[axes.time] = (1 / rate, "second")
    clips = [other for other in viewer.layers if other is layer or _same_recording(other, layer)]
    tags = {one: tag for clip in clips for one, tag in tags_on(viewer, read_source(clip, time_axis=axes.time)).items()}
    for clip in clips if rate else ():
        clip.metadata["fps"] = rate
    if wanted:
        drawn = [other for other in viewer.layers if _drawn_on(other, layer)]
        changes = {axis - layer.ndim: (step / abs(layer.scale[axis]), unit) for axis, (step, unit) in wanted.items()}
        _rescale(viewer, [*clips, *tags, *drawn], changes)
    for source in {tag.source for tag in tags.values()}:
        origin, own = source.layer() or layer, source.placement.axes
        source.placement = Placement.of_layer(origin, own)
        source.clip = source.clip and replace(source.clip, geometry=_calibrated(source.clip.geometry, rate, size))
    for tag in {id(tag.result): tag for tag in tags.values() if tag.replaceable and tag.result is not None}.values():
        _show_recalibrated(viewer, tag, _calibrated(tag.result.geometry, rate, size))
    results_changed()


def _same_recording(other: Layer, layer: Layer) -> bool:
    def identity(one: Layer) -> tuple[Any, ...]:
        return layer_path(one), layer_shape(one)[1:], tuple(one.scale), tuple(one.units), one.metadata.get("fps")

    is_clip = isinstance(other, Image) and not tag_of(other)
    return is_clip and bool(layer_path(layer)) and identity(other) == identity(layer)


def _drawn_on(other: Layer, layer: Layer) -> bool:
    """Whether a layer of the user's labels, points or shapes is in the clip's pixels."""
    if isinstance(other, Image) or tag_of(other) or other is layer:
        return False
    if isinstance(other, Labels) and layer_shape(other)[-2:] != layer_shape(layer)[-2:]:
        return False
    return np.array_equal(other.scale[-2:], layer.scale[-2:]) and tuple(other.units[-2:]) == tuple(layer.units[-2:])


def _rescale(viewer: ViewerModel, layers: list[Layer], changes: dict[int, tuple[float, str]]) -> None:
    """`changes` has the factor and the new unit of axes, which are counted from the last, as napari aligns them."""
    step = viewer.dims.current_step
    for layer in layers:
        factors, units = np.ones(layer.ndim), list(layer.units)
        for axis, (factor, unit) in changes.items():
            if -axis <= layer.ndim:
                factors[axis], units[axis] = factor, unit
        layer.scale, layer.translate, layer.units = layer.scale * factors, layer.translate * factors, units
    viewer.dims.current_step = step
    viewer.fit_to_view()


def _calibrated(geometry: Geometry, rate: float | None, size: tuple[float, float] | None) -> Geometry:
    geometry = geometry.with_rate(rate) if rate else geometry
    return replace(geometry, pixel_size=size, unit="micrometer") if size else geometry


def _show_recalibrated(viewer: ViewerModel, old: Tag, geometry: Geometry) -> None:
    """A result's tables are cached properties that follow from its geometry. Edited layers keep their data."""
    result, layers = copy.copy(old.result), layers_of(viewer, old.result)
    for name in [name for name in vars(result) if isinstance(getattr(type(result), name, None), cached_property)]:
        if name != "history":
            del vars(result)[name]
    vars(result)["geometry"] = geometry
    for spec in describe(result, old.source, layers):
        tag = spec_tag(spec)
        if (layer := layers.get(tag.role)) is None or (shown := tag_of(layer)) is None:
            continue
        tag.corrected = shown.corrected
        if is_edited(layer):
            shown.result, shown.geometry = result, tag.geometry
        else:
            put_layer(viewer, spec, layer)
