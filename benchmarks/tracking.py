"""Tracking beside LapTrack, which is TrackMate's method, on generated cells with exact truth."""

from functools import partial

import numpy as np
import pandas as pd

import napari_spacetime as st
from benchmarks import peers
from benchmarks.inputs import sized
from benchmarks.timing import beside, timed
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.tracking.linking import previous_rows
from scripts.pages import table

_CASES = sized(((50, 500), (1000, 50)), ((9, 20),))
"""Cells and frames."""
_SPACING, _RADIUS, _STEP, _MISSED = 24, 5, 1.5, 0.02
_DISC = np.argwhere(np.hypot(*np.mgrid[-_RADIUS : _RADIUS + 1, -_RADIUS : _RADIUS + 1]) <= _RADIUS) - _RADIUS


class Cells:
    """Discs that wander, each about a place of its own. A few are missed, and each frame is numbered anew."""

    def __init__(self, cells: int, frames: int, seed: int) -> None:
        rng, across = np.random.default_rng(seed), int(np.ceil(cells**0.5))
        homes, offset = _SPACING * (np.c_[np.divmod(np.arange(cells), across)] + 1), np.zeros((cells, 2))
        self.shape = (frames, *[_SPACING * (across + 1)] * 2)
        self.seen: list[np.ndarray] = []
        """For each frame, rows of cell, y and x."""
        for _ in range(frames):
            offset = (0.95 * offset + rng.normal(0, _STEP, offset.shape)).clip(-8, 8)
            order = rng.permutation(np.flatnonzero(rng.random(cells) > _MISSED))
            self.seen.append(np.c_[order + 1, np.rint(homes + offset)[order]].astype(np.int16))

    def draw(self, as_picture: bool, start: int, stop: int) -> np.ndarray:
        """Frames of the masks, or of a picture in which all cells look alike."""
        out = np.zeros((stop - start, *self.shape[1:]), np.uint16)
        for frame, seen in zip(out, self.seen[start:stop], strict=True):
            pixels = (seen[:, 1:].astype(int) @ (self.shape[2], 1))[:, None] + _DISC @ (self.shape[2], 1)
            frame.reshape(-1)[pixels] = 100 if as_picture else np.arange(1, len(seen) + 1)[:, None]
        return out

    def wrong_links(self, labels: np.ndarray) -> float:
        """The share of masks with a wrong predecessor, given the track of each row of `seen`."""
        return float(np.mean(previous_rows(labels, {}) != previous_rows(np.concatenate(self.seen)[:, 0], {})))


def _ours(cells: Cells) -> tuple[float, np.ndarray]:
    picture, masks = (LazyVolume(partial(cells.draw, kind), cells.shape, np.uint16) for kind in (True, False))
    st.track(picture[:8], masks[:8])  # compiles
    duration, tracks = timed(lambda: st.track(picture, masks))
    # Where discs overlap, one may cover the other's centre, so each is read at the first pixel that it shows.
    firsts = (np.unique(frame, return_index=True)[1][1:] for frame in masks)
    return duration, np.concatenate([f.reshape(-1)[at] for f, at in zip(tracks.labels, firsts, strict=True)])


def _laptrack(cells: Cells) -> tuple[float, np.ndarray]:
    """It is handed the true centres, so its time does not include reading the masks."""
    spots = pd.DataFrame(np.concatenate(cells.seen), columns=["cell", "y", "x"])
    spots["frame"] = np.arange(len(cells.seen)).repeat([len(seen) for seen in cells.seen])
    peers.laptrack(spots[spots.frame < 3], 2 * _RADIUS)  # imports
    return timed(lambda: peers.laptrack(spots, 2 * _RADIUS)[0])


def measure(seed: int) -> str:
    """A long clip, and a crowded one."""
    rows = []
    for count, frames in _CASES:
        cells = Cells(count, frames, seed)
        figures = [(duration, cells.wrong_links(labels)) for duration, labels in (_ours(cells), _laptrack(cells))]
        rows.append((f"{count:,} cells, {frames:,} frames", *beside(*figures, (".1f", ".2%"))))
    return table(["Clip", "Seconds", "Wrong links"], rows)
