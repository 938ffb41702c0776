"""Whether a clip shows things that flash in place. The cheapest tests come first, and most clips fail those."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.lazy import Volume, fetch, window
from napari_spacetime.core.planes import blur, dilate, quantile
from napari_spacetime.core.progress import Progress
from napari_spacetime.grouping.pixels.footage import FAINTEST, HALF_NOISE, Footage
from napari_spacetime.grouping.pixels.variation import Variation, add_travel
from napari_spacetime.signals.steadying import Steadying

STAGE = "Looking for flashes"
_ONE_SIDED = 1.6
"""A place that flashes rises this many times further above its mean than it falls below it."""
_FEWEST_FRAMES = 30
"""A shorter clip has too little rest to tell a flash by."""
_NOISE_RISE, _CLEAR = 0.8, 1.8
"""In standard deviations of a half-size picture's noise: the usual rise or fall of noise, and one that is beyond it."""
_RESTLESS = 3.0
"""A beat has this many times the variance of the noise from one frame to the next."""
_PASSED = 0.1
"""Over the square of its contrast, `_passage` is 0.2 or more where something went by."""
_PROBES, _ENOUGH, _WEAKEST = 9, 3, 0.25
"""The strongest places are examined: so many at most, down to this share of the first. So many flashes are enough."""
_BLOCK = 256
_TRIP = 32
"""Frames. What passes and comes back within so many cancels."""
_AROUND = 8
"""Frames on either side of a peak that are examined."""
_WIDEST, _LARGEST_SHARE = 48, 0.15
"""A thing that is wider, in half-size pixels, or fills more of the view, is a field."""
_LIT = 0.25
"""The share of its peak above which a flash is going on."""
_TOP, _FLAT = 0.7, 0.65
"""What is above this share of its peak for so much of the time that it is lit is a thing that came and stayed."""
_OTHER_SHAPES = 0.12
"""The share of a flash's power that may lie, beyond the noise, in other shapes than that of its peak."""
DARKER = 0.35
"""What moves darkens the place that it leaves. Beside a flash, nothing darkens by this share of its peak."""


class Signs(NamedTuple):
    """What the strongest flashes say of a clip."""

    width: float
    """The usual width of a flash at half its height, in pixels."""
    moved: np.ndarray
    """(y, x) bool at half size: where something went by."""
    strong: np.ndarray
    """The same for any change that is not much weaker than the flashes, or that is quick and lasting."""


def wide_parts(mask: np.ndarray, width: float) -> np.ndarray:
    """The connected parts of a half-size `mask` that have a few times the area of a thing of this `width`."""
    parts = ndi.label(mask)[0]
    return mask & (np.bincount(parts.ravel()) > width**2 / 2).take(parts)


