"""From the rows of all frames to the three tables, one label at a time."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.progress import Progress
from napari_spacetime.measuring.traces.beats import beat_shapes, find_beats, take_apart
from napari_spacetime.measuring.traces.sums import Rows
from napari_spacetime.settings.measuring import MeasureSettings

DFF = "ΔF/F"
_STAGE = "Finding beats"
_BASELINE_SECONDS, _BASELINE_FRAMES = 60.0, 200
_TRAVELS = 0.5  # of its radius, and at least a pixel: a label whose centre ranges further is followed by its outline
_ONE_SIGN = 0.5  # of the change within a label that must share a sign, for it to be one of brightness
_FAINTEST_FLASH = 0.01  # ΔF/F. Unless intensity is asked for, less is taken for the lamp's
_MANY, _CLEAR = 3, 3.0  # fewer twitches than this need so many times the threshold: crawling cells sway as well
_TRACES = ("dff", "velocity_y", "velocity_x", "speed", "displacement")
_BEATS = ("label", "frame", "seconds", "amplitude", "rise_time", "fall_time", "width", "interval")
_SUMMARY = (
    *("label", "first_frame", "last_frame", "area", "intensity", "max_dff", "signal", "beats", "rate", "frequency"),
    *("interval_mean", "interval_sd", "interval_cv", "interval_rmssd", "amplitude", "rise_time", "fall_time", "width"),
    *("followed_by", "path_length", "net_distance", "mean_speed", "straightness"),
)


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
    """How far a label's content is along its main way of moving, in the unit of length, from an arbitrary zero.

    That way is the first principal component of its parts' steps. It is signed, so a stroke and its return make one
    beat, and it is scaled to the mean length of the pixels' steps.
    """
    parts = own.parts[:-1].astype(float)
    if len(parts) < 2 or not parts.any():
        return np.zeros(len(own.frame))
    steps = parts @ np.linalg.eigh(parts.T @ parts)[1][:, -1]
    steps *= np.abs(steps) @ np.nan_to_num(own.distance[:-1]) / (steps @ steps)
    along = np.r_[0, np.cumsum(steps)]
    # Rest is where it dwells. Where it never does, the quicker stroke is the contraction.
    return along if _skew(along) + 0.2 * _skew(steps) >= 0 else -along


def _flashes(own: Rows, window: float, chosen: MeasureSettings) -> _Signal:
    light, known = own.intensity[:, 0], np.isfinite(own.intensity[:, 0])
    if not known.any():
        return _Signal("intensity", light, np.zeros(0, int), np.nan)
    light = np.interp(own.frame, own.frame[known], light[known])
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


def _one_label(own: Rows, shifts: np.ndarray, geometry: Geometry, chosen: MeasureSettings) -> tuple[dict, dict, dict]:
    """Its columns of the traces and of the beats, and its row of the summary."""
    units, frames, rate = geometry.units, own.frame + geometry.origin[0], geometry.fps or 1
    seconds, usual = geometry.seconds(frames), _BASELINE_SECONDS * (geometry.fps or 0)
    window = max(chosen.baseline_seconds * rate, 4) if chosen.baseline_seconds else max(usual, _BASELINE_FRAMES)
    travels = np.hypot(*np.ptp(own.centre, axis=0)) > max(_TRAVELS * np.sqrt(own.area.mean() / np.pi), 1)
    flashes = _flashes(own, window, chosen)
    if travels:
        path = np.stack(units.lengths(*(own.centre - shifts[own.frame]).T), 1)
        steps, durations = np.diff(path, axis=0, append=np.nan), np.diff(seconds, append=np.nan)
        distance, away = np.hypot(*steps.T), np.hypot(*(path - path[0]).T)
        twitches = _Signal("displacement", away, np.zeros(0, int), np.nan)
    else:
        steps, durations, distance = np.stack(units.lengths(*own.step.T), 1), geometry.steps(frames), own.distance
        twitches = _twitches(own, window, chosen)
    scale = units.speed_seconds / durations
    traces = dict(zip(_TRACES, (flashes.raised, *(steps.T * scale), distance * scale, twitches.raised), strict=True))

    signal = _choose(own, flashes, twitches, chosen.signal)
    peaks = signal.peaks
    shapes = beat_shapes(signal.raised, seconds, peaks)
    # Beats may have been missed in a pause, or while the label was away.
    breaks = np.cumsum(np.diff(seconds, prepend=seconds[0]) * rate > _longest_step(peaks))[peaks]
    intervals = np.where(np.diff(breaks, prepend=-1) == 0, np.diff(seconds[peaks], prepend=np.nan), np.nan)
    labels = np.full(len(peaks), own.label[0])
    beats = dict(zip(_BEATS, (labels, frames[peaks], seconds[peaks], *shapes.T, intervals), strict=True))

    known, moved = intervals[np.isfinite(intervals)], np.isfinite(distance)
    interval, spread = _mean(known), known.std(ddof=1) if len(known) > 1 else np.nan
    length, net = np.hypot(*steps[moved].T).sum(), np.hypot(*steps[moved].sum(0))
    figures = (
        *(own.label[0], frames[0], frames[-1], units.areas(own.area.mean()), _mean(own.intensity[:, 0])),
        *(np.fmax.reduce(flashes.raised), signal.name, len(peaks), 1 / interval, signal.frequency * rate),
        *(interval, spread, spread / interval, np.sqrt(_mean(np.diff(intervals) ** 2)), *map(_mean, shapes.T)),
        *("outline" if travels else "texture", length, net),
        *(distance[moved].sum() / (durations[moved].sum() or np.nan) * units.speed_seconds, net / (length or np.nan)),
    )
    return traces, beats, dict(zip(_SUMMARY, figures, strict=True))


def _longest_step(peaks: np.ndarray) -> float:
    """The most frames that may pass unseen without hiding a beat: half the shortest interval."""
    return max(np.diff(peaks).min() / 2, 2.5) if len(peaks) > 1 else np.inf


def make_tables(
    rows: Rows, channels: list[str], shifts: np.ndarray, geometry: Geometry, chosen: MeasureSettings, progress: Progress
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Traces, beats and summary. `channels` names the columns of `rows.intensity`."""
    order, units = np.lexsort((rows.frame, rows.label)), geometry.units
    traces: dict[str, list[Any]] = defaultdict(list)
    beats: dict[str, list[Any]] = defaultdict(list)
    summary = []
    groups = np.split(order, np.flatnonzero(np.diff(rows.label[order])) + 1) if len(order) else []
    for done, group in enumerate(groups):
        progress(_STAGE, done / len(groups))
        *columns, figures = _one_label(Rows(*(column[group] for column in rows)), shifts, geometry, chosen)
        summary.append(figures)
        for table, own in zip((traces, beats), columns, strict=True):
            for name, values in own.items():
                table[name].append(values)
    frames = rows.frame[order] + geometry.origin[0]
    y, x = units.lengths(*(rows.centre[order] + np.divide(geometry.translate[1:], geometry.downscale)).T)
    per_frame = {"label": rows.label[order], "frame": frames, "seconds": geometry.seconds(frames), "y": y, "x": x}
    per_frame |= {"area": units.areas(rows.area[order]), "intensity": rows.intensity[order, 0]}
    if len(channels) > 1:
        per_frame |= {f"intensity_{name}": rows.intensity[order, n] for n, name in enumerate(channels)}
    per_frame |= {name: np.concatenate(traces[name] or [[]]) for name in _TRACES}
    per_beat = pd.DataFrame({name: np.concatenate(beats[name] or [[]]) for name in _BEATS})
    per_label = pd.DataFrame(summary, columns=list(_SUMMARY))
    amplitude_units = np.where(per_label["signal"] == "intensity", DFF, units.length)
    per_beat = per_beat.astype({"label": int, "frame": int})
    per_beat = per_beat.assign(
        amplitude_unit=amplitude_units.repeat(per_label["beats"].to_numpy(int)), time_unit=units.time
    )
    per_label = per_label.assign(amplitude_unit=amplitude_units, rate_unit=units.frequency, **unit_columns(geometry))
    progress(_STAGE, 1.0)
    return with_units(pd.DataFrame(per_frame), geometry), per_beat, per_label


def unit_columns(geometry: Geometry) -> dict[str, str]:
    """The columns that name the units of a table."""
    units = geometry.units
    return {"time_unit": units.time, "length_unit": units.length, "area_unit": units.area, "speed_unit": units.speed}


def with_units(traces: pd.DataFrame, geometry: Geometry) -> pd.DataFrame:
    """The traces with their `unit_columns`, at a byte a row."""
    codes = np.zeros(len(traces), np.int8)
    return traces.assign(
        **{name: pd.Categorical.from_codes(codes, [unit]) for name, unit in unit_columns(geometry).items()}
    )
