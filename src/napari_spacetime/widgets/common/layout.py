"""Arranging magicgui and Qt widgets alike."""

import html
from typing import Any

from qtpy.QtWidgets import QFormLayout, QHBoxLayout, QPushButton, QVBoxLayout, QWidget


def native(widget: Any) -> QWidget:
    """The Qt widget of a magicgui one; a Qt widget itself."""
    return widget if isinstance(widget, QWidget) else widget.native


def tooltip(text: str) -> str:
    """`text` as a tooltip that wraps, and in which markup stays text."""
    return f"<qt>{html.escape(text)}</qt>" if text else ""


def _holder(layout: Any, widgets: tuple[Any, ...] = ()) -> QWidget:
    holder = QWidget()
    holder.setLayout(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(native(widget))
    return holder


def row(*widgets: Any) -> QWidget:
    """Widgets side by side."""
    return _holder(QHBoxLayout(), widgets)


def column(*widgets: Any) -> QWidget:
    """Widgets one below the other."""
    return _holder(QVBoxLayout(), widgets)


def labelled(rows: dict[str, Any]) -> QWidget:
    """Widgets one below the other, each with its label to the left."""
    layout = QFormLayout()
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    holder = _holder(layout)
    for label, widget in rows.items():
        layout.addRow(label, native(widget))
        layout.labelForField(native(widget)).setToolTip(native(widget).toolTip())
    return holder


def align_labels(*forms: QWidget) -> None:
    """Give the labels of several forms one width, so that their fields line up."""
    items = (
        form.layout().itemAt(i, QFormLayout.ItemRole.LabelRole)
        for form in forms
        for i in range(form.layout().rowCount())
    )
    labels = [item.widget() for item in items if item is not None]
    width = max(label.sizeHint().width() for label in labels)
    for label in labels:
        label.setMinimumWidth(width)


class Fold(QWidget):
    """A section that is folded away under its title. superqt's caps the height of its content, which clips text."""

    def __init__(self, title: str, *widgets: Any, expanded: bool = False) -> None:
        super().__init__()
        self._title, self._content = title, column(*widgets)
        self._content.layout().setContentsMargins(10, 2, 0, 4)
        self.toggle = QPushButton()
        self.toggle.setCheckable(True)
        self.toggle.setStyleSheet("text-align: left; background: transparent; padding: 2px 0")
        self.toggled = self.toggle.toggled
        self.toggled.connect(self.expand)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.toggle)
        layout.addWidget(self._content)
        self.expand(expanded)

    def expand(self, shown: bool = True) -> None:
        """Open the section, or close it."""
        self.toggle.setChecked(shown)
        self.toggle.setText(f"{'▾' if shown else '▸'} {self._title}")
        self._content.setVisible(shown)


def fold(title: str, *widgets: Any, expanded: bool = False) -> Fold:
    """Widgets that are folded away under a title."""
    return Fold(title, *widgets, expanded=expanded)
