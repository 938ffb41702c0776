"""Hot pixels and zero borders, which would spoil the range of levels and pass for things when the light changes."""

from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import LazyVolume, Volume
from napari_spacetime.discovery.sampling.samples import evenly_read
from napari_spacetime.signals.defects import Defects, find_defects

_PROBES = 4
"""Samples in which defects are looked for."""
_BORDER_ZEROS = 0.25
"""A row or a column at the edge belongs to the border if this share of it is zero."""
_MARGIN = 2
"""Pixels by which a border that varies may be wider between two samples."""


@dataclass(frozen=True)
class Repair:
    """What is wrong with a clip's frames."""

    defects: Defects
    inside: Box
    """The part of the frame that no border ever covers."""
    border_varies: bool

    @classmethod
    def find(cls, samples: Volume) -> "Repair":
        """Look at a few samples, and at all if they show that the border varies, as after registration."""
        frames = np.stack(evenly_read(samples, _PROBES))
        # The levels of 8-bit colour are bounded, so a defect does little harm, and green alone is quicker to search.
        video = frames.ndim == 4 and frames.dtype == np.uint8
        defects, whole = find_defects(frames[..., 1].copy() if video else frames), Box(0, 0, *samples.shape[1:3])
        boxes = {_inside(frame) for frame in frames} if defects.zero_borders else {whole}
        if varies := len(boxes) > 1:
            boxes = {_inside(read_frames(samples, k), _MARGIN) for k in range(samples.shape[0])}
        inside = reduce(Box.meet, boxes)
        if 4 * np.prod(inside.shape) < np.prod(whole.shape):  # that is a dark picture, and no border
            inside, varies = whole, False
        return cls(replace(defects, zero_borders=False), inside, varies)

    def picture(self, frames: np.ndarray) -> np.ndarray:
        """The part of some `frames` within the border, with the nearest good pixels in place of hot ones."""
        return self.defects.repair(frames)[:, *self.inside.slices]

    def apply(self, frames: Volume, black: float) -> Volume:
        """The frames, lazy, without hot pixels and with a border of the level `black`, which no light changes."""
        bordered = self.inside.shape != tuple(frames.shape[1:3]) and (self.border_varies or black != 0)
        if not (bordered or self.defects.pixels.size):
            return frames
        return LazyVolume(partial(self._read, frames, black), frames.shape, frames.dtype)

    def _read(self, frames: Volume, black: float, start: int, stop: int) -> np.ndarray:
        out = np.full((stop - start, *frames.shape[1:]), np.array(black).astype(frames.dtype))
        out[:, *self.inside.slices] = self.picture(read_frames(frames, slice(start, stop)))
        return out


def _inside(frame: np.ndarray, margin: int = 0) -> Box:
    """A frame without its border, and `margin` more where it has one. A black frame has none."""
    height, width = frame.shape[:2]
    if all((edge == 0).mean() < _BORDER_ZEROS for edge in (frame[0], frame[-1], frame[:, 0], frame[:, -1])):
        return Box(0, 0, height, width)
    zero = (frame if frame.ndim == 2 else frame[..., 1]) == 0
    if zero.all():
        return Box(0, 0, height, width)
    rows, columns = (np.flatnonzero(~zero.all(axis)) for axis in (1, 0))
    middle = zero[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    rows = rows[0] + np.flatnonzero(middle.mean(1) < _BORDER_ZEROS)
    columns = columns[0] + np.flatnonzero(middle.mean(0) < _BORDER_ZEROS)
    if not (len(rows) and len(columns)):
        return Box(0, 0, height, width)
    top, left, bottom, right = Box.around(rows, columns)
    top, left = top + margin * (top > 0), left + margin * (left > 0)
    return Box(top, left, bottom - margin * (bottom < height), right - margin * (right < width))
