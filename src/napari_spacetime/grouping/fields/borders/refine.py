"""Moving the borders of regions from the lattice to the pixel.

Each region in a tile makes a claim on its pixels. Claims spread between like pixels, and the strongest wins. All of it
is local to the tile, so a region's motion and colour may vary.
"""

import numpy as np

from napari_spacetime.core.jit import copy_run, kernel, subroutine
from napari_spacetime.core.lanes import LANES, above, aligned_zeros, equal, greater, load, store, total
from napari_spacetime.grouping.fields.borders.claims import (
    AHEAD,
    BEHIND,
    BEST,
    BINS,
    CLAIM,
    LABEL,
    SPARE,
    WINNER,
    Weights,
    claim_by_colour,
    claim_by_place_and_motion,
)
from napari_spacetime.grouping.fields.borders.tiles import (
    AREA,
    EAST,
    END,
    OWN,
    SIDE,
    SOUTH,
    cut_tile,
    find_edges,
    mismatch,
    spread,
)
from napari_spacetime.grouping.fitted import CONSTANTS
from napari_spacetime.signals.motion.patches import STRIDE

_MARGIN = 4
_CORE = SIDE - 2 * _MARGIN
_RIVALS = 8
_PLACES = (OWN, LABEL, SPARE, 0)
"""As a tuple, because numba would compile `cut_tile` again for each single constant that it is passed."""
_LEVELS = (("borders_half", 3, 6), ("borders_full", 2, 3))
"""For each size: its fitted weights, the sweeps over the frame, and the rounds of spreading between like pixels."""
_ROUGH_LEVELS = (("borders_half", 1, 6), ("borders_full", 0, 0))
"""The same for a backdrop, whose borders nobody measures."""


@subroutine
def _find_rivals(work: np.ndarray, rivals: np.ndarray) -> int:
    """List the first few labels of the tile, and return their number."""
    found = 0
    for at in range(0, AREA, LANES):
        known = 0.0
        for r in range(found):
            known += total(equal(load(work, LABEL + at), rivals[r]))
        for i in range(at, at + LANES if known < LANES else at):
            rivals[found], r = work[LABEL + i], 0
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


@kernel
def _settle(
    grey: np.ndarray, steps: np.ndarray, t: int, bins: np.ndarray, labels: np.ndarray, flow: np.ndarray, noise: float,
    w: Weights, rounds: int, work: np.ndarray, rivals: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Update `out`, a copy of `labels[0]`, for frame `t` of `grey`. `labels[1]` is the last frame's result."""
    height, width = out.shape
    own, held, spare, now = _PLACES
    for top in range(-_MARGIN, height - _MARGIN, _CORE):
        for left in range(-_MARGIN, width - _MARGIN, _CORE):
            cut_tile(work, held, labels, now, top, left)
            found = _find_rivals(work, rivals)
            if found == 1:
                continue
            cut_tile(work, own, grey, t, top, left)
            for way in range(2):
                cut_tile(work, SOUTH if way else EAST, steps, way, top, left)
            find_edges(work, noise, w.lasting)
            for r in range(found):
                label = float(rivals[r])
                for way in range(2):
                    vy, vx = _local_velocity(flow[way], labels, label, top, left)
                    step = 2 * way - 1 if 0 <= t + 2 * way - 1 < len(grey) else 1 - 2 * way
                    mismatch(work, AHEAD if way else BEHIND, grey, t + step, top + step * vy, left + step * vx)
                    if way == 0:
                        cut_tile(work, spare, labels, now + 1, top - round(vy), left - round(vx))
                claim_by_place_and_motion(work, label, noise, w)
                for c in range(len(bins)):
                    cut_tile(work, spare, bins, c, top, left)
                    claim_by_colour(work, w.tint if c else w.brightness)
                spread(work, CLAIM, rounds)
                for i in range(0, AREA, LANES):
                    best = load(work, BEST + i) if r else load(work, CLAIM + i) - 1
                    wins = above(load(work, CLAIM + i), best)
                    store(work, BEST + i, greater(best, load(work, CLAIM + i)))
                    store(work, WINNER + i, wins * label + (1 - wins) * load(work, WINNER + i))
            for row in range(_MARGIN, min(SIDE - _MARGIN, height - top)):
                columns = min(_CORE, width - left - _MARGIN)
                copy_run(out, (top + row) * width + left + _MARGIN, work, WINNER + row * SIDE + _MARGIN, columns)


def _binned(values: np.ndarray) -> np.ndarray:
    return np.floor(values + BINS / 2).clip(0, BINS - 1)


def _doubled(planes: np.ndarray) -> np.ndarray:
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

    def __init__(self, halved: np.ndarray, whole: np.ndarray, noise: float, rough: bool) -> None:
        """The blurred frames at two sizes, and the standard deviation of their noise."""
        self._frames, self._noise, self._levels = (halved, whole), noise, _ROUGH_LEVELS if rough else _LEVELS
        self._work, self._rivals = aligned_zeros(END), np.zeros(_RIVALS + 1, np.float32)
        self._steps = [_lasting_steps(frames[1::2]) for frames in self._frames]
        self._last: dict[int, np.ndarray] = {}

    def refine(
        self, t: int, regions: np.ndarray, chroma: np.ndarray, grain: np.ndarray, flow: np.ndarray
    ) -> np.ndarray:
        """The region of each pixel of frame `t`, from the (y, x) `regions` of its cells.

        `chroma` is (c, y, x) and `grain` (y, x), the power of the finest detail, both at half size.
        `flow` is (2, y, x, 3): each cell's velocity and weight, into the frame and out of it.
        """
        grain = 1.3 * np.log2(grain / (2 * self._noise**2) + 1) - 13.5
        labels, tints = regions.astype(np.float32), _binned(np.concatenate([9 * chroma, grain[None]]))
        for level, (grey, steps, (name, sweeps, rounds)) in enumerate(
            zip(self._frames, self._steps, self._levels, strict=True)
        ):
            labels = _doubled(labels)
            if not sweeps:
                continue
            tints = _doubled(tints) if level else tints
            bins = np.concatenate([_binned(4 * grey[t, None]), tints])
            weights = Weights(**CONSTANTS[name])
            for _ in range(sweeps):
                both = np.array([labels, self._last.get(level, labels)])
                _settle(
                    grey, steps, t, bins, both, flow, self._noise, weights, rounds, self._work, self._rivals, labels
                )
            self._last[level] = labels
        return labels.astype(np.int32)
