"""Following the clip sample by sample, and cutting it into shots: stretches that show one scene from one place."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.planes import quantile
from napari_spacetime.discovery.background.recurrence import FEWEST_SAMPLES
from napari_spacetime.discovery.images.cells import Grid
from napari_spacetime.discovery.images.planes import Photometry, evenly_spaced
from napari_spacetime.discovery.sampling.samples import Sampling, for_each
from napari_spacetime.discovery.shots.steadier import Registration, Steadier
from napari_spacetime.discovery.signatures.intervals import SignatureBuilder, Signatures
from napari_spacetime.settings.discovery import DiscoverySettings
from napari_spacetime.signals.steadying import camera

_MAX_DRIFT = 0.15
"""The share of the frame's side by which a shot may wander."""
_MAX_SPEED = 0.02
"""The share of the frame's side by which a fixed camera may drift during one rest."""
_OVERVIEW, _OVERVIEW_VALUES = 32, 2**24
"""Samples from which the background's restlessness and the colour of shadows are learnt; fewer if they are large."""
_OPENING = 16
"""Samples over which a shaking camera's mean position is taken."""
_SHAKE = (0.3, 4.0)
"""The pixels by which a first sample may lie off that position. Less is not worth resampling, and more is no shake
unless the camera usually moves half as far from one sample to the next."""
_SHORTEST_PAN = 6
"""Samples over which travel is told from shake."""
_REFRESH = 12
"""Samples after which the patches to align by are chosen again, from the scene as it has become."""
_PATIENCE, _PATIENCE_PER_SAMPLE = 60, 10
"""Samples for which a scene that is lost from view is awaited: at most, and for each in which it was seen."""


@dataclass(frozen=True)
class SampledClip:
    """The sampled frames, and how to read them."""

    samples: Volume
    sampling: Sampling
    photometry: Photometry
    settings: DiscoverySettings

    @property
    def shape(self) -> tuple[int, int]:
        """(y, x)."""
        return (self.samples.shape[1], self.samples.shape[2])

    def smooth(self, sample: int) -> np.ndarray:
        """A sample as smoothed planes."""
        return self.photometry.smoothed(read_frames(self.samples, sample))

    def steadier(self, scene: np.ndarray) -> Steadier:
        """What fits frames to this scene."""
        return Steadier(scene, self.photometry, self.settings)


