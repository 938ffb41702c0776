"""The true foreground (section 3): what a frame shows that its reconstruction does not.

Each frame is compared with the model at low resolution, and at full resolution only along outlines. A frame's
foreground depends on no other frame, so any of them is computed at once.
"""

from typing import Any

import numpy as np

from napari_spacetime.core.blocks import frame_ranges
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.pyramid import pool
from napari_spacetime.discovery.foreground.compare import classify, compare, fit_tone
from napari_spacetime.discovery.foreground.shapes import draw_pixels, whole_things
from napari_spacetime.discovery.images.cells import Grid, narrow, widen
from napari_spacetime.discovery.images.drawn import DrawnVolume
from napari_spacetime.discovery.images.planes import texture_plane, without_fringes
from napari_spacetime.discovery.model.scene import Model, ShotModel
from napari_spacetime.discovery.outlines.creep import REACH
from napari_spacetime.discovery.shots.light import Comparison, Light
from napari_spacetime.settings.discovery import DiscoverySettings
from napari_spacetime.signals.steadying import camera

_BATCH_CELLS = 2**18
"""Cells whose masks are tidied together: enough to hide Python's overhead, and few enough to stay in the cache."""
_PATCHES = 110
"""Patches by which a frame is aligned. One of cells holds more of the scene than one of pixels."""
_CAMERA_SLACK = 0.35
"""Pixels by which a frame may be off from the nearest sample before it is aligned anew. The tolerance allows more."""
_WIDE_CHANGE = 0.35
"""When this share of a frame differs, the light may have changed since the nearest sample, and is measured anew."""
_LIGHT_STEP, _LIGHT_AREA = 0.1, 0.04
"""So it is when the gain steps by the first share to a neighbouring sample, in the second share of the frame."""


def foreground_of(model: Model, frames: Volume, settings: DiscoverySettings) -> Volume:
    """(t, y, x) bool, lazy: what `model` does not explain in `frames`."""
    return DrawnVolume(_Reader(model, frames, settings), model.shape, bool)


