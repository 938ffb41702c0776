"""What each kind of result gives to the exports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_spacetime.core.lazy import Volume
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.registry import KINDS, load_code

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


def exportable(result: Any) -> Exportable:
    """What `result` gives to the exports, by its entry in the registry."""
    name = getattr(result, "kind", None)
    if name not in KINDS or not (contents := KINDS[name].contents):
        raise SpacetimeError(f"A {name or type(result).__name__} cannot be exported; export_tiff writes any frames.")
    return load_code(contents)(result)


def of_energy(energy: Any) -> Exportable:
    """The six channels."""
    from napari_spacetime.settings.energy import CHANNELS

    return Exportable(energy.channels, CHANNELS)


def of_grouping(grouping: Any) -> Exportable:
    """The regions, named by their kind."""
    regions = grouping.regions
    names = dict(zip(regions["label"].tolist(), map(str, regions["kind"]), strict=True))
    return Exportable(grouping.labels, table=lambda: regions, names=names)


def of_discovery(found: Any) -> Exportable:
    """The visible objects, and the events."""
    names = dict.fromkeys(found.objects["label"].tolist(), "object")
    return Exportable(found.visible, table=lambda: found.events, names=names)


def of_annotation(truth: Any) -> Exportable:
    """The labels and their classes, and which frames count."""
    checked, frames = np.flatnonzero(truth.checked).tolist(), np.flatnonzero(truth.exported).tolist()
    return Exportable(truth.labels, table=truth.table, names=truth.classes, checked=checked, frames=frames)
