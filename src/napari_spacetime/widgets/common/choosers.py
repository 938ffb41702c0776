"""Choosing a layer, and the clip within it."""

from collections.abc import Callable, Mapping
from typing import Any

from magicgui.widgets import ComboBox, SpinBox
from napari.components import ViewerModel
from napari.layers import Image, Layer
from pint import get_application_registry
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox, QFormLayout, QWidget

from napari_spacetime.actions.axes import Axes, choose_axes, layer_shape
from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.source import Source, read_source, unwrap
from napari_spacetime.core.clip import Clip
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.widgets.common.form import NumberEdit
from napari_spacetime.widgets.common.layout import tooltip
from napari_spacetime.widgets.common.listening import listen
from napari_spacetime.widgets.common.message import TextLabel


class LayerChooser(QComboBox):
    """The layers that `accepts` lets through, topmost first. The choice survives renaming and reordering."""

    changed = Signal()
    """Another layer, or none, is chosen."""

    def __init__(
        self, viewer: ViewerModel, accepts: Callable[[Layer], bool], empty: str = "no such layer", follow: bool = False
    ) -> None:
        """With `follow`, selecting a suitable layer in napari's list chooses it here too."""
        super().__init__()
        self._viewer, self._accepts = unwrap(viewer), accepts
        self._layers: list[Layer] = []
        self._chosen: Layer | None = None
        self.setPlaceholderText(empty)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumWidth(80)  # or the placeholder would widen the dock
        events = self._viewer.layers.events
        for event in (events.inserted, events.removed, events.reordered, events.renamed):
            listen(self, event, self.refresh)
        if follow:
            listen(self, self._viewer.layers.selection.events.active, self._follow)
        self.currentIndexChanged.connect(self._note_choice)
        self.refresh()
        self._follow()

    @property
    def layer(self) -> Layer | None:
        """The chosen layer."""
        return self._chosen

    @layer.setter
    def layer(self, layer: Layer) -> None:
        self.refresh()
        self.setCurrentIndex(self._layers.index(unwrap(layer)))

    def refresh(self) -> None:
        """List the layers again. The chooser does so itself when layers come, go, move or are renamed."""
        self._layers = [layer for layer in reversed(self._viewer.layers) if self._accepts(layer)]
        self.blockSignals(True)
        self.clear()
        self.addItems([layer.name for layer in self._layers])
        self.setCurrentIndex(self._layers.index(self._chosen) if self._chosen in self._layers else 0)
        self.blockSignals(False)
        self._note_choice()

    def _follow(self) -> None:
        active = self._viewer.layers.selection.active
        if active is not None and active in self._viewer.layers and self._accepts(active):
            self.layer = active

    def _note_choice(self) -> None:
        chosen = self._layers[self.currentIndex()] if self._layers else None
        if chosen is not self._chosen:
            self._chosen = chosen
            self.changed.emit()


def is_clip(layer: Layer) -> bool:
    """Whether a layer can be a tool's input: a series of pictures that is not itself a result."""
    return isinstance(layer, Image) and layer.ndim >= 3 and tag_of(layer) is None


def _summary(clip: Clip) -> str:
    frames, height, width = clip.shape
    parts = [f"{frames} frames of {height} × {width}", "colour" if len(clip.data.shape) == 4 else "grey"]
    if clip.pixel_size:
        parts.append(f"{clip.pixel_size[1]:.3g} {clip.geometry.unit} a pixel".replace("micrometer", "µm"))
    return ", ".join(parts)


def _calibration(clip: Clip) -> dict[str, str]:
    known = {"fps": clip.fps}
    if clip.pixel_size:
        known["pixel_size"] = get_application_registry().Quantity(clip.pixel_size[1], clip.geometry.unit).m_as("um")
    return {name: f"{value:.6g}" for name, value in known.items() if value}


