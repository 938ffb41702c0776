"""The clips that are timed."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import av
import cv2
import numpy as np

from napari_spacetime import SpacetimeError, scenes

TOY = bool(os.environ.get("BENCHMARK_TOY"))
"""Set by `--toy`, for every process of a run."""
Size = TypeVar("Size")


def sized(real: Size, toy: Size) -> Size:
    """The second if the run only checks that the benchmarks work."""
    return toy if TOY else real


def has_sam() -> bool:
    """Whether SAM 2 is installed and has been downloaded."""
    from napari_spacetime.annotation import sam

    try:
        sam.require()
    except SpacetimeError:
        return False
    return sam.is_stored()


@dataclass(frozen=True)
class Input:
    """A sample scene at one size."""

    name: str
    size: float = 1.0
    frames: int | None = None

    @cache  # noqa: B019 (the inputs are constants)
    def scene(self, seed: int) -> scenes.Scene:
        """Drawn once."""
        frames = sized(
            self.frames, 112 if scenes.SAMPLES[self.name].tool == "discovery" else min(self.frames or 12, 12)
        )
        return scenes.make(self.name, seed=seed, size=sized(self.size, 0.3), frames=frames)

    def __str__(self) -> str:
        frames = self.frames or scenes.SAMPLES[self.name].frames
        return f"{frames} × {round(240 * self.size)} × {round(320 * self.size)}"


SMALL = {name: Input(name) for name in ("garden", "nuclei", "room")}
LARGE = {"garden": Input("garden", 2, 60), "nuclei": Input("nuclei", 2, 96), "room": Input("room", 2, 320)}


def all_scenes(tool: str) -> list[Input]:
    """Every sample for a tool, as File > Open Sample gives it."""
    return [Input(name) for name, sample in scenes.SAMPLES.items() if sample.tool == tool]


@dataclass(frozen=True)
class Arena:
    """Dark animals that walk about a pale floor under a fixed camera, and now and then cross."""

    frames: int
    height: int
    width: int
    animals: int = 8

    def __str__(self) -> str:
        return f"{self.frames:,} × {self.height} × {self.width}"

    @property
    def radius(self) -> int:
        """Half of an animal's width, in pixels."""
        return max(self.height // 80, 3)

    def places(self, seed: int) -> np.ndarray:
        """(t, animal, 2): where each is, as (y, x). A path is a sum of slow waves."""
        rng, t = np.random.default_rng(seed), np.arange(self.frames)[:, None, None, None]
        rates, phases = rng.uniform(0.005, 0.04, (self.animals, 2, 3)), rng.uniform(0, 7, (self.animals, 2, 3))
        return (0.5 + 0.45 * np.sin(rates * t + phases).mean(-1)) * (self.height, self.width)

    def pictures(self, seed: int) -> Iterator[np.ndarray]:
        """Grey uint8 frames with a sensor's noise."""
        rng, shape, places = np.random.default_rng(seed), (self.height, self.width), self.places(seed)
        floor = (180 + 40 * cv2.GaussianBlur(rng.normal(size=shape), (0, 0), 2)).astype(np.uint8)
        noise = rng.binomial(16, 0.5, 2 * floor.size).astype(np.uint8)  # each frame takes a stretch of it
        for now, steps in zip(places, np.gradient(places, axis=0), strict=True):
            picture = floor.copy()
            for (y, x), (dy, dx) in zip(now, steps, strict=True):
                body = (x, y), (5 * self.radius, 2 * self.radius), np.degrees(np.arctan2(dy, dx))
                cv2.ellipse(picture, body, 60, cv2.FILLED, cv2.LINE_AA)
            yield picture + noise[rng.integers(floor.size) :][: floor.size].reshape(shape)


def encode(frames: Iterable[np.ndarray], path: Path) -> Path:
    """Write grey or colour uint8 frames as H.264."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 25, {"preset": "veryfast"})
        for t, frame in enumerate(frames):
            if t == 0:
                stream.height, stream.width = frame.shape[:2]
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray" if frame.ndim == 2 else "rgb24")))
        file.mux(stream.encode())
    return path
