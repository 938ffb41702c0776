"""All the frames at a glance."""

from typing import Any

import numpy as np
from qtpy.QtCore import QRectF, Signal
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_spacetime.widgets.common import tooltip

_CHECKED = "#2eae5b"


class FrameStrip(QWidget):
    """Above, the frames that hold a label; below, the checked ones. A click goes to a frame."""

    picked = Signal(int)

    def __init__(self, tip: str) -> None:
        super().__init__()
        self.setFixedHeight(22)
        self.setToolTip(tooltip(tip))
        self.frame = 0
        self.show_frames(np.zeros(1, bool), QColor())

    def show_frames(self, held: np.ndarray, colour: QColor, drawn: Any = (), checked: Any = ()) -> None:
        """Each array has a bool for each frame."""
        self._length = len(held)
        self._rows = [(held, colour, 5, 6), (drawn, colour, 1, 14), (checked, QColor(_CHECKED), 17, 5)]
        self.update()

    def show_cursor(self, frame: int) -> None:
        """Mark the current frame."""
        self.frame = frame
        self.update()

    def paintEvent(self, event: Any) -> None:
        """Runs of frames are at least a pixel wide, so that one frame shows in a long clip."""
        painter, step = QPainter(self), self.width() / self._length
        painter.fillRect(self.rect(), QColor(128, 128, 128, 50))
        for marks, colour, top, height in self._rows:
            for start, stop in np.flatnonzero(np.diff(np.r_[0, marks, 0])).reshape(-1, 2).tolist():
                painter.fillRect(QRectF(start * step, top, max((stop - start) * step, 1), height), colour)
        painter.fillRect(QRectF((self.frame + 0.5) * step - 1, 0, 2, self.height()), self.palette().windowText())

    def mousePressEvent(self, event: Any) -> None:
        """Go to the frame under the pointer."""
        self.picked.emit(int(np.clip(event.position().x() / self.width() * self._length, 0, self._length - 1)))

    mouseMoveEvent = mousePressEvent
