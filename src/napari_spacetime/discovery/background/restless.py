"""Restless background: water, leaves and other places that never stop changing, yet stay what they are.

A ripple or a swaying leaf only moves light about, so the mean of a patch hardly changes; a passer-by changes it. Where
the first kind of change is usual, each cell gets a mean colour and a covariance, and so does the patch around it. A
thing in front has a colour outside that scatter, or shifts a whole patch one way.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from napari_spacetime.core.box import Box
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import blur, dilate, quantile
from napari_spacetime.core.pyramid import pool
from napari_spacetime.discovery.background.recurrence import FEWEST_SAMPLES, TILE
from napari_spacetime.discovery.images.cells import Grid, enlarge, narrow, widen
from napari_spacetime.discovery.images.masks import across_outline, filled
from napari_spacetime.discovery.images.planes import distance

# Where the background is restless. Activity is a patch's mean absolute difference from it, in tolerances.
_ACTIVE = 0.5
"""The activity from which single cells begin to exceed their tolerance."""
_BALANCED = 0.4
"""A change is the background's own if it shifts the patch's mean by less than this share of its activity,"""
_CALM_RANK, _CALM_SHIFT = 1 / 8, 2.0
"""or by less than so many times the activity of its calmest samples."""
_USUAL, _OCCASIONAL, _FEWEST_TILES = 0.4, 0.1, 3
"""A restless place has so many tiles with such change in the first share of samples, and ends at the second share."""
_SMALL_PLACE, _SLOW = 0.05, 0.7
"""A place of under this share of the frame holds a slow mover if it changes from one sample to the next by less than
this share of what it does over half the shot."""
_THING_AREA, _THING_OUTLINE, _THING_FILL = 10, 0.7, 0.85
"""A restless place is one thing that moves on the spot if it has the area of so many of the smallest objects, this
share of its outline is a fixed edge, and this share of its inside changes."""
_ABRUPT = 0.45
"""Across a fixed edge, change falls by this share of what is usual inside. Spray and twigs thin out gradually."""

# What lies outside its scatter. Distances are Mahalanobis distances.
_CELL_DISTANCE = 4.0
"""From here a cell differs on its own evidence."""
_PATCH_DISTANCE, _SUPPORTED_DISTANCE = 4.5, 2.5
"""It differs from the second distance if its patch is beyond the first."""
_PATCH_PASSES, _COVARIANCE_PASSES = 4, 3
"""The blur that makes a patch of cells, and the one by which neighbours share their samples."""
_LEAST_SCATTER = 0.25
"""The least standard deviation in any direction of colour, in tolerances. Codecs bleed colour by about as much."""
_HALO = 0.35
"""A cell with less than this share of the score of one nearby is only that one's halo."""
_MOVER_MARGIN = 3
"""Cells around a mover that are not learnt from."""


@dataclass(frozen=True, eq=False)
class Restless:
    """The scatter of a shot's restless background."""

    scatter: np.ndarray
    """(2, c + c², rows, columns), for cells and for patches: the mean difference from the background picture, then the
    inverse covariance. NaN where the background is still."""

    @cached_property
    def _box(self) -> Box:
        return Box.around(*np.nonzero(~np.isnan(self.scatter[0, 0])))

    @cached_property
    def _crop(self) -> np.ndarray:
        return np.ascontiguousarray(self.scatter[..., *self._box.slices])

    def loosen(
        self,
        picture: np.ndarray,
        expected: np.ndarray,
        motion: np.ndarray,
        difference: np.ndarray,
        tolerance: np.ndarray,
    ) -> None:
        """Raise the `tolerance` of a frame's cells to where their `difference` would leave the scatter."""
        top, left, bottom, right = self._box
        down, across = np.rint(motion @ ((top + bottom) / 2, (left + right) / 2, 1)).astype(int).tolist()
        moved = Box(top + down, left + across, bottom + down, right + across)
        box = moved.meet(Box(0, 0, *tolerance.shape))
        if min(box.shape) == 0:
            return
        residual = picture[:, *box.slices] - expected[:, *box.slices]
        np.copyto(residual, 0, where=np.isnan(residual))
        score = _score(residual, np.ascontiguousarray(self._crop[..., *box.within(moved)]))
        score[score < _HALO * dilate(np.fmax(score, 0), 2)] = 0
        np.fmax(tolerance[box.slices], difference[box.slices] / (score + 1e-6), out=tolerance[box.slices])


def find_restless(grid: Grid, background: np.ndarray, residuals: np.ndarray, known: np.ndarray) -> Restless | None:
    """The scatter of the `background`, which is given as cells, or None if it is still everywhere.

    `residuals` are (samples, c, rows, columns) differences from it. They are 0 where they are not `known`, as under
    an object.
    """
    if len(residuals) < FEWEST_SAMPLES or min(grid.shape) < TILE:
        return None
    tolerance = grid.tolerance(background)
    relative = residuals / tolerance
    shift = np.abs(blur(pool(relative, TILE))).max(1)
    activity, unknown = blur(pool(np.abs(relative, out=relative), TILE)).max(1), ~_all_in_tiles(known)
    calm = np.sort(np.where(unknown, np.inf, activity), 0)[int(_CALM_RANK * len(residuals))]
    own = (shift < np.maximum(_BALANCED * activity, _CALM_SHIFT * np.minimum(calm, _ACTIVE))) & ~unknown
    share = blur((own & (activity > _ACTIVE)).mean(0, dtype=np.float32))
    places, count = ndimage.label(share > _OCCASIONAL)
    usual = np.flatnonzero(np.bincount(places[share > _USUAL], minlength=count + 1) >= _FEWEST_TILES)
    if not len(usual):
        return None
    differs = relative.max(1) > 1
    changes, region = blur(differs.mean(0, dtype=np.float32)), np.zeros(grid.shape, bool)
    for number in usual:
        place = enlarge(widen(places == number, 1), TILE, grid.shape)
        core = place & (changes > quantile(changes[place], 0.9) / 2)
        if not (_is_slow(residuals, core) or _is_thing(core, changes, background, tolerance, grid)):
            region |= place
    if not region.any():
        return None
    box = Box.around(*np.nonzero(region)).slices
    clean = (known & enlarge(own, TILE, grid.shape))[:, *box]
    scatter = np.full((2, len(background) * (1 + len(background)), *grid.shape), np.nan, np.float32)
    scatter[..., *box] = _learn(grid, residuals[..., *box].copy(), clean, known[:, *box], differs[:, *box])
    scatter[..., ~region] = np.nan
    return Restless(scatter)


