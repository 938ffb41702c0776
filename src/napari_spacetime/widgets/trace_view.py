"""A trace over its spectrum, with a cursor that is tied to the time slider."""

from typing import TYPE_CHECKING, Any

import numpy as np

from napari_spacetime.actions.navigation import current_frame, go_to_frame
from napari_spacetime.actions.source import LayerSource, find_source, source_layer
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import fetch
from napari_spacetime.core.parts import part_under
from napari_spacetime.core.progress import Progress
from napari_spacetime.io.showing import charts
from napari_spacetime.widgets.common import Column, Plot, TextLabel

if TYPE_CHECKING:
    from napari_spacetime.measuring.probe import Spectrum
    from napari_spacetime.widgets.tool import ToolPanel


class TraceView(Column):
    """Clicking or dragging in the trace moves the time slider."""

    def __init__(self, panel: "ToolPanel") -> None:
        super().__init__()
        self._panel = panel
        self._source: LayerSource | None = None
        self._frames = self._times = np.zeros(0)
        self.caption, self.trace, self.spectrum = TextLabel(), Plot(panel.viewer, 130), Plot(panel.viewer, 100)
        self.add(self.caption, self.trace, self.spectrum)
        self.trace.clicked.connect(self._seek)
        self.trace.dragged.connect(self._seek)
        panel.listen(self._follow_slider, panel.viewer.dims.events.point)

    def clear(self, caption: str = "") -> None:
        """Show only a hint."""
        self._source = None
        self.caption.setText(caption)
        self.trace.draw(None)
        self.spectrum.draw(None)

    def plot(
        self,
        source: LayerSource,
        geometry: Geometry,
        trace: tuple[Any, Any, Any],
        title: str,
        spectrum: "Spectrum | None",
    ) -> None:
        """Show a `trace`: frames of the `source`, their values, and which of them are beats."""
        frames, values, marked = trace
        unit, size = charts.clock(geometry, frames[-1])
        self._source, self._frames, self._times = source, frames, geometry.seconds(frames) / size
        times, rate, ink = self._times, geometry.units.frequency, self.trace.colour
        self.trace.draw(lambda axes: charts.trace(axes, times, values, unit, title, marked, ink()))
        self.spectrum.draw(spectrum and (lambda axes: charts.spectrum(axes, *spectrum, rate, ink())))
        self._follow_slider()
        self._panel.soon(self._bring_into_view)

    def _bring_into_view(self) -> None:
        self._panel.scroller.ensureWidgetVisible(self, 0, 0)

    def probe(
        self, source: LayerSource, t: int, point: tuple[int, int] | None, region: tuple[Any, Any] | None = None
    ) -> None:
        """Read and show a point of the source, and the spectrum around it.

        With a `region`, which is a grouping and one of its labels, `t` and `point` are the grouping's own, and the
        spectrum is the region's. The point may then be None, for the liveliest.
        """
        if (clip := find_source(self._panel.viewer, source).clip) is None:
            self.clear("Open the clip to see traces.")
            return
        part = part_under(clip, region[0].geometry, region[0].shape) if region else clip

        def work(progress: Progress) -> Any:
            from napari_spacetime.measuring.probe import probe

            mask = fetch(region[0].labels, t) == region[1] if region else None
            return probe(part, t, point, mask, progress) if mask is None or mask.any() else None

        def show(seen: Any) -> None:
            if seen is not None:
                y, x = (np.multiply(seen.point, part.geometry.downscale) + part.geometry.origin[1:]).tolist()
                whose = "of its region" if region else "around it"
                self.caption.setText(f"Row {y}, column {x}, and the spectrum {whose}.")
                self.plot(source, part.geometry, (seen.frames, seen.values, []), "intensity", seen.spectrum)

        self._panel.prober.start(work, show)

    def _follow_slider(self) -> None:
        viewer, source = self._panel.viewer, self._source
        if source is not None and (layer := source_layer(viewer, source)) is not None:
            frame = current_frame(viewer, layer, source.placement.axes)
            within = self._frames[0] <= frame <= self._frames[-1]
            self.trace.set_cursor(float(np.interp(frame, self._frames, self._times)) if within else None)

    def _seek(self, time: float, _: float) -> None:
        viewer, source = self._panel.viewer, self._source
        if source is not None and (layer := source_layer(viewer, source)) is not None:
            go_to_frame(viewer, layer, int(self._frames[np.abs(self._times - time).argmin()]), source.placement.axes)
