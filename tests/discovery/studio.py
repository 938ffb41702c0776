"""Small fixed-camera clips with exact truth, and the checks that a result matches one."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

SHAPE = (96, 128)
FPS = 3
COLOURS = [(200, 70, 60), (60, 90, 200), (210, 190, 60), (60, 170, 90), (170, 70, 190), (50, 180, 190)]
ROWS, COLUMNS = np.indices(SHAPE)


def surface(seed, colour=(128, 128, 128), contrast=16, shape=SHAPE):
    noise = np.random.default_rng(seed).normal(size=(2, *shape))
    grain = ndimage.gaussian_filter(noise[0], 1) + 4 * ndimage.gaussian_filter(noise[1], 4)
    return (np.array(colour) + contrast * (grain / grain.std())[..., None]).astype(np.float32)


def disc(y, x, radius):
    return np.hypot(ROWS - y, COLUMNS - x) < radius


def block(top, left, height, width):
    return (top <= ROWS) & (top + height > ROWS) & (left <= COLUMNS) & (left + width > COLUMNS)


@dataclass
class Take:
    stack: np.ndarray
    masks: list
    present: np.ndarray
    visible: np.ndarray
    foreground: np.ndarray
    room: np.ndarray


def shoot(props, frames=100, *, walks=(), alter=None, noise=2.0, seed=0, skins=None, room=None):
    """Film `props`, back to front, each (mask, start, stop, start, stop, ...). A walker passes at each of `walks`."""
    rng = np.random.default_rng(seed)
    room = surface(seed) if room is None else room
    skins = skins or [surface(seed + 1 + i, COLOURS[i % len(COLOURS)]) for i in range(len(props))]
    present = np.zeros((len(props), frames), bool)
    for row, (_, *times) in zip(present, props, strict=True):
        for start, stop in np.reshape(times, (-1, 2)):
            row[start:stop] = True
    visible, foreground = np.zeros((frames, *SHAPE), np.uint8), np.zeros((frames, *SHAPE), bool)
    stack, coat = np.empty((frames, *SHAPE, 3), np.uint8), surface(seed + 99, (40, 45, 70))
    grain = rng.standard_normal((2 * SHAPE[0], 2 * SHAPE[1], 3), np.float32) * noise
    for t in range(frames):
        frame = room.copy()
        for i in np.flatnonzero(present[:, t]):
            np.copyto(frame, skins[i], where=props[i][0][..., None])
            visible[t][props[i][0]] = i + 1
        for when in walks:
            if abs(t - when) < 6:
                body = block(8, 52 + 18 * (t - when), 80, 24)
                frame[body] = np.roll(coat, 18 * t, 1)[body]
                foreground[t] |= body
        frame = alter(frame, t) if alter else frame
        y, x = rng.integers(SHAPE)
        stack[t] = np.clip(frame + grain[y : y + SHAPE[0], x : x + SHAPE[1]] + 0.5, 0, 255)
    masks = [(visible == i + 1).any(0) for i in range(len(props))]
    return Take(stack, masks, present, visible, foreground, room)


def iou(a, b):
    return (a & b).sum() / max((a | b).sum(), 1)


def assert_solved(found, take, *, overlap=0.92, frames_off=4, foreground=0.85):
    """The right objects, whole masks, times, front objects and foreground."""
    assert len(found.masks) == len(take.masks), found.stays
    labels = np.zeros(len(take.masks) + 1, int)
    for i, (mask, present) in enumerate(zip(take.masks, take.present, strict=True)):
        j = np.argmax([iou(mask, m) + iou(present, p) for m, p in zip(found.masks, found.present, strict=True)])
        assert iou(mask, found.masks[j]) >= overlap, iou(mask, found.masks[j])
        assert (found.present[j] != present).sum() <= frames_off, found.stays
        labels[j + 1] = i + 1
    hit = take.visible[::3] > 0
    if hit.any():
        assert np.mean(labels[found.visible[::3]][hit] == take.visible[::3][hit]) > overlap - 0.03
    moving, truth = found.foreground[::3], take.foreground[::3]
    if truth.any():
        assert 2 * (moving & truth).sum() / (moving.sum() + truth.sum()) >= foreground
    else:
        assert moving.mean() < 0.003
