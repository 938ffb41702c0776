"""All the frames at a glance."""

from typing import Any

import numpy as np
from qtpy.QtCore import QRectF, Signal
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QWidget

from napari_spacetime.widgets.common import tipped

_CHECKED = "#2eae5b"
DOUBTFUL = 0.7
"""The confidence under which a frame deserves a look."""
_DOUBTS = ((DOUBTFUL, "#ffb000"), (0.5, "#ff3b30"))
"""The colour of frames with less confidence than each of these."""


class FrameStrip(QWidget):
    """Above, the frames that hold a label; below, the checked ones, and the doubtful. A click goes to a frame."""

    picked = Signal(int)

    def __init__(self, tip: str) -> None:
        super().__init__()
        self.setFixedHeight(26)
        tipped(self, tip)
        self.frame = 0
        self.show_frames(np.zeros(1, bool), QColor())

    def show_frames(
        self,
        held: np.ndarray,
        colour: QColor,
        drawn: Any = (),
        checked: Any = (),
        confidence: Any = None,
        least: Any = (),
    ) -> None:
        """Each array has a value for each frame.

        A frame's bar is as tall as the `confidence` in it, unless that is NaN. `least` is that of its least sure label.
        """
        self._length = len(held)
        sure = np.full(len(held), np.nan) if confidence is None else confidence
        heights = np.where(np.isnan(sure), 8, np.rint(14 * sure)) * held
        self._rows = [(heights == height, colour, 19 - height, height) for height in range(1, 15)]
        self._rows += [(drawn, colour, 0, 19), (checked, QColor(_CHECKED), 21, 5)]
        self._rows += [(np.less(least, limit), QColor(shade), 21, 5) for limit, shade in _DOUBTS]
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
