import csv
import os

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import example, given
from hypothesis import strategies as some
from hypothesis.extra import numpy as some_numpy
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

import napari_spacetime as st
from napari_spacetime import io
from napari_spacetime.core.clip import Geometry

GEOMETRY = Geometry(20.0, (0.5, 0.25), "micrometer", (10, 4, 8), 2)
NAMES = {1: "swan", 2: "swan", 7: "=µ\nboat"}


@pytest.fixture
def truth():
    labels = np.zeros((6, 12, 16), np.uint16)
    labels[1:4, 2:5, 3:9], labels[1, 8:, :4], labels[3, :, 15] = 1, 2, 7
    return st.Annotation.from_labels(labels, GEOMETRY, NAMES, checked=[1, 3, 5])


def test_tiff_is_an_imagej_hyperstack_with_calibration_classes_and_checked_frames(tmp_path, truth):
    path = st.export(truth, tmp_path / "truth.tif")
    with tifffile.TiffFile(path) as file:
        notes = file.imagej_metadata
        assert (notes["frames"], notes["finterval"], notes["unit"]) == (6, 0.05, "micron")
        assert (notes["yorigin"], notes["xorigin"], file.pages[0].resolution) == (-2, -4, (2, 1))
    back = st.read_truth(path, truth.shape).annotation()
    np.testing.assert_array_equal(back.labels, truth.labels)
    assert (back.classes, back.checked.tolist()) == (NAMES, truth.checked.tolist())


@pytest.mark.parametrize(("top", "stored"), [(True, "uint8"), (65535, "uint16"), (65536, "float32")])
def test_tiff_takes_a_type_that_fiji_has_and_that_holds_every_label(tmp_path, top, stored):
    labels = np.zeros((20, 5, 6), type(top))
    labels[-1] = top
    path = io.export_tiff(labels, tmp_path / "a.tif")
    assert tifffile.imread(path).dtype == stored
    np.testing.assert_array_equal(st.read_truth(path).labels, labels)


def test_labels_that_would_be_rounded_or_wrapped_are_refused(tmp_path):
    with pytest.raises(st.SpacetimeError, match="over 16,777,216"):
        io.export_tiff(np.full((2, 5, 6), 2**24 + 1), tmp_path / "a.tif")
    with pytest.raises(st.SpacetimeError, match="holds labels 0 to 65535"):
        io.export_png(np.full((2, 5, 6), 2**16), tmp_path / "a")
    assert not list(tmp_path.iterdir())


def test_energy_is_exported_as_six_named_channels(tmp_path):
    energy = st.oriented_energy(np.random.default_rng(0).random((7, 12, 16)), fps=4)
    with tifffile.TiffFile(st.export(energy, tmp_path / "a.tiff")) as file:
        assert (file.series[0].axes, file.imagej_metadata["Labels"][:6]) == ("TCYX", list(st.CHANNELS))
        np.testing.assert_array_equal(file.asarray(), energy.channels.swapaxes(0, 1))
    with pytest.raises(st.SpacetimeError, match=r"cannot be exported as coco; its formats are tiff \(\.tif\)"):
        st.export(energy, tmp_path / "a.json")


def test_png_holds_the_checked_frames_in_davis_colours(tmp_path, truth):
    folder = st.export(truth.checked_only(), tmp_path / "masks")
    assert sorted(file.name for file in folder.glob("*.png")) == ["00011.png", "00013.png", "00015.png"]
    with Image.open(folder / "00013.png") as picture:
        assert (picture.mode, picture.getpalette()[:12]) == ("P", [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
        assert picture.getpalette()[-3:] == [224, 224, 192]
    back = st.read_truth(folder, truth.shape, first_frame=10)
    assert (back.names, back.checked.tolist()) == (NAMES, truth.checked.tolist())
    np.testing.assert_array_equal(back.labels, np.asarray(truth.labels) * truth.checked[:, None, None])


def test_png_replaces_its_own_export_but_not_files_added_or_edited(tmp_path, truth):
    folder = st.export(truth, tmp_path / "masks")
    truth.check(5, False)
    assert len(list(st.export(truth, folder).glob("*.png"))) == 3
    later = (folder / "00011.png").stat().st_mtime + 60
    os.utime(folder / "00011.png", (later, later))
    for target in (folder, tmp_path):
        with pytest.raises(st.SpacetimeError, match="which this would delete"):
            st.export(truth, target, "png")


def test_coco_has_a_category_per_class_and_keeps_empty_checked_frames(tmp_path, truth):
    coco = COCO(st.export(truth, tmp_path / "a.json"))
    assert [category["name"] for category in coco.cats.values()] == ["swan", NAMES[7]]
    assert [image["file_name"] for image in coco.imgs.values()] == [f"000{t}.png" for t in (11, 12, 13, 15)]
    found = [
        (coco.imgs[one["image_id"]]["frame_id"], one["track_id"], one["category_id"]) for one in coco.anns.values()
    ]
    assert found == [(11, 1, 1), (11, 2, 1), (12, 1, 1), (13, 1, 1), (13, 7, 2)]


def test_unnamed_labels_are_instances_of_one_category(tmp_path):
    coco = COCO(st.export(st.Annotation.from_labels(np.arange(11)[None, None]), tmp_path / "a.json"))
    assert [category["name"] for category in coco.cats.values()] == ["object"]
    assert [one["track_id"] for one in coco.anns.values()] == list(range(1, 11))


@given(some.lists(some.tuples(some.booleans(), some.booleans()), min_size=1, max_size=6))
def test_checking_a_frame_never_takes_another_out_of_an_export(frames):
    labelled, checked = np.array(frames).T
    truth = st.Annotation.from_labels(labelled[:, None, None], checked=checked)
    assert truth.exported.tolist() == (labelled | checked).tolist()
    if checked.any():
        assert truth.checked_only().exported.tolist() == checked.tolist()


@given(
    some_numpy.arrays(
        np.uint8, some_numpy.array_shapes(min_dims=2, max_dims=2, max_side=40), elements=some.integers(0, 3)
    )
)
@example(np.pad(np.ones((3, 3), np.uint8), 700))
def test_coco_masks_are_those_of_the_reference_library(tmp_path_factory, frame):
    coco = COCO(io.export_coco(frame[None], tmp_path_factory.mktemp("coco") / "a.json"))
    assert [one["track_id"] for one in coco.anns.values()] == sorted(set(np.unique(frame)) - {0})
    for one in coco.anns.values():
        expected = coco_masks.encode(np.asfortranarray(frame == one["track_id"]))
        assert one["segmentation"] == {"size": expected["size"], "counts": expected["counts"].decode()}
        assert (one["area"], one["bbox"]) == (coco_masks.area(expected), coco_masks.toBbox(expected).tolist())


def test_csv_keeps_names_as_text_and_numbers_as_numbers(tmp_path):
    names = ["=SUM(A1)", "+1", "-x", "@home", " =1", "\tx", 'a,"b"\r=c', "5 µm", None]
    table = pd.DataFrame({"name": names, "=speed": -1.5, "mixed": pd.Series([-3] * 8 + [None], dtype=object)})
    with io.export_csv(table, tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["name", "'=speed", "mixed"]
    assert [row[0] for row in rows] == [f"'{name}" for name in names[:6]] + [*names[6:8], ""]
    assert rows[0][1:] == ["-1.5", "-3"]
