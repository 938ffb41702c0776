"""Equations 1 to 5 for one frame, fused so that nothing but the result leaves the processor's cache.

A separable G2 or H2 basis response is a component of a symmetric tensor, and the response along a unit vector is that
tensor contracted with it. So the sum over directions in a plane (equation 4) is a short sum of squared circular
harmonics, and needs no loop over directions. It equals 3/4 of the sum over four directions, which is exact for H2 too.
"""

import numpy as np
from numba import float32, uint64

from napari_spacetime.core.jit import copy_run, inlined, kernel
from napari_spacetime.energy.filters import G2_GAIN, H2_GAIN, RADIUS, half_taps

# Frames are filtered in tiles of a fixed size, within one work array. With constant strides the compiler can see that
# no loop writes what it reads, and vectorises them all.
_ROWS, _COLUMNS, _LANES = 48, 256, 16
_PITCH = _COLUMNS + _LANES
_PLANE = (_ROWS + 2 * RADIUS) * _PITCH
_ENERGIES = 12 * _PITCH  # before it, the rows filtered in time and y
_IN_TIME = _ENERGIES + 6 * _PITCH
_WORK = _IN_TIME + 5 * _PLANE

_TAPS = half_taps()
_G = float32(3 * G2_GAIN**2 / 8)
_H = float32(3 * H2_GAIN**2 / 32)
_ROOT_HALF = float32(0.5**0.5)


@inlined
def _five(values: tuple, k: tuple) -> tuple:
    """The five filters, from the right halves of their taps, on nine values. Results that go unused cost nothing."""
    b4, b3, b2, b1, centre, a1, a2, a3, a4 = values
    e1, e2, e3, e4, o1, o2, o3, o4 = a1 + b1, a2 + b2, a3 + b3, a4 + b4, a1 - b1, a2 - b2, a3 - b3, a4 - b4
    return (
        k[0] * centre + k[1] * e1 + k[2] * e2 + k[3] * e3 + k[4] * e4,
        k[6] * o1 + k[7] * o2 + k[8] * o3 + k[9] * o4,
        k[10] * centre + k[11] * e1 + k[12] * e2 + k[13] * e3 + k[14] * e4,
        k[15] * centre + k[16] * e1 + k[17] * e2 + k[18] * e3 + k[19] * e4,
        k[21] * o1 + k[22] * o2 + k[23] * o3 + k[24] * o4,
    )


@inlined
def _nine(values: np.ndarray, at: int, o: tuple) -> tuple:
    # Unsigned indices spare numba's test for negative ones.
    return (
        values[uint64(at + o[0])], values[uint64(at + o[1])], values[uint64(at + o[2])],
        values[uint64(at + o[3])], values[uint64(at + o[4])], values[uint64(at + o[5])],
        values[uint64(at + o[6])], values[uint64(at + o[7])], values[uint64(at + o[8])],
    )  # fmt: skip


@inlined
def _filter(work: np.ndarray, at: int, n: int) -> tuple:
    return _five(_nine(work, at, (0, n, 2 * n, 3 * n, 4 * n, 5 * n, 6 * n, 7 * n, 8 * n)), _TAPS)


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


@inlined
def _along_time(work: np.ndarray, to: int, grey: np.ndarray, at: int, starts: tuple, k: tuple, count: int) -> None:
    n = _PLANE
    for i in range(count):
        a, b, c, d, e = _five(_nine(grey, at + i, starts), k)
        work[uint64(to + i)], work[uint64(to + i + n)], work[uint64(to + i + 2 * n)] = a, b, c
        work[uint64(to + i + 3 * n)], work[uint64(to + i + 4 * n)] = d, e


@inlined
def _along_y(work: np.ndarray, row: int, count: int) -> None:
    """The twelve pairs of a filter in time and one in y that the sixteen basis filters use."""
    n, at = _PITCH, _IN_TIME + row * _PITCH
    for i in range(count):
        work[i], work[i + n], work[i + 2 * n], work[i + 3 * n], work[i + 4 * n] = _filter(work, at + i, n)
    for i in range(count):
        work[i + 5 * n], work[i + 6 * n], _, work[i + 7 * n], _ = _filter(work, at + _PLANE + i, n)
    for i in range(count):
        work[i + 8 * n] = _filter(work, at + 2 * _PLANE + i, n)[0]
        work[i + 9 * n], work[i + 10 * n] = _filter(work, at + 3 * _PLANE + i, n)[:2]
        work[i + 11 * n] = _filter(work, at + 4 * _PLANE + i, n)[0]


