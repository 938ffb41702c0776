"""A DataFrame as a sortable table. Only the visible cells are formatted, so long tables cost nothing."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QSizePolicy, QTableView

from napari_spacetime.widgets.common.layout import tooltip

if TYPE_CHECKING:
    import pandas as pd

_Role, _Policy = Qt.ItemDataRole, QSizePolicy.Policy


def format_cell(value: Any) -> str:
    """Three significant digits, or all of a whole number's; nothing for a missing value.

    >>> format_cell(0.12345), format_cell(0.000278), format_cell(12345.6)
    ('0.123', '2.8e-4', '12346')
    """
    import pandas as pd

    if pd.isna(value):
        return ""
    if not pd.api.types.is_float(value):
        return str(value)
    if 0 < abs(value) < 0.01:  # cut off, its leading zeros would read as 0
        return f"{value:.1e}".replace("e-0", "e-")
    return f"{value:.3g}" if abs(value) < 1000 else f"{value:.0f}"


class _Model(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.frame: Any = None  # an empty DataFrame would import pandas while the widget opens
        self.size = (0, 0)
        self.colour: Callable[[Any], Any] | None = None

    def rowCount(self, parent: Any = None) -> int:
        return self.size[0]

    def columnCount(self, parent: Any = None) -> int:
        return self.size[1]

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        wanted = role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return str(self.frame.columns[section]) if wanted and section < self.size[1] else None

    def data(self, index: QModelIndex, role: int = _Role.DisplayRole) -> Any:
        if role in (_Role.DisplayRole, _Role.ToolTipRole):
            text = format_cell(self.frame.iat[index.row(), index.column()])
            return text if role == _Role.DisplayRole else tooltip(text)
        if role == _Role.DecorationRole and index.column() == 0 and self.colour:
            rgba = self.colour(self.frame.index[index.row()])
            return None if rgba is None else QColor.fromRgbF(*map(float, rgba[:3]))
        return None

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self.beginResetModel()
        self.size = (0, 0) if self.frame is None else self.frame.shape
        if 0 <= column < self.size[1]:
            ascending = order == Qt.SortOrder.AscendingOrder
            self.frame = self.frame.sort_values(self.frame.columns[column], ascending=ascending, kind="stable")
        self.endResetModel()


class Table(QTableView):
    """Rows are known by the DataFrame's index, however they are sorted."""

    picked = Signal(object)
    """The user chose a row, with the mouse or the arrow keys."""

    def __init__(self, height: int = 160, grows: bool = False) -> None:
        """A table that `grows` has at least this `height`, and takes any room that it is given."""
        super().__init__()
        self._model = _Model(self)
        self.setModel(self._model)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.horizontalHeader().setResizeContentsPrecision(12)
        self.horizontalHeader().setStretchLastSection(True)
        self.horizontalHeader().setStyleSheet("QHeaderView::section { padding: 1px 3px }")
        self.setSortingEnabled(True)
        # A layout gives no room to a widget whose size is ignored, whatever its height, unless it is to stretch.
        self.setSizePolicy(_Policy.Expanding, _Policy.Ignored if grows else _Policy.Fixed)
        (self.setMinimumHeight if grows else self.setFixedHeight)(height)
        self.clicked.connect(self._pick)

    @property
    def frame(self) -> "pd.DataFrame":
        """The rows, in the order shown."""
        return self._model.frame

    def show_frame(self, frame: "pd.DataFrame", colour: Callable[[Any], Any] | None = None) -> None:
        """Show `frame`, in the order that the user chose. `colour(index)` gives a row's swatch as RGBA from 0 to 1."""
        other_columns = self.frame is None or list(frame.columns) != list(self.frame.columns)
        self._model.frame, self._model.colour = frame, colour
        header = self.horizontalHeader()
        self._model.sort(header.sortIndicatorSection(), header.sortIndicatorOrder())
        if other_columns:
            self.resizeColumnsToContents()

    def select(self, index: Any) -> None:
        """Highlight the row with this `index` of the DataFrame, or none, without `picked`."""
        if self.frame is not None and index in self.frame.index:
            self.selectRow(self.frame.index.get_loc(index))
        else:
            self.clearSelection()

    def resizeEvent(self, event: Any) -> None:
        """The chosen row stays in view when a chart takes the table's room."""
        super().resizeEvent(event)
        for cell in self.selectionModel().selectedRows():
            self.scrollTo(cell)

    def keyPressEvent(self, event: Any) -> None:
        """Moving to another row picks it."""
        before = self.currentIndex().row()
        super().keyPressEvent(event)
        if self.currentIndex().row() != before:
            self._pick(self.currentIndex())

    def _pick(self, cell: QModelIndex) -> None:
        self.picked.emit(self.frame.index[cell.row()])
