"""Arranging magicgui and Qt widgets alike."""

import html
from typing import Any

from qtpy.QtWidgets import QFormLayout, QHBoxLayout, QVBoxLayout, QWidget
from superqt import QCollapsible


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


def fold(title: str, *widgets: Any, expanded: bool = False) -> QCollapsible:
    """A section that is folded away under its title."""
    section = QCollapsible(title)
    section.layout().setContentsMargins(0, 0, 0, 0)
    section.layout().setSpacing(0)
    section.content().layout().setContentsMargins(4, 4, 0, 4)
    for widget in widgets:
        section.addWidget(native(widget))
    # The section caps its content at the height that it had on opening, which would squeeze rows that appear later.
    section.toggled.connect(lambda shown: shown and section.content().setMaximumHeight(2**24 - 1))
    section.setDuration(0)
    if expanded:
        section.expand(animate=False)
    return section
