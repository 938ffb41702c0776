"""What a run will cost in time and disk space, before it starts."""

import math
import os
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_spacetime.core import scratch
from napari_spacetime.core.arguments import public
from napari_spacetime.core.blocks import thread_count
from napari_spacetime.core.clip import as_clip
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import as_path
from napari_spacetime.registry import TOOLS, load_code

_LONG_SECONDS = 20
_LONG_BYTES = 10**9
_READ_SECONDS_PER_PIXEL = 6e-9


@dataclass(frozen=True)
class Plan:
    """A rough cost: the time is for an idle machine with local threads, and the space errs upwards.

    Examples
    --------
    >>> print(Plan(seconds=150, scratch_bytes=0, output_bytes=2 * 10**9))
    About 2 min and 2.0 GB of disk space
    """

    seconds: float
    """To run the tool, and to save its result if that was asked for."""
    scratch_bytes: int
    """Of temporary files."""
    output_bytes: int
    """Of the saved result."""

    @property
    def is_long(self) -> bool:
        """Whether users should hear of the cost first.

        Examples
        --------
        >>> io.Plan(seconds=600, scratch_bytes=0, output_bytes=0).is_long
        True
        """
        return self.seconds > _LONG_SECONDS or self.scratch_bytes + self.output_bytes > _LONG_BYTES

    def __str__(self) -> str:
        space = self.scratch_bytes + self.output_bytes
        return f"About {_duration(self.seconds)}" + (f" and {_size(space)} of disk space" if space else "")


@public
def plan(kind: str, stack: Any, *, output: str | os.PathLike[str] | None = None, **settings: Any) -> Plan:
    """Estimate a run that makes a `kind` such as "grouping", saved to `output` if given, and refuse what cannot fit.

    Parameters
    ----------
    kind : str
    stack : Clip or array
    output : path, optional
        Where the result will be saved.
    **settings
        Those of the tool.

    Returns
    -------
    Plan

    Examples
    --------
    >>> plan("energy", np.zeros((100, 50, 50)), output="energy.ome.zarr").output_bytes
    6000000
    """
    if str(kind) not in TOOLS:
        raise SpacetimeError(f"There is no tool {kind!r}; the tools are {', '.join(TOOLS)}.")
    tool, clip = TOOLS[kind], as_clip(stack)
    seconds, scratch_bytes = load_code(tool.estimate)(clip, **settings)
    voxels = math.prod(clip.shape)
    output_bytes = 0 if output is None else int(voxels * tool.stored_bytes)
    if clip.path:
        seconds += voxels * clip.geometry.downscale**2 * _READ_SECONDS_PER_PIXEL
    needs = {scratch.scratch_folder(): scratch_bytes}
    if output is not None:
        needs[as_path(output)] = output_bytes
        seconds += voxels * tool.saving_seconds / thread_count()
    _require_room(needs)
    return Plan(seconds, int(scratch_bytes), output_bytes)


def _require_room(needs: dict[Path, int]) -> None:
    """Needs that fall on one disk add up."""
    totals: Counter[int] = Counter()
    for path, size in needs.items():
        folder = next(place for place in (path, *path.parents) if os.path.exists(place))  # noqa: PTH110, never raises
        disk, free = folder.stat().st_dev, shutil.disk_usage(folder).free
        totals[disk] += size
        if totals[disk] > free:
            elsewhere = f"set {scratch.SCRATCH_VARIABLE} to" if path == scratch.scratch_folder() else "save to"
            raise SpacetimeError(
                f"This needs {_size(totals[disk])} and the disk of {folder} has {_size(free)} free; "
                f"use fewer frames, crop, downscale, or {elsewhere} another disk."
            )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(round(seconds), 1)} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _size(size: float) -> str:
    if size < 1e9:
        return f"{math.ceil(size / 1e6)} MB"
    return f"{size / 1e9:.1f} GB" if size < 1e12 else f"{size / 1e12:.1f} TB"
