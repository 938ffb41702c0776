"""The result of `discover`, and how it is stored. Its other methods are in `interface`."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import as_clip
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.result import Array, Record
from napari_spacetime.discovery.foreground.reader import foreground_of
from napari_spacetime.discovery.interface.editing import Editing
from napari_spacetime.discovery.model.record import pack, unpack
from napari_spacetime.discovery.movers.tracking import Movers
from napari_spacetime.discovery.sampling.repair import Repair
from napari_spacetime.discovery.shots.violations import Violation
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.discovery import DiscoverySettings, upgraded


@dataclass(frozen=True, eq=False)
class Discovery(Editing):
    """The background, the objects and their events, and through them an explanation of every frame.

    Object i has the label i + 1. Corrections return a new result and leave this one as it is.

    Examples
    --------
    >>> clip = np.zeros((60, 48, 64), np.uint8)
    >>> clip[20:45, 10:30, 20:44] = 200
    >>> found = st.discover(clip, fps=2)
    >>> found.objects[["first_frame", "last_frame", "area"]].values.tolist(), int(found.visible[30, 20, 30])
    ([[20.0, 44.0, 480.0]], 1)
    """

    kind: ClassVar[str] = "discovery"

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
        >>> clip = np.zeros((60, 48, 64), np.uint8)
        >>> clip[20:45, 10:30, 20:44] = 200
        >>> stored = Discovery.from_record(st.discover(clip, fps=2).to_record())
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
        pictures = {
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
        return Record(self.kind, self.geometry, pictures | arrays, listed, values)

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
