"""The dock: one page for ground truth, and one for correcting a discovery."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.components import ViewerModel
from napari.utils.key_bindings import bind_key
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QAbstractButton, QAbstractItemView, QApplication, QTabBar

from napari_spacetime.widgets.annotate.objects_page import ObjectsPage
from napari_spacetime.widgets.annotate.toolbox import Toolbox
from napari_spacetime.widgets.annotate.truth_page import TruthPage
from napari_spacetime.widgets.common import Panel

_PREFIXES = {Qt.KeyboardModifier.NoModifier: "", Qt.KeyboardModifier.ShiftModifier: "Shift-"}


class _ListKeys(QObject):
    """Takes the tools' keys before a list that has the focus does, which would jump to a row that starts so."""

    def __init__(self, panel: Panel, press: Callable[[str], bool]) -> None:
        super().__init__(panel.native)
        self._panel, self._press = panel, press
        QApplication.instance().focusChanged.connect(self._watch)
        self._watch(None, QApplication.focusWidget())

    def _watch(self, _: Any, widget: Any) -> None:
        if isinstance(widget, QAbstractItemView):
            widget.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() != QEvent.Type.KeyPress or watched.window() is not self._panel.native.window():
            return False
        prefix = _PREFIXES.get(event.modifiers())
        return prefix is not None and self._press(prefix + QKeySequence(event.key()).toString())


class AnnotateWidget(Panel):
    """Make ground truth from outlines, strokes and proposals, or correct discovered objects."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.truth, self.objects = TruthPage(self), ObjectsPage(self)
        self._pages: list[TruthPage | ObjectsPage] = [self.truth, self.objects]
        self.tabs = QTabBar()
        self.tabs.setDrawBase(False)
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.tabs.addTab("Ground truth")
        self.tabs.addTab("Correct objects")
        self.tabs.currentChanged.connect(self._turn_page)
        self.add(self.tabs, self.truth, self.objects)
        self.native.layout().insertWidget(1, self.truth.review)  # below what scrolls, so that Save is always in view
        self._list_keys = _ListKeys(self, self._press)
        self._turn_page()
        keys = {*self.truth.toolbox.buttons, *self.objects.toolbox.buttons}
        self._hidden_keys = {key: self._bind(key, partial(self._on_key, key)) for key in keys}
        self.on_canvas_drag(self._on_drag)
        self.scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for button in self.native.findChildren(QAbstractButton):  # one with the focus would keep the arrow keys
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)

    @property
    def toolbox(self) -> Toolbox:
        """The tools of the page in view."""
        return self._pages[self.tabs.currentIndex()].toolbox

    def _bind(self, key: str, action: Callable[[Any], None] | None) -> Any:
        """Bind or, with None, unbind a key of the viewer, and return what it did before."""
        return bind_key(self.viewer.keymap, key, action, overwrite=True)

    def _turn_page(self) -> None:
        for index, page in enumerate(self._pages):
            page.toolbox.choose(None)
            page.setVisible(index == self.tabs.currentIndex())
        self.truth.show_review()
        self.message.say("")

    def _press(self, key: str) -> bool:
        """Press a key, if it is ours just now."""
        if ours := not self.is_closed and self.in_view and key in self.toolbox.buttons:
            self.toolbox.press(key)
        return ours

    def _on_key(self, key: str, viewer: ViewerModel) -> None:
        if not self._press(key) and self._hidden_keys[key]:
            self._hidden_keys[key](viewer)

    def _on_drag(self, _: ViewerModel, event: Any) -> Any:
        if self.in_view:
            yield from self.toolbox.drag(event)
        else:
            self.toolbox.choose(None)

    def on_close(self) -> None:
        """Give the mouse and the keys back. The layers keep their undo history and their crash protection."""
        if not self.is_closed:
            self.toolbox.choose(None)
            for key, action in self._hidden_keys.items():
                self._bind(key, action)
            self.truth.watch(None)
        super().on_close()
