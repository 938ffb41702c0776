"""Where ground truth comes from and goes to: starting, recovering, importing, saving and exporting."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari.layers import Layer
from qtpy.QtWidgets import QComboBox, QMenu, QMessageBox, QPushButton

from napari_spacetime.actions import annotate
from napari_spacetime.actions.source import Source, read_source
from napari_spacetime.annotation import Unsaved, unsaved_annotations
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.suffixes import EXPORT_FORMATS
from napari_spacetime.widgets.common import ClipChooser, LayerChooser, Panel, TextLabel, fold, row, tooltip
from napari_spacetime.widgets.common.choosers import is_clip
from napari_spacetime.widgets.common.layout import column

if TYPE_CHECKING:
    from napari_spacetime.annotation import Annotation

_EXPORTS = {"tiff": "TIFF stack", "png": "PNG sequence", "coco": "COCO JSON", "csv": "Table of labels (CSV)"}


def menu_button(panel: Panel, text: str, tip: str, entries: dict[str, Any]) -> QPushButton:
    """A button that opens a menu, whose entries call their actions guarded."""
    button = QPushButton(text)
    button.setToolTip(tooltip(tip))
    menu = QMenu(button)
    for name, action in entries.items():
        menu.addAction(name).triggered.connect(lambda *_, action=action: panel.guarded(action))
    button.setMenu(menu)
    return button


def export_button(panel: Panel, annotation: Any) -> QPushButton:
    """A menu of the formats in which `annotation()` can be written."""

    def write(format: str) -> None:
        from napari_spacetime.io import export

        truth, suffix = annotation(), EXPORT_FORMATS[format]
        name = f"{Path(truth.name).stem}_truth{suffix}"
        if path := panel.ask_path(f"Export as {_EXPORTS[format]}", name, f"*{suffix}" if suffix else ""):
            path = path if Path(path).suffix or not suffix else path + suffix
            count = f" with the {truth.annotated.sum()} frames that count as truth" * (format in ("png", "coco"))
            job = partial(export, truth, path, format)
            panel.runner.start(job, lambda done: panel.message.say(f"Wrote {done}{count}."), "Exporting", True)

    entries = {f"{name}…": partial(write, format) for format, name in _EXPORTS.items()}
    return menu_button(panel, "Export", "Write the ground truth for other programs.", entries)


class Starter:
    """The ways to get a ground-truth layer."""

    def __init__(self, panel: Panel, proposals: LayerChooser) -> None:
        self._panel, self._proposals = panel, proposals
        self.clip = ClipChooser(panel.viewer, ask_fps=False)
        self.empty = panel.button("Empty", partial(self._start, False), "Start ground truth with nothing labelled.")
        self.copy = panel.button(
            "From proposals", partial(self._start, True), "Start from a copy of the Labels layer under Proposals."
        )
        entries = {"TIFF stack…": partial(self._import, "file"), "Folder of PNGs…": partial(self._import, "folder")}
        self.importer = menu_button(panel, "Import", "Start from labels that another program made.", entries)
        self.section = fold("Start", self.clip, row(self.empty, self.copy, self.importer), expanded=True)

        self._left: list[Unsaved] = []
        self.leftovers = QComboBox()
        self.leftovers.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.recover = panel.button("Recover", self._recover, "Carry on with this annotation.")
        self.discard = panel.button("Discard", self._discard, "Delete this annotation for good.")
        notice = TextLabel("Annotation was left unsaved:")
        self.recovery = column(notice, self.leftovers, row(self.recover, self.discard))

    def look_for_unsaved(self) -> None:
        """Offer what can be recovered, if anything."""
        self._left = unsaved_annotations()
        self.leftovers.clear()
        self.leftovers.addItems([f"{left.name}, {left.modified:%d %b %H:%M}" for left in self._left])
        self.recovery.setVisible(bool(self._left))

    def _show(self, source: Source | None, annotation: "Annotation") -> None:
        annotate.add_annotation(self._panel.viewer, annotation, source)
        self._panel.message.say(
            "Outline a thing (O) and follow it (W), accept a region (A), or draw example strokes (S)."
        )

    def _start(self, from_proposals: bool) -> None:
        source = self.clip.source()
        start = annotate.proposals_of(chosen_proposals(self._proposals), source) if from_proposals else None
        self._panel.runner.start(partial(annotate.new_annotation, source, start), partial(self._show, source))

    def _import(self, mode: str) -> None:
        source = self.clip.source()

        def job(progress: Progress) -> "Annotation":
            from napari_spacetime.annotation import Annotation
            from napari_spacetime.io import read_truth

            truth = read_truth(path, source.clip.shape if source.clip else None)
            return Annotation.from_labels(truth.labels, None, truth.names, truth.checked, progress, stack=source.clip)

        if path := self._panel.ask_path("Import ground truth", "", "Labels (*.tif *.tiff *.npy)", mode):
            self._panel.runner.start(job, partial(self._show, source), "Importing")

    def _source_of(self, left: Unsaved) -> Source | None:
        """The clip that an annotation was made on: open already, or opened from its file."""
        viewer = self._panel.viewer

        def among(layers: Any) -> Source | None:
            sources = [
                self.clip.source() if one is self.clip.layer else read_source(one) for one in filter(is_clip, layers)
            ]
            fitting = [source for source in sources if source.clip and source.clip.shape == left.shape]
            same = [source for source in fitting if source.path == left.clip_path]
            return next((source for source in same if source.name == left.name), next(iter(same), None))

        if (found := among(viewer.layers)) is None and left.clip_path and Path(left.clip_path).exists():
            return among(viewer.open(left.clip_path, plugin="napari-spacetime"))
        return found

    def _recover(self) -> None:
        from napari_spacetime.annotation import Annotation

        left = self._left[self.leftovers.currentIndex()]
        source = self._source_of(left)
        self._show(source, Annotation.recover(left.path))
        self._panel.message.say("Recovered. It is still unsaved.")
        self.look_for_unsaved()

    def _discard(self) -> None:
        left = self._left[self.leftovers.currentIndex()]
        answer = QMessageBox.question(self._panel.native, "Discard", "Delete this unsaved annotation for good?")
        if answer == QMessageBox.StandardButton.Yes and left in unsaved_annotations():
            left.discard()
        self.look_for_unsaved()


def chosen_proposals(chooser: LayerChooser) -> Layer:
    """The layer of proposals, which there has to be."""
    if chooser.layer is None:
        raise SpacetimeError("There are no proposals; run Grouping or Discovery, or open a Labels layer.")
    return chooser.layer
