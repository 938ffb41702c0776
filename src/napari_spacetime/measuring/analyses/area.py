"""How the area that the labels cover grows or closes."""

import numpy as np
import pandas as pd

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.planes import blur
from napari_spacetime.core.progress import Progress

_CLOSED = 0.1  # of the longest edge. A wound with less has closed, and its later frames would flatten the rate


def edge_length(covered: np.ndarray, pixel: tuple[float, float]) -> float:
    """The length of the edge of a (y, x) mask, without the frame's own rim.

    It is the sum of the slope of the blurred mask, which unlike a count of pixels is the same in every direction.
    """
    smooth = np.pad(blur(covered, 3), 1, "edge")
    down, right = smooth[2:, 1:-1] - smooth[:-2, 1:-1], smooth[1:-1, 2:] - smooth[1:-1, :-2]
    return float(np.sqrt(np.square(down * pixel[1]) + np.square(right * pixel[0])).sum(dtype=float) / 2)


def coverage_table(rows: pd.DataFrame, labels: Volume, geometry: Geometry, progress: Progress) -> pd.DataFrame:
    """A row for each frame that has labels: the area and the share of the field that they cover, and their edge."""
    units, pixels = geometry.units, rows.groupby("frame")["area"].sum()
    edges: list[float] = []
    for frame in pixels.index if len(labels.shape) == 3 else pixels.index[:1]:
        progress("Measuring edges", len(edges) / len(pixels))
        covered = fetch(labels, frame - geometry.origin[0] if len(labels.shape) == 3 else ...) > 0
        edges.append(edge_length(covered, units.pixel))
    columns = {
        "frame": pixels.index,
        "seconds": geometry.seconds(pixels.index),
        "area": units.areas(pixels.to_numpy()),
        "share": pixels.to_numpy() / np.prod(labels.shape[-2:]),
        "edge_length": np.resize(edges, len(pixels)),
    }
    return pd.DataFrame(columns).assign(time_unit=units.time, length_unit=units.length, area_unit=units.area)


def while_open(coverage: pd.DataFrame) -> pd.DataFrame:
    """The rows of a `coverage_table` up to the last in which there is an edge to move."""
    edge = coverage["edge_length"].to_numpy()
    return coverage.iloc[: np.flatnonzero(edge >= _CLOSED * edge.max(initial=0)).max(initial=-1) + 1]


def area_figures(coverage: pd.DataFrame, geometry: Geometry) -> dict[str, tuple[float, str]]:
    """The rate of growth, which is negative for closure; that over the edge; and the area at the end over the start."""
    units, fitted = geometry.units, while_open(coverage)
    rate = edge_speed = change = doubling = np.nan
    if len(fitted) > 1:
        times, areas, edges = fitted[["seconds", "area", "edge_length"]].to_numpy().T
        rate = np.polyfit(times - times[0], areas - areas[0], 1)[0] * units.speed_seconds
        advance = np.cumsum(np.r_[0, np.diff(areas) / np.maximum((edges[1:] + edges[:-1]) / 2, min(units.pixel))])
        edge_speed = np.polyfit(times - times[0], advance, 1)[0] * units.speed_seconds
        growth = np.polyfit(times - times[0], np.log2(areas / areas[0]), 1)[0]
        change, doubling = coverage["area"].iloc[-1] / areas[0], 1 / growth if growth > 0 else np.nan
    return {
        "area_rate": (rate, units.speed.replace(units.length, units.area, 1)),
        "edge_speed": (edge_speed, units.speed),
        "area_ratio": (change, ""),
        "doubling_time": (doubling, units.time),
    }
