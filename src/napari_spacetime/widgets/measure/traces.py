"""The page for traces, beats and tracks."""

from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import CheckBox, ComboBox
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Shapes
from qtpy.QtWidgets import QSizePolicy

from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.measuring import has_regions, with_labels
from napari_spacetime.actions.results import results_changed
from napari_spacetime.actions.source import layer_path, source_layer
from napari_spacetime.io.showing import charts
from napari_spacetime.io.showing.colours import label_colours
from napari_spacetime.settings.measuring import MeasureSettings
from napari_spacetime.widgets.common import LayerChooser, Plot, Table, tooltip
from napari_spacetime.widgets.common.layout import labelled
from napari_spacetime.widgets.measure.page import MeasurePage

if TYPE_CHECKING:
    import pandas as pd

_AUTOMATIC = "automatic"
_NOT_PLOTTED = ("label", "frame", "seconds")
_TITLES = {"mean_speed": "speed", "path_length": "path", "interval_cv": "interval\nCV", "max_dff": "peak\nΔF/F"}
_TITLES |= {"events_per_minute": "per\nminute", "relaxation_50": "relax 50%", "relaxation_90": "relax 90%"}
_ROWS_HEIGHT, _HEADER_HEIGHT, _MOST_ROWS = 21, 58, 5


def _overview(measured: Any) -> "pd.DataFrame":
    """The columns of the analysis; the CSV has them all."""
    from napari_spacetime.io.showing.analyses import own_columns

    words = _TITLES | ({"beats": "events"} if measured.analysis == "flashes" else {})
    titles = {"label": "label"} | {
        name: f"{words.get(name, name.replace('_', ' '))}\n{unit}".strip()
        for name, unit in own_columns(measured).items()
    }
    return measured.summary.set_index(measured.summary["label"].to_numpy())[list(titles)].rename(columns=titles)


