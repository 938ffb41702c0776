"""Reading the masks of a COCO file."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from pydantic import AliasChoices, AliasPath, BaseModel, Field, FiniteFloat, ValidationError

from napari_spacetime.annotation.strokes import outline_mask
from napari_spacetime.core.clip import MAX_FRAME_PIXELS
from napari_spacetime.core.lazy import LazyVolume, Volume
from napari_spacetime.errors import SpacetimeError


class _Image(BaseModel):
    id: int | str
    file_name: str
    height: int = Field(gt=0)
    width: int = Field(gt=0)
    frame_id: int | None = None
    video_id: int | str | None = None


class _Runs(BaseModel):
    counts: str | list[int]


class _Thing(BaseModel):
    image_id: int | str
    category_id: int | str = 1
    segmentation: _Runs | list[list[FiniteFloat]] | None = None
    bbox: list[FiniteFloat] | None = None
    track: int | str | None = Field(
        None, validation_alias=AliasChoices("track_id", "instance_id", AliasPath("attributes", "track_id"))
    )


class _Named(BaseModel):
    id: int | str
    name: str = ""


class _File(BaseModel):
    images: list[_Image] = Field(min_length=1)
    annotations: list[_Thing]
    categories: list[_Named] = []
    videos: list[_Named] = []
    info: Any = None


def read_coco(
    path: Path, clip_name: str | None, place: Callable[[list[Path], list[int] | None], tuple[list[int], int]]
) -> tuple[Volume, list[int], dict[int, str]]:
    """Read one clip's polygons, run-length masks or, failing those, boxes.

    Parameters
    ----------
    path
        The JSON file.
    clip_name
        Which clip to take, from a file that has several.
    place
        Given the images' names, and the source's frames if we wrote the file, returns their frames and the length of
        the clip.

    Returns
    -------
    labels, frames, names
        Lazy (t, y, x) labels, the frames that have an image, and the class of each label.
    """
    from natsort import natsorted

    try:
        file = _File.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        first = max(error.errors(), key=lambda one: len(one["loc"]))  # of a mask's forms, the one that nearly fits
        where = ".".join(str(part) for part in first["loc"] if str(part).replace("_", "").isalnum()) or "the top"
        raise SpacetimeError(f"{path.name} is not a COCO file: at {where}, {first['msg'].lower()}.") from error
    except (ValueError, RecursionError) as error:
        raise SpacetimeError(f"{path.name} is not valid JSON: {error}.") from error
    images = natsorted(_of_clip(file, clip_name, path.name), key=lambda image: image.file_name)
    (size, *others) = {(image.height, image.width) for image in images}
    if others or size[0] * size[1] > MAX_FRAME_PIXELS:
        raise SpacetimeError(f"The images in {path.name} differ in size or are too large, so they are not one clip.")
    numbers = [image.frame_id for image in images if image.frame_id is not None]
    ours = "napari-spacetime" in str(file.info) and len(numbers) == len(images)
    frames, length = place([Path(PureWindowsPath(one.file_name).name) for one in images], numbers if ours else None)
    frame_of = {image.id: t for image, t in zip(images, frames, strict=True)}
    things = [thing for thing in file.annotations if thing.image_id in frame_of]
    classes, names, by_frame = {one.id: one.name for one in file.categories}, {}, defaultdict(list)
    for thing, label in zip(things, _labels(things), strict=True):
        by_frame[frame_of[thing.image_id]].append((label, thing))
        if (name := classes.get(thing.category_id)) and not (ours and name == f"label {label}"):
            names[label] = name
    return LazyVolume(partial(_draw, dict(by_frame), size, path.name), (length, *size), np.uint32), frames, names


def _of_clip(file: _File, wanted: str | None, file_name: str) -> list[_Image]:
    videos, clips = {video.id: video.name for video in file.videos}, defaultdict(list)
    for image in file.images:
        folder = PureWindowsPath(image.file_name).parent.name  # which takes either kind of slash
        clips[folder if image.video_id is None else videos.get(image.video_id) or str(image.video_id)].append(image)
    if len(clips) == 1:
        return file.images
    for name, images in clips.items():
        if wanted and wanted.replace(" ", "_") in (name.replace(" ", "_"), Path(name).stem):
            return images
    raise SpacetimeError(f"{file_name} has the clips {', '.join(list(clips)[:8])}, and none is named as this one is.")


def _labels(things: list[_Thing]) -> list[int]:
    """Tracks keep their numbers if those can be labels. Other things are numbered by class and order in their image."""
    seen: Counter[Any] = Counter()
    keys: list[Any] = []
    for thing in things:
        seen[thing.image_id, thing.category_id] += thing.track is None
        keys.append(
            (thing.category_id, seen[thing.image_id, thing.category_id]) if thing.track is None else thing.track
        )
    if all(isinstance(key, int) and 0 < key < 2**32 for key in keys):
        return keys
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys), 1)}
    return [numbers[key] for key in keys]


def _draw(
    things: dict[int, list[tuple[int, _Thing]]], size: tuple[int, int], name: str, start: int, stop: int
) -> np.ndarray:
    out = np.zeros((stop - start, *size), np.uint32)
    for t, frame in enumerate(out, start):
        masks = [(label, np.flatnonzero(_mask(thing, size, name))) for label, thing in things.get(t, ())]
        for label, pixels in sorted(masks, key=lambda pair: -len(pair[1])):  # where they overlap, the smaller shows
            frame.flat[pixels] = label
    return out


def _mask(thing: _Thing, size: tuple[int, int], name: str) -> np.ndarray:
    if isinstance(thing.segmentation, _Runs):
        counts = thing.segmentation.counts
        counts = _expanded(counts) if isinstance(counts, str) else counts
        if min(counts, default=0) < 0 or sum(counts) != size[0] * size[1]:
            raise SpacetimeError(f"A mask of image {thing.image_id} in {name} does not have the image's size.")
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size, order="F")
    polygons, mask = thing.segmentation or [], np.zeros(size, bool)
    if not polygons and thing.bbox and len(thing.bbox) == 4:
        x, y, width, height = thing.bbox
        polygons = [[x, y, x + width, y, x + width, y + height, x, y + height]]
    for polygon in polygons:
        if len(polygon) % 2:
            raise SpacetimeError(f"A polygon of image {thing.image_id} in {name} has an x without its y.")
        if len(polygon) >= 6:  # COCO's whole numbers are the corners of pixels, and ours their centres
            mask |= outline_mask(np.reshape(polygon, (-1, 2))[:, ::-1] - 0.5, size)
    return mask


def _expanded(text: str) -> list[int]:
    """Run lengths from COCO's text: signed groups of five bits, from the fourth on less the one two before."""
    counts: list[int] = []
    value = shift = 0
    for code in (ord(letter) - 48 for letter in text):
        value, shift = value | (code & 31) << shift, min(shift + 5, 40)
        if not code & 32:
            counts.append(value - ((code & 16) << shift - 4) + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
