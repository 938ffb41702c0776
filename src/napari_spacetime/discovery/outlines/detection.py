"""A candidate's whole mask and appearance, from the samples."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.planes import dilate, erode, quantile
from napari_spacetime.discovery.clusters.candidate import Candidate, overlap
from napari_spacetime.discovery.images.masks import across_outline, close, components, filled, reframe, union
from napari_spacetime.discovery.images.planes import Photometry, distance, median, steps_across
from napari_spacetime.discovery.outlines.change import changed, new_texture, texture_kept
from napari_spacetime.discovery.outlines.evidence import Evidence
from napari_spacetime.discovery.outlines.views import clear_views, further_views
from napari_spacetime.discovery.shots.shot import Shot

_GHOST, _GHOST_BETWEEN = -0.25, -0.45
"""The novelty under which a candidate is uncovered background. A plain thing on a pattern fits in well too, so what is
seen both before and after is not given up as lightly."""
_OWN, _OWN_IF_HIDDEN = 0.3, 0.75
"""A candidate's pixel shows it for the first share of the usual time, or shows things at rest for the second."""
_CAMOUFLAGED = 4.5
"""The contrast, in tolerances, under which its texture is asked as well."""
_RETEXTURED, _MADE_UP = 0.6, 0.08
"""Texture counts if it is new in the first share of the candidate, and in under the second share of what is around."""
_SPOT_AREA, _SPOT_FOUND = 25, 0.8
"""A grey candidate of under so many smallest objects is a soft spot if less than this share of it has sharp edges."""
_PART = 0.1
"""A separate part of the mask needs this share of the contrast that the signatures vouch for in the main one."""
_FRAME_EDGE = 3.0
"""An edge of the scene stands out if it is so many times the usual step nearby."""
_SHIFT = 2
"""Pixels within which a colour counts as found nearby."""
_LIT_NOVELTY, _LIT_TEXTURE = 0.25, 0.8
"""A patch of light has a less novel outline than this, and keeps the scene's slopes with a greater correlation."""
_CORE = 0.08
"""The share of a mask that has to be no light for the rest to be tested."""
_EXPOSED = 1.5
"""A part has an outline of its own if that is so many times the root of its area."""
_REFLECTION, _REFLECTION_RANGE = 0.6, (0.15, 0.35)
"""A reflection's outline has less than this share of the novelty of the object's, kept within this range."""
_PLAINLY = 2.0
"""The tolerances by which a thing differs if the signatures cannot have missed it."""


@dataclass(frozen=True, eq=False)
class Detection:
    """One stay of an object. The crops cover `box`."""

    candidate: Candidate
    box: Box
    mask: np.ndarray
    appearance: np.ndarray
    evidence: Evidence
    views: np.ndarray
    """The samples in which it was looked at."""
    wobbles: bool = False


def is_ghost(shot: Shot, candidate: Candidate, rough: np.ndarray) -> bool:
    """Whether the candidate fits into the background far better than what was taken for background there."""
    box = candidate.box.grown(4, shot.sampled.shape)
    ground = rough[:, *box.slices]
    pasted = candidate.pasted(ground, box)
    pairs = across_outline(close(reframe(candidate.mask, candidate.box, box), 3), shot.sampled.photometry.passes + 2)
    novelty = _novelty(steps_across(pasted, pairs), steps_across(ground, pairs), shot.sampled.photometry.floor)
    return novelty < (_GHOST_BETWEEN if _is_between(shot, candidate) else _GHOST)


def _is_between(shot: Shot, candidate: Candidate) -> bool:
    return candidate.arrival[0] > 0 and candidate.departure[1] < len(shot)


