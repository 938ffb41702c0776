"""What is learned of a whole clip before the network sees any frame: the camera's motion, the noise, the pace."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import frame_ranges, map_blocks
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lazy import Volume, fetch, window
from napari_spacetime.core.planes import blur, quantile, squared_gradient
from napari_spacetime.core.progress import Progress, span
from napari_spacetime.core.pyramid import pool, pyramid
from napari_spacetime.grouping.pixels.periods import Periods, find_periods
from napari_spacetime.grouping.pixels.variation import Variation, measure_variation, median_picture
from napari_spacetime.grouping.plan import SLOW_DRIFT, WHITE_RESIDUAL, GroupingPlan, make_plan
from napari_spacetime.settings.grouping import GroupingSettings
from napari_spacetime.signals.levels import calm_variance, sample_starts
from napari_spacetime.signals.motion.ground import chained, ground_motions
from napari_spacetime.signals.motion.patches import MIN_SIDE, flow_levels, patch_flow

HALF_NOISE = (20 / 64) ** 2
"""What a blur and halving leave of the variance of white noise."""
FAINTEST, _NOISIEST = 0.004, 0.03
"""The shares of the contrast below which no change counts, and up to which one that is everywhere is noise."""
_CAMERA_PIXELS = 2**13
"""The camera's motion is measured on pictures halved to this size at most."""
_PANS, _PANNING_SHARE, _LASTING_STEPS, _JERKS = 0.11, 0.3, 15, 0.7
"""A camera moves if it goes so many pixels in this share of its steps, for so many at a time; or if most steps are
jerks of so many pixels."""
_INEXACT = 0.1
"""Half-size pixels by which a cancelled drift may be off."""
_MEDIAN_FRAMES = 9
_BLOCK_PIXELS = 2**21
_LONGEST_STRIDE, _STRIDES_IN_CLIP = 8, 16
_CLEAR_STEP = 0.5
"""Pixels that the liveliest places should move between two frames that are compared."""


@dataclass(frozen=True, eq=False)
class Footage:
    """A clip at the working scale, and what holds for all of its frames."""

    plan: GroupingPlan
    frames: Volume
    halves: Volume
    """(t, y, x) float32: the frames at half size, standardised and in even light."""
    camera: np.ndarray
    """(t, 2, 3): the motion of the background from each frame to the next; for the last, that of the step before."""
    periods: Periods
    background: np.ndarray | None = None
    """(y, x): the median frame, as it lies in the middle frame. A moving camera has none, and no `variation`."""
    variation: Variation | None = None
    stride: int = 1
    """The working scale in time: the frames between the nearest two that are compared."""
    coarse_noise: float = 0.0
    """The variance that a codec, or anything else but white noise, adds to the `halves`."""

    @cached_property
    def pan(self) -> np.ndarray:
        """(t, 2): the velocity of the background in the middle of each frame, without vibration and drift."""
        return self.camera @ (*np.divide(self.plan.frame, 2), 1) - self.plan.shake

    @cached_property
    def poses(self) -> np.ndarray:
        """(t, 3, 3): the matrices that take a point (y, x, 1) of the first frame to each."""
        return chained(self.camera[:-1])

    def noise(self, half: np.ndarray) -> np.ndarray:
        """The standard deviation of the noise in each pixel of a half-size picture."""
        white = np.float32(HALF_NOISE) * self.plan.levels.noise_variance(half)
        return np.sqrt(white + np.float32(self.coarse_noise))


def _read_block(plan: GroupingPlan, source: Volume, start: int, stop: int, halves: Volume) -> np.ndarray:
    """Fill `halves[start:stop]`, and return the camera's motions. `source` has one frame more, if the clip does."""
    small, pixel = pool(blur(plan.grey(fetch(source), start)), 2), 2
    halves[start:stop] = small[: stop - start]
    steps, known = np.arange(len(small) - 1), np.diff(plan.steadying.shifts[start : stop + 1], axis=0)
    if plan.steadying.fixed_view or not len(steps):
        return _as_motions(known)
    while small[0].size > _CAMERA_PIXELS and min(small.shape[1:]) >= 2 * MIN_SIDE:
        small, pixel = pool(blur(small), 2), 2 * pixel
    noise = plan.noise / 3 / pixel
    flow = patch_flow(pyramid(small, flow_levels(small.shape))[1], steps, steps + 1, noise)[0]
    return ground_motions(flow, pixel, noise, known)


def _as_motions(shifts: np.ndarray) -> np.ndarray:
    return np.pad(shifts[..., None], ((0, 0), (0, 0), (2, 0)))


