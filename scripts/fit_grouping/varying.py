"""Variations of a real clip, as other laboratories and cameras might have recorded it."""

import cv2
import numpy as np

from scripts.fit_grouping.generated.camera import compressed, noise_for, tinted, toned, with_faults
from scripts.fit_grouping.generated.chance import SIDE, Chance, blurred
from scripts.fit_grouping.labelled import DEAD, FLASHING, THING, Labelled, Truth, truth_of_things


def _times(chance: Chance, clip: Labelled, laboratory: bool, shortest: int) -> np.ndarray:
    """The moments of a stretch around a labelled frame: quicker or slower, perhaps backwards, or there and back."""
    frames, middle = len(clip.stack), chance.pick(*clip.times)
    step = chance.pick(1, 1, 1, 1, 2, 3, 1 / 2, 1 / 3) if laboratory else chance.pick(1, 1, 1, 2)
    step = (step if frames > 8 * step else 1) * chance.pick(-1, 1)
    length = int(chance.pick(chance.scale(6, 60), chance.scale(25, 130)) if laboratory else chance.scale(6, 36))
    length = max(length, int(shortest / abs(step)))
    times = middle + step * np.arange(-length, length)
    times = times[(times >= 0) & (times <= frames - 1)]
    nearness = np.abs((times - middle) / step + chance.between(-0.4, 0.4) * length)
    times = times[np.sort(nearness.argsort()[:length])].round(6)
    return np.r_[times, times[-2:0:-1], times] if laboratory and length < 40 and chance.odds(0.1) else times


def _placing(chance: Chance, known: Truth, laboratory: bool) -> tuple[np.ndarray, tuple[int, int], float]:
    """The matrix that zooms, stretches and perhaps turns a frame; the (width, height) that it fills; and its zoom."""
    shape, things = np.array(known.allowed.shape[::-1]), np.argwhere(known.allowed & (THING | FLASHING) > 0)
    if laboratory:
        zoom = chance.pick(1, chance.scale(0.55, 1.6), chance.scale(0.55, 1.6), chance.scale(1, 3))
    else:
        zoom = chance.pick(0.5, 0.5, chance.scale(0.33, 1), 1)
    zoom = max(zoom, 56 / shape.min())
    stretch = np.array([1, 1]) if zoom == 1 else np.exp(0.08 * chance.white(2))
    size = np.minimum(shape * zoom * stretch, SIDE if laboratory else 1.6 * SIDE).astype(int) // 8 * 8
    middle = chance.rng.uniform(0, shape)
    if len(things) and chance.odds(0.8):
        middle = things[chance.rng.integers(len(things)), ::-1] + chance.rng.uniform(-0.35, 0.35, 2) * size / zoom
    corner = (middle * zoom * stretch - size / 2).clip(0, np.maximum(shape * zoom * stretch - size, 0)).round()
    matrix = np.c_[np.diag(zoom * stretch), (zoom * stretch - 1) / 2 - corner]
    if laboratory and zoom != 1 and chance.odds(0.6):
        matrix = cv2.getRotationMatrix2D((size / 2).tolist(), chance.between(0, 90), 1) @ np.r_[matrix, [[0, 0, 1]]]
    return matrix, tuple(size.tolist()), zoom


def _degraded(chance: Chance, stack: np.ndarray, noisy: bool) -> np.ndarray:
    """With some of: softer or harsher optics, uneven light, dirt, and more noise."""
    reach, size = np.ptp(stack[0]), stack.shape[2:0:-1]
    if chance.odds(0.2):
        sigma, share = chance.scale(0.6, 4), chance.between(-0.8, 0.6)
        stack = np.array([frame + share * (blurred(frame, sigma) - frame) for frame in stack])
    for pattern, strength in ((chance.grain(40), 0.25), (chance.texture(), 0.04)):
        if stack.ndim == 3 and chance.odds(0.2):
            stack = stack + cv2.resize(pattern, size) * (reach * strength * chance.scale(0.1, 1))
    if noisy or chance.odds(0.35):
        level = np.float32(reach * chance.scale(0.002, 0.02))
        stack = stack + level * noise_for(chance, stack / level)
    return stack


def varied(chance: Chance, clip: Labelled, laboratory: bool, shortest: int = 0) -> Labelled:
    """A part of `clip` at another size and pace, with other faults. A few are dead: one frame with fresh noise.

    The part spans at least the `shortest` number of frames in which what is labelled shows.
    """
    times, dead = _times(chance, clip, laboratory, shortest), laboratory and chance.odds(0.07)
    known = np.flatnonzero(np.isin(times, clip.times))
    matrix, size, zoom = _placing(chance, clip.truth(int(times[chance.pick(*known)])), laboratory)

    def placed(picture: np.ndarray, order: int) -> np.ndarray:
        return cv2.warpAffine(picture, matrix, size, flags=order, borderMode=cv2.BORDER_REFLECT)

    order = chance.pick(cv2.INTER_LINEAR, cv2.INTER_CUBIC)
    times = np.full(min(len(times), 40), times[0] // 1) if dead else times
    frames = {
        t: placed(blurred(clip.stack[t].astype(np.float32), 0.4 / zoom * (zoom < 0.8)), order)
        for t in np.union1d(np.floor(times), np.ceil(times)).astype(int).tolist()
    }
    stack = np.array([frames[t // 1] * (1 - t % 1) + frames[-(-t // 1)] * (t % 1) for t in times.tolist()])
    if stack.ndim == 4:
        stack = stack.mean(3) if chance.odds(0.25) else stack[..., chance.rng.permutation(3)]
    elif chance.odds(0.04):
        stack = tinted(chance, stack)

    def truth(t: int) -> Truth:
        planes = [placed(plane, cv2.INTER_NEAREST) for plane in vars(clip.truth(int(times[t]))).values()]
        return Truth(*(cv2.medianBlur(plane, 3) if zoom > 1.5 else plane for plane in planes))

    lifeless = truth_of_things(np.zeros(size[::-1]), DEAD)
    stack = _degraded(chance, stack, dead or (zoom > 1.6 and chance.odds(0.6)))
    scene = Labelled(stack, np.arange(len(stack)), lambda t: lifeless) if dead else Labelled(stack, known, truth)
    scene = with_faults(chance, scene, 3.5 if dead else 1.1 * laboratory, laboratory)
    scene.stack = toned(chance, scene.stack)
    if laboratory and chance.odds(0.12):
        levels = (scene.stack - scene.stack.min()) * (255 / np.ptp(scene.stack))
        scene.stack = compressed(chance, levels.astype(np.uint8))
    return scene