def detect(shot: Shot, candidate: Candidate, competitors: list[Candidate], background: np.ndarray) -> Detection | None:
    """The candidate's mask and appearance, or None if it is light, fleeting or too small. Competitors keep pixels."""
    photometry, span = shot.sampled.photometry, candidate.span
    box = candidate.box.grown(candidate.margin, shot.sampled.shape)
    if (views := clear_views(shot, candidate, background, box)) is None:
        return None
    own, raw = candidate.seen_during(span, box), reframe(candidate.mask, candidate.box, box)
    seen = own.copy()
    for competitor in competitors:
        if competitor.box.touches(box):
            both = competitor.box.meet(box)
            seen[both.within(box)] += competitor.seen_during(span, both)
    usual = quantile(seen[raw], 0.5)
    own = raw & ((own > _OWN * usual) | (seen > _OWN_IF_HIDDEN * usual))
    appearance, picture, ground = _with_and_without(shot, candidate, competitors, background, box, own, views)
    tolerance = photometry.shared_tolerance(picture, ground)
    contrast = distance(picture, ground) / tolerance
    retextured = _camouflage(picture, ground, own, photometry) if contrast[own].mean() < _CAMOUFLAGED else None
    found = changed(picture, ground, tolerance, photometry, retextured=retextured)
    glows = not shot.sampled.settings.steady_light
    if glows or (
        len(appearance) == 1 and own.sum() < _SPOT_AREA * photometry.min_area and found[own].mean() < _SPOT_FOUND
    ):
        # Without colour, a small soft spot with nothing beside it to cast it is a thing out of focus, such as a cell.
        found = changed(picture, ground, tolerance, photometry, ignore="nothing")
    elif retextured is None:
        core = changed(picture, ground, tolerance, photometry, ignore="all light")
        found = _without_light(found, dilate(core, 1) & found, picture, ground, photometry)
    labels, areas = components(found)
    vouched = np.bincount(labels[own & found], contrast[own & found], len(areas))
    mask = found & (vouched > _PART * vouched.max())[labels]
    if mask.sum() < photometry.min_area:
        return None

    pairs = across_outline(close(mask, 3), photometry.passes + 1)
    steps, old_steps = steps_across(picture, pairs), steps_across(ground, pairs)
    pattern = quantile(steps_across(ground, across_outline(dilate(mask, 4), photometry.passes + 1)), 0.5)
    edge = quantile(tolerance[mask], 0.25)
    outside = np.maximum(picture - dilate(ground, _SHIFT), erode(ground, _SHIFT) - picture).max(0)
    evidence = Evidence(
        at_rest=float(np.mean(filled(close(own, 2))[mask])),
        steady=float(np.minimum(seen[own & mask] / max(shot.clear_samples(span), 1), 1).mean()),
        closed=np.count_nonzero(steps > edge) / max(len(steps), 1),
        novel=_novelty(steps, old_steps, photometry.floor),
        framed=np.count_nonzero(old_steps > max(edge, _FRAME_EDGE * pattern)) / max(len(steps), 1),
        contrast=float(contrast[mask].mean()),
        foreign=float(np.mean(outside[mask] > tolerance[mask])),
        states=quantile(shot.interval_counts[box.slices][own & mask], 0.5),
        between=_is_between(shot, candidate),
        thick=float(np.mean(erode(mask, 2)[mask])),
        size=float(mask.sum() / photometry.min_area),
    )
    if not glows and evidence.novel < _LIT_NOVELTY and texture_kept(picture, ground, dilate(mask, 1)) > _LIT_TEXTURE:
        return None
    rows, columns = np.nonzero(mask)
    tight = Box.around(rows + box.top, columns + box.left)
    crop = tight.within(box)
    return Detection(candidate, tight, mask[crop], appearance[:, *crop].copy(), evidence, views)


