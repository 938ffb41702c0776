"""Ground truth that other programs made: a TIFF stack, a folder with a picture per frame, or a COCO file."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tifffile
from PIL import Image

from napari_spacetime.core.arguments import public
from napari_spacetime.core.clip import Clip, Geometry
from napari_spacetime.core.lazy import LazyVolume, Volume, fetch
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.coco import read_coco
from napari_spacetime.io.exports.earlier import LISTING, read_tiff_note
from napari_spacetime.io.exports.frames import Pictures
from napari_spacetime.io.exports.png import davis_palette
from napari_spacetime.io.faults import as_path, reading
from napari_spacetime.io.formats.pictures import list_pictures
from napari_spacetime.io.formats.tiff_metadata import true_values
from napari_spacetime.io.source import open_source
from napari_spacetime.io.suffixes import TIFF_SUFFIXES, clip_name, format_of

if TYPE_CHECKING:
    from napari_spacetime.annotation import Annotation

_LOSSY = (".jpg", ".jpeg")
_MAX_COLOURS = 1024
_MAX_FRAMES = 10**7
_LINEAGES = ("man_track.txt", "res_track.txt")
"""The Cell Tracking Challenge's, of ground truth and of results."""
_VOID = 255
"""In DAVIS's palette, pixels that nobody annotated. Its semi-supervised scores count them as background."""
_EXPORT_DEPTH = 4
"""The most folders between a mask of an exported data set and its listing."""


@dataclass(frozen=True, eq=False)
class Truth:
    """Labels as they were read, lazily.

    Examples
    --------
    >>> truth = st.read_truth(io.export_tiff(np.ones((3, 8, 8), np.uint8), "cells.tif", names={1: "cell"}))
    >>> truth.labels.shape, truth.names
    ((3, 8, 8), {1: 'cell'})
    """

    labels: Volume
    """(t, y, x) whole numbers, 0 for the background."""
    checked: np.ndarray
    """For each frame, whether it is known to be annotated: it had a picture, or our own TIFF says so."""
    names: dict[int, str]
    """Of the labels that have one."""
    name: str
    """Of the file or folder."""
    geometry: Geometry | None = None
    """Where the labels lie in their source. Only our own exports say so."""
    covered: np.ndarray | None = None
    """For each frame, whether our own PNG export holds it. The others are unknown, not empty."""
    reviewed: bool = False
    """Whether `checked` holds a person's marks, and not merely the frames that had a picture."""
    parents: dict[int, int] = field(default_factory=dict)
    """The mother of each label that has one, from a folder in the Cell Tracking Challenge's format."""

    @property
    def annotated(self) -> np.ndarray | None:
        """The frames that count as truth: the checked ones or, given as None, those with a label.

        Examples
        --------
        >>> io.Truth(np.ones((2, 4, 4), int), np.array([True, False]), {}, "masks").annotated
        array([ True, False])
        """
        return self.checked if self.checked.any() else None

    def annotation(self, geometry: Geometry | None = None, progress: Progress = silent) -> "Annotation":
        """An editable copy.

        Parameters
        ----------
        geometry
            The calibration, and the place in the source.
        progress
            Called with a stage and the share done.

        Returns
        -------
        Annotation

        Examples
        --------
        >>> Truth(np.ones((2, 4, 4), int), np.ones(2, bool), {}, "masks").annotation().frames_with(1, drawn=True)
        [0, 1]
        """
        from napari_spacetime.annotation import Annotation

        place = geometry or self.geometry
        return Annotation.from_labels(
            self.labels, place, self.names, self.checked, progress, name=self.name, parents=self.parents
        )

    def proposals(self, stack: Any = None, progress: Progress = silent) -> "Annotation":
        """An editable copy whose masks Follow may repair. Masks in at most half of the frames count as drawn.

        Parameters
        ----------
        stack
            The clip, whose name and calibration the annotation takes.
        progress
            Called with a stage and the share done.

        Returns
        -------
        Annotation

        Examples
        --------
        >>> Truth(np.ones((2, 4, 4), int), np.ones(2, bool), {}, "masks").proposals().frames_with(1, drawn=True)
        []
        """
        from napari_spacetime.annotation import Annotation

        return Annotation.from_labels(
            self.labels,
            self.geometry,
            self.names,
            self.checked if self.reviewed else None,
            progress,
            name=self.name,
            stack=stack,
            drawn=not self.reviewed and 0 < self.checked.mean() <= 0.5,
            covered=self.checked,
            parents=self.parents,
        )


