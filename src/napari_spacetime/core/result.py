"""What all results share: their place in the source, and a plain form in which they are stored."""

import inspect
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import napari_spacetime
from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress, silent

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Array:
    """An array of a record, with one letter of "tczyx" per axis; `axes` is empty for one that is no picture."""

    data: Volume
    axes: str = ""
    labels: bool = False


@dataclass(frozen=True)
class Record:
    """A result as arrays, tables and JSON values. Arrays may be lazy, both on saving and after loading."""

    kind: str
    geometry: Geometry
    arrays: dict[str, Array] = field(default_factory=dict)
    tables: "dict[str, pd.DataFrame]" = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class History:
    """What a result remembers of being saved, and passes on to the corrected versions that are made from it."""

    revisions: set[str] = field(default_factory=set)
    """The stored versions that it was loaded from or saved as, which are the ones that saving it may replace."""
    edited: bool = False
    """Whether it holds a person's corrections, so that a new run never replaces it."""
    view: dict[str, Any] | None = None
    """How the viewer showed it: where its clip lay, and each layer's name and visibility."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "History":
        """A duplicate is a new piece of work, and does not replace what it was copied from."""
        return History(edited=self.edited)


class Result(ABC):
    """Arrays are indexed from the result's own first voxel; tables count frames and pixels as the source does."""

    kind: ClassVar[str]
    geometry: Geometry
    """Its calibration, and where it lies in its source."""

    def __init_subclass__(cls) -> None:
        """Hold the public methods of every result to the rule of `public`."""
        for name, member in list(vars(cls).items()):
            if not name.startswith("_") and inspect.isfunction(member):
                setattr(cls, name, public(member))
            elif not name.startswith("_") and isinstance(member, classmethod):
                setattr(cls, name, classmethod(public(member.__func__)))

    @abstractmethod
    def to_record(self) -> Record:
        """Everything that `from_record` needs."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record) -> Self:
        """The result that `to_record` described."""

    def prepare(self, progress: Progress = silent) -> None:  # noqa: B027, most results have nothing to do
        """Do now, with a progress bar, any long work that its tables and `to_record` would otherwise do silently."""

    @cached_property
    def history(self) -> History:
        """Its saved versions. A dataclass that declares this as a field passes it on through `replace`."""
        return History()

    @property
    def unsaved(self) -> bool:
        """Whether it holds a person's work that has not been saved.

        Examples
        --------
        >>> truth = st.Annotation.empty(np.zeros((3, 8, 8)))
        >>> truth.check(0)
        >>> truth.unsaved
        True
        """
        return bool(vars(self).get("_unsaved"))

    def mark_edited(self) -> None:
        """Note that it holds corrections that are not saved yet."""
        self.history.edited = True
        vars(self)["_unsaved"] = [True]  # through `vars`, since results may be frozen; a list, so that copies share it

    def mark_saved(self) -> None:
        """Note that it is safely stored."""
        vars(self).get("_unsaved", []).clear()

    @public
    def save(self, path: str | os.PathLike[str], progress: Progress = silent, *, overwrite: bool = False) -> Path:
        """Write it to an OME-Zarr folder that `load` opens, and keep whatever else that folder holds.

        Parameters
        ----------
        path : path
            A new folder, or one with results of the same footage. `st.save` says what is replaced there.
        progress : callable, optional
            Called as `progress(stage, share)`. It may raise `Cancelled`.
        overwrite : bool
            Delete every result that the folder holds, even those of other footage.

        Returns
        -------
        Path
            The folder.

        Examples
        --------
        >>> st.Annotation.empty(np.zeros((2, 8, 8))).save("truth.ome.zarr").name
        'truth.ome.zarr'
        """
        return napari_spacetime.save(self, path, overwrite=overwrite, progress=progress)
