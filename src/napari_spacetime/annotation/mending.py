"""Mending labels that exist by a few strokes, without learning them afresh from those strokes alone."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.annotation.examples import Examples
from napari_spacetime.annotation.strokes import Stroke, paint_strokes
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.planes import dilate
from napari_spacetime.core.progress import Progress
from napari_spacetime.core.progress import span as part_of

_SAMPLED_FRAMES = 6
"""Besides the frames with strokes, this many show what the labels and the rest of the clip are like."""


def mended(
    clip: Clip,
    labels_at: Callable[[int], np.ndarray],
    wanted: list[int],
    strokes: Sequence[Stroke],
    span: range,
    appearance: bool,
    progress: Progress,
) -> Iterator[tuple[int, np.ndarray]]:
    """For each frame of `span`, the new label of each pixel that changes, and -1 elsewhere.

    Each of the `wanted` labels as it is, all the rest of the clip, and each label's strokes are classes of their own.
    A pixel changes only if it is more like a stroke than like any of the others, and only next to a border of that
    stroke's label. So a stroke on one kind of background says nothing about the other kinds.
    """
    kinds = np.array([0, *sorted(wanted)])
    strokes = [stroke for stroke in strokes if stroke.label in kinds]

    def painting(t: int) -> np.ndarray:
        labels, stroked = labels_at(t), paint_strokes(strokes, t, clip.shape[1:])
        as_is = np.searchsorted(kinds, labels * np.isin(labels, kinds))
        return np.where(stroked >= 0, len(kinds) + np.searchsorted(kinds, stroked), as_is)

    frames = {
        *(stroke.frame for stroke in strokes),
        *np.linspace(span[0], span[-1], _SAMPLED_FRAMES).astype(int).tolist(),
    }
    examples = Examples.measure(clip, frames, painting, {}, part_of(progress, 0, 0.2), plentiful=len(kinds))
    for t, classes in examples.classify(clip, span, appearance, part_of(progress, 0.2, 1), plentiful=len(kinds)):
        labels, stroked = labels_at(t), paint_strokes(strokes, t, clip.shape[1:])
        new = np.full(labels.shape, -1, np.int64)
        for index, label in enumerate(kinds.tolist(), len(kinds)):
            if label in (stroke.label for stroke in strokes):
                sure = (labels == label) | (stroked == label)
                # The square on a label's border may be classed as the label itself, and must not cut the rest off.
                like = (classes == index) | ((classes == index - len(kinds)) & dilate(classes == index, 2))
                reached = ndi.binary_propagation(sure, mask=sure | (like & (stroked < 0)))
                new[reached & (labels != label) & np.isin(labels, kinds)] = label
        yield t, new
