"""One dock with a page for each kind of measurement."""

from magicgui.widgets import Container
from napari.components import ViewerModel
from qtpy.QtWidgets import QSizePolicy, QTabWidget

from napari_spacetime.widgets.common.base_panel import Closing
from napari_spacetime.widgets.measure.maps import RhythmPage, VelocityPage
from napari_spacetime.widgets.measure.traces import TracesPage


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
