"""The dock: one page for ground truth, and one for correcting a discovery."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.components import ViewerModel
from napari.utils.key_bindings import bind_key
from qtpy.QtWidgets import QTabBar

from napari_spacetime.widgets.annotate.objects_page import ObjectsPage
from napari_spacetime.widgets.annotate.toolbox import Toolbox
from napari_spacetime.widgets.annotate.truth_page import TruthPage
from napari_spacetime.widgets.common import Panel


class AnnotateWidget(Panel):
    """Make ground truth from outlines, strokes and proposals, or correct discovered objects."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.truth, self.objects = TruthPage(self), ObjectsPage(self)
        self._pages: list[TruthPage | ObjectsPage] = [self.truth, self.objects]
        self.tabs = QTabBar()
        self.tabs.setDrawBase(False)
        self.tabs.addTab("Ground truth")
        self.tabs.addTab("Correct objects")
        self.tabs.currentChanged.connect(self._turn_page)
        self.add(self.tabs, self.truth, self.objects)
        self._turn_page()
        keys = {*self.truth.toolbox.buttons, *self.objects.toolbox.buttons}
        self._hidden_keys = {key: self._bind(key, partial(self._on_key, key)) for key in keys}
        self.viewer.mouse_drag_callbacks.append(self._on_drag)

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
        self.message.say("")

    def _in_view(self) -> bool:
        return not self.native.visibleRegion().isEmpty()

    def _on_key(self, key: str, viewer: ViewerModel) -> None:
        if self._in_view() and key in self.toolbox.buttons:
            self.toolbox.press(key)
        elif self._hidden_keys[key]:
            self._hidden_keys[key](viewer)

    def _on_drag(self, _: ViewerModel, event: Any) -> Any:
        if self._in_view():
            yield from self.toolbox.drag(event)
        else:
            self.toolbox.choose(None)

    def on_close(self) -> None:
        """Give the mouse and the keys back. The layers keep their undo history and their crash protection."""
        if not self.is_closed:
            self.toolbox.choose(None)
            self.viewer.mouse_drag_callbacks.remove(self._on_drag)
            for key, action in self._hidden_keys.items():
                self._bind(key, action)
            self.truth.watch(None)
        super().on_close()
