"""Moving textures with known dynamics."""

import numpy as np
from scipy import ndimage as ndi

SHAPE = (12, 64, 96)


def texture(seed, shape=SHAPE[1:], grain=1.0):
    image = np.random.default_rng(seed).normal(size=shape)
    image = sum(size * ndi.gaussian_filter(image, size, mode="wrap") for size in (grain, 3 * grain))
    return (image - image.mean()) / image.std()


def travelling(seed, path, shape=SHAPE[1:]):
    """A texture at each (y, x) offset of `path`."""
    spectrum = np.fft.fft2(texture(seed, shape))
    return np.array([np.fft.ifft2(ndi.fourier_shift(spectrum, offset)).real for offset in path])


def moving(seed, vy=0.0, vx=0.0, shape=SHAPE):
    return travelling(seed, np.outer(np.arange(shape[0]), (vy, vx)), shape[1:])


def beating(seed, period, shape=SHAPE, swing=1.5):
    return travelling(seed, np.outer(np.sin(2 * np.pi * np.arange(shape[0]) / period), (0, swing)), shape[1:])


def flickering(period, shape=SHAPE):
    return np.sin(2 * np.pi * np.arange(shape[0]) / period)[:, None, None] + 0.1 * texture(0, shape[1:])


def scintillating(seed, shape=SHAPE):
    return np.array([texture((seed, t), shape[1:]) for t in range(shape[0])])


def filmed(scene, noise=1.0, seed=0):
    """As an 8-bit camera sees it."""
    grain = np.random.default_rng(seed).normal(0, noise, scene.shape)
    return (128 + 30 * scene + grain).round().clip(0, 255).astype("u1")


def side_by_side(left, right):
    """The clip and its truth, with a wavy border."""
    y, x = np.indices(left.shape[1:])
    truth = np.broadcast_to(x > left.shape[2] / 2 + 6 * np.sin(y / 9), left.shape)
    return filmed(np.where(truth, right, left)), truth


def disc(radius, vy=0.0, vx=0.0, shape=SHAPE):
    """The mask of a disc that crosses the middle of the frame halfway through the clip."""
    t, y, x = np.indices(shape) - np.reshape(shape, (3, 1, 1, 1)) / 2
    return np.hypot(y - vy * t, x - vx * t) < radius
