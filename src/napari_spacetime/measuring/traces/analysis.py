"""The motion, resting level and beats of each label, in pixels and frames."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.progress import Progress
from napari_spacetime.measuring.traces.beats import beat_shapes, find_beats, take_apart
from napari_spacetime.measuring.traces.sums import SIDE, Rows
from napari_spacetime.settings.measuring import MeasureSettings

_STAGE = "Finding beats"
_BASELINE_SECONDS, _BASELINE_FRAMES = 60.0, 200
_TRAVELS = 0.5  # of its radius, and at least a pixel: a label whose centre ranges further is followed by its outline
_ONE_SIGN = 0.5  # of the change within a label that must share a sign, for it to be one of brightness
_FAINTEST_FLASH = 0.01  # ΔF/F. Unless intensity is asked for, less is taken for the lamp's
_HINT = 0.2  # the weight of other signs of which way is rest, beside where the trace dwells
_MANY, _CLEAR = 3, 3.0  # fewer twitches than this need so many times the threshold: crawling cells sway as well
_MOTION = ("dff", "until", "dy", "dx", "distance", "displacement")
_CROSSINGS = ("rise_start", "rise_half", "rise_stop", "fall_stop", "fall_half", "fall_start")
_PEAKS = ("label", "frame", "interval_start", "interval_stop", "amplitude", *_CROSSINGS)


class Findings(NamedTuple):
    """What a run found, before any calibration. Frames are the source's, and places the result's own pixels.

    Lengths that have no direction are in sides of a square with a pixel's area.
    """

    rows: pd.DataFrame
    """label, frame, y, x, area, intensities, dff, displacement, and a step (dy, dx, distance) to the frame `until`."""
    peaks: pd.DataFrame
    """label, frame, amplitude, and the fractional frames of its rise, its fall, and the interval since the last."""
    labels: pd.DataFrame
    """label, signal, followed_by, and `cycles` a frame by the signal's spectrum."""


def pixel_shape(geometry: Geometry) -> np.ndarray:
    """A pixel's height and width, over the side of a square with its area."""
    return (np.array(geometry.units.pixel) / np.sqrt(geometry.units.areas(1))).astype(np.float32)


@dataclass(frozen=True)
class _Signal:
    """A trace in which beats may be looked for."""

    name: str
    raised: np.ndarray
    peaks: np.ndarray
    frequency: float


def _mean(values: np.ndarray) -> float:
    """Of the finite ones, or NaN."""
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else np.nan


