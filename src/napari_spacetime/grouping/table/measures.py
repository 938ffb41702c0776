"""Sums over each piece, from which the description of any set of pieces follows."""

import numpy as np

from napari_spacetime.core.lanes import LANES
from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.core.pyramid import pool
from napari_spacetime.grouping.features.motion import CellMotion
from napari_spacetime.grouping.filtering import FilteredWindow
from napari_spacetime.grouping.footage import Footage
from napari_spacetime.grouping.merging.graph import add_rows
from napari_spacetime.grouping.plan import CELL, GroupingPlan
from napari_spacetime.grouping.table.transparency import MOMENTS

# The values of a cell, and the first columns of the sums. The logarithm UNEXPLAINED is weighted by STRUCTURE.
# CHANGE is the squared step in brightness over the noise, and EVEN_CHANGE that of the mean of the cells around.
CELLS, ENERGIES, STRUCTURE, UNEXPLAINED, EVEN_CHANGE, CHANGE = 0, slice(1, 7), 7, 8, 9, 10
ALIVE, BEATING, BRIGHTNESS, VARIANCE, FREQUENCY = 11, 12, 13, 14, 15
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
_PATH_FRAMES = 2
"""A thing's velocity is taken over this many frames either way, since its outline jitters."""
_JITTER, _JITTER_SHARE = 0.6, 0.05
"""A thing stays in place if its centre's standard deviation is under so many pixels plus this share of its width."""
_FLASH, _FLASH_JITTER = 0.4, 0.3
"""It flashes if its mean brightness has this share of its pixels' variance in time. Its outline then jitters more."""


def cell_values(
    footage: Footage,
    filtered: FilteredWindow,
    motion: CellMotion,
    alive: np.ndarray,
    beating: np.ndarray,
    frequency: np.ndarray,
) -> np.ndarray:
    """(t, y, x, LANES) for the cells of a window, given the chance that each is `alive` and its `beating` share."""
    plan, rows = footage.plan, np.empty((LANES, *alive.shape), np.float32)
    rows[CELLS], rows[STRUCTURE] = 1, motion.structure
    rows[ENERGIES] = filtered.energies[0] / (filtered.energies[0].sum(0) + np.float32(plan.floor))
    rows[UNEXPLAINED] = motion.structure * np.log(motion.unexplained + np.float32(LEAST_UNEXPLAINED))
    rows[CHANGE] = filtered.change_power / np.float32(plan.noise)
    rows[EVEN_CHANGE] = filtered.even_change_power / np.float32(plan.noise)
    rows[ALIVE], rows[BEATING], rows[FREQUENCY] = alive, beating, np.nan_to_num(frequency)
    rows[BRIGHTNESS], rows[VARIANCE] = (
        filtered.quarter[filtered.lead + filtered.middles],
        pool(footage.variation.smooth_variance, 2),
    )
    return np.ascontiguousarray(np.moveaxis(rows, 0, -1))


def _add_frequencies(sums: np.ndarray, pieces: np.ndarray, frequency: np.ndarray, weights: np.ndarray | None) -> None:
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
    _add_frequencies(sums, pieces, values[..., FREQUENCY], None)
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


def thing_sums(plan: GroupingPlan, rows: np.ndarray, tracks: np.ndarray, flashing: int) -> np.ndarray:
    """(tracklets, COLUMNS), from the rows that the tracker wrote and the track of each tracklet.

    A thing's velocity is that of its centre: it may have no texture to follow, or many velocities. The first
    tracklets, of which there are `flashing`, are known to flash in place.
    """
    sums = np.zeros((len(tracks), COLUMNS), np.float32)
    rows = rows[np.lexsort((rows[:, 1], tracks[rows[:, 0].astype(int)]))]
    tracklet, frame = rows[:, :2].T.astype(int)
    area, values, track = rows[:, 2], rows[:, 6:], tracks[tracklet]
    place, cells = rows[:, 3:5] - plan.steadying.shifts[frame], area / np.prod(CELL)
    sums[:, :LANES] = add_rows(values * cells[:, None], tracklet, len(sums))
    sums[:, ALIVE] = sums[:, CELLS]

    # No step spans a pause in the recording. Nor does one use the clip's two first or last frames, if it has enough:
    # outlines there lean inwards in time, for want of frames on their other side.
    breaks = plan.gaps.copy()
    breaks[[0, 1, -3, -2]] |= len(breaks) >= 8
    run = np.cumsum(np.diff(track * (plan.shape[0] + 1) + np.r_[0, np.cumsum(breaks)][frame], prepend=-1) != 0)
    index = np.arange(len(rows))
    before = np.maximum(index - _PATH_FRAMES, np.searchsorted(run, run))
    after = np.minimum(index + _PATH_FRAMES, np.searchsorted(run, run, "right") - 1)
    lasted = plan.clock[frame[after]] - plan.clock[frame[before]]
    terms = _motion_sums(plan, ((place[after] - place[before]) / lasted.clip(1e-6)[:, None]).T, cells * (lasted > 0))
    terms[2:2] = [np.hypot(*terms[-2:])] * 2
    sums[:, FIT : LOG_VELOCITY.stop] = np.stack([np.bincount(tracklet, term, len(sums)) for term in terms], 1)

    def mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(track, values) / np.bincount(track).clip(1))[track]

    def variance(values: np.ndarray) -> np.ndarray:
        return mean(np.square(values - mean(values)))

    flashes = (track < flashing) | (variance(values[:, BRIGHTNESS]) > _FLASH * mean(values[:, VARIANCE]))
    jitter = _JITTER + np.where(flashes, _FLASH_JITTER, _JITTER_SHARE) * np.sqrt(mean(area))
    travels = (track >= flashing) & (np.sqrt(variance(place[:, 0]) + variance(place[:, 1])) > jitter)
    for column, flag in ((THING, True), (TRAVELS, travels), (FLASHES, flashes)):
        sums[:, column] = np.bincount(tracklet, area * flag, len(sums))
    _add_frequencies(sums, tracklet, values[:, FREQUENCY] * ~travels, cells)
    return sums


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
