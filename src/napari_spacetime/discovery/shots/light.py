"""Cancelling exposure, lamps, soft shadows and bleaching: a frame is taken to be `gain * scene + offset`.

The gain is measured on a grid of cells. It spreads only between cells whose texture is unchanged and whose gains are
close, so it follows a lamp's fall-off but stops at an object's edge.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import quantile
from napari_spacetime.discovery.images.planes import Photometry

_CELLS_ACROSS, _LEAST_CELL = 23, 6
"""The grid has about so many cells across, of at least so many pixels a side."""
_DARK = 0.04
"""A darker cell tells nothing of the gain."""
_EMPTY = 0.02
"""Keeps the gain of an empty plane finite."""
_GAIN_RANGE = (0.02, 50.0)
_STEP, _LEVEL_ERROR = 0.07, 0.01
"""The largest relative step in gain between neighbouring cells that light makes, and the error of a cell's level."""

# Whether a frame shows the scene.
_MISMATCH, _MISMATCH_POWER = 0.3, 0.6
"""A cell's texture is unchanged if its correlation falls short of 1 by less than this. Smooth cells agree more by
chance, so it is divided by this power of the passes of blur."""
_SAME_BLANK = 0.05
"""A cell without texture counts half as much, if its level is within this of the scene's."""
_DIFFERING = 0.3
"""The scene is recognised if under this share of cells differ, or if this share as many agree."""
_FEWEST_MATCHED = 0.1
"""The share of cells with unchanged texture that it takes to say that light does not explain a frame."""
_VIVID, _PALE = 0.015, 0.08
"""Colour is gone if the cells' tints differed by the first level, and now do by the second share of that."""
_UNSATURATED, _EXPLAINED_SHARE = 0.9, 0.65
"""Of the cells under this share of white, light has to explain this share."""

# Whether to measure the light anew.
_STRAY = (0.15, 2.0)
"""An error between these multiples of the floor is one of light: less is noise, and more is a thing."""
_FEW_STRAYS, _SETTLED_SHARE = 0.03, 0.7
"""The last light stands while under the first share of cells stray, and the second share is within the floor."""
_CHECKED_PIXELS = 1600
"""Pixels on which a new light has to do better than the last."""
_FEWEST_USABLE = 0.05
"""The share of cells that have to show the scene."""

# Which cells tell the gain.
_PROVEN = 0.2
"""The typical gain is that of the cells with texture, if they are this share. Failing that, it is that of the cells
whose gain has changed by less than `_EXPOSURE_STEP`, if they are, and only then that of all."""
_EXPOSURE_STEP = 0.15
_TEXTURE_MISFIT = 0.4
"""The share of a cell's variance that a gain may leave unexplained."""
_LIT_AREA, _LAMP_AREA = 0.03, 0.15
"""The shares of cells in a smooth stretch of gain that is light: if it reaches the typical gain, and if it does not."""
_BRIGHT = 0.3
"""The level from which a cell's gain has full weight."""
_NEAR, _FAR, _FAR_WEIGHT = 0.8, 3.0, 0.003
"""The gain is smoothed over the first number of cells, and filled in under things from the second, with this weight."""
_LEVEL_STEP, _FULL_STEP = 0.01, 0.1
"""Two neighbours tell the offset if their levels differ by the first step, and have full weight from the second."""
_MOST_OFFSET = 0.8
"""The share of the typical level that the offset may reach."""


@dataclass(frozen=True)
class Light:
    """The light of a frame relative to the scene's."""

    gain: np.ndarray
    """(c, rows, columns), one per cell."""
    offset: float = 0.0

    @classmethod
    def even(cls, shape: tuple[int, ...]) -> "Light":
        """The own light of a scene of this (c, y, x) `shape`."""
        planes, height, width = shape
        cell = max(math.sqrt(height * width) / _CELLS_ACROSS, _LEAST_CELL)
        return cls(np.ones((planes, max(round(height / cell), 1), max(round(width / cell), 1)), np.float32))

    @cached_property
    def is_even(self) -> bool:
        """Whether it is the scene's own light."""
        return self.offset == 0 and bool((self.gain == 1).all())

    @cached_property
    def mean_gain(self) -> float:
        """The gain over the whole frame."""
        return float(self.gain.sum()) / self.gain.size

    @cached_property
    def _inverse(self) -> np.ndarray:
        return 1 / self.gain

    def remove(self, planes: np.ndarray, shape: tuple[int, ...], box: Box | None = None) -> np.ndarray:
        """Planes that cover `box` of a frame of this `shape`, as they would be in the scene's light."""
        return planes if self.is_even else self._scale(planes, self._inverse, self.offset, 0.0, shape, box)

    def factors(self, shape: tuple[int, int]) -> np.ndarray:
        """(c, y, x): what `remove` multiplies a frame of this `shape` by, once the offset is off."""
        return self._scale(np.ones((len(self.gain), *shape), np.float32), self._inverse, 0.0, 0.0, shape, None)

    def apply(self, planes: np.ndarray) -> np.ndarray:
        """The scene in this light."""
        return planes if self.is_even else self._scale(planes, self.gain, 0.0, self.offset, planes.shape[1:], None)

    @staticmethod
    def _scale(
        planes: np.ndarray, gain: np.ndarray, before: float, after: float, shape: tuple[int, ...], box: Box | None
    ) -> np.ndarray:
        top, left = (box.top, box.left) if box else (0, 0)
        out, wide = np.empty(planes.shape, np.float32), np.empty((gain.shape[1], planes.shape[2]), np.float32)
        rows, columns = _between(gain.shape[1], shape[0]), _between(gain.shape[2], shape[1])
        _multiply(planes, gain, *rows, top, *columns, left, np.float32(before), np.float32(after), wide, out)
        return out


