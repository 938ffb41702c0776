"""Arranging magicgui and Qt widgets alike."""

import html
from typing import Any, TypeVar

from qtpy.QtWidgets import QFormLayout, QHBoxLayout, QPushButton, QVBoxLayout, QWidget

T = TypeVar("T")


def native(widget: Any) -> QWidget:
    """The Qt widget of a magicgui one; a Qt widget itself."""
    return widget if isinstance(widget, QWidget) else widget.native


def tooltip(text: str) -> str:
    """`text` as a tooltip that wraps, and in which markup stays text."""
    return f"<qt>{html.escape(text)}</qt>" if text else ""


def tipped(widget: T, text: str) -> T:
    """The widget, with `text` as its tooltip."""
    native(widget).setToolTip(tooltip(text))
    return widget


class Column(QWidget):
    """Widgets one below the other, or as another `layout` places them."""

    def __init__(self, *widgets: Any, layout: Any = QVBoxLayout) -> None:
        super().__init__()
        layout(self).setContentsMargins(0, 0, 0, 0)
        self.layout().setSpacing(4)
        self.add(*widgets)

    def add(self, *widgets: Any) -> None:
        """Append widgets."""
        for widget in widgets:
            self.layout().addWidget(native(widget))


def row(*widgets: Any) -> Column:
    """Widgets side by side."""
    return Column(*widgets, layout=QHBoxLayout)


class Form(Column):
    """Widgets one below the other, each with its label to the left."""

    def __init__(self, rows: dict[str, Any]) -> None:
        super().__init__(layout=QFormLayout)
        self.layout().setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.insert(-1, rows)

    def insert(self, at: int, rows: dict[str, Any]) -> None:
        """Put rows before the one that is `at` a place or, with -1, at the end."""
        for i, (label, widget) in enumerate(rows.items()):
            self.layout().insertRow(at if at < 0 else at + i, label, native(widget))
            self.layout().labelForField(native(widget)).setToolTip(native(widget).toolTip())


def show_row(widget: Any, shown: bool) -> None:
    """Show or hide a field of a `Form`, with its label."""
    field = native(widget)
    field.setVisible(shown)
    field.parent().layout().labelForField(field).setVisible(shown)


def align_labels(*forms: QWidget) -> None:
    """Give the labels of several forms one width, so that their fields line up."""
    layouts, role = [form.layout() for form in forms], QFormLayout.ItemRole.LabelRole
    labels = [item.widget() for layout in layouts for i in range(layout.rowCount()) if (item := layout.itemAt(i, role))]
    width = max(label.sizeHint().width() for label in labels)
    for label in labels:
        label.setMinimumWidth(width)


class Fold(Column):
    """A section that is folded away under its title. superqt's caps the height of its content, which clips text."""

    def __init__(self, title: str, *widgets: Any, expanded: bool = False) -> None:
        super().__init__()
        self._title, self._content = title, Column(*widgets)
        self._content.layout().setContentsMargins(10, 2, 0, 4)
        self.toggle = QPushButton()
        self.toggle.setCheckable(True)
        self.toggle.setStyleSheet("text-align: left; background: transparent; padding: 2px 0")
        self.toggle.toggled.connect(self.expand)
        self.layout().setSpacing(0)
        self.add(self.toggle, self._content)
        self.expand(expanded)

    def expand(self, shown: bool = True) -> None:
        """Open the section, or close it."""
        self.toggle.setChecked(shown)
        self.toggle.setText(f"{'▾' if shown else '▸'} {self._title}")
        self._content.setVisible(shown)
