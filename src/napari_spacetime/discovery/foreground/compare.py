"""Comparing a frame with what the model expects, cell by cell."""

from typing import Any

import numpy as np
from numpy import float32, uint64

from napari_spacetime.core.jit import inlined, kernel, subroutine
from napari_spacetime.discovery.images.cells import Grid
from napari_spacetime.discovery.images.planes import DARK, larger
from napari_spacetime.discovery.outlines import change

SAME, FAINT, SHADE, SOLID, STRONG = range(5)
"""How a cell differs: not at all; by less than the tolerance; as under a shadow or a glow; as under a thing; and by
more than a shifted or blurred edge of the scene could."""

_TONE_POINTS = 300
"""Cells from which a frame's tone curve is fitted."""
_TONE_WINDOWS = (3.0, 1.5, 1.0)
"""In each round of the fit, the difference from which a cell is left out, in units of the least that counts."""
_TONE_STIFFNESS = 0.02
"""Keeps the curve straight at levels that few cells have."""
_TONE_SETTLED = 0.1
"""If the levels are off by less than this share of the least that counts, one round is enough."""
_TONE_REACH = 3.0
"""Standard deviations of the scene's levels beyond which it is not extended: a brighter thing keeps its contrast."""
_FAINT = 0.5
"""The share of the tolerance from which a difference is faint. Camouflage is rarely better than that."""
_CAST_TINT = 0.06
"""A hard shadow has the colour that the clip has shown, to this share of the difference that it makes."""
_PENUMBRA = 0.6
"""The steepest edge of a soft shadow: the share of its depth that it gains over two cells."""
_LEAST_EDGE = 1.4
"""A new edge rises by at least this many tolerances over two cells."""
_STRONG_EDGE = 1.5
"""A strong difference is so many times the scene's own steps to neighbouring cells."""
_HALO = 0.25
"""A cell that differs by less than this share of one nearby may only be that one's blur or ringing."""
_WEAK = 2.0
"""Under so many tolerances a cell may be noise or ringing, unless its neighbours differ faintly the same way."""
_SHADOW_SPREAD = 0.25
"""The share by which a cast shadow may be darker than its usual gain."""


@inlined
def on_tone(
    value: np.float32, constant: np.float32, linear: np.float32, square: np.float32, low: np.float32, high: np.float32
) -> np.float32:
    """Add a parabola to a level. It holds from `low` to `high`, where it was fitted, and is level beyond."""
    within = low if value < low else high if value > high else value
    return value + constant + within * (linear + within * square)


