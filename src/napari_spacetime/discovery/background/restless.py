"""Restless background: water, leaves and other places that never stop changing, yet stay what they are.

A ripple or a swaying leaf only moves light about, so the mean of a patch hardly changes; a passer-by changes it. Where
the first kind of change is usual, each cell gets a mean colour and a covariance, and so does the patch around it. A
thing in front has a colour outside that scatter, or shifts a whole patch one way.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import blur, quantile
from napari_spacetime.core.pyramid import pool, resample
from napari_spacetime.discovery.background.recurrence import FEWEST_SAMPLES
from napari_spacetime.discovery.images.cells import Grid, dilate_square, erode_square
from napari_spacetime.discovery.images.masks import across_outline, components, filled
from napari_spacetime.discovery.images.planes import larger, steps_across

TILE = 4
"""Cells along the side of a tile. A patch is a tile and, with less weight, the eight around it."""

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
_PATCH_DISTANCE, _SUPPORTED_DISTANCE = 4.5, 2.0
"""It differs from the second distance if its patch is beyond the first."""
_PATCH_PASSES, _COVARIANCE_PASSES = 4, 8
"""The blur that makes a patch of cells, and the one by which neighbours share their samples."""
_LEAST_SCATTER = 0.25
"""The least standard deviation in any direction of colour, in tolerances. Codecs bleed colour by about as much."""
_HALO = 0.35
"""A cell with less than this share of the score of one nearby is only that one's halo."""
_SUSPECT, _MOVER_MARGIN = 0.6, 3
"""From this score a solid patch is not learnt from, nor so many cells around it. It is less than a mover needs, since
movers have widened the first fit."""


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

    def rebased(self, change: np.ndarray) -> "Restless":
        """The same scatter about a background picture whose cells have changed by so much."""
        scatter = self.scatter.copy()
        scatter[:, : len(change)] -= [change, blur(change, _PATCH_PASSES)]
        return Restless(scatter)

    def raise_tolerance(
        self,
        picture: np.ndarray,
        expected: np.ndarray,
        motion: np.ndarray,
        difference: np.ndarray,
        tolerance: np.ndarray,
    ) -> None:
        """Raise the `tolerance` of some frames' cells to where their `difference` would leave the scatter."""
        top, left, bottom, right = self._box
        down, across = (round(a * (top + bottom) / 2 + b * (left + right) / 2 + c) for a, b, c in motion.tolist())
        moved = Box(top + down, left + across, bottom + down, right + across)
        box = moved.meet(Box(0, 0, *tolerance.shape[1:]))
        if min(box.shape) == 0:
            return
        residual = np.empty((*picture.shape[:2], *box.shape), np.float32)
        _subtract(picture, expected, box.top, box.left, residual)
        score = _score(residual, self._crop if box == moved else self._crop[..., *box.within(moved)].copy())
        _raise_tolerance(score, box.top, box.left, np.zeros((2, score.shape[2] + 4), np.float32), difference, tolerance)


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
    places, _ = components(share > _OCCASIONAL)
    usual = np.flatnonzero(np.bincount(places[share > _USUAL]) >= _FEWEST_TILES)
    if not len(usual):
        return None
    differs = relative.max(1) > 1
    changes, region = blur(differs.mean(0, dtype=np.float32)), np.zeros(grid.shape, bool)
    for number in usual:
        place = resample(dilate_square(places == number, 1), (TILE, TILE), grid.shape, (1, 1))
        core = place & (changes > quantile(changes[place], 0.9) / 2)
        if not (_is_slow(residuals, core) or _is_thing(core, changes, background, tolerance, grid)):
            region |= place
    if not region.any():
        return None
    box = Box.around(*np.nonzero(region)).slices
    clean = (known & resample(own, (1, TILE, TILE), known.shape, (1, 1, 1)))[:, *box]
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
    at_edge = core[[0, -1]].any() or core[:, [0, -1]].any()
    if at_edge or core.sum() < max(_THING_AREA * grid.min_area, _THING_FILL * inside.sum()):
        return False
    inner, outer = across_outline(inside, 3)
    edge = steps_across(background, (inner, outer)) > 2 * tolerance.take(outer)
    abrupt = changes.take(inner) - changes.take(outer) > _ABRUPT * quantile(changes[inside], 0.5)
    return bool(np.count_nonzero(edge & abrupt) > _THING_OUTLINE * len(inner))


