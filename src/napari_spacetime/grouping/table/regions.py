"""The table of regions, in the source's frames and in physical units where they are known."""

from typing import TYPE_CHECKING

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.kinds import GROUND_KINDS
from napari_spacetime.settings.energy import CHANNELS

if TYPE_CHECKING:
    import pandas as pd

KINDS = ("motion", "static", "flicker", "scintillation", "transparency", "unstructured", "beating")
"""What a region can be. Saved results number them in this order."""
PROPERTIES = (
    *("kind", "thing", "one_way", "velocity_y", "velocity_x", "speed", "second_y", "second_x", "frequency", "y", "x"),
    *CHANNELS,
)
"""What a result keeps of each region that any granularity can give, in its own pixels and frames."""

_COMPASS = ("right", "up-right", "up", "up-left", "left", "down-left", "down", "down-right")


def _heading(degrees: float, otherwise: str) -> str:
    return otherwise if np.isnan(degrees) else _COMPASS[round(degrees / 45) % 8]


def _description(kind: str, direction: float, second: float) -> str:
    if kind == "motion":
        return f"moving {_heading(direction, 'in many directions')}"
    return f"{_heading(direction, 'still')} over {_heading(second, 'still')}" if kind == "transparency" else kind


def unbinned(properties: np.ndarray, binning: int) -> np.ndarray:
    """The (n, PROPERTIES) of regions whose velocities were measured on bins of pixels, in pixels."""
    velocities = np.isin(PROPERTIES, ("velocity_y", "velocity_x", "speed", "second_y", "second_x"))
    return (properties * np.where(velocities, binning, 1)).astype(np.float32)


def merged_presence(presence: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Rows of (piece, frame, pixels), sorted, once piece i has become `numbers[i]`."""
    span = int(presence[:, 1].max()) + 1
    keys, where = np.unique(numbers[presence[:, 0]] * np.int64(span) + presence[:, 1], return_inverse=True)
    return np.stack([*np.divmod(keys, span), np.bincount(where, presence[:, 2])], 1).astype(np.int32)


def region_table(properties: np.ndarray, presence: np.ndarray, geometry: Geometry) -> "pd.DataFrame":
    """One row for each region, labelled from 1, from its PROPERTIES and its `merged_presence`."""
    import pandas as pd

    known, units = dict(zip(PROPERTIES, properties.T.astype(float), strict=True)), geometry.units
    kind = np.take(KINDS, known["kind"].astype(int))
    motion, second = (units.motion(known[f"{name}_y"], known[f"{name}_x"]) for name in ("velocity", "second"))
    direction = np.where(known["one_way"], motion.direction.round(1) % 360, np.nan)
    second_direction = second.direction.round(1) % 360
    mean_pixel = units.motion(known["speed"], 0).speed * (units.pixel[1] / units.pixel[0]) ** 0.5
    region, frame, pixels = presence.T
    first, lives, voxels = (
        np.searchsorted(region, np.arange(len(kind))),
        np.bincount(region),
        np.bincount(region, pixels),
    )
    frame = frame + geometry.origin[0]
    return pd.DataFrame(
        {
            "label": np.arange(1, len(kind) + 1),
            "kind": kind,
            "alive": ~np.isin(kind, GROUND_KINDS),
            "thing": known["thing"] > 0,
            "direction": direction,
            "second_direction": second_direction,
            "description": list(map(_description, kind.tolist(), direction.tolist(), second_direction.tolist())),
            **{name: known[name] for name in CHANNELS},
            "velocity_y": motion.velocity_y,
            "velocity_x": motion.velocity_x,
            "speed": np.where(kind == "transparency", motion.speed, np.maximum(mean_pixel, motion.speed)),
            "speed_unit": units.speed,
            "frequency": known["frequency"] * (geometry.fps or 1),
            "frequency_unit": units.frequency,
            "area": units.areas(voxels / lives),
            "area_unit": units.area,
            "voxels": voxels.astype(np.int64),
            "first_frame": frame[first],
            "last_frame": frame[first + lives - 1],
            "peak_frame": frame[np.lexsort((-pixels, region))[first]],
            "y": known["y"] * geometry.scale[1] + geometry.translate[1],
            "x": known["x"] * geometry.scale[2] + geometry.translate[2],
        }
    )
