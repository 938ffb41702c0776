"""What the network sees of one frame. Nearly all of it is a ratio to the noise, on a logarithmic scale."""

from itertools import accumulate

import numpy as np
from numba import float32

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.planes import blur, dilate, erode
from napari_spacetime.core.pyramid import pool, pyramid
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.pixels.views import LAGS, View
from napari_spacetime.grouping.plan import SQUARE
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.signals.energy.raw import noise_gain, raw_energy
from napari_spacetime.signals.motion.patches import flow_levels, patch_flow


def _places(**counts: int) -> dict[str, slice]:
    stops = accumulate(counts.values())
    return {name: slice(stop - count, stop) for (name, count), stop in zip(counts.items(), stops, strict=True)}


FINE = _places(
    edges=4,  # the four pixels of each 2 × 2, between the darkest and brightest near them
    from_background=4,  # the same four, less the median frame
    above_surroundings=1,
    brightness=1,
    mean_detail=1,  # of the mean frame, in which a faint, still structure shows
    agreed_change=len(LAGS),  # what an earlier and a later frame agree on: a thing where it is, not where it was
    chroma=2,
    local_range=1,
    fine_change=1,
    lesser_change=len(LAGS),
    greater_change=len(LAGS),
    spreads=3,
    travel=1,
    from_extremes=2,  # above the darkest and below the brightest that the place ever is: it shows a thing that rests
    peaks=2,
)
"""The planes at half size. Those before `chroma` change their sign with the picture's, and the last two pairs swap."""
COARSE = _places(
    velocities=4,  # (y, x) relative to the background, over the two shorter lags
    speeds=2,
    turns=2,
    residuals=4,  # the lesser and the greater of what the flow leaves, back and ahead, for each lag
    gradient=1,
    energies=len(CHANNELS),
    beat=1,
    salience=1,  # how much the place varies, beside those that vary most: ripples are nothing beside a fish
    pan_speed=1,
    with_pan=1,  # what is near a camera passes faster than the background, in the same direction
    screen_speed=1,  # a camera follows its subject
    screen_change=1,
)
"""The planes at quarter size."""
FINE_PLANES, COARSE_PLANES = FINE["peaks"].stop, COARSE["screen_change"].stop

_SLOW = np.float32(0.1)
"""Pixels a stride above which speeds count on a logarithmic scale."""
_FAINT_EDGE = 12
"""Times the noise. A smaller local range is not stretched to the full scale."""
ENERGY_GAIN = 2
"""The `energies` are shares of their sum, times this."""


@kernel
def _squash(values: np.ndarray) -> None:
    """Replace each of the flat `values` by about a quarter of log2(1 + |value|), with its sign."""
    for p in range(len(values)):
        size = float32(np.float32(abs(values[p]) + float32(1)).view(np.int32) - np.int32(127 << 23)) * float32(2**-25)
        values[p] = size if values[p] > 0 else -size


