"""Saving results."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.arguments import public
from napari_spacetime.core.progress import Progress, silent
from napari_spacetime.core.result import Record, Result
from napari_spacetime.core.scratch import TemporaryFolder
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import FolderDraft, contents, exclusive, resolve
from napari_spacetime.io.faults import writing
from napari_spacetime.io.store import layout
from napari_spacetime.io.store.assembly import assemble
from napari_spacetime.io.store.chunks import ArrayWriter, write_all
from napari_spacetime.io.store.merging import Entry, match_entries, merged
from napari_spacetime.io.store.plain import table_to_plain, to_plain
from napari_spacetime.io.store.read import count_chunks, moving

_OF_ONE_SAVE = ("fingerprint", "summary")
"""Notes by which a batch vouches for a folder as it wrote it, and which no later save may inherit."""
_FROM_MASKS = ("measurement", "tracks")
"""Kinds whose labels come from masks that the user gave, and may be the only copy of those."""


@public
def save(
    results: Result | Iterable[Result],
    path: str | os.PathLike[str],
    *,
    notes: dict[str, Any] | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write results to one OME-Zarr folder, and keep whatever else it holds.

    A result replaces the version of itself that it was loaded from or last saved as. Failing that, it replaces an
    earlier run of its tool on the same frames and masks, unless someone has corrected that one. The folder changes
    whole or not at all. Lazy arrays are computed block by block as they are written.

    Parameters
    ----------
    results : Result or iterable of Result
        Such as a grouping, or a list of a grouping and an annotation.
    path : str or path-like
        A new or empty folder, or one with results of the same footage. By custom it ends in ".ome.zarr".
    notes : dict, optional
        Any JSON, for `read_notes`. Other keys of the folder's notes are kept.
    overwrite : bool
        Delete every result that the folder holds, even those of other footage.
    progress : callable, optional
        Called as `progress(stage, share)`. It may raise `Cancelled`.

    Returns
    -------
    Path
        The folder.

    Examples
    --------
    >>> st.load(save(st.Annotation.empty(np.zeros((2, 8, 8))), "truth.ome.zarr")).shape
    (2, 8, 8)
    """
    chosen = list(results) if isinstance(results, Iterable) else [results]
    if not chosen:
        raise SpacetimeError("There is no result to save.")
    if strays := [type(result).__name__ for result in chosen if not isinstance(result, Result)]:
        raise SpacetimeError(f"Only results can be saved, not a {strays[0]}; export_tiff writes any frames.")
    target, records = resolve(path), [result.to_record() for result in chosen]
    new = [_describe(*pair) for pair in zip(chosen, records, strict=True)]
    earlier = [result.history.revisions for result in chosen]
    match_entries(target, _stored(target, overwrite)["results"], new, earlier)  # to refuse before the work
    with writing(target), FolderDraft(target) as draft:
        parts = draft.path.with_name("_" if target.name == "parts" else "parts")
        _write_parts(parts, draft.staging, records, new, progress)
        with exclusive(target):
            _commit(draft, parts, new, earlier, to_plain(notes or {}), overwrite)
        shutil.rmtree(parts, ignore_errors=True)
    for result, entry in zip(chosen, new, strict=True):
        result.history.revisions.add(entry["revision"])
        result.mark_saved()
    return Path(path).expanduser()


def check_target(results: list[Result], path: str | os.PathLike[str]) -> None:
    """Raise what `save` would raise about the folder at `path`, such as `OtherClipError`, without writing."""
    target, new = resolve(path), [_describe(result, None) for result in results]
    match_entries(target, _stored(target, False)["results"], new, [result.history.revisions for result in results])


def _stored(target: Path, overwrite: bool) -> dict[str, Any]:
    """The results and notes that a save has to reckon with. Anything but a result or an empty folder is refused."""
    nothing: dict[str, Any] = {"results": [], "notes": {}}
    with writing(target):
        if layout.find_manifest(target.parent) is not None:  # file dialogs enter a folder that was to be chosen
            raise SpacetimeError(f"That is inside the saved result {target.parent.name}; save beside it.")
        if not target.exists() or (target.is_dir() and not any(contents(target))):
            return nothing
        if not layout.find_manifest(target):
            raise SpacetimeError(f"{target} exists and is not a napari-spacetime result; save under another name.")
        manifest = layout.read_manifest(target)
    return nothing if overwrite else manifest


