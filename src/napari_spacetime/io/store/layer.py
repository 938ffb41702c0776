"""An image or labels that belong to no tool, kept beside the results."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.result import Array, Record, Result

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False)
class SavedLayer(Result):
    """A viewer's layer: frames that came from no file, or labels that the user painted."""

    kind: ClassVar[str] = "layer"

    array: Array
    geometry: Geometry
    style: dict[str, Any]
    """Its name and place, as napari's keywords."""
    features: "pd.DataFrame | None" = None
    """The table of a Labels layer."""
    plane_spacing: float | None = None
    """The distance between the planes of a z-stack, in `geometry.unit`."""

    def to_record(self) -> Record:
        """The array, the style and any table."""
        tables = {} if self.features is None else {"features": self.features}
        values = {"style": self.style, "plane_spacing": self.plane_spacing}
        return Record(self.kind, self.geometry, {"data": self.array}, tables, values)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The layer that `to_record` described."""
        values, features = record.values, record.tables.get("features")
        return cls(record.arrays["data"], record.geometry, values["style"], features, values.get("plane_spacing"))
