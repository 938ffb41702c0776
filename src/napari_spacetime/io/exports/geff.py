"""Tracks as a graph in GEFF, the Graph Exchange File Format."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from napari_spacetime.core.geometry import Geometry
from napari_spacetime.core.lazy import Volume
from napari_spacetime.core.progress import Progress
from napari_spacetime.io.exports.earlier import export_folder
from napari_spacetime.io.exports.frames import each_frame
from napari_spacetime.tracking.given import parents_in, whole_numbers
from napari_spacetime.tracking.identities import Chains
from napari_spacetime.tracking.linking import as_numbered
from napari_spacetime.tracking.masks import concatenate, describe


def export_geff(result: Any, labels: Volume, path: str | os.PathLike[str], progress: Progress) -> Path:
    """A node for each label in each frame, in the source's frames and pixels, and an edge to it from the one before."""
    from geff import GeffMetadata
    from geff.core_io import write_arrays

    masks = concatenate(describe(whole_numbers(frame)) for _, frame in each_frame(labels, None, progress))
    linked, names = as_numbered(masks, parents_in(result))
    rows, previous, geometry = linked.rows, linked.previous, result.geometry
    later = np.flatnonzero(previous >= 0)
    # GEFF's tracklets are the longest unbranched paths, so they differ from labels where a mother has one daughter.
    tracklets = Chains(np.where(np.bincount(previous + 1)[previous + 1] > 1, -1, previous)).of + 1
    nodes = {
        "t": rows["frame"] + geometry.origin[0],
        "y": rows["y"] * geometry.downscale + geometry.translate[1],
        "x": rows["x"] * geometry.downscale + geometry.translate[2],
        "area": rows["area"] * geometry.downscale**2,
        "label": names[rows["label"]],
        "tracklet_id": tracklets,
    }
    edges = {"confidence": result.spots["confidence"].to_numpy()[later]} if result.kind == "tracks" else {}
    about: dict[str, Any] = {"axes": _axes(geometry), "track_node_props": {"tracklet": "tracklet_id"}}
    metadata = GeffMetadata(directed=True, node_props_metadata={}, edge_props_metadata={}, **about)
    ids, pairs = np.arange(len(rows), dtype=np.uint64), np.c_[previous[later], later].astype(np.uint64)
    with export_folder(path, {"layout": "geff"}) as draft:
        draft.rmdir()  # the library makes it, and takes any folder that is there for an earlier graph
        write_arrays(draft, ids, _properties(nodes), pairs, _properties(edges), metadata)
    return Path(path)


def _axes(geometry: Geometry) -> list[dict[str, Any]]:
    axes: list[dict[str, Any]] = [{"name": "t", "type": "time", "unit": "frame"}]
    axes += [{"name": name, "type": "space", "unit": "pixel"} for name in "yx"]
    if geometry.fps:
        axes[0] |= {"scale": 1 / geometry.fps, "scaled_unit": "second"}
    for axis, size in zip(axes[1:], geometry.micrometers or (), strict=False):
        axis |= {"scale": size, "scaled_unit": "micrometer"}
    return axes


def _properties(columns: dict[str, Any]) -> dict[str, Any]:
    return {name: {"values": np.asarray(values), "missing": None} for name, values in columns.items()}
