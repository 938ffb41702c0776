"""Laying stored arrays and tables out as an OME-Zarr folder, along with all else that its last version held."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.result import Array
from napari_spacetime.io.atomic import contents, patiently
from napari_spacetime.io.store import layout
from napari_spacetime.io.store.chunks import ArrayWriter
from napari_spacetime.io.store.merging import Entry


def assemble(folder: Path, results: list[tuple[Path, Entry]], previous: Path, manifest: dict[str, Any]) -> None:
    """Fill an empty `folder` that will replace `previous`, and write its `manifest` with the `results` in it.

    Each result's entry comes after the folder in which its paths start now. Its files are moved from there, unless that
    is `previous`, which stays whole. What other programs or people have added to `previous` is carried over.
    """
    entries, seen, labels = [deepcopy(entry) for _, entry in results], Counter[str](), []
    pictures = [(entry, array) for entry in entries for array in entry["arrays"].values() if _is_picture(array)]
    # What other programs show first: a series rather than a still, and an image rather than labels.
    nothing: tuple[Entry, dict[str, Any]] = ({}, {})
    owner, main = max(pictures, key=lambda pair: ("t" in pair[1]["axes"], not pair[1]["labels"]), default=nothing)
    root = layout.read_group(previous)
    root.pop("ome", None)
    for (origin, _), entry in zip(results, entries, strict=True):
        seen[entry["kind"]] += 1
        bring = _link if origin == previous else _move
        prefix = entry["kind"] + (str(seen[entry["kind"]]) if seen[entry["kind"]] > 1 else "")
        for name, array in entry["arrays"].items():
            title, was = f"{prefix}_{name}", origin / array["path"]
            if not _is_picture(array):
                array["path"] = f"arrays/{title}"
            elif array is main and not array["labels"]:
                array["path"], root["ome"] = "0", layout.image_metadata(title, array, entry)
            else:
                array["path"] = f"{'labels' if array['labels'] else 'images'}/{title}/0"
                ome = layout.image_metadata(title, array, entry)
                if array["labels"]:
                    labels.append(title)
                    ome["image-label"] = layout.read_group(was.parent).get("ome", {}).get("image-label", {})
                layout.write_group((folder / array["path"]).parent, {"ome": ome})
            bring(was, folder / array["path"])
        for name, place in entry["tables"].items():
            entry["tables"][name] = f"tables/{prefix}_{name}"
            bring(origin / place, folder / entry["tables"][name])
    if main and main["labels"]:
        # OME-Zarr hangs labels on an image. One of zeros has no chunks, and so takes no room.
        ArrayWriter(folder / "0", Array(np.broadcast_to(np.uint8(0), main["shape"]), main["axes"]))
        root["ome"] = layout.image_metadata("blank", main, owner)
    listed = layout.read_group(previous / "labels").get("ome", {}).get("labels", [])
    for place in _additions(previous):
        _link(previous / place, folder / place)
        labels += [place.name] if place.parent.name == "labels" and place.name in listed else []
    for group in ("arrays", "images", "labels", "tables"):
        if (folder / group).exists():
            listing = {"ome": {"version": layout.OME_VERSION, "labels": labels}}
            layout.write_group(
                folder / group, layout.read_group(previous / group) | (listing if group == "labels" else {})
            )
    layout.write_group(folder, root | {layout.KEY: manifest | {"results": entries}})


def _is_picture(array: dict[str, Any]) -> bool:
    return bool(array["axes"]) and 0 not in array["shape"]


def _additions(folder: Path) -> Iterator[Path]:
    """What a stored folder holds that its manifest does not account for."""
    entries = (layout.find_manifest(folder) or {}).get("results", [])
    nodes = {"0"} | {place for entry in entries for place in entry["tables"].values()}
    nodes |= {array["path"] for entry in entries for array in entry["arrays"].values()}
    groups = {parent.as_posix() for node in nodes for parent in Path(node).parents} | {"labels", "tables"}
    for group in sorted(groups):
        for entry in contents(folder / group):
            if entry.name != layout.METADATA and (place := Path(group, entry.name)).as_posix() not in nodes | groups:
                yield place


def _move(old: Path, new: Path) -> None:
    new.parent.mkdir(parents=True, exist_ok=True)
    patiently(old.rename, new)


def _link(old: Path, new: Path) -> None:
    """A second name for the same files where the disk has hard links, so that keeping them costs no time or room."""
    new.parent.mkdir(parents=True, exist_ok=True)
    if old.is_symlink():
        new.symlink_to(old.readlink())
    elif old.is_dir():
        shutil.copytree(old, new, symlinks=True, copy_function=_link_file)
    else:
        _link_file(old, new)


def _link_file(old: str | Path, new: str | Path) -> None:
    try:
        os.link(old, new)
    except FileExistsError:
        raise
    except OSError:
        shutil.copy2(old, new)
