"""Where a volume lies in the viewer's world."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from napari.layers import Layer
from napari.utils.transforms import CompositeAffine

from napari_spacetime.actions.axes import Axes
from napari_spacetime.core.clip import Geometry


@dataclass(frozen=True)
class Placement:
    """A layer's axes and transforms, as plain values that can be saved."""

    axes: Axes
    axis_labels: list[str]
    units: list[str]
    scale: list[float]
    translate: list[float]
    rotate: list[list[float]]
    shear: list[float] | list[list[float]]
    affine: list[list[float]]

    @classmethod
    def of_layer(cls, layer: Layer, axes: Axes) -> Self:
        """The placement that `layer` has now."""
        transforms = (layer.scale, layer.translate, layer.rotate, layer.shear, layer.affine.affine_matrix)
        scale, translate, rotate, shear, affine = (np.asarray(part, float).tolist() for part in transforms)
        return cls(axes, list(layer.axis_labels), list(map(str, layer.units)), scale, translate, rotate, shear, affine)

    @classmethod
    def of_geometry(cls, geometry: Geometry, planes: bool = False) -> Self:
        """The placement of a clip from a file, with a z axis if it has `planes`.

        Time counts frames, as the tables do, so that clips of any frame rates share one slider.
        """
        unit = geometry.unit if geometry.pixel_size and geometry.unit else "pixel"
        axes, names = (Axes(0, 2, 3, ((1, 0),)), "tzyx") if planes else (Axes(), "tyx")
        n = axes.ndim
        units, scale = [*["pixel"] * (n - 2), unit, unit], [*[1.0] * (n - 2), *(geometry.pixel_size or (1.0, 1.0))]
        shear = [0.0] * (n * (n - 1) // 2)
        return cls(axes, list(names), units, scale, [0.0] * n, np.eye(n).tolist(), shear, np.eye(n + 1).tolist())

    def part(self, geometry: Geometry) -> Self:
        """The placement of a volume that was cut from this one at `geometry`, and embedded with `axes`."""
        offset, step = np.zeros(self.axes.ndim), np.ones(self.axes.ndim)
        offset[self.axes.kept], step[self.axes.kept] = geometry.translate, geometry.scale
        for axis, index in self.axes.fixed:
            offset[axis] = index
        to_physical = CompositeAffine(self.scale, self.translate, rotate=self.rotate, shear=self.shear)
        return replace(
            self,
            axes=replace(self.axes, fixed=tuple((axis, 0) for axis, _ in self.axes.fixed), projection=None),
            scale=(step * self.scale).tolist(),
            translate=to_physical(offset).tolist(),
        )

    def keywords(self, picture: bool = False) -> dict[str, Any]:
        """Keywords for a layer with all the axes or, for a `picture`, with only the last two."""
        first = self.axes.ndim - 2 if picture else 0
        shear = np.array(self.shear)
        return {
            "axis_labels": tuple(self.axis_labels[first:]),
            "units": tuple(self.units[first:]),
            "scale": self.scale[first:],
            "translate": self.translate[first:],
            "rotate": np.array(self.rotate)[first:, first:],
            # A vector lists the upper triangle row by row, so the last two axes' entry comes last.
            "shear": shear[first:, first:] if shear.ndim == 2 else shear[-1 if picture else 0 :],
            "affine": np.array(self.affine)[first:, first:],
        }