def _all_in_tiles(masks: np.ndarray) -> np.ndarray:
    """Whether all four corners of each tile are set."""
    rows, columns = (n // TILE * TILE for n in masks.shape[1:])
    corners = [masks[:, i:rows:TILE, j:columns:TILE] for i in (0, TILE - 1) for j in (0, TILE - 1)]
    return corners[0] & corners[1] & corners[2] & corners[3]


def _is_slow(residuals: np.ndarray, core: np.ndarray) -> bool:
    """Whether a small place changes bit by bit, as where a thing makes little headway. Ripples change all at once."""
    if not 0 < core.mean() < _SMALL_PLACE:
        return False
    values = residuals[..., core]
    soon, late = (np.abs(values[lag:] - values[:-lag]).mean() for lag in (1, len(values) // 2))
    return bool(soon < _SLOW * late)


def _is_thing(core: np.ndarray, changes: np.ndarray, background: np.ndarray, tolerance: np.ndarray, grid: Grid) -> bool:
    """Whether a place changes throughout an outline that is its own and never moves, as a screen or an organoid does.

    `changes` is the share of samples in which each cell differs, and `core` marks the cells of the place that do.
    """
    inside = filled(core)
    if (
        core[[0, -1]].any()
        or core[:, [0, -1]].any()
        or core.sum() < max(_THING_AREA * grid.min_area, _THING_FILL * inside.sum())
    ):
        return False
    inner, outer = across_outline(inside, 3)
    colours = background.reshape(len(background), -1)
    edge = distance(colours[:, inner], colours[:, outer]) > 2 * tolerance.take(outer)
    abrupt = changes.take(inner) - changes.take(outer) > _ABRUPT * quantile(changes[inside], 0.5)
    return bool(np.count_nonzero(edge & abrupt) > _THING_OUTLINE * len(inner))


def _learn(grid: Grid, residuals: np.ndarray, clean: np.ndarray, known: np.ndarray, differs: np.ndarray) -> np.ndarray:
    """Fit the scatter to the `clean` cells, and then to all `known` ones that this fit does not take for a mover."""
    scales, least = (residuals, blur(residuals, _PATCH_PASSES)), _LEAST_SCATTER * grid.photometry.typical_tolerance
    scatter = np.stack([_fit(values, clean, least) for values in scales])
    movers = narrow(np.stack([_score(residual, scatter) > 1 for residual in residuals]) & differs, 1)
    scatter = np.stack([_fit(values, known & ~widen(movers, _MOVER_MARGIN), least) for values in scales])
    scatter[:, residuals.shape[1] :] *= grid.photometry.sensitivity**2
    return scatter


def _fit(residuals: np.ndarray, chosen: np.ndarray, least: float) -> np.ndarray:
    planes, weights = residuals.shape[1], chosen.astype(np.float32)
    count = weights.sum(0)
    mean = blur(np.einsum("kcyx,kyx->cyx", residuals, weights)) / (blur(count) + 1)
    centred = (residuals - mean) * weights[:, None]
    products = blur(np.einsum("kayx,kbyx->abyx", centred, centred), _COVARIANCE_PASSES)
    covariance = (products / (blur(count, _COVARIANCE_PASSES) + 1e-3)).transpose(2, 3, 0, 1) + least**2 * np.eye(planes)
    inverse = np.linalg.inv(covariance).transpose(2, 3, 0, 1).reshape(planes**2, *count.shape)
    return np.concatenate([mean, inverse], dtype=np.float32)


def _score(residual: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """How far each cell lies outside the scatter; it differs from 1 on."""
    cell, patch = np.zeros((2, *residual.shape[1:]), np.float32)
    _mahalanobis(residual, scatter[0], cell)
    _mahalanobis(blur(residual, _PATCH_PASSES), scatter[1], patch)
    return np.maximum(cell / _CELL_DISTANCE, np.minimum(patch / _PATCH_DISTANCE, cell / _SUPPORTED_DISTANCE))


@kernel
def _mahalanobis(residual: np.ndarray, scatter: np.ndarray, out: np.ndarray) -> None:
    """`scatter` is one half of `Restless.scatter`, and `out` holds zeros. All are C-ordered, on the same cells."""
    planes, flat = len(residual), out.reshape(-1)
    for a in range(planes):
        for b in range(planes):
            one, other, weight = (
                residual[a].reshape(-1),
                residual[b].reshape(-1),
                scatter[planes * (a + 1) + b].reshape(-1),
            )
            one_mean, other_mean = scatter[a].reshape(-1), scatter[b].reshape(-1)
            for p in range(len(flat)):
                flat[p] += (one[p] - one_mean[p]) * (other[p] - other_mean[p]) * weight[p]
    for p in range(len(flat)):
        flat[p] = np.sqrt(abs(flat[p]))
