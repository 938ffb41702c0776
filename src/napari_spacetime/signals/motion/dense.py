"""The motion of every pixel between two frames.

`patches.cell_flow` finds each cell's displacement alone, to a few tenths of a pixel. Here the cells are refined
together: the second frame is warped back by the whole field, so that stretch and shear no longer blur a patch's match,
and each cell weighs what is left against its neighbours. A change of brightness or contrast is fitted beside the
motion, so a flash is not taken for one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import float32, uint64

from napari_spacetime.core.jit import inlined, kernel
from napari_spacetime.core.planes import blur
from napari_spacetime.core.pyramid import pyramid
from napari_spacetime.signals.motion.patches import MIN_SIDE, STRIDE, cell_flow, flow_levels

_ROUNDS = 3  # of warping and solving
_SWEEPS = 10  # over the lattice in a round
_RELAXATION = 1.6
_STIFFNESS = 16.0  # how firmly neighbouring cells hold together, against the evidence of one
_KINK = 0.15  # pixels by which a step between cells may differ from those around it before their hold weakens
_BORDER = 2.0  # pixels; a larger step between cells is the edge of a thing, not a stretch
_AROUND = 3  # passes of blur over the cells that give what is usual around one: about 10 pixels either way
_LEAST_NOISE = 1e-3  # of the frames' contrast
_BLURRED_NOISE = 0.14  # the share of white noise's variance that the 3 × 3 binomial filter leaves
_SLOPE_NOISE = 0.117  # and what it leaves of the squared gradient, along both axes together
_GAIN_PRIOR = 20  # noise variances that a place's contrast must have before a change of it is fitted
_CAUTION = 0.2  # of the noise that patches are told of, so that they move readily; strays are mended afterwards
_BLANK, _FAINT, _MOSTLY = 1.3, 6.0, 0.3  # a range of `Flow.texture`, and the share of a noisy frame that is in it
_CLEAR = 20.0  # of `Flow.texture`: a step of half a pixel changes it by more than noise does
_MOMENTS = 15

Number = Any
"""A 32-bit scalar in a kernel."""


class Flow(NamedTuple):
    """The motion between two frames, on a lattice of cells of `STRIDE` × `STRIDE` pixels."""

    cells: np.ndarray
    """(2, rows, columns) float32: dy and dx in pixels, of what each cell shows in the first frame."""
    texture: np.ndarray
    """(rows, columns): the variance of the first frame's gradient over that of noise. Near 1, nothing is followed."""
    match: np.ndarray
    """(rows, columns): the squared gradient over the squared difference that the motion leaves. Chance gives 0.5."""


