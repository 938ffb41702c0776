"""The footprint of each flashing thing: the pixels that brighten with it.

The strongest flash is outlined and subtracted, over and over. So things that touch or overlap are told apart by when
they flash. A `movie` is what `read_changes` gives.
"""

import math
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.blocks import frame_ranges
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.planes import blur, dilate, erode, quantile
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.core.pyramid import enlarge
from napari_spacetime.grouping.pixels.footage import FAINTEST
from napari_spacetime.grouping.plan import GroupingPlan
from napari_spacetime.grouping.things.flashes.changes import ranked, read_changes
from napari_spacetime.grouping.things.flashes.signs import DARKER, STAGE, Signs

_ACTIVE, _SEED = 3.0, 5.0
"""In standard deviations of a blurred pixel at rest: from where it counts as lit, and what a seed has to reach."""
_REACH = 2.5
"""A footprint lies within this many usual widths of its seed."""
_LIT = (0.8, 0.3, 0.3)
"""In each round, a footprint is drawn from the steps in which its trace is above this share of its peak. A seed where
two things overlap has the flashes of both, so the first round goes by the brightest alone."""
_MOST_LIT = 32
"""Further steps add little to a footprint."""
_EDGE = 0.3
"""A footprint ends where its flashes have this share of their height."""
_SURROUND, _FEWEST_AROUND = 0.14, 8
"""The height around a footprint, and its scatter, are under this share. They are taken from so many pixels or more."""
_CERTAIN = 8.0
"""A thing's trace reaches this many standard deviations of its rest..."""
_CRISP, _CERTAIN_IF_CRISP = 0.06, 4.0
"""...or fewer, if the scatter around it is as low as this: a busy cell is seldom at rest, but has a clear outline."""
_WAIST = 0.7
"""Things that always flash together are cut apart where they narrow by this many pixels on either side."""
_SOLID, _LONGEST = 0.8, 3.0
"""A thing fills this share of the ellipse of its spread, which is at most so many times as long as it is wide."""
_TINY, _SPECK = 0.3, 0.4
"""Twigs of cells flash too. A thing has these shares of the usual area by the `Signs`, and by all the footprints."""
_FAINT = 0.25
"""A footprint that is not crisp, and has under this share of the usual height, is a part of the glow."""
_OWN = 0.5
"""At least this share of a footprint belongs to no other."""


@dataclass(frozen=True, eq=False)
class _Footprint:
    box: tuple[slice, ...]
    weights: np.ndarray
    """(y, x) in the box: the height of its flashes, which is about 1 inside it."""
    body: np.ndarray
    """(y, x) bool in the box."""
    trace: np.ndarray
    crisp: bool = False


def _rest_variance(values: np.ndarray) -> np.ndarray:
    """Along the first axis, from how far the `values` get below zero: flashes only go up."""
    below = np.minimum(values, 0)
    return 2 * np.einsum("t...,t...->...", below, below) / len(below)


