"""One pass over a clip that finds its shifts, its lamp and its repeated frames."""

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.planes import blur, quantile, shift
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.core.pyramid import pool
from napari_spacetime.signals.levels import Levels
from napari_spacetime.signals.steadying.drift import FASTEST_DRIFT, DriftReference, register, steps_between
from napari_spacetime.signals.steadying.lamp import fit_lamp

_STAGE = "Steadying"
_WORKING_PIXELS = 2**19
"""Larger frames are binned first."""
_SAMPLES = 11
_TILES = 300
_BLOCK_PIXELS = 2**22
_FAR = 0.25
"""Of the frame. A view that drifts further keeps too little of the middle frame to be aligned with it."""
_MOSTLY = 0.5
"""The share of the steps that must show one shift of the whole view, for it to be drift."""
_BLURRED_NOISE = 0.375
"""What `blur` leaves of the standard deviation of white noise."""
_REPEAT_NOISE, _REPEAT_SHARE = 0.8, 0.05
"""A frame is the last picture again, perhaps compressed anew, if its mean squared change is below this share of the
noise's variance (a new exposure has 2), and below this share of the clip's usual change."""


@dataclass(frozen=True, eq=False)
class Steadying:
    """What the camera and the lamp add to each frame of a clip."""

    shifts: np.ndarray
    """(t, 2): the (y, x) pixels by which the sample lies off its place in the middle frame."""
    gains: np.ndarray
    """(t,): with `offsets`, a standardised frame is `gain * scene + offset`."""
    offsets: np.ndarray
    repeats: np.ndarray
    """(t,) bool: the frames that only show the last picture again."""
    fixed_view: bool = False
    """Whether the same textured scene is seen throughout. Blank grounds and moving cameras have none."""

    @classmethod
    def none(cls, frames: int) -> "Steadying":
        """For a clip that is taken as it is."""
        return cls(np.zeros((frames, 2)), np.ones(frames), np.zeros(frames), np.zeros(frames, bool))

    def __getitem__(self, at: slice | np.ndarray) -> "Steadying":
        return Steadying(self.shifts[at], self.gains[at], self.offsets[at], self.repeats[at], self.fixed_view)

    def relight(self, grey: np.ndarray, start: int = 0) -> np.ndarray:
        """Bring standardised (t, y, x) frames, the first being frame `start`, to the clip's mean light, in place."""
        for frame, gain, offset in zip(grey, self.gains[start:], self.offsets[start:], strict=False):
            if (gain, offset) != (1, 0):
                frame -= np.float32(offset)
                frame *= np.float32(1 / gain)
        return grey

    def align(self, grey: np.ndarray, start: int = 0, pixel: float = 1.0) -> np.ndarray:
        """(t, y, x) float32 frames moved to the middle frame's place. They may be binned, to pixels `pixel` wide."""
        shifts = self.shifts[start : start + len(grey)] / pixel
        return np.array([shift(*pair) for pair in zip(grey, shifts, strict=True)]) if shifts.any() else grey


def _binning(shape: tuple[int, ...]) -> int:
    return min(math.ceil(math.sqrt(shape[1] * shape[2] / _WORKING_PIXELS)), *shape[1:3])


def _working_planes(levels: Levels, frames: np.ndarray) -> np.ndarray:
    return pool(levels.standardise(frames), _binning(frames.shape))


def _tile_side(plane: tuple[int, ...]) -> int:
    return min(max(round(math.sqrt(math.prod(plane) / _TILES)), 4), *plane)


