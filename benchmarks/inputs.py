"""The clips that are timed."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av
import numpy as np

from napari_spacetime import scenes


@dataclass(frozen=True)
class Input:
    """A sample scene at one size."""

    name: str
    size: float = 1.0
    frames: int | None = None

    @cache  # noqa: B019 (the inputs are constants)
    def scene(self, seed: int) -> scenes.Scene:
        """Drawn once."""
        return scenes.make(self.name, seed=seed, size=self.size, frames=self.frames)

    def __str__(self) -> str:
        frames = self.frames or scenes.SAMPLES[self.name].frames
        return f"{frames} × {round(240 * self.size)} × {round(320 * self.size)}"


SMALL = {"grouping": Input("garden"), "discovery": Input("room")}
LARGE = {"grouping": Input("garden", 2, 60), "discovery": Input("room", 2, 320)}


def all_scenes(tool: str) -> list[Input]:
    """Every sample for a tool, as File > Open Sample gives it."""
    return [Input(name) for name, sample in scenes.SAMPLES.items() if sample.tool == tool]


def encode(stack: np.ndarray, path: Path) -> Path:
    """Write colour frames as H.264."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 25, {"preset": "veryfast"}, height=stack.shape[1], width=stack.shape[2])
        for frame in stack:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        file.mux(stream.encode())
    return path