@public
def read_truth(
    path: str | os.PathLike[str],
    shape: tuple[int, int, int] | None = None,
    first_frame: int = 0,
    *,
    at_least: int = 1,
    clip: Clip | None = None,
) -> Truth:
    """Read labels from a TIFF, a .npy file, a folder of PNG or TIFF pictures, or a COCO file.

    A folder with a picture for every frame is taken in order. In a sparser one, the last number in each name is the
    frame of the source, counted from 0; the clip starts at the source's `first_frame`. Without a `shape`, a folder
    is sparse if its numbers have gaps, start above 1, or are fewer than the frames that the clip has `at_least`. The
    images of a COCO file are placed in the same way.

    Parameters
    ----------
    path
        The file or folder.
    shape
        The (t, y, x) of the clip, which the labels must have.
    first_frame
        The number in the name of the clip's first frame.
    at_least
        How many frames the clip has at least, if its shape is not known.
    clip
        Gives the shape. Masks that are named as its pictures are go to those frames, and its name picks it out of a
        COCO file of several clips.

    Returns
    -------
    Truth

    Examples
    --------
    >>> masks = io.export_png(np.ones((5, 4, 6), int), "masks", frames=[2])
    >>> read_truth(masks, (5, 4, 6)).checked.tolist()
    [False, False, True, False, False]
    """
    shape = clip.shape if clip else shape
    own = {file.stem: t for t, file in enumerate(Pictures(clip.geometry, clip.shape).files)} if clip else {}

    def placed(files: list[Path], numbers: list[int] | None, numbered: bool = False) -> tuple[list[int], int]:
        length = shape and shape[0]
        if all(file.stem in own for file in files):
            frames = [own[file.stem] for file in files]
        else:
            frames = _frame_numbers(files, numbers, length, first_frame, at_least, numbered or numbers is not None)
        return frames, length or max(max(frames) + 1, at_least)

    place = as_path(path)
    with reading(place):
        place.stat()
        if format_of(place) == "video":
            raise SpacetimeError(f"{place.name} is a video, whose compression changes labels; use TIFF or PNG.")
        pictures, coco = format_of(place) == "pictures", place.is_file() and place.suffix.lower() == ".json"
        about: dict[str, Any] = {}
        if pictures:
            labels, checked, about = _read_pictures(place, placed)
        elif coco:
            labels, checked, about["names"] = read_coco(place, clip.name if clip else None, placed)
        else:
            labels, checked, about = _read_stack(place)
        geometry = None
        if origin := about.get("origin"):
            start = first_frame if pictures else origin[0]  # a picture's name has already put it in its frame
            geometry = Geometry(origin=(start, origin[1], origin[2]), downscale=about.get("downscale", 1))
    if shape is not None and tuple(labels.shape) != tuple(shape):
        raise SpacetimeError(f"{place.name} has the shape {tuple(labels.shape)}, and the clip has {tuple(shape)}.")
    marks = np.isin(np.arange(labels.shape[0]), checked)
    names = {int(label): str(name) for label, name in about.get("names", {}).items()}
    covered, reviewed = marks if pictures and about else None, not (pictures or coco)
    return Truth(labels, marks, names, clip_name(place), geometry, covered, reviewed, _read_parents(place))


def _read_parents(folder: Path) -> dict[int, int]:
    file = next((folder / name for name in _LINEAGES if (folder / name).is_file()), None)
    if file is None:
        return {}
    with reading(file):
        rows = [line.split() for line in file.read_text(encoding="utf-8-sig").splitlines()]
    for number, row in enumerate(rows, 1):
        if row and not re.fullmatch(r"([0-9]{1,10} ){4}", " ".join(row) + " "):
            raise SpacetimeError(
                f"Line {number} of {file.name} is not four whole numbers: label, first frame, last frame and parent."
            )
    return {int(label): int(parent) for label, _, _, parent in filter(None, rows) if int(parent)}


def _read_stack(path: Path) -> tuple[Volume, list[int], dict[str, Any]]:
    source = open_source(path, labels=True)
    if source.rgb or len(source.channels) > 1 or source.planes > 1:
        raise SpacetimeError(f"{path.name} has colours, channels or planes; labels are one number per pixel and frame.")
    data = source.clip().data
    about = read_tiff_note(path) if path.suffix.lower() in TIFF_SUFFIXES else {}
    dtype = data.dtype if data.dtype.kind == "u" else np.dtype(np.uint32)
    labels = LazyVolume(partial(_read_whole_numbers, data, dtype, path.name), data.shape, dtype)
    return labels, about.get("checked", []), about


def _read_whole_numbers(data: Volume, dtype: np.dtype, name: str, start: int, stop: int) -> np.ndarray:
    return _whole_numbers(fetch(data, slice(start, stop)), dtype, name)


