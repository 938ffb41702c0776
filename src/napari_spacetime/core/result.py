"""What all results share: their place in the source, and a plain form in which they are stored."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import napari_spacetime
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress, silent

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Array:
    """An array of a record, with one letter of "tcyx" per axis; `axes` is empty for one that is no picture."""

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


class Result(ABC):
    """Arrays are indexed from the result's own first voxel; tables count frames and pixels as the source does."""

    kind: ClassVar[str]
    geometry: Geometry

    @abstractmethod
    def to_record(self) -> Record:
        """Everything that `from_record` needs."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record) -> Self:
        """The result that `to_record` described."""

    def save(self, path: str | os.PathLike[str], progress: Progress = silent) -> Path:
        """Write one OME-Zarr folder that `load` opens, and return its path."""
        return napari_spacetime.save(self, path, progress=progress)
