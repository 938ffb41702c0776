"""Fitting a model to lessons, in rounds that dwell on what is still wrong."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import cycle

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from napari_spacetime.core.progress import Progress, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.model.applying import ALIVE, CLASSES, CLEAR, odds_of, profile
from napari_spacetime.grouping.model.blas import one_blas_thread
from napari_spacetime.grouping.model.crops import Frame, examples
from napari_spacetime.grouping.model.features import NETWORKS_OWN, WIDEST, Seen, digest_of, see
from napari_spacetime.grouping.model.head import Head, Learner, Rows
from napari_spacetime.grouping.model.lessons import LARGE, UNSAID, Key, Lesson, Targets, targets_of, working_pixel
from napari_spacetime.grouping.model.model import MAX_CLASSES, Class, Model
from napari_spacetime.grouping.model.reading import Reading, TaughtScale, micrometres, read_clip, usual_noise
from napari_spacetime.grouping.pixels import network
from napari_spacetime.grouping.pixels.network import FLASHES, SINGLE, at_full_size
from napari_spacetime.grouping.pixels.scale import choose_scale
from napari_spacetime.grouping.pixels.views import Viewer
from napari_spacetime.grouping.plan import SQUARE
from napari_spacetime.grouping.things.parting import part
from napari_spacetime.settings.grouping import GroupingSettings
from napari_spacetime.signals.energy.filters import MIN_FRAMES

MAX_FRAMES = 48
"""Of more frames than this, a choice is taught: each needs a few crops."""

_ROUNDS = ((12, 120), (18, 330), (20, 750))
"""The crops that each round adds, and its steps."""
_USUAL_PIXELS, _EFFORT = 20_000, (0.25, 2.5)
"""Those are for so many labelled pixels. With fewer or more, they are multiplied by a factor within these limits."""
_JITTER, _LABEL_JITTER = 0.6, 1.6
"""The `Learner`'s noise. Label by example has nothing but the strokes, and needs more."""
_DRIFT = 0.48
"""Its correlated noise, which carries areas over to other recordings. Things get none: it loses the thin ones."""
_LEAST_THING, _LEAST_AREA = 0.35, 0.05
"""What is under this share of the smaller taught things, or of the areas and colonies, which grow, is dropped."""
_SMOOTHING, _MOST_SMOOTHING = 0.25, 12
"""The standard deviation by which answers are blurred, in radii of what was taught, and the most passes."""
_PARTS_WELL, _CRUMB = 0.8, 5
"""The `_parting_skill` from which the network is trusted, and the pixels of a part that is too small to count."""
_LEEWAY = 0.15
"""The skill that a blend may lose on the taught frames, which flatter a head."""
_CONTACT = 0.5
"""The clearance under which a thing touches another."""
_KEPT_PARTING = (0.5, _PARTS_WELL, 1), (0, 0.6, 0.8)
"""For some skills, a model's `kept_parting`. One frame has few contacts, and the network has seen thousands."""
_SPREAD_FLOOR = 0.05
"""Keeps a feature that is even in the taught frames from making every other clip unlike them."""
_ALL_OUTLINED = 0.85
"""The share of the places that vary most which must have a label, if things are to flash."""
_LEAST_STROKED = 10.0
"""Pixels. Strokes say nothing of sizes, so the least thing is as it is untaught."""


def _parting_skill(wholes: Sequence[tuple[Seen, Targets]], model: Model | None = None) -> float:
    """The F1 with which a `model`, or else the network, parts the taught things that touch. 1 if there are none."""
    hits = total = 0
    for seen, targets in wholes:
        touching = np.isin(targets.things, targets.things[targets.clearance < _CONTACT])
        pixels = np.flatnonzero(touching & (targets.things > 0))
        if len(pixels):
            shape, true = targets.things.shape, targets.things.take(pixels).astype(np.int64)
            odds = odds_of(model, seen) if model else seen.untaught
            found = part(pixels, expit(at_full_size(odds[CLEAR], shape).take(pixels)), shape)
            (a, b), shared = np.unique([found, true], axis=1, return_counts=True)
            hits += int(np.sum(3 * shared > np.bincount(found)[a] + np.bincount(true)[b]))  # an IoU over a half
            total += int(np.sum(np.bincount(found) > _CRUMB)) + len(np.unique(true))
    return min(2 * hits / total, 1) if total else 1.0


