"""Labels: those in which a user's text stays text, and the key to some colours."""

import logging
from collections.abc import Mapping

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QLabel, QSizePolicy

from napari_spacetime.errors import SpacetimeError

logger = logging.getLogger("napari_spacetime")


class TextLabel(QLabel):
    """Wrapped plain text that takes no room while it is empty, and never widens the dock."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.setText(text)

    def setText(self, text: str | None) -> None:
        """Show `text`, or hide."""
        super().setText(text)
        if not text or self.parent() is not None:  # showing a widget without a parent would open a window
            self.setVisible(bool(text))


class MessageLine(TextLabel):
    """The outcome of the last thing that the user did."""

    is_warning = False

    def say(self, text: str) -> None:
        """Report, or with "" clear the line."""
        self._show(text, False)

    def warn(self, text: str) -> None:
        """Report what needs attention."""
        self._show(text, True)

    def fail(self, error: BaseException) -> None:
        """Report an exception in one sentence. The traceback of an unforeseen one goes to the log."""
        if isinstance(error, SpacetimeError):
            self.warn(str(error))
        elif isinstance(error, MemoryError):
            self.warn("There is not enough memory; try a part of the clip, or close other layers.")
        elif isinstance(error, OSError) and error.strerror:
            self.warn(f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}.")
        else:
            logger.error("Unforeseen failure", exc_info=error)
            self.warn(f"That failed unexpectedly ({type(error).__name__}: {error}).")

    def _show(self, text: str, is_warning: bool) -> None:
        if is_warning != self.is_warning:
            # A translucent amber reads on both themes.
            self.setStyleSheet("background: rgba(240, 160, 0, 70); padding: 4px; border-radius: 3px" * is_warning)
        self.is_warning = is_warning
        self.setText(text)


def legend(colours: Mapping[str, str]) -> QLabel:
    """A swatch before each of our own names, which hold no markup."""
    swatch = '<span style="background: {1}">&nbsp;&nbsp;&nbsp;</span>&nbsp;{0}'
    label = QLabel("&nbsp; ".join(swatch.format(*entry) for entry in colours.items()))
    label.setTextFormat(Qt.TextFormat.RichText)
    label.setWordWrap(True)
    return label
