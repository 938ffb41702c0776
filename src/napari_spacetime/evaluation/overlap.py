"""Scores that follow from how many voxels each true label shares with each found one."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

Overlap = Counter[tuple[int, int]]
"""Voxels for each (true label, found label)."""


def count_overlap(labels: np.ndarray, truth: np.ndarray) -> Overlap:
    """The overlap of one frame. Labels come in long runs, so only the runs are sorted."""
    labels, truth = labels.ravel(), truth.ravel()
    starts = np.r_[0, np.flatnonzero((labels[1:] != labels[:-1]) | (truth[1:] != truth[:-1])) + 1]
    (true, rows), (found, columns) = (np.unique(side[starts], return_inverse=True) for side in (truth, labels))
    pairs, which = np.unique(rows * len(found) + columns, return_inverse=True)
    voxels = np.bincount(which, np.diff(starts, append=len(truth))).astype(int)
    keys = zip(map(int, true[pairs // len(found)].tolist()), map(int, found[pairs % len(found)].tolist()), strict=True)
    return Counter(dict(zip(keys, voxels.tolist(), strict=True)))


def sizes(overlap: Overlap) -> tuple[Counter[int], Counter[int]]:
    """The voxels of each true label, and of each found one."""
    true, found = Counter[int](), Counter[int]()
    for (label, match), voxels in overlap.items():
        true[label] += voxels
        found[match] += voxels
    return true, found


def adjusted_rand_index(overlap: Overlap) -> float:
    """1 for the same partition under any numbering, and about 0 for chance."""
    true, found = sizes(overlap)
    # Python's integers, since these products pass 2⁶³ on an ordinary clip.
    both, rows, columns = (sum(n * (n - 1) for n in counts.values()) for counts in (overlap, true, found))
    pairs = true.total() * (true.total() - 1)
    best = (rows + columns) * pairs - 2 * rows * columns
    return 2 * (both * pairs - rows * columns) / best if best else 1.0


def label_table(overlap: Overlap, names: Mapping[int, str]) -> pd.DataFrame:
    """For each true label but 0: its best `match`, their `iou`, and the `merged_iou` of its best set of `regions`."""
    true, found = sizes(overlap)
    pairs = [(label, match, shared, true[label], found[match]) for (label, match), shared in overlap.items()]
    table = pd.DataFrame(pairs, columns=["label", "match", "shared", "voxels", "found"]).query("label != 0")
    table = table.assign(purity=table.shared / table.found, stray=table.found - table.shared)
    table["iou"] = table.shared / (table.voxels + table.stray)
    # The best union of regions is always the purest few.
    table = table.sort_values(["label", "purity", "match"], ascending=[True, False, True])
    by_label = table.groupby("label")
    table["merged_iou"] = by_label["shared"].cumsum() / (table.voxels + by_label["stray"].cumsum())
    table["regions"] = by_label.cumcount() + 1
    best, merged = (table.loc[table.groupby("label")[name].idxmax()] for name in ("iou", "merged_iou"))
    rows = best[["label", "voxels", "match", "iou"]].merge(merged[["label", "merged_iou", "regions"]])
    rows.insert(1, "name", [names.get(label, "") for label in rows.label])
    return rows