def _keeping_parting(model: Model, wholes: Sequence[tuple[Seen, Targets]]) -> Model:
    """The `model` with as much of the network's clearance as its skill earns, unless that undoes the lessons."""
    blend = replace(model, kept_parting=float(np.interp(_parting_skill(wholes), *_KEPT_PARTING)))
    return blend if _parting_skill(wholes, blend) > _parting_skill(wholes, model) - _LEEWAY else model


def _taught_scale(lesson: Lesson, progress: Progress) -> TaughtScale:
    """Large things are binned further than they are untaught only if the network cannot part them as they are."""
    clip, chosen = lesson.clip, choose_scale(lesson.clip, None, span(progress, 0, 0.5))
    pixel, interval = working_pixel(lesson, chosen.binning), 1 / clip.fps if clip.fps else None
    untaught = TaughtScale(chosen.binning * clip.geometry.downscale, chosen.colour, micrometres(clip))
    if pixel > chosen.binning:
        reading = read_clip(clip, GroupingSettings.parse(), untaught, span(progress, 0.5, 1))
        if _parting_skill([frame.whole() for frame in _frames(lesson, reading, {}, False)]) >= _PARTS_WELL:
            pixel = chosen.binning
    return replace(untaught, pixel=pixel * clip.geometry.downscale, frame_interval=interval)


