"""An export replaces an earlier one, and no file of the user's own."""

import json
import zipfile

import numpy as np
import pytest
import roifile
import tifffile
from PIL import Image

import napari_spacetime as st

LABELS = np.zeros((3, 16, 24), np.uint8)
LABELS[:, 4:9, 4:9] = 1


def saved_by_fiji(path):
    with zipfile.ZipFile(path) as file:
        held = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in held.items():
            file.writestr(name, data)


OWN = {
    "RoiSet.zip": saved_by_fiji,
    "drawn.zip": lambda path: roifile.roiwrite(path, [roifile.ImagejRoi.frompoints([[1, 2], [3, 4]])], mode="w"),
    "edited.json": lambda path: path.write_text(json.dumps(json.loads(path.read_text()))),
    "notes.json": lambda path: path.write_text('{"mouse": 12}', encoding="utf-8-sig"),
    "Results.csv": lambda path: path.write_text("label,area\n1,25\n"),
    "retouched.png": lambda path: Image.new("RGB", (8, 8)).save(path),
    "drawing.svg": lambda path: path.write_text('<?xml version="1.0"?><svg/>'),
}


@pytest.mark.parametrize("name", OWN)
def test_only_an_earlier_export_is_replaced(tmp_path, name):
    result = st.Annotation.from_labels(LABELS) if name.endswith("json") else st.measure(LABELS, LABELS)
    path = st.export(result, st.export(result, tmp_path / name, clip=LABELS), clip=LABELS)
    OWN[name](path)
    own = path.read_bytes()
    with pytest.raises(st.SpacetimeError, match=f"{name} is not an earlier export"):
        st.export(result, path, clip=LABELS)
    assert path.read_bytes() == own


def test_exported_frames_follow_the_chosen_time_axis(tmp_path):
    np.save(tmp_path / "a.npy", np.moveaxis(np.concatenate([LABELS] * 2) * 200, 0, 2))
    clip = st.open_clip(tmp_path / "a.npy", time_axis="last")
    st.export(st.Annotation.from_labels(clip.data[:], clip.geometry), tmp_path / "a.json")
    assert [Image.open(file).convert("L").size for file in sorted(tmp_path.glob("a_frames/0*"))] == [(24, 16)] * 6


@pytest.mark.parametrize(("plane", "z"), [(2, 3), ("max", 0)])
def test_outlines_of_a_z_stack_lie_in_their_frame_and_plane(tmp_path, plane, z):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([LABELS] * 4, 1), imagej=True, metadata={"axes": "TZYX"})
    measured = st.measure(st.open_clip(tmp_path / "a.tif", plane=plane).select(frames=(1, 3)), LABELS[1:])
    rois = roifile.roiread(st.export(measured, tmp_path / "a.zip"))
    assert [(roi.t_position, roi.z_position) for roi in rois] == [(2, z), (3, z)]
