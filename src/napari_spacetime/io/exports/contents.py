"""What each kind of result gives to the exports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from napari_spacetime.annotation.proposals import without_background
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.registry import KINDS
from napari_spacetime.settings.energy import CHANNELS
from napari_spacetime.tracking.given import ground_labels


@dataclass(frozen=True)
class Exportable:
    """The frames of a result, as other programs' formats can hold them."""

    volume: Volume
    """(t, y, x) labels or, with `channels`, (c, t, y, x) values."""
    channels: Sequence[str] | None = None
    """The name of each channel."""
    names: Mapping[int, str] = field(default_factory=dict)
    """The class of each label."""
    unnamed: str = "object"
    """The class of all other labels."""
    checked: list[int] | None = None
    """Of ground truth, the frames that are marked as complete and right."""
    frames: list[int] | None = None
    """The frames that PNG and COCO hold, if not all."""


def check_exportable(result: Any) -> None:
    """Refuse anything but a result of a kind that has formats."""
    name = getattr(result, "kind", None)
    if name not in KINDS or not KINDS[name].exports:
        raise SpacetimeError(f"A {name or type(result).__name__} cannot be exported; export_tiff writes any frames.")


def table_of(result: Any, format: str) -> Any:
    """A result's main table for "csv". Every other format of tables is named after the attribute that it holds."""
    table = getattr(result, KINDS[result.kind].table if format == "csv" else format)
    return table() if callable(table) else table


def exportable(result: Any, format: str) -> Exportable:
    """What a result gives to a format of frames."""
    match result.kind, format:
        case "energy", _:
            return Exportable(result.channels, CHANNELS)
        case "grouping", _:  # only the label images number the background
            kinds = zip(result.regions["label"].tolist(), map(str, result.regions["kind"]), strict=True)
            background = ground_labels(result)
            labels = result.labels if format in ("tiff", "png") else without_background(result.labels, result)
            return Exportable(labels, names={label: kind for label, kind in kinds if label not in background})
        case "discovery", _:
            return Exportable(result.visible, names=dict.fromkeys(result.objects["label"].tolist(), "object"))
        case "annotation", _:
            checked, frames = np.flatnonzero(result.checked).tolist(), np.flatnonzero(result.exported).tolist()
            return Exportable(result.labels, names=result.classes, checked=checked, frames=frames)
        case "rhythm", "rois":
            return Exportable(result.beating * 1)
        case "rhythm", _:
            maps = np.stack([getattr(result, name) for name in result.units])[:, None]
            return Exportable(maps, [f"{name} ({unit})" for name, unit in result.units.items()])
        case "velocity", "steadied":
            if result.steadied is None:
                raise SpacetimeError("There is no steadied clip; measure the flow again with steadying on.")
            return Exportable(result.steadied)
        case "velocity", _:
            return _of_velocity(result, mean=format == "mean")
        case "measurement", "activation":
            return Exportable(result.activation[None, None], [f"delay ({result.geometry.units.time})"])
    is_still = len(result.labels.shape) == 2 and format != "rois"  # outlines can hold in every frame
    return Exportable(result.labels[None] if is_still else result.labels)


def _of_velocity(flow: Any, mean: bool) -> Exportable:
    """Velocity and speed as channels in physical units, in each frame or as means."""
    units, first = flow.geometry.units, flow.geometry.origin[0]
    names = [f"{'mean ' * mean}{name} ({units.speed})" for name in ("velocity_y", "velocity_x", "speed")]
    if mean:
        planes = [*units.motion(*np.moveaxis(flow.mean_field, -1, 0))[:2], flow.mean_speed]
        return Exportable(np.array(planes, np.float32)[:, None], names)

    def read(start: int, stop: int) -> np.ndarray:
        frames = first + np.arange(start, stop).clip(max=flow.shape[0] - 2)[:, None, None]
        dy, dx = np.moveaxis(fetch(flow.field, slice(start, stop)), -1, 0)
        return np.array(units.motion(dy, dx, frames)[:3], np.float32)

    return Exportable(LazyVolume(read, (len(names), *flow.shape), np.float32, time_axis=1), names)
