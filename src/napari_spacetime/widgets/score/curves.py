"""Tuning curves, as a plot and a table in which a point can be picked."""

from typing import Any

import numpy as np
import pandas as pd
from napari.components import ViewerModel
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QVBoxLayout, QWidget

from napari_spacetime.evaluation.tuning import draw_curves
from napari_spacetime.widgets.common import Plot, Table, TextLabel

_REACH = 14
"""How near to a point a click must be, in screen pixels."""
_HEADERS = {"granularity": "Granularity", "range_bandwidth": "Bandwidth", "merge_threshold": "Merging"}


class Curves(QWidget):
    """Hidden while it has no points."""

    picked = Signal(object)
    """The index of a row of `points`."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.points = pd.DataFrame()
        self.adopted: int | None = None
        self.plot, self.table = Plot(viewer, 200), Table(130)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (TextLabel("Click a point or a row to adopt its settings."), self.plot, self.table):
            layout.addWidget(widget)
        self.plot.clicked.connect(self._pick_nearest)
        self.table.picked.connect(self.picked)
        self.hide()

    def show_points(self, points: pd.DataFrame | None) -> None:
        """Show the rows of `granularity_curve` or `bandwidth_curves`, or nothing."""
        self.points, self.adopted = pd.DataFrame() if points is None else points, None
        self.setVisible(points is not None)
        if points is not None:
            settings = pd.DataFrame(list(points.settings)).filter(_HEADERS).rename(columns=_HEADERS)
            self.table.show_frame(settings.assign(F=points.f, Rand=points.ari, Regions=points.regions).round(3))
            self.plot.draw(self._paint)

    def mark(self, index: int) -> None:
        """Ring the point that was adopted."""
        self.adopted = index
        self.table.select(index)
        self.plot.draw(self._paint)

    def _paint(self, axes: Any) -> None:
        if self.points.empty:
            return
        draw_curves(axes, self.points)
        if self.adopted is not None:
            point = self.points.loc[self.adopted]
            ring = {"markersize": 11, "fillstyle": "none", "color": self.plot.colour(), "clip_on": False}
            axes.plot(point.recall, point.precision, "o", **ring)

    def _pick_nearest(self, recall: float, precision: float) -> None:
        to_screen = self.plot.axes.transData.transform
        distances = np.hypot(*(to_screen(self.points[["recall", "precision"]]) - to_screen((recall, precision))).T)
        if distances.min() <= _REACH * self.plot.canvas.device_pixel_ratio:
            # Of several settings that give the same point, the middle one is the safest on other clips.
            alike = self.points.index[distances == distances.min()]
            self.picked.emit(int(alike[len(alike) // 2]))
