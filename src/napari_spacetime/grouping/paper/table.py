"""Describing regions by their six energies, as in the paper's Fig. 2."""

import numpy as np

from napari_spacetime.core.lanes import LANES
from napari_spacetime.grouping.paper.lattice import Lattice
from napari_spacetime.grouping.table.regions import KINDS, PROPERTIES
from napari_spacetime.settings.energy import CHANNELS

_SUMS = (*CHANNELS, "opponent", "y", "x", "fit", "velocity_y", "velocity_x", "speed")
"""The first columns of `Graph.sums`. Its last is the number of squares."""
_SIGNATURES = [
    ("static", 0.00, 0.15, 0.01),
    ("static", 0.01, 0.08, 0.01),  # under noise, which evens the channels out
    ("motion", 0.07, 0.14, 0.01),  # at a quarter of a pixel a frame; then at a half, one, two and four
    ("motion", 0.13, 0.10, 0.02),
    ("motion", 0.20, 0.01, 0.02),
    ("motion", 0.21, -0.12, 0.02),
    ("motion", 0.13, -0.22, 0.01),
    ("motion", 0.10, 0.01, 0.01),  # under noise
    ("transparency", 0.10, 0.07, 0.02),  # behind a still layer
    ("transparency", 0.01, 0.00, 0.04),  # two opposite motions
    ("scintillation", 0.01, 0.00, 0.00),
    ("scintillation", 0.01, -0.22, 0.00),  # each frame unlike the last
    ("flicker", 0.00, -0.47, 0.00),
]
"""What textures of each kind give, as shares of all energy: the difference between opposite directions, `static` less
`flicker`, and the difference between the two axes. A region is of the nearest kind."""
_STRUCTURED = 0.25
"""A region is unstructured if its six energies add up to less."""
_ONE_WAY = 0.55
"""A region has a direction if its mean velocity is this share of its mean speed."""
_TUNINGS = np.array([(0, -1), (0, 1), (-1, 0), (1, 0), (0, 0)])
"""The (y, x) velocity to which each channel but `flicker` is tuned."""


def square_sums(energies: np.ndarray, velocities: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """(squares, LANES): each square's terms of `_SUMS`, from (t, c, y, x) measurements and (t, y, x, c) `modes`."""
    left, right, up, down = np.moveaxis(modes[..., :4], -1, 0)
    (fit, *velocity), (_, y, x) = velocities.swapaxes(0, 1), np.indices(left.shape, sparse=True)
    motion = fit, *(fit * part for part in velocity)
    sums = np.ones((*left.shape, LANES), np.float32)
    for column, values in enumerate([*energies.swapaxes(0, 1), np.hypot(right - left, down - up), y, x, *motion]):
        sums[..., column] = values
    return sums.reshape(-1, LANES)


def _kinds(energies: np.ndarray, opponent: np.ndarray) -> np.ndarray:
    """The names of the kinds, from (6, n) mean `energies`."""
    (left, right, up, down, static, flicker), total = energies, energies.sum(0)
    signature = np.array([opponent, static - flicker, np.abs(left + right - up - down) / 2]) / total.clip(_STRUCTURED)
    distances = [np.linalg.norm(signature.T - known, axis=1) for _, *known in _SIGNATURES]
    nearest = np.take([name for name, *_ in _SIGNATURES], np.argmin(distances, 0))
    return np.where(total < _STRUCTURED, "unstructured", nearest)


def describe(lattice: Lattice, sums: np.ndarray) -> np.ndarray:
    """The (n, PROPERTIES) of regions from their `square_sums`."""
    mean = dict(zip(_SUMS, sums.T / sums[:, -1], strict=False))
    energies = np.array([mean[name] for name in CHANNELS])
    kind = _kinds(energies, mean["opponent"])
    motion = np.array([mean[name] for name in ("velocity_y", "velocity_x", "speed")]) / (mean["fit"] + 1e-9)
    motion[:, kind == "static"], motion[:, np.isin(kind, ("unstructured", "flicker"))] = 0, np.nan
    one_way = (kind == "motion") & (np.hypot(*motion[:2]) > _ONE_WAY * motion[2])

    # No one velocity fits two layers. They get those of the two strongest channels, a moving one first.
    layered, strongest = kind == "transparency", np.sort(np.argsort(energies[:-1], 0)[-2:], 0)
    first, second = _TUNINGS[strongest].swapaxes(1, 2) * float(lattice.settings.binning or 1)
    motion[:2, layered] = first[:, layered]
    second[:, ~(layered & second.any(0))] = np.nan

    found = mean | {name: (mean[name] + 0.5) * lattice.square[1] - 0.5 for name in "yx"}
    found |= zip(("velocity_y", "velocity_x", "speed", "second_y", "second_x"), [*motion, *second], strict=True)
    found |= {"kind": (kind[:, None] == KINDS).argmax(1), "one_way": one_way | layered, "thing": 0, "frequency": np.nan}
    return np.stack(np.broadcast_arrays(*(found[name] for name in PROPERTIES)), 1, dtype=np.float32)
