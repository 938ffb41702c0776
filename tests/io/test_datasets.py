import configparser
import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as some
from PIL import Image
from pycocotools import mask as coco_masks

import napari_spacetime as st
from napari_spacetime.io.coco import _expanded

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # pycocotools' own


@pytest.fixture
def labels():
    labels = np.zeros((4, 16, 24), np.uint8)
    labels[[0, 1, 3], 2:6, 3:9], labels[:2, 8:12, 10:20] = 1, 2
    return labels


def annotated(folder, labels):
    folder.mkdir()
    for t, frame in enumerate(labels, 1):
        Image.fromarray(100 * frame + t).save(folder / f"img_{t:06}.jpg")
    clip = st.open_clip(folder)
    return clip, st.Annotation.from_labels(labels, None, {1: "fly"}, stack=clip, covered=np.ones(4, bool))


def test_a_data_set_has_every_frame_and_mask_under_the_sources_names(tmp_path, labels):
    (clip, one), (_, other) = annotated(tmp_path / "a", labels), annotated(tmp_path / "b", labels[::-1])
    folder = st.export_dataset([one, other, one], tmp_path / "set")
    file = json.loads((folder / "annotations.json").read_text())
    assert [video["name"] for video in file["videos"]] == ["a", "b", "a-2"]
    assert len({image["id"] for image in file["images"]}) == 12
    assert all((folder / image["file_name"]).is_file() for image in file["images"])
    assert (folder / "images/a/img_000003.jpg").read_bytes() == (tmp_path / "a/img_000003.jpg").read_bytes()
    assert np.array_equal([Image.open(folder / f"masks/a/img_00000{t}.png") for t in range(1, 5)], labels)
    back = st.read_truth(folder / "annotations.json", clip=clip)
    assert np.array_equal(back.labels, labels) and back.names == {1: "fly", 2: "object"}
    with pytest.raises(st.SpacetimeError, match="has the clips a, b, a-2"):
        st.read_truth(folder / "annotations.json")
    st.export_dataset(one, folder)
    (folder / "images/a/mine.txt").touch()
    with pytest.raises(st.SpacetimeError, match=r"holds images/a/mine\.txt"):
        st.export_dataset(one, folder)


def test_masks_named_from_one_come_back_to_their_frames(tmp_path, labels):
    clip, truth = annotated(tmp_path / "a", labels)
    truth.check(1)
    folder = st.export(truth.checked_only(), tmp_path / "masks")
    assert [file.name for file in folder.glob("*.png")] == ["img_000002.png"]
    assert st.read_truth(folder, clip.shape).checked.tolist() == [False, True, False, False]
    (folder / "napari-spacetime.json").unlink()
    assert st.read_truth(folder, clip=clip).proposals(clip).frames_with(1, drawn=True) == [1]


def test_coco_of_a_stack_points_at_pictures_that_exist_and_fit_a_crop(tmp_path, labels):
    tifffile.imwrite(tmp_path / "clip.tif", stack := labels * np.uint16(1000), imagej=True, metadata={"axes": "TYX"})
    part = st.open_clip(tmp_path / "clip.tif").select((1, 4), (0, 8, 0, 12))
    file = st.export(st.Annotation.from_labels(labels[1:, :8, :12], stack=part), tmp_path / "truth.json")
    names = [image["file_name"] for image in json.loads(file.read_text())["images"]]
    assert names == ["truth_frames/00001.png", "truth_frames/00003.png"]
    assert np.array_equal(Image.open(tmp_path / names[1]), stack[3, :8, :12])


def test_mot_counts_from_one(tmp_path, labels):
    folder = st.export(annotated(tmp_path / "a", labels)[1], tmp_path / "mot", "mot") / "a"
    rows = (folder / "gt/gt.txt").read_text().split()
    assert (rows[:2], rows[-1]) == (["1,1,4,3,6,4,1,1,1", "1,2,11,9,10,4,1,2,1"], "4,1,4,3,6,4,1,1,1")
    about = configparser.ConfigParser()
    about.read(folder / "seqinfo.ini")
    assert about["Sequence"]["seqLength"] == "4"
    assert (folder / "img1" / f"000004{about['Sequence']['imExt']}").is_file()


