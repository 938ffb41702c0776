"""What the samples say of the clip's levels and noise."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.planes import blur, quantile
from napari_spacetime.discovery.images.planes import LUMA, Photometry, distance, texture_plane, without_fringes
from napari_spacetime.discovery.sampling.repair import Repair
from napari_spacetime.discovery.sampling.samples import for_each
from napari_spacetime.discovery.shots.steadier import Steadier
from napari_spacetime.settings.discovery import DiscoverySettings
from napari_spacetime.signals.levels import noise_line

_PAIRS = 5
"""Pairs of samples, spread over the clip, that stand for it."""
_LAG_SHARE, _LONGEST_LAG = 10, 4
"""A pair is this part of the clip apart, up to so many samples. Codecs copy the noise from one frame to the next."""
_COPIED = 0.25
"""A pair of 8-bit frames that usually differ by fewer grey levels is such a copy, and is left out."""
_TAIL = 0.001
"""The share of values at either end that is left out of the range of levels."""
_FLOOR = 0.05
"""The least difference that counts, as a share of that range."""
_CODEC_LEVELS = 4
"""In 8-bit footage it is at least so many grey levels, by which compression errs."""
_NOISE_SIGMAS = 4.0
_MAX_NOISE = 0.13
"""The share of the range that noise may reach; pictures are smoothed until it does not, up to `_MAX_PASSES` times."""
_MAX_PASSES = 6
_NOISE_CAP = 1.3 * _MAX_NOISE
"""What so much smoothing does not calm is no noise, but a picture that keeps changing."""
_LARGE_FRAME = 10**6
"""Pixels from which a frame is smoothed twice: its detail is rarely as fine as they are."""
_SIDES_ACROSS, _SIDE_RANGE = 45, (7, 12)
"""By default the smallest object is a square that fits so often across the frame, with a side within this range."""
_FRINGE_SHARE, _FRINGE_REST = 0.003, 0.55
"""Colour flickers if this share of a frame changes, and ignoring the colour of fine detail leaves that share of it."""
_FRINGE_ROWS = 3
"""One in so many rows is tried first. It is odd, so as to see both fields of interlaced video."""


def measure_photometry(
    samples: Volume, opening: np.ndarray, repair: Repair, settings: DiscoverySettings, checkpoint: Callable[[], None]
) -> Photometry:
    """Levels and noise from pairs of samples; colour fringes also from the clip's two `opening` frames."""
    count = samples.shape[0]
    lag = min(max(count // _LAG_SHARE, 1), _LONGEST_LAG)
    starts = np.unique(np.linspace(0, count - 1 - lag, _PAIRS).astype(int)).tolist()
    pairs = [repair.picture(np.stack([read_frames(samples, k), read_frames(samples, k + lag)])) for k in starts]
    photometry = _levels([*(pair[0] for pair in pairs), pairs[-1][1]], samples.shape[1:3], settings)
    fits = []
    for fit in for_each(partial(_steadied, photometry=photometry, settings=settings), pairs, samples.shape[1:3]):
        checkpoint()
        fits.append(fit)
    steadied = [(first, second) for first, second, same in fits if same] or [fit[:2] for fit in fits]
    if opening.ndim == 4:
        first, second = (photometry.smoothed(frame) for frame in repair.picture(opening))
        tried = ((first, second), *steadied[1::2])  # successive frames hardly need steadying
        if any(_flickers_in_colour(*pair, photometry.floor) for pair in tried):
            photometry = replace(photometry, fringes=True)
            steadied = [(first, without_fringes(second, first, photometry.floor)) for first, second in steadied]
    height, width = repair.inside.shape
    rows = np.flatnonzero(
        np.arange(height) // 32 % max(height * width // 2**18, 1) == 0
    )  # bands of a large frame are enough
    levels = np.stack([texture_plane(first)[rows] for first, _ in steadied])
    residuals = np.stack([texture_plane(second)[rows] for _, second in steadied]) - levels
    np.copyto(residuals, 0, where=np.isnan(residuals))
    spreads = np.array([quantile(np.abs(residual[::4, ::4]), 0.5) for residual in residuals])
    fresh = (spreads * photometry.span > _COPIED) | (opening.dtype != np.uint8)
    fresh |= not fresh.any()
    if not fresh.all():
        levels, residuals = levels[fresh], residuals[fresh]
    middle = quantile(levels[:, ::4, ::4], 0.5)
    while True:
        # The difference of two pictures holds the noise of both.
        typical, slope = np.array(noise_line(levels - middle, residuals)) * _NOISE_SIGMAS**2 / 2
        slope = min(slope, typical / max(middle, _FLOOR))  # so that it does not fall below zero at black
        base = max(typical - slope * middle, 0.0)
        if typical < _MAX_NOISE**2 or photometry.passes >= _MAX_PASSES:
            share = min(_NOISE_CAP**2 / max(typical, 1e-12), 1) * settings.sensitivity**-2
            return replace(photometry, noise=(float(base * share), float(slope * share)))
        photometry, residuals = replace(photometry, passes=photometry.passes + 1), blur(residuals)


def keeps_changing(photometry: Photometry) -> bool:
    """Whether the picture differs from one sample to the next by more than any smoothing could calm."""
    return photometry.passes >= _MAX_PASSES and sum(photometry.noise) * photometry.sensitivity**2 > 0.99 * _NOISE_CAP**2


def _levels(frames: list[np.ndarray], shape: tuple[int, ...], settings: DiscoverySettings) -> Photometry:
    """The photometry of a clip without noise."""
    height, width = shape
    across = math.sqrt(height * width)
    stride = max(round(across / 100), 1)
    values = np.stack([frame[::stride, ::stride] for frame in frames])
    low, high = np.quantile(values.astype(float), [_TAIL, 1 - _TAIL])
    span = float(high - low) or float(values.max()) - float(values.min()) or abs(float(high)) or 1.0
    # Zero is black, unless a camera's offset puts it far below the picture.
    black, eight_bit = float(np.clip(0, low - span, low)), values.dtype == np.uint8
    codec = _CODEC_LEVELS if eight_bit and span > _CODEC_LEVELS**2 else 0
    side = min(float(np.clip(across / _SIDES_ACROSS, *_SIDE_RANGE)), min(height, width) / 3)
    return Photometry(
        black=black,
        span=span,
        white=(255 - black) / span if eight_bit else 1e30,
        floor=max(_FLOOR, codec / span) / settings.sensitivity,
        noise=(0.0, 0.0),
        passes=1 + (height * width > _LARGE_FRAME),
        min_area=settings.min_area or side**2,
        sensitivity=settings.sensitivity,
    )


def _steadied(
    pair: np.ndarray, photometry: Photometry, settings: DiscoverySettings
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Two frames smoothed, the second in the first's position and light, and whether they show one scene."""
    first, second = (photometry.smoothed(frame) for frame in pair)
    fit = Steadier(first, photometry, settings).fit(second)
    return first, fit.planes, fit.recognised


def _flickers_in_colour(first: np.ndarray, second: np.ndarray, floor: float) -> bool:
    """Whether much changes from one picture to the other, and most of that is only the colour of fine detail."""
    change = second[:, ::_FRINGE_ROWS] - first[:, ::_FRINGE_ROWS]
    differs = np.abs(change).max(0) > floor
    # Flicker leaves the brightness as it was, and where that holds for little, the costly test cannot pass.
    brighter = differs & (np.abs(np.einsum("c,cyx->yx", LUMA, change)) > 2 * floor)
    if differs.mean() < _FRINGE_SHARE or brighter.sum() > _FRINGE_REST * differs.sum():
        return False
    plain = without_fringes(second, first, floor)
    return bool((distance(plain, first) > floor).mean() < _FRINGE_REST * (distance(second, first) > floor).mean())
