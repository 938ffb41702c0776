"""A frame, with the earlier and later frames that it is compared with brought to its place."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_spacetime.core.lazy import fetch
from napari_spacetime.core.planes import cut_squares, quantile, shift
from napari_spacetime.core.pyramid import enlarge, pool
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.signals.steadying.camera import warp

LAGS = (1, 4, 16)
"""Strides between a frame and those that it is compared with. `Variation` covers what is slower."""

_FILTER_FRAMES = 5
"""The fewest that the filters of the oriented energies take."""
_LEVEL_TILE, _LEVEL_FRAMES = 16, 8
"""The brightness of the surroundings is the median of 5 × 5 tiles of so many half-size pixels, which few things fill.
It changes slowly, so this many frames share one."""
_KEPT_BYTES = 2**26
_UNMOVED = np.eye(2, 3)


class Tiles(NamedTuple):
    """Square parts of a frame."""

    corners: np.ndarray
    """(n, 2): (y, x), on the lattice of squares."""
    side: int


@dataclass(frozen=True, eq=False)
class View:
    """All that the network's inputs are made from. Pictures are standardised, and NaN where a frame does not reach."""

    grey: np.ndarray
    """(y, x) at full size, as are the next two."""
    nearest: list[np.ndarray]
    """The frames one stride before and after."""
    background: np.ndarray | None
    half: np.ndarray
    """(y, x) at half size, as are the next six."""
    others: list[np.ndarray]
    """The frames before and after, for each of the LAGS in turn."""
    run: list[np.ndarray]
    """Five frames, a stride apart, that include this one."""
    unaligned: np.ndarray
    """The next frame as the camera saw it."""
    level: np.ndarray
    chroma: list[np.ndarray]
    variation: list[np.ndarray]
    """The planes of `Variation`, or none."""
    beat: np.ndarray
    """(y, x) at quarter size: the confidence that each place repeats itself."""
    salience: np.ndarray
    """At that size: the `smooth_spread` as a share of nearly the greatest, or zeros."""
    pan: np.ndarray
    """(2, 3): the camera's motion in one stride, without vibration and drift."""
    spans: tuple[float, ...]
    """The strides from this frame to each of the `others`."""


def _surrounding_level(half: np.ndarray) -> np.ndarray:
    tiles = pool(half, min(_LEVEL_TILE, *half.shape))
    around = np.lib.stride_tricks.sliding_window_view(np.pad(tiles, 2, "symmetric"), (5, 5))
    return enlarge(np.partition(around.reshape(*tiles.shape, 25), 12)[..., 12], half.shape)


def _partners(t: int, lag: int, frames: int) -> tuple[int, int]:
    """The frames `lag` before and after `t`. Near an end of the clip, one twice as far the other way stands in."""
    before, after, far_before, far_after = (min(max(t + lag * k, 0), frames - 1) for k in (-1, 1, -2, 2))
    if 2 * (t - before) < min(lag, far_after - t):
        return far_after, after
    return (before, far_before) if 2 * (after - t) < min(lag, t - far_before) else (before, after)


class Viewer:
    """Gives the views of a clip's frames, quickest in order. It keeps the last frames that it read."""

    def __init__(self, footage: Footage) -> None:
        self.footage, plan = footage, footage.plan
        kept = max(_KEPT_BYTES // (4 * plan.frame[0] * plan.frame[1]), 3)
        self._raw = lru_cache(kept)(lambda t: fetch(footage.frames, slice(t, t + 1)))
        self.grey = lru_cache(kept)(lambda t: plan.grey(self._raw(t), t)[0])
        self.half = lru_cache(5 * kept)(lambda t: fetch(footage.halves, t))
        self._level = lru_cache(1)(lambda t: _surrounding_level(self.half(t)))
        self._undone = lru_cache(1)(lambda t: np.linalg.inv(footage.poses[t]))
        self._fixed = not footage.camera.any()
        self._variation = list(vars(footage.variation).values()) if footage.variation else []
        spread = pool(footage.variation.smooth_spread, 2) if footage.variation else np.zeros(plan.squares, np.float32)
        self._salience = spread / np.float32(quantile(spread, 0.998) + 1e-12)
        self._beat = lru_cache(1)(lambda n: footage.periods.on_squares(footage.periods.confidence[n], plan.squares))

    def moved(self, picture: np.ndarray, source: int, target: int, tiles: Tiles | None = None) -> np.ndarray:
        """A `picture` of frame `source`, of any size, with its background where frame `target` has it."""
        poses, pixel = self.footage.poses, self.footage.plan.frame[0] // len(picture)
        if tiles:
            side = tiles.side // pixel
            picture = cut_squares(picture, tiles.corners // pixel, side).reshape(-1, side)
        if source == target or self._fixed:
            return picture
        if self.footage.variation:  # vibration is a fraction of a pixel, for which bilinear warping is too rough
            return shift(picture, ((poses[source, :2, 2] - poses[target, :2, 2]) / pixel).round(6))
        return warp(picture[None], (poses[source, :2] @ self._undone(target) - _UNMOVED) / (1, 1, pixel))[0]

    def _level_at(self, t: int) -> np.ndarray:
        return self._level(min(t - t % _LEVEL_FRAMES + _LEVEL_FRAMES // 2, self.footage.plan.shape[0] - 1))

    def contrast(self, t: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """How much brighter than their surroundings some pixels of frame `t` are, in times the noise at half size."""
        level = self._level_at(t)[rows // 2, columns // 2]
        return (self.half(t)[rows // 2, columns // 2] - level) / self.footage.noise(level)

    def run(self, t: int) -> range:
        """The frames from which the energies of frame `t` are taken."""
        frames, stride = self.footage.plan.shape[0], self.footage.stride
        first = min(max(t - _FILTER_FRAMES // 2 * stride, 0), frames - 1 - (_FILTER_FRAMES - 1) * stride)
        return range(first, first + _FILTER_FRAMES * stride, stride)

    def view(self, t: int, tiles: Tiles | None = None) -> View:
        """The view of frame `t`, or of some `tiles` of a fixed view, set one below the other."""
        footage, plan, stride = self.footage, self.footage.plan, self.footage.stride
        frames, middle = plan.shape[0], plan.shape[0] // 2

        def moved(picture: np.ndarray, source: int = t) -> np.ndarray:
            return self.moved(picture, source, t, tiles)

        partners = [other for lag in LAGS for other in _partners(t, lag * stride, frames)]
        run = self.run(t)
        halves = {other: moved(self.half(other), other) for other in {t, *partners, *run}}
        return View(
            grey=moved(self.grey(t)),
            nearest=[moved(self.grey(other), other) for other in partners[:2]],
            background=None if footage.background is None else moved(footage.background, middle),
            half=halves[t],
            others=[halves[other] for other in partners],
            run=[halves[other] for other in run],
            unaligned=halves[partners[1]] if footage.variation else self.half(partners[1]),
            level=moved(self._level_at(t)),
            chroma=[moved(plane) for plane in plan.chroma(self._raw(t))[0]],
            variation=[moved(plane, middle) for plane in self._variation],
            beat=moved(self._beat(footage.periods.segment(t))),
            salience=moved(self._salience, middle if footage.variation else t),
            pan=stride * (footage.camera[t] - np.outer(plan.shake[t], (0, 0, 1))),
            spans=tuple((other - t) / stride for other in partners),
        )
