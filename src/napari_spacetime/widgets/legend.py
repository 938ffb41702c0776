"""The key to the colours of channels and kinds."""

from collections.abc import Iterable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel

from napari_spacetime.actions.colours import colour_of


def legend(names: Iterable[str]) -> QLabel:
    """A swatch before each of our own names, which hold no markup."""
    entries = (f'<span style="background: {colour_of(name)}">&nbsp;&nbsp;&nbsp;</span>&nbsp;{name}' for name in names)
    label = QLabel("&nbsp; ".join(entries))
    label.setTextFormat(Qt.TextFormat.RichText)
    label.setWordWrap(True)
    return label
