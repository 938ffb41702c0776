"""SAM 2 on crops of a frame. Each label gets a crop of its own, so a small thing is magnified."""

from pathlib import Path

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.annotation.following.prompts import Prompt
from napari_spacetime.annotation.following.windows import resample
from napari_spacetime.annotation.sam.network import Network, best_device
from napari_spacetime.annotation.shapes import bounds, overlap
from napari_spacetime.core.box import Box

_SMALL, _LARGE, _FULL = 224, 448, 1024
"""The sides of SAM 2's pictures. The first two fill its windows of attention exactly, and the last is for a GPU."""
_FEW, _SMALL_CROP = 3, 192
"""Among more labels than this, a crop of up to this many pixels gets a smaller picture, which is 4 times as quick."""
_CONTEXT, _MARGIN = 1.4, 64
"""A crop is this many times as wide as its thing, and this many pixels more."""
_NARROWEST = 0.6
"""A thing counts as at least this share as wide as it is long. SAM 2 is used to that much stretching."""
_STRETCH = (0.001, 0.999)
"""The quantiles of a grey crop that become black and white."""


class Sam:
    """The SAM 2 model in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._networks = folder, dict[int, Network]()
        self.has_gpu = best_device()[0].type != "cpu"

    def network(self, crop: Box, labels: int = 1) -> Network:
        """The network whose pictures suit a crop, when so many `labels` are followed."""
        minor, major = (_LARGE, _FULL) if self.has_gpu else (_SMALL, _LARGE)
        side = minor if labels > _FEW and max(crop.shape) <= _SMALL_CROP else major
        if side not in self._networks:
            self._networks[side] = Network(self._folder, side)
        return self._networks[side]

    def outline(self, pixels: np.ndarray, prompt: Prompt, guess: np.ndarray) -> np.ndarray:
        """The (y, x) mask that a prompt on (y, x, channel) `pixels` means. The built-in `guess` tells how large."""
        box, shape = prompt.box, guess.shape
        if box.shape != (1, 1):
            mask = self._reading(pixels, prompt, guess, crop_around(box, np.array(box.shape), shape))
            kept = np.zeros_like(mask)
            kept[box.slices] = mask[box.slices]
            return kept if kept.any() else guess
        extent = np.full(2, 2 * max(bounds(guess).shape) if guess.any() else 1)
        while True:  # the crop grows until it holds the thing
            crop = crop_around(box, extent, shape)
            mask = self._reading(pixels, prompt, guess, crop)
            mask[box.slices] = True
            pieces = ndi.label(mask)[0]
            mask = pieces == pieces[box[:2]]
            reached = bounds(mask).grown(2, shape)
            if reached.meet(crop) == reached:
                return mask & prompt.held if prompt.cut else mask
            extent = 2 * np.array(crop.shape)

    def _reading(self, pixels: np.ndarray, prompt: Prompt, guess: np.ndarray, crop: Box) -> np.ndarray:
        """Of SAM 2's three readings, such as a nucleolus, a nucleus and a cell, the best by it and by the `guess`."""
        corners, clicked = (np.reshape(prompt.box, (2, 2)) - crop[:2]) / crop.shape, prompt.box.shape == (1, 1)
        points, kinds = (corners.mean(0, keepdims=True), [1]) if clicked else (corners, [2, 3])
        readings, expected = self.network(crop).prompted(picture_of(pixels, crop), points, kinds)
        masks = np.zeros((len(readings), *guess.shape), bool)
        masks[:, *crop.slices] = [on_pixels(odds, crop) > 0 for odds in readings]
        return masks[
            np.argmax([own + clicked * overlap(mask, guess) for own, mask in zip(expected, masks, strict=True)])
        ]


def crop_around(box: Box, extent: np.ndarray, shape: tuple[int, ...]) -> Box:
    """The crop for a thing of this (y, x) `extent` at the centre of `box`, within a frame of this `shape`."""
    wanted = _CONTEXT * np.maximum(extent, _NARROWEST * extent.max()) + _MARGIN
    size = np.minimum(wanted.astype(int), shape[:2])
    corner = np.clip((np.add(box[:2], box[2:]) - size) // 2, 0, shape[:2] - size)
    return Box(*corner.tolist(), *(corner + size).tolist())


def picture_of(pixels: np.ndarray, crop: Box) -> np.ndarray:
    """A crop of (y, x, channel) from 0 to 1. Colour photographs stay as they are, and all else is stretched."""
    values = pixels[crop.slices]
    if values.dtype == np.uint8 and values.shape[2] == 3:
        return values / np.float32(255)
    values = values.astype(float)
    low, high = np.quantile(values, _STRETCH)
    return ((values - low) / (high - low or 1)).clip(0, 1)


def on_pixels(odds: np.ndarray, crop: Box) -> np.ndarray:
    """SAM 2's square plane of odds, on the pixels of the crop that it is of."""
    zoom = len(odds) / np.array(crop.shape)
    matrix = np.vstack([np.column_stack([np.diag(zoom), (zoom - 1) / 2]), [0, 0, 1]])
    return resample(np.ascontiguousarray(odds)[..., None], matrix, crop.shape)[0]
