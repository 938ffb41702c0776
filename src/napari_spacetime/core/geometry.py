"""Calibration in space and time, and the units in which tables report."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_spacetime.core.provenance import Provenance
from napari_spacetime.settings.quantities import LENGTHS

_GAP = 1.5
"""A step this many times the usual one is nearer to a dropped frame than to none."""
_JITTER = 0.1
"""Time stamps that stay within this share of a step of an even clock are that clock, read with a little noise."""
_SPEED_TIMES = (("h", 3600.0, 2500.0), ("min", 60.0, 7.0), ("s", 1.0, 0.0))
"""A speed's unit of time, its seconds, and the least frame interval that uses it. Nobody sets an interval of 7 or
2,500 s, so the clips of one experiment get one unit, however their measured intervals scatter."""
_LEAST_PIXEL = 0.01
"""A pixel smaller than this in the file's unit, such as 6.5e-7 m, is reported in a smaller unit."""


class Motion(NamedTuple):
    """Velocity and speed in `Units.speed`, and the direction in degrees: 0 is right and 90 is up on the screen."""

    velocity_y: np.ndarray
    velocity_x: np.ndarray
    speed: np.ndarray
    direction: np.ndarray


@dataclass(frozen=True)
class Units:
    """Turns measurements in a clip's own pixels and frames into physical ones, and names their units.

    The units follow from the calibration alone, so clips that were recorded alike can be compared.

    Examples
    --------
    >>> units = Geometry(fps=1 / 600, pixel_size=(2.0, 0.5), unit="micrometer").units
    >>> float(units.motion(0, 4).speed), units.speed, float(units.areas(10)), units.area
    (0.2, 'µm/min', 10.0, 'µm²')
    """

    geometry: "Geometry"
    pixel: tuple[float, float]
    """Height and width of one of the clip's own pixels, in `length`."""
    length: str
    area: str
    speed: str
    time: str
    """That of `Geometry.seconds`: "s", or "frames" if the rate is not known."""
    frequency: str
    speed_seconds: float
    """The seconds in the unit of time of `speed`."""

    def lengths(self, dy: ArrayLike, dx: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Displacements in the clip's own pixels, in `length`."""
        return np.multiply(dy, self.pixel[0]), np.multiply(dx, self.pixel[1])

    def areas(self, pixels: ArrayLike) -> np.ndarray:
        """Counts of the clip's own pixels, in `area`."""
        return np.multiply(pixels, self.pixel[0] * self.pixel[1])

    def motion(self, dy: ArrayLike, dx: ArrayLike, frames: ArrayLike | None = None) -> Motion:
        """The motion that displacements from one frame to the next, in the clip's own pixels, stand for.

        Each took the usual time or, given the source's `frames` at which they start, the time of its own step.
        """
        steps = 1 / (self.geometry.fps or 1) if frames is None else self.geometry.steps(frames)
        down, right = (length * self.speed_seconds / steps for length in self.lengths(dy, dx))
        return Motion(down, right, np.hypot(down, right), np.degrees(np.arctan2(-down, right)) % 360)


@dataclass(frozen=True)
class Geometry:
    """Calibration, and where a clip or a result lies in the source that it was cut from.

    Its methods count frames as the source does, like every table: a result's frame `t` is `t + origin[0]`.

    Examples
    --------
    >>> paused = Geometry().with_times([0, 0.5, 1, 11, 11.5])
    >>> paused.fps, paused.seconds([2, 3]).tolist(), paused.gaps(0, 5).tolist()
    (2.0, [1.0, 11.0], [2])
    """

    fps: float | None = None
    """Frames a second, not counting pauses and dropped frames."""
    pixel_size: tuple[float, float] | None = None
    """(y, x) size of a pixel of the source, in `unit`."""
    unit: str | None = None
    """An OME length unit, such as "micrometer"."""
    origin: tuple[int, int, int] = (0, 0, 0)
    """The first frame, row and column in the source."""
    downscale: int = 1
    """Source pixels along each side of one of these pixels."""
    times: tuple[float, ...] | None = field(default=None, repr=False)
    """Seconds from the source's first frame to each of its frames, or without a rate, the usual steps. None if even."""
    source: Provenance | None = field(default=None, repr=False, compare=False)
    """Which footage this is. Results inherit it, and so never reopen over other footage or replace its results."""

    @property
    def scale(self) -> tuple[float, float, float]:
        """With `translate`, maps a (t, y, x) index to the source's: `index * scale + translate`."""
        return (1.0, float(self.downscale), float(self.downscale))

    @property
    def translate(self) -> tuple[float, float, float]:
        """The source position of the centre of voxel (0, 0, 0)."""
        t, y, x = self.origin
        return (float(t), y + (self.downscale - 1) / 2, x + (self.downscale - 1) / 2)

    @property
    def micrometers(self) -> tuple[float, float] | None:
        """(y, x) size of a pixel of the source in micrometres, if known."""
        if not self.pixel_size or self.unit not in LENGTHS:
            return None
        return self.pixel_size[0] * LENGTHS[self.unit][1], self.pixel_size[1] * LENGTHS[self.unit][1]

    @property
    def units(self) -> Units:
        """The units of tables, and the conversion into them."""
        size, length = self.pixel_size or (1.0, 1.0), (self.pixel_size and self.unit) or "px"
        if self.micrometers and self.unit:
            length, factor = LENGTHS[self.unit]
            if min(size) < _LEAST_PIXEL and factor > 1:
                length, factor = LENGTHS["millimeter" if min(self.micrometers) >= 1000 else "micrometer"]
                size = (self.micrometers[0] / factor, self.micrometers[1] / factor)
        per, seconds, time, frequency = "frame", 1.0, "frames", "cycles/frame"
        if self.fps:
            per, seconds = next((name, seconds) for name, seconds, least in _SPEED_TIMES if 1 / self.fps >= least)
            time, frequency = "s", "Hz"
        pixel = (size[0] * self.downscale, size[1] * self.downscale)
        return Units(self, pixel, length, f"{length}²", f"{length}/{per}", time, frequency, seconds)

    @cached_property
    def _times(self) -> np.ndarray:
        return np.array(self.times or (0.0,), float)

    def seconds(self, frames: ArrayLike) -> np.ndarray:
        """When `frames` were taken: seconds since the source's first or, without a rate, the frame numbers.

        They may be fractions, or lie beyond the source's ends.
        """
        at = np.asarray(frames, float)
        within = np.clip(at, 0, len(self._times) - 1)
        return np.interp(within, np.arange(len(self._times)), self._times) + (at - within) / (self.fps or 1)

    def steps(self, frames: ArrayLike) -> np.ndarray:
        """The `seconds` from each of `frames` to the next one. The last frame gets the usual step."""
        if self.times is None:
            return np.full(np.shape(frames), 1 / (self.fps or 1))
        return self.seconds(np.add(frames, 1)) - self.seconds(frames)

    def gaps(self, start: int, stop: int) -> np.ndarray:
        """The frames from `start` to `stop` after which the next came late: a pause, or a dropped frame."""
        frames = np.arange(start, min(stop, len(self._times)) - 1)
        return frames[self.steps(frames) * (self.fps or 1) >= _GAP]

    def with_times(self, stamps: ArrayLike, resolution: float = 0.0) -> "Geometry":
        """A copy with the frame rate and the times of measured `stamps`, unless those mostly stand still.

        They are seconds on any clock, rounded to `resolution`: one for each frame of the source, and NaN if missing.
        """
        stamps = np.asarray(stamps, float)
        known = np.flatnonzero(np.isfinite(stamps))
        steps = np.diff(stamps[known]) / np.diff(known)
        if 2 * np.count_nonzero(steps > 0) <= len(steps):
            return self
        middle = np.quantile(steps[steps > 0], 0.5, method="lower")
        regular = np.abs(steps - middle) < max((_GAP - 1) * middle, min(1.01 * resolution, middle))
        usual = float(f"{steps[regular].mean():.12g}")
        # A clock that stands or goes back, as where two recordings were joined, does not say how long that step took.
        measured, even = (np.full(len(stamps) - 1, usual) for _ in range(2))
        measured[known[0] : known[-1]] = np.repeat(np.where(steps > 0, steps, usual), np.diff(known))
        even[known[0] : known[-1]] = np.repeat(np.where(regular | (steps <= 0), usual, steps), np.diff(known))
        if np.abs(np.cumsum(measured - even)).max() <= max(_JITTER * usual, 2 * resolution):
            measured = even
        times = None if (measured == usual).all() else (0.0, *np.cumsum(measured).round(9).tolist())
        return replace(self, fps=1 / usual, times=times)

    def with_rate(self, fps: float) -> "Geometry":
        """A copy with another frame rate, in which a gap is as many frames long as it was."""
        times = self.times and tuple((self._times * ((self.fps or 1) / fps)).tolist())
        return replace(self, fps=fps, times=times)


def duration_text(seconds: float) -> str:
    """Write a time in the unit that suits it.

    >>> duration_text(600), duration_text(0.04)
    ('10 min', '40 ms')
    """
    for name, size, least in (("h", 3600, 7200), ("min", 60, 120), ("s", 1, 1)):
        if seconds >= least:
            return f"{seconds / size:.4g} {name}"
    return f"{seconds * 1000:.4g} ms"
