"""Labelling by example. Strokes teach a `Model`, just as `teach` does.

Its learner can also be fitted on the energies alone, which is quick and ignores appearance if asked to. That serves to
mend and to split labels, and for the files of examples from before there was Teach.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.annotation.classifying import BEHAVIOUR, CELL, COUNT, REACH, Classifier, cell_features
from napari_spacetime.annotation.editing import counted
from napari_spacetime.annotation.strokes import Stroke, paint_strokes
from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.lazy import window
from napari_spacetime.core.planes import dilate
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.model.applying import label_frames
from napari_spacetime.grouping.model.fitting import fit
from napari_spacetime.grouping.model.head import Head, Learner, Rows
from napari_spacetime.grouping.model.lessons import UNSAID, Lesson, Shown
from napari_spacetime.grouping.model.model import MAX_CLASSES, Class, Model
from napari_spacetime.grouping.model.reading import TaughtScale
from napari_spacetime.signals.energy.channels import block_frames
from napari_spacetime.signals.energy.filters import MIN_FRAMES
from napari_spacetime.signals.energy.raw import halo
from napari_spacetime.signals.levels import measure_levels

_PER_CLASS = 1000
_STROKE_WEIGHT = 0.5
"""How much the strokes of a label count beside the whole area of one."""
_STEPS, _ROWS, _JITTER = 200, 2**13, 1.2
_BYTES_PER_VOXEL = 32
_SAMPLED_FRAMES = 6
"""In mending, this many frames beside those with strokes show what the labels and the rest of the clip are like."""

Samples = dict[int, np.ndarray]
"""For each label, the (n, features) of some of its cells."""


def under_strokes(clip: Clip, strokes: Sequence[Stroke], progress: Progress) -> Samples:
    """Measure a clip under `strokes`."""
    painting = partial(paint_strokes, strokes, shape=clip.shape[1:])
    return _measure(clip, {stroke.frame for stroke in strokes}, painting, progress)


def _measure(
    clip: Clip, frames: Iterable[int], painting: Callable[[int], np.ndarray], progress: Progress, plentiful: int = 0
) -> Samples:
    """Measure some `frames` of a clip where their `painting` has a label, and not -1.

    More cells are kept of the labels below `plentiful`, which cover whole areas.
    """
    levels, length = measure_levels(as_clip(clip, min_frames=MIN_FRAMES)), clip.shape[0]
    found: dict[int, list[np.ndarray]] = {}
    for t in counted(sorted(frames), progress, "Measuring the examples"):
        start, stop = max(t - 1, 0), min(t + 2, length)  # a frame's neighbours show how the features vary
        first, last = halo(start, stop, length)
        values = cell_features(window(clip.data, first, last), start - first, stop - first, levels)[0]
        painted = painting(t)
        for label in np.unique(painted[painted >= 0]).tolist():
            y, x = np.nonzero(painted == label)
            touched = np.zeros(values.shape[2:], bool)
            touched[y // CELL, x // CELL] = True
            found.setdefault(label, []).append(values[:, :, touched].reshape(COUNT, -1).T)
    random = np.random.default_rng(0)
    return {
        label: random.permutation(np.concatenate(found[label]))[: _PER_CLASS * (1 + 7 * (label < plentiful))]
        for label in sorted(found)
    }


def classify(
    samples: Samples, clip: Clip, frames: range, appearance: bool, progress: Progress, plentiful: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each of `frames` with the label of its every pixel, by a learner that is fitted to the `samples` now.

    The labels below `plentiful` cover whole areas, and count for more than the others.
    """
    _check_count(len(samples))
    progress("Learning", 0.0)
    classifier = Classifier(_fit(samples, appearance, plentiful), appearance)
    levels, ranges = measure_levels(clip), frame_ranges(len(frames), block_frames((len(frames), *clip.shape[1:])))
    blocks, labels = [], np.array(list(samples), np.uint32)
    for a, b in ranges:
        first, last = halo(frames[a] - REACH, frames[b - 1] + 1 + REACH, clip.shape[0])
        blocks.append((window(clip.data, first, last), frames[a] - first, frames[b - 1] + 1 - first, levels))
    block_bytes = _BYTES_PER_VOXEL * math.prod(blocks[len(blocks) // 2][0].shape[:3])
    labelled = map_blocks(classifier.label, blocks, progress, "Labelling", block_bytes=block_bytes)
    for block, (a, b) in zip(labelled, ranges, strict=True):
        yield from ((t, labels[classes]) for t, classes in zip(frames[a:b], block, strict=True))


def _fit(samples: Samples, appearance: bool, plentiful: int) -> Head:
    columns, random, count = COUNT if appearance else BEHAVIOUR, np.random.default_rng(0), len(samples)
    shares = [1 if label < plentiful or not plentiful else _STROKE_WEIGHT for label in samples]
    sizes = [int(_ROWS / count * share) for share in shares]
    drawn = list(map(random.choice, samples.values(), sizes))
    wanted = np.eye(count, dtype=np.float32).repeat(sizes, 0)
    rows = Rows(np.concatenate(drawn)[:, :columns], np.zeros_like(wanted), wanted, np.ones_like(wanted))
    learner = Learner(rows, _STEPS, _JITTER)
    learner.learn(rows, _STEPS)
    return learner.head


def _check_count(labels: int) -> None:
    if not 2 <= labels <= MAX_CLASSES:
        raise SpacetimeError(
            f"Strokes are needed for 2 to {MAX_CLASSES} labels, the background among them, not {labels}."
        )


def learn(
    clip: Clip, strokes: Sequence[Stroke], names: Mapping[int, str], appearance: bool, progress: Progress
) -> Model:
    """A model with a class for each label of the `strokes`. Without `appearance` it has only their energies."""
    samples = under_strokes(clip, strokes, span(progress, 0, 0.1))
    _check_count(len(samples))
    if not appearance:
        classes = tuple(Class(names.get(label, ""), False, label) for label in samples)
        return Model(classes, TaughtScale(1, clip.data.ndim == 4, None), behaviour=samples)
    painted = {t: paint_strokes(strokes, t, clip.shape[1:]) for t in sorted({stroke.frame for stroke in strokes})}
    lesson = Lesson(clip, [Shown(t, labels, labels != UNSAID) for t, labels in painted.items()], names)
    return replace(fit([lesson], span(progress, 0.1, 1), by_label=True)[0], behaviour=samples)


def labelled(
    model: Model, clip: Clip, frames: range, appearance: bool, progress: Progress
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each of `frames` with the label of its every pixel."""
    clip = as_clip(clip, min_frames=MIN_FRAMES)
    if appearance and model.head.layers:
        return label_frames(model, clip, frames, progress)
    if not model.behaviour:
        raise SpacetimeError("This model comes from Teach, which always uses appearance; turn appearance on.")
    if appearance and model.scale.colour != (clip.data.ndim == 4):
        raise SpacetimeError("Of the examples and this clip only one is in colour; turn appearance off to use them.")
    return classify(model.behaviour, clip, frames, appearance, progress)


def mended(
    clip: Clip,
    labels_at: Callable[[int], np.ndarray],
    wanted: list[int],
    strokes: Sequence[Stroke],
    frames: range,
    appearance: bool,
    progress: Progress,
) -> Iterator[tuple[int, np.ndarray]]:
    """For each of `frames`, the new label of each pixel that changes, and -1 elsewhere.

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

    sampled = np.linspace(frames[0], frames[-1], _SAMPLED_FRAMES).astype(int).tolist()
    shown = {*sampled, *(stroke.frame for stroke in strokes)}
    samples = _measure(clip, shown, painting, span(progress, 0, 0.2), plentiful=len(kinds))
    for t, classes in classify(samples, clip, frames, appearance, span(progress, 0.2, 1), plentiful=len(kinds)):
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


def warm_up() -> None:
    """Load the kernels of labelling by example, so that its first use is nearly as quick as later ones."""
    frames = np.arange(MIN_FRAMES * 16 * 16).reshape(-1, 16, 16) % 7
    head = Head([np.zeros((COUNT + 1, 2), np.float32)])
    Classifier(head, True).label(frames, 0, 1, measure_levels(as_clip(frames)))
