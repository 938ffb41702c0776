"""A candidate's whole mask and appearance, from the samples."""

from dataclasses import dataclass

import numpy as np

from napari_spacetime.core.box import Box
from napari_spacetime.core.planes import dilate, erode, quantile
from napari_spacetime.discovery.clusters.candidate import Candidate, overlap
from napari_spacetime.discovery.images.masks import across_outline, close, components, filled, reframe, select
from napari_spacetime.discovery.images.planes import Photometry, distance, median, spread_over
from napari_spacetime.discovery.outlines.change import changed, new_texture, texture_kept
from napari_spacetime.discovery.shots.shot import Shot


@dataclass(frozen=True)
class Evidence:
    """How much a candidate looks like an object."""

    at_rest: float
    """The share of the mask whose signatures vouch for it; low for the still parts of something that moves."""
    steady: float
    """The share of its stay for which its pixels show it, where nothing else at rest hides them."""
    closed: float
    """The share of the outline that is an edge."""
    novel: float
    """From -1 to 1, how much more of an edge the outline is with it than without."""
    framed: float
    """The share of the outline that stands out as an edge even without it."""
    contrast: float
    """Its typical difference from what lies behind it, in tolerances."""
    states: float
    """How many stable intervals its pixels have in the whole shot: 3 for a thing that comes and goes on its own."""
    between: bool
    """Whether the shot shows its place both before and after its stay."""
    thick: float
    """The share of the mask that is over two pixels from the outline."""
    size: float
    """Its area, in units of the least."""


@dataclass(frozen=True, eq=False)
class Detection:
    """One stay of an object. The crops cover `box`."""

    candidate: Candidate
    box: Box
    mask: np.ndarray
    appearance: np.ndarray
    evidence: Evidence
    wobbles: bool = False


def is_ghost(shot: Shot, candidate: Candidate, rough: np.ndarray) -> bool:
    """Whether the candidate fits into the background far better than what was taken for background there."""
    box = candidate.box.grown(4, shot.sampled.shape)
    ground = rough[:, *box.slices]
    pasted = candidate.pasted(ground, box)
    pairs = across_outline(close(reframe(candidate.mask, candidate.box, box), 3), shot.sampled.photometry.passes + 2)
    # A plain thing on a pattern fits in well too, so what is seen both before and after is not given up lightly.
    novelty = _novelty(_steps(pasted, pairs), _steps(ground, pairs), shot.sampled.photometry.floor)
    return novelty < (-0.45 if _is_between(shot, candidate) else -0.25)


def _is_between(shot: Shot, candidate: Candidate) -> bool:
    return candidate.arrival[0] > 0 and candidate.departure[1] < len(shot)


def detect(shot: Shot, candidate: Candidate, competitors: list[Candidate], background: np.ndarray) -> Detection | None:
    """The candidate's mask and appearance, or None if it is only light or too small. Competitors keep their pixels."""
    photometry, span = shot.sampled.photometry, candidate.span
    box = candidate.box.grown(candidate.margin, shot.sampled.shape)
    own, raw = candidate.seen_during(span, box), reframe(candidate.mask, candidate.box, box)
    seen = own + sum(competitor.seen_during(span, box) for competitor in competitors)
    # A pixel that shows it only briefly is its own if other things at rest hide it for the remainder.
    usual = quantile(seen[raw], 0.5)
    own = raw & ((own > 0.3 * usual) | (seen > 0.75 * usual))
    appearance, picture, ground = _with_and_without(shot, candidate, competitors, background, box, own)
    tolerance = photometry.shared_tolerance(picture, ground)
    contrast = distance(picture, ground) / tolerance
    retextured = _camouflage(picture, ground, own, photometry) if contrast[own].mean() < 4.5 else None
    found = changed(picture, ground, tolerance, photometry, retextured=retextured)
    if len(appearance) == 1 and own.sum() < 25 * photometry.min_area and found[own].mean() < 0.8:
        # Without colour, a small soft spot with nothing beside it to cast it is a thing out of focus, such as a cell.
        found = changed(picture, ground, tolerance, photometry, ignore="nothing")
    elif retextured is None:
        core = changed(picture, ground, tolerance, photometry, ignore="all light")
        found = _without_light(found, dilate(core, 1) & found, picture, ground, photometry)
    labels, areas = components(found)
    vouched = np.bincount(labels[own & found], contrast[own & found], len(areas))
    mask = select(labels, found, vouched > 0.1 * vouched.max())
    if mask.sum() < photometry.min_area:
        return None

    pairs = across_outline(close(mask, 3), photometry.passes + 1)
    steps, old_steps = _steps(picture, pairs), _steps(ground, pairs)
    pattern = quantile(_steps(ground, across_outline(dilate(mask, 4), photometry.passes + 1)), 0.5)
    edge = quantile(tolerance[mask], 0.25)
    evidence = Evidence(
        at_rest=float(np.mean(filled(close(own, 2))[mask])),
        steady=float(np.minimum(seen[own & mask] / max(shot.clear_samples(span), 1), 1).mean()),
        closed=np.count_nonzero(steps > edge) / max(len(steps), 1),
        novel=_novelty(steps, old_steps, photometry.floor),
        framed=np.count_nonzero(old_steps > max(edge, 3 * pattern)) / max(len(steps), 1),
        contrast=float(contrast[mask].mean()),
        states=quantile(shot.interval_counts[box.slices][own & mask], 0.5),
        between=_is_between(shot, candidate),
        thick=float(np.mean(erode(mask, 2)[mask])),
        size=float(mask.sum() / photometry.min_area),
    )
    if evidence.novel < 0.25 and texture_kept(picture, ground, dilate(mask, 1)) > 0.8:
        return None
    rows, columns = np.nonzero(mask)
    tight = Box.around(rows + box.top, columns + box.left)
    return Detection(candidate, tight, mask[tight.within(box)], appearance[:, *tight.within(box)].copy(), evidence)


