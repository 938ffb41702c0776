"""Mending tracks. Every edit gives some rows another predecessor, and the labels and parents follow from that."""

from dataclasses import replace

import numpy as np

from napari_spacetime.tracking.identities import Chains
from napari_spacetime.tracking.linking import Linked


def relink(linked: Linked, names: np.ndarray, changes: dict[int, int], keep_others: bool) -> tuple[Linked, np.ndarray]:
    """The tracks, and the label of each, once each row in `changes` follows another row, or none for -1.

    Other rows that followed those are left loose, with no confidence, unless `keep_others`. `names` are the labels so
    far. A track keeps the label of its first row if no earlier track does.
    """
    rows, sources = list(changes), list(changes.values())
    previous, confidence = linked.previous.copy(), linked.rows["confidence"].to_numpy(copy=True)
    loose = np.isin(previous, [source for source in sources if source >= 0 and not keep_others])
    previous[loose], confidence[loose] = -1, 0
    previous[rows], confidence[rows] = sources, 1
    divides = np.bincount(previous + 1)[previous + 1] > 1
    chains = Chains(np.where(divides, -1, previous))
    labels = names[linked.rows["label"].to_numpy()[chains.first]]
    fresh = np.ones(len(labels), bool)
    fresh[np.unique(labels, return_index=True)[1]] = False
    labels[fresh] = names.max() + 1 + np.arange(np.count_nonzero(fresh))
    track = np.r_[chains.of + 1, 0]  # the last is that of row -1
    pieces = linked.pieces._replace(track=track[linked.piece_rows], confidence=confidence[linked.piece_rows])
    return replace(linked, pieces=pieces, parents=np.r_[0, track[previous[chains.first]]]), np.r_[0, labels]
