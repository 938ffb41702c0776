"""Saving results."""

import os
from collections.abc import Iterable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import FolderDraft, contents, resolve
from napari_spacetime.io.faults import writing
from napari_spacetime.io.store import layout
from napari_spacetime.io.store.arrays import copy_all, create, is_picture
from napari_spacetime.io.store.plain import table_to_plain, to_plain
from napari_spacetime.io.store.read import count_chunks, moving


def save(
    results: Result | Iterable[Result],
    path: str | os.PathLike[str],
    *,
    notes: dict[str, Any] | None = None,
    progress: Progress = silent,
) -> Path:
    """Write results to one OME-Zarr folder, with any JSON `notes`, and return its path.

    The folder is replaced whole or not at all. Lazy arrays are computed block by block as they are written.
    """
    chosen = [results] if isinstance(results, Result) else list(results)
    if not chosen:
        raise SpacetimeError("There is no result to save.")
    target, records = resolve(path), [result.to_record() for result in chosen]
    check_replaceable(target, [record.kind for record in records])
    with writing(target), FolderDraft(target) as draft:
        _write(draft, records, notes or {}, progress)
        check_replaceable(target, [record.kind for record in records])  # a long save gives time for a change
        draft.commit(moving(target, draft.path, draft.staging))
    for result in chosen:
        if hasattr(result, "mark_saved"):
            result.mark_saved()
    return Path(path).expanduser()


def check_replaceable(target: Path, kinds: list[str]) -> None:
    """Refuse to replace anything but an empty folder, or a result of ours that no person's work would go with."""
    with writing(target):
        if not target.exists() or (target.is_dir() and not any(contents(target))):
            return
        if not layout.find_manifest(target):
            raise SpacetimeError(f"{target} exists and is not a napari-spacetime result; save under another name.")
        entries = layout.read_manifest(target)["results"]
        if [entry["kind"] for entry in entries].count("annotation") > kinds.count("annotation"):
            raise SpacetimeError(f"{target} holds an annotation that this would delete; save under another name.")
        nodes = {"0"} | {place for entry in entries for place in entry["tables"].values()}
        nodes |= {array["path"] for entry in entries for array in entry["arrays"].values()}
        groups = {parent.as_posix() for node in nodes for parent in Path(node).parents}
        for place in (Path(group, entry.name) for group in groups for entry in contents(target / group)):
            if place.name != "zarr.json" and place.as_posix() not in nodes | groups:
                raise SpacetimeError(f"{target} holds {place}, which this would delete; move it out first.")


def _write(draft: FolderDraft, records: list[Record], notes: dict[str, Any], progress: Progress) -> None:
    folder = draft.path
    root = zarr.create_group(folder)
    main = _main_picture(records)
    entries, copies, labels = [], [], []
    for number, record in enumerate(records):
        earlier = [other.kind for other in records[:number]].count(record.kind)
        prefix = f"{record.kind}{earlier + 1}" if earlier else record.kind
        arrays, tables = {}, {}
        for name, array in record.arrays.items():
            title = f"{prefix}_{name}"
            if not is_picture(array):
                place = f"arrays/{title}"
            elif array is main and not array.labels:
                place = "0"
            elif array.labels:
                place = f"labels/{title}/0"
                labels.append(title)
            else:
                place = f"images/{title}/0"
            copies.append(create(root, place, title, array, record.geometry))
            arrays[name] = {
                "path": place,
                "shape": array.data.shape,
                "dtype": np.dtype(array.data.dtype).newbyteorder("=").name,
                "axes": array.axes,
                "order": copies[-1].order,
                "labels": array.labels,
            }
        for name, table in record.tables.items():
            tables[name] = f"tables/{prefix}_{name}"
            root.create_group(tables[name], attributes={"table": table_to_plain(table)})
        geometry = asdict(record.geometry)
        entries.append(
            {"kind": record.kind, "geometry": geometry, "arrays": arrays, "tables": tables, "values": record.values}
        )
    if labels:
        root["labels"].attrs["ome"] = {"version": layout.OME_VERSION, "labels": labels}
    if main is not None and main.labels:
        # OME-Zarr hangs labels on an image. One of zeros has no chunks, and so takes no room.
        geometry_of_main = next(r.geometry for r in records if any(array is main for array in r.arrays.values()))
        blank = np.broadcast_to(np.uint8(0), main.data.shape)
        create(root, "0", "blank", Array(blank, main.axes), geometry_of_main)

    copy_all(copies, draft.staging, progress)
    for stored in (stored for entry in entries for stored in entry["arrays"].values()):  # type: ignore[attr-defined]
        stored["chunks"] = count_chunks(folder / stored["path"])
    manifest = {"format_version": layout.FORMAT_VERSION, "written_by": version("napari-spacetime")}
    root.attrs[layout.KEY] = to_plain(manifest | {"results": entries, "notes": notes})


def _main_picture(records: list[Record]) -> Array | None:
    """What other programs show first: a series rather than a still, and an image rather than labels."""
    pictures = [array for record in records for array in record.arrays.values() if is_picture(array)]
    return max(pictures, key=lambda array: ("t" in array.axes, not array.labels), default=None)