@inlined
def _along_x_and_steer(work: np.ndarray, floor: float, count: int) -> None:
    one, n = float32(1), _PITCH
    for i in range(count):
        _, _, xx, _, xxx = _filter(work, i, 1)
        _, xy, _, xxy, _ = _filter(work, i + n, 1)
        yy = _filter(work, i + 2 * n, 1)[0]
        xyy = _filter(work, i + 3 * n, 1)[1]
        yyy = _filter(work, i + 4 * n, 1)[0]
        _, xt, _, xxt, _ = _filter(work, i + 5 * n, 1)
        yt, xyt = _filter(work, i + 6 * n, 1)[:2]
        yyt = _filter(work, i + 7 * n, 1)[0]
        tt = _filter(work, i + 8 * n, 1)[0]
        xtt = _filter(work, i + 9 * n, 1)[1]
        ytt = _filter(work, i + 10 * n, 1)[0]
        ttt = _filter(work, i + 11 * n, 1)[0]
        left = _motion(one, yy, xy, yt, xx, xt, tt, yyy, xyy, yyt, xxy, xyt, ytt, xxx, xxt, xtt, ttt)
        right = _motion(-one, yy, xy, yt, xx, xt, tt, yyy, xyy, yyt, xxy, xyt, ytt, xxx, xxt, xtt, ttt)
        up = _motion(one, xx, xy, xt, yy, yt, tt, xxx, xxy, xxt, xyy, xyt, xtt, yyy, yyt, ytt, ttt)
        down = _motion(-one, xx, xy, xt, yy, yt, tt, xxx, xxy, xxt, xyy, xyt, xtt, yyy, yyt, ytt, ttt)
        static = _plane(xx, xy, yy, xxx, xxy, xyy, yyy)
        flicker = float32(0.5) * (_plane(xx, xt, tt, xxx, xxt, xtt, ttt) + _plane(yy, yt, tt, yyy, yyt, ytt, ttt))
        gain = one / (left + right + up + down + static + flicker + floor) if floor > 0 else one
        j = _ENERGIES + i
        work[j], work[j + n], work[j + 2 * n] = gain * left, gain * right, gain * up
        work[j + 3 * n], work[j + 4 * n], work[j + 5 * n] = gain * down, gain * static, gain * flicker


@kernel
def frame_energy(grey: np.ndarray, starts: tuple, half_taps: tuple, floor: float, out: np.ndarray, t: int) -> None:
    """Fill `out[:, t]`, of (6, t, y, x), from the nine frames at `starts` in the flat `grey`.

    A `floor` of zero leaves energies raw. Assumes C-ordered float32. Pixels beyond the frame's edge repeat the edge.
    """
    height, width = out.shape[2:]
    work = np.zeros(_WORK + _LANES, np.float32)
    work = work[-(np.int64(work.ctypes.data) // 4) % _LANES :]  # on a cache line
    for top in range(0, height, _ROWS):
        rows = min(_ROWS, height - top)
        for left in range(0, width, _COLUMNS):
            columns = min(_COLUMNS, width - left)
            first, last = max(RADIUS - left, 0), min(width - left + RADIUS, _PITCH)
            for row in range(rows + 2 * RADIUS):
                at = min(max(top + row - RADIUS, 0), height - 1) * width + left - RADIUS
                to = _IN_TIME + row * _PITCH
                _along_time(work, to + first, grey, at + first, starts, half_taps, last - first)
                for line in range(to, to + 5 * _PLANE, _PLANE):
                    for i in range(RADIUS):
                        work[line + min(i, first)] = work[line + first]
                        work[line + min(last + i, _PITCH - 1)] = work[line + last - 1]
            whole_lanes = (columns + _LANES - 1) // _LANES * _LANES
            for row in range(rows):
                _along_y(work, row, min(whole_lanes + _LANES, _PITCH))
                _along_x_and_steer(work, floor, min(whole_lanes, _COLUMNS))
                for k in range(6):
                    to = ((k * out.shape[1] + t) * height + top + row) * width + left
                    copy_run(out, to, work, _ENERGIES + k * _PITCH, columns)
