"""What the classifier sees of each cell of 4 × 4 pixels. Saved models hold these numbers, so they cannot change."""

import numpy as np

from napari_spacetime.core.clip import read_frames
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


def cell_features(frames: Volume, start: int, stop: int, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    """Of `frames[start:stop]`: features as (COUNT, t, y / 4, x / 4), and standardised colours as (c, t, y, x).

    `frames` includes the halo in time, and is padded to whole cells. The largest steps go by frame, to save memory.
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
        for energy in (narrow, _widen(narrow)):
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


def _widen(planes: np.ndarray) -> np.ndarray:
    for _ in range(6):
        planes = blur(planes)
    return planes