class CellComparison:
    """An aligned frame and the scene, cell by cell."""

    def __init__(self, planes: np.ndarray, scene: np.ndarray, photometry: Photometry, grid: tuple[int, ...]) -> None:
        count, shape = len(planes), planes.shape[1:]
        moments = np.zeros((2 * count + 3, *grid))
        _moments(planes, scene, np.empty((len(moments), shape[1]), np.float32), moments)
        stride = max(round(math.sqrt(planes[0].size / _CHECKED_PIXELS)), 1)
        self._pixels = [picture[:, stride // 2 :: stride, stride // 2 :: stride] for picture in (planes, scene)]
        self.known = np.isfinite(moments).all(0)
        np.copyto(moments, 0, where=~self.known)
        self.frame, self.scene, self.photometry = moments[:count], moments[count:-3], photometry
        a, b = self.frame[count // 2], self.scene[count // 2]
        self.frame_power, self.scene_power, self.cross = moments[-3] - a * a, moments[-2] - b * b, moments[-1] - a * b
        self.textured = np.maximum(self.frame_power, self.scene_power) > photometry.texture_floor**2
        likeness = self.cross / np.sqrt(np.maximum(self.frame_power * self.scene_power, 1e-14))
        self.matched = self.textured & (likeness > 1 - _MISMATCH / photometry.passes**_MISMATCH_POWER)

    @property
    def recognised(self) -> bool:
        """Whether the frame shows the scene, rather than another view or something in front of the lens."""
        differing = np.count_nonzero(self.textured & ~self.matched)
        if differing < _DIFFERING * np.count_nonzero(self.known):
            return True
        blank = ~self.textured & (self.scene.max(0) > _DARK) & (np.abs(self.frame - self.scene).max(0) < _SAME_BLANK)
        return bool(self.matched.sum() + blank.sum() / 2 > _DIFFERING * differing)

    def light(self, guess: Light) -> Light:
        """The frame's light. `guess` stands while its error is slight, or too little of the scene shows."""
        level, floor = self.scene.sum(0) / len(self.scene), self.photometry.floor
        usable = self.known & (self.matched | ~self.textured) & (level > _DARK)
        count = np.count_nonzero(usable)
        error = self._error(guess)[usable]
        strays = np.count_nonzero((error > _STRAY[0] * floor) & (error < _STRAY[1] * floor))
        if count < max(_FEWEST_USABLE * usable.size, 4) or (
            strays < _FEW_STRAYS * count and quantile(error, _SETTLED_SHARE) < floor
        ):
            return guess
        offset = _offset(self.frame.sum(0) / len(self.frame), level, usable)
        bases = np.maximum(self.scene, _EMPTY)
        gains = np.maximum(self.frame - offset, _EMPTY) / bases
        voters = usable & self.matched  # a blank cell may be someone's coat
        if np.count_nonzero(voters) <= _PROVEN * count:
            steady = usable & (np.abs(gains / guess.gain - 1) < _EXPOSURE_STEP).all(0)
            voters = steady if np.count_nonzero(steady) > _PROVEN * count else usable
        typical = _middle(gains[:, voters])[:, None]
        own = gains[len(gains) // 2]
        misfit = self.frame_power / own**2 - 2 * self.cross / own + self.scene_power
        noise = (self.photometry.texture_floor / min(typical.sum() / len(typical), 1)) ** 2
        usable &= misfit < noise + _TEXTURE_MISFIT * self.scene_power
        slack, lit = (_STEP + _LEVEL_ERROR / bases) / self.photometry.sensitivity, np.zeros_like(usable)
        least = _LIT_AREA * np.count_nonzero(usable)
        _find_lit(np.log(gains / typical), slack, usable, self.matched, least, np.empty((lit.size, 2), np.int64), lit)
        weights = lit * np.minimum(self.scene, _BRIGHT) ** 2
        sums = np.concatenate([weights * gains, weights])
        rows, columns = level.shape
        near, far = (_bell(rows, width) @ sums @ _bell(columns, width) for width in (_NEAR, _FAR))
        sums = near + _FAR_WEIGHT * far
        gain = (sums[: len(gains)] + 1e-5 * typical) / (sums[len(gains) :] + 1e-5)
        return Light(gain.clip(*_GAIN_RANGE).astype(np.float32), offset)

    def better(self, light: Light, guess: Light) -> Light:
        """The one under which single pixels fit better.

        Many small things that arrive raise the cells' means as light would, but leave most pixels as they were.
        """
        if light is guess:
            return guess
        planes, scene = (np.ascontiguousarray(picture) for picture in self._pixels)
        errors = (np.abs(one.remove(planes, planes.shape[1:]) - scene) for one in (light, guess))
        # Pixels that differ plainly all count alike.
        new, old = (np.fmin(error, np.float32(self.photometry.typical_tolerance)).sum() for error in errors)
        return light if new < old else guess

    def is_explained_by(self, light: Light) -> bool:
        """Whether this light accounts for the cells whose texture is unchanged. None does for a switch to infrared."""
        if np.count_nonzero(self.matched) < _FEWEST_MATCHED * self.matched.size:
            return True
        # Light can tint all cells alike, but cannot take away the differences in colour between them.
        cells = np.array([self.frame[:, self.matched], self.scene[:, self.matched]])
        tints = cells - cells.sum(1, keepdims=True) / cells.shape[1]
        pale, vivid = sorted(quantile(spreads, 0.6) for spreads in np.abs(tints - _middle(tints)).max(1))
        if vivid > _VIVID and pale < _PALE * vivid * min(light.mean_gain, 1 / light.mean_gain):
            return False
        unsaturated = np.maximum(self.frame, self.scene).max(0) < _UNSATURATED * self.photometry.white
        error = self._error(light)[self.matched & unsaturated]
        return quantile(error, _EXPLAINED_SHARE) < self.photometry.floor * self.photometry.sensitivity

    def _error(self, light: Light) -> np.ndarray:
        return np.abs(self.frame - light.gain * self.scene - light.offset).max(0)


def _middle(values: np.ndarray) -> np.ndarray:
    """The median along the last axis, which is kept."""
    half = values.shape[-1] // 2
    return np.partition(values, half)[..., half : half + 1]


def _offset(frame: np.ndarray, scene: np.ndarray, usable: np.ndarray) -> float:
    """Two neighbouring cells share a gain, so the line through their levels gives the offset. Their weighted median."""
    offsets, weights = np.zeros((2, 2 * usable.size + 1))
    weights[0] = _FULL_STEP**2  # a vote for none
    count = _pair_offsets(frame, scene, usable, offsets, weights)
    order = offsets[:count].argsort()
    total = weights[order].cumsum()
    offset = offsets[order[total.searchsorted(total[-1] / 2)]]
    return float(min(offset, _MOST_OFFSET * quantile(frame[usable], 0.5)))


@kernel
def _pair_offsets(
    frame: np.ndarray, scene: np.ndarray, usable: np.ndarray, offsets: np.ndarray, weights: np.ndarray
) -> int:
    """List the pairs of neighbours after the first entry of `offsets` and `weights`, and return where they end."""
    count = 1
    for p in range(usable.size):
        y, x = p // usable.shape[1], p % usable.shape[1]
        for v, u in ((max(y - 1, 0), x), (y, max(x - 1, 0))):
            step = scene[y, x] - scene[v, u]
            if usable[y, x] and usable[v, u] and abs(step) > _LEVEL_STEP:
                offsets[count] = (frame[v, u] * scene[y, x] - frame[y, x] * scene[v, u]) / step
                weights[count] = min(step**2, _FULL_STEP**2)
                count += 1
    return count


@kernel
def _find_lit(
    logs: np.ndarray,
    slack: np.ndarray,
    waiting: np.ndarray,
    matched: np.ndarray,
    least: float,
    stretch: np.ndarray,
    lit: np.ndarray,
) -> None:
    """Mark the cells whose gain is light: smooth stretches that reach the typical gain, or very large textured ones.

    `logs` are of the gains over the typical one, and step by less than `slack` within a stretch. The first kind needs
    `least` cells. `waiting` marks the usable cells, and is cleared. `stretch` is room for the (y, x) of all cells.
    """
    planes, rows, columns = logs.shape
    for seed in range(rows * columns):
        y, x = seed // columns, seed % columns
        if not waiting[y, x]:
            continue
        stretch[0, 0], stretch[0, 1], waiting[y, x] = y, x, False
        size, done, textured, reaches = 1, 0, 0, False
        while done < size:
            y, x, typical = stretch[done, 0], stretch[done, 1], True
            for c in range(planes):
                typical &= abs(logs[c, y, x]) < slack[c, y, x] / 2
            done, textured, reaches = done + 1, textured + matched[y, x], reaches or typical
            for v, u in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                joins = 0 <= v < rows and 0 <= u < columns and waiting[v, u]
                for c in range(planes if joins else 0):
                    joins &= abs(logs[c, y, x] - logs[c, v, u]) < max(slack[c, y, x], slack[c, v, u])
                if joins:
                    stretch[size, 0], stretch[size, 1], waiting[v, u] = v, u, False
                    size += 1
        for k in range(size):
            lit[stretch[k, 0], stretch[k, 1]] = (reaches and size >= least) or textured > _LAMP_AREA * lit.size


@lru_cache(maxsize=32)
def _bell(cells: int, width: float) -> np.ndarray:
    return np.exp(-0.5 * (np.subtract.outer(np.arange(cells), np.arange(cells)) / width) ** 2)


@lru_cache(maxsize=32)
def _between(cells: int, pixels: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel along an axis: the last cell whose centre is not past it, and the share of the way to the next."""
    place = np.clip((np.arange(pixels) + 0.5) * cells / pixels - 0.5, 0, cells - 1)
    first = place.astype(np.int64)
    return first, (place - first).astype(np.float32)


@kernel
def _multiply(
    planes: np.ndarray,
    gain: np.ndarray,
    rows: np.ndarray,
    down: np.ndarray,
    top: int,
    columns: np.ndarray,
    across: np.ndarray,
    left: int,
    before: np.float32,
    after: np.float32,
    wide: np.ndarray,
    out: np.ndarray,
) -> None:
    """`out = (planes - before) * gain + after`, for planes that lie within the frame from `top` and `left` on.

    `rows` and `down`, and `columns` and `across`, are from `_between`. `wide` is room for a row of pixels for each row
    of cells.
    """
    count, height, width = planes.shape
    last_row, last_column = gain.shape[1] - 1, gain.shape[2] - 1
    for c in range(count if height else 0):
        for i in range(rows[top], min(rows[top + height - 1] + 1, last_row) + 1):
            cells, line = gain[c, i], wide[i]
            for x in range(width):
                j, share = columns[np.uint64(left + x)], across[np.uint64(left + x)]
                one, other = cells[np.uint64(j)], cells[np.uint64(min(j + 1, last_column))]
                line[x] = one + share * (other - one)
        for y in range(height):
            i, share = rows[top + y], down[top + y]
            row, upper, lower, target = planes[c, y], wide[i], wide[min(i + 1, last_row)], out[c, y]
            for x in range(width):
                target[x] = (row[x] - before) * (upper[x] + share * (lower[x] - upper[x])) + after


@kernel
def _moments(planes: np.ndarray, scene: np.ndarray, lines: np.ndarray, out: np.ndarray) -> None:
    """Per cell, the means of each plane of both pictures, then of the texture planes' two squares and their product.

    `out` is (2c + 3, rows, columns), with a pixel or more in each cell, and `lines` is room for as many rows of pixels.
    """
    count, height, width = planes.shape
    rows, columns = out.shape[1:]
    for i in range(rows):
        top, bottom = i * height // rows, (i + 1) * height // rows
        for m in range(len(lines)):
            for x in range(width):
                lines[m, x] = 0
        for y in range(top, bottom):
            for c in range(count):
                a, b, sum_a, sum_b = planes[c, y], scene[c, y], lines[c], lines[count + c]
                for x in range(width):
                    sum_a[x] += a[x]
                    sum_b[x] += b[x]
            a, b = planes[count // 2, y], scene[count // 2, y]
            aa, bb, ab = lines[2 * count], lines[2 * count + 1], lines[2 * count + 2]
            for x in range(width):
                aa[x] += a[x] * a[x]
                bb[x] += b[x] * b[x]
                ab[x] += a[x] * b[x]
        for j in range(columns):
            left, right = j * width // columns, (j + 1) * width // columns
            for m in range(len(lines)):
                total = 0.0
                for value in lines[m, left:right]:
                    total += value
                out[m, i, j] = total / ((bottom - top) * (right - left))
