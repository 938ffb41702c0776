"""Lives from real recordings: `lab/NAME.npz` holds a `stack`, and `track/NAME.npz` its `masks` and `parents`.

A recording with only `tracks`, rows of (id, t, y, x), gets a small disc at each centre.
"""

from dataclasses import replace

import numpy as np
from skimage.segmentation import expand_labels

from napari_spacetime.tracking.masks import concatenate, describe

from .lives import Lives

FAMILIES = {
    "real nuclei": ("nuclei_hela", "nuclei_sim"),
    "real cells": ("cells_phase", "cells_dic"),
    "real rods": ("bacteria_pad",),
    "real animals": ("zebrafish", "guppies", "flies_wells", "worms"),
}
_DISC_RADIUS = 3


def load(folder, name):
    with np.load(folder / f"lab/{name}.npz") as case:
        stack, centres = case["stack"], case.get("tracks")
    if (path := folder / f"track/{name}.npz").exists():
        with np.load(path) as truth:
            masks, parents = truth["masks"], {track: parent for track, parent in truth["parents"].tolist() if parent}
    else:
        masks, parents = np.zeros(stack.shape[:3], np.uint16), {}
        places = centres[:, 1:].round().astype(int).clip(0, np.array(masks.shape) - 1)
        masks[*places.T] = np.unique(centres[:, 0], return_inverse=True)[1] + 1
        masks = [expand_labels(frame, _DISC_RADIUS) for frame in masks]
    found = concatenate(map(describe, masks, stack if stack.ndim == 3 else stack.mean(axis=-1)))
    return Lives(found.shape, found.numbers.astype(int), found.frames, found.measures.astype(float), parents)


def thinned(lives, interval, first=0, length=10**6):
    """At most `length` frames, taken at an interval."""
    frames, between = np.divmod(lives.frames - first, interval)
    kept = (between == 0) & (frames >= 0) & (frames < length)
    return replace(lives, things=lives.things[kept], frames=frames[kept], measures=lives.measures[kept])


def excerpt(lives, rng):
    """A random stretch, with brightness that tells more, less or nothing."""
    interval, length = rng.choice([1, 1, 2, 3, 4]), rng.integers(12, 35)
    part = thinned(lives, interval, rng.integers(max(lives.frames.max() - interval * length, 0) + interval), length)
    part.measures[:, 6:] *= np.exp(rng.normal(0, rng.choice([0, 0.03, 0.1]), (len(part.frames), 2))) * (
        rng.random() > 0.1
    )
    return part
