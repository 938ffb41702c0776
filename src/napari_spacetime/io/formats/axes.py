"""Which axes are time, channels, planes and colour: by their names, or else by the shape and the values."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.clip import is_opaque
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
    """Time first, then channels and planes. A last axis of 3 or 4 is colour, and one of 2 holds channels."""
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


def axis_roles(stack: Stack, path: Path, time_axis: str | None) -> str:
    """What each axis is used as: one of "tczyxs", or "-" for one of length 1."""
    roles = [axis if size > 1 or axis in "yx" else "-" for axis, size in zip(stack.axes, stack.shape, strict=True)]
    if "s" in roles and not _is_colour(stack, roles.index("s")):
        roles[roles.index("s")] = "q" if "c" in roles or not {"t", "q", "z"} & set(roles) else "c"
    for stand_in in (time_axis, "q"):
        if "t" not in roles and stand_in in roles:
            roles[roles.index(str(stand_in))] = "t"
    for free in "cz":
        if free not in roles and "q" in roles:
            roles[roles.index("q")] = free
    used = [role for role in roles if role != "-"]
    if not {"y", "x"} <= set(used) <= set("tczyxs") or len(set(used)) < len(used):
        raise SpacetimeError(f"{path.name} has the shape {stack.shape}, which is not frames with channels and planes.")
    return "".join(roles)


def _is_colour(stack: Stack, samples: int) -> bool:
    """Three samples are, and four if the last is an even alpha in the first, middle and last pictures."""
    if stack.shape[samples] != 4:
        return stack.shape[samples] == 3
    extremes: list[Any] = []
    for share in (0, 0.5, 1):
        ends = (int(share * (size - 1)) for size in stack.shape)
        key = [slice(None) if axis in "yx" else slice(at, at + 1) for axis, at in zip(stack.axes, ends, strict=True)]
        key[samples] = slice(3, 4)
        alpha = stack.read(tuple(key))
        extremes += [alpha.min(), alpha.max()]
    return is_opaque(np.array(extremes))
