"""The result of `discover`."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from napari_spacetime.core import scratch
from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import Geometry, as_clip
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.discovery import corrections, tables
from napari_spacetime.discovery.foreground import ForegroundReader, revised
from napari_spacetime.discovery.model import FRAME, Model
from napari_spacetime.discovery.raster import reframe
from napari_spacetime.discovery.record import pack, unpack
from napari_spacetime.discovery.samples import Pace
from napari_spacetime.discovery.trace import Trace, explained_patches, sampled_patches, trace
from napari_spacetime.discovery.violations import Violation
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.discovery import DiscoverySettings


@dataclass(frozen=True)
class Explanation:
    """The objects in one frame (Figure 4C)."""

    present: tuple[int, ...]
    hides: tuple[tuple[int, int, int], ...]
    """(front label, back label, pixels). Interlocked objects are listed both ways round."""

    def __str__(self) -> str:
        if not self.present:
            return "No object is present."
        order = "".join(f"; {front} hides {back}" for front, back, _ in self.hides)
        return f"Present: {', '.join(map(str, self.present))}{order}."


@dataclass(frozen=True, eq=False)
class Discovery(Result):
    """The background, the objects and their events, and through them an explanation of every frame.

    Object i has the label i + 1. Corrections return a new result and leave this one as it is.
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
    _saved: tuple[Volume, Model] | None = field(default=None, repr=False)
    """Without frames: the saved foreground, and the model that it belongs to."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """(t, y, x)."""
        return self._model.shape

    @cached_property
    def background(self) -> np.ndarray:
        """The scene without any object, as a frame. After a cut, that of the longest shot."""
        return self._model.scale.frame(self._model.main_stage.background, self._model.dtype)

    @cached_property
    def masks(self) -> Volume:
        """(n, y, x) bool: each object's whole mask, hidden parts included. Masks may overlap."""
        return self._per_object(partial(_read_masks, self._model), self.shape[1:], bool)

    @cached_property
    def appearances(self) -> Volume:
        """Each object as a frame, 0 outside its mask."""
        return self._per_object(partial(_read_appearances, self._model), self.background.shape, self._model.dtype)

    def _per_object(self, read: Callable[[int, int], np.ndarray], frame: tuple[int, ...], dtype: Any) -> Volume:
        volume = LazyVolume(read, (len(self._model.things), *frame), dtype)
        return np.asarray(volume) if scratch.fits_in_memory(volume.shape, dtype) else volume

    @cached_property
    def present(self) -> np.ndarray:
        """(n, t) bool: whether each object is there, seen or hidden."""
        present = np.zeros((len(self._model.things), self.shape[0]), bool)
        for row, thing in zip(present, self._model.things, strict=True):
            for start, stop in thing.stays[..., FRAME]:
                row[start:stop] = True
        return present

    @cached_property
    def visible(self) -> Volume:
        """(t, y, x), lazy: the label of the front object at rest, or 0."""
        return LazyVolume(self._model.visible, self.shape, np.uint16)

    @cached_property
    def foreground(self) -> Volume:
        """(t, y, x) bool, lazy: what neither the background nor the objects explain."""
        if self._saved is not None:
            return LazyVolume(partial(revised, *self._saved, self._model), self.shape, bool)
        return LazyVolume(ForegroundReader(self._model, self._frames, self.settings), self.shape, bool)

    @cached_property
    def reconstruction(self) -> Volume:
        """The clip without its foreground, lazy."""
        return LazyVolume(self._model.reconstruct, (self.shape[0], *self.background.shape), self._model.dtype)

    def reconstruct(self, t: int) -> np.ndarray:
        """Frame `t` from the background and the objects alone."""
        return self.reconstruction[self._frame(t)]

    @cached_property
    def objects(self) -> pd.DataFrame:
        """One row per object: its frames, time present, area, centre and box."""
        return tables.objects(self._model, self.geometry)

    @cached_property
    def stays(self) -> pd.DataFrame:
        """One row per stay: label, start, and stop (the first frame without it)."""
        return tables.stays(self._model, self.geometry)

    @cached_property
    def events(self) -> pd.DataFrame:
        """One row per arrival and departure: the first frame with or without the object, and its possible range."""
        return tables.events(self._model, self.geometry)

    @cached_property
    def violations(self) -> pd.DataFrame:
        """One row per broken assumption: its kind, frames, box and a message. Empty if all hold."""
        return tables.violations(self._violations, self._model, self.geometry)

    def explain(self, t: int) -> Explanation:
        """Which objects are present in frame `t`, and which hides which."""
        present = self._model.present(self._frame(t))
        front, hides = self._model.front(present, self._model.frame), []
        for i in present:
            thing = self._model.things[i]
            labels = front[thing.box.slices][thing.mask]
            least = min(
                self._model.scale.min_area / 2, len(labels) / 4
            )  # outlines that merely touch share a few pixels
            hides += [(label, i + 1, n) for label, n in Counter(labels[labels != i + 1].tolist()).items() if n >= least]
        return Explanation(tuple(i + 1 for i in present), tuple(sorted(hides)))

    def trace(self, y: int, x: int) -> Trace:
        """A pixel's values, stable intervals and transitions (Figure 2). Without the source, the model's."""
        model = self._model
        if not (0 <= y < self.shape[1] and 0 <= x < self.shape[2]):
            raise SpacetimeError(f"The pixel ({y}, {x}) is not within the {self.shape[1]} × {self.shape[2]} frame.")
        y, x = int(y), int(x)
        box = Box(y, x, y + 1, x + 1).grown(model.scale.passes + 1, self.shape[1:])
        if self._samples is None:
            patches = explained_patches(model, self.foreground, box, y, x)
        else:
            patches = sampled_patches(model, self._samples, box)
        pace = Pace(max(round((self.settings.stable_seconds or 0) * (self.geometry.fps or 1)), 1))
        return trace(model, patches, box, y, x, pace.brief, self.geometry.origin[0])

    def cutout(self, label: int) -> np.ndarray:
        """An object as (h, w, 4) uint8 RGBA, clear outside its mask. Deeper clips are scaled to their range."""
        thing, scale = self._model.things[corrections.index_of(self._model, label)], self._model.scale
        look = thing.look
        if self._model.dtype != np.uint8:
            pictures = [self._model.main_stage.background, *(t.look[:, t.mask] for t in self._model.things)]
            low, high = min(float(p.min()) for p in pictures), max(float(p.max()) for p in pictures)
            look, scale = look - low, replace(scale, black=0.0, span=255 / (high - low or 1))
        colours = scale.frame(np.broadcast_to(look, (3, *thing.box.shape)), np.dtype(np.uint8))
        return np.dstack([colours, np.full(thing.box.shape, 255, np.uint8)]) * thing.mask[..., None]

    def with_mask(self, label: int, mask: np.ndarray) -> Self:
        """With another (y, x) whole mask for an object. Added pixels lie behind the other objects there."""
        return replace(self, _model=corrections.with_mask(self._model, label, mask, self._frames))

    def with_stays(self, label: int, stays: Sequence[tuple[int, int]]) -> Self:
        """With an object present in these (start, stop) ranges of `present`."""
        return replace(self, _model=corrections.with_stays(self._model, label, stays))

    def move_event(self, row: int, frame: int) -> Self:
        """With the event in a row of `events` at another frame, counted as in that table."""
        return replace(self, _model=corrections.move_event(self._model, row, frame, self.geometry.origin[0]))

    def merge(self, labels: Iterable[int]) -> Self:
        """With these objects as one, there whenever any was. Later labels move up."""
        return replace(self, _model=corrections.merge(self._model, labels))

    def delete(self, labels: int | Iterable[int]) -> Self:
        """Without these objects, whose pixels become foreground. Later labels move up."""
        return replace(self, _model=corrections.delete(self._model, labels))

    def with_source(self, stack: Any) -> Self:
        """A loaded result with its frames again, from which the foreground and traces are then computed."""
        frames, shape = as_clip(stack).data, self.reconstruction.shape
        if tuple(frames.shape) != shape:
            raise SpacetimeError(f"The clip's shape is {tuple(frames.shape)}, and the result's is {shape}.")
        count = len(range(0, shape[0], self._model.step))
        samples = LazyVolume(partial(_read_every, frames, self._model.step), (count, *shape[1:]), frames.dtype)
        return replace(self, _frames=frames, _samples=samples, _saved=None)

    def _frame(self, t: int) -> int:
        if not -self.shape[0] <= t < self.shape[0]:
            raise SpacetimeError(f"Frame {t} is not within the result's {self.shape[0]} frames.")
        return int(t) % self.shape[0]

    def to_record(self) -> Record:
        """The model, and for other readers the pictures and tables that follow from it."""
        arrays, model = pack(self._model)
        grey = self.background.ndim == 2
        pictures = {
            "background": Array(self.background, "yx" if grey else "yxc"),
            "visible": Array(self.visible, "tyx", labels=True),
            "foreground": Array(self.foreground, "tyx", labels=True),
            "clusters": Array(self.clusters, "yx", labels=True),
        }
        listed = {"objects": self.objects, "events": self.events, "stays": self.stays, "violations": self.violations}
        values = {
            "settings": self.settings.model_dump(),
            "notes": list(self.notes),
            "violations": [asdict(violation) for violation in self._violations],
            "model": model,
        }
        return Record(self.kind, self.geometry, pictures | arrays, listed, values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The result that `to_record` described."""
        model, values = unpack(record), record.values
        violations = tuple(Violation(**entry | {"box": Box(*entry["box"])}) for entry in values["violations"])
        settings, clusters = DiscoverySettings.parse(**values["settings"]), np.asarray(record.arrays["clusters"].data)
        foreground = (record.arrays["foreground"].data, model)
        return cls(
            model, clusters, violations, settings, record.geometry, tuple(values["notes"]), None, None, foreground
        )


def _read_masks(model: Model, start: int, stop: int) -> np.ndarray:
    return np.stack([reframe(thing.mask, thing.box, model.frame) for thing in model.things[start:stop]])


def _read_appearances(model: Model, start: int, stop: int) -> np.ndarray:
    out = np.zeros((stop - start, *model.shape[1:], *(3,) * (len(model.main_stage.background) == 3)), model.dtype)
    for frame, thing in zip(out, model.things[start:stop], strict=True):
        frame[thing.box.slices][thing.mask] = model.scale.frame(thing.look, model.dtype)[thing.mask]
    return out


def _read_every(frames: Volume, step: int, start: int, stop: int) -> np.ndarray:
    return np.stack([fetch(frames, k * step) for k in range(start, stop)])
