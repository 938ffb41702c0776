"""Normalised channels of any range of frames: the one per-block function of Energy."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_spacetime.core.blocks import frame_ranges
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lanes import aligned_zeros
from napari_spacetime.core.lazy import Volume
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.signals.energy.raw import fill_energy, halo, noise_gain, raw_energy
from napari_spacetime.signals.levels import Levels

_BLOCK_VOXELS = 2**23
_CACHE_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Recipe:
    """All that a block needs besides its frames."""

    levels: Levels
    smoothing: float
    scale: int

    @property
    def floor(self) -> float:
        """Epsilon of equation 5: the energy of the noise alone, which averages down over a coarser scale's pixels."""
        return noise_gain() * max((self.levels.noise / self.levels.contrast / self.scale) ** 2, 1e-8)

    def fill(self, out: np.ndarray, at: int, frames: Volume, start: int, stop: int) -> None:
        """Write the channels of `frames[start:stop]` to `out[:, at:]`; `frames` includes their halo."""
        grey = self.levels.standardise(read_frames(frames))
        if self.scale == 1 and not self.smoothing:
            fill_energy(out, at, grey, start, stop, self.floor)
            return
        from scipy import ndimage as ndi

        if self.scale > 1:
            grey = ndi.gaussian_filter(grey, 0.4 * self.scale, mode="nearest", axes=(1, 2))
            grey = np.ascontiguousarray(grey[:, :: self.scale, :: self.scale])
        for frame in range(start, stop):
            energy = raw_energy(grey, frame, frame + 1)[:, 0]
            energy = ndi.gaussian_filter(energy, self.smoothing / self.scale, mode="nearest", axes=(1, 2))
            energy /= energy.sum(0) + self.floor
            for axis in (1, 2) if self.scale > 1 else ():
                energy = _stretch(energy, axis, self.scale, out.shape[axis + 1])
            out[:, at + frame - start] = energy


def _stretch(values: np.ndarray, axis: int, factor: int, length: int) -> np.ndarray:
    """Linear interpolation between samples that lie on every `factor`-th pixel."""
    below, rest = np.divmod(np.arange(length), factor)
    share = (rest / factor).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1 - axis))
    lower = values.take(below, axis)
    return lower + share * (values.take(below + 1, axis, mode="clip") - lower)


def block_frames(shape: tuple[int, ...]) -> int:
    """Frames in a block: enough to pay for the halo, few enough for two cores to share a short clip."""
    return int(np.clip(min(_BLOCK_VOXELS // (shape[1] * shape[2]), -(-shape[0] // 4)), 2, 32))


class ChannelReader:
    """Computes channels on demand. Recent single frames are kept, so that six layers cost one computation."""

    def __init__(self, data: Volume, recipe: Recipe) -> None:
        self.data, self.recipe = data, recipe
        self._recent: OrderedDict[int, np.ndarray] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.data, self.recipe)

    def __call__(self, start: int, stop: int) -> np.ndarray:
        if stop - start > 1:
            return self._compute(start, stop)
        with self._lock:
            if start not in self._recent:
                frame = self._recent[start] = self._compute(start, stop)
                frame.flags.writeable = False
                while len(self._recent) > max(_CACHE_BYTES // frame.nbytes, 1):
                    self._recent.popitem(last=False)
            return self._recent[start]

    def _compute(self, start: int, stop: int) -> np.ndarray:
        out = aligned_zeros(len(CHANNELS), stop - start, *self.data.shape[1:3])
        for a, b in frame_ranges(stop - start, max(block_frames(self.data.shape), 16)):
            first, last = halo(start + a, start + b, self.data.shape[0])
            self.recipe.fill(out, a, self.data[first:last], start + a - first, start + b - first)
        return out
