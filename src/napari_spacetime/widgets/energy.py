"""The Energy widget."""

from typing import Any

from napari.components import ViewerModel

from napari_spacetime.actions.colours import DIRECTIONS
from napari_spacetime.actions.navigation import source_position, voxel_at
from napari_spacetime.core.lazy import fetch
from napari_spacetime.settings.energy import EnergySettings
from napari_spacetime.widgets import charts
from napari_spacetime.widgets.common import Plot, TextLabel
from napari_spacetime.widgets.legend import legend
from napari_spacetime.widgets.tool import ToolPanel


class EnergyWidget(ToolPanel):
    """Six channels of oriented energy as layers, and their distribution at a clicked point."""

    kind = "energy"
    asks_fps = False
    purpose = "Shows how much of each pixel's pattern moves left, right, up or down, stays still, or flickers."

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, EnergySettings)
        self.chart = Plot(self.viewer, 170)
        self.add_details(
            legend([*DIRECTIONS, "flicker"]), TextLabel("Click the clip to see a point's six energies."), self.chart
        )
        self.on_canvas_click(self._probe)

    def outcome(self, result: Any) -> str:
        """What was added."""
        return "Colour shows what moves or flickers. The six channels are hidden layers below it."

    def show_result(self) -> None:
        """The last point belongs to another result."""
        self.chart.draw(None)

    def _probe(self, event: Any) -> None:
        if (layer := self.layer()) is not None and (voxel := voxel_at(self.viewer, layer, event.position)):
            t, y, x = source_position(self.result.geometry, voxel)
            bars = fetch(self.result.channels, (slice(None), *voxel))
            title = f"Frame {t}, row {y}, column {x}"
            self.chart.draw(lambda axes: charts.energy_bars(axes, title, bars, self.chart.colour()))
