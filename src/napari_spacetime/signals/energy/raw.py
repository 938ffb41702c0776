"""Energies of frames that are in memory."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from napari_spacetime.core.lanes import LANES, aligned_zeros
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.signals.energy.filters import RADIUS, half_taps, support
from napari_spacetime.signals.energy.kernel import WORK, frame_energy


def halo(start: int, stop: int, frames: int) -> tuple[int, int]:
    """The frames that the energies of `start` to `stop` depend on."""
    return max(start - RADIUS, 0), min(stop + RADIUS, frames)


def fill_energy(out: np.ndarray, at: int, grey: np.ndarray, start: int, stop: int, floor: float = 0.0) -> None:
    """Write the energies of `grey[start:stop]` to `out[:, at:]`, normalised (equation 5) if `floor` is above zero."""
    for frame in range(start, stop):
        fill_frame(out, at + frame - start, grey, neighbours(frame, len(grey)), floor)


def neighbours(frame: int, frames: int) -> range:
    """The frames that the filters in time read for one `frame` of a clip of so many."""
    centre, radius = support(frame, frames)
    return range(centre - radius, centre + radius + 1)


def fill_frame(out: np.ndarray, at: int, grey: np.ndarray, places: Sequence[int], floor: float) -> None:
    """Write one frame's energies to `out[:, at]`. Its `neighbours` are at these `places` in `grey`."""
    if (width := grey.shape[2]) < LANES:
        wide = np.empty((len(CHANNELS), 1, grey.shape[1], LANES), np.float32)
        padded = np.ascontiguousarray(grey[list(places)][..., np.arange(LANES).clip(max=width - 1)])
        fill_frame(wide, 0, padded, range(len(places)), floor)
        out[:, at] = wide[:, 0, :, :width]
        return
    radius = len(places) // 2
    beyond = RADIUS - radius  # a shorter filter has taps of zero there
    starts = tuple(int(place) * grey[0].size for place in (*[places[0]] * beyond, *places, *[places[-1]] * beyond))
    frame_energy(grey, starts, half_taps(radius), float(floor), out, at, aligned_zeros(WORK))


def raw_energy(grey: np.ndarray, start: int = 0, stop: int | None = None) -> np.ndarray:
    """Equations 1 to 4 for `grey[start:stop]`, as (6, t, y, x). `grey` has five frames or more."""
    stop = len(grey) if stop is None else stop
    out = np.empty((len(CHANNELS), stop - start, *grey.shape[1:]), np.float32)
    fill_energy(out, 0, np.ascontiguousarray(grey, np.float32), start, stop)
    return out


@cache
def noise_gain() -> float:
    """The sum of the six energies that white noise of unit variance gives: that of an impulse, over all voxels."""
    impulse = np.zeros((4 * RADIUS + 1,) * 3, np.float32)
    impulse[(2 * RADIUS,) * 3] = 1
    return float(raw_energy(impulse, RADIUS, 3 * RADIUS + 1).sum())