class _Scene:
    """The model's picture while one set of objects is present, as pixels and as cells."""

    def __init__(self, model: Model, grid: Grid, shot: ShotModel, present: tuple[int, ...]) -> None:
        self.key, self.pixels = (shot, present), model.paint(shot, present, model.frame)
        self.cells = grid.pool_planes(self.pixels)
        self.sway = np.zeros(grid.shape, bool)
        """The cells within reach of an object that wobbles."""
        if wobbling := tuple(i for i in present if model.objects[i].wobbles):
            self.sway = widen(
                pool(np.float32(1) * (model.front(wobbling, model.frame) > 0), grid.side) > 0, -(-REACH // grid.side)
            )
        self.anchors = camera.Anchors(texture_plane(self.cells), model.photometry.texture_floor, _PATCHES)


class _Expectation:
    """What frames near one sample are expected to show."""

    def __init__(self, scene: _Scene, grid: Grid, sample: int) -> None:
        shot = scene.key[0]
        self.scene, self.sample, self.motion = scene, sample, grid.motion(shot.motions[sample])
        self.cells = camera.unwarp(scene.cells, self.motion)
        self.sway = np.roll(scene.sway, np.rint(shot.drift[sample] / grid.side).astype(int), (0, 1))
        self.light = Light(shot.gains[sample], float(shot.offsets[sample]))
        self.relighting = self.light.factors(grid.shape)
        neighbours = shot.gains[[max(sample - 1, 0), sample, min(sample + 1, len(shot.gains) - 1)]]
        self.light_changes = (
            (np.abs(neighbours / self.light.gain - 1) > _LIGHT_STEP).mean((1, 2, 3)) > _LIGHT_AREA
        ).tolist()
        """Whether the light may be another in frames before the sample, in its own, and in those after it."""


class _Reader:
    """Draws frames of the foreground. It keeps the latest expectation, which the next call is likely to need."""

    def __init__(self, model: Model, frames: Volume, settings: DiscoverySettings) -> None:
        self.model, self.frames, self.settings = model, frames, settings
        self.grid = Grid(model.photometry, model.shape[1:])
        self._latest: _Expectation | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_latest": None}

    def __call__(self, start: int, out: np.ndarray) -> None:
        grid, expectation = self.grid, self._latest
        for first, stop in frame_ranges(len(out), max(_BATCH_CELLS // (grid.shape[0] * grid.shape[1]), 1)):
            frames = read_frames(self.frames, slice(start + first, start + stop))
            kinds = np.empty((len(frames), *grid.shape), np.uint8)
            (differences, tolerances), fits, sways = np.empty((2, *kinds.shape), np.float32), [], []
            for i, frame in enumerate(frames):
                expectation = self._expect(start + first + i, expectation)
                sways.append(expectation.sway)
                fits.append(
                    self._classify(start + first + i, frame, expectation, differences[i], tolerances[i], kinds[i])
                )
            masks = whole_things(grid, kinds, np.stack(sways))
            near, inner = widen(masks, 1), narrow(masks, 1)
            for i in np.flatnonzero(masks.any((1, 2))).tolist():
                cells = (masks[i], near[i], inner[i], kinds[i], differences[i], tolerances[i])
                draw_pixels(out[first + i], grid.side, *cells, *fits[i])
        self._latest = expectation

    def _expect(self, t: int, latest: _Expectation | None) -> _Expectation:
        (shot, sample), present = self.model.nearest_sample(t), self.model.present(t)
        if latest is None or latest.scene.key != (shot, present):
            return _Expectation(_Scene(self.model, self.grid, shot, present), self.grid, sample)
        return latest if latest.sample == sample else _Expectation(latest.scene, self.grid, sample)

    def _classify(
        self,
        t: int,
        frame: np.ndarray,
        expectation: _Expectation,
        difference: np.ndarray,
        tolerance: np.ndarray,
        kinds: np.ndarray,
    ) -> tuple[Any, ...]:
        """Fill in the frame's `difference`, `tolerance` and `kinds`.

        Returns `draw_pixels`'s arguments from `values` to `motion`.
        """
        grid, scene, settings, photometry = self.grid, expectation.scene, self.settings, self.grid.photometry
        pixels, shot = grid.pixels(frame), scene.key[0]
        cells, motion, expected = grid.pool(*pixels), expectation.motion, expectation.cells
        if settings.steady_camera:
            found = scene.anchors.align(texture_plane(cells), motion, _CAMERA_SLACK / grid.side)
            if found is not None and found is not motion:
                motion, expected = found, camera.unwarp(scene.cells, found)
        light, relighting, measured = expectation.light, expectation.relighting, not settings.steady_light
        sampled = (shot.first_sample + expectation.sample) * self.model.step
        changing = expectation.light_changes[(t >= sampled) + (t > sampled)]
        while True:
            offset = np.float32(light.offset)
            if photometry.fringes:
                cells = without_fringes(cells, expected / relighting + offset, photometry.floor)
            tone = fit_tone(cells, relighting, offset, expected, photometry.typical_tolerance * settings.steady_light)
            share = compare(grid, cells, relighting, offset, tone, expected, light.mean_gain, difference, tolerance)
            if measured or not (changing or share > _WIDE_CHANGE):
                break
            recorded, measured = grid.pool(*pixels), True
            comparison = Comparison(recorded, expected, photometry, light.gain.shape[1:])
            light = comparison.better(comparison.light(light), light) if comparison.recognised else light
            if light is expectation.light:
                break
            cells, relighting = recorded, light.factors(grid.shape)
        if shot.restless is not None:
            shot.restless.loosen(cells, expected, motion, difference, tolerance)
        classify(grid, cells, expected, difference, tolerance, shot.shadow if settings.steady_light else None, kinds)
        return (*pixels, relighting, offset, tone, scene.pixels, motion * (1, 1, grid.side))


def revised(stored: Volume, old: Model, new: Model, start: int, stop: int) -> np.ndarray:
    """Frames of a saved foreground after a correction, without the source.

    What the old objects explained and the new do not has become foreground; what only the new cover no longer is.
    """
    was, now = old.visible[start:stop] > 0, new.visible[start:stop] > 0
    return np.where(was == now, fetch(stored, slice(start, stop)).astype(bool), was)
