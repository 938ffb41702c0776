"""The controls that say how the ground-truth tools work: by which method, on which frames, covering what."""

from typing import Any

from napari.layers import Labels, Layer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QSpinBox

from napari_spacetime.actions.layers import tag_of
from napari_spacetime.annotation import sam
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.widgets.common import LayerChooser, Panel, dialogs, row, tipped

ALL, THIS, RANGE = SCOPES = ("all frames", "this frame", "a range")
BUILT_IN, SAM, SAM_FOLDER = METHODS = ("built in", "SAM 2", "SAM 2 from a folder")


def _is_proposals(layer: Layer) -> bool:
    tag = tag_of(layer)
    is_found = tag is None or tag.role in ("regions", "objects", "movers")
    return isinstance(layer, Labels) and layer.ndim >= 3 and is_found


def _combo_box(items: tuple[str, ...], tip: str) -> QComboBox:
    """It never takes the focus, which would cost the tools their keys."""
    box = tipped(QComboBox(), tip)
    box.addItems(items)
    box.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return box


class Choices:
    """Makes the controls, for the page to place, and reads them."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self.model: dict[str, Any] = {}
        """The keywords that give `select` and `follow` the chosen method."""
        tip = "What Select and Follow use. SAM 2 is more accurate, and slower without a GPU."
        self.method = _combo_box(METHODS, tip)
        self.method.activated.connect(lambda _: self._choose_method())
        self.divisions = QCheckBox("Cells divide")
        tipped(self.divisions, "Let Follow look for divisions, and give daughters new labels and a parent.")
        tip = "The regions, objects, movers or labels that Accept and Split take from."
        self.proposals = LayerChooser(panel.viewer, _is_proposals, "no regions or objects", tip, follow=True)
        self.scope = _combo_box(SCOPES, "The frames that the tools below change.")
        self.first, self.last = QSpinBox(prefix="from "), QSpinBox(prefix="to ")
        self.range = row(self.first, self.last)
        self.range.hide()
        self.scope.currentTextChanged.connect(lambda text: self.range.setVisible(text == RANGE))
        self.overwrite = QCheckBox("Cover other labels")
        tipped(self.overwrite, "Let a label take pixels from other labels, and not only the background.")
        self.appearance = QCheckBox("Use appearance", checked=True)
        tipped(self.appearance, "Let colour and contrast count in labelling by example, beside behaviour.")

    def _choose_method(self) -> None:
        self.model = self._panel.guarded(self._ask_for_model) or {}
        if not self.model:
            self.method.setCurrentText(BUILT_IN)

    def _ask_for_model(self) -> dict[str, Any]:
        """Nothing is downloaded without a yes."""
        self._panel.message.say("")
        if self.method.currentText() == BUILT_IN:
            return {}
        sam.require()
        if self.method.currentText() == SAM_FOLDER:
            folder = self._panel.ask_path("The folder with config.json and model.safetensors", mode="folder")
            return {"method": "sam2", "model": folder} if folder else {}
        text = f"SAM 2 is downloaded once, at its first use: {sam.MODEL}, {sam.DOWNLOAD_MB} MB from huggingface.co."
        agreed = sam.is_stored() or dialogs.ask(self._panel.native, "SAM 2", text, "Download")
        return {"method": "sam2"} if agreed else {}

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