def fit_tone(
    cells: np.ndarray, relighting: np.ndarray, offset: np.float32, expected: np.ndarray, floor: float
) -> np.ndarray:
    """(n, c, 5): for each frame's plane, the curve that takes its levels to the scene's, as `on_tone` reads it.

    In the scene's light, the levels are `(cells - offset) * relighting`.
    """
    planes, size = len(expected), expected[0].size
    stride = max(size // _TONE_POINTS, 1) | 1
    points = np.empty((2, planes, len(range(stride // 2, size, stride))), np.float32)
    tones = np.zeros((len(cells), planes, 5), np.float32)
    _fit_tone(cells, relighting, offset, expected, floor, stride, points, np.empty((planes, 8)), tones)
    return tones


@kernel
def _fit_tone(
    cells: np.ndarray,
    relighting: np.ndarray,
    offset: np.float32,
    scene: np.ndarray,
    floor: float,
    stride: int,
    points: np.ndarray,
    sums: np.ndarray,
    tones: np.ndarray,
) -> None:
    """Fit `tones` to every `stride`-th cell.

    The pictures are those of `fit_tone`, C-ordered. `points`, (2, c, those cells), and `sums`, (c, 8), are room.
    """
    for n in range(len(cells)):
        for c in range(len(scene)):
            seen, factors, known = cells[n, c].reshape(-1), relighting[c].reshape(-1), scene[c].reshape(-1)
            for p in range(points.shape[2]):
                at = stride // 2 + p * stride
                points[0, c, p], points[1, c, p] = (seen[at] - offset) * factors[at], known[at]
        _improve_tone(points[0], points[1], floor, sums, tones[n])


@subroutine
def _improve_tone(values: np.ndarray, expected: np.ndarray, floor: float, sums: np.ndarray, tone: np.ndarray) -> None:
    """Improve `tone` by least squares with Tukey's weights on (c, points) `values`. `sums` is (c, 8) of room."""
    for window in _TONE_WINDOWS:
        for c in range(len(values)):
            for k in range(8):
                sums[c, k] = 0
        for p in range(values.shape[1]):
            worst = 0.0
            for c in range(len(values)):
                error = abs(
                    expected[c, p] - on_tone(values[c, p], tone[c, 0], tone[c, 1], tone[c, 2], tone[c, 3], tone[c, 4])
                )
                worst = worst if error <= worst else error if error == error else np.inf
            if worst < window * floor:
                weight = (1 - (worst / (window * floor)) ** 2) ** 2
                for c in range(len(values)):
                    # Against the frame's level alone, its noise would flatten the curve.
                    level, term = (values[c, p] + expected[c, p]) / 2, weight
                    for k in range(5):
                        sums[c, k] += term
                        if k < 3:
                            sums[c, 5 + k] += term * (expected[c, p] - values[c, p])
                        term *= level
        largest = 0.0
        for c in range(len(values)):  # Cramer's rule, for the departure from the identity
            s = sums[c]
            a, b, d, e, f, g = s[0] + 1, s[1], s[2], s[2] + _TONE_STIFFNESS, s[3], s[4] + _TONE_STIFFNESS
            m0, m1, m2, m3, m4, m5 = (
                e * g - f * f,
                d * f - b * g,
                b * f - d * e,
                a * g - d * d,
                b * d - a * f,
                a * e - b * b,
            )
            determinant = a * m0 + b * m1 + d * m2
            tone[c, 0] = (m0 * s[5] + m1 * s[6] + m2 * s[7]) / determinant
            tone[c, 1] = (m1 * s[5] + m3 * s[6] + m4 * s[7]) / determinant
            tone[c, 2] = (m2 * s[5] + m4 * s[6] + m5 * s[7]) / determinant
            mean = s[1] / (s[0] + 1e-9)
            reach = _TONE_REACH * np.sqrt(abs(s[2] / (s[0] + 1e-9) - mean * mean))
            tone[c, 3], tone[c, 4] = mean - reach, mean + reach
            largest = max(
                largest, abs(s[5]) / (s[0] + 1), abs(s[6] - mean * s[5]) / (s[0] + 1) / (reach / _TONE_REACH + DARK)
            )
        if largest < _TONE_SETTLED * floor:
            return


def compare(
    grid: Grid,
    cells: np.ndarray,
    relighting: np.ndarray,
    offset: np.float32,
    tones: np.ndarray,
    expected: np.ndarray,
    gain: float,
    differences: np.ndarray,
    tolerances: np.ndarray,
) -> np.ndarray:
    """Bring some frames' `cells`, lit by a mean `gain`, to the scene's light and `tones` in place, and compare them.

    Fills in the largest difference of each cell in any plane, 0 where the model has no picture, and its tolerance.
    Returns the share of each frame's cells that differ.
    """
    photometry, shares = grid.photometry, np.empty(len(cells))
    terms, white = photometry.tolerance_terms(gain, photometry.shared_slack / grid.side), photometry.saturated
    _compare(cells, relighting, offset, tones, expected, terms, np.float32(white), differences, tolerances, shares)
    return shares


@kernel
def _compare(
    cells: np.ndarray,
    relighting: np.ndarray,
    offset: np.float32,
    tones: np.ndarray,
    expected: np.ndarray,
    terms: np.ndarray,
    white: np.float32,
    differences: np.ndarray,
    tolerances: np.ndarray,
    shares: np.ndarray,
) -> None:
    """The arguments are those of `compare`, all C-ordered.

    The tolerance is `Photometry.shared_tolerance`, in one pass. For speed the rows run on into each other, which only
    loosens it in the first and last column.
    """
    planes, _, width = expected.shape
    base, slope, edge, zero = terms[0], terms[1], terms[2], np.float32(0)
    for n in range(len(cells)):
        apart, limit, tone = differences[n].reshape(-1), tolerances[n].reshape(-1), tones[n]
        for p in range(len(apart)):
            apart[p] = limit[p] = zero
        for c in range(planes):
            values, factors, scene = cells[n, c].reshape(-1), relighting[c].reshape(-1), expected[c].reshape(-1)
            constant, linear, square, low, high = tone[c, 0], tone[c, 1], tone[c, 2], tone[c, 3], tone[c, 4]
            for p in range(len(apart)):
                value = on_tone((values[p] - offset) * factors[p], constant, linear, square, low, high)
                # A white or black value is only a bound, in the frame and in the scene.
                lesser = values[p] if value < scene[p] else scene[p]
                greater = values[p] if value > scene[p] else scene[p]
                values[p] = value = scene[p] if (lesser > white) | (abs(greater) < float32(DARK)) else value
                gap = abs(value - scene[p])
                apart[p] = gap if gap > apart[p] else apart[p]
        a, b = cells[n, planes // 2].reshape(-1), expected[planes // 2].reshape(-1)
        a_left, a_right, a_below, inner = a[width - 1 :], a[width + 1 :], a[2 * width :], limit[width:]
        b_left, b_right, b_below = b[width - 1 :], b[width + 1 :], b[2 * width :]
        for p in range(len(a_below)):
            one = (a_right[p] - a_left[p]) ** 2 + (a_below[p] - a[p]) ** 2
            other = (b_right[p] - b_left[p]) ** 2 + (b_below[p] - b[p]) ** 2
            inner[p] = other if other < one else one
        count = 0
        for p in range(len(apart)):
            level = abs(b[p]) if abs(b[p]) < abs(a[p]) else abs(a[p])
            limit[p] = np.sqrt(base + slope * level + edge * limit[p])
            count += apart[p] > limit[p]
        shares[n] = count / len(apart)


def classify(
    grid: Grid,
    picture: np.ndarray,
    expected: np.ndarray,
    difference: np.ndarray,
    tolerance: np.ndarray,
    shadow: np.ndarray | None,
    kinds: np.ndarray,
) -> None:
    """Fill in how each cell of some frames differs.

    `shadow` is the gain of cast shadows in each plane, 1 if the clip has none. If it is None,
    no difference is put down to light.
    """
    gains, white = np.ones(len(expected), np.float32) if shadow is None else shadow, grid.photometry.saturated
    _classify(picture, expected, difference, tolerance, gains, shadow is not None, np.float32(white), kinds)


@kernel
def _classify(
    picture: np.ndarray,
    expected: np.ndarray,
    difference: np.ndarray,
    tolerance: np.ndarray,
    shadow: np.ndarray,
    shades: bool,
    white: np.float32,
    kinds: np.ndarray,
) -> None:
    """The arguments are those of `classify`."""
    count, planes, height, width = picture.shape
    # Flat, unsigned and without branches, which would be mispredicted. A grey picture is read as three equal planes.
    known, green, blue = (
        expected.reshape(-1),
        uint64(planes // 2 * height * width),
        uint64((planes - 1) * height * width),
    )
    dark, hard, zero, one = float32(DARK), shadow[planes // 2], float32(0), float32(1)
    darkest = float32(1 - _SHADOW_SPREAD) * hard if hard < 1 else one
    red_tint, blue_tint = (
        ((shadow[0] - hard) / (one - hard), (shadow[-1] - hard) / (one - hard)) if hard < 1 else (zero, zero)
    )
    marks, gaps, bounds = kinds.reshape(-1), difference.reshape(-1), tolerance.reshape(-1)
    for k in range(len(marks)):
        marks[k] = SOLID if gaps[k] > bounds[k] else np.uint8(gaps[k] > float32(_FAINT) * bounds[k])
    for k in range(count * height):
        n, i = k // height, k % height
        line, solid = kinds[n, i], False
        for j in range(width):
            solid |= line[j] == SOLID
        if not solid:
            continue
        seen, apart = picture[n].reshape(-1), difference[n].reshape(-1)
        limits, out = tolerance[n].reshape(-1), kinds[n].reshape(-1)
        row, up, down = uint64(i * width), uint64(max(i - 1, 0) * width), uint64(min(i + 1, height - 1) * width)
        far_up, far_down = uint64(max(i - 2, 0) * width), uint64(min(i + 2, height - 1) * width)
        for j in range(width):
            x = uint64(j)
            p = row + x
            if out[p] != SOLID:
                continue
            gap, limit = apart[p], limits[p]
            around = (row + uint64(max(j - 1, 0)), row + uint64(min(j + 1, width - 1)), up + x, down + x)
            west, east = apart[row + uint64(max(j - 2, 0))], apart[row + uint64(min(j + 2, width - 1))]
            north, south = apart[far_up + x], apart[far_down + x]
            deepest = larger(larger(larger(west, east), larger(north, south)), gap)
            faint = gap < float32(_HALO) * deepest
            if gap < float32(_WEAK) * limit:
                shared = larger(_shared(seen, known, uint64(0), around), _shared(seen, known, blue, around))
                faint |= larger(shared, _shared(seen, known, green, around)) < float32(4 * _FAINT) * limit
            own, left, right, above, below = (
                known[green + p],
                known[green + around[0]],
                known[green + around[1]],
                known[green + around[2]],
                known[green + around[3]],
            )
            step = larger(larger(abs(left - own), abs(right - own)), larger(abs(above - own), abs(below - own)))
            strong = (gap > float32(change.STRONG) * limit) & (gap > float32(_STRONG_EDGE) * step)

            gain = (seen[green + p] + dark) / (own + dark)
            cast = (darkest < gain) & (gain < one)
            soft = (float32(change.SHADE_GAINS[0]) < gain) & (gain < float32(change.SHADE_GAINS[1]))
            depth = (one - gain) * float32(cast)
            tint = larger(
                _tint(seen[p], known[p], gain + depth * red_tint, white),
                _tint(seen[blue + p], known[blue + p], gain + depth * blue_tint, white),
            )
            neutral = tint < float32(0.5) * limit + (float32(_CAST_TINT) if cast else float32(change.TINT)) * gap
            across, along = right - left, below - above
            sideways, downward = (
                seen[green + around[1]] - seen[green + around[0]],
                seen[green + around[3]] - seen[green + around[2]],
            )
            steepest = larger(
                float32(_LEAST_EDGE) * limit, float32(_PENUMBRA) * deepest * float32((gain < one) & ~cast)
            )
            old_edge = steepest**2 + float32(change.OLD_EDGE) * (across**2 + along**2)
            smooth = (sideways - gain * across) ** 2 + (downward - gain * along) ** 2 < old_edge
            smooth |= (sideways - across) ** 2 + (downward - along) ** 2 < old_edge
            # A hard shadow has an edge at its rim, but none inside.
            smooth |= cast & ((west < limit) | (east < limit) | (north < limit) | (south < limit))
            shade = shades & (cast | soft) & neutral & smooth
            out[p] = FAINT if faint else SHADE if shade else SOLID + strong


@inlined
def _shared(seen: np.ndarray, known: np.ndarray, plane: np.uint64, around: tuple[Any, ...]) -> Any:
    """The size of the summed difference of four cells."""
    a, b, c, d = plane + around[0], plane + around[1], plane + around[2], plane + around[3]
    return abs(seen[a] + seen[b] + seen[c] + seen[d] - known[a] - known[b] - known[c] - known[d])


@inlined
def _tint(seen: Any, known: Any, gain: Any, white: Any) -> Any:
    """How far a level is from what a gain would make it; nothing if it is clipped."""
    return abs(seen + float32(DARK) - gain * (known + float32(DARK))) * float32(larger(seen, known) < white)
