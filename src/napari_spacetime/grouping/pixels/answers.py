"""The network's answers for successive frames. Where a fixed view is as it was, so is the answer."""

import math
from functools import lru_cache

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.planes import dilate, quantile, squared_gradient
from napari_spacetime.core.pyramid import pool
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.pixels.inputs import COARSE, ENERGY_GAIN, network_inputs
from napari_spacetime.grouping.pixels.network import AREA, OUTPUTS, SINGLE, run_network
from napari_spacetime.grouping.pixels.views import Tiles, View, Viewer
from napari_spacetime.grouping.plan import SQUARE
from napari_spacetime.settings.energy import CHANNELS

SURE = np.float32(8)
"""Log odds that leave no doubt. Until the network is asked, all is so surely dead."""
_CHANGED, _SHIMMER = 12.0, 0.15
"""A square has changed if its mean squared difference is so many times the noise's variance, and more than a shift of
so many half-size pixels would make: a codec, or a slight tremor, makes still edges shimmer."""
_SLIGHT, _FAINTER = 0.2, 0.2
"""Nor does a change count under this share of that which the fainter living pixels make, at this quantile."""
_TILES = ((64, 40), (112, 80))
"""The sides of the tiles that the network sees, and of their middles, where its answer is taken. The small ones serve
while all that changed fits in them."""
_WORTH_TILING = 0.6
"""The share of a frame from which it is quicker to see all of it."""
FIELD_FRAMES = 4
"""A field never stops changing, but its outline hardly does. While there is nothing else, so many frames share one."""
_LASTING = 0.97
"""The share of the fields that must still be there after those frames."""


