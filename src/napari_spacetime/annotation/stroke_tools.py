"""The tools that learn from example strokes."""

from collections import Counter
from typing import Any

import numpy as np

from napari_spacetime.annotation.drawing import Drawing
from napari_spacetime.annotation.examples import Examples
from napari_spacetime.annotation.mending import mended
from napari_spacetime.annotation.review import Frames
from napari_spacetime.annotation.splitting import divided
from napari_spacetime.annotation.strokes import stroke_mask
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.progress import span as part_of
from napari_spacetime.errors import SpacetimeError


class StrokeTools(Drawing):
    """The part of `Annotation` that labels and splits by example."""

    def examples(self, stack: Any, *, progress: Progress = silent) -> Examples:
        """What the strokes show of each label, in a form that can be saved and can label other clips.

        Parameters
        ----------
        stack
            The clip.
        progress
            Called with a stage and the share done.

        Returns
        -------
        Examples

        Examples
        --------
        >>> stack = np.random.default_rng(0).normal(size=(6, 32, 64)) * (np.arange(64) < 32)
        >>> truth = st.Annotation.empty(stack)
        >>> truth.add_stroke(2, [(4, 10), (28, 10)], 1)
        >>> truth.add_stroke(2, [(4, 54), (28, 54)], 2)
        >>> list(truth.examples(stack).cells)
        [1, 2]
        """
        if len({stroke.label for stroke in self.strokes}) < 2:
            raise SpacetimeError("Draw strokes for two labels or more first; the background counts as one.")
        return Examples.gather(self._clip(stack), self.strokes, self.classes, progress)

    def label_by_example(
        self,
        stack: Any,
        examples: Examples | None = None,
        frames: Frames = None,
        *,
        appearance: bool = True,
        overwrite: bool = False,
        progress: Progress = silent,
    ) -> int:
        """Give each pixel the label of the `examples` that it is most like; by default, those under the strokes.

        Without `appearance`, colour and contrast are ignored. Labels with no examples, and what was drawn, stay. A
        label that was accepted, followed or imported is only mended: pixels change where they are like a stroke.

        Parameters
        ----------
        stack
            The clip.
        examples
            Saved examples, or None for this annotation's strokes.
        frames
            One frame, a (start, stop), or None for all.
        appearance
            Whether colour and contrast count, beside behaviour.
        overwrite
            Whether to cover other labels.
        progress
            Called with a stage and the share done.

        Returns
        -------
        int
            How many frames changed.

        Examples
        --------
        >>> stack = np.random.default_rng(0).normal(size=(6, 32, 64)) * (np.arange(64) < 32)
        >>> truth = st.Annotation.empty(stack)
        >>> truth.add_stroke(2, [(4, 10), (28, 10)], 1)
        >>> truth.add_stroke(2, [(4, 54), (28, 54)], 2)
        >>> truth.label_by_example(stack)
        6
        """
        clip, wanted, span = self._clip(stack), set(self._open(frames)), self.frame_range(frames)
        settled, stroked = self._settled() if examples is None else [], {stroke.label for stroke in self.strokes}
        afresh, changed = not settled or bool(stroked - {0, *settled}), set()
        with self.step("Label by example"):
            if settled:
                part = part_of(progress, 0, 0.5 if afresh else 1)
                for t, new in mended(clip, self._ledger.read, settled, self.strokes, span, appearance, part):
                    drawn = self._ledger.contents(t).drawn
                    new[np.isin(new, list(drawn)) | np.isin(self._ledger.read(t), list(drawn))] = -1
                    if t in wanted and self._relabel(t, new, []):
                        changed.add(t)
            if afresh:
                part = part_of(progress, 0.5 if settled else 0, 1)
                own = self.examples(clip, progress=part_of(part, 0, 0.1)) if examples is None else examples
                taught = {self._label(label, 0) for label in own.cells} - set(settled)
                for t, new in own.classify(clip, span, appearance, part_of(part, 0.1, 1)):
                    if t in wanted and self._put_classes(t, new * ~np.isin(new, settled), taught, overwrite):
                        changed.add(t)
                self._note_filled(wanted)
                self._set(by_example=sorted(taught.union(self._ledger.state.get("by_example", [])) - {0}))
                for label in own.names.keys() - self.classes.keys() - {0}:
                    self.name_label(label, own.names[label])
        return len(changed)

    def _settled(self) -> list[int]:
        """The labels that another tool has filled frames with, and that the strokes are about."""
        filled = self._undrawn() - set(self._ledger.state.get("by_example", []))
        stroked = {stroke.label for stroke in self.strokes}
        under = {self._label_under(stroke) for stroke in self.strokes if not stroke.label}
        return sorted(filled if stroked == {0} and filled.isdisjoint(under) else filled & (stroked | under))

    def _put_classes(self, t: int, new: np.ndarray, taught: set[int], overwrite: bool) -> bool:
        held = self._ledger.contents(t)
        drawn, others = list(held.drawn & taught), list(held.labels - taught)
        if drawn or others:
            old = self._ledger.read(t)
            new = np.where(np.isin(new, drawn), 0, new)
            new = np.where(np.isin(old, drawn) | (np.isin(old, others) & ((new == 0) | (not overwrite))), old, new)
        return self._ledger.write(t, new, held.drawn)

    def label_under_strokes(self) -> int:
        """The label that strokes of two or more labels lie on; of several, the one stroked last.

        Returns
        -------
        int

        Examples
        --------
        >>> truth = st.Annotation.from_labels(np.full((3, 16, 32), 7))
        >>> truth.add_stroke(0, [(8, 4)], label=1)
        >>> truth.add_stroke(0, [(8, 28)], label=2)
        >>> truth.label_under_strokes()
        7
        """
        under = [(self._label_under(stroke), stroke.label) for stroke in self.strokes]
        for label, _ in reversed(under):
            if label and len({new for old, new in under if old == label}) > 1:
                return label
        raise SpacetimeError("Draw a stroke on each part of the label to split, each with the label that it is to get.")

    def _label_under(self, stroke: Any) -> int:
        covered = self._ledger.read(stroke.frame)[stroke_mask(stroke.points, stroke.width, self.shape[1:])]
        return Counter(covered.tolist()).most_common(1)[0][0]

    def split_by_strokes(self, stack: Any, frames: Frames = None, *, progress: Progress = silent) -> int:
        """Share out `label_under_strokes()` among the labels of the strokes that lie on it.

        Parameters
        ----------
        stack
            The clip.
        frames
            One frame, a (start, stop), or None for all.
        progress
            Called with a stage and the share done.

        Returns
        -------
        int
            How many frames changed.

        Examples
        --------
        >>> stack = np.random.default_rng(0).normal(size=(6, 32, 64)) * (np.arange(64) < 32)
        >>> truth = st.Annotation.from_labels(np.ones(stack.shape, int))
        >>> truth.add_stroke(2, [(4, 10), (28, 10)], 1)
        >>> truth.add_stroke(2, [(4, 54), (28, 54)], 2)
        >>> truth.split_by_strokes(stack), truth.used_labels()
        (6, [1, 2])
        """
        clip, label, span = self._clip(stack), self.label_under_strokes(), self.frame_range(frames)
        strokes = [stroke for stroke in self.strokes if self._label_under(stroke) == label]
        with self.step("Split"):
            sides = divided(clip, self._mask_of(label), strokes, span, progress)
            return sum(self._relabel(t, new, [label]) for t, new in sides)
