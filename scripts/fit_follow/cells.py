"""Generated time-lapses of cells, since few real ones are labelled in every frame."""

import numpy as np
from scipy import ndimage as ndi

from napari_spacetime.annotation.following.windows import resample, shifting
from napari_spacetime.core.planes import blur
from scripts.fit_follow.clips import LENGTH, Example, Random, filmed, turn

SHAPE = (128, 144)
KINDS = ("glow", "glow", "glow", "halo", "relief", "relief", "texture")
"""Fluorescence, phase contrast, interference contrast, and things that only their motion sets apart."""


def _noise(random: Random, shape: tuple[int, ...], grain: float) -> np.ndarray:
    values = ndi.gaussian_filter(random.standard_normal(shape, np.float32), grain, mode="wrap")
    return values / values.std()


def _between(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


class Colony:
    """Cells that crawl, jostle, stretch, brighten and fade. The first starts in the middle."""

    def __init__(self, random: Random, radius: float) -> None:
        self.random = random
        self.count = count = int(np.clip(random.uniform(0, 0.9) * np.prod(SHAPE) / (np.pi * radius**2), 1, 14))
        self.places = np.array(SHAPE) / 2 + random.normal(
            0, _between(random, 0.6, 1.5) * radius * count**0.5, (count, 2)
        )
        self.places[0] = np.array(SHAPE) / 2
        self.stretches = np.exp(random.uniform(0, 0.6, count) * random.choice([0.3, 1, 1, 2]))
        self.radii = radius * random.uniform(0.75, 1.2, count)
        self.glows = np.exp(random.normal(0, random.choice([0.2, 0.8]), count))
        self.angles, self.waves = random.uniform(0, 7, count), random.normal(0, 1, (count, 4, 2))
        self.roughness, self.change = random.uniform(0, 0.35), 0.7 * random.random() ** 1.5
        self.pace = min(radius * _between(random, 0.03, 0.5), 5)
        self.speeds, self.inertia = random.normal(0, self.pace, (count, 2)), random.choice([0.2, 0.2, 0.9])
        self.trend, self.spacing = random.normal(0, 0.04, count) * (random.random() < 0.5), random.uniform(0.75, 1)
        self.skins = [
            np.tile(_noise(random, (64, 64), grain), (3, 3))[..., None] for grain in [random.uniform(0.7, 2.5)] * 2
        ]
        for _ in range(10):
            self._jostle()

    def _jostle(self) -> None:
        apart = self.places[:, None] - self.places
        distance = np.linalg.norm(apart, axis=-1) + 1e-6
        squeeze = np.maximum(self.spacing * (self.radii[:, None] + self.radii) - distance, 0)
        self.places += 0.4 * (apart * (squeeze / distance)[..., None]).sum(1)

    def step(self) -> None:
        """Move on by a frame. Now and then a cell changes all at once, as one does that rounds up to divide."""
        normal, count = self.random.normal, self.count
        self.speeds = self.inertia * self.speeds + (1 - self.inertia**2) ** 0.5 * normal(0, self.pace, (count, 2))
        self.places += self.speeds
        change = np.where(self.random.random(count) < 0.04, 2.5, self.change)
        self.angles += normal(0, 0.3 * self.change, count)
        self.waves += normal(0, self.change, self.waves.shape) - 0.05 * self.waves * [1, 0]
        self.radii *= np.exp(normal(0, 0.06 * change))
        self.stretches = self.stretches**0.98 * np.exp(normal(0, 0.1 * change))
        self.glows *= np.exp(normal(self.trend, 0.2 * change))
        self._jostle()

    def draw(self, first: int, churn: float) -> tuple[np.ndarray, ...]:
        """The labels of the cells from `first` on; and each pixel's depth in its cell, its texture, and its glow."""
        labels, (depth, inner, glow) = np.zeros(SHAPE, np.uint8), np.zeros((3, *SHAPE), np.float32)
        y, x = np.indices(SHAPE, np.float32)
        for i in range(first, self.count):
            place, long = self.places[i], self.stretches[i]
            reach = 2 * self.radii[i] * max(long, 1 / long)
            low, high = np.clip([place - reach, place + reach], 0, SHAPE).astype(int)
            box = (slice(low[0], high[0]), slice(low[1], high[1]))
            v, u = np.tensordot(turn(self.angles[i])[:2, :2], [y[box] - place[0], x[box] - place[1]], 1)
            angle = np.arctan2(v / long, u * long)
            bumps = sum(size * np.sin(k * angle + phase) / k for k, (size, phase) in enumerate(self.waves[i], 2))
            own = 1 - np.hypot(v / long, u * long) / (self.radii[i] * np.maximum(1 + self.roughness * bumps, 0.3))
            if (wins := own > depth[box]).any():
                labels[box][wins], depth[box][wins], glow[box][wins] = i + 1, own[wins], self.glows[i]
                at = shifting([80 + 3 * i, 96]) @ turn(self.angles[i]) @ shifting(low - place)
                a, b = (resample(skin, at, own.shape)[0] for skin in self.skins)
                inner[box][wins] = (np.cos(churn) * a + np.sin(churn) * b)[wins]
        return labels, depth, inner, glow


def drawn(random: Random) -> Example:
    """A colony as some kind of microscope shows it. Sometimes the cell to follow vanishes."""
    kind = random.choice(KINDS)
    colony = Colony(random, _between(random, 4, 18) if kind == "glow" else _between(random, 6, 32))
    ground, light = _noise(random, SHAPE, random.uniform(0.8, 2.5)), _noise(random, SHAPE, 16) * random.uniform(0, 0.1)
    churn, mottle = random.random() ** 2 * (0.4 if kind == "texture" else 1.3), random.uniform(0, 0.35)
    noise, soft, rise = _between(random, 0.01, 0.2), random.integers(4), _between(random, 0.7, 5)
    gone = random.integers(6, LENGTH) if random.random() < 0.12 else LENGTH
    stack, labels = np.empty((LENGTH, *SHAPE), np.float32), np.zeros((LENGTH, *SHAPE), np.uint8)
    for t in range(LENGTH):
        labels[t], depth, inner, glow = colony.draw(int(t >= gone), churn * t)
        body = glow ** (1 if kind == "glow" else 0.3) * np.minimum(0.3 + rise * depth, 1)
        if kind == "glow":
            picture = blur(body * (1 + mottle * inner), soft) + 0.05 * mottle * ground
        elif kind == "halo":
            picture = blur(1.5 * (body - blur(body, 8)) + 0.3 * body + 0.5 * mottle * inner, soft)
        elif kind == "relief":
            height = blur(body + 2 * mottle * inner)
            picture = 2 * np.gradient(height)[0] if soft % 2 else 4 * (blur(height, 2) - height)
        else:
            picture = np.where(labels[t] > 0, inner + 4 * (mottle - 0.1) * (mottle > 0.15), ground)
        stack[t] = picture + light + noise * np.sqrt(0.3 + np.abs(picture)) * random.standard_normal(SHAPE, np.float32)
        colony.step()
    return filmed(random, stack * random.choice([1, 1, -1]), labels == 1, (labels > 1) & (random.random() < 0.65))
