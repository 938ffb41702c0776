"""Scores of a result against the truth, where its boundaries go wrong, and which settings do better."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from magicgui.widgets import ComboBox
from napari.components import ViewerModel
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QLabel

from napari_spacetime.actions.layers import result_of, tag_of
from napari_spacetime.actions.results import replace_result, results_changed
from napari_spacetime.actions.score import BOUNDARY_COLOURS, Comparison, is_scorable, show_boundaries
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.evaluation import RADIUS, Scores
from napari_spacetime.evaluation.scores import TITLES, format_score
from napari_spacetime.evaluation.tuning import draw_curves
from napari_spacetime.widgets.common import LayerChooser, NumberEdit, Panel, Plot, Table, TextLabel, legend
from napari_spacetime.widgets.common.layout import Column, Form, row, tipped

_SWEEPS = [("granularity", "granularity"), ("range bandwidth (paper)", "range_bandwidth")]
_HEADERS = {
    "name": "Truth",
    "match": "Match",
    "iou": "IoU",
    "merged_iou": "Merged",
    "mask_iou": "IoU",
    "arrival_error": "Arrives",
    "departure_error": "Leaves",
}
_TABLE_TIP = (
    "Each true label, and the result's that matches it best. “Merged” is the IoU that merging regions would reach. "
    "“Arrives” and “Leaves” are errors in frames, late being positive."
)
_REACH = 14
"""How near to a point a click must be, in screen pixels."""
_SETTINGS = {"granularity": "Granularity", "range_bandwidth": "Bandwidth", "merge_threshold": "Merging"}


def _summary(scores: Scores) -> str:
    """Rich text, of our own words and numbers only."""
    line = "<tr><td>{}</td><td align=right>&nbsp;&nbsp;<b>{}</b></td></tr>"
    rows = "".join(line.format(TITLES[name], format_score(value)) for name, value in scores.summary.items())
    return f"<table>{rows}</table>"


class Curves(Column):
    """Tuning curves, as a plot and a table in which a point can be picked. Hidden while it has no points."""

    picked = Signal(object)
    """The index of a row of `points`."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__()
        self.points = pd.DataFrame()
        self.adopted: int | None = None
        self.plot, self.table = Plot(viewer, 200), Table(130)
        self.add(TextLabel("Click a point or a row to adopt its settings."), self.plot, self.table)
        self.plot.clicked.connect(self._pick_nearest)
        self.table.picked.connect(self.picked)
        self.hide()

    def show_points(self, points: pd.DataFrame | None) -> None:
        """Show the rows of `granularity_curve` or `bandwidth_curves`, or nothing."""
        self.points, self.adopted = pd.DataFrame() if points is None else points, None
        self.setVisible(points is not None)
        if points is not None:
            settings = pd.DataFrame(list(points.settings)).filter(_SETTINGS).rename(columns=_SETTINGS)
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


