"""Choosing the clip within a layer, and its calibration."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from magicgui.widgets import ComboBox, LineEdit, SpinBox
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox

from napari_spacetime.actions.axes import Axes, choose_axes, layer_shape
from napari_spacetime.actions.calibration import calibrate
from napari_spacetime.actions.navigation import go_to_index, index_in_view
from napari_spacetime.actions.opening import file_layers
from napari_spacetime.actions.results import results_changed
from napari_spacetime.actions.source import LayerSource, opened_file, read_source, unwrap
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.geometry import Geometry, duration_text
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.clip import ClipSettings
from napari_spacetime.widgets.common.choosers import LayerChooser, is_clip
from napari_spacetime.widgets.common.layout import Form, show_row, tipped
from napari_spacetime.widgets.common.listening import listen
from napari_spacetime.widgets.common.message import TextLabel

_SLOW_FPS = 0.5
"""At this rate or less, people think of the time between frames."""
_PLANES = [("the one on screen", ""), ("maximum of all", "max"), ("mean of all", "mean")]


def _summary(clip: Clip) -> str:
    (frames, height, width), units = clip.shape, clip.geometry.units
    parts = [f"{frames} frames of {height} × {width}", "colour" if len(clip.data.shape) == 4 else "grey"]
    if clip.pixel_size:
        parts.append(f"{' × '.join(dict.fromkeys(f'{side:.3g}' for side in units.pixel))} {units.length} a pixel")
    return " ".join([", ".join(parts) + "." * bool(clip.notes), *clip.notes])


def _as_text(name: str, value: Any) -> str:
    """A calibration as a person would type it."""
    if name == "fps":
        return f"{value:.6g}" if value > _SLOW_FPS else duration_text(1 / value)
    return " × ".join(dict.fromkeys(f"{side:.6g}" for side in np.ravel(value)))


class ClipChooser(Form):
    """An image layer, its calibration and, where it has more than three axes, the time axis, channel and plane.

    The plane is the one on screen. A calibration that is typed becomes the layer's own.
    """

    changed = Signal()
    """Another layer is chosen, or other axes of it."""

    def __init__(self, viewer: ViewerModel, ask_fps: bool = True) -> None:
        super().__init__({})
        self._viewer = unwrap(viewer)
        tip = "The video or time-lapse to analyse."
        self.layers = LayerChooser(viewer, is_clip, "open a video or time-lapse", tip, follow=True)
        self.summary = TextLabel()
        self.series = tipped(QComboBox(), "The file's positions, wells or tiles. Choosing one opens it.")
        self.series.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        tip = "The axis along which time runs. It is a guess: check it."
        self.time_axis = tipped(ComboBox(choices=self._axis_choices), tip)
        self.projection = tipped(ComboBox(choices=_PLANES), "Analyse one plane of the z-stack, or a projection.")
        self.indices: dict[int, SpinBox] = {}
        self.fps = tipped(LineEdit(), "Frames a second, or the time between frames, such as 10 min.")
        self.fps.native.setPlaceholderText("such as 200 fps or 10 min")
        tip = "For speeds, areas and the scale bar: micrometres, a length such as 650 nm, or height × width."
        self.pixel_size = tipped(LineEdit(), tip)
        """For the owner to place: few need it."""
        self.pixel_size.native.setPlaceholderText("not known")
        self._boxes = {"fps": self.fps, "pixel_size": self.pixel_size}
        self._known: dict[str, str] = {}
        self._given: dict[Any, set[str]] = {}
        self.insert(-1, {"Clip": self.layers, "Series": self.series, "Frame rate": self.fps})
        self.insert(-1, {"Time axis": self.time_axis, "Planes": self.projection})
        self.layout().insertRow(1, self.summary)
        show_row(self.fps, ask_fps)
        self._described: Layer | None = None
        self.layers.changed.connect(self._guess)
        self.series.activated.connect(self._open_series)
        self.time_axis.changed.connect(self._show_axes)
        self.projection.changed.connect(self._show_projection)
        for box in self._boxes.values():
            box.native.editingFinished.connect(self._apply_or_complain)
        listen(self, self._viewer.dims.events.point, self._follow_sliders)
        listen(self, results_changed, self._describe_unless_typing)
        self._guess()

    @property
    def layer(self) -> Layer | None:
        """The chosen layer."""
        return self.layers.layer

    @layer.setter
    def layer(self, layer: Layer) -> None:
        self.layers.layer = layer

    @property
    def typed(self) -> dict[str, Any]:
        """The `fps` and `pixel_size` that the user gave in place of those that the layer came with."""
        applied = self._given.get(self.layer and self.layer.unique_id, set())
        geometry = self._read().clip.geometry if applied else Geometry()  # type: ignore[union-attr]
        own = {"fps": geometry.fps, "pixel_size": geometry.micrometers}
        given = {name: own[name] for name in applied} | self._pending()
        checked = ClipSettings.parse(**given)
        return {name: getattr(checked, name) for name in given}

    def _pending(self) -> dict[str, Any]:
        texts = {name: box.value.strip() for name, box in self._boxes.items()}
        return {name: text for name, text in texts.items() if text and text != self._known.get(name)}

    def set_typed(self, values: Mapping[str, Any]) -> None:
        """Take the `fps` and `pixel_size` among `values` as if the user had typed them."""
        self._calibrate({name: value for name, value in values.items() if name in self._boxes and value is not None})
        self.describe()

    def apply(self) -> None:
        """Give the layer what has been typed, so that the scale bar and the tables of its results follow."""
        self._calibrate(self._pending())
        self.describe()

    def _calibrate(self, values: dict[str, Any]) -> None:
        layer, time_axis = self._described, self.time_axis.value
        if values and layer is not None and layer in self._viewer.layers:
            calibrate(self._viewer, layer, time_axis=time_axis, **values)
            self._given.setdefault(layer.unique_id, set()).update(values)

    def _apply_or_complain(self) -> None:
        try:
            self.apply()
        except SpacetimeError as error:
            self.summary.setText(str(error))

    def source(self) -> LayerSource:
        """The chosen clip, with the calibration that is shown."""
        if self.layer is None:
            raise SpacetimeError("Open a video or a time-lapse first; File > Open Sample > Spacetime has some.")
        return self._read(**self._pending())

    def _read(self, **calibration: Any) -> LayerSource:
        indices: dict[int, int | str] = {axis: box.value for axis, box in self.indices.items()}
        if self.projection.value and (z := self._plane_axis()) is not None:
            indices[z] = self.projection.value
        return read_source(self.layer, time_axis=self.time_axis.value, indices=indices, **calibration)

    def _plane_axis(self) -> int | None:
        spare = [axis for axis, box in self.indices.items() if box.max and not self._is_channel(axis)]
        return next((axis for axis in spare if self._axis_name(axis).lower() == "z"), spare[-1] if spare else None)

    def _is_channel(self, axis: int) -> bool:
        return self._axis_name(axis).lower() in ("c", "channel")

    def _axis_name(self, axis: int) -> str:
        name = str(self.layer.axis_labels[axis]) if self.layer else ""
        return name if name.isalpha() else f"axis {axis}"

    def _axis_choices(self, _: Any = None) -> list[tuple[str, int]]:
        shape = layer_shape(self.layer) if self.layer else ()
        return [(f"{self._axis_name(axis)} ({length} long)", axis) for axis, length in enumerate(shape)]

    def _guess(self) -> None:
        pending, self._known = self._pending(), {name: box.value.strip() for name, box in self._boxes.items()}
        with suppress(SpacetimeError):  # what was typed belongs to the layer that was chosen then
            self._calibrate(pending)
        with self.time_axis.changed.blocked():
            self.time_axis.reset_choices()
            if self.layer is not None:
                self.time_axis.value = choose_axes(self.layer).time
        opened = self.layer and opened_file(self.layer)
        self.series.clear()
        self.series.addItems(opened.file.series_names if opened else [])
        self.series.setCurrentIndex(opened.file.series if opened else -1)
        show_row(self.series, self.series.count() > 1)
        self._show_axes()

    def _open_series(self, series: int) -> None:
        """Show that series in place of the file's others, in the same channel."""
        if not (chosen := self.layer and opened_file(self.layer)):
            return
        of_file = {one: found for one in self._viewer.layers if (found := opened_file(one))}
        of_file = {one: found for one, found in of_file.items() if found.file.path == chosen.file.path}
        wanted = [one for one, found in of_file.items() if found.file.series == series]
        try:
            specs = [] if wanted else file_layers(chosen.file.path, series, chosen.file.time_axis)
        except SpacetimeError as error:
            self.summary.setText(str(error))
            return
        wanted += [self._viewer.add_layer(Layer.create(*spec)) for spec in specs]
        for one in {*of_file, *wanted}:
            one.visible = one in wanted
        self._viewer.layers.selection.active = self.layer = wanted[min(chosen.channel, len(wanted) - 1)]

    def _show_axes(self) -> None:
        for box in self.indices.values():
            self.layout().removeRow(box.native)
        self.indices = {}
        layer = self.layer
        axes = choose_axes(layer, self.time_axis.value) if layer else Axes()
        names = [str(name).lower() for name in layer.axis_labels] if layer else []
        show_row(self.time_axis, layer is not None and (axes != Axes() or names[0] != "t"))
        for axis, _ in axes.fixed if layer else ():
            box = self.indices[axis] = SpinBox(min=0, max=layer_shape(layer)[axis] - 1)
            box.value = self._index_in_view(axis)
            tipped(box, "The position that is analysed, counted from 0. It follows the slider.")
            box.changed.connect(self._move_sliders)
            self.insert(-1, {"Channel" if self._is_channel(axis) else f"Index on {self._axis_name(axis)}": box})
        show_row(self.projection, self._plane_axis() is not None)
        self._show_projection()

    def _show_projection(self) -> None:
        for axis, box in self.indices.items():
            box.enabled = not (self.projection.value and axis == self._plane_axis())
        self.describe()
        self.changed.emit()

    def _index_in_view(self, axis: int) -> int:
        return int(np.clip(index_in_view(self._viewer, self.layer)[axis], 0, self.indices[axis].max))

    def _follow_sliders(self) -> None:
        if self.layer is None or self.layer not in self._viewer.layers:
            return
        moved = {axis: at for axis, box in self.indices.items() if (at := self._index_in_view(axis)) != box.value}
        for axis, at in moved.items():
            with self.indices[axis].changed.blocked():
                self.indices[axis].value = at
        if moved:
            self.changed.emit()

    def _move_sliders(self) -> None:
        go_to_index(self._viewer, self.layer, {axis: box.value for axis, box in self.indices.items()})
        self.changed.emit()

    def _describe_unless_typing(self) -> None:
        if not self._pending() and self.layer is self._described:
            self.describe()

    def describe(self) -> None:
        """Show what the layer says about itself."""
        self._known, self._described = {}, self.layer
        try:
            clip = self._read().clip if self.layer else None
            self.summary.setText(_summary(clip) if clip else "")
            values = {"fps": clip.fps, "pixel_size": clip.geometry.micrometers} if clip else {}
            self._known = {name: _as_text(name, value) for name, value in values.items() if value}
        except SpacetimeError as error:
            self.summary.setText(str(error))
        for name, box in self._boxes.items():
            box.value = self._known.get(name, "")