def _middles(changed: np.ndarray, alive: np.ndarray) -> tuple[int, int, np.ndarray]:
    """The sides of tiles and of their middles, and the (n, 2) corners of middles that cover the `changed` squares.

    They also cover all of anything `alive` that changed in part, or its fainter parts would be left behind.
    """
    parts = ndi.label(changed | alive, np.ones((3, 3)))[0]
    found = ndi.find_objects(parts)
    boxes = [found[part - 1] for part in np.unique(parts[changed]).tolist()]
    spans = np.array([[(part.start - 1, part.stop + 1) for part in box] for box in boxes])
    side, middle = _TILES[int(SQUARE * np.ptp(spans, axis=2).max() > 2 * _TILES[0][1])]
    lengths = -(-np.ptp(spans, axis=2) // (step := middle // SQUARE)) * step
    firsts, left, corners = (spans.sum(2) - lengths) // 2, changed | alive, []
    for box, (top, start), (height, width) in zip(boxes, firsts.tolist(), lengths.tolist(), strict=True):
        if left[box].any():
            left[max(top, 0) : top + height, max(start, 0) : start + width] = False
            corners.append(np.mgrid[top : top + height : step, start : start + width : step].reshape(2, -1).T)
    return side, middle, SQUARE * np.concatenate(corners)


class Answers:
    """Holds the `outputs` and the `energies` of the frame that it was last moved to."""

    outputs: np.ndarray
    """(OUTPUTS, y, x) at half size."""
    energies: np.ndarray
    """(6, y, x) on squares: those among the network's inputs."""
    _field_frames = FIELD_FRAMES

    def __init__(self, footage: Footage, viewer: Viewer | None = None) -> None:
        self.footage, self.viewer = footage, viewer or Viewer(footage)
        rows, columns = footage.plan.squares
        self.outputs = np.full((OUTPUTS, 2 * rows, 2 * columns), -SURE)
        self.energies = np.zeros((len(CHANNELS), rows, columns), np.float32)
        self._seen = np.zeros_like(self.outputs[0])
        self._least_change: np.ndarray | None = None
        self._whole = lru_cache(1)(lambda t: self._ask(self.viewer.view(t), 1))

    def _alive(self) -> np.ndarray:
        return np.maximum(self.outputs[SINGLE.start], self.outputs[AREA.start]) > 0

    def _noticed(self) -> np.ndarray | None:
        """The mean squared difference from which each square has changed. None under a moving camera, where all do."""
        if not (variation := self.footage.variation):
            return None
        alive = self._alive()
        faint = quantile(np.maximum(variation.rise[alive], variation.fall[alive]), _FAINTER)
        least = _CHANGED * np.square(self.footage.noise(variation.mean)) + np.float32((_SLIGHT * faint) ** 2)
        return pool(least + _SHIMMER**2 * squared_gradient(variation.mean), 2)

    def _ask(self, view: View, tiles: int) -> tuple[np.ndarray, np.ndarray]:
        """The outputs and the energies, tile by tile, of a view of so many tiles."""
        given = (
            planes.reshape(len(planes), tiles, -1, planes.shape[2]) for planes in network_inputs(self.footage, view)
        )
        fine, coarse = (planes.swapaxes(0, 1) for planes in given)
        outputs = np.ascontiguousarray(run_network(fine, coarse)[0])
        return outputs, coarse[:, COARSE["energies"]] / np.float32(ENERGY_GAIN)

    def _only_fields(self, t: int, changed: np.ndarray) -> bool:
        """Whether large fields are all that has `changed`, and the next frame to be seen has the same, and no thing."""
        if not t % self._field_frames or changed.mean() < _WORTH_TILING / 4 or self.outputs[SINGLE].max() > 0:
            return False
        ahead = min(t - t % self._field_frames + self._field_frames, self.footage.plan.shape[0] - 1)
        fields = self._alive()[::2, ::2]
        if t == ahead or (changed & ~dilate(fields)).any():
            return False
        (later,), _ = self._whole(ahead)
        return later[SINGLE].max() <= 0 and np.mean(later[AREA.start, ::2, ::2][fields] > 0) > _LASTING

    def move_to(self, t: int) -> bool:
        """Bring the answers up to frame `t`, and say whether any was renewed."""
        changed = None
        if self._least_change is not None:
            changed = pool(np.square(self.viewer.half(t) - self._seen), 2) > self._least_change
            if not changed.any() or self._only_fields(t, changed):
                return False
        self.renew(t, changed)
        return True

    def renew(self, t: int, changed: np.ndarray | None = None) -> None:
        """Ask the network about frame `t`: about all of it, or at least the `changed` squares."""
        frame = self.footage.plan.frame
        if changed is not None and changed.mean() < _WORTH_TILING / 4:
            side, middle, corners = _middles(changed, pool(self._alive().astype(np.float32), 2) > 0)
            if side <= min(frame) and len(corners) * side**2 < _WORTH_TILING * math.prod(frame):
                self._renew_tiles(t, side, middle, corners)
                return
        (self.outputs,), (self.energies,) = self._whole(t)
        self._seen, self._least_change = self.viewer.half(t).copy(), self._noticed()

    def _renew_tiles(self, t: int, side: int, middle: int, corners: np.ndarray) -> None:
        """Take new answers in the squares of `middle` pixels at these `corners`, from tiles of `side` around them."""
        frame = np.array(self.footage.plan.frame)
        tiles = (corners - (side - middle) // 2).clip(0, frame - side)
        outputs, energies = self._ask(self.viewer.view(t, Tiles(tiles, side)), len(tiles))
        starts, stops = corners.clip(0, frame), (corners + middle).clip(0, frame)
        for n, tile in enumerate(tiles):
            for kept, new, pixel in ((self.outputs, outputs[n], 2), (self.energies, energies[n], SQUARE)):
                (top, left), (bottom, right), (y, x) = (at // pixel for at in (starts[n], stops[n], tile))
                kept[:, top:bottom, left:right] = new[:, top - y : bottom - y, left - x : right - x]
            box = np.s_[starts[n, 0] // 2 : stops[n, 0] // 2, starts[n, 1] // 2 : stops[n, 1] // 2]
            self._seen[box] = self.viewer.half(t)[box]
