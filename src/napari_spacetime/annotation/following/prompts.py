"""A mask from one click or one box, by the cues that Follow uses."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.annotation.following.appearance import Look, own_odds
from napari_spacetime.annotation.following.cues import CueCollector, Cues
from napari_spacetime.annotation.following.filters import smoothed, squared
from napari_spacetime.annotation.following.footage import Moment
from napari_spacetime.annotation.following.masks import without_pinholes
from napari_spacetime.annotation.following.model import Model
from napari_spacetime.annotation.following.windows import SearchWindow, moved
from napari_spacetime.core.box import Box
from napari_spacetime.core.planes import blur, dilate

_NARROWEST = 6
"""A click may mean a thing of this many pixels across, or of any doubling of that which fits the frame."""
_CLICK_PIXELS = 112**2
"""The size of the window for each width that a click may mean."""
_PASSES = 2
_REACHES = ((10.0, 0.05), (30, 0.3), (300, 1), (300, 5))
"""For `smoothed`: how far a click's influence spreads, and how firmly edges stop it."""


class Prompt(NamedTuple):
    """What the user points at."""

    box: Box
    """The box round a thing. One of a single pixel is a click."""
    held: np.ndarray
    """(y, x) bool: what the label has so far."""
    taken: np.ndarray
    """(y, x) bool: the other labels."""
    cut: bool = False
    """Whether a part of `held` is meant, and not something outside it."""


@dataclass
class Selection:
    """One reading of a prompt, with the evidence that fitting learns from."""

    window: SearchWindow
    chance: np.ndarray
    confidence: float
    cues: Cues
    summary: dict[str, float]

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """On the pixels of a frame."""
        mask, box = np.zeros(shape, bool), self.window.box(shape)
        mask[box.slices] = self.window.spread(self.chance, box) > 0.5
        return mask


def candidates(moment: Moment, prompt: Prompt, model: Model) -> list[Selection]:
    """What a prompt may mean: one mask for a box, and one for each width of thing for a click."""
    shape, box = moment.frame.shape, prompt.box
    corners = np.array([box[:2], box[2:]]) - [[0], [1]]
    if box.shape != (1, 1):
        windows = [SearchWindow.around(corners, math.prod(box.shape), shape)]
    else:
        widths = [_NARROWEST * 2**i for i in range(max(int(np.log2(min(shape) / _NARROWEST)), 1))]
        windows = [SearchWindow.around(corners + np.array([[-w], [w]]), w**2, shape, _CLICK_PIXELS) for w in widths]
    return [_judge(moment, window, prompt, model, _NARROWEST * 2**i) for i, window in enumerate(windows) if window]


def selected(moment: Moment, prompt: Prompt, model: Model) -> tuple[np.ndarray, float]:
    """The (y, x) mask that a prompt most likely means, with at least the pixel that was clicked, and the confidence."""
    best = max(candidates(moment, prompt, model), key=lambda one: one.confidence)
    mask = best.mask(moment.frame.shape)
    if prompt.box.shape == (1, 1):
        mask[prompt.box.slices] = True
    return mask & prompt.held if prompt.cut else mask, best.confidence


