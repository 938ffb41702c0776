"""What each kind of result gives to the exports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_spacetime.annotation.proposals import without_background
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.registry import KINDS, load_code
from napari_spacetime.tracking.given import ground_labels

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Exportable:
    """The parts of a result that other programs' formats can hold."""

    volume: Volume = None
    """(t, y, x) labels or, with `channels`, (c, t, y, x) values."""
    channels: Sequence[str] | None = None
    """The name of each channel."""
    table: "Callable[[], pd.DataFrame] | None" = None
    """Makes the table that a CSV holds."""
    names: Mapping[int, str] = field(default_factory=dict)
    """The class of each label."""
    unnamed: str | None = None
    """The class of all other labels, if they share one."""
    checked: list[int] | None = None
    """Of ground truth, the frames that are marked as complete and right."""
    frames: list[int] | None = None
    """The frames that PNG and COCO hold, if not all."""
    others: "Mapping[str, Callable[[], Exportable]]" = field(default_factory=dict)
    """Makes what a format holds in place of all this, such as a second table."""


def exportable(result: Any, format: str | None = None) -> Exportable:
    """What `result` gives to the exports, or to one `format`, by its entry in the registry."""
    name = getattr(result, "kind", None)
    if name not in KINDS or not (contents := KINDS[name].contents):
        raise SpacetimeError(f"A {name or type(result).__name__} cannot be exported; export_tiff writes any frames.")
    whole = load_code(contents)(result)
    return whole.others[format]() if format in whole.others else whole


def of_energy(energy: Any) -> Exportable:
    """The six channels."""
    from napari_spacetime.settings.energy import CHANNELS

    return Exportable(energy.channels, CHANNELS)


def of_grouping(grouping: Any) -> Exportable:
    """The regions, named by their kind. Only the label images, TIFF and PNG, number the background."""
    regions, background = grouping.regions, ground_labels(grouping)
    names = dict(zip(regions["label"].tolist(), map(str, regions["kind"]), strict=True))
    names = {label: name for label, name in names.items() if label not in background}
    images = dict.fromkeys(("tiff", "png"), lambda: Exportable(grouping.labels, names=names))
    return Exportable(without_background(grouping.labels, grouping), table=lambda: regions, names=names, others=images)


def of_discovery(found: Any) -> Exportable:
    """The visible objects, and the events."""
    names = dict.fromkeys(found.objects["label"].tolist(), "object")
    return Exportable(found.visible, table=lambda: found.events, names=names)


def of_annotation(truth: Any) -> Exportable:
    """The labels and their classes, and which frames count."""
    checked, frames = np.flatnonzero(truth.checked).tolist(), np.flatnonzero(truth.exported).tolist()
    return Exportable(truth.labels, table=truth.table, names=truth.classes, checked=checked, frames=frames)


def of_tracks(tracks: Any) -> Exportable:
    """The labels, the lineage and the spots."""
    spots = {"spots": lambda: Exportable(table=lambda: tracks.spots)}
    return Exportable(tracks.labels, table=lambda: tracks.lineage, others=spots)


def of_rhythm(rhythm: Any) -> Exportable:
    """The four maps as channels, the histogram, and the beating area for outlines."""
    maps = np.stack([getattr(rhythm, name) for name in rhythm.units])[:, None]
    names = [f"{name} ({unit})" for name, unit in rhythm.units.items()]
    return Exportable(maps, names, lambda: rhythm.histogram, others={"rois": lambda: Exportable(rhythm.beating * 1)})


def of_velocity(flow: Any) -> Exportable:
    """Velocity and speed as channels in physical units, in each frame and as means, and the steadied clip."""
    units, first = flow.geometry.units, flow.geometry.origin[0]
    names = [f"{name} ({units.speed})" for name in ("velocity_y", "velocity_x", "speed")]

    def read(start: int, stop: int) -> np.ndarray:
        frames = first + np.arange(start, stop).clip(max=flow.shape[0] - 2)[:, None, None]
        dy, dx = np.moveaxis(fetch(flow.field, slice(start, stop)), -1, 0)
        return np.array(units.motion(dy, dx, frames)[:3], np.float32)

    def mean() -> Exportable:
        planes = [*units.motion(*np.moveaxis(flow.mean_field, -1, 0))[:2], flow.mean_speed]
        return Exportable(np.array(planes, np.float32)[:, None], [f"mean {name}" for name in names])

    def steadied() -> Exportable:
        if flow.steadied is None:
            raise SpacetimeError("There is no steadied clip; measure the flow again with steadying on.")
        return Exportable(flow.steadied)

    volume = LazyVolume(read, (len(names), *flow.shape), np.float32, time_axis=1)
    return Exportable(volume, names, lambda: flow.table, others={"mean": mean, "steadied": steadied})


def of_measurement(measured: Any) -> Exportable:
    """The labels, the tables, and when each place contracts."""
    labels = measured.labels
    others = {
        "traces": lambda: Exportable(table=lambda: measured.traces),
        "beats": lambda: Exportable(table=lambda: measured.beats),
        "msd": lambda: Exportable(table=lambda: measured.msd),
        "coverage": lambda: Exportable(table=lambda: measured.coverage),
        "activation": lambda: Exportable(measured.activation[None, None], [f"delay ({measured.geometry.units.time})"]),
        "rois": lambda: Exportable(labels),
    }
    return Exportable(labels[None] if len(labels.shape) == 2 else labels, table=lambda: measured.summary, others=others)