def _frames(lesson: Lesson, reading: Reading, keys: dict[Key, int], by_label: bool) -> list[Frame]:
    """The frames of a lesson that show anything. New classes join `keys`."""
    footage, frames = reading.footage, []
    quicker = replace(footage, stride=min(2 * footage.stride, (footage.plan.shape[0] - 1) // (MIN_FRAMES - 1)))
    for shown in lesson.frames:
        view, other = (Viewer(one).view(int(reading.shown[shown.t])) for one in (footage, quicker))
        targets = targets_of(lesson, shown, reading.scale, see(footage, view).outputs, keys, by_label)
        if (targets.classes != UNSAID).any():
            frames.append(Frame(footage, view, other, reading.zoom, targets))
    return frames


def _fit_head(frames: Sequence[Frame], keys: Sequence[Key], guess: bool, progress: Progress) -> Head:
    """Only things are turned about: an area may be known by the way that it flows, or by what lies above it."""
    random, turns = np.random.default_rng(0), all(key.thing for key in keys)
    said = sum(np.count_nonzero(frame.targets.classes != UNSAID) * frame.zoom**2 for frame in frames)
    rounds = (np.array(_ROUNDS) * np.clip((said / _USUAL_PIXELS) ** (1 / 3), *_EFFORT)).astype(int)
    # Strokes show no borders, and would be learned by where they lie, which the widest features tell.
    outlines = any(frame.targets.things.any() or not np.isnan(frame.targets.alive).any() for frame in frames)
    jitter, unused = (_JITTER, [] if outlines else WIDEST) if guess else (_LABEL_JITTER, NETWORKS_OWN + WIDEST)
    drift = _DRIFT if guess and not turns else 0
    parts: list[Rows] = []
    learner, order = None, cycle(random.permutation(len(frames)).tolist())
    for done, (crops, steps) in enumerate(rounds.tolist()):
        if done == 1 and guess and any(np.isnan(frame.targets.alive).any() for frame in frames):
            parts = []  # some of the network's answers that stood in there are now known to be wrong
        head = learner.head if learner else None
        for n in range(crops):
            progress("Learning", (done + n / crops / 2) / len(_ROUNDS))
            seen, targets = frames[next(order)].varied(random, turns)
            parts.append(examples(seen, targets, len(keys), head, guess, random))
        rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
        learner = learner or Learner(rows, int(rounds[:, 1].sum()), jitter, drift, unused)
        learner.learn(rows, steps)
    assert learner
    return learner.head


def _sizes(wholes: Sequence[tuple[Seen, Targets]]) -> tuple[float, int]:
    """A model's `least_area` and `smoothing`, from the things and the patches of areas that were outlined."""
    areas, radii = [], []
    for _, targets in wholes:
        complete = not np.isnan(targets.alive).any()
        patches = ndi.label((targets.classes > 0) & (targets.things == 0) & complete)[0]
        colony = len(np.unique(targets.things)) == 2 and np.mean(targets.things > 0) >= LARGE
        for numbers, share in ((targets.things, _LEAST_AREA if colony else _LEAST_THING), (patches, _LEAST_AREA)):
            for k, box in enumerate(ndi.find_objects(numbers), 1):
                if box:
                    areas.append(share * np.count_nonzero(mask := numbers[box] == k))
                    radii.append(ndi.distance_transform_edt(np.pad(mask, 1)).max())
    if not areas:
        return _LEAST_STROKED, 1
    deviation = _SMOOTHING * np.quantile(radii, 0.3) / 2  # a pass adds a half to the variance, at half size
    return float(np.quantile(areas, 0.1)), min(int(2 * deviation**2), _MOST_SMOOTHING)


def _are_things(model: Model, seen: Seen) -> np.ndarray:
    """For each class, whether the model finds it only in patches that are too small for areas."""
    odds = odds_of(model, seen)
    classes = np.where(odds[ALIVE.start] > 0, odds[CLASSES].argmax(0), -1)
    sizes = [np.bincount(ndi.label(classes == k)[0].ravel())[1:] for k in range(len(model.classes))]
    return np.array([patches.max(initial=0) < LARGE * classes.size for patches in sizes])


def _flash(frame: Frame, seen: Seen, targets: Targets) -> bool:
    """Whether the network takes most taught things for ones that flash, and the user outlined those that are dark too.

    Such things keep one outline in every frame, which is wrong for things that come and go.
    """
    found = (targets.classes[::2, ::2] != 0) & (seen.outputs[SINGLE.start] > 0)
    squares = frame.targets.classes[SQUARE // 2 :: SQUARE, SQUARE // 2 :: SQUARE]
    varying = squares[frame.view.salience[: len(squares), : squares.shape[1]] > 0.5]
    outlined = np.count_nonzero(varying) > _ALL_OUTLINED * len(varying)
    return bool(outlined and found.any() and np.mean(seen.outputs[FLASHES][found] > 0) > 0.5)


@one_blas_thread()
def fit(lessons: Sequence[Lesson], progress: Progress, by_label: bool = False) -> tuple[Model, Reading]:
    """A model at the scale of the first lesson, and the reading of the last one's clip.

    With `by_label`, each label is a class, and only the strokes count: every pixel is to get one of their labels.
    No label need then be the background, so motion is taken as it is on the screen.
    """
    scale, keys = replace(_taught_scale(lessons[0], span(progress, 0, 0.05)), on_screen=by_label), dict[Key, int]()
    frames: list[Frame] = []
    for n, lesson in enumerate(lessons):
        share = span(span(progress, 0.05, 0.4), n / len(lessons), (n + 1) / len(lessons))
        unpaced = scale if n else replace(scale, frame_interval=None)
        reading = read_clip(lesson.clip, GroupingSettings.parse(), unpaced, share)
        scale = scale if n else replace(scale, stride=reading.footage.stride, noise=usual_noise(reading.footage))
        frames += _frames(lesson, reading, keys, by_label)
    if not frames:
        raise SpacetimeError("The labels cover nothing that Grouping looks at; draw larger ones, inside the picture.")
    if len(keys) > MAX_CLASSES:
        raise SpacetimeError(f"A model tells at most {MAX_CLASSES} classes apart, and these labels have {len(keys)}.")
    keys = keys or {Key("", None): 1}  # only the background was shown
    head = _fit_head(frames, list(keys), not by_label, span(progress, 0.4, 0.95))
    wholes = [frame.whole() for frame in frames]
    model = Model(
        tuple(Class(key.name, bool(key.thing), label) for key, label in keys.items()),
        scale,
        version("napari-spacetime"),
        digest_of(network.PATH),
        head,
        np.array([profile(seen, targets.classes[::2, ::2] > 0) for seen, targets in wholes]),
        np.mean([seen.levels[0].std((1, 2)) for seen, _ in wholes], 0) + np.float32(_SPREAD_FLOOR),
        *_sizes(wholes),
        flashes=all(_flash(frame, *whole) for frame, whole in zip(frames, wholes, strict=True)),
        background=not by_label or any((frame.targets.classes == 0).any() for frame in frames),
    )
    small = np.all([_are_things(model, seen) for seen, _ in wholes], 0).tolist()
    sorts = [small[k] if key.thing is None else key.thing for k, key in enumerate(keys)]
    classes = tuple(one._replace(thing=thing) for one, thing in zip(model.classes, sorts, strict=True))
    return _keeping_parting(replace(model, classes=classes), wholes), reading
