"""The jobs that are timed through each interface, and what they are given."""

from enum import StrEnum

import numpy as np

from benchmarks.inputs import LARGE, SMALL, Input
from napari_spacetime.scenes import Scene

TAUGHT = 5
"""The frame that Teach learns from."""


class Job(StrEnum):
    """Its title in the table."""

    GROUPING = "Grouping"
    TEACH = "Teach, and run again"
    TRACK = "Track cells"
    TRACES = "Traces"
    MAPS = "Beat maps"
    FLOW = "Flow"
    DISCOVERY = "Discovery"
    ENERGY = "Energy"
    SCORE = "Score"
    FOLLOW = "Follow"
    SAM = "SAM 2, on ten frames"

    def scenes(self, seed: int) -> list[Scene]:
        """A tiny clip, on which the job imports, loads and compiles what it needs; the small one; and the large one."""
        name = {Job.TEACH: "nuclei", Job.TRACK: "nuclei", Job.DISCOVERY: "room"}.get(self, "garden")
        inputs = [Input(name, 0.5, None if self == Job.DISCOVERY else 10), SMALL[name], LARGE[name]]
        if self == Job.SAM:
            inputs = [Input(name, 0.5, 3), Input(name, 1, 10), Input(name, 2, 10)]
        return [one.scene(seed) for one in inputs]


def masks_of(scene: Scene) -> np.ndarray:
    """The things of a scene, numbered anew in each frame."""
    rng, count = np.random.default_rng(0), len(scene.names) - 1
    return np.array([np.r_[0, 0, 1 + rng.permutation(count)][frame] for frame in scene.truth], np.uint16)


def followed(garden: Scene) -> np.ndarray:
    """The first mask of the walker."""
    return np.uint8(garden.truth[0] == garden.names.index("walker") + 1)
