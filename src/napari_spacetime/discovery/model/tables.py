"""A model as tables, in the source's frames and pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from napari_spacetime.core.box import Box
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.discovery.model.scene import ARRIVAL, DEPARTURE, FRAME, Model, SceneObject
from napari_spacetime.discovery.shots.violations import Violation

_BOX = dict.fromkeys(Box._fields, int)


def table(rows: Sequence[Sequence[Any]], **columns: type) -> pd.DataFrame:
    """Rows under typed columns, which an empty table keeps."""
    return pd.DataFrame(list(rows), columns=list(columns)).astype(columns)


def _centre(item: SceneObject, geometry: Geometry) -> np.ndarray:
    return (np.argwhere(item.mask).mean(0) + item.box[:2]) * geometry.downscale + geometry.translate[1:]


def _corners(box: Box, geometry: Geometry) -> np.ndarray:
    return np.array(box) * geometry.downscale + geometry.origin[1:] * 2


def objects(model: Model, geometry: Geometry, movers: dict[tuple[int, int, int], int]) -> pd.DataFrame:
    """One row per object. `movers` has the mover of each of `event_keys`."""
    units, origin, rows = geometry.units, geometry.origin[0], []
    for i, item in enumerate(model.objects):
        spans = item.stays[..., FRAME]
        first, last = spans[0, 0], spans[-1, 1] - 1
        times = (first + origin, last + origin, len(spans), np.diff(geometry.seconds(spans + origin)).sum())
        place = (units.areas(item.mask.sum()), units.area, *_centre(item, geometry), *_corners(item.box, geometry))
        ends = (first == model.shot_at(first).start, last + 1 == model.shot_at(last).stop)
        carriers = (movers.get((i, 0, ARRIVAL), 0), movers.get((i, len(spans) - 1, DEPARTURE), 0))
        rows.append((i + 1, *times, *place, *ends, *carriers))
    times_types = {"first_frame": int, "last_frame": int, "stays": int, "seconds": float}
    place_types = {"area": float, "area_unit": str, "y": float, "x": float, **_BOX}
    return table(rows, label=int, **times_types, **place_types, from_start=bool, to_end=bool, left_by=int, taken_by=int)


def stays(model: Model, geometry: Geometry) -> pd.DataFrame:
    """One row per stay."""
    first = geometry.origin[0]
    rows = [(label, *span + first) for label, item in enumerate(model.objects, 1) for span in item.stays[..., FRAME]]
    return table(rows, label=int, start=int, stop=int)


def event_keys(model: Model) -> list[tuple[int, int, int]]:
    """(object, stay, end) of each arrival and departure, in order of time. A shot's own start and end are no events."""
    keys = []
    for i, item in enumerate(model.objects):
        for stay, (start, stop) in enumerate(item.stays[..., FRAME].tolist()):
            keys += [(start, i, stay, ARRIVAL)] * (start != model.shot_at(start).start)
            keys += [(stop, i, stay, DEPARTURE)] * (stop != model.shot_at(stop - 1).stop)
    return [key[1:] for key in sorted(keys)]


def events(model: Model, geometry: Geometry) -> pd.DataFrame:
    """One row per arrival and departure."""
    rows = []
    for i, stay, end in event_keys(model):
        frames = model.objects[i].stays[stay, end] + geometry.origin[0]
        seconds = geometry.seconds(frames[FRAME])
        rows.append((i + 1, ("arrival", "departure")[end], *frames, seconds, *_centre(model.objects[i], geometry)))
    return table(rows, label=int, event=str, frame=int, earliest=int, latest=int, seconds=float, y=float, x=float)


def violations(found: Sequence[Violation], model: Model, geometry: Geometry) -> pd.DataFrame:
    """One row per broken assumption."""
    rows = []
    for violation in found:
        first, last = violation.start + geometry.origin[0], violation.stop - 1 + geometry.origin[0]
        top, left, bottom, right = corners = _corners(violation.box, geometry)
        where = (
            "" if violation.box == model.frame else f", at rows {top} to {bottom - 1} and columns {left} to {right - 1}"
        )
        rows.append((violation.kind, first, last, *corners, f"In frames {first} to {last}{where}, {violation.reason}."))
    return table(rows, kind=str, first_frame=int, last_frame=int, **_BOX, message=str)
