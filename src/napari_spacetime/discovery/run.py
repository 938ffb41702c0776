"""Discovery on a whole clip."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Clip, as_clip, read_frames
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.discovery.background.glimpses import find_hidden_view
from napari_spacetime.discovery.events.continuity import across_cuts, under_covers
from napari_spacetime.discovery.events.identity import identify
from napari_spacetime.discovery.events.timing import timed
from napari_spacetime.discovery.foreground.reader import foreground_of
from napari_spacetime.discovery.images.planes import median
from napari_spacetime.discovery.model.scene import Model, SceneObject, ShotModel
from napari_spacetime.discovery.movers.tracking import Movers
from napari_spacetime.discovery.outlines.detection import Detection
from napari_spacetime.discovery.outlines.occlusion import in_depth
from napari_spacetime.discovery.outlines.selection import examine
from napari_spacetime.discovery.result import Discovery
from napari_spacetime.discovery.sampling.calibration import measure_photometry
from napari_spacetime.discovery.sampling.repair import Repair
from napari_spacetime.discovery.sampling.samples import Sampling, evenly_read, read_samples
from napari_spacetime.discovery.shots.light import Light
from napari_spacetime.discovery.shots.shot import SampledClip, Shot, next_shot
from napari_spacetime.discovery.shots.steadier import Registration
from napari_spacetime.discovery.shots.violations import Violation, between_shots, hidden_view, within_shot
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.discovery import DiscoverySettings

MAX_OBJECTS = 2**16 - 1
"""Labels have 16 bits."""
_MIN_SIDE = 4
_MOSTLY_LOST = 0.5
"""If a smaller share of the samples is recognised, one view may be hidden behind things that move."""
_SECONDS_PER_SAMPLED_VALUE = 2e-8
_SECONDS_PER_READ_VALUE = 5e-10
"""Rough costs on one core, for `estimate`."""


@public
def discover(
    stack: Any,
    *,
    fps: float | str | None = None,
    pixel_size: float | str | tuple[float, float] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Discovery:
    """Find the objects that come to rest or leave before a fixed camera (Sanders and Sukthankar 2001).

    Parameters
    ----------
    stack : Clip or array
        (t, y, x) or (t, y, x, 3) frames.
    fps : float or str, optional
        Frames a second, or an interval such as "10 min". Needed unless the clip states it. For a series of stills,
        give 1 with `stable_seconds=1`.
    pixel_size : float, str or (float, float), optional
        In micrometres, or with a unit such as "650 nm". It replaces the clip's own.
    progress : callable
        Called with a stage and the share that is done. It may raise `Cancelled`.
    **settings
        The fields of `DiscoverySettings`.

    Returns
    -------
    Discovery
        The background, the objects with their masks and events, the foreground and its movers.

    Examples
    --------
    >>> clip = np.zeros((60, 48, 64), np.uint8)
    >>> clip[20:45, 10:30, 20:44] = 200
    >>> discover(clip, fps=2).events[["event", "frame"]].values.tolist()
    [['arrival', 20], ['departure', 45]]
    """
    chosen = DiscoverySettings.parse(**settings)
    clip = as_clip(stack, fps=fps, pixel_size=pixel_size, min_frames=2)
    if min(clip.shape[1:]) < _MIN_SIDE:
        raise SpacetimeError(f"Frames of {clip.shape[1]} × {clip.shape[2]} pixels are too small to hold an object.")
    sampling = Sampling.choose(clip, chosen.stable_seconds)
    reading = 0.0 if isinstance(clip.data, np.ndarray) else 0.45
    progress("Reading", 0.0)
    opening = read_frames(clip.data, slice(2))
    samples = read_samples(clip, sampling, span(progress, 0, reading))
    repair = Repair.find(samples)
    photometry = measure_photometry(samples, opening, repair, chosen, lambda: progress("Reading", reading))
    clip = replace(clip, data=repair.apply(clip.data, photometry.black))
    samples = repair.apply(samples, photometry.black)
    sampled = SampledClip(samples, sampling, photometry, chosen)
    model, clusters, violations = _explain(clip, sampled, span(progress, reading, 0.85))
    model = timed(model, clip.data, span(progress, 0.85, 0.98))
    model = identify(model, lambda: progress("Timing events", 0.98))
    model = across_cuts(under_covers(model, clip.data, sampling.rest_frames, span(progress, 0.98, 0.99)))
    if len(model.objects) > MAX_OBJECTS:
        raise SpacetimeError(f"The clip holds over {MAX_OBJECTS} objects; raise min_area or take fewer frames.")
    seconds = sampling.rest_frames / (clip.fps or 1)
    resolved = chosen.model_copy(update={"stable_seconds": seconds, "min_area": sampled.photometry.min_area})
    notes: tuple[str, ...] = (sampling.note,) if sampling.note else ()
    if not model.objects:
        size = f"{math.sqrt(sampled.photometry.min_area):.0f} pixels across"
        notes += (f"Nothing of {size} or more came or went and also rested for {seconds:.3g} s.",)
    progress("Timing events", 1.0)
    movers = Movers(model, foreground_of(model, clip.data, resolved))
    return Discovery(model, clusters, tuple(violations), resolved, clip.geometry, notes, clip.data, samples, movers)


def _explain(clip: Clip, sampled: SampledClip, progress: Progress) -> tuple[Model, np.ndarray, list[Violation]]:
    """One shot after another, so that only one's signatures are in memory."""
    count, sampling, frames = sampled.samples.shape[0], sampled.sampling, clip.shape[0]
    shots: list[ShotModel] = []
    objects, violations, clusters = [], [], np.zeros(sampled.shape, np.int32)
    start, longest, recognised, done = 0, 0, 0, 0.0

    def following(sample: int) -> None:
        nonlocal done
        done = max(done, 0.9 * sample / count)
        progress("Following pixels", done)

    while shot := next_shot(sampled, start, following):
        contents = examine(shot, lambda: progress("Finding objects", done))
        # A loss of view too short to hide a rest belongs to the shot beside it.
        first = (shots[-1].stop if shots else 0) if shot.start - start < sampling.rest else shot.start * sampling.step
        start = shot.start + len(shot)
        stop = frames if count - start < sampling.rest else shot.end(clip.data)
        learnt = contents.shadow, contents.restless
        shot_model = ShotModel(first, stop, shot.start, contents.background, *_stacked(shot.registrations), *learnt)
        shots.append(shot_model)
        for detection, depth in in_depth(shot, contents.detections, contents.background):
            objects.append(_scene_object(shot, shot_model, detection, depth))
        violations += within_shot(shot, clip.data, shot_model, contents)
        recognised += shot.recognised.sum()
        if len(shot) > longest:
            longest, clusters = len(shot), contents.clusters
        if stop == frames:
            break
    photometry, view = sampled.photometry, None
    if not objects and recognised < _MOSTLY_LOST * count:
        view = find_hidden_view(clip.data, sampled.samples, photometry, lambda: progress("Finding objects", done))
    if view is not None:
        photometry, shots = view.photometry, [_still_shot(frames, view.background, view.gains)]
        violations, clusters = [hidden_view(clip.shape)], np.zeros_like(clusters)
    else:
        violations += between_shots(sampled, clip.data, shots)
    if not shots:
        pictures = [photometry.planes(frame) for frame in evenly_read(sampled.samples)]
        shots = [_still_shot(frames, median(np.stack(pictures)), np.ones(1))]
    model = Model(clip.shape, np.dtype(clip.data.dtype), sampling.step, photometry, tuple(shots), tuple(objects))
    return model, clusters, sorted(violations, key=lambda violation: (violation.start, violation.box))


