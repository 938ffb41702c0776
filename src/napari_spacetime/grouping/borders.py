"""Moving the borders of regions from the lattice to the pixel.

Each region near a pixel makes a claim on it: by how well the region's velocity there predicts the pixel from the frame
before or after, by how common the pixel's colour is in the region there, and by whether the region has the pixel now
and had it in the frame before. Claims spread between like pixels, and the strongest wins. All of it is local to a tile,
so a region's motion and colour may vary.
"""

from typing import NamedTuple

import numpy as np

from napari_spacetime.core.jit import copy_run, kernel, subroutine
from napari_spacetime.core.lanes import LANES, above, aligned_zeros, equal, greater, lesser, load, store, total
from napari_spacetime.grouping.flow import STRIDE
from napari_spacetime.grouping.tiles import (
    AREA,
    EAST,
    END,
    FREE,
    OWN,
    SIDE,
    SOUTH,
    cut_tile,
    find_edges,
    mismatch,
    spread,
)
from napari_spacetime.grouping.tune import P

_MARGIN = 4
_CORE = SIDE - 2 * _MARGIN
_RIVALS = 8
_BINS = 32
_LABEL, _NEAR, _BEHIND, _AHEAD, _SPARE, _CLAIM, _BEST, _WINNER, _TABLE, _HELD = FREE


class Weights(NamedTuple):
    """How claims are weighed, in units of log-likelihood."""

    motion: float
    brightness: float
    chroma: float
    present: float
    past: float
    far: float
    stiffness: float
    rounds: int
    sat: float
    high: float
    floor: float
    rare: float
    rim: float
    lasting: float
    lin: float


@subroutine
def _find_rivals(work: np.ndarray, rivals: np.ndarray) -> int:
    """List the first few labels of the tile, and return their number."""
    found = 0
    for at in range(0, AREA, LANES):
        known = 0.0
        for r in range(found):
            known += total(equal(load(work, _LABEL + at), rivals[r]))
        for i in range(at, at + LANES if known < LANES else at):
            rivals[found], r = work[_LABEL + i], 0
            while rivals[r] != rivals[found]:
                r += 1
            found += r == found and found < _RIVALS
    return found


