"""Filming objects that come to rest and leave, with the truth that Discovery should find."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_spacetime.scenes.canvas import Layer


@dataclass(frozen=True)
class Prop:
    """An object that is at rest from one share of the clip to another."""

    name: str
    layer: Layer
    arrives: float
    leaves: float


class Stage:
    """Props, listed back to front, before a backdrop. `foreground` fills as `pictures` are drawn."""

    def __init__(self, backdrop: np.ndarray, props: Sequence[Prop], frames: int) -> None:
        self.backdrop, self.props = backdrop, props
        self.names = tuple(prop.name for prop in props)
        self.stays = [(round(prop.arrives * frames), round(prop.leaves * frames)) for prop in props]
        times = np.arange(frames)
        self.present = np.array([(start <= times) & (times < stop) for start, stop in self.stays])
        self.masks = np.array([prop.layer.mask for prop in props])
        self.visible = np.zeros((frames, *backdrop.shape[:2]), np.uint8)
        self.foreground = np.zeros(self.visible.shape, bool)

    def pictures(self, movers: Callable[[int], Sequence[Layer]]) -> Iterator[np.ndarray]:
        """Each frame, with `movers(t)` in front of what is at rest."""
        for t, present in enumerate(self.present.T):
            if t == 0 or (present != self.present[:, t - 1]).any():
                at_rest, visible = self.backdrop, np.zeros(self.visible.shape[1:], np.uint8)
                for index in np.flatnonzero(present).tolist():
                    at_rest, visible[self.masks[index]] = self.props[index].layer.over(at_rest), index + 1
            picture, self.visible[t] = at_rest, visible
            for mover in movers(t):
                picture = mover.over(picture)
                self.foreground[t] |= mover.mask
            yield picture
