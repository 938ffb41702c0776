"""The frame of a dock widget."""

import threading
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from magicgui.widgets import CheckBox, Container, PushButton
from napari.components import ViewerModel
from napari.utils.notifications import show_info, show_warning
from qtpy.QtCore import QEvent, QObject, QSize, Qt, QTimer, Signal
from qtpy.QtWidgets import QDockWidget, QFileDialog, QFrame, QMenu, QPushButton, QScrollArea, QSizePolicy, QTabBar

from napari_spacetime.actions.source import unwrap
from napari_spacetime.actions.volume_view import make_room
from napari_spacetime.widgets.common.dialogs import ask_save_path
from napari_spacetime.widgets.common.layout import Column, native, tipped
from napari_spacetime.widgets.common.listening import listen
from napari_spacetime.widgets.common.message import MessageLine
from napari_spacetime.widgets.common.plot import load_matplotlib
from napari_spacetime.widgets.common.runner import Runner

_WIDTH = 364
_DOCKING_MS = 50
_GROWTH = 1000
"""A stretch factor that leaves nothing to the space at the end of the column."""
_finishing: list["BasePanel"] = []
"""Closed widgets, kept alive until their saves end."""


class _Scroller(QScrollArea):
    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 600)

    def minimumSizeHint(self) -> QSize:
        return QSize(_WIDTH, 80)


class Closing(QObject):
    """napari closes a dock by taking its widget out of it, with no close event."""

    closed = Signal()

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.ParentChange and watched.parent() is None:
            self.closed.emit()
        return False


@cache
def _warm_up() -> None:
    threading.Thread(target=load_matplotlib, name="spacetime imports").start()


