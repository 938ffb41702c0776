"""The controls that say how the ground-truth tools work: on which frames, from which proposals, covering what."""

from napari.components import ViewerModel
from napari.layers import Labels, Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QSpinBox

from napari_spacetime.actions.layers import tag_of
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.widgets.common import LayerChooser, row, tooltip

ALL, THIS, RANGE = SCOPES = ("all frames", "this frame", "a range")


def _is_proposals(layer: Layer) -> bool:
    tag = tag_of(layer)
    return (
        isinstance(layer, Labels) and layer.ndim >= 3 and (tag is None or tag.role in ("regions", "objects", "movers"))
    )


class Choices:
    """Makes the controls, for the page to place, and reads them."""

    def __init__(self, viewer: ViewerModel) -> None:
        self.proposals = LayerChooser(viewer, _is_proposals, "no regions or objects", follow=True)
        self.proposals.setToolTip(tooltip("The regions, objects, movers or labels that Accept and Split take from."))
        self.scope = QComboBox()
        self.scope.addItems(SCOPES)
        self.scope.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.scope.setToolTip(tooltip("The frames that the tools below change."))
        self.first, self.last = QSpinBox(), QSpinBox()
        self.first.setPrefix("from ")
        self.last.setPrefix("to ")
        self.range = row(self.first, self.last)
        self.range.hide()
        self.scope.currentTextChanged.connect(lambda text: self.range.setVisible(text == RANGE))
        self.overwrite = QCheckBox("Cover other labels")
        self.overwrite.setToolTip(tooltip("Let a label take pixels from other labels, and not only the background."))
        self.appearance = QCheckBox("Use appearance")
        self.appearance.setChecked(True)
        self.appearance.setToolTip(tooltip("Let colour and contrast count in labelling by example, beside behaviour."))

    @property
    def proposals_layer(self) -> Layer:
        """The layer of proposals, which there has to be."""
        if self.proposals.layer is None:
            raise SpacetimeError("There are no proposals; run Grouping or Discovery, or open a Labels layer.")
        return self.proposals.layer

    def offer_frames(self, start: int, length: int) -> None:
        """Set the range to these frames of the source."""
        for box, value in ((self.first, start), (self.last, start + length - 1)):
            box.setRange(start, start + length - 1)
            box.setValue(value)

    def frames(self, here: int | None = None) -> int | tuple[int, int] | None:
        """The frames to change. "This frame" is `here`; for tools that need many frames, it means all."""
        if self.scope.currentText() == RANGE:
            first, last = sorted(box.value() - box.minimum() for box in (self.first, self.last))
            return first, last + 1
        return here if self.scope.currentText() == THIS else None

    def next_scope(self) -> None:
        """Choose the frames that the tools change: all, this one or a range."""
        self.scope.setCurrentIndex((self.scope.currentIndex() + 1) % len(SCOPES))
