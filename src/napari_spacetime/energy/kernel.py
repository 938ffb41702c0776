"""Equations 1 to 5 for one frame, fused so that nothing but the result leaves the processor's cache.

A separable G2 or H2 basis response is a component of a symmetric tensor, and the response along a unit vector is that
tensor contracted with it. So the sum over directions in a plane (equation 4) is a short sum of squared circular
harmonics, and needs no loop over directions. It equals 3/4 of the sum over four directions, which is exact for H2 too.
"""

import numpy as np
from numba import float32, uint64

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.energy.filters import G2_GAIN, H2_GAIN, RADIUS

# Rows are filtered in tiles of a fixed size: constant strides let the compiler vectorise every loop.
_ROWS, _COLUMNS = 32, 128
_PITCH = _COLUMNS + 4 * RADIUS
_PLANE = (_ROWS + 2 * RADIUS) * _PITCH

# The twelve (time, y) filter pairs, then each basis filter's pair and x filter, as rows of `taps`.
_PAIRS = np.array([(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (2, 0), (0, 3), (0, 4), (1, 3), (3, 0), (3, 1), (4, 0)])
_BASIS = np.array(
    [
        *[(0, 2), (1, 1), (2, 0), (3, 1), (4, 0), (5, 0)],  # xx xy yy xt yt tt
        *[(0, 4), (1, 3), (6, 1), (7, 0), (3, 3), (4, 1), (8, 0), (9, 1), (10, 0), (11, 0)],  # xxx xxy xyy yyy, ...
    ]
)
_G = float32(3 * G2_GAIN**2 / 8)
_H = float32(3 * H2_GAIN**2 / 32)
_ROOT_HALF = float32(0.5**0.5)


@inlined
def _filter(out: np.ndarray, to: int, source: np.ndarray, at: int, step: int, taps: np.ndarray, count: int) -> None:
    a, b, c, d, e, f, g, h, k = taps[0], taps[1], taps[2], taps[3], taps[4], taps[5], taps[6], taps[7], taps[8]
    for i in range(count):
        j = at + i
        out[uint64(to + i)] = (
            (a * source[uint64(j)] + b * source[uint64(j + step)] + c * source[uint64(j + 2 * step)])
            + (d * source[uint64(j + 3 * step)] + e * source[uint64(j + 4 * step)] + f * source[uint64(j + 5 * step)])
            + (g * source[uint64(j + 6 * step)] + h * source[uint64(j + 7 * step)] + k * source[uint64(j + 8 * step)])
        )


@inlined
def _plane(aa: float, ab: float, bb: float, aaa: float, aab: float, abb: float, bbb: float) -> float:
    """Equation 4 from the tensors' components along two perpendicular directions, a and b, of the plane."""
    two, three, four, nine = float32(2), float32(3), float32(4), float32(9)
    even = two * (aa + bb) ** 2 + (aa - bb) ** 2 + four * ab * ab
    odd = nine * ((aaa + abb) ** 2 + (aab + bbb) ** 2) + (aaa - three * abb) ** 2 + (three * aab - bbb) ** 2
    return _G * even + _H * odd


@inlined
def _motion(
    sign: float, aa: float, am: float, at: float, mm: float, mt: float, tt: float, aaa: float, aam: float, aat: float,
    amm: float, amt: float, att: float, mmm: float, mmt: float, mtt: float, ttt: float,
) -> float:  # fmt: skip
    """Motion along the axis m, with a across it: the plane holds a and (m + sign t) / sqrt 2."""
    half, three = float32(0.5), float32(3)
    return _plane(
        aa,
        _ROOT_HALF * (am + sign * at),
        half * (mm + tt) + sign * mt,
        aaa,
        _ROOT_HALF * (aam + sign * aat),
        half * (amm + att) + sign * amt,
        half * _ROOT_HALF * (mmm + three * mtt + sign * (three * mmt + ttt)),
    )


@kernel
def _steer(out: np.ndarray, r: np.ndarray, floor: float) -> None:
    one, n = float32(1), _COLUMNS
    for i in range(n):
        xx, xy, yy, xt, yt, tt = r[i], r[i + n], r[i + 2 * n], r[i + 3 * n], r[i + 4 * n], r[i + 5 * n]
        xxx, xxy, xyy, yyy, xxt = r[i + 6 * n], r[i + 7 * n], r[i + 8 * n], r[i + 9 * n], r[i + 10 * n]
        xyt, yyt, xtt, ytt, ttt = r[i + 11 * n], r[i + 12 * n], r[i + 13 * n], r[i + 14 * n], r[i + 15 * n]
        left = _motion(one, yy, xy, yt, xx, xt, tt, yyy, xyy, yyt, xxy, xyt, ytt, xxx, xxt, xtt, ttt)
        right = _motion(-one, yy, xy, yt, xx, xt, tt, yyy, xyy, yyt, xxy, xyt, ytt, xxx, xxt, xtt, ttt)
        up = _motion(one, xx, xy, xt, yy, yt, tt, xxx, xxy, xxt, xyy, xyt, xtt, yyy, yyt, ytt, ttt)
        down = _motion(-one, xx, xy, xt, yy, yt, tt, xxx, xxy, xxt, xyy, xyt, xtt, yyy, yyt, ytt, ttt)
        static = _plane(xx, xy, yy, xxx, xxy, xyy, yyy)
        flicker = float32(0.5) * (_plane(xx, xt, tt, xxx, xxt, xtt, ttt) + _plane(yy, yt, tt, yyy, yyt, ytt, ttt))
        gain = one / (left + right + up + down + static + flicker + floor) if floor > 0 else one
        out[i], out[i + n], out[i + 2 * n] = gain * left, gain * right, gain * up
        out[i + 3 * n], out[i + 4 * n], out[i + 5 * n] = gain * down, gain * static, gain * flicker


@kernel
def frame_energy(
    grey: np.ndarray, frames: np.ndarray, time_taps: np.ndarray, taps: np.ndarray, floor: float, out: np.ndarray, t: int
) -> None:
    """Fill `out[:, t]`, of (6, t, y, x), from the nine `frames` of `grey`; a `floor` of zero leaves energies raw.

    Assumes C-ordered float32 arrays. Pixels beyond the frame's edge repeat the edge.
    """
    height, width = grey.shape[1:]
    lines = np.zeros(9 * _PITCH, np.float32)
    in_time = np.zeros(5 * _PLANE, np.float32)
    in_y = np.zeros(len(_PAIRS) * _PITCH, np.float32)
    responses = np.zeros(len(_BASIS) * _COLUMNS, np.float32)
    energies = np.zeros(6 * _COLUMNS, np.float32)
    for top in range(0, height, _ROWS):
        rows = min(_ROWS, height - top)
        for left in range(0, width, _COLUMNS):
            columns = min(_COLUMNS, width - left)
            first, last = max(RADIUS - left, 0), min(width - left + RADIUS, _PITCH)
            for row in range(rows + 2 * RADIUS):
                y = min(max(top + row - RADIUS, 0), height - 1)
                for k in range(9):
                    line = grey[frames[k], y]
                    for i in range(first):
                        lines[k * _PITCH + i] = line[0]
                    for i in range(last - first):
                        lines[uint64(k * _PITCH + first + i)] = line[uint64(left - RADIUS + first + i)]
                    for i in range(last, min(last + RADIUS, _PITCH)):
                        lines[k * _PITCH + i] = line[width - 1]
                for k in range(5):
                    _filter(in_time, k * _PLANE + row * _PITCH, lines, 0, _PITCH, time_taps[k], _PITCH)
            for row in range(rows):
                for k in range(len(_PAIRS)):
                    at = _PAIRS[k, 0] * _PLANE + row * _PITCH
                    _filter(in_y, k * _PITCH, in_time, at, _PITCH, taps[_PAIRS[k, 1]], _PITCH)
                for k in range(len(_BASIS)):
                    _filter(responses, k * _COLUMNS, in_y, _BASIS[k, 0] * _PITCH, 1, taps[_BASIS[k, 1]], _COLUMNS)
                _steer(energies, responses, floor)
                for k in range(6):
                    target = out[k, t, top + row]
                    for i in range(columns):
                        target[uint64(left + i)] = energies[uint64(k * _COLUMNS + i)]
