"""A small folder with every kind of result. `python -m tests.io.specimen` stores one for a new format version."""

import shutil
import tempfile
import zlib
from pathlib import Path

import numpy as np

import napari_spacetime as st
from napari_spacetime.core.clip import Geometry
from napari_spacetime.core.result import Array
from napari_spacetime.io.store import FORMAT_VERSION
from napari_spacetime.io.store.layer import SavedLayer

STORED = Path(__file__).with_name("stored")
GEOMETRY = Geometry(5.0, (0.5, 0.5), "micrometer", (10, 4, 8), 2)
_ARRAYS = {
    "energy": ["channels"],
    "grouping": ["labels", "pieces"],
    "discovery": ["masks", "present", "visible", "foreground", "background", "clusters"],
    "annotation": ["labels", "checked"],
    "rhythm": ["frequency", "activity"],
    "velocity": ["field"],
    "measurement": [],
    "tracks": ["labels"],
}
_COLUMNS = {"grouping": ("regions", "kind"), "discovery": ("events", "frame"), "measurement": ("traces", "frame")}


def make_results():
    random = np.random.default_rng(0)
    texture = np.kron(random.integers(60, 140, (16, 24)), np.ones((3, 3))).astype(np.uint8)
    sliding = np.stack([np.hstack([texture[:, :32], np.roll(texture, t, 1)[:, 32:64]]) for t in range(10)])
    resting = np.repeat(texture[None, :, :64, None], 60, 0).repeat(3, 3)
    resting[20:45, 10:30, 20:44] = (250, 200, 10)
    grouping = st.group(st.Clip(sliding, GEOMETRY))
    annotation = st.Annotation.from_labels(np.asarray(grouping.labels), GEOMETRY, {1: "=swan"}, [2, 7])
    annotation.add_stroke(3, [(4, 5), (9, 20)], 1)
    return [
        st.oriented_energy(st.Clip(sliding[:5, :8, 26:38], GEOMETRY)),
        grouping,
        st.discover(st.Clip(resting, GEOMETRY), stable_seconds=2),
        annotation,
        SavedLayer(Array(sliding[:2], "tyx"), GEOMETRY, {"name": "frames", "scale": [1, 1, 1]}),
        st.rhythm(st.Clip(sliding, GEOMETRY)),
        st.velocity(st.Clip(sliding[:3, :16, 24:48], GEOMETRY)),
        st.measure(st.Clip(sliding, GEOMETRY), grouping),
        make_tracks(),
    ]


def make_tracks():
    """A cell that divides, and a track that skips a frame and is cut by hand. Version 2 has it in a folder apart."""
    masks = np.zeros((8, 32, 48), np.uint8)
    for t, frame in enumerate(masks):
        frame[22:28, 4 + t : 10 + t] = 7 * (t != 2)
        if t < 4:
            frame[6:12, 20:28] = 1
        else:
            frame[6:12, 18:22], frame[6:12, 26:30] = 2, 3
    return st.track(st.Clip(masks, GEOMETRY), masks).divide(1, 2, 3).cut(7, 16)


def digest(result):
    """What users see of a result, as JSON."""
    if result.kind == "layer":
        return {"style": result.style, "data": int(np.sum(result.array.data))}
    arrays = {name: np.asarray(getattr(result, name), np.float64, order="C") for name in _ARRAYS[result.kind]}
    facts = {name: [*array.shape, zlib.crc32(array)] for name, array in arrays.items()}
    if result.kind in _COLUMNS:
        table, column = _COLUMNS[result.kind]
        facts[table] = getattr(result, table)[column].tolist()
    if result.kind == "tracks":
        facts |= {"spots": result.spots.round(4).to_dict("list"), "parents": result.lineage["parent"].tolist()}
    if result.kind == "annotation":
        facts |= {"classes": list(result.classes.values()), "strokes": len(result.strokes)}
    return facts


if __name__ == "__main__":
    archive = STORED / f"version{FORMAT_VERSION}.zip"
    if archive.exists():
        raise SystemExit(f"{archive} stands for files that users have, and must stay as it is.")
    with tempfile.TemporaryDirectory() as folder:
        results = make_results()
        path = st.save(results, Path(folder, "all.ome.zarr"), notes={"digests": list(map(digest, results))})
        shutil.make_archive(str(archive.with_suffix("")), "zip", path)
