"""Whether a series repeats itself, and how often.

Power spectra ignore phase, so they add up over the pixels of a region and over the segments of a long clip: a wave of
beating cilia does not cancel. A beat is a peak that stands above the spectrum on both sides of it by more than chance
allows. Drift, bleaching and turbulence fall steadily with frequency, and a single flash is smooth, so they have none.

Frequencies are in cycles a frame. A *bin* is one cycle in the whole series, which is as finely as it resolves them.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from napari_spacetime.core.jit import kernel, subroutine
from napari_spacetime.core.lanes import LANES, aligned_zeros, load, store

MIN_FRAMES = 8
"""The shortest series in which a beat is looked for."""
MIN_PERIODS = 2.3
"""A series must hold this many periods. With fewer, the peak runs into those of drift and bleaching."""

_PADDING = 1.6  # samples in a bin, at least: enough for a parabola to place a peak within a fiftieth of a bin
_ROUNDING = 2e-12  # of a series' mean square: power that float32 rounding could have made
_LOBE = 1.25  # bins from a pure tone at which the taper has brought its power down to 2%
_NEAR, _FAR = 0.25, 0.6  # a peak's flanks, in fundamentals from it: clear of a broad peak, and of the next harmonic
_CHANCE = 4.6  # standard scores for a beat anywhere in a spectrum
_CHANCE_THERE = 3.2  # for harmonics in places that another peak predicts; no later harmonic counts for more
_CHANCE_FIRST = 2.0  # for a peak whose harmonics are worth a look
_HARMONICS = 6  # that count as evidence, and the highest that may be the strongest
# However smooth a spectrum is, these relative variances make a lone peak reach 1.3 times the camera's noise, and 2.3
# times what else changes. An edge or a spot that passes once makes a hump of up to 1.8.
_LEAST_WHITE, _LEAST_COLOURED = 0.004, 0.045
_LEAST_FUNDAMENTAL = 0.03  # of the strongest harmonic's power; the taper's side lobes reach 0.005
_LOUDEST_ALIAS = 0.3  # of that power: a weaker peak may be a harmonic from beyond half the frame rate


class Fundamentals(NamedTuple):
    """What `fundamentals` finds in each spectrum. All are (n,) float32."""

    frequency: np.ndarray
    """Cycles a frame, or NaN where nothing repeats."""
    confidence: np.ndarray
    """0 with no beat or one that only just counts, and towards 1 for a clear one. Chance seldom passes 0.3."""
    strongest: np.ndarray
    """The frequency of the harmonic with the most power, or NaN."""


def spectrum_frequencies(frames: int) -> np.ndarray:
    """The frequency of each column of the `power_spectra` of so many frames, evenly spaced from 0 to 0.5.

    >>> spectrum_frequencies(100)[[0, -1]].tolist()
    [0.0, 0.5]
    """
    return np.fft.rfftfreq(max(1 << math.ceil(math.log2(_PADDING * frames)), 64))


@lru_cache(8)
def taper_and_trend(frames: int) -> np.ndarray:
    """(3, frames) float32: half a sine wave, alone and times a ramp, which two are orthonormal, and the ramp.

    >>> round(float(np.square(taper_and_trend(50)[0]).sum()), 3)
    1.0
    """
    taper = np.sin(np.pi * (np.arange(frames) + 0.5) / frames)
    taper /= np.linalg.norm(taper)
    ramp = np.arange(frames) - (frames - 1) / 2
    ramp /= np.linalg.norm(taper * ramp) or 1.0
    return np.array([taper, taper * ramp, ramp], np.float32)


@lru_cache(8)
def _fft_tables(half: int) -> tuple[np.ndarray, np.ndarray]:
    """For a real transform of `2 * half` samples: the bit-reversed order of its pairs, and (2, half + 1) twiddles."""
    order = np.zeros(1, np.int64)
    while len(order) < half:
        order = np.concatenate([2 * order, 2 * order + 1])
    angles = np.pi * np.arange(half + 1) / half
    return order, np.array([np.cos(angles), -np.sin(angles)], np.float32)


@kernel
def _transform(
    series: np.ndarray, weights: np.ndarray, order: np.ndarray, twiddles: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (half + 1, n) with the power of each column of `series` (t, n), sixteen columns at a time.

    Across columns every step of a radix-2 FFT is one vector operation, which is several times as quick as SciPy's
    transform along a column. Even and odd frames are the real and imaginary parts of a transform of half the length.
    `weights` is from `taper_and_trend`, `order` and `twiddles` from `_fft_tables`, and `work` is (half, 2, LANES).
    Unchecked: n is at least LANES, and t at most 2 * half.
    """
    frames, count = series.shape
    half, pair = len(order), 2 * LANES
    for group in range(0, count, LANES):
        first = min(group, count - LANES)
        origin = load(series, first)
        level = slope = square = zero = origin * 0
        for t in range(frames):
            value = (load(series, t * count + first) - origin) * weights[0, t]
            store(work, order[t // 2] * pair + t % 2 * LANES, value)
            level, slope, square = level + value * weights[0, t], slope + value * weights[1, t], square + value * value
        for t in range(2 * half):
            at = order[t // 2] * pair + t % 2 * LANES
            store(work, at, load(work, at) - level * weights[0, t] - slope * weights[1, t] if t < frames else zero)
        reach = 1
        while reach < half:
            for k in range(reach):
                cos, sin = twiddles[0, k * (half // reach)], twiddles[1, k * (half // reach)]
                for a in range(k * pair, half * pair, 2 * reach * pair):
                    b = a + reach * pair
                    re, im = load(work, b), load(work, b + LANES)
                    turned_re, turned_im = re * cos - im * sin, re * sin + im * cos
                    re, im = load(work, a), load(work, a + LANES)
                    store(work, a, re + turned_re)
                    store(work, a + LANES, im + turned_im)
                    store(work, b, re - turned_re)
                    store(work, b + LANES, im - turned_im)
            reach *= 2
        for k in range(half + 1):
            a, b = (k & (half - 1)) * pair, (-k & (half - 1)) * pair
            odd_re, odd_im = load(work, a + LANES) + load(work, b + LANES), load(work, b) - load(work, a)
            re = load(work, a) + load(work, b) + odd_re * twiddles[0, k] - odd_im * twiddles[1, k]
            im = load(work, a + LANES) - load(work, b + LANES) + odd_re * twiddles[1, k] + odd_im * twiddles[0, k]
            store(out, k * count + first, (re * re + im * im) * 0.25 + (square + origin * origin) * _ROUNDING)


def power_spectra(series: np.ndarray) -> np.ndarray:
    """(n, frequencies) float32: the power of each of (t, n) finite `series`, less its straight-line trend.

    It is the transpose of a C-ordered array. White noise gives its variance above two bins. Spectra of equally long
    series may be added: over pixels, and over segments of a clip, which may overlap by half.

    >>> wave = np.sin(2 * np.pi * np.arange(64) / 8)
    >>> float(spectrum_frequencies(64)[power_spectra(wave[:, None]).argmax()])
    0.125
    """
    frames, count = series.shape
    if series.dtype.itemsize > 2 and series.dtype != np.float32:  # the offset goes before precision is lost
        series = series - series[:1].astype(float)
    if count < LANES:
        series = np.pad(series, ((0, 0), (0, LANES - count)))
    half = len(spectrum_frequencies(frames)) - 1
    out = np.empty((half + 1, series.shape[1]), np.float32)
    values = np.require(series, np.float32, ["C", "W"])
    _transform(values, taper_and_trend(frames), *_fft_tables(half), aligned_zeros(half, 2, LANES), out)
    return out[:, :count].T


@subroutine
def _floor(power: np.ndarray) -> float:
    """The level of the camera's noise: the quietest quarter of the spectrum, without its peaks."""
    quarter, quietest = len(power) // 4, np.inf
    for start in range(1, 4 * quarter, quarter):
        part, total = power[start : start + quarter], np.float32(0)
        for k in range(len(part)):
            total += part[k]
        quietest = min(quietest, float(total) / quarter)
    level = np.float32(quietest)
    for _ in range(3):  # harmonics may fill every quarter, so leave out what stands above the rest
        total = count = np.float32(0)
        for k in range(len(power)):
            low = np.float32(power[k] <= np.float32(3) * level)
            total, count = total + low * power[k], count + low
        level = total / count
    return float(level)


@subroutine
def _roughness(power: np.ndarray, floor: float, step: int) -> tuple[float, float]:
    """The relative variance of the floor, and of what lies above it: 1 for one series, 1 / n for a sum of n.

    Neighbouring pixels are seldom independent, so the spectrum's own roughness says how many series it is worth.
    Samples that are `step` apart are independent. With little to go by, the answer tends to 1.
    """
    before, here, after = power[step : -2 * step], power[2 * step : -step], power[3 * step :]
    low = low_weight = high = high_weight = np.float32(0)
    level = np.float32(floor)
    for k in range(len(here)):
        around = np.float32(0.5) * (before[k] + after[k])
        inverse = np.float32(1) / (here[k] + around)
        bend = ((here[k] - around) * inverse) ** 2
        above = max(np.float32(1) - np.float32(2) * level * inverse, np.float32(0)) ** 2
        at_floor = np.float32(above < np.float32(0.3))
        low, low_weight = low + at_floor * bend, low_weight + at_floor
        high, high_weight = high + (1 - at_floor) * above * bend, high_weight + (1 - at_floor) * above * above
    single = 0.28  # the mean bend of one series' spectrum; that of a sum of n tends to 0.375 / n
    white = min(float(low + step * single) / float(low_weight + step), single)
    coloured = min(float(high + step * single) / float(high_weight + step), single)
    return max(white / (0.375 - white / 3), _LEAST_WHITE), max(coloured / (0.375 - coloured / 3), _LEAST_COLOURED)


@subroutine
def _flanks(sums: np.ndarray, at: float, spacing: float, per_bin: float, band: tuple) -> float:
    """The higher of the mean powers on the two sides of sample `at`. `sums` is the spectrum's running sum.

    The far end of a side is left out if it lies beyond the `band` of samples, where another beat may be.
    """
    near = min(max(_NEAR * spacing, _LOBE * per_bin), 0.5 * spacing)
    far, last = _FAR * spacing, len(sums) - 2
    start, stop = int(at - far + 0.5), int(at - near + 0.5) + 1
    start = max(start, min(band[0], stop - int(per_bin + 1)))
    level = (sums[stop] - sums[start]) / (stop - start)
    start, stop = int(at + near + 0.5), min(int(at + far + 0.5), last) + 1
    stop = min(stop, max(band[1], start + int(per_bin + 1))) if at <= band[1] else stop
    return max(level, (sums[stop] - sums[start]) / (stop - start)) if start < stop else level


@subroutine
def _summit(power: np.ndarray, k: int) -> float:
    """Where the peak at sample `k` lies, by a parabola through the square roots."""
    if k == len(power) - 1:
        return float(k)
    before, here, after = math.sqrt(power[k - 1]), math.sqrt(power[k]), math.sqrt(power[k + 1])
    return k + 0.5 * (after - before) / max(2 * here - before - after, 1e-30)


@subroutine
def _peak_near(power: np.ndarray, at: float, reach: float) -> int:
    """The highest local maximum within `reach` of `at`, or 0."""
    best = 0
    for k in range(max(int(at - reach + 0.5), 1), min(int(at + reach + 0.5) + 1, len(power) - 1)):
        if power[k - 1] < power[k] >= power[k + 1] and (best == 0 or power[k] > power[best]):
            best = k
    return best


@subroutine
def _evidence(power: np.ndarray, sums: np.ndarray, spacing: float, known: int, per_bin: float, setting: tuple) -> float:
    """The standard score of a beat whose fundamental is at sample `spacing`, leaving out every `known`th harmonic.

    `setting` is the floor, the two variances of `_roughness`, and the band for `_flanks`. The cube root of a power is
    nearly normal (Wilson and Hilferty), so the harmonics' scores add up. The best count of them is taken.
    """
    floor, white, coloured, band = setting
    best = total = count = 0.0
    for harmonic in range(1, min(int((len(power) - 0.51) / spacing), _HARMONICS) + 1):
        if harmonic % known:
            background = max(_flanks(sums, harmonic * spacing, spacing, per_bin, band), floor)
            variance = white + max(coloured - white, 0.0) * (1 - floor / background) ** 2
            variance *= 1 + per_bin / spacing  # few bins lie in the flanks of a slow beat
            ratio = power[int(harmonic * spacing + 0.5)] / background
            score = (ratio ** (1 / 3) - 1 + variance / 9) * 3 / math.sqrt(variance)
            if harmonic == 1 and score < _CHANCE_FIRST:
                break
            total, count = total + (score if harmonic == 1 else min(score, _CHANCE_THERE)), count + 1
            best = max(best, total / math.sqrt(count))
            if total > 2 * _CHANCE:
                break
    return best


@subroutine
def _is_alias(at: float, strongest: float, size: int, reach: float) -> bool:
    """Whether a low harmonic of `strongest` folds back from half the frame rate to within `reach` of `at`."""
    nearest = np.inf
    for harmonic in range(2, 5):
        folded = harmonic * strongest % size
        nearest = min(nearest, abs(min(folded, size - folded) - at))
    return nearest < reach


@kernel
def _find(spectra: np.ndarray, frames: int, low: float, high: float, sums: np.ndarray, out: np.ndarray) -> None:
    """Fill the columns of `out` (3, n) that have a beat between `low` and `high`, as `Fundamentals` orders them.

    `spectra` is (n, frequencies), and `sums` is float64 room for frequencies + 1 values, the first of them 0.
    """
    last = spectra.shape[1] - 1
    size, per_bin = 2 * last, 2 * last / frames
    lowest, highest = max(MIN_PERIODS * per_bin, low * size), min(high, 0.5) * size
    for n in range(len(spectra)):
        power = spectra[n]
        floor = _floor(power)
        if not floor > 0:
            continue
        white, coloured = _roughness(power, floor, int(1.5 * per_bin + 0.5))
        floor *= 1 + 0.5 * white  # leaving out its peaks lowered a rough floor
        setting = (floor, white, coloured, (int(low * size), int(highest) + 1))
        total = 0.0
        for k in range(len(power)):
            total += power[k]
            sums[k + 1] = total
        strongest, score, least = 0.0, 0.0, floor * (1 + _CHANCE_FIRST * math.sqrt(white))
        for k in range(int(lowest + 0.5), int(highest + 0.5) + 1):
            if power[k] > least and power[k - 1] < power[k] >= power[min(k + 1, last)]:
                summit = _summit(power, k)
                evidence = _evidence(power, sums, summit, len(power), per_bin, setting)
                if evidence > _CHANCE and summit >= MIN_PERIODS * per_bin:
                    strongest, score, least = summit, evidence, power[k]
        if score == 0:
            continue
        harmonic = 1
        for divisor in range(2, min(int(strongest / lowest), _HARMONICS) + 1):
            spacing = strongest / divisor
            k = _peak_near(power, spacing, 0.15 * per_bin + 0.03 * spacing)
            share = _LOUDEST_ALIAS if _is_alias(spacing, strongest, size, per_bin) else _LEAST_FUNDAMENTAL
            if k and power[k] > share * least:
                evidence = _evidence(power, sums, spacing, divisor, per_bin, setting)
                if evidence > _CHANCE_THERE:
                    harmonic, score = divisor, max(score, evidence)
        out[0, n], out[1, n], out[2, n] = strongest / harmonic / size, 1 - _CHANCE / score, strongest / size


def fundamentals(spectra: np.ndarray, frames: int, band: tuple[float, float] = (0.0, 0.5)) -> Fundamentals:
    """The rate within a `band` at which each series repeats. One of under `MIN_FRAMES` frames has no beat.

    `spectra` are `power_spectra` of so many `frames`, or sums of any number of them: their scale does not matter.

    >>> twitch = np.arange(300) % 50 < 3
    >>> flash = np.arange(300) == 120
    >>> found = fundamentals(power_spectra(np.c_[twitch, flash]), 300)
    >>> (1 / found.frequency).round().tolist()
    [50.0, nan]
    """
    if spectra.shape[1] != len(spectrum_frequencies(frames)):
        raise ValueError(f"Spectra of {spectra.shape[1]} frequencies do not come from {frames} frames.")
    out = np.full((3, len(spectra)), np.nan, np.float32)
    out[1] = 0
    if frames >= MIN_FRAMES:
        rows = np.require(spectra, np.float32, ["C", "W"])
        _find(rows, int(frames), float(band[0]), float(band[1]), np.zeros(rows.shape[1] + 1), out)
    return Fundamentals(*out)
