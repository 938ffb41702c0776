"""Following the clip sample by sample, and cutting it into shots: stretches that show one scene from one place."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.planes import quantile
from napari_spacetime.discovery.pictures import Scale
from napari_spacetime.discovery.samples import Pace
from napari_spacetime.discovery.signatures import Recorder, Signatures
from napari_spacetime.discovery.steady import Steadier, View
from napari_spacetime.settings.discovery import DiscoverySettings
from napari_spacetime.signals.steadying import camera

_MAX_DRIFT = 0.15
"""The share of the frame's side by which a shot may wander."""
_MAX_SPEED = 0.02
"""The share of the frame's side by which a fixed camera may drift during one rest."""
_PATIENCE = 60
"""Samples for which a scene that is lost from view is awaited."""


@dataclass(frozen=True)
class Footage:
    """The sampled frames, and how to read them."""

    samples: Volume
    pace: Pace
    scale: Scale
    settings: DiscoverySettings

    @property
    def shape(self) -> tuple[int, int]:
        """(y, x)."""
        return (self.samples.shape[1], self.samples.shape[2])

    def smooth(self, sample: int) -> np.ndarray:
        """A sample as smoothed planes."""
        return self.scale.smooth(self.scale.planes(read_frames(self.samples, sample)))

    def steadier(self, scene: np.ndarray) -> Steadier:
        """What fits frames to this scene."""
        return Steadier(scene, self.scale, self.settings)


@dataclass(frozen=True)
class Shot:
    """A stretch of samples from `start`. Its signatures and views count from there."""

    footage: Footage
    start: int
    views: list[View]
    recognised: np.ndarray
    """Whether each sample shows the scene. The views of the others are their predecessors'."""
    signatures: Signatures
    scene: np.ndarray
    """The smoothed scene at the end."""
    stillness: np.ndarray
    """(y, x): the share of the steps from one recognised sample to the next over which each pixel is stable."""

    def __len__(self) -> int:
        return len(self.views)

    @cached_property
    def busyness(self) -> np.ndarray:
        """(y, x): how many intervals of each pixel are long enough to be an object."""
        lasting = self.signatures.pixel[self.signatures.seen >= self.footage.pace.rest]
        return np.bincount(lasting, minlength=self.stillness.size).reshape(self.stillness.shape)

    def clear_samples(self, samples: range) -> float:
        """In how many of these samples a typical pixel is stable."""
        return float(
            self.recognised[samples.start : samples.stop].sum() * np.sqrt(quantile(self.stillness[::8, ::8], 0.5))
        )

    def end(self, frames: Volume) -> int:
        """The first frame after the last sample that no longer shows the scene, or else that of the next sample."""
        step, scale = self.footage.pace.step, self.footage.scale
        stop, steadier = min((self.start + len(self)) * step, frames.shape[0]), self.footage.steadier(self.scene)
        for t in range((self.start + len(self) - 1) * step + 1, stop):
            if not steadier.fit(scale.smooth(scale.planes(read_frames(frames, t))), self.views[-1]).recognised:
                return t
        return stop

    def crops(self, samples: np.ndarray, box: Box) -> np.ndarray:
        """(samples, c, y, x): a box of the scene in these samples, steadied and unsmoothed."""
        frames, scale = self.footage.samples, self.footage.scale
        out = np.empty((len(samples), len(self.scene), *box.shape), np.float32)
        for crop, k in zip(out, samples, strict=True):
            crop[:] = self.views[k].crop(np.asarray(frames[self.start + k]), box, scale)
        return out


def next_shot(footage: Footage, start: int, tick: Callable[[int], None]) -> Shot | None:
    """The first shot from sample `start` on, or None. `tick` is told of each sample reached."""
    count, pace = footage.samples.shape[0], footage.pace
    needed = min(max(pace.rest, 2), count)
    while start + needed <= count:
        tick(start)
        opening = _opening(footage, start)
        if opening is None:
            start += 1
            continue
        shot = _follow(footage, start, opening, tick)
        if shot.recognised.sum() >= needed and not _pans(shot):
            return shot
        start += len(shot) if shot.recognised.mean() > 0.5 else 1
    return None


def _opening(footage: Footage, start: int) -> np.ndarray | None:
    """The motion of sample `start` from where a shaking camera points on average; None if the next is unlike it."""
    first = footage.smooth(start)
    steadier, view, motions = footage.steadier(first), View.direct(first), [camera.STILL]
    for k in range(start + 1, min(start + 16, footage.samples.shape[0])):
        fit = steadier.fit(footage.smooth(k), view)
        if fit.recognised:
            view = fit.view
            motions.append(view.motion)
        elif k == start + 1:
            return None
        if k > start + 1 and not np.any(motions):
            break
    centre = np.median(motions, 0)
    return camera.inverse(centre) if 0.3 < camera.reach(centre, footage.shape) < 4 else camera.STILL


def _follow(footage: Footage, start: int, motion: np.ndarray, tick: Callable[[int], None]) -> Shot:
    first = footage.smooth(start)
    scene = camera.warp(first, motion)
    recorder = Recorder(np.where(np.isnan(scene), first, scene), footage.pace.brief)
    steadier, view = footage.steadier(recorder.scene), View(motion, View.direct(first).light)
    views, recognised, length = [], [], 1
    limit = _MAX_DRIFT * math.sqrt(first[0].size)
    for k in range(footage.samples.shape[0] - start):
        tick(start + k)
        if k % 12 == 5:
            steadier.refresh()
        fit = steadier.fit(footage.smooth(start + k), view)
        strayed = camera.reach(fit.view.motion, footage.shape) > limit
        if k - length > min(_PATIENCE, 10 * length) or (fit.recognised and strayed):
            break
        if fit.recognised:
            view, length = fit.view, k + 1
            recorder.add(k, fit.planes, footage.scale.tolerance(fit.planes, view.light.mean_gain))
        views.append(view)
        recognised.append(fit.recognised)
    signatures, shown = recorder.finish(length), np.array(recognised[:length])
    stillness = (recorder.calm / max((shown[1:] & shown[:-1]).sum(), 1)).astype(np.float32).reshape(footage.shape)
    return Shot(footage, start, views[:length], shown, signatures, recorder.scene.copy(), stillness)


def _pans(shot: Shot) -> bool:
    """Whether the camera travels for most of the shot. Shake goes nowhere, and a knock is over at once."""
    lag = min(max(shot.footage.pace.rest, _SHORTEST_PAN), len(shot) - 1)
    if lag < 1:
        return False
    path = camera.corner_shifts(np.array([view.motion for view in shot.views]), shot.footage.shape)
    travel = np.abs(path[lag:] - path[:-lag]).max((1, 2))
    walked = np.abs(np.diff(path, axis=0)).max((1, 2)).cumsum()
    straight = travel > 0.5 * (walked[lag - 1 :] - np.r_[0, walked[:-lag]])
    return bool(np.mean(straight & (travel > _MAX_SPEED * math.sqrt(shot.stillness.size))) > 0.5)


_SHORTEST_PAN = 6
