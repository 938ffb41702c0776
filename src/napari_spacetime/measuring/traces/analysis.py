"""The motion, resting level and beats of each label, in pixels and frames."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.progress import Progress
from napari_spacetime.measuring.segments import ticks_of
from napari_spacetime.measuring.traces.beats import FEWEST, NO_PEAKS, Signal, beat_shapes
from napari_spacetime.measuring.traces.contraction import Beater, mean_beats, measure_twitches
from napari_spacetime.measuring.traces.flashes import Flashes, level_window, measure_flashes, ratio
from napari_spacetime.measuring.traces.sums import Rows
from napari_spacetime.settings.measuring import MeasureSettings
from napari_spacetime.signals.motion.patches import STRIDE

_STAGE = "Finding beats"
_HELD = 0.7  # of its least height and width that a label must cover throughout. A disc may move by half its radius
_DRIFT = 0.5  # pixels a frame. Beats are filmed so quickly that a sample which drifts is slower
_WORTH_FOLLOWING = 0.1  # of the labels' pixels that must stay in place, for the flow to be measured
_ONE_SIGN = 0.5  # of the change within a label that must share a sign, for it to be one of brightness
_FAINTEST_FLASH = 0.01  # ΔF/F. Unless flashes are asked for, less is taken for the lamp's
_FAINTEST_ON_THE_MOVE = 0.5  # and less than this in a thing that travels for a change of its outline or focus
_UNDONE = -0.2  # the correlation of each step with the next under which they are jitter: pure jitter has -0.5
_COHERENT = 0.1  # that over which a flow is no noise, which is lost and found too often to be undone
_STREAMS = 2.0  # times the speed of its outline, from which a label is followed by its content
_LEAST_TWITCH = 0.5  # pixels, for a label that flashes: less may be an effect of its light on the flow
_CROSSINGS = ("rise_start", "rise_half", "rise_stop", "fall_stop", "fall_half", "fall_start")
_PEAKS = ("label", "frame", "interval_start", "interval_stop", "amplitude", *_CROSSINGS)
_LIGHT = ("surround", "baseline", "dff")
_MOTION = ("until", "dy", "dx", "distance", "displacement")
_LABELS = {"label": int, "signal": str, "followed_by": str, "cycles": float, "surround_share": float}


class Findings(NamedTuple):
    """What a run found, before any calibration. Frames are the source's, and places the result's own pixels.

    Lengths that have no direction are in sides of a square with a pixel's area.
    """

    rows: pd.DataFrame
    """label, frame, y, x, area, intensities, dff, displacement, and a step (dy, dx, distance) to the frame `until`."""
    peaks: pd.DataFrame
    """label, frame, amplitude, and the fractional frames of its rise, its fall, and the interval since the last."""
    labels: pd.DataFrame
    """label, signal, followed_by, `cycles` a frame by the signal's spectrum, surround_share and parent."""


def pixel_shape(geometry: Geometry) -> np.ndarray:
    """A pixel's height and width, over the side of a square with its area."""
    return (np.array(geometry.units.pixel) / np.sqrt(geometry.units.areas(1))).astype(np.float32)


def _is_held(centre: np.ndarray, size: np.ndarray) -> bool:
    """Whether a label keeps covering one place. A muscle that shortens does, and so does a sheet that spreads."""
    shared, least = (centre + size / 2).min(0) - (centre - size / 2).max(0), size.min(0)
    return bool((shared >= np.minimum(_HELD * least, least - 1)).all())


def _may_beat(own: Rows) -> bool:
    """Whether a label is held in its place, but for a slow and steady drift."""
    times = own.frame - own.frame.mean()
    drift = times @ own.centre / (times @ times or 1)
    slow = len(times) >= FEWEST and np.hypot(*drift) < _DRIFT
    return _is_held(own.centre, own.size) or (slow and _is_held(own.centre - np.outer(times, drift), own.size))


def needs_following(labels: list[Rows], chosen: MeasureSettings) -> bool:
    """Whether the flow within labels that change from frame to frame has to be measured, which takes most of a run."""
    if _beats_asked(chosen) or _flashes_asked(chosen):
        return True
    pixels = np.array([own.area.sum() for own in labels])
    held = pixels @ [_may_beat(own) for own in labels] > _WORTH_FOLLOWING * pixels.sum()
    return bool(held and (chosen.analysis == "auto" or not any(map(_changes, labels))))


def _beats_asked(chosen: MeasureSettings) -> bool:
    return chosen.signal == "displacement" or chosen.analysis == "beats"


def _flashes_asked(chosen: MeasureSettings) -> bool:
    return chosen.signal == "intensity" or (chosen.analysis == "flashes" and chosen.signal == "auto")


def _changes(own: Rows) -> bool:
    return bool(np.ptp(own.centre, axis=0).any() or np.ptp(own.area))


def _persistence(steps: np.ndarray) -> float:
    """The correlation of each of (n, ...) steps with the next, or 1 if there are too few to tell."""
    if len(steps) < FEWEST:
        return 1.0
    steps = np.nan_to_num(steps)
    return float((steps[1:] * steps[:-1]).sum() / (np.square(steps).sum() or np.inf))


