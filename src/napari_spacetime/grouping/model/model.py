"""A taught model, as plain data."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

import napari_spacetime
from napari_spacetime.grouping.model.head import Head
from napari_spacetime.grouping.model.reading import TaughtScale

MAX_CLASSES = 64


class Class(NamedTuple):
    """What a model tells apart."""

    name: str
    """Empty for all that had no name."""
    thing: bool
    """Whether it is of single things, and not of areas."""
    label: int
    """The label that Label by example gives it."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `teach` has learned. Give it to `group` as `model`, or `save` it for other clips.

    Examples
    --------
    >>> scene = scenes.make("nuclei", size=0.2, frames=6)
    >>> st.teach(scene.clip, st.Annotation.from_labels(scene.truth - 1, checked=[3]))
    <Model of things, from 1 frame>
    """

    classes: tuple[Class, ...]
    """The `name` of each, and whether it is of single things."""
    scale: TaughtScale
    """It has the `pixel_size` in micrometres and the `frame_interval` in seconds of the first clip that was taught."""
    version: str = ""
    """That of the package that taught it."""
    network: str = ""
    """The digest of the shipped network whose features it reads."""
    head: Head = field(default_factory=lambda: Head([]))
    """The fitted weights. A file of examples from before there was Teach has none, and only `behaviour`."""
    profiles: np.ndarray = field(default_factory=lambda: np.zeros((0, 2, 0), np.float32))
    """(frames, 2, features): the mean features of each taught frame, and of what was alive in it."""
    spread: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """(features,): the standard deviations in which profiles are compared."""
    least_area: float = 0.0
    """Of a thing or an area, in the network's pixels. 0 if no whole one was shown."""
    smoothing: int = 0
    """How often its answer is blurred, which is more often for large things."""
    flashes: bool = False
    """Whether its things flash in place."""
    background: bool = True
    """Whether any pixel may be of no class."""
    kept_parting: float = 0.0
    """The share that the network's own clearance has in its answer."""
    behaviour: dict[int, np.ndarray] = field(default_factory=dict)
    """For each label, samples of the energies under its strokes, for Label by example without appearance."""

    def __repr__(self) -> str:
        names = dict.fromkeys(name or ("things" if thing else "areas") for name, thing, _ in self.classes)
        return f"<Model of {', '.join(names)}, from {len(self.profiles)} frame{'s' * (len(self.profiles) != 1)}>"

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one JSON file, whose path `group` takes as its `model`.

        Parameters
        ----------
        path : path

        Returns
        -------
        Path

        Examples
        --------
        >>> scene = scenes.make("nuclei", size=0.2, frames=6)
        >>> st.teach(scene.clip, st.Annotation.from_labels(scene.truth - 1, checked=[3])).save("nuclei.json").name
        'nuclei.json'
        """
        return napari_spacetime.save_examples(self, path)
