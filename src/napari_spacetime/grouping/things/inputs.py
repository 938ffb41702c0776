"""What the network sees of one frame. Nearly all of it is a ratio to the noise, on a logarithmic scale."""

import numpy as np
from numba import float32

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import blur, dilate, erode, quantile
from napari_spacetime.core.pyramid import enlarge, pool
from napari_spacetime.grouping.filtering import FilteredWindow
from napari_spacetime.grouping.footage import Footage
from napari_spacetime.signals.change import HALF_NOISE, LAGS, Comparer
from napari_spacetime.signals.motion.patches import STRIDE

# Planes at half size. EDGES are the four pixels of each 2 × 2 square, between the darkest and brightest near them.
EDGES, RANGE, ABOVE_GROUND, BRIGHTNESS, CHROMA, RAW_CHANGE = slice(0, 4), 4, 5, 6, slice(7, 9), 9
CHANGES, FROM_MEDIAN, VARIATION = slice(10, 19), 19, slice(20, 27)
FINE_PLANES = 27
# Planes at quarter size. Velocities are (y, x) and relative to the ground, and means are along a few steps.
VELOCITY, SPEED, TURN, MEAN_VELOCITY, MEAN_SPEED, PATH_SPEED, SALIENCE = slice(0, 2), 2, 3, slice(4, 6), 6, 7, 8
RESIDUALS, GRADIENT, GROUND_SPEED, ENERGIES = slice(9, 11), 11, 12, slice(13, 19)
CALM, SHAKE, CONTRAST, STRONGEST, FRAMES = range(19, 24)
# A camera follows its subject, and what is near it passes faster than the ground, in the same direction.
SCREEN_SPEED, WITH_GROUND = 24, 25
COARSE_PLANES = 26

_SLOW = 0.1
"""Pixels a frame above which speeds count on a logarithmic scale."""
_PATH_STEPS = 4
_MANY_FRAMES = 160
"""The network knows no longer clips. By then the variation has settled."""
_GROUND_FRAMES = 8
_GROUND_TILE = 16
"""The ground's brightness is the median of 5 × 5 squares of this many half-size pixels, which few things fill."""


@kernel
def _squash(values: np.ndarray) -> None:
    """Replace each of the flat `values` by about a quarter of log2(1 + |value|), with its sign."""
    for p in range(len(values)):
        size = float32(np.float32(abs(values[p]) + float32(1)).view(np.int32) - np.int32(127 << 23)) * float32(2**-25)
        values[p] = size if values[p] > 0 else -size


@kernel
def _follow_paths(flows: np.ndarray, ground: np.ndarray, t: int, places: np.ndarray, out: np.ndarray) -> None:
    """Follow each patch of frame `t` a few steps either way, and add up its velocities relative to the ground.

    `flows` are a window's, and `ground` (2, frames, 2, 3) the motions of the ground to the last and the next frame.
    `out` is (8, y, x) zeros. It gets the velocities (y, x) into and out of the frame; then the sums along the path
    of the velocity, the speed and one. Paths end with the frames or at their edge. `places` is room for (2, y, x).
    """
    frames, height, width = flows.shape[1:4]
    for way in range(2):
        sign = 2 * way - 1
        for s in range(t, min(max(t + sign * _PATH_STEPS, -1), frames), sign):
            flow, motion, gain = flows[way, s], ground[way, s], float32(sign)
            for i in range(height):
                for j in range(width):
                    y, x = (float32(i + 0.5), float32(j + 0.5)) if s == t else (places[0, i, j], places[1, i, j])
                    if y < 0 or y >= height or x < 0 or x >= width:
                        continue
                    row, column = np.uint64(y), np.uint64(x)
                    dy, dx = flow[row, column, 0], flow[row, column, 1]
                    places[0, i, j], places[1, i, j] = y + dy * float32(1 / STRIDE), x + dx * float32(1 / STRIDE)
                    y, x = y * float32(STRIDE), x * float32(STRIDE)
                    vy = gain * (dy - motion[0, 0] * y - motion[0, 1] * x - motion[0, 2])
                    vx = gain * (dx - motion[1, 0] * y - motion[1, 1] * x - motion[1, 2])
                    if s == t:
                        out[2 * way, i, j], out[2 * way + 1, i, j] = vy, vx
                    out[4, i, j] += vy
                    out[5, i, j] += vx
                    out[6, i, j] += np.sqrt(vy * vy + vx * vx)
                    out[7, i, j] += float32(1)


