"""What is said and drawn of each kind of result: in the terminal, the summary, contact sheets, figures and movies."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.showing.colours import (
    OBJECT_COLOURS,
    REGION_COLOURS,
    ColourBar,
    heading_colours,
    label_colours,
)
from napari_spacetime.io.showing.energy import FLICKER, energy_overlay
from napari_spacetime.registry import KINDS, load_code
from napari_spacetime.tracking.given import ground_labels

Legend = list[tuple[Any, str]]
"""An 8-bit RGB colour and a text for each entry."""
Chart = Callable[[Any], None]
"""Draws on matplotlib axes."""

SHEET_FRAMES = 5
_FOREGROUND = (255, 225, 77)
_FILL = 0.3
"""The opacity of a label inside its outline."""


class Report(ABC):
    """A kind's entry in the registry names its subclass. `result` has a `geometry` and a `shape`."""

    bar: ColourBar | None = None
    """What the colours of `draw` mean, if they stand for values."""
    title = ""
    """A word or two over a figure. By default, the result's kind."""

    def __init__(self, result: Any, whole: bool = False) -> None:
        """With `whole`, one picture stands for the clip, so it shows means and whole tracks."""
        self.result, self.whole = result, whole

    @abstractmethod
    def headline(self) -> str:
        """What was found, in a few words."""

    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        """The result in frame `t` over `source`, which is that frame as 8-bit RGB at any size."""
        return overlay(fetch(self.result.labels, t), source)

    def mark(self, axes: Any, t: int) -> list[Any]:
        """Add lines and text for frame `t` to matplotlib axes that count the result's pixels, and return them."""
        return []

    def charts(self) -> list[Chart]:
        """What a figure shows beside the picture."""
        return []

    def legend(self) -> Legend:
        """What the colours of `draw` mean."""
        return []

    def columns(self) -> dict[str, Any]:
        """Its own columns of summary.csv."""
        return {}

    def figures(self) -> dict[str, tuple[float, str]]:
        """The headline's numbers, each with its unit, which a batch plots by condition."""
        return {}

    def tables(self) -> dict[str, Any]:
        """The tables that a batch pools over its clips, by name."""
        return {}

    def warnings(self) -> list[str]:
        """Sentences on what to be wary of."""
        return list(getattr(self.result, "notes", ()))

    def middle_frame(self) -> int:
        """The frame that stands for the whole clip."""
        return self.result.shape[0] // 2

    def frames(self, length: int) -> list[int]:
        """Which of the `length` frames the contact sheet shows."""
        return np.linspace(0, length - 1, SHEET_FRAMES).round().astype(int).tolist()


def report_of(result: Any, whole: bool = False) -> Report:
    """The report on a result."""
    if not (name := KINDS[result.kind].report):
        raise SpacetimeError(f"A {result.kind} cannot be drawn.")
    return load_code(name)(result, whole)


def counted(number: int, thing: str) -> str:
    """Such as "1 region" and "2 regions"."""
    return f"{number} {thing}{'' if number == 1 else 's'}"


def sentence(words: str) -> str:
    """A headline with a capital and a full stop."""
    return f"{words[:1].upper()}{words[1:]}."


def quantity(value: float, unit: str = "") -> str:
    """A number to three figures, and its unit."""
    return f"{float(f'{value:.3g}'):,g} {unit}".strip()


