"""A generated clip and what is true of it."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.clip import Clip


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
