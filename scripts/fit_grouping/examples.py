"""The network's inputs for frames of labelled clips, kept on disk so that they are computed once."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from napari_spacetime.core.clip import as_clip
from napari_spacetime.core.progress import silent
from napari_spacetime.grouping.filtering import filter_window, frames_needed
from napari_spacetime.grouping.footage import read_footage
from napari_spacetime.grouping.plan import make_plan
from napari_spacetime.grouping.things import inputs
from napari_spacetime.settings.grouping import GroupingSettings
from scripts.fit_grouping import generated, real
from scripts.fit_grouping.generated.chance import SIDE, Chance
from scripts.fit_grouping.labelled import ANY, DEAD, FIELD, THING, UNKNOWN, Labelled

EXAMPLE = np.dtype(
    [
        ("fine", np.float16, (SIDE // 2, SIDE // 2, inputs.FINE_PLANES)),
        ("coarse", np.float16, (SIDE // 4, SIDE // 4, inputs.COARSE_PLANES)),
        ("allowed", np.uint8, (SIDE, SIDE)),
        ("contact", np.uint8, (SIDE, SIDE)),
    ]
)
_PANNING = 0.4
"""Pixels a frame above which the ground of a real video is taken to be a field."""


def _examples(chance: Chance, clip: Labelled, count: int) -> Iterator[np.ndarray]:
    """Squares of up to `count` frames of one window, most of them with something in them."""
    plan, source, distinct = make_plan(as_clip(clip.stack), GroupingSettings.parse())
    known = np.flatnonzero(np.isin(distinct, clip.times))
    if not len(known):
        return
    footage, first = read_footage(plan, source, silent), chance.pick(*known)
    frames = next(frames for frames in map(plan.frames, plan.windows) if frames[1] > first)
    planes = inputs.Inputs(footage, filter_window(plan, source.data[slice(*frames_needed(plan, frames))], frames))
    fine = np.empty((inputs.FINE_PLANES, *(side // 2 for side in plan.frame)), np.float32)
    coarse = np.empty((inputs.COARSE_PLANES, *(side // 4 for side in plan.frame)), np.float32)
    times = chance.rng.permutation(known[(known >= frames[0]) & (known < frames[1])])
    for t in np.resize(times, min(count, len(times) * (1 + (max(plan.frame) > 1.2 * SIDE)))):
        planes.fill(t, fine, coarse)
        truth = clip.truth(distinct[t])
        if np.hypot(*footage.pan[t]) > _PANNING:
            truth.allowed[truth.allowed == DEAD | FIELD] = FIELD
        things = np.argwhere(truth.allowed == THING)
        middle = chance.rng.uniform(0, plan.frame)
        if len(things) and chance.odds(0.75):
            middle = chance.pick(*things[:: len(things) // 50 + 1]) + chance.rng.uniform(-0.35, 0.35, 2) * SIDE
        corner = (middle - SIDE / 2).clip(0, np.maximum(np.subtract(truth.allowed.shape, SIDE), 0)).astype(int) // 4 * 4
        example = np.zeros((), EXAMPLE)
        example["allowed"], example["contact"] = ANY, UNKNOWN
        for name, values in zip(EXAMPLE.names, (fine, coarse, truth.allowed, truth.contact), strict=True):
            side = len(example[name])
            top, left = corner * side // SIDE
            part = (np.moveaxis(values, 0, -1) if values.ndim == 3 else values)[top : top + side, left : left + side]
            example[name][: part.shape[0], : part.shape[1]] = part
        yield example


def _kept(path: Path, examples: Iterator[np.ndarray]) -> np.ndarray:
    """The examples in `path`, which are only computed if it does not exist."""
    if not path.exists():
        with path.with_suffix(".part").open("wb") as file:
            file.writelines(example.tobytes() for example in examples)
        path.with_suffix(".part").rename(path)
    return np.memmap(path, EXAMPLE, "r")


def generated_examples(folder: Path, seeds: range) -> np.ndarray:
    """Three frames of each generated scene."""
    examples = (example for seed in seeds for example in _examples(Chance(seed), generated.draw(seed), 3))
    return _kept(folder / f"generated-{seeds.start}-{seeds.stop}.examples", examples)


def real_examples(folder: Path, recording: real.Recording) -> np.ndarray:
    """Frames of many variations of one clip. Laboratory clips are fewer, so each is varied more often."""
    laboratory = recording.laboratory

    def examples() -> Iterator[np.ndarray]:
        forms = [real.labelled(recording, points) for points in (False, False, True)]
        for seed in range(48 if laboratory else 16):
            chance = Chance(seed + sum(recording.name.encode()) * 1000)
            yield from _examples(chance, real.varied(chance, forms[seed % 3], laboratory), 4 if laboratory else 7)

    return _kept(folder / f"{recording.name}.examples", examples())
