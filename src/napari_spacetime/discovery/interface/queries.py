"""The tables of a discovery, and what it can say about one frame, pixel or object."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from napari_spacetime.core.box import Box
from napari_spacetime.core.progress import silent
from napari_spacetime.discovery.interface.volumes import Volumes
from napari_spacetime.discovery.model import corrections, tables
from napari_spacetime.discovery.sampling.samples import Sampling
from napari_spacetime.discovery.signatures.trace import Trace, explained_patches, sampled_patches, trace
from napari_spacetime.errors import SpacetimeError


@dataclass(frozen=True)
class Explanation:
    """The objects in one frame (Figure 4C), as `Discovery.explain` gives them.

    Examples
    --------
    >>> print(Explanation(present=(1, 2), hides=((2, 1, 120),)))
    Present: 1, 2; 2 hides 1.
    """

    present: tuple[int, ...]
    hides: tuple[tuple[int, int, int], ...]
    """(front label, back label, pixels). Interlocked objects are listed both ways round."""

    def __str__(self) -> str:
        if not self.present:
            return "No object is present."
        order = "".join(f"; {front} hides {back}" for front, back, _ in self.hides)
        return f"Present: {', '.join(map(str, self.present))}{order}."


class Queries(Volumes):
    """Methods that read a discovery."""

    @cached_property
    def objects(self) -> pd.DataFrame:
        """One row per object: its frames, time present, area, centre, box, and the movers that left and took it.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> st.discover(clip, fps=2).objects.area.tolist()
        [480.0]
        """
        events = tables.event_keys(self._model)
        movers = dict(zip(events, self._movers.at_events(self._model, events, silent), strict=True))
        return tables.objects(self._model, self.geometry, movers)

    @cached_property
    def stays(self) -> pd.DataFrame:
        """One row per stay: label, start, and stop (the first frame without it).

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> st.discover(clip, fps=2).stays.values.tolist()
        [[1, 20, 45]]
        """
        return tables.stays(self._model, self.geometry)

    @cached_property
    def events(self) -> pd.DataFrame:
        """One row per arrival and departure: the first frame with or without the object, and its possible range.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> st.discover(clip, fps=2).events[["event", "frame"]].values.tolist()
        [['arrival', 20], ['departure', 45]]
        """
        return tables.events(self._model, self.geometry)

    @cached_property
    def violations(self) -> pd.DataFrame:
        """One row per broken assumption: its kind, frames, box and a message. Empty if all hold.

        Examples
        --------
        >>> views = np.random.default_rng(0).integers(0, 256, (2, 12, 16), np.uint8).repeat(4, 1).repeat(4, 2)
        >>> st.discover(views.repeat(30, 0), fps=2).violations.kind.tolist()
        ['cut']
        """
        return tables.violations(self._violations, self._model, self.geometry)

    def explain(self, t: int) -> Explanation:
        """Say which objects are present in a frame, and which hides which.

        Parameters
        ----------
        t : int
            A frame, counted from the result's first.

        Returns
        -------
        Explanation
            It prints as a sentence.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> print(st.discover(clip, fps=2).explain(30))
        Present: 1.
        """
        present = self._model.present(self._frame(t))
        front, hides = self._model.front(present, self._model.frame), []
        for i in present:
            item = self._model.objects[i]
            labels = front[item.box.slices][item.mask]
            # Outlines that merely touch share a few pixels.
            least = min(self._model.photometry.min_area / 2, len(labels) / 4)
            hides += [(label, i + 1, n) for label, n in Counter(labels[labels != i + 1].tolist()).items() if n >= least]
        return Explanation(tuple(i + 1 for i in present), tuple(sorted(hides)))

    def trace(self, y: int, x: int) -> Trace:
        """Follow one pixel through the clip (Figure 2). Without the source, its values are the model's.

        Parameters
        ----------
        y, x : int
            The pixel.

        Returns
        -------
        Trace
            Its values, its stable intervals and what lies between them.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> st.discover(clip, fps=2).trace(20, 30).intervals.label.tolist()
        [0, 1, 0]
        """
        model = self._model
        if not (0 <= y < self.shape[1] and 0 <= x < self.shape[2]):
            raise SpacetimeError(f"The pixel ({y}, {x}) is not within the {self.shape[1]} × {self.shape[2]} frame.")
        y, x = int(y), int(x)
        box = Box(y, x, y + 1, x + 1).grown(model.photometry.passes + 1, self.shape[1:])
        if self._samples is None:
            patches = explained_patches(model, self.foreground, box, y, x)
        else:
            patches = sampled_patches(model, self._samples, box)
        sampling = Sampling(max(round((self.settings.stable_seconds or 0) * (self.geometry.fps or 1)), 1))
        return trace(model, patches, box, y, x, sampling.min_stable, self.geometry.origin[0])

    def mask_in_box(self, label: int) -> tuple[tuple[slice, slice], np.ndarray]:
        """Get an object's whole mask without the empty frame around it.

        Parameters
        ----------
        label : int
            The object.

        Returns
        -------
        box : tuple of slice
            The rows and columns of the frame that hold it.
        mask : ndarray of bool
            Its mask within them.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> st.discover(clip, fps=2).mask_in_box(1)[0]
        (slice(10, 30, None), slice(20, 44, None))
        """
        item = self._model.objects[corrections.index_of(self._model, label)]
        return item.box.slices, item.mask.copy()

    def cutout(self, label: int) -> np.ndarray:
        """Cut an object out. Clips of more than 8 bits are scaled to their range.

        Parameters
        ----------
        label : int
            The object.

        Returns
        -------
        ndarray
            (h, w, 4) uint8 RGBA, clear outside its mask.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> st.discover(clip, fps=2).cutout(1).shape
        (20, 24, 4)
        """
        item, photometry = self._model.objects[corrections.index_of(self._model, label)], self._model.photometry
        appearance = item.appearance
        if self._model.dtype != np.uint8:
            pictures = [self._model.longest_shot.background, *(t.appearance[:, t.mask] for t in self._model.objects)]
            low, high = min(float(p.min()) for p in pictures), max(float(p.max()) for p in pictures)
            appearance, photometry = appearance - low, replace(photometry, black=0.0, span=255 / (high - low or 1))
        colours = photometry.frame(np.broadcast_to(appearance, (3, *item.box.shape)), np.dtype(np.uint8))
        return np.dstack([colours, np.full(item.box.shape, 255, np.uint8)]) * item.mask[..., None]
