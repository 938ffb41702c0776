"""Comparing a frame with what the model expects, cell by cell."""

from typing import Any

import numpy as np
from numpy import float32, uint8, uint64

from napari_spacetime.core.jit import inlined, kernel, subroutine
from napari_spacetime.discovery.images.planes import DARK, either, larger, unclipped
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
_STRETCH = 32
"""Cells of a row that are classified together, if any of them differs."""


@inlined
def on_tone(
    value: np.float32, constant: np.float32, linear: np.float32, square: np.float32, low: np.float32, high: np.float32
) -> np.float32:
    """Add a parabola to a level. It holds from `low` to `high`, where it was fitted, and is level beyond."""
    within = larger(low, either(value > high, high, value))
    return value + constant + within * (linear + within * square)


def fit_tone(
    cells: np.ndarray, relighting: np.ndarray, offset: np.float32, expected: np.ndarray, floor: float
) -> np.ndarray:
    """(n, c, 5): for each frame's plane, the curve that takes its levels to the scene's, as `on_tone` reads it.

    In the scene's light, the levels are `(cells - offset) * relighting`.
    """
    stride = max(expected[0].size // _TONE_POINTS, 1) | 1
    seen, factors, scene = (
        planes.reshape(*planes.shape[:-2], -1)[..., stride // 2 :: stride] for planes in (cells, relighting, expected)
    )
    tones = np.zeros((*cells.shape[:2], 5), np.float32)
    _fit_tone((seen - offset) * factors, scene.copy(), floor, np.empty(scene.shape[1], np.float32), tones)
    return tones


@kernel
def _fit_tone(values: np.ndarray, scene: np.ndarray, floor: float, weights: np.ndarray, tones: np.ndarray) -> None:
    """Fit `tones`, which hold zeros, to (n, c, points) `values` with Tukey's `weights`, for which that is room."""
    for n in range(len(values)):
        for window in _TONE_WINDOWS:
            for p in range(len(weights)):
                weights[p] = 1
            for c in range(len(scene)):  # the worst plane decides
                tone = tones[n, c]
                for p in range(len(weights)):
                    error = scene[c, p] - on_tone(values[n, c, p], tone[0], tone[1], tone[2], tone[3], tone[4])
                    weight = larger(float32(1) - (error / float32(window * floor)) ** 2, float32(0))
                    weights[p] = min(weight, weights[p])
            largest = 0.0
            for c in range(len(scene)):
                largest = max(largest, _fit_parabola(values[n, c], scene[c], weights, tones[n, c]))
            if largest < _TONE_SETTLED * floor:
                break


@subroutine
def _fit_parabola(values: np.ndarray, scene: np.ndarray, weights: np.ndarray, tone: np.ndarray) -> float:
    """Set one plane's `tone` by least squares with the squared `weights`. Returns how far the levels are off."""
    s0 = s1 = s2 = s3 = s4 = r0 = r1 = r2 = 0.0  # the sums of the level's powers, and of those times the residual
    for p in range(len(values)):
        # Against the frame's level alone, its noise would flatten the curve.
        level = np.float64(either(weights[p] > 0, (values[p] + scene[p]) / float32(2), float32(0)))
        weight, residual = np.float64(weights[p]) ** 2, either(weights[p] > 0, scene[p] - values[p], float32(0))
        once, twice = weight * level, weight * level**2
        s0, s1, s2, s3, s4 = s0 + weight, s1 + once, s2 + twice, s3 + twice * level, s4 + twice * level**2
        r0, r1, r2 = r0 + weight * residual, r1 + once * residual, r2 + twice * residual
    a, e, g = s0 + 1, s2 + _TONE_STIFFNESS, s4 + _TONE_STIFFNESS  # the diagonal; then Cramer's rule
    m0, m1, m2 = e * g - s3 * s3, s2 * s3 - s1 * g, s1 * s3 - s2 * e
    m3, m4, m5 = a * g - s2 * s2, s1 * s2 - a * s3, a * e - s1 * s1
    determinant = a * m0 + s1 * m1 + s2 * m2
    tone[0] = (m0 * r0 + m1 * r1 + m2 * r2) / determinant
    tone[1] = (m1 * r0 + m3 * r1 + m4 * r2) / determinant
    tone[2] = (m2 * r0 + m4 * r1 + m5 * r2) / determinant
    mean = s1 / (s0 + 1e-9)
    spread = np.sqrt(abs(s2 / (s0 + 1e-9) - mean * mean))
    tone[3], tone[4] = mean - _TONE_REACH * spread, mean + _TONE_REACH * spread
    return float(max(abs(r0), abs(r1 - mean * r0) / (spread + DARK)) / a)


@kernel
def compare(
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
    """Bring some frames' `cells` to the scene's light and `tones` in place, and compare them. All are C-ordered.

    Fills in each cell's largest difference in any plane, 0 where the model has no picture; its tolerance; and the share
    of each frame that differs. The tolerance is `Photometry.shared_tolerance` with these `terms`, in one pass. For
    speed the rows run on into each other, which only loosens it in the first and last column.
    """
    planes, _, width = expected.shape
    base, slope, edge, zero = terms[0], terms[1], terms[2], np.float32(0)
    for n in range(len(cells)):
        apart, limit, tone = differences[n].reshape(-1), tolerances[n].reshape(-1), tones[n]
        for p in range(width):
            limit[p] = limit[len(limit) - 1 - p] = zero
        for c in range(planes):
            values, factors, scene = cells[n, c].reshape(-1), relighting[c].reshape(-1), expected[c].reshape(-1)
            constant, linear, square, low, high = tone[c, 0], tone[c, 1], tone[c, 2], tone[c, 3], tone[c, 4]
            for p in range(len(apart)):
                value = on_tone((values[p] - offset) * factors[p], constant, linear, square, low, high)
                values[p] = unclipped(value, values[p], scene[p], white)
        a, b = cells[n, planes // 2].reshape(-1), expected[planes // 2].reshape(-1)
        a_left, a_right, a_below, inner = a[width - 1 :], a[width + 1 :], a[2 * width :], limit[width:]
        b_left, b_right, b_below = b[width - 1 :], b[width + 1 :], b[2 * width :]
        for p in range(len(a_below)):
            one = (a_right[p] - a_left[p]) ** 2 + (a_below[p] - a[p]) ** 2
            other = (b_right[p] - b_left[p]) ** 2 + (b_below[p] - b[p]) ** 2
            inner[p] = other if other < one else one
        a_red, a_blue = cells[n, 0].reshape(-1), cells[n, planes - 1].reshape(-1)
        b_red, b_blue, count = expected[0].reshape(-1), expected[planes - 1].reshape(-1), np.int32(0)
        for p in range(len(apart)):
            gap = larger(abs(a_red[p] - b_red[p]), larger(abs(a[p] - b[p]), larger(abs(a_blue[p] - b_blue[p]), zero)))
            level = either(abs(b[p]) < abs(a[p]), abs(b[p]), abs(a[p]))
            limit[p] = np.sqrt(base + slope * level + edge * limit[p])
            apart[p], count = gap, np.int32(count + (gap > limit[p]))
        shares[n] = count / len(apart)


@kernel
def classify(
    picture: np.ndarray,
    expected: np.ndarray,
    difference: np.ndarray,
    tolerance: np.ndarray,
    shadow: np.ndarray,
    shades: bool,
    white: np.float32,
    kinds: np.ndarray,
) -> None:
    """Fill in how each cell of some frames differs, after `compare`. All arrays are C-ordered.

    `shadow` is the gain of cast shadows in each plane, 1 if the clip has none. Without `shades`, no difference is put
    down to light.
    """
    count, planes, height, width = picture.shape
    hard = shadow[planes // 2]
    darkest, depth = (float32(1 - _SHADOW_SPREAD) * hard, float32(1) - hard) if hard < 1 else (float32(1), float32(1))
    light = (darkest, (shadow[0] - hard) / depth, (shadow[-1] - hard) / depth, white, shades)
    starts = (uint64(0), uint64(planes // 2 * height * width), uint64((planes - 1) * height * width))
    for n in range(count):
        seen, known, out = picture[n].reshape(-1), expected.reshape(-1), kinds[n].reshape(-1)
        apart, limits = difference[n].reshape(-1), tolerance[n].reshape(-1)
        for k in range(len(out)):
            out[k] = either(apart[k] > limits[k], uint8(SOLID), uint8(apart[k] > float32(_FAINT) * limits[k]))
        for i in range(height):
            row, up, down = uint64(i * width), uint64(max(i - 1, 0) * width), uint64(min(i + 1, height - 1) * width)
            far_up, far_down = uint64(max(i - 2, 0) * width), uint64(min(i + 2, height - 1) * width)
            # The two columns at each end lack neighbours. The others go by stretches, so that the loop vectorises.
            for j in (0, min(1, width - 1), max(width - 2, 0), width - 1):
                x, p = uint64(j), row + uint64(j)
                if out[p] == SOLID:
                    near = (row + uint64(max(j - 1, 0)), row + uint64(min(j + 1, width - 1)), up + x, down + x)
                    far = (row + uint64(max(j - 2, 0)), row + uint64(min(j + 2, width - 1)), far_up + x, far_down + x)
                    out[p] = _kind(seen, known, starts, apart, limits[p], p, near, far, light)
            for j in range(2, width - 2, _STRETCH):
                stop = min(j + _STRETCH, width - 2)
                columns, solid = range(uint64(max(stop - _STRETCH, 2)), uint64(stop)), False
                for column in columns:
                    solid |= out[row + column] == uint8(SOLID)
                if not solid:
                    continue
                for column in columns:
                    p = row + column
                    near = (p - uint64(1), p + uint64(1), up + column, down + column)
                    far = (p - uint64(2), p + uint64(2), far_up + column, far_down + column)
                    kind = _kind(seen, known, starts, apart, limits[p], p, near, far, light)
                    out[p] = either(apart[p] > limits[p], kind, uint8(apart[p] > float32(_FAINT) * limits[p]))


@inlined
def _kind(seen: Any, known: Any, starts: Any, apart: Any, limit: Any, p: Any, near: Any, far: Any, light: Any) -> Any:
    """How cell `p` differs, if it does by more than its `limit`. It has no branches.

    The pictures are flat, with red, green and blue from `starts` on; a grey one is read as three equal planes. `near`
    and `far` are the cells one and two to the left, to the right, above and below.
    """
    (red, green, blue), (darkest, red_tint, blue_tint, white, shades) = starts, light
    gap, own, one = apart[p], known[green + p], float32(1)
    west, east, north, south = apart[far[0]], apart[far[1]], apart[far[2]], apart[far[3]]
    deepest = larger(larger(larger(west, east), larger(north, south)), gap)
    shared = larger(_shared(seen, known, red, near), _shared(seen, known, blue, near))
    alone = larger(shared, _shared(seen, known, green, near)) < float32(4 * _FAINT) * limit
    faint = (gap < float32(_HALO) * deepest) | ((gap < float32(_WEAK) * limit) & alone)

    left, right = known[green + near[0]], known[green + near[1]]
    above, below = known[green + near[2]], known[green + near[3]]
    step = larger(larger(abs(left - own), abs(right - own)), larger(abs(above - own), abs(below - own)))
    strong = (gap > float32(change.STRONG) * limit) & (gap > float32(_STRONG_EDGE) * step)

    gain = (seen[green + p] + float32(DARK)) / (own + float32(DARK))
    cast = (darkest < gain) & (gain < one)
    soft = (float32(change.SHADE_GAINS[0]) < gain) & (gain < float32(change.SHADE_GAINS[1]))
    depth = (one - gain) * float32(cast)
    tint = larger(
        _tint(seen[p], known[p], gain + depth * red_tint, white),
        _tint(seen[blue + p], known[blue + p], gain + depth * blue_tint, white),
    )
    neutral = tint < float32(0.5) * limit + either(cast, float32(_CAST_TINT), float32(change.TINT)) * gap
    across, along = right - left, below - above
    sideways, downward = seen[green + near[1]] - seen[green + near[0]], seen[green + near[3]] - seen[green + near[2]]
    steepest = larger(float32(_LEAST_EDGE) * limit, float32(_PENUMBRA) * deepest * float32((gain < one) & ~cast))
    old_edge = steepest**2 + float32(change.OLD_EDGE) * (across**2 + along**2)
    smooth = (sideways - gain * across) ** 2 + (downward - gain * along) ** 2 < old_edge
    smooth |= (sideways - across) ** 2 + (downward - along) ** 2 < old_edge
    # A hard shadow has an edge at its rim, but none inside.
    smooth |= cast & ((west < limit) | (east < limit) | (north < limit) | (south < limit))
    shade = shades & (cast | soft) & neutral & smooth
    return either(faint, uint8(FAINT), either(shade, uint8(SHADE), either(strong, uint8(STRONG), uint8(SOLID))))


@inlined
def _shared(seen: np.ndarray, known: np.ndarray, plane: np.uint64, around: tuple[Any, ...]) -> Any:
    """The size of the summed difference of four cells."""
    a, b, c, d = plane + around[0], plane + around[1], plane + around[2], plane + around[3]
    return abs(seen[a] + seen[b] + seen[c] + seen[d] - known[a] - known[b] - known[c] - known[d])


@inlined
def _tint(seen: Any, known: Any, gain: Any, white: Any) -> Any:
    """How far a level is from what a gain would make it; nothing if it is clipped."""
    return abs(seen + float32(DARK) - gain * (known + float32(DARK))) * float32(larger(seen, known) < white)
