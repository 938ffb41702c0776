"""An image or labels that belong to no tool, kept beside the results."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.result import Array, Record, Result


@dataclass(eq=False)
class SavedLayer(Result):
    """A viewer's layer: frames that came from no file, or labels that the user painted."""

    kind: ClassVar[str] = "layer"

    array: Array
    geometry: Geometry
    style: dict[str, Any]
    """Its name and place, as napari's keywords."""

    def to_record(self) -> Record:
        """The array and the style."""
        return Record(self.kind, self.geometry, {"data": self.array}, values={"style": self.style})

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The layer that `to_record` described."""
        return cls(record.arrays["data"], record.geometry, record.values["style"])