def _whole_numbers(values: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        labels = values.astype(dtype, copy=False)
    if labels is not values and not np.array_equal(labels, values):
        raise SpacetimeError(f"{name} holds values that are not labels, which are whole numbers from 0.")
    return labels


def _read_pictures(
    path: Path, placed: Callable[..., tuple[list[int], int]]
) -> tuple[Volume, list[int], dict[str, Any]]:
    files = list_pictures(path) if path.is_dir() else [path]
    if lossy := next((file for file in files if file.suffix.lower() in _LOSSY), None):
        raise SpacetimeError(f"{lossy.name} is a JPEG, whose compression changes labels; use PNG or TIFF.")
    listing = path / LISTING
    about = json.loads(listing.read_text(encoding="utf-8-sig")) if listing.is_file() else {}
    listed = [about.get("frames", {}).get(file.stem) for file in files]
    frames, length = placed(files, None if None in listed else listed, bool(about))
    first = _pixels(files[0])
    colours = _colour_labels(files) if first.ndim == 3 else None
    size = (length, *first.shape[:2])
    is_ours = any((folder / LISTING).is_file() for folder in files[0].parents[:_EXPORT_DEPTH])
    has_void = not is_ours and _has_davis_palette(files[0], colours)
    read = partial(_read_frames, dict(zip(frames, files, strict=True)), colours, size[1:], has_void)
    return LazyVolume(read, size, np.uint32), frames, about


def _frame_numbers(
    files: list[Path], given: list[int] | None, length: int | None, first_frame: int, at_least: int, numbered: bool
) -> list[int]:
    """`numbered` says that the `given` numbers, or else those in the names, are known to be the source's frames."""
    given = given or [int(found[-1]) for file in files if (found := re.findall(r"\d+", file.stem))]
    numbers = [number - first_frame for number in given]
    usable = len(set(numbers)) == len(files)
    gapless = not usable or (np.ptp(numbers) < len(files) and min(numbers) <= 1)
    complete = len(files) == length if length else gapless and len(files) >= at_least
    if complete and not numbered:
        return list(range(len(files)))
    if not usable:
        raise SpacetimeError(
            f"There are {len(files)} pictures for {length or at_least} frames, and their names do not say which frames."
        )
    length = length or _MAX_FRAMES
    for file, number in zip(files, numbers, strict=True):
        if not 0 <= number < length:
            raise SpacetimeError(
                f"{file.name} is not among frames {first_frame} to {first_frame + length - 1}; names count from 0."
            )
    return numbers


def _pixels(file: Path) -> np.ndarray:
    """(y, x) values or palette indices, or (y, x, 3) colours with black where transparent."""
    with reading(file):
        if file.suffix.lower() in TIFF_SUFFIXES:
            with tifffile.TiffFile(file) as opened:
                stored, values = opened.asarray(), true_values(opened)
            return stored if values is None else values[stored]
        with Image.open(file) as picture:
            if picture.mode not in ("RGB", "RGBA", "LA"):
                return np.asarray(picture)
            colours = np.asarray(picture.convert("RGBA"))
            return colours[..., :3] * (colours[..., 3:] > 0)


def _packed(colours: np.ndarray) -> np.ndarray:
    return colours[..., :3].astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)


def _colour_labels(files: list[Path]) -> dict[int, int]:
    """One label per colour, the same in every frame. Greys and DAVIS's colours keep the numbers that they stand for."""
    found = {0}
    for file in files:
        pixels = _pixels(file)
        found.update(np.unique(_packed(pixels)).tolist() if pixels.ndim == 3 else ())
        if len(found) > _MAX_COLOURS:
            raise SpacetimeError(f"{file.name} has over {_MAX_COLOURS} colours, so it is a picture, not labels.")
    for palette in (np.arange(256) * 0x010101, _packed(davis_palette())):
        known = {colour: label for label, colour in enumerate(palette.tolist())}
        if found <= known.keys():
            return {colour: known[colour] for colour in sorted(found)}
    return {colour: label for label, colour in enumerate(sorted(found))}


def _has_davis_palette(file: Path, colours: dict[int, int] | None) -> bool:
    """In a mask of any other palette, or of none, 255 is an object."""
    davis = davis_palette()
    if colours is not None:
        return colours.get(int(_packed(davis[_VOID]))) == _VOID
    if file.suffix.lower() in TIFF_SUFFIXES:
        return False
    with reading(file), Image.open(file) as picture:
        return picture.mode == "P" and (picture.getpalette() or [])[:6] == davis[:2].ravel().tolist()


def _read_frames(
    files: dict[int, Path], colours: dict[int, int] | None, size: tuple[int, ...], has_void: bool, start: int, stop: int
) -> np.ndarray:
    out = np.zeros((stop - start, *size), np.uint32)
    for t in filter(files.__contains__, range(start, stop)):
        pixels, name = _pixels(files[t]), files[t].name
        if not pixels.any():
            continue
        if pixels.shape[:2] != size or (pixels.ndim == 3) != (colours is not None):
            raise SpacetimeError(f"{name} differs from the folder's first picture in size, or in being in colour.")
        if colours is not None:
            pixels = np.array(list(colours.values()))[np.searchsorted(list(colours), _packed(pixels))]
        out[t - start] = _whole_numbers(pixels, out.dtype, name)
    if has_void:
        out[out == _VOID] = 0
    return out