class TracesPage(MeasurePage):
    """A table of labels, and the trace of the chosen one."""

    kind = "measurement"
    purpose = (
        "Measures each region in every frame, for an analysis of migration, area, beats or flashes. "
        "Regions come from Grouping, or from any Labels or Shapes layer."
    )
    hint = "Click a region, a row or any point to see its trace and spectrum."

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer, MeasureSettings)
        self.selected: int | None = None
        self._columns: list[str] = []
        self._charts: list[str] = []
        self._picked: Layer | None = None
        self.regions = LayerChooser(
            self.viewer,
            self._offers,
            "the whole frame",
        )
        self.regions.setToolTip(tooltip("The Labels or Shapes layer whose regions are measured."))
        self.whole = CheckBox(text="")
        self.whole.native.setToolTip(tooltip("Measure the whole frame as one region, whatever layers there are."))
        self.zones = LayerChooser(self.viewer, self._offers_zones, "draw them in a Shapes layer")
        self.zones.setToolTip(tooltip("The Shapes layer in whose shapes each region's time is counted."))
        for number, row in enumerate(
            [("Regions", self.regions), ("Whole frame", self.whole.native), ("Zones", self.zones)]
        ):
            self.form.basic.layout().insertRow(number + 1, *row)
        self.regions.changed.connect(self.zones.refresh)
        self.regions.activated.connect(lambda _: setattr(self, "_picked", self.regions.layer))
        self.listen(results_changed, self._offer_soon)
        self.listen(self.viewer.layers.selection.events.active, self._offer_soon)
        self.clip.changed.connect(self._offer_soon)
        self._offer()
        self.table, self.column = Table(), ComboBox(choices=lambda _: [_AUTOMATIC, *self._columns])
        self.chart, self.plot = ComboBox(choices=lambda _: self._charts), Plot(self.viewer, 170)
        self._chart_row = labelled({"Chart": self.chart})
        self.add_details(self._chart_row, self.plot, self.table, labelled({"Plot": self.column}))
        self.table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)  # or it gets no room
        self.chart.changed.connect(lambda: self.soon(self._draw_chart))
        self.whole.changed.connect(lambda whole: self.regions.setEnabled(not whole))
        self.table.picked.connect(lambda label: self.guarded(self.select, int(label)))
        self.column.changed.connect(lambda: self.soon(self._plot))

    def _offers(self, layer: Layer) -> bool:
        """Layers of other footage are never offered. Nor are hidden ones, but for regions that a later result hid."""
        chosen, tag, clip = getattr(getattr(self, "regions", None), "layer", None), tag_of(layer), self.clip.layer
        found = tag is not None and getattr(tag.result, "kind", None) in ("grouping", "tracks")
        if not has_regions(layer) or not (layer.visible or found or layer is chosen):
            return False
        origin = tag and source_layer(self.viewer, tag.source)
        return (
            origin is None
            or clip is None
            or origin is clip
            or bool(layer_path(clip) and layer_path(origin) == layer_path(clip))
        )

    def _offers_zones(self, layer: Layer) -> bool:
        return isinstance(layer, Shapes) and layer is not self.regions.layer and layer.visible and has_regions(layer)

    def _offer_soon(self) -> None:
        self.soon(self._offer)

    def _offer(self) -> None:
        """The selected layer is the one to measure. Shapes that are drawn over labels which change are their zones."""
        self.regions.refresh()
        active, offered = self.viewer.layers.selection.active, [one for one in self.viewer.layers if self._offers(one)]
        tracked = [layer for layer in offered if isinstance(layer, Labels) and layer.ndim > 2]
        if active in offered and not (isinstance(active, Shapes) and tracked):
            self.regions.layer = active
        elif tracked and isinstance(self.regions.layer, Shapes) and self.regions.layer is not self._picked:
            self.regions.layer = tracked[-1]
        self.zones.refresh()

    def job(self, part: dict[str, Any] | None = None) -> Job:
        """The run, on the chosen regions."""
        self.zones.refresh()
        zones = self.zones.layer if self.zones.layer is not None and len(self.zones.layer.data) else None
        return with_labels(super().job(part), None if self.whole.value else self.regions.layer, zones)

    def show_result(self) -> None:
        """Fill in the table, and plot the label with the most beats."""
        super().show_result()
        summary = self.result.summary
        self.table.show_frame(_overview(self.result), lambda label: label_colours(label) / 255)
        self.table.setFixedHeight(_HEADER_HEIGHT + _ROWS_HEIGHT * min(len(summary), _MOST_ROWS))
        self._columns = [name for name in self.result.traces.select_dtypes("number") if name not in _NOT_PLOTTED]
        self.column.reset_choices()
        self._charts = [name for name in self._named_charts() if name != "traces" or len(summary) > 1]
        self.chart.reset_choices()
        self._chart_row.setVisible(len(self._charts) > 1)
        self._draw_chart()
        self.selected = None
        if len(summary):
            self.select(int(summary.sort_values(["beats", "path_length"], na_position="first")["label"].iloc[-1]))

    def _named_charts(self) -> dict[str, Any]:
        from napari_spacetime.io.showing.analyses import MeasurementReport

        return {} if self.result is None else MeasurementReport(self.result).named_charts(self.plot.colour())

    def _draw_chart(self) -> None:
        name = self.chart.value
        self.plot.draw((lambda axes: self._named_charts().get(name, id)(axes)) if name in self._charts else None)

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
        from napari_spacetime.measuring.segments import evenly_timed, ticks_of

        if self.result is None or self.tag is None or self.selected is None:
            return
        measured, label, geometry = self.result, self.selected, self.result.geometry
        column = charts.main_column(measured, label) if self.column.value == _AUTOMATIC else self.column.value
        frames, values, _ = trace = charts.label_trace(measured, label, column)
        known, spectrum = np.isfinite(values), None
        if known.sum() > 2 and measured.analysis in ("beats", "flashes"):
            even = evenly_timed(values[known], ticks_of(geometry, frames[known]))
            spectrum = spectrum_of(even[:, None], geometry.fps)
        self.view.caption.setText(f"Label {label}." + " Dots mark its beats or flashes." * bool(trace[2].any()))
        self.view.plot(self.tag.source, geometry, trace, charts.trace_title(column, geometry), spectrum)
