"""The axes, values and calibration of an HDF5 dataset, by the conventions of the program that wrote it."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import h5py
import numpy as np

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats.axes import array_stack
from napari_spacetime.io.formats.stack import FEW_CHANNELS, Stack, calibration, converted

_MOST_AXES = 5
_NWB_MOVIE = re.compile(r"(Image|ImageMask|Optical|Photon|Microscopy)Series$")
_BIG_DATA_VIEWER = re.compile(r"/t\d+/(s\d+)/\d+/cells")


def text(value: Any) -> str:
    """An attribute as text. Imaris stores one letter in each element of an array."""
    value = value.tobytes() if isinstance(value, np.ndarray) and value.dtype == "S1" else value
    return value.decode(errors="replace").rstrip("\0") if isinstance(value, bytes) else str(value)


def may_hold_pictures(dataset: Any) -> bool:
    """NWB says which datasets are movies, and MATLAB which are text."""
    if "nwb_version" in dataset.file.attrs:
        return dataset.ndim in (3, 4) and dataset.name.endswith("/data") and bool(_NWB_MOVIE.search(_nwb_type(dataset)))
    return dataset.ndim <= _MOST_AXES and text(dataset.attrs.get("MATLAB_class")) != "char"


def describe(dataset: Any) -> Stack:
    """Read the attributes only."""
    if "nwb_version" in dataset.file.attrs:
        return _of_nwb(dataset)
    notes = {**dataset.file.attrs, **dataset.parent.attrs, **dataset.attrs}
    height, width = [None, None, *np.ravel(notes.get("element_size_um", ()))][-2:]  # Fiji's and ilastik's
    rate = next((np.ravel(notes[name])[0] for name in ("fps", "frame_rate") if name in notes), None)
    interval = 1 / rate if isinstance(rate, np.number) and rate else None
    stack = replace(
        array_stack(dataset, _axis_names(dataset)),
        geometry=calibration((interval, "s"), (height, "µm"), (width, "µm")),
        channels=tuple(map(text, np.ravel(dataset.attrs.get("channel_names", ())))),
    )
    if (match := _BIG_DATA_VIEWER.fullmatch(dataset.name)) and dataset.dtype.name == "int16":
        setup = dataset.file.get(match[1])
        if setup is None or text(setup.attrs.get("dataType")) != "int16":  # only newer files hold signed values
            return converted(stack, lambda values: values.astype(np.uint16))
    return stack


def _axis_names(dataset: Any) -> list[str]:
    if "MATLAB_class" in dataset.attrs:
        return _matlab_axes(dataset.shape[::-1])[::-1]  # it stores its columns first, so HDF5 lists the axes in reverse
    if "axistags" in dataset.attrs:  # ilastik's
        return [axis["key"] for axis in json.loads(text(dataset.attrs["axistags"]))["axes"]]
    for key in ("axes", "dim_order"):
        if (stated := dataset.attrs.get(key)) is not None:
            return [text(name) for name in (text(stated) if isinstance(stated, str | bytes) else np.ravel(stated))]
    return [axis.label or (axis[0].name.rpartition("/")[2] if len(axis) else "") for axis in dataset.dims]


def _matlab_axes(shape: tuple[int, ...]) -> list[str]:
    """By custom, rows and columns come first and time last, with colour, channels or planes between."""
    if len(shape) > 2 and shape[2] == 3:
        return ["y", "x", "rgb", *["z", "t"][_MOST_AXES - len(shape) :]]
    between = ["z"] if len(shape) == 4 and shape[2] > FEW_CHANNELS else ["c", "z"][: max(len(shape) - 3, 0)]
    return ["y", "x", *between, "t"][: len(shape)]


def _nwb_type(dataset: Any) -> str:
    return text(dataset.parent.attrs.get("neurodata_type"))


def _of_nwb(data: Any) -> Stack:
    """The schema has (frame, x, y), then planes or, in a camera's movie, colour."""
    series = data.parent
    fourth = "rgb" if data.shape[-1] == 3 and "Photon" not in _nwb_type(data) else "z"
    rate = series["starting_time"].attrs.get("rate") if "starting_time" in series else None
    spacing = series.get("imaging_plane/grid_spacing")
    sides = [(None, None) if spacing is None else (spacing[i], text(spacing.attrs.get("unit"))) for i in (1, 0)]
    geometry = calibration((rate and 1 / float(rate), "s"), *sides)
    if (stamps := series.get("timestamps")) is not None and len(stamps) == len(data):
        geometry = geometry.with_times(stamps[:])
    stack = replace(array_stack(data, ["t", "x", "y", fourth][: data.ndim]), geometry=geometry)
    gain, offset = np.float32(data.attrs.get("conversion", 1)), np.float32(data.attrs.get("offset", 0))
    is_scaled = gain > 0 and (gain, offset) != (1, 0)
    return converted(stack, lambda values: values.astype(np.float32) * gain + offset) if is_scaled else stack


def checked(dataset: Any, stack: Stack) -> Stack:
    """The dataset's `stack`, with a note if parts were never written. HDF5 reads those as black, without a word."""
    check_parts(dataset)
    if not dataset.chunks:
        return stack
    planned = math.prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    if (written := dataset.id.get_num_chunks()) >= planned:
        return stack
    where = f"{dataset.name} in {Path(dataset.file.filename).name}"
    note = f"Only {written} of the {planned} chunks of {where} were written; the others read as {dataset.fillvalue}."
    return replace(stack, notes=(*stack.notes, note))


def check_parts(dataset: Any) -> None:
    """Refuse a virtual dataset of which a part is missing. HDF5 would read that as black too."""
    master = Path(dataset.file.filename)
    for name, inner in sorted({part[1:3] for part in dataset.virtual_sources()}) if dataset.is_virtual else ():
        if "%b" in name + inner:  # a pattern, which stands for as many parts as there are
            continue
        places = [master] if name == "." else [master.parent / name, master.parent / PureWindowsPath(name).name]
        if not any(_holds(place, inner) for place in places):
            raise SpacetimeError(f"{master.name} lacks a part of its frames, {inner} in {name}; put that beside it.")


def _holds(path: Path, dataset: str) -> bool:
    if not path.is_file():
        return False
    with h5py.File(path, "r") as file:
        return dataset in file
