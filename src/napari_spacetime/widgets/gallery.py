"""The objects of a discovery as thumbnails."""

from collections.abc import Callable
from typing import Any

import numpy as np
from qtpy.QtCore import QAbstractListModel, QModelIndex, QSize, Qt, Signal
from qtpy.QtGui import QColor, QImage, QPainter, QPixmap
from qtpy.QtWidgets import QListView

_SIDE = 56
_STRIPE = 4
_Role = Qt.ItemDataRole


def _thumbnail(cutout: np.ndarray, colour: Any) -> QPixmap:
    """The object on mid-grey, which shows both dark and light ones, above a stripe of its label's colour."""
    cutout = np.ascontiguousarray(cutout)
    height, width = cutout.shape[:2]
    image = QImage(cutout.tobytes(), width, height, 4 * width, QImage.Format.Format_RGBA8888).copy()
    image = image.scaled(
        _SIDE, _SIDE - _STRIPE, Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
    )
    tile = QPixmap(_SIDE, _SIDE)
    tile.fill(QColor("#70757c"))
    painter = QPainter(tile)
    painter.drawImage((_SIDE - image.width()) // 2, (_SIDE - _STRIPE - image.height()) // 2, image)
    painter.fillRect(0, _SIDE - _STRIPE, _SIDE, _STRIPE, QColor.fromRgbF(*map(float, colour[:3])))
    painter.end()
    return tile


class _Model(QAbstractListModel):
    """Draws a thumbnail when it first comes into view."""

    def __init__(self, parent: QListView, found: Any, colour: Callable[[int], Any]) -> None:
        super().__init__(parent)
        self.found, self.colour = found, colour
        self.tiles: dict[int, QPixmap] = {}

    def rowCount(self, parent: Any = None) -> int:
        return len(self.found.objects)

    def data(self, index: QModelIndex, role: int = _Role.DisplayRole) -> Any:
        label = index.row() + 1
        if role == _Role.DecorationRole:
            if label not in self.tiles:
                self.tiles[label] = _thumbnail(self.found.cutout(label), self.colour(label))
            return self.tiles[label]
        if role == _Role.ToolTipRole:
            row = self.found.objects.iloc[index.row()]
            return f"Object {label}: frames {row.first_frame} to {row.last_frame}, at rest for {row.seconds:.3g} s"
        return str(label) if role == _Role.DisplayRole else None


class Gallery(QListView):
    """One scrolling row of objects."""

    picked = Signal(int)
    """The label of the object that was clicked."""

    def __init__(self) -> None:
        super().__init__()
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setWrapping(False)
        self.setUniformItemSizes(True)
        self.setGridSize(QSize(_SIDE + 8, _SIDE + self.fontMetrics().height() + 8))
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFixedHeight(self.gridSize().height() + 16)
        for signal in (self.clicked, self.activated):
            signal.connect(self._pick)

    def show_objects(self, found: Any, colour: Callable[[int], Any]) -> None:
        """Show a discovery's objects; `colour(label)` is RGBA from 0 to 1."""
        old = self.model()
        self.setModel(_Model(self, found, colour))
        if old is not None:
            old.deleteLater()
        self.setVisible(len(found.objects) > 0)

    def select(self, label: int) -> None:
        """Highlight an object without `picked`."""
        self.setCurrentIndex(self.model().index(label - 1, 0))

    def _pick(self, index: QModelIndex) -> None:
        self.picked.emit(index.row() + 1)
