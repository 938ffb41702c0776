"""Where ground truth comes from and goes to: starting, recovering, importing, saving and exporting."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari.layers import Layer
from qtpy.QtWidgets import QComboBox, QMenu, QMessageBox, QPushButton

from napari_spacetime.actions import annotate
from napari_spacetime.actions.source import LayerSource, read_source
from napari_spacetime.annotation import Unsaved, unsaved_annotations
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.registry import EXPORT_FORMATS
from napari_spacetime.widgets.annotate.choices import Choices
from napari_spacetime.widgets.common import ClipChooser, Panel, TextLabel, fold, row, tooltip
from napari_spacetime.widgets.common.choosers import is_clip
from napari_spacetime.widgets.common.layout import column
from napari_spacetime.widgets.common.saving import suggest_path

if TYPE_CHECKING:
    from napari_spacetime.annotation import Annotation

_EXPORTS = {
    "dataset": "Data set: frames, masks and COCO",
    "mot": "MOT boxes",
    "ctc": "Cell Tracking Challenge",
    "tiff": "TIFF stack",
    "png": "PNG sequence",
    "coco": "COCO JSON",
    "csv": "Table of labels (CSV)",
    "rois": "Fiji ROIs",
    "mp4": "Movie (MP4)",
    "figure": "Figure (PNG)",
}
_IMPORTS = {
    "TIFF stack…": ("file", "Labels (*.tif *.tiff *.npy)"),
    "Folder of PNGs…": ("folder", ""),
    "COCO JSON…": ("file", "COCO (*.json)"),
}


def menu_button(panel: Panel, text: str, tip: str, entries: dict[str, Any]) -> QPushButton:
    """A button that opens a menu, whose entries call their actions guarded."""
    button = QPushButton(text)
    button.setToolTip(tooltip(tip))
    menu = QMenu(button)
    for name, action in entries.items():
        menu.addAction(name).triggered.connect(lambda *_, action=action: panel.guarded(action))
    button.setMenu(menu)
    return button


def export_button(panel: Panel, layer: Callable[[], Layer]) -> QPushButton:
    """A menu of the formats in which the ground truth of `layer()`, or that of all open clips, can be written."""

    def parts(layers: list[Layer]) -> tuple[list[Any], list[Any]]:
        clips: list[Any] = [None] * len(layers)
        for i, one in enumerate(layers):
            with suppress(SpacetimeError):  # the export then looks for the clip's file
                clips[i] = annotate.clip_of(panel.viewer, one)
        return [annotate.annotation_of(one) for one in layers], clips

    def write(format: str, every: bool = False) -> None:
        from napari_spacetime import io

        layers = [one for one in panel.viewer.layers if annotate.annotation_of(one)] if every else [layer()]
        (truths, clips), suffix = parts(layers), EXPORT_FORMATS[format]
        name = suggest_path(layer(), f"_truth{suffix or '_' + format}")
        if path := panel.ask_path(f"Export as {_EXPORTS[format]}", name, f"*{suffix}" if suffix else "New folder (*)"):
            only = only_checked.isChecked()
            frames = sum((truth.checked if only else truth.exported).sum() for truth in truths)
            count = f" with {frames} {'checked ' * only}frames" * (format in ("dataset", "mot", "ctc", "png", "coco"))

            def job(progress: Progress) -> Path:
                chosen = [truth.checked_only() for truth in truths] if only else truths
                if every:
                    return io.export_dataset(chosen, path, format, clips=clips, progress=progress)
                return io.export(chosen[0], path, format, progress, clip=clips[0])

            panel.runner.start(job, lambda done: panel.message.say(f"Wrote {done}{count}."), "Exporting", True)

    entries = {f"{name}…": partial(write, format) for format, name in _EXPORTS.items()}
    entries["One data set of all open clips…"] = partial(write, "dataset", every=True)
    button = menu_button(panel, "Export", "Write the ground truth for other programs.", entries)
    button.menu().addSeparator()
    only_checked = button.menu().addAction("Only the checked frames")
    only_checked.setCheckable(True)
    return button


class Starter:
    """The ways to get a ground-truth layer."""

    def __init__(self, panel: Panel, choices: Choices) -> None:
        self._panel, self._choices = panel, choices
        self.clip = ClipChooser(panel.viewer, ask_fps=False)
        self.empty = panel.button("Empty", partial(self._start, False), "Start ground truth with nothing labelled.")
        self.copy = panel.button(
            "From proposals", partial(self._start, True), "Start from a copy of the Labels layer under Proposals."
        )
        entries = {name: partial(self._import, *dialog) for name, dialog in _IMPORTS.items()}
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

    def _show(self, source: LayerSource | None, annotation: "Annotation") -> None:
        annotate.add_annotation(self._panel.viewer, annotation, source)
        self._panel.message.say(
            "Select (G) or outline (O) each thing, with Ctrl held for a new label. Then follow them (W)."
        )

    def _start(self, from_proposals: bool) -> None:
        source = self.clip.source()
        start = annotate.start_from(self._choices.proposals_layer, source) if from_proposals else None
        self._panel.runner.start(partial(annotate.new_annotation, source, start), partial(self._show, source))

    def _import(self, mode: str, filters: str) -> None:
        source = self.clip.source()

        def job(progress: Progress) -> "Annotation":
            from napari_spacetime.io import read_truth

            return read_truth(path, clip=source.clip).proposals(source.clip, progress)

        if path := self._panel.ask_path("Import ground truth", "", filters, mode):
            self._panel.runner.start(job, partial(self._show, source), "Importing")

    def _source_of(self, left: Unsaved) -> LayerSource | None:
        """The clip that an annotation was made on: open already, or opened from its file."""
        viewer = self._panel.viewer

        def among(layers: Any) -> LayerSource | None:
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
