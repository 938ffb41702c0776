"""Small clips whose truth is exact."""

import numpy as np
from scipy import ndimage as ndi

SHAPE = (12, 64, 96)


def disc(y, x, radius, shape=SHAPE[1:]):
    rows, columns = np.indices(shape)
    return np.hypot(rows - y, columns - x) <= radius


def circle(y, x, radius, points=24):
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return np.column_stack([y + radius * np.sin(angles), x + radius * np.cos(angles)])


def texture(seed, shape=SHAPE[1:]):
    values = ndi.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.2, mode="wrap")
    return values / values.std()


def swinging(path, radius=10, shape=SHAPE[1:]):
    """A disc with the look of its background at each (y, x) of `path`, or absent at None; and its masks."""
    ground, skin = texture(0, shape), texture(1, shape)
    masks = np.array([disc(*at, radius, shape) if at else np.zeros(shape, bool) for at in path])
    frames = [np.where(mask, np.roll(skin, at or 0, (0, 1)), ground) for mask, at in zip(masks, path, strict=True)]
    return np.array(frames, np.float32), masks


def streams(seed=0, border=48):
    """One texture that flows left up to the column `border`, and right beyond it; and the labels 1 and 2."""
    picture, right = texture(seed), np.arange(SHAPE[2]) >= border
    frames = [np.where(right, np.roll(picture, t, 1), np.roll(picture, -t, 1)) for t in range(SHAPE[0])]
    return np.array(frames, np.float32), np.broadcast_to(1 + right, SHAPE)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def two_parcels():
    """At 2 frames a second, discs that arrive in frames 20 and 40 and stay to the 70th."""
    stack = np.repeat(120 + 12 * texture(0)[None], 70, 0)
    for seed, (first, x) in enumerate([(20, 25), (40, 70)], 1):
        stack[first:, disc(32, x, 12)] = (200 + 12 * texture(seed))[disc(32, x, 12)]
    return (stack + np.random.default_rng(0).normal(0, 1, stack.shape)).astype(np.uint8)
