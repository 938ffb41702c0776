"""How the brightness of the whole view changes: a flickering lamp, automatic exposure, bleaching."""

import numpy as np

from napari_spacetime.core.planes import quantile

_GAIN_SPREAD = 0.3
"""The standard deviation expected of a gain, which holds it at one where the picture says little."""
_WORTHWHILE = 0.25
"""How much a richer model has to lower the mean logarithm of the tiles' variance."""
_EXPLAINED = 0.03
"""The share of the contrast by which the calmest tiles may still vary. Under a moving camera they vary more."""
_MOST_FLICKER = 0.08
"""The standard deviation, as a share of the brightness, beyond which quick changes are the sample's own."""


def _fit(tiles: np.ndarray, noise: np.ndarray, gain_spread: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gains, offsets, and the variance that they leave in each tile. The calmer a tile is, the more it counts."""
    mean = tiles.mean(0)
    terms, change = np.stack([mean, np.ones_like(mean)]), tiles - mean
    left = change.var(0) + noise
    for _ in range(6):
        weighted = terms / left
        prior = np.diag([1 / gain_spread**2, 1e-9])
        fit = change @ np.linalg.solve(weighted @ terms.T + prior, weighted).T
        left = (change - fit @ terms).var(0) + noise
        left = np.maximum(left, quantile(left, 0.1))  # or the fit would close in on two tiles
    return 1 + fit[:, 0], fit[:, 1], left


def fit_lamp(tiles: np.ndarray, noise: float, black: float) -> tuple[np.ndarray, np.ndarray]:
    """The gain and offset of each frame, such that `frame = gain * scene + offset`.

    `tiles` is (t, n): the mean standardised brightness of parts of each frame, whose noise has the variance `noise`.
    `black` is the standardised value of the grey level zero.
    """
    tiles = tiles[:, np.ptp(tiles, axis=0) > 0].astype(float)  # saturated areas and bars do not follow the lamp
    even = np.ones(len(tiles)), np.zeros(len(tiles))
    if tiles.shape[1] < 9 or len(tiles) < 4:
        return even
    floor = np.full(tiles.shape[1], noise + 1e-10)
    (gains, offsets), best = even, np.log(tiles.var(0) + floor).mean()
    for gain_spread in (1e-6, _GAIN_SPREAD):
        *fitted, left = _fit(tiles, floor, gain_spread)
        calm = quantile(left, 0.25) < _EXPLAINED**2 + 4 * noise
        if calm and np.log(left).mean() < best - _WORTHWHILE and fitted[0].min() > 0.1:
            (gains, offsets), best = fitted, np.log(left).mean()
    times = np.linspace(-1, 1, len(tiles))
    slow_gains, slow_offsets = (np.polyval(np.polyfit(times, values, 2), times) for values in (gains, offsets))
    swing = max((gains - slow_gains).std(), (offsets - slow_offsets).std() / max(abs(black), 1))
    if swing <= _MOST_FLICKER:
        return gains, offsets
    # A sheet of cells that flashes as one: only a steady fading is the lamp's.
    fades = slow_gains.std() + slow_offsets.std() > (gains - slow_gains).std() + (offsets - slow_offsets).std()
    return (slow_gains.clip(0.1), slow_offsets) if fades else even
