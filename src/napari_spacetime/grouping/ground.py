"""The ground, where nothing happens: `static` where it has texture above the noise, and else `unstructured`."""

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.lazy import fetch
from napari_spacetime.core.planes import blur, dilate, erode, squared_gradient
from napari_spacetime.core.pyramid import enlarge
from napari_spacetime.grouping.fields.filtering import cell_energies
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.plan import SQUARE
from napari_spacetime.grouping.table import measures as column
from napari_spacetime.signals.energy.raw import halo

STATIC, UNSTRUCTURED, GROUNDS = range(3)
"""The numbers of its two pieces, and how many there are."""

_TEXTURED = 3.0
"""The squared gradient, in variances of the noise, from which a place has texture. Noise alone has 1."""
_GRAIN = 4
"""Half-size pixels. Narrower gaps in a texture, and lines on a blank, make no region."""
_LEAST_SHARE = 0.1
"""The share of a frame below which one kind of ground counts as the other: a few specks of dust are no region."""


def ground_pieces(footage: Footage, alive: np.ndarray) -> np.ndarray:
    """(y, x) int32: the piece of each pixel while it is dead. `alive` counts the frames in which a square is not."""
    plan = footage.plan
    picture = footage.variation.mean if footage.variation else fetch(footage.halves, plan.shape[0] // 2)
    slope = squared_gradient(picture) / np.square(footage.noise(picture))
    # Life lends texture to the places around it, so those are like the nearest that is clear of it.
    hidden = dilate(enlarge(alive / plan.shape[0], picture.shape) > 0.3, 2)
    if hidden.all():
        return np.zeros(plan.shape[1:], np.int32)
    textured = (blur(slope) > _TEXTURED)[
        *ndi.distance_transform_edt(hidden, return_distances=False, return_indices=True)
    ]
    textured = dilate(erode(dilate(textured, _GRAIN // 2), _GRAIN + 1), _GRAIN // 2)
    shares = np.mean(textured & ~hidden), np.mean(~textured & ~hidden)
    if min(shares) < _LEAST_SHARE:
        return np.full(plan.shape[1:], np.argmax(shares), np.int32)
    smooth = enlarge(blur(textured, 4 * _GRAIN), plan.frame)[: plan.shape[1], : plan.shape[2]]
    return np.where(smooth > 0.5, np.int32(STATIC), np.int32(UNSTRUCTURED))


def middle_energies(footage: Footage) -> np.ndarray:
    """(6, y, x): the normalised energies of the squares of the middle frame."""
    plan, middle = footage.plan, footage.plan.shape[0] // 2
    start, stop = halo(middle, middle + 1, plan.shape[0])
    grey = plan.grey(fetch(footage.frames, slice(start, stop)), start)
    energies = cell_energies(grey, np.array([middle - start]), SQUARE)[:, 0]
    return energies / (energies.sum(0) + np.float32(plan.floor))


def ground_sums(pieces: np.ndarray, alive: np.ndarray, energies: np.ndarray) -> np.ndarray:
    """(GROUNDS, COLUMNS), from the `middle_energies` of the squares that are least often `alive`."""
    sums, pieces = np.zeros((GROUNDS, column.COLUMNS), np.float32), pieces[::SQUARE, ::SQUARE]
    for piece, row in enumerate(sums):
        weights = (pieces == piece) / (1 + alive) ** 2
        row[column.CELLS] = weights.sum() + 1e-3
        row[column.ENERGIES] = (energies[:, : len(alive), : alive.shape[1]] * weights).sum((1, 2))
    sums[STATIC, column.STRUCTURE] = sums[STATIC, column.CELLS]
    return sums
