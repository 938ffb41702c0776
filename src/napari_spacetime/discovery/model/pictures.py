"""A model's objects as pictures."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from napari_spacetime.core import scratch
from napari_spacetime.core.lazy import LazyVolume, Volume
from napari_spacetime.discovery.images.masks import reframe
from napari_spacetime.discovery.model.scene import Model, SceneObject


def masks(model: Model) -> Volume:
    """(n, y, x): the whole masks, lazy if they are large."""
    return _per_object(model, _read_masks, model.shape[1:], bool)


def appearances(model: Model) -> Volume:
    """Each object as a frame, lazy if they are large."""
    return _per_object(model, _read_appearances, model.frame_shape, model.dtype)


def cutout(model: Model, item: SceneObject) -> np.ndarray:
    """An object as 8-bit RGBA. Deeper clips are scaled to the range of the background and all objects."""
    photometry = model.photometry
    appearance = item.appearance
    if model.dtype != np.uint8:
        pictures = [model.longest_shot.background, *(t.appearance[:, t.mask] for t in model.objects)]
        low, high = min(float(p.min()) for p in pictures), max(float(p.max()) for p in pictures)
        appearance, photometry = appearance - low, replace(photometry, black=0.0, span=255 / (high - low or 1))
    colours = photometry.frame(np.broadcast_to(appearance, (3, *item.box.shape)), np.dtype(np.uint8))
    return np.dstack([colours, np.full(item.box.shape, 255, np.uint8)]) * item.mask[..., None]


def _per_object(model: Model, read: Callable[..., np.ndarray], frame: tuple[int, ...], dtype: DTypeLike) -> Volume:
    volume = LazyVolume(partial(read, model), (len(model.objects), *frame), dtype)
    return np.asarray(volume) if scratch.fits_in_memory(volume.shape, volume.dtype) else volume


def _read_masks(model: Model, start: int, stop: int) -> np.ndarray:
    return np.stack([reframe(item.mask, item.box, model.frame) for item in model.objects[start:stop]])


def _read_appearances(model: Model, start: int, stop: int) -> np.ndarray:
    out = np.zeros((stop - start, *model.frame_shape), model.dtype)
    for frame, item in zip(out, model.objects[start:stop], strict=True):
        frame[item.box.slices][item.mask] = model.photometry.frame(item.appearance, model.dtype)[item.mask]
    return out
