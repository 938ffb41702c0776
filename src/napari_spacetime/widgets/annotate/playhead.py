"""Showing Follow's masks as they come."""

from collections.abc import Callable
from typing import Any

from napari.layers import Layer
from qtpy.QtCore import QObject, QTimer

from napari_spacetime.actions.navigation import current_frame, go_to_frame
from napari_spacetime.widgets.common import Panel

_REDRAW_MS = 200
"""Each drawing takes the interpreter from the job, so it is no more often than this."""


class Playhead(QObject):
    """While a job runs, calls `redraw` and keeps the time slider at its latest frame, until the user takes it over."""

    def __init__(self, panel: Panel, redraw: Callable[[], Any]) -> None:
        super().__init__(panel.native)
        self._panel, self._redraw = panel, redraw
        self._layer: Layer | None = None
        self._home = self._shown = self._latest = 0
        self._timer = QTimer(self)
        self._timer.setInterval(_REDRAW_MS)
        self._timer.timeout.connect(self._show)
        panel.runner.busy_changed.connect(self._stop)

    def start(self, layer: Layer) -> None:
        """The job on `layer` has begun."""
        self._layer = layer
        self._home = self._shown = self._latest = current_frame(self._panel.viewer, layer)
        self._timer.start()

    def reach(self, frame: int) -> None:
        """The job has filled `frame`. Any thread may call this."""
        self._latest = frame

    def go_home(self) -> None:
        """Go back to the frame at which the job began. After Cancel, the slider stays at what made the user stop it."""
        self._move(self._home)

    def _move(self, frame: int) -> None:
        viewer, layer = self._panel.viewer, self._layer
        if layer is not None and layer in viewer.layers and current_frame(viewer, layer) == self._shown:
            go_to_frame(viewer, layer, frame)
            self._shown = frame
        else:
            self._layer = None

    def _show(self) -> None:
        self._move(self._latest)
        self._redraw()

    def _stop(self, busy: bool) -> None:
        if not busy:
            self._timer.stop()
            self._layer = None
