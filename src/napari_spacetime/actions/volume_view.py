"""napari's 3-D view loads all of a layer at once, which for a long lazy clip would freeze the window or fill memory."""

import weakref
from collections.abc import Iterable
from typing import Any

from napari.components import ViewerModel
from napari.utils.events import EventEmitter
from napari.utils.notifications import show_info

from napari_spacetime.actions.axes import Embedded
from napari_spacetime.actions.renderer import guard_renderer
from napari_spacetime.actions.source import unwrap
from napari_spacetime.core.lazy import LazyVolume, Volume

MAX_VOXELS = 2**24
_guarded: weakref.WeakValueDictionary[int, ViewerModel] = weakref.WeakValueDictionary()


def _too_large(data: Volume) -> bool:
    return isinstance(data, LazyVolume | Embedded) and data.size > MAX_VOXELS


def make_room(viewer: ViewerModel, volumes: Iterable[Volume] = ()) -> None:
    """Get a viewer ready for our layers, and leave the 3-D view if these `volumes` are too large for it."""
    viewer = unwrap(viewer)
    if id(viewer) not in _guarded:
        _guarded[id(viewer)] = viewer
        guard_renderer(viewer)
        _guard_volume_view(viewer)
    if viewer.dims.ndisplay == 3 and any(map(_too_large, volumes)):
        viewer.dims.ndisplay = 2


def _guard_volume_view(viewer: ViewerModel) -> None:
    """From now on, hide our large lazy layers for as long as the 3-D view is on."""
    layers = viewer.layers
    hidden: weakref.WeakSet[Any] = weakref.WeakSet()

    def before_slicing(event: Any) -> None:
        if event.value == 3:
            hidden.update(layer for layer in layers if layer.visible and _too_large(layer.data))
            for layer in hidden:
                layer.visible = False
            if hidden:
                show_info("Long layers are hidden in 3-D.")

    def after_slicing(event: Any) -> None:
        while event.value == 2 and hidden:
            layer = hidden.pop()
            layer.visible = layer in layers

    # napari calls its own callbacks, slicing among them, before any plugin's. An emitter counts as one of its own.
    early = EventEmitter(type_name="ndisplay")
    early.connect(before_slicing)
    viewer.dims.events.ndisplay.connect(early, position="first")
    viewer.dims.events.ndisplay.connect(after_slicing, position="last")
