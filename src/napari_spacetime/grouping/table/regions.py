"""The table of regions, in the source's frames and in physical units where they are known."""

import numpy as np
import pandas as pd

from napari_spacetime.core.clip import Geometry
from napari_spacetime.grouping.table import measures as columns
from napari_spacetime.grouping.table.frequency import lag_count
from napari_spacetime.grouping.table.kinds import classify
from napari_spacetime.grouping.table.measures import Measures
from napari_spacetime.settings.energy import CHANNELS

_SYMBOLS = {"nanometer": "nm", "micrometer": "µm", "millimeter": "mm", "centimeter": "cm", "meter": "m"}


def region_table(regions: Measures, frames: int, noise: float, geometry: Geometry) -> pd.DataFrame:
    """One row for each of `regions`, labelled from 1."""
    dynamics, rate = classify(regions, lag_count(frames), noise), geometry.fps or 1.0
    height, width = (size * geometry.downscale for size in geometry.pixel_size or (1.0, 1.0))
    length = _SYMBOLS.get(geometry.unit or "", geometry.unit or "px") if geometry.pixel_size else "px"
    velocity = (dynamics.velocity.real * width + 1j * dynamics.velocity.imag * height) * rate
    mean_speed = dynamics.speed * (height * width) ** 0.5 * rate
    means = regions.means()[0].T
    y, x = (means[:, columns.PLACE] * geometry.scale[1:] + geometry.translate[1:]).T
    region, frame, pixels = regions.presence.T  # sorted by region, then by frame
    first = np.searchsorted(region, np.arange(len(means)))
    lives = regions.lives
    frame = frame + geometry.origin[0]
    return pd.DataFrame(
        {
            "label": np.arange(1, len(means) + 1),
            "kind": dynamics.kind,
            "direction": dynamics.direction,
            "second_direction": dynamics.second_direction,
            "description": dynamics.description,
            **dict(zip(CHANNELS, means[:, columns.ENERGIES].T, strict=True)),
            "velocity_y": velocity.imag,
            "velocity_x": velocity.real,
            "speed": np.where(dynamics.speed > np.abs(dynamics.velocity), mean_speed, np.abs(velocity)),
            "speed_unit": f"{length}/{'s' if geometry.fps else 'frame'}",
            "frequency": dynamics.frequency * rate,
            "frequency_unit": "Hz" if geometry.fps else "cycles/frame",
            "area": regions.voxels / lives * height * width,
            "area_unit": f"{length}²",
            "voxels": regions.voxels.astype(np.int64),
            "first_frame": frame[first],
            "last_frame": frame[first + lives - 1],
            "peak_frame": frame[np.lexsort((-pixels, region))[first]],
            "y": y,
            "x": x,
        }
    )