def nearest(picture: np.ndarray, source: np.ndarray) -> np.ndarray:
    """A `picture` at the size of `source`, with no new values."""
    for axis, size in enumerate(source.shape[:2]):
        picture = picture.take((2 * np.arange(size) + 1) * picture.shape[axis] // (2 * size), axis)
    return picture


def blend(source: np.ndarray, colours: np.ndarray, opacity: float = 1.0) -> np.ndarray:
    """8-bit RGBA `colours` over the 8-bit RGB `source`."""
    below, above = Image.fromarray(source), Image.fromarray(colours)
    below.paste(above, mask=above.getchannel("A").point([round(opacity * alpha) for alpha in range(256)]))
    return np.asarray(below)


def overlay(
    labels: np.ndarray, source: np.ndarray, opacity: float = _FILL, palette: tuple[str, ...] = REGION_COLOURS
) -> np.ndarray:
    """(y, x) `labels` of any size as tinted outlines over `source`."""
    packed = np.dstack([label_colours(labels, palette), (labels > 0) * np.uint8(max(255 * opacity, 1))])
    colours, labels = nearest(packed.view(np.uint32), source).view(np.uint8), nearest(labels, source)
    edge, width = np.zeros(labels.shape, bool), 1 + max(labels.shape) // 700
    for values, marks in (labels, edge), (labels.T, edge.T):
        differs = values[width:] != values[:-width]
        marks[width:] |= differs
        marks[:-width] |= differs
    colours[edge & (labels > 0), 3] = 255
    return blend(source, colours)


class EnergyReport(Report):
    """Motion in the colour of its direction, and flicker."""

    def headline(self) -> str:
        return f"6 channels of {counted(self.result.shape[0], 'frame')}"

    @cached_property
    def _overlay(self) -> Volume:
        return energy_overlay(self.result)

    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        return blend(source, nearest(fetch(self._overlay, t), source))

    def legend(self) -> Legend:
        names = ("right", "up", "left", "down")
        return [*((255 * heading_colours(90 * i), name) for i, name in enumerate(names)), (FLICKER, "flicker")]


class AnnotationReport(Report):
    """The labels and their classes."""

    def headline(self) -> str:
        return counted(len(self.result.classes), "label")

    def legend(self) -> Legend:
        return [(label_colours(label), f"{label}: {name}") for label, name in self.result.classes.items()]


class GroupingReport(Report):
    """The regions, and the share of the clip that each kind of region takes."""

    def headline(self) -> str:
        regions = self.result.regions
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(regions["kind"]).most_common())
        return f"{counted(len(regions), 'region')} ({kinds})"

    def warnings(self) -> list[str]:
        text = "This clip is unlike those that the model was taught on; look at it, and teach one of its frames."
        return [text] * self.result.unlike_taught

    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        labels = fetch(self.result.labels, t)
        return overlay(labels * ~np.isin(labels, ground_labels(self.result)), source)

    def legend(self) -> Legend:
        regions = self.result.regions.sort_values("voxels", ascending=False)
        living = regions[regions["alive"]].itertuples()
        return [(label_colours(row.label), f"{row.label}: {row.description}") for row in living]

    def columns(self) -> dict[str, Any]:
        from napari_spacetime import grouping

        regions = self.result.regions
        shares = regions.groupby("kind", observed=True)["voxels"].sum() / regions["voxels"].sum()
        return {"regions": len(regions)} | {
            f"{kind}_share": round(float(shares.get(kind, 0)), 4) for kind in grouping.KINDS
        }


class DiscoveryReport(Report):
    """The objects and the foreground, and where the method's assumptions do not hold."""

    def headline(self) -> str:
        return f"{counted(len(self.result.objects), 'object')}, {counted(len(self.result.events), 'event')}"

    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        moving = np.array([(0, 0, 0, 0), (*_FOREGROUND, 110)], np.uint8)[(fetch(self.result.foreground, t) > 0) * 1]
        source = blend(source, nearest(moving, source))
        return overlay(fetch(self.result.visible, t), source, palette=OBJECT_COLOURS)

    def legend(self) -> Legend:
        stays = [
            (
                label_colours(row.label, OBJECT_COLOURS),
                f"object {row.label}: frames {row.first_frame} to {row.last_frame}",
            )
            for row in self.result.objects.itertuples()
        ]
        return [(_FOREGROUND, "moving foreground"), *stays]

    def columns(self) -> dict[str, Any]:
        return {name: len(getattr(self.result, name)) for name in ("objects", "events", "violations")}

    def warnings(self) -> list[str]:
        return [*self.result.violations["message"], *self.result.notes]

    def frames(self, length: int) -> list[int]:
        """Evenly spaced, but so that short stays are not all missed."""
        frames, free = super().frames(length), list(range(1, SHEET_FRAMES - 1))
        for stay in np.asarray(self.result.present):
            if free and stay.any() and not stay[frames].any():
                middle = int(np.flatnonzero(stay)[stay.sum() // 2])
                slot = free.pop(int(np.argmin([abs(frames[i] - middle) for i in free])))
                frames[slot] = middle
        return frames