class _Label:
    """One label, as it is being worked out."""

    def __init__(self, own: Rows, shifts: np.ndarray, geometry: Geometry, is_field: bool) -> None:
        self.own, self.geometry, self.frames = own, geometry, own.frame + geometry.origin[0]
        self.ticks, self.followed = ticks_of(geometry, self.frames), bool(own.parts.size)
        self.path = own.centre - shifts[own.frame] * _changes(own)
        self.is_field, self.travels = is_field, not (is_field or _is_held(self.path, own.size))

    def faintest_flash(self, chosen: MeasureSettings) -> float:
        if _flashes_asked(chosen):
            return 0.0
        return _FAINTEST_ON_THE_MOVE if self.travels and not _may_beat(self.own) else _FAINTEST_FLASH

    def find_beats(self, flashes: Flashes, chosen: MeasureSettings) -> None:
        """Motion darkens as much as it brightens, and a flash does only one of the two."""
        if self.travels and flashes.sign < 0 and not _flashes_asked(chosen):  # it has passed through a shadow
            flashes = flashes._replace(signal=flashes.signal._replace(peaks=NO_PEAKS))
        own, asked, self.flashes = self.own, _beats_asked(chosen), flashes
        self.twitches = Signal("displacement", np.zeros(len(own.frame)), NO_PEAKS, np.nan)
        if self.followed and ((may_beat := _may_beat(own)) or asked):
            window = level_window(self.geometry, chosen)
            self.twitches = measure_twitches(own, self.ticks, window, chosen.threshold, not may_beat, asked)
        one_sign = not self.followed or np.abs(own.change[:, 0]).sum() > _ONE_SIGN * own.change[:, 1].sum()
        self.glows = bool(one_sign and len(flashes.signal.peaks))
        twitches = len(self.twitches.peaks) > 0 and not self.glows and not _flashes_asked(chosen)
        self.signal = self.twitches if twitches or chosen.signal == "displacement" else flashes.signal
        self.followed_by = self._way_of_following(twitches)
        if (
            self.followed_by == "texture"
            and self.signal is flashes.signal
            and not (self.glows or _flashes_asked(chosen))
        ):
            self.signal = self.signal._replace(peaks=NO_PEAKS)  # what streams through it changes its brightness

    def _way_of_following(self, twitches: bool) -> str:
        own, steps = self.own, np.diff(self.path, axis=0)
        if self.travels:
            return "outline"
        if twitches:
            return "texture"
        if self.glows:  # if it can be followed only while it is lit, the noise of those steps looks like twitches
            clear = self.twitches.raised.max() > _LEAST_TWITCH and np.isfinite(own.distance).mean() > 0.5
            return "texture" if clear and len(self.twitches.peaks) else "still"
        moves = not self.is_field and _changes(own) and _persistence(steps) > _UNDONE
        streams = False
        if self.followed and len(steps) and (seen := np.isfinite(own.distance)).any():
            parts = own.parts[..., 1:] * own.parts[..., :1] ** 0.5
            steady = np.isfinite(self.twitches.frequency) or _persistence(parts) > _COHERENT
            streams = steady and own.distance[seen].mean() > _STREAMS * moves * np.hypot(*steps.T).mean()
        return "texture" if streams else "outline" if moves or len(steps) < FEWEST - 1 else "still"

    def beater(self, labels: Volume, read: dict[int, np.ndarray]) -> Beater | None:
        """What `mean_beats` needs of it, if it beats in its place. `read` holds the lattices of frames of `labels`."""
        own, peaks = self.own, self.signal.peaks
        if not (len(peaks) and self.followed and _is_held(own.centre, own.size)):
            return None
        resting = np.flatnonzero(self.signal.raised <= np.nanquantile(np.r_[self.signal.raised, 0], 0.25))
        t = int(own.frame[resting[len(resting) // 2] if len(resting) and _changes(own) else 0])
        if t not in read:
            rows, columns = ((np.arange(0, side, STRIDE) + 1).clip(max=side - 1) for side in labels.shape[-2:])
            read[t] = fetch(labels, t if len(labels.shape) == 3 else ...)[np.ix_(rows, columns)]
        rises = own.frame[peaks] - beat_shapes(self.signal.raised, own.frame, peaks)[:, 1]
        cells, known = np.flatnonzero(read[t] == own.label[0]), rises[np.isfinite(rises)]
        glows = self.signal is not self.twitches
        return Beater(cells, own.frame[peaks], float(np.median(known)), glows) if len(cells) and len(known) else None

    def rescale(self, size: float) -> None:
        """Make the mean of its twitches this `size`."""
        if self.signal is self.twitches and size > 0:
            heights = beat_shapes(self.signal.raised, self.frames, self.signal.peaks)[:, 0]
            self.signal = self.twitches = self.signal._replace(raised=self.signal.raised * size / heights.mean())

    def columns(self) -> np.ndarray:
        """`_LIGHT` and `_MOTION`."""
        own, frames, flashes, away = self.own, self.frames, self.flashes, self.twitches.raised
        if self.followed_by == "texture":
            until, steps, distance = frames + 1, own.step, own.distance
        else:
            path, pixel = self.path * (self.followed_by == "outline"), pixel_shape(self.geometry)
            until, steps = np.r_[frames[1:], frames[-1] + 1], np.diff(path, axis=0, append=np.nan)
            distance, from_start = (np.hypot(*(part * pixel).T) for part in (steps, path - path[0]))
            away = away if self.signal is self.twitches else from_start
        ring = own.surround if self.followed else np.full(len(frames), np.nan)
        return np.array([ring, flashes.rest, flashes.sign * flashes.signal.raised, until, *steps.T, distance, away])

    def peaks(self) -> np.ndarray:
        """`_PEAKS`."""
        peaks, frames = self.signal.peaks, self.frames
        # A beat may have been missed in a pause, or while the label was away, that is over half the shortest interval.
        unseen = max(np.diff(peaks).min() / 2, 2.5) if len(peaks) > 1 else np.inf
        stretches = np.cumsum(np.diff(self.ticks, prepend=self.ticks[0]) > unseen)
        peaks = peaks[stretches[peaks - 1] == stretches[peaks + 1]]  # one at the edge of a pause was cut short
        shapes = beat_shapes(self.signal.raised, frames, peaks)
        shapes[:, 0] *= 1 if self.signal is self.twitches else self.flashes.sign
        # The steep upstroke times a beat to a fraction of a frame, and its flat top only to a frame or worse.
        upstroke, follows = shapes[:, 2], np.diff(stretches[peaks], prepend=-1) == 0
        timed = np.isfinite(upstroke + np.roll(upstroke, 1))
        stop, start = (np.where(timed, np.roll(upstroke, n), np.roll(frames[peaks], n)) for n in (0, 1))
        return np.array([self.own.label[peaks], frames[peaks], np.where(follows, start, np.nan), stop, *shapes.T])


class Inputs(NamedTuple):
    """What `analyse` needs beside the rows."""

    labels: Volume
    cells: Volume
    """`Block.cells`, if the clip was followed."""
    shifts: np.ndarray
    channels: list[str]
    """The names of the columns of `Rows.intensity`."""
    below: int | None
    """The column that the first is divided by."""
    geometry: Geometry
    fields: frozenset[int]
    """Labels of areas such as a flow, whose outlines say nothing of their motion."""


def analyse(
    rows: list[Rows], inputs: Inputs, chosen: MeasureSettings, progress: Progress
) -> tuple[Findings, np.ndarray | None]:
    """From the `rows` of each label: the findings and, if anything beats in its place, the delays of `mean_beats`."""
    progress(_STAGE, 0.0)
    geometry, below = inputs.geometry, inputs.below if chosen.ratio_to is not None else None
    labels = [_Label(own, inputs.shifts, geometry, own.label[0] in inputs.fields) for own in rows]
    lights = measure_flashes(rows, [one.faintest_flash(chosen) for one in labels], below, geometry, chosen)
    for done, (label, flashes) in enumerate(zip(labels, lights, strict=True)):
        progress(_STAGE, 0.5 + 0.4 * done / len(labels))
        label.find_beats(flashes, chosen)
    read: dict[int, np.ndarray] = {}
    wanted = [one for one in labels if one.signal is one.twitches or chosen.analysis == "beats"]
    beaters, delays = {one: beater for one in wanted if (beater := one.beater(inputs.labels, read))}, None
    if beaters:
        sizes, delays = mean_beats(inputs.cells, list(beaters.values()), pixel_shape(geometry))
        for label, size in zip(beaters, sizes, strict=True):
            label.rescale(size)
    progress(_STAGE, 1.0)
    return _findings(labels, inputs, chosen), delays


def _findings(labels: list[_Label], inputs: Inputs, chosen: MeasureSettings) -> Findings:
    def table(names: Any, parts: Any) -> pd.DataFrame:
        return pd.DataFrame(np.hstack([np.empty((len(names), 0)), *parts]).T, columns=list(names))

    named = [f"intensity_{name}" for name in inputs.channels]
    parts = (
        [one.own.label, one.frames, one.own.area, *one.own.centre.T, *one.own.intensity.T, *one.columns()]
        for one in labels
    )
    rows = table(["label", "frame", "area", "y", "x", *named, *_LIGHT, *_MOTION], parts)
    rows.insert(5, "intensity", rows[named[0]] if len(named) > 1 else rows.pop(named[0]))
    if inputs.below is not None:
        rows["ratio"] = ratio(*(rows[named[n]].to_numpy() - (chosen.background or 0) for n in (0, inputs.below)))
    own = [
        (one.own.label[0], one.signal.name, one.followed_by, one.signal.frequency, one.flashes.surround)
        for one in labels
    ]
    whole = {"label": int, "frame": int}
    peaks = table(_PEAKS, (one.peaks() for one in labels))
    return Findings(rows.astype(whole), peaks.astype(whole), pd.DataFrame(own, columns=list(_LABELS)).astype(_LABELS))
