"""Beat maps of a whole clip."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from napari_spacetime.core import scratch
from napari_spacetime.core.arguments import public
from napari_spacetime.core.blocks import map_blocks, thread_count
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.planes import blur, dilate
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.measuring.maps import bands
from napari_spacetime.measuring.maps.beating import BeatRecipe, map_band
from napari_spacetime.measuring.maps.result import Rhythm
from napari_spacetime.measuring.segments import time_scales
from napari_spacetime.settings.measuring import RhythmSettings
from napari_spacetime.signals.levels import measure_levels
from napari_spacetime.signals.periodicity import MIN_FRAMES, MIN_PERIODS, fundamentals, power_spectra
from napari_spacetime.signals.steadying import Steadying, measure_steadying

_STAGE = "Finding beats"
_SECONDS_PER_VOXEL = 8e-9
_BYTES_PER_VOXEL = 10  # of a segment of a band: the frames, and the spectra of cells and of pools
_SPECK = 48  # pixels that a beating patch needs
_BESIDE = 3  # pixels from a beat within which a slow change belongs to it
_SURE, _SURE_SPECK = 0.3, 12  # or this many with a confidence that chance seldom reaches
_LEAST_SWAY = 0.5  # pixels. A whole view that sways further, and in time, is more likely tissue than a shaking table
_FURTHEST_DRIFT = 0.6  # of the frame, in the whole clip. What goes further is a flow, and little of it stays in view
_LEAST_FLICKER = 0.005  # of the contrast, for a lamp's beat to be worth a warning
_MISALIGNED_PEAKS = 3  # times that much, for a slow change, since the error of alignment itself wanders
_MISALIGNMENT = 0.035  # pixels that steadying may leave; a beat that so small a shift could make is not believed


@public
def rhythm(
    stack: Any,
    *,
    fps: float | str | None = None,
    pixel_size: float | str | tuple[float, float] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Rhythm:
    """Map how fast and how strongly each place beats, such as cilia or heart muscle.

    Parameters
    ----------
    stack : Clip or array
        (t, y, x) or (t, y, x, 3), of eight frames or more. A beat needs 2.3 periods in it, and is surer with four.
    fps, pixel_size, progress : optional
        A calibration in place of the clip's own, and a callback, in the forms that `group` takes.
    **settings
        Those of `RhythmSettings`, such as `min_frequency` and `max_frequency`.

    Returns
    -------
    Rhythm
        Maps of frequency, amplitude, phase and activity.

    Examples
    --------
    >>> stack = np.random.default_rng(0).normal(100, 1, (100, 32, 32))
    >>> stack[:, :, :8] += 3 * np.sin(2 * np.pi * 12 * np.arange(100) / 200)[:, None, None]
    >>> found = rhythm(stack, fps=200)
    >>> round(float(np.nanmedian(found.frequency))), round(found.beating_share, 2)
    (12, 0.25)
    """
    chosen = RhythmSettings.parse(**settings)
    clip = as_clip(stack, fps=fps, pixel_size=pixel_size, min_frames=MIN_FRAMES)
    frames, _, width = clip.shape
    scales = time_scales(clip.geometry, frames)
    duration = scales[-1][0].size
    band = _band(chosen, clip, duration)
    progress(_STAGE, 0.0)
    levels = measure_levels(clip)
    steadying, sway, flicker = Steadying.none(frames), math.nan, math.nan
    if chosen.steady:
        steadying = measure_steadying(
            clip, levels, span(progress, 0, 0.3), _FURTHEST_DRIFT * max(clip.shape[1:]) / frames
        )
        sway = _shared_beat(steadying.shifts, scales[0], band, _LEAST_SWAY)
        flicker = _shared_beat(np.c_[steadying.gains, steadying.offsets], scales[0], band, _LEAST_FLICKER)
        if math.isfinite(sway):  # only its drift is taken out
            times = np.arange(frames) - frames // 2
            drift = np.outer(times, np.polyfit(times, steadying.shifts, 1)[0])
            steadying = replace(steadying, shifts=drift * (np.abs(drift).max() > 2 * _LEAST_SWAY))
    offsets = levels.offset + levels.contrast * steadying.offsets
    gains = (1 / (levels.contrast * steadying.gains)).astype(np.float32)
    recipe = BeatRecipe(scales, band, gains, offsets, bool(steadying.shifts.any()))
    rows = bands.row_ranges(clip.shape, scales[0].shape[1], thread_count())
    blocks = [(recipe, one) for one in bands.cut_bands(clip, steadying, rows, span(progress, 0.3, 0.5))]
    needed = _BYTES_PER_VOXEL * scales[0].shape[1] * (rows[0][1] + 2 * bands.MARGIN) * width
    maps = np.concatenate(list(map_blocks(map_band, blocks, span(progress, 0.5, 1), _STAGE, needed)), 1)

    frequency, confidence, pooled, slow, amplitude, phase, activity, picture = maps
    beating, in_view = confidence > 0, _in_view(confidence.shape, steadying.shifts)
    if recipe.shifted:
        beating &= in_view & _beyond_misalignment(pooled, picture)
        slow *= _beyond_misalignment(blur(activity) / _MISALIGNED_PEAKS, picture)
    amplitude, activity = amplitude * np.float32(levels.contrast), activity * np.float32(levels.contrast)
    if chosen.min_amplitude:
        beating &= blur(amplitude) >= chosen.min_amplitude
    beating = _without_specks(beating, confidence)
    cycles, amplitude, phase = (np.where(beating, part, np.float32(np.nan)) for part in (frequency, amplitude, phase))
    slow = (slow > 0) & in_view & ~dilate(beating, _BESIDE) & (band[0] * duration < MIN_PERIODS)
    shares = float(slow.mean()), float(1 - in_view.mean())
    found = cycles, amplitude, phase, activity, frames, duration, sway, flicker
    return Rhythm(*found, chosen, clip.geometry, *shares)


def _band(chosen: RhythmSettings, clip: Clip, duration: int) -> tuple[float, float]:
    """The frequencies to search, in cycles a frame."""
    rate, unit = clip.fps or 1.0, clip.geometry.units.frequency
    low, high = (chosen.min_frequency or 0.0) / rate, (chosen.max_frequency or rate) / rate
    if low >= 0.5 or high <= MIN_PERIODS / duration:
        shown = f"{MIN_PERIODS / duration * rate:.3g} to {rate / 2:.3g} {unit}"
        advice = "check the frame rate" if clip.fps else "give the frame rate to use Hz"
        raise SpacetimeError(f"The frequency band lies outside the {shown} that this clip can show; {advice}.")
    return low, min(high, 0.5)


def _shared_beat(series: np.ndarray, segments: np.ndarray, band: tuple[float, float], least: float) -> float:
    """The cycles a frame at which (t, n) `series` of the whole view beat, if they swing by `least` either way."""
    found = fundamentals(power_spectra(np.hstack(series[segments[..., 0]])).sum(0)[None], segments.shape[1], band)
    line = np.polynomial.polynomial.polyfit(times := np.arange(len(series)), series, 1)
    swing = np.ptp(series - line[0] - np.outer(times, line[1]), axis=0).max() / 2
    return float(found.frequency[0]) if swing > least and found.confidence[0] > _SURE / 3 else math.nan


def _in_view(shape: tuple[int, int], shifts: np.ndarray) -> np.ndarray:
    """Where a steadied clip shows the sample in every frame."""
    (top, left), (bottom, right) = (
        np.ceil(side.max(0) + 1).astype(int) * (side.max(0) > 0.1) for side in (-shifts, shifts)
    )
    in_view = np.zeros(shape, bool)
    in_view[top : max(shape[0] - bottom, 0), left : max(shape[1] - right, 0)] = True
    return in_view


def _beyond_misalignment(amplitude: np.ndarray, picture: np.ndarray) -> np.ndarray:
    """Where a steadied clip changes by more than an error of alignment would make it."""
    slope = sum(np.square(np.diff(picture, axis=axis, prepend=picture.take([0], axis))) for axis in (0, 1))
    return amplitude**2 > _MISALIGNMENT**2 * blur(np.asarray(slope), 6)


def _without_specks(beating: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    patches, count = scipy.ndimage.label(dilate(beating.view(np.uint8)))
    own = patches[beating]
    kept = np.bincount(own, minlength=count + 1) >= min(_SPECK, beating.size // 2)
    kept |= np.bincount(own, confidence[beating] > _SURE, count + 1) >= _SURE_SPECK
    return beating & kept[patches]


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds, and bytes of temporary disk space."""
    voxels, dtype = math.prod(clip.shape), bands.band_dtype(clip)
    on_disk = bands.is_copied(clip) and not scratch.fits_in_memory(clip.shape, dtype)
    return voxels * _SECONDS_PER_VOXEL * (1 + 3 * on_disk) / thread_count(), 2 * voxels * dtype.itemsize * on_disk
