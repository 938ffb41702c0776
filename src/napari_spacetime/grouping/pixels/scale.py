"""The working scale: the part of the frame, the bins of pixels and the colours that Grouping works on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.blocks import active_client, frame_ranges, map_blocks, run_blocks
from napari_spacetime.core.box import Box
from napari_spacetime.core.clip import Clip, brightness, read_frames, to_grey
from napari_spacetime.core.lazy import Volume, fetch, window
from napari_spacetime.core.planes import quantile
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.pyramid import pool
from napari_spacetime.grouping.pixels.answers import Answers
from napari_spacetime.grouping.pixels.arena import SPARSE
from napari_spacetime.grouping.pixels.footage import prepare
from napari_spacetime.grouping.pixels.network import AREA
from napari_spacetime.grouping.things.detection import detect
from napari_spacetime.settings.grouping import GroupingSettings
from napari_spacetime.signals.energy.filters import MIN_FRAMES
from napari_spacetime.signals.levels import sample_starts

_FEW_PIXELS = 25_000
"""Frames of this size take little time, so none is binned to fewer unless its things are too large for the network."""
_SOFT_RADIUS, _CRISP_RADIUS, _GOOD_RADIUS = 1.8, 4.5, 7.0
"""In bins: the radius that things need in a soft picture and in a crisp one, and that with which they lose nothing."""
_USUAL_PIXELS = 100_000
"""Frames of over so many bins take long enough to be binned until their things are under the good radius."""
_PANNING, _PASSING_RADIUS = 0.7, 3.0
"""Under a camera that moves so many pixels a frame all has to be seen anew, and this radius in bins has to do."""
_CROWD = 50
"""That does not hold where two frames have so many things between them, which may touch."""
_FEW_VOXELS = 25_000_000
"""Sparse things need only be seen, so a long clip of them is binned further, but to no fewer than so many voxels."""
_SPARSE_RADIUS, _STILL_SEEN = 0.5, 0.9
"""Their radius in bins must then stay above this times the binning, and this share of them must still be found."""
_PART = 0.25
"""What has under this share of the usual area, such as a tail, is not counted there."""
_LARGE_RADIUS, _GREATEST_RADIUS = 20.0, 28.0
"""In bins: the radius from which the network may underrate a thing, and that to which a larger one is brought."""
_SURE, _SURE_IN_FIELD = 0.7, 0.8
"""The chance that a thing needs in order to count."""
_STEP_BACK = 4
"""Where no things show, or only large ones, the network looks again at bins this many times as wide."""
_SEEN_AS_FIELD = 0.7
"""The share of such a thing's area from which the fields that were seen from near account for it."""
_LARGEST_THING = 0.5
"""Of the frame."""
_RUNS = ((2, 0.3), (16, 0.6))
"""The network looks at a run of near frames and at one of far ones: their strides, and their places in the clip."""
_STAGE = "Measuring the scale"
_SMALLER = 0.2
"""The share of things, by their outlines' length, that count as the smaller ones."""
_CRISP = 3.6
"""How much more a crisp picture may bend over two steps than over one: noise has 1, an edge 2, and a blur 16."""
_TILE = 32
_MOST_BINNING = 16
_COLOURFUL = 0.3
"""The share of the contrast by which some colours must differ from the usual one of their brightness."""
_TONES = 128


@dataclass(frozen=True)
class Scale:
    """How a clip is read."""

    box: Box
    """The frame without a plain border."""
    binning: int
    colour: bool
    """Whether colour tells more than brightness does. In a grey clip that is shown in a colour table, it does not."""

    def view(self, clip: Clip) -> Clip:
        """The clip at this scale, still unread."""
        clip = clip if self.colour else replace(clip, data=brightness(clip.data))
        crop = self.box.top, self.box.bottom, self.box.left, self.box.right
        return replace(clip, channel_data={}).select(crop=crop, downscale=self.binning)


def _inside_border(samples: np.ndarray) -> Box:
    """The frame within any border of one value. A blank background is none: a picture begins all along a border."""
    whole = Box(0, 0, *samples.shape[1:])
    plain = [np.ptp(samples, axis=(0, axis)) == 0 for axis in (2, 1)]
    if any(lines.all() for lines in plain):
        return whole
    (top, left), (bottom, right) = [p.argmin() for p in plain], [len(p) - p[::-1].argmin() for p in plain]
    inner = samples[:, top:bottom, left:right]
    first_lines = inner[:, 0], inner[:, :, 0], inner[:, -1], inner[:, :, -1]
    values = samples[0, 0, left], samples[0, top, 0], samples[0, -1, left], samples[0, top, -1]
    begins = [np.mean(line != value) > 0.9 for line, value in zip(first_lines, values, strict=True)]
    return Box(*np.where(begins, (top, left, bottom, right), whole).tolist())


