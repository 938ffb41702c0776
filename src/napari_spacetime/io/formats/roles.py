"""Deciding which of a file's axes are time, channels, planes and colour."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.clip import is_opaque
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.formats.stack import Stack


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
