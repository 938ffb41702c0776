"""Answers from a threshold on the difference from an empty arena. The network only parts things that may touch."""

import math
from dataclasses import dataclass

import numpy as np

from napari_spacetime.grouping.pixels.answers import SURE, Answers
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.pixels.inputs import energy_shares
from napari_spacetime.grouping.pixels.network import CLEARANCE, SINGLE
from napari_spacetime.grouping.pixels.views import Tiles, Viewer
from napari_spacetime.grouping.plan import SQUARE
from napari_spacetime.grouping.things.parting import part

_DISTURBED = 0.04
"""The network takes over while this share of the frame differs by half the threshold: a hand, a flow, another light."""
_BLOCK = 16
"""Pixels. Energies are taken for the blocks that hold a thing, from tiles twice as wide."""
SMALLEST_FRAME = 2 * _BLOCK


@dataclass(frozen=True, eq=False)
class Silhouettes:
    """What the things of a clip look like against its empty arena."""

    empty: np.ndarray
    """(y, x), as it lies in the middle frame."""
    threshold: float
    """It is negative for dark things."""
    widest: float = math.inf
    """The greatest area that is surely one thing."""

    def find(self, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat pixels of things in a frame's `difference`, and the contrast of each in times the threshold."""
        pixels = np.flatnonzero(change > self.threshold if self.threshold > 0 else change < self.threshold)
        return pixels, change[np.divmod(pixels, change.shape[1])] / np.float32(self.threshold)

    def __call__(self, footage: Footage) -> Answers:
        """The answers for one block of frames."""
        return _SilhouetteAnswers(footage, self)


def difference(viewer: Viewer, empty: np.ndarray, t: int) -> np.ndarray:
    """Frame `t` less the `empty` arena."""
    frames, height, width = viewer.footage.plan.shape
    return (viewer.grey(t) - viewer.moved(empty, frames // 2, t))[:height, :width]


def joined(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The connected part, from 0, of each of the flat `pixels`."""
    return part(pixels, np.ones(len(pixels)), shape)


class _SilhouetteAnswers(Answers):
    def __init__(self, footage: Footage, look: Silhouettes) -> None:
        super().__init__(footage)
        self._look, self._network = look, Answers(footage, self.viewer)
        self._own = self.outputs, self.energies
        self._drawn: tuple[np.ndarray, ...] = (np.zeros(0, int),) * 3

    def move_to(self, t: int) -> bool:
        plan, change = self.footage.plan, difference(self.viewer, self._look.empty, t)
        pixels, contrast = self._look.find(change)
        if np.mean(np.abs(change[::SQUARE, ::SQUARE]) > abs(self._look.threshold) / 2) > _DISTURBED:
            self._network.move_to(t)
            self.outputs, self.energies = self._network.outputs, self._network.energies
            return True
        (self.outputs, self.energies), (rows, columns) = self._own, np.divmod(pixels, plan.shape[2])
        self.outputs[SINGLE][self._drawn] = -SURE
        self._drawn = places = 2 * (rows % 2) + columns % 2, rows // 2, columns // 2
        self.outputs[SINGLE][places], self.outputs[CLEARANCE][places] = SURE * (contrast - 1), SURE
        if len(pixels):
            self._take_energies(t, rows, columns)
        parts = joined(pixels, plan.shape[1:])
        if (wide := (np.bincount(parts) > self._look.widest)[parts]).any():
            squares = np.zeros(plan.squares, bool)
            squares[rows[wide] // SQUARE, columns[wide] // SQUARE] = True
            self._network.renew(t, squares)
            corner, y, x = (along[wide] for along in places)
            self.outputs[CLEARANCE][corner, y, x] = self._network.outputs[CLEARANCE][corner, y, x]
        return True

    def _take_energies(self, t: int, rows: np.ndarray, columns: np.ndarray) -> None:
        """Those of the squares that hold these pixels."""
        frame, side = np.array(self.footage.plan.frame), 2 * _BLOCK
        blocks, tile = np.unique(rows // _BLOCK * frame[1] + columns // _BLOCK, return_inverse=True)
        corners = (_BLOCK * np.transpose(np.divmod(blocks, frame[1])) - _BLOCK // 2).clip(0, frame - side)
        run = np.array([self.viewer.moved(self.viewer.half(k), k, t, Tiles(corners, side)) for k in self.viewer.run(t)])
        shares = energy_shares(run, self.footage.noise(run[0]))
        y, x = rows - corners[tile, 0] + side * tile, columns - corners[tile, 1]
        self.energies[:, rows // SQUARE, columns // SQUARE] = shares[:, y // SQUARE, x // SQUARE]
