"""Scores of discovered objects: their masks, and when they arrive and leave."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from napari_spacetime.core.lazy import fetch
from napari_spacetime.evaluation.pairing import Side

FOUND_IOU = 0.5
"""The mask IoU from which a true object counts as found."""

COLUMNS = ["label", "name", "match", "mask_iou", "arrival_error", "departure_error", "frames_wrong"]


@dataclass
class Object:
    """The flat indices of an object's pixels, and the source's frames in which it is present."""

    pixels: np.ndarray
    frames: list[int]


class Objects(dict[int, Object]):
    """Objects by label."""

    @classmethod
    def from_masks(cls, side: Side, frames: np.ndarray) -> Self:
        """Whole masks and presence, as a discovery states them."""
        objects, masks, present = cls(), side.labelling.masks, np.asarray(side.labelling.present)
        for index, there in enumerate(present[:, frames - side.first_frame]):
            pixels = np.flatnonzero(side.grid.picture(fetch(masks, index)))
            if pixels.size and there.any():
                objects[index + 1] = Object(pixels, frames[there].tolist())
        return objects

    def see(self, frame: int, labels: np.ndarray) -> None:
        """Add a frame of labels. An object's mask is then all of it that was ever seen."""
        from scipy import ndimage as ndi

        flat = labels.ravel() if labels.dtype.kind in "ui" else labels.ravel().astype(int)
        for label, (pixels,) in ndi.value_indices(flat, ignore_value=0).items():
            seen = self.setdefault(int(label), Object(pixels, []))
            if not np.array_equal(seen.pixels, pixels):
                seen.pixels = np.union1d(seen.pixels, pixels)
            seen.frames.append(frame)


def _mask_ious(true: Objects, found: Objects, size: int) -> np.ndarray:
    from scipy import sparse

    matrices = []
    for objects in (true, found):
        pixels = [thing.pixels for thing in objects.values()]
        ends, indices = np.cumsum([0, *map(len, pixels)]), np.concatenate([np.zeros(0, int), *pixels])
        matrices.append(sparse.csr_array((np.ones(ends[-1]), indices, ends), shape=(len(pixels), size)))
    shared = (matrices[0] @ matrices[1].T).toarray()
    return shared / (np.add.outer(*(np.diff(matrix.indptr) for matrix in matrices)) - shared)


def _timing_error(true: np.ndarray, found: np.ndarray, frames: np.ndarray, change: int) -> float:
    """The worst signed distance, late being positive, from a true event to the nearest found one of its kind.

    Between annotated frames the time of an event is unknown, so only the distance between such gaps counts.
    """
    # A found object that is there at an end of the clip came, or went, no nearer than that end.
    frames, true, found = np.r_[frames[0] - 1, frames, frames[-1] + 1], np.pad(true, 1, "edge"), np.pad(found, 1)
    wanted, offered = (np.flatnonzero(np.diff(there.astype(int)) == change) for there in (true, found))
    if not wanted.size:
        return np.nan
    late = np.subtract.outer(frames[offered] + 1, frames[wanted + 1]).clip(0)
    early = np.subtract.outer(frames[offered + 1], frames[wanted] + 1).clip(None, 0)
    errors = [min(column, key=abs) for column in (late + early).T]
    return float(max(errors, key=abs))


def object_table(
    true: Objects, found: Objects, frames: np.ndarray, size: int, names: Mapping[int, str]
) -> pd.DataFrame:
    """A row for each true object, paired one to one with a found one; `match` is 0 where there is none."""
    from scipy.optimize import linear_sum_assignment

    ious = _mask_ious(true, found, size)
    wanted, offered = (
        np.array([np.isin(frames, thing.frames) for thing in objects.values()], bool).reshape(-1, len(frames))
        for objects in (true, found)
    )
    # Things that take the same place at different times are told apart by their times.
    together = wanted.astype(np.float32) @ offered.T.astype(np.float32)
    fit = ious * together / (np.add.outer(wanted.sum(1), offered.sum(1)) - together)
    partners = {i: j for i, j in zip(*linear_sum_assignment(fit, maximize=True), strict=True) if fit[i, j] > 0}
    rows, matches = [], list(found)
    for i, label in enumerate(true):
        scores = (0, 0.0, np.nan, np.nan, int(wanted[i].sum()))
        if (j := partners.get(i)) is not None:
            arrival, departure = (_timing_error(wanted[i], offered[j], frames, change) for change in (1, -1))
            scores = (matches[j], ious[i, j], arrival, departure, int((wanted[i] != offered[j]).sum()))
        rows.append((label, names.get(label, ""), *scores))
    return pd.DataFrame(rows, columns=COLUMNS).sort_values("label", ignore_index=True)


def summarise_objects(table: pd.DataFrame, found: int) -> dict[str, float]:
    """Counts, the mean mask IoU with a missed object as 0, and the mean timing error in frames."""
    hits = int((table.mask_iou >= FOUND_IOU).sum())
    errors = pd.concat([table.arrival_error, table.departure_error]).astype(float).abs()
    return {
        "objects_found": hits,
        "objects_missed": len(table) - hits,
        "objects_spurious": found - hits,
        "mask_iou": float(table.mask_iou.astype(float).mean()),
        "timing_error": float(errors.mean()),
    }
