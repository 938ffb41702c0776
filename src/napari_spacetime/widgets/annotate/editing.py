"""What each tool and command of the ground-truth page does."""

import threading
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_spacetime.actions import annotate
from napari_spacetime.actions.layers import result_of, tags_in
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.registry import load_code
from napari_spacetime.widgets.annotate.choices import Choices
from napari_spacetime.widgets.annotate.playhead import Playhead
from napari_spacetime.widgets.annotate.strip import DOUBTFUL
from napari_spacetime.widgets.annotate.toolbox import Gesture, Toolbox
from napari_spacetime.widgets.common import Panel

if TYPE_CHECKING:
    from napari_spacetime.annotation import Annotation
    from napari_spacetime.grouping import Model

_EXAMPLES = "Examples (*.json)"
_COVERED = "To take pixels from another label, tick Cover other labels."
_KEPT = "Frames that are checked, or in which the label was drawn, stay as they are."


@cache
def warm_up(module: str) -> None:
    """Load a tool's libraries and kernels in the background, while the user is still drawing."""
    threading.Thread(target=lambda: load_code(f"annotation.{module}:warm_up")(), name="spacetime imports").start()


class Gestures:
    """Turns gestures and the page's choices into calls of the annotation's tools."""

    def __init__(self, panel: Panel, tools: Toolbox, choices: Choices, playhead: Playhead) -> None:
        self._panel, self._tools, self._choices, self._playhead = panel, tools, choices, playhead
        self._reviewed: dict[Any, set[tuple[int, int]]] = {}
        """For the annotation under review, each (frame, label) that has been shown since the last Follow."""

    @property
    def _truth(self) -> "Annotation":
        return self._tools.result

    def _frames(self) -> int | tuple[int, int] | None:
        return self._choices.frames(self._tools.frame)

    def _proposals(self) -> Any:
        """The chosen proposals, shown so that they hide nothing. Another clip's are refused."""
        layer, tool = self._choices.proposals_layer, self._tools.chosen
        proposals = annotate.proposals_of(layer, tags_in(self._panel.viewer)[self._tools.layer].source)
        annotate.show_over(self._panel.viewer, self._tools.layer, layer)
        self._tools.choose(tool)
        return proposals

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
        self._run(name, tool, *arguments, hint=hint, overwrite=self._choices.overwrite.isChecked(), **options)

    def _label_at(self, gesture: Gesture) -> int:
        if label := int(self._truth.labels[gesture.voxel]):
            return label
        raise SpacetimeError("There is no label at that place.")

    def outline(self, gesture: Gesture) -> None:
        """Drag round a thing to add it to the current label in this frame. Shift cuts out; Ctrl starts a new label."""
        if len(gesture.points) > 3:
            warm_up("carrying")
            if gesture.control:
                self.new_label()
            options = {"erase": gesture.shift, "overwrite": self._choices.overwrite.isChecked()}
            changed = self._truth.outline(gesture.frame, gesture.points, self._tools.label, **options)
            if changed:
                self._panel.message.say("Follow (W) carries it to the other frames.")
            else:
                self._panel.message.warn(f"Outline changed nothing. {_COVERED * (not gesture.shift)}".strip())

    def select(self, gesture: Gesture) -> None:
        """Click a thing, or drag a box round it. Further clicks add; Shift cuts; Ctrl starts a new label."""
        if gesture.control:
            self.new_label()
        points = gesture.points[[0, -1] if gesture.dragged else [0]]
        hint = "Click on the label to cut it." if gesture.shift else f"That place is labelled already. {_COVERED}"
        options = {"erase": gesture.shift, "hint": hint, **self._choices.model}
        self._fill("Select", self._truth.select, self._clip, gesture.frame, points, self._tools.label, **options)

    def daughter(self, gesture: Gesture) -> None:
        """In the first frame after the current label has divided, click or box each of her daughters."""
        truth, clip, mother, model = self._truth, self._clip, self._tools.label, self._choices.model
        points = gesture.points[[0, -1] if gesture.dragged else [0]]

        def job(progress: Progress) -> int:
            with truth.step("Divide"):
                label = truth.add_daughter(mother, gesture.frame)
                if not truth.select(clip, gesture.frame, points, label, progress=progress, **model):
                    raise SpacetimeError("Another label covers that place; delete it there first.")
            return label

        text = "Label {} is a daughter of " + f"{mother}. Follow (W) carries the daughters on."
        self._panel.runner.start(job, lambda label: self._panel.message.say(text.format(label)), "Select")

    def accept(self, gesture: Gesture) -> None:
        """Click a region or an object among the proposals to add it to the current label."""
        proposals = self._proposals()
        hint = f"It is labelled already, or its frames are checked. {_COVERED}"
        self._fill("Accept", self._truth.accept, proposals, gesture.voxel, self._tools.label, self._frames(), hint=hint)

    def stroke(self, gesture: Gesture) -> None:
        """Drag over an example of the current label, as wide as the brush; with Shift, of the background."""
        label = 0 if gesture.shift else self._tools.label
        self._truth.add_stroke(gesture.frame, gesture.points, label, self._tools.layer.brush_size)
        tool = self._tools.chosen
        annotate.show_strokes(self._panel.viewer, self._tools.layer)
        self._tools.choose(tool)  # a new layer is selected for a moment, which takes the mouse away
        warm_up("examples")

    def merge(self, gesture: Gesture) -> None:
        """Click a label to merge it into the current one."""
        hint = "That is the current label."
        self._run("Merge", self._truth.merge, self._label_at(gesture), self._tools.label, self._frames(), hint=hint)

    def split(self, gesture: Gesture) -> None:
        """Click a part of a label to give it a new label: a separate thing, or a region under Proposals."""
        if (layer := self._choices.proposals.layer) is not None:
            self._proposals()
        self._run("Split", self._truth.split, result_of(layer), gesture.voxel, frames=self._frames())

    def delete(self, gesture: Gesture) -> None:
        """Click a label to delete it."""
        self._run("Delete", self._truth.delete, self._label_at(gesture), self._frames())

    def follow(self, every: bool = False) -> None:
        """Track the current label through the clip, with all that were drawn or corrected since they were followed."""
        truth, clip, label, frames = self._truth, self._clip, self._tools.label, self._choices.frames()
        choices, start, born = self._choices, self._tools.frame, truth.lineage["parent"].astype(bool).sum()
        options = {"overwrite": choices.overwrite.isChecked(), "divisions": choices.divisions.isChecked()}
        options |= {"on_frame": self._playhead.reach, **choices.model}

        def job(progress: Progress) -> int:
            labels = {*truth.to_follow(), *[label] * truth.can_follow(label, start)} or {label}
            chosen = None if every else sorted(labels)
            return truth.follow(clip, chosen, frames, start=start, progress=progress, **options)

        def done(changed: int) -> None:
            self._playhead.go_home()
            self._reviewed = {}
            if not changed:
                self._panel.message.warn(f"Follow changed nothing. {_KEPT}")
                return
            text = f"Follow changed {changed} frame{'s' * (changed > 1)}."
            if (divisions := (truth.lineage["parent"].astype(bool).sum() - born) // 2) > 0:
                text += f" It found {divisions} division{'s' * (divisions > 1)}."
            if doubtful := int((truth.confidence() < DOUBTFUL).sum()):
                text += f" It is unsure of {doubtful} frame{'s' * (doubtful > 1)}; U goes to the least certain."
            self._panel.message.say(text)

        self._playhead.start(self._tools.layer)
        self._panel.runner.start(job, done, "Follow")

    def follow_all(self) -> None:
        """Track all labels through the clip afresh, competing for pixels."""
        self.follow(every=True)

    def end(self) -> None:
        """Make this frame the current label's last or, before its drawn frames, its first. Follow goes no further."""
        truth, label, frame = self._truth, self._tools.label, self._tools.frame

        def done(changed: int) -> None:
            if {frame - 1, frame + 1}.isdisjoint(truth.ends.get(label, [])) and not changed:
                self._panel.message.say(f"Label {label} has no end marked here.")
            else:
                self._panel.message.say(f"Label {label} ends here, and left {changed} frame{'s' * (changed != 1)}.")

        self._panel.runner.start(lambda progress: truth.end(label, frame, progress=progress), done, "Ending")

    def least_certain(self) -> None:
        """Go to the frame and label where a correction would gain most; again, to the next, elsewhere in the clip."""
        truth = self._truth
        self._reviewed = {truth: self._reviewed.get(truth, set())}
        shown = self._reviewed[truth]
        if not (ranked := truth.least_certain(1, seen=shown)):
            shown.clear()
            ranked = truth.least_certain(1)
        if not ranked:
            raise SpacetimeError("No unchecked frame has a followed label; Follow (W) first.")
        frame, label = ranked[0]
        shown.add((frame, label))
        self._tools.pick(label)
        self._tools.go_to(frame)
        sure = truth.confidence(label)[frame]
        state = f"has the confidence {sure:.2f}" if sure else "was lost"
        self._panel.message.say(f"Label {label} {state} here. Draw it again and follow (W), end it (H), or check (K).")

    def interpolate(self) -> None:
        """Fill the frames between those in which the current label was drawn, from its shapes alone."""
        self._fill("Interpolate", self._truth.interpolate, self._tools.label, self._choices.frames())

    def copy(self) -> None:
        """Copy the current label from this frame to the others; with "this frame", to here from the nearest one."""
        frames, here = self._frames(), self._tools.frame
        others = [t for t in self._truth.frames_with(self._tools.label) if t != here]
        source = min(others, key=lambda t: abs(t - here), default=here) if frames == here else here
        self._fill("Copy", self._truth.copy, self._tools.label, source, frames)

    def label_by_example(self, examples: "Model | None" = None) -> None:
        """Give each pixel the label of the strokes that it behaves most like."""
        tool, appearance = self._truth.label_by_example, self._choices.appearance.isChecked()
        self._fill("Label by example", tool, self._clip, examples, self._frames(), appearance=appearance)

    def split_by_strokes(self) -> None:
        """Share out a label among the strokes that lie on it: draw one on each part, with the label it is to get."""
        self._run("Split", self._truth.split_by_strokes, self._clip, self._frames())

    def clear_strokes(self) -> None:
        """Remove the example strokes."""
        self._truth.clear_strokes(self._frames())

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
        self._tools.pick(self._truth.new_label())

    def check(self, many: bool = False) -> None:
        """Mark this frame as complete and right, or take the mark off. A checked frame counts even when empty."""
        span = self._truth.frame_range(self._choices.frames() if many else self._tools.frame)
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
