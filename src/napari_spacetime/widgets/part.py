"""Choosing a part of the clip to try a tool on."""

from typing import Any

import numpy as np
from magicgui.widgets import SpinBox
from napari.layers import Layer, Shapes
from qtpy.QtWidgets import QLabel

from napari_spacetime.actions.axes import layer_shape
from napari_spacetime.actions.navigation import current_frame, world_per_unit
from napari_spacetime.actions.source import LayerSource
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.widgets.common import ClipChooser, Fold, Form, Panel, row, tipped

_RECTANGLE = "spacetime_rectangle"
_SPAN = 30


class PartChooser:
    """A frame range, a drawn rectangle and a downscaling, folded away in `section`."""

    def __init__(self, panel: Panel, clip: ClipChooser, preview: Any) -> None:
        self._panel, self._clip = panel, clip
        self.first, self.last, self.downscale = SpinBox(min=0), SpinBox(min=0), SpinBox(min=1, max=64, value=1)
        tipped(self.downscale, "Average squares of this many pixels a side first, for speed.")
        frames = tipped(row(self.first, QLabel("to"), self.last), "The first and the last frame, counted from 0.")
        self.here = panel.button("From here", self._from_here, f"Take {_SPAN} frames from the one in view.")
        tip = "Drag on the clip to limit the preview. Delete the rectangle's layer for the whole frame."
        self.draw = panel.button("Draw rectangle", self._draw, tip)
        fields = Form({"Frames": frames, "Downscale": self.downscale})
        self.section = Fold("Preview on a part", fields, row(self.here, self.draw, preview))
        self._offered: Any = ()
        clip.changed.connect(self.reset)
        self.reset()

    def reset(self) -> None:
        """Offer all frames of the chosen clip. Another plane or channel keeps the range."""
        layer = self._clip.layer
        if self._offered == (offered := (layer and layer.unique_id, self._clip.time_axis.value)):
            return
        self._offered = offered
        self.first.max = self.last.max = layer_shape(layer)[self._clip.time_axis.value] - 1 if layer else 0
        self.first.value, self.last.value = 0, int(self.last.max)

    def _from_here(self) -> None:
        axes = self._clip.source().placement.axes
        frame = current_frame(self._panel.viewer, self._clip.layer, axes)
        self.first.value = max(min(frame, int(self.last.max) + 1 - _SPAN), 0)
        self.last.value = min(self.first.value + _SPAN - 1, int(self.last.max))

    def _rectangle(self) -> Shapes | None:
        return next((layer for layer in self._panel.viewer.layers if _RECTANGLE in layer.metadata), None)

    def _draw(self) -> None:
        viewer, source = self._panel.viewer, self._clip.source()
        if (old := self._rectangle()) is not None:
            viewer.layers.remove(old)
        viewer.dims.ndisplay = 2
        size = max(layer_shape(self._clip.layer)[-2:])
        style = {"edge_color": "white", "face_color": "transparent", "edge_width": max(size / 250, 0.5)}
        place = source.placement.keywords(picture=True)
        shapes = viewer.add_shapes(ndim=2, name="preview rectangle", metadata={_RECTANGLE: True}, **style, **place)
        shapes.mode = "add_rectangle"
        self._panel.message.say("Drag a rectangle on the clip, then press Preview.")

    def values(self, source: LayerSource) -> dict[str, Any]:
        """Keywords of `Clip.select` for the chosen clip, without those that change nothing."""
        if self.last.value < self.first.value:
            raise SpacetimeError("The preview's last frame comes before its first.")
        part: dict[str, Any] = {}
        if (self.first.value, self.last.value) != (0, self.last.max):
            part["frames"] = (self.first.value, self.last.value + 1)
        if (shapes := self._rectangle()) is not None and shapes.data:
            part["crop"] = self._crop(shapes, self._clip.layer, source)
            shapes.mode = "pan_zoom"
        return part | ({"downscale": self.downscale.value} if self.downscale.value > 1 else {})

    def _crop(self, shapes: Shapes, layer: Layer, source: LayerSource) -> tuple[int, ...]:
        viewer, axes = self._panel.viewer, source.placement.axes
        if not axes.ends_in_picture:
            raise SpacetimeError("A rectangle works only where rows and columns are the layer's last two axes.")
        ratio = world_per_unit(viewer, shapes) / world_per_unit(viewer, layer)[-2:]
        corners = np.array([layer.world_to_data(ratio * shapes.data_to_world(at))[-2:] for at in shapes.data[-1]])
        size = layer_shape(layer)[-2:]
        top, left = np.clip(np.rint(corners.min(0)), 0, size).astype(int).tolist()
        bottom, right = np.clip(np.rint(corners.max(0)) + 1, 0, size).astype(int).tolist()
        if top >= bottom or left >= right:
            raise SpacetimeError("The rectangle lies outside the clip; draw it again.")
        return top, bottom, left, right
