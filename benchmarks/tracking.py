"""Tracking beside LapTrack, which is TrackMate's method, on generated cells with exact truth."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import napari_spacetime as st
from benchmarks.timing import seconds
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.tracking.linking import previous_rows
from scripts.pages import table

_OURS = "**Spacetime**"
_CASES = ((50, 1000, True), (2000, 100, True), (2000, 1000, False))
"""Cells, frames, and whether LapTrack runs too: its time and memory grow with the square of the clip's length."""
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


def _ours(cells: Cells) -> tuple[float, float, np.ndarray]:
    picture, masks = (LazyVolume(partial(cells.draw, kind), cells.shape, np.uint16) for kind in (True, False))
    st.track(picture[:8], masks[:8])  # compiles
    start = time.perf_counter()
    tracks = st.track(picture, masks)
    duration, peak = time.perf_counter() - start, _peak_gib()
    # Where discs overlap, one may cover the other's centre, so each is read at the first pixel that it shows.
    firsts = (np.unique(frame, return_index=True)[1][1:] for frame in masks)
    return duration, peak, np.concatenate([f.reshape(-1)[at] for f, at in zip(tracks.labels, firsts, strict=True)])


def _laptrack(cells: Cells) -> tuple[float, float, np.ndarray]:
    """It is handed the true centres, so its time does not include reading the masks."""
    from laptrack import LapTrack

    spots = pd.DataFrame(np.concatenate(cells.seen), columns=["cell", "y", "x"])
    spots["frame"] = np.arange(len(cells.seen)).repeat([len(seen) for seen in cells.seen])
    reach = (2 * _RADIUS) ** 2
    linker = LapTrack(cutoff=reach, gap_closing_cutoff=reach, gap_closing_max_frame_count=3, splitting_cutoff=reach)
    start = time.perf_counter()
    found = linker.predict_dataframe(spots.assign(row=spots.index), ["y", "x"], only_coordinate_cols=False)[0]
    return time.perf_counter() - start, _peak_gib(), found.sort_values("row")["track_id"].to_numpy() + 1


def _peak_gib() -> float:
    import resource
    import sys

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)


def measure(seed: int) -> str:
    """The table. Each run has a process of its own, so that its peak of memory is known."""
    rows = []
    for count, frames, with_peer in _CASES:
        cells = Cells(count, frames, seed)
        for name, method in [(_OURS, _ours), ("LapTrack", _laptrack)][: 1 + with_peer]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                duration, peak, labels = pool.submit(method, cells).result()
            figures = seconds(duration), f"{peak:.2f} GiB", f"{cells.wrong_links(labels):.2%}"
            rows.append((f"{count:,} cells, {frames:,} frames", name, *figures))
    return table(["Clip", "Method", "Time", "Peak memory", "Wrong links"], rows)