@subroutine
def _local_velocity(flow: np.ndarray, labels: np.ndarray, label: float, top: int, left: int) -> tuple:
    """The mean velocity, in the pixels of `labels`, of the region's cells in and around a tile."""
    cell = labels.shape[1] // len(flow)
    mass = vy = vx = 0.0
    for y in range(max(top - _MARGIN, 0) // cell, min((top + SIDE + _MARGIN) // cell, flow.shape[0])):
        for x in range(max(left - _MARGIN, 0) // cell, min((left + SIDE + _MARGIN) // cell, flow.shape[1])):
            weight = flow[y, x, 2] * (labels[0, y * cell + cell // 2, x * cell + cell // 2] == label)
            mass, vy, vx = mass + weight, vy + weight * flow[y, x, 0], vx + weight * flow[y, x, 1]
    gain = cell / STRIDE / (mass + 1e-12)
    return gain * vy, gain * vx


@subroutine
def _claim_by_place_and_motion(work: np.ndarray, label: float, noise: float, w: Weights) -> None:
    """Start the claim, from the mismatches behind and ahead, and the last frame's labels in SPARE."""
    for i in range(0, AREA, LANES):
        store(work, _NEAR + i, equal(load(work, _LABEL + i), label))
    for i in range(0, AREA, LANES):
        around = load(work, _NEAR + i)
        for step in (1, 3, SIDE, 3 * SIDE):
            around = around + load(work, _NEAR + i - step) + load(work, _NEAR + i + step)
        store(work, _HELD + i, load(work, _NEAR + i) * (w.rim + equal(around, 9)))  # the rim is the least sure
        had = equal(load(work, _SPARE + i), label)
        store(work, _CLAIM + i, w.present * load(work, _NEAR + i) + w.past * had - w.far * equal(around, 0))
        # What one neighbouring frame hides, the other shows.
        low, high = (
            lesser(load(work, _AHEAD + i), load(work, _BEHIND + i)),
            greater(load(work, _AHEAD + i), load(work, _BEHIND + i)),
        )
        store(work, _AHEAD + i, low + w.high * (lesser(high, 3 * (low + noise)) - low))
    usual = 1e9
    for _ in range(2):  # the second time without outliers
        held = error = 0.0
        for i in range(0, AREA, LANES):
            held += total(load(work, _HELD + i))
            error += total(load(work, _HELD + i) * lesser(load(work, _AHEAD + i), 2 * usual))
        usual = error / held + w.floor * noise
    for i in range(0, AREA, LANES):
        ratio = load(work, _AHEAD + i) * (1 / usual)
        store(work, _CLAIM + i, load(work, _CLAIM + i) - w.motion * (np.log(usual) + ratio / (1 + w.sat * ratio)))


@subroutine
def _claim_by_colour(work: np.ndarray, weight: float, rare: float) -> None:
    """Add the log-likelihood of the colour bins in SPARE, under the histogram of the region's own pixels."""
    counts, scores, held = _TABLE + 1, _TABLE + 2 * _BINS, 0.0
    for k in range(-1, _BINS + 1):
        work[counts + k] = 0
    for i in range(0, AREA, 3):
        work[np.uint64(counts + work[_SPARE + i])] += work[_HELD + i]
        held += work[_HELD + i]
    for k in range(_BINS):
        count = 0.25 * (work[counts + k - 1] + work[counts + k + 1]) + 0.5 * work[counts + k]
        work[scores + k] = weight * np.log(np.float32((count + 0.1) / (held + 0.1 * _BINS) + rare))
    for i in range(AREA):
        work[_CLAIM + i] += work[np.uint32(scores + np.int32(work[_SPARE + i]))]


@kernel
def _settle(
    grey: np.ndarray, steps: np.ndarray, t: int, bins: np.ndarray, labels: np.ndarray, flow: np.ndarray, noise: float, w: Weights,
    work: np.ndarray, rivals: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Update `out`, a copy of `labels[0]`, for frame `t` of `grey`. `labels[1]` is the last frame's result."""
    height, width = out.shape
    own, label_plane, spare, claim, zero = (
        np.int64(OWN),
        np.int64(_LABEL),
        np.int64(_SPARE),
        np.int64(_CLAIM),
        np.int64(0),
    )
    for top in range(-_MARGIN, height - _MARGIN, _CORE):
        for left in range(-_MARGIN, width - _MARGIN, _CORE):
            cut_tile(work, label_plane, labels, zero, top, left)
            found = _find_rivals(work, rivals)
            if found == 1:
                continue
            cut_tile(work, own, grey, t, top, left)
            for way in range(2):
                cut_tile(work, SOUTH if way else EAST, steps, way, top, left)
            find_edges(work, noise, w.stiffness, w.lasting / (1 + w.lasting), w.lin)
            for r in range(found):
                label = float(rivals[r])
                for way in range(2):
                    vy, vx = _local_velocity(flow[way], labels, label, top, left)
                    step = 2 * way - 1 if 0 <= t + 2 * way - 1 < len(grey) else 1 - 2 * way
                    mismatch(work, _AHEAD if way else _BEHIND, grey, t + step, top + step * vy, left + step * vx)
                    if way == 0:
                        cut_tile(work, spare, labels, zero + 1, top - round(vy), left - round(vx))
                _claim_by_place_and_motion(work, label, noise, w)
                for c in range(len(bins)):
                    cut_tile(work, spare, bins, c, top, left)
                    _claim_by_colour(work, w.chroma if c else w.brightness, w.rare)
                spread(work, claim, w.rounds)
                for i in range(0, AREA, LANES):
                    best = load(work, _BEST + i) if r else load(work, _CLAIM + i) - 1
                    wins = above(load(work, _CLAIM + i), best)
                    store(work, _BEST + i, greater(best, load(work, _CLAIM + i)))
                    store(work, _WINNER + i, wins * label + (1 - wins) * load(work, _WINNER + i))
            for row in range(_MARGIN, min(SIDE - _MARGIN, height - top)):
                columns = min(_CORE, width - left - _MARGIN)
                copy_run(out, (top + row) * width + left + _MARGIN, work, _WINNER + row * SIDE + _MARGIN, columns)


def doubled(planes: np.ndarray) -> np.ndarray:
    """Each pixel as 2 × 2."""
    out = np.empty((*planes.shape[:-2], 2 * planes.shape[-2], 2 * planes.shape[-1]), planes.dtype)
    out[..., 0::2, 0::2] = out[..., 0::2, 1::2] = planes
    out[..., 1::2, :] = out[..., 0::2, :]
    return out


def _lasting_steps(frames: np.ndarray) -> np.ndarray:
    """(2, y, x): the mean squared step to the next column and row. It shows a still edge between two busy textures."""
    steps = np.zeros((2, *frames.shape[1:]), np.float32)
    for frame in frames:
        steps[0, :, :-1] += np.square(frame[:, 1:] - frame[:, :-1])
        steps[1, :-1] += np.square(frame[1:] - frame[:-1])
    return steps / len(frames)


class Refiner:
    """Refines the frames of a window in order: far at half size, then finely."""

    def __init__(self, halved: np.ndarray, whole: np.ndarray, noise: float) -> None:
        """The blurred frames at two sizes, and the standard deviation of their noise."""
        self._frames, self._noise = (halved, whole), noise
        self._work, self._rivals = aligned_zeros(END), np.zeros(_RIVALS + 1, np.float32)
        self._steps = [_lasting_steps(frames) for frames in self._frames]
        self._last: dict[int, np.ndarray] = {}

    def refine(self, t: int, regions: np.ndarray, chroma: np.ndarray, flow: np.ndarray) -> np.ndarray:
        """The region of each pixel of frame `t`, from the (y, x) `regions` of its cells.

        `chroma` is (c, y, x) at half size, and `flow` (2, y, x, 3): each cell's velocity and weight, in and out.
        """
        labels, tints = regions.astype(np.float32), np.floor(chroma * P["r_cg"] + _BINS / 2).clip(0, _BINS - 1)
        for level, grey in enumerate(self._frames):
            w = Weights(
                *(
                    int(round(P[f"{k}{level}"])) if k == "rounds" else float(P.get(f"{k}{level}") or P["r_" + k])
                    for k in Weights._fields
                )
            )
            labels, tints = doubled(labels), doubled(tints) if level else tints
            bins = np.concatenate([np.floor(grey[t, None] * P["r_lg"] + _BINS / 2).clip(0, _BINS - 1), tints])
            for _ in range(int(P[f"sweeps{level}"])):
                both = np.array([labels, self._last.get(level, labels)])
                _settle(grey, self._steps[level], t, bins, both, flow, self._noise, w, self._work, self._rivals, labels)
            self._last[level] = labels
        return labels.astype(np.int32)
