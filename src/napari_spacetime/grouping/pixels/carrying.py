"""The network's answers under a moving camera, where every pixel changes: it sees key frames, and the flow carries
its answers to the frames between."""

from functools import lru_cache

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
def _add_carried(key: np.ndarray, flow: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add to `out` the `key`, read where the `flow` leads and weighted. Both are (y, x, LANES) at half size.

    `flow` (y, x, 4) and `weights` (y, x) are given for its patches.
    """
    height, width = out.shape[:2]
    for y in range(height):
        for x in range(width):
            i, j, to = y // STRIDE, x // STRIDE, (y * width + x) * LANES
            v = min(max(y + flow[i, j, 0], 0), height - 1.001)
            u = min(max(x + flow[i, j, 1], 0), width - 1.001)
            at, down, right = (int(v) * width + int(u)) * LANES, float32(v - int(v)), float32(u - int(u))
            upper, lower = load(key, at), load(key, at + width * LANES)
            upper = upper + right * (load(key, at + LANES) - upper)
            lower = lower + right * (load(key, at + (width + 1) * LANES) - lower)
            store(out, to, load(out, to) + weights[i, j] * (upper + down * (lower - upper)))


def _cores(lanes: np.ndarray) -> np.ndarray:
    """The things without their rims, which in a crowd tells them apart."""
    return (lanes[..., SINGLE.start] > 0) & (lanes[..., CLEARANCE.start] > 0)


def _sure_things(lanes: np.ndarray) -> int:
    """How many there are. Pieces that lie close together count as one."""
    odds = lanes[..., SINGLE.start]
    return len(np.unique(ndi.label(dilate(odds > 0, _CLOSE))[0][odds > _SURE_THING]))


class CarriedAnswers(Answers):
    """Each frame's answer depends only on the two key frames around it."""

    def __init__(self, footage: Footage) -> None:
        super().__init__(footage)
        self._key, self._carries = lru_cache(_KEPT_KEYS)(self._see), lru_cache(KEY_FRAMES)(self._agree)
        self._ways, self._things = lru_cache(1)(self._flows), lru_cache(2)(lambda t: _sure_things(self._key(t)[0]))

    def _see(self, t: int) -> tuple[np.ndarray, np.ndarray]:
        """The outputs of a key frame as (y, x, LANES), and its energies."""
        self.renew(t)
        lanes = np.zeros((*self.outputs.shape[1:], LANES), np.float32)
        lanes[..., :OUTPUTS] = np.moveaxis(self.outputs, 0, -1)
        return lanes, self.energies

    def _flows(self, frames: range, *keys: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of the `frames` and each of the `keys`: the flow to it, and its weight in each patch.

        The nearer key, and the one that fits better, counts more.
        """
        pictures, noise = np.array([self.viewer.half(t) for t in (*keys, *frames)]), self.footage.plan.noise / 3
        sources, targets = np.indices((len(frames), len(keys))).reshape(2, -1)
        flows = patch_flow(pyramid(pictures, flow_levels(pictures.shape))[1], sources + len(keys), targets, noise / 2)[
            0
        ]
        flows = flows.reshape(len(frames), len(keys), *flows.shape[1:])
        distances = np.abs(np.subtract.outer(frames, keys), dtype=np.float32)[..., None, None]
        weights = 1 / (distances * (flows[..., 2] + _MISFIT * flows[..., 3] + np.float32(noise)))
        return flows, weights / weights.sum(1, keepdims=True)

    def _carried(self, t: int, frames: range, *keys: int) -> np.ndarray:
        """The outputs of frame `t`, which is one of some `frames` that all take theirs from these `keys`."""
        (flows, weights), lanes = self._ways(frames, *keys), np.zeros_like(self._key(keys[0])[0])
        for key, flow, weight in zip(keys, flows[t - frames.start], weights[t - frames.start], strict=True):
            _add_carried(self._key(key)[0], flow, weight, lanes)
        return lanes

    def _agree(self, before: int, after: int) -> bool:
        carried, seen = _cores(self._carried(after, range(after, after + 1), before)), _cores(self._key(after)[0])
        return bool(np.count_nonzero(carried & seen) >= _AGREED * np.count_nonzero(carried | seen))

    def _between(self, t: int, before: int, after: int) -> np.ndarray:
        """The carried outputs; or the network's own, if a thing of both key frames has darted away from its path."""
        frames, noise = range(before + 1, after), self.footage.plan.noise
        lanes = self._carried(t, frames, before, after)
        flows = self._ways(frames, before, after)[0][t - frames.start]
        fits = (flows[..., 2] < _GHOST * (flows[..., 3] + noise)).any(0).repeat(STRIDE, 0).repeat(STRIDE, 1)
        present = (lanes[..., SINGLE.start] > 0) & fits[: len(lanes), : lanes.shape[1]]
        wanted = min(self._things(before), self._things(after))
        kept = ndi.label(present)[1] if wanted > 1 else present.any()
        return lanes if kept >= wanted else self._see(t)[0]

    def move_to(self, t: int) -> bool:
        """Bring the answers up to frame `t`. They are always renewed."""
        before = t - t % KEY_FRAMES
        after = min(before + KEY_FRAMES, self.footage.plan.shape[0] - 1)
        while before < t < after and not self._carries(before, after):
            middle = (before + after) // 2
            before, after = (before, middle) if t < middle else (middle, after)
        lanes, energies = self._key(before if t - before <= after - t else after)
        lanes = self._between(t, before, after) if before < t < after else lanes
        self.outputs, self.energies = np.ascontiguousarray(np.moveaxis(lanes[..., :OUTPUTS], -1, 0)), energies
        return True
