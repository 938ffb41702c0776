"""The page for traces, beats and tracks."""

from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox
from napari.components import ViewerModel
from napari.layers import Layer

from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.measuring import has_regions, with_labels
from napari_spacetime.actions.results import results_changed
from napari_spacetime.actions.source import layer_path, source_layer
from napari_spacetime.io.showing import charts
from napari_spacetime.io.showing.colours import label_colours
from napari_spacetime.settings.measuring import MeasureSettings
from napari_spacetime.widgets.common import LayerChooser, Table, tooltip
from napari_spacetime.widgets.common.layout import labelled
from napari_spacetime.widgets.measure.page import MeasurePage

if TYPE_CHECKING:
    import pandas as pd

_AUTOMATIC = "automatic"
_NOT_PLOTTED = ("label", "frame", "seconds")
_ROWS_HEIGHT, _HEADER_HEIGHT, _MOST_ROWS = 21, 58, 5


def _overview(measured: Any) -> "pd.DataFrame":
    """The columns that fit a dock, with those of beats or of tracks first; the CSV has them all."""
    summary, units = measured.summary, measured.geometry.units
    rate = {"rate": f"rate\n{units.frequency}", "interval_cv": "interval\nCV"}
    height = {"amplitude": f"amplitude\n{' or '.join(summary['amplitude_unit'].unique())}"}
    beats = {"beats": "beats"} | (height | rate if (summary["signal"] == "intensity").all() else rate | height)
    tracks = {
        "mean_speed": f"speed\n{units.speed}",
        "path_length": f"path\n{units.length}",
        "straightness": "straight-\nness",
    }
    travel = (summary["followed_by"] == "outline").sum() > 2 * (summary["beats"] > 1).sum()
    titles = {"label": "#"} | (tracks | beats if travel else beats | tracks) | {"area": f"area\n{units.area}"}
    return summary.set_index(summary["label"].to_numpy())[list(titles)].rename(columns=titles)


class TracesPage(MeasurePage):
    """A table of labels, and the trace of the chosen one."""

    kind = "measurement"
    purpose = (
        "Measures each region in every frame: its brightness, motion, beats or flashes, and track. "
        "Regions come from Grouping, or from any Labels or Shapes layer."
    )
    hint = "Click a region, a row or any point to see its trace and spectrum."

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer, MeasureSettings)
        self.selected: int | None = None
        self._columns: list[str] = []
        self.regions = LayerChooser(self.viewer, self._offers, "the whole frame", follow=True)
        self.regions.setToolTip(tooltip("The Labels or Shapes layer whose regions are measured."))
        self.whole = CheckBox(text="")
        self.whole.native.setToolTip(tooltip("Measure the whole frame as one region, whatever layers there are."))
        self.form.basic.layout().insertRow(1, "Regions", self.regions)
        self.form.basic.layout().insertRow(2, "Whole frame", self.whole.native)
        self.listen(results_changed, self._offer_soon)
        self.clip.changed.connect(self._offer_soon)
        self.table, self.column = Table(), ComboBox(choices=lambda _: [_AUTOMATIC, *self._columns])
        self.add_details(self.table, labelled({"Plot": self.column}))
        self.whole.changed.connect(lambda whole: self.regions.setEnabled(not whole))
        self.table.picked.connect(lambda label: self.guarded(self.select, int(label)))
        self.column.changed.connect(lambda: self.soon(self._plot))

    def _offers(self, layer: Layer) -> bool:
        """Layers that are hidden, or were made from other footage, are never chosen unasked."""
        chosen = getattr(getattr(self, "regions", None), "layer", None)
        if not has_regions(layer) or not (layer.visible or layer is chosen):
            return False
        tag, clip = tag_of(layer), self.clip.layer
        origin = tag and source_layer(self.viewer, tag.source)
        return (
            origin is None
            or clip is None
            or origin is clip
            or bool(layer_path(clip) and layer_path(origin) == layer_path(clip))
        )

    def _offer_soon(self) -> None:
        self.soon(self._offer)

    def _offer(self) -> None:
        """A result's layers are shown only after they are added, and the newest is the one to measure."""
        self.regions.refresh()
        if (active := self.viewer.layers.selection.active) is not None and self._offers(active):
            self.regions.layer = active

    def job(self, part: dict[str, Any] | None = None) -> Job:
        """The run, on the chosen regions."""
        return with_labels(super().job(part), None if self.whole.value else self.regions.layer)

    def show_result(self) -> None:
        """Fill in the table, and plot the label with the most beats."""
        super().show_result()
        summary = self.result.summary
        self.table.show_frame(_overview(self.result), lambda label: label_colours(label) / 255)
        self.table.setFixedHeight(_HEADER_HEIGHT + _ROWS_HEIGHT * min(len(summary), _MOST_ROWS))
        self._columns = [name for name in self.result.traces.select_dtypes("number") if name not in _NOT_PLOTTED]
        self.column.reset_choices()
        self.selected = None
        if len(summary):
            self.select(int(summary.sort_values(["beats", "path_length"])["label"].iloc[-1]))

    def clicked(self, source: Any, voxel: tuple[int, int, int]) -> None:
        """Show the label at a voxel or, where there is none or only the whole frame, the point."""
        if self.result is not None and (len(self.result.summary) > 1 or not self.result.labels_at(0).all()):
            geometry = self.result.geometry
            t, y, x = index = (np.subtract(voxel, geometry.origin) // geometry.scale).astype(int).tolist()
            if (
                min(index) >= 0
                and np.less(index, self.result.shape).all()
                and (label := self.result.labels_at(t)[y, x])
            ):
                self.select(int(label))
                return
        self.table.select(None)
        super().clicked(source, voxel)

    def select(self, label: int) -> None:
        """Plot a label's trace."""
        self.prober.cancel()
        self.selected = label
        self.table.select(label)
        self.soon(self._plot)

    def _plot(self) -> None:
        from napari_spacetime.measuring.probe import spectrum_of

        if self.result is None or self.tag is None or self.selected is None:
            return
        measured, label, geometry = self.result, self.selected, self.result.geometry
        column = charts.main_column(measured, label) if self.column.value == _AUTOMATIC else self.column.value
        frames, values, _ = trace = charts.label_trace(measured, label, column)
        known, spectrum = np.isfinite(values), None
        if known.sum() > 2:
            even = np.interp(np.arange(frames[0], frames[-1] + 1), frames[known], values[known])
            spectrum = spectrum_of(even[:, None], geometry.fps)
        self.view.caption.setText(f"Label {label}." + " Dots mark its beats or flashes." * bool(trace[2].any()))
        self.view.plot(self.tag.source, geometry, trace, charts.trace_title(column, geometry), spectrum)
