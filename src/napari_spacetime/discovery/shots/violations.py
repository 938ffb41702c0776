"""Where and when the method's assumptions do not hold."""

import math
from dataclasses import dataclass, replace

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import read_frames
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.planes import dilate, erode
from napari_spacetime.discovery.images.masks import close
from napari_spacetime.discovery.images.planes import evenly_spaced, running_median
from napari_spacetime.discovery.images.runs import find_blobs
from napari_spacetime.discovery.model.scene import SHAKE_SAMPLES, ShotModel
from napari_spacetime.discovery.outlines.selection import ShotContents
from napari_spacetime.discovery.sampling.calibration import keeps_changing
from napari_spacetime.discovery.shots.shot import SampledClip, Shot
from napari_spacetime.signals.steadying import camera

_FEWEST_FOR_RESTLESS = 12
"""In fewer samples, a handful of events would pass for constant change."""
_NOTED_DRIFT = 0.03
"""The share of the frame's side from which a drift that was cancelled is still reported."""
_NOTED_PIXELS = 4
"""It is never reported under so many pixels."""
_NEVER_STILL, _NOTED_AREA = 0.33, 3
"""A region is reported if it is stable over less than this share of steps, and has the area of so many objects."""
_PROBES, _PROBE_FRAMES = 5, 4
"""A stretch without a known scene is judged by so many frames, each against the next and one at least so much later."""
_ALIGNED = 0.4
"""Two of those show one scene if they differ by less than this share of its contrast, once aligned."""
_MOVED, _MOVING_SHARE = 0.5, 0.3
"""The camera moves if it does so by this many pixels in this share of them."""


@dataclass(frozen=True)
class Violation:
    """A broken assumption in frames `start` to `stop`. `reason` completes "In frames a to b, ..."."""

    kind: str
    start: int
    stop: int
    box: Box
    reason: str


def between_shots(sampled: SampledClip, frames: Volume, shots: list[ShotModel]) -> list[Violation]:
    """Cuts, and the stretches that no shot covers."""
    whole, found = Box(0, 0, *sampled.shape), []
    stops = [0, *(shot_model.stop for shot_model in shots)]
    starts = [*(shot_model.start for shot_model in shots), frames.shape[0]]
    for i, (start, stop) in enumerate(zip(stops, starts, strict=True)):
        if start < stop:
            found.append(_lost(sampled, frames, start, stop, returns=False))
        elif 0 < i < len(shots):
            reason = "the view or its colours change at once; what comes before and after is explained apart"
            found.append(Violation("cut", start - 1, start + 1, whole, reason))
    return found


def hidden_view(shape: tuple[int, int, int]) -> Violation:
    """That the view of a whole clip of this `shape` is known only from glimpses."""
    reason = "moving things hide most of the view, so its background is pieced together and no objects were looked for"
    return Violation("blocked view", 0, shape[0], Box(0, 0, *shape[1:]), reason)


def within_shot(shot: Shot, frames: Volume, shot_model: ShotModel, contents: ShotContents) -> list[Violation]:
    """A long loss of the view, a camera that has moved, regions that are never still, and changes left unexplained."""
    sampled, step = shot.sampled, shot.sampled.sampling.step
    found = [
        _lost(sampled, frames, (shot.start + start) * step, (shot.start + stop) * step, returns=True)
        for _, start, stop, _ in find_blobs(~shot.recognised[None, None]).runs.tolist()
        if stop - start >= sampled.sampling.rest
    ]
    path = running_median(camera.corner_shifts(shot_model.motions, sampled.shape), SHAKE_SAMPLES)
    gone, left = (np.abs(path - path[end]).max((1, 2)) for end in (0, -1))
    if gone.max() > max(_NOTED_DRIFT * math.sqrt(shot.stillness.size), _NOTED_PIXELS):
        first, last = (shot.start + int(k) for k in (np.argmax(gone > 1) - 1, len(left) - np.argmax(left[::-1] > 1)))
        reason = (
            f"the camera moves by {gone.max():.0f} pixels; that was cancelled, and masks lie as at the shot's start"
        )
        found.append(Violation("moving camera", first * step, last * step + 1, Box(0, 0, *sampled.shape), reason))
    restless = (shot.stillness < _NEVER_STILL) & (len(shot) >= _FEWEST_FOR_RESTLESS)
    restless |= keeps_changing(sampled.photometry) and not contents.detections
    for detection in contents.detections:
        restless[detection.box.slices] &= ~detection.mask
    regions = find_blobs(dilate(erode(close(restless, 2), 2), 2)[None], diagonal=False)
    for box in regions.boxes[regions.areas >= _NOTED_AREA * sampled.photometry.min_area, :4].tolist():
        reason = "this region is hardly ever still, so no object can be found in it"
        found.append(Violation("never still", shot_model.start, shot_model.stop, Box(*box), reason))
    for detection in contents.unexplained:
        span = detection.candidate.span
        start, stop = (min((shot.start + k) * step, shot_model.stop) for k in (span.start, span.stop))
        reason = "this region changes and holds still, but no set of whole objects at rest explains it"
        found.append(Violation("unexplained", start, stop, detection.box, reason))
    return _gathered(found)


def _gathered(violations: list[Violation]) -> list[Violation]:
    """Those of one kind that meet in place and time, as one."""
    kept: list[Violation] = []
    for new in violations:
        while old := next((old for old in kept if _meet(old, new)), None):
            kept.remove(old)
            new = replace(new, start=min(old.start, new.start), stop=max(old.stop, new.stop), box=old.box.join(new.box))
        kept.append(new)
    return kept


def _meet(a: Violation, b: Violation) -> bool:
    return a.kind == b.kind and a.start <= b.stop and b.start <= a.stop and a.box.touches(b.box, 4)


def _lost(sampled: SampledClip, frames: Volume, start: int, stop: int, returns: bool) -> Violation:
    """Why frames show no known scene, from how pairs of them compare. `returns` if the same scene comes back after."""
    photometry, step, whole = sampled.photometry, sampled.sampling.step, Box(0, 0, *sampled.shape)
    moves = []
    for t in evenly_spaced(np.arange(start, stop - 1), _PROBES).tolist():
        times = (t, t + 1, min(t + max(step, _PROBE_FRAMES), stop - 1))
        first, *later = (photometry.smoothed(read_frames(frames, u)) for u in times)
        fits = map(sampled.steadier(first).fit, later)
        alike = (f for f in fits if f.recognised and np.nanmean(np.abs(f.planes - first)) < _ALIGNED * first.std())
        moves.append(max((camera.reach(fit.registration.motion, sampled.shape) for fit in alike), default=np.nan))
    if np.sum(np.array(moves) > _MOVED) > _MOVING_SHARE * len(moves):
        return Violation("moving camera", start, stop, whole, "the camera moves, so no objects were looked for")
    if returns:
        reason = "the scene is out of view, behind something or after a cut; objects are taken to stay"
        kind = "cut" if np.sum(np.array(moves) <= _MOVED) > len(moves) / 2 else "blocked view"
        return Violation(kind, start, stop, whole, reason)
    return Violation("never still", start, stop, whole, "the picture never holds still, so no objects were looked for")
