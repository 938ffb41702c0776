"""Keeping the user's work in a window: Ctrl+S, a question before it closes, and the offer of what was left unsaved."""

import weakref
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtGui import QKeySequence
from qtpy.QtWidgets import QComboBox, QWidget

from napari_spacetime.actions import recovery
from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.recovery_folders import LeftCorrections, left_corrections
from napari_spacetime.actions.saving import FOLDER, is_unsaved
from napari_spacetime.widgets.common import dialogs
from napari_spacetime.widgets.common.base_panel import BasePanel
from napari_spacetime.widgets.common.layout import Column, row
from napari_spacetime.widgets.common.message import TextLabel
from napari_spacetime.widgets.common.saving import save_dialog

_POLL_MS = 100


class Keeper(QObject):
    """Watches one napari window, for as long as that lives. It needs no widget to be open."""

    def __init__(self, viewer: Any, window: QWidget) -> None:
        super().__init__(window)
        self._viewer, self._window = weakref.ref(viewer), window
        self.panels: weakref.WeakValueDictionary[int, BasePanel] = weakref.WeakValueDictionary()
        self._spare: BasePanel | None = None
        window.installEventFilter(self)
        menu = viewer.window.file_menu
        for watched in (menu, *menu.actions()):  # napari rebuilds the menu when plugins come and go
            watched.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        """Take Ctrl+S from napari while a layer of ours is selected, and hold the window open for unsaved work."""
        kind = event.type()
        if kind == QEvent.Type.ActionAdded:
            event.action().installEventFilter(self)
        if kind not in (QEvent.Type.Shortcut, QEvent.Type.Close) or (viewer := self._viewer()) is None:
            return False
        if kind == QEvent.Type.Shortcut:
            # All of napari's windows share their menus' actions.
            wanted = event.key() == QKeySequence(QKeySequence.StandardKey.Save) and self._window.isActiveWindow()
            layer = next(filter(_is_ours, viewer.layers.selection), None) if wanted else None
            if layer is not None:
                self._save(layer)
            return layer is not None
        if watched is not self._window or self._may_close(viewer):
            return False
        event.ignore()
        return True

    def _panel(self) -> BasePanel:
        """A busy widget, which will say to wait; or one in view; or a hidden one that reports in napari's corner."""
        panels = [panel for panel in self.panels.values() if not panel.is_closed and panel is not self._spare]
        for panel in sorted(panels, key=lambda panel: not panel.runner.busy):
            if panel.runner.busy or panel.in_view:
                return panel
        if self._spare is None:
            spare = self._spare = BasePanel(self._viewer())
            spare.native.setParent(self._window)
            spare.native.hide()
            spare.runner.busy_changed.connect(spare.report_aloud)
        return self._spare

    def _save(self, layer: Layer, then: Any = None) -> None:
        panel = self._panel()
        panel.guarded(partial(save_dialog, panel, layer, ask=False, then=then))
        if panel is self._spare and not panel.runner.busy and panel.message.is_warning:
            panel.report_aloud()

    def _may_close(self, viewer: ViewerModel) -> bool:
        unsaved = [layer for layer in viewer.layers if is_unsaved(layer)]
        if not unsaved:
            return True
        text = f"“{unsaved[-1].name}” has changes that are not saved."
        answer = dialogs.ask(self._window, "Unsaved work", text, "Save", "Close without saving")
        if answer == "Save":
            self._save(unsaved[-1], self._close_soon)
        return answer == "Close without saving"

    def _close_soon(self) -> None:
        """After the save's own widget has finished with it. Any other clip's work is then asked about."""
        QTimer.singleShot(0, self._window.close)


def _is_ours(layer: Layer) -> bool:
    tag = tag_of(layer)
    return FOLDER in layer.metadata or bool(tag and tag.kind)


def keep_watch(viewer: Any) -> Keeper | None:
    """The keeper of a viewer's window, made on the first call. None for a viewer that has no window."""
    if not hasattr(viewer, "window"):
        return None
    window = viewer.window.main_menu.parentWidget()
    return window.findChild(Keeper) or Keeper(viewer, window)


class RecoveryOffer(Column):
    """Offers the work that was left unsaved, newest first. It is hidden while there is none."""

    def __init__(self, panel: BasePanel) -> None:
        super().__init__()
        self._panel = panel
        self.kinds: dict[str, tuple[Callable[[], list[Any]], Callable[[Any], None]]] = {}
        """For each kind of work, what lists it and what recovers one. Each has a `name`, `modified` and `discard`."""
        self.kinds["Corrections to"] = left_corrections, self._recover_corrections
        self._left: list[tuple[str, Any]] = []
        self._written: Any = None
        self.choice = QComboBox()
        self.choice.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.recover = panel.button("Recover", self._recover, "Carry on with this work.")
        self.discard = panel.button("Discard", self._discard, "Delete this work for good.")
        self.add(TextLabel("This was left unsaved:"), self.choice, row(self.recover, self.discard))
        self.hide()
        panel.listen(self._look_soon, panel.viewer.layers.events.removed)
        self._look_soon()

    def _look_soon(self) -> None:
        self._written = None
        self._panel.soon(self._look)

    def _look(self) -> None:
        self._written = self._written or recovery.when_written()
        if not self._written.done():
            self._panel.soon(self._look, _POLL_MS)
            return
        found = [(kind, left) for kind, (find, _) in self.kinds.items() for left in find()]
        self._left = sorted(found, key=lambda entry: entry[1].modified, reverse=True)
        self.choice.clear()
        self.choice.addItems([f"{kind} {left.name}, {left.modified:%d %b %H:%M}" for kind, left in self._left])
        self.setVisible(bool(found))

    def _recover(self) -> None:
        kind, left = self._left[self.choice.currentIndex()]
        self.kinds[kind][1](left)
        self._look_soon()

    def _recover_corrections(self, left: LeftCorrections) -> None:
        from napari_spacetime.actions.restoring import read_corrections, recover_corrections

        def show(found: Any) -> Iterator[None]:
            yield from recover_corrections(self._panel.viewer, left, found)
            self._panel.message.say("Recovered. The corrections are still unsaved.")
            self._look_soon()

        self._panel.runner.start(partial(read_corrections, left), show, "Recovering")

    def _discard(self) -> None:
        kind, left = self._left[self.choice.currentIndex()]
        answer = dialogs.ask(self, "Discard", "Delete this unsaved work for good?", "Delete")
        if answer and left in self.kinds[kind][0]():  # another window may have recovered it meanwhile
            left.discard()
        self._look_soon()


class Panel(BasePanel):
    """What every dock widget starts from: a frame that offers to recover work, and shows a save by Ctrl+S."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.offer = RecoveryOffer(self)
        self.add(self.offer)
        if keeper := keep_watch(self.viewer):
            keeper.panels[id(self)] = self
