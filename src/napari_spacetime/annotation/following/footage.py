"""The frames round the one that is being labelled, and how the camera moved between them."""

from collections.abc import Iterator
from copy import copy
from itertools import islice

import numpy as np

from napari_spacetime.annotation.following.alignment import fit_map, flow_to
from napari_spacetime.annotation.following.windows import resample, scaling
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.signals.motion.patches import MIN_SIDE

_LAGS = (3, 7, 14)
"""The frames this far before and after one show what lies behind a moving thing."""
_READ_BYTES, _HELD_BYTES = 64 * 2**20, 768 * 2**20
_CAMERA_PIXELS = 2**15
"""The camera's motion is measured in a picture of at most this size."""
_CAMERA_NOISE = 1e-4
_OPPONENT = np.array([[0.299, 0.587, 0.114], [-0.34, -0.66, 1.0], [1.0, -0.84, -0.16]], np.float32).T
"""RGB to brightness and two colour differences. Those are doubled, since they tell things apart in any light."""


def _halved(pixels: np.ndarray) -> np.ndarray:
    """Sums of 2 × 2 pixels of (y, x, channel)."""
    height, width = (n // 2 * 2 for n in pixels.shape[:2])
    rows = np.add(pixels[0:height:2, :width], pixels[1:height:2, :width], dtype=np.float32)
    pairs = rows.reshape(height // 2, width // 2, 2, -1)
    return np.stack([pairs[:, :, 0, c] + pairs[:, :, 1, c] for c in range(pixels.shape[2])], -1)


class Frame:
    """Frame `t`, as brightness and colour differences of about unit spread, by the clip's `levels_of`."""

    def __init__(self, t: int, pixels: np.ndarray, levels: tuple[float, float]) -> None:
        self.t, self.shape = t, pixels.shape[:2]
        self.camera = np.eye(3)
        """The map from this frame's pixels to where the same scenery is in the first frame of the sweep."""
        self.pixels, self._levels = pixels.reshape(*self.shape, -1), levels
        self._halvings: dict[int, np.ndarray] = {}

    def _halving(self, count: int) -> np.ndarray:
        if count not in self._halvings:
            if count > 1 or (count and (0 in self._halvings or self.pixels.itemsize > 2)):
                picture = _halved(self._halving(count - 1)) / 4
            else:  # a large thing in a large frame never needs the full size as floats
                offset, spread = self._levels
                values = _halved(self.pixels) / 4 if count else self.pixels
                exact = np.float64 if values.itemsize > 2 and not count else np.float32
                picture = (np.subtract(values, offset, dtype=exact) / exact(spread)).astype(np.float32, copy=False)
                if picture.shape[2] == 3:
                    picture = (picture.reshape(-1, 3) @ _OPPONENT).reshape(picture.shape)
            self._halvings[count] = np.ascontiguousarray(picture)
        return self._halvings[count]

    def read(self, matrix: np.ndarray, shape: tuple[int, ...], flow: np.ndarray | None = None) -> np.ndarray:
        """The (channel, y, x) picture of `shape` whose pixels lie in this frame where `matrix` says."""
        step = np.sqrt(abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]))
        count = min(int(np.log2(max(step * 1.1, 1))), min(self.shape).bit_length() - 1)
        return resample(self._halving(count), scaling(0.5**count) @ matrix, shape, flow)

    def to(self, other: "Frame") -> np.ndarray:
        """The map from this frame's pixels to where the same scenery is in `other`."""
        return np.linalg.solve(other.camera, self.camera)


def levels_of(pixels: np.ndarray) -> tuple[float, float]:
    """The typical value and the spread of a frame."""
    sample = pixels[:: max(len(pixels) // 256, 1)].astype(float)
    return float(sample.mean()), float(sample.std()) or 1.0


def _frames(video: Volume, order: range, levels: tuple[float, float]) -> Iterator[Frame]:
    """The frames of `order`, each with its camera. Blocks are read forwards, which is how a video decodes."""
    length = int(np.clip(_READ_BYTES // (np.prod(video.shape[1:]) * np.dtype(video.dtype).itemsize), 1, 32))
    step = 2.0 ** max(np.ceil(np.log2(np.prod(video.shape[1:3]) / _CAMERA_PIXELS) / 2), 0)
    grid, shape = scaling(step), tuple(max(int(n / step), MIN_SIDE) for n in video.shape[1:3])
    camera, last, everywhere = np.eye(3), None, np.ones(shape, np.float32)
    for start in range(0, len(order), length):
        times = order[start : start + length]
        for t, pixels in zip(times, read_frames(video, slice(min(times), max(times) + 1))[:: order.step], strict=True):
            frame = Frame(t, pixels, levels)
            small = frame.read(grid, shape)[0]
            if last is not None:
                back = fit_map(flow_to(small, last, _CAMERA_NOISE), everywhere, _CAMERA_NOISE)
                camera = camera @ grid @ back @ np.linalg.inv(grid)
                if not 1e-6 < np.linalg.cond(camera[:2, :2]) < 1e3 or not 1e-6 < np.linalg.det(camera) < 1e6:
                    camera = np.eye(3)  # after a very long zoom, start afresh
            frame.camera, last = camera, small
            yield frame


class Moment:
    """A `frame`, the `preceding` and `following` ones in the order of a sweep, and a few `earlier` and `later` ones.

    At an end of the clip, one side stands in for the other.
    """

    def __init__(self, held: dict[int, Frame], t: int, way: int, lags: list[int]) -> None:
        self.frame = held[t]
        self.following = held.get(t + way) or held.get(t - way) or self.frame
        self.preceding = held.get(t - way) or self.following
        low, high = min(held), max(held)
        sides = [[min(max(t + side * lag, low), high) for lag in lags] for side in (-way, way)]
        self.earlier, self.later = (
            [held[far] for far in (side if side[0] != t else other)] for side, other in (sides, sides[::-1])
        )

    def turned(self) -> "Moment":
        """The same frame in a sweep that goes the other way."""
        other = copy(self)
        other.preceding, other.following = self.following, self.preceding
        other.earlier, other.later = self.later, self.earlier
        return other


def moments(video: Volume, first: int, last: int, levels: tuple[float, float]) -> Iterator[Moment]:
    """Each frame from `first` to `last`, either way, with its neighbours."""
    way = 1 if last >= first else -1
    frame_bytes = int(np.prod(video.shape[1:])) * (np.dtype(video.dtype).itemsize + 6)
    reach = int(np.clip(_HELD_BYTES // frame_bytes // 2, 1, _LAGS[-1]))
    lags = [min(lag, reach) for lag in _LAGS]
    start, stop = (int(np.clip(t, 0, video.shape[0] - 1)) for t in (first - way * reach, last + way * reach))
    coming = _frames(video, range(start, stop + way, way), levels)
    held = {frame.t: frame for frame in islice(coming, abs(first - start) + reach)}
    for t in range(first, last + way, way):
        held.update((frame.t, frame) for frame in islice(coming, 1))
        held.pop(t - way * (reach + 1), None)
        yield Moment(held, t, way, lags)
