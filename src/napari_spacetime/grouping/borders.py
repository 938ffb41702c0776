"""Moving the borders of regions from the lattice to the pixel.

Each region near a pixel makes a claim on it: by how well the region's velocity there predicts the pixel from the frame
before or after, by how common the pixel's colour is in the region there, and by how near the region is. Claims spread
between like pixels, and the strongest wins. All of it is local to a tile, so a region's motion may vary smoothly.
"""

import numpy as np
from numba import float32, uint64

from napari_spacetime.core.jit import copy_run, inlined, kernel
from napari_spacetime.grouping.tune import P

_SIDE, _MARGIN = 32, 4
_CORE, _AREA = _SIDE - 2 * _MARGIN, _SIDE * _SIDE
_RIVALS = 8
BINS = 32
# Planes of the work array. Each has spare rows above and below, so that a flat loop can read any pixel's neighbours.
_PLANE = _AREA + 6 * _SIDE
_OWN, _LEFT, _RIGHT, _AHEAD, _BEHIND, _EAST, _SOUTH, _A, _B, _NEAR, _BEST, _WINNER, _LABEL = (
    3 * _SIDE + n * _PLANE for n in range(13)
)
_WORK = 13 * _PLANE


@inlined
def _load(work: np.ndarray, to: int, frames: np.ndarray, t: int, y: int, x: int) -> None:
    """A tile and the row below it. Pixels beyond the frame repeat its edge."""
    height, width = frames.shape[1:]
    first, last = min(max(-x, 0), _SIDE), max(min(width - x, _SIDE), 0)
    for row in range(_SIDE + 1):
        at, line = (t * height + min(max(y + row, 0), height - 1)) * width, to + row * _SIDE
        if last - first == _SIDE:
            copy_run(work, line, frames, at + x, _SIDE)
        else:
            for i in range(_SIDE):
                work[uint64(line + i)] = frames.flat[at + min(max(x + i, 0), width - 1)]


@kernel
def _mismatch(work: np.ndarray, to: int, frames: np.ndarray, t: int, y: float, x: float) -> None:
    """The absolute difference between the tile and the one at (t, y, x)."""
    row, column = int(y + 1024) - 1024, int(x + 1024) - 1024
    down, right = float32(y - row), float32(x - column)
    for side in range(2):
        _load(work, _LEFT + side * _PLANE, frames, t, row, column + side)
    for i in range(_AREA):
        upper = work[_LEFT + i] + right * (work[_RIGHT + i] - work[_LEFT + i])
        lower = work[_LEFT + _SIDE + i] + right * (work[_RIGHT + _SIDE + i] - work[_LEFT + _SIDE + i])
        work[_B + i] = abs(upper + down * (lower - upper) - work[_OWN + i])
    copy_run(work, to, work, _B, _AREA)


@inlined
def _spread(work: np.ndarray, times: int) -> None:
    """Diffuse plane A, hardly across edges."""
    for _ in range(times):
        for i in range(_AREA):
            here = work[_A + i]
            flow = work[_EAST + i] * (work[_A + i + 1] - here) + work[_EAST + i - 1] * (work[_A + i - 1] - here)
            flow += work[_SOUTH + i] * (work[_A + i + _SIDE] - here)
            work[_B + i] = here + flow + work[_SOUTH + i - _SIDE] * (work[_A + i - _SIDE] - here)
        copy_run(work, _A, work, _B, _AREA)


