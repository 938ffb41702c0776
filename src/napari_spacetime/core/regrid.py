"""Reading labels on another grid of the same source: a longer or shorter part, a crop, or another scale."""

import numpy as np

from napari_spacetime.core.geometry import Geometry


class Regridding:
    """Gives each voxel of a target grid the label that lies under its centre. A grid is a (t, y, x) and its place.

    For each axis, `indices` has the labels' index under each of the target's, and `covered` whether that exists.

    >>> half = Regridding((1, 1, 2), Geometry(origin=(0, 0, 1), downscale=2), (1, 1, 6), Geometry())
    >>> half.picture(np.array([[7, 8]]), beyond=0).tolist()
    [[0, 7, 7, 8, 8, 0]]
    """

    def __init__(
        self, shape: tuple[int, ...], place: Geometry, target_shape: tuple[int, ...], target_place: Geometry
    ) -> None:
        steps, target_steps = ((1, one.downscale, one.downscale) for one in (place, target_place))
        self.indices: list[np.ndarray] = []
        for axis, length in enumerate(target_shape):
            centres = target_place.origin[axis] + (np.arange(length) + 0.5) * target_steps[axis]
            self.indices.append(np.floor((centres - place.origin[axis]) / steps[axis]).astype(int))
        self.covered = [(under >= 0) & (under < n) for under, n in zip(self.indices, shape, strict=True)]
        self._same = all(np.array_equal(self.indices[axis], np.arange(shape[axis])) for axis in (1, 2))

    def picture(self, labels: np.ndarray, beyond: int = 0) -> np.ndarray:
        """One (y, x) frame or mask on the target grid, with `beyond` where it does not reach."""
        if self._same:
            return labels
        out = labels.take(self.indices[1], 0, mode="clip").take(self.indices[2], 1, mode="clip")
        out[~self.covered[1]] = out[:, ~self.covered[2]] = beyond
        return out
