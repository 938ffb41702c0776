"""The samples in which a candidate is looked at: those in which nobody stands before it."""

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.discovery.clusters.candidate import Candidate
from napari_spacetime.discovery.images.masks import reframe
from napari_spacetime.discovery.images.planes import evenly_spaced
from napari_spacetime.discovery.shots.shot import Shot

_UNINTERRUPTED = 0.9
"""If its pixels show it for this share of their intervals, any few samples will do."""
_TRIED = 17
"""Otherwise the clear ones are chosen from so many."""
_FEWEST = 3
"""Samples that are needed for a median, or for a habit."""
_PASSER = 0.1
"""A view is clear if at most this much more of its box is covered than in those clearest few."""
_GONE, _OFTEN = 0.7, 0.15
"""A candidate is away where the first share of it shows the background, and no object if it is in the second share."""
_UNSEEN = 0.03
"""The share of its pixels that may be seen less often than that."""


def clear_views(shot: Shot, candidate: Candidate, background: np.ndarray, box: Box) -> np.ndarray | None:
    """A few samples from all over the candidate's stay, in which its `box` is as free as it gets.

    None if what interrupts it is the background, which cannot lie before an object: then it keeps coming and going.
    """
    during, photometry = shot.shown_in(candidate.span), shot.sampled.photometry
    if len(during) <= _FEWEST or candidate.density.mean() > _UNINTERRUPTED:
        return evenly_spaced(during)
    tried, bare = evenly_spaced(during, _TRIED), photometry.smooth(background[:, *box.slices])
    pictures, expected = photometry.smooth(shot.crops(tried, box)), candidate.pasted(bare, box)
    tolerance, own = photometry.tolerance(expected), reframe(candidate.mask, candidate.box, box)
    covered = np.abs(pictures - expected).max(1) > tolerance
    uncovered = covered[:, own] & (np.abs(pictures[..., own] - bare[:, own]).max(1) < tolerance[own])
    if np.count_nonzero(uncovered.mean(1) > _GONE) >= max(_FEWEST, _OFTEN * len(tried)):
        return None
    shares = covered.mean((1, 2))
    return evenly_spaced(tried[shares <= np.sort(shares)[_FEWEST - 1] + _PASSER])


def further_views(shot: Shot, candidate: Candidate, views: np.ndarray) -> np.ndarray:
    """More samples, for the parts that other objects hide in its `views`."""
    intervals, shown, chosen = candidate.intervals, shot.shown, views
    for _ in range(_FEWEST):
        hits = np.searchsorted(chosen, intervals.last, "right") - np.searchsorted(chosen, intervals.first)
        missed = hits < np.minimum(intervals.seen, _FEWEST)
        if missed.mean() < _UNSEEN:
            break
        middle = np.bincount((intervals.first + intervals.last)[missed] // 2).argmax()
        nearest = np.argsort(np.abs(shown - middle), kind="stable")[: shot.sampled.sampling.min_stable]
        chosen = np.union1d(chosen, shown[nearest])
    return np.setdiff1d(chosen, views)
