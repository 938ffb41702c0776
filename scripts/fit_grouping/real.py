"""Real clips with labels.

`sources.toml` has a table for each source. Its `files` are .npz files, with the frames in `stack` or in the .mp4 of the
same name. `truth` has a picture for each of the frames `annotated`, `tracks` has rows of (thing, t, y, x), and
`centres` rows of (y, x). A file of `masks` has numbered things for every frame. Clips of one `family`, by default the
table's name, are left out together. `weight`, by default 1, sets a table's share of the examples, and `shortest` the
frames that it takes to see what is labelled. `meaning` says what that is:

things, colony
    Outlines on a dead background. Those of a colony are not told apart.
sheet, flow, tissue
    An area of cells, of a flow, or that beats, on a dead background.
animals, points
    A point in every thing. Animals are outlined here, by their difference from the median frame.
neurons
    A point in every neuron, whether it flashes or not.
figures, traffic
    The moving things of ordinary video, from any camera or a fixed one. In traffic, 2 is unknown.
textures, dead
    All is alive, or nothing.
"""

import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy import ndimage as ndi

import napari_spacetime as st
from scripts.fit_grouping.labelled import (
    ANY,
    BEATING,
    DEAD,
    FIELD,
    FLASHING,
    THING,
    Labelled,
    Truth,
    truth_of_things,
)

SOURCES = Path(__file__).with_name("sources.toml")
_AREAS = {"colony": THING, "sheet": FIELD | THING, "flow": FIELD, "tissue": BEATING}
_REACH = 24
"""Pixels from its point within which a thing lies, where no outline tells."""
_NEURON = 4.5
"""A neuron's radius in pixels."""


@dataclass
class Recording:
    """One file, and its table of `sources.toml`."""

    path: Path
    source: dict[str, Any]
    masks: Path | None

    @property
    def name(self) -> str:
        """That of its file."""
        return self.path.stem

    @property
    def laboratory(self) -> bool:
        """Whether it shows a sample on a dead background."""
        return self.source["meaning"] not in ("figures", "traffic", "textures")

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The contents of its files."""
        arrays = dict(np.load(self.path))
        if "stack" not in arrays:
            arrays["stack"] = np.asarray(st.open_clip(self.path.with_suffix(".mp4")).data)
        if self.masks:
            arrays["truth"] = np.load(self.masks)["masks"]
        if "truth" in arrays and len(arrays["truth"]) == len(arrays["stack"]):
            arrays["annotated"] = np.arange(len(arrays["stack"]))
        return arrays


def recordings(folder: Path, sources: Path = SOURCES) -> list[Recording]:
    """The clips that `sources` lists. All of its tables must have some."""
    found = []
    for name, source in tomllib.loads(sources.read_text("utf-8")).items():
        if not (paths := sorted(folder.glob(source["files"]))):
            raise SystemExit(f"{folder} has no {source['files']}, which {sources.name} lists.")
        masks = folder / source["masks"] if "masks" in source else None
        source = {"family": name} | source | {"weight": source.get("weight", 1) / len(paths)}
        found += [Recording(path, source, masks) for path in paths]
    return found


def _nearest(points: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from the nearest of the (y, x) `points`, and that point's number from 1."""
    numbers = np.zeros(shape, np.uint16)
    numbers[*points.round().astype(int).clip(0, np.array(shape) - 1).T] = np.arange(1, len(points) + 1)
    distance, nearest = ndi.distance_transform_edt(numbers == 0, return_indices=True)
    return distance, numbers[*nearest]


def _neurons(stack: np.ndarray, centres: np.ndarray) -> Truth:
    """Those flash that vary more, over a few frames, than most of the tissue."""
    traces = ndi.gaussian_filter(stack.astype(np.float32), (0, 2, 2))
    traces -= traces.mean((1, 2), keepdims=True)
    slow = ndi.uniform_filter1d(traces, 4, 0).var(0) / np.diff(traces, axis=0).var(0)
    flashes = slow[*centres.round().astype(int).clip(0, np.array(slow.shape) - 1).T] > np.quantile(slow, 0.85)
    distance, numbers = _nearest(centres, slow.shape)
    things = numbers * np.r_[False, flashes][numbers] * (distance < _NEURON)
    return truth_of_things(things, np.where(distance < _NEURON + 2, DEAD | FLASHING, DEAD), FLASHING)


def _animals(frame: np.ndarray, median: np.ndarray, points: np.ndarray) -> Truth:
    """Each animal is what differs from the `median` frame, next to its point, by half as much as it does."""
    (distance, numbers), change = _nearest(points, frame.shape), frame - median
    peaks = ndi.maximum(np.abs(change), numbers * (distance < 3), np.arange(1, len(points) + 1))
    shown = np.r_[False, peaks > 0.5 * peaks.max()][numbers]  # one that mostly rests is in the median itself
    change *= np.sign(change[distance < 2].sum()) / np.r_[1, peaks.clip(1e-6)][numbers]
    parts = ndi.label((change > 0.45) & shown & (distance < _REACH))[0]
    bodies = np.isin(parts, parts[distance < 3]) & (parts > 0)
    unsure = (distance < _REACH) & ((change > 0.2) | (~shown & (distance < _REACH / 3)))
    return truth_of_things(numbers * bodies, np.select([distance < 1, unsure], [THING, DEAD | THING], DEAD))


def _outlined(meaning: str, seen: np.ndarray) -> Truth:
    if meaning in _AREAS:
        return truth_of_things(0 * seen, np.where(seen > 0, _AREAS[meaning], DEAD))
    if meaning == "things":
        return truth_of_things(ndi.label(seen)[0] if seen.dtype == bool else seen, DEAD)
    figures = cv2.morphologyEx((seen == 1).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    return truth_of_things(ndi.label(figures)[0] * (seen == 1), np.where(seen == 2, ANY, DEAD | FIELD))


def labelled(recording: Recording) -> Labelled:
    """What is known of each pixel."""
    arrays, meaning = recording.arrays, recording.source["meaning"]
    stack = arrays["stack"]
    every, nothing = np.arange(len(stack)), np.zeros(stack.shape[1:3], np.uint16)
    if meaning in ("animals", "points"):
        tracks, median = arrays["tracks"], np.median(stack[:: len(stack) // 25 + 1], 0).astype(np.float32)

        def around(t: int) -> Truth:
            points = tracks[tracks[:, 1] == t, 2:]
            if meaning == "animals":
                return _animals(stack[t], median, points)
            distance = _nearest(points, nothing.shape)[0]
            return truth_of_things(nothing, np.select([distance < 2.5, distance < _REACH], [THING, DEAD | THING], DEAD))

        return Labelled(stack, np.unique(tracks[:, 1]).astype(int), around)
    if meaning == "neurons":
        lasting = _neurons(stack, arrays["centres"])
    elif meaning in ("textures", "dead"):
        lasting = truth_of_things(nothing, DEAD if meaning == "dead" else FIELD)
    elif meaning in ("tissue", "flow"):
        lasting = _outlined(meaning, arrays["truth"][0])
    else:
        outlines = dict(zip(arrays["annotated"].tolist(), arrays["truth"], strict=True))
        return Labelled(stack, arrays["annotated"], lambda t: _outlined(meaning, outlines[t]))
    return Labelled(stack, every, lambda t: lasting)
