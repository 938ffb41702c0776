"""The few frames a second that the method needs, and what they say of the clip's levels and noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import frame_ranges, run_blocks
from napari_spacetime.core.clip import Clip, read_frames
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.planes import blur, quantile
from napari_spacetime.core.progress import Progress
from napari_spacetime.discovery.images.planes import Photometry, distance, texture_plane, without_fringes
from napari_spacetime.discovery.shots.steadier import Registration, Steadier
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.discovery import DiscoverySettings

_PAPER_SECONDS = 4.0
_SAMPLES_AT_REST = 6
_BLOCK_BYTES = 2**25
_FLOOR = 0.05
"""The least difference that counts, as a share of the clip's range of levels."""
_NOISE_SIGMAS = 4.0
_MAX_NOISE = 0.13
"""The share of the range of levels that noise may reach; pictures are smoothed until it does not."""
_MAX_PASSES = 6


@dataclass(frozen=True)
class Sampling:
    """Which frames are sampled, and how many samples make a rest."""

    rest_frames: int
    """The paper's atomic interval."""
    note: str = ""

    @classmethod
    def choose(cls, clip: Clip, seconds: float | None) -> "Sampling":
        """The pace for a time at rest, or for the default adapted to the clip."""
        fps, frames = clip.fps, clip.shape[0]
        if fps is None:
            raise SpacetimeError("Discovery needs the frame rate, which this clip does not state; give it as fps.")
        wanted = round(min((seconds or _PAPER_SECONDS) * fps, 1e15))
        if seconds is not None and wanted >= frames:
            raise SpacetimeError(
                f"Nothing can come or go and also rest for {seconds:g} s in a clip of {frames / fps:g} s."
            )
        rest = max(wanted if seconds else min(wanted, frames // 4), 1)
        if rest > wanted:
            return cls(rest, f"Frames are {1 / fps:.3g} s apart, so one frame counts as being at rest.")
        if rest < wanted:
            return cls(
                rest, f"The clip lasts only {frames / fps:.3g} s, so {rest / fps:.3g} s counts as being at rest."
            )
        return cls(rest)

    @property
    def step(self) -> int:
        """Frames from one sample to the next."""
        return max(min(-(-self.rest_frames // _SAMPLES_AT_REST), self.rest_frames // (_SAMPLES_AT_REST - 1)), 1)

    @property
    def rest(self) -> int:
        """Samples that any rest of `rest_frames` holds."""
        return self.rest_frames // self.step

    @property
    def min_stable(self) -> int:
        """Samples that make a stable interval: too few for an object, but enough for a glimpse of the background."""
        return min(self.rest, max((self.rest + 1) // 2, 2), 3)

    def count(self, frames: int) -> int:
        """Samples in a clip of so many frames."""
        return -(-frames // self.step)


def read_samples(clip: Clip, sampling: Sampling, progress: Progress) -> Volume:
    """Every `sampling.step`-th frame, in one pass in order, kept where any of them is quick to reach."""
    data, count = clip.data, sampling.count(clip.shape[0])
    if isinstance(data, np.ndarray):
        return data[:: sampling.step]
    samples = scratch.allocate((count, *data.shape[1:]), data.dtype)
    length = min(max(_BLOCK_BYTES // (math.prod(data.shape[1:]) * np.dtype(data.dtype).itemsize), 1), 16)
    blocks = [
        (window(data, a * sampling.step, b * sampling.step), sampling.step, samples, a)
        for a, b in frame_ranges(count, length)
    ]
    run_blocks(_copy, blocks, progress, "Reading")
    return samples


def _copy(frames: Volume, step: int, samples: Volume, first: int) -> None:
    for k, t in enumerate(range(0, frames.shape[0], step), first):
        samples[k] = read_frames(frames, t)


def measure_photometry(
    samples: Volume, opening: np.ndarray, settings: DiscoverySettings, checkpoint: Callable[[], None]
) -> Photometry:
    """Levels and noise from pairs of samples spread over the clip; colour fringes also from two `opening` frames."""
    count, height, width = samples.shape[:3]
    starts = np.unique(np.linspace(0, count - 2, 5).astype(int))
    stride = max(round(math.sqrt(height * width) / 100), 1)
    values = np.stack([read_frames(samples, k)[::stride, ::stride].copy() for k in {*starts, count - 1}])
    low, high = np.quantile(values.astype(float), [0.001, 0.999])
    span = float(high - low) or float(values.max()) - float(values.min()) or abs(float(high)) or 1.0
    black = float(np.clip(0, low - span, low))
    eight_bit = values.dtype == np.uint8
    side = settings.min_size or min(max(math.sqrt(height * width) / 45, 7), 12, min(height, width) / 3)
    photometry = Photometry(
        black=black,
        span=span,
        white=(255 - black) / span if eight_bit else 1e30,
        floor=max(_FLOOR, (4 if eight_bit and span > 16 else 0) / span) / settings.sensitivity,
        noise=(0.0, 0.0),
        passes=1 + (height * width > 10**6),
        min_area=side**2,
        sensitivity=settings.sensitivity,
    )
    if opening.ndim == 4:
        pairs = (opening, *(read_frames(samples, slice(k, k + 2)) for k in starts[1::2]))
        photometry = replace(photometry, fringes=any(_flickers_in_colour(pair, photometry, settings) for pair in pairs))
    levels, residues = _residues(samples, starts, photometry, settings, checkpoint)
    while True:
        base, slope = _noise_line(levels, residues) * _NOISE_SIGMAS**2
        typical = base + slope * quantile(levels[:, ::4, ::4], 0.5)
        if typical < _MAX_NOISE**2 or photometry.passes >= _MAX_PASSES:
            # What so much smoothing does not calm is no noise, but a picture that keeps changing.
            share = min((1.3 * _MAX_NOISE) ** 2 / max(typical, 1e-12), 1) * settings.sensitivity**-2
            return replace(photometry, noise=(float(base * share), float(slope * share)))
        photometry, residues = replace(photometry, passes=photometry.passes + 1), blur(residues)


def _steadied(pair: np.ndarray, photometry: Photometry, settings: DiscoverySettings) -> tuple[np.ndarray, np.ndarray]:
    """Two frames smoothed, the second in the first's position and light."""
    first, second = (photometry.smooth(photometry.planes(frame)) for frame in pair)
    return first, Steadier(first, photometry, settings).fit(second, Registration.direct(first)).planes


def _flickers_in_colour(pair: np.ndarray, photometry: Photometry, settings: DiscoverySettings) -> bool:
    """Whether much changes from one frame to the other, and most of that is only the colour of fine detail."""
    first, second = _steadied(pair, photometry, settings)
    before = np.mean(distance(second, first) > photometry.floor)
    if before < 0.003:
        return False
    return bool(
        np.mean(distance(without_fringes(second, first, photometry.floor), first) > photometry.floor) < 0.55 * before
    )


def _residues(
    samples: Volume,
    starts: np.ndarray,
    photometry: Photometry,
    settings: DiscoverySettings,
    checkpoint: Callable[[], None],
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, the first picture and what the second adds once it is steadied."""
    levels, residues = [], []
    for k in starts:
        checkpoint()
        first, second = _steadied(read_frames(samples, slice(k, k + 2)), photometry, settings)
        rows = np.arange(first.shape[1]) // 32 % max(first[0].size // 2**18, 1) == 0
        levels.append(texture_plane(first)[rows])
        residues.append(np.nan_to_num(texture_plane(second - first)[rows]))
    return np.stack(levels), np.stack(residues)


def _noise_line(levels: np.ndarray, residues: np.ndarray) -> np.ndarray:
    """The variance of noise at black, and its rise with the level, from the calmer tiles in each band of levels."""
    tile = min(12, *levels.shape[1:])
    count, rows, columns = len(levels), levels.shape[1] // tile, levels.shape[2] // tile
    level, residue = (
        p[:, : rows * tile, : columns * tile].reshape(count, rows, tile, columns, tile) for p in (levels, residues)
    )
    level = np.einsum("nyaxb->nyx", level).ravel() / tile**2
    power = np.einsum("nyaxb,nyaxb->nyx", residue, residue).ravel() / (2 * tile**2)
    live = power > 1e-12  # bars and saturated areas have no noise, and say nothing about the rest
    if live.mean() < 0.3:
        return np.zeros(2)
    level, power = level[live], power[live]
    bands = np.digitize(level, np.linspace(level.min(), level.max(), 7)[1:-1])
    full = [band for band in range(6) if (bands == band).sum() >= max(0.005 * len(level), 12)]
    # For pure noise, this quantile of the tiles' power lies at about 0.8 of the variance.
    overall = quantile(power, 0.25) / 0.8
    if len(full) < 2:
        return np.array([overall, 0.0])
    at = np.array([level[bands == band].mean() for band in full])
    variance = np.array([quantile(power[bands == band], 0.25) / 0.8 for band in full])
    # Shot noise rises in proportion at most. A band that rises faster holds things that moved.
    slopes = (variance[1:] - variance[0]) / (at[1:] - at[0])
    slope = float(np.clip(slopes.min(), 0, overall / max(quantile(level, 0.5), 0.02)))
    return np.array([max(overall - slope * quantile(level, 0.5), 0.0), slope])
