"""Choosing a layer."""

from collections.abc import Callable

from napari.components import ViewerModel
from napari.layers import Image, Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QComboBox

from napari_spacetime.actions.layers import tag_of
from napari_spacetime.actions.source import unwrap
from napari_spacetime.widgets.common.layout import tipped
from napari_spacetime.widgets.common.listening import listen


class LayerChooser(QComboBox):
    """The layers that `accepts` lets through, topmost first. The choice survives renaming and reordering."""

    changed = Signal()
    """Another layer, or none, is chosen."""

    def __init__(
        self, viewer: ViewerModel, accepts: Callable[[Layer], bool], empty: str, tip: str = "", follow: bool = False
    ) -> None:
        """With `follow`, selecting a suitable layer in napari's list chooses it here too."""
        super().__init__()
        self._viewer, self._accepts = unwrap(viewer), accepts
        self._layers: list[Layer] = []
        self._chosen: Layer | None = None
        tipped(self, tip).setPlaceholderText(empty)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumWidth(80)  # or the placeholder would widen the dock
        events = self._viewer.layers.events
        for event in (events.inserted, events.removed, events.reordered, events.renamed):
            listen(self, event, self.refresh)
        if follow:
            listen(self, self._viewer.layers.selection.events.active, self._follow)
        self.currentIndexChanged.connect(self._note_choice)
        self.refresh()
        self._follow()

    @property
    def layer(self) -> Layer | None:
        """The chosen layer."""
        return self._chosen

    @layer.setter
    def layer(self, layer: Layer) -> None:
        self.refresh()
        self.setCurrentIndex(self._layers.index(unwrap(layer)))

    def refresh(self) -> None:
        """List the layers again. The chooser does so itself when layers come, go, move or are renamed."""
        self._layers = [layer for layer in reversed(self._viewer.layers) if self._accepts(layer)]
        self.blockSignals(True)
        self.clear()
        self.addItems([layer.name for layer in self._layers])
        self.setCurrentIndex(self._layers.index(self._chosen) if self._chosen in self._layers else 0)
        self.blockSignals(False)
        self._note_choice()

    def _follow(self) -> None:
        active = self._viewer.layers.selection.active
        if active is not None and active in self._viewer.layers and self._accepts(active):
            self.layer = active

    def _note_choice(self) -> None:
        chosen = self._layers[self.currentIndex()] if self._layers else None
        if chosen is not self._chosen:
            self._chosen = chosen
            self.changed.emit()


def is_clip(layer: Layer) -> bool:
    """Whether a layer can be a tool's input: a series of pictures that is not itself a result."""
    return isinstance(layer, Image) and layer.ndim >= 3 and tag_of(layer) is None
