"""One pixel's temporal signature, laid out as in Figure 2."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from napari_spacetime.core.box import Box
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.discovery.images.planes import distance
from napari_spacetime.discovery.model.scene import Model
from napari_spacetime.discovery.model.tables import table
from napari_spacetime.discovery.signatures.intervals import SignatureBuilder

_EXPLAINED = 1.5
"""The tolerances within which an interval is what the model shows there."""


@dataclass(frozen=True, eq=False)
class Trace:
    """What a pixel saw, and how that was read."""

    frames: np.ndarray
    """The source's frames that were sampled."""
    values: np.ndarray
    """(samples,) or (samples, 3): grey levels, smoothed, with shake and light cancelled; NaN where unknown."""
    tolerance: float
    """The typical difference in grey levels up to which two values agree."""
    intervals: pd.DataFrame
    """The stable intervals: first_frame, last_frame, state (equal where they look the same), and label (0 for the
    background, -1 for something that is no object)."""
    gaps: pd.DataFrame
    """What lies between them: first_frame, last_frame, and kind ("interruption" or "transition")."""


def sampled_patches(model: Model, samples: Volume, box: Box) -> list[np.ndarray]:
    """A box of the scene in each sample, steadied."""
    return [model.crop(fetch(samples, k), k * model.step, box) for k in range(samples.shape[0])]


def explained_patches(model: Model, foreground: Volume, box: Box, y: int, x: int) -> list[np.ndarray]:
    """The same from the model alone: unknown while the foreground covers the pixel."""
    frames = range(0, model.shape[0], model.step)
    patches = [model.paint(model.shot_at(t), model.present(t), box) for t in frames]
    return [patch * np.nan if fetch(foreground, (t, y, x)) else patch for t, patch in zip(frames, patches, strict=True)]


def trace(model: Model, patches: list[np.ndarray], box: Box, y: int, x: int, min_stable: int, origin: int) -> Trace:
    """Read the pixel (y, x) of patches that cover `box` as a run does."""
    photometry, here = model.photometry, Box(y, x, y + 1, x + 1)
    at = here.within(box)
    smooth = [photometry.smooth(patch) for patch in patches]
    values = np.stack([patch[:, *at] for patch in smooth])
    limits = np.stack([photometry.tolerance(patch)[at] for patch in smooth])
    builder = SignatureBuilder(np.nan_to_num(values[0]), min_stable)
    for k, (value, limit) in enumerate(zip(values, limits, strict=True)):
        builder.add(k, value, limit)
    signature, series, limits = builder.finish(len(values)), values[..., 0, 0].T, limits.ravel()
    states = np.unique(signature.states(), return_inverse=True)[1]
    frames = np.arange(len(values)) * model.step + origin
    rows = []
    intervals = zip(signature.first, signature.last, signature.appearance, states, strict=True)
    for first, last, appearance, state in intervals:
        agreeing = first + np.flatnonzero((distance(series, appearance[:-1, None]) <= limits)[first : last + 1])
        for run in np.split(agreeing, np.flatnonzero(np.diff(agreeing) > 1) + 1) if len(agreeing) else []:
            t = int(run[len(run) // 2]) * model.step
            present = model.present(t)
            expected = photometry.smooth(model.paint(model.shot_at(t), present, box))[:, *at].ravel()
            explained = distance(expected, appearance[:-1]) <= _EXPLAINED * appearance[-1]
            label = model.front(present, here).item() if explained else -1
            rows.append((frames[run[0]], frames[run[-1]], state, label))
    gaps = [
        (a[1] + 1, max(b[0] - 1, a[1] + 1), "interruption" if a[2] == b[2] else "transition") for a, b in pairwise(rows)
    ]
    levels = series.T.astype(float) * photometry.span + photometry.black
    known = limits[np.isfinite(limits)]
    return Trace(
        frames,
        levels[:, 0] if levels.shape[1] == 1 else levels,
        float(np.median(known) if len(known) else photometry.floor) * photometry.span,
        table(rows, first_frame=int, last_frame=int, state=int, label=int),
        table(gaps, first_frame=int, last_frame=int, kind=str),
    )
