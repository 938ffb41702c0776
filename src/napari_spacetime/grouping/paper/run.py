"""The published method on a whole clip (Derpanis and Wildes 2009, section 2.2)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import thread_count
from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.core.pyramid import pool_frames
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.fields.merging.graph import add_rows
from napari_spacetime.grouping.labels import relabelled, tally
from napari_spacetime.grouping.paper.joining import find_pieces, merge_pieces
from napari_spacetime.grouping.paper.lattice import Lattice, measure_squares
from napari_spacetime.grouping.paper.table import describe
from napari_spacetime.grouping.result import Grouping, labels_by_size
from napari_spacetime.grouping.table.regions import merged_presence
from napari_spacetime.settings.grouping import GroupingSettings

_SECONDS_PER_VOXEL, _SECONDS_PER_PAIR = 6e-8, 2.5e-9
"""To filter a voxel, and for each pair of squares within reach of each other."""
_MOST_PAIRS = 5e13
"""About a day of mean shift."""
_FLOATS_PER_SQUARE = 12
"""Six energies, four for the velocity, and the pieces of two frames."""
_MOST_CHANNELS = 16


def lattice_for(shape: tuple[int, ...], settings: GroupingSettings) -> Lattice:
    """The lattice of a clip of this (t, y, x) `shape`, unless mean shift on it would never end."""
    lattice = Lattice(shape, settings.resolved())
    if lattice.pairs > _MOST_PAIRS:
        raise SpacetimeError("Mean shift would take days on this clip; raise cell_size, or lower the bandwidths.")
    return lattice


def group_squares(
    lattice: Lattice, features: Volume, velocities: Volume | None, geometry: Geometry, progress: Progress
) -> Grouping:
    """Group squares by their (steps, c, y, x) `features`. Without `velocities`, only the labels mean anything."""
    side, frame = lattice.square[1], lattice.pixels[1:]
    graph, pieces = find_pieces(lattice, features, velocities, span(progress, 0, 0.9))
    presence = tally(pieces, side, frame, span(progress, 0.9, 0.95))[:, :3].astype(np.int32)
    tree, leaves = merge_pieces(lattice, graph, presence, lambda: progress("Merging", 0.95))
    count, presence, settings = int(leaves.max()) + 1, merged_presence(presence, leaves), lattice.settings
    properties = describe(lattice, tree.totals(add_rows(graph.sums, leaves, count).astype(float)))
    lookup = labels_by_size(tree.cut(count, settings.granularity), np.bincount(presence[:, 0], presence[:, 2]))
    progress("Merging", 1.0)
    pieces = relabelled(pieces, leaves + 1, side, frame)
    return Grouping(pieces, lookup, settings, geometry, tree, properties, presence, settings.binning or 1)


def run(clip: Clip, settings: GroupingSettings, progress: Progress = silent) -> Grouping:
    """Group a clip of five frames or more by mean shift on position and the six normalised energies."""
    lattice = lattice_for(clip.shape, settings)
    progress("Measuring energies", 0.0)
    energies, velocities = measure_squares(lattice, clip, span(progress, 0, 0.2))
    return group_squares(lattice, energies, velocities, clip.geometry, span(progress, 0.2, 1))


def estimate(clip: Clip, settings: GroupingSettings) -> tuple[float, int]:
    """Rough seconds, and bytes of temporary disk space."""
    lattice = Lattice(clip.shape, settings.resolved())
    seconds = math.prod(clip.shape) / (settings.binning or 1) ** 2 * _SECONDS_PER_VOXEL
    stored = (*lattice.shape, _FLOATS_PER_SQUARE)
    disk = 0 if scratch.fits_in_memory(stored, np.float32) else 4 * math.prod(stored)
    return (seconds + lattice.pairs * _SECONDS_PER_PAIR) / thread_count(), disk


@dataclass(frozen=True)
class FeatureGrouping:
    """The result of `group_features`."""

    labels: np.ndarray
    """(t, y, x), numbered 1 to N."""


def group_features(features: Any, progress: Progress = silent, **settings: Any) -> FeatureGrouping:
    """The paper's mean shift and merging over any (c, t, y, x) features, to compare representations as it does.

    They are on the scale of normalised energies. More than 16 channels are reduced to their 16 principal components.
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
