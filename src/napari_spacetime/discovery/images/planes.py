"""Frames as the method sees them: float32 planes (c, y, x), and how far apart two values may be and still agree."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from napari_spacetime.core.clip import to_grey
from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.planes import blur, dilate, erode

DARK = 0.01
"""A level that is as good as black. It is added to both sides of a ratio, which then stays near 1 in the dark."""
_EDGE_SLACK = 0.25
"""Pixels by which an edge may seem to move, through aliasing, focus and codecs, without counting as a change."""
_FLOOR_LINE = (0.4, 0.9)
"""The share of the squared floor that holds at black, and its rise up to white."""
_FRINGE = 0.25
"""Fine detail is intact if its luma changes by less than this share of its contrast."""
LUMA = to_grey(np.eye(3)[None, None]).ravel()
"""The weights of red, green and blue."""
_DIMMEST = 0.1
"""Noise is taken to be amplified by at most the inverse of this gain."""
_SATURATED = 0.97
"""The share of white that a smoothed or compressed picture keeps where it was clipped."""
_MEDIAN_RUN = 256
"""Pixels whose values are sorted together, which stay in the cache."""
_TEXTURE_FLOOR, _TEXTURE_NOISE = 0.1, 0.15
"""A patch has texture if its variance exceeds these shares of the squared floor and of the noise's squared reach."""


