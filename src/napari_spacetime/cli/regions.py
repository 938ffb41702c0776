"""What the `measure` and `track` commands are given in each clip."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime import io
from napari_spacetime.cli.output import CHECKSUM_LETTERS, SUFFIX, digest_files
from napari_spacetime.cli.terminal import say
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.parts import Placed
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import reading
from napari_spacetime.io.suffixes import TIFF_SUFFIXES, clip_name
from napari_spacetime.registry import TOOLS

_LABELLED = ("tracks", "annotation", "grouping", "discovery", "rhythm", "measurement")
"""The kinds of result that have labels. Of several in one folder, the first of these is taken."""


def _filled(pattern: str, clip: Path, name: str) -> Path:
    """The path that a `pattern` gives for a clip whose results have this `name`.

    Clips of one name in several folders have longer names. Beside the folder, the clip's own is what is meant.
    """
    if "{folder}" in pattern and f"-{clip.parent.name[:40]}-" in name:
        name = clip_name(clip) + name.rpartition(f"-{clip.parent.name[:40]}-")[2][CHECKSUM_LETTERS:]
    return Path(pattern.replace("{name}", name).replace("{folder}", str(clip.parent))).expanduser()


def without_masks(arguments: argparse.Namespace, clips: list[Path]) -> list[Path]:
    """The `clips`, less the files among them that are the labels or zones of another."""
    patterns = [pattern for name in ("labels", "zones") if (pattern := getattr(arguments, name, None))]
    pairs = ((clip, _filled(pattern, clip, clip_name(clip))) for clip in clips for pattern in patterns)
    masks = {mask.resolve() for clip, mask in pairs if mask.resolve() != clip.resolve()}
    return [clip for clip in clips if clip.resolve() not in masks]


class Regions:
    """The `--labels`, `--group` or `--model` of one clip, and its `--zones`. With none, there is nothing to pass on."""

    def __init__(self, arguments: argparse.Namespace, name: str, whole: Clip) -> None:
        """`name` is that of the clip's results, and `whole` is the clip before any part is cut from it."""
        self._whole, self._group = whole, getattr(arguments, "group", False)
        self._model = {"model": arguments.model} if getattr(arguments, "model", None) else {}
        self._group |= bool(self._model) and arguments.kind != "grouping"
        self._keyword = str(TOOLS[arguments.kind].takes_labels)
        patterns = {key: getattr(arguments, key, None) for key in ("labels", "zones")}
        self._paths = {key: _filled(text, Path(whole.path or ""), name) for key, text in patterns.items() if text}
        unsaid = not (patterns["labels"] or self._group or getattr(arguments, "whole_frame", True))
        saved = (arguments.output.expanduser() / f"{name}.{kind}{SUFFIX}" for kind in ("tracks", "grouping"))
        if unsaid and (earlier := next(filter(Path.exists, saved), None)):
            self._paths["labels"] = earlier
            say(f"  Measuring the labels of {earlier.name}.")

    def fingerprint(self) -> list[dict[str, Any]]:
        """What a result then depends on besides its clip and its settings."""
        found: list[dict[str, Any]] = [{"group": True}] * self._group
        for key, path in (self._paths | self._model).items():
            with reading(path):
                found.append({key: digest_files(path)})
        return found

    def keywords(self, clip: Clip, progress: Progress) -> dict[str, Any]:
        """The tool's keywords for the part `clip`."""
        keywords = {key: self._read(path) for key, path in self._paths.items()}
        if self._group:
            from napari_spacetime.grouping import group

            keywords["labels"] = group(clip, progress=progress, **self._model)
        else:
            keywords |= self._model
        return {self._keyword if key == "labels" else key: value for key, value in keywords.items()}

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
