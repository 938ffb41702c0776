"""The published method over other features, for comparing representations as the paper does."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lanes import LANES
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.pyramid import pool, pool_frames, resample
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.features.cells import Cells, plain_cells
from napari_spacetime.grouping.merging.merger import Merger
from napari_spacetime.grouping.merging.pieces import WindowPieces
from napari_spacetime.grouping.merging.tree import cost_limit
from napari_spacetime.grouping.paper.pieces import link_modes, paper_costs, paper_pieces
from napari_spacetime.grouping.plan import GroupingPlan
from napari_spacetime.grouping.result import labels_by_size
from napari_spacetime.settings.grouping import GroupingSettings
from napari_spacetime.signals.levels import Levels
from napari_spacetime.signals.steadying import Steadying


@dataclass(frozen=True)
class FeatureGrouping:
    """The result of `group_features`."""

    labels: np.ndarray
    """(t, y, x), numbered 1 to N."""


def _window_pieces(plan: GroupingPlan, cells: Cells, start: int, stop: int) -> tuple[WindowPieces, np.ndarray]:
    first = max(start - plan.margin, 0)
    return paper_pieces(plan, cells[first : stop + plan.margin], slice(start - first, stop - first))


def group_features(features: Any, progress: Progress = silent, **settings: Any) -> FeatureGrouping:
    """The paper's mean shift and merging over any (c, t, y, x) features, on the scale of normalised energies.

    More than 16 channels are reduced to their 16 principal components.
    """
    values, chosen = read_frames(features).astype(np.float32), GroupingSettings.parse(**{"preset": "paper", **settings})
    if values.ndim != 4 or not values.size:
        raise SpacetimeError(f"Expected (c, t, y, x) features, not the shape {values.shape}.")
    if chosen.preset != "paper":
        raise SpacetimeError("Only the 'paper' preset can group other features.")
    plan = GroupingPlan(chosen.resolved(), values.shape[1:], Levels(0, 1, 0), Steadying.none(values.shape[1]))
    extra = [(0, n - have) for n, have in zip(plan.frame, plan.shape[1:], strict=True)]
    values = np.pad(values, [(0, 0), (0, 0), *extra], "edge")
    values = pool_frames(pool(values, plan.cell[1]).swapaxes(0, 1), plan.cell[0]).swapaxes(0, 1)
    if len(values) > LANES:
        axes = np.linalg.eigh(np.cov(values.reshape(len(values), -1)))[1][:, -LANES:]
        values = np.tensordot(axes.T, values, 1)
    found = list(map_blocks(partial(_window_pieces, plan, plain_cells(values)), plan.windows, progress, "Grouping"))
    graph, starts, numbers = link_modes(plan, (part for part, _ in found))
    merger = Merger(graph, paper_costs)
    merger.absorb(graph.sizes * np.prod(plan.cell), plan.least_voxels)
    merger.merge_below(cost_limit(chosen.granularity))
    lattice = np.concatenate([pieces + start for (_, pieces), start in zip(found, starts, strict=False)])
    labels = resample(merger.numbers[numbers][lattice], plan.cell, plan.shape, (1, 1, 1))
    present, labels = np.unique(labels, return_inverse=True)
    return FeatureGrouping(labels_by_size(np.arange(len(present)), np.bincount(labels.ravel()))[1:][labels])