def _judge(moment: Moment, window: SearchWindow, prompt: Prompt, model: Model, pixels_wide: float) -> Selection:
    frame, clicked, place = moment.frame, prompt.box.shape == (1, 1), window.box(moment.frame.shape)
    picture = frame.read(window.to_frame, window.shape)
    evidence = CueCollector(moment, window, max(float(picture.var((1, 2)).sum()), 1e-6))
    low, high = moved(window.from_frame, np.array([prompt.box[:2], prompt.box[2:]]) - 0.5)
    centre, half = (low + high) / 2, np.full(2, pixels_wide / window.step) if clicked else (high - low) / 2
    y, x = np.abs(np.indices(window.shape) - centre[:, None, None]).astype(np.float32) / half[:, None, None].astype(
        np.float32
    )
    held, taken = (window.read(mask[place.slices], place) for mask in (prompt.held, prompt.taken))
    free = held if prompt.cut else 1 - np.maximum(held, taken)
    radius, out_of_box = np.hypot(y, x), np.maximum(y, x)
    guess = free * (np.exp(-8 * radius**2) if clicked else np.clip(1.4 - radius, 0, 1) * (out_of_box < 1))
    width, cues = float(np.sqrt(half.prod())), evidence.cues
    normal = (picture - picture.mean((1, 2), keepdims=True)) * np.float32(1.2 / evidence.variance**0.5)
    look = Look(normal, centre, width)
    bins = [*look.bins, *_add_motion(evidence, guess)]
    spot = tuple(np.clip(np.rint(centre), 0, np.subtract(window.shape, 1)).astype(int))
    cues |= {
        "mask": 2 * guess - 1,
        "radius": np.minimum(radius, 2),
        "out of box": np.tanh(8 * (out_of_box - 1)) * (not clicked),
        "free": 2 * free - 1,
        "held": held,
        "colour": own_odds(bins[0], guess),
        "texture": own_odds(bins[1], guess),
        "held colour": own_odds(bins[0], held) * held.any(),
        "held velocity": own_odds(bins[3], held) * held.any(),
        "grain": look.grain,
        "unlike spot": 0.5 * np.log(squared(normal - blur(normal)[:, *spot, None, None]) + 0.02),
        "clicked": np.full(window.shape, clicked, np.float32),
        "cut": np.full(window.shape, prompt.cut, np.float32),
    }
    ground = (out_of_box > (1.1 if clicked else 1)).astype(np.float32)
    near, far = look.distances(look.examples(np.maximum(guess, 0.5 * (1 - ground)), 0.5, np.random.default_rng(0)))
    cues |= {"patch": far - near, "unlike ground": far}
    _add_reach(evidence, np.exp(-60 * radius**2) if clicked else guess**4, ground)
    prediction = model["prompt"].on(cues, window.shape)
    for _ in range(_PASSES):
        cues |= evidence.context(prediction, bins, width)
        prediction = model["prompt again"].on(cues, window.shape)
    chance = free / (1 + np.exp(-prediction)) * (clicked | (out_of_box < 1.02))
    if clicked:  # only what hangs together with the click
        chance[spot] = 1
        pieces = ndi.label(chance > 0.5)[0]
        chance *= dilate(pieces == pieces[spot])
    chance = free * without_pinholes(chance)
    summary = _summarise(evidence, chance, ground)
    return Selection(window, chance, model["prompt confidence"].of(summary), cues, summary)


def _add_motion(evidence: CueCollector, guess: np.ndarray) -> list[np.ndarray]:
    """Add the cues of motion and of change, and return each pixel's bins by them."""
    moment, to_frame = evidence.moment, evidence.window.to_frame
    bins: list[np.ndarray] = []
    for name, other in (("last", moment.preceding), ("next", moment.following)):
        motion = evidence.motion(other.read, to_frame, moment.frame.to(other) @ to_frame, guess)
        if not bins:
            evidence.measure_noise(motion)
        bins.append(evidence.add_motion(name, motion, guess))
    return [*bins, evidence.add_background(guess)]


def _add_reach(evidence: CueCollector, seed: np.ndarray, ground: np.ndarray) -> None:
    """Add how easily each pixel is reached from the `seed` and from the `ground`, and the main cues' local means."""
    cues = evidence.cues
    names = "last velocity", "next velocity", "next speed", "foreground", "foreground odds", "patch", "colour", "free"
    jobs = [(plane, reach, firmness) for reach, firmness in _REACHES for plane in (seed, ground)]
    planes = smoothed(jobs + [(cues[name], 8, 0.3) for name in names], evidence.edges)
    for i in range(len(_REACHES)):
        inner, outer = (np.log(plane / (plane.max() + 1e-20) + 1e-4) / 3 for plane in planes[2 * i : 2 * i + 2])
        cues |= {f"reached {i}": inner + 1, f"reached from outside {i}": outer + 1}
    cues |= {f"{name}, within edges": plane for name, plane in zip(names, planes[len(jobs) :], strict=True)}


def _summarise(evidence: CueCollector, chance: np.ndarray, ground: np.ndarray) -> dict[str, float]:
    """What the confidence is judged from: the mask's size, and how it and its rim differ from what lies round it."""
    inside = chance > 0.5
    rim, area = dilate(inside, 2) & ~inside, inside.sum() + 1
    names = (
        "foreground",
        "next speed",
        "grain",
        "unlike ground",
        "context 0",
        "context 14",
        "context 15",
        "context 17",
        "context 18",
        "context 21",
        "held",
    )
    summary = {
        f"{name} {side}": float(evidence.cues[name][where].sum() / (where.sum() + 1))
        for name in names
        for side, where in (("inside", inside), ("outside", rim))
    }
    return summary | {
        "share": float(np.log(area / inside.size)) / 2,
        "cells": float(np.log(area)) / 3 - 2,
        "sureness": 3 * float(chance[inside].sum() / (area + chance[~inside].sum())),
        "spills": 3 * float(ground[inside].sum() / area),
        "ragged": float(np.log((rim.sum() + 1) / area**0.5)) - 2,
        "clicked": float(evidence.cues["clicked"][0, 0]),
        "cut": float(evidence.cues["cut"][0, 0]),
    }