@kernel
def _compare(now: np.ndarray, before: np.ndarray, after: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (3, n) with the change that two flat pictures agree on, and the square of each one's.

    Where one of them is NaN, the other stands for both.
    """
    for p in range(len(now)):
        a, b = now[p] - before[p], now[p] - after[p]
        a = b if a != a else a
        b = a if b != b else b
        a, b = (float32(0), float32(0)) if a != a else (a, b)
        out[0, p] = max(min(a, b), float32(0)) + min(max(a, b), float32(0))
        out[1, p], out[2, p] = a * a, b * b


def _changes(now: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    out = np.empty((3, *now.shape), np.float32)
    _compare(now.ravel(), before.ravel(), after.ravel(), out.reshape(3, -1))
    return out


def _quarters(picture: np.ndarray) -> list[np.ndarray]:
    return [picture[i::2, j::2] for i, j in np.ndindex(2, 2)]


def _doubled(planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return planes.repeat(2, -2).repeat(2, -1)[..., : shape[0], : shape[1]]


def _fill_fine(view: View, noise: np.ndarray, out: np.ndarray) -> None:
    planes, half = {name: out[place] for name, place in FINE.items()}, view.half
    quarter = pool(half, 2)
    low, high = _doubled(blur(np.array([erode(quarter, 2), dilate(quarter, 2)])), half.shape)
    planes["local_range"][0], planes["above_surroundings"][0] = high - low, (half - view.level) / 2
    for k in range(len(LAGS)):
        changes = _changes(half, *view.others[2 * k : 2 * k + 2])
        before, after = np.sqrt(blur(changes[1:]))
        planes["agreed_change"][k] = changes[0]
        planes["lesser_change"][k], planes["greater_change"][k] = np.minimum(before, after), np.maximum(before, after)
    planes["fine_change"][0] = np.sqrt(np.minimum(*pool(_changes(view.grey, *view.nearest)[1:], 2))) / 3
    if view.background is not None:
        mean, spread, step_spread, smooth_spread, rise, fall, travel = view.variation
        planes["from_background"][:] = _quarters((view.grey - view.background) / 2)
        planes["mean_detail"][0], planes["travel"][0] = 2 * (mean - blur(mean, 4)), 4 * travel
        planes["spreads"][:] = spread, step_spread, 3 * smooth_spread
        planes["peaks"][:] = 2 * rise, 2 * fall
        above = blur(half - mean)
        planes["from_extremes"][:] = fall + above, rise - above
    out /= noise
    middle, gain = (low + high) / 2, 16 / (high - low + _FAINT_EDGE * noise)
    for plane, pixels in zip(planes["edges"], _quarters(view.grey), strict=True):
        np.multiply(pixels - middle, gain, out=plane)
    planes["brightness"][0] = 4 * half
    for plane, chroma in zip(planes["chroma"], view.chroma, strict=False):
        np.multiply(chroma, 16, out=plane)


def _seen(pictures: list[np.ndarray], now: np.ndarray) -> np.ndarray:
    """The `pictures` as one array, with `now` standing in where they do not reach."""
    stack = np.array(pictures)
    np.copyto(stack, now, where=np.isnan(stack))
    return stack


def _flow(now: np.ndarray, pair: list[np.ndarray], spans: tuple[float, ...], noise: float) -> np.ndarray:
    """(2, 4, y, x): velocity, residual and squared gradient, towards each of a `pair` of other frames."""
    smooth = pyramid(_seen([now, *pair], now), flow_levels(now.shape))[1]
    flow = np.ascontiguousarray(np.moveaxis(patch_flow(smooth, np.array([0, 0]), np.array([1, 2]), noise)[0], -1, 1))
    flow[:, :2] /= np.array(spans, np.float32)[:, None, None, None] * _SLOW
    flow[:, 2:] = np.sqrt(flow[:, 2:].clip(0) / np.float32(noise))
    return flow


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).sum(0)) + np.float32(1e-6)


def _variance(noise: np.ndarray) -> float:
    return float(np.square(noise[::4, ::4].mean()))


def energy_shares(run: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """(6, y, x) on squares: the normalised energies of the middle one of five half-size pictures with this `noise`."""
    energies = pool(raw_energy(run, 2, 3)[:, 0], 2)
    return energies / (energies.sum(0) + np.float32(noise_gain() * _variance(noise)))


def _fill_coarse(view: View, noise: np.ndarray, out: np.ndarray) -> None:
    planes, variance = {name: out[place] for name, place in COARSE.items()}, _variance(noise)
    near = _flow(view.grey, view.nearest, view.spans[:2], 1.5 * variance)
    far = _doubled(_flow(view.half, view.others[2:4], view.spans[2:4], variance / 2), out.shape[1:])
    far[:, :2] *= 2
    velocities = planes["velocities"].reshape(2, 2, *out.shape[1:])
    for k, (back, ahead) in enumerate((near, far)):
        doubt_back, doubt_ahead = (np.square(np.square(way[2]) + 1) for way in (back, ahead))
        velocities[k] = back[:2] + (ahead[:2] - back[:2]) * (doubt_back / (doubt_back + doubt_ahead))
        planes["speeds"][k], planes["turns"][k] = _length(velocities[k]), _length(ahead[:2] - back[:2])
        planes["residuals"][2 * k : 2 * k + 2] = np.minimum(back[2], ahead[2]), np.maximum(back[2], ahead[2])
    y, x = ((np.arange(n, dtype=np.float32) + 0.5) * SQUARE for n in out.shape[1:])
    motion = view.pan.astype(np.float32)[..., None, None] / _SLOW
    pan = motion[:, 0] * y[:, None] + motion[:, 2] + motion[:, 1] * x
    planes["pan_speed"][0], planes["screen_speed"][0] = _length(pan), _length(velocities[0] + pan)
    planes["with_pan"][0] = (velocities[1] * pan).sum(0) / (planes["pan_speed"][0] + 2)
    planes["screen_change"][0] = np.sqrt(pool(np.square((view.half - view.unaligned) / noise), 2))
    planes["gradient"][0], planes["beat"][0] = near[0, 3], 8 * view.beat
    planes["salience"][0] = 64 * view.salience
    velocities /= planes["speeds"][:, None]
    _squash(out[COARSE["speeds"].start :].ravel())
    velocities *= planes["speeds"][:, None]
    planes["energies"][:] = ENERGY_GAIN * energy_shares(_seen(view.run, view.half), noise)


def network_inputs(footage: Footage, view: View) -> tuple[np.ndarray, np.ndarray]:
    """The (planes, y, x) of FINE and of COARSE."""
    (height, width), noise = view.half.shape, footage.noise(view.half)
    fine = np.zeros((FINE_PLANES, height, width), np.float32)
    coarse = np.zeros((COARSE_PLANES, height // 2, width // 2), np.float32)
    _fill_fine(view, noise, fine)
    _fill_coarse(view, noise, coarse)
    _squash(fine.ravel())
    return fine, coarse
