"""Bringing a frame to the scene's position and light."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.discovery import camera
from napari_spacetime.discovery.light import Comparison, Light
from napari_spacetime.discovery.pictures import Scale, texture_plane
from napari_spacetime.discovery.raster import Box
from napari_spacetime.settings.discovery import DiscoverySettings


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
    tolerance: np.ndarray
    view: View
    recognised: bool


class Steadier:
    """Fits frames to a smoothed picture of the scene. The picture may change in place; call `refresh` now and then."""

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
        comparison = Comparison(aligned, self.scene, self.scale.grain)
        recognised = comparison.recognised
        light = (comparison.light() if recognised and self.settings.steady_light else None) or guess.light
        planes = light.remove(aligned, aligned.shape[1:])
        gain = float(light.gain.mean())
        if abs(gain - 1) + abs(light.offset) > 0.02:
            # A saturated value is only a lower bound, in the frame and in the scene.
            white = 0.97 * self.scale.white
            np.copyto(planes, self.scene, where=np.where(planes < self.scene, aligned, self.scene) > white)
        return Steadied(planes, self.scale.tolerance(planes, gain), View(motion, light), recognised)
