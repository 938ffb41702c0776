"""HDF5 files, through h5py: which of their datasets are clips. `hdf5_dataset` says what each one's axes mean."""

import math
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats import hdf5_dataset, imaris
from napari_spacetime.io.formats.grid import PictureSeries
from napari_spacetime.io.formats.names import arrange
from napari_spacetime.io.formats.stack import Stack, choose_series

_LEAST_SIDE = 5
"""A dataset without two axes this long is a table, not pictures."""
_MOST_STILLS = 8
"""This many pictures that form no sequence, such as a mean and a maximum, do not keep their movie from opening."""
_TIME_POINT = re.compile(r"(^|/)(t|time ?point ?)_?\d+(/|$)", re.IGNORECASE)
_COARSER_LEVEL = re.compile(r"/t\d+/s\d+/[1-9]\d*/cells")
"""Of BigDataViewer's pyramids."""


class _Image(NamedTuple):
    name: str
    axes: str
    shape: tuple[int, ...]
    open: Callable[[], Stack]

    @property
    def is_movie(self) -> bool:
        return any(size > 1 for axis, size in zip(self.axes, self.shape, strict=True) if axis not in "yxs")


def open_stack(path: Path, series: int) -> Stack:
    """List the datasets that hold pictures. `series` counts the movies, the largest first; stills count only alone."""
    if path.suffix.lower() == ".mat" and not h5py.is_hdf5(path):
        raise SpacetimeError(f"{path.name} is not in MATLAB's format 7.3; save it with the option '-v7.3'.")
    file = h5py.File(path, "r")
    if imaris.is_imaris(file):
        return imaris.open_file(file, series)
    by_shape: dict[tuple[int, ...], list[Any]] = {}
    for dataset in _datasets(file):
        by_shape.setdefault(dataset.shape, []).append(dataset)
    if not by_shape:
        raise SpacetimeError(f"{path.name} holds no dataset of pictures.")
    images = [image for alike in by_shape.values() for image in _images(path, alike)]
    images = sorted([one for one in images if one.is_movie] or images, key=lambda one: -math.prod(one.shape))
    return choose_series([image[:3] for image in images], series, lambda number: images[number].open())


def _datasets(file: Any) -> list[Any]:
    found = []

    def visit(_: str, node: Any) -> None:
        numeric = isinstance(node, h5py.Dataset) and node.dtype.kind in "buif" and not node.external
        wide = numeric and sum(size >= _LEAST_SIDE for size in node.shape or ()) >= 2
        if wide and not _COARSER_LEVEL.fullmatch(node.name) and hdf5_dataset.may_hold_pictures(node):
            found.append(node)

    file.visititems(visit)
    return found


def _images(path: Path, alike: list[Any]) -> list[_Image]:
    """Of datasets of one shape, which stand alone or are each a time point."""
    first = hdf5_dataset.describe(alike[0])
    is_picture = set(first.axes) <= set("yxs")
    if len(alike) > 1 and (is_picture or (len(first.axes) == 3 and all(_TIME_POINT.search(d.name) for d in alike))):
        try:
            return _sequences(alike, first, is_picture)
        except SpacetimeError:
            frames = len(alike) if len(alike) > _MOST_STILLS else 1
            return [_Image("", "q" + first.axes, (frames, *first.shape), partial(_refuse, path, alike))]
    described = [(dataset, hdf5_dataset.describe(dataset)) for dataset in alike]
    return [_Image(d.name[1:], one.axes, one.shape, partial(hdf5_dataset.checked, d, one)) for d, one in described]


def _sequences(datasets: list[Any], first: Stack, is_picture: bool) -> list[_Image]:
    """Each dataset is a picture or a z-stack, and their names are read as those of files are."""
    named = {f"{dataset.name}.h5": dataset for dataset in datasets}
    found = arrange(list(named), "")
    planes = [()] if is_picture else [(z,) for z in range(first.shape[0])]
    pictures = {
        place._replace(z=place.z * len(planes) + z): (named[name], key)
        for place, name in found.names.items()
        for z, key in enumerate(planes)
    }
    axes = first.axes if is_picture else "xy" if first.axes.endswith("xy") else "yx"

    def read(picture: tuple[Any, tuple[int, ...]]) -> np.ndarray:
        hdf5_dataset.check_parts(picture[0])
        return hdf5_dataset.describe(picture[0]).read(picture[1])

    def open_series(number: int) -> Stack:
        return PictureSeries(pictures, number, found.channels).stack(read, first.geometry, picture_axes=axes)

    names = PictureSeries(pictures, 0, found.channels).series_names
    shape = (len(pictures) // len(names), *first.shape[-len(axes) :])
    return [_Image(name, "q" + axes, shape, partial(open_series, number)) for number, name in enumerate(names)]


def _refuse(path: Path, datasets: list[Any]) -> Stack:
    first, last = datasets[0].name, datasets[-1].name
    raise SpacetimeError(f"It is not clear which datasets in {path.name} are one clip: {first} to {last}.")
