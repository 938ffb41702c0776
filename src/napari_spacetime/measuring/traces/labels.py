"""What is measured: the tracks of labels, and the zones that they move through."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from napari_spacetime.core.clip import Clip
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.parts import Placed
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.settings.measuring import MeasureSettings
from napari_spacetime.tracking import track
from napari_spacetime.tracking.given import parents_in, result_behind, whole_numbers

MAX_ZONES = 400
"""A plate of 384 wells. Each zone is a mask of the frame, and three columns of the summary."""
_SAMPLES = 9
_SHEET = 0.1  # of the field. A mask with so large a piece is a sheet, colony or tissue, and not a crowd of things


def _is_one_region(labels: Volume) -> bool:
    """Whether (t, y, x) labels have one number, which does not stand for many small things, as a threshold's may."""
    times = np.unique(np.linspace(0, labels.shape[0] - 1, _SAMPLES).astype(int)).tolist()
    frames = [frame for t in times if (frame := whole_numbers(fetch(labels, t))).any()]
    if len({int(number) for frame in frames for number in number_pixels(frame)[0]}) != 1:
        return False
    sizes = [np.bincount(scipy.ndimage.label(frame, np.ones((3, 3)))[0].ravel())[1:] for frame in frames]
    unchanging = all(np.array_equal(frame, frames[0]) for frame in frames)
    return bool(unchanging or np.median(list(map(len, sizes))) < 2 or max(map(max, sizes)) > _SHEET * frames[0].size)


def field_labels(given: Any) -> frozenset[int]:
    """The living regions of a grouping that are no single things."""
    if getattr(result := result_behind(given), "kind", None) != "grouping":
        return frozenset()
    return frozenset(result.regions.query("alive and not thing")["label"].tolist())


def tracked(
    clip: Clip, labels: Volume, given: Any, chosen: MeasureSettings, progress: Progress
) -> tuple[Volume, dict[int, int], bool]:
    """`labels` that follow the things, each daughter's mother, and whether they were numbered anew.

    `given` is what the user passed. A result's own tracks, which may have been mended, stay as they are.
    """
    if len(labels.shape) == 2 or not chosen.link:
        result = result_behind(given)
        if len(labels.shape) == 2 or result is not None or chosen.analysis == "area" or _is_one_region(labels):
            return labels, parents_in(result), False
    tracks = track(clip, labels, link=chosen.link, progress=progress)
    return tracks.labels if tracks.relabelled else labels, parents_in(tracks), tracks.relabelled


def number_pixels(frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels in a frame, in order, and (y, x) int32 places among them: -1 for the label 0."""
    flat = frame.ravel()
    starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]  # runs are far fewer than pixels
    present, places = np.unique(flat[starts], return_inverse=True)
    places = (places - (present[0] == 0)).astype(np.int32)
    return present[present > 0], places.repeat(np.diff(starts, append=len(flat))).reshape(frame.shape)


def place_zones(whole: Clip, part: Clip, zones: Any) -> dict[str, np.ndarray]:
    """A (y, x) mask on the `part` of a clip for each zone. `zones` are masks of the `whole` clip by name, or labels."""
    if zones is None:
        return {}
    if not isinstance(zones, Mapping):
        zones = numbered_zones(zones if isinstance(zones, Placed) else _zone_picture(whole, zones))
    masks = {name: zone if isinstance(zone, Placed) else _zone_picture(whole, zone) for name, zone in zones.items()}
    return {str(name): np.asarray(mask.on(part)[1]) > 0 for name, mask in masks.items()}


def numbered_zones(labels: Placed) -> dict[int, Placed]:
    """A zone for each label of one picture."""
    picture = whole_numbers(fetch(labels.volume))
    if picture.ndim != 2:
        raise SpacetimeError(f"Zones are the labels of one frame, not of {len(picture)}.")
    if len(numbers := np.unique(picture[picture > 0])) > MAX_ZONES:
        raise SpacetimeError(f"There are {len(numbers):,} zones, and at most {MAX_ZONES} can be measured at once.")
    return {number: Placed(picture == number, labels.geometry) for number in numbers.tolist()}


def _zone_picture(clip: Clip, zone: Any) -> Placed:
    if (picture := np.asarray(zone)).shape != clip.shape[1:] or picture.dtype.kind not in "buif":
        raise SpacetimeError(f"Zones are masks or labels of one frame, {clip.shape[1:]}, not of {picture.shape}.")
    return Placed(picture, clip.geometry)
