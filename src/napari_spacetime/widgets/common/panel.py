"""What every dock widget starts from."""

from napari.components import ViewerModel

from napari_spacetime.widgets.common.base_panel import BasePanel
from napari_spacetime.widgets.common.keeping import RecoveryOffer, keep_watch


class Panel(BasePanel):
    """A frame that also offers to recover unsaved corrections, and shows the progress of a save by Ctrl+S."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer)
        self.offer = RecoveryOffer(self)
        self.add(self.offer)
        if keeper := keep_watch(self.viewer):
            keeper.panels[id(self)] = self
