"""What each tool and command of the ground-truth page does."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_spacetime.actions import annotate
from napari_spacetime.actions.layers import result_of, tag_of
from napari_spacetime.actions.source import Source
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.widgets.annotate.files import chosen_proposals
from napari_spacetime.widgets.annotate.toolbox import Gesture

if TYPE_CHECKING:
    from napari_spacetime.annotation import Annotation, Examples
    from napari_spacetime.widgets.annotate.truth_page import TruthPage

_EXAMPLES = "Examples (*.json)"
_COVERED = "To take pixels from another label, tick Cover other labels."
_KEPT = "Frames that are checked, or in which the label was drawn, stay as they are."


class Editing:
    """Turns gestures and the page's choices into calls of the annotation's tools."""

    def __init__(self, page: "TruthPage") -> None:
        self._page, self._panel, self._tools = page, page.panel, page.toolbox

    @property
    def _truth(self) -> "Annotation":
        return self._page.annotation

    @property
    def _label(self) -> int:
        return int(self._tools.layer.selected_label)

    @property
    def _source(self) -> Source | None:
        tag = tag_of(self._tools.layer)
        return tag.source if tag else None

    @property
    def _clip(self) -> Any:
        return annotate.clip_of(self._panel.viewer, self._tools.layer)

    def _run(self, name: str, tool: Callable[..., int], *arguments: Any, hint: str = "", **options: Any) -> None:
        def done(changed: int) -> None:
            if changed:
                self._panel.message.say(f"{name} changed {changed} frame{'s' * (changed > 1)}.")
            else:
                self._panel.message.warn(f"{name} changed nothing. {hint}".strip())

        self._panel.runner.start(lambda progress: tool(*arguments, **options, progress=progress), done, name)

    def _fill(self, name: str, tool: Callable[..., int], *arguments: Any, hint: str = _KEPT, **options: Any) -> None:
        self._run(name, tool, *arguments, hint=hint, overwrite=self._page.overwrite.isChecked(), **options)

    def _label_at(self, gesture: Gesture) -> int:
        if label := int(self._truth.labels[gesture.voxel]):
            return label
        raise SpacetimeError("There is no label at that place.")

    def outline(self, gesture: Gesture) -> None:
        """Drag round a thing to add it to the current label in this frame; with Shift, to cut it out."""
        if len(gesture.points) > 3:
            options = {"erase": gesture.shift, "overwrite": self._page.overwrite.isChecked()}
            changed = self._truth.outline(gesture.frame, gesture.points, self._label, **options)
            if changed:
                self._panel.message.say("Follow (W) carries it to the other frames.")
            else:
                self._panel.message.warn(f"Outline changed nothing. {_COVERED * (not gesture.shift)}".strip())

    def accept(self, gesture: Gesture) -> None:
        """Click a region or an object among the proposals to add it to the current label."""
        proposals = annotate.proposals_of(chosen_proposals(self._page.proposals), self._source)
        hint = f"It is labelled already, or its frames are checked. {_COVERED}"
        self._fill("Accept", self._truth.accept, proposals, gesture.voxel, self._label, self._page.frames(), hint=hint)

    def stroke(self, gesture: Gesture) -> None:
        """Drag over an example of the current label, as wide as the brush; with Shift, of the background."""
        label = 0 if gesture.shift else self._label
        self._truth.add_stroke(gesture.frame, gesture.points, label, self._tools.layer.brush_size)
        tool = self._tools.chosen
        annotate.show_strokes(self._panel.viewer, self._tools.layer)
        self._tools.choose(tool)  # a new layer is selected for a moment, which takes the mouse away
        self._page.warm_up()

    def merge(self, gesture: Gesture) -> None:
        """Click a label to merge it into the current one."""
        hint = "That is the current label."
        self._run("Merge", self._truth.merge, self._label_at(gesture), self._label, self._page.frames(), hint=hint)

    def split(self, gesture: Gesture) -> None:
        """Click a part of a label to give it a new label, along the borders of the grouping under Proposals."""
        layer = chosen_proposals(self._page.proposals)
        annotate.proposals_of(layer, self._source)  # refuses another clip's
        self._run("Split", self._truth.split, result_of(layer), gesture.voxel, frames=self._page.frames())

    def delete(self, gesture: Gesture) -> None:
        """Click a label to delete it."""
        self._run("Delete", self._truth.delete, self._label_at(gesture), self._page.frames())

    def follow(self) -> None:
        """Track the current label through the clip, from the frames in which it was drawn."""
        frames = self._page.frames(many=True)
        self._fill("Follow", self._truth.follow, self._clip, self._label, frames, start=self._tools.frame)

    def interpolate(self) -> None:
        """Fill the frames between those in which the current label was drawn, from its shapes alone."""
        self._fill("Interpolate", self._truth.interpolate, self._label, self._page.frames(many=True))

    def copy(self) -> None:
        """Copy the current label from this frame to the others; with "this frame", to here from the nearest one."""
        frames, here = self._page.frames(), self._tools.frame
        others = [t for t in self._truth.frames_with(self._label) if t != here]
        source = min(others, key=lambda t: abs(t - here), default=here) if frames == here else here
        self._fill("Copy", self._truth.copy, self._label, source, frames)

    def label_by_example(self, examples: "Examples | None" = None) -> None:
        """Give each pixel the label of the strokes that it behaves most like."""
        tool, appearance = self._truth.label_by_example, self._page.appearance.isChecked()
        self._fill("Label by example", tool, self._clip, examples, self._page.frames(), appearance=appearance)

    def split_by_strokes(self) -> None:
        """Share out a label among the strokes that lie on it: draw one on each part, with the label it is to get."""
        self._run("Split", self._truth.split_by_strokes, self._clip, self._page.frames())

    def clear_strokes(self) -> None:
        """Remove the example strokes."""
        self._truth.clear_strokes(self._page.frames())

    def save_examples(self) -> None:
        """Write what the strokes show to a file."""
        from napari_spacetime.io.examples import save_examples

        gather = partial(self._truth.examples, self._clip)
        if path := self._panel.ask_path("Save examples", f"{Path(self._truth.name).stem}_examples.json", _EXAMPLES):
            self._panel.runner.start(
                lambda progress: save_examples(gather(progress=progress), path),
                lambda written: self._panel.message.say(f"Wrote {written}."),
                "Saving",
            )

    def apply_examples(self) -> None:
        """Label this clip from a file of examples."""
        from napari_spacetime.io.examples import load_examples

        if path := self._panel.ask_path("Apply examples", "", _EXAMPLES, "file"):
            self.label_by_example(load_examples(path))

    def new_label(self) -> None:
        """Make an unused label the current one."""
        self._tools.layer.selected_label = self._truth.new_label()

    def check(self, many: bool = False) -> None:
        """Mark this frame as complete and right, or take the mark off. A checked frame counts even when empty."""
        span = self._truth.frame_range(self._page.frames(many=True) if many else self._tools.frame)
        self._truth.check(span, not self._truth.checked[span].all())

    def check_many(self) -> None:
        """Check all frames, or those of the range; if they are checked, take the marks off."""
        self.check(many=True)

    def undo(self) -> None:
        """Take back the last step, of a tool or of the brush."""
        name = self._truth.undo()
        self._panel.message.say(f"Undid: {name}." if name else "There is nothing to undo.")

    def redo(self) -> None:
        """Repeat the last step undone."""
        name = self._truth.redo()
        self._panel.message.say(f"Redid: {name}." if name else "There is nothing to redo.")
