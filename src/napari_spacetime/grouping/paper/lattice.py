"""The lattice of squares on which mean shift runs, and the normalised energies of those squares (equation 5)."""

import math
from dataclasses import dataclass

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.planes import blur
from napari_spacetime.core.progress import Progress
from napari_spacetime.core.pyramid import pool, pool_frames, pyramid, resample
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.settings.grouping import GroupingSettings
from napari_spacetime.signals.energy.filters import MIN_FRAMES
from napari_spacetime.signals.energy.raw import fill_energy, halo, raw_energy
from napari_spacetime.signals.levels import Levels, measure_levels, sample_starts
from napari_spacetime.signals.motion.patches import MIN_SIDE, STRIDE, flow_levels, patch_flow

_WINDOW_FRAMES, _WINDOW_SQUARES = 16, 2**19
"""The most of each in a window, which is what one task works on."""
_EPSILON = 0.01
"""Of equation 5, as a share of the greatest response."""
_LEAST_NOISE = 1e-5
"""The variance, on the scale of the clip's contrast, that is allowed for in a clip with no noise."""
_MISFIT = 10
"""A velocity counts half if it leaves a residual of the squared gradient over this."""


@dataclass(frozen=True)
class Lattice:
    """How a clip is cut into squares of pixels, time steps of a few frames, and windows of time steps."""

    pixels: tuple[int, ...]
    """The clip's (t, y, x)."""
    settings: GroupingSettings
    """Resolved."""

    @property
    def square(self) -> tuple[int, int, int]:
        """The frames, rows and columns of the clip that one square stands for."""
        side = self.settings.cell_size * (self.settings.binning or 1)
        return max(self.settings.cell_size // 2, 1), side, side

    @property
    def shape(self) -> tuple[int, int, int]:
        """Squares along (t, y, x). Pixels that are left over go to the last ones."""
        (frames, height, width), (length, side, _) = self.pixels, self.square
        return -(-frames // length), max(height // side, 1), max(width // side, 1)

    @property
    def reach(self) -> tuple[float, ...]:
        """The bandwidths of mean shift along (t, y, x), in squares."""
        time, space = self.settings.time_bandwidth or 0, self.settings.space_bandwidth or 0
        return tuple(width / size for width, size in zip((time, space, space), self.square, strict=True))

    @property
    def pairs(self) -> float:
        """The squares times those within their reach."""
        return float(math.prod(self.shape) * np.multiply(2, self.reach).clip(1, self.shape).prod())

    @property
    def windows(self) -> list[tuple[int, int]]:
        """The time steps, in (start, stop) ranges."""
        steps, height, width = self.shape
        return frame_ranges(steps, max(min(_WINDOW_FRAMES // self.square[0], _WINDOW_SQUARES // (height * width)), 1))

    def frames(self, steps: tuple[int, int]) -> tuple[int, int]:
        """The (start, stop) frames of a range of time steps."""
        return steps[0] * self.square[0], min(steps[1] * self.square[0], self.pixels[0])

    def pooled(self, planes: np.ndarray) -> np.ndarray:
        """The mean over each square of (..., y, x) `planes`, whose pixels are binned already."""
        side = self.settings.cell_size
        if min(planes.shape[-2:]) < side:
            short = [(0, max(side - n, 0)) for n in planes.shape[-2:]]
            planes = np.pad(planes, [*[(0, 0)] * (planes.ndim - 2), *short], "edge")
        return pool(planes, side)


def _epsilon(clip: Clip, levels: Levels) -> float:
    """From the median of a few frames' greatest responses. The greatest of all would grow with the clip's length."""
    starts = np.minimum(sample_starts(clip.shape[0]), clip.shape[0] - MIN_FRAMES).tolist()
    runs = (levels.standardise(read_frames(clip.data, slice(t, t + MIN_FRAMES))) for t in starts)
    greatest = np.median([raw_energy(run, MIN_FRAMES // 2, MIN_FRAMES // 2 + 1).max() for run in runs])
    return max(_EPSILON * float(greatest), 1e-8)


def _energies(lattice: Lattice, grey: np.ndarray, frames: range, epsilon: float) -> np.ndarray:
    """(steps, 6, y, x) for some `frames` of `grey`. The blur evens out what is left of a texture's appearance."""
    frame, squares = np.empty((len(CHANNELS), 1, *grey.shape[1:]), np.float32), []
    for t in frames:
        fill_energy(frame, 0, grey, t, t + 1, epsilon)
        squares.append(lattice.pooled(frame)[:, 0].copy())
    return blur(pool_frames(np.array(squares), lattice.square[0]))


def _displacements(lattice: Lattice, grey: np.ndarray, frames: range, levels: Levels) -> np.ndarray:
    """(steps, 3, y, x): the displacement to the next frame along y and x, and how well it fits, from 0 to 1.

    Only the table uses them: the energies give a direction, but mix speed with appearance.
    """
    noise, side = (levels.noise / levels.contrast) ** 2 + _LEAST_NOISE, lattice.settings.cell_size
    filled = [(0, 0), *((0, max(-n % STRIDE, MIN_SIDE - n)) for n in grey.shape[1:])]
    steps = []
    for t in frames[:: lattice.square[0]]:
        pair = np.pad(grey[min(t, len(grey) - 2) :][:2], filled, "edge")
        flow = patch_flow(pyramid(pair, flow_levels(pair.shape))[1], np.array([0]), np.array([1]), noise / 7)[0][0]
        along_y, along_x, residual, gradient = np.moveaxis(
            resample(flow, (STRIDE, STRIDE), lattice.shape[1:], (side, side)), -1, 0
        )
        fit = gradient / (gradient + _MISFIT * residual + noise)
        steps.append([along_y, along_x, fit])
    return np.array(steps, np.float32)


def _measure(lattice: Lattice, source: Volume, frames: range, levels: Levels, epsilon: float) -> tuple:
    grey = levels.standardise(read_frames(source))
    return _energies(lattice, grey, frames, epsilon), _displacements(lattice, grey, frames, levels)


def _velocities(lattice: Lattice, geometry: Geometry, first: int, displacements: np.ndarray) -> np.ndarray:
    """(steps, 4, y, x) from time step `first`: the fit, velocity and speed, in the clip's pixels a usual frame."""
    frames = ((first + np.arange(len(displacements))) * lattice.square[0]).clip(max=lattice.pixels[0] - 2)
    earlier, later = (geometry.seconds(geometry.origin[0] + frames + k) * (geometry.fps or 1) for k in (0, 1))
    scale = (lattice.settings.binning or 1) / (later - earlier)[:, None, None]
    along_y, along_x, fit = displacements.swapaxes(0, 1)
    stretch = (geometry.units.pixel[0] / geometry.units.pixel[1]) ** 0.5
    speed = np.hypot(along_y * stretch, along_x / stretch)
    return np.stack([fit, scale * along_y, scale * along_x, scale * speed], 1, dtype=np.float32)


def measure_squares(lattice: Lattice, clip: Clip, progress: Progress) -> tuple[Volume, Volume]:
    """The (steps, 6, y, x) normalised energies of the squares, and their `_velocities`."""
    geometry, clip = clip.geometry, clip.select(downscale=lattice.settings.binning or 1)
    levels, (steps, *frame) = measure_levels(clip), lattice.shape
    epsilon, blocks = _epsilon(clip, levels), []
    for start, stop in map(lattice.frames, lattice.windows):
        first, last = halo(start, stop, clip.shape[0])
        blocks.append((lattice, window(clip.data, first, last), range(start - first, stop - first), levels, epsilon))
    energies, velocities = (scratch.allocate((steps, channels, *frame), np.float32) for channels in (len(CHANNELS), 4))
    block_bytes = 12 * max(block[1].shape[0] for block in blocks) * math.prod(clip.shape[1:])
    measured = map_blocks(_measure, blocks, progress, "Measuring energies", block_bytes)
    for (start, stop), (energy, displacements) in zip(lattice.windows, measured, strict=True):
        energies[start:stop], velocities[start:stop] = energy, _velocities(lattice, geometry, start, displacements)
    return energies, velocities
