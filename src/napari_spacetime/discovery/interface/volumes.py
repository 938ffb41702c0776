"""The pictures and volumes of a discovery."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import LazyVolume, Volume
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.result import History, Result
from napari_spacetime.discovery.foreground.reader import foreground_of, revised
from napari_spacetime.discovery.images.drawn import DrawnVolume
from napari_spacetime.discovery.images.masks import reframe
from napari_spacetime.discovery.model.scene import FRAME, Model
from napari_spacetime.discovery.movers.tracking import Movers
from napari_spacetime.discovery.shots.violations import Violation
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.discovery import DiscoverySettings


@dataclass(frozen=True, eq=False)
class Volumes(Result):
    """What a discovery holds, and the arrays that follow from it."""

    _model: Model = field(repr=False)
    clusters: np.ndarray = field(repr=False)
    """(y, x): the temporally coherent clusters (Figure 3), largest first; 0 where nothing changes."""
    _violations: tuple[Violation, ...] = field(repr=False)
    settings: DiscoverySettings
    geometry: Geometry
    notes: tuple[str, ...]
    """Sentences for the user: how a default was adapted, or why nothing was found."""
    _frames: Volume | None = field(repr=False)
    _samples: Volume | None = field(repr=False)
    _movers: Movers = field(repr=False)
    history: History = field(default_factory=History, repr=False, kw_only=True)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(t, y, x).

        Examples
        --------
        >>> st.discover(np.zeros((60, 48, 64), np.uint8), fps=2).shape
        (60, 48, 64)
        """
        return self._model.shape

    @cached_property
    def background(self) -> np.ndarray:
        """The scene without any object, as a frame. After a cut, that of the longest shot.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> int(st.discover(clip, fps=2).background[20, 30])
        0
        """
        return self._model.photometry.frame(self._model.longest_shot.background, self._model.dtype)

    @cached_property
    def masks(self) -> Volume:
        """(n, y, x) bool: each object's whole mask, hidden parts included. Masks may overlap.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> masks = st.discover(clip, fps=2).masks
        >>> masks.shape, int(masks[0].sum())
        ((1, 48, 64), 480)
        """
        return self._per_object(partial(_read_masks, self._model), self.shape[1:], bool)

    @cached_property
    def appearances(self) -> Volume:
        """Each object as a frame, 0 outside its mask.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> int(st.discover(clip, fps=2).appearances[0, 20, 30])
        200
        """
        return self._per_object(partial(_read_appearances, self._model), self.background.shape, self._model.dtype)

    def _per_object(self, read: Callable[[int, int], np.ndarray], frame: tuple[int, ...], dtype: Any) -> Volume:
        volume = LazyVolume(read, (len(self._model.objects), *frame), dtype)
        return np.asarray(volume) if scratch.fits_in_memory(volume.shape, dtype) else volume

    @cached_property
    def present(self) -> np.ndarray:
        """(n, t) bool: whether each object is there, seen or hidden.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> st.discover(clip, fps=2).present[0, [19, 20, 44, 45]].tolist()
        [False, True, True, False]
        """
        present = np.zeros((len(self._model.objects), self.shape[0]), bool)
        for row, item in zip(present, self._model.objects, strict=True):
            for start, stop in item.stays[..., FRAME]:
                row[start:stop] = True
        return present

    @cached_property
    def visible(self) -> Volume:
        """(t, y, x), lazy: the label of the front object at rest, or 0.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> st.discover(clip, fps=2).visible[[10, 30], 20, 30].tolist()
        [0, 1]
        """
        return self._model.visible

    @cached_property
    def foreground(self) -> Volume:
        """(t, y, x) bool, lazy: what neither the background nor the objects explain.

        Examples
        --------
        >>> clip = np.zeros((40, 48, 128), np.uint8)
        >>> for t in range(10, 20):
        ...     clip[t, 16:32, 8 * t - 70 : 8 * t - 54] = 200
        >>> st.discover(clip, fps=2).foreground[[5, 10], 24, 18].tolist()
        [False, True]
        """
        known = self._movers
        if known.model is self._model:
            return DrawnVolume(known.draw_foreground, self.shape, bool)
        if self._frames is None:
            return LazyVolume(partial(revised, known.foreground, known.model, self._model), self.shape, bool)
        return foreground_of(self._model, self._frames, self.settings)

    @cached_property
    def movers(self) -> Volume:
        """(t, y, x), lazy: the foreground with a label for each thing while it moves. See `track_movers`.

        Examples
        --------
        >>> clip = np.zeros((40, 48, 128), np.uint8)
        >>> for t in range(10, 20):
        ...     clip[t, 16:32, 8 * t - 70 : 8 * t - 54] = 200
        >>> int(st.discover(clip, fps=2).movers[15].max())
        1
        """
        return self.track_movers()

    def prepare(self, progress: Progress = silent) -> None:
        """Follow the movers now, so that no table, layer or save has to wait for them."""
        self.track_movers(progress)

    def track_movers(self, progress: Progress = silent) -> Volume:
        """Get `movers`, with progress.

        A mover keeps its label from frame to frame, so the first call reads the whole clip once. `movers`, `objects`
        and `save` call it when they need it. Afterwards `movers` and `foreground` no longer read the clip.

        Parameters
        ----------
        progress : callable
            Called with a stage and the share that is done. It may raise `Cancelled`.

        Returns
        -------
        LazyVolume
            (t, y, x) labels, numbered from 1 in order of appearance, and 0 outside the foreground.

        Examples
        --------
        >>> clip = np.zeros((40, 48, 128), np.uint8)
        >>> for t in range(10, 20):
        ...     clip[t, 16:32, 8 * t - 70 : 8 * t - 54] = 200
        >>> movers = st.discover(clip, fps=2).track_movers()
        >>> int(movers[10, 24, 18]), int(movers[19, 24, 90]), int(movers[25].max())
        (1, 1, 0)
        """
        known = self._movers
        return known.track(progress) if known.model is self._model else known.corrected(self.foreground, progress)

    @cached_property
    def reconstruction(self) -> Volume:
        """The clip without its foreground, lazy.

        Examples
        --------
        >>> clip = np.zeros((40, 48, 128), np.uint8)
        >>> for t in range(10, 20):
        ...     clip[t, 16:32, 8 * t - 70 : 8 * t - 54] = 200
        >>> int(clip[10].max()), int(st.discover(clip, fps=2).reconstruction[10].max())
        (200, 0)
        """
        return LazyVolume(self._model.reconstruct, (self.shape[0], *self.background.shape), self._model.dtype)

    def reconstruct(self, t: int) -> np.ndarray:
        """Draw a frame from the background and the objects alone.

        Parameters
        ----------
        t : int
            A frame, counted from the result's first.

        Returns
        -------
        ndarray
            The frame, in its own light and of the clip's type.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> int(st.discover(clip, fps=2).reconstruct(30)[20, 30])
        200
        """
        return self.reconstruction[self._frame(t)]

    def _frame(self, t: int) -> int:
        if not -self.shape[0] <= t < self.shape[0]:
            raise SpacetimeError(f"Frame {t} is not within the result's {self.shape[0]} frames.")
        return int(t) % self.shape[0]


def _read_masks(model: Model, start: int, stop: int) -> np.ndarray:
    return np.stack([reframe(item.mask, item.box, model.frame) for item in model.objects[start:stop]])


def _read_appearances(model: Model, start: int, stop: int) -> np.ndarray:
    out = np.zeros((stop - start, *model.shape[1:], *(3,) * (len(model.longest_shot.background) == 3)), model.dtype)
    for frame, item in zip(out, model.objects[start:stop], strict=True):
        frame[item.box.slices][item.mask] = model.photometry.frame(item.appearance, model.dtype)[item.mask]
    return out
