"""The axes of a plain array, as in a .npy file, HDF5 or zarr: by their names, or else by its shape."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats.stack import FEW_CHANNELS, POSITION, Stack

_NAMES = {"t": "t time frame frames", "c": "c channel channels", "z": "z plane planes depth", "y": "y row rows height"}
_NAMES |= {"x": "x column columns width", "s": "rgb"}
_LETTERS = {name: letter for letter, names in _NAMES.items() for name in names.split()}
_LEAST_SIDE = 32
"""Two axes of which one is shorter are not suspected of being the picture."""
_USUAL_ASPECT = 2
"""A picture's sides seldom differ by a larger factor."""
_SAMPLES = 12
"""Along each axis, to tell which one is time."""
_CLEARLY = 2
"""Time is taken to be last if the mean along that axis keeps this many times the variance of that along the first."""


def array_stack(array: Any, names: Sequence[str | None] = ()) -> Stack:
    """Describe a lazy array, with the `names` that its file gives its axes."""
    axes = "".join(_LETTERS.get(name.lower(), POSITION) if name else "q" for name in names)
    if set(axes) & set("tcz") and not set(axes) & set("yx"):  # the picture's were left unnamed
        axes = axes[::-1].replace("q", "x", 1).replace("q", "y", 1)[::-1]
    named = len(axes) == len(array.shape) and {"y", "x"} <= set(axes)
    axes = axes if named else guess_axes(array.shape)
    return Stack(lambda key: np.asarray(array[key]), array.shape, array.dtype, axes, is_bare=not named)


def guess_axes(shape: tuple[int, ...]) -> str:
    """Time first, then channels and planes. A last axis of 3 or 4 is colour, and one of 2 holds channels.

    Examples
    --------
    >>> guess_axes((100, 64, 64, 3)), guess_axes((100, 2, 64, 64))
    ('tyxs', 'tcyx')
    """
    picture = "yxs" if (len(shape) > 2 and shape[-1] in (3, 4)) or (len(shape) > 3 and shape[-1] <= 2) else "yx"
    if not 0 <= len(shape) - len(picture) <= 3:
        raise SpacetimeError(f"An array of shape {shape} is not a series of frames.")
    outer = "tzq" if picture == "yxs" and shape[-1] == 2 else "tcz"
    return outer[: len(shape) - len(picture)] + picture


def place_time(stack: Stack, name: str, time_axis: str | None, ask_pixels: bool) -> Stack:
    """Put the time of a bare array first or last, as `time_axis` says. Otherwise, note any doubt that its shape leaves.

    With `ask_pixels`, such a doubt is settled by the values.
    """
    if not 3 <= len(stack.shape) <= 5 or time_axis == "first":
        return stack
    turned = replace(stack, axes="yx" + "cz"[: len(stack.shape) - 3] + "t")
    if time_axis == "last":
        return turned
    if not _may_end_with_time(stack):
        channels = stack.shape[1] if stack.axes[1] == "c" else 1
        note = f"{name} does not name its axes, and the second, of {channels}, is taken for channels; check that it is."
        return replace(stack, notes=(*stack.notes, note)) if channels > FEW_CHANNELS else stack
    taken, other = ("last", "first") if ask_pixels and _is_steadier_along_last(stack) else ("first", "last")
    note = (
        f"{name} does not name the axes of its shape {stack.shape}, and the {taken} is taken for time; "
        f"if it is the {other}, set time_axis to “{other}”."
    )
    return replace(turned if taken == "last" else stack, notes=(*stack.notes, note))


def _may_end_with_time(stack: Stack) -> bool:
    """Whether the first two axes look more like a picture than the last two do."""
    if stack.axes.endswith("s") or min(stack.shape[:2]) < _LEAST_SIDE or 0 in stack.shape:
        return False
    first, last = (max(sides) / min(sides) for sides in (stack.shape[:2], stack.shape[-2:]))
    return first < last and (first == 1 or last > _USUAL_ASPECT)


def _is_steadier_along_last(stack: Stack) -> bool:
    """A mean over time keeps the scene, and a mean across the picture blurs it away."""
    count = min(_SAMPLES, stack.shape[-1])
    key = tuple(
        slice(0, size // count * count, size // count) if size >= count else slice(None) for size in stack.shape
    )
    values = np.nan_to_num(stack.read(key).astype(float), posinf=0, neginf=0)
    return bool(values.mean(-1).var() > _CLEARLY * values.mean(0).var())
