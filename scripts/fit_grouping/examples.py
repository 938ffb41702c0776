"""The network's inputs and wanted answers for frames of labelled clips, kept on disk so that they are computed once."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_spacetime.core.clip import as_clip
from napari_spacetime.core.progress import silent
from napari_spacetime.grouping.pixels import inputs
from napari_spacetime.grouping.pixels.footage import read_footage
from napari_spacetime.grouping.pixels.views import Viewer
from napari_spacetime.grouping.plan import make_plan
from napari_spacetime.grouping.things.clearance import clearance_and_radius
from napari_spacetime.settings.grouping import GroupingSettings
from scripts.fit_grouping import generated, real
from scripts.fit_grouping.generated.chance import SIDE, Chance
from scripts.fit_grouping.labelled import ANY, DEAD, FIELD, THING, Labelled
from scripts.fit_grouping.varying import varied

INPUT_STEPS, CLEARANCE_STEPS, RADIUS_STEPS = 48, 254, 24
"""Whole numbers for each unit of an input, for full clearance, and for each doubling of a radius."""
UNKNOWN = 255
"""In `clearance` and `radius`."""
EXAMPLE = np.dtype(
    [
        ("fine", np.int8, (SIDE // 2, SIDE // 2, inputs.FINE_PLANES)),
        ("coarse", np.int8, (SIDE // 4, SIDE // 4, inputs.COARSE_PLANES)),
        ("wanted", np.uint8, (SIDE, SIDE, 3)),  # the allowed sorts, the clearance and the radius
    ]
)
_PANNING = 0.4
"""Pixels a frame above which the background of a real video is taken to be a field."""
_DRIFTING = 0.08
"""Pixels a frame above which a drift that was cancelled may have been a field's whole motion."""


def _examples(chance: Chance, clip: Labelled, count: int) -> Iterator[np.ndarray]:
    """Squares of up to `count` frames, most of them with something in them."""
    plan, frames, distinct = make_plan(as_clip(clip.stack), GroupingSettings.parse(), silent, clip.steady)
    # No estimate is exact on real footage, so the network learns not to lean on them.
    plan = replace(plan, levels=replace(plan.levels, noise=plan.levels.noise * chance.scale(0.75, 1.35)))
    footage = read_footage(plan, frames, silent)
    viewer, known = Viewer(footage), np.flatnonzero(np.isin(distinct, clip.times))
    drifts = np.ptp(plan.steadying.shifts, axis=0).max() > _DRIFTING * plan.shape[0]
    for t in chance.rng.permutation(known)[:count].tolist():
        truth = clip.truth(distinct[t])
        clearance, radius = clearance_and_radius(truth.things)
        pans = np.hypot(*footage.pan[t]) > _PANNING
        allowed = np.where(pans & (truth.allowed == DEAD | FIELD), FIELD, truth.allowed)
        allowed = np.where(drifts & (allowed == FIELD), DEAD | FIELD, allowed)
        wanted = [allowed, CLEARANCE_STEPS * clearance, RADIUS_STEPS * np.log2(radius.clip(1))]
        planes = [INPUT_STEPS * part for part in inputs.network_inputs(footage, viewer.view(t))]
        planes = [np.rint(part).clip(-127, 127) for part in planes] + [np.nan_to_num(wanted, nan=UNKNOWN)]
        things, middle = np.argwhere(allowed == THING), chance.rng.uniform(0, plan.frame)
        if len(things) and chance.odds(0.75):
            middle = things[chance.rng.integers(len(things))] + chance.rng.uniform(-0.35, 0.35, 2) * SIDE
        corner = (middle - SIDE / 2).clip(0, np.maximum(np.subtract(allowed.shape, SIDE), 0)).astype(int) // 4 * 4
        example = np.zeros((), EXAMPLE)
        example["wanted"] = ANY, UNKNOWN, UNKNOWN
        for name, values in zip(EXAMPLE.names, planes, strict=True):
            side = len(example[name])
            top, left = corner * side // SIDE
            part = np.moveaxis(values[:, top : top + side, left : left + side], 0, -1)
            example[name][: part.shape[0], : part.shape[1]] = part
        yield example


def _keep(path: Path, examples: Iterator[np.ndarray]) -> Path:
    """Write the `examples` to `path`, unless it exists."""
    if not path.exists():
        with path.with_suffix(".part").open("wb") as file:
            file.writelines(example.tobytes() for example in examples)
        path.with_suffix(".part").rename(path)
    return path


def generated_examples(folder: Path, mixture: str, seeds: range) -> Path:
    """The file with three frames of each scene."""
    scenes = ((chance, generated.draw(chance, mixture)) for chance in map(Chance, seeds))
    examples = (example for chance, scene in scenes for example in _examples(chance, scene, 3))
    return _keep(folder / f"{mixture}-{seeds.start}-{seeds.stop}.examples", examples)


def real_examples(folder: Path, recording: real.Recording, seeds: range) -> Path:
    """The file with frames of some variations of one clip."""

    def examples() -> Iterator[np.ndarray]:
        clip, laboratory = real.labelled(recording), recording.laboratory
        shortest = int(recording.source.get("shortest", 0))
        for seed in seeds:
            chance = Chance(seed + sum(recording.name.encode()) * 1000)
            yield from _examples(chance, varied(chance, clip, laboratory, shortest), 4 if laboratory else 6)

    return _keep(folder / f"{recording.name}-{seeds.start}-{seeds.stop}.examples", examples())


def load(path: Path) -> np.ndarray:
    """The examples of a file, unread."""
    return np.memmap(path, EXAMPLE, "r")
