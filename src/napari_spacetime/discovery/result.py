"""The result of `discover`: what its methods promise. The work is done by the functions of `model`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import as_clip
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.result import Array, History, Record, Result
from napari_spacetime.discovery.foreground.reader import foreground_of, revised
from napari_spacetime.discovery.images.drawn import DrawnVolume
from napari_spacetime.discovery.model import corrections, pictures, tables
from napari_spacetime.discovery.model.explanation import Explanation, explain
from napari_spacetime.discovery.model.record import pack, unpack
from napari_spacetime.discovery.model.scene import Model, presence
from napari_spacetime.discovery.movers.tracking import Movers
from napari_spacetime.discovery.sampling.repair import Repair
from napari_spacetime.discovery.sampling.samples import Sampling
from napari_spacetime.discovery.shots.violations import Violation
from napari_spacetime.discovery.signatures.trace import Trace, explained_patches, sampled_patches, trace
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.discovery import DiscoverySettings, upgraded


@dataclass(frozen=True, eq=False)
class Discovery(Result):
    """The background, the objects and their events, and through them an explanation of every frame.

    Object i has the label i + 1. Corrections return a new result and leave this one as it is.

    The examples of its members go on from this one.

    Examples
    --------
    >>> clip = np.zeros((60, 48, 64), np.uint8)
    >>> clip[20:45, 10:30, 20:44] = 200  # a box at rest
    >>> for t in range(2, 8):  # and a thing that passes
    ...     clip[t, 32:46, 8 * t - 14 : 8 * t] = 200
    >>> found = st.discover(clip, fps=2)
    >>> found.objects[["first_frame", "last_frame", "area"]].values.tolist(), int(found.visible[30, 20, 30])
    ([[20.0, 44.0, 480.0]], 1)
    """

    kind: ClassVar[str] = "discovery"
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
        >>> found.shape
        (60, 48, 64)
        """
        return self._model.shape

    @cached_property
    def background(self) -> np.ndarray:
        """The scene without any object, as a frame. After a cut, that of the longest shot.

        Examples
        --------
        >>> int(found.background[20, 30])
        0
        """
        return self._model.photometry.frame(self._model.longest_shot.background, self._model.dtype)

    @cached_property
    def masks(self) -> Volume:
        """(n, y, x) bool: each object's whole mask, hidden parts included. Masks may overlap.

        Examples
        --------
        >>> found.masks.shape, int(found.masks[0].sum())
        ((1, 48, 64), 480)
        """
        return pictures.masks(self._model)

    @cached_property
    def appearances(self) -> Volume:
        """Each object as a frame, 0 outside its mask.

        Examples
        --------
        >>> int(found.appearances[0, 20, 30])
        200
        """
        return pictures.appearances(self._model)

    @cached_property
    def present(self) -> np.ndarray:
        """(n, t) bool: whether each object is there, seen or hidden.

        Examples
        --------
        >>> found.present[0, [19, 20, 44, 45]].tolist()
        [False, True, True, False]
        """
        rows = [presence(item.stays, self.shape[0]) for item in self._model.objects]
        return np.array(rows, bool).reshape(-1, self.shape[0])

    @cached_property
    def visible(self) -> Volume:
        """(t, y, x), lazy: the label of the front object at rest, or 0.

        Examples
        --------
        >>> found.visible[[10, 30], 20, 30].tolist()
        [0, 1]
        """
        return self._model.visible

    @cached_property
    def foreground(self) -> Volume:
        """(t, y, x) bool, lazy: what neither the background nor the objects explain.

        Examples
        --------
        >>> found.foreground[[0, 2], 40, 8].tolist()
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
        >>> int(found.movers[5].max())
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
        >>> movers = found.track_movers()
        >>> int(movers[2, 40, 8]), int(movers[7, 40, 48]), int(movers[12].max())
        (1, 1, 0)
        """
        known = self._movers
        return known.track(progress) if known.model is self._model else known.corrected(self.foreground, progress)

    @cached_property
    def reconstruction(self) -> Volume:
        """The clip without its foreground, lazy.

        Examples
        --------
        >>> int(clip[5].max()), int(found.reconstruction[5].max())
        (200, 0)
        """
        return LazyVolume(self._model.reconstruct, (self.shape[0], *self._model.frame_shape), self._model.dtype)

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
        >>> int(found.reconstruct(30)[20, 30])
        200
        """
        return self.reconstruction[self._frame(t)]

    def _frame(self, t: int) -> int:
        if not -self.shape[0] <= t < self.shape[0]:
            raise SpacetimeError(f"Frame {t} is not within the result's {self.shape[0]} frames.")
        return int(t) % self.shape[0]

    @cached_property
    def objects(self) -> pd.DataFrame:
        """One row per object: its frames, time present, area, centre, box, and the movers that left and took it.

        Examples
        --------
        >>> found.objects.area.tolist()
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
        >>> found.stays.values.tolist()
        [[1, 20, 45]]
        """
        return tables.stays(self._model, self.geometry)

    @cached_property
    def events(self) -> pd.DataFrame:
        """One row per arrival and departure: the first frame with or without the object, and its possible range.

        Examples
        --------
        >>> found.events[["event", "frame"]].values.tolist()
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
        >>> print(found.explain(30))
        Present: 1.
        """
        return explain(self._model, self._frame(t))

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
        >>> found.trace(20, 30).intervals.label.tolist()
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
        >>> found.mask_in_box(1)[0]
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
        >>> found.cutout(1).shape
        (20, 24, 4)
        """
        return pictures.cutout(self._model, self._model.objects[corrections.index_of(self._model, label)])

    def with_mask(self, label: int, mask: np.ndarray) -> Self:
        """Give an object another whole mask. Added pixels lie behind the other objects there.

        Parameters
        ----------
        label : int
            The object.
        mask : (y, x) array of bool
            Its new mask.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> found.with_mask(1, np.eye(48, 64)).objects.area.tolist()
        [48.0]
        """
        return replace(self, _model=corrections.with_mask(self._model, label, mask, self._frames))

    def add(self, mask: np.ndarray, stays: Sequence[tuple[int, int]] | int) -> Self:
        """Add an object that was missed. It lies in front of the others, and gets the next label.

        Parameters
        ----------
        mask : (y, x) array of bool
            Its whole mask.
        stays : sequence of (int, int), or int
            The (start, stop) ranges of frames in which it is present. Given one frame that shows it, its stay runs for
            as long as the mask looks the same.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:14, 20:24] = 200  # smaller than `min_area`
        >>> st.discover(clip, fps=1).add(clip[30] > 0, 30).stays.values.tolist()
        [[1, 20, 45]]
        """
        if isinstance(stays, int | np.integer):
            frame, samples = self._frame(stays), self._samples
            stays = [
                (frame, frame + 1) if samples is None else corrections.stay_around(self._model, mask, frame, samples)
            ]
        return replace(self, _model=corrections.add(self._model, mask, stays, self._frames))

    def with_stays(self, label: int, stays: Sequence[tuple[int, int]]) -> Self:
        """Set when an object is present.

        Parameters
        ----------
        label : int
            The object.
        stays : sequence of (int, int)
            Ranges of frames as (start, stop), counted as in `present`.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> found.with_stays(1, [(10, 60)]).events.frame.tolist()
        [10]
        """
        return replace(self, _model=corrections.with_stays(self._model, label, stays))

    def move_event(self, row: int, frame: int) -> Self:
        """Move an arrival or a departure to another frame.

        Parameters
        ----------
        row : int
            Its row in `events`.
        frame : int
            The new frame, counted as in that table.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> found.move_event(0, 18).events.frame.tolist()
        [18, 45]
        """
        return replace(self, _model=corrections.move_event(self._model, row, frame, self.geometry.origin[0]))

    def merge(self, labels: Iterable[int]) -> Self:
        """Make several objects one, which is there whenever any was. Later labels move up.

        Parameters
        ----------
        labels : iterable of int
            Two objects or more.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> clip[30:50, 34:46, 4:18] = 120
        >>> st.discover(clip, fps=2).merge([1, 2]).stays.values.tolist()
        [[1, 20, 50]]
        """
        return replace(self, _model=corrections.merge(self._model, labels))

    def delete(self, labels: int | Iterable[int]) -> Self:
        """Remove objects, whose pixels become foreground. Later labels move up.

        Parameters
        ----------
        labels : int or iterable of int
            The objects.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> bool(found.delete(1).foreground[30, 20, 30])
        True
        """
        return replace(self, _model=corrections.delete(self._model, labels))

    def with_background(self, mask: np.ndarray, frame: int) -> Self:
        """Take a part of the background from a frame that shows it, as where a passer-by has ended up in it.

        Parameters
        ----------
        mask : (y, x) array of bool
            The part. Pixels that an object covers in `frame` are left as they are.
        frame : int
            A frame in which nothing moves before that part. After a cut, only its own shot is corrected.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> clip = np.full((60, 48, 64), 100, np.uint8)
        >>> clip[:, 10:30, 20:44] = 10
        >>> clip[40, 10:30, 20:44] = 100  # the only glimpse of the wall
        >>> found = st.discover(clip, fps=2).with_background(clip[0] == 10, 40)
        >>> int(found.background[20, 30]), found.foreground[[0, 40], 20, 30].tolist()
        (100, [True, False])
        """
        model = corrections.with_background(self._model, mask, self._frame(frame), self._frames, self.settings)
        return replace(self, _model=model)

    def with_source(self, stack: Any) -> Self:
        """Give a loaded result its frames again, for traces, new objects and the foreground after a correction.

        Parameters
        ----------
        stack : Clip or array
            The frames that it was found in.

        Returns
        -------
        Discovery
            A new result.

        Examples
        --------
        >>> stored = Discovery.from_record(found.to_record())
        >>> round(float(stored.with_source(clip).trace(20, 30).values.max()))
        200
        """
        frames, shape = as_clip(stack).data, self.reconstruction.shape
        if tuple(frames.shape) != shape:
            raise SpacetimeError(f"The clip's shape is {tuple(frames.shape)}, and the result's is {shape}.")
        count = len(range(0, shape[0], self._model.step))
        samples = LazyVolume(partial(_read_every, frames, self._model.step), (count, *shape[1:]), frames.dtype)
        repair, movers = Repair.find(samples), self._movers
        frames, samples = (repair.apply(volume, self._model.photometry.black) for volume in (frames, samples))
        if movers.labels is None:
            foreground = foreground_of(self._model, frames, self.settings)
            movers = Movers(self._model, foreground, contacts=movers.contacts)
        return replace(self, _frames=frames, _samples=samples, _movers=movers)

    def to_record(self) -> Record:
        """The model, and for other readers the pictures and tables that follow from it."""
        arrays, model = pack(self._model)
        grey, movers = self.background.ndim == 2, self.movers
        shown = {
            "background": Array(self.background, "yx" if grey else "yxc"),
            "visible": Array(self.visible, "tyx", labels=True),
            "foreground": Array(self.foreground, "tyx", labels=True),
            "movers": Array(movers, "tyx", labels=True),
            "clusters": Array(self.clusters, "yx", labels=True),
        }
        listed = {"objects": self.objects, "events": self.events, "stays": self.stays, "violations": self.violations}
        values = {
            "settings": self.settings.model_dump(),
            "notes": list(self.notes),
            "violations": [asdict(violation) for violation in self._violations],
            "model": model,
            "movers": self._movers.summary(self._model),
        }
        return Record(self.kind, self.geometry, shown | arrays, listed, values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The result that `to_record` described."""
        model, values = unpack(record), record.values
        violations = tuple(Violation(**entry | {"box": Box(*entry["box"])}) for entry in values["violations"])
        settings = DiscoverySettings.parse(**upgraded(values["settings"]))
        clusters = np.asarray(record.arrays["clusters"].data)
        movers = Movers(model, record.arrays["foreground"].data)
        if "movers" in values:  # version 1 has none, so there they are found from the stored foreground
            movers.restore(record.arrays["movers"].data if "movers" in record.arrays else None, values["movers"])
        return cls(model, clusters, violations, settings, record.geometry, tuple(values["notes"]), None, None, movers)


def _read_every(frames: Volume, step: int, start: int, stop: int) -> np.ndarray:
    return np.stack([fetch(frames, k * step) for k in range(start, stop)])
