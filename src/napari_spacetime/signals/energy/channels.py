"""Normalised channels of any range of frames: the one per-block function of Energy."""

from dataclasses import dataclass

import numpy as np
import scipy

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lanes import aligned_zeros
from napari_spacetime.core.lazy import Volume
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.signals.energy.filters import RADIUS
from napari_spacetime.signals.energy.raw import fill_frame, halo, neighbours, noise_gain
from napari_spacetime.signals.levels import Levels

_BLOCK_VOXELS = 2**23


class Ring:
    """The grey frames that the filters in time read, each converted once as they move through a clip."""

    def __init__(self) -> None:
        self.frames = np.empty(0, np.float32)
        self.numbers = [-1] * (2 * RADIUS + 1)  # of the frame in each slot

    def put(self, t: int, grey: np.ndarray) -> None:
        """Hold frame `t` in place of one that is out of the filters' reach."""
        if not self.frames.size:
            self.frames = aligned_zeros(len(self.numbers), *grey.shape)
        slot = t % len(self.numbers)
        self.frames[slot], self.numbers[slot] = grey, t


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

    def grey(self, frame: np.ndarray) -> np.ndarray:
        """A frame as the filters take it."""
        grey = self.levels.standardise(frame[None])[0]
        if self.scale == 1:
            return grey
        return scipy.ndimage.gaussian_filter(grey, 0.4 * self.scale, mode="nearest")[:: self.scale, :: self.scale]

    def fill(
        self, out: np.ndarray, at: int, frames: Volume, span: range, channel: int | None, ring: Ring | None = None
    ) -> None:
        """Write the channels of a `span` of `frames` to `out[:, at:]`. `frames` includes their halo.

        With a `channel`, `out` has room for that one alone. A `ring` may be kept between calls for single frames.
        """
        count, ring = frames.shape[0], ring or Ring()
        missing = [t for t in range(*halo(span.start, span.stop, count)) if t not in ring.numbers]
        recorded = read_frames(frames, slice(missing[0], missing[-1] + 1)) if missing else np.empty(0)
        plain, energy = self.scale == 1 and not self.smoothing, None
        for place, t in enumerate(span, at):
            near = neighbours(t, count)
            for other in near:
                if other not in ring.numbers:
                    ring.put(other, self.grey(recorded[other - missing[0]]))
            slots = [ring.numbers.index(other) for other in near]
            if plain and channel is None:
                fill_frame(out, place, ring.frames, slots, self.floor)
                continue
            energy = aligned_zeros(len(CHANNELS), 1, *ring.frames.shape[1:]) if energy is None else energy
            fill_frame(energy, 0, ring.frames, slots, self.floor if plain else 0.0)
            wanted = slice(None) if channel is None else slice(channel, channel + 1)
            out[:, place] = energy[wanted, 0] if plain else self._normalised(energy[:, 0], wanted, out.shape[2:])

    def _normalised(self, raw: np.ndarray, wanted: slice, shape: tuple[int, ...]) -> np.ndarray:
        """The `wanted` channels of one frame's raw energies, smoothed, and at the clip's own (y, x) `shape`."""
        smooth = scipy.ndimage.gaussian_filter(raw, self.smoothing / self.scale, mode="nearest", axes=(1, 2))
        channels = smooth[wanted] / (smooth.sum(0) + self.floor)
        for axis in (1, 2) if self.scale > 1 else ():
            channels = _upsample(channels, axis, self.scale, shape[axis - 1])
        return channels


def _upsample(values: np.ndarray, axis: int, factor: int, length: int) -> np.ndarray:
    """Linear interpolation between samples that lie on every `factor`-th pixel."""
    below, rest = np.divmod(np.arange(length), factor)
    share = (rest / factor).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1 - axis))
    lower = values.take(below, axis)
    return lower + share * (values.take(below + 1, axis, mode="clip") - lower)


def block_frames(shape: tuple[int, ...]) -> int:
    """Frames in a block: enough to pay for the halo, few enough for two cores to share a short clip."""
    return int(np.clip(min(_BLOCK_VOXELS // (shape[1] * shape[2]), -(-shape[0] // 4)), 2, 32))