class ScoreWidget(Panel):
    """Compares two Labels layers."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.scores: Scores | None = None
        self._tuned: Comparison | None = None
        self._shown: Any = None
        self._chosen_by_user: set[LayerChooser] = set()
        self.result = LayerChooser(self.viewer, is_scorable, "run Grouping or Discovery", "The labels to score.")
        tip = "The true labels. Only checked frames count or, if none is, those with a label."
        self.truth = LayerChooser(self.viewer, is_scorable, "annotate or open the truth", tip)
        self.radius = NumberEdit("The radius", f"{RADIUS:g}")
        tipped(self.radius, "How far a boundary may lie from a true one and still match it.")
        self.run_button = self.button("Score", self.score, "Compare the result with the truth.")
        self.summary, self.table = QLabel(), Table(130)
        tipped(self.table.horizontalHeader(), _TABLE_TIP)
        self.export_button = self.button("Export CSV…", self.export, "Save the scores and the table.")
        key = Form({"Boundaries": legend(BOUNDARY_COLOURS)})
        self.report = Column(self.summary, key, self.table, self.export_button)
        self.sweep = ComboBox(choices=_SWEEPS)
        tipped(self.sweep, "Granularity is quick. The paper's curves group the clip 16 times.")
        self.tune_button = self.button("Plot", self.tune, "Plot boundary precision and recall as this setting varies.")
        self.curves = Curves(self.viewer)
        self.tuning = Column(Form({"Tune": row(self.sweep, self.tune_button)}), self.curves)
        choices = Form({"Result": self.result, "Truth": self.truth, "Radius (px)": self.radius})
        self.add(choices, self.run_button, self.report, self.tuning)
        for chooser in (self.result, self.truth):
            chooser.changed.connect(self._forget)
            chooser.activated.connect(lambda _, chooser=chooser: self._chosen_by_user.add(chooser))
        self.radius.changed.connect(self._forget)
        self.table.picked.connect(self._select)
        self.curves.picked.connect(partial(self.guarded, self.adopt))
        self.listen(self._guess, self.viewer.layers.events.inserted)
        self.listen(self._notice_rerun, results_changed)
        self._guess()
        self._forget()

    def _guess(self) -> None:
        """Until the user says otherwise: the topmost result, against the topmost annotation or other labels."""
        layers = [layer for layer in reversed(self.viewer.layers) if is_scorable(layer)]
        annotations = [layer for layer in layers if getattr(result_of(layer), "kind", None) == "annotation"]
        truths = annotations + [layer for layer in layers if tag_of(layer) is None]
        results = [one for one in layers if (tag := tag_of(one)) and tag.role in ("regions", "objects")] + truths[1:]
        for chooser, likely in ((self.truth, truths), (self.result, results)):
            if likely and chooser not in self._chosen_by_user and not self.runner.busy:
                chooser.layer = likely[0]

    def _notice_rerun(self) -> None:
        """A rerun, a correction or the granularity slider puts another result in the same layer."""
        if result_of(self.result.layer) is not self._shown:
            self._forget()

    def _forget(self) -> None:
        """Scores of other layers must not stay under the names of these."""
        self.runner.cancel()
        self.scores = self._tuned = None
        self.report.hide()
        self.curves.show_points(None)
        self._shown = result_of(self.result.layer)
        self.tuning.setVisible(getattr(self._shown, "kind", None) == "grouping")
        for layer in self.viewer.layers:
            if isinstance(result_of(layer), Scores):
                layer.visible = False

    def _comparison(self) -> Comparison:
        if self.result.layer is None or self.truth.layer is None:
            raise SpacetimeError("Scoring needs two Labels layers: a result and the truth.")
        radius = RADIUS if self.radius.number is None else self.radius.number
        return Comparison.of_layers(self.viewer, self.result.layer, self.truth.layer, radius)

    def score(self) -> None:
        """Score the chosen layers."""
        comparison = self._comparison()
        self.runner.start(comparison.score, partial(self._show, comparison), "Scoring")

    def _show(self, comparison: Comparison, scores: Scores) -> Iterator[Any]:
        self.scores, active = scores, self.viewer.layers.selection.active
        self.summary.setText(_summary(scores))
        rows = scores.main_table.set_index("label", drop=False)
        rows["name"] = [f"{label} {name}" for label, name in zip(rows.label, rows.name, strict=True)]
        self.table.show_frame(rows.filter(_HEADERS).rename(columns=_HEADERS).round(2))
        self.report.show()
        yield
        show_boundaries(self.viewer, comparison.source, scores)
        if active in list(self.viewer.layers):  # so that the user's brush stays on the layer that it was on
            self.viewer.layers.selection.active = active
        if comparison.other_clip:
            self.message.warn(
                "The result and the truth were made on different image layers; check that both are meant."
            )

    def _select(self, label: int) -> None:
        truth, result = self.truth.layer, self.result.layer
        if self.scores is not None and truth is not None and result is not None:
            truth.selected_label = int(label)
            result.selected_label = int(self.scores.main_table.set_index("label").match[label])

    def export(self) -> None:
        """Save a row for each true label, with the scores of the whole clip beside it."""
        from napari_spacetime.io import export_csv

        scores = self.scores
        if scores is not None and (path := self.ask_path("Export scores", "scores.csv", "CSV (*.csv)")):
            whole = pd.DataFrame([scores.summary]).add_prefix("clip_")
            export_csv(scores.main_table.merge(whole, "cross") if len(scores.main_table) else whole, path)
            self.message.say(f"Saved {path}.")

    def tune(self) -> None:
        """Trace the chosen tuning curves."""
        comparison = self._comparison()

        def show(points: pd.DataFrame) -> Iterator[None]:
            self._tuned = comparison
            self.curves.show_points(points)
            yield
            self.scroller.ensureWidgetVisible(self.curves)

        self.runner.start(partial(comparison.curves, self.sweep.value), show, "Tuning")

    def adopt(self, index: int) -> None:
        """Show the grouping of a point of the curves, with its scores, and hand its settings to Grouping."""
        tuned, settings = self._tuned, self.curves.points.settings[index]
        if tuned is None:
            return

        def job(progress: Progress) -> tuple[Comparison, Scores]:
            comparison = tuned.adopt(settings, span(progress, 0, 0.8))
            return comparison, comparison.score(span(progress, 0.8, 1))

        def done(outcome: tuple[Comparison, Scores]) -> Iterator[Any]:
            points = self.curves.points
            self.result.layer = replace_result(self.viewer, result_of(self.result.layer), outcome[0].grouping)[-1]
            self._tuned = tuned  # the new result cleared the curves, which still hold
            self.curves.show_points(points)
            self.curves.mark(index)
            yield
            yield from self._show(*outcome)
            self.message.say(f"Adopted {', '.join(f'{name} = {value}' for name, value in settings.items())}.")

        self.runner.start(job, done, "Grouping")
