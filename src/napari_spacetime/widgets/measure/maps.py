"""The pages for beat maps and for flow."""

from typing import ClassVar

from magicgui.widgets import ComboBox
from napari.components import ViewerModel

from napari_spacetime.actions.layers import layers_of
from napari_spacetime.settings.base import Settings
from napari_spacetime.settings.measuring import RhythmSettings, VelocitySettings
from napari_spacetime.widgets.common import Plot
from napari_spacetime.widgets.common.layout import labelled
from napari_spacetime.widgets.measure.page import MeasurePage


class _MapPage(MeasurePage):
    """A choice of maps, over the first chart of the result's figure."""

    views: ClassVar[dict[str, tuple[str, ...]]]
    """The roles of the layers that each choice shows."""

    def __init__(self, viewer: ViewerModel, model: type[Settings]) -> None:
        super().__init__(viewer, model)
        self.choice, self.histogram = ComboBox(choices=list(self.views)), Plot(self.viewer, 130)
        self.add_details(labelled({"Show": self.choice}), self.histogram)
        self.choice.changed.connect(lambda: self.guarded(self._switch))

    def show_result(self) -> None:
        """Draw the histogram."""
        from napari_spacetime.io.showing.reports import report_of

        super().show_result()
        self.histogram.draw(next(iter(report_of(self.result).charts()), None))

    def after_run(self) -> None:
        """A rerun shows the map that was chosen."""
        self._switch()

    def _switch(self) -> None:
        for role, layer in layers_of(self.viewer, self.result).items() if self.result is not None else ():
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

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer, RhythmSettings)


class VelocityPage(_MapPage):
    """The velocity field."""

    kind = "velocity"
    purpose = "Measures the speed and direction of motion at every pixel that has something to follow."
    views: ClassVar = {"each frame": ("speed", "velocity"), "the mean": ("mean speed", "mean velocity"), "neither": ()}

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer, VelocitySettings)
