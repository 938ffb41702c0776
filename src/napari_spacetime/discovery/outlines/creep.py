"""Things that creep, wobble or grow.

The pixels under a slow thing hold still for a while, one strip after another, so each strip looks like an object that
comes and goes. But the thing is there before such an arrival and after such a departure, and it never stops moving.
"""

from typing import Literal

import numpy as np

from napari_spacetime.core.planes import dilate, erode, quantile
from napari_spacetime.discovery.images.masks import reframe
from napari_spacetime.discovery.outlines.detection import Detection
from napari_spacetime.discovery.shots.shot import Shot

REACH = 4
"""Pixels around its mask within which a thing that wobbles or lingers is looked for."""
_AT_REST, _WOBBLE = 0.06, 0.2
"""Between samples from all over its stay, the outline of a thing at rest usually moves by less than the first number
of pixels. From the second, its rim would show in the foreground."""
_IN_PLACE = 0.7
"""The share of a thing that stays within one mask if it only wobbles."""
_CHANGE = 1.5
"""The tolerances by which a pixel changes when an outline crosses it."""
_LINGERS = 0.35
"""The share of its area that is still in reach, in each of a few samples beyond an event, if that was none."""
_LIKE, _LIKE_HUE = (0.35, 2.5), 0.8
"""A pixel shows the thing if it differs from the background by this share of what the thing does, at this cosine."""

Behaviour = Literal["rests", "wobbles", "creeps"]


def behaviour(shot: Shot, detection: Detection, background: np.ndarray) -> Behaviour:
    """Whether it lies still; or moves, but only between a real arrival and departure; or is a part of a slow mover.

    An event that wobbling alone suggested, at an end of the shot, is taken off its candidate.
    """
    photometry, candidate, shown = shot.sampled.photometry, detection.candidate, shot.shown
    if len(detection.views) < 3:
        return "rests"
    box = detection.box.grown(2 * REACH, shot.sampled.shape)
    mask, bare = reframe(detection.mask, detection.box, box), photometry.smooth(background[:, *box.slices])
    own = (detection.appearance - background[:, *detection.box.slices])[:, detection.mask]
    tolerance, colour = photometry.tolerance(bare), own.mean(1)
    has_colour = np.linalg.norm(colour) > np.linalg.norm(own, axis=0).mean() / 2

    def look(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The box in these samples; where it is like the thing; and where mostly free. A passer-by is neither."""
        change = photometry.smooth(shot.crops(samples, box)) - bare
        differs = np.abs(change).max(1) > tolerance
        if not has_colour:
            return change, differs, ~differs
        along = np.einsum("kcyx,c->kyx", change, colour / (colour @ colour))
        hue = along**2 * (colour @ colour) > _LIKE_HUE**2 * np.einsum("kcyx,kcyx->kyx", change, change)
        like = differs & hue & (along > _LIKE[0]) & (along < _LIKE[1])
        return change, like, ~differs | hue & (np.abs(along) <= _LIKE[0])

    pictures, like, free = look(detection.views)
    near, area = dilate(mask, 2 * REACH), mask.sum()
    crossed = (like[1:] & free[:-1] | like[:-1] & free[1:]) & (
        np.abs(np.diff(pictures, axis=0)).max(1) > _CHANGE * tolerance
    )
    moves = quantile((crossed & near).sum((1, 2)), 0.4) / max(int((mask & ~erode(mask, 1)).sum()), 1)
    if moves < _AT_REST:
        return "rests"
    if moves > _WOBBLE and area < _IN_PLACE * quantile((like & near).sum((1, 2)), 0.8):
        return "creeps"  # its mask is only what all its positions have in common
    count, (first, last) = shot.sampled.sampling.min_stable, (shown[:1], shown[-1:])
    before, after = shown[shown < candidate.arrival[0]][-count:], shown[shown >= candidate.departure[1]][:count]
    for beyond, end, window in ((before, first, candidate.arrival), (after, last, candidate.departure)):
        if not len(beyond) and window[0] == window[1]:
            continue  # the shot begins or ends with it
        like = look(beyond if len(beyond) else end)[1]
        if not len(beyond) and (like & mask).sum() > _IN_PLACE * area:
            window[:] = [0 if end is first else len(shot)] * 2
        elif (like & near).sum((1, 2)).min() > _LINGERS * area:
            return "creeps"
    return "wobbles" if moves > _WOBBLE else "rests"
