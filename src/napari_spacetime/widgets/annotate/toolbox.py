"""Buttons that each have a key, and the mouse tools among them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Layer
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QApplication, QPushButton, QSizePolicy, QWidget

from napari_spacetime.actions.layers import result_of, tag_of
from napari_spacetime.actions.navigation import current_frame, go_to_frame, world_per_unit
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.widgets.common import LayerChooser, Panel, tipped
from napari_spacetime.widgets.common.runner import BUSY
from napari_spacetime.widgets.common.saving import save_dialog

_CLICK_SLACK = 4
_RELEASING_KEYS = ("Escape", "Z", "6")


@dataclass(frozen=True)
class Gesture:
    """A click or a drag on the canvas, in the indices of the layer that is worked on."""

    frame: int
    points: np.ndarray
    shift: bool
    control: bool = False
    dragged: bool = False
    """Whether the pointer moved more than it does in a click."""

    @property
    def voxel(self) -> tuple[int, int, int]:
        """Where the button went down."""
        y, x = np.rint(self.points[0]).astype(int).tolist()
        return self.frame, y, x


class _Tool(NamedTuple):
    action: Callable[[Gesture], Any]
    drag: str


class _Trail(QWidget):
    """The path of a drag, or the box between its ends, drawn over the canvas."""

    def __init__(self, canvas: QWidget, boxes: bool) -> None:
        super().__init__(canvas)
        self._boxes = boxes
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent")
        self.resize(canvas.size())
        self._path = QPolygonF()
        self.show()

    def extend(self, x: float, y: float) -> None:
        self._path.append(QPointF(x, y))
        self.update()

    def paintEvent(self, event: Any) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for colour, width in (("black", 4), ("white", 2)):
            painter.setPen(QPen(QColor(colour), width))
            if self._boxes and not self._path.isEmpty():
                painter.drawRect(QRectF(self._path.first(), self._path.last()))
            else:
                painter.drawPolyline(self._path)


class Toolbox:
    """The tools and commands that work on the layer of one chooser. At most one tool has the mouse."""

    def __init__(self, panel: Panel, chooser: LayerChooser, missing: str) -> None:
        self.buttons: dict[str, QPushButton] = {}
        """By key."""
        self.chosen: str | None = None
        self.prepare: Callable[[], Any] = lambda: None
        """Called before each command and gesture. It may choose another layer, or refuse."""
        self._panel, self._chooser, self._missing = panel, chooser, missing
        self._tools: dict[str, _Tool] = {}
        self._actions: dict[str, Callable[[], Any]] = {}
        self._held: Layer | None = None
        chooser.changed.connect(self._let_go)
        chooser.activated.connect(lambda _: self.take_keys())
        panel.listen(self._let_go, panel.viewer.layers.selection.events.active)

    @property
    def layer(self) -> Layer:
        """The layer that is worked on."""
        if self._chooser.layer is None or tag_of(self._chooser.layer) is None:
            raise SpacetimeError(self._missing)
        return self._chooser.layer

    @property
    def result(self) -> Any:
        """The annotation or discovery that the layer shows."""
        return result_of(self.layer)

    @property
    def label(self) -> int:
        """The layer's current label."""
        return int(self.layer.selected_label)

    def pick(self, label: int) -> None:
        """Make a label the current one."""
        self.layer.selected_label = int(label)

    def go_to(self, frame: int) -> None:
        """Move the time slider to a frame of the layer."""
        go_to_frame(self._panel.viewer, self.layer, frame)

    def save(self, ask: bool = False) -> None:
        """Save the layer, with all else from its clip."""
        save_dialog(self._panel, self.layer, ask)

    @property
    def frame(self) -> int:
        """The layer's frame at the time slider."""
        frame = current_frame(self._panel.viewer, self.layer)
        if not 0 <= frame < self.result.shape[0]:
            raise SpacetimeError(f"The time slider is beyond the frames of “{self.layer.name}”.")
        return frame

    def command(self, text: str, key: str, action: Callable[[], Any], tip: str = "") -> QPushButton:
        """A button that calls `action`, as `key` does. Its `tip` is by default the action's docstring."""
        shown = key.replace("Control-", "Ctrl+").replace("Shift-", "⇧")
        button = self.buttons[key] = QPushButton(text if "Control" in key else f"{text} ({shown})")
        tipped(button, f"{tip or action.__doc__} Key: {key.replace('Control', 'Ctrl').replace('-', '+')}.")
        button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        button.clicked.connect(lambda: self.press(key))
        self._actions[key] = action
        return button

    def tool(self, text: str, key: str, action: Callable[[Gesture], Any], drag: str = "") -> QPushButton:
        """A button that gives `action` the clicks on the canvas, and each `drag` of a "path" or a "box"."""
        self._tools[key], tip = _Tool(action, drag), action.__doc__ or ""
        button = self.command(text, key, lambda: self.choose(None if self.chosen == key else key), tip)
        button.setCheckable(True)
        button.setStyleSheet(":checked { background: rgba(60, 140, 255, 140) }")
        return button

    def press(self, key: str) -> None:
        """Do what a key and its button do."""
        self.take_keys()
        self._guarded(lambda: (self.prepare(), self._actions[key]()))
        self._show_choice()

    def take_keys(self) -> None:
        """Move the focus off the widget's lists and fields, which would swallow keys; the dock hands them to napari."""
        if self._panel.native.isAncestorOf(self._panel.native.window().focusWidget()):
            self._panel.native.setFocus()

    def _guarded(self, action: Callable[[], Any]) -> None:
        if self._panel.runner.busy:
            self._panel.message.warn(BUSY)
        else:
            self._panel.guarded(action)

    def choose(self, key: str | None) -> None:
        """Give the mouse to a tool, or back to napari."""
        if self._held is not None:
            held, self._held, self.chosen = self._held, None, None
            held.events.mode.disconnect(self._let_go)
            held.mouse_pan = held.mode == "pan_zoom"
            for name in (*_RELEASING_KEYS, "Space"):
                held.bind_key(name, None)
            self._panel.message.say("")
        if key is not None:
            layer = self.layer
            layer.visible, layer.mode = True, "pan_zoom"
            self._panel.viewer.layers.selection.active = layer
            self._held, self.chosen, layer.mouse_pan = layer, key, not self._tools[key].drag
            layer.events.mode.connect(self._let_go)
            layer.bind_key("Space", _pan_while_held, overwrite=True)
            for name in _RELEASING_KEYS:
                layer.bind_key(name, lambda _: self.choose(None), overwrite=True)
            self._panel.message.say(self._tools[key].action.__doc__ or "")
        self._show_choice()

    def _show_choice(self) -> None:
        for key in self._tools:
            self.buttons[key].setChecked(key == self.chosen)

    def _let_go(self) -> None:
        """Another layer, or one of napari's own tools, was chosen."""
        held, active = self._held, self._panel.viewer.layers.selection.active
        if held is not None and not (held is active is self._chooser.layer and held.mode == "pan_zoom"):
            self.choose(None)

    def drag(self, event: Any) -> Iterator[None]:
        """A napari drag callback, which hands the chosen tool its gesture."""
        if self._held is None or self.chosen is None or event.button != 1:
            return
        tool, start = self._tools[self.chosen], np.array(event.pos)
        keys = ("Shift" in event.modifiers, "Control" in event.modifiers or "Meta" in event.modifiers)
        if tool.drag and self._held.mouse_pan:
            return
        canvas = QApplication.widgetAt(event.native.globalPosition().toPoint()) if tool.drag else None
        trail, positions, strayed = canvas and _Trail(canvas, tool.drag == "box"), [], False
        try:
            while event.type != "mouse_release":
                positions.append(event.position)
                strayed |= np.abs(event.pos - start).sum() > _CLICK_SLACK
                if trail:
                    trail.extend(*map(float, event.pos))
                yield
        finally:
            if trail:
                trail.deleteLater()
        if tool.drag or not strayed:
            self._guarded(partial(self._finish, tool, [*positions, event.position], *keys, bool(strayed)))

    def _finish(self, tool: _Tool, positions: list[Any], *manner: bool) -> None:
        self.prepare()
        viewer, layer = self._panel.viewer, self.layer
        tag, first = tag_of(layer), viewer.dims.ndim - layer.ndim
        if tag is None or set(viewer.dims.displayed) != {first + tag.axes.y, first + tag.axes.x}:
            raise SpacetimeError("These tools work on frames; go back to the 2-D view of rows and columns.")
        own = np.array(positions)[:, first:] / world_per_unit(viewer, layer)
        points = np.array([layer.world_to_data(position) for position in own])[:, [tag.axes.y, tag.axes.x]]
        gesture = Gesture(self.frame, points, *manner)
        if tool.drag or all(0 <= at < n for at, n in zip(gesture.voxel, tag.volume.shape, strict=True)):
            tool.action(gesture)


def _pan_while_held(layer: Layer) -> Iterator[None]:
    before, layer.mouse_pan = layer.mouse_pan, True
    yield
    layer.mouse_pan = before
