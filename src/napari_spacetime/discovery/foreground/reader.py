"""The true foreground (section 3): what a frame shows that its reconstruction does not.

Each frame is compared with the model at low resolution, and at full resolution only along outlines. A frame's
foreground depends on no other frame, so any of them is computed at once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from napari_spacetime.core.blocks import frame_ranges
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import quantile
from napari_spacetime.core.pyramid import pool
from napari_spacetime.discovery.foreground.compare import classify, compare, fit_tone
from napari_spacetime.discovery.foreground.shapes import clean_masks, draw_pixels
from napari_spacetime.discovery.images.cells import Grid, dilate_square, erode_square
from napari_spacetime.discovery.images.drawn import DrawnVolume
from napari_spacetime.discovery.images.planes import texture_plane, without_fringes
from napari_spacetime.discovery.model.scene import Model, ShotModel
from napari_spacetime.discovery.outlines.creep import REACH
from napari_spacetime.discovery.shots.light import CellComparison, Light
from napari_spacetime.discovery.shots.shake import Aligner, edge_steps, extend_over_margin, smear
from napari_spacetime.settings.discovery import DiscoverySettings
from napari_spacetime.signals.steadying import camera

T = TypeVar("T")

_BATCH_CELLS = 2**18
"""Cells whose masks are tidied together: enough to hide Python's overhead, and few enough to stay in the cache."""
_PATCHES = 110
"""Patches by which a frame is aligned. One of cells holds more of the scene than one of pixels."""
_CAMERA_SLACK = 0.35
"""Pixels by which a frame may be off from the nearest sample before it is aligned anew. The tolerance allows more."""
_SHAKY, _SHAKE_SAMPLES = 0.8, 3
"""The camera shakes if it usually moves by this many pixels between samples, within so many of them on each side."""
_WIDE_CHANGE = 0.35
"""When this share of a frame differs, the light may have changed since the nearest sample, and is measured anew."""
_LIGHT_STEP, _LIGHT_AREA = 0.1, 0.04
"""So it is when the gain steps by the first share to a neighbouring sample, in the second share of the frame."""


def foreground_of(model: Model, frames: Volume, settings: DiscoverySettings) -> Volume:
    """(t, y, x) bool, lazy: what `model` does not explain in `frames`."""
    return DrawnVolume(_Reader(model, frames, settings), model.shape, bool)


