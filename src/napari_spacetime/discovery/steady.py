"""Bringing a frame to the scene's position and light."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.jit import kernel
from napari_spacetime.discovery.light import Comparison, Light
from napari_spacetime.discovery.pictures import Scale, texture_plane, without_fringes
from napari_spacetime.settings.discovery import DiscoverySettings
from napari_spacetime.signals.steadying import camera


@dataclass(frozen=True)
class View:
    """How a frame differs from the scene as a whole."""

    motion: np.ndarray
    light: Light

    @classmethod
    def direct(cls, planes: np.ndarray) -> "View":
        """The view in which planes of this shape are the scene itself."""
        return cls(camera.STILL, Light.even(len(planes), planes.shape[1:]))

    def crop(self, frame: np.ndarray, box: Box, scale: Scale) -> np.ndarray:
        """The scene's `box` as this frame shows it, in the scene's light and unsmoothed."""
        shape = frame.shape[:2]
        source = box.grown(int(camera.reach(self.motion, shape)) + 2, shape) if self.motion.any() else box
        return self.light.remove(camera.warp(scale.planes(frame[source.slices]), self.motion, source, box), shape, box)


@dataclass(frozen=True)
class Steadied:
    """A smoothed frame in the scene's position and light."""

    planes: np.ndarray
    view: View
    recognised: bool


class Steadier:
    """Fits frames to a smoothed picture of the scene. If that changes in place, call `refresh` now and then."""

    def __init__(self, scene: np.ndarray, scale: Scale, settings: DiscoverySettings) -> None:
        self.scene, self.scale, self.settings = scene, scale, settings
        self.refresh()

    def refresh(self) -> None:
        """Choose the patches to align by."""
        self.anchors = camera.Anchors(texture_plane(self.scene), self.scale.grain)

    def fit(self, smooth: np.ndarray, guess: View) -> Steadied:
        """Steady a smoothed frame. What cannot be measured in it is taken from `guess`."""
        motion = self.anchors.align(texture_plane(smooth), guess.motion) if self.settings.steady_camera else None
        motion = guess.motion if motion is None else motion
        aligned = camera.warp(smooth, motion)
        comparison = Comparison(aligned, self.scene, self.scale)
        recognised = comparison.recognised
        measurable = recognised and self.settings.steady_light
        light = comparison.light(guess.light) if measurable else guess.light
        if measurable and light is not guess.light:
            recognised = comparison.is_explained_by(light)
        planes = light.remove(aligned, aligned.shape[1:])
        if abs(light.mean_gain - 1) + abs(light.offset) > 0.02:
            _unsaturate(planes.ravel(), aligned.ravel(), self.scene.ravel(), np.float32(0.97 * self.scale.white))
        if self.scale.fringes:
            planes = without_fringes(planes, self.scene, self.scale.floor)
        return Steadied(planes, View(motion, light), recognised)


@kernel
def _unsaturate(values: np.ndarray, recorded: np.ndarray, scene: np.ndarray, white: np.float32) -> None:
    """A saturated value is only a lower bound, in the frame and in the scene."""
    for p in range(len(values)):
        lesser = recorded[p] if values[p] < scene[p] else scene[p]
        values[p] = scene[p] if lesser > white and values[p] == values[p] else values[p]
