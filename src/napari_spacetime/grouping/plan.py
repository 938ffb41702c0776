"""What is decided once for a whole clip, so that every window of frames is treated alike."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from napari_spacetime.core.clip import Clip, read_frames, to_grey
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.planes import blur, quantile, squared_gradient
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.pyramid import pool, pyramid
from napari_spacetime.settings.grouping import GroupingSettings
from napari_spacetime.signals.energy.channels import Recipe
from napari_spacetime.signals.energy.filters import MIN_FRAMES
from napari_spacetime.signals.levels import Levels, calm_variance, measure_levels, sample_starts
from napari_spacetime.signals.motion.patches import MIN_SIDE, STRIDE, cell_flow, flow_levels
from napari_spacetime.signals.steadying import Steadying, measure_steadying
from napari_spacetime.signals.steadying.drift import FASTEST_DRIFT, sways

SQUARE = STRIDE
"""The pixels along each side of the squares on which motion is measured and fields are described."""
CELL = (2, SQUARE, SQUARE)
"""The frames, rows and columns of a square in one time step."""
SLOW_DRIFT = 0.125
"""Pixels a frame. A view that travels faster, and in which nothing else happens, is a flow."""
WHITE_RESIDUAL = 0.28
"""The residual between two blurred frames of white noise of unit variance."""

_WINDOW_FRAMES, _FEW_WINDOWS = 16, 3
"""A clip of more windows than this gets ones twice as long: merging takes as many rounds in either."""
_WINDOW_CELLS = 2**19
_PIECES = 60_000
"""Pieces in a whole clip beyond which its windows merge further on their own, which bounds memory."""
_LEAST_FIELD = 40
"""Pixels a frame. Cells cannot describe a smaller field."""
_LONGEST_GAP = 8
"""Frames. A longer pause in the recording is cut out of the series in which beats are looked for."""
_SHORTEST_LIFE = 10
"""The paper's clips have ten frames, so its smallest region has ten frames' worth of pixels."""
_BRIGHTEST = 300
"""Standard deviations. A stray value beyond this would overflow the sums of squares."""
_SURE_DRIFT, _TEXTURED_VIEW = 0.1, 0.25
"""A drift of over so many pixels a frame is believed only if this share of the view has texture to show it."""
_LAMP_SAMPLES, _LAMP_FIT = 8, 0.97
"""The quartiles of so many frames, which a few cells do not sway, have to follow their offsets this closely."""
_COLOUR_DIFFERENCES = ((1, -1, 0), (-0.5, -0.5, 1))
"""Red against green, and blue against yellow."""


@dataclass(frozen=True, eq=False)
class GroupingPlan:
    """The resolved settings, the lattice and its windows. None of it depends on threads or workers."""

    settings: GroupingSettings
    shape: tuple[int, int, int]
    levels: Levels
    steadying: Steadying
    steps: np.ndarray = field(default_factory=lambda: np.ones(0))
    """(t,): the time from each frame to the next, in the source's usual frames. A repeated picture lasts several."""
    gaps: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    """(t,): the steps across which the recording paused or dropped frames."""
    aspect: float = 1.0
    """A pixel's height over its width."""
    noise: float = 1.0
    """The residual of alignment that noise alone leaves, in standardised grey levels squared."""
    coarse_noise: float = 1.0
    """The same on the pyramid's next level."""
    floor: float = 1.0
    """Epsilon of equation 5."""
    backdrop: bool = False
    """Whether the fields only pass behind things that a camera follows, so that a rougher description will do."""

    @cached_property
    def frame(self) -> tuple[int, int]:
        """The size of a frame once it is filled out to whole squares, and to a patch at half size."""
        height, width = (-(-max(n, 2 * MIN_SIDE) // SQUARE) * SQUARE for n in self.shape[1:])
        return height, width

    @property
    def squares(self) -> tuple[int, int]:
        """Squares along (y, x)."""
        return self.frame[0] // SQUARE, self.frame[1] // SQUARE

    @property
    def lattice(self) -> tuple[int, int, int]:
        """Time steps, and squares along (y, x)."""
        return (-(-self.shape[0] // CELL[0]), *self.squares)

    @cached_property
    def windows(self) -> list[tuple[int, int]]:
        """The time steps of the lattice in near-equal (start, stop) ranges."""
        steps, height, width = self.lattice
        frames = _WINDOW_FRAMES * (2 if self.shape[0] > _FEW_WINDOWS * _WINDOW_FRAMES else 1)
        longest = max(min(frames // CELL[0], _WINDOW_CELLS // (height * width)), 1)
        unit = 2 if longest > 1 else 1  # calm windows take their time steps in pairs
        units = -(-steps // unit)
        count = -(-units // (longest // unit))
        count += count % 2 and 1 < count < units  # the last of an odd number would leave a core idle
        bounds = unit * np.linspace(0, units, count + 1).round().astype(int)
        return list(pairwise(bounds.clip(max=steps).tolist()))

    @property
    def window_frames(self) -> int:
        """Frames in the longest window."""
        return max(stop - start for start, stop in self.windows) * CELL[0]

    @property
    def window_bytes(self) -> int:
        """Roughly the memory that one window needs."""
        return (16 * self.window_frames + 190) * self.shape[1] * self.shape[2]

    @property
    def pieces_per_window(self) -> int:
        """The most pieces that a window should hand on."""
        return _PIECES // len(self.windows)

    @property
    def least_area(self) -> float:
        """The pixels a frame below which a field's region joins a neighbour."""
        return max(self.settings.min_size or 0, _LEAST_FIELD)

    @property
    def least_voxels(self) -> float:
        """The same over the region's whole life."""
        return self.least_area * min(self.shape[0], _SHORTEST_LIFE)

    @cached_property
    def clock(self) -> np.ndarray:
        """(t,): the time of each frame, in the source's usual frames."""
        return np.r_[0, np.cumsum(np.where(self.gaps & (self.steps > _LONGEST_GAP), 1, self.steps)[:-1])]

    @cached_property
    def shake(self) -> np.ndarray:
        """(t, 2): the part of each step's displacement that is vibration or drift."""
        return np.diff(self.steadying.shifts, axis=0)[np.arange(self.shape[0]).clip(max=self.shape[0] - 2)]

    def frames(self, window: tuple[int, int]) -> tuple[int, int]:
        """The (start, stop) frames of a range of time steps."""
        return max(window[0], 0) * CELL[0], min(window[1] * CELL[0], self.shape[0])

    def grey(self, frames: np.ndarray, start: int) -> np.ndarray:
        """Standardised (t, y, x) brightness in even light, of frames that begin at `start`."""
        frames = read_frames(frames)
        return self._capped(self.steadying.relight(self.levels.standardise(frames, self.frame), start), frames)

    def chroma(self, frames: np.ndarray) -> np.ndarray:
        """(t, c, y, x) at half size: two colour differences on the scale of `grey`, or none."""
        differences, gain = _COLOUR_DIFFERENCES if frames.ndim == 4 else (), 1 / (2 * self.levels.contrast)
        chroma = np.empty((len(frames), len(differences), *(side // 2 for side in self.frame)), np.float32)
        for planes, frame in zip(
            chroma, self.levels.defects.repair(read_frames(frames)) if differences else (), strict=False
        ):
            rows, size = np.ascontiguousarray(frame[None, ::2]), (self.frame[0] // 2, self.frame[1])
            for plane, weights in zip(planes, differences, strict=True):
                plane[:] = to_grey(rows, 0, gain, size, weights)[0, :, ::2]
        return self._capped(chroma, frames)

    def _capped(self, planes: np.ndarray, frames: np.ndarray) -> np.ndarray:
        unbounded = frames.itemsize > 1 or self.levels.contrast < 1
        return planes.clip(-_BRIGHTEST, _BRIGHTEST, out=planes) if unbounded else planes


def _read_distinct(data: Volume, distinct: np.ndarray, start: int, stop: int) -> np.ndarray:
    return np.array([fetch(data, t) for t in distinct[start:stop].tolist()])


def make_plan(
    clip: Clip, settings: GroupingSettings, progress: Progress = silent, quick_drift: bool = True
) -> tuple[GroupingPlan, Volume, np.ndarray]:
    """Measure a clip's levels, noise and steadiness. Drift is cancelled, but a quick one only with `quick_drift`.

    Also returns the frames that are no repeats, which are what the plan describes, and their numbers in the clip.
    """
    levels, frames = measure_levels(clip), clip.shape[0]
    steadying = measure_steadying(clip, levels, progress, FASTEST_DRIFT if quick_drift else SLOW_DRIFT)
    if sways(steadying.shifts) or _things_travel(clip, levels, steadying.shifts):
        steadying = replace(steadying, shifts=0 * steadying.shifts, fixed_view=False)
    steadying = _with_gains(clip, levels, steadying)
    distinct = np.flatnonzero(~steadying.repeats)
    if len(distinct) < MIN_FRAMES:
        distinct = np.arange(frames)
    geometry, first = clip.geometry, clip.geometry.origin[0]
    steps = np.diff(geometry.seconds(first + np.r_[distinct, frames])) * (geometry.fps or 1)
    gaps = np.isin(
        np.arange(len(distinct)), np.searchsorted(distinct, geometry.gaps(first, first + frames) - first, "right") - 1
    )
    if len(distinct) < frames:
        shape = (len(distinct), *clip.data.shape[1:])
        clip = Clip(LazyVolume(partial(_read_distinct, clip.data, distinct), shape, clip.data.dtype))
    height, width = geometry.units.pixel
    plan = GroupingPlan(settings.resolved(), clip.shape, levels, steadying[distinct], steps, gaps, height / width)
    noise, coarse_noise = _residual_noise(clip, plan)
    return replace(plan, noise=noise, coarse_noise=coarse_noise, floor=Recipe(levels, 0, 1).floor), clip.data, distinct


def _with_gains(clip: Clip, levels: Levels, steadying: Steadying) -> Steadying:
    """The lamp's gains, where only its offsets showed: a picture of fine detail alone is even from tile to tile."""
    if np.ptp(steadying.gains) > 1e-4 or not np.ptp(steadying.offsets):
        return steadying
    times = np.argsort(steadying.offsets)[np.linspace(0, clip.shape[0] - 1, _LAMP_SAMPLES).astype(int)]
    pictures = (blur(levels.standardise(read_frames(clip.data, t)[None])) for t in times.tolist())
    spreads = np.array([quantile(picture, 0.75) - quantile(picture, 0.25) for picture in pictures])
    textured = spreads.min() > 2 * levels.noise / levels.contrast and np.ptp(spreads)
    if not textured or np.corrcoef(steadying.offsets[times], spreads)[0, 1] < _LAMP_FIT:
        return steadying
    slope, usual = np.polyfit(steadying.offsets[times], spreads, 1)
    return replace(steadying, gains=(1 + slope / usual * steadying.offsets).clip(0.5, 2))


def _things_travel(clip: Clip, levels: Levels, shifts: np.ndarray) -> bool:
    """Whether what looks like a quick drift may be a few things that go the same way, over a blank background."""
    if np.hypot(*np.polyfit(np.arange(len(shifts)), shifts, 1)[0]) < _SURE_DRIFT:
        return False
    half = blur(pool(levels.standardise(read_frames(clip.data, clip.shape[0] // 2)[None])[0], 2))
    return bool(np.mean(squared_gradient(half) > 0.1 * levels.noise_variance(half)) < _TEXTURED_VIEW)


def _residual_noise(clip: Clip, plan: GroupingPlan) -> tuple[float, float]:
    """What the best-aligned cells leave. Unlike the noise of single pixels, it sees a codec's, and ignores motion."""
    white = WHITE_RESIDUAL * (plan.levels.noise / plan.levels.contrast) ** 2
    least = WHITE_RESIDUAL * 0.01**2  # nobody means a change of under a hundredth of the clip's contrast
    # Where everything scintillates no cell aligns, so there is a limit: what a camera or a codec can plausibly add.
    most = max(9 * white, WHITE_RESIDUAL * 0.04**2)
    flows = []
    for start in sample_starts(clip.shape[0]):
        grey = plan.grey(read_frames(clip.data, slice(start, start + 2)), start)
        flows.append(cell_flow(pyramid(grey, flow_levels(grey.shape))[1], 0, 1, white / 2 + least))

    def calmest(level: int) -> float:
        return calm_variance(np.concatenate([flow[:2][level][..., 2] for flow in flows]))

    noise = float(np.clip(calmest(0), least, most))
    return noise, float(np.clip(calmest(-1), noise / 4.5, noise))
