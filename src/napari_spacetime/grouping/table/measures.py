"""Sums over each piece, from which the description of any set of pieces follows."""

import numpy as np

from napari_spacetime.core.lanes import LANES
from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.grouping.fields.features.motion import CellMotion
from napari_spacetime.grouping.fields.filtering import FilteredWindow
from napari_spacetime.grouping.fields.merging.graph import add_rows
from napari_spacetime.grouping.plan import CELL, GroupingPlan
from napari_spacetime.grouping.table.transparency import MOMENTS

# The values of a cell, and the first columns of the sums. The logarithm UNEXPLAINED is weighted by STRUCTURE.
# CHANGE is the squared step in brightness over the noise, and EVEN_CHANGE that of the mean of the cells around.
CELLS, ENERGIES, STRUCTURE, UNEXPLAINED, EVEN_CHANGE, CHANGE = 0, slice(1, 7), 7, 8, 9, 10
ALIVE, BEATING, FREQUENCY = 11, 12, 13
CURVATURE = slice(LANES, LANES + MOMENTS)
# Sums over each frame's cells, weighted by FIT. A few fast cells sway the mean VELOCITY and SPEED, so kinds go by
# `compressed` ones: the LOG_VELOCITY, its length the LOG_SPEED, and the STEADY length of its mean over time.
MOTIONS = slice(3 * LANES, 4 * LANES)
FIT, SPEED, LOG_SPEED, STEADY = range(MOTIONS.start, MOTIONS.start + 4)
VELOCITY, LOG_VELOCITY = slice(STEADY + 1, STEADY + 3), slice(STEADY + 3, STEADY + 5)
# Unweighted: the voxels, and the sums of their (y, x); then the voxels of things, and of those that travel or flash.
VOXELS, PLACE = STEADY + 5, slice(STEADY + 6, STEADY + 8)
THING, TRAVELS, FLASHES = range(STEADY + 8, STEADY + 11)
# A histogram of the cells' frequencies, and the sum of the logarithms in each of its bins.
BINS, _BINS_IN_OCTAVE = 2 * LANES, 3.5
HISTOGRAM, LOGARITHMS = slice(4 * LANES, 6 * LANES), slice(6 * LANES, 8 * LANES)
COLUMNS = 8 * LANES

LEAST_UNEXPLAINED = 0.01
"""Added before the logarithm is taken."""


def cell_values(
    plan: GroupingPlan, filtered: FilteredWindow, motion: CellMotion, beating: np.ndarray, frequency: np.ndarray
) -> np.ndarray:
    """(t, y, x, LANES) for the squares of a window, given the `beating` share of each."""
    rows = np.zeros((LANES, *beating.shape), np.float32)
    rows[CELLS], rows[STRUCTURE] = 1, motion.structure
    rows[ENERGIES] = filtered.energies[0] / (filtered.energies[0].sum(0) + np.float32(plan.floor))
    rows[UNEXPLAINED] = motion.structure * np.log(motion.unexplained + np.float32(LEAST_UNEXPLAINED))
    rows[CHANGE] = filtered.change_power / np.float32(plan.noise)
    rows[EVEN_CHANGE] = filtered.even_change_power / np.float32(plan.noise)
    rows[ALIVE], rows[BEATING], rows[FREQUENCY] = 1, beating, np.nan_to_num(frequency)
    return np.ascontiguousarray(np.moveaxis(rows, 0, -1))


def add_frequencies(sums: np.ndarray, pieces: np.ndarray, frequency: np.ndarray, weights: np.ndarray | None) -> None:
    """Count the known, positive `frequency` of each cell in the histogram of its piece."""
    known = frequency > 0
    octaves, weights = -np.log2(frequency[known]), np.ones(known.sum()) if weights is None else weights[known]
    places = pieces[known] * BINS + ((octaves - 1) * _BINS_IN_OCTAVE).astype(int).clip(0, BINS - 1)
    for columns, values in ((HISTOGRAM, weights), (LOGARITHMS, weights * octaves)):
        sums[:, columns] = np.bincount(places, values, len(sums) * BINS).reshape(-1, BINS)


