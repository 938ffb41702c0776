"""The quick classifier's work on one block: from the energies of cells of 4 × 4 pixels, to a class for each pixel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.planes import blur
from napari_spacetime.core.pyramid import pool, pyramid
from napari_spacetime.signals.energy.raw import noise_gain, raw_energy
from napari_spacetime.signals.levels import Levels

CELL = 4
_SCALES = 3
BEHAVIOUR = 2 * _SCALES * 6
"""The first features: the six normalised energies at each scale, pooled narrowly and widely."""
COUNT = BEHAVIOUR + 2 * _SCALES + 6
"""The rest are appearance: contrast at each scale and colour, likewise."""
_ROWS = 2**11
"""Cells classified at once: few enough to stay in the cache."""
_SHARPER = 2
"""A head is fitted on noisy features, which leaves it less sure than it should be of clean ones."""
REACH = 1
"""Frames on either side whose predictions steady a frame's."""


def cell_features(frames: Volume, start: int, stop: int, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    """Of `frames[start:stop]`: features as (COUNT, t, y / 4, x / 4), and standardised colours as (c, t, y, x).

    `frames` includes the halo in time, and is padded to whole cells. The largest steps go by frame, to save memory.
    Saved models hold these numbers, so they cannot change.
    """
    pixels = read_frames(frames)
    pads = [(0, 0), *((0, max(-n % CELL, 2 * CELL - n)) for n in pixels.shape[1:3]), (0, 0)]
    if any(after for _, after in pads):
        pixels = np.pad(pixels, pads[: pixels.ndim], mode="edge")
    grey = np.concatenate([levels.standardise(frame[None]) for frame in pixels])
    shares, contrasts = [], []
    for scale, pictures in enumerate(pyramid(grey, _SCALES)[0]):
        pooled = [pool(raw_energy(pictures, t, t + 1), CELL >> scale) for t in range(start, stop)]
        narrow = blur(np.concatenate(pooled, axis=1))
        floor = noise_gain() * max((levels.noise / levels.contrast / 2**scale) ** 2, 1e-8)
        for energy in (narrow, blur(narrow, 6)):
            total = energy.sum(0, keepdims=True) + np.float32(floor)
            shares.append(energy / total)
            contrasts.append(np.log(total))
    colours = grey[None, start:stop]
    if pixels.ndim == 4:
        tints = [levels.standardise(pixels[start:stop, :, :, c]) - colours[0] for c in (0, 2)]
        colours = np.stack([colours[0], *tints])
    cells = np.zeros((3, *shares[0].shape[1:]), np.float32)
    cells[: len(colours)] = pool(colours, CELL)
    return np.concatenate([*shares, *contrasts, cells, blur(cells)]), colours


@dataclass(frozen=True)
class Classifier:
    """A fitted `Head`, and whether it was fitted on appearance as well as behaviour."""

    head: Callable[[np.ndarray], np.ndarray]
    appearance: bool

    def label(self, frames: Volume, start: int, stop: int, levels: Levels) -> np.ndarray:
        """The index of the class of each pixel of `frames[start:stop]`; `frames` includes their halo."""
        first, last = max(start - REACH, 0), min(stop + REACH, frames.shape[0])
        features, colours = cell_features(frames, first, last, levels)
        table = features.reshape(COUNT, -1)[: COUNT if self.appearance else BEHAVIOUR].T
        parts = [softmax(_SHARPER * self.head(table[at : at + _ROWS]), 1) for at in range(0, len(table), _ROWS)]
        scores = np.concatenate(parts, dtype=np.float32).T.reshape(-1, *features.shape[1:])
        out = np.empty((stop - start, *colours.shape[2:]), np.uint8)
        for t in range(start - first, stop - first):
            steady = blur(scores[:, max(t - REACH, 0) : t + REACH + 1].sum(1) + scores[:, t])
            picture = blur(colours[:, t]) * np.float32(self.appearance)
            _spread(steady, steady.argmax(0), pool(picture, CELL), picture, out[t - start + first])
        return out[:, : frames.shape[1], : frames.shape[2]]


@kernel
def _spread(scores: np.ndarray, best: np.ndarray, cells: np.ndarray, picture: np.ndarray, out: np.ndarray) -> None:
    """Joint bilateral upsampling: near a border, a pixel sides with the nearby cells of its own colour."""
    classes, height, width = scores.shape
    votes = np.empty(classes, np.float32)
    for row in range(height):
        for column in range(width):
            top, bottom, left, right = max(row - 2, 0), min(row + 3, height), max(column - 2, 0), min(column + 3, width)
            agreed = True
            for i in range(max(row - 1, 0), min(row + 2, height)):
                for j in range(max(column - 1, 0), min(column + 2, width)):
                    agreed &= best[i, j] == best[row, column]
            for y in range(row * CELL, (row + 1) * CELL):
                for x in range(column * CELL, (column + 1) * CELL):
                    out[y, x] = best[row, column]
                    if agreed:
                        continue
                    for k in range(classes):
                        votes[k] = 0
                    for i in range(top, bottom):
                        for j in range(left, right):
                            apart = (((y + 0.5) / CELL - i - 0.5) ** 2 + ((x + 0.5) / CELL - j - 0.5) ** 2) / 6
                            unlike = 0.0
                            for c in range(len(cells)):
                                unlike += (picture[c, y, x] - cells[c, i, j]) ** 2
                            weight = 1 / ((1 + apart) ** 4 * (1 + 16 * unlike))
                            for k in range(classes):
                                votes[k] += weight * scores[k, i, j]
                    for k in range(classes):
                        if votes[k] > votes[out[y, x]]:
                            out[y, x] = k
