"""The result of `oriented_energy`."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.settings.energy import CHANNELS, EnergySettings


@dataclass(eq=False)
class Energy(Result):
    """Six channels of normalised spacetime oriented energy."""

    kind: ClassVar[str] = "energy"

    channels: Volume
    """(6, t, y, x) float32 in the order of `CHANNELS`. They sum to nearly 1 on structure, and to less on noise."""
    settings: EnergySettings
    geometry: Geometry

    @property
    def shape(self) -> tuple[int, int, int]:
        """(t, y, x)."""
        return tuple(self.channels.shape[1:])

    def channel(self, which: int | str) -> Volume:
        """One channel, by its index or its name, as a (t, y, x) volume that is as lazy as `channels`."""
        index = CHANNELS.index(which) if isinstance(which, str) else which
        if isinstance(self.channels, np.ndarray):
            return self.channels[index]
        return LazyVolume(partial(_read_channel, self.channels, index), self.shape, np.float32)

    def to_record(self) -> Record:
        """The channels, their names and the settings."""
        values = {"settings": self.settings.model_dump(), "channel_names": list(CHANNELS)}
        return Record(self.kind, self.geometry, {"channels": Array(self.channels, "ctyx")}, values=values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The result that `to_record` described."""
        return cls(record.arrays["channels"].data, EnergySettings.parse(**record.values["settings"]), record.geometry)


def _read_channel(channels: Volume, index: int, start: int, stop: int) -> np.ndarray:
    return fetch(channels, (index, slice(start, stop)))
