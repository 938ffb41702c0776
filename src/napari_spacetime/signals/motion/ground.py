"""The motion that most of the view shares, as under a camera that pans.

A motion is a 2 × 3 matrix, as in `steadying.camera`: the point (y, x) is displaced by `motion @ (y, x, 1)`.
"""

import math

import numpy as np

from napari_spacetime.signals.motion.patches import STRIDE

_PATCHES = 400
_TOLERANCE, _RELATIVE_TOLERANCE = 0.1, 0.1
"""A patch follows a motion if it keeps within so many pixels of it, plus this share of the displacement."""
_LEAST_SUPPORT = 0.12
"""The share of the frame that has to follow. A few things on a blank ground are not the ground."""
_LASTING, _BRIEF_SUPPORT = 0.85, 0.3
"""A motion that shows in under this share of the steps needs this share of the clear patches. In a crowd of cells, a
sixth of them now and then go the same way."""
_LEAST_PATCHES = 20
"""An affine motion fits fewer clear patches by chance."""
_LEAST_SPREAD = 0.06
"""The variance of the places of the patches that follow, in frames squared. The whole view has 0.17, and one thing on
a blank ground little."""
_RIM = 3.0
"""What patches near the frame's edge count for: what is filmed tends to be in the middle."""


def ground_motions(flow: np.ndarray, pixel: float, noise: float, known: np.ndarray) -> np.ndarray:
    """(t, 2, 3): the affine motion of the ground in each step.

    Parameters
    ----------
    flow : (t, y, x, 4) array
        The `patch_flow` of each step, on frames whose pixels are `pixel` wide.
    noise : float
        The variance of those frames' noise.
    known : (t, 2) array
        The shifts that steadying found, which stand unless much more of the view follows another motion.
    """
    rows, columns = flow.shape[1:3]
    step = max(round(math.sqrt(rows * columns / _PATCHES)), 1)
    grid = np.s_[:, step // 2 :: step, step // 2 :: step]
    size = np.array([rows, columns]) * STRIDE * pixel
    places = (np.indices((rows, columns))[grid].reshape(2, -1).T + 0.5) * STRIDE * pixel
    basis = np.c_[places / size - 0.5, np.ones(len(places))].astype(np.float32)
    samples = flow[grid].reshape(len(flow), -1, 4)
    moved, residual, gradient = samples[..., :2] * pixel, samples[..., 2], samples[..., 3]
    clear = gradient**2 / (gradient**2 + (2 * noise + 0.5 * residual) ** 2)
    weights = clear * np.where(np.abs(basis[:, :2]).max(1) > 0.3, _RIM, 1).astype(np.float32)

    def support(expected: np.ndarray, slack: float = 1.0) -> np.ndarray:
        reach = slack * (_TOLERANCE + _RELATIVE_TOLERANCE * np.sqrt(expected[..., 0] ** 2 + expected[..., 1] ** 2))
        miss = (moved[..., 0] - expected[..., 0]) ** 2 + (moved[..., 1] - expected[..., 1]) ** 2
        return 1 / (1 + miss / reach**2) ** 2

    # Start from the one patch's displacement that most others share.
    trials = moved[:, np.linspace(0, len(places) - 1, 12).astype(int)].swapaxes(0, 1)[:, :, None]
    votes = np.array([(weights * support(trial, 2)).sum(1) for trial in trials])
    fit = np.zeros((len(flow), 3, 2), np.float32)
    fit[:, 2] = trials[votes.argmax(0), np.arange(len(flow)), 0]
    for slack in (3, 3, 2, 2, 1, 1):
        weighted = (weights * support(basis @ fit, slack))[:, None] * basis.T
        normal = weighted @ basis
        ridge = np.diag([1e-3, 1e-3, 0]) * normal[:, 2:, 2:] + 1e-9 * np.eye(3)
        fit = np.linalg.solve(normal + ridge, weighted @ moved).astype(np.float32)
    share, known_share = ((clear * support(expected, 1.5)).mean(1) for expected in (basis @ fit, known[:, None]))
    follows = share > np.maximum(1.3 * known_share, _LEAST_SUPPORT)
    follows &= (known_share < _LEAST_SUPPORT) | (share > 3 * known_share)  # beside a flow, a still part is the ground
    follows &= clear.sum(1) > _LEAST_PATCHES
    following = clear * support(basis @ fit, 1.5) + 1e-9
    middle, square = (following @ basis[:, :2] ** n / following.sum(1, keepdims=True) for n in (1, 2))
    follows &= (square - middle**2).sum(1) > _LEAST_SPREAD
    if follows.mean() < _LASTING:
        follows &= share > _BRIEF_SUPPORT * clear.mean(1)
    if 2 * follows.sum() > len(follows):  # a pan does not stop for a few blurred frames
        follows |= share > known_share
    motions = np.zeros((len(flow), 2, 3))
    motions[..., 2] = known
    motions[follows, :, :2] = fit[follows, :2].swapaxes(1, 2) / size
    motions[follows, :, 2] = fit[follows, 2] - fit[follows, :2].sum(1) / 2
    return motions


def chained(motions: np.ndarray) -> np.ndarray:
    """From (t, 2, 3) steps, the (t + 1, 3, 3) matrices that take a point (y, x, 1) of the first frame to each."""
    poses = np.tile(np.eye(3), (len(motions) + 1, 1, 1))
    poses[1:, :2] += motions
    for t in range(1, len(poses)):
        poses[t] = poses[t] @ poses[t - 1]
    return poses