class _Scene:
    """The model's picture from one event to the next, around frame `t`, as pixels and as cells."""

    def __init__(self, model: Model, grid: Grid, shot: ShotModel, t: int) -> None:
        present = model.present(t)
        self.shot, self.until, self.pixels = shot, model.next_event(t), model.paint(shot, present, model.frame)
        self.cells = grid.pool_planes(self.pixels)
        self.sway = np.zeros(grid.shape, bool)
        """The cells within reach of an object that wobbles."""
        if wobbling := tuple(i for i in present if model.objects[i].wobbles):
            covered = pool(np.float32(1) * (model.front(wobbling, model.frame) > 0), grid.side) > 0
            self.sway = dilate_square(covered, -(-REACH // grid.side))
        self.aligner = Aligner(texture_plane(self.cells), model.photometry.texture_floor, _PATCHES)
        self._grid = grid

    @cached_property
    def steps(self) -> np.ndarray:
        """(1, rows, columns): its `edge_steps`."""
        return edge_steps(self.cells)[None]

    def seen_with(self, motion: np.ndarray, shaky: bool) -> np.ndarray:
        """Its cells in a frame with this motion, in cells. Under shake, cells are too coarse to be shifted."""
        if not (shaky and motion.any()):
            return camera.unwarp(self.cells, motion)
        return self._grid.pool_planes(camera.unwarp(self.pixels, motion * (1, 1, self._grid.side)))


class _Expectation:
    """What frames near one sample are expected to show."""

    def __init__(self, scene: _Scene, grid: Grid, sample: int) -> None:
        shot = scene.shot
        motion, light = grid.motion(shot.motions[sample]), Light(shot.gains[sample], float(shot.offsets[sample]))
        self.scene, self.sample = scene, sample
        drift = np.rint(shot.drift[sample] / grid.side).astype(int)
        self.sway = np.roll(scene.sway, drift, (0, 1)) if drift.any() else scene.sway
        middle = (scene.pixels.shape[1] / 2, scene.pixels.shape[2] / 2, 1)
        path = shot.motions[max(sample - _SHAKE_SAMPLES, 0) : sample + _SHAKE_SAMPLES + 1] @ middle
        step = quantile(np.abs(np.diff(path, axis=0)).max(1), 0.5)
        self.shaky, self.jolts = step > _SHAKY, step > grid.side
        """Whether the camera shakes, and whether by more than a cell, beyond which patches cannot follow it."""
        self.view = _View(motion, scene.seen_with(motion, self.shaky), light, light.factors(grid.shape))
        neighbours = shot.gains[[max(sample - 1, 0), sample, min(sample + 1, len(shot.gains) - 1)]]
        stepped = np.abs(neighbours / light.gain - 1) > _LIGHT_STEP
        self.light_changes = [np.count_nonzero(cells) > _LIGHT_AREA * cells.size for cells in stepped]
        """Whether the light may be another in frames before the sample, in its own, and in those after it."""


@dataclass(frozen=True)
class _View:
    """The scene's cells where some frames show them, and the light in which they do."""

    motion: np.ndarray
    cells: np.ndarray
    light: Light
    relighting: np.ndarray
    """(c, rows, columns): the factors that remove that light."""


class _Batch:
    """Consecutive frames on their way from pixels to kinds of cells."""

    def __init__(self, grid: Grid, frames: np.ndarray) -> None:
        self.values, self.black, self.gain = grid.pixels(frames)
        self.cells = grid.pool(self.values, self.black, self.gain)
        self.differences, self.tolerances = np.empty((2, len(frames), *grid.shape), np.float32)
        self.kinds, self.sway = np.empty(self.differences.shape, np.uint8), np.empty(self.differences.shape, bool)
        self.tones = np.empty((*self.cells.shape[:2], 5), np.float32)


class _Reader:
    """Draws frames of the foreground. It keeps the latest expectation, which the next call is likely to need.

    Each step takes as many frames at once as share a view, so that threads seldom wait for Python's lock.
    """

    def __init__(self, model: Model, frames: Volume, settings: DiscoverySettings) -> None:
        self.model, self.frames, self.settings = model, frames, settings
        self.grid = Grid(model.photometry, model.shape[1:])
        self._latest: _Expectation | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_latest": None}

    def __call__(self, start: int, out: np.ndarray) -> None:
        grid, latest = self.grid, self._latest
        for first, stop in frame_ranges(len(out), max(_BATCH_CELLS // (grid.shape[0] * grid.shape[1]), 1)):
            batch = _Batch(grid, read_frames(self.frames, slice(start + first, start + stop)))
            expectations = [latest := self._expect(t, latest) for t in range(start + first, start + stop)]
            parts = []
            for run, expectation in _runs(expectations):
                batch.sway[run] = expectation.sway
                for part, view in self._compare_run(batch, run, start + first, expectation):
                    self._classify(batch, part, view, expectation)
                    parts.append((part, view, expectation.scene))
            masks = clean_masks(grid, batch.kinds, batch.differences, batch.sway)
            outlines = masks, dilate_square(masks, 1), erode_square(masks, 1)
            cells = (*outlines, batch.kinds, batch.differences, batch.tolerances)
            for part, view, scene in parts:
                pixels, motion = (batch.values[part], batch.black, batch.gain), view.motion * (1, 1, grid.side)
                light = (view.relighting, np.float32(view.light.offset), batch.tones[part])
                arguments: Any = (*(stack[part] for stack in cells), *pixels, *light, scene.pixels, motion)
                draw_pixels(out[first:stop][part], grid.side, *arguments)
        self._latest = latest

    def _expect(self, t: int, latest: _Expectation | None) -> _Expectation:
        shot, sample = self.model.nearest_sample(t)
        if latest is None or latest.scene.shot is not shot or latest.scene.until != self.model.next_event(t):
            return _Expectation(_Scene(self.model, self.grid, shot, t), self.grid, sample)
        return latest if latest.sample == sample else _Expectation(latest.scene, self.grid, sample)

    def _compare_run(
        self, batch: _Batch, run: slice, start: int, expectation: _Expectation
    ) -> list[tuple[slice, _View]]:
        """Compare a `run` of a batch that begins at frame `start`, and return its parts that share a view."""
        scene, usual = expectation.scene, expectation.view
        views = [usual] * (run.stop - run.start)
        if self.settings.steady_camera:
            slack = _CAMERA_SLACK / self.grid.side
            motions = scene.aligner.align(batch.cells[run], usual.motion, slack, expectation.jolts)
            for i, motion in enumerate(motions):
                if motion is not usual.motion:
                    views[i] = replace(usual, motion=motion, cells=scene.seen_with(motion, expectation.shaky))
        shares = np.concatenate([self._compare(batch, part, view) for part, view in _runs(views, run.start)])
        sampled = (scene.shot.first_sample + expectation.sample) * self.model.step
        for i, share in enumerate(shares.tolist() if self.settings.steady_light else ()):
            t = start + run.start + i
            if share > _WIDE_CHANGE or expectation.light_changes[(t >= sampled) + (t > sampled)]:
                views[i] = self._relit(batch, slice(run.start + i, run.start + i + 1), views[i])
        return _runs(views, run.start)

    def _compare(self, batch: _Batch, part: slice, view: _View) -> np.ndarray:
        """Fill in a part's tones, differences and tolerances. Returns the share of each frame that differs."""
        photometry, cells, offset = self.grid.photometry, batch.cells[part], np.float32(view.light.offset)
        if photometry.fringes:
            cells[:] = without_fringes(cells, view.cells / view.relighting + offset, photometry.floor)
        floor = photometry.typical_tolerance * self.settings.steady_light
        batch.tones[part] = tones = fit_tone(cells, view.relighting, offset, view.cells, floor)
        terms = photometry.tolerance_terms(view.light.mean_gain, photometry.shared_slack / self.grid.side)
        out = batch.differences[part], batch.tolerances[part], np.empty(len(cells))
        compare(cells, view.relighting, offset, tones, view.cells, terms, photometry.saturated, *out)
        return out[-1]

    def _relit(self, batch: _Batch, frame: slice, view: _View) -> _View:
        """Measure one frame's light. If it is another than the view's, compare the frame again in that."""
        recorded = self.grid.pool(batch.values[frame], batch.black, batch.gain)
        comparison = CellComparison(recorded[0], view.cells, self.grid.photometry, view.light.gain.shape[1:])
        light = comparison.better(comparison.light(view.light), view.light) if comparison.recognised else view.light
        if light is not view.light:
            batch.cells[frame], view = recorded, replace(view, light=light, relighting=light.factors(self.grid.shape))
            self._compare(batch, frame, view)
        return view

    def _classify(self, batch: _Batch, part: slice, view: _View, expectation: _Expectation) -> None:
        scene, shot = expectation.scene, expectation.scene.shot
        cells, differences, tolerances = batch.cells[part], batch.differences[part], batch.tolerances[part]
        if shaken := expectation.shaky or view.motion is not expectation.view.motion:
            steps = camera.unwarp(scene.steps, view.motion)[0]
            np.fmax(tolerances, smear(steps, differences, self.grid.photometry.typical_tolerance), out=tolerances)
        if shot.restless is not None:
            shot.restless.raise_tolerance(cells, view.cells, view.motion, differences, tolerances)
        light = shot.shadow, self.settings.steady_light, self.grid.photometry.saturated
        classify(cells, view.cells, differences, tolerances, *light, batch.kinds[part])
        if shaken:
            extend_over_margin(batch.kinds[part], view.cells[0])


def _runs(items: list[T], first: int = 0) -> list[tuple[slice, T]]:
    """Each stretch of one and the same item, counted from `first`, with that item."""
    starts = [i for i, item in enumerate(items) if i == 0 or item is not items[i - 1]]
    return [(slice(first + a, first + b), items[a]) for a, b in pairwise([*starts, len(items)])]


def revised(stored: Volume, old: Model, new: Model, start: int, stop: int) -> np.ndarray:
    """Frames of a saved foreground after a correction, without the source.

    What the old objects explained and the new do not has become foreground; what only the new cover no longer is.
    """
    was, now = old.visible[start:stop] > 0, new.visible[start:stop] > 0
    return np.where(was == now, fetch(stored, slice(start, stop)).astype(bool), was)
