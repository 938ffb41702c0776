"""Real clips with labels, and variations of them.

A clip is an .npz file. Its name up to the first "-" is its family: clips of one family are left out together.

`stack`
    The frames.
`meaning`, `truth`, `annotated`
    A picture for each of the frames `annotated`, in which -1 is unknown. `meaning` says what it shows: "cells",
    each with a number, on a dead ground; "figures", the moving things of ordinary video; "tissue" that beats in
    every frame, on a dead ground; or "textures" that are all alive, each with a number.
`tracks`
    Rows of (thing, t, y, x), with a point in every thing of every frame.
`centres`
    Rows of (y, x), with a point in every neuron, whether it flashes or not.
"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage as ndi

from scripts.fit_grouping.generated.camera import with_faults
from scripts.fit_grouping.generated.chance import SIDE, Chance
from scripts.fit_grouping.labelled import ANY, BEATING, DEAD, FIELD, THING, UNKNOWN, Labelled, Truth, truth_of_things

_USUAL_REACH = 24
"""Pixels from its point within which a tracked thing lies, where no outline tells."""
_NEURON = 4.5
"""A neuron's radius in pixels."""


@dataclass
class Recording:
    """The contents of one file."""

    name: str
    arrays: dict[str, np.ndarray]

    @property
    def family(self) -> str:
        """The clips that it is too much like to be judged after a fit to them."""
        return self.name.partition("-")[0]

    @property
    def meaning(self) -> str:
        """What `truth` shows, or else the kind of points that it has."""
        return str(self.arrays.get("meaning", "tracks" if "tracks" in self.arrays else "centres"))

    @property
    def laboratory(self) -> bool:
        """Whether it shows a sample on a dead ground."""
        return self.meaning not in ("figures", "textures")


def recordings(folder: Path) -> list[Recording]:
    """All clips of a folder."""
    return [Recording(path.stem, dict(np.load(path))) for path in sorted(folder.glob("*.npz"))]


def _distance_to(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    clear = np.ones(shape, np.uint8)
    clear[*points.round().astype(int).clip(0, np.array(shape) - 1).T] = 0
    return cv2.distanceTransform(clear, cv2.DIST_L2, 5)


def _flashing(stack: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Which neurons vary more, over a few frames, than most of the tissue of their brightness."""
    rows, columns = centres.round().astype(int).clip(0, np.array(stack.shape[1:]) - 1).T
    traces = ndi.gaussian_filter(stack.astype(np.float32), (0, 2, 2))
    traces -= traces.mean((1, 2), keepdims=True)
    slow = ndi.uniform_filter1d(traces, 4, 0).var(0) / np.diff(traces, axis=0).var(0)
    return slow[rows, columns] > np.quantile(slow, 0.85)


def labelled(recording: Recording, points: bool) -> Labelled:
    """What is known of each pixel: from its outlines or, with `points`, from its tracks or centres."""
    arrays, meaning = recording.arrays, recording.meaning
    stack = arrays["stack"]
    shape, every = stack.shape[1:3], np.arange(len(stack))
    outlines = dict(zip(arrays.get("annotated", ()), arrays.get("truth", ()), strict=True))
    if meaning == "centres":
        near, active = (
            _distance_to(some, shape)
            for some in (arrays["centres"], arrays["centres"][_flashing(stack, arrays["centres"])])
        )
        allowed = np.select([active < _NEURON, near < _NEURON + 2], [THING, DEAD | THING], DEAD).astype(np.uint8)
        return Labelled(stack, every, lambda t: Truth(allowed, np.where(near < 2, 0, UNKNOWN).astype(np.uint8)))
    if meaning == "tracks" or (points and "tracks" in arrays):
        tracks = arrays["tracks"]

        def distance(t: int) -> np.ndarray:
            return _distance_to(tracks[tracks[:, 1] == t, 2:], shape)

        reach = max((np.quantile(distance(t)[seen > 0], 0.995) for t, seen in outlines.items()), default=_USUAL_REACH)

        def around(t: int) -> Truth:
            near = distance(t)
            allowed = np.select([near < 1.5, near < reach], [THING, DEAD | THING], DEAD)
            return Truth(allowed.astype(np.uint8), np.where(near < 1.5, 0, UNKNOWN).astype(np.uint8))

        return Labelled(stack, every, around)

    def outlined(t: int) -> Truth:
        seen = outlines.get(t, arrays["truth"][0])
        if meaning in ("tissue", "textures"):
            return truth_of_things(0 * seen, FIELD if meaning == "textures" else np.where(seen > 0, BEATING, DEAD))
        return truth_of_things(seen.clip(0), np.where(seen < 0, ANY, DEAD if meaning == "cells" else DEAD | FIELD))

    return Labelled(stack, every if meaning == "tissue" else arrays["annotated"], outlined)


def varied(chance: Chance, clip: Labelled, laboratory: bool) -> Labelled:
    """A stretch of `clip` at another size and pace, perhaps backwards, inverted, noisier, faulty or dead."""
    step, middle = chance.pick(1, 1, 1, 2, 3 if laboratory else 1) * chance.pick(-1, 1), chance.pick(*clip.times)
    step = step if len(clip.stack) > 12 * abs(step) else int(np.sign(step))
    length = int(chance.scale(32, 200) if laboratory else chance.scale(16, 40))
    if laboratory and chance.odds(0.3):  # the whole clip, as users will give it
        step, length = int(np.sign(step)), len(clip.stack)
    chosen = middle + step * np.arange(-length, length)
    chosen = chosen[(chosen >= 0) & (chosen < len(clip.stack))]
    chosen = chosen[np.sort(np.abs(chosen - middle + chance.between(-0.4, 0.4) * length).argsort()[:length])]
    height, width = clip.stack.shape[1:3]
    zoom = chance.pick(1, chance.scale(0.5, 1.5)) if laboratory else chance.scale(0.55, 1.15)
    size = [round(side * zoom / 8) * 8 if zoom != 1 else side for side in (width, height)]
    resample = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
    stack = np.array([cv2.resize(clip.stack[t].astype(np.float32), size, interpolation=resample) for t in chosen])
    if laboratory:  # a smaller field is as good a sample, and quicker
        rows, columns = (chance.rng.integers(max(side - 1.4 * SIDE, 0) + 1) for side in stack.shape[1:3])
    box = np.s_[rows : rows + int(1.4 * SIDE), columns : columns + int(1.4 * SIDE)] if laboratory else np.s_[:, :]
    stack, dead = stack[:, *box], laboratory and chance.odds(0.12)
    if stack.ndim == 4:
        stack = stack.mean(3) if chance.odds(0.25) else stack[..., chance.rng.permutation(3)]
    if dead:
        stack = stack[:1].repeat(min(len(stack), 40), 0)
    if dead or chance.odds(0.25):
        stack = stack + chance.white(*stack.shape) * np.ptp(stack[0]) * chance.scale(0.002, 0.012)
    stack = stack * (-1 if chance.odds(0.2) else 1)

    def truth(t: int) -> Truth:
        known = clip.truth(chosen[t]) if not dead else truth_of_things(np.zeros((height, width)), DEAD)
        planes = (cv2.resize(plane, size, interpolation=cv2.INTER_NEAREST_EXACT) for plane in vars(known).values())
        return Truth(*(plane[box] for plane in planes))

    times = np.arange(len(stack)) if dead else np.flatnonzero(np.isin(chosen, clip.times))
    return with_faults(chance, Labelled(np.ascontiguousarray(stack), times, truth), 3 if dead else 1.3 * laboratory)
