"""A matplotlib plot in napari's colours."""

from collections.abc import Callable
from typing import Any

from napari.components import ViewerModel
from napari.utils.theme import get_theme
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import QFrame, QVBoxLayout, QWidget

from napari_spacetime.actions.source import unwrap
from napari_spacetime.widgets.common.listening import listen

_FONT_SIZE = 8
_PAUSE_MS = 15
"""Making a plot and drawing it each take up to a tenth of a second, so the window gets a turn between them."""


def load_matplotlib() -> None:
    """Import what the first plot needs. It takes long enough to be felt, so widgets do it on a thread."""
    import matplotlib.backends.backend_agg
    import matplotlib.figure  # noqa: F401


class Plot(QWidget):
    """One pair of axes that is drawn again when the theme changes. Text in it is never read as TeX."""

    clicked = Signal(float, float)
    """(x, y) in data coordinates."""
    dragged = Signal(float, float)

    def __init__(self, viewer: ViewerModel, height: int = 140) -> None:
        super().__init__()
        self._viewer = unwrap(viewer)
        self.axes: Any = None
        self.canvas: Any = None
        self._paint: Callable[[Any], None] | None = None
        self._cursor_x: float | None = None
        self._cursor = QFrame(self)
        self._cursor.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self._cursor.hide()
        self._drawing = QTimer(self)
        self._drawing.setSingleShot(True)
        self._drawing.setInterval(_PAUSE_MS)
        QVBoxLayout(self).setContentsMargins(0, 0, 0, 0)
        self.setFixedHeight(height)
        self.hide()
        listen(self, self._viewer.events.theme, self._redraw)

    def colour(self, name: str = "text") -> str:
        """A colour of napari's current theme, such as "text", "secondary" or "current"."""
        return str(getattr(get_theme(self._viewer.theme), name).as_hex(format="long"))

    def draw(self, paint: Callable[[Any], None] | None) -> None:
        """Show what `paint(axes)` draws on cleared axes; None hides the plot."""
        self._paint = paint
        self.setVisible(paint is not None)
        self._redraw()

    def set_cursor(self, x: float | None) -> None:
        """Mark `x` with a vertical line. Moving it costs no drawing, so it keeps up with playback."""
        self._cursor_x = x
        self._place_cursor()

    def _redraw(self) -> None:
        if self._paint is None:
            return
        import matplotlib

        if self.canvas is None:
            self._make_canvas()
        text, background = self.colour(), self.colour("background")
        style: Any = {"font.size": _FONT_SIZE, "text.parse_math": False, "legend.frameon": False}
        style |= dict.fromkeys(("text.color", "axes.labelcolor", "axes.titlecolor"), text)
        style |= {"axes.edgecolor": self.colour("secondary"), "axes.facecolor": background, "axes.titlesize": "medium"}
        style |= {"axes.spines.top": False, "axes.spines.right": False}
        with matplotlib.rc_context(style):
            self.canvas.figure.clear()
            self.canvas.figure.set_facecolor(background)
            self.axes = self.canvas.figure.add_subplot()
            self.axes.tick_params(colors=text, labelsize=_FONT_SIZE, length=2, pad=2)
            self._paint(self.axes)
        self._cursor.setStyleSheet(f"background: {text}")
        self._drawing.start()

    def _make_canvas(self) -> None:
        from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
        from matplotlib.figure import Figure

        self.canvas = FigureCanvasQTAgg(Figure(layout="constrained"))
        self.canvas.wheelEvent = lambda event: event.ignore()  # the wheel scrolls the dock
        self.canvas.mpl_connect("button_press_event", self._on_mouse)
        self.canvas.mpl_connect("motion_notify_event", self._on_mouse)
        self.canvas.mpl_connect("draw_event", self._place_cursor)
        self._drawing.timeout.connect(self.canvas.draw_idle)
        self.layout().addWidget(self.canvas)

    def _on_mouse(self, event: Any) -> None:
        if event.inaxes is not None and event.button == 1:
            x, y = self.axes.transData.inverted().transform((event.x, event.y))
            (self.clicked if event.name == "button_press_event" else self.dragged).emit(float(x), float(y))

    def _place_cursor(self, _: Any = None) -> None:
        if self.axes is None or self._cursor_x is None:
            self._cursor.hide()
            return
        ratio, box = self.canvas.device_pixel_ratio, self.axes.bbox
        x = self.axes.transData.transform((self._cursor_x, 0))[0]
        self._cursor.setGeometry(int(x / ratio), int(self.height() - box.y1 / ratio), 1, int(box.height / ratio))
        self._cursor.setVisible(bool(box.x0 - 1 <= x <= box.x1 + 1))
        self._cursor.raise_()
