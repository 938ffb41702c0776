"""What the network is taught to say of each pixel of a thing, so that things that touch can be parted."""

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.core.planes import dilate, erode

_GAP = 2
"""Pixels by which things are grown, so that a narrow gap between two counts as a contact."""
_FULL_CLEARANCE = 0.8
"""The share of a thing's radius from which a neighbour no longer matters."""


def clearance_and_radius(things: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two float32 pictures, from one of numbered `things`. Both are NaN away from them.

    The *clearance* rises from 0, where a thing meets another, to 1 well inside it. A thing that touches no other has 1
    throughout, so it is not cut however thin or bent it is. The *radius* is that of the largest disc in the thing.
    """
    if not things.any():
        return np.full(things.shape, np.nan, np.float32), np.full(things.shape, np.nan, np.float32)
    things = things.astype(np.int32)
    distance, nearest = ndi.distance_transform_edt(things == 0, return_indices=True)
    grown = things[*nearest] * (distance <= _GAP)
    inner = dilate(things) == erode(things)
    radii = np.zeros(things.max() + 1)
    np.maximum.at(radii, things, ndi.distance_transform_edt(inner) + 1)
    radii[0], far = np.nan, np.iinfo(np.int32).max
    contacts = (grown > 0) & ((dilate(grown) != grown) | (erode(np.where(grown > 0, grown, far)) != grown))
    apart = ndi.distance_transform_edt(~contacts) if contacts.any() else np.inf
    clearance = np.minimum(apart / (_FULL_CLEARANCE * radii[grown]), 1)
    return clearance.astype(np.float32), radii[things].astype(np.float32)
