"""Describing the merge tree of a grouping that was saved in format version 1, which kept sums instead."""

from typing import TYPE_CHECKING

import numpy as np

from napari_spacetime.grouping.fields.merging.tree import Tree
from napari_spacetime.grouping.table.regions import KINDS, PROPERTIES

if TYPE_CHECKING:
    import pandas as pd


def properties_from_sums(
    tree: Tree, lookup: np.ndarray, cells: np.ndarray, motions: np.ndarray, regions: "pd.DataFrame", fps: float | None
) -> np.ndarray:
    """The PROPERTIES of each node. Its kind and frequency are those of the saved `regions` that it mostly lies in.

    The first columns of `cells` are a count and the sums of y, x and the six energies. Those of `motions` are a
    weight and the weighted sums of the velocity along y and x and of the speed.
    """
    saved, sizes = regions.iloc[lookup[1:] - 1], cells[:, :1].astype(float)
    kinds = np.where(saved.description == "beating", "beating", saved.kind)
    rate = saved.frequency.to_numpy(float) / (fps or 1)
    votes = np.c_[kinds[:, None] == KINDS, np.isfinite(rate), np.nan_to_num(rate), saved.direction.notna()]
    *by_kind, beating, rates, one_way = tree.totals(sizes * votes).T
    cells, motions = tree.totals(cells[:, :9].astype(float)).T, tree.totals(motions[:, :4].astype(float)).T
    count = cells[0] + 1e-9
    properties = np.full((len(PROPERTIES), len(count)), np.nan)
    properties[:3] = np.argmax(by_kind, 0), 0 * count, one_way > count / 2
    properties[3:6] = motions[1:] / (motions[0] + 1e-9)
    properties[PROPERTIES.index("frequency")] = np.where(beating > count / 2, rates / (beating + 1e-9), np.nan)
    properties[PROPERTIES.index("y") :] = cells[1:] / count
    return properties.T.astype(np.float32)
