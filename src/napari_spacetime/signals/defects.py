"""Pixels that show nothing of the sample: hot pixels, stuck specks, and the empty borders that registration leaves."""

from dataclasses import dataclass, field

import numpy as np

from napari_spacetime.core.planes import dilate, erode

_HOT_STEP = 4.0
"""A hot pixel stands above its neighbours by this many times their range. No lens draws a point that sharp."""
_MOST_STUCK = 0.2
"""The share of a frame beyond which pixels of one extreme value are the picture itself, as in a binary mask."""
_RARE_ZEROS = 0.001
"""Where a greater share of the frame's middle is zero, zero is an ordinary dark level and marks no border."""


def _no_pixels() -> np.ndarray:
    return np.empty((2, 0), np.intp)


@dataclass(frozen=True, eq=False)
class Defects:
    """Which pixels of a clip to replace by the nearest good ones."""

    pixels: np.ndarray = field(default_factory=_no_pixels)
    """(2, n): the rows and columns that are bad in every frame."""
    sources: np.ndarray = field(default_factory=_no_pixels)
    """(2, n): the good pixel that stands in for each."""
    zero_borders: bool = False
    """Whether zeros that reach in from the frame's edge are missing data. Their width may change with each frame."""

    def repair(self, frames: np.ndarray) -> np.ndarray:
        """(t, y, x) or (t, y, x, 3) `frames` without their defects: a copy, or `frames` itself if they have none."""
        bordered = self.zero_borders and _has_border(frames)
        if not (bordered or self.pixels.size):
            return frames
        frames = frames.copy()
        frames[:, *self.pixels] = frames[:, *self.sources]
        if bordered:
            for frame in frames:
                _fill_border(frame)
            frames[:, *self.pixels] = frames[:, *self.sources]  # some of those lay in the border
        return frames


def _has_border(frames: np.ndarray) -> bool:
    """Whether a quarter of any frame's edge is zero. Fewer zeros are only dark spots."""
    edges = frames[:, 0], frames[:, -1], frames[:, ::4, 0], frames[:, ::4, -1]
    return any(not edge.all() and (edge == 0).reshape(len(edge), -1).mean(1).max() > 0.25 for edge in edges)


def _fill_border(frame: np.ndarray) -> None:
    """Carry each row's first and last good pixel outwards, and the nearest good row into rows that have none."""
    good: np.ndarray = (frame[..., 0] != 0) | (frame[..., 1] != 0) if frame.ndim == 3 else frame != 0
    rows = np.flatnonzero(good.any(1))
    if not rows.size:
        return
    first, last = good.argmax(1), good.shape[1] - 1 - good[:, ::-1].argmax(1)
    left, right = int(first.max()), int(last.min()) + 1
    for columns in (np.arange(left), np.arange(right, good.shape[1])):
        frame[:, columns] = frame[np.arange(len(frame))[:, None], columns.clip(first[:, None], last[:, None])]
    frame[: rows[0]], frame[rows[-1] + 1 :] = frame[rows[0]], frame[rows[-1]]


def _stuck(lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """Pixels that always hold the greatest value, far above all others. Real saturation has a slope leading to it."""
    top = highest.max()
    stuck = lowest == top
    if not 0 < stuck.mean() < _MOST_STUCK:
        return np.zeros_like(stuck)
    others = highest[highest < top]
    return stuck & (others.size > 0 and top - others.max() > others.max() - others.min() > 0)


def _hot(lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """Single pixels that are always far brighter than the eight around them."""
    rows, columns = np.nonzero((lowest == dilate(lowest)) & (lowest - erode(lowest) > 2 * lowest.std()))
    offsets = np.delete(np.indices((3, 3)).reshape(2, -1), 4, axis=1)[..., None]
    ring_low, ring_high = (
        np.pad(plane, 1, "reflect")[rows + offsets[0], columns + offsets[1]] for plane in (lowest, highest)
    )
    top, bottom = ring_high.max(0), ring_low.min(0)
    hot = np.zeros(lowest.shape, bool)
    hot[rows, columns] = (lowest[rows, columns] - top > _HOT_STEP * (top - bottom)) & (top > bottom)
    return hot


def find_defects(frames: np.ndarray) -> Defects:
    """The defects that a few `frames` from all over a clip have in common."""
    height, width = frames.shape[1:3]
    if min(height, width) < 3:
        return Defects()
    middle = frames[:, height // 4 : -(height // 4) or None, width // 4 : -(width // 4) or None]
    borders = Defects(zero_borders=bool(np.count_nonzero(middle) > (1 - _RARE_ZEROS) * middle.size))
    shown = np.where(frames == 0, frames.max(0), frames) if borders.zero_borders and _has_border(frames) else frames
    lowest, highest = (
        plane.astype(float) if plane.ndim == 2 else np.einsum("yxc->yx", plane.astype(float))
        for plane in (shown.min(0), shown.max(0))
    )
    if borders.zero_borders:
        lowest[highest == 0] = highest[highest == 0] = np.median(lowest[::4, ::4])
    bad = _stuck(lowest, highest)
    lowest[bad] = highest[bad] = lowest.min()
    bad |= _hot(lowest, highest)
    if not bad.any():
        return borders
    from scipy import ndimage as ndi

    nearest = ndi.distance_transform_edt(bad, return_distances=False, return_indices=True)
    return Defects(np.array(np.nonzero(bad)), nearest[:, bad], borders.zero_borders)
