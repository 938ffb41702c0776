"""The motion from each frame of a block to the next, where there is something to follow."""

from collections.abc import Iterator

import numpy as np

from napari_spacetime.core.planes import blur, dilate
from napari_spacetime.signals.levels import Levels
from napari_spacetime.signals.motion.dense import flow_between
from napari_spacetime.signals.motion.patches import STRIDE
from napari_spacetime.signals.steadying import Steadying

SECONDS_PER_VOXEL = 9e-8
BYTES_PER_PIXEL = 100
_BLOCK_PIXELS = 2**21
_FILLED = 1  # cells around texture that take their motion from it


def no_steadying(frames: int) -> Steadying:
    """A steadying that changes nothing."""
    return Steadying(np.zeros((frames, 2)), np.ones(frames), np.zeros(frames), np.zeros(frames, bool))


def block_length(shape: tuple[int, int, int], workers: int) -> int:
    """Frames in a block: a fraction of a second's work, and several blocks for each worker."""
    return int(np.clip(min(_BLOCK_PIXELS // (shape[1] * shape[2]), shape[0] // (3 * workers)), 2, 32))


def step_cells(grey: np.ndarray, levels: Levels, min_texture: float) -> Iterator[np.ndarray]:
    """For each standardised frame but the last, `Flow.cells` to the next one; NaN where there is too little texture."""
    noise = levels.noise / levels.contrast
    for t in range(len(grey) - 1):
        flow = flow_between(grey[t], grey[t + 1], noise)
        brightness = blur(grey[t, ::STRIDE, ::STRIDE])
        noisier = levels.noise_variance(brightness) / noise**2 if noise else 1.0  # bright places have more shot noise
        seen = dilate(flow.texture / np.maximum(noisier, 1), _FILLED) >= min_texture
        yield np.where(seen, flow.cells, np.float32(np.nan))