@dataclass(frozen=True)
class Shot:
    """A stretch of samples from `start`. Its signatures and registrations count from there."""

    sampled: SampledClip
    start: int
    registrations: list[Registration]
    recognised: np.ndarray
    """Whether each sample shows the scene. The registrations of the others are their predecessors'."""
    signatures: Signatures
    scene: np.ndarray
    """The smoothed scene at the end."""
    stillness: np.ndarray
    """(y, x): the share of the steps from one recognised sample to the next over which each pixel is stable."""

    def __len__(self) -> int:
        return len(self.registrations)

    @cached_property
    def shown(self) -> np.ndarray:
        """The samples that are recognised."""
        return np.flatnonzero(self.recognised)

    def shown_in(self, samples: range) -> np.ndarray:
        """Those among some `samples`."""
        return self.shown[(self.shown >= samples.start) & (self.shown < samples.stop)]

    @cached_property
    def interval_counts(self) -> np.ndarray:
        """(y, x): how many intervals of each pixel are long enough to be an object."""
        lasting = self.signatures.pixel[self.signatures.seen >= self.sampled.sampling.rest]
        return np.bincount(lasting, minlength=self.stillness.size).reshape(self.stillness.shape)

    def clear_samples(self, samples: range) -> float:
        """In how many of these samples a typical pixel is stable."""
        return len(self.shown_in(samples)) * math.sqrt(quantile(self.stillness[::8, ::8], 0.5))

    def end(self, frames: Volume) -> int:
        """The first frame after the last sample that no longer shows the scene, or else that of the next sample."""
        step, photometry = self.sampled.sampling.step, self.sampled.photometry
        stop, steadier = min((self.start + len(self)) * step, frames.shape[0]), self.sampled.steadier(self.scene)
        for t in range((self.start + len(self) - 1) * step + 1, stop):
            if not steadier.fit(photometry.smoothed(read_frames(frames, t)), self.registrations[-1]).recognised:
                return t
        return stop

    @cached_property
    def grid(self) -> Grid:
        """The cells of its frames."""
        return Grid(self.sampled.photometry, self.sampled.shape)

    @cached_property
    def overview(self) -> tuple[np.ndarray, np.ndarray]:
        """Samples from all over the shot, and their steadied cells as (samples, c, rows, columns)."""
        grid = self.grid
        count = min(max(_OVERVIEW_VALUES // (len(self.scene) * math.prod(grid.shape)), FEWEST_SAMPLES), _OVERVIEW)
        samples = evenly_spaced(self.shown, count)
        out = np.empty((len(samples), len(self.scene), *grid.shape), np.float32)

        def steadied(k: int) -> np.ndarray:
            registration = self.registrations[k]
            frame = read_frames(self.sampled.samples, self.start + k)
            if registration.motion.any():  # cells are too coarse to be shifted
                seen = grid.pool_planes(camera.warp(grid.photometry.planes(frame), registration.motion))
            else:
                seen = grid.pool(*grid.pixels(frame[None]))[0]
            return registration.light.remove(seen, grid.shape)

        for i, cells in enumerate(for_each(steadied, samples.tolist(), self.sampled.shape)):
            out[i] = cells
        return samples, out

    def crop(self, sample: int, box: Box) -> np.ndarray:
        """(c, y, x): a box of the scene in a sample, steadied and unsmoothed."""
        frame = np.asarray(self.sampled.samples[self.start + int(sample)])
        return self.registrations[sample].crop(frame, box, self.sampled.photometry)

    def crops(self, samples: np.ndarray, box: Box) -> np.ndarray:
        """The `crop` of each of some samples."""
        out = np.empty((len(samples), len(self.scene), *box.shape), np.float32)
        for i, planes in enumerate(for_each(partial(self.crop, box=box), samples.tolist(), box.shape)):
            out[i] = planes
        return out


def next_shot(sampled: SampledClip, start: int, checkpoint: Callable[[int], None]) -> Shot | None:
    """The first shot from sample `start` on, or None. `checkpoint` is told of each sample reached."""
    count, sampling = sampled.samples.shape[0], sampled.sampling
    needed = min(max(sampling.rest, 2), count)
    while start + needed <= count:
        checkpoint(start)
        opening = _opening(sampled, start)
        if opening is None:
            start += 1
            continue
        shot = _follow(sampled, start, opening, checkpoint)
        if shot.recognised.sum() >= needed and not _pans(shot):
            return shot
        start += len(shot) if shot.recognised.mean() > 0.5 else 1
    return None


def _opening(sampled: SampledClip, start: int) -> np.ndarray | None:
    """The motion of sample `start` from where a shaking camera points on average; None if the next is unlike it."""
    first = sampled.smooth(start)
    steadier, motions = sampled.steadier(first), [camera.STILL]
    following = range(start + 1, min(start + _OPENING, sampled.samples.shape[0]))
    if following:
        fit = steadier.fit(sampled.smooth(start + 1))
        if not fit.recognised:
            return None
        motions.append(fit.registration.motion)
    for k in following[1:] if sampled.settings.steady_camera else ():
        frame = read_frames(sampled.samples, k)
        plane = sampled.photometry.smoothed(frame if frame.ndim == 2 else frame[..., 1])
        motions += steadier.aligner.align(plane[None], motions[-1])
        if not np.any(motions):
            break
    centre = np.median(motions, 0)
    steps = np.abs(np.diff(camera.corner_shifts(np.array(motions), sampled.shape), axis=0))
    furthest = max(_SHAKE[1], min(2 * quantile(steps.max((1, 2)), 0.5), _MAX_DRIFT / 3 * math.sqrt(first[0].size)))
    return camera.inverse(centre) if _SHAKE[0] < camera.reach(centre, sampled.shape) < furthest else camera.STILL


def _follow(sampled: SampledClip, start: int, motion: np.ndarray, checkpoint: Callable[[int], None]) -> Shot:
    first = sampled.smooth(start)
    scene = camera.warp(first, motion)
    builder = SignatureBuilder(np.where(np.isnan(scene), first, scene), sampled.sampling.min_stable)
    steadier, registration = sampled.steadier(builder.scene), Registration(motion, Registration.direct(first).light)
    registrations, recognised, length = [], [], 1
    limit = _MAX_DRIFT * math.sqrt(first[0].size)
    for k, smooth in enumerate(for_each(sampled.smooth, range(start, sampled.samples.shape[0]), sampled.shape)):
        checkpoint(start + k)
        if k % _REFRESH == _REFRESH // 2 - 1:
            steadier.refresh()
        fit = steadier.fit(smooth, registration)
        strayed = k > 0 and camera.reach(fit.registration.motion, sampled.shape) > limit
        if k - length > min(_PATIENCE, _PATIENCE_PER_SAMPLE * length) or (fit.recognised and strayed):
            break
        if fit.recognised:
            registration, length = fit.registration, k + 1
            builder.add(k, fit.planes, sampled.photometry.tolerance(fit.planes, registration.light.mean_gain))
        registrations.append(registration)
        recognised.append(fit.recognised)
    signatures, shown = builder.finish(length), np.array(recognised[:length])
    stillness = (builder.calm / max((shown[1:] & shown[:-1]).sum(), 1)).astype(np.float32).reshape(sampled.shape)
    return Shot(sampled, start, registrations[:length], shown, signatures, builder.scene.copy(), stillness)


def _pans(shot: Shot) -> bool:
    """Whether the camera travels for most of the shot. Shake goes nowhere, and a knock is over at once."""
    lag = min(max(shot.sampled.sampling.rest, _SHORTEST_PAN), len(shot) - 1)
    if lag < 1:
        return False
    path = camera.corner_shifts(np.array([one.motion for one in shot.registrations]), shot.sampled.shape)
    travel = np.abs(path[lag:] - path[:-lag]).max((1, 2))
    walked = np.abs(np.diff(path, axis=0)).max((1, 2)).cumsum()
    straight = travel > 0.5 * (walked[lag - 1 :] - np.r_[0, walked[:-lag]])
    return bool(np.mean(straight & (travel > _MAX_SPEED * math.sqrt(shot.stillness.size))) > 0.5)
