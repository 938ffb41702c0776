"""Events to the frame: a second look at only the frames around each arrival and departure."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.progress import Progress
from napari_spacetime.discovery.model import ARRIVAL, DEPARTURE, EARLIEST, FRAME, LATEST, Model, Thing
from napari_spacetime.discovery.pictures import Scale, distance
from napari_spacetime.discovery.steady import View

_POINTS = 400
_MAX_FRAMES = 120
"""Frames looked at for one event; a longer window is read at a stride."""
_BLOCK_FRAMES = 64


@dataclass(frozen=True)
class _Probe:
    """Pixels of an object that tell the scene before an event from the scene after it."""

    box: Box
    points: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def shares(self, frame: np.ndarray, view: View, scale: Scale) -> tuple[float, float]:
        """How many of the points look as before, and as after."""
        seen = view.crop(frame, self.box, scale).reshape(len(self.before), -1)[:, self.points]
        near = 0.4 * distance(self.before, self.after)
        return float(np.mean(distance(seen, self.before) < near)), float(np.mean(distance(seen, self.after) < near))


def timed(model: Model, frames: Volume, progress: Progress) -> Model:
    """The model with its events, so far known to a sample, placed on frames. Each object has one stay."""
    stays = [thing.stays.copy() for thing in model.things]
    probes: dict[tuple[int, int], _Probe] = {}
    blocks: dict[int, dict[int, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for i, thing in enumerate(model.things):
        for end in (ARRIVAL, DEPARTURE):
            progress("Timing events", 0.0)
            if (span := _window(model, thing, end)) and (probe := _probe(model, i, end)):
                probes[i, end] = probe
                for t in span:
                    blocks[t // _BLOCK_FRAMES][t].append((i, end))
    tasks = []
    for _, wanted in sorted(blocks.items()):
        first = min(wanted)
        asked = [(t, model.view(t), {key: probes[key] for key in wanted[t]}) for t in sorted(wanted)]
        tasks.append((window(frames, first, max(wanted) + 1), first, asked, model.scale))
    readings = defaultdict(list)
    for part in map_blocks(_read, tasks, progress, "Timing events"):
        for key, reading in part:
            readings[key].append(reading)
    for (i, end), rows in readings.items():
        stage = model.stage(stays[i][0, ARRIVAL, FRAME])
        stays[i][0, end] = _change_point(np.array(rows), end, stage.start, stage.stop)
    things = (
        replace(thing, stays=new) if new[0, ARRIVAL, FRAME] < new[0, DEPARTURE, FRAME] else thing
        for thing, new in zip(model.things, stays, strict=True)
    )
    return replace(model, things=tuple(things))


def _window(model: Model, thing: Thing, end: int) -> range:
    """The frames in which the event may lie, a sample wider on each side. None need reading if all were sampled."""
    stage, event = model.stage(thing.stays[0, ARRIVAL, FRAME]), thing.stays[0, end]
    if event[EARLIEST] == event[LATEST]:
        return range(0)
    start, stop = max(event[EARLIEST] - model.step, stage.start), min(event[LATEST] + model.step, stage.stop)
    return range(start, stop, -(-(stop - start) // _MAX_FRAMES))


def _probe(model: Model, index: int, end: int) -> _Probe | None:
    thing = model.things[index]
    start, stop = thing.stays[0, :, FRAME]
    inside, outside = (start, start - 1) if end == ARRIVAL else (stop - 1, stop)
    stage, near = model.stage(start), set(model.shelf.places(thing.box))
    present = tuple(sorted(near.intersection(model.present(inside))))
    there = model.paint(stage, present, thing.box)
    gone = model.paint(stage, tuple(sorted(near.intersection(model.present(outside)) - {index})), thing.box)
    telling = (model.front(present, thing.box) == index + 1) & (distance(there, gone) > model.scale.tolerance(there))
    points = np.flatnonzero(telling)
    if not len(points):
        return None
    points = points[:: -(-len(points) // _POINTS)]
    looks = [planes.reshape(len(planes), -1)[:, points] for planes in (gone, there)]
    return _Probe(thing.box, points, looks[end], looks[1 - end])


def _read(
    frames: Volume, first: int, asked: list[tuple[int, View, dict[tuple[int, int], _Probe]]], scale: Scale
) -> list[tuple[tuple[int, int], tuple[int, float, float]]]:
    readings = []
    for t, view, probes in asked:
        frame = read_frames(frames, t - first)
        readings += [(key, (t, *probe.shares(frame, view, scale))) for key, probe in probes.items()]
    return readings


def _change_point(readings: np.ndarray, end: int, start: int, stop: int) -> tuple[int, int, int]:
    """The frame that best parts 'as before' from 'as after', and the run of frames in which neither is plain."""
    frames, before, after = readings.T
    cuts = np.r_[frames, frames[-1] + 1].astype(int)
    # A hand or a body resembles either look here and there, so a small share says nothing. Bare ground says more than
    # the object's look, which a thing that is still sliding into place has too.
    bare, there = (before, after) if end == ARRIVAL else (after, before)
    vote = (3 * np.maximum(bare - 0.2, 0) - np.maximum(there - 0.3, 0)) * (1 if end == ARRIVAL else -1)
    merit = np.r_[0, np.cumsum(vote)]
    best = np.flatnonzero(merit > merit.max() - 0.05)
    at = best[len(best) // 2]
    if cuts[best[0]] == start or cuts[best[-1]] == stop:  # nothing says that it was not there all along
        at = best[0] if cuts[best[0]] == start else best[-1]
    earliest = np.flatnonzero(np.r_[True, before[:at] > 0.7 * before.max()])[-1]
    latest = at + np.flatnonzero(np.r_[after[at:] > 0.7 * after.max(), True])[0]
    return cuts[at], cuts[earliest], cuts[latest]
