"""What the `measure` and `track` commands are given in each clip."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_spacetime import io
from napari_spacetime.cli.output import CHECKSUM_LETTERS, SUFFIX, digest_files
from napari_spacetime.cli.terminal import say
from napari_spacetime.core.clip import Clip
from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.parts import Placed
from napari_spacetime.core.progress import Progress
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.faults import reading
from napari_spacetime.io.suffixes import clip_name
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


def load_labelled(path: Path, kinds: tuple[str, ...]) -> Any:
    """A saved folder's result of the first of `kinds` that it has."""
    held = io.kinds_in(path)
    if (kind := next((kind for kind in kinds if kind in held), None)) is None:
        raise SpacetimeError(f"{path.name} holds no labels, only {', '.join(held)}.")
    return io.load(path, kind)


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
            result = load_labelled(path, _LABELLED)
            source = result.geometry.source
            if source and source.path and source.same_footage(self._whole.geometry.source) is False:
                raise SpacetimeError(f"{path.name} is of other footage; put {{name}} in --labels for each clip's own.")
            return result
        truth = None if path.suffix.lower() == ".png" else io.read_truth(path)
        labels, geometry = (truth.labels, truth.geometry) if truth else (_picture(path)[None], None)
        if geometry is None and tuple(labels.shape) not in (self._whole.shape, (1, *self._whole.shape[1:])):
            raise SpacetimeError(f"{path.name} has the shape {labels.shape}, and the clip has {self._whole.shape}.")
        return Placed(labels[0] if labels.shape[0] == 1 else labels, geometry or Geometry())


def _picture(path: Path) -> np.ndarray:
    """The labels of a PNG for all frames. `read_truth` would take a number in its name for its one frame."""
    with reading(path), Image.open(path) as picture:
        if len(picture.getbands()) > 1:
            raise SpacetimeError(f"{path.name} is in colour; labels are whole numbers in one channel.")
        return np.array(picture)
