"""The motion from each frame of a block to the next, where there is something to follow."""

from collections.abc import Iterator

import numpy as np

from napari_spacetime.core.clip import Clip
from napari_spacetime.core.planes import blur
from napari_spacetime.signals.levels import Levels
from napari_spacetime.signals.motion.dense import Flow, flow_between
from napari_spacetime.signals.motion.patches import STRIDE
from napari_spacetime.signals.motion.paths import LONGEST_STEP

SECONDS_PER_VOXEL = 9e-8
BYTES_PER_PIXEL = 100
_BLOCK_PIXELS = 2**21
_POOL = 4  # passes of blur over the cells
_LEAST_MATCH = 0.7  # of `Flow.match`, for a smooth field; white noise stays under it
_BANDING = 0.25  # squared grey levels: the noise that has as much texture as the steps of a slope in whole numbers
_BARE, _STRONG = 1.5, 4.0  # times the least texture: what noise alone may reach in one cell, and what it cannot
_LONG = 5.0  # pixels, beyond which the scatter that is allowed grows with the square of the step
_PER_PIXEL, _MOST_ADDED = 4.0, 2.5  # what is added to that for the field's scatter


def block_length(shape: tuple[int, int, int], workers: int) -> int:
    """Frames in a block: a fraction of a second's work, and several blocks for each worker."""
    return int(np.clip(min(_BLOCK_PIXELS // (shape[1] * shape[2]), shape[0] // (3 * workers)), 2, 32))


def pauses(clip: Clip) -> np.ndarray:
    """(t,) bool: the frames after which so long passed that nothing can be followed to the next."""
    return clip.geometry.steps(np.arange(clip.shape[0]) + clip.geometry.origin[0]) * (clip.fps or 1) > LONGEST_STEP


def _typical(values: np.ndarray, least: float, most: float = np.inf) -> np.ndarray:
    """The geometric mean around each cell, which a thin line of high values hardly moves. They count up to `most`."""
    return np.exp(blur(np.log(np.minimum(values, most) + np.float32(least)), _POOL)) - np.float32(least)


def _textured(texture: np.ndarray, least: float) -> np.ndarray:
    """Where there is something to follow. Faint texture is pooled, but a blank place borrows none from an edge."""
    borrowed = (texture < _BARE * least) & (blur(texture, _POOL) > _STRONG * least)
    return (_typical(texture, 0.5, 2 * least) >= least) & ~borrowed


def _matches(flow: Flow) -> np.ndarray:
    """Where the next frame shows the same thing. A codec's noise passes for texture, but fails this.

    Noise is matched by chance at scattered places, so the more the field scatters, the better the match has to be.
    Long steps that share a direction are no such chance, and differ more between neighbours, so they may scatter more.
    """
    shared = np.hypot(*blur(flow.cells, _POOL))
    scatter = _typical(np.hypot(*(flow.cells - blur(flow.cells))) / np.maximum(shared / _LONG, 1) ** 2, 0.01)
    return _typical(flow.match, 0.1, 2 * _MOST_ADDED) > _LEAST_MATCH + np.minimum(_PER_PIXEL * scatter, _MOST_ADDED)


def step_cells(
    grey: np.ndarray, dtype: np.dtype, levels: Levels, min_texture: float, paused: np.ndarray
) -> Iterator[np.ndarray]:
    """For each standardised frame but the last, `Flow.cells` to the next one. `dtype` is the clip's own.

    They are NaN where there is too little texture or no match, and after the frames that are `paused`.
    """
    noise = levels.noise / levels.contrast
    least = max(_BANDING / levels.noise**2, 1) if noise and dtype.kind in "ui" else 1
    for t in range(len(grey) - 1):
        flow = flow_between(grey[t], grey[t + 1], noise)
        brightness = blur(grey[t, ::STRIDE, ::STRIDE])
        noisier = levels.noise_variance(brightness) / noise**2 if noise else 1.0  # bright places have more shot noise
        seen = (_textured(flow.texture / np.maximum(noisier, least), min_texture) & _matches(flow)) | (min_texture == 0)
        yield np.where(seen & ~paused[t], flow.cells, np.float32(np.nan))
