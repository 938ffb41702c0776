"""What a model sees of a frame: the shipped network's features, its inputs, and the picture at several scales.

The network has learned to ignore what does not move, so the picture's own filters are what show a still thing.
Stored models hold weights for these features, so a change here needs a new version of their file.
"""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit

from napari_spacetime.core.planes import blur
from napari_spacetime.core.pyramid import pool
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.pixels import network
from napari_spacetime.grouping.pixels.footage import Footage
from napari_spacetime.grouping.pixels.inputs import COARSE, COARSE_PLANES, ENERGY_GAIN, FINE_PLANES, network_inputs
from napari_spacetime.grouping.pixels.network import AREA, CLEARANCE, FEATURES, SINGLE
from napari_spacetime.grouping.pixels.views import View

PLANES = (32 + FINE_PLANES + 29, 32 + COARSE_PLANES + 7, 48 + 26)
"""At a half, a quarter and an eighth of the frame's size: the network's features, its inputs, and the others."""
NETWORKS_OWN, WIDEST = [slice(0, 32), slice(PLANES[0], PLANES[0] + 32)], [slice(-PLANES[2], None)]
"""Among all features: the network's at the two finer sizes, and all those at an eighth."""

_SURE = 6
"""Log odds beyond which the network's answer counts for no more."""
_AROUND = ((-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


@dataclass(frozen=True, eq=False)
class Seen:
    """One frame, as the network saw it."""

    outputs: np.ndarray
    """The network's own."""
    energies: np.ndarray
    levels: list[np.ndarray]
    """(planes, y, x) of features, at a half, a quarter and an eighth of the frame's size."""
    untaught: np.ndarray
    """(8, y, x): for the pixels of each 2 × 2, the network's log odds that they are alive, and of clearance."""

    def rows(self, places: np.ndarray) -> np.ndarray:
        """(n, features) at these flat `places` of the half-size frame."""
        y, x = np.divmod(places, self.outputs.shape[2])
        return np.concatenate([_between(planes, y, x, 2**k) for k, planes in enumerate(self.levels)], 1)


def _neighbours(places: np.ndarray, factor: int, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For `places` on an axis, the two nearest on one that is `factor` times as coarse, and the second's share."""
    lower, share = np.divmod(((places + 0.5) / factor - 0.5).clip(0, length - 1), 1)
    return lower.astype(int), np.minimum(lower.astype(int) + 1, length - 1), share.astype(np.float32)


def _between(planes: np.ndarray, y: np.ndarray, x: np.ndarray, factor: int) -> np.ndarray:
    """(n, planes): linear interpolation, at places of a frame that is `factor` times as large."""
    if factor == 1:
        return planes.reshape(len(planes), -1).take(y * planes.shape[2] + x, 1).T
    table = np.ascontiguousarray(planes.transpose(1, 2, 0))
    (top, bottom, down), (left, right, across) = map(_neighbours, (y, x), (factor, factor), table.shape)
    upper, lower = (
        table[row, left] + across[:, None] * (table[row, right] - table[row, left]) for row in (top, bottom)
    )
    return upper + down[:, None] * (lower - upper)


def enlarged(table: np.ndarray, factor: int, rows: np.ndarray, width: int) -> np.ndarray:
    """Some `rows` of a (y, x, planes) `table` that is made `factor` times as large, just as `Seen.rows` reads it."""
    top, bottom, down = _neighbours(rows, factor, len(table))
    left, right, across = _neighbours(np.arange(width), factor, table.shape[1])
    tall = table[top] + down[:, None, None] * (table[bottom] - table[top])
    return tall[:, left] * (1 - across[:, None]) + tall[:, right] * across[:, None]


def _halved(planes: np.ndarray) -> np.ndarray:
    return pool(np.pad(planes, ((0, 0), (0, planes.shape[1] % 2), (0, planes.shape[2] % 2)), "edge"), 2)


def _around(planes: np.ndarray, step: int) -> np.ndarray:
    """(8, planes, y, x): what lies `step` places away in each direction."""
    wide, (height, width) = np.pad(planes, ((0, 0), (step, step), (step, step)), "edge"), planes.shape[1:]
    corners = step * (np.array(_AROUND) + 1)
    return np.array([wide[:, y : y + height, x : x + width] for y, x in corners.tolist()])


def _filters(picture: np.ndarray) -> np.ndarray:
    """A (1, y, x) picture, the size of its slope, its greater and its lesser curvature, and its local contrast."""
    up, down, left, right, a, b, c, d = _around(picture, 1)
    yy, xx, yx = up + down - 2 * picture, left + right - 2 * picture, (a + d - b - c) / 4
    slope, uneven = np.hypot(down - up, right - left), np.hypot(yy - xx, 2 * yx)
    return np.arcsinh(4 * np.concatenate([picture / 2, slope, yy + xx + uneven, yy + xx - uneven, blur(slope, 2)]))


def _pixels(picture: np.ndarray) -> np.ndarray:
    """At half size, the 4 × 4 pixels around each 2 × 2 of a (y, x) picture."""
    wide, (height, width) = np.pad(np.arcsinh(2 * picture), 1, "edge"), picture.shape
    return np.array([wide[y : y + height : 2, x : x + width : 2] for y, x in np.ndindex(4, 4)])


def quarters(picture: np.ndarray) -> np.ndarray:
    """(4, y, x): the pixels of each 2 × 2. It is the reverse of `at_full_size`."""
    return np.array([picture[i::2, j::2] for i, j in np.ndindex(2, 2)])


@cache
def digest_of(path: Path) -> str:
    """What a model knows its network by."""
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def find_network(digest: str) -> Path:
    """The network that a model was taught on. A release that has a new one keeps the earlier ones beside it."""
    for path in (network.PATH, *network.FOLDER.glob("*.onnx")):
        if digest_of(path) == digest:
            return path
    raise SpacetimeError("The model was taught on a network that this version lacks; upgrade napari-spacetime.")


def see(footage: Footage, view: View, path: Path | None = None) -> Seen:
    """Run the network on a whole `view`, and add the other features to its own."""
    fine, coarse = network_inputs(footage, view)
    layers = network.run_network(fine[None], coarse[None], ("outputs", *FEATURES), path)
    outputs, *deep = (layer[0] for layer in layers)
    untaught = np.concatenate([np.maximum(outputs[SINGLE], outputs[AREA]), outputs[CLEARANCE]]).clip(-_SURE, _SURE)
    half, texture = view.half[None], np.sqrt(pool(np.square(view.grey - blur(view.grey, 2)), 2))[None]
    quarter = _halved(blur(np.concatenate([half, np.arcsinh(16 * texture), expit(untaught[:1])])))
    eighth = _halved(blur(quarter))
    wide = blur(eighth, 4)
    context = np.concatenate([*_around(blur(eighth[:1]), 2), *_around(wide[:1], 4)])
    levels = [
        [deep[0], fine, untaught, _pixels(view.grey - view.level.repeat(2, 0).repeat(2, 1)), _filters(half)],
        [deep[1], coarse, quarter[1:], _filters(quarter[:1])],
        [deep[2], eighth[1:], wide, _filters(eighth[:1]), np.arcsinh(2 * context)],
    ]
    energies = coarse[COARSE["energies"]] / np.float32(ENERGY_GAIN)
    return Seen(outputs, energies, [np.nan_to_num(np.concatenate(planes), copy=False) for planes in levels], untaught)
