"""Random numbers, textures and shapes."""

import cv2
import numpy as np

SIDE = 160
Y, X = np.indices((SIDE, SIDE), np.float32)


def blurred(picture: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur, or none for a width too small to matter."""
    return cv2.GaussianBlur(picture, (0, 0), sigma) if sigma > 0.3 else picture


def displaced(
    picture: np.ndarray, dy: np.ndarray | float, dx: np.ndarray | float, order: int = cv2.INTER_CUBIC
) -> np.ndarray:
    """A frame's worth of `picture`, read at each pixel plus (dy, dx) and repeated beyond its edges."""
    rows, columns = (Y + dy).astype(np.float32), (X + dx).astype(np.float32)
    return cv2.remap(picture, columns, rows, order, borderMode=cv2.BORDER_REFLECT)


class Chance:
    """A seeded source of everything random in a scene."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)

    def odds(self, share: float) -> bool:
        """True in this share of calls."""
        return bool(self.rng.random() < share)

    def between(self, low: float, high: float) -> float:
        """Evenly spread."""
        return float(self.rng.uniform(low, high))

    def scale(self, low: float, high: float) -> float:
        """Evenly spread in its logarithm."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def pick(self, *choices):
        """One of `choices`."""
        return choices[self.rng.integers(len(choices))]

    def heading(self, length: float = 1.0) -> np.ndarray:
        """A (y, x) vector in any direction."""
        angle = self.between(0, 2 * np.pi)
        return length * np.array([np.sin(angle), np.cos(angle)])

    def white(self, *shape: int) -> np.ndarray:
        """White noise of unit variance."""
        return self.rng.standard_normal(shape, np.float32)

    def grain(self, sigma: float, side: int = SIDE) -> np.ndarray:
        """A square of unit variance whose blobs are about `sigma` wide."""
        step = max(int(sigma / 1.5), 1)
        small = blurred(self.white(*(side // step + 3,) * 2), sigma / step)
        plane = cv2.resize(small, None, fx=step, fy=step, interpolation=cv2.INTER_CUBIC)[:side, :side]
        return np.ascontiguousarray((plane - plane.mean()) / (plane.std() + 1e-6))

    def wander(self, frames: int, memory: float, *shape: int) -> np.ndarray:
        """Series of unit variance that forget their past in about `memory` frames."""
        keep, series = np.exp(-1 / memory), self.white(frames, *shape)
        for t in range(1, frames):
            series[t] = keep * series[t - 1] + np.sqrt(1 - keep * keep) * series[t]
        return series

    def leaves(self, side: int, colours: int = 1, smallest: float = 2) -> np.ndarray:
        """Overlapping shapes of all sizes, which have the edges and flat areas of a real picture."""
        picture = np.zeros((side, side, colours), np.float32)
        tint, boxes = self.between(0.1, 0.7), self.between(0, 1)
        for size in np.sort(side / 2 / self.rng.uniform(1, (side / 2 / smallest) ** 1.5, 150) ** (1 / 1.5))[::-1]:
            colour = (self.rng.normal() + tint * self.rng.normal(size=colours)).tolist()
            box = (self.rng.uniform(0, side, 2).tolist(), (size * self.scale(1, 12), size * 3), self.between(0, 180))
            if self.odds(boxes):
                cv2.fillConvexPoly(picture, cv2.boxPoints(box).astype(np.int32), colour)
            else:
                cv2.ellipse(picture, box, colour, -1)
        return blurred(picture, self.between(0.5, 1)).reshape(side, side, colours)

    def texture(self, side: int = SIDE) -> np.ndarray:
        """A square of about unit variance: fine or coarse, of one scale or many, fibrous, spotted or sharp."""
        kind = self.pick("one", "many", "many", "many", "fibres", "spots", "leaves", "weave")
        if kind == "one":
            return self.grain(self.scale(0.6, 4), side)
        if kind == "weave":
            fine, wave = self.grain(self.scale(2, 6), side), self.heading(self.between(0.5, 1.3))
            y, x = np.indices((side, side), np.float32)
            across = self.grain(4, side) * np.sin(wave[0] * x - wave[1] * y)
            return (fine * np.sin(wave[0] * y + wave[1] * x) + across).astype(np.float32)
        if kind == "leaves":
            return self.leaves(side)[..., 0] + self.scale(0.03, 0.4) * self.grain(1, side)
        if kind == "spots":
            spots = (self.grain(self.scale(1, 3), side) - self.between(0.8, 2)).clip(0)
            return self.pick(-1, 1) * spots / (spots.std() + 1e-6) + 0.2 * self.grain(1.5, side)
        if kind == "fibres":
            line = np.zeros((13, 13), np.float32)
            cv2.line(line, *((6 + np.outer([-1, 1], self.heading(6))).round().astype(int).tolist()), 1)
            plane = cv2.filter2D(self.grain(self.scale(0.7, 2), side), -1, line)
        else:
            slope = self.between(-0.3, 0.8)
            plane = sum(sigma**slope * self.grain(sigma, side) for sigma in (self.between(0.3, 0.9), 2, 5, 14))
        return plane / plane.std()
