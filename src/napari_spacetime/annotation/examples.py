"""Labelling by example. Strokes teach a `Model`, just as `teach` does.

Its learner can also be fitted on the energies alone, which is quick and ignores appearance if asked to. That serves to
mend and to split labels, and for the files of examples from before there was Teach.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from napari_spacetime.annotation.classifying import REACH, Classifier
from napari_spacetime.annotation.features import BEHAVIOUR, CELL, COUNT, cell_features
from napari_spacetime.annotation.strokes import Stroke, paint_strokes
from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.lazy import window
from napari_spacetime.core.progress import Progress, silent, span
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


@dataclass(frozen=True, eq=False)
class Examples:
    """The energies under the strokes of each label. The learner is fitted to them on each use."""

    cells: dict[int, np.ndarray]
    """For each label, (n, features) float32."""
    names: dict[int, str] = field(default_factory=dict)
    colour: bool = False
    """Whether they come from a colour clip."""

    @classmethod
    def gather(
        cls, stack: Any, strokes: Sequence[Stroke], names: Mapping[int, str], progress: Progress = silent
    ) -> Self:
        """Measure a clip under `strokes`."""
        painting = partial(paint_strokes, strokes, shape=as_clip(stack).shape[1:])
        return cls.measure(stack, {stroke.frame for stroke in strokes}, painting, names, progress)

    @classmethod
    def measure(
        cls,
        stack: Any,
        frames: Iterable[int],
        painting: Callable[[int], np.ndarray],
        names: Mapping[int, str],
        progress: Progress = silent,
        plentiful: int = 0,
    ) -> Self:
        """Measure some `frames` of a clip where their `painting` has a label, and not -1.

        More cells are kept of the labels below `plentiful`, which cover whole areas.
        """
        clip = as_clip(stack, min_frames=MIN_FRAMES)
        levels, length = measure_levels(clip), clip.shape[0]
        found: dict[int, list[np.ndarray]] = {}
        frames = sorted(frames)
        for done, t in enumerate(frames):
            progress("Measuring the examples", done / len(frames))
            start, stop = max(t - 1, 0), min(t + 2, length)  # a frame's neighbours show how the features vary
            first, last = halo(start, stop, length)
            values = cell_features(window(clip.data, first, last), start - first, stop - first, levels)[0]
            painted = painting(t)
            for label in np.unique(painted[painted >= 0]).tolist():
                y, x = np.nonzero(painted == label)
                touched = np.zeros(values.shape[2:], bool)
                touched[y // CELL, x // CELL] = True
                rows, columns = np.nonzero(touched)
                found.setdefault(label, []).append(values[:, :, rows, columns].reshape(COUNT, -1).T)
        random = np.random.default_rng(0)
        cells = {
            label: random.permutation(np.concatenate(found[label]))[: _PER_CLASS * (1 + 7 * (label < plentiful))]
            for label in sorted(found)
        }
        return cls(cells, {label: names[label] for label in cells if label in names}, clip.data.ndim == 4)

    def classify(
        self, stack: Any, frames: range, appearance: bool = True, progress: Progress = silent, plentiful: int = 0
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each of `frames` with the label of its every pixel.

        The labels below `plentiful` cover whole areas, and count for more than the others.
        """
        _check_count(len(self.cells))
        clip = as_clip(stack, min_frames=MIN_FRAMES)
        if appearance and self.colour != (clip.data.ndim == 4):
            raise SpacetimeError(
                "Of the examples and this clip only one is in colour; turn appearance off to use them."
            )
        progress("Learning", 0.0)
        classifier, levels, length = self._fit(appearance, plentiful), measure_levels(clip), clip.shape[0]
        ranges, blocks = frame_ranges(len(frames), block_frames((len(frames), *clip.shape[1:]))), []
        for a, b in ranges:
            first, last = halo(frames[a] - REACH, frames[b - 1] + 1 + REACH, length)
            blocks.append((window(clip.data, first, last), frames[a] - first, frames[b - 1] + 1 - first, levels))
        labels = np.array(list(self.cells), np.uint32)
        block_bytes = _BYTES_PER_VOXEL * math.prod(blocks[len(blocks) // 2][0].shape[:3])
        labelled = map_blocks(classifier.label, blocks, progress, "Labelling", block_bytes=block_bytes)
        for block, (a, b) in zip(labelled, ranges, strict=True):
            yield from ((t, labels[classes]) for t, classes in zip(frames[a:b], block, strict=True))

    def _fit(self, appearance: bool, plentiful: int = 0) -> Classifier:
        columns, random, count = COUNT if appearance else BEHAVIOUR, np.random.default_rng(0), len(self.cells)
        shares = [1 if label < plentiful or not plentiful else _STROKE_WEIGHT for label in self.cells]
        sizes = [int(_ROWS / count * share) for share in shares]
        drawn = list(map(random.choice, self.cells.values(), sizes))
        wanted = np.eye(count, dtype=np.float32).repeat(sizes, 0)
        rows = Rows(np.concatenate(drawn)[:, :columns], np.zeros_like(wanted), wanted, np.ones_like(wanted))
        learner = Learner(rows, _STEPS, _JITTER)
        learner.learn(rows, _STEPS)
        return Classifier(learner.head, columns, appearance)


def _check_count(labels: int) -> None:
    if not 2 <= labels <= MAX_CLASSES:
        raise SpacetimeError(
            f"Strokes are needed for 2 to {MAX_CLASSES} labels, the background among them, not {labels}."
        )


def learn(
    clip: Clip, strokes: Sequence[Stroke], names: Mapping[int, str], appearance: bool, progress: Progress
) -> Model:
    """A model with a class for each label of the `strokes`. Without `appearance` it has only their energies."""
    examples = Examples.gather(clip, strokes, names, span(progress, 0, 0.1))
    _check_count(len(examples.cells))
    if not appearance:
        classes = tuple(Class(names.get(label, ""), False, label) for label in examples.cells)
        return Model(classes, TaughtScale(1, examples.colour, None), behaviour=examples.cells)
    painted = {t: paint_strokes(strokes, t, clip.shape[1:]) for t in sorted({stroke.frame for stroke in strokes})}
    lesson = Lesson(clip, [Shown(t, labels, labels != UNSAID) for t, labels in painted.items()], names)
    return replace(fit([lesson], span(progress, 0.1, 1), by_label=True)[0], behaviour=examples.cells)


def labelled(
    model: Model, clip: Clip, frames: range, appearance: bool, progress: Progress
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each of `frames` with the label of its every pixel."""
    if appearance and model.head.layers:
        return label_frames(model, as_clip(clip, min_frames=MIN_FRAMES), frames, progress)
    if not model.behaviour:
        raise SpacetimeError("This model comes from Teach, which always uses appearance; turn appearance on.")
    return Examples(model.behaviour, colour=model.scale.colour).classify(clip, frames, appearance, progress)


def warm_up() -> None:
    """Load the kernels of labelling by example, so that its first use is nearly as quick as later ones."""
    frames = np.arange(MIN_FRAMES * 16 * 16).reshape(-1, 16, 16) % 7
    head = Head([np.zeros((COUNT + 1, 2), np.float32)])
    Classifier(head, COUNT, True).label(frames, 0, 1, measure_levels(as_clip(frames)))
