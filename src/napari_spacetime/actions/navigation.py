"""Between the viewer's position and the voxels of a layer."""

from collections.abc import Sequence

import numpy as np
from napari.components import ViewerModel
from napari.layers import Layer

from napari_spacetime.actions.axes import Axes, choose_axes, layer_shape
from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.source import unwrap
from napari_spacetime.core.clip import Geometry

_IN_VIEW = 0.45
"""A point within this share of the canvas from its middle is in plain view."""


def _axes(layer: Layer, axes: Axes | None) -> Axes:
    tag = tag_of(layer)
    return axes or (tag.axes if tag else choose_axes(layer))


def world_per_unit(viewer: ViewerModel, layer: Layer) -> np.ndarray:
    """For each axis of a layer, its unit in the viewer's: the world takes the smallest unit among all layers."""
    world = unwrap(viewer).dims.units
    if world is None or len(world) < layer.ndim or tuple(world[-layer.ndim :]) == tuple(layer.units):
        return np.ones(layer.ndim)
    return np.array([(1 * own).m_as(unit) for own, unit in zip(layer.units, world[-layer.ndim :], strict=True)])


def _index(viewer: ViewerModel, layer: Layer, position: Sequence[float]) -> np.ndarray:
    own = np.asarray(position, float)[-layer.ndim :] / world_per_unit(viewer, layer)
    return np.rint(layer.world_to_data(own)).astype(int)


def voxel_at(
    viewer: ViewerModel, layer: Layer, position: Sequence[float], axes: Axes | None = None
) -> tuple[int, int, int] | None:
    """The (t, y, x) index of a layer at a mouse event's `position`; None outside the layer, and in the 3-D view."""
    kept = _axes(layer, axes).kept
    if viewer.dims.ndisplay == 3 or len(position) < layer.ndim:
        return None
    t, y, x = index = _index(viewer, layer, position)[kept]
    return (int(t), int(y), int(x)) if ((index >= 0) & (index < np.take(layer_shape(layer), kept))).all() else None


def source_position(geometry: Geometry, voxel: Sequence[int]) -> tuple[int, int, int]:
    """The frame, row and column of the source at a result's (t, y, x) index."""
    t, y, x = (np.multiply(voxel, geometry.scale) + geometry.translate).astype(int).tolist()
    return t, y, x


def current_frame(viewer: ViewerModel, layer: Layer, axes: Axes | None = None) -> int:
    """The layer's own frame at the time slider. It lies outside the layer if the slider does."""
    return int(_index(viewer, layer, viewer.dims.point)[_axes(layer, axes).time])


def nearest_frame(viewer: ViewerModel, layer: Layer, axes: Axes | None = None) -> int:
    """`current_frame` or, if the slider lies outside the layer, its first or last."""
    return int(np.clip(current_frame(viewer, layer, axes), 0, layer_shape(layer)[_axes(layer, axes).time] - 1))


def go_to_frame(viewer: ViewerModel, layer: Layer, frame: int, axes: Axes | None = None) -> None:
    """Move the time slider to a frame of the layer, and further sliders to where the layer lies."""
    axes = _axes(layer, axes)
    within = int(np.clip(frame, 0, layer_shape(layer)[axes.time] - 1))
    go_to_index(viewer, layer, {**dict(axes.fixed), axes.time: within})


def centre_on(viewer: ViewerModel, layer: Layer, place: Sequence[float] | np.ndarray) -> None:
    """Go to the frame of a layer's (t, y, x), and put that point in the middle of the view, unless it is near that."""
    axes, camera = _axes(layer, None), viewer.scene.camera
    go_to_frame(viewer, layer, round(place[0]))
    world = np.array(layer.data_to_world(axes.index(*place))) * world_per_unit(viewer, layer)
    point = world[np.array(viewer.dims.displayed[-2:]) - viewer.dims.ndim]
    if (np.abs(point - camera.center[-2:]) * camera.zoom > _IN_VIEW * np.array(viewer.canvas.size)).any():
        camera.center = (*camera.center[:-2], *point)


def index_in_view(viewer: ViewerModel, layer: Layer) -> np.ndarray:
    """The sliders' index on each of the layer's axes. It lies outside the layer if a slider does."""
    point = viewer.dims.point  # a layer that is just being added may have axes that the viewer does not have yet
    return _index(viewer, layer, (0.0,) * (layer.ndim - len(point)) + tuple(point))


def go_to_index(viewer: ViewerModel, layer: Layer, wanted: dict[int, int]) -> None:
    """Move sliders to the `wanted` index on some of the layer's axes."""
    index = [wanted.get(axis, 0) for axis in range(layer.ndim)]
    world = np.array(layer.data_to_world(index)) * world_per_unit(viewer, layer)
    first = viewer.dims.ndim - layer.ndim
    viewer.dims.set_point([first + axis for axis in wanted], [float(world[axis]) for axis in wanted])
