"""Recording a scene, with the faults of real recordings."""

import cv2
import numpy as np

from scripts.fit_grouping.generated.chance import Chance, blurred
from scripts.fit_grouping.labelled import Labelled, Truth


def _shifted(picture: np.ndarray, shift: np.ndarray, order: int = cv2.INTER_CUBIC) -> np.ndarray:
    matrix = np.array([[1, 0, shift[1]], [0, 1, shift[0]]], float)
    return cv2.warpAffine(picture, matrix, picture.shape[1::-1], flags=order, borderMode=cv2.BORDER_REPLICATE)


def with_faults(chance: Chance, clip: Labelled, often: float = 1.0) -> Labelled:
    """The float32 `clip` under some of: vibration, drift, a flickering lamp, bleaching and a burnt-in clock."""
    stack, frames = clip.stack, len(clip.stack)
    shifts = np.zeros((frames, 2))
    if chance.odds(0.2 * often):
        shifts += chance.rng.uniform(-1, 1, (frames, 2)) * chance.scale(0.1, 1.5)
    if chance.odds(0.08 * often):
        shifts += np.outer(np.arange(frames) - frames / 2, chance.heading(chance.scale(0.01, 0.1)))
    if shifts.any():
        stack = np.array([_shifted(frame, shift) for frame, shift in zip(stack, shifts, strict=True)])
    lamp = np.ones(frames, np.float32)
    if chance.odds(0.15 * often):
        lamp *= 1 + chance.scale(0.005, 0.05) * chance.wander(frames, chance.scale(0.3, 5))
    if chance.odds(0.15 * often):
        lamp *= np.geomspace(1, chance.between(0.55, 1), frames)
    black = stack.min() - chance.between(0, 1) * np.ptp(stack[0])
    stack = black + (stack - black) * lamp.reshape(-1, *[1] * (stack.ndim - 1))
    if chance.odds(0.05 * often):
        ink, place = float(stack.max()), chance.pick((4, 14), (4, stack.shape[1] - 5), (stack.shape[2] - 75, 14))
        size, pace, first = chance.between(0.3, 0.5), chance.pick(0, 0.1, 1, 37), chance.between(0, 999)
        for t, frame in enumerate(stack):
            letters = np.zeros(frame.shape[:2], np.uint8)
            cv2.putText(letters, f"{first + t * pace:06.1f} s", place, cv2.FONT_HERSHEY_SIMPLEX, size, 255)
            frame[letters > 127] = ink

    def truth(t: int) -> Truth:
        known = clip.truth(t)
        return Truth(*(_shifted(plane, shifts[t], cv2.INTER_NEAREST) for plane in (known.allowed, known.contact)))

    return Labelled(stack, clip.times, truth)


def _compressed(chance: Chance, stack: np.ndarray) -> np.ndarray:
    """Like a video codec: blocks lose detail, and those that hardly change are not sent again until a key frame."""
    quality, still, key = int(chance.between(60, 97)), chance.pick(0, chance.between(1, 3)), chance.pick(8, 12, 30, 250)
    out = np.array([cv2.imdecode(cv2.imencode(".jpg", f, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], -1) for f in stack])
    for t in range(1, len(out) if still else 0):
        change = cv2.resize(
            cv2.absdiff(out[t], out[t - 1]).astype(np.float32), None, None, 1 / 8, 1 / 8, cv2.INTER_AREA
        )
        kept = (change.reshape(*change.shape[:2], -1).max(2) < still).repeat(8, 0).repeat(8, 1) & (t % key > 0)
        out[t][kept] = out[t - 1][kept]
    return out


def record(chance: Chance, scene: Labelled, codec: float = 0.15, faults: float = 1.0) -> Labelled:
    """Add noise of about unit spread and the faults of a microscope; a share `codec` of clips is also compressed."""
    stack = np.asarray(scene.stack, np.float32)
    supply = chance.white(stack.shape[1] * 3, *stack.shape[2:])
    if chance.odds(0.2):  # as from a colour filter, a resize or a denoiser
        supply = blurred(supply, chance.between(0.4, 0.9))
        supply /= supply.std() * 1.3
    supply, size = supply.ravel(), stack[0].size
    noise = np.array([supply[at : at + size] for at in chance.rng.integers(0, 2 * size, len(stack))])
    noise = noise.reshape(stack.shape)
    if chance.odds(0.5):
        noise *= np.sqrt(1 + (stack - np.median(stack[0])) / chance.scale(8, 300) + 0j).real.clip(0.3)
    if chance.odds(0.1):  # a scanner's lines
        noise += chance.between(0, 0.3) * chance.white(*stack.shape[:2], *[1] * (stack.ndim - 2))
    before = chance.odds(0.5)  # a registration resamples the noise too
    clip = with_faults(chance, Labelled(stack + noise * before, scene.times, scene.truth), faults)
    stack = clip.stack + noise * (not before)
    if chance.odds(0.1):
        stack = np.minimum(stack, np.quantile(stack[0], chance.between(0.985, 1)))
    if chance.odds(0.05):
        stack = np.maximum(stack, np.quantile(stack[0], chance.between(0, 0.3)))
    if chance.odds(codec):
        gain = min(250 / np.ptp(stack), chance.scale(0.25, 3))
        stack = _compressed(chance, ((stack - stack.min()) * gain + 2).astype(np.uint8))
    elif chance.odds(0.5):
        stack = ((stack - stack.min()) * chance.scale(0.3, 10) + 100).astype(np.int32)
    return Labelled(stack, clip.times, clip.truth)