@dataclass(frozen=True)
class Photometry:
    """The clip's grey levels and noise. Planes are `(value - black) / span`, and the other levels are in planes."""

    shared_slack: ClassVar[float] = 3 * _EDGE_SLACK
    """Pixels by which an edge that two pictures both have may lie apart."""

    black: float
    span: float
    white: float
    """Where the camera saturates."""
    floor: float
    """The least difference that counts, however quiet the camera."""
    noise: tuple[float, float]
    """The squared difference that noise reaches in a smoothed picture: its value at black, and its slope."""
    passes: int
    """How often a picture is smoothed."""
    min_area: float
    sensitivity: float = 1.0
    """`floor` and `noise` include it; the allowances for edges and light are divided by it."""
    fringes: bool = False
    """Whether fine detail flickers in colour, as in composite video."""

    def planes(self, frame: np.ndarray) -> np.ndarray:
        """A (y, x) or (y, x, 3) frame as planes."""
        if frame.ndim == 3 and frame.dtype == np.uint8:
            values, out = np.ascontiguousarray(frame).reshape(-1), np.empty((3, *frame.shape[:2]), np.float32)
            values.flags.writeable = False  # as a file's frames are, so that the kernel is compiled once
            _separate(values, np.float32(self.black), np.float32(1 / self.span), *out.reshape(3, -1))
            return out
        colours = frame[None] if frame.ndim == 2 else frame.transpose(2, 0, 1)
        planes: np.ndarray = colours.astype(np.float64 if frame.dtype.itemsize > 2 else np.float32, order="C")
        if self.black:
            planes -= self.black
        planes *= 1 / self.span
        return planes.astype(np.float32, copy=False)

    def frame(self, planes: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Planes as a frame of the clip's own type."""
        values: np.ndarray = planes.astype(np.float64 if dtype.itemsize > 2 else np.float32)
        values = values * self.span + self.black
        if dtype.kind != "f":
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            values = np.clip(np.rint(values), low, high)
        return (values[0] if len(values) == 1 else values.transpose(1, 2, 0)).astype(dtype, order="C")

    def smooth(self, planes: np.ndarray) -> np.ndarray:
        """Planes with as little blur as this clip's noise allows."""
        return blur(planes, self.passes)

    def smoothed(self, frame: np.ndarray) -> np.ndarray:
        """A frame as smoothed planes."""
        return self.smooth(self.planes(frame))

    def tolerance(self, smooth: np.ndarray, gain: float = 1.0, slack: float = _EDGE_SLACK) -> np.ndarray:
        """(y, x): the difference up to which each pixel agrees. A frame lit by `gain` < 1 had its noise amplified."""
        out = np.empty(smooth.shape[1:], np.float32)
        _tolerance(texture_plane(smooth), self.tolerance_terms(gain, slack), out)
        return out

    def tolerance_terms(self, gain: float, slack: float) -> np.ndarray:
        """The squared tolerance at black, and its rise with the level and with the squared central difference."""
        boost = 1 / min(max(gain, _DIMMEST), 1.0) ** 2
        # What light leaves uncancelled grows with brightness, so the floor does too.
        base = _FLOOR_LINE[0] * self.floor**2 + boost * self.noise[0]
        slope = _FLOOR_LINE[1] * self.floor**2 + boost * self.noise[1]
        return np.array([base, slope, (slack / self.sensitivity) ** 2 / 4], np.float32)

    @cached_property
    def typical_tolerance(self) -> float:
        """The tolerance at mid-grey, away from edges."""
        return float(np.sqrt(self.tolerance_terms(1.0, 0.0) @ (1, 0.5, 0)))

    @property
    def saturated(self) -> np.float32:
        """The level from which a smoothed value may have been clipped."""
        return np.float32(_SATURATED * self.white)

    def shared_tolerance(self, one: np.ndarray, other: np.ndarray, gain: float = 1.0) -> np.ndarray:
        """The tolerance between two pictures. An edge that both have may move further than one that may be new."""
        return np.fmin(*(self.tolerance(picture, gain, self.shared_slack) for picture in (one, other)))

    @cached_property
    def texture_floor(self) -> float:
        """The spread of values within a patch above which it has texture."""
        return float(np.sqrt(_TEXTURE_FLOOR * self.floor**2 + _TEXTURE_NOISE * (self.noise[0] + 0.5 * self.noise[1])))


def texture_plane(planes: np.ndarray) -> np.ndarray:
    """The plane in which edges are looked for: green, which cameras and codecs keep sharpest, or the only one."""
    return planes[len(planes) // 2]


def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The largest difference in any plane."""
    return np.abs(a - b).max(0)


def steps_across(picture: np.ndarray, pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """The `distance` within each pair of flat indices, such as those from `across_outline`."""
    flat = picture.reshape(len(picture), -1)
    return distance(flat[:, pairs[0]], flat[:, pairs[1]])


def without_fringes(planes: np.ndarray, scene: np.ndarray, floor: float) -> np.ndarray:
    """RGB planes in the scene's colours wherever its fine detail is intact: nothing covers that and keeps its luma.

    `planes` may be those of one frame, or of a stack.
    """
    out, scene = np.array(planes, np.float32, order="C"), np.ascontiguousarray(scene, np.float32)
    stack, known = out.reshape(-1, 3, scene[0].size), scene.reshape(3, -1)
    luma = np.empty((len(stack), scene[0].size), np.float32)
    _luma_change(stack, known, LUMA, luma)
    nearby = blur(np.abs(luma).reshape(-1, *scene.shape[1:]), 2).reshape(luma.shape)
    detail = (dilate(scene[1], 2) - erode(scene[1], 2)).ravel()
    _recolour(stack, known, luma, nearby, detail, np.float32(floor))
    return out


def evenly_spaced(samples: np.ndarray, count: int = 7) -> np.ndarray:
    """At most `count` of the samples, evenly spaced. A median of seven sees past a passer-by."""
    return samples if len(samples) <= count else samples[((np.arange(count) + 0.5) * len(samples) / count).astype(int)]


def median(pictures: np.ndarray) -> np.ndarray:
    """The median over the first axis, leaving NaN out; NaN where nothing is left."""
    out = np.empty(pictures.shape[1:], np.float32)
    work = np.full((2, len(pictures) + 2, _MEDIAN_RUN), np.inf, np.float32)
    work[:, 0] = -np.inf
    _median(pictures.reshape(len(pictures), -1), work, out.reshape(-1))
    return out


def running_median(values: np.ndarray, length: int) -> np.ndarray:
    """The median of an odd `length` of neighbours along the first axis, with the ends repeated."""
    places = np.arange(len(values))[:, None] + np.arange(length) - length // 2
    return np.sort(values.take(places, 0, mode="clip"), 1)[:, length // 2]


@inlined
def larger(a: Any, b: Any) -> Any:
    """In a kernel, `max` without its tests for NaN: it gives `b` if either is."""
    return a if a > b else b


@inlined
def either(condition: Any, a: Any, b: Any) -> Any:
    """In a kernel, `a if condition else b` without a branch.

    Neither should be the value that the result replaces. LLVM makes a masked store of that, which is ten times slower
    than a plain one on AMD's processors. The same goes for `larger`.
    """
    return a if condition else b


@inlined
def unclipped(value: Any, recorded: Any, scene: Any, white: Any) -> Any:
    """A relit `value`, or the `scene`'s if it may be that: white and black are only bounds, as `recorded` and there."""
    lesser, greater = either(value < scene, recorded, scene), either(value > scene, recorded, scene)
    return either((lesser > white) | (abs(greater) < np.float32(DARK)), scene, value)


@kernel
def _separate(
    values: np.ndarray, black: np.float32, gain: np.float32, red: np.ndarray, green: np.ndarray, blue: np.ndarray
) -> None:
    """Flat RGB `values` as three flat planes, several times as fast as NumPy transposes them."""
    for p in range(len(red)):
        red[p] = (np.float32(values[3 * p]) - black) * gain
        green[p] = (np.float32(values[3 * p + 1]) - black) * gain
        blue[p] = (np.float32(values[3 * p + 2]) - black) * gain


@kernel
def _luma_change(frames: np.ndarray, scene: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """`frames` are (n, 3, pixels), `scene` is (3, pixels) and `out` is (n, pixels)."""
    red, green, blue = weights[0], weights[1], weights[2]
    for n in range(len(frames)):
        for p in range(out.shape[1]):
            rest = green * (frames[n, 1, p] - scene[1, p]) + blue * (frames[n, 2, p] - scene[2, p])
            out[n, p] = red * (frames[n, 0, p] - scene[0, p]) + rest


@kernel
def _recolour(
    frames: np.ndarray, scene: np.ndarray, luma: np.ndarray, nearby: np.ndarray, detail: np.ndarray, floor: np.float32
) -> None:
    """Give `frames` the scene's colour where the change of `luma` `nearby` is small beside the scene's `detail`."""
    for n in range(len(frames)):
        for c in range(len(scene)):
            for p in range(len(detail)):
                intact = (nearby[n, p] < np.float32(_FRINGE) * (detail[p] - floor)) & (nearby[n, p] < floor)
                own, plain = frames[n, c, p], scene[c, p] + luma[n, p]
                frames[n, c, p] = either(intact, plain, own)


@kernel
def _tolerance(plane: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` for a (y, x) `plane`, by `Photometry.tolerance_terms`."""
    height, width = plane.shape
    base, slope, edge = terms[0], terms[1], terms[2]
    for y in range(height):
        above, row, below, target = plane[max(y - 1, 0)], plane[y], plane[min(y + 1, height - 1)], out[y]
        target[0] = target[width - 1] = 0
        for x in range(width - 2):
            target[x + 1] = row[x + 2] - row[x]
        for x in range(width):
            down = below[x] - above[x]
            steep = target[x] * target[x] + down * down
            target[x] = np.sqrt(base + slope * abs(row[x]) + edge * (steep if steep == steep else np.float32(0)))


@kernel
def _median(values: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """A sorting network over runs of pixels vectorises; missing values sort last, as infinity. `values` is (n, size).

    Each sweep goes from one half of `work` to the other. Those have a row of -inf before the n, and one of inf after.
    """
    count, size = values.shape
    for start in range(0, size, _MEDIAN_RUN):
        length = min(_MEDIAN_RUN, size - start)
        for i in range(count):
            row = values[i, start:]
            for p in range(length):
                work[0, i + 1, p] = either(row[p] == row[p], row[p], np.float32(np.inf))
        for sweep in range(count):
            old, new = work[sweep % 2], work[1 - sweep % 2]
            for i in range(sweep % 2, count + 1, 2):
                for p in range(length):
                    a, b = old[i, p], old[i + 1, p]
                    new[i, p], new[i + 1, p] = either(a < b, a, b), larger(a, b)
        ranked = work[count % 2, 1:]
        for p in range(length):
            known = count
            while known and ranked[known - 1, p] == np.inf:
                known -= 1
            out[start + p] = (ranked[(known - 1) // 2, p] + ranked[known // 2, p]) / 2 if known else np.nan
