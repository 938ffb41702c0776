"""Discovery on a whole clip."""

import math
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.clip import Clip, as_clip, read_frames
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.discovery.identity import identify
from napari_spacetime.discovery.model import Model, Stage, Thing
from napari_spacetime.discovery.occlusion import in_depth
from napari_spacetime.discovery.outlines import Sighting
from napari_spacetime.discovery.pictures import median, spread_over
from napari_spacetime.discovery.result import Discovery
from napari_spacetime.discovery.samples import Pace, measure_scale, read_samples
from napari_spacetime.discovery.shots import Footage, Shot, next_shot
from napari_spacetime.discovery.sightings import examine
from napari_spacetime.discovery.steady import View
from napari_spacetime.discovery.timing import timed
from napari_spacetime.discovery.violations import Violation, between_shots, within_shot
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.discovery import DiscoverySettings

MAX_OBJECTS = 2**16 - 1
_MIN_SIDE = 4
_SECONDS_PER_SAMPLED_VALUE = 2e-8
_SECONDS_PER_READ_VALUE = 2e-9


def discover(
    stack: Any,
    *,
    fps: float | None = None,
    pixel_size: float | tuple[float, float] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Discovery:
    """Find the objects that come to rest or leave before a fixed camera (Sanders and Sukthankar 2001).

    `stack` is a clip or an array, grey or RGB. `fps` is needed unless the clip states it; for a series of stills, give
    1 with `stable_seconds=1`. Other keywords are `DiscoverySettings`.
    """
    chosen = DiscoverySettings.parse(**settings)
    clip = as_clip(stack, fps=fps, pixel_size=pixel_size, min_frames=2)
    if min(clip.shape[1:]) < _MIN_SIDE:
        raise SpacetimeError(f"Frames of {clip.shape[1]} × {clip.shape[2]} pixels are too small to hold an object.")
    pace = Pace.choose(clip, chosen.stable_seconds)
    reading = 0.0 if isinstance(clip.data, np.ndarray) else 0.45
    progress("Reading", 0.0)
    opening = read_frames(clip.data, slice(2))
    samples = read_samples(clip, pace, span(progress, 0, reading))
    footage = Footage(
        samples, pace, measure_scale(samples, opening, chosen, lambda: progress("Reading", reading)), chosen
    )
    model, clusters, violations = _explain(clip, footage, span(progress, reading, 0.85))
    model = timed(model, clip.data, span(progress, 0.85, 0.99))
    model = identify(model, lambda: progress("Timing events", 0.99))
    if len(model.things) > MAX_OBJECTS:
        raise SpacetimeError(f"The clip holds over {MAX_OBJECTS} objects; raise min_size or take fewer frames.")
    seconds = pace.rest_frames / (clip.fps or 1)
    resolved = chosen.model_copy(update={"stable_seconds": seconds, "min_size": math.sqrt(footage.scale.min_area)})
    notes: tuple[str, ...] = (pace.note,) if pace.note else ()
    if not model.things:
        size = f"{resolved.min_size:.0f} pixels across"
        notes += (f"Nothing of {size} or more came or went and also rested for {seconds:.3g} s.",)
    progress("Timing events", 1.0)
    return Discovery(model, clusters, tuple(violations), resolved, clip.geometry, notes, clip.data, samples)


def _explain(clip: Clip, footage: Footage, progress: Progress) -> tuple[Model, np.ndarray, list[Violation]]:
    """One shot after another, so that only one's signatures are in memory."""
    count, pace, frames = footage.samples.shape[0], footage.pace, clip.shape[0]
    stages: list[Stage] = []
    things, violations, clusters = [], [], np.zeros(footage.shape, np.int32)
    start, longest, done = 0, 0, 0.0

    def following(sample: int) -> None:
        nonlocal done
        done = max(done, 0.9 * sample / count)
        progress("Following pixels", done)

    while shot := next_shot(footage, start, following):
        findings = examine(shot, lambda: progress("Finding objects", done))
        # A loss of view too short to hide a rest belongs to the shot beside it.
        first = (stages[-1].stop if stages else 0) if shot.start - start < pace.rest else shot.start * pace.step
        start = shot.start + len(shot)
        stop = frames if count - start < pace.rest else shot.end(clip.data)
        stage = _stage(first, stop, shot.start, findings.background, shot.views)
        stages.append(stage)
        things += [_thing(shot, stage, *pair) for pair in in_depth(shot, findings.sightings, findings.background)]
        violations += within_shot(shot, clip.data, stage, findings)
        if len(shot) > longest:
            longest, clusters = len(shot), findings.clusters
        if stop == frames:
            break
    violations += between_shots(footage, clip.data, stages)
    if not stages:
        typical = median(
            np.stack([footage.scale.planes(np.asarray(footage.samples[k])) for k in spread_over(np.arange(count))])
        )
        stages.append(_stage(0, frames, 0, typical, [View.direct(typical)]))
    model = Model(clip.shape, np.dtype(clip.data.dtype), pace.step, footage.scale, tuple(stages), tuple(things))
    return model, clusters, sorted(violations, key=lambda violation: (violation.start, violation.box))


def _stage(start: int, stop: int, first_sample: int, background: np.ndarray, views: list[View]) -> Stage:
    gains, offsets = np.array([view.light.gain for view in views]), np.array([view.light.offset for view in views])
    return Stage(start, stop, first_sample, background, np.array([view.motion for view in views]), gains, offsets)


def _thing(shot: Shot, stage: Stage, sighting: Sighting, depth: np.ndarray) -> Thing:
    """Instant i lies after the frame of sample i - 1, up to that of sample i."""
    step = shot.footage.pace.step
    windows = np.array([sighting.candidate.arrival, sighting.candidate.departure])
    earliest = np.where(windows[:, 0] == 0, stage.start, (shot.start + windows[:, 0] - 1) * step + 1)
    latest = np.where(windows[:, 1] == len(shot), stage.stop, (shot.start + windows[:, 1]) * step)
    start = stage.start if windows[0, 0] == 0 else latest[0]
    stop = stage.stop if windows[1, 1] == len(shot) else max(earliest[1], start + 1)
    return Thing(
        sighting.box, sighting.mask, sighting.look, depth, np.stack([(start, stop), earliest, latest], 1)[None]
    )


def estimate(clip: Clip, **settings: Any) -> tuple[float, int]:
    """Rough seconds for a run, and bytes of temporary disk space."""
    pace = Pace.choose(clip, DiscoverySettings.parse(**settings).stable_seconds)
    shape, dtype = (pace.count(clip.shape[0]), *clip.data.shape[1:]), np.dtype(clip.data.dtype)
    seconds = math.prod(shape) * _SECONDS_PER_SAMPLED_VALUE
    if isinstance(clip.data, np.ndarray):
        return seconds, 0
    seconds += math.prod(clip.data.shape) * _SECONDS_PER_READ_VALUE
    return seconds, 0 if scratch.fits_in_memory(shape, dtype) else math.prod(shape) * dtype.itemsize
