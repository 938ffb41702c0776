"""Equations 1 to 5 for one frame, fused so that nothing but the result leaves the processor's cache.

A separable G2 or H2 basis response is a component of a symmetric tensor, and the response along a unit vector is that
tensor contracted with it. So the sum over directions in a plane (equation 4) is a short sum of squares, and needs no
loop over directions. It equals 3/4 of the sum over four directions, which is exact for H2 too.
"""

import numpy as np

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.lanes import LANES, Lanes, load, store
from napari_spacetime.signals.energy.filters import G2_GAIN, H2_GAIN, RADIUS, half_taps

# A frame is filtered in upright strips. The work array holds twelve rows filtered in time and y, then a ring of the
# last rows filtered in time, five to a row of pixels.
_COLUMNS = 128
_PITCH = _COLUMNS + LANES
_RING = 12 * _PITCH
_ROWS: tuple = tuple(_RING + 5 * _PITCH * np.arange(2 * RADIUS + 1))
WORK = int(_ROWS[-1]) + 5 * _PITCH

_TAPS = half_taps()
_G = 3 * G2_GAIN**2 / 8
_H = 3 * H2_GAIN**2 / 32


@inlined
def _five(values: np.ndarray, at: int, o: tuple, k: tuple) -> tuple:
    """The five filters, from the right halves of their taps, on nine values. Results that go unused cost nothing."""
    b1, b2, b3, b4 = load(values, at + o[3]), load(values, at + o[2]), load(values, at + o[1]), load(values, at + o[0])
    a1, a2, a3, a4 = load(values, at + o[5]), load(values, at + o[6]), load(values, at + o[7]), load(values, at + o[8])
    centre = load(values, at + o[4])
    e1, e2, e3, e4, o1, o2, o3, o4 = a1 + b1, a2 + b2, a3 + b3, a4 + b4, a1 - b1, a2 - b2, a3 - b3, a4 - b4
    return (
        k[0] * centre + k[1] * e1 + k[2] * e2 + k[3] * e3 + k[4] * e4,
        k[6] * o1 + k[7] * o2 + k[8] * o3 + k[9] * o4,
        k[10] * centre + k[11] * e1 + k[12] * e2 + k[13] * e3 + k[14] * e4,
        k[15] * centre + k[16] * e1 + k[17] * e2 + k[18] * e3 + k[19] * e4,
        k[21] * o1 + k[22] * o2 + k[23] * o3 + k[24] * o4,
    )


@inlined
def _along_x(work: np.ndarray, at: int) -> tuple:
    return _five(work, at, (0, 1, 2, 3, 4, 5, 6, 7, 8), _TAPS)


@inlined
def _plane(aa: Lanes, ab: Lanes, bb: Lanes, aaa: Lanes, aab: Lanes, abb: Lanes, bbb: Lanes) -> Lanes:
    """Equation 4 from the tensors' components along two perpendicular directions, a and b, of the plane."""
    even, one, other = bb + aa * (1 / 3), abb + aaa * (1 / 3), aab + bbb * (1 / 3)
    odd = 18 * _H * (one * one + other * other) + 8 * _H * (aaa * aaa + bbb * bbb)
    return odd + 8 / 3 * _G * (aa * aa) + 3 * _G * (even * even) + 4 * _G * (ab * ab)


@inlined
def _motions(
    aa: Lanes, am: Lanes, at: Lanes, mm: Lanes, mt: Lanes, tt: Lanes, aaa: Lanes, aam: Lanes, aat: Lanes, amm: Lanes,
    amt: Lanes, att: Lanes, mmm: Lanes, mmt: Lanes, mtt: Lanes, ttt: Lanes,
) -> tuple:  # fmt: skip
    """Motion either way along the axis m, with a across it: `_plane` for b = (m ± t) / sqrt 2, multiplied out."""
    even, one = 0.5 * (mm + tt) + aa * (1 / 3), 0.5 * (amm + att) + aaa * (1 / 3)
    bm, bt = mmm + 3 * mtt, ttt + 3 * mmt
    om, ot = aam + bm * (1 / 6), aat + bt * (1 / 6)
    shared = 8 / 3 * _G * (aa * aa) + 8 * _H * (aaa * aaa) + 3 * _G * (even * even + mt * mt)
    shared = shared + 2 * _G * (am * am + at * at) + 18 * _H * (one * one + amt * amt)
    shared = shared + 9 * _H * (om * om + ot * ot) + _H * (bm * bm + bt * bt)
    lean = 6 * _G * (even * mt) + 4 * _G * (am * at) + 18 * _H * (2 * one * amt + om * ot) + 2 * _H * (bm * bt)
    return shared + lean, shared - lean


