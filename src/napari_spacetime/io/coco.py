"""Reading the masks of a COCO file."""

import json
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import compress
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import numpy as np
from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, ValidationError

from napari_spacetime.annotation.strokes import outline_mask
from napari_spacetime.core.clip import MAX_FRAME_PIXELS
from napari_spacetime.core.lazy import LazyVolume, Volume
from napari_spacetime.errors import SpacetimeError


def _as_number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,30}", value.strip()) else value


_Id = Annotated[int | str, BeforeValidator(_as_number)]
"""Programs write one id as 7 in one place and as "7" in another."""
_Coordinate = Annotated[float, Field(allow_inf_nan=False), Field(ge=-1e9, le=1e9)]


class _Image(BaseModel):
    id: _Id
    file_name: str
    height: int = Field(gt=0)
    width: int = Field(gt=0)
    frame_id: int | None = None
    video_id: _Id | None = None


class _Runs(BaseModel):
    counts: str | list[int]


class _Thing(BaseModel):
    image_id: _Id
    category_id: _Id = 1
    segmentation: _Runs | list[list[_Coordinate]] | None = None
    bbox: list[_Coordinate] | None = None
    track: _Id | None = Field(
        None, validation_alias=AliasChoices("track_id", "instance_id", AliasPath("attributes", "track_id"))
    )


class _Named(BaseModel):
    id: _Id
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

    `place` is given the images' names, and the source's frames if we wrote the file, and returns their frames and the
    length of the clip. The result is the lazy labels, the frames that have an image, and the class of each label.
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
    things = [thing for thing in _on_images(file, path.name) if thing.image_id in frame_of]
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


def _on_images(file: _File, file_name: str) -> list[_Thing]:
    """The annotations, each with the id of its image. Some programs give the image's name in its place."""
    if repeated := [key for key, count in Counter(image.id for image in file.images).items() if count > 1]:
        raise SpacetimeError(f"Several images in {file_name} have the id {repeated[0]}, so their masks would be mixed.")
    ids: dict[int | str, int | str | None] = {}
    for image in file.images:
        place = PureWindowsPath(image.file_name)
        for name in {image.file_name, place.name, place.stem}:
            ids[name] = None if name in ids else image.id
    ids |= {image.id: image.id for image in file.images}
    if lost := [thing.image_id for thing in file.annotations if ids.get(thing.image_id) is None]:
        note = f"{len(lost)} annotations in {file_name} are of images that it does not list, such as {lost[0]!r}"
        if len(lost) == len(file.annotations):
            raise SpacetimeError(f"All {note}.")
        warnings.warn(f"{note}, and are left out.", stacklevel=1)
    return [thing.model_copy(update={"image_id": ids.get(thing.image_id)}) for thing in file.annotations]


def _labels(things: list[_Thing]) -> list[int]:
    """Tracks keep their numbers if those can be labels. Other things are numbered by class and order in their image."""
    zeros = Counter((thing.image_id, thing.category_id) for thing in things if thing.track == 0)
    blanks = (None, "", 0) if max(zeros.values(), default=0) > 1 else (None, "")  # else 0 is the first track
    tracked = [one.track not in blanks and not (isinstance(one.track, int) and one.track < 0) for one in things]
    by_class = _count_within_classes(list(compress(things, tracked)))
    seen: Counter[Any] = Counter()
    keys: list[Any] = []
    for thing, has_track in zip(things, tracked, strict=True):
        if has_track:
            keys.append(("track", thing.category_id, thing.track) if by_class else thing.track)
        else:
            seen[thing.image_id, thing.category_id] += 1
            keys.append(("order", thing.category_id, seen[thing.image_id, thing.category_id]))
    if all(isinstance(key, int) and 0 < key < 2**32 for key in keys):
        return keys
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys), 1)}
    return [numbers[key] for key in keys]


def _count_within_classes(things: list[_Thing]) -> bool:
    """Whether each class numbers its own tracks. Otherwise, a track in two classes is one thing that changed class."""
    in_images = {(thing.image_id, thing.track, thing.category_id) for thing in things}
    if len({key[:2] for key in in_images}) < len(in_images):
        return True
    tracks = defaultdict(set)
    for thing in things:
        tracks[thing.category_id].add(thing.track)
    return len(tracks) > 1 and any(all(own == set(range(n, n + len(own))) for own in tracks.values()) for n in (0, 1))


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