def _with_and_without(
    shot: Shot, candidate: Candidate, competitors: list[Candidate], background: np.ndarray, box: Box, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The box with the candidate in it, sharp and smoothed, and smoothed without it."""
    photometry, bare = shot.sampled.photometry, background[:, *box.slices]
    covers = {competitor: reframe(competitor.mask, competitor.box, box) for competitor in competitors}
    constant = [competitor for competitor in competitors if overlap(competitor.span, candidate.span) == candidate.span]
    regular, extra = _telling_samples(shot, candidate)
    samples = np.r_[regular, extra]
    pictures = shot.crops(samples, box)
    typical = median(pictures[: len(regular)].copy())
    for picture, k in zip(pictures, samples, strict=True):
        passing = [covers[r] for r in competitors if r not in constant and r.arrival[0] <= k < r.departure[1]]
        shows = own & (candidate.seen_during(range(k, k + 1), box) > 0)
        np.copyto(picture, np.nan, where=~shows if k in extra else np.any([own, *passing], 0) & ~shows)
    appearance = median(pictures)
    unseen = np.isnan(appearance[0])
    typical = np.where(np.isnan(typical), bare, typical)
    appearance = np.where(unseen, np.where(own, candidate.pasted(typical, box), typical), appearance)

    picture, ground = photometry.smooth(appearance), photometry.smooth(bare)
    for competitor in constant:
        camouflaged = close(covers[competitor], 4) & ~covers[competitor] & ~close(own, 4)
        ground = np.where(camouflaged, picture, competitor.pasted(ground, box))
        np.copyto(ground, candidate.pasted(ground, box, beneath=True), where=covers[competitor] & own)
    # Few samples see past a rival, and a passer-by may spoil them. What is plainly there, the signatures would have.
    contested = dilate(np.any([np.zeros_like(own), *covers.values()], 0), 1) & ~own
    if contested.any():
        plain = distance(picture, ground) > 2 * photometry.shared_tolerance(picture, ground)
        np.copyto(ground, picture, where=contested & (unseen | plain | ~dilate(filled(close(own, 4)), 2)))
    return appearance, picture, ground


def _camouflage(picture: np.ndarray, ground: np.ndarray, own: np.ndarray, photometry: Photometry) -> np.ndarray | None:
    """Where a faint thing has its own texture; None if it has little, or if a codec has made some up around it."""
    retextured = new_texture(picture, ground, photometry)
    around = retextured[~dilate(filled(close(own, 4)), 5)]
    return retextured if retextured[own].mean() > 0.6 and around.sum() <= 0.08 * around.size else None


def _without_light(
    mask: np.ndarray, core: np.ndarray, picture: np.ndarray, ground: np.ndarray, photometry: Photometry
) -> np.ndarray:
    """Drop the parts that have the colour of light and a far weaker outline than the `core`: reflections and glows."""
    if core.sum() < max(photometry.min_area, 0.08 * mask.sum()):
        return mask
    mask = mask & (core | dilate(erode(mask, 2), 3))
    labels, areas = components(mask & ~core)
    if areas.max() < photometry.min_area:
        return mask
    pairs = across_outline(mask, photometry.passes + 1)
    steps, others, part = _steps(picture, pairs), _steps(ground, pairs), labels.take(pairs[0])
    pairs = across_outline(core, photometry.passes + 1)
    least = np.clip(0.6 * _novelty(_steps(picture, pairs), _steps(ground, pairs), photometry.floor), 0.15, 0.35)
    light = np.zeros(len(areas), bool)
    for i in np.flatnonzero(areas >= photometry.min_area):
        # A part with little outline of its own lies within the object.
        exposed = np.count_nonzero(part == i) > 1.5 * np.sqrt(areas[i])
        light[i] = exposed and _novelty(steps[part == i], others[part == i], photometry.floor) < least
    if not light.any():
        return mask
    rest = mask & ~light[labels]
    return rest & dilate(erode(rest, 2), 3)


def _steps(picture: np.ndarray, pairs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    flat = picture.reshape(len(picture), -1)
    return distance(flat[:, pairs[0]], flat[:, pairs[1]])


def _novelty(steps: np.ndarray, others: np.ndarray, floor: float) -> float:
    return float(np.sum((steps - others) / (steps + others + floor / 2)) / max(len(steps), 1))


def _telling_samples(shot: Shot, candidate: Candidate) -> tuple[np.ndarray, np.ndarray]:
    """Samples spread over the stay, and more for the parts that they miss."""
    intervals, shown = candidate.intervals, np.flatnonzero(shot.recognised)
    regular = chosen = spread_over(shown[(shown >= candidate.span.start) & (shown < candidate.span.stop)])
    for _ in range(3):
        hits = np.searchsorted(chosen, intervals.last, "right") - np.searchsorted(chosen, intervals.first)
        missed = hits < np.minimum(intervals.seen, 3)
        if missed.mean() < 0.03:
            break
        middle = np.bincount((intervals.first + intervals.last)[missed] // 2).argmax()
        chosen = np.union1d(
            chosen, shown[np.argsort(np.abs(shown - middle), kind="stable")[: shot.sampled.sampling.min_stable]]
        )
    return regular, np.setdiff1d(chosen, regular)
