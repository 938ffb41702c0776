"""Using the weights so far on an example, and noting the cues beside the truth."""

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.annotation.following import footage
from napari_spacetime.annotation.following.model import Model
from napari_spacetime.annotation.following.prompts import Prompt, Selection, candidates
from napari_spacetime.annotation.following.track import Prediction, Track
from napari_spacetime.annotation.shapes import overlap as iou
from napari_spacetime.core.box import Box
from napari_spacetime.core.planes import dilate
from scripts.fit_follow.clips import Example, Random

PIXELS = 160
"""Noted from each window, for each of the two predictions."""
MISSED = 1.25
"""A missed pixel counts more than a stray one, since a part that is dropped is forgotten, and seldom comes back."""
ASTRAY = 0.25
Notes = dict[str, list]
"""For each stage, rows of (names of cues, their values, the truth, its weight)."""


def note_pixels(
    notes: Notes, stage: str, seen: Prediction | Selection, truth: np.ndarray, cells: np.ndarray, random: Random
) -> None:
    """Keep some of the `cells` of a window: mostly those near the thing, where mistakes are made."""
    if len(cells):
        near = dilate((truth > 0.5) | (seen.chance > 0.3) | (seen.cues["mask"] > 0), 6)
        interest = np.where(near.flat[cells], 1.0, 0.25)
        chosen = np.unravel_index(random.choice(cells, PIXELS, p=interest / interest.sum()), truth.shape)
        names = [name for name in seen.cues if stage in ("second", "prompt again") or not name.startswith("context")]
        table = np.stack([seen.cues[name][chosen] for name in names], 1)
        # Pixels far from the thing were drawn less often, which their weight partly makes up for.
        inside = truth[chosen] > 0.5
        weight = np.where(inside, MISSED if stage == "second" else 1, np.where(near[chosen], 1, 2))
        notes[stage].append((names, table, inside, weight))


def note_overlap(notes: Notes, stage: str, seen: Prediction | Selection, overlap: float) -> None:
    """Keep how good a whole mask was."""
    notes[stage].append((list(seen.summary), np.float32([[*seen.summary.values()]]), [overlap], [1]))


def following(example: Example, model: Model, notes: Notes, random: Random) -> list[float]:
    """Follow the thing of an example. After a few frames astray, start afresh from the truth."""
    stack, truth, track, overlaps, poor = example.stack, example.truth, None, [], 0
    for moment in footage.moments(stack, 0, len(stack) - 1, footage.levels_of(stack[0])):
        frame, t = moment.frame, moment.frame.t
        if track is None or poor > 3:
            whole = truth[t].sum() > max(20, 0.6 * np.median(truth.sum((1, 2))))
            track, poor = Track(frame, truth[t], example.others[t], model) if whole else None, 0
            continue
        prediction, others, overlap = track.judge(moment), None, 0.0
        if prediction is not None:
            box = prediction.window.box(frame.shape)
            true, others = (prediction.window.read(mask[t][box.slices], box) for mask in (truth, example.others))
            found, cell = prediction.chance > 0.5, prediction.window.step**2
            both = (found & (true > 0.5)).sum() * cell
            overlap = min(both / max(found.sum() * cell + truth[t].sum() - both, 1), 1)
            note_pixels(notes, "first", prediction, true, np.arange(true.size), random)
            note_pixels(notes, "second", prediction, true, prediction.open_cells, random)
            note_overlap(notes, "confidence", prediction, overlap)
            others = others * (prediction.chance < 0.9)
        there = track.advance(frame, prediction, others)
        if truth[t].any() or there:
            overlaps.append(overlap)
            poor = poor + 1 if overlap < ASTRAY else 0
    return overlaps


def click_on(mask: np.ndarray, random: Random) -> tuple[Box, np.ndarray]:
    """A click well inside the thickest piece of a mask, and that piece."""
    depth = ndi.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    y, x = random.choice(np.argwhere(depth >= 0.7 * depth.max())).tolist()
    pieces = ndi.label(mask, np.ones((3, 3)))[0]
    return Box(y, x, y + 1, x + 1), pieces == pieces[y, x]


def box_on(mask: np.ndarray, random: Random) -> Box:
    """A box that is a little loose, as one drawn by hand is."""
    tight = Box.around(*np.nonzero(mask))
    slack = np.rint(random.uniform(-0.02, 0.1, 4) * np.tile(tight.shape, 2) + 1) * [-1, -1, 1, 1]
    return Box(*(tight + slack).astype(int).tolist()).grown(0, mask.shape)


def prompting(example: Example, model: Model, notes: Notes, random: Random) -> list[float]:
    """Select the thing in one frame by a click and in another by a box, and mend each mask by a further click."""
    stack, overlaps, areas = example.stack, [], example.truth.sum((1, 2))
    for by_box in (False, True, True) if areas.max() > 20 else ():
        t = int(random.choice(np.flatnonzero(areas > 0.7 * areas.max())))
        moment, truth = next(footage.moments(stack, t, t, footage.levels_of(stack[t]))), example.truth[t]
        held, taken = np.zeros_like(truth), example.others[t] & (random.random() < 0.5)
        for turn in range(1 if by_box and random.random() < 0.6 else 2):
            cut = (held & ~truth).sum() > (truth & ~held).sum()
            if (wrong := held & ~truth if cut else truth & ~held).sum() < 0.05 * truth.sum():
                break
            box, wanted = (box_on(truth, random), truth) if by_box and not turn else click_on(wrong, random)
            readings = candidates(moment, Prompt(box, held, taken, cut), model)
            fits = [iou(one.mask(truth.shape), wanted) for one in readings]
            for one, fit in zip(readings, fits, strict=True):
                place = one.window.box(truth.shape)
                true = one.window.read(wanted[place.slices], place)
                note_overlap(notes, "prompt confidence", one, fit)
                # Each width of window learns only the things that suit it.
                if box.shape != (1, 1) or (wanted[place.slices].sum() > 0.8 * wanted.sum() and true.mean() > 0.015):
                    for stage in ("prompt", "prompt again") * 3:
                        note_pixels(notes, stage, one, true, np.arange(true.size), random)
            mask = max(readings, key=lambda one: one.confidence).mask(truth.shape)
            held = held & ~mask if cut else held | mask
            overlaps.append(iou(held, truth))
    return overlaps