def _with_and_without(
    shot: Shot,
    candidate: Candidate,
    competitors: list[Candidate],
    background: np.ndarray,
    box: Box,
    own: np.ndarray,
    regular: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The box with the candidate in it, sharp and smoothed, and smoothed without it."""
    photometry, bare = shot.sampled.photometry, background[:, *box.slices]
    constant = [competitor for competitor in competitors if overlap(competitor.span, candidate.span) == candidate.span]
    extra = further_views(shot, candidate, regular)
    samples = np.r_[regular, extra]
    pictures = shot.crops(samples, box)
    typical = median(pictures[: len(regular)])
    for picture, k in zip(pictures, samples, strict=True):
        passing = [c for c in competitors if c not in constant and c.arrival[0] <= k < c.departure[1]]
        shows = own & (candidate.seen_during(range(k, k + 1), box) > 0)
        doubtful = True if k in extra else own | union(((c.mask, c.box) for c in passing), box)
        np.copyto(picture, np.nan, where=doubtful & ~shows)
    appearance = median(pictures)
    unseen = np.isnan(appearance[0])
    typical = np.where(np.isnan(typical), bare, typical)
    appearance = np.where(unseen, np.where(own, candidate.pasted(typical, box), typical), appearance)

    picture, ground = photometry.smooth(appearance), photometry.smooth(bare)
    closed, beneath = close(own, 4), candidate.pasted(ground, box, beneath=True) if constant else ground
    for competitor in constant:
        near = competitor.box.grown(5, shot.sampled.shape).meet(box)
        if min(near.shape) > 0:
            at, cover = near.within(box), reframe(competitor.mask, competitor.box, near)
            camouflaged = close(cover, 4) & ~cover & ~closed[at]
            ground[:, *at] = np.where(camouflaged, picture[:, *at], competitor.pasted(ground[:, *at], near))
            np.copyto(ground[:, *at], beneath[:, *at], where=cover & own[at])
    # Few samples see past a competitor, and a passer-by may spoil them. The signatures would have what is plain.
    contested = dilate(union(((c.mask, c.box) for c in competitors), box), 1) & ~own
    if contested.any():
        plain = distance(picture, ground) > _PLAINLY * photometry.shared_tolerance(picture, ground)
        np.copyto(ground, picture, where=contested & (unseen | plain | ~dilate(filled(closed), 2)))
    return appearance, picture, ground


def _camouflage(picture: np.ndarray, ground: np.ndarray, own: np.ndarray, photometry: Photometry) -> np.ndarray | None:
    """Where a faint thing has its own texture; None if it has little, or if a codec has made some up around it."""
    retextured = new_texture(picture, ground, photometry)
    around = retextured[~dilate(filled(close(own, 4)), 5)]
    return retextured if retextured[own].mean() > _RETEXTURED and around.sum() <= _MADE_UP * around.size else None


def _without_light(
    mask: np.ndarray, core: np.ndarray, picture: np.ndarray, ground: np.ndarray, photometry: Photometry
) -> np.ndarray:
    """Drop the parts that have the colour of light and a far weaker outline than the `core`: reflections and glows."""
    if core.sum() < max(photometry.min_area, _CORE * mask.sum()):
        return mask
    mask = mask & (core | dilate(erode(mask, 2), 3))
    labels, areas = components(mask & ~core)
    if areas.max() < photometry.min_area:
        return mask
    pairs = across_outline(mask, photometry.passes + 1)
    steps, others, part = steps_across(picture, pairs), steps_across(ground, pairs), labels.take(pairs[0])
    pairs = across_outline(core, photometry.passes + 1)
    novelty = _novelty(steps_across(picture, pairs), steps_across(ground, pairs), photometry.floor)
    least = np.clip(_REFLECTION * novelty, *_REFLECTION_RANGE)
    light = np.zeros(len(areas), bool)
    for i in np.flatnonzero(areas >= photometry.min_area):
        # A part with little outline of its own lies within the object.
        exposed = np.count_nonzero(part == i) > _EXPOSED * np.sqrt(areas[i])
        light[i] = exposed and _novelty(steps[part == i], others[part == i], photometry.floor) < least
    if not light.any():
        return mask
    rest = mask & ~light[labels]
    return rest & dilate(erode(rest, 2), 3)


def _novelty(steps: np.ndarray, others: np.ndarray, floor: float) -> float:
    return float(np.sum((steps - others) / (steps + others + floor / 2)) / max(len(steps), 1))
