"""Recording a scene, with the faults of real recordings."""

import io

import av
import cv2
import numpy as np

from scripts.fit_grouping.generated.chance import Chance, blurred
from scripts.fit_grouping.labelled import Labelled, Truth


def _shifted(picture: np.ndarray, shift: np.ndarray, order: int = cv2.INTER_CUBIC) -> np.ndarray:
    matrix = np.array([[1, 0, shift[1]], [0, 1, shift[0]]], float)
    return cv2.warpAffine(picture, matrix, picture.shape[1::-1], flags=order, borderMode=cv2.BORDER_REFLECT)


def _stage(chance: Chance, frames: int, often: float, stage: bool) -> np.ndarray:
    """(t, 2) shifts by vibration, drift and bumps, and by a `stage` that follows an animal or comes back inexactly."""
    shifts = np.zeros((frames, 2))
    if chance.odds(0.13 * often):
        shifts += chance.rng.uniform(-1, 1, (frames, 2)) * chance.scale(0.1, 2)
    if chance.odds(0.08 * often):
        shifts += np.outer(np.arange(frames) - frames / 2, chance.heading(min(chance.scale(0.02, 0.3), 16 / frames)))
    if chance.odds(0.03 * often):
        shifts[chance.rng.integers(frames) :] += chance.heading(chance.scale(1, 6))
    if stage and chance.odds(0.07):
        shifts += chance.pick(
            chance.white(frames, 2) * chance.scale(1, 4), chance.wander(frames, 30, 2) * chance.scale(3, 14)
        )
    return shifts


def with_faults(chance: Chance, clip: Labelled, often: float = 1.0, stage: bool = False) -> Labelled:
    """The float32 `clip` under some of: a moving stage, a drifting focus, a wavering lamp, bleaching and a clock."""
    stack, frames = clip.stack, len(clip.stack)
    shifts, each = _stage(chance, frames, often, stage), (-1, *[1] * (stack.ndim - 1))
    if shifts.any():
        stack = np.array([_shifted(frame, shift) for frame, shift in zip(stack, shifts, strict=True)])
    if chance.odds(0.04 * often):
        focus = np.abs(chance.wander(frames, chance.scale(2, 40))) * chance.scale(0.05, 0.4)
        stack = np.array([f + min(by, 1) * (blurred(f, 1.2) - f) for f, by in zip(stack, focus, strict=True)])
    lamp = np.ones(frames, np.float32)
    if chance.odds(0.15 * often):
        lamp *= 1 + chance.scale(0.005, 0.05) * chance.wander(frames, chance.scale(0.3, 5))
    if chance.odds(0.15 * often):
        lamp *= np.geomspace(1, chance.between(0.55, 1), frames)
    black = stack[0].min() - chance.between(0, 1) * np.ptp(stack[0])
    stack = black + (stack - black) * lamp.reshape(each)
    if chance.odds(0.04 * often):
        ink, place = float(stack.max()), chance.pick((4, 14), (4, stack.shape[1] - 5), (stack.shape[2] - 75, 14))
        size, pace, first = chance.between(0.3, 0.5), chance.pick(0, 0.1, 1, 37), chance.between(0, 999)
        for t, frame in enumerate(stack):
            letters = np.zeros(frame.shape[:2], np.uint8)
            cv2.putText(letters, f"{first + t * pace:06.1f} s", place, cv2.FONT_HERSHEY_SIMPLEX, size, 255)
            frame[letters > 127] = ink

    def truth(t: int) -> Truth:
        return Truth(*(_shifted(plane, shifts[t], cv2.INTER_NEAREST) for plane in vars(clip.truth(t)).values()))

    return Labelled(stack.astype(np.float32, copy=False), clip.times, truth)


