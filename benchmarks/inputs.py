"""The clips that are timed."""

from dataclasses import dataclass
from functools import cache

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
LARGE = {"grouping": Input("garden", 2, 100), "discovery": Input("room", 2, 640)}


def all_scenes(tool: str) -> list[Input]:
    """Every sample for a tool, as File > Open Sample gives it."""
    return [Input(name) for name, sample in scenes.SAMPLES.items() if sample.tool == tool]
