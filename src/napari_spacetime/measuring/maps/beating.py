"""The maps of one band of rows.

Spectra are taken of each pixel and added over cells of 2 × 2. A cell's frequency comes from a small pool of cells
around it or, where that shows nothing, from a wide one. Amplitude and phase are then fitted to each pixel.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import blur, dilate
from napari_spacetime.measuring.maps.bands import Band
from napari_spacetime.signals.periodicity import (
    MIN_PERIODS,
    fundamentals,
    power_spectra,
    spectrum_frequencies,
    taper_and_trend,
)

CELL = 2
_STRIP_VOXELS = 2**19  # worked on at once, so that they stay in the processor's cache
_OWN_SHARE = 0.25  # of the power of a beat nearby: a cell with less, and with only noise there, merely lies beside it
_OWN_NOISE = 3.5  # what noise alone reaches in one cell, over its mean
_NARROW_SHARE, _NARROW_NOISE = 0.4, 2.0  # the same for a small pool within a wide one
_NEIGHBOUR_SHARE = 0.4  # of a beating neighbour's power, for a cell on the border between two beats to join it
_SLOW_POWER = 12  # times that of the noise, and of quicker changes
_BLACK_FRAMES = 0.1  # up to this share, frames of zeros are taken for lost, and the nearest stands in
_SURE = 0.3  # the confidence at which a slow beat overrules a quick one, which is then its harmonic


@dataclass(frozen=True)
class BeatRecipe:
    """What every band needs to know of the whole clip."""

    scales: list[np.ndarray]
    """From `time_scales`."""
    band: tuple[float, float]
    """Cycles a frame."""
    gains: np.ndarray
    """(t,) float32: with `offsets`, a frame is standardised and evenly lit as `(frame - offset) * gain`."""
    offsets: np.ndarray
    shifted: bool
    """Whether the frames were resampled. That makes the finest detail flicker, so it is blurred away."""


def map_band(recipe: BeatRecipe, band: Band) -> np.ndarray:
    """(8, rows, x): cycles a frame, confidence, pooled amplitude, slow change, amplitude, phase, activity, mean."""
    height, width = band.data.shape[1:]
    cells = np.zeros((4, -(-height // CELL), -(-width // CELL)), np.float32)
    for number, segments in enumerate(recipe.scales):
        count, samples, step = segments.shape
        # Averaged frames are only for what is too slow for the finer scale.
        highest = min(recipe.band[1], 2 * MIN_PERIODS / recipe.scales[0].shape[1]) if number else recipe.band[1]
        spectra = _cell_spectra(recipe, band, segments)
        found, sure, power = _cell_beats(spectra, samples, recipe.band[0] * step, highest * step)
        pooled = np.pi * np.sqrt(power / (2 * samples * count * CELL**2))  # the amplitude of a wave with that peak
        better = sure > np.minimum(cells[1], _SURE)
        cells[:, better] = np.stack([found / step, sure, pooled, np.full_like(sure, number)])[:, better]
    frequency, confidence, pooled, scale_of = (_spread(part, height, width) for part in cells)
    slow_change = _spread(_changes_slowly(spectra, samples), height, width)
    fitted = _fit_waves(recipe, band, recipe.scales[0], frequency)
    if scale_of.any():
        slow = _fit_waves(recipe, band, recipe.scales[1], frequency * recipe.scales[1].shape[2])
        fitted[:2] = np.where(scale_of[band.inner] > 0, slow[:2], fitted[:2])
    return np.concatenate([np.stack([frequency, confidence, pooled, slow_change])[:, band.inner], fitted])


def _changes_slowly(cells: np.ndarray, samples: int) -> np.ndarray:
    """The cells with much power at too few periods to be known as a beat. A flow has much at more periods too."""
    per_bin = 2 * (len(cells) - 1) / samples
    slowest = min(int(MIN_PERIODS * per_bin) + 1, len(cells) // 2)
    bands = [cells[:slowest].max(0), cells[3 * slowest // 2 : 3 * slowest].mean(0), cells[len(cells) // 2 :].mean(0)]
    slow, quicker, noise = blur(np.stack(bands), 2)
    return (slow > _SLOW_POWER * np.maximum(noise, quicker)) & (bands[0] > _OWN_SHARE * slow)


def _spread(cells: np.ndarray, height: int, width: int) -> np.ndarray:
    return cells.repeat(CELL, 0).repeat(CELL, 1)[:height, :width]


def _load(band: Band, segment: np.ndarray) -> np.ndarray:
    """The band's frames in a (samples, frames in a sample) segment, as they are stored or as float32 means."""
    first, last = int(segment[0, 0]), int(segment[-1, -1])
    if segment.shape[1] > 1:  # a few samples at a time, since the segment may be the whole clip
        parts = np.array_split(segment, min(segment.shape[1], len(segment)))
        frames = (_load(band, part.reshape(-1, 1)).reshape(*part.shape, *band.data.shape[1:]) for part in parts)
        return np.concatenate([part.mean(1, dtype=np.float32) for part in frames])
    frames_read = read_frames(band.data, slice(first, last + 1))
    wanted, lit = segment[:, 0] - first, frames_read[:, ::3, ::5].any((1, 2))
    if 0 < (~lit).mean() < _BLACK_FRAMES:  # one black frame has more power at every frequency than a faint beat
        wanted = np.rint(np.interp(wanted, np.flatnonzero(lit), np.arange(lit.sum()))).astype(int)
        return frames_read[np.flatnonzero(lit)[wanted]]
    return frames_read if (np.diff(wanted) == 1).all() else frames_read[wanted]