def cells_to_field(cells: np.ndarray, shape: tuple[int, int], out: np.ndarray | None = None) -> np.ndarray:
    """Interpolate `Flow.cells` to (y, x, 2) float32 for frames of `shape`, in `out` if it is given. NaN spreads."""
    if cells.shape != (2, -(-shape[0] // STRIDE), -(-shape[1] // STRIDE)):
        raise ValueError(f"Cells of {cells.shape} do not cover a frame of {shape}.")
    out = np.empty((*shape, 2), np.float32) if out is None else out
    row = np.empty((2, STRIDE * (cells.shape[2] + 1)), np.float32)
    _fill_field(np.require(cells, np.float32, ["C", "W"]), row, out)
    return out


@inlined
def _field_row(cells: np.ndarray, y: int, row: np.ndarray) -> None:
    """Interpolate pixel row `y` of `cells` (2, rows, columns). Pixel x lands in `row[:, x + 2]`."""
    rows, columns = cells.shape[1:]
    upper, down = (y - 2) // STRIDE, float32(((y - 2) % STRIDE + 0.5) / STRIDE)
    for axis in range(2):
        above, below, out = cells[axis, max(upper, 0)], cells[axis, min(upper + 1, rows - 1)], row[axis]
        left = above[0] + down * (below[0] - above[0])
        for j in range(columns + 1):
            at = uint64(min(j, columns - 1))
            right = above[at] + down * (below[at] - above[at])
            for k in range(STRIDE):
                out[uint64(STRIDE * j + k)] = left + float32((k + 0.5) / STRIDE) * (right - left)
            left = right


@kernel
def _fill_field(cells: np.ndarray, row: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (y, x, 2). `row` is room for (2, STRIDE * (columns + 1)) values."""
    for y in range(out.shape[0]):
        _field_row(cells, y, row)
        for x in range(out.shape[1]):
            out[y, x, 0], out[y, x, 1] = row[0, x + 2], row[1, x + 2]


@inlined
def _cubic(a: Number, b: Number, c: Number, d: Number, share: Number) -> Number:
    """Catmull-Rom interpolation at `share` of the way from b to c."""
    bend = float32(2) * a - float32(5) * b + float32(4) * c - d + share * (float32(3) * (b - c) + d - a)
    return b + float32(0.5) * share * (c - a + share * bend)


@inlined
def _cubic_along(flat: Any, at: Number, share: Number) -> Number:
    return _cubic(flat[uint64(at - 1)], flat[uint64(at)], flat[uint64(at + 1)], flat[uint64(at + 2)], share)


@inlined
def _sample(flat: np.ndarray, height: int, width: int, y: Number, x: Number) -> Number:
    """Bicubic interpolation of a flattened plane. Places within a pixel of the rim move inwards."""
    y, x = min(max(float32(1), y), float32(height - 2.001)), min(max(float32(1), x), float32(width - 2.001))
    top, left = np.int32(y), np.int32(x)
    at, right = top * width + left, x - float32(left)
    above, upper = _cubic_along(flat, at - width, right), _cubic_along(flat, at, right)
    lower, below = _cubic_along(flat, at + width, right), _cubic_along(flat, at + 2 * width, right)
    return _cubic(above, upper, lower, below, y - float32(top))


@kernel
def _moments(
    first: np.ndarray, second: np.ndarray, cells: np.ndarray, row: np.ndarray, work: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (_MOMENTS, rows, columns) with each cell's sums of 1, a, d, gy, gx and their products, in order.

    a is `first`, gy and gx are its gradient, and d is the change to the flattened `second` warped back by `cells`.
    The frame's rim, and pixels that leave the frame, count for nothing.
    `row` is as for `_fill_field`, and `work` is room for (_MOMENTS + 5, STRIDE * columns) values, all 0.
    """
    height, width = first.shape
    terms, sums = work[:5], work[5:]
    seen, value, change, along_y, along_x = terms[0, 1:], terms[1, 1:], terms[2, 1:], terms[3, 1:], terms[4, 1:]
    for i in range(cells.shape[1]):
        for y in range(max(STRIDE * i, 1), min(STRIDE * (i + 1), height - 1)):
            _field_row(cells, y, row)
            dy, dx, above, here, below = row[0, 3:], row[1, 3:], first[y - 1], first[y], first[y + 1]
            for x in range(width - 2):
                v, u = float32(y) + dy[x], float32(x + 1) + dx[x]
                seen[x] = float32((v >= 1) & (v <= height - 2) & (u >= 1) & (u <= width - 2))
                change[x] = _sample(second, height, width, v, u)
            for x in range(width - 2):
                value[x], change[x] = seen[x] * here[x + 1], seen[x] * (change[x] - here[x + 1])
            for x in range(width - 2):
                along_y[x] = float32(0.5) * seen[x] * (below[x + 1] - above[x + 1])
                along_x[x] = float32(0.5) * seen[x] * (here[x + 2] - here[x])
            moment = 0
            for a in range(5):
                for b in range(a, 5):
                    for x in range(width):
                        sums[moment, x] += terms[a, x] * terms[b, x]
                    moment += 1
        for moment in range(_MOMENTS):
            line = sums[moment]
            for j in range(cells.shape[2]):
                out[moment, i, j] = line[4 * j] + line[4 * j + 1] + line[4 * j + 2] + line[4 * j + 3]
            for x in range(width):
                line[x] = 0


def _cell_moments(first: np.ndarray, second: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """`_moments` over the area of a cell."""
    rows, columns = cells.shape[1:]
    sums = np.empty((_MOMENTS, rows, columns), np.float32)
    row = np.empty((2, STRIDE * (columns + 1)), np.float32)
    work = np.zeros((_MOMENTS + 5, STRIDE * columns), np.float32)
    _moments(first, second.ravel(), cells, row, work, sums)
    sums *= np.float32(1 / STRIDE**2)
    return sums


def _texture(sums: np.ndarray) -> np.ndarray:
    """The variance of the gradient around each cell. An even slope has none: moving it only changes its brightness."""
    n, y, x, yy, xx = blur(sums[[0, 3, 4, 12, 14]])
    return np.maximum(yy + xx - (y * y + x * x) / n, 0) / n


def _evidence(sums: np.ndarray, noise: float) -> np.ndarray:
    """(6, rows, columns) mean products in each cell: yy, yx and xx of the gradient, and yd, xd and dd of the change.

    The change is what a straight line of the first frame's values, fitted around the cell, leaves unexplained.
    """
    n, a, d, y, x, aa, ad, ay, ax, dd, dy, dx, yy, yx, xx = sums
    around = blur(sums[[0, 1, 2, 5, 6]], _AROUND)
    mean, shift, square, product = around[1:] / (around[0] + np.float32(1e-4))
    spread = np.maximum(square - mean * mean, 0) + np.float32(_GAIN_PRIOR * noise) + np.float32(1e-5) * square
    gain = (product - mean * shift) / spread
    offset = shift - gain * mean
    left = dd - 2 * (gain * ad + offset * d) + gain * (gain * aa + 2 * offset * a) + offset * offset * n
    return np.stack([yy, yx, xx, dy - gain * ay - offset * y, dx - gain * ax - offset * x, blur(left)])


@kernel
def _relax(system: np.ndarray, holds: np.ndarray, cells: np.ndarray) -> None:
    """Over-relaxed Gauss-Seidel sweeps on `cells` (2, rows + 2, columns + 2), whose rim is padding.

    `system` (5, rows, columns) has each cell's inverse matrix (yy, yx, xx) and right-hand side (y, x). `holds`
    (2, rows + 1, columns + 1) ties it to the cell above and to the cell on its left, and is 0 at the rim.
    """
    dy, dx, rate = cells[0], cells[1], float32(_RELAXATION)
    for sweep in range(2 * _SWEEPS):
        for i in range(system.shape[1]):
            for half in range((system.shape[2] + 1 - (i + sweep) % 2) // 2):  # like the squares of one colour
                j = 2 * half + (i + sweep) % 2
                up, down, left, right = holds[0, i, j], holds[0, i + 1, j], holds[1, i, j], holds[1, i, j + 1]
                y = up * dy[i, j + 1] + down * dy[i + 2, j + 1] + left * dy[i + 1, j] + right * dy[i + 1, j + 2]
                x = up * dx[i, j + 1] + down * dx[i + 2, j + 1] + left * dx[i + 1, j] + right * dx[i + 1, j + 2]
                y, x = y + system[3, i, j], x + system[4, i, j]
                dy[i + 1, j + 1] += rate * (system[0, i, j] * y + system[1, i, j] * x - dy[i + 1, j + 1])
                dx[i + 1, j + 1] += rate * (system[1, i, j] * y + system[2, i, j] * x - dx[i + 1, j + 1])


def _solve(cells: np.ndarray, evidence: np.ndarray, noise: float) -> np.ndarray:
    """The field near `cells` that best balances each cell's `_evidence` with agreement between neighbours."""
    yy, yx, xx, yd, xd = evidence[:5] / (np.maximum(evidence[5], 0) + np.float32(noise))
    rows, columns = yy.shape
    holds = np.zeros((2, rows + 1, columns + 1), np.float32)
    pull = np.stack([yy * cells[0] + yx * cells[1] - yd, yx * cells[0] + xx * cells[1] - xd])
    for axis, hold in enumerate((holds[0, 1:-1, :-1], holds[1, :-1, 1:-1]), 1):
        before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        step = cells[after] - cells[before]
        # Neighbours are held at the step that is usual around them, not at none, so stretch and shear cost nothing.
        within = np.square(1 / (1 + np.square(step / _BORDER).sum(0)))
        usual = blur(step * within, _AROUND) / blur(within, _AROUND)
        hold[:] = _STIFFNESS / (1 + np.square((step - usual) / _KINK).sum(0))
        pull[after] += hold * usual
        pull[before] -= hold * usual
    held = holds[0, :-1, :-1] + holds[0, 1:, :-1] + holds[1, :-1, :-1] + holds[1, :-1, 1:] + np.float32(1e-3)
    inverse = 1 / ((yy + held) * (xx + held) - yx * yx)
    padded = np.zeros((2, rows + 2, columns + 2), np.float32)
    padded[:, 1:-1, 1:-1] = cells
    _relax(np.stack([(xx + held) * inverse, -yx * inverse, (yy + held) * inverse, *pull]), holds, padded)
    return padded[:, 1:-1, 1:-1].copy()


def _medians(cells: np.ndarray, *reaches: int) -> np.ndarray:
    """For each reach, the median of a cell and the two that far from it: along the rows, and then the columns."""
    for reach in np.repeat(reaches, 2):
        cells = cells.swapaxes(1, 2).copy()
        before, here, after = cells[:, : -2 * reach], cells[:, reach:-reach], cells[:, 2 * reach :]
        here[:] = np.maximum(np.minimum(before, after), np.minimum(np.maximum(before, after), here))
    return cells


def _start(
    moments: Callable[[np.ndarray], np.ndarray],
    found: np.ndarray,
    resting: np.ndarray,
    texture: np.ndarray,
    noise: float,
) -> np.ndarray:
    """The field to refine: in each cell what its patch `found`, what is usual far around it, or no motion.

    `moments` gives the `_cell_moments` of a field, and `resting` are those of no motion.
    """
    unmoved, moved = _evidence(resting, noise)[5], _evidence(moments(found), noise)[5]
    if ((texture > _BLANK) & (texture < _FAINT)).mean() > _MOSTLY:  # in much noise, whole groups of patches go astray
        usual = blur(_medians(found, 1, 2, 4, 6), 2)
        found = np.where(blur(_evidence(moments(usual), noise)[5], 2) < 1.15 * blur(moved, 2), usual, found)
    # A patch takes a flash for a jump, and wanders where there is only noise. Standing still explains both.
    # It also slides along a still edge, where the texture is so clear that a single cell tells.
    around = blur(texture, _AROUND)
    blank = (blur(unmoved, _AROUND) < 2.6 * noise) & (around < _BLANK) | (unmoved < 3.5 * noise) & (around > _CLEAR)
    return _medians(found * ((unmoved > 0.7 * moved - noise) & ~blank), 1)


def flow_between(first: np.ndarray, second: np.ndarray, noise: float = 0.0) -> Flow:
    """Find where each part of a (y, x) frame of finite values lies in another. `noise` is a standard deviation.

    Displacements of up to 40 pixels, or about a tenth of the frame, are found. Where there is no texture, the motion is
    filled in from around. Frames under `MIN_SIDE` a side have none.

    >>> picture = blur(np.random.default_rng(0).normal(size=(64, 64)), 2)
    >>> flow_between(picture, np.roll(picture, 3, axis=1)).cells[:, 8, 8].round().astype(int).tolist()
    [0, 3]
    """
    height, width = first.shape
    still = np.zeros((2, -(-height // STRIDE), -(-width // STRIDE)), np.float32)
    sample = np.concatenate([first[::3, ::3], second[::3, ::3]], dtype=float)
    contrast = max(float(sample.std()), noise)
    if min(height, width) < MIN_SIDE or contrast == 0:
        return Flow(still, still[0].copy(), still[0].copy())
    frames = np.empty((2, height, width), np.float32)
    for out, frame in zip(frames, (second, first), strict=True):  # `cell_flow` takes its first step backwards
        np.subtract(frame, np.result_type(frame, np.float32).type(sample.mean()), out=out, casting="same_kind")
    frames *= np.float32(1 / contrast)
    variance = max(noise / contrast, _LEAST_NOISE) ** 2
    noise = _BLURRED_NOISE * variance
    smooth = pyramid(frames, flow_levels(frames.shape))[1]
    second, first = smooth[0]
    patches = cell_flow(smooth, 0, 1, _CAUTION * noise)[0][0]
    moments = partial(_cell_moments, first, second)
    resting = moments(still)
    texture = _texture(resting) / np.float32(_SLOPE_NOISE * variance)
    cells = _start(moments, np.ascontiguousarray(-np.moveaxis(patches[..., :2], -1, 0)), resting, texture, noise)
    for _ in range(_ROUNDS):
        evidence = _evidence(moments(cells), noise)
        cells = _solve(cells, evidence, noise)
    match = blur(evidence[0] + evidence[2], _AROUND) / (blur(evidence[5].clip(0), _AROUND - 1) + np.float32(noise / 10))
    return Flow(cells, texture, match)
