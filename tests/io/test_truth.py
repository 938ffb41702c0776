import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_spacetime as st
from napari_spacetime.io.exports.png import label_picture

SHAPE = (5, 6, 8)
LABELS = np.zeros(SHAPE, np.uint8)
LABELS[:, 1:3], LABELS[2:, 4:] = 1, 2
LABELS[:, 0, 0] = np.arange(5) % 2


def write(folder, frames, numbers, name="mask_{}.png"):
    for frame, number in zip(frames, numbers, strict=True):
        Image.fromarray(frame).save(folder / name.format(number))
    return folder


@pytest.mark.parametrize("shape", [SHAPE, None])
@pytest.mark.parametrize("first", [0, 1])
def test_a_picture_for_every_frame_may_count_from_0_or_1(tmp_path, first, shape):
    truth = st.read_truth(write(tmp_path, LABELS, range(first, first + 5)), shape)
    np.testing.assert_array_equal(truth.labels, LABELS)
    assert truth.checked.all()


@pytest.mark.parametrize("frames", [[1, 2], [0, 4], [3]])
@pytest.mark.parametrize("known", [{"shape": SHAPE}, {"at_least": 5}])
def test_sparse_pictures_go_to_the_frames_that_they_name(tmp_path, frames, known):
    truth = st.read_truth(write(tmp_path, LABELS[frames], frames, "cam2_{:03}.png"), **known)
    assert np.flatnonzero(truth.checked).tolist() == frames
    np.testing.assert_array_equal(truth.labels, LABELS * truth.checked[:, None, None])


@pytest.mark.parametrize(
    "colours",
    [
        [(0, 0, 0), (128, 0, 0), (0, 128, 0)],
        [(0, 0, 0), (1, 1, 1), (2, 2, 2)],
        [(0, 0, 0), (10, 200, 30), (250, 20, 30)],
        [(255, 255, 255, 0), (10, 200, 30, 255), (250, 20, 30, 255)],
    ],
    ids=["davis", "grey", "any", "transparent"],
)
def test_a_colour_is_one_label_in_every_frame(tmp_path, colours):
    folder = write(tmp_path, np.array(colours, np.uint8)[LABELS], range(5))
    np.testing.assert_array_equal(st.read_truth(folder, SHAPE).labels, LABELS)


@pytest.mark.parametrize(("form", "read_as"), [("P", 0), ("RGB", 0), ("L", 255), ("ours", 255)])
def test_255_is_void_only_in_the_masks_of_davis(tmp_path, form, read_as):
    stored = np.where(LABELS == 2, 255, LABELS).astype(np.uint8)
    if form == "ours":
        st.io.export_png(stored, tmp_path)
    for t, frame in enumerate(stored if form != "ours" else ()):
        (Image.fromarray(frame) if form == "L" else label_picture(frame).convert(form)).save(tmp_path / f"{t}.png")
    np.testing.assert_array_equal(st.read_truth(tmp_path).labels, np.where(LABELS == 2, read_as, LABELS))


def test_the_cell_tracking_challenges_lineage_comes_along(tmp_path):
    write(tmp_path, np.uint8([1, 1, 2, 2, 2])[:, None, None] * (LABELS > 0), range(5), "man_track{:03}.tif")
    (tmp_path / "man_track.txt").write_bytes(b"1 0 1 0\r\n2\t2 4 1 \r\n\r\n")
    truth = st.read_truth(tmp_path)
    assert (truth.parents, truth.annotation().lineage["parent"].tolist()) == ({2: 1}, [0, 1])
    (tmp_path / "man_track.txt").write_text("1 0 4 0\n2 2 4\n")
    with pytest.raises(st.SpacetimeError, match=r"Line 2 of man_track\.txt is not four whole numbers"):
        st.read_truth(tmp_path)


def test_in_a_plain_tiff_only_frames_with_labels_count(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", (LABELS == 2).astype(np.float32))
    assert st.read_truth(tmp_path / "a.tif").annotation().annotated.tolist() == [False, False, True, True, True]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda folder: write(folder, LABELS[:2], [1, 5]), r"mask_5\.png is not among frames 0 to 4"),
        (lambda folder: write(folder, LABELS[:2], "ab"), "2 pictures for 5 frames, and their names do not say"),
        (lambda folder: write(folder, LABELS, range(5), "{}.jpg"), "is a JPEG"),
        (lambda folder: write(folder, LABELS[:, :5], range(5)), r"has the shape \(5, 5, 8\), and the clip has"),
        (lambda folder: write(folder, LABELS / np.float32(4), range(5), "{}.tif"), "values that are not labels"),
        (
            lambda folder: np.save(folder / "a.npy", -LABELS.astype(int)) or folder / "a.npy",
            "values that are not labels",
        ),
    ],
)
def test_what_cannot_be_placed_or_is_no_label_is_refused(tmp_path, make, message):
    with pytest.raises(st.SpacetimeError, match=message):
        st.read_truth(make(tmp_path), SHAPE).annotation()


@pytest.mark.parametrize("name", ["a.tif", "a.npy"])
def test_an_ordinary_stack_is_scored_on_its_frames_with_labels(tmp_path, name):
    (np.save if name.endswith("npy") else tifffile.imwrite)(tmp_path / name, (LABELS == 2).astype(np.uint8))
    scores = st.score(LABELS == 2, st.read_truth(tmp_path / name))
    assert scores.tables["frames"]["frame"].tolist() == [2, 3, 4]
    assert scores.summary["ari"] == 1


@pytest.mark.parametrize("name", ["part.tif", "part"])
@pytest.mark.parametrize("part", [{"frames": (4, 8)}, {"frames": (0, 4)}, {"crop": (4, 20, 8, 30), "downscale": 2}])
def test_an_export_of_a_part_is_scored_where_it_lies(tmp_path, name, part):
    whole = np.zeros((8, 24, 32), np.uint8)
    for t, frame in enumerate(whole):
        frame[6:16, 8 + 2 * t : 14 + 2 * t] = 1
    clip = st.Clip(whole).select(**part)
    read = st.read_truth(st.export(st.Annotation.from_labels(clip.data, clip.geometry), tmp_path / name))
    for scores in st.score(read, whole), st.score(whole, read):
        assert scores.tables["frames"]["frame"].tolist() == list(range(*part.get("frames", (8,))))
        assert scores.summary["ari"] == 1