@inlined
def _put(array: np.ndarray, at: int, step: int, values: tuple) -> None:
    for k in range(len(values)):
        store(array, at + k * step, values[k])


@inlined
def _along_y(work: np.ndarray, i: int, rows: tuple) -> None:
    """The twelve pairs of a filter in time and one in y that the sixteen basis filters use."""
    n = _PITCH
    _put(work, i, n, _five(work, i, rows, _TAPS))
    t, yt, _, yyt, _ = _five(work, i + n, rows, _TAPS)
    _put(work, i + 5 * n, n, (t, yt, yyt, _five(work, i + 2 * n, rows, _TAPS)[0]))
    tt, ytt, _, _, _ = _five(work, i + 3 * n, rows, _TAPS)
    _put(work, i + 9 * n, n, (tt, ytt, _five(work, i + 4 * n, rows, _TAPS)[0]))


@inlined
def _along_x_and_steer(work: np.ndarray, i: int, floor: float, out: np.ndarray, to: int, step: int) -> None:
    n = _PITCH
    _, _, xx, _, xxx = _along_x(work, i)
    _, xy, _, xxy, _ = _along_x(work, i + n)
    yy, xyy, yyy = _along_x(work, i + 2 * n)[0], _along_x(work, i + 3 * n)[1], _along_x(work, i + 4 * n)[0]
    _, xt, _, xxt, _ = _along_x(work, i + 5 * n)
    yt, xyt, _, _, _ = _along_x(work, i + 6 * n)
    yyt, tt, xtt = _along_x(work, i + 7 * n)[0], _along_x(work, i + 8 * n)[0], _along_x(work, i + 9 * n)[1]
    ytt, ttt = _along_x(work, i + 10 * n)[0], _along_x(work, i + 11 * n)[0]
    left, right = _motions(yy, xy, yt, xx, xt, tt, yyy, xyy, yyt, xxy, xyt, ytt, xxx, xxt, xtt, ttt)
    up, down = _motions(xx, xy, xt, yy, yt, tt, xxx, xxy, xxt, xyy, xyt, xtt, yyy, yyt, ytt, ttt)
    static = _plane(xx, xy, yy, xxx, xxy, xyy, yyy)
    flicker = 0.5 * (_plane(xx, xt, tt, xxx, xxt, xtt, ttt) + _plane(yy, yt, tt, yyy, yyt, ytt, ttt))
    gain = 1 / ((left + right + up + down + static + flicker) * (1 if floor > 0 else 0) + (floor if floor > 0 else 1))
    _put(out, to, step, (gain * left, gain * right, gain * up, gain * down, gain * static, gain * flicker))


@kernel
def frame_energy(
    grey: np.ndarray, starts: tuple, half_taps: tuple, floor: float, out: np.ndarray, t: int, work: np.ndarray
) -> None:
    """Fill `out[:, t]`, of (6, t, y, x), from the nine frames at `starts` in `grey`.

    A `floor` of zero leaves energies raw. Assumes C-ordered float32, and frames at least LANES wide.
    Pixels beyond the frame's edge repeat the edge.
    """
    height, width = out.shape[2], out.shape[3]
    for strip in range(0, width, _COLUMNS):
        left = min(strip, width - LANES)
        columns = min(_COLUMNS, width - left)
        first, last = max(RADIUS - left, 0), min(width - left + RADIUS, _PITCH)
        o = _ROWS
        for row in range(-2 * RADIUS, height):
            o = (o[1], o[2], o[3], o[4], o[5], o[6], o[7], o[8], o[0])
            at = min(max(row + RADIUS, 0), height - 1) * width + left - RADIUS
            for i in range(0, last, LANES):
                inside = min(max(i, first), last - LANES)  # the first and last lanes overlap their neighbours
                _put(work, o[8] + inside, _PITCH, _five(grey, at + inside, starts, half_taps))
            if row < 0:
                continue
            for i in range(0, last, LANES):
                _along_y(work, i, o)
            for line in range(0, _RING, _PITCH):
                for i in range(RADIUS):
                    work[np.uint64(line + min(i, first))] = work[np.uint64(line + first)]
                    work[np.uint64(line + min(last + i, _PITCH - 1))] = work[np.uint64(line + last - 1)]
            for i in range(0, columns, LANES):
                inside = min(i, columns - LANES)
                _along_x_and_steer(work, inside, floor, out, (t * height + row) * width + left + inside, out.size // 6)
