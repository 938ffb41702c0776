"""Grouping a whole clip: bring it to the working scale, sort its pixels, track the things, and merge the fields."""

import math
import os
from dataclasses import replace
from typing import Any

import numpy as np

import napari_spacetime
from napari_spacetime.core import scratch
from napari_spacetime.core.arguments import public, wrong_type
from napari_spacetime.core.blocks import thread_count
from napari_spacetime.core.clip import Clip, as_clip
from napari_spacetime.core.jit import rehearsed_by
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.grouping.assembly import Assembly
from napari_spacetime.grouping.fields.run import find_fields
from napari_spacetime.grouping.ground import ground_pieces, ground_sums, middle_energies
from napari_spacetime.grouping.labels import relabelled, tally
from napari_spacetime.grouping.model.applying import Taught
from napari_spacetime.grouping.model.features import find_network
from napari_spacetime.grouping.model.model import Model
from napari_spacetime.grouping.model.reading import Reading, read_clip
from napari_spacetime.grouping.model.record import Teaching
from napari_spacetime.grouping.paper import run as paper
from napari_spacetime.grouping.pixels.answers import Answers
from napari_spacetime.grouping.pixels.arena import find_arena
from napari_spacetime.grouping.pixels.carrying import CarriedAnswers
from napari_spacetime.grouping.pixels.scale import Scale
from napari_spacetime.grouping.result import Grouping, labels_by_size
from napari_spacetime.grouping.sorting import sort_pixels
from napari_spacetime.grouping.table.regions import merged_presence, unbinned
from napari_spacetime.grouping.things.tracks import find_things, thing_sums
from napari_spacetime.settings.grouping import GroupingSettings
from napari_spacetime.signals.energy.filters import MIN_FRAMES

_SECONDS_PER_VOXEL, _TAUGHT_SECONDS_PER_VOXEL = 1.2e-7, 3e-7
_SCRATCH_BYTES_PER_VOXEL = 3
_FOLLOWED = 0.5
"""A moving camera that has things in view in over this share of the frames is there for them, not for the fields."""