def _strips(
    recipe: BeatRecipe, band: Band, segment: np.ndarray, rows: slice, rim: int = 0
) -> Iterator[tuple[slice, np.ndarray]]:
    """Each few of the band's `rows`, and their standardised (samples, rows, x) values. A `rim` of 1 blurs them."""
    frames = _load(band, segment)
    exact = np.result_type(frames.dtype, np.float32)
    gains, offsets = (values[segment].mean(1)[:, None, None] for values in (recipe.gains, recipe.offsets))
    step = max(_STRIP_VOXELS // (len(frames) * frames.shape[2] * CELL), 1 + 3 * rim) * CELL
    for top in range(rows.start, rows.stop, step):
        first, bottom = max(top - rim, 0), min(top + step, rows.stop)
        values = frames[:, first : bottom + rim].astype(exact, order="C")
        values -= offsets.astype(exact)
        values *= gains
        yield slice(top, bottom), blur(values.astype(np.float32, copy=False), rim)[:, top - first : bottom - first]


@kernel
def _add_cells(spectra: np.ndarray, top: int, out: np.ndarray) -> None:
    """Add `spectra` (frequencies, y, x) over 2 × 2 pixels to `out` (frequencies, rows, columns), from pixel row `top`.

    A last row or column with no partner counts twice. Unchecked: `top` is even, and `out` reaches far enough.
    """
    count, height, width = spectra.shape
    for k in range(count):
        for y in range(0, height, 2):
            upper, lower, cells = spectra[k, y], spectra[k, min(y + 1, height - 1)], out[k, (top + y) // 2]
            for j in range(width // 2):
                cells[j] += upper[2 * j] + upper[2 * j + 1] + lower[2 * j] + lower[2 * j + 1]
            if width % 2:
                cells[width // 2] += np.float32(2) * (upper[width - 1] + lower[width - 1])


def _cell_spectra(recipe: BeatRecipe, band: Band, segments: np.ndarray) -> np.ndarray:
    """(frequencies, rows, columns) power, summed over each cell and all segments."""
    height, width = band.data.shape[1:]
    count = len(spectrum_frequencies(segments.shape[1]))
    cells = np.zeros((count, -(-height // CELL), -(-width // CELL)), np.float32)
    for segment in segments:
        for rows, values in _strips(recipe, band, segment, slice(0, height), int(recipe.shifted)):
            spectra = np.ascontiguousarray(power_spectra(values.reshape(len(values), -1)).T)
            _add_cells(spectra.reshape(count, -1, width), rows.start, cells)
    return cells


def _search(pools: np.ndarray, wanted: np.ndarray, samples: int, band: tuple[float, float]) -> np.ndarray:
    """(3, rows, columns) `Fundamentals` of the `wanted` ones of `pools` (frequencies, rows, columns); 0 for none."""
    out = np.zeros((3, *wanted.shape), np.float32)
    for row in np.flatnonzero(wanted.any(1)):  # a row is turned round within the cache
        out[:, row] = fundamentals(np.ascontiguousarray(pools[:, row]).T, samples, band)
    return np.nan_to_num(out) * wanted


def _power_at(spectra: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    return np.take_along_axis(spectra, np.rint(frequency * 2 * (len(spectra) - 1)).astype(int)[None], 0)[0]


def _cell_beats(cells: np.ndarray, samples: int, low: float, high: float) -> np.ndarray:
    """(3, rows, columns): each cell's cycles a sample, confidence, and power around it; 0 where it does not beat."""
    count, rows, columns = cells.shape
    narrow = blur(cells)
    noise = np.minimum(narrow[count // 2 : 3 * count // 4].mean(0), narrow[3 * count // 4 :].mean(0))
    found = _search(narrow, np.ones((rows, columns), bool), samples, (low, high))

    def takes_part(own: np.ndarray, pooled: np.ndarray, share: float, chance: float, reach: int) -> np.ndarray:
        return own - noise > np.minimum(share * dilate((pooled - noise).clip(0), reach), (chance - 1) * noise)

    wide = np.zeros((count, -(-rows // CELL), -(-columns // CELL)), np.float32)
    _add_cells(cells, 0, wide)
    wide = blur(wide, 2)
    lacking = np.zeros((1, *wide.shape[1:]), np.float32)
    _add_cells((found[1:2] == 0).astype(np.float32), 0, lacking)
    around = _search(wide, lacking[0] > 0, samples, (low, high))
    power = _spread(_power_at(wide, around[2]) * (around[1] > 0), rows, columns) / CELL**2
    around = np.stack([_spread(part, rows, columns) for part in around])
    own = _power_at(narrow, around[2])
    joins = takes_part(own, power, _NARROW_SHARE, _NARROW_NOISE, 2) & (own > _NARROW_SHARE * power)
    found = np.where((found[1] == 0) & joins, around, found)

    power = _power_at(narrow, found[2]) * (found[1] > 0)
    found *= takes_part(_power_at(cells, found[2]), power, _OWN_SHARE, _OWN_NOISE, 1)
    found = _close_seams(cells, found, _OWN_NOISE * noise)
    return np.stack([found[0], found[1], _power_at(narrow, found[2])])


def _close_seams(cells: np.ndarray, found: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Where two beats meet, a pool holds both and may show neither. Such a cell takes the neighbour's that it has."""
    (rows, columns), empty = least.shape, found[1] == 0
    padded = np.pad([*found, _power_at(cells, found[2])], ((0, 0), (1, 1), (1, 1)))
    for i, j in (0, 1), (2, 1), (1, 0), (1, 2):
        beside = padded[:, i : i + rows, j : j + columns]
        own = _power_at(cells, beside[2])
        joins = empty & (beside[1] > 0) & (own > np.maximum(least, _NEIGHBOUR_SHARE * beside[3]))
        found, least = np.where(joins, beside[:3], found), np.where(joins, own, least)
    return found


@kernel
def _project(values: np.ndarray, weights: np.ndarray, turn: np.ndarray, wave: np.ndarray, sums: np.ndarray) -> None:
    """Add up what a least-squares fit of a wave and a trend to each column of `values` (t, n) needs.

    `weights` is from `taper_and_trend`. `wave` (2, n) is each column's wave at t = 0 as a complex number, which `turn`
    (2, n) moves on by a frame. `sums` (5, n) starts at 0, and gets the sums of the values less their first: alone,
    times the ramp, squared, and then, less their trend, times the squared taper and the two parts of the wave.
    """
    first, total, slope, square, real, imaginary = values[0], sums[0], sums[1], sums[2], sums[3], sums[4]
    cos, sin, turn_cos, turn_sin, ramp = wave[0], wave[1], turn[0], turn[1], weights[2]
    for t in range(len(values)):
        row = values[t]
        for n in range(len(row)):
            value = row[n] - first[n]
            total[n], slope[n], square[n] = total[n] + value, slope[n] + value * ramp[t], square[n] + value * value
    per_frame, per_ramp = np.float32(1 / len(values)), np.float32(0)
    for t in range(len(values)):
        per_ramp += ramp[t] * ramp[t]
    for t in range(len(values)):
        row, weight, rise = values[t], weights[0, t] * weights[0, t], ramp[t] / per_ramp
        for n in range(len(row)):
            value = (row[n] - first[n] - total[n] * per_frame - slope[n] * rise) * weight
            real[n], imaginary[n] = real[n] + value * cos[n], imaginary[n] - value * sin[n]
        for n in range(len(row)):
            cos[n], sin[n] = cos[n] * turn_cos[n] - sin[n] * turn_sin[n], cos[n] * turn_sin[n] + sin[n] * turn_cos[n]


def _fit_waves(recipe: BeatRecipe, band: Band, segments: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """(4, own rows, x): amplitude and phase at each pixel's `frequency` in cycles a sample, activity, and mean."""
    samples = segments.shape[1]
    weights, out = taper_and_trend(samples), np.zeros((4, *frequency.shape), np.float32)
    middle = len(recipe.gains) // 2
    nearest = np.abs(segments.mean((1, 2)) - middle).argmin()
    for number, segment in enumerate(segments):
        centre = np.interp(middle, segment.mean(1), np.arange(samples))
        for rows, values in _strips(recipe, band, segment, band.inner):
            step = np.float32(2 * np.pi) * frequency[rows].ravel()
            turn, wave = (np.stack([np.cos(angle), np.sin(angle)]) for angle in (step, step * np.float32(-centre)))
            sums = np.zeros((5, len(step)), np.float32)
            _project(values.reshape(samples, -1), weights, turn, wave, sums)
            total, slope, square, real, imaginary = sums.reshape(5, *values.shape[1:])
            out[0, rows] += 4 * (real**2 + imaginary**2)
            out[2, rows] += (square - total**2 / samples - slope**2 / (weights[2] @ weights[2])).clip(0) / samples
            out[3, rows] += values[0] + total / samples
            if number == nearest:
                out[1, rows] = np.arctan2(imaginary, real)
    out[[0, 2]] = np.sqrt(out[[0, 2]] / len(segments))
    out[3] /= len(segments)
    return out[:, band.inner]
