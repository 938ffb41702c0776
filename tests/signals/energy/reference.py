"""Equations 1 to 5 of Derpanis and Wildes (2009), one by one, with whole three-dimensional filters."""

import numpy as np
from scipy import ndimage as ndi

# The normal of each channel's plane in the frequency domain, as (t, y, x). Flicker is the mean of two planes.
PLANES = [[(1, 0, -1)], [(1, 0, 1)], [(1, -1, 0)], [(1, 1, 0)], [(1, 0, 0)], [(0, 0, 1), (0, 1, 0)]]
GRID = 0.67 * (np.indices((9, 9, 9)) - 4)
GAUSSIAN = np.exp(-(GRID**2).sum(0))


def quadrature_pair(direction):
    along = np.tensordot(direction, GRID, 1)
    even = 0.82296 * (2 * along**2 - 1) * GAUSSIAN
    return even - GAUSSIAN * even.sum() / GAUSSIAN.sum(), 0.877776 * (along**3 - 2.254 * along) * GAUSSIAN


def oriented(stack, direction):
    """Equation 1."""
    return sum(ndi.correlate(stack, taps, mode="nearest") ** 2 for taps in quadrature_pair(direction))


def marginalised(stack, normal):
    """Equations 2 to 4, over four directions, scaled to the paper's three."""
    normal = np.array(normal) / np.linalg.norm(normal)
    a, b = np.linalg.svd(normal[None])[2][1:]
    return 0.75 * sum(oriented(stack, np.cos(turn) * a + np.sin(turn) * b) for turn in np.pi * np.arange(4) / 4)


def raw(stack):
    return np.array([np.mean([marginalised(stack.astype(float), n) for n in planes], 0) for planes in PLANES])


def normalised(stack, floor):
    """Equation 5."""
    energies = raw(stack)
    return energies / (energies.sum(0) + floor)