@kernel
def _settle(grey, t, bins, labels, flow, cell, noise, p, work, counts, rivals, out):
    """Fill `out` (y, x) from `labels` (1, y, x) for frame t of `grey`.

    `bins` is (c, y, x) quantised colour. `flow` is (2, y, x, 4) for cells of `cell` pixels, to and from this frame.
    """
    r_dyn, r_app, r_prior, r_edge, r_it = p
    height, width = out.shape
    for top in range(-_MARGIN, height - _MARGIN, _CORE):
        for left in range(-_MARGIN, width - _MARGIN, _CORE):
            _load(work, _LABEL, labels, 0, top, left)
            rivals[0], found, differ = work[_LABEL], 1, 0
            for i in range(_AREA):
                differ += work[_LABEL + i] != work[_LABEL]
            if differ == 0:
                continue
            for i in range(1, _AREA):
                if work[_LABEL + i] != work[_LABEL + i - 1] and found < _RIVALS:
                    known = False
                    for r in range(found):
                        known |= rivals[r] == work[_LABEL + i]
                    rivals[found] = work[_LABEL + i]
                    found += not known
            _load(work, _OWN, grey, t, top, left)
            typical = float32(0)
            for i in range(_AREA):
                work[_EAST + i] = (work[_OWN + i + 1] - work[_OWN + i]) ** 2 * float32(i % _SIDE < _SIDE - 1)
                work[_SOUTH + i] = (work[_OWN + i + _SIDE] - work[_OWN + i]) ** 2
                typical += work[_EAST + i] + work[_SOUTH + i]
                work[_BEST + i] = -1e9
            sharpness = float32(r_edge / (typical / _AREA + 4 * noise * noise))
            for i in range(_AREA):
                work[_EAST + i] = (
                    float32(0.23) * float32(i % _SIDE < _SIDE - 1) / (float32(1) + sharpness * work[_EAST + i])
                )
                work[_SOUTH + i] = (
                    float32(0.23) * float32(i < _AREA - _SIDE) / (float32(1) + sharpness * work[_SOUTH + i])
                )
            for r in range(found):
                label = rivals[r]
                for way in range(2):
                    total = vy = vx = 0.0
                    for y in range(max(top - _MARGIN, 0) // cell, min((top + _SIDE + _MARGIN) // cell, flow.shape[1])):
                        for x in range(
                            max(left - _MARGIN, 0) // cell, min((left + _SIDE + _MARGIN) // cell, flow.shape[2])
                        ):
                            if labels[0, y * cell + cell // 2, x * cell + cell // 2] == label:
                                weight = flow[way, y, x, 2]
                                total, vy, vx = (
                                    total + weight,
                                    vy + weight * flow[way, y, x, 0],
                                    vx + weight * flow[way, y, x, 1],
                                )
                    step = 2 * way - 1 if 0 <= t + 2 * way - 1 < len(grey) else 1 - 2 * way
                    gain = step * cell / 4 / (total + 1e-12)
                    _mismatch(work, _BEHIND - way * _PLANE, grey, t + step, top + gain * vy, left + gain * vx)
                own = error = float32(0)
                for i in range(_AREA):
                    # What one neighbouring frame hides, the other shows.
                    low, high = min(work[_AHEAD + i], work[_BEHIND + i]), max(work[_AHEAD + i], work[_BEHIND + i])
                    work[_AHEAD + i] = float32(0.75) * low + float32(0.25) * min(
                        high, float32(3) * low + float32(3 * noise)
                    )
                    work[_NEAR + i] = float32(work[_LABEL + i] == label)
                    own += work[_NEAR + i]
                    error += work[_NEAR + i] * work[_AHEAD + i]
                error = error / own + float32(0.2 * noise)
                robust = float32(0)
                for i in range(_AREA):
                    robust += work[_NEAR + i] * min(work[_AHEAD + i], float32(2) * error)
                error = robust / own + float32(0.2 * noise)
                penalty = float32(np.log(error))
                for i in range(_AREA):
                    e = work[_AHEAD + i] / error
                    work[_A + i] = (
                        -float32(r_dyn) * (penalty + e / (float32(1) + float32(0.1) * e))
                        + float32(r_prior) * work[_NEAR + i]
                    )
                for c in range(len(bins)):
                    for k in range(BINS + 2):
                        counts[0, k] = 0
                    seen = 0
                    for y in range(max(top - _MARGIN, 0), min(top + _SIDE + _MARGIN, height), 2):
                        for x in range(max(left - _MARGIN, 0), min(left + _SIDE + _MARGIN, width), 2):
                            if labels[0, y, x] == label:
                                counts[0, uint64(bins[c, y, x] + 1)] += 1
                                seen += 1
                    for k in range(BINS):
                        share = (0.25 * (counts[0, k] + counts[0, k + 2]) + 0.5 * counts[0, k + 1] + 0.1) / (
                            seen + 0.1 * BINS
                        )
                        counts[1, k] = r_app * (1.0 if c == 0 else 0.6) * np.log(share + 0.005)
                    _load(work, _B, bins, c, top, left)
                    for i in range(_AREA):
                        work[_A + i] += counts[1, uint64(work[_B + i])]
                _spread(work, int(r_it))
                for i in range(_AREA):
                    reach = work[_NEAR + i]
                    for d in (1, 3):
                        reach += (
                            work[_NEAR + i - d]
                            + work[_NEAR + i + d]
                            + work[_NEAR + i - d * _SIDE]
                            + work[_NEAR + i + d * _SIDE]
                        )
                    claim = work[_A + i] - (float32(1.5) if reach == 0 else float32(0))
                    if claim > work[_BEST + i]:
                        work[_BEST + i], work[_WINNER + i] = claim, label
            for row in range(_MARGIN, min(_SIDE - _MARGIN, height - top)):
                columns = min(_CORE, width - left - _MARGIN)
                copy_run(out, (top + row) * width + left + _MARGIN, work, _WINNER + row * _SIDE + _MARGIN, columns)


def quantise(colours: np.ndarray) -> np.ndarray:
    """Standardised (c, y, x) colours as bins."""
    gains = np.array([6, 16, 16], np.float32)[: len(colours), None, None]
    return np.floor(colours * gains + BINS / 2).clip(0, BINS - 1)


def refine(
    regions: np.ndarray,
    halved: np.ndarray,
    whole: np.ndarray,
    t: int,
    colours: list[np.ndarray],
    flow: np.ndarray,
    noise: float,
) -> np.ndarray:
    """The region of each pixel of frame `t`, from the (y, x) `regions` of its cells.

    `halved` and `whole` are blurred frames at two sizes, `colours` the frame's (c, y, x) colours at both, and `flow`
    the (2, y, x, 3) velocities and weights of cells into and out of the frame. Borders move far at half size, then finely.
    """
    work, counts = np.zeros(_WORK, np.float32), np.zeros((2, BINS + 2), np.float32)
    rivals, labels = np.zeros(_RIVALS + 1, np.float32), regions.astype(np.float32)
    p = tuple(float(P[k]) for k in ("r_dyn", "r_app", "r_prior", "r_edge", "r_it"))
    for grey, colour, cell, sweeps in (halved, colours[0], 2, P["r_n1"]), (whole, colours[1], 4, P["r_n0"]):
        labels, bins = labels.repeat(2, 0).repeat(2, 1), quantise(colour)
        for _ in range(int(sweeps)):
            before, labels = labels[None], labels.copy()
            _settle(grey, t, bins, before, flow, cell, noise, p, work, counts, rivals, labels)
    return labels.astype(np.int32)