def _describe(result: Result, record: Record | None) -> Entry:
    """An entry without its arrays and tables. A layer of the viewer's has no shape, since it need not be a clip's."""
    entry = {
        "kind": result.kind,
        "revision": uuid.uuid4().hex,
        "edited": result.history.edited or layout.is_handmade(result.kind),
        "shape": getattr(result, "shape", None),
        "geometry": asdict((record or result).geometry),
        "view": result.history.view,
    }
    return to_plain(entry | {"values": record.values if record else {}, "arrays": {}, "tables": {}})


def _write_parts(
    parts: Path, staging: TemporaryFolder, records: list[Record], entries: list[Entry], progress: Progress
) -> None:
    """Store the arrays and tables under numbers, and list them in `entries`. Their places depend on what is kept."""
    listed: dict[ArrayWriter, dict[str, Any]] = {}
    for number, (record, entry) in enumerate(zip(records, entries, strict=True)):
        for name, array in record.arrays.items():
            writer = ArrayWriter(parts / f"{len(listed)}/0", array)
            listed[writer] = entry["arrays"][name] = {
                "path": f"{len(listed)}/0",
                "shape": [int(size) for size in array.data.shape],
                "dtype": np.dtype(array.data.dtype).newbyteorder("=").name,
                "axes": array.axes,
                "order": writer.order,
                "labels": array.labels,
            }
        for count, (name, table) in enumerate(record.tables.items()):
            entry["tables"][name] = f"table{number}-{count}"
            layout.write_group(parts / entry["tables"][name], {"table": table_to_plain(table)})
    for writer, labels in write_all(list(listed), staging, progress).items():
        listed[writer]["chunks"] = count_chunks(writer.folder)
        if writer.labels:
            layout.write_group(writer.folder.parent, {"ome": layout.label_metadata(labels)})
    for entry in entries:
        if entry["kind"] in _FROM_MASKS:
            entry["masks"] = _digest(parts / array["path"] for array in entry["arrays"].values() if array["labels"])


def _commit(
    draft: FolderDraft, parts: Path, new: list[Entry], earlier: list[set[str]], notes: dict[str, Any], overwrite: bool
) -> None:
    """Merge with the folder as it is now, since another save may have come first, and take its place."""
    target = draft.target
    stored = _stored(target, overwrite)
    old = stored["results"]
    matches = match_entries(target, old, new, earlier)
    for number, entry in enumerate(new):
        free = (i for i in range(len(old)) if number not in matches and i not in matches.values())
        if (twin := next((i for i in free if _identical(target, old[i], parts, entry)), None)) is not None:
            matches[number] = twin  # a script that is run again does not pile up copies
        if number in matches and old[matches[number]]["revision"] in earlier[number]:
            entry["edited"] |= old[matches[number]]["edited"]
        if number in matches and entry["view"] is None:
            entry["view"] = old[matches[number]]["view"]
    results = [(parts if any(entry is one for one in new) else target, entry) for entry in merged(old, new, matches)]
    notes = {key: note for key, note in stored["notes"].items() if key not in _OF_ONE_SAVE} | notes
    manifest = {"format_version": layout.FORMAT_VERSION, "written_by": version("napari-spacetime"), "notes": notes}
    assemble(draft.path, results, target, manifest)
    draft.commit(moving(target, draft.path, draft.staging))


def _identical(folder: Path, entry: Entry, other_folder: Path, other: Entry) -> bool:
    """Whether two stored results are the same, down to the bytes of their files."""

    def digest(root: Path, listed: Entry) -> str:
        places = [*(array["path"] for array in listed["arrays"].values()), *listed["tables"].values()]
        return _digest(root / place for place in places)

    alike = all(entry[key] == other[key] for key in ("kind", "geometry", "values"))
    return alike and digest(folder, entry) == digest(other_folder, other)


def _digest(places: Iterable[Path]) -> str:
    """Of the names and the bytes of all files in these folders."""
    digest = hashlib.sha256()
    for number, place in enumerate(places):
        for file in sorted(filter(Path.is_file, place.rglob("*"))):
            digest.update(f"{number}/{file.relative_to(place).as_posix()}".encode() + file.read_bytes())
    return digest.hexdigest()[:32]