@public
def group(
    stack: Any,
    *,
    model: Model | str | os.PathLike[str] | None = None,
    fps: float | str | None = None,
    pixel_size: float | str | tuple[float, float] | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Grouping:
    """Find what is alive in a clip, and label it by how it behaves.

    Each single thing, such as a cell or an animal, is a region that keeps its label. So is each area that flows, beats,
    flickers or scintillates as a whole. The ground, where nothing happens, is `static` or `unstructured`.

    Parameters
    ----------
    stack : Clip or array_like
        (t, y, x) or (t, y, x, 3), of five frames or more.
    model : Model or path, optional
        From `teach`. It says what counts as alive, and its classes become a column of the table.
    fps : float or str, optional
        Frames a second, or a text such as "10 min". It gives the table its units. Without a model it changes no label.
    pixel_size : float, str or (float, float), optional
        In micrometres, or a text such as "650 nm". The same holds for it.
    progress : callable, optional
        Called with a stage and the share that is done. It may raise `Cancelled`.
    **settings
        Those of `GroupingSettings`, such as `granularity`, or the `count` of animals.

    Returns
    -------
    Grouping
        `labels`, a row of `regions` for each, and the `lineage` of the things.

    Notes
    -----
    `preset="paper"` is the method of Derpanis and Wildes (2009), section 2.2.

    Examples
    --------
    >>> from napari_spacetime import scenes
    >>> regions = group(scenes.make("heartbeat", size=0.4).clip).regions
    >>> regions[regions.alive].kind.tolist()
    ['beating']
    """
    chosen = GroupingSettings.parse(**settings).resolved()
    source = as_clip(stack, fps=fps, pixel_size=pixel_size, min_frames=MIN_FRAMES)
    if chosen.preset == "paper":
        if model is not None:
            raise SpacetimeError("The 'paper' method takes no model; leave out one or the other.")
        return paper.run(source, chosen, progress)
    with rehearsed_by("napari_spacetime.scenes.rehearsal"):
        reading, taught = _read(source, chosen, model, span(progress, 0, 0.2))
    footage = reading.footage
    network = Answers if footage.variation else CarriedAnswers
    asking = taught or find_arena(footage, span(progress, 0.2, 0.23)) or network
    found = sort_pixels(footage, asking, span(progress, 0.23, 0.7))
    things = find_things(footage, found, span(progress, 0.7, 0.73))
    if footage.variation is None and len(np.unique(things.linked.pieces.frame)) > _FOLLOWED * footage.plan.shape[0]:
        footage = replace(footage, plan=replace(footage.plan, backdrop=True))
    fields = find_fields(footage, found.sorts, np.array(found.has_field), span(progress, 0.73, 0.97))
    ground, energies = ground_pieces(footage, found.alive), middle_energies(footage)
    sums = ground_sums(ground, found.alive, energies), fields.sums, thing_sums(footage, found, things, energies)
    assembly = Assembly(ground, fields, things, reading.shown)
    return _result(assembly, np.concatenate(sums), source, reading.scale, chosen, taught, progress)


def as_model(model: Model | str | os.PathLike[str]) -> Model:
    """The `model` of `group`, read if it is a path, and checked."""
    if isinstance(model, str | os.PathLike):
        model = napari_spacetime.load_examples(model)
    if not isinstance(model, Model):
        raise SpacetimeError(wrong_type("model", "a Model or the path of one", model))
    if not model.head.layers:
        raise SpacetimeError("These examples were saved before there was Teach, and serve only Label by example.")
    find_network(model.network)
    return model


def _read(
    source: Clip, settings: GroupingSettings, model: Model | str | os.PathLike[str] | None, progress: Progress
) -> tuple[Reading, Taught | None]:
    """A model knows the size of its things better than the default `min_size` does."""
    if model is None:
        return read_clip(source, settings, None, progress), None
    model = as_model(model)
    if settings.min_size == GroupingSettings.parse().resolved().min_size:
        binning, zoom = model.scale.bins(source, settings.binning)
        settings = settings.model_copy(update={"min_size": model.least_area * (binning / zoom) ** 2})
    reading = read_clip(source, settings, model.scale, progress)
    return reading, Taught.on(model, reading)


def _result(
    assembly: Assembly, sums: np.ndarray, source: Clip, scale: Scale, settings: GroupingSettings, taught: Taught | None,
    progress: Progress,
) -> Grouping:  # fmt: skip
    """The grouping in the source's own pixels. A border around the picture is a part of its commonest ground."""
    (frames, *size), box = source.shape, scale.box
    tallies = tally(assembly.pieces, scale.binning, box.shape, span(progress, 0.97, 1))
    tallies[:, 3:] += tallies[:, 2, None] * (box.top, box.left)
    outside = round(assembly.ground.mean())
    if border := math.prod(size) - math.prod(box.shape):
        places = math.prod(size) * (np.array(size) - 1) / 2 - math.prod(box.shape) * (np.add(box[:2], box[2:]) - 1) / 2
        tallies = np.r_[tallies, [(outside, t, border, *places) for t in range(frames)]]
    leaves, tree, properties = assembly.describe(sums, tallies)
    presence = merged_presence(tallies[:, :3].astype(np.int32), leaves)
    pieces = relabelled(assembly.pieces, leaves + 1, scale.binning, tuple(size), box, outside)
    voxels = np.bincount(presence[:, 0], presence[:, 2])
    lookup = labels_by_size(tree.cut(len(voxels), settings.granularity), voxels)
    properties, mothers = unbinned(properties, scale.binning), assembly.mothers(leaves)
    teaching = Teaching.gather(taught, assembly.pieces, assembly.shown, leaves) if taught else None
    return Grouping(
        pieces, lookup, settings, source.geometry, tree, properties, presence, scale.binning, mothers, teaching
    )


def estimate(clip: Clip, model: object = None, **settings: Any) -> tuple[float, int]:
    """Rough seconds, and bytes of temporary disk space."""
    chosen = GroupingSettings.parse(**settings)
    if chosen.preset == "paper":
        return paper.estimate(clip, chosen)
    voxels = math.prod(clip.shape) // (chosen.binning or 1) ** 2
    disk = 0 if scratch.fits_in_memory(clip.shape, np.int32) else voxels * _SCRATCH_BYTES_PER_VOXEL
    return voxels * (_SECONDS_PER_VOXEL + _TAUGHT_SECONDS_PER_VOXEL * (model is not None)) / thread_count(), disk
