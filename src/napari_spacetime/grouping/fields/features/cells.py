"""The lattice: cells, and the lanes of their features."""

from dataclasses import dataclass, replace

import numpy as np

from napari_spacetime.core.lanes import LANES

# The lanes of a cell's features. The first DYNAMICS of them count only as far as the cell has structure.
VELOCITY, INCOHERENCE, FINE_ENERGY, COARSE_ENERGY, ACTIVITY = slice(0, 2), 2, slice(3, 6), slice(6, 9), 9
PERIOD, BEAT, DYNAMICS = 10, 11, 12
CONTRAST, BRIGHTNESS, CHROMA = 12, 13, slice(14, 16)


@dataclass(frozen=True)
class Cells:
    """A lattice of cells."""

    features: np.ndarray
    """(t, y, x, LANES) float32."""
    weights: np.ndarray
    """(t, y, x): how far each cell's dynamics can be trusted, from 0 to 1."""
    shifts: np.ndarray
    """(t, y, x, 2): how many cells along y and x the content travels until the next time step."""
    length: int = 1
    """The time steps of the clip's lattice that each of these stands for."""

    def __getitem__(self, steps: slice | list[int]) -> "Cells":
        return Cells(self.features[steps], self.weights[steps], self.shifts[steps], self.length)

    def followed_by(self, later: "Cells") -> "Cells":
        """These time steps and then the `later` ones."""
        names = ("features", "weights", "shifts")
        features, weights, shifts = (np.concatenate([getattr(self, name), getattr(later, name)]) for name in names)
        return Cells(features, weights, shifts, self.length)

    def taken(self, index: np.ndarray) -> "Cells":
        """The lattice in which each cell has the description of the one at its flat `index`."""
        features, shifts = (part.reshape(index.size, -1).take(index, 0) for part in (self.features, self.shifts))
        return Cells(features, self.weights.take(index), shifts, self.length)

    def relative_to_view(self) -> "Cells":
        """Without the motion that each time step's cells share, so that a camera's change of speed makes no border."""
        shared = self.features.mean((1, 2), keepdims=True) * (np.arange(LANES) < PERIOD)
        return replace(self, features=self.features - shared)


def as_lanes(values: np.ndarray) -> np.ndarray:
    """(c, t, y, x) `values` as (t, y, x, LANES); spare lanes are zero."""
    features = np.zeros((*values.shape[1:], LANES), np.float32)
    features[..., : len(values)] = np.moveaxis(values, 0, -1)
    return features
