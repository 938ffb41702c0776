"""Dominant temporal frequencies, from how much pixels change over each lag.

That change, the variogram, adds up over pixels whatever their phases, so a wave of beating cilia does not cancel.
It dips at each multiple of a period.
"""

import numpy as np

from napari_spacetime.core.jit import kernel
from napari_spacetime.core.lanes import LANES, load, store

MAX_LAG = 255
LEAST_SWING = 0.005
"""The squared change, in standardised grey levels, below which a rhythm is ignored: 5% of the contrast either way."""
_LEAST_DIP = 0.12
"""A frequency is reported if, one period on, the variogram has fallen by this share from its height before."""


def lag_count(frames: int) -> int:
    """The longest lag in a clip. Every frame has one that far before or after it."""
    return min(frames // 2, MAX_LAG)


@kernel
def _accumulate(series: np.ndarray, places: np.ndarray, pieces: np.ndarray, out: np.ndarray) -> None:
    width = out.shape[1]
    for probe in range(len(series)):
        for t in range(len(places)):
            at, to = probe * series.shape[1] + places[t], pieces[t, probe] * width
            for k in range(0, width, LANES):
                change = load(series, at + 1 + k) - series[probe, places[t]]
                store(out, to + k, load(out, to + k) + change * change)


def variograms(probes: np.ndarray, start: int, pieces: np.ndarray, count: int, lags: int) -> np.ndarray:
    """`Measures.variograms` for the (t, y, x) `pieces` at `probes[start:]`, which go `lags` on if the clip does."""
    frames, width = len(probes), (lags // LANES + 1) * LANES
    times = start + np.arange(len(pieces))
    ahead = times + lags < frames
    back = 0 if ahead.all() else min(frames, frames - times[~ahead][0] + lags)  # frames that are needed in reverse
    series = np.zeros((probes[0].size, frames + back + width), np.float32)
    series[:, :frames] = probes.reshape(frames, -1).T
    series[:, frames : frames + back] = series[:, frames - back : frames][:, ::-1]
    out = np.zeros((count, width), np.float32)
    pieces = np.array(pieces, np.int32, order="C").reshape(len(pieces), -1)
    _accumulate(series, np.where(ahead, times, 2 * frames - 1 - times), pieces, out)
    out[:, lags:] = 0
    out[:, -1] = np.bincount(pieces.ravel(), minlength=count)
    return out


def dominant_frequencies(sums: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row of summed variograms: cycles a frame or NaN, and the dip as a share and as a squared change."""
    change = sums[:, :lags] / np.maximum(sums[:, -1:], 1)
    if lags < 4:
        return np.full(len(sums), np.nan), np.zeros(len(sums)), np.zeros(len(sums))
    lag = np.arange(1, lags + 1)
    candidates = np.geomspace(1.2 / lags, 0.5, 600)
    # Noise, drift and bleaching give a level and a slow rise. Real beats lose their phase, so later periods count less.
    trend = np.linalg.qr(np.stack([np.ones(lags), lag, np.sqrt(lag)][: 2 + (lags > 12)], 1))[0]
    waves = -np.cos(2 * np.pi * np.outer(lag, candidates)) * np.exp(-np.outer(lag, candidates) / 8)
    waves -= trend @ (trend.T @ waves)
    best = candidates[(change @ (waves / np.linalg.norm(waves, axis=0)).astype(np.float32)).argmax(1)]
    # The dip is read at the first multiple of the period that falls near a whole lag.
    periods = np.arange(1, 5) / best[:, None]
    fits = (np.abs(periods - np.rint(periods)) * best[:, None] < 0.13) & (np.rint(periods) <= lags)
    at = np.rint(periods[np.arange(len(sums)), fits.argmax(1)]).astype(int).clip(1, lags)[:, None] - 1
    height = np.take_along_axis(np.maximum.accumulate(change, 1), at, 1)[:, 0]
    dip = height - np.take_along_axis(change, at, 1)[:, 0]
    share = dip / (height + 1e-12)
    sure = (share > _LEAST_DIP + 3 / np.sqrt(sums[:, -1] + 1)) & (best > 1.03 * candidates[0])
    return np.where(sure, best, np.nan), share, dip
