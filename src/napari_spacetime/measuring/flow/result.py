"""The result of `velocity`."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from napari_spacetime.core.blocks import frame_ranges
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.settings.measuring import VelocitySettings
from napari_spacetime.signals.motion.dense import cells_to_field
from napari_spacetime.signals.motion.patches import STRIDE

if TYPE_CHECKING:
    import pandas as pd

_SEEN = 0.25
"""The share of the steps in which a place needs a velocity to have a mean."""
_BLOCK_CELLS = 2**20


@dataclass(eq=False)
class Velocity(Result):
    """The motion of every pixel. It is NaN where there is nothing to follow.

    Frame t holds the step to frame t + 1, and the last frame repeats the step before it.

    The examples of its members go on from this one.

    Examples
    --------
    >>> flow = st.velocity(scenes.make("currents", size=0.2, frames=3).clip)
    >>> flow.shape
    (3, 48, 64)
    """

    kind: ClassVar[str] = "velocity"

    cells: Volume
    """(t - 1, 2, rows, columns) float32: dy and dx in pixels at the centre of each square of 4 × 4 pixels."""
    shape: tuple[int, int, int]
    """(t, y, x) of the clip."""
    drift: np.ndarray | None
    """With `steady=True`, (t, 2): the (y, x) pixels by which the sample lies off its place in the middle frame."""
    steadied: Volume | None
    """With `steady=True`, the lazy (t, y, x) float32 grey clip without drift, vibration, flicker and bleaching."""
    settings: VelocitySettings
    geometry: Geometry

    @property
    def field(self) -> Volume:
        """Lazy (t, y, x, 2) float32: (dy, dx) in pixels, of what each pixel shows in frame t.

        Examples
        --------
        >>> flow.field[0].shape
        (48, 64, 2)
        """
        return LazyVolume(partial(_read_field, self.cells, self.shape[1:]), (*self.shape, 2), np.float32)

    @property
    def speed(self) -> Volume:
        """Lazy (t, y, x) float32, in `geometry.units.speed`.

        Examples
        --------
        >>> flow.speed[0].shape
        (48, 64)
        """
        return LazyVolume(partial(_read_speed, self.cells, self.shape[1:], self.geometry), self.shape, np.float32)

    @cached_property
    def _means(self) -> tuple[np.ndarray, np.ndarray]:
        return _average(self.cells, self.geometry)

    @property
    def cell_means(self) -> np.ndarray:
        """(3, rows, columns): `mean_field` and `mean_speed` at the centres of the `cells`.

        Examples
        --------
        >>> flow.cell_means.shape
        (3, 12, 16)
        """
        return self._means[0]

    @property
    def step_means(self) -> np.ndarray:
        """(t - 1, 4): the `velocity_y`, `velocity_x`, `speed` and `share` of `table`.

        Examples
        --------
        >>> flow.step_means.shape
        (2, 4)
        """
        return self._means[1]

    @cached_property
    def mean_field(self) -> np.ndarray:
        """(y, x, 2) float32: the mean (dy, dx), in pixels a frame. Motion to and fro cancels.

        Examples
        --------
        >>> flow.mean_field.shape
        (48, 64, 2)
        """
        return cells_to_field(self.cell_means[:2], self.shape[1:])

    @cached_property
    def mean_speed(self) -> np.ndarray:
        """(y, x) float32: the mean of `speed`, in which motion to and fro adds up.

        Examples
        --------
        >>> flow.mean_speed.shape
        (48, 64)
        """
        return cells_to_field(self.cell_means[[2, 2]], self.shape[1:])[..., 0].copy()

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each step: the field's mean velocity and speed, the `share` of it that has one, and any drift.

        Examples
        --------
        >>> flow.table["frame"].tolist()
        [0, 1]
        """
        import pandas as pd

        units, frames = self.geometry.units, np.arange(self.shape[0] - 1) + self.geometry.origin[0]
        table = pd.DataFrame({"frame": frames, "seconds": self.geometry.seconds(frames)})
        table[["velocity_y", "velocity_x", "speed", "share"]] = self.step_means
        if self.drift is not None:
            table["drift_y"], table["drift_x"] = units.lengths(*self.drift[:-1].T)
        return table.assign(time_unit=units.time, length_unit=units.length, speed_unit=units.speed)

    @property
    def summary(self) -> dict[str, Any]:
        """The mean and the 95th percentile of `mean_speed`, the mean velocity, and how far directions agree.

        Examples
        --------
        >>> flow.summary["speed_unit"]
        'px/s'
        """
        units, known = self.geometry.units, self.cell_means[:, np.isfinite(self.cell_means[2])].astype(float)
        dy, dx, speed = known if known.size else np.full((3, 1), np.nan)
        net = units.motion(dy.mean(), dx.mean())
        return {
            "mean_speed": float(speed.mean()),
            "speed_p95": float(np.quantile(speed, 0.95)),
            **{name: float(getattr(net, name)) for name in ("velocity_y", "velocity_x", "direction")},
            "alignment": float(net.speed / (speed.mean() or np.nan)),
            "measured_share": known.shape[1] / self.cell_means[2].size,
            "speed_unit": units.speed,
        }

    def arrows(self, t: int | None = None, across: int = 24) -> np.ndarray:
        """Thin the field out to arrows that can be drawn.

        Parameters
        ----------
        t : int, optional
            A frame. By default, the mean field.
        across : int
            About how many arrows lie along the longer side.

        Returns
        -------
        numpy.ndarray
            (n, 2, 2): the (y, x) and (dy, dx) of each, in pixels.

        Examples
        --------
        >>> flow.arrows().shape[1:]
        (2, 2)
        """
        cells = self.cell_means[:2] if t is None else fetch(self.cells, min(t, self.shape[0] - 2))
        step = self.arrow_spacing(across) // STRIDE
        picked = np.s_[:, min(step, cells.shape[1]) // 2 :: step, min(step, cells.shape[2]) // 2 :: step]
        places = STRIDE * np.indices(cells.shape[1:], np.float32)[picked] + (STRIDE - 1) / 2
        arrows = np.stack([places, cells[picked]]).reshape(2, 2, -1).transpose(2, 0, 1)
        return arrows[np.isfinite(arrows[:, 1, 0])]

    def arrow_spacing(self, across: int = 24) -> int:
        """Find how far apart `arrows` lie.

        Parameters
        ----------
        across : int
            As for `arrows`.

        Returns
        -------
        int
            Pixels.

        Examples
        --------
        >>> flow.arrow_spacing(across=8)
        8
        """
        return STRIDE * max(round(max(self.shape[1:]) / STRIDE / across), 1)

    def to_record(self) -> Record:
        """The field on its lattice, the mean speed, and what steadying gave."""
        arrays = {"cells": Array(self.cells)}
        arrays["mean_speed"] = Array(self.mean_speed, "yx")  # for other programs to show
        if self.drift is not None:
            arrays |= {"drift": Array(self.drift), "steadied": Array(self.steadied, "tyx")}
        values = {"settings": self.settings.model_dump(), "shape": self.shape}
        return Record(self.kind, self.geometry, arrays, {}, values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        data = {name: array.data for name, array in record.arrays.items()}
        shape, settings = tuple(record.values["shape"]), VelocitySettings.parse(**record.values["settings"])
        return cls(data["cells"], shape, data.get("drift"), data.get("steadied"), settings, record.geometry)


def _average(cells: Volume, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """`cell_means` and `step_means`. A step across a gap in the recording is left out of the first."""
    (count, _, rows, columns), first, units = cells.shape, geometry.origin[0], geometry.units
    frames, totals, steps = np.arange(count) + first, np.zeros((4, rows, columns)), []
    usual = ~np.isin(frames, geometry.gaps(first, first + count + 1))
    for start, stop in frame_ranges(count, max(_BLOCK_CELLS // (rows * columns), 1)):
        block = fetch(cells, slice(start, stop))
        seen, seconds = np.isfinite(block[:, 0]), geometry.steps(frames[start:stop]).astype(np.float32)[:, None, None]
        dy, dx = (np.where(seen, block[:, axis], 0) / seconds for axis in (0, 1))
        down, right = (
            part * np.float32(size * units.speed_seconds) for part, size in zip((dy, dx), units.pixel, strict=True)
        )
        speed, counts = np.sqrt(down**2 + right**2), seen.sum((1, 2))
        means = (part.sum((1, 2)) / np.where(counts, counts, np.nan) for part in (down, right, speed))
        steps.append(np.stack([*means, counts / (rows * columns)], 1))
        totals += [part[usual[start:stop]].sum(0) for part in (dy, dx, speed, seen)]
    totals[:2] /= geometry.fps or 1
    enough = totals[3] >= max(_SEEN * usual.sum(), 1)
    return (totals[:3] / np.where(enough, totals[3], np.nan)).astype(np.float32), np.concatenate(steps)


def _steps(cells: Volume, start: int, stop: int) -> np.ndarray:
    return np.arange(start, stop).clip(max=cells.shape[0] - 1)


def _read_field(cells: Volume, shape: tuple[int, int], start: int, stop: int) -> np.ndarray:
    steps = _steps(cells, start, stop)
    read, out = fetch(cells, slice(steps[0], steps[-1] + 1)), np.empty((len(steps), *shape, 2), np.float32)
    for step, field in zip(steps, out, strict=True):
        cells_to_field(read[step - steps[0]], shape, field)
    return out


def _read_speed(cells: Volume, shape: tuple[int, int], geometry: Geometry, start: int, stop: int) -> np.ndarray:
    units = geometry.units
    squares = np.square(_read_field(cells, shape, start, stop)) @ np.square(units.pixel, dtype=np.float32)
    rates = units.speed_seconds / geometry.steps(_steps(cells, start, stop) + geometry.origin[0])
    return np.sqrt(squares) * rates.astype(np.float32)[:, None, None]