def test_a_cell_that_comes_back_is_a_new_track_with_a_parent(tmp_path, labels):
    truth = annotated(tmp_path / "a", labels)[1]
    folder = st.export(truth, tmp_path / "ctc", "ctc")
    assert (folder / "01_GT/TRA/man_track.txt").read_text().splitlines() == ["1 0 1 0", "2 0 1 0", "3 3 3 1"]
    last = tifffile.imread(folder / "01_GT/SEG/man_seg003.tif")
    assert last.dtype == np.uint16 and np.array_equal(last, 3 * labels[3])
    assert (folder / "01/t003.tif").is_file()
    truth.check(0)
    truth.check(2)
    with pytest.raises(st.SpacetimeError, match="frame 1 of a is not annotated"):
        st.export(truth.checked_only(), tmp_path / "ctc", "ctc")


def test_a_data_set_without_its_frames_is_refused(tmp_path, labels):
    with pytest.raises(st.SpacetimeError, match="needs the frames"):
        st.export_dataset(st.Annotation.from_labels(labels), tmp_path / "set")
    assert not list(tmp_path.iterdir())


def test_a_discoverys_movers_are_exported(tmp_path):
    stack = np.zeros((40, 48, 128), np.uint8)
    for t in range(10, 20):
        stack[t, 16:32, 8 * t - 70 : 8 * t - 54] = 200
    found = st.discover(stack, fps=2)
    assert np.asarray(found.movers).any()
    assert np.array_equal(st.read_truth(st.export(found, tmp_path / "movers", "movers")).labels, found.movers)
    file = st.export(found, tmp_path / "set", "dataset", clip=stack) / "annotations.json"
    assert st.read_truth(file).names == {1: "mover"}


def foreign(path, things, encoding="utf-8"):
    images = [{"id": 9 - t, "file_name": f"x\\f{t + 9}.jpg", "height": 8, "width": 10} for t in (1, 0)]
    text = json.dumps(
        {"images": images, "annotations": things, "categories": [{"id": 4, "name": "é"}]}, ensure_ascii=False
    )
    path.write_text(text, encoding)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_polygons_runs_and_boxes_of_other_programs_are_read(tmp_path, encoding):
    things = [
        {"image_id": 9, "category_id": 4, "segmentation": [[1, 2, 5, 2, 5, 4, 1, 4]]},
        {"image_id": 9, "category_id": 4, "segmentation": {"counts": [72, 8], "size": [8, 10]}},
        {"image_id": 8, "category_id": 4, "segmentation": [], "bbox": [2, 3, 4, 2]},
    ]
    wanted = np.zeros((2, 8, 10))
    wanted[0, 2:4, 1:5], wanted[0, :, 9], wanted[1, 3:5, 2:6] = 1, 2, 1
    truth = st.read_truth(foreign(tmp_path / "a.json", things, encoding), (2, 8, 10)).proposals()
    assert np.array_equal(truth.labels, wanted) and truth.classes == {1: "é", 2: "é"}
    assert truth.frames_with(1, drawn=True) == [] and not truth.checked.any()


@pytest.mark.parametrize(
    ("things", "cause"),
    [
        ([{"category_id": 4}], "annotations.0.image_id"),
        ([{"image_id": 9, "segmentation": {"counts": [10**12]}}], "does not have the image's size"),
        ([{"image_id": 9, "segmentation": [[1, 2, 3]]}], "an x without its y"),
    ],
)
def test_a_faulty_coco_file_gets_its_cause(tmp_path, things, cause):
    with pytest.raises(st.SpacetimeError, match=cause):
        st.read_truth(foreign(tmp_path / "a.json", things), (2, 8, 10)).proposals()


@given(some.integers(0, 99), some.sampled_from([0.001, 0.5, 0.99]))
def test_runs_are_read_as_pycocotools_writes_them(seed, share):
    mask = np.random.default_rng(seed).random((70, 90)) < share
    counts = _expanded(coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"].decode())
    assert np.array_equal(np.repeat(np.arange(len(counts)) % 2, counts), mask.ravel("F"))
