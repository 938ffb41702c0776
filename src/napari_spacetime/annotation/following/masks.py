"""The shape of a soft mask: measuring it, and tidying it."""

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.planes import dilate

_PINHOLE, _BLOB_HOLE = 0.004, 0.05
"""A hole of less than this share of a thing's area, or of two cells, is filled; and the same for a blob."""


def raggedness(mask: np.ndarray) -> float:
    """The logarithm of the length of a mask's border over that of a disc as large: 0 for a blob, 1 for many limbs."""
    border = sum(float(np.abs(np.diff(mask, axis=axis)).sum()) for axis in (0, 1))
    return float(np.log(max(border / (8 * (mask.sum() / np.pi) ** 0.5 + 1), 1)))


def holes(inside: np.ndarray) -> np.ndarray:
    """For each pixel that a mask encloses, the size of its hole as a share of the mask. Elsewhere, infinity."""
    pieces, count = ndi.label(~inside)
    if count < 2:
        return np.full(inside.shape, np.inf, np.float32)
    shares = (np.maximum(np.bincount(pieces.ravel()) - 2, 0) / (np.count_nonzero(inside) + 1)).astype(np.float32)
    shares[0] = shares[pieces[[0, -1]]] = shares[pieces[:, [0, -1]]] = np.inf
    return shares.take(pieces)


def without_pinholes(chance: np.ndarray, blob: bool = False) -> np.ndarray:
    """Fill the tiny holes that specks and highlights leave, which nobody would draw; in a `blob`, larger ones too."""
    return np.maximum(chance, np.float32(0.8) * (holes(chance > 0.5) < (_BLOB_HOLE if blob else _PINHOLE)))


def without_strays(chance: np.ndarray, expected: np.ndarray, width: float) -> np.ndarray:
    """Remove the pieces that lie far from the main one, which are other things that look or move alike."""
    inside = chance > 0.5
    near = dilate(inside[::2, ::2], max(round(width / 12), 1))
    pieces, count = ndi.label(near)
    if count < 2:
        return chance
    support = np.bincount(pieces.ravel(), (inside * (expected + 0.1))[::2, ::2].ravel())
    stray = support < 0.3 * support[1:].max()
    stray[0] = False
    return chance * ~stray[pieces].repeat(2, 0).repeat(2, 1)[: chance.shape[0], : chance.shape[1]]
