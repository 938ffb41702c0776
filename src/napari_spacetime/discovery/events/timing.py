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
from napari_spacetime.discovery.model.scene import ARRIVAL, DEPARTURE, EARLIEST, FRAME, LATEST, Model, SceneObject
from napari_spacetime.discovery.shots.steadier import Registration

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

    def shares(self, frame: np.ndarray, registration: Registration, photometry: Photometry) -> tuple[float, float]:
        """How many of the points look as before, and as after."""
        seen = registration.crop(frame, self.box, photometry).reshape(len(self.before), -1)[:, self.points]
        near = 0.4 * distance(self.before, self.after)
        return float(np.mean(distance(seen, self.before) < near)), float(np.mean(distance(seen, self.after) < near))


def timed(model: Model, frames: Volume, progress: Progress) -> Model:
    """The model with its events, so far known to a sample, placed on frames. Each object has one stay."""
    stays = [item.stays.copy() for item in model.objects]
    probes: dict[tuple[int, int], _Probe] = {}
    blocks: dict[int, dict[int, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for i, item in enumerate(model.objects):
        for end in (ARRIVAL, DEPARTURE):
            progress("Timing events", 0.0)
            if (span := _window(model, item, end)) and (probe := _probe(model, i, end)):
                probes[i, end] = probe
                for t in span:
                    blocks[t // _BLOCK_FRAMES][t].append((i, end))
    tasks = []
    for _, wanted in sorted(blocks.items()):
        first = min(wanted)
        asked = [(t, model.registration(t), {key: probes[key] for key in wanted[t]}) for t in sorted(wanted)]
        tasks.append((window(frames, first, max(wanted) + 1), first, asked, model.photometry))
    readings = defaultdict(list)
    for part in map_blocks(_read, tasks, progress, "Timing events"):
        for key, reading in part:
            readings[key].append(reading)
    for (i, end), rows in readings.items():
        shot = model.shot_at(stays[i][0, ARRIVAL, FRAME])
        stays[i][0, end] = _change_point(np.array(rows), end, shot.start, shot.stop)
    objects = (
        replace(item, stays=new) if new[0, ARRIVAL, FRAME] < new[0, DEPARTURE, FRAME] else item
        for item, new in zip(model.objects, stays, strict=True)
    )
    return replace(model, objects=tuple(objects))


def _window(model: Model, item: SceneObject, end: int) -> range:
    """The frames in which the event may lie, a sample wider on each side. None need reading if all were sampled."""
    shot, event = model.shot_at(item.stays[0, ARRIVAL, FRAME]), item.stays[0, end]
    if event[EARLIEST] == event[LATEST]:
        return range(0)
    start, stop = max(event[EARLIEST] - model.step, shot.start), min(event[LATEST] + model.step, shot.stop)
    return range(start, stop, -(-(stop - start) // _MAX_FRAMES))


def _probe(model: Model, index: int, end: int) -> _Probe | None:
    item = model.objects[index]
    start, stop = item.stays[0, :, FRAME]
    inside, outside = (start, start - 1) if end == ARRIVAL else (stop - 1, stop)
    shot, near = model.shot_at(start), set(model.box_index.places(item.box))
    present = tuple(sorted(near.intersection(model.present(inside))))
    there = model.paint(shot, present, item.box)
    gone = model.paint(shot, tuple(sorted(near.intersection(model.present(outside)) - {index})), item.box)
    telling = (model.front(present, item.box) == index + 1) & (
        distance(there, gone) > model.photometry.tolerance(there)
    )
    points = np.flatnonzero(telling)
    if not len(points):
        return None
    points = points[:: -(-len(points) // _POINTS)]
    appearances = [planes.reshape(len(planes), -1)[:, points] for planes in (gone, there)]
    return _Probe(item.box, points, appearances[end], appearances[1 - end])


def _read(
    frames: Volume,
    first: int,
    asked: list[tuple[int, Registration, dict[tuple[int, int], _Probe]]],
    photometry: Photometry,
) -> list[tuple[tuple[int, int], tuple[int, float, float]]]:
    readings = []
    for t, registration, probes in asked:
        frame = read_frames(frames, t - first)
        readings += [(key, (t, *probe.shares(frame, registration, photometry))) for key, probe in probes.items()]
    return readings


def _change_point(readings: np.ndarray, end: int, start: int, stop: int) -> tuple[int, int, int]:
    """The frame that best parts 'as before' from 'as after', and the run of frames in which neither is plain."""
    frames, before, after = readings.T
    cuts = np.r_[frames, frames[-1] + 1].astype(int)
    # A hand or a body resembles either look here and there, so a small share says nothing. Bare ground says more than
    # the object's look, which a thing that is still sliding into place has too.
    bare, there = (before, after) if end == ARRIVAL else (after, before)
    vote = (3 * np.maximum(bare - 0.2, 0) - np.maximum(there - 0.3, 0)) * (1 if end == ARRIVAL else -1)
    score = np.r_[0, np.cumsum(vote)]
    best = np.flatnonzero(score > score.max() - 0.05)
    at = best[len(best) // 2]
    if cuts[best[0]] == start or cuts[best[-1]] == stop:  # nothing says that it was not there all along
        at = best[0] if cuts[best[0]] == start else best[-1]
    earliest = np.flatnonzero(np.r_[True, before[:at] > 0.7 * before.max()])[-1]
    latest = at + np.flatnonzero(np.r_[after[at:] > 0.7 * after.max(), True])[0]
    return cuts[at], cuts[earliest], cuts[latest]
