"""A model as tables, in the source's frames and pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import Geometry
from napari_spacetime.discovery.model import ARRIVAL, DEPARTURE, FRAME, Model, Thing
from napari_spacetime.discovery.violations import Violation

_BOX = dict.fromkeys(Box._fields, int)


def table(rows: Sequence[Sequence[Any]], **columns: type) -> pd.DataFrame:
    """Rows under typed columns, which an empty table keeps."""
    return pd.DataFrame(list(rows), columns=list(columns)).astype(columns)


def _centre(thing: Thing, geometry: Geometry) -> np.ndarray:
    return (np.argwhere(thing.mask).mean(0) + thing.box[:2]) * geometry.downscale + geometry.translate[1:]


def _corners(box: Box, geometry: Geometry) -> np.ndarray:
    return np.array(box) * geometry.downscale + geometry.origin[1:] * 2


def objects(model: Model, geometry: Geometry) -> pd.DataFrame:
    """One row per object."""
    pixel = geometry.downscale**2 * np.prod(geometry.pixel_size or 1)
    unit = f"{geometry.unit}²" if geometry.pixel_size else "px²"
    rows = []
    for label, thing in enumerate(model.things, 1):
        spans = thing.stays[..., FRAME]
        first, last = spans[0, 0], spans[-1, 1] - 1
        times = (
            first + geometry.origin[0],
            last + geometry.origin[0],
            len(spans),
            np.diff(spans).sum() / (geometry.fps or 1),
        )
        place = (thing.mask.sum() * pixel, unit, *_centre(thing, geometry), *_corners(thing.box, geometry))
        rows.append((label, *times, *place, first == model.stage(first).start, last + 1 == model.stage(last).stop))
    times_types = {"first_frame": int, "last_frame": int, "stays": int, "seconds": float}
    place_types = {"area": float, "area_unit": str, "y": float, "x": float, **_BOX}
    return table(rows, label=int, **times_types, **place_types, from_start=bool, to_end=bool)


def stays(model: Model, geometry: Geometry) -> pd.DataFrame:
    """One row per stay."""
    first = geometry.origin[0]
    rows = [(label, *span + first) for label, thing in enumerate(model.things, 1) for span in thing.stays[..., FRAME]]
    return table(rows, label=int, start=int, stop=int)


def event_keys(model: Model) -> list[tuple[int, int, int]]:
    """(object, stay, end) of each arrival and departure, in order of time. A shot's own start and end are no events."""
    keys = []
    for i, thing in enumerate(model.things):
        for stay, (start, stop) in enumerate(thing.stays[..., FRAME].tolist()):
            keys += [(start, i, stay, ARRIVAL)] * (start != model.stage(start).start)
            keys += [(stop, i, stay, DEPARTURE)] * (stop != model.stage(stop - 1).stop)
    return [key[1:] for key in sorted(keys)]


def events(model: Model, geometry: Geometry) -> pd.DataFrame:
    """One row per arrival and departure."""
    rows = []
    for i, stay, end in event_keys(model):
        frames = model.things[i].stays[stay, end] + geometry.origin[0]
        seconds = frames[FRAME] / (geometry.fps or 1)
        rows.append((i + 1, ("arrival", "departure")[end], *frames, seconds, *_centre(model.things[i], geometry)))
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
