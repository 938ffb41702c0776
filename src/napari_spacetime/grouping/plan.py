"""What is decided once for a whole clip, so that every window of frames is treated alike."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.pyramid import pyramid
from napari_spacetime.settings.grouping import GroupingSettings
from napari_spacetime.signals.energy.channels import Recipe
from napari_spacetime.signals.energy.filters import MIN_FRAMES
from napari_spacetime.signals.energy.raw import raw_energy
from napari_spacetime.signals.levels import Levels, measure_levels, sample_starts
from napari_spacetime.signals.motion.patches import MIN_SIDE, STRIDE, cell_flow, flow_levels

_WINDOW_FRAMES = 16
_WINDOW_CELLS = 2**20
_PIECES = 60_000
"""Pieces in a whole clip beyond which its windows merge further on their own, which bounds memory."""
_PROBES = 20_000
_SHORTEST_LIFE = 10
"""The paper's clips have ten frames, so its smallest region has ten frames' worth of pixels."""
_BRIGHTEST = 100
"""Standard deviations. A stray value beyond this would overflow the sums of squares."""
_WHITE_RESIDUAL = 0.28
"""The residual between two blurred frames of white noise of unit variance."""


@dataclass(frozen=True)
class Plan:
    """The resolved settings, the lattice and its windows. None of it depends on threads or workers."""

    settings: GroupingSettings
    shape: tuple[int, int, int]
    levels: Levels
    noise: float = 1.0
    """The residual of alignment that noise alone leaves, in standardised grey levels squared."""
    coarse_noise: float = 1.0
    """The same on the pyramid's next level."""
    floor: float = 1.0
    """Epsilon of equation 5."""

    @property
    def auto(self) -> bool:
        """Whether the steps beyond the paper run."""
        return self.settings.preset == "auto"

    @property
    def cell(self) -> tuple[int, int, int]:
        """A cell's frames, rows and columns."""
        size = self.settings.cell_size
        return (max(size // 2, 1), size, size)

    @property
    def frame(self) -> tuple[int, int]:
        """The size of a frame once it is filled out to whole cells and patches."""
        step = math.lcm(self.cell[1], STRIDE)
        height, width = (-(-max(n, MIN_SIDE) // step) * step for n in self.shape[1:])
        return height, width

    @property
    def lattice(self) -> tuple[int, int, int]:
        """Cells along (t, y, x)."""
        t, y, x = (-(-n // size) for n, size in zip((self.shape[0], *self.frame), self.cell, strict=True))
        return (t, y, x)

    @property
    def windows(self) -> list[tuple[int, int]]:
        """The time steps of the lattice in near-equal (start, stop) ranges."""
        steps, height, width = self.lattice
        longest = max(min(_WINDOW_FRAMES // self.cell[0], _WINDOW_CELLS // (height * width)), 1)
        count = -(-steps // longest)
        count += count % 2 and 1 < count < steps  # the last of an odd number would leave a core idle
        return list(pairwise(np.linspace(0, steps, count + 1).round().astype(int).tolist()))

    @property
    def window_frames(self) -> int:
        """Frames in the longest window."""
        return max(stop - start for start, stop in self.windows) * self.cell[0]

    @property
    def window_bytes(self) -> int:
        """Roughly the memory that one window needs."""
        return (30 * self.window_frames + 100) * self.shape[1] * self.shape[2]

    @property
    def pieces_per_window(self) -> int:
        """The most pieces that a window should hand on."""
        return _PIECES // len(self.windows)

    @property
    def least_voxels(self) -> float:
        """The size below which a region joins a neighbour."""
        return self.settings.min_size * min(self.shape[0], _SHORTEST_LIFE)

    @property
    def probe_step(self) -> int:
        """Cells of motion between the probes, whose time series give beats and frequencies."""
        return math.ceil(math.sqrt(math.prod(self.frame) / STRIDE**2 / _PROBES))

    @property
    def probes(self) -> tuple[np.ndarray, np.ndarray]:
        """The probes' rows, as a column, and their columns. Each probe is the mean of 2 × 2 pixels from there."""
        step = self.probe_step * STRIDE
        rows, columns = (
            np.arange(1, n, step).clip(max=have - 1) for n, have in zip(self.frame, self.shape[1:], strict=True)
        )
        return rows[:, None], columns

    @property
    def margin(self) -> int:
        """Time steps on either side of a window that mean shift sees. With the short reach of 'auto', it needs none."""
        return 0 if self.auto else math.ceil(self.reach[0])

    @property
    def reach(self) -> tuple[float, ...]:
        """The bandwidths of mean shift along (t, y, x), in cells."""
        time, space = self.settings.time_bandwidth or 0, self.settings.space_bandwidth or 0
        return tuple(width / size for width, size in zip((time, space, space), self.cell, strict=True))

    def frames(self, window: tuple[int, int]) -> tuple[int, int]:
        """The (start, stop) frames of a range of time steps."""
        return max(window[0], 0) * self.cell[0], min(window[1] * self.cell[0], self.shape[0])

    def padded(self, planes: np.ndarray) -> np.ndarray:
        """`planes` with their last two axes filled out to whole cells."""
        extra = [(0, n - have) for n, have in zip(self.frame, self.shape[1:], strict=True)]
        return np.pad(planes, [(0, 0)] * (planes.ndim - 2) + extra, "edge") if np.any(extra) else planes

    def grey(self, frames: np.ndarray) -> np.ndarray:
        """Standardised (t, y, x) brightness."""
        grey = self.levels.standardise(frames)
        return self.padded(grey.clip(-_BRIGHTEST, _BRIGHTEST, out=grey))

    def chroma(self, frames: np.ndarray) -> np.ndarray:
        """(t, c, y, x) at half size: two colour differences on the scale of `grey`, or none."""
        if frames.ndim == 3:
            return np.empty((len(frames), 0, self.frame[0] // 2, self.frame[1] // 2), np.float32)
        red, green, blue = self.padded(np.moveaxis(frames, -1, 0))[..., ::2, ::2].astype(
            np.result_type(frames.dtype, np.float32)
        )
        chroma = np.stack([red - green, blue - (red + green) / 2], 1) / (2 * self.levels.contrast)
        return chroma.clip(-_BRIGHTEST, _BRIGHTEST, out=chroma).astype(np.float32, copy=False)


def make_plan(clip: Clip, settings: GroupingSettings) -> Plan:
    """Measure the clip's levels and noise."""
    plan = Plan(settings.resolved(), clip.shape, measure_levels(clip))
    floor = Recipe(plan.levels, 0, 1).floor if plan.auto else _paper_floor(clip, plan)
    noise, coarse_noise = _residual_noise(clip, plan)
    return replace(plan, noise=noise, coarse_noise=coarse_noise, floor=floor)


def _paper_floor(clip: Clip, plan: Plan) -> float:
    """One per cent of the greatest response, in the middle of the clip."""
    first = (clip.shape[0] - MIN_FRAMES) // 2
    grey = plan.grey(read_frames(clip.data, slice(first, first + MIN_FRAMES)))
    return max(0.01 * float(raw_energy(grey, 2, 3).max()), 1e-8)


def _residual_noise(clip: Clip, plan: Plan) -> tuple[float, float]:
    """What the best-aligned cells leave. Unlike the noise of single pixels, it sees a codec's, and ignores motion."""
    white = _WHITE_RESIDUAL * (plan.levels.noise / plan.levels.contrast) ** 2
    least = _WHITE_RESIDUAL * 0.01**2  # nobody means a change of under a hundredth of the clip's contrast
    # Where everything scintillates no cell aligns, so there is a limit: what a camera or a codec can plausibly add.
    most = max(9 * white, _WHITE_RESIDUAL * 0.04**2)
    flows = []
    for start in sample_starts(clip.shape[0]):
        grey = plan.grey(read_frames(clip.data, slice(start, start + 2)))
        flows.append(cell_flow(pyramid(grey, flow_levels(grey.shape))[1], 0, 1, white / 2 + least))

    def calmest(level: int) -> float:
        residuals = np.concatenate([flow[:2][level][..., 2] for flow in flows])
        live = residuals[residuals > 1e-9]  # saturated areas and letterbox bars say nothing about the rest
        return 1.4 * float(np.quantile(live, 0.15)) if live.size else 0.0

    noise = float(np.clip(calmest(0), least, most))
    return noise, float(np.clip(calmest(-1), noise / 4.5, noise))