def cell_sums(pieces: np.ndarray, count: int, values: np.ndarray, filtered: FilteredWindow) -> np.ndarray:
    """(count, COLUMNS), from the `pieces` and `values` of the cells of a window."""
    sums, sparse = np.zeros((count, COLUMNS), np.float32), pieces[:, ::2, ::2]
    sums[:, :LANES] = add_rows(values.reshape(-1, LANES), pieces, count)
    sums[:, LANES : 3 * LANES] = add_rows(filtered.curvature, sparse, count)
    add_frequencies(sums, pieces, values[..., FREQUENCY], None)
    return sums * np.float32(filtered.cell[0] / CELL[0])


def compressed(speed: np.ndarray | float) -> np.ndarray:
    """Pixels a frame on a scale that is logarithmic above a tenth."""
    return np.arcsinh(10 * speed)


def _motion_sums(plan: GroupingPlan, velocity: np.ndarray, fit: np.ndarray) -> list[np.ndarray]:
    """The terms of FIT to LOG_VELOCITY, but for LOG_SPEED and STEADY, from (2, ...) velocities."""
    speed = np.sqrt(np.square(velocity).sum(0)) + np.float32(1e-6)
    true_speed = np.hypot(velocity[0] * plan.aspect**0.5, velocity[1] / plan.aspect**0.5) if plan.aspect != 1 else speed
    return [fit, fit * true_speed, *(fit * velocity), *(velocity * (fit * compressed(speed) / speed))]


def motion_sums(
    plan: GroupingPlan, start: int, pieces: np.ndarray, regions: np.ndarray, flow: np.ndarray
) -> np.ndarray:
    """The columns FIT to LOG_VELOCITY for the pieces of the cells of each frame from `start`, which lie in `regions`.

    `flow` has each cell's velocity and fit. Cells whose piece is `len(regions)` belong to things, and are left out.
    """
    labels, frames = np.r_[regions, -1].take(pieces), slice(start, start + len(flow))
    steps = plan.steps[frames, None, None].astype(np.float32)
    # A cell at a border sees both sides, and a few very clean cells must not outvote the rest.
    fit = np.minimum(flow[..., 2], 4) * np.where(dilate(labels) == erode(labels), np.float32(1), np.float32(0.02))
    fit *= steps * ~plan.gaps[frames, None, None]
    velocity = np.array([flow[..., 0], flow[..., 1]])
    velocity -= plan.shake[frames].T[..., None, None].astype(np.float32)
    velocity /= steps
    terms = _motion_sums(plan, velocity, fit)
    # Noise has a speed too, but little once it is blurred.
    weight, local = blur(fit) + np.float32(1e-9), blur(np.array(terms[-2:]))
    log_speed, steady = np.sqrt(np.square(local).sum(0)) / weight, np.hypot(*local.sum(1)) / weight.sum(0)
    terms[2:2] = fit * log_speed, fit * steady
    runs = np.flatnonzero(np.diff(pieces.ravel(), prepend=-1))
    sums = (np.add.reduceat(term.ravel(), runs) for term in terms)
    return np.stack([np.bincount(pieces.take(runs), term, len(regions) + 1)[:-1] for term in sums], 1)


def means(sums: np.ndarray) -> np.ndarray:
    """(COLUMNS, n): the `sums` as means, each over its own weight. UNEXPLAINED is a geometric mean."""
    out = sums.T.astype(float)
    out[UNEXPLAINED] = (np.exp(out[UNEXPLAINED] / (out[STRUCTURE] + 1e-9)) - LEAST_UNEXPLAINED) * out[CELLS]
    for weight, columns in (
        (CELLS, np.r_[CELLS + 1 : LANES, HISTOGRAM, LOGARITHMS]),
        (FIT, np.r_[FIT + 1 : LOG_VELOCITY.stop]),
        (VOXELS, np.r_[PLACE.start : FLASHES + 1]),
    ):
        out[columns] /= out[weight] + 1e-9
    return out
