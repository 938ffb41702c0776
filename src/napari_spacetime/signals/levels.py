"""The grey levels of a clip, measured once so that every block treats them alike."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.clip import Clip, read_frames, to_grey

_WINDOWS = 3
_SAMPLE_PIXELS = 2**14
_TILE = 8


@dataclass(frozen=True)
class Levels:
    """Typical value, spread and noise (both standard deviations), in the clip's own grey levels."""

    offset: float
    contrast: float
    noise: float

    def standardise(self, frames: np.ndarray) -> np.ndarray:
        """float32 grey frames of about zero mean and unit spread, whatever the camera's offset and gain."""
        return to_grey(frames, self.offset, 1 / self.contrast)


def sample_starts(frames: int) -> list[int]:
    """The first frames of the few runs of three that stand for a clip."""
    return np.unique(np.linspace(0, frames - 3, 2 * _WINDOWS + 1)[1::2].astype(int)).tolist()


def measure_levels(clip: Clip) -> Levels:
    """Measure a few short runs of frames. The clip needs three frames or more."""
    frames, height, width = clip.shape
    rows = np.arange(height)
    rows = rows[rows // (_TILE + 2) % max(min(height * width // _SAMPLE_PIXELS, height // (4 * _TILE)), 1) == 0]
    sample = np.concatenate([read_frames(clip.data, slice(t, t + 3))[:, rows] for t in sample_starts(frames)])
    offset = float(sample[::3].mean(dtype=float))
    reach = max(float(sample.max()) - offset, offset - float(sample.min()))
    if reach <= 1e-12 * abs(offset):
        return Levels(offset, abs(offset) or 1.0, 0.0)
    grey = to_grey(sample, offset, 1 / reach)
    noise = _noise(grey.reshape(-1, 3, *grey.shape[1:])) * reach
    if sample.dtype.kind in "ui":
        noise = max(noise, 12**-0.5)  # rounding to whole levels
    return Levels(offset, float(grey.std()) * reach or reach, noise)


def _noise(runs: np.ndarray) -> float:
    """The second difference along all three axes cancels most structure, and the calmest tiles hold the least."""
    if min(runs.shape[2:]) < _TILE + 2:
        return 0.0
    rest = np.diff(np.diff(np.diff(runs, 2, axis=1)[:, 0], 2, axis=1), 2, axis=2)
    count, rows, columns = len(rest), rest.shape[1] // _TILE, rest.shape[2] // _TILE
    tiles = rest[:, : rows * _TILE, : columns * _TILE].reshape(count, rows, _TILE, columns, _TILE)
    power = np.einsum("nyaxb,nyaxb->nyx", tiles, tiles) / (_TILE**2 * 6**3)
    # Saturated areas and letterbox bars have no noise at all, and say nothing about the rest.
    live = power[power > 1e-14]
    # For pure noise, this quantile of the tiles' power lies at 0.7 of the variance.
    return float(np.sqrt(np.quantile(live, 0.15) / 0.7)) if live.size > 0.5 * power.size else 0.0
