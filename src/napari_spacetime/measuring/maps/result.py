"""The result of `rhythm`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.settings.measuring import RhythmSettings
from napari_spacetime.signals.periodicity import MIN_PERIODS

if TYPE_CHECKING:
    import pandas as pd

MAPS = ("frequency", "amplitude", "phase", "activity")
_BIN_STEPS = (1, 2, 5, 10)
_BINS = 60
_STORED = ("cycles", *MAPS[1:])
_VALUES = ("frames", "duration", "sway", "flicker", "too_slow", "out_of_view")
_NEAR_LIMIT = 0.4  # cycles a frame
_FEW_PERIODS = 4
_WORTH_A_WARNING = 0.1  # of the beating area
_LEAST_SHARE = 0.005  # of the field


@dataclass(eq=False)
class Rhythm(Result):
    """Maps of (y, x) float32, which lie as the middle frame does if the sample drifts.

    The examples of its members go on from this one.

    Examples
    --------
    >>> maps = st.rhythm(scenes.make("cilia", size=0.2).clip)
    >>> maps.activity.shape
    (48, 64)
    """

    kind: ClassVar[str] = "rhythm"

    cycles: np.ndarray
    """`frequency` in cycles a frame."""
    amplitude: np.ndarray
    """Half the swing of the brightness at that frequency, in grey levels. NaN where nothing beats."""
    phase: np.ndarray
    """Radians from -π to π: how far the beat is past its brightest in the middle frame. NaN where nothing beats."""
    activity: np.ndarray
    """The standard deviation of the brightness about its trend, in grey levels, whether it repeats or not."""
    frames: int
    """How many frames were analysed."""
    duration: int
    """The frames in the longest stretch without a pause, which sets the slowest beat that could be found."""
    sway: float
    """The cycles a frame at which the whole view moves to and fro as one, which was left in the maps, or NaN."""
    flicker: float
    """Those at which it brightens and dims as one, which was taken for the lamp's and removed, or NaN."""
    settings: RhythmSettings
    geometry: Geometry
    too_slow: float = 0.0
    """The share of the field that has no beat, but changes so slowly that the clip cannot tell whether it repeats."""
    out_of_view: float = 0.0
    """The share that drifts out of view, and so has no beat."""

    @cached_property
    def frequency(self) -> np.ndarray:
        """The fundamental, in Hz or, with no frame rate, in cycles a frame. NaN where nothing beats.

        Examples
        --------
        >>> round(float(np.nanmedian(maps.frequency)))
        12
        """
        return self.cycles * np.float32(self.geometry.fps or 1)

    @property
    def notes(self) -> list[str]:
        """Warnings of beats that are too quick or too slow for the recording, or that the whole view shares.

        Examples
        --------
        >>> maps.notes
        []
        """
        rate, unit, cycles = self.geometry.fps or 1.0, self.geometry.units.frequency, self.cycles[self.beating]
        quick = np.count_nonzero(cycles > _NEAR_LIMIT) / max(len(cycles), 1)
        slow = np.count_nonzero(cycles * self.duration < _FEW_PERIODS) / max(len(cycles), 1)
        notes = []
        if quick > _WORTH_A_WARNING:
            notes.append(
                f"{quick:.0%} of the beating area is near half the frame rate ({rate / 2:.3g} {unit}), where a faster "
                "beat looks the same; record at a higher rate."
            )
        if slow > _WORTH_A_WARNING:
            notes.append(
                f"{slow:.0%} of the beating area has under {_FEW_PERIODS} periods in the clip, and beats under "
                f"{MIN_PERIODS / self.duration * rate:.3g} {unit} are missed; record for longer."
            )
        if self.too_slow > max(_WORTH_A_WARNING * self.beating_share, _LEAST_SHARE):
            notes.append(
                f"{self.too_slow:.0%} of the field is not still, but changes too slowly for a beat to be found. It may "
                f"beat at under {MIN_PERIODS / self.duration * rate:.3g} {unit}; record for longer."
            )
        if self.out_of_view > _WORTH_A_WARNING:
            notes.append(f"{self.out_of_view:.0%} of the field drifts out of view, and counts as not beating.")
        if np.isfinite(self.sway):
            notes.append(
                f"The whole view sways as one at {self.sway * rate:.3g} {unit}; check that it is not vibration."
            )
        if np.isfinite(self.flicker):
            notes.append(
                f"The whole view brightens and dims at {self.flicker * rate:.3g} {unit}, which was taken for the lamp; "
                "switch steadying off if it is the sample."
            )
        return notes

    @property
    def shape(self) -> tuple[int, int, int]:
        """(t, y, x) of the clip.

        Examples
        --------
        >>> maps.shape
        (50, 48, 64)
        """
        return self.frames, self.frequency.shape[0], self.frequency.shape[1]

    @property
    def beating(self) -> np.ndarray:
        """(y, x) bool: where there is a beat.

        Examples
        --------
        >>> maps.beating.shape, bool(maps.beating.any())
        ((48, 64), True)
        """
        return np.isfinite(self.frequency)

    @property
    def beating_share(self) -> float:
        """The share of the field that beats, from 0 to 1.

        Examples
        --------
        >>> 0 < maps.beating_share < 1
        True
        """
        return float(self.beating.mean())

    @property
    def units(self) -> dict[str, str]:
        """The unit of each map.

        Examples
        --------
        >>> maps.units["frequency"]
        'Hz'
        """
        return dict(zip(MAPS, (self.geometry.units.frequency, "grey levels", "rad", "grey levels"), strict=True))

    @property
    def summary(self) -> dict[str, Any]:
        """The beating share and area, and the median, quartiles, mean and spread of the frequency over that area.

        Examples
        --------
        >>> round(maps.summary["frequency_median"])
        12
        """
        units, found = self.geometry.units, self.frequency[self.beating].astype(float)
        figures = [*np.quantile(found, [0.5, 0.25, 0.75]), found.mean(), found.std()] if len(found) else [np.nan] * 5
        names = (f"frequency_{name}" for name in ("median", "q1", "q3", "mean", "sd"))
        return {
            "beating_share": self.beating_share,
            "too_slow_share": self.too_slow,
            "beating_area": float(units.areas(len(found))),
            **dict(zip(names, map(float, figures), strict=True)),
            "amplitude_median": float(np.median(self.amplitude[self.beating])) if len(found) else np.nan,
            "area_unit": units.area,
            "frequency_unit": units.frequency,
        }

    @property
    def histogram(self) -> "pd.DataFrame":
        """A row for each bin of frequency from `low` up to `high`: its `area`, and its `share` of the whole field.

        Examples
        --------
        >>> list(maps.histogram)
        ['low', 'high', 'area', 'share', 'area_unit', 'frequency_unit']
        """
        import pandas as pd

        units, found = self.geometry.units, self.frequency[self.beating]
        width = self._bin_width(found)
        counts = np.bincount((found / width).astype(int))
        edges = [float(f"{edge:.9g}") for edge in np.arange(len(counts) + 1) * width]
        columns = {
            "low": edges[:-1],
            "high": edges[1:],
            "area": units.areas(counts),
            "share": counts / self.beating.size,
        }
        return pd.DataFrame(columns).assign(area_unit=units.area, frequency_unit=units.frequency)

    @staticmethod
    def _bin_width(found: np.ndarray) -> float:
        """A round width, so that the bins of different clips share their edges."""
        wanted = float(np.quantile(found, 0.99)) / _BINS if len(found) else 1.0
        decade = 10 ** np.floor(np.log10(wanted))
        return float(next(step * decade for step in _BIN_STEPS if step * decade >= wanted))

    def to_record(self) -> Record:
        """The four maps and the settings."""
        values = {name: getattr(self, name) for name in _VALUES} | {"settings": self.settings.model_dump()}
        maps = {name: Array(getattr(self, name), "yx") for name in _STORED}
        return Record(self.kind, self.geometry, maps, {}, values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        maps: dict[str, Any] = {name: np.asarray(record.arrays[name].data) for name in _STORED}
        values = {name: record.values[name] for name in _VALUES if name in record.values}
        settings = RhythmSettings.parse(**record.values["settings"])
        return cls(**maps, **values, settings=settings, geometry=record.geometry)
