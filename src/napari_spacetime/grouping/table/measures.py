"""Sums over each piece, from which the table of any grouping of the pieces follows."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.lanes import LANES
from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.grouping.features.motion import Motion
from napari_spacetime.grouping.merging.graph import add_rows
from napari_spacetime.grouping.table.transparency import MOMENTS, moments
from napari_spacetime.signals.motion.patches import STRIDE

# Columns of `Measures.cells`. The logarithm UNEXPLAINED is weighted by STRUCTURE.
CELLS, PLACE, ENERGIES, STRUCTURE, UNEXPLAINED = 0, slice(1, 3), slice(3, 9), 9, 10
GRADIENT, RESIDUAL = 11, 12
CURVATURE = slice(LANES, LANES + MOMENTS)
# Columns of `Measures.motions`. All are weighted by FIT. A few fast cells sway the mean VELOCITY and SPEED, so kinds
# go by `compressed` ones: the COURSE, its length the PACE, and the STEADY length of its mean over time.
FIT, VELOCITY, SPEED, COURSE, PACE, STEADY = 0, slice(1, 3), 3, slice(4, 6), 6, 7
RESTLESS = 8
"""Also there, unweighted: the probes, counted in each frame, whose brightness varies enough to have a frequency."""

SLOPE = 10
"""Of `compressed`, for slow motion."""
LEAST_UNEXPLAINED = 0.01
"""Added before the logarithm is taken."""


@dataclass(frozen=True)
class Measures:
    """One row for each piece."""

    cells: np.ndarray
    """Sums over the piece's cells."""
    motions: np.ndarray
    """Sums over the cells that it has in each frame once its border is refined."""
    variograms: np.ndarray
    """Sums over its probes of the squared change after 1, 2, ... frames; then the number of probes."""
    presence: np.ndarray
    """Instead a row for each piece in each of its frames: the piece, the frame and the pixels."""

    def merged(self, numbers: np.ndarray) -> "Measures":
        """The measures once piece i has become `numbers[i]`."""
        count, span = int(numbers.max()) + 1, int(self.presence[:, 1].max()) + 1
        keys, where = np.unique(
            numbers[self.presence[:, 0]] * np.int64(span) + self.presence[:, 1], return_inverse=True
        )
        presence = np.stack([*np.divmod(keys, span), np.bincount(where, self.presence[:, 2])], 1).astype(np.int32)
        cells, motions, changes = (
            add_rows(rows, numbers, count) for rows in (self.cells, self.motions, self.variograms)
        )
        return Measures(cells, motions, changes, presence)

    @property
    def voxels(self) -> np.ndarray:
        """The size of each piece."""
        return np.bincount(self.presence[:, 0], self.presence[:, 2], len(self.cells))

    def means(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns of `cells` and of `motions` as means, and the typical `Motion.unexplained` of each piece."""
        cells = (self.cells / np.maximum(self.cells[:, [CELLS]], 1)).T.astype(float)
        motions = (self.motions / (self.motions[:, [FIT]] + 1e-9)).T.astype(float)
        return cells, motions, np.exp(cells[UNEXPLAINED] / (cells[STRUCTURE] + 1e-9)) - LEAST_UNEXPLAINED

    @property
    def lives(self) -> np.ndarray:
        """The number of frames that have each piece."""
        return np.bincount(self.presence[:, 0], minlength=len(self.cells))


def measure(
    pieces: np.ndarray, count: int, channels: np.ndarray, motion: Motion, smooth: np.ndarray, start: int
) -> np.ndarray:
    """`Measures.cells` for a lattice of `pieces` that begins at frame `start` of the blurred frames `smooth`."""
    rows = np.zeros((LANES, *pieces.shape), np.float32)
    rows[CELLS], rows[ENERGIES], rows[STRUCTURE] = 1, channels, motion.structure
    rows[GRADIENT], rows[RESIDUAL] = motion.gradient, motion.residual
    rows[PLACE] = np.indices(pieces.shape[1:])[:, None] * STRIDE + (STRIDE - 1) / 2
    rows[UNEXPLAINED] = motion.structure * np.log(motion.unexplained + np.float32(LEAST_UNEXPLAINED))
    sparse = pieces[:, ::2, ::2]
    curvature = moments(smooth, start + 2 * np.arange(len(pieces)), 2 * STRIDE, sparse.shape[1:])
    return np.hstack([add_rows(rows.reshape(LANES, -1).T, pieces, count), add_rows(curvature, sparse, count)])


def compressed(speed: np.ndarray | float) -> np.ndarray:
    """Pixels a frame on a scale that is logarithmic above a tenth."""
    return np.arcsinh(SLOPE * speed)


def measure_motion(pieces: np.ndarray, regions: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """`Measures.motions` from each frame's cells: their pieces, which lie in `regions`, and velocities and weights."""
    labels = regions.take(pieces)
    # A cell at a border sees both sides, and a few very clean cells must not outvote the rest.
    fit = np.minimum(flow[..., 2], 4) * np.where(dilate(labels) == erode(labels), np.float32(1), np.float32(0.02))
    velocity = np.moveaxis(flow[..., :2], -1, 0)
    speed = np.sqrt(np.square(velocity).sum(0)) + np.float32(1e-6)
    course = velocity * (fit * compressed(speed) / speed)
    # Noise has a speed too, but little once it is blurred.
    weight = blur(fit) + np.float32(1e-9)
    local = blur(course)
    pace, steady = np.sqrt(np.square(local).sum(0)) / weight, np.hypot(*local.sum(1)) / weight.sum(0)
    sums = np.zeros((len(regions), LANES), np.float32)
    for column, values in enumerate([fit, *(fit * velocity), fit * speed, *course, fit * pace, fit * steady]):
        sums[:, column] = np.bincount(pieces.ravel(), values.ravel(), len(regions))
    return sums
