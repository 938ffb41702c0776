"""What a batch says of each kind of result: in the terminal, in the summary and on the contact sheet."""

from abc import ABC, abstractmethod
from collections import Counter
from typing import Any

import numpy as np
from PIL import Image

from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.registry import TOOLS, load_code

Legend = list[tuple[Any, str]]
"""An RGB colour and a text for each entry."""

SHEET_FRAMES = 5
_WHITE = (255, 255, 255)
_HUES = 0.381966
"""Hues a golden angle apart keep neighbouring labels distinct."""
_CHANNEL_COLOURS = np.array([(0, 255, 255), (255, 0, 0), (160, 255, 0), (160, 0, 255), (70, 70, 70), (255, 200, 0)])


class Report(ABC):
    """A tool's entry in the registry names its subclass. `result` has a `geometry`."""

    def __init__(self, result: Any) -> None:
        self.result = result

    @abstractmethod
    def headline(self) -> str:
        """What was found, in a few words."""

    @abstractmethod
    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        """The result in frame `t` as (y, x, 3) values from 0 to 255, given that frame as 8-bit RGB of the same size."""

    def legend(self) -> Legend:
        """What the colours of `draw` mean."""
        return []

    def columns(self) -> dict[str, Any]:
        """Its own columns of summary.csv."""
        return {}

    def warnings(self) -> list[str]:
        """Sentences on what to be wary of."""
        return []

    def frames(self, length: int) -> list[int]:
        """Which of the `length` frames the contact sheet shows."""
        return np.linspace(0, length - 1, SHEET_FRAMES).round().astype(int).tolist()


def report_of(result: Any) -> Report:
    """The report on a tool's result."""
    return load_code(TOOLS[result.kind].report)(result)


def counted(number: int, thing: str) -> str:
    """Such as "1 region" and "2 regions"."""
    return f"{number} {thing}{'' if number == 1 else 's'}"


def resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A frame at a (width, height), as (y, x, channels) float32."""
    planes = np.moveaxis(np.atleast_3d(frame), 2, 0)
    pictures = (Image.fromarray(plane.astype(np.float32)) for plane in planes)
    return np.dstack([np.asarray(picture.resize(size, Image.Resampling.BILINEAR)) for picture in pictures])


def labels_like(volume: Volume, t: int, source: np.ndarray) -> np.ndarray:
    """Frame `t` of a label volume, at the size of the picture `source`."""
    frame = Image.fromarray(fetch(volume, t).astype(np.int32))
    return np.asarray(frame.resize((source.shape[1], source.shape[0]), Image.Resampling.NEAREST))


def label_colour(label: Any) -> np.ndarray:
    """The RGB colour of a label, or of each in an array."""
    angles = np.asarray(label)[..., None] * _HUES - np.arange(3) / 3
    return 150 + 105 * np.cos(2 * np.pi * angles)


def overlay(labels: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Labels in colour with white outlines, over the picture `source` in grey."""
    grey = np.repeat(source.mean(2, keepdims=True), 3, 2)
    edge = (np.diff(labels, axis=0, prepend=labels[:1]) != 0) | (np.diff(labels, axis=1, prepend=labels[:, :1]) != 0)
    picture = np.where(labels[..., None] > 0, 0.45 * grey + 0.55 * label_colour(labels), 0.6 * grey)
    picture[edge] = _WHITE
    return picture


class EnergyReport(Report):
    """Each pixel in the colour of its strongest channel."""

    def headline(self) -> str:
        return f"6 channels of {counted(self.result.shape[0], 'frame')}"

    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        frame = np.moveaxis(fetch(self.result.channels, (slice(None), t)), 0, 2)
        channels = resized(frame, (source.shape[1], source.shape[0]))
        # The channels are broadly tuned, so the strongest has to be brought out for the colours not to add up to grey.
        weights = np.maximum(channels, 0) ** 6
        colours = weights @ _CHANNEL_COLOURS / (weights.sum(2, keepdims=True) + 1e-12)
        return colours * channels.sum(2, keepdims=True).clip(0, 1)

    def legend(self) -> Legend:
        from napari_spacetime.settings.energy import CHANNELS

        return list(zip(_CHANNEL_COLOURS, CHANNELS, strict=True))


class GroupingReport(Report):
    """The regions, and the share of the clip that each kind of region takes."""

    def headline(self) -> str:
        regions = self.result.regions
        kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(regions["kind"]).most_common())
        return f"{counted(len(regions), 'region')} ({kinds})"

    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        return overlay(labels_like(self.result.labels, t, source), source)

    def legend(self) -> Legend:
        regions = self.result.regions.sort_values("voxels", ascending=False).itertuples()
        return [(label_colour(row.label), f"{row.label}: {row.description}") for row in regions]

    def columns(self) -> dict[str, Any]:
        from napari_spacetime.grouping import KINDS

        regions = self.result.regions
        shares = regions.groupby("kind", observed=True)["voxels"].sum() / regions["voxels"].sum()
        return {"regions": len(regions)} | {f"{kind}_share": round(float(shares.get(kind, 0)), 4) for kind in KINDS}


class DiscoveryReport(Report):
    """The objects and the foreground, and where the method's assumptions do not hold."""

    def headline(self) -> str:
        return f"{counted(len(self.result.objects), 'object')}, {counted(len(self.result.events), 'event')}"

    def draw(self, t: int, source: np.ndarray) -> np.ndarray:
        picture = overlay(labels_like(self.result.visible, t, source), source)
        moving = labels_like(self.result.foreground, t, source) > 0
        picture[moving] = 0.3 * source[moving].mean(1, keepdims=True) + 0.7 * 255
        return picture

    def legend(self) -> Legend:
        stays = [
            (label_colour(row.label), f"object {row.label}: frames {row.first_frame} to {row.last_frame}")
            for row in self.result.objects.itertuples()
        ]
        return [(_WHITE, "moving foreground"), *stays]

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