def _ground_level(picture: np.ndarray) -> np.ndarray:
    tiles = pool(picture, min(_GROUND_TILE, *picture.shape))
    around = np.lib.stride_tricks.sliding_window_view(np.pad(tiles, 2, "symmetric"), (5, 5))
    return enlarge(np.partition(around.reshape(*tiles.shape, 25), 12)[..., 12], picture.shape)


class Inputs:
    """The planes of each frame of a window."""

    def __init__(self, footage: Footage, filtered: FilteredWindow) -> None:
        self.footage, self.filtered, self.levels = footage, filtered, footage.plan.levels
        start, stop = filtered.frames
        self.first = max(start - 2 * LAGS[-1] if stop + LAGS[-1] > footage.plan.shape[0] else start - LAGS[-1], 0)
        last = stop + LAGS[-1] * (2 if start < LAGS[-1] else 1)
        self.comparer = Comparer(np.asarray(footage.pictures[self.first : last]), footage.ground[self.first : last])
        steps = np.arange(start, stop)
        self.ground = np.array([-footage.ground[np.maximum(steps - 1, 0)], footage.ground[steps]], np.float32)
        self.ground_levels: dict[int, np.ndarray] = {}
        variation, noise = footage.variation, self._noise(footage.variation.mean)
        self.variation = np.array(
            [
                variation.variance / noise,
                variation.step_variance / noise,
                8 * variation.smooth_variance / noise,
                *(2 * planes / np.sqrt(noise) for planes in (variation.rise, variation.fall)),
                2 * (variation.mean - blur(variation.mean, 4)) / np.sqrt(noise),
                16 * variation.travel / noise,
                variation.median,
            ]
        )
        self.strongest = quantile(self.variation[2, ::2, ::2], 0.997) / 8

    def _ground_level(self, t: int) -> np.ndarray:
        """It changes slowly, so a few frames share one."""
        first = min(
            t - (t - self.filtered.frames[0]) % _GROUND_FRAMES + _GROUND_FRAMES // 2, self.filtered.frames[1] - 1
        )
        if first not in self.ground_levels:
            self.ground_levels[first] = _ground_level(self.comparer.pictures[first - self.first])
        return self.ground_levels[first]

    def _noise(self, picture: np.ndarray) -> np.ndarray:
        """The variance of the noise of a half-size picture."""
        return np.float32(HALF_NOISE) * (
            self.levels.noise_variance(picture) + np.float32(self.footage.plan.least_noise)
        )

    def fill(self, t: int, fine: np.ndarray, coarse: np.ndarray) -> None:
        """Write the planes of frame `t` of the clip, at half and at quarter size."""
        self._fine(t, fine)
        self._coarse(t, coarse)
        coarse[CALM] = quantile(fine[CHANGES][1, ::4, ::4], 0.15)
        coarse[STRONGEST] = self.strongest
        _squash(coarse[SALIENCE:].ravel())
        _squash(fine.ravel())

    def _fine(self, t: int, out: np.ndarray) -> None:
        filtered, picture = self.filtered, self.comparer.pictures[t - self.first]
        grey = filtered.grey[t - filtered.first]
        per_variance = 1 / self._noise(picture)
        per_sigma = np.sqrt(per_variance)
        quarter = filtered.quarter[t - filtered.first]
        low, high = blur(np.array([erode(quarter, 2), dilate(quarter, 2)])).repeat(2, 1).repeat(2, 2)
        out[RANGE] = (high - low) * per_sigma
        middle, gain = (low + high) / 2, 16 * per_sigma / (out[RANGE] + 12)
        for plane, (i, j) in zip(out[EDGES], np.ndindex(2, 2), strict=True):
            np.multiply(grey[i::2, j::2] - middle, gain, out=plane)
        out[ABOVE_GROUND] = (picture - self._ground_level(t)) * per_sigma / 2
        out[BRIGHTNESS] = 4 * picture
        chroma = self.footage.plan.chroma(filtered.raw[t - filtered.first, None])[0]
        out[CHROMA] = 16 * chroma if len(chroma) else 0
        neighbours = (t + way if 0 <= t + way < self.footage.plan.shape[0] else t - way for way in (-1, 1))
        raw = np.minimum(*(pool(np.square(grey - filtered.grey[n - filtered.first]), 2) for n in neighbours))
        out[RAW_CHANGE] = raw * per_variance * np.float32(HALF_NOISE)
        for planes, lag in zip(out[CHANGES].reshape(len(LAGS), 3, *picture.shape), LAGS, strict=True):
            self.comparer.change(t - self.first, lag, planes)
            planes[0] *= per_sigma
            planes[1:] *= per_variance
        shift = self.footage.plan.steadying.shifts[t] / -2
        variation = self.variation
        if shift.any():  # statistics need no more than whole pixels, but a difference does
            rows, columns = (np.arange(n) + round(by) for n, by in zip(picture.shape, shift, strict=True))
            variation = variation.take(rows, 1, mode="clip").take(columns, 2, mode="clip")
        out[VARIATION] = variation[:-1]
        out[FROM_MEDIAN] = (picture - self.footage.plan.steadying.align(self.variation[-1:], t, -2)[0]) * per_sigma

    def _coarse(self, t: int, out: np.ndarray) -> None:
        plan, filtered, at = self.footage.plan, self.filtered, t - self.filtered.frames[0]
        sums = np.zeros((8, *out.shape[1:]), np.float32)
        _follow_paths(filtered.flows, self.ground, at, out[:2], sums)
        sums[:7] *= np.float32(1 / _SLOW)
        back, ahead = sums[0:2], sums[2:4]
        residuals = filtered.flows[:, at, ..., 2] / np.float32(plan.noise)
        lean = np.square(residuals[0] + 1) / (np.square(residuals[0] + 1) + np.square(residuals[1] + 1))
        out[VELOCITY] = back + lean * (ahead - back)
        out[TURN] = np.sqrt(np.square(ahead - back).sum(0))
        out[MEAN_VELOCITY], out[PATH_SPEED] = sums[4:6] / sums[7], sums[6] / sums[7]
        y, x = ((np.arange(n, dtype=np.float32) + 0.5) * STRIDE for n in out.shape[1:])
        motion = (self.ground[1, at] - self.ground[0, at])[..., None, None] / np.float32(2 * _SLOW)
        ground = (motion[:, 0] * y[:, None] + motion[:, 2]) + motion[:, 1] * x
        out[SCREEN_SPEED] = np.sqrt(np.square(out[VELOCITY] + ground).sum(0))
        out[WITH_GROUND] = (out[MEAN_VELOCITY] * ground).sum(0) / (np.sqrt(np.square(ground).sum(0)) + 2)
        for vector, length in ((VELOCITY, SPEED), (MEAN_VELOCITY, MEAN_SPEED)):
            out[length] = np.sqrt(np.square(out[vector]).sum(0)) + np.float32(1e-6)
            out[vector] /= out[length]
        out[SALIENCE] = out[MEAN_SPEED] / (quantile(out[MEAN_SPEED, ::2, ::2], 0.6) + 0.3)
        for plane in (SPEED, TURN, MEAN_SPEED, PATH_SPEED):
            _squash(out[plane].ravel())
        out[VELOCITY] *= out[SPEED]
        out[MEAN_VELOCITY] *= out[MEAN_SPEED]
        out[RESIDUALS] = np.minimum(*residuals), np.maximum(*residuals)
        out[GRADIENT] = filtered.flows[1, at, ..., 3] / np.float32(plan.noise)
        out[GROUND_SPEED] = np.hypot(*(self.ground[:, at] @ (*np.divide(plan.frame, 2), 1)).T).mean() / _SLOW
        energies = filtered.energies[0][:, at // filtered.cell[0]]
        out[ENERGIES] = energies * (24 / (energies.sum(0) + np.float32(plan.floor)))
        out[SHAKE] = 8 * plan.steadying.shifts.any()
        out[CONTRAST], out[FRAMES] = plan.noise**-0.5 / 8, min(plan.shape[0], _MANY_FRAMES) / 16