def _pans(pan: np.ndarray) -> bool:
    """Whether a camera with these (t, 2) velocities moves. A flash on a blank background fakes a step or two."""
    lasting = ndi.uniform_filter1d(pan.clip(-_JERKS, _JERKS), _LASTING_STEPS, 0)
    return bool(np.mean(np.hypot(*lasting.T) > _PANS) > _PANNING_SHARE or np.median(np.hypot(*pan.T)) > _JERKS)


def _coarse_noise(plan: GroupingPlan, variation: Variation | None) -> float:
    """A codec repeats a still block exactly and renews it at key frames, so only the whole clip shows its noise."""
    white = HALF_NOISE * (plan.levels.noise / plan.levels.contrast) ** 2
    if variation is None:
        found = plan.noise * HALF_NOISE / WHITE_RESIDUAL
    else:
        found = calm_variance(pool(np.square(variation.spread), 4))
    return float(max(min(found, 4 * white + HALF_NOISE * _NOISIEST**2) - white, HALF_NOISE * FAINTEST**2))


def _stride(footage: Footage) -> int:
    """The fewest frames over which the liveliest places clearly change. A fast camera gets several."""
    frames = footage.plan.shape[0]
    longest = min(frames // _STRIDES_IN_CLIP, _LONGEST_STRIDE)
    if longest < 2:
        return 1
    starts = [min(start, frames - longest - 1) for start in sample_starts(frames)]
    runs = [footage.plan.steadying.align(fetch(footage.halves, slice(t, t + longest + 1)), t, 2) for t in starts]
    first = np.array([run[0] for run in runs])
    slope = pool(squared_gradient(first), 4)
    clear = slope * (_CLEAR_STEP / 2) ** 2 / 2 + 8 * pool(np.square(footage.noise(first)), 4)
    for stride in range(1, longest):
        change = pool(np.square(np.array([run[stride] for run in runs]) - first), 4)
        if quantile(change / clear, 1 - 8 / max(change.size, 400)) > 1:
            return stride
    return longest


def read_footage(plan: GroupingPlan, frames: Volume, progress: Progress) -> Footage:
    """Go through the `frames` that `plan` describes."""
    count, (height, width) = plan.shape[0], plan.frame
    halves = scratch.allocate((count, height // 2, width // 2), np.float32)
    ranges = frame_ranges(count, int(np.clip(_BLOCK_PIXELS // (height * width), 4, 32)))
    blocks = [(plan, window(frames, start, stop + 1), start, stop, halves) for start, stop in ranges]
    camera = np.concatenate(list(map_blocks(_read_block, blocks, span(progress, 0, 0.6), "Reading")))
    periods = find_periods(plan, halves, span(progress, 0.6, 0.7))
    footage = Footage(plan, frames, halves, np.concatenate([camera, camera[-1:]]), periods)
    if not _pans(footage.pan):
        times = np.unique(np.linspace(0, count - 1, _MEDIAN_FRAMES).round().astype(int)).tolist()
        median = median_picture([plan.steadying.align(plan.grey(fetch(frames, t)[None], t), t)[0] for t in times])
        variation = measure_variation(halves, pool(blur(median), 2), plan.steadying, span(progress, 0.7, 1))
        footage = replace(footage, camera=_as_motions(plan.shake), background=median, variation=variation)
    footage = replace(footage, coarse_noise=_coarse_noise(plan, footage.variation))
    return replace(footage, stride=_stride(footage))


def _only_travels(footage: Footage) -> bool:
    """Whether a quick drift was cancelled, and nothing else happens."""
    shifts, variation = footage.plan.steadying.shifts, footage.variation
    if variation is None or np.hypot(*np.polyfit(np.arange(len(shifts)), shifts, 1)[0]) < SLOW_DRIFT:
        return False
    margin = int(np.abs(shifts).max() / 2) + 2  # there the sample enters and leaves
    inexact = _INEXACT * np.sqrt(squared_gradient(variation.mean))
    changes = blur(variation.spread > 2 * footage.noise(variation.mean) + blur(inexact), 2) > 0.5
    return not changes[margin:-margin, margin:-margin].any()


def prepare(clip: Clip, settings: GroupingSettings, progress: Progress) -> tuple[Footage, np.ndarray]:
    """The footage of a clip that is at the working scale, and the numbers of its frames, which leave out repeats."""
    plan, frames, distinct = make_plan(clip, settings, span(progress, 0, 0.4))
    footage = read_footage(plan, frames, span(progress, 0.4, 0.9))
    if _only_travels(footage):
        plan, frames, distinct = make_plan(clip, settings, span(progress, 0.9, 0.95), quick_drift=False)
        footage = read_footage(plan, frames, span(progress, 0.95, 1))
    return footage, distinct
