"""Scores of a result against the truth, where its boundaries go wrong, and which settings do better."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from magicgui.widgets import ComboBox
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtWidgets import QLabel

from napari_spacetime.actions.layers import result_of, tag_of
from napari_spacetime.actions.results import replace_result, results_changed
from napari_spacetime.actions.score import BOUNDARY_COLOURS, Comparison, is_scorable, show_boundaries
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.evaluation import RADIUS, Scores
from napari_spacetime.evaluation.scores import TITLES, format_score
from napari_spacetime.widgets.common import LayerChooser, NumberEdit, Panel, Table, row, tooltip
from napari_spacetime.widgets.common.layout import column, labelled
from napari_spacetime.widgets.score.curves import Curves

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


def _summary(scores: Scores) -> str:
    """Rich text, of our own words and numbers only."""
    line = "<tr><td>{}</td><td align=right>&nbsp;&nbsp;<b>{}</b></td></tr>"
    rows = "".join(line.format(TITLES[name], format_score(value)) for name, value in scores.summary.items())
    legend = " &nbsp; ".join(
        f"<span style='color:{colour}'>■</span> {name}" for name, colour in BOUNDARY_COLOURS.items()
    )
    return f"<table>{rows}</table><p style='margin-top:4px'>Boundaries: {legend}</p>"


def _is_proposal(layer: Layer) -> bool:
    tag = tag_of(layer)
    return tag is not None and tag.role in ("regions", "objects")


class ScoreWidget(Panel):
    """Compares two Labels layers."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.scores: Scores | None = None
        self._tuned: Comparison | None = None
        self._shown: Any = None
        self._chosen_by_user: set[LayerChooser] = set()
        self.result = LayerChooser(self.viewer, is_scorable, "run Grouping or Discovery")
        self.result.setToolTip(tooltip("The labels to score."))
        self.truth = LayerChooser(self.viewer, is_scorable, "annotate or open the truth")
        self.truth.setToolTip(tooltip("The true labels. Only checked frames count or, if none is, those with a label."))
        self.radius = NumberEdit("The radius", f"{RADIUS:g}")
        self.radius.native.setToolTip(tooltip("How far a boundary may lie from a true one and still match it."))
        self.run_button = self.button("Score", self.score, "Compare the result with the truth.")
        self.summary, self.table = QLabel(), Table(130)
        self.table.horizontalHeader().setToolTip(tooltip(_TABLE_TIP))
        self.export_button = self.button("Export CSV…", self.export, "Save the scores and the table.")
        self.report = column(self.summary, self.table, self.export_button)
        self.sweep = ComboBox(choices=_SWEEPS)
        self.sweep.native.setToolTip(tooltip("Granularity is quick. The paper's curves group the clip 16 times."))
        self.tune_button = self.button("Plot", self.tune, "Plot boundary precision and recall as this setting varies.")
        self.curves = Curves(self.viewer)
        self.tuning = column(labelled({"Tune": row(self.sweep, self.tune_button)}), self.curves)
        choices = labelled({"Result": self.result, "Truth": self.truth, "Radius (px)": self.radius})
        self.add(choices, self.run_button, self.report, self.tuning)
        for chooser in (self.result, self.truth):
            chooser.changed.connect(self._forget)
            chooser.activated.connect(partial(self._keep_choice, chooser))
        self.radius.changed.connect(self._forget)
        self.table.picked.connect(self._select)
        self.curves.picked.connect(partial(self.guarded, self.adopt))
        self.listen(self.viewer.layers.events.inserted, self._guess)
        self.listen(results_changed, self._notice_rerun)
        self._guess()
        self._forget()

    def _keep_choice(self, chooser: LayerChooser, _: int) -> None:
        self._chosen_by_user.add(chooser)

    def _guess(self) -> None:
        """Until the user says otherwise: the topmost result, against the topmost annotation or other labels."""
        layers = [layer for layer in reversed(self.viewer.layers) if is_scorable(layer)]
        annotations = [layer for layer in layers if getattr(result_of(layer), "kind", None) == "annotation"]
        truths = annotations + [layer for layer in layers if tag_of(layer) is None]
        results = [*filter(_is_proposal, layers), *truths[1:]]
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
        radius = self.radius.number
        return Comparison.of_layers(
            self.viewer, self.result.layer, self.truth.layer, RADIUS if radius is None else radius
        )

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
        show_boundaries(self.viewer, comparison, scores)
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
        self.runner.start(
            partial(comparison.curves, self.sweep.value), partial(self._show_curves, comparison), "Tuning"
        )

    def _show_curves(self, comparison: Comparison, points: pd.DataFrame) -> Iterator[None]:
        self._tuned = comparison
        self.curves.show_points(points)
        yield
        self.scroller.ensureWidgetVisible(self.curves)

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
