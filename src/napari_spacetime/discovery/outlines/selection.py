"""From a shot's signatures to the background and the stays of objects, setting aside what is no object."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from napari_spacetime.discovery.background.depth import find_background
from napari_spacetime.discovery.background.picture import sharpened, uncovered, without_crowds
from napari_spacetime.discovery.background.restless import Restless, find_restless
from napari_spacetime.discovery.background.shadows import find_shadow
from napari_spacetime.discovery.clusters.candidate import Candidate, overlap
from napari_spacetime.discovery.clusters.pieces import agree, instants, split_by_instants
from napari_spacetime.discovery.clusters.propagation import find_candidates
from napari_spacetime.discovery.images.masks import BoxIndex, shared_area
from napari_spacetime.discovery.outlines.creep import Behaviour, behaviour
from napari_spacetime.discovery.outlines.detection import Detection, detect, is_ghost
from napari_spacetime.discovery.shots.shake import edge_steps, smear
from napari_spacetime.discovery.shots.shot import Shot
from napari_spacetime.discovery.signatures.intervals import Signatures

_ON_ANOTHER = 0.3
"""A candidate lies on an object if this share of its mask does."""
_PART_TIME, _PART_AREA = 0.6, 0.25
"""A part is there for this share of the time that the whole is, and has under this share of its pixels."""
_OUTLASTS = 0.8
"""A candidate outlasts another if they are together for less than this share of its time."""
_SLIDES, _SAME_OUTLINE = 3, 0.92
"""So many pictures in a row, whose masks share this much, are a screen."""


@dataclass(frozen=True)
class ShotContents:
    """What a shot holds."""

    background: np.ndarray
    clusters: np.ndarray
    detections: list[Detection]
    unexplained: list[Detection]
    """Changes that came to rest, but not as objects do."""
    shadow: np.ndarray
    """The gain of each plane under its hard shadows."""
    restless: Restless | None


def examine(shot: Shot, checkpoint: Callable[[], None]) -> ShotContents:
    """Explain a shot. `checkpoint` is called often, so that a run can be cancelled."""
    photometry, rest = shot.sampled.photometry, shot.sampled.sampling.rest
    signatures, _ = shot.signatures.joined(shot.signatures.states())
    ground = find_background(signatures, signatures.states(), photometry.passes)
    rough = _with_intervals(shot.scene, signatures, ground)
    changing = np.flatnonzero(signatures.follows[:-1] | signatures.follows[1:])
    signatures, ground = signatures.take(changing), ground[changing]
    states = signatures.states()
    checkpoint()
    candidates = find_candidates(signatures, states, ground, rest, photometry.min_area, checkpoint)
    if ghosts := [candidate for candidate in candidates if is_ghost(shot, candidate, rough)]:
        true_state = np.full(rough[0].size, -1)
        for ghost in reversed(ghosts):
            true_state[ghost.intervals.pixel] = ghost.states
        ground = np.where(true_state[signatures.pixel] < 0, ground, true_state[signatures.pixel] == states)
        rough = _with_intervals(rough, signatures, ground)
        candidates = find_candidates(signatures, states, ground, rest, photometry.min_area, checkpoint)
    checkpoint()
    plain = without_crowds(shot, sharpened(shot, rough))
    background = uncovered(shot, plain, candidates, checkpoint)
    box_index = BoxIndex((candidate, candidate.box) for candidate in candidates)
    objects, others, behaviours = _judge(shot, box_index, background, plain, checkpoint)
    if len(objects) < len(candidates):
        in_the_way = [c for c, found in others.items() if found.evidence.is_in_the_way and behaviours[c] != "creeps"]
        background = uncovered(shot, plain, [*objects, *in_the_way], checkpoint)
    for own, detection in objects.items():
        checkpoint()
        near = _neighbours(own, box_index)
        if any(other not in objects or _is_part(other, own) for other in near):
            # Now that it is known which neighbours are objects, the rest keep their pixels only if they are no parts.
            competitors = [other for other in near if other in objects or (other in others and _exceeds(other, own))]
            better = detect(shot, own, competitors, background)
            objects[own] = better if better and better.evidence.is_as_good_as(detection.evidence) else detection
    accepted = [replace(found, wobbles=behaviours[own] == "wobbles") for own, found in objects.items()]
    refused = list(others.values())
    screens = _screens(accepted)
    unexplained = [s for s in refused if s.evidence.is_notable and behaviours[s.candidate] != "creeps"]
    lasting = signatures.take(np.flatnonzero(ground | (signatures.seen >= rest)))
    shadow, restless = _shadow_and_ripples(shot, background, [*accepted, *unexplained])
    kept = [s for s in accepted if s not in screens]
    return ShotContents(background, _clusters(lasting), kept, screens + unexplained, shadow, restless)


def _shadow_and_ripples(
    shot: Shot, background: np.ndarray, detections: list[Detection]
) -> tuple[np.ndarray, Restless | None]:
    """What else changes the background, learnt where no detection may be covering it."""
    (samples, cells), grid, side = shot.overview, shot.grid, shot.grid.side
    bare, known = grid.pool_planes(background), ~np.isnan(cells[:, 0])
    for detection in detections:
        top, left, bottom, right = (edge // side for edge in detection.box)
        first, stop = np.searchsorted(samples, [detection.candidate.arrival[0], detection.candidate.departure[1]])
        known[first:stop, top : bottom + 1, left : right + 1] = False
    residuals = cells - bare
    steps, tolerance = cache(partial(edge_steps, bare)), grid.tolerance(bare)
    passing = np.empty(known.shape, bool)
    for k, residual, shown, differs in zip(
        samples, residuals, known, passing, strict=True
    ):  # one sample stays in the cache
        np.copyto(residual, 0, where=~shown)
        difference = np.abs(residual).max(0)
        np.greater(difference, tolerance, out=differs)
        if shot.registrations[k].motion.any():
            unexplained = difference > smear(steps(), difference[None], grid.photometry.typical_tolerance)[0]
            residual *= unexplained
            differs &= unexplained
    restless = find_restless(grid, bare, residuals, known) if shot.sampled.settings.ignore_ripples else None
    return find_shadow(cells, bare, passing), restless


def _with_intervals(scene: np.ndarray, signatures: Signatures, chosen: np.ndarray) -> np.ndarray:
    out = scene.copy()
    intervals = np.flatnonzero(chosen)
    pixels, colours = signatures.pixel.take(intervals).astype(np.intp), signatures.appearance.take(intervals, 0)
    for c, plane in enumerate(out.reshape(len(out), -1)):
        plane[pixels] = colours[:, c]
    return out


def _clusters(signatures: Signatures) -> np.ndarray:
    signatures, _ = signatures.joined(signatures.states())
    after = signatures.follows[:-1]
    return split_by_instants(signatures.pixel[after], instants(signatures.windows()[after, 0]), signatures.shape)


def _neighbours(candidate: Candidate, box_index: BoxIndex[Candidate]) -> list[Candidate]:
    """Those that are near it while it is there."""
    near = box_index.near(candidate.box, candidate.margin)
    return [other for other in near if other is not candidate and overlap(other.span, candidate.span)]


def _is_part(small: Candidate, large: Candidate) -> bool:
    """Whether `small` may be a part of `large` that came to rest a little apart."""
    together = len(overlap(small.span, large.span)) / max(len(small.span), len(large.span))
    return together > _PART_TIME and len(small.intervals) < _PART_AREA * len(large.intervals)


def _exceeds(other: Candidate, own: Candidate) -> bool:
    """Whether `other` outlasts or outsizes `own`."""
    return len(overlap(other.span, own.span)) < _OUTLASTS * len(other.span) or len(other.intervals) > len(own.intervals)


def _judge(
    shot: Shot,
    box_index: BoxIndex[Candidate],
    background: np.ndarray,
    plain: np.ndarray,
    checkpoint: Callable[[], None],
) -> tuple[dict[Candidate, Detection], dict[Candidate, Detection], dict[Candidate, Behaviour]]:
    """The candidates that are objects, and those that are something else but not a part of one."""
    accepted: dict[Candidate, Detection] = {}
    behaviours: dict[Candidate, Behaviour] = {}
    refused, waiting = {}, set(box_index.items)
    for candidate in box_index.items:
        checkpoint()
        waiting.remove(candidate)
        standing = (other for other in _neighbours(candidate, box_index) if other in waiting or other in accepted)
        competitors = [other for other in standing if not _is_part(other, candidate)]
        if detection := detect(shot, candidate, competitors, background):
            shared = sum(_shared(detection, accepted[other]) for other in competitors if other in accepted)
            on_another = shared > _ON_ANOTHER * detection.mask.sum()
            is_object = detection.evidence.is_object(on_another, glows=not shot.sampled.settings.steady_light)
            if is_object or not on_another:
                behaviours[candidate] = behaviour(shot, detection, plain)
            if is_object and behaviours[candidate] != "creeps":
                accepted[candidate] = detection
            elif not on_another:
                refused[candidate] = detection
    return accepted, refused, behaviours


def _shared(one: Detection, other: Detection) -> int:
    return shared_area(one.mask, one.box, other.mask, other.box)


def _screens(detections: list[Detection]) -> list[Detection]:
    """Pictures that replace each other within one outline, as on a screen: no comings and goings explain them.

    The paper assumes that the outlines of different objects rarely coincide.
    """
    box_index: BoxIndex[list[Detection]] = BoxIndex()
    for detection in sorted(detections, key=lambda detection: detection.candidate.arrival):
        if run := next((run for run in box_index.near(detection.box) if _replaces(detection, run[-1])), None):
            run.append(detection)
        else:
            box_index.put(len(box_index.items), [detection], detection.box)
    runs = box_index.items
    framed = [run for run in runs if run[0].evidence.fills_a_frame]
    return [detection for run in runs if len(run) >= _SLIDES or run in framed for detection in run]


def _replaces(new: Detection, old: Detection) -> bool:
    if not (agree(old.candidate.departure, new.candidate.arrival) and old.box.touches(new.box)):
        return False
    return _shared(old, new) > _SAME_OUTLINE * max(old.mask.sum(), new.mask.sum())
