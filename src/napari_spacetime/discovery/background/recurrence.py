"""How exactly each patch of the scene repeats.

A still background comes back exactly whenever it is uncovered, however seldom. People, water and leaves never do.
"""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.planes import blur, dilate
from napari_spacetime.core.pyramid import pool

TILE = 4
"""Cells along the side of a tile. A patch is a tile and, with less weight, the eight around it."""
FEWEST_SAMPLES = 8
"""In fewer, what repeats and what does not says little about the background."""
_AGREEING = 3
"""Samples that have to agree."""


@dataclass(frozen=True)
class Recurrence:
    """Values for each tile. Distances are root mean squares, in tolerances."""

    samples: np.ndarray
    """(3, rows, columns): the indices of the samples that agree best."""
    distance: np.ndarray
    """How far apart those are; infinite where they were not compared."""
    background_distance: np.ndarray
    """How far the background is from the three samples that are most like it."""


def find_recurrence(cells: np.ndarray, background: np.ndarray, tolerance: np.ndarray, unlike: float) -> Recurrence:
    """Compare the samples' `cells` with the `background` patch by patch and, where it is `unlike` them, each other."""
    count, planes = cells.shape[:2]
    rows, columns = (n // TILE for n in tolerance.shape)
    weights = 1 / (tolerance[: rows * TILE, : columns * TILE] * np.float32(np.sqrt(planes) * TILE))
    residuals = cells[..., : rows * TILE, : columns * TILE] - background[:, : rows * TILE, : columns * TILE]
    residuals *= weights
    np.copyto(residuals, 1 / TILE, where=np.isnan(residuals))
    own = blur(pool(np.einsum("kcyx,kcyx->kyx", residuals, residuals), TILE) * TILE**2)
    background_distance = np.sqrt(np.sort(own, 0)[_AGREEING - 1])
    samples, distance = np.zeros((_AGREEING, rows, columns), int), np.full((rows, columns), np.inf)
    if (doubtful := background_distance > unlike).any():
        y, x = np.nonzero(dilate(doubtful))
        tiles = residuals.reshape(count, planes, rows, TILE, columns, TILE)[:, :, y, :, x].reshape(len(y), count, -1)
        box = Box.around(y, x)
        products = np.zeros((count, count, *box.shape), np.float32)
        products[..., y - box.top, x - box.left] = (tiles @ tiles.swapaxes(1, 2)).transpose(1, 2, 0)
        lengths = own[:, doubtful]
        squares = lengths[:, None] + lengths - 2 * blur(products)[..., doubtful[box.slices]]
        third = np.sort(squares, 1)[:, _AGREEING - 1]  # the nearest is the sample itself
        samples[:, doubtful] = np.take_along_axis(squares, third.argmin(0)[None, None], 0)[0].argsort(0)[:_AGREEING]
        distance[doubtful] = np.sqrt(third.min(0).clip(0))
    return Recurrence(samples, distance, background_distance)
