"""The Measure widget: a page for traces, beats and tracks, one for beat maps, and one for flow."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from magicgui.widgets import ComboBox, Container
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Shapes
from qtpy.QtWidgets import QSizePolicy, QTabWidget

from napari_spacetime.actions.job import Job
from napari_spacetime.actions.layers import layers_of, tag_of
from napari_spacetime.actions.navigation import voxel_at
from napari_spacetime.actions.regions import has_regions, with_labels
from napari_spacetime.actions.results import results_changed
from napari_spacetime.actions.source import layer_path, source_layer
from napari_spacetime.io.showing import charts
from napari_spacetime.io.showing.colours import label_colours
from napari_spacetime.widgets.common import Form, LayerChooser, Plot, Table, TextLabel
from napari_spacetime.widgets.common.base_panel import Closing
from napari_spacetime.widgets.tool import ToolPanel
from napari_spacetime.widgets.trace_view import TraceView

if TYPE_CHECKING:
    import pandas as pd

_AUTOMATIC = "automatic"
_NOT_PLOTTED = ("label", "frame", "seconds")
_TITLES = {"mean_speed": "speed", "path_length": "path", "interval_cv": "interval\nCV", "max_dff": "peak\nΔF/F"}
_TITLES |= {"events_per_minute": "per\nminute", "relaxation_50": "relax 50%", "relaxation_90": "relax 90%"}
_ROWS_HEIGHT, _HEADER_HEIGHT, _MOST_ROWS = 21, 58, 5


class MeasurePage(ToolPanel):
    """A tool with a sentence on its result, and the trace of a clicked point."""

    asks_pixel_size = True
    hint = "Click the clip to see a point's trace and spectrum."

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self.headline, self.view = TextLabel(), TraceView(self)
        self.details.add(self.headline)
        self.add(self.view)
        self._forget()
        self.clip.changed.connect(self._forget)
        self.on_canvas_click(self._click)

    def _forget(self) -> None:
        self.prober.cancel()
        self.view.clear(self.hint)

    def outcome(self, result: Any) -> str:
        """Any warnings; the figures are in the page."""
        return " ".join(getattr(result, "notes", ())) or "Done. Save and export has the tables, a figure and a movie."

    def show_result(self) -> None:
        from napari_spacetime.io.showing.reports import report_of, sentence

        self.headline.setText(sentence(report_of(self.result).headline()))
        self._forget()

    def figure_frame(self) -> int | None:
        """A figure of a measurement stands for the whole clip."""
        return None

    def _click(self, event: Any) -> None:
        if self.clip.layer is not None and not self.is_drawing:
            source = self.clip.source()
            if voxel := voxel_at(self.viewer, self.clip.layer, event.position, source.placement.axes):
                self.clicked(source, voxel)

    def clicked(self, source: Any, voxel: tuple[int, int, int]) -> None:
        """Show a (t, y, x) voxel of the chosen clip."""
        self.view.probe(source, voxel[0], voxel[1:])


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
        super().__init__(viewer)
        self.selected: int | None = None
        self._columns: list[str] = []
        self._charts: list[str] = []
        self._picked: Layer | None = None
        tip = "The Labels or Shapes layer whose regions are measured."
        self.regions = LayerChooser(self.viewer, self._offers, "the whole frame", tip)
        tip = "Measure the whole frame as one region, whatever layers there are."
        self.whole = self.check_box("", lambda: self.regions.setEnabled(not self.whole.value), tip)
        tip = "The Shapes layer in whose shapes each region's time is counted."
        self.zones = LayerChooser(self.viewer, self._offers_zones, "draw them in a Shapes layer", tip)
        self.form.basic.insert(1, {"Regions": self.regions, "Whole frame": self.whole, "Zones": self.zones})
        self.regions.changed.connect(self.zones.refresh)
        self.regions.activated.connect(lambda _: setattr(self, "_picked", self.regions.layer))
        self.listen(self._offer_soon, results_changed, self.viewer.layers.selection.events.active)
        self.clip.changed.connect(self._offer_soon)
        self._offer()
        self.table, self.column = Table(), ComboBox(choices=lambda _: [_AUTOMATIC, *self._columns])
        self.chart, self.plot = ComboBox(choices=lambda _: self._charts), Plot(self.viewer, 170)
        self._chart_row = Form({"Chart": self.chart})
        self.details.add(self._chart_row, self.plot, self.table, Form({"Plot": self.column}))
        self.chart.changed.connect(lambda: self.soon(self._draw_chart))
        self.table.picked.connect(lambda label: self.guarded(self.select, int(label)))
        self.column.changed.connect(lambda: self.soon(self._plot))

    def _offers(self, layer: Layer) -> bool:
        """Layers of other footage are never offered. Nor are hidden ones, but for regions that a later result hid."""
        chosen, tag, clip = getattr(getattr(self, "regions", None), "layer", None), tag_of(layer), self.clip.layer
        found = tag is not None and tag.kind in ("grouping", "tracks")
        if not has_regions(layer) or not (layer.visible or found or layer is chosen):
            return False
        origin = tag and source_layer(self.viewer, tag.source)
        if origin is None or clip is None or origin is clip:
            return True
        return bool(layer_path(clip)) and layer_path(origin) == layer_path(clip)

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
            is_inside = min(index) >= 0 and np.less(index, self.result.shape).all()
            if is_inside and (label := self.result.labels_at(t)[y, x]):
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


class _MapPage(MeasurePage):
    """A choice of maps, over the first chart of the result's figure."""

    views: ClassVar[dict[str, tuple[str, ...]]]
    """The roles of the layers that each choice shows."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self.choice, self.histogram = ComboBox(choices=list(self.views)), Plot(self.viewer, 130)
        self.details.add(Form({"Show": self.choice}), self.histogram)
        self.choice.changed.connect(lambda: self.guarded(self._switch))

    def show_result(self) -> None:
        from napari_spacetime.io.showing.reports import report_of

        super().show_result()
        self.histogram.draw(next(iter(report_of(self.result).charts()), None))

    def after_run(self) -> None:
        """A rerun shows the map that was chosen."""
        self._switch()

    def _switch(self) -> None:
        for role, layer in layers_of(self.viewer, self.result).items():
            shown = role in self.views[self.choice.value]
            if layer.visible != shown and any(role in roles for roles in self.views.values()):
                layer.visible = shown  # which reads and draws it again, changed or not


class RhythmPage(_MapPage):
    """Maps of frequency, amplitude, phase and activity."""

    kind = "rhythm"
    purpose = (
        "Maps how fast and how strongly each place beats, such as cilia, and finds the beating share of the field."
    )
    views: ClassVar = {name: (name,) for name in ("frequency", "amplitude", "phase", "activity")}


class VelocityPage(_MapPage):
    """The velocity field."""

    kind = "velocity"
    purpose = "Measures the speed and direction of motion at every pixel that has something to follow."
    views: ClassVar = {"each frame": ("speed", "velocity"), "the mean": ("mean speed", "mean velocity"), "neither": ()}


class MeasureWidget(Container):
    """Traces, beats and tracks; beat maps; and flow."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(labels=False)
        self.traces, self.maps, self.flow = (page(napari_viewer) for page in (TracesPage, RhythmPage, VelocityPage))
        self.tabs, self._closing = QTabWidget(), Closing(self.native)
        for page, name in (self.traces, "Traces"), (self.maps, "Beat maps"), (self.flow, "Flow"):
            self.tabs.addTab(page.native, name)
            self._closing.closed.connect(page.on_close)
        self.native.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.native.layout().setContentsMargins(0, 0, 0, 0)
        self.native.layout().addWidget(self.tabs)
        self.native.installEventFilter(self._closing)
