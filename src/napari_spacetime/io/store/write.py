"""Saving results."""

import math
import os
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from napari_spacetime.core.blocks import active_client, frame_ranges, run_blocks
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.lazy import Volume, fetch
from napari_spacetime.core.progress import Progress, silent, span
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import FolderDraft, contents, resolve
from napari_spacetime.io.faults import writing
from napari_spacetime.io.store import layout
from napari_spacetime.io.store.plain import table_to_plain, to_plain
from napari_spacetime.io.store.read import count_chunks, moving

_STAGE = "Saving"
_CHUNK_BYTES = 2 * 2**20
_BLOCK_BYTES = 64 * 2**20
_BLOCK_FRAMES = 32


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


@dataclass(frozen=True)
class _Copy:
    """An array of a record on its way into the folder."""

    data: Volume
    out: Any
    order: list[int]
    along: int

    def blocks(self) -> list[tuple[int, int]]:
        """Whole chunks, so that no two tasks write one file."""
        if not self.order:
            return [(0, 1)]
        length, chunk = self.data.shape[self.along], self.out.chunks[self.order.index(self.along)]
        frames = min(_BLOCK_BYTES * length // max(self.out.nbytes, 1), _BLOCK_FRAMES)
        return frame_ranges(length, max(frames // chunk, 1) * chunk) if self.out.nbytes else []

    def write(self, staging: Path, start: int, stop: int) -> None:
        key = [slice(start, stop) if axis == self.along else slice(None) for axis in range(len(self.order))]
        part = fetch(self.data, tuple(key)).transpose(self.order)
        try:
            self.out[tuple(key[axis] for axis in self.order)] = part
        finally:
            if not (self.out.store.root / "zarr.json").exists():  # the save was given up, and zarr made its folder anew
                shutil.rmtree(staging, ignore_errors=True)

    def run(self, draft: FolderDraft, progress: Progress) -> None:
        blocks = [(draft.staging.path.parent, *block) for block in self.blocks()]
        if not isinstance(self.data, np.ndarray) and (active_client() is None or _travels(self.data)):
            draft.staging.require_shared()
            run_blocks(self.write, blocks, progress, _STAGE)
            return
        for done, block in enumerate(blocks):
            progress(_STAGE, done / len(blocks))
            self.write(*block)


def _travels(data: Volume) -> bool:
    """Whether a lazy array is a recipe that a cluster's workers can follow, not pixels held by this process."""
    import cloudpickle

    try:
        return len(cloudpickle.dumps(data)) < _BLOCK_BYTES
    except TypeError:
        return False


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
            if not _is_picture(array):
                place = f"arrays/{title}"
            elif array is main and not array.labels:
                place = "0"
            elif array.labels:
                place = f"labels/{title}/0"
                labels.append(title)
            else:
                place = f"images/{title}/0"
            copies.append(_create(root, place, title, array, record.geometry))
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
        _create(root, "0", "blank", Array(blank, main.axes), geometry_of_main)

    shares = np.cumsum([0] + [copy.out.nbytes + 1 for copy in copies])
    for copy, start, stop in zip(copies, shares / max(shares[-1], 1), shares[1:] / max(shares[-1], 1), strict=False):
        copy.run(draft, span(progress, start, stop))
    for stored in (stored for entry in entries for stored in entry["arrays"].values()):  # type: ignore[attr-defined]
        stored["chunks"] = count_chunks(folder / stored["path"])
    manifest = {"format_version": layout.FORMAT_VERSION, "written_by": version("napari-spacetime")}
    root.attrs[layout.KEY] = to_plain(manifest | {"results": entries, "notes": notes})
    progress(_STAGE, 1.0)


def _is_picture(array: Array) -> bool:
    return bool(array.axes) and 0 not in array.data.shape


def _main_picture(records: list[Record]) -> Array | None:
    """What other programs show first: a series rather than a still, and an image rather than labels."""
    pictures = [array for record in records for array in record.arrays.values() if _is_picture(array)]
    return max(pictures, key=lambda array: ("t" in array.axes, not array.labels), default=None)


def _create(root: Any, place: str, title: str, array: Array, geometry: Geometry) -> _Copy:
    shape, dtype = tuple(array.data.shape), np.dtype(array.data.dtype).newbyteorder("=")
    along = max(array.axes.find("t"), 0)
    axes = "".join(axis for axis in layout.OME_ORDER if axis in array.axes)
    order = [array.axes.index(axis) for axis in axes] or list(range(len(shape)))
    chunks = [1 if array.axes[axis : axis + 1] == "c" and "t" in axes else max(n, 1) for axis, n in enumerate(shape)]
    if shape:
        each = math.prod(chunks) // chunks[along] * dtype.itemsize
        limit = _BLOCK_FRAMES if "t" in axes else max(shape[along], 1)
        chunks[along] = int(np.clip(_CHUNK_BYTES // each, 1, min(limit, max(shape[along], 1))))
    # Fractions hardly compress, so they get the quickest codec. Labels shrink a hundredfold.
    dense = dtype.kind == "f"
    codec = BloscCodec(cname="lz4" if dense else "zstd", clevel=5 if dense else 1, shuffle="shuffle")
    out = root.create_array(
        place,
        shape=[shape[axis] for axis in order],
        chunks=[chunks[axis] for axis in order],
        dtype=np.uint8 if dtype.kind == "b" else dtype,  # OME-Zarr labels must be integers
        compressors=codec,
        fill_value=0,
        config={"write_empty_chunks": dense},  # looking for empty ones costs more than it saves there
        dimension_names=list(axes) or None,
    )
    if _is_picture(array):
        metadata = layout.image_metadata(title, axes, geometry)
        if array.labels:
            metadata["image-label"] = {"source": {"image": "../../"}}
        (root if place == "0" else root[place.removesuffix("/0")]).attrs["ome"] = metadata
    return _Copy(array.data, out, order, along)