def _colourful(frames: np.ndarray, grey: np.ndarray) -> bool:
    if frames.ndim == 3:
        return False
    step = max(int(math.sqrt(grey[0].size / _FEW_PIXELS)), 1)
    frames, grey = frames[:, ::step, ::step].astype(np.float32), grey[:, ::step, ::step]
    tones = ((grey - grey.min()) * ((_TONES - 1) / (np.ptp(grey) + 1e-30))).astype(int).ravel()
    counts = np.bincount(tones).clip(1)
    for channel in (0, 2):
        hue = (frames[..., channel] - grey).ravel()
        hue -= (hue @ (centred := grey.ravel() - grey.mean())) / (centred @ centred + 1e-30) * centred
        odd = (hue - (np.bincount(tones, hue) / counts)[tones]).reshape(grey.shape)
        if quantile(np.abs(pool(odd, min(2, *odd.shape[1:]))), 0.9995) > _COLOURFUL * grey.std():
            return True
    return False


def _bending(grey: np.ndarray, step: int) -> np.ndarray:
    """The mean squared second difference over `step` pixels, in each tile of the (n, y, x) pictures."""
    ways = []
    for lines in (grey[:, ::4], grey[:, :, ::4].swapaxes(1, 2)):  # every fourth row, and then column
        wide = np.pad(lines, ((0, 0), (0, 0), (step, step)), "reflect")
        squares = np.square(wide[..., 2 * step :] + wide[..., : -2 * step] - 2 * lines)
        ways.append(squares.reshape(len(grey), -1, _TILE // 4, lines.shape[2] // _TILE, _TILE).mean((2, 4)))
    return ways[0] + ways[1].swapaxes(1, 2)


def _crisp_bins(grey: np.ndarray, most: int, whole_levels: bool, share: float) -> int:
    """The narrowest bins in which this `share` of a soft or enlarged picture is crisp; or `most` and one."""
    grey, rounding = grey[:, : grey.shape[1] // _TILE * _TILE, : grey.shape[2] // _TILE * _TILE], float(whole_levels)
    for binning in range(1, most + 1):
        near, far = (_bending(grey, step) - rounding for step in (binning, 2 * binning))
        strong = far >= quantile(far, 0.75)
        if quantile(far[strong] / near[strong].clip(1e-30), share) < _CRISP:
            return binning
    return most + 1


class _Glimpse(NamedTuple):
    """What the network finds in a frame or two."""

    radii: np.ndarray
    """Of the things, in pixels."""
    areas: np.ndarray
    fields: float
    """The pixels of all fields, in a fixed view."""
    pan: float
    """The camera's speed, in pixels a frame."""

    @property
    def radius(self) -> float:
        """That of the smaller things, or 0 if there are none."""
        weights = np.sqrt(self.areas)
        return float(np.quantile(self.radii, _SMALLER, weights=weights, method="inverted_cdf")) if len(weights) else 0

    def passes(self, binning: int) -> bool:
        """Whether the camera moves past a few things that are large enough for this `binning`."""
        return self.pan > _PANNING and len(self.radii) < _CROWD and self.radius > _PASSING_RADIUS * binning


def _read_run(source: Volume, stride: int, place: float) -> tuple[np.ndarray, int]:
    """One of the `_RUNS`, and its stride, which may be shorter in a short clip."""
    stride = min(stride, (source.shape[0] - 1) // (MIN_FRAMES - 1))
    first = int((source.shape[0] - 1 - stride * (MIN_FRAMES - 1)) * place)
    return np.array([fetch(source, first + n * stride) for n in range(MIN_FRAMES)]), stride


def _probe(frames: np.ndarray, stride: int, binning: int) -> _Glimpse:
    """Of the middle one of a run's `frames`, in bins."""
    clip = Clip(fetch(Clip(frames).select(downscale=binning).data))
    footage = prepare(clip, GroupingSettings.parse(), silent)[0]
    answers = Answers(footage)
    answers.move_to(footage.plan.shape[0] // 2)
    things = detect(answers.outputs, clip.shape[1:], 0)
    odds, areas = things.odds, things.areas
    # The radius of a thing that is outlined whole is bounded by its area, and the network overrates it in a crowd.
    radii = np.where(odds.radius < _LARGE_RADIUS, np.minimum(odds.radius, np.sqrt(areas / np.pi)), odds.radius)
    sure = odds.thing > np.where(odds.field > 0.5, _SURE_IN_FIELD, _SURE)
    fields = np.count_nonzero(answers.outputs[AREA] > 0) if footage.variation else 0
    pan = np.hypot(*footage.pan.mean(0)) / stride
    return _Glimpse(radii[sure], areas[sure], float(fields), float(pan))


def _glimpse(runs: list[tuple[np.ndarray, int]], progress: Progress, binning: int) -> _Glimpse:
    """Of the two `runs` at this `binning`, but in the clip's own pixels."""
    memory = 400 * math.prod(runs[0][0].shape[1:3]) // binning**2
    near, far = map_blocks(_probe, [(*run, binning) for run in runs], progress, _STAGE, memory, local=True)
    radii, areas = binning * np.r_[near.radii, far.radii], binning**2 * np.r_[near.areas, far.areas]
    return _Glimpse(radii, areas, binning**2 * (near.fields + far.fields), binning * max(near.pan, far.pan))


Look = Callable[[int], _Glimpse]
"""Gives the glimpse at a binning."""


def _for_outlines(radius: float, pixels: int, soft: int, quickest: int) -> int:
    """The widest bins in which things of this radius keep their outlines, in a picture that is crisp from `soft`."""
    bins = np.arange(1, quickest + 1)
    wanted = _GOOD_RADIUS * np.minimum(math.sqrt(_USUAL_PIXELS / pixels) * (bins - 1), 1)
    least = np.where(bins > soft, _CRISP_RADIUS, _SOFT_RADIUS)
    return int(np.count_nonzero(radius / bins >= np.maximum(wanted, least)))


def _for_sparse_things(look: Look, soft: int, fine: int, coarsest: float) -> int:
    """The widest bins from `fine` on in which the things still show."""
    seen = look(soft)
    things = np.count_nonzero(seen.areas > _PART * quantile(seen.areas.repeat(seen.areas), 0.5))
    for binning in range(int(min(coarsest, math.sqrt(seen.radius / _SPARSE_RADIUS))), fine, -1):
        if len(look(binning).areas) >= max(int(_STILL_SEEN * things), 1):
            return binning
    return fine


def _binning(clip: Clip, scale: Scale, grey: np.ndarray, progress: Progress) -> int:
    """The coarsest bins that keep the detail of a few `grey` frames, or else the clip's things."""
    pixels, most = math.prod(scale.box.shape), min(_MOST_BINNING, min(scale.box.shape) // (2 * _TILE))
    if most < 3 and pixels < _USUAL_PIXELS:
        return 1
    quickest = max(min(int(math.sqrt(pixels / _FEW_PIXELS)), most), 1)
    crisp = partial(_crisp_bins, grey, quickest, clip.data.dtype.kind in "ui")
    spare = crisp(0.25) - 1 if quickest > 1 else 0
    runs = list(map_blocks(_read_run, [(scale.view(clip).data, *run) for run in _RUNS], progress, _STAGE, local=True))
    soft, look = min(spare + 1, quickest), cache(partial(_glimpse, runs, progress))
    finest = 1
    if 2 * soft <= quickest and look(2 * soft).passes(2 * soft):
        soft = finest = 2 * soft
    if not look(soft).radius and soft > 1:  # a crisp spot may be a tiny thing
        soft = min(max(crisp(0) - 1, 1), soft)
    radius = look(soft).radius
    if not 0 < radius < _LARGE_RADIUS * soft and (far := min(_STEP_BACK * soft, most)) > soft:
        # From far, a field such as a turning disc looks like a thing. Wide bins would only blur its motion.
        explained = 0 if radius else look(soft).fields / _SEEN_AS_FIELD
        may_be_thing = explained < _LARGEST_THING * len(_RUNS) * pixels and explained <= look(far).areas.sum()
        if may_be_thing and look(far).radius > _GREATEST_RADIUS * soft:
            radius = max(radius, look(far).radius)
    if not radius:
        return max(spare, 1)
    binning = max(_for_outlines(radius, pixels, soft, quickest), min(most, round(radius / _GREATEST_RADIUS)), finest)
    if look(soft).areas.sum() > len(_RUNS) * SPARSE * pixels:
        return binning
    return _for_sparse_things(look, soft, binning, min(quickest, math.sqrt(pixels * clip.shape[0] / _FEW_VOXELS)))


def choose_scale(clip: Clip, binning: int | None, progress: Progress) -> Scale:
    """Measure a few frames. The `binning` is chosen unless it is given."""
    frames = np.array([read_frames(clip.data, t) for t in sample_starts(clip.shape[0])])
    grey = to_grey(frames, float(frames[0, 0, 0].mean()))
    box = _inside_border(grey)
    frames, grey = (pictures[:, *box.slices] for pictures in (frames, grey))
    scale = Scale(box, 1, _colourful(frames, grey))
    return replace(scale, binning=binning or _binning(clip, scale, grey, progress))


def _copy(source: Volume, start: int, out: Volume) -> None:
    out[start : start + source.shape[0]] = fetch(source)


def read_once(clip: Clip, progress: Progress) -> Clip:
    """The clip with its frames where all passes can reach them quickly, so that a file is decoded only once."""
    if isinstance(clip.data, np.ndarray) and active_client() is None:
        return clip
    out = scratch.allocate(clip.data.shape, clip.data.dtype)
    blocks = [(window(clip.data, start, stop), start, out) for start, stop in frame_ranges(clip.shape[0], 8)]
    run_blocks(_copy, blocks, progress, "Reading")
    return replace(clip, data=out)
