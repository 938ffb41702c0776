"""Events to the frame: a second look at only the frames around each arrival and departure."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from napari_spacetime.core.blocks import map_blocks
from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume, window
from napari_spacetime.core.progress import Progress
from napari_spacetime.discovery.images.planes import Photometry, distance
from napari_spacetime.discovery.model.scene import ARRIVAL, DEPARTURE, EARLIEST, FRAME, LATEST, Model
from napari_spacetime.discovery.shots.steadier import Registration

_POINTS = 400
"""Pixels of an object that are looked at."""
_MAX_FRAMES = 120
"""Frames looked at for one event; a longer window is read at a stride."""
_BLOCK_FRAMES = 64
_NEAR = 0.4
"""A pixel looks as it did on one side of an event if it is within this share of the way to the other."""
_CHANCE_BARE, _CHANCE_THERE = 0.2, 0.3
"""The shares of pixels that resemble the background, or the object, by chance when a hand or a body covers them."""
_BARE_WEIGHT = 3.0
"""Background says more than the object's colours, which a thing that is still sliding into place has too."""
_TIE = 0.05
"""Frames whose votes are this close to the best are as good."""
_PLAIN = 0.7
"""A frame plainly shows one side of an event if it has this share of the best likeness."""

Event = tuple[int, int, int]
"""The indices of an object and of its stay, and `ARRIVAL` or `DEPARTURE`."""


@dataclass(frozen=True)
class _Probe:
    """Pixels of an object that tell the scene before an event from the scene after it."""

    box: Box
    points: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def shares(self, frame: np.ndarray, registration: Registration, photometry: Photometry) -> tuple[float, float]:
        """How many of the points look as before, and as after."""
        seen = registration.crop(frame, self.box, photometry).reshape(len(self.before), -1)[:, self.points]
        near = _NEAR * distance(self.before, self.after)
        return float(np.mean(distance(seen, self.before) < near)), float(np.mean(distance(seen, self.after) < near))


def timed(model: Model, frames: Volume, progress: Progress, events: list[Event] | None = None) -> Model:
    """The model with some or all `events`, so far known to a sample, placed on frames. Other objects stay the same."""
    if events is None:
        events = [(i, stay, end) for i, one in enumerate(model.objects) for stay, end in np.ndindex(len(one.stays), 2)]
    probes: dict[Event, _Probe] = {}
    blocks: dict[int, dict[int, list[Event]]] = defaultdict(lambda: defaultdict(list))
    for event in events:
        progress("Timing events", 0.0)
        if (span := _window(model, *event)) and (probe := _probe(model, *event)):
            probes[event] = probe
            for t in span:
                blocks[t // _BLOCK_FRAMES][t].append(event)
    tasks = []
    for _, wanted in sorted(blocks.items()):
        first = min(wanted)
        asked = [(t, model.registration(t), {key: probes[key] for key in wanted[t]}) for t in sorted(wanted)]
        tasks.append((window(frames, first, max(wanted) + 1), first, asked, model.photometry))
    readings = defaultdict(list)
    for part in map_blocks(_read, tasks, progress, "Timing events"):
        for key, reading in part:
            readings[key].append(reading)
    stays = {i: model.objects[i].stays.copy() for i, _, _ in readings}
    for (i, stay, end), rows in readings.items():
        shot = model.shot_at(model.objects[i].stays[stay, ARRIVAL, FRAME])
        stays[i][stay, end] = _change_point(np.array(rows), end, shot.start, shot.stop)
    objects = list(model.objects)
    for i, new in stays.items():
        if (new[:, ARRIVAL, FRAME] < new[:, DEPARTURE, FRAME]).all():
            objects[i] = replace(objects[i], stays=new)
    return replace(model, objects=tuple(objects))


def _window(model: Model, index: int, stay: int, end: int) -> range:
    """The frames in which the event may lie, a sample wider on each side. None need reading if all were sampled."""
    events = model.objects[index].stays[stay]
    shot, event = model.shot_at(events[ARRIVAL, FRAME]), events[end]
    if event[EARLIEST] == event[LATEST]:
        return range(0)
    start, stop = max(event[EARLIEST] - model.step, shot.start), min(event[LATEST] + model.step, shot.stop)
    return range(start, stop, -(-(stop - start) // _MAX_FRAMES))


def _probe(model: Model, index: int, stay: int, end: int) -> _Probe | None:
    item = model.objects[index]
    start, stop = item.stays[stay, :, FRAME]
    inside, outside = (start, start - 1) if end == ARRIVAL else (stop - 1, stop)
    shot, near = model.shot_at(start), set(model.box_index.places(item.box))
    present = tuple(sorted(near.intersection(model.present(inside))))
    there = model.paint(shot, present, item.box)
    gone = model.paint(shot, tuple(sorted(near.intersection(model.present(outside)) - {index})), item.box)
    differs = distance(there, gone) > model.photometry.tolerance(there)
    points = np.flatnonzero(differs & (model.front(present, item.box) == index + 1))
    if not len(points):
        return None
    points = points[:: -(-len(points) // _POINTS)]
    appearances = [planes.reshape(len(planes), -1)[:, points] for planes in (gone, there)]
    return _Probe(item.box, points, appearances[end], appearances[1 - end])


def _read(
    frames: Volume, first: int, asked: list[tuple[int, Registration, dict[Event, _Probe]]], photometry: Photometry
) -> list[tuple[Event, tuple[int, float, float]]]:
    readings = []
    for t, registration, probes in asked:
        frame = read_frames(frames, t - first)
        readings += [(key, (t, *probe.shares(frame, registration, photometry))) for key, probe in probes.items()]
    return readings


def _change_point(readings: np.ndarray, end: int, start: int, stop: int) -> tuple[int, int, int]:
    """The frame that best parts 'as before' from 'as after', and the run of frames in which neither is plain."""
    frames, before, after = readings.T
    cuts = np.r_[frames, frames[-1] + 1].astype(int)
    bare, there = (before, after) if end == ARRIVAL else (after, before)
    vote = _BARE_WEIGHT * np.maximum(bare - _CHANCE_BARE, 0) - np.maximum(there - _CHANCE_THERE, 0)
    score = np.r_[0, np.cumsum(vote)] * (1 if end == ARRIVAL else -1)
    best = np.flatnonzero(score > score.max() - _TIE)
    at = best[len(best) // 2]
    if cuts[best[0]] == start or cuts[best[-1]] == stop:  # nothing says that it was not there all along
        at = best[0] if cuts[best[0]] == start else best[-1]
    earliest = np.flatnonzero(np.r_[True, before[:at] > _PLAIN * before.max()])[-1]
    latest = at + np.flatnonzero(np.r_[after[at:] > _PLAIN * after.max(), True])[0]
    return cuts[at], cuts[earliest], cuts[latest]