def _still_shot(frames: int, background: np.ndarray, gains: np.ndarray) -> ShotModel:
    """A whole clip as one shot from a camera that is taken to be still, with a gain for each sample."""
    even = Registration.direct(background)
    registrations = [replace(even, light=Light(even.light.gain * np.float32(gain))) for gain in gains]
    return ShotModel(0, frames, 0, background, *_stacked(registrations), np.ones(len(background), np.float32), None)


def _stacked(registrations: list[Registration]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The motions, gains and offsets."""
    motions, lights = np.array([one.motion for one in registrations]), [one.light for one in registrations]
    return motions, np.array([light.gain for light in lights]), np.array([light.offset for light in lights])


def _scene_object(shot: Shot, shot_model: ShotModel, detection: Detection, depth: np.ndarray) -> SceneObject:
    """Instant i lies after the frame of sample i - 1, up to that of sample i."""
    step = shot.sampled.sampling.step
    windows = np.array([detection.candidate.arrival, detection.candidate.departure])
    earliest = np.where(windows[:, 0] == 0, shot_model.start, (shot.start + windows[:, 0] - 1) * step + 1)
    latest = np.where(windows[:, 1] == len(shot), shot_model.stop, (shot.start + windows[:, 1]) * step)
    start = shot_model.start if windows[0, 0] == 0 else latest[0]
    stop = shot_model.stop if windows[1, 1] == len(shot) else max(earliest[1], start + 1)
    if detection.wobbles:  # no frame matches its mask exactly, so a closer look at the shot's ends would only mislead
        earliest, latest = (
            np.where(windows[:, 0] == len(shot), stop, np.where(windows[:, 1] == 0, start, at))
            for at in (earliest, latest)
        )
    stays = np.stack([(start, stop), earliest, latest], 1)[None]
    return SceneObject(detection.box, detection.mask, detection.appearance, depth, stays, detection.wobbles)


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds for a run, and bytes of temporary disk space."""
    sampling = Sampling.choose(clip, DiscoverySettings.parse(**settings).stable_seconds)
    shape, dtype = (sampling.count(clip.shape[0]), *clip.data.shape[1:]), np.dtype(clip.data.dtype)
    seconds = math.prod(shape) * _SECONDS_PER_SAMPLED_VALUE
    if isinstance(clip.data, np.ndarray):
        return seconds, 0
    seconds += math.prod(clip.data.shape) * _SECONDS_PER_READ_VALUE
    return seconds, 0 if scratch.fits_in_memory(shape, dtype) else math.prod(shape) * dtype.itemsize
