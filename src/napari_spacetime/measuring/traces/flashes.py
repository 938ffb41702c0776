"""ΔF/F of each label, and its flashes."""

import math
from typing import NamedTuple

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.measuring.segments import ticks_of
from napari_spacetime.measuring.traces.beats import (
    FEWEST,
    NO_PEAKS,
    Signal,
    find_flashes,
    skew,
    take_apart,
    white_noise,
)
from napari_spacetime.measuring.traces.rest import Fading, running_level
from napari_spacetime.measuring.traces.sums import Rows
from napari_spacetime.settings.measuring import MeasureSettings

_WINDOW_SECONDS, _WINDOW_FRAMES = 60.0, 200
_BLEACH_SECONDS, _BLEACH_FRAMES = 3.0, 50  # a quicker fading is the end of a flash
_DARK = 0.25  # of the usual light: a frame or two with less had the shutter closed
_CLEAR = 8.0  # noise deviations that noise alone never spans
_WANDERS, _MOST_WANDER = 1.5, 3.0  # times its white noise by which a trace may wander at rest
_ACCIDENTS = 2  # so few dips among more flashes are a shadow or a knock
_LEAST_FALL = 0.03  # ΔF/F, for a lasting fall
_CLOSER = 0.8  # of the misfit of a dye that brightens, under which such a fall explains the trace
_DIMS = -1.2  # the sum of three signs of a dye's direction, under which it dims
_OWN = 0.5  # of a label's highest flash, that must be left when its ring is accounted for
_SOME = 0.1  # of the labels that must have such a flash of their own


class Flashes(NamedTuple):
    """The light of one label."""

    signal: Signal
    sign: int
    """-1 if activity dims it. ΔF/F is `signal.raised` times this."""
    rest: np.ndarray
    """F₀, over the background."""
    surround: float
    """The share of its ring's glow that was taken off."""


def level_window(geometry: Geometry, chosen: MeasureSettings) -> float:
    """The frames between the corners of a `running_level`."""
    if chosen.baseline_seconds:
        return max(chosen.baseline_seconds * (geometry.fps or 1), 4)
    return max(_WINDOW_SECONDS * (geometry.fps or 0), _WINDOW_FRAMES)


def _filled(values: np.ndarray) -> np.ndarray:
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(len(values)), known, values[known]) if len(known) else np.zeros(len(values))


def _sign(light: np.ndarray, fading: Fading, noise: float) -> int:
    """-1 if activity dims the `light`. A trace starts and dwells at rest, and leaves it sooner than it returns."""
    light = _filled(np.where(np.abs(light) < _DARK * np.median(light), np.nan, light))
    change = fading.change(light)
    if not np.ptp(change) > _CLEAR * noise:
        return 1
    off = change - np.median(change)
    rises, dips = (np.count_nonzero(np.diff(1 * (way > _CLEAR * noise), prepend=0) > 0) for way in (off, -off))
    dwells, leaves = np.clip(skew(change), -1, 1), 2 * skew(np.diff(change))
    if leaves > 1 or (dips <= _ACCIDENTS < rises and leaves > -1):
        return 1
    starts = 1 - 2 * (np.median(change[:3]) - change.min()) / np.ptp(change)
    if dwells + leaves + starts < _DIMS:
        return -1
    rest, plateau = fading.rest(light, noise, -1)  # it may dim once, and for good
    misfit = np.abs(light - plateau)
    if rest[-1] - plateau[-1] < _LEAST_FALL * abs(rest[-1]) or np.median(misfit[:FEWEST]) > _CLEAR * noise:
        return 1
    return -1 if misfit.mean() < _CLOSER * np.abs(light - fading.rest(light, noise, 1)[1]).mean() else 1


def _ring_share(light: np.ndarray, ring: np.ndarray, fading: Fading, noise: float) -> tuple[float, bool]:
    """The share of the changes of its `ring` in a label's `light`, and whether it has flashes of its own too."""
    change, glow, weights = fading.change(light), fading.change(ring), np.ones(len(ring))
    terms = np.c_[glow, weights, light - change, ring - glow]  # flashes bend the two fadings differently
    whole = change - terms @ np.linalg.lstsq(terms, change)[0]
    for _ in range(5):  # least absolute deviations, which its own flashes hardly sway
        fit = np.linalg.lstsq(terms * weights[:, None], change * weights)[0]
        weights = np.maximum(np.abs(change - terms @ fit), noise) ** -0.5
    return float(np.clip(fit[0], 0, 1)), bool(np.ptp(whole) > max(_OWN * np.ptp(change), 1.5 * _CLEAR * noise))


