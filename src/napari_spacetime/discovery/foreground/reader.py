"""The true foreground (section 3): what a frame shows that its reconstruction does not."""

from typing import Any

import numpy as np
from scipy import ndimage

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import dilate
from napari_spacetime.discovery.images.masks import without_specks
from napari_spacetime.discovery.model.scene import Model
from napari_spacetime.discovery.outlines.change import changed, difference
from napari_spacetime.discovery.shots.steadier import Steadier
from napari_spacetime.settings.discovery import DiscoverySettings
from napari_spacetime.signals.steadying import camera

_TILE = 8


class ForegroundReader:
    """Computes frames of the foreground, keeping the scene from one to the next while the same objects are present."""

    def __init__(self, model: Model, frames: Volume, settings: DiscoverySettings) -> None:
        self.model, self.frames, self.settings = model, frames, settings
        self._latest: tuple[object, Steadier] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_latest": None}

    def __call__(self, start: int, stop: int) -> np.ndarray:
        return np.stack([self._frame(t) for t in range(start, stop)])

    def _frame(self, t: int) -> np.ndarray:
        model, photometry, latest = self.model, self.model.photometry, self._latest
        key = (model.shot_at(t), model.present(t))
        if latest is None or latest[0] != key:
            scene = photometry.smooth(model.paint(*key, model.frame))
            latest = self._latest = (key, Steadier(scene, photometry, self.settings))
        steadier = latest[1]
        fit = steadier.fit(photometry.smooth(photometry.planes(read_frames(self.frames, t))), model.registration(t))
        tolerance = photometry.shared_tolerance(fit.planes, steadier.scene, fit.registration.light.mean_gain)
        mask = np.zeros(tolerance.shape, bool)
        for box in _busy_boxes(difference(fit.planes, steadier.scene) > tolerance, photometry.min_area):
            picture, ground, limit = (whole[..., *box].copy() for whole in (fit.planes, steadier.scene, tolerance))
            mask[box] |= without_specks(changed(picture, ground, limit, photometry), photometry.min_area / 2)
        if camera.reach(fit.registration.motion, mask.shape) < 0.5 or not mask.any():
            return mask
        return camera.warp(mask[None].astype(np.float32), camera.inverse(fit.registration.motion))[0] > 0.5


def _busy_boxes(differs: np.ndarray, min_area: float) -> list[tuple[slice, slice]]:
    """Boxes, with a margin, on the groups of tiles in which enough pixels differ: most of a frame needs no work."""
    rows, columns = np.divmod(np.flatnonzero(differs), differs.shape[1])
    grid = (differs.shape[0] // _TILE + 1, differs.shape[1] // _TILE + 1)
    counts = np.bincount(rows // _TILE * grid[1] + columns // _TILE, minlength=grid[0] * grid[1]).reshape(grid)
    groups = ndimage.label(dilate(counts >= min(4, min_area / 4), 1))[0]
    totals = np.bincount(groups.ravel(), counts.ravel())[1:]
    return [
        (slice(y.start * _TILE, y.stop * _TILE), slice(x.start * _TILE, x.stop * _TILE))
        for (y, x), total in zip(ndimage.find_objects(groups), totals, strict=True)
        if total >= min_area / 2
    ]


def revised(stored: Volume, old: Model, new: Model, start: int, stop: int) -> np.ndarray:
    """Frames of a saved foreground after a correction, without the source.

    What the old objects explained and the new do not has become foreground; what only the new cover no longer is.
    """
    was, now = old.visible(start, stop) > 0, new.visible(start, stop) > 0
    return np.where(was == now, fetch(stored, slice(start, stop)).astype(bool), was)
