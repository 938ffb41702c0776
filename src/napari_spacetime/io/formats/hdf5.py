"""HDF5 files, through h5py. The format has no one way to name axes, so those of SIMA, Fiji and ilastik are read."""

import json
import math
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats.grid import PictureSeries
from napari_spacetime.io.formats.names import arrange
from napari_spacetime.io.formats.stack import POSITION, Stack, calibration, choose_series, guess_axes

_LEAST_SIDE = 5
"""A dataset without two axes this long is a table, not pictures."""
_AXES = {"t": "t time frame frames", "c": "c channel channels", "z": "z plane planes depth", "y": "y row rows height"}
_AXES |= {"x": "x column columns width"}
_LETTERS = {name: letter for letter, names in _AXES.items() for name in names.split()}
_TIME_POINT = re.compile(r"(^|/)(t|time ?point ?)_?\d+(/|$)", re.IGNORECASE)


def open_stack(path: Path, series: int) -> Stack:
    """List the datasets that hold pictures.

    Parameters
    ----------
    path : Path
    series : int
        It counts the datasets of three axes or more, the largest first.

    Returns
    -------
    Stack
    """
    file, datasets = h5py.File(path, "r"), []

    def visit(_: str, node: Any) -> None:
        numeric = isinstance(node, h5py.Dataset) and node.dtype.kind in "buif" and not node.external
        if numeric and sum(size >= _LEAST_SIDE for size in node.shape or ()) >= 2:
            datasets.append(node)

    file.visititems(visit)
    if not datasets:
        raise SpacetimeError(f"{path.name} holds no dataset of pictures.")
    datasets.sort(key=lambda one: -math.prod(one.shape))
    alike = [one for one in datasets if one.shape == datasets[0].shape]
    is_picture = guess_axes(alike[0].shape[-3:]).startswith("y") and alike[0].ndim <= 3
    if is_picture or (alike[0].ndim == 3 and len(alike) > 1 and all(_TIME_POINT.search(one.name) for one in alike)):
        return _one_for_each_time_point(path, alike, series, is_picture)
    stacks = [one for one in datasets if 3 <= one.ndim <= 5]
    listed = [(one.name.lstrip("/"), _axes(one), one.shape) for one in stacks]
    return choose_series(listed, series, lambda number: _stack(stacks[number]))


def _one_for_each_time_point(path: Path, datasets: list[Any], series: int, is_picture: bool) -> Stack:
    """Each dataset is a picture or a z-stack, and their names are read as those of files are."""
    named = {one.name + ".h5": one for one in datasets}
    try:
        found = arrange(list(named), path.name)
    except SpacetimeError:
        first, last = datasets[0].name, datasets[-1].name
        raise SpacetimeError(
            f"It is not clear which datasets in {path.name} are one clip: {first} to {last}."
        ) from None
    planes: list[Any] = [...] if is_picture else list(range(datasets[0].shape[0]))
    pictures = {
        place._replace(z=place.z * len(planes) + z): (named[name], key)
        for place, name in found.names.items()
        for z, key in enumerate(planes)
    }
    return PictureSeries(pictures, series, found.channels).stack(lambda one: one[0][one[1]], _geometry(datasets[0]))


def _stack(dataset: Any) -> Stack:
    channels = tuple(map(_text, np.ravel(dataset.attrs.get("channel_names", ()))))
    return Stack(lambda key: dataset[key], dataset.shape, dataset.dtype, _axes(dataset), _geometry(dataset), channels)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _axes(dataset: Any) -> str:
    names = [axis.label for axis in dataset.dims]
    if "axistags" in dataset.attrs:
        names = [axis["key"] for axis in json.loads(_text(dataset.attrs["axistags"]))["axes"]]
    elif isinstance(stated := dataset.attrs.get("axes"), str | bytes):
        names = list(_text(stated))
    axes = "".join(_LETTERS.get(name.lower(), POSITION if name else "q") for name in names)
    return axes if len(axes) == dataset.ndim and {"y", "x"} <= set(axes) else guess_axes(dataset.shape)


def _geometry(dataset: Any) -> Geometry:
    """`element_size_um` ends with y and x."""
    notes = {**dataset.file.attrs, **dataset.parent.attrs, **dataset.attrs}
    height, width = [None, None, *np.ravel(notes.get("element_size_um", ()))][-2:]
    rate = next((np.ravel(notes[name])[0] for name in ("fps", "frame_rate") if name in notes), None)
    interval = 1 / rate if isinstance(rate, np.number) and rate else None
    return calibration((interval, "s"), (height, "µm"), (width, "µm"))
