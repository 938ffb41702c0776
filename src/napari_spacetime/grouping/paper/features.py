"""The published method over other features, for comparing representations as the paper does."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.pyramid import pool_frames
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.paper.run import group_squares, lattice_for
from napari_spacetime.settings.grouping import GroupingSettings

_MOST_CHANNELS = 16


@dataclass(frozen=True)
class FeatureGrouping:
    """The result of `group_features`."""

    labels: np.ndarray
    """(t, y, x), numbered 1 to N."""


def group_features(features: Any, progress: Progress = silent, **settings: Any) -> FeatureGrouping:
    """The paper's mean shift and merging over any (c, t, y, x) features, on the scale of normalised energies.

    More than 16 channels are reduced to their 16 principal components.
    """
    values, chosen = read_frames(features).astype(np.float32), GroupingSettings.parse(**{"preset": "paper", **settings})
    if values.ndim != 4 or not values.size:
        raise SpacetimeError(f"Expected (c, t, y, x) features, not the shape {values.shape}.")
    if chosen.preset != "paper":
        raise SpacetimeError("Only the 'paper' preset can group other features.")
    lattice = lattice_for(values.shape[1:], chosen.model_copy(update={"binning": None}))
    values = pool_frames(lattice.pooled(values).swapaxes(0, 1), lattice.square[0])
    if (channels := values.shape[1]) > _MOST_CHANNELS:
        axes = np.linalg.eigh(np.cov(values.swapaxes(0, 1).reshape(channels, -1)))[1][:, -_MOST_CHANNELS:]
        values = np.einsum("cn,tcyx->tnyx", axes, values)
    return FeatureGrouping(np.asarray(group_squares(lattice, values, None, Geometry(), progress).labels))
