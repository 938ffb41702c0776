"""The result of `oriented_energy`."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np

from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.settings.energy import CHANNELS, EnergySettings
from napari_spacetime.signals.energy.volume import LazyChannels


@dataclass(eq=False)
class Energy(Result):
    """Six channels of normalised spacetime oriented energy, as `oriented_energy` returns them.

    Examples
    --------
    >>> energy = st.oriented_energy(scenes.make("currents", size=0.2, frames=8).clip)
    >>> energy.channels.shape, energy.channel("flicker").shape
    ((6, 8, 48, 64), (8, 48, 64))
    """

    kind: ClassVar[str] = "energy"

    channels: Volume
    """(6, t, y, x) float32 in the order of `CHANNELS`. They sum to nearly 1 on structure, and to less on noise."""
    settings: EnergySettings
    """As used, with the noise floor that was measured."""
    geometry: Geometry

    @property
    def shape(self) -> tuple[int, int, int]:
        """(t, y, x).

        Examples
        --------
        >>> st.oriented_energy(np.zeros((5, 12, 16))).shape
        (5, 12, 16)
        """
        return tuple(self.channels.shape[1:])

    def channel(self, which: int | str) -> Volume:
        """Take one channel.

        Parameters
        ----------
        which : int or str
            Its index or its name in `CHANNELS`.

        Returns
        -------
        array
            (t, y, x), and as lazy as `channels`.

        Examples
        --------
        >>> picture = np.random.default_rng(0).random((32, 32))
        >>> energy = st.oriented_energy([picture] * 9)
        >>> bool(energy.channel("static").mean() > energy.channel("flicker").mean())
        True
        """
        index = CHANNELS.index(which) if isinstance(which, str) else which
        if isinstance(self.channels, np.ndarray):
            return self.channels[index]
        if isinstance(self.channels, LazyChannels):
            return self.channels.channel(index)
        return LazyVolume(partial(_read_channel, self.channels, index), self.shape, np.float32)

    def to_record(self) -> Record:
        """The channels, their names and the settings."""
        values = {"settings": self.settings.model_dump(), "channel_names": list(CHANNELS)}
        return Record(self.kind, self.geometry, {"channels": Array(self.channels, "ctyx")}, values=values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(record.arrays["channels"].data, EnergySettings.parse(**record.values["settings"]), record.geometry)


def _read_channel(channels: Volume, index: int, start: int, stop: int) -> np.ndarray:
    return fetch(channels, (index, slice(start, stop)))