def _power(movie: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """(y, x): the sum of the squares of what each blurred pixel has above `_ACTIVE`, in units of its `noise`."""
    power = np.zeros(noise.shape, np.float32)
    for start, stop in frame_ranges(len(movie), max(2**18 // noise.size, 1)):
        above = blur(movie[start:stop])
        above -= np.float32(_ACTIVE) * noise
        np.maximum(above, 0, out=above)
        power += np.einsum("tyx,tyx->yx", above, above)
    return power / noise**2


def _around(place: tuple[int, ...], reach: int) -> tuple[slice, ...]:
    return tuple(slice(max(at - reach, 0), at + reach + 1) for at in place)


def _trace(patch: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How much of the (y, x) `weights` each picture of a `patch` holds. Most of them are zero, and are not read."""
    box = tuple(slice(at.min(), at.max() + 1) for at in weights.nonzero())
    return np.einsum("tyx,yx->t", patch[:, *box], weights[box] / np.square(weights[box]).sum())


def _grow(movie: np.ndarray, seed: tuple[int, ...], reach: int) -> _Footprint | None:
    """The footprint of what flashes at `seed`: by turns, its pixels from its trace, and its trace from its pixels."""
    box = _around(seed, reach)
    patch = movie[:, *box]
    body = np.zeros(patch.shape[1:], bool)
    body[_around((seed[0] - box[0].start, seed[1] - box[1].start), 1)] = True
    trace = _trace(patch, body.astype(np.float32))
    for share in _LIT:
        lit = trace.argsort()[-_MOST_LIT:]
        lit = lit[trace[lit] > share * trace.max()]
        weights = np.einsum("t,tyx->yx", trace[lit] ** 2, patch[lit])
        weights += blur(weights)
        if (height := quantile(weights[body], 0.8)) <= 0:
            return None
        weights /= height
        parts = ndi.label(weights > _EDGE)[0]
        body = parts == np.bincount(parts[body])[1:].argmax() + 1
        trace = _trace(patch, weights * body)
    return _Footprint(box, weights, body, trace)


def _examine(movie: np.ndarray, found: _Footprint, taken: np.ndarray, least_noise: float) -> _Footprint | None:
    """The footprint, if it has an edge, and gets brighter than its surroundings by far more than it gets darker."""
    ring = dilate(found.body, 3) & ~dilate(found.body)
    if (free := ring & ~taken[found.box]).sum() > _FEWEST_AROUND:
        ring = free
    around, patch = found.weights[ring], movie[:, *found.box]
    level = quantile(around, 0.5)
    scatter = quantile(np.abs(around - level), 0.5)
    if not len(around) or max(level, scatter) > _SURROUND:
        return None
    trace = _trace(patch, found.body.astype(np.float32)) - ranked(patch[:, ring].T)
    trace -= ranked(trace)
    crisp = scatter < _CRISP and found.weights[dilate(found.body, 2)].min() > -DARKER
    needed = (_CERTAIN_IF_CRISP if crisp else _CERTAIN) * np.sqrt(_rest_variance(trace) + least_noise)
    return replace(found, crisp=crisp) if trace.max() > needed else None


def _cut_at_waists(body: np.ndarray, usual_area: float) -> list[np.ndarray]:
    if body.sum() > usual_area:
        depth = ndi.distance_transform_edt(body)
        for level in np.arange(depth.max() / 2, depth.max(), _WAIST / 2):
            cores = ndi.label(depth > level, np.ones((3, 3)))[0]
            deep = np.unique(cores[depth > level + _WAIST])
            if len(deep) > 1:
                nearest = np.argmin([ndi.distance_transform_edt(cores != core) for core in deep], 0)
                return [part for n in range(len(deep)) for part in _cut_at_waists(body & (nearest == n), usual_area)]
    return [body]


def _compact(body: np.ndarray) -> bool:
    narrow, wide = np.linalg.eigvalsh(np.cov(body.nonzero(), bias=True) + np.eye(2) / 12)
    return bool(body.sum() > _SOLID * 4 * np.pi * math.sqrt(narrow * wide) and wide < _LONGEST**2 * narrow)


def _subtract(movie: np.ndarray, found: _Footprint) -> tuple[slice, ...]:
    """Take a thing's flashes out of its footprint and the pixels around it. Returns the box that this changes."""
    near, lit, patch = dilate(found.body, 2), found.trace.clip(0), movie[:, *found.box]
    light = patch[:, near]
    patch[:, near] = light - np.outer(lit, (lit @ light / (lit @ lit)).clip(0))
    places = (side.start + at for side, at in zip(found.box, near.nonzero(), strict=True))
    return tuple(slice(max(at.min() - 2, 0), at.max() + 3) for at in places)


def _take_apart(
    movie: np.ndarray, width: float, least_noise: float, moved: np.ndarray, progress: Progress
) -> list[_Footprint]:
    """The footprints in a `movie`, which is used up. None lies where something has `moved`."""
    noise = np.sqrt(blur(_rest_variance(blur(movie[:: max(len(movie) // 100, 1)])), 3) + np.float32(least_noise))
    power, weakest, usual = _power(movie, noise) * ~moved, (_SEED - _ACTIVE) ** 2, np.pi / 4 * width**2
    taken, things, seeds, smallest = moved.copy(), [], np.count_nonzero(power > weakest), max(_TINY * usual, 3)
    while power.flat[best := power.argmax()] > weakest:
        progress(STAGE, 1 - np.count_nonzero(power > weakest) / seeds)
        seed = divmod(int(best), power.shape[1])
        power[_around(seed, 1)] = 0
        if (found := _grow(movie, seed, math.ceil(_REACH * width))) is None:
            continue
        if found.body.sum() < smallest or not (thing := _examine(movie, found, taken, least_noise)):
            power[found.box][found.body & (found.weights > 2 * _EDGE)] = 0
            continue
        for part in _cut_at_waists(ndi.binary_fill_holes(found.body), usual):  # a nucleus is often dark
            body = blur(part.astype(np.float32)) > 0.5
            if body.sum() >= smallest and np.mean(taken[found.box][body]) < 1 - _OWN and _compact(body):
                things.append(replace(thing, body=body))
                taken[found.box] |= body
        box = _subtract(movie, found)
        np.minimum(power[box], _power(movie[:, *box], noise[box]), out=power[box])
    return things


def _draw(things: list[_Footprint], shape: tuple[int, ...], pixel: int) -> np.ndarray:
    """(y, x) labels from 1. A pixel in two footprints goes to the one that lights it more."""
    labels, lights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
    for label, thing in enumerate(things, 1):
        # Between binned pixels, the weights place the edge. They have to agree with the body first.
        weights = np.where(thing.body, thing.weights.clip(1.1 * _EDGE), thing.weights.clip(max=0.9 * _EDGE))
        weights = np.maximum(weights, erode(thing.body), dtype=np.float32)  # a neighbour takes nothing from its middle
        weights = enlarge(weights, tuple(pixel * side for side in weights.shape))
        box = tuple(
            slice(pixel * at.start, pixel * at.start + n) for at, n in zip(thing.box, weights.shape, strict=True)
        )
        light = (weights > _EDGE) * weights * thing.trace.max()
        labels[box][light > lights[box]] = label
        np.maximum(lights[box], light, out=lights[box])
    return labels


def outline_flashes(plan: GroupingPlan, source: Volume, signs: Signs, progress: Progress) -> np.ndarray:
    """(y, x) labels, from 1, of the things that flash, as they lie in the middle frame."""
    movie, pixel = read_changes(plan, source, signs.width, span(progress, 0, 0.4))
    y, x = ((np.arange(n) * pixel + pixel // 2) // 2 for n in movie.shape[1:])
    things = _take_apart(movie, signs.width / pixel, FAINTEST**2 / 4, signs.moved[y][:, x], span(progress, 0.4, 1))
    if things:
        areas = np.array([thing.body.sum() * pixel**2 for thing in things])
        heights, crisp = np.array([thing.trace.max() for thing in things]), np.array([thing.crisp for thing in things])
        area, height = (
            np.quantile(part, 0.5, weights=areas * heights, method="inverted_cdf") for part in (areas, heights)
        )
        shown = np.bincount(_draw(things, plan.shape[1:], pixel).ravel(), minlength=len(things) + 1)[1:]
        # A few large things must not make specks of all the others.
        least = max(_SPECK * min(area, np.pi * signs.width**2 / 2), plan.settings.min_size or 1)
        things = list(
            compress(things, (shown >= np.maximum(_OWN * areas, least)) & (crisp | (heights > _FAINT * height)))
        )
    return _draw(things, plan.shape[1:], pixel)
