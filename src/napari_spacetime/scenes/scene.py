"""A generated clip and what is true of it, and the stage that keeps that truth in scenes for Discovery."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.clip import Clip
from napari_spacetime.scenes.canvas import Layer


@dataclass(frozen=True, eq=False)
class Scene:
    """A clip with its truth. The last three fields are set only in scenes for Discovery.

    Examples
    --------
    >>> scene = scenes.make("heartbeat", size=0.2, frames=10)
    >>> scene.clip.fps, scene.names[scene.truth[0, 24, 32] - 1]
    (30.0, 'beating muscle')
    """

    clip: Clip
    """The frames, with their calibration."""
    truth: np.ndarray
    """(t, y, x) uint8. For Grouping, regions 1..N; for Discovery, the front object at rest, or 0, as in `visible`."""
    names: tuple[str, ...]
    """What label `i + 1` is."""
    masks: np.ndarray | None = None
    """(n, y, x) bool: each object's whole mask."""
    present: np.ndarray | None = None
    """(n, t) bool."""
    foreground: np.ndarray | None = None
    """(t, y, x) bool: whatever is on the move."""

    @property
    def stack(self) -> np.ndarray:
        """The frames.

        Examples
        --------
        >>> scenes.make("cilia", size=0.2, frames=4).stack.shape
        (4, 48, 64)
        """
        return self.clip.data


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
