"""What the `measure` command is to measure in each clip."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime import io
from napari_spacetime.cli.output import digest_files
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.parts import Placed
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import reading
from napari_spacetime.io.suffixes import TIFF_SUFFIXES

_LABELLED = ("annotation", "grouping", "discovery", "rhythm", "measurement")
"""The kinds of result that have labels. Of several in one folder, the first of these is taken."""


class Regions:
    """The `--labels` or `--group` of one clip. With neither, there is nothing to pass on."""

    def __init__(self, arguments: argparse.Namespace, name: str, whole: Clip) -> None:
        """`name` is that of the clip's results, and `whole` is the clip before any part is cut from it."""
        pattern, self._whole = getattr(arguments, "labels", None), whole
        self._path = Path(pattern.replace("{name}", name)).expanduser() if pattern else None
        self._group = getattr(arguments, "group", False)

    def fingerprint(self) -> list[dict[str, Any]]:
        """What a result then depends on besides its clip and its settings."""
        if self._path is None:
            return [{"group": True}] * self._group
        with reading(self._path):
            return [{"labels": digest_files(self._path)}]

    def keywords(self, clip: Clip, progress: Progress) -> dict[str, Any]:
        """The tool's keywords for the part `clip`."""
        if self._group:
            from napari_spacetime.grouping import group

            return {"labels": group(clip, progress=progress)}
        return {} if self._path is None else {"labels": self._read(self._path)}

    def _read(self, path: Path) -> Any:
        if io.is_result(path):
            results = {result.kind: result for result in reversed(io.load_all(path))}
            if (result := next((results[kind] for kind in _LABELLED if kind in results), None)) is None:
                raise SpacetimeError(f"{path.name} holds no labels, only {', '.join(results)}.")
            if (
                (source := result.geometry.source)
                and source.path
                and source.same_footage(self._whole.geometry.source) is False
            ):
                raise SpacetimeError(f"{path.name} is of other footage; put {{name}} in --labels for each clip's own.")
            return result
        labels, geometry = _picture(path), None
        if labels is None:
            truth = io.read_truth(path)
            labels, geometry = truth.labels, truth.geometry
        if geometry is None and tuple(labels.shape) not in (
            self._whole.shape,
            self._whole.shape[1:],
            (1, *self._whole.shape[1:]),
        ):
            raise SpacetimeError(f"{path.name} has the shape {labels.shape}, and the clip has {self._whole.shape}.")
        return Placed(labels[0] if labels.shape[0] == 1 and len(labels.shape) == 3 else labels, geometry or Geometry())


def _picture(path: Path) -> np.ndarray | None:
    """The labels of a file that holds one picture, or None for any other."""
    import tifffile
    from PIL import Image

    with reading(path):
        if path.suffix.lower() == ".png":
            with Image.open(path) as picture:
                if len(picture.getbands()) > 1:
                    raise SpacetimeError(f"{path.name} is in colour; labels are whole numbers in one channel.")
                return np.array(picture)
        if path.suffix.lower() in TIFF_SUFFIXES:
            with tifffile.TiffFile(path) as file:
                return file.asarray() if len(file.pages) == 1 and file.series[0].ndim == 2 else None
        if path.suffix.lower() == ".npy" and (array := np.load(path, mmap_mode="r", allow_pickle=False)).ndim == 2:
            return np.array(array)
    return None
