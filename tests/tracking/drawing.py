"""Small clips of masks with a known truth."""

import numpy as np
from scipy import ndimage

from napari_spacetime.tracking.linking import link
from napari_spacetime.tracking.masks import describe


def discs(paths, frames=30, shape=(80, 160)):
    """Labels of discs, from 1. Each path gives (y, x, radius) in a frame, or None."""
    (y, x), labels = np.indices(shape), np.zeros((frames, *shape), np.uint16)
    for t, frame in enumerate(labels):
        for label, path in enumerate(paths, 1):
            if spot := path(t):
                frame[np.hypot(y - spot[0], x - spot[1]) <= spot[2]] = label
    return labels


def blobs(labels):
    """What a threshold makes of them: things that touch are one mask, and each frame is numbered anew."""
    return np.array([ndimage.label(frame)[0] for frame in labels])


def picture(labels):
    return 20 + 100.0 * (labels > 0) + np.random.default_rng(0).normal(0, 3, labels.shape)


def linked(masks, **options):
    return link(map(describe, masks, picture(masks)), **options)


def dividing():
    """A cell that divides after frame 11, and one that does not."""

    def mother(t):
        return (40 + t % 2, 50, 9 + t / 20) if t < 12 else None

    daughters = [lambda t, s=s: (40 + t % 2, 50 + s * (3 + t / 2), 6 + t / 20) if t >= 12 else None for s in (-1, 1)]
    return discs([mother, lambda t: (30, 120 + t / 2, 8 + t / 20), *daughters])


def agreement(found, truth):
    """For each true label, the label that most of its pixels have, and their share."""
    votes = {label: np.bincount(np.asarray(found)[truth == label]) for label in np.unique(truth)[1:].tolist()}
    return [int(v.argmax()) for v in votes.values()], min(v.max() / v.sum() for v in votes.values())
