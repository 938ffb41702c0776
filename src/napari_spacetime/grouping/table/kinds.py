"""Naming the dynamics of a region, and giving its velocity and frequency."""

import numpy as np

from napari_spacetime.grouping.table import measures as column
from napari_spacetime.grouping.table.measures import compressed
from napari_spacetime.grouping.table.regions import KINDS, PROPERTIES
from napari_spacetime.grouping.table.transparency import two_motions

_SLOWEST = 0.05
"""Pixels a frame below which a field has no direction."""
_SLOWEST_LAYER = 0.25
_ONE_WAY = 0.55
"""A region has a direction if its mean velocity is this share of its mean speed."""
_EVEN = 0.7
_COHERENT, _LAYERED = 0.12, 0.04
"""`CellMotion.unexplained` up to which one motion fits, and from which two may."""
_LAYERS_LEAVE, _LAYERS_APART = 0.25, 0.5
"""Two layers may leave this share of the second derivatives unexplained, and differ by this many pixels a frame."""
_STRUCTURED = 0.5
_BEATING_SHARE, _REPEATING_SHARE = 0.08, 0.4
"""The share of a region that must agree on a frequency: of one that is seen to beat, and of any other."""


def _frequencies(mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean frequency of the three neighbouring bins with the most cells, and their share of the region."""
    shares, octaves = (np.pad(mean[part], ((1, 1), (0, 0))) for part in (column.HISTOGRAM, column.LOGARITHMS))
    shares, octaves = (values[:-2] + values[1:-1] + values[2:] for values in (shares, octaves))
    best = shares.argmax(0), np.arange(shares.shape[1])
    return 2 ** -(octaves[best] / (shares[best] + 1e-12)), shares[best]


def describe_regions(sums: np.ndarray) -> np.ndarray:
    """(n, PROPERTIES) float32, in the clip's own pixels and frames, from (n, COLUMNS) measures."""
    mean = column.means(sums)
    unexplained, net_speed, log_speed = (
        mean[column.UNEXPLAINED],
        np.hypot(*mean[column.LOG_VELOCITY]),
        mean[column.LOG_SPEED],
    )
    thing, alive = mean[column.THING] > 0.5, mean[column.ALIVE] > 0.5
    one_way = (net_speed > _ONE_WAY * log_speed) & (thing | (net_speed > compressed(_SLOWEST)))
    layers, left = two_motions(mean[column.CURVATURE].T)
    frequency, agreed = _frequencies(mean)
    repeats, beats = agreed > _REPEATING_SHARE, mean[column.BEATING] > 0.5 * mean[column.ALIVE]
    # Under a lamp, neighbouring pixels change together. Motion brightens some and darkens others.
    flickers = mean[column.EVEN_CHANGE] > _EVEN * np.maximum(mean[column.CHANGE] - 1, 0.3)
    two_layers = (left < _LAYERS_LEAVE) & (np.abs(layers[:, 0] - layers[:, 1]) > _LAYERS_APART)
    tests = [
        ("static", ~alive & (mean[column.STRUCTURE] > _STRUCTURED)),
        ("unstructured", ~alive),
        ("motion", thing & (mean[column.TRAVELS] > 0.5)),
        ("flicker", thing & (mean[column.FLASHES] > 0.5)),
        ("flicker", ~thing & flickers & (repeats | (unexplained > _COHERENT))),
        ("beating", (beats | repeats) & ~(one_way & ~thing)),
        ("scintillation", thing),
        ("transparency", (unexplained > _LAYERED) & two_layers),
        ("motion", one_way | ((unexplained < _COHERENT) & (mean[column.STEADY] > compressed(2 * _SLOWEST)))),
    ]
    kind = np.select([test for _, test in tests], [name for name, _ in tests], "scintillation")
    layered = kind == "transparency"
    velocity = np.where(layered, layers[:, 0], [1j, 1] @ mean[column.VELOCITY])
    speed = np.where(layered, np.abs(velocity), mean[column.SPEED])
    for still, value in ((kind == "static", 0), (np.isin(kind, ("unstructured", "flicker")), np.nan)):
        velocity[still], speed[still] = complex(value, value), value
    second = np.where(layered & (np.abs(layers[:, 1]) > _SLOWEST_LAYER), layers[:, 1], complex(np.nan, np.nan))
    frequency[~alive | (agreed < np.where(kind == "beating", _BEATING_SHARE, _REPEATING_SHARE))] = np.nan
    found = {
        "kind": (kind[:, None] == KINDS).argmax(1),
        "thing": thing,
        "one_way": layered | ((kind == "motion") & one_way),
        "velocity_y": velocity.imag,
        "velocity_x": velocity.real,
        "speed": speed,
        "second_y": second.imag,
        "second_x": second.real,
        "frequency": frequency,
    }
    assert tuple(found) == PROPERTIES[: len(found)]
    return np.array([*found.values(), *mean[column.PLACE], *mean[column.ENERGIES]], np.float32).T
