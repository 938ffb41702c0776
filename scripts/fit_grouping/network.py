"""The network, a U-Net on five levels. The package has only the ONNX file that `export` writes."""

import warnings
from itertools import pairwise
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from napari_spacetime.grouping.pixels import inputs
from napari_spacetime.grouping.pixels.network import OUTPUTS, SMALLEST

_STEM = 32
_WIDTHS = (16, 32, 48, 64, 80)
"""Channels at a half of the frame's size, a quarter, and so on. onnxruntime is quickest on multiples of 16."""
_DOWN = (1, 1, 1, 2, 2)
"""Residual layers at each level, on the way down."""


def _layer(before: int, after: int, size: int = 3, stride: int = 1, relu: bool = True) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after, momentum=0.03), *[nn.ReLU(inplace=True)] * relu)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = _layer(width, width, relu=False)

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        return (planes + self.layer(planes)).relu_()


class Network(nn.Module):
    """See `napari_spacetime.grouping.pixels.network`."""

    def __init__(self) -> None:
        super().__init__()
        pairs = list(pairwise(_WIDTHS))
        self.stem = _layer(inputs.FINE_PLANES, _STEM, 1)
        self.beside = _layer(_STEM, _WIDTHS[1], 2, 2)  # or all would have to pass through the narrow first level
        self.coarse = _layer(inputs.COARSE_PLANES, _WIDTHS[1], 1)
        self.enter = nn.ModuleList([_layer(_STEM, _WIDTHS[0], 1), *(_layer(fine, deep, 3, 2) for fine, deep in pairs)])
        self.down = nn.ModuleList(
            nn.Sequential(*(_Residual(width) for _ in range(count)))
            for width, count in zip(_WIDTHS, _DOWN, strict=True)
        )
        self.leave = nn.ModuleList(_layer(deep, fine, 1, relu=False) for fine, deep in pairs)
        self.up = nn.ModuleList([_layer(_WIDTHS[0], _STEM), *(_Residual(width) for width in _WIDTHS[1:-1])])
        self.head = nn.Conv2d(_STEM, OUTPUTS, 1)

    def forward(self, fine: torch.Tensor, coarse: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The outputs, and the last features of the three finest levels."""
        planes = stem = self.stem(fine)
        levels = []
        for level, (enter, down) in enumerate(zip(self.enter, self.down, strict=True)):
            planes = enter(planes)
            levels.append(planes := down(planes + self.beside(stem) + self.coarse(coarse) if level == 1 else planes))
        for level in reversed(range(len(self.up))):
            below = functional.interpolate(self.leave[level](levels[level + 1]), scale_factor=2)
            levels[level] = self.up[level](levels[level] + below)
        return self.head(levels[0]), *levels[:3]

    def export(self, path: Path) -> None:
        """Write the network as the package reads it."""
        names, given = ["outputs", "half", "quarter", "eighth"], ["fine", "coarse"]
        sizes = (inputs.FINE_PLANES, SMALLEST), (inputs.COARSE_PLANES, SMALLEST // 2)
        example = tuple(torch.zeros(1, planes, side, side) for planes, side in sizes)
        axes = {name: {0: "tiles", 2: f"{name} rows", 3: f"{name} columns"} for name in names + given}
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the newer exporter needs more
            torch.onnx.export(
                self.eval(), example, path, input_names=given, output_names=names, dynamic_axes=axes, dynamo=False
            )
