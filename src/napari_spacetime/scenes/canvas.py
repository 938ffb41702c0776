"""Shapes, textures and a camera. Lengths are in the pixels of a 240 × 320 frame, whatever the real size."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

HEIGHT, WIDTH = 240, 320
_OFFSET = 400


@dataclass
class Layer:
    """A picture, (y, x, colours) with the opacity already multiplied in, and that opacity."""

    colour: np.ndarray
    alpha: np.ndarray

    @property
    def mask(self) -> np.ndarray:
        """Where the layer is mostly opaque."""
        return self.alpha > 0.5

    def paint(self, shape: np.ndarray, colour: ArrayLike, texture: np.ndarray | float = 0.0) -> "Layer":
        """Fill `shape` with `colour`, made lighter and darker by the share `texture`."""
        paint = np.asarray(colour, np.float32) * (1 + np.asarray(texture, np.float32))[..., None]
        self.colour += shape[..., None] * (paint - self.colour)
        self.alpha += shape * (1 - self.alpha)
        return self

    def moved(self, down: int, right: int) -> "Layer":
        """A copy shifted by real pixels. What leaves at one side enters at the other."""
        return Layer(*(np.roll(values, (down, right), (0, 1)) for values in (self.colour, self.alpha)))

    def slid(self, right: int) -> "Layer":
        """A copy shifted sideways by real pixels. What leaves the frame is gone."""
        moved, wrapped = self.moved(0, right), np.s_[:, :right] if right >= 0 else np.s_[:, right:]
        moved.colour[wrapped] = moved.alpha[wrapped] = 0
        return moved

    def over(self, picture: np.ndarray) -> np.ndarray:
        """`picture` with this layer in front."""
        return self.colour + (1 - self.alpha)[..., None] * picture


class Canvas:
    """Makes shapes as (y, x) opacities with soft edges, and seeded textures."""

    def __init__(self, seed: int, size: float) -> None:
        self.rng = np.random.default_rng(seed)
        self.size = size
        self.shape = (round(HEIGHT * size), round(WIDTH * size))
        self.y, self.x = np.indices(self.shape, np.float32) / np.float32(size)
        self.everywhere = np.ones(self.shape, np.float32)
        self._fy, self._fx = np.fft.fftfreq(self.shape[0])[:, None], np.fft.rfftfreq(self.shape[1])

    def layer(self, colours: int = 3) -> Layer:
        """A clear layer."""
        return Layer(np.zeros((*self.shape, colours), np.float32), np.zeros(self.shape, np.float32))

    def inside(self, depth: np.ndarray) -> np.ndarray:
        """The shape in which `depth`, the distance from its outline, is positive."""
        return np.clip(0.5 + depth * self.size, 0, 1).astype(np.float32)

    def box(self, top: float, bottom: float, left: float, right: float, rounding: float = 0.0) -> np.ndarray:
        """A rectangle, with corners of radius `rounding`."""
        rows = np.abs(self.y - (top + bottom) / 2) - (bottom - top) / 2 + rounding
        columns = np.abs(self.x - (left + right) / 2) - (right - left) / 2 + rounding
        outside = np.hypot(rows.clip(0), columns.clip(0)) + np.maximum(rows, columns).clip(None, 0)
        return self.inside(rounding - outside)

    def oval(self, y: float, x: float, half_height: float, half_width: float, ragged: float = 0.0) -> np.ndarray:
        """An ellipse whose radius wanders by the share `ragged`."""
        rows, columns = (self.y - y) / half_height, (self.x - x) / half_width
        reach: np.ndarray | float = 1.0
        if ragged:
            angle = np.arctan2(rows, columns)
            reach = 1 + ragged * sum(np.sin(k * angle + self.rng.uniform(0, 7)) / k for k in (2, 3, 5, 7))
        return self.inside((reach - np.hypot(rows, columns)) * min(half_height, half_width))

    def polygon(self, *corners: tuple[float, float]) -> np.ndarray:
        """A convex shape with (y, x) `corners` in clockwise order."""
        sides = zip(corners, (*corners[1:], corners[0]), strict=True)
        depths = [
            ((d - b) * (self.y - a) - (c - a) * (self.x - b)) / np.hypot(c - a, d - b) for (a, b), (c, d) in sides
        ]
        return self.inside(np.min(depths, axis=0))

    def grain(self, wavelength: float = 6.0, stretch: float = 1.0) -> np.ndarray:
        """Texture of unit variance that repeats at the frame's edges, `stretch` times as long across as down.

        `wavelength` is in real pixels, so that a larger scene has more detail instead of coarser detail.
        """
        frequency = np.hypot(self._fy, self._fx * stretch) * wavelength
        return self.filtered(frequency * np.exp(-frequency * frequency))

    def pink(self) -> np.ndarray:
        """Texture of unit variance with the 1/f spectrum of natural pictures."""
        return self.filtered(1 / (np.hypot(self._fy, self._fx) + 0.02))

    def weave(self, degrees: float) -> np.ndarray:
        """Band-pass texture with threads at an angle, and across them."""
        frequency, angle = np.hypot(self._fy, self._fx) * 6, np.arctan2(self._fy, self._fx) - np.radians(degrees)
        return self.filtered(frequency * np.exp(-frequency * frequency) * (0.2 + np.cos(2 * angle) ** 8))

    def filtered(self, gain: np.ndarray) -> np.ndarray:
        """White noise through a filter, given on the half spectrum, at unit variance."""
        field = np.fft.irfft2(np.fft.rfft2(self.rng.standard_normal(self.shape)) * gain, self.shape)
        return ((field - field.mean()) / field.std()).astype(np.float32)

    def pebbles(self, spacing: float) -> tuple[np.ndarray, np.ndarray]:
        """Irregular cells `spacing` real pixels apart: a random tone for each, and the distance to a joint."""
        counts = [max(round(length / spacing), 1) for length in self.shape]
        steps = np.divide(self.shape, counts).astype(np.float32)[:, None, None]
        jitter = self.rng.uniform(0.15, 0.85, (2, *counts)).astype(np.float32)
        tones = self.rng.standard_normal(counts).astype(np.float32)
        position = np.indices(self.shape, np.float32) / steps
        nearest, second = np.full((2, *self.shape), np.inf, np.float32)
        tone = np.zeros(self.shape, np.float32)
        for offset in np.ndindex(3, 3):
            cell = position.astype(int) + np.reshape(offset, (2, 1, 1)) - 1
            rows, columns = cell[0] % counts[0], cell[1] % counts[1]
            distance = np.hypot(*((cell + jitter[:, rows, columns] - position) * steps)).astype(np.float32)
            tone = np.where(distance < nearest, tones[rows, columns], tone)
            nearest, second = np.minimum(nearest, distance), np.minimum(second, np.maximum(nearest, distance))
        return tone, (second - nearest) / 2

    def shimmer(self, textures: np.ndarray, frame: int) -> np.ndarray:
        """Texture of unit variance that changes with no direction and no rhythm: a running mean of unrelated ones."""
        first, second, third = (
            np.roll(textures[t % len(textures)], np.random.default_rng(t).integers(self.shape), (0, 1))
            for t in range(frame, frame + 3)
        )
        return (first + 2 * second + third) * 6**-0.5

    def film(self, pictures: Iterable[np.ndarray], frames: int, noise: float = 1.5) -> np.ndarray:
        """uint8 frames with sensor noise."""
        return self._expose(pictures, frames, np.uint8, lambda picture: noise)

    def count_photons(self, pictures: Iterable[np.ndarray], frames: int) -> np.ndarray:
        """uint16 frames with shot noise and a camera's offset."""
        lifted = (picture + _OFFSET for picture in pictures)
        return self._expose(lifted, frames, np.uint16, lambda picture: np.sqrt(np.abs(picture - _OFFSET) + 4))

    def _expose(
        self,
        pictures: Iterable[np.ndarray],
        frames: int,
        dtype: type,
        noise: Callable[[np.ndarray], np.ndarray | float],
    ) -> np.ndarray:
        for t, picture in enumerate(pictures):
            if t == 0:
                stack: np.ndarray = np.empty((frames, *picture.shape), dtype)
                # Drawing fresh noise would take most of the time, so each frame takes its own stretch of one supply.
                supply = self.rng.standard_normal(2 * picture.size, np.float32)
                starts = self.rng.choice(picture.size, frames, replace=frames > picture.size)
            exposed = supply[starts[t] : starts[t] + picture.size].reshape(picture.shape) * noise(picture)
            exposed += picture
            stack[t] = np.rint(exposed, out=exposed).clip(0, np.iinfo(dtype).max, out=exposed)
        return stack[..., 0] if stack.shape[3:] == (1,) else stack