class BasePanel(Container):
    """A scrolling column, with the `runner` and the `message` line always in view below it."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(labels=False)
        self.viewer = unwrap(napari_viewer)
        self.is_closed = False
        self.message = MessageLine()
        self.runner = Runner(self.message)
        self._body = Column()
        self._body.layout().setSpacing(6)
        self._body.layout().addStretch(1)
        self.scroller = _Scroller()
        self.scroller.setWidget(self._body)
        self.scroller.setWidgetResizable(True)
        self.scroller.setFrameShape(QFrame.Shape.NoFrame)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.native.layout().setContentsMargins(6, 4, 6, 4)
        for widget, stretch in ((self.scroller, 1), (self.runner, 0), (self.message, 0)):
            self.native.layout().addWidget(widget, stretch)
        self._closing = Closing(self.native)
        self._closing.closed.connect(self.on_close)
        self.native.installEventFilter(self._closing)
        self._deferred: dict[Any, QTimer] = {}
        self._mouse_callbacks: list[Callable[..., Any]] = []
        if self._all_in_view():  # the dock is about to take its room from the canvas
            self.soon(self._keep_in_view, _DOCKING_MS)
        self.soon(self._name_tab)
        make_room(self.viewer)
        _warm_up()

    def _name_tab(self) -> None:
        """With the plugin's name after each, a few docks' tabs leave room for no more than their first letters."""
        for dock in self.native.window().findChildren(QDockWidget):
            if dock.isAncestorOf(self.native):
                dock.setWindowTitle(dock.windowTitle().removesuffix(" (napari-spacetime)"))
        for tabs in self.native.window().findChildren(QTabBar, options=Qt.FindChildOption.FindDirectChildrenOnly):
            tabs.setElideMode(Qt.TextElideMode.ElideNone)
            tabs.setStyleSheet("QTabBar::tab { padding: 3px 1px }")

    def _all_in_view(self) -> bool:
        viewer = self.viewer
        if not viewer.layers or viewer.dims.ndisplay == 3:
            return False
        low, high = viewer.layers.extent.world[:, list(viewer.dims.displayed)]
        return bool(((high - low) * viewer.scene.camera.zoom <= viewer.canvas.size).all())

    def _keep_in_view(self) -> None:
        if self.viewer.layers and not self._all_in_view():
            self.viewer.fit_to_view()

    def add(self, *widgets: Any, grow: bool = False) -> None:
        """Append magicgui or Qt widgets to the column. Those that `grow` take the dock's spare height."""
        for widget in widgets:
            self._body.layout().insertWidget(self._body.layout().count() - 1, native(widget), _GROWTH * grow)

    def guarded(self, action: Callable[..., Any], *arguments: Any) -> Any:
        """Call `action`; an exception becomes a sentence on the message line, and None is returned."""
        try:
            return action(*arguments)
        except Exception as error:
            self.message.fail(error)
            return None

    def soon(self, method: Callable[[], Any], delay: int = 0) -> None:
        """Call `method`, guarded, once things have settled, however often this is called before then."""
        if self.is_closed:
            return
        if method not in self._deferred:
            timer = self._deferred[method] = QTimer(self.native)
            timer.setSingleShot(True)
            timer.timeout.connect(lambda: self.guarded(method))
        self._deferred[method].start(delay)

    def button(self, text: str, action: Callable[[], Any], tip: str = "") -> PushButton:
        """A button, still to be added, that calls `action` guarded."""
        button = tipped(PushButton(text=text), tip)
        button.changed.connect(lambda: self.guarded(action))
        return button

    def check_box(self, text: str, action: Callable[[], Any], tip: str) -> CheckBox:
        """A box, still to be added, that calls `action` guarded when it is ticked or cleared."""
        box = tipped(CheckBox(text=text), tip)
        box.changed.connect(lambda: self.guarded(action))
        return box

    def listen(self, method: Callable[[], Any], *events: Any) -> None:
        """Call a bound `method` at each of napari's `events`, for as long as the widget lives."""
        for event in events:
            listen(self.native, event, method)

    @property
    def in_view(self) -> bool:
        """Whether any of the widget can be seen."""
        return not self.native.visibleRegion().isEmpty()

    def on_canvas_click(self, action: Callable[[Any], Any]) -> None:
        """Call `action(event)`, guarded, for a left click that is no drag, while this widget is in view."""

        def callback(_: Any, event: Any) -> Any:
            if event.button != 1 or not self.in_view:
                return
            x, y = event.pos
            yield
            while event.type == "mouse_move":
                if abs(event.pos[0] - x) + abs(event.pos[1] - y) > 4:
                    return
                yield
            self.guarded(action, event)

        self.on_canvas_drag(callback)

    def on_canvas_drag(self, callback: Callable[..., Any]) -> None:
        """Give napari a drag callback until the widget is closed."""
        self._mouse_callbacks.append(callback)
        self.viewer.mouse_drag_callbacks.append(callback)

    def ask_path(self, title: str, suggestion: str = "", filters: str = "", mode: str = "save") -> str:
        """A path to "save" to, or a "file" or "folder" to open; "" if the user thinks better of it."""
        if mode == "folder":
            return QFileDialog.getExistingDirectory(self.native, title, suggestion)
        if mode == "save":
            return ask_save_path(self.native, title, suggestion, filters)
        return QFileDialog.getOpenFileName(self.native, title, suggestion, filters)[0]

    def report_aloud(self, busy: bool = False) -> None:
        """Show the message in napari's corner once the work is done, since this widget is not in view."""
        if not busy:
            (show_warning if self.message.is_warning else show_info)(self.message.text())

    def _report_late(self) -> None:
        """A save has ended after its widget was closed."""
        self.report_aloud()
        _finishing[:] = [panel for panel in _finishing if panel is not self]

    def on_close(self) -> None:
        """The dock was closed: stop working, and leave the viewer alone. Subclasses extend it."""
        self.is_closed = True
        for timer in self._deferred.values():
            timer.stop()
        self.runner.abandon()
        if self.runner.busy:
            _finishing.append(self)
            self.runner.busy_changed.connect(self._report_late)
        while self._mouse_callbacks:
            self.viewer.mouse_drag_callbacks.remove(self._mouse_callbacks.pop())


class Menu(QPushButton):
    """A button that opens a menu. `entries` holds its actions by name."""

    def __init__(self, panel: BasePanel, text: str, tip: str, entries: Mapping[str, Callable[[], Any]]) -> None:
        super().__init__(text)
        self._panel = panel
        self.entries: dict[str, Any] = {}
        tipped(self, tip).setMenu(QMenu(self))
        for entry, action in entries.items():
            self.add(entry, entry, action)

    def add(self, name: str, text: str, action: Callable[[], Any]) -> None:
        """Append an entry that calls `action` guarded."""
        self.entries[name] = self.menu().addAction(text)
        self.entries[name].triggered.connect(lambda: self._panel.guarded(action))