def _learn(grid: Grid, residuals: np.ndarray, clean: np.ndarray, known: np.ndarray, differs: np.ndarray) -> np.ndarray:
    """Fit the scatter to the `clean` cells, and then to all `known` ones that this fit does not take for a mover."""
    scales, least = (residuals, blur(residuals, _PATCH_PASSES)), _LEAST_SCATTER * grid.photometry.typical_tolerance
    scatter = np.stack([_fit(values, clean, least) for values in scales])
    movers = erode_square((_score(residuals, scatter) > _SUSPECT) & differs, 1)
    scatter = np.stack([_fit(values, known & ~dilate_square(movers, _MOVER_MARGIN), least) for values in scales])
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
    """How far each cell of some frames lies outside the scatter; it differs from 1 on."""
    distances = np.zeros((2, len(residual), *residual.shape[2:]), np.float32)
    _distances(residual, blur(residual, _PATCH_PASSES), scatter, distances)
    return distances[0]


@kernel
def _subtract(picture: np.ndarray, expected: np.ndarray, top: int, left: int, out: np.ndarray) -> None:
    """Each picture's difference from the `expected` one, or 0 for NaN, in a box of `out`'s shape within them."""
    for k in range(len(out) * len(expected)):
        n, c = k // len(expected), k % len(expected)
        for y in range(out.shape[2]):
            seen, known, row = picture[n, c, top + y, left:], expected[c, top + y, left:], out[n, c, y]
            for x in range(len(row)):
                gap = seen[x] - known[x]
                row[x] = gap if gap == gap else np.float32(0)


@kernel
def _distances(cells: np.ndarray, patches: np.ndarray, scatter: np.ndarray, out: np.ndarray) -> None:
    """Put `_score` in `out[0]`. `out` is two stacks of zeros. All arrays are C-ordered, and on the same cells."""
    count, planes = cells.shape[:2]
    for k in range(2 * count):
        scale, n = k // count, k % count
        residual, terms, flat = patches[n] if scale else cells[n], scatter[scale], out[scale, n].reshape(-1)
        for a in range(planes):
            for b in range(a + 1):  # the inverse covariance is symmetric
                one, other, twice = residual[a].reshape(-1), residual[b].reshape(-1), np.float32(1 + (a != b))
                one_mean, other_mean = terms[a].reshape(-1), terms[b].reshape(-1)
                weight = terms[planes * (a + 1) + b].reshape(-1)
                for p in range(len(flat)):
                    flat[p] += (one[p] - one_mean[p]) * (other[p] - other_mean[p]) * weight[p] * twice
    score, squared = out[0].reshape(-1), out[1].reshape(-1)
    for p in range(len(score)):
        cell, patch = np.sqrt(abs(score[p])), np.sqrt(abs(squared[p])) / np.float32(_PATCH_DISTANCE)
        alone, supported = cell / np.float32(_CELL_DISTANCE), cell / np.float32(_SUPPORTED_DISTANCE)
        supported = patch if patch < supported else supported
        score[p] = supported if supported > alone else alone


@kernel
def _raise_tolerance(
    score: np.ndarray, top: int, left: int, lines: np.ndarray, difference: np.ndarray, tolerance: np.ndarray
) -> None:
    """`score` covers a box of the last two, from `top` and `left`, and is NaN where the background is still.

    `lines` holds zeros: two rows of `score`, with two more values at each end.
    """
    count, height, width = score.shape
    three, five = lines[0], lines[1]  # the highest score in so many rows; "nearby" is five by five without its corners
    for k in range(count * height):
        n, y = k // height, k % height
        a, b, own = score[n, max(y - 2, 0)], score[n, max(y - 1, 0)], score[n, y]
        d, e = score[n, min(y + 1, height - 1)], score[n, min(y + 2, height - 1)]
        for x in range(width):
            three[x + 2] = larger(b[x], larger(d[x], larger(own[x], np.float32(0))))
        for x in range(width):
            five[x + 2] = larger(a[x], larger(e[x], three[x + 2]))
        apart, limit = difference[n, top + y, left:], tolerance[n, top + y, left:]
        for x in range(width):
            nearby = larger(larger(three[x], three[x + 4]), larger(five[x + 1], larger(five[x + 2], five[x + 3])))
            kept = np.float32(0) if own[x] < np.float32(_HALO) * nearby else own[x]
            limit[x] = larger(apart[x] / (kept + np.float32(1e-6)), limit[x])