class _Light:
    """One label's light over the background, as it is being taken apart."""

    def __init__(self, own: Rows, below: int | None, geometry: Geometry, chosen: MeasureSettings) -> None:
        light, self.frames = own.intensity - (chosen.background or 0), own.frame + geometry.origin[0]
        light = light[:, 0] if below is None else ratio(light[:, 0], light[:, below])
        self.known, self.values, self.ticks = np.isfinite(light), _filled(light), ticks_of(geometry, self.frames)
        self.quickest = max(_BLEACH_SECONDS * (geometry.fps or 0), _BLEACH_FRAMES)
        self.noise, self.share, self.has_own = white_noise(self.values), 0.0, False
        self.glow = np.zeros(len(light))
        ring = _filled(own.surround.ravel()) if own.surround.size and below is None else self.glow
        if chosen.surround != 0 and math.isfinite(self.noise + (noise := white_noise(ring))):
            fading = Fading(self.ticks, self.quickest)
            self.glow = ring - fading.rest(ring, noise, 1)[0]
            if np.ptp(self.glow) > _CLEAR * noise:
                self.share, self.has_own = _ring_share(self.values, ring, fading, self.noise)

    def _rest(self, light: np.ndarray, noise: float, sign: int, window: float, chosen: MeasureSettings) -> tuple:
        """As `Fading.rest`, unless the user has said how to find F₀."""
        if chosen.baseline_stop:
            named = self.known & (self.frames >= (chosen.baseline_start or 0)) & (self.frames < chosen.baseline_stop)
            rest = np.full(len(light), light[named].mean() if named.any() else np.nan)
        elif math.isinf(noise):
            rest = np.full(len(light), np.quantile(light, 0.25))
        elif chosen.baseline_seconds:
            rest = sign * running_level(sign * light, window, noise)
        else:
            return Fading(self.ticks, self.quickest).rest(light, noise, sign)
        return rest, rest

    def flashes(self, share: float, faintest: float, window: float, chosen: MeasureSettings) -> Flashes:
        """With this `share` of its ring's glow taken off."""
        light, sign = self.values - share * self.glow, -1 if chosen.polarity == "dims" else 1
        noise = white_noise(light) if share else self.noise
        if chosen.polarity == "auto" and math.isfinite(noise):
            sign = _sign(light, Fading(self.ticks, self.quickest), noise)
        rest, plateau = self._rest(light, noise, sign, window, chosen)
        parts = take_apart(np.nan_to_num(sign * (light - plateau)), self.ticks, window)
        if parts.noise > _WANDERS * noise:
            rest, plateau = self._rest(light, min(parts.noise, _MOST_WANDER * noise), sign, window, chosen)
            parts = take_apart(np.nan_to_num(sign * (light - plateau)), self.ticks, window)
        raised, lasting = (np.nan_to_num(sign * (values - rest)) for values in (light, plateau))
        least = max(chosen.threshold * parts.noise, faintest * abs(np.nan_to_num(rest).mean()))
        level = np.where(lasting, lasting[np.abs(lasting).argmax()], 0)  # a plateau that bleaches is no flash
        peaks = find_flashes(raised - lasting + level, parts.level + level, least)
        dff = raised / np.where(self.known & (rest > 0), rest, np.nan)
        return Flashes(Signal("intensity", dff, peaks, parts.frequency), sign, rest, share)


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """One channel's light over another's, or NaN where that has none."""
    return above / np.where(below > 0, below, np.nan)


def measure_flashes(
    labels: list[Rows], faintest: list[float], below: int | None, geometry: Geometry, chosen: MeasureSettings
) -> list[Flashes]:
    """The `Flashes` of each label, down to its `faintest` ΔF/F. `below` is a column of intensities to divide by."""
    lights, window = [_Light(own, below, geometry, chosen) for own in labels], level_window(geometry, chosen)
    # A shape that was drawn within a flashing sheet does just what its ring does, and that is no stray light.
    stray = sum(light.has_own for light in lights) >= _SOME * sum(light.share > 0 for light in lights)
    shares = [light.share * stray if chosen.surround is None else chosen.surround for light in lights]
    found = [
        one.flashes(share, least, window, chosen) for one, share, least in zip(lights, shares, faintest, strict=True)
    ]
    if sum(one.sign for one in found if len(one.signal.peaks)) > 0:  # one clip has one dye
        found = [one if one.sign > 0 else one._replace(signal=one.signal._replace(peaks=NO_PEAKS)) for one in found]
    return found