def _measure_block(
    levels: Levels, reference: DriftReference | None, source: Volume, start: int, lead: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shifts, tile means and mean squared changes. `source` has `lead` frames, one or none, before frame `start`."""
    planes = _working_planes(levels, read_frames(source))
    steps = (later - earlier for earlier, later in zip(planes, planes[1:], strict=False))  # noqa: RUF007
    # Not np.vdot, after which the threads of BLAS keep a core busy for a tenth of a second.
    changes = [np.inf] * (1 - lead) + [np.einsum("yx,yx->", step, step) / step.size for step in steps]
    planes = planes[lead:]
    shifts = np.zeros((len(planes), 2))
    if reference is not None:
        shifts = reference.follow(blur(planes), start)
        planes = np.array([shift(*pair) for pair in zip(planes, shifts, strict=True)])
    return shifts, pool(planes, _tile_side(planes.shape[1:])).reshape(len(planes), -1), np.array(changes)


def _block_length(shape: tuple[int, ...]) -> int:
    return int(np.clip(_BLOCK_PIXELS // math.prod(shape[1:]), 4, 16))


def measure_steadying(
    clip: Clip, levels: Levels, progress: Progress = silent, fastest_drift: float = FASTEST_DRIFT
) -> Steadying:
    """Measure a clip's shifts, lamp and repeated frames. Whatever a part of the view does not share is left alone.

    So is a view that travels by more than `fastest_drift` pixels a frame.
    """
    frames, pixel = clip.shape[0], _binning(clip.shape)
    noise = levels.noise / levels.contrast / pixel
    times = np.unique(np.linspace(0, frames - 1, _SAMPLES).round().astype(int))
    samples = np.concatenate([blur(_working_planes(levels, read_frames(clip.data, slice(t, t + 1)))) for t in times])
    reference, fixed_view = None, False
    if frames > 2:
        reference, fixed_view = register(samples, times, _BLURRED_NOISE * noise, pixel, fastest_drift)
    blocks = [
        (levels, reference, window(clip.data, max(start - 1, 0), stop), start, min(start, 1))
        for start, stop in frame_ranges(frames, _block_length(clip.shape))
    ]
    found = map_blocks(_measure_block, blocks, progress, _STAGE)
    shifts, tiles, changes = map(np.concatenate, zip(*found, strict=True))
    tile_noise = (noise / _tile_side(samples.shape[1:])) ** 2
    gains, offsets = fit_lamp(tiles, tile_noise, -levels.offset / levels.contrast)
    repeats = changes <= min(_REPEAT_NOISE * noise**2, _REPEAT_SHARE * quantile(changes, 0.8))
    shifts = (shifts - shifts[frames // 2]) * pixel
    return Steadying(shifts, gains, offsets, repeats, fixed_view)


def _follow_block(levels: Levels, source: Volume, noise: float) -> np.ndarray:
    return steps_between(blur(_working_planes(levels, read_frames(source))), noise)


def measure_any_drift(clip: Clip, levels: Levels, progress: Progress = silent) -> Steadying:
    """`measure_steadying` for a user who says that the sample drifts, however fast and far.

    A scene that leaves the view, or changes over the clip, is followed from each frame to the next.
    """
    frames, pixel = clip.shape[0], _binning(clip.shape)
    found = measure_steadying(clip, levels, span(progress, 0, 0.5), math.inf)
    if found.fixed_view and (np.abs(found.shifts) < _FAR * np.array(clip.shape[1:])).all():
        return found
    noise = _BLURRED_NOISE * levels.noise / levels.contrast / pixel
    ranges = frame_ranges(frames - 1, _block_length(clip.shape))
    blocks = [(levels, window(clip.data, start, stop + 1), noise) for start, stop in ranges]
    steps = np.concatenate(list(map_blocks(_follow_block, blocks, span(progress, 0.5, 1), _STAGE)))
    if np.isfinite(steps).mean() < _MOSTLY:
        return found
    known = np.flatnonzero(np.isfinite(steps[:, 0]))
    steps = np.transpose([np.interp(np.arange(frames - 1), known, part[known]) for part in steps.T])
    shifts = np.cumsum([(0, 0), *steps], 0) * pixel
    return replace(Steadying.none(frames), shifts=shifts - shifts[frames // 2], repeats=found.repeats)
