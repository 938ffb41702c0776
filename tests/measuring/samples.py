"""Small clips with known answers."""

import numpy as np
from scipy import ndimage

from napari_spacetime import Clip
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import LazyVolume


def texture(shape=(48, 64), width=1.5, seed=0):
    picture = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), width, mode="wrap")
    return 500 + 30 * picture / picture.std()


def noisy(stack, seed=1):
    return (stack + np.random.default_rng(seed).normal(size=np.shape(stack))).astype(np.float32)


def shifted(pictures, shifts):
    """One picture, or one for each frame, moved by each (dy, dx)."""
    pictures = np.broadcast_to(pictures, (len(shifts), *pictures.shape[-2:]))
    moved = (ndimage.fourier_shift(np.fft.fft2(picture), by) for picture, by in zip(pictures, shifts, strict=True))
    return np.array([np.fft.ifft2(spectrum).real for spectrum in moved])


def fringe(frames=128, period=12.5, amplitude=4.0, shape=(48, 64)):
    """Still tissue whose columns 16 to 40 beat, as a wave that runs downwards. It has no noise."""
    t, y, x = np.ogrid[:frames, : shape[0], : shape[1]]
    wave = np.cos(2 * np.pi * (t - frames // 2) / period - y / 4)
    return texture(shape) + amplitude * wave * ((x >= 16) & (x < 40))


def tissue(peaks, frames, strengths=1.0):
    """A texture that shrinks towards its middle at each peak, by up to 1.6 pixels."""
    squeeze = (strengths * np.exp(-(((np.arange(frames)[:, None] - np.array(peaks)) / 2.5) ** 2))).sum(1)
    picture, (y, x) = texture((32, 64)), np.indices((32, 64))
    return noisy([ndimage.map_coordinates(picture, [y, x + 0.05 * s * (x - 32)], mode="wrap") for s in squeeze])


def glowing(trace):
    return noisy(np.asarray(trace, float)[:, None, None] * np.ones((6, 6)))


def walkers(frames=12):
    """A disc that goes right at 3 pixels a frame, and one that goes down at 1: the frames and their labels."""
    t, y, x = np.ogrid[:frames, :48, :64]
    labels = 5 * (np.hypot(y - 8, x - 10 - 3 * t) < 6) + 900 * (np.hypot(y - 26 - t, x - 20) < 5)
    return noisy(20 + 100 * (labels > 0)), labels.astype(np.uint16)


def lazy(stack):
    return LazyVolume(lambda start, stop: stack[start:stop], stack.shape, stack.dtype)


def with_pause(stack, at, length, fps=10):
    """The clip, with frames `at` to `at + length` not recorded."""
    kept = np.r_[:at, at + length : len(stack)]
    return Clip(stack[kept], Geometry().with_times(kept / fps))
