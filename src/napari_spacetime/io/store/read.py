"""Loading stored results."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core import scratch
from napari_spacetime.core.arguments import public
from napari_spacetime.core.lazy import LazyVolume
from napari_spacetime.core.result import Array, Record, Result
from napari_spacetime.errors import SpacetimeError
from napari_spacetime.io.atomic import resolve
from napari_spacetime.io.faults import cut_short, reading
from napari_spacetime.io.store.layout import geometry_from_plain, read_group, read_manifest
from napari_spacetime.io.store.plain import from_plain, table_from_plain
from napari_spacetime.registry import KINDS, load_code


@public
def load(path: str | os.PathLike[str], kind: str | None = None) -> Any:
    """Open a result that `save` wrote.

    Small arrays are read at once. Large ones are read-only, and are read when they are indexed.

    Parameters
    ----------
    path : str or path-like
        The folder.
    kind : str, optional
        Such as "annotation", for the first result of that kind. By default, the folder's first result.

    Returns
    -------
    Result

    Examples
    --------
    >>> truth = st.Annotation.from_labels(np.ones((2, 8, 8), np.uint8))
    >>> load(truth.save("truth.ome.zarr"), "annotation").used_labels()
    [1]
    """
    folder = resolve(path)
    entries = read_manifest(folder)["results"]
    chosen = next((entry for entry in entries if kind in (None, entry["kind"])), None)
    if chosen is None:
        raise SpacetimeError(f"{folder.name} holds no {kind}, only {', '.join(e['kind'] for e in entries)}.")
    return _load(folder, chosen)


@public
def load_all(path: str | os.PathLike[str]) -> list[Result]:
    """Open every result in a folder.

    Parameters
    ----------
    path : str or path-like
        A folder that `save` wrote.

    Returns
    -------
    list of Result
        In the order in which they were given to `save`. Those that a later save added come first.

    Examples
    --------
    >>> [result.kind for result in load_all(st.Annotation.empty(np.zeros((2, 8, 8))).save("truth.ome.zarr"))]
    ['annotation']
    """
    folder = resolve(path)
    return [_load(folder, entry) for entry in read_manifest(folder)["results"]]


def _load(folder: Path, entry: dict[str, Any]) -> Result:
    with reading(folder):
        version = _Version(folder)
        arrays = {name: _array(version, stored) for name, stored in entry["arrays"].items()}
        tables = {name: table_from_plain(read_group(folder / at)["table"]) for name, at in entry["tables"].items()}
        geometry = geometry_from_plain(entry["geometry"])
        record = Record(entry["kind"], geometry, arrays, tables, from_plain(entry["values"]))
        result = _result_class(entry["kind"]).from_record(record)
    result.history.revisions.add(entry["revision"])
    result.history.edited, result.history.view = entry["edited"], entry["view"]
    return result


def _result_class(kind: str) -> type[Result]:
    if kind in KINDS:
        return load_code(KINDS[kind].result)
    for candidate in Result.__subclasses__():  # a script may have a kind of its own
        if getattr(candidate, "kind", None) == kind:
            return candidate
    raise SpacetimeError(f"This napari-spacetime knows no result of the kind {kind!r}; upgrade to open it.")


def _array(version: "_Version", stored: dict[str, Any]) -> Array:
    shape, dtype, axes = tuple(stored["shape"]), np.dtype(stored["dtype"]), stored["axes"]
    # zarr reads a missing chunk as zeros, so a copy that was interrupted would look like a result with gaps.
    if (found := count_chunks(version.folder / stored["path"])) < stored["chunks"]:
        raise cut_short(version.folder, f"{stored['path']} has {found} of its {stored['chunks']} chunks")
    along = max(axes.find("t"), 0)
    read = partial(version.read, stored["path"], stored["order"], dtype, along)
    data = read(None, None) if scratch.fits_in_memory(shape, dtype) else LazyVolume(read, shape, dtype, along)
    return Array(data, axes, stored["labels"])


def count_chunks(array: Path) -> int:
    """The chunk files of a stored array."""
    return sum(name.isdecimal() for _, _, names in os.walk(array) for name in names) + (array / "c").is_file()


class _Version:
    """One version of a stored folder, which lazy arrays go on reading after this process saves another over it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.stamp = folder, _stamp(folder)
        self.keeper: object = None
        self._arrays: dict[Path, Any] = {}
        with _SWAPPING:
            _LIVE.add(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"keeper": None, "_arrays": {}}

    def read(
        self, path: str, order: list[int], dtype: np.dtype, along: int, start: int | None, stop: int | None
    ) -> np.ndarray:
        """`start:stop` along an axis. `order` lists the array's axes as they are stored."""
        import zarr  # saving does without it

        key = tuple(slice(start, stop) if axis == along else slice(None) for axis in order)
        while True:
            with _SWAPPING:
                folder = self.folder
            try:
                with reading(folder):
                    if (place := folder / path) not in self._arrays:
                        self._arrays[place] = zarr.open_array(place, mode="r")
                    part = np.asarray(self._arrays[place][key])
                    if _stamp(folder) != self.stamp:
                        raise SpacetimeError(f"{folder.name} has been replaced since it was loaded; load it again.")
                return part.transpose(np.argsort(order)).astype(dtype, order="C", copy=False)
            except SpacetimeError:
                with _SWAPPING:
                    if self.folder == folder:  # otherwise a save moved it during the read
                        raise


def _stamp(folder: Path) -> tuple[int, int]:
    status = (folder / "zarr.json").stat()
    return status.st_size, status.st_mtime_ns


_LIVE: "weakref.WeakSet[_Version]" = weakref.WeakSet()
_SWAPPING = threading.RLock()


@contextmanager
def moving(folder: Path, to: Path, keeper: object) -> Iterator[None]:
    """Around the move of a stored folder: what was loaded from it follows, and holds `keeper` while it lives."""
    with _SWAPPING:
        yield
        for version in _LIVE:
            if version.folder == folder:
                version.folder, version.keeper = to, keeper
