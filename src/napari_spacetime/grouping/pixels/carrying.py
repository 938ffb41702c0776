"""The network's answers under a moving camera, where every pixel changes: it sees key frames, and the flow carries
its answers to the frames between."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import float32
from scipy import ndimage as ndi

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lanes import LANES, load, store
from napari_spacetime.core.planes import dilate
from napari_spacetime.core.pyramid import pyramid
from napari_spacetime.grouping.pixels.answers import Answers
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.pixels.network import CLEARANCE, OUTPUTS, SINGLE
from napari_spacetime.signals.motion.patches import STRIDE, flow_levels, patch_flow

KEY_FRAMES = 12
"""The most frames from one key frame to the next."""
_KEPT_KEYS = KEY_FRAMES.bit_length() + 3
"""Those that wait while the frames between are halved, and the two in use."""
_MISFIT = 0.05
"""The residual, as a share of the squared gradient, below which the flow counts as fitting."""
_AGREED = 0.68
"""The IoU with which the things of one key frame must carry to the next. Else the frame between is a key frame too."""
_SURE_THING, _GHOST = 3.0, 4.0
"""The log odds from which a thing counts; and the residual, in squared gradients, from which it is no longer there."""
_CLOSE = 3
"""Half-size pixels."""


@kernel
def _carry(keys: tuple, flows: np.ndarray, weights: np.ndarray, row: np.ndarray, out: np.ndarray) -> None:
    """Fill the outputs `out` with the weighted sum of two (y, x, LANES) `keys`, each read where its flow leads.

    `flows` (n, y, x, 4) and `weights` (n, y, x) are given for patches. The second key may have none.
    """
    height, width = out.shape[1:]
    for y in range(height):
        for x in range(width):
            i, j, mixed = y // STRIDE, x // STRIDE, load(row, 0) * 0
            for n in range(len(flows)):
                v = min(max(y + flows[n, i, j, 0], 0), height - 1.001)
                u = min(max(x + flows[n, i, j, 1], 0), width - 1.001)
                at, down, right = (int(v) * width + int(u)) * LANES, float32(v - int(v)), float32(u - int(u))
                key = keys[n]
                upper, lower = load(key, at), load(key, at + width * LANES)
                upper = upper + right * (load(key, at + LANES) - upper)
                lower = lower + right * (load(key, at + (width + 1) * LANES) - lower)
                mixed = mixed + weights[n, i, j] * (upper + down * (lower - upper))
            store(row, x * LANES, mixed)
        for k in range(len(out)):
            for x in range(width):
                out[k, y, x] = row[x, k]


class _Key(NamedTuple):
    """What the network said of a key frame."""

    outputs: np.ndarray
    energies: np.ndarray
    lanes: np.ndarray
    """The outputs as (y, x, LANES)."""


def _cores(outputs: np.ndarray) -> np.ndarray:
    """The things without their rims, which in a crowd tells them apart."""
    return (outputs[SINGLE.start] > 0) & (outputs[CLEARANCE.start] > 0)


def _sure_things(odds: np.ndarray) -> int:
    """How many there are. Pieces that lie close together count as one."""
    return len(np.unique(ndi.label(dilate(odds > 0, _CLOSE))[0][odds > _SURE_THING]))


class CarriedAnswers(Answers):
    """Each frame's answer depends only on the two key frames around it."""

    def __init__(self, footage: Footage) -> None:
        super().__init__(footage)
        self._key, self._carries = lru_cache(_KEPT_KEYS)(self._see), lru_cache(KEY_FRAMES)(self._agree)
        self._ways = lru_cache(1)(self._flows)
        self._things = lru_cache(2)(lambda t: _sure_things(self._key(t).outputs[SINGLE.start]))

    def _see(self, t: int) -> _Key:
        self.renew(t)
        lanes = np.zeros((*self.outputs.shape[1:], LANES), np.float32)
        lanes[..., :OUTPUTS] = self.outputs.transpose(1, 2, 0)
        return _Key(self.outputs, self.energies, lanes)

    def _flows(self, frames: range, *keys: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of the `frames` and each of the `keys`: the flow to it, and its weight in each patch.

        The nearer key, and the one that fits better, counts more.
        """
        pictures, noise = np.array([self.viewer.half(t) for t in (*keys, *frames)]), self.footage.plan.noise / 3
        sources, targets = np.indices((len(frames), len(keys))).reshape(2, -1)
        smooth = pyramid(pictures, flow_levels(pictures.shape))[1]
        flows = patch_flow(smooth, sources + len(keys), targets, noise / 2)[0]
        flows = flows.reshape(len(frames), len(keys), *flows.shape[1:])
        distances = np.abs(np.subtract.outer(frames, keys), dtype=np.float32)[..., None, None]
        weights = 1 / (distances * (flows[..., 2] + _MISFIT * flows[..., 3] + np.float32(noise)))
        return flows, weights / weights.sum(1, keepdims=True)

    def _carried(self, t: int, frames: range, *keys: int) -> np.ndarray:
        """The outputs of frame `t`, which is one of some `frames` that all take theirs from these `keys`."""
        (flows, weights), first, last = self._ways(frames, *keys), self._key(keys[0]), self._key(keys[-1])
        outputs, row = np.empty_like(first.outputs), np.zeros_like(first.lanes[0])
        _carry((first.lanes, last.lanes), flows[t - frames.start], weights[t - frames.start], row, outputs)
        return outputs

    def _agree(self, before: int, after: int) -> bool:
        carried = _cores(self._carried(after, range(after, after + 1), before))
        seen = _cores(self._key(after).outputs)
        return bool(np.count_nonzero(carried & seen) >= _AGREED * np.count_nonzero(carried | seen))

    def _between(self, t: int, before: int, after: int) -> np.ndarray:
        """The carried outputs; or the network's own, if a thing of both key frames has darted away from its path."""
        frames, noise = range(before + 1, after), self.footage.plan.noise
        outputs = self._carried(t, frames, before, after)
        flows = self._ways(frames, before, after)[0][t - frames.start]
        fits = (flows[..., 2] < _GHOST * (flows[..., 3] + noise)).any(0).repeat(STRIDE, 0).repeat(STRIDE, 1)
        present = (outputs[SINGLE.start] > 0) & fits[: outputs.shape[1], : outputs.shape[2]]
        wanted = min(self._things(before), self._things(after))
        kept = ndi.label(present)[1] if wanted > 1 else present.any()
        return outputs if kept >= wanted else self._see(t).outputs

    def move_to(self, t: int) -> bool:
        """Bring the answers up to frame `t`. They are always renewed."""
        before = t - t % KEY_FRAMES
        after = min(before + KEY_FRAMES, self.footage.plan.shape[0] - 1)
        while before < t < after and not self._carries(before, after):
            middle = (before + after) // 2
            before, after = (before, middle) if t < middle else (middle, after)
        nearest = self._key(before if t - before <= after - t else after)
        self.outputs = self._between(t, before, after) if before < t < after else nearest.outputs
        self.energies = nearest.energies
        return True
