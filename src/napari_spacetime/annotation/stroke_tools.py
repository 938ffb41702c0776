"""The tools that learn from example strokes."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_spacetime.annotation.document import Document, Frames
from napari_spacetime.annotation.editing import (
    mask_reader,
    matching_clip,
    note_filled,
    open_frames,
    relabel,
    undrawn_labels,
    valid_label,
)
from napari_spacetime.annotation.examples import labelled, learn, mended
from napari_spacetime.annotation.relabelling import name_label
from napari_spacetime.annotation.splitting import divided
from napari_spacetime.annotation.strokes import Stroke, as_points, stroke_mask
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.progress import span as part_of
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.model.model import Model


def add_stroke(truth: Document, frame: int, points: ArrayLike, label: int, width: float = 5.0) -> None:
    """Point out an example of `label`, or with 0 of the background, by a stroke through (y, x) `points`.

    Parameters
    ----------
    points
        (y, x) for each point, in pixels.
    label
        What the stroke shows.
    width
        That of the brush, in pixels.

    Examples
    --------
    >>> truth.add_stroke(0, [(1, 1), (1, 6)], label=0)
    >>> len(truth.strokes)
    1
    """
    path = as_points(points, 1).round(1)
    if not 0 < width < np.inf:
        raise SpacetimeError(f"A stroke's width must be a positive number of pixels, not {width}.")
    if not stroke_mask(path, width, truth.shape[1:]).any():
        raise SpacetimeError("The stroke lies outside the frame.")
    stroke = Stroke(truth.frame_range(frame)[0], valid_label(truth, label, 0), path.tolist(), float(width))
    with truth.step("Stroke"):
        truth.ledger.update(strokes=[*truth.strokes, stroke])


def clear_strokes(truth: Document, frames: Frames = None) -> None:
    """Remove the example strokes in `frames`.

    Parameters
    ----------
    frames
        Those to clear. By default all.

    Examples
    --------
    >>> truth.add_stroke(0, [(1, 1)], label=1)
    >>> truth.clear_strokes()
    >>> truth.strokes
    []
    """
    span = truth.frame_range(frames)
    with truth.step("Clear strokes"):
        truth.ledger.update(strokes=[stroke for stroke in truth.strokes if stroke.frame not in span])


def examples(truth: Document, stack: Any, *, progress: Progress = silent) -> Model:
    """A model with a class for each label of the strokes, which can be saved, and can label or group other clips.

    Parameters
    ----------
    stack
        The clip that the strokes were drawn on.

    Returns
    -------
    Model

    Examples
    --------
    >>> truth.add_stroke(2, [(10, 16), (22, 16)], 1)
    >>> truth.add_stroke(2, [(4, 48), (28, 48)], 0)
    >>> [one.label for one in truth.examples(stack).classes]
    [1]
    """
    return _learned(truth, stack, True, progress)


def _learned(truth: Document, stack: Any, appearance: bool, progress: Progress) -> Model:
    if len({stroke.label for stroke in truth.strokes}) < 2:
        raise SpacetimeError("Draw strokes for two labels or more first; the background counts as one.")
    return learn(matching_clip(truth, stack), truth.strokes, truth.classes, appearance, progress)


def label_by_example(
    truth: Document,
    stack: Any,
    examples: Model | None = None,
    frames: Frames = None,
    *,
    appearance: bool = True,
    overwrite: bool = False,
    progress: Progress = silent,
) -> int:
    """Give each pixel the label of the `examples` that it is most like; by default, those under the strokes.

    Labels with no examples, and what was drawn, stay. A label that was accepted, followed or imported is only mended:
    pixels change where they are like a stroke.

    Parameters
    ----------
    examples
        A model from `examples`, `teach` or `load_examples`, or None for this annotation's strokes.
    appearance
        Whether colour and contrast count, beside behaviour.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.add_stroke(2, [(10, 16), (22, 16)], 1)
    >>> truth.add_stroke(2, [(4, 48), (28, 48)], 0)
    >>> truth.label_by_example(stack), truth.used_labels()
    (6, [1, 5])
    """
    clip, wanted, span = matching_clip(truth, stack), set(open_frames(truth, frames)), truth.frame_range(frames)
    settled, stroked = _settled(truth) if examples is None else [], {stroke.label for stroke in truth.strokes}
    afresh, changed = not settled or bool(stroked - {0, *settled}), set()
    with truth.step("Label by example"):
        if settled:
            part = part_of(progress, 0, 0.5 if afresh else 1)
            for t, new in mended(clip, truth.ledger.read, settled, truth.strokes, span, appearance, part):
                drawn = truth.ledger.contents(t).drawn
                new[np.isin(new, list(drawn)) | np.isin(truth.ledger.read(t), list(drawn))] = -1
                if t in wanted and relabel(truth, t, new, []):
                    changed.add(t)
        if afresh:
            part = part_of(progress, 0.5 if settled else 0, 1)
            own = _learned(truth, clip, appearance, part_of(part, 0, 0.4)) if examples is None else examples
            taught = {valid_label(truth, one.label, 0) for one in own.classes} - set(settled)
            for t, new in labelled(own, clip, span, appearance, part_of(part, 0.4, 1)):
                if t in wanted and _put_classes(truth, t, new * ~np.isin(new, settled), taught, overwrite):
                    changed.add(t)
            note_filled(truth, wanted)
            truth.ledger.update(by_example=sorted(taught.union(truth.ledger.state["by_example"]) - {0}))
            for name, _, label in own.classes:
                if name and label and label not in truth.classes:
                    name_label(truth, label, name)
    return len(changed)


def _settled(truth: Document) -> list[int]:
    """The labels that another tool has filled frames with, and that the strokes are about."""
    filled = undrawn_labels(truth) - set(truth.ledger.state["by_example"])
    stroked = {stroke.label for stroke in truth.strokes}
    under = {_label_under(truth, stroke) for stroke in truth.strokes if not stroke.label}
    return sorted(filled if stroked == {0} and filled.isdisjoint(under) else filled & (stroked | under))


def _put_classes(truth: Document, t: int, new: np.ndarray, taught: set[int], overwrite: bool) -> bool:
    held = truth.ledger.contents(t)
    drawn, others = list(held.drawn & taught), list(held.labels - taught)
    if drawn or others:
        old = truth.ledger.read(t)
        new = np.where(np.isin(new, drawn), 0, new)
        new = np.where(np.isin(old, drawn) | (np.isin(old, others) & ((new == 0) | (not overwrite))), old, new)
    return truth.ledger.write(t, new, held.drawn)


def label_under_strokes(truth: Document) -> int:
    """The label that strokes of two or more labels lie on; of several, the one stroked last.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.add_stroke(1, [(16, 11)], 1)
    >>> truth.add_stroke(1, [(16, 21)], 2)
    >>> truth.label_under_strokes()
    5
    """
    under = [(_label_under(truth, stroke), stroke.label) for stroke in truth.strokes]
    for label, _ in reversed(under):
        if label and len({new for old, new in under if old == label}) > 1:
            return label
    raise SpacetimeError("Draw a stroke on each part of the label to split, each with the label that it is to get.")


def _label_under(truth: Document, stroke: Stroke) -> int:
    covered = truth.ledger.read(stroke.frame)[stroke_mask(stroke.points, stroke.width, truth.shape[1:])]
    return Counter(covered.tolist()).most_common(1)[0][0]


def split_by_strokes(truth: Document, stack: Any, frames: Frames = None, *, progress: Progress = silent) -> int:
    """Share out `label_under_strokes()` among the labels of the strokes that lie on it.

    Parameters
    ----------
    stack
        The clip that the strokes were drawn on.

    Returns
    -------
    int

    Examples
    --------
    >>> truth.add_stroke(1, [(16, 11)], 1)
    >>> truth.add_stroke(1, [(16, 21)], 2)
    >>> truth.split_by_strokes(stack), truth.used_labels()
    (1, [1, 2])
    """
    clip, label, span = matching_clip(truth, stack), label_under_strokes(truth), truth.frame_range(frames)
    strokes = [stroke for stroke in truth.strokes if _label_under(truth, stroke) == label]
    with truth.step("Split"):
        sides = divided(clip, mask_reader(truth, label), strokes, span, progress)
        return sum(relabel(truth, t, new, [label]) for t, new in sides)