def compressed(chance: Chance, stack: np.ndarray) -> np.ndarray:
    """uint8 frames of an even size, after H.264 or, less often, JPEG."""
    if chance.odds(0.25):
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(chance.between(55, 97))]
        return np.array([cv2.imdecode(cv2.imencode(".jpg", frame, quality)[1], -1) for frame in stack])
    file, layout = io.BytesIO(), "rgb24" if stack.ndim == 4 else "gray"
    options = {"crf": str(int(chance.between(14, 29))), "g": chance.pick("8", "12", "30", "250"), "threads": "1"}
    with av.open(file, "w", "h264") as container:
        stream = container.add_stream("libx264", 25, options | {"preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = stack.shape[1:3]
        for frame in (*(av.VideoFrame.from_ndarray(np.ascontiguousarray(f), layout) for f in stack), None):
            container.mux(stream.encode(frame))
    with av.open(io.BytesIO(file.getvalue()), format="h264") as container:
        return np.array([frame.to_ndarray(format=layout) for frame in container.decode(video=0)])


def toned(chance: Chance, stack: np.ndarray) -> np.ndarray:
    """Perhaps clipped at either end, and under a gamma, which is also what a colour table does to brightness."""
    if chance.odds(0.1):
        stack = np.minimum(stack, np.quantile(stack[0], chance.pick(chance.between(0.97, 1), chance.between(0.9, 1))))
    if chance.odds(0.05):
        stack = np.maximum(stack, np.quantile(stack[0], chance.between(0, 0.4)))
    if chance.odds(0.15):
        low, reach = stack.min(), np.ptp(stack) + np.float32(1e-6)
        stack = reach * ((stack - low) / reach + np.float32(0.02)) ** np.float32(chance.scale(0.55, 1.7))
    return stack


def tinted(chance: Chance, stack: np.ndarray) -> np.ndarray:
    """A grey sample as a colour camera sees it: its parts, and those of the view, differ in hue."""
    uneven = cv2.resize(chance.grain(40), stack.shape[:0:-1]) * stack[0].std() * chance.between(0, 0.5)
    parts = np.abs(stack - np.median(stack[0])) * chance.between(0, 0.6) + uneven
    return stack[..., None] * (1 + chance.pick(0.2, 0.7) * chance.white(3)).clip(0.1) + parts[..., None] * (
        0.4 * chance.white(3)
    )


def noise_for(chance: Chance, stack: np.ndarray) -> np.ndarray:
    """Noise of about unit spread, which may be smoothed in space or time, rise with the light, or run in lines."""
    supply = chance.white(stack.shape[1] * 3, *stack.shape[2:])
    if chance.odds(0.25):  # as from a colour filter, a resize or a denoiser
        supply = blurred(supply, chance.between(0.4, 1))
        supply /= supply.std() * 1.3
    supply, size = supply.ravel(), stack[0].size
    noise = np.array([supply[at : at + size] for at in chance.rng.integers(0, 2 * size, len(stack))])
    noise = noise.reshape(stack.shape)
    if chance.odds(0.08):
        for t in range(1, len(noise)):
            noise[t] = 0.6 * noise[t] + 0.8 * noise[t - 1]
    if chance.odds(0.5):
        noise *= np.sqrt((1 + (stack - np.median(stack[0])) / chance.scale(8, 300)).clip(0.1))
    if chance.odds(0.1):  # a scanner's lines
        noise += chance.between(0, 0.3) * chance.white(*stack.shape[:2], *[1] * (stack.ndim - 2))
    return noise


def record(chance: Chance, scene: Labelled, codec: float = 0.15, faults: float = 1.0, stage: bool = False) -> Labelled:
    """Add noise of about unit spread and the faults of a microscope; a share `codec` of clips is also compressed."""
    stack = np.asarray(scene.stack, np.float32)
    if stack.ndim == 3 and chance.odds(0.05):
        stack = tinted(chance, stack)
    noise, before = noise_for(chance, stack), chance.odds(0.5)  # a registration resamples the noise too
    clip = with_faults(chance, Labelled(stack + noise if before else stack, scene.times, scene.truth), faults, stage)
    stack = toned(chance, clip.stack if before else clip.stack + noise)
    if chance.odds(codec):
        gain = min(250 / np.ptp(stack), chance.scale(0.5, 4))
        stack = compressed(chance, ((stack - stack.min()) * gain + 2).astype(np.uint8))
    elif chance.odds(0.4):
        stack = ((stack - stack.min()) * chance.scale(0.5, 10) + 100).clip(max=65535).astype(np.uint16)
    return Labelled(stack, clip.times, clip.truth, scene.steady)