class ClipChooser(QWidget):
    """An image layer, its frame rate and, where it has more than three axes, the time axis and the channel."""

    changed = Signal()
    """Another layer is chosen, or other axes of it."""

    def __init__(self, viewer: ViewerModel, ask_fps: bool = True) -> None:
        super().__init__()
        self.layers = LayerChooser(viewer, is_clip, "open a video or time-lapse", follow=True)
        self.layers.setToolTip(tooltip("The video or time-lapse to analyse."))
        self.summary = TextLabel()
        self.time_axis = ComboBox(choices=self._axis_choices)
        self.time_axis.native.setToolTip(tooltip("The axis along which time runs. It is a guess: check it."))
        self.fps = NumberEdit("The frame rate", "not known")
        self.fps.native.setToolTip(tooltip("Frames a second: 0.1 for one frame every ten seconds."))
        self.indices: dict[int, SpinBox] = {}
        self.pixel_size = NumberEdit("The pixel size", "not known")
        """For the owner to place: few need it."""
        self.pixel_size.native.setToolTip(tooltip("With it, speeds and areas are reported in micrometres."))
        self._boxes = {"fps": self.fps, "pixel_size": self.pixel_size}
        self._known: dict[str, str] = {}
        self._typed: dict[Any, dict[str, str]] = {}
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.setSpacing(4)
        self._form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self._form.addRow("Clip", self.layers)
        self._form.addRow(self.summary)
        self._form.addRow("Frame rate (Hz)", self.fps.native)
        self._form.addRow("Time axis", self.time_axis.native)
        self._show_row(self.fps.native, ask_fps)
        self.layers.changed.connect(self._guess)
        self.time_axis.changed.connect(self._show_axes)
        for box in self._boxes.values():
            box.native.textEdited.connect(self._remember)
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
        """The `fps` and `pixel_size` that the user gave in place of the layer's own."""
        given = {name: box.number for name, box in self._boxes.items() if box.value != self._known.get(name)}
        return {name: value for name, value in given.items() if value is not None}

    def set_typed(self, values: Mapping[str, Any]) -> None:
        """Fill in `fps` and `pixel_size` as if the user had typed them."""
        for name in values.keys() & self._boxes.keys():
            self._boxes[name].number = values[name]
        self._remember()

    def source(self) -> Source:
        """The chosen clip, with the frame rate that is shown."""
        if self.layer is None:
            raise SpacetimeError("Open a video or a time-lapse first; File > Open Sample > Spacetime has some.")
        return self._read(**self.typed)

    def _read(self, **calibration: float) -> Source:
        indices = {axis: box.value for axis, box in self.indices.items()}
        return read_source(self.layer, time_axis=self.time_axis.value, indices=indices, **calibration)

    def _axis_name(self, axis: int) -> str:
        name = str(self.layer.axis_labels[axis]) if self.layer else ""
        return name if name.isalpha() else f"axis {axis}"

    def _axis_choices(self, _: Any = None) -> list[tuple[str, int]]:
        shape = layer_shape(self.layer) if self.layer else ()
        return [(f"{self._axis_name(axis)} ({length} long)", axis) for axis, length in enumerate(shape)]

    def _show_row(self, field: QWidget, shown: bool) -> None:
        field.setVisible(shown)
        self._form.labelForField(field).setVisible(shown)

    def _guess(self) -> None:
        with self.time_axis.changed.blocked():
            self.time_axis.reset_choices()
            if self.layer is not None:
                self.time_axis.value = choose_axes(self.layer).time
        self._show_axes()

    def _show_axes(self) -> None:
        for box in self.indices.values():
            self._form.removeRow(box.native)
        self.indices = {}
        layer = self.layer
        axes = choose_axes(layer, self.time_axis.value) if layer else Axes()
        names = [str(name).lower() for name in layer.axis_labels] if layer else []
        self._show_row(self.time_axis.native, layer is not None and (axes != Axes() or names[0] != "t"))
        for axis, _ in axes.fixed if layer else ():
            box = self.indices[axis] = SpinBox(min=0, max=layer_shape(layer)[axis] - 1)
            box.native.setToolTip(tooltip("The one position along this axis that is analysed, counted from 0."))
            box.changed.connect(self._emit_changed)
            self._form.addRow(
                "Channel" if names[axis] in ("c", "channel") else f"Index on {self._axis_name(axis)}", box.native
            )
        self.describe()
        self.changed.emit()

    def _emit_changed(self) -> None:
        self.changed.emit()

    def describe(self) -> None:
        """Show what the layer says about itself."""
        self._known = {}
        try:
            clip = self._read().clip if self.layer else None
            self.summary.setText(_summary(clip) if clip else "")
            self._known = _calibration(clip) if clip else {}
        except SpacetimeError as error:
            self.summary.setText(str(error))
        shown = self._known | self._typed.get(self.layer and self.layer.unique_id, {})
        for name, box in self._boxes.items():
            box.value = shown.get(name, "")

    def _remember(self) -> None:
        """What was typed belongs to one layer: the next clip has a calibration of its own."""
        typed = {name: box.value for name, box in self._boxes.items() if box.value != self._known.get(name, "")}
        self._typed[self.layer and self.layer.unique_id] = typed
