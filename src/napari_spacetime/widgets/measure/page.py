"""What the pages of the Measure widget share."""

from typing import Any

from napari.components import ViewerModel

from napari_spacetime.actions.navigation import voxel_at
from napari_spacetime.settings.base import Settings
from napari_spacetime.widgets.common import TextLabel
from napari_spacetime.widgets.tool import ToolPanel
from napari_spacetime.widgets.trace_view import TraceView


class MeasurePage(ToolPanel):
    """A tool with a sentence on its result, and the trace of a clicked point."""

    asks_pixel_size = True
    hint = "Click the clip to see a point's trace and spectrum."

    def __init__(self, viewer: ViewerModel, model: type[Settings], controls: dict[str, Any] | None = None) -> None:
        super().__init__(viewer, model, controls)
        self.headline, self.view = TextLabel(), TraceView(self)
        self.add_details(self.headline)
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
        """Say what was found."""
        from napari_spacetime.io.showing.reports import report_of, sentence

        self.headline.setText(sentence(report_of(self.result).headline()))
        self._forget()

    def figure_frame(self) -> int | None:
        """A figure of a measurement stands for the whole clip."""
        return None

    def _click(self, event: Any) -> None:
        active = self.viewer.layers.selection.active
        if self.clip.layer is not None and getattr(active, "mode", "pan_zoom") in ("pan_zoom", "pick"):
            source = self.clip.source()
            if voxel := voxel_at(self.viewer, self.clip.layer, event.position, source.placement.axes):
                self.clicked(source, voxel)

    def clicked(self, source: Any, voxel: tuple[int, int, int]) -> None:
        """Show a (t, y, x) voxel of the chosen clip."""
        self.view.probe(source, voxel[0], voxel[1:])
