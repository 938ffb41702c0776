"""What a grouping keeps of the model that made it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.grouping.model.applying import Taught
from napari_spacetime.grouping.model.file import from_text, to_text
from napari_spacetime.grouping.model.model import Model

UNLIKE = 0.75
"""The unlikeness from which a clip is flagged. The manual's page on the method has the figures behind it."""


@dataclass(frozen=True, eq=False)
class Teaching:
    """A model, and what it said of a clip beside the outlines."""

    model: Model
    review: np.ndarray
    """(t, 2): the doubt and the unlikeness of each frame."""
    votes: np.ndarray
    """(pieces, classes): the places of each piece that were given to each class."""

    @classmethod
    def gather(cls, taught: Taught, pieces: Volume, shown: np.ndarray, leaves: np.ndarray) -> Self:
        """After a pass. `pieces` is at the working scale, and `leaves` has the final number of each, or -1."""
        count = len(taught.model.classes)
        votes = np.full(len(leaves) * count, taught.classes is None, np.int64)
        for t, analysed in enumerate(shown.tolist() if taught.classes is not None else ()):
            frame = fetch(pieces, t)
            classes = fetch(taught.classes, analysed).repeat(2, 0).repeat(2, 1)[: len(frame), : frame.shape[1]]
            np.add.at(votes, (frame * count + classes).ravel(), 1)
        return cls(taught.model, fetch(taught.review)[shown], votes.reshape(-1, count)[leaves >= 0])

    def class_names(self, regions: np.ndarray, things: np.ndarray) -> np.ndarray:
        """The class that each region mostly has, among those of its sort. `regions` has each piece's, from 0."""
        names, sorts, _ = zip(*self.model.classes, strict=True)
        totals = np.array([np.bincount(regions, votes) for votes in self.votes.T]).T
        return np.take(names, np.where(things[:, None] == sorts, totals, -1).argmax(1))

    def arrays(self) -> dict[str, np.ndarray]:
        """For a saved folder. The model is the text of its file."""
        text = np.frombuffer(to_text(self.model).encode(), np.uint8)
        return {"model": text, "review": self.review, "votes": self.votes}

    @classmethod
    def from_arrays(cls, model: np.ndarray, review: np.ndarray, votes: np.ndarray) -> Self:
        """The reverse of `arrays`."""
        return cls(from_text(model.tobytes().decode(), "The grouping's model"), review, votes)
