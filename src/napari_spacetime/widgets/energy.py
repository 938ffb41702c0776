"""The Energy widget."""

from contextlib import ExitStack
from typing import Any

from napari.components import ViewerModel

from napari_spacetime.actions.colours import DIRECTIONS, colour_of
from napari_spacetime.actions.navigation import source_position
from napari_spacetime.core.lazy import fetch
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.widgets import charts
from napari_spacetime.widgets.common import Plot, TextLabel, legend
from napari_spacetime.widgets.tool import ToolPanel

_GREYS = (0.05, 0.4)
"""The energies that are black and white when the channels lie side by side."""


class EnergyWidget(ToolPanel):
    """Six channels of oriented energy as layers, and their distribution at a clicked point."""

    kind = "energy"
    asks_fps = False
    purpose = "Shows how much of each pixel's pattern moves left, right, up or down, stays still, or flickers."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.chart = Plot(self.viewer, 170)
        tip = "Show each channel in a panel of its own, and no other layer."
        self.side_by_side = self.check_box("Six channels side by side", self._lay_out, tip)
        self._usual_view = ExitStack()
        """Undoes all that laying out the channels changed."""
        hint = TextLabel("Click the clip to see a point's six energies.")
        key = legend({name: colour_of(name) for name in (*DIRECTIONS, "flicker")})
        self.details.add(key, self.side_by_side, hint, self.chart)
        self.listen(self._leave_grid, self.viewer.layers.events.inserted)
        self.on_canvas_click(self._probe)

    def outcome(self, result: Any) -> str:
        return "Colour shows what moves or flickers. The six channels are hidden layers below it."

    def show_result(self) -> None:
        """The last point belongs to another result."""
        self.chart.draw(None)

    def adopt(self, result: Any) -> None:
        """Another result, or none, is shown in the usual way."""
        if result is not self.result:
            self._leave_grid()
        super().adopt(result)

    def start(self, part: dict[str, Any] | None = None) -> None:
        """Run, and show the result over its clip."""
        self._leave_grid()
        super().start(part)

    def on_close(self) -> None:
        """Leave the viewer as it was."""
        self._leave_grid()
        super().on_close()

    def _leave_grid(self) -> None:
        self.side_by_side.value = False

    def _change(self, target: Any, **values: Any) -> None:
        for name, value in values.items():
            self._usual_view.callback(setattr, target, name, getattr(target, name))
            setattr(target, name, value)

    def _lay_out(self) -> None:
        """napari's grid gives each visible layer a panel."""
        self._usual_view.close()
        if self.side_by_side.value:
            channels = [layer for name in CHANNELS if (layer := self.layer(name)) is not None]
            for layer in self.viewer.layers:
                self._change(layer, visible=layer in channels)
            for layer in channels:
                self._change(layer, colormap="gray", contrast_limits=_GREYS)
                self._change(layer.name_overlay, visible=True)
            self._change(self.viewer.canvas.grid, shape=(3, 2), stride=-1, spacing=4, enabled=True)
        self.viewer.fit_to_view()

    def _probe(self, event: Any) -> None:
        if voxel := self.voxel_under(event):
            t, y, x = source_position(self.result.geometry, voxel)
            bars = fetch(self.result.channels, (slice(None), *voxel))
            title = f"Frame {t}, row {y}, column {x}"
            self.chart.draw(lambda axes: charts.energy_bars(axes, title, bars, self.chart.colour()))