def _skew(values: np.ndarray) -> float:
    """Positive for a trace that mostly lies low and rises now and then."""
    rest = values - np.linspace(
        values[: len(values) // 4 + 1].mean(), values[-(len(values) // 4 + 1) :].mean(), len(values)
    )
    rest -= rest.mean()
    return float(np.mean(rest**3) / (rest.std() ** 3 or 1))


def _contraction(own: Rows) -> np.ndarray:
    """How far a label's content is along its main way of moving, in the unit of its steps, from an arbitrary zero.

    That way is the first principal component of its parts' steps. It is signed, so a stroke and its return make one
    beat, and it is scaled to the mean length of the pixels' steps.
    """
    parts = own.parts[:-1].astype(float)
    if len(parts) < 2 or not parts.any():
        return np.zeros(len(own.frame))
    way = np.linalg.eigh(parts.T @ parts)[1][:, -1]
    steps = parts @ way
    steps *= np.abs(steps) @ np.nan_to_num(own.distance[:-1]) / (steps @ steps)
    along = np.r_[0, np.cumsum(steps)]
    # Rest is where it dwells. Where it never does, the contraction is the quicker stroke, and the one that shrinks.
    outwards = np.argwhere(np.ones((SIDE, SIDE))).ravel() - SIDE // 2
    shrinks = -(way @ outwards) / np.linalg.norm(outwards)
    return along if _skew(along) + _HINT * (_skew(steps) + shrinks) >= 0 else -along


def _flashes(own: Rows, window: float, chosen: MeasureSettings) -> _Signal:
    light, known = own.intensity[:, 0], np.isfinite(own.intensity[:, 0])
    if not known.any():
        return _Signal("intensity", light, np.zeros(0, int), np.nan)
    light = np.interp(own.frame, own.frame[known], light[known]) - (chosen.background or 0)
    trace = take_apart(light, window, fading=True)
    least = chosen.threshold * trace.noise
    if chosen.signal == "auto":
        least = max(least, _FAINTEST_FLASH * abs(trace.baseline.mean()))
    dff = light / np.where(known & (trace.baseline > 0), trace.baseline, np.nan) - 1
    return _Signal("intensity", dff, find_beats(light - trace.baseline, least), trace.frequency)


def _twitches(own: Rows, window: float, chosen: MeasureSettings) -> _Signal:
    along = _contraction(own)
    trace = take_apart(along, window, fading=False)
    raised, least = along - trace.baseline, chosen.threshold * trace.noise
    peaks = find_beats(raised, least)
    if chosen.signal == "auto" and len(peaks) < _MANY and not (raised[peaks] > _CLEAR * least).any():
        peaks = peaks[:0]
    return _Signal("displacement", raised, peaks, trace.frequency)


def _choose(own: Rows, flashes: _Signal, twitches: _Signal, wanted: str) -> _Signal:
    """Motion darkens as much as it brightens, and a flash only brightens."""
    if wanted != "auto":
        return flashes if wanted == "intensity" else twitches
    one_sign = np.abs(own.change[:, 0]).sum() > _ONE_SIGN * own.change[:, 1].sum()
    glows = one_sign and len(flashes.peaks) and _skew(np.nan_to_num(flashes.raised)) > -0.5
    return twitches if len(twitches.peaks) and not glows else flashes


def _one_label(own: Rows, shifts: np.ndarray, geometry: Geometry, chosen: MeasureSettings) -> tuple[Any, Any, tuple]:
    """Its `_MOTION` and `_PEAKS` as arrays of columns, and its row of `Findings.labels`."""
    frames, rate = own.frame + geometry.origin[0], geometry.fps or 1
    usual = max(_BASELINE_SECONDS * (geometry.fps or 0), _BASELINE_FRAMES)
    window = max(chosen.baseline_seconds * rate, 4) if chosen.baseline_seconds else usual
    travels = np.hypot(*np.ptp(own.centre, axis=0)) > max(_TRAVELS * np.sqrt(own.area.mean() / np.pi), 1)
    flashes = _flashes(own, window, chosen)
    if travels:
        path, pixel = own.centre - shifts[own.frame], pixel_shape(geometry)
        steps, until = np.diff(path, axis=0, append=np.nan), np.r_[frames[1:], frames[-1] + 1]
        distance, away = (np.hypot(*(part * pixel).T) for part in (steps, path - path[0]))
        twitches = _Signal("displacement", away, np.zeros(0, int), np.nan)
    else:
        steps, until, distance, twitches = own.step, frames + 1, own.distance, _twitches(own, window, chosen)
    signal = _choose(own, flashes, twitches, chosen.signal)
    peaks = signal.peaks
    # A beat may have been missed in a pause, or while the label was away, that is over half the shortest interval.
    unseen = max(np.diff(peaks).min() / 2, 2.5) if len(peaks) > 1 else np.inf
    ticks = geometry.seconds(frames) * rate
    stretches = np.cumsum(np.diff(ticks, prepend=ticks[0]) > unseen)
    peaks = peaks[stretches[peaks - 1] == stretches[peaks + 1]]  # one at the edge of a pause was cut short
    stretch = stretches[peaks]
    shapes = beat_shapes(signal.raised, frames, peaks)
    # The steep upstroke times a beat to a fraction of a frame, and its flat top only to a frame or worse.
    upstroke, follows = shapes[:, 2], np.diff(stretch, prepend=-1) == 0
    timed = np.isfinite(upstroke + np.roll(upstroke, 1))
    stop, start = (np.where(timed, np.roll(upstroke, n), np.roll(frames[peaks], n)) for n in (0, 1))
    start = np.where(follows, start, np.nan)
    return (
        np.array([flashes.raised, until, *steps.T, distance, twitches.raised]),
        np.array([own.label[peaks], frames[peaks], start, stop, *shapes.T]),
        (own.label[0], signal.name, "outline" if travels else "texture", signal.frequency),
    )


def analyse(
    rows: Rows, channels: list[str], shifts: np.ndarray, geometry: Geometry, chosen: MeasureSettings, progress: Progress
) -> Findings:
    """Go through the labels one at a time. `channels` names the columns of `rows.intensity`."""
    order = np.lexsort((rows.frame, rows.label))
    groups = np.split(order, np.flatnonzero(np.diff(rows.label[order])) + 1) if len(order) else []
    motion, peaks, labels = [np.empty((len(_MOTION), 0))], [np.empty((len(_PEAKS), 0))], []
    for done, group in enumerate(groups):
        progress(_STAGE, done / len(groups))
        own_motion, own_peaks, label = _one_label(Rows(*(column[group] for column in rows)), shifts, geometry, chosen)
        motion.append(own_motion)
        peaks.append(own_peaks)
        labels.append(label)
    table = {"label": rows.label[order], "frame": rows.frame[order] + geometry.origin[0], "area": rows.area[order]}
    table |= {"y": rows.centre[order, 0], "x": rows.centre[order, 1], "intensity": rows.intensity[order, 0]}
    if len(channels) > 1:
        table |= {f"intensity_{name}": rows.intensity[order, n] for n, name in enumerate(channels)}
    progress(_STAGE, 1.0)
    return Findings(
        pd.DataFrame(table | dict(zip(_MOTION, np.hstack(motion), strict=True))),
        pd.DataFrame(np.hstack(peaks).T, columns=list(_PEAKS)).astype({"label": int, "frame": int}),
        pd.DataFrame(labels, columns=["label", "signal", "followed_by", "cycles"]).astype(
            {"label": int, "cycles": float}
        ),
    )
