"""Scoring a whole clip, a few frames at a time."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from napari_spacetime.core.arguments import public
from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.evaluation import objects, overlap, tracking
from napari_spacetime.evaluation.boundaries import RADIUS, BoundaryScores, boundary_points, count_matches, draw_matches
from napari_spacetime.evaluation.labelling import as_labelling
from napari_spacetime.evaluation.pairing import Frame, Pair
from napari_spacetime.evaluation.scores import Scores

_Measured = tuple[Frame, BoundaryScores, overlap.Overlap]


@public
def boundary_scores(
    labels: Any, truth: Any, radius: float = RADIUS, *, frames: Iterable[int] | None = None, progress: Progress = silent
) -> BoundaryScores:
    """Boundary precision, recall and F (Derpanis and Wildes 2009, equations 7 and 8).

    Boundaries are thinned to one pixel, and match within `radius` pixels in their own frame. The other arguments are
    as for `score`, so frames whose truth is all 0 are skipped.

    Parameters
    ----------
    labels
        The `result` of `score`.

    Returns
    -------
    BoundaryScores

    Examples
    --------
    >>> truth = np.zeros((2, 32, 32), int)
    >>> truth[:, 8:24, 8:24] = 1
    >>> boundary_scores(np.roll(truth, 4, axis=2), truth).f
    1.0
    """
    pair = Pair(as_labelling(labels, "result"), as_labelling(truth, "truth"), frames, same_source=False)
    return sum((matches for _, matches, _ in _measure(pair, radius, progress)), BoundaryScores())


@public
def score(
    result: Any,
    truth: Any,
    *,
    radius: float = RADIUS,
    frames: Iterable[int] | None = None,
    same_source: bool = False,
    progress: Progress = silent,
) -> Scores:
    """Compare a result with the truth: boundaries, overlap, identities and, for a discovery, masks and times.

    A cropped or downscaled result is scored where it lies, on the truth's pixels.

    Parameters
    ----------
    result, truth
        Each a grouping, a discovery, an annotation, a scene or (t, y, x) labels.
    radius
        How far a boundary may lie from a true one and still match it, in the truth's pixels.
    frames
        The source's frames to score. By default an annotation's checked ones, or a bare volume's that hold a label.
    same_source
        Whether the two are known to come from one clip. Otherwise, frames of unequal size that both start at the top
        left corner are refused.
    progress
        Called with a stage and the share done.

    Returns
    -------
    Scores

    Examples
    --------
    >>> truth = np.zeros((2, 32, 32), int)
    >>> truth[:, 8:24, 8:24] = 1
    >>> score(np.roll(truth, 4, axis=2), truth).summary["davis_j"]
    0.6
    """
    import pandas as pd

    pair = Pair(as_labelling(result, "result"), as_labelling(truth, "truth"), frames, same_source)
    has_objects, true_masks = (side.labelling.masks is not None for side in (pair.result, pair.truth))
    total, rows, found, true = BoundaryScores(), [], objects.Objects(), objects.Objects()
    shared: overlap.Overlap = Counter()
    identities = tracking.Identities()
    for (frame, labels, true_labels), matches, voxels in _measure(pair, radius, span(progress, 0, 0.7)):
        identities.add(voxels, frame)
        total += matches
        shared.update(voxels)
        rows.append((frame, matches.precision, matches.recall, matches.f, overlap.adjusted_rand_index(voxels)))
        if has_objects and not true_masks:  # such truth shows only what is in front, so the same is asked of the result
            found.see(frame, labels)
            true.see(frame, true_labels)
    names = pair.truth.labelling.names
    tables = {
        "labels": overlap.label_table(shared, names),
        "frames": pd.DataFrame(rows, columns=["frame", "precision", "recall", "f", "ari"]),
    }
    summary = {"frames": len(rows), "precision": total.precision, "recall": total.recall, "f": total.f}
    summary |= {"ari": overlap.adjusted_rand_index(shared), "mean_iou": float(tables["labels"].iou.mean())}
    # Which labels are partners is known only now, so their contours take a second pass.
    blocks = map_blocks(partial(_j_and_f, identities.partners), pair, span(progress, 0.7, 1), "Scoring")
    tables["frames"][["davis_j", "davis_f"]] = [values for block in blocks for values in block]
    summary |= {name: float(tables["frames"][name].mean()) for name in ("davis_j", "davis_f")}
    summary["idf1"] = identities.idf1
    if pair.truth.labelling.parents:
        summary["division_f1"] = identities.division_f1(pair.result.labelling.parents, pair.truth.labelling.parents)
    scored = tables["frames"].frame.to_numpy()
    if has_objects:
        if true_masks:
            found, true = (objects.Objects.from_masks(side, scored) for side in (pair.result, pair.truth))
        tables["objects"] = objects.object_table(true, found, scored, math.prod(pair.shape[1:]), names)
        summary |= objects.summarise_objects(tables["objects"], len(found))
    boundaries = LazyVolume(partial(_draw, pair, scored, radius), pair.shape, np.uint8)
    return Scores(summary, tables, boundaries, pair.geometry)


def _measure(pair: Pair, radius: float, progress: Progress) -> Iterator[_Measured]:
    if not (isinstance(radius, int | float | np.number) and 0 <= radius < math.inf):
        raise SpacetimeError(f"The radius must be a number of pixels from 0 up, not {radius!r}.")
    empty = True
    for block in map_blocks(partial(_measure_block, float(radius)), pair, progress, "Scoring"):
        empty = empty and not block
        yield from block
    if empty:
        raise SpacetimeError("The truth has no annotated frame among those that the result covers.")


def _measure_block(radius: float, frames: list[Frame]) -> list[_Measured]:
    matches = (count_matches(boundary_points(labels), boundary_points(truth), radius) for _, labels, truth in frames)
    return [(frame, one, overlap.count_overlap(*frame[1:])) for frame, one in zip(frames, matches, strict=True)]


def _j_and_f(partners: dict[int, int | None], frames: list[Frame]) -> list[tuple[float, float]]:
    return [tracking.j_and_f(labels, truth, partners) for _, labels, truth in frames]


def _draw(pair: Pair, scored: np.ndarray, radius: float, start: int, stop: int) -> np.ndarray:
    first, pictures = pair.geometry.origin[0] + start, np.zeros((stop - start, *pair.shape[1:]), np.uint8)
    for frame, labels, truth in pair.read(scored[(scored >= first) & (scored < first + len(pictures))].tolist()):
        pictures[frame - first] = draw_matches(labels, truth, radius)
    return pictures
