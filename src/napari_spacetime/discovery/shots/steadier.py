"""Bringing a frame to the scene's position and light."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.jit import kernel
from napari_spacetime.discovery.images.planes import Photometry, either, texture_plane, unclipped, without_fringes
from napari_spacetime.discovery.shots.light import CellComparison, Light
from napari_spacetime.discovery.shots.shake import Aligner
from napari_spacetime.settings.discovery import DiscoverySettings
from napari_spacetime.signals.steadying import camera

_PATCHES = 220
"""Patches by which a sample is aligned."""
_RELIT = 0.02
"""The change of light from which clipped values would pass for a change of the scene."""


@dataclass(frozen=True)
class Registration:
    """How a frame differs from the scene as a whole."""

    motion: np.ndarray
    light: Light

    @classmethod
    def direct(cls, planes: np.ndarray) -> "Registration":
        """The registration by which planes of this shape are the scene itself."""
        return cls(camera.STILL, Light.even(planes.shape))

    def crop(self, frame: np.ndarray, box: Box, photometry: Photometry) -> np.ndarray:
        """The scene's `box` as this frame shows it, in the scene's light and unsmoothed."""
        shape = frame.shape[:2]
        source = box.grown(int(camera.reach(self.motion, shape)) + 2, shape) if self.motion.any() else box
        aligned = camera.warp(photometry.planes(frame[source.slices]), self.motion, source, box)
        return self.light.remove(aligned, shape, box)


@dataclass(frozen=True)
class Steadied:
    """A smoothed frame in the scene's position and light."""

    planes: np.ndarray
    registration: Registration
    recognised: bool


class Steadier:
    """Fits frames to a smoothed picture of the scene. If that changes in place, call `refresh` now and then."""

    def __init__(self, scene: np.ndarray, photometry: Photometry, settings: DiscoverySettings) -> None:
        self.scene, self.photometry, self.settings = scene, photometry, settings
        self.refresh()

    def refresh(self) -> None:
        """Choose the patches to align by."""
        self.aligner = Aligner(texture_plane(self.scene), self.photometry.texture_floor, _PATCHES)

    def fit(self, smooth: np.ndarray, guess: Registration | None = None) -> Steadied:
        """Steady a smoothed frame. What cannot be measured in it is taken from `guess`, or else as the scene's."""
        guess = guess or Registration.direct(self.scene)
        motion = self.aligner.align(smooth[None], guess.motion)[0] if self.settings.steady_camera else guess.motion
        aligned = camera.warp(smooth, motion)
        comparison = CellComparison(aligned, self.scene, self.photometry, guess.light.gain.shape[1:])
        recognised = comparison.recognised
        measurable = recognised and self.settings.steady_light
        light = comparison.light(guess.light) if measurable else guess.light
        if measurable and light is not guess.light:
            recognised = comparison.is_explained_by(light) or comparison.is_explained_by(guess.light)
            light = comparison.better(light, guess.light)
        planes = light.remove(aligned, aligned.shape[1:])
        if abs(light.mean_gain - 1) + abs(light.offset) > _RELIT:
            relit, planes = planes, np.empty_like(planes)
            _unsaturate(relit.ravel(), aligned.ravel(), self.scene.ravel(), self.photometry.saturated, planes.ravel())
        if self.photometry.fringes:
            planes = without_fringes(planes, self.scene, self.photometry.floor)
        return Steadied(planes, Registration(motion, light), recognised)


@kernel
def _unsaturate(
    values: np.ndarray, recorded: np.ndarray, scene: np.ndarray, white: np.float32, out: np.ndarray
) -> None:
    """Give `out` the `values`, `unclipped` where they are known. The arrays are flat, and of one size."""
    for p in range(len(values)):
        out[p] = either(values[p] == values[p], unclipped(values[p], recorded[p], scene[p], white), values[p])
