"""Where ground truth comes from and goes to: starting, recovering, importing, saving and exporting."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_spacetime import io
from napari_spacetime.actions import annotate
from napari_spacetime.actions.layers import tags_in
from napari_spacetime.actions.source import LayerSource, find_source, read_source
from napari_spacetime.annotation import Unsaved, unsaved_annotations
from napari_spacetime.core.progress import Progress
from napari_spacetime.widgets.annotate.choices import Choices
from napari_spacetime.widgets.annotate.toolbox import Toolbox
from napari_spacetime.widgets.common import ClipChooser, Fold, Menu, Panel, row
from napari_spacetime.widgets.common.choosers import is_clip
from napari_spacetime.widgets.common.saving import add_exports, ask_export_path

if TYPE_CHECKING:
    from napari_spacetime.annotation import Annotation

_IMPORTS = {
    "TIFF stack…": ("file", "Labels (*.tif *.tiff *.npy)"),
    "Folder of PNGs…": ("folder", ""),
    "COCO JSON…": ("file", "COCO (*.json)"),
}
_FIRST_STEPS = "Select (G) or outline (O) each thing, with Ctrl held for a new label. Then follow them (W)."


def export_button(panel: Panel, tools: Toolbox) -> Menu:
    """A menu of the formats in which the ground truth in hand, or that of all open clips, can be written."""

    def write(format: str, every: bool = False) -> None:
        tags = tags_in(panel.viewer)
        chosen = [tag for tag in tags.values() if tag.role == annotate.TRUTH] if every else [tags[tools.layer]]
        clips, only = [find_source(panel.viewer, tag.source).clip for tag in chosen], only_checked.isChecked()
        frames = sum((tag.result.checked if only else tag.result.exported).sum() for tag in chosen)
        count = f" with {frames} {'checked ' * only}frames" * (format in ("dataset", "mot", "ctc", "png", "coco"))

        def job(progress: Progress) -> Path:
            truths = [tag.result.checked_only() if only else tag.result for tag in chosen]
            if every:
                return io.export_dataset(truths, path, format, clips=clips, progress=progress)
            return io.export(truths[0], path, format, progress, clip=clips[0])

        if path := ask_export_path(panel, tools.layer, "truth", format):
            panel.runner.start(job, lambda done: panel.message.say(f"Wrote {done}{count}."), "Exporting", True)

    button = Menu(panel, "Export", "Write the ground truth for other programs.", {})
    add_exports(button, "annotation", write)
    button.add("all", "Export one data set of all open clips…", partial(write, "dataset", every=True))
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
        tip = "Start from a copy of the Labels layer under Proposals."
        self.copy = panel.button("From proposals", partial(self._start, True), tip)
        entries = {name: partial(self._import, *dialog) for name, dialog in _IMPORTS.items()}
        self.importer = Menu(panel, "Import", "Start from labels that another program made.", entries)
        self.section = Fold("Start", self.clip, row(self.empty, self.copy, self.importer), expanded=True)
        panel.offer.kinds["Ground truth of"] = unsaved_annotations, self._recover

    def _show(self, source: LayerSource | None, annotation: "Annotation") -> None:
        annotate.add_annotation(self._panel.viewer, annotation, source)
        self._panel.message.say(_FIRST_STEPS)

    def _start(self, from_proposals: bool) -> None:
        source = self.clip.source()
        job = annotate.annotation_job(source, self._choices.proposals_layer if from_proposals else None)
        self._panel.runner.start(job, partial(self._show, source))

    def _import(self, mode: str, filters: str) -> None:
        source = self.clip.source()

        def job(progress: Progress) -> "Annotation":
            return io.read_truth(path, clip=source.clip).proposals(source.clip, progress)

        if path := self._panel.ask_path("Import ground truth", "", filters, mode):
            self._panel.runner.start(job, partial(self._show, source), "Importing")

    def _source_of(self, left: Unsaved) -> LayerSource | None:
        """The clip that an annotation was made on: open already, or opened from its file."""
        viewer = self._panel.viewer

        def among(layers: Any) -> LayerSource | None:
            clips = filter(is_clip, layers)
            sources = [self.clip.source() if one is self.clip.layer else read_source(one) for one in clips]
            fitting = [source for source in sources if source.clip and source.clip.shape == left.shape]
            same = [source for source in fitting if source.path == left.clip_path]
            return next((source for source in same if source.name == left.name), next(iter(same), None))

        if (found := among(viewer.layers)) is None and left.clip_path and Path(left.clip_path).exists():
            return among(viewer.open(left.clip_path, plugin="napari-spacetime"))
        return found

    def _recover(self, left: Unsaved) -> None:
        from napari_spacetime.annotation import Annotation

        self._show(self._source_of(left), Annotation.recover(left.path))
        self._panel.message.say("Recovered. It is still unsaved.")