def _shared(change: np.ndarray) -> np.ndarray:
    """(t, 1, 1): the median of each (y, x) `change`. It is the glow of the tissue, or bleaching that is still there."""
    step = max(min(change.shape[1:]) // 8, 1)
    return np.median(change[:, ::step, ::step], (1, 2), keepdims=True)


def _traces(source: Volume, steadying: Steadying, rest: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(t, n): how far the half-size pictures `source` are above their `rest` at (n, 2) `places` of the middle frame."""
    pictures = fetch(source)
    y, x = np.rint(places + steadying.shifts[:, None] / 2).astype(int).clip(0, np.array(rest.shape) - 1).T
    step = max(min(rest.shape) // 8, 1)
    shared = _shared(pictures[:, ::step, ::step] - rest[::step, ::step])[:, 0]
    return pictures[np.arange(len(pictures)), y, x].T - rest[*places.T] - shared


def _lit(trace: np.ndarray, peak: int) -> np.ndarray:
    """The frames of the flash at `peak`, in a trace that rests at zero."""
    runs = ndi.label(trace > _LIT * trace[peak])[0]
    return (runs == runs[peak]) & (runs > 0)


def _fades(trace: np.ndarray, peak: int) -> bool:
    """Whether a trace that rests at zero rises to its `peak` and falls again, with no flat top."""
    if max(trace[:peak].min(initial=np.inf), trace[peak:].min()) > trace[peak] / 2:
        return False
    height, lit = trace[peak - 1 : peak + 2].mean(), _lit(trace, peak)
    return bool(lit.sum() < _AROUND or np.mean(trace[lit] > _TOP * height) < _FLAT)


def _flash_width(footage: Footage, rest: np.ndarray, place: np.ndarray, peak: int, noise: float) -> float:
    """The width in pixels of what is brightest at `place` in frame `peak`, or 0 if that is no flash in place."""
    first = max(peak - _AROUND, 0)
    corner = (place - _WIDEST).clip(0)
    box, place = tuple(map(slice, corner, place + _WIDEST)), place - corner
    pictures = fetch(footage.halves, slice(first, peak + _AROUND + 1))[:, *box]
    change = footage.plan.steadying.align(np.ascontiguousarray(pictures), first, 2) - rest[box]
    change -= _shared(change)
    top = blur(change[peak - first])
    parts = ndi.label(top >= top[*place] / 2)[0]
    body = parts == parts[*place]
    area, extent = body.sum(), np.ptp(body.nonzero(), axis=1).max()
    if top[*place] <= 0 or area > _LARGEST_SHARE * rest.size or extent > _WIDEST:
        return 0
    trace, near = change[:, body].mean(1), dilate(body, 1 + round(area**0.5 / 3))
    lit = _lit(trace, peak - first)
    if lit.sum() < 2 or top[near].min() < -DARKER * top[*place]:  # a speck that flies by is there for one frame
        return 0
    lit = np.convolve(lit, [1, 1, 1], "same") > 0  # what passes is beside the place just before and after
    light, trace = change[lit][:, near], trace[lit]
    power = np.square(trace @ light).sum() / (trace @ trace)
    others = np.square(light).sum() - power - noise * (light.size - near.sum())
    return 4 * (area / np.pi) ** 0.5 if others < _OTHER_SHAPES * power else 0


def _trips(source: Volume, steadying: Steadying, rest: np.ndarray) -> np.ndarray:
    """(2, y, x): change times gradient, on a round trip from rest to rest. A pattern that only flashes adds nothing."""
    change, trip = steadying.align(fetch(source), pixel=2) - rest, np.zeros((2, *rest.shape), np.float32)
    add_travel(np.concatenate([0 * rest[None], change, 0 * rest[None]]), trip)
    return trip


def _passage(footage: Footage, rest: np.ndarray) -> np.ndarray:
    """About the squared contrast of whatever went by each place, in a block of frames or in all."""
    ranges = frame_ranges(footage.plan.shape[0], _TRIP)
    blocks = [(window(footage.halves, a, b), footage.plan.steadying[a:b], rest) for a, b in ranges]
    total, longest = np.zeros((2, *rest.shape), np.float32), np.zeros_like(rest)
    for trip in map_blocks(_trips, blocks):
        total += trip
        np.maximum(longest, np.hypot(*blur(trip)), out=longest)
    return np.maximum(longest, np.hypot(*blur(total)))


def look_for_flashes(footage: Footage, variation: Variation, rest: np.ndarray, progress: Progress) -> Signs | None:
    """None, unless most of the strongest changes that nothing moving has made are flashes in place."""
    plan, frames, step_variance = footage.plan, footage.plan.shape[0], np.square(variation.step_spread)
    if frames < _FEWEST_FRAMES or len(footage.frames.shape) > 3:
        return None
    noise = HALF_NOISE * (plan.levels.noise_variance(rest) + np.float32(FAINTEST**2))
    noise *= max(quantile((step_variance / noise)[::2, ::2], 0.3), 1)  # real noise is seldom white
    usual = min(quantile(plane[::2, ::2], 0.5) for plane in (variation.rise, variation.fall))
    shared = max(usual - _NOISE_RISE * quantile(noise[::2, ::2], 0.5) ** 0.5, 0)
    rise, fall = ((plane - np.float32(shared)).clip(0) for plane in (variation.rise, variation.fall))
    strength = np.maximum(rise, fall) / np.sqrt(noise)
    peaks = (strength > _CLEAR) & (strength == dilate(strength, 3))
    if not (peaks & (rise > _ONE_SIDED * fall)).any():
        return None
    passed = (strength > _CLEAR) & (
        _passage(footage, rest)
        > _PASSED * dilate(variation.rise + variation.fall, 2) ** 2 + np.sqrt(frames * step_variance * noise)
    )
    places = np.argwhere(peaks & ~passed)
    places = places[np.argsort(-strength[*places.T])[:_PROBES]]
    places = places[strength[*places.T] > _WEAKEST * strength[*places.T].max(initial=0)]
    needed = max(len(places) / 2, min(_ENOUGH, (peaks & (strength > _WEAKEST * strength.max())).sum() / 2))
    places = places[(rise > _ONE_SIDED * fall)[*places.T]]
    if len(places) < needed:
        return None
    ranges, widths = frame_ranges(frames, _BLOCK), []
    blocks = [(window(footage.halves, a, b), plan.steadying[a:b], rest, places) for a, b in ranges]
    traces = np.concatenate(list(map_blocks(_traces, blocks, progress, STAGE)))
    for left, place, trace in zip(range(len(places))[::-1], places, traces.T, strict=True):
        t = int((trace[1:] + trace[:-1]).argmax())
        peak = t + int(trace[t + 1] > trace[t])
        bright = max(HALF_NOISE * plan.levels.noise_variance(rest[*place] + trace[peak] / 2), noise[*place])
        if _fades(trace, peak) and (width := _flash_width(footage, rest, place, peak, bright)):
            widths.append(width)
        elif len(widths) + left < needed:
            return None
    strong = (np.maximum(rise, fall) > np.median(rise[*places.T]) / 2) & (strength > _CLEAR)
    width = float(np.median(widths))
    return Signs(width, wide_parts(passed, width), strong | (step_variance > _RESTLESS * noise))
